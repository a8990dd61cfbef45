"""The design problem for the sliding engine, and the verdict that both routes end with."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms, Proof, refine, slide

from ..problem.fit import Fit, Sensitivity
from ..problem.moves import settled
from ..problem.objective import Objective
from ..problem.proof import Effort, Maximum, maximum
from ..problem.study import Study
from .weights import best_weights, thinned

MAX_JOINT = 450  # Unknowns up to which weights and places take one Newton step together.
SETTLED = 1e-9  # The sensitivity's excess at the end. Points and weights are about as accurate.
PASSING = 1e-3  # Its excess at the stages on the way there.
SAME_PLACE = 1e-6  # A peak this near an atom is that atom.


class Optimum(NamedTuple):
    """The best design found. No design has a value above `level * peak.upper`."""

    atoms: Atoms
    sensitivity: Sensitivity
    level: float
    peak: Maximum

    @property
    def upper_bound(self) -> float:
        return self.level * self.peak.upper


class Sliding:
    """One smooth objective, as a `lasserre.sliding.Problem`. Without `effort` it proves nothing."""

    def __init__(self, study: Study, objective: Objective, effort: Effort | None = None) -> None:
        self.study, self.objective, self.effort = study, objective, effort
        self._searched: tuple[Fit, Array, Array] | None = None

    def evaluate(self, atoms: Atoms) -> Fit:
        return self.study.fit(self.objective, atoms)

    def refine(self, fit: Fit, tol: float) -> Fit:
        terrain = self.study.terrain
        if not len(terrain.space.moving):
            return thinned(best_weights(fit, tol))
        if len(fit.atoms) * (1 + terrain.space.dim) <= MAX_JOINT:
            return refine(self.evaluate, terrain, fit, tol=tol, fixed_mass=True)
        for _ in range(30):
            before = fit.value
            fit = settled(best_weights(fit, tol), terrain, tol**2, max_iter=3)
            keep = terrain.thin(fit.atoms.points, 1e-4)
            if not keep.all():
                fit = best_weights(self.evaluate(_rescaled(fit.atoms[keep])), tol)
            if before - fit.value <= max(tol**2, 1e-15):
                break
        return fit

    def _search(self, fit: Fit) -> tuple[Array, Array]:
        if self._searched is None or self._searched[0] is not fit:
            self._searched = fit, *self.study.peaks(fit.sensitivity, fit.atoms.points)
        return self._searched[1:]

    def _new(self, fit: Fit, points: Array) -> Atoms:
        both = np.vstack([fit.atoms.points, points])
        points = points[self.study.terrain.thin(both, SAME_PLACE)[len(fit.atoms) :]]
        points = points[: 10 + 3 * self.study.size]
        return Atoms.of(points, np.zeros(len(points)))

    def peaks(self, fit: Fit, tol: float) -> Atoms:
        points, heights = self._search(fit)
        return self._new(fit, points[heights > max(1 + tol, _floor(fit))])

    def prove(self, fit: Fit, tol: float) -> Proof:
        known = np.vstack([self._search(fit)[0], fit.atoms.points])
        if self.effort is None:
            peak = Maximum(math.inf, float(fit.sensitivity(known).max()), known, "")
            return Proof(peak.lower - 1, fit.atoms[:0], peak)
        peak = maximum(self.study.space, fit.sensitivity, known, self.effort)
        missed = fit.sensitivity(peak.points) > max(1 + 10 * tol, _floor(fit))
        return Proof(peak.upper - 1, self._new(fit, peak.points[missed]), peak)


def _floor(fit: Fit) -> float:
    """A peak that does not rise above the atoms' own errors says nothing."""
    return float(fit.sensitivity.from_table(fit.table).max())


def _rescaled(atoms: Atoms) -> Atoms:
    return atoms.with_masses(atoms.masses / atoms.masses.sum())


def spanning(study: Study) -> Atoms:
    """As many points of the sample as there are terms, with a large determinant."""
    values = study.table @ study.regressors.coefficients
    chosen = la.qr(values.T, mode="r", pivoting=True)[1][: study.size]
    return Atoms.of(study.terrain.sample[chosen], np.full(study.size, 1 / study.size))


def solve(study: Study, effort: Effort, max_iter: int = 200) -> Optimum:
    """Slide through the objective's smooth stages, and prove the last."""
    atoms, (*early, last) = spanning(study), study.objective.stages()
    for stage in early:
        atoms = slide(Sliding(study, stage), atoms, tol=PASSING, max_iter=max_iter).fit.atoms
    settings = {"tol": min(SETTLED, effort.tol / 10), "max_iter": max_iter}
    outcome = slide(Sliding(study, last, effort), atoms, **settings)  # type: ignore[arg-type]
    return concluded(study, outcome.fit, outcome.proof.evidence)


def concluded(study: Study, fit: Fit, peak: Maximum) -> Optimum:
    """The certificate of `fit`, with a support that is as small as its information allows."""
    level = fit.tangent.level(study.objective.q)
    return Optimum(_rescaled(thinned(fit).atoms), fit.sensitivity, level, peak)
