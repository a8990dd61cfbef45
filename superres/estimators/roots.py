"""From a dual polynomial of one variable to a measure: root finding, then the amplitudes."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.duals import TOUCHING, heights, signs_of
from .objectives import SpikeProblem

MAX_ALTERNATIONS = 500


def touching_points(objective: SpikeProblem, dual: Array) -> Array:
    """The critical points of the height at which it is 1. There are none if it is constant."""
    op = objective.op
    kind = objective.kind
    function = objective.op.dual_function(dual)
    places = function.critical_points(kind)
    places = places[heights(function(places), kind) > 1 - TOUCHING]
    return places[op.space.thin(places, 1e-2 * op.space.resolution)]


def amplitudes(objective: SpikeProblem, places: Array, dual: Array) -> Atoms:
    """Weights at these places: a = X+ y - n lam sigma (X* X)^-1 e, for the dual's signs e.

    Sigma is 1 for the BLasso. For the square-root BLasso it alternates with the weights.
    """
    op = objective.op
    y = objective.y
    kind = objective.kind
    while len(places):
        signs = signs_of(op.dual_function(dual)(places), kind)
        dictionary = op.dictionary(places)
        design = np.column_stack([dictionary.synthesize(unit) for unit in np.eye(len(places))])
        gram = design.conj().T @ design
        pull = design.conj().T @ y
        if kind != "complex":
            gram = gram.real
            pull = pull.real
        sides = np.column_stack([pull, op.count * objective.lam * signs])
        fitted, shrinkage = np.linalg.lstsq(gram, sides, rcond=1e-13)[0].T
        sigma = 1.0
        if objective.name == "sqrt_blasso":
            rest = y - design @ fitted
            drift = design @ shrinkage
            sigma = objective.size(y)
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
