"""From a dual polynomial of one variable to a measure: root finding, then the amplitudes."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import heights, signs_of
from ..operators.fourier import Fourier
from ..operators.sampled import SampledField
from .objectives import Objective

TOUCHING = 1e-4  # An SDP solver leaves the peaks of the support this near 1.
ON_AXIS = 1e-4  # Roots this near the circle, or the real line, lie on it.
CONSTANT = 1e-6  # A dual polynomial that varies less says nothing about the support.
MAX_ALTERNATIONS = 500


def touching_points(objective: Objective, dual: Array) -> Array:
    """The critical points of the height at which it is 1. None if the height is constant."""
    op, kind, field = objective.op, objective.kind, objective.op.field(dual)
    if isinstance(op, Fourier):
        terms = dual * op.gain.conj()
        mirror = terms[::-1].conj()
        terms = np.convolve(terms, mirror) if kind == "complex" else (terms + mirror) / 2
        slopes = terms * (np.arange(len(terms)) - len(terms) // 2)
        if np.abs(slopes).sum() < CONSTANT * op.fc:
            return np.empty((0, 1))
        roots: Array = np.roots(slopes[::-1])
        places = np.angle(roots[abs(abs(roots) - 1) < ON_AXIS])[:, None] / (2 * np.pi) % 1.0 % 1.0
    else:
        assert isinstance(field, SampledField)
        roots = np.polynomial.Chebyshev(field.polynomial.coefficients).deriv().roots()
        inside = roots[(abs(roots.imag) < ON_AXIS) & (abs(roots.real) < 1)].real[:, None]
        # A peak may also sit at an end of the domain, where the derivative need not vanish.
        places = np.vstack([field.peaks(kind, 1 - TOUCHING, 0.0)[0], inside])
        space = field.op.space
        places = space.project(places, places[:1].repeat(len(places), 0), space.owners(places))
    places = places[heights(field(places), kind) > 1 - TOUCHING]
    return places[op.space.thin(places, 1e-2 * op.space.resolution)]


def amplitudes(objective: Objective, places: Array, dual: Array) -> Atoms:
    """Weights at these places: a = X+ y - n lam sigma (X* X)^-1 e, for the dual's signs e.

    Sigma is 1 for the BLasso. For the square-root BLasso it alternates with the weights.
    """
    op, y, kind = objective.op, objective.y, objective.kind
    while len(places):
        signs, frame = signs_of(op.field(dual)(places), kind), op.frame(places)
        design = np.column_stack([frame.synthesize(unit) for unit in np.eye(len(places))])
        gram, pull = design.conj().T @ design, design.conj().T @ y
        if kind != "complex":
            gram, pull = gram.real, pull.real
        sides = np.column_stack([pull, op.count * objective.lam * signs])
        fitted, shrinkage = np.linalg.lstsq(gram, sides, rcond=1e-13)[0].T
        sigma = 1.0
        if objective.name == "sqrt_blasso":
            rest, drift, sigma = y - design @ fitted, design @ shrinkage, objective.size(y)
            for _ in range(MAX_ALTERNATIONS):
                sigma, before = min(objective.size(rest + sigma * drift), sigma), sigma
                if before - sigma <= 1e-12 * objective.size(y):
                    break
        weights = fitted - sigma * shrinkage
        agreement = (weights * signs.conj()).real
        if agreement.min() > 0:
            return Atoms.of(places, weights)
        places = np.delete(places, agreement.argmin(), axis=0)
    return objective.no_atoms()
