"""One smooth criterion as a problem for the sliding engine, with the proof that it ends on."""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms, DualityGap

from ..problem.fit import DesignFit
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.peaks import THOROUGH, PeakSearch
from ..problem.problem import DesignProblem
from ..problem.sensitivity import Sensitivity
from ..proofs.maximum import PeakBound, maximum
from .weights import best_weights, caratheodory_reduced

MAX_JOINT = 450  # Unknowns up to which weights and places take one Newton step together.
PASSING = 1e-3  # The sensitivity's excess at the stages before the last.
ROUNDING = 3e-15  # Over a stage's bias, this is the noise in its sensitivity.
MAX_TURNS = 4  # Of weights and places, where they are too many for one step together.
SAME_PLACE = 1e-6  # A peak this near an atom is that atom.


class SlidingDesign:
    """One smooth objective, as a `lasserre.sliding.SlidingProblem`.

    The search ends with `limits`. Without `proof_limits` it proves nothing.
    """

    def __init__(
        self,
        problem: DesignProblem,
        objective: InformationFunction,
        peaks: PeakSearch,
        limits: DesignLimits,
        proof_limits: DesignLimits | None = None,
    ) -> None:
        self._problem = problem
        self._objective = objective
        self._peaks = peaks
        self._limits = limits
        self._proof_limits = proof_limits
        self._searched: tuple[DesignFit, Array, Array] | None = None
        # The tolerance at the last thorough search. Only a proof is worth one.
        self._scoured = 10.0 if proof_limits else 0.0
        self._proved: tuple[Sensitivity, PeakBound] | None = None

    def evaluate(self, atoms: Atoms) -> DesignFit:
        return self._problem.fit(self._objective, atoms)

    def refine(self, fit: DesignFit, tol: float) -> DesignFit:
        return refined(self._problem, fit, max(tol, noise(self._objective) / 10), self._limits)

    def _search(self, fit: DesignFit) -> tuple[Array, Array]:
        if self._searched is None or self._searched[0] is not fit:
            self._searched = fit, *self._peaks(fit.sensitivity, fit.atoms.points)
        return self._searched[1:]

    def _new(self, fit: DesignFit, points: Array) -> Atoms:
        if self._limits.expired:
            return fit.atoms[:0]
        both = np.vstack([fit.atoms.points, points])
        points = points[self._problem.search_space.thin(both, SAME_PLACE)[len(fit.atoms) :]]
        points = points[: 10 + 3 * self._problem.size]
        return Atoms.of(points, np.zeros(len(points)))

    def peaks(self, fit: DesignFit, tol: float) -> Atoms:
        if self._limits.expired:
            return fit.atoms[:0]
        # A peak that does not rise above the atoms' own errors says nothing.
        bar = max(1 + tol, fit.heights.max())
        # Newton's method will move new atoms anyway, so points of the sample serve at first.
        if tol > PASSING:
            return self._new(fit, self._peaks.above(fit.sensitivity, fit.atoms.points, bar))
        points, heights = self._search(fit)
        if self._peaks.is_sparse and not heights.max() > bar and tol < self._scoured / 100:
            points, heights = self._peaks(fit.sensitivity, fit.atoms.points, THOROUGH)
            self._scoured = tol
        sampled = self._peaks.above(fit.sensitivity, fit.atoms.points, bar)
        return self._new(fit, np.vstack([points[heights > bar], sampled]))

    def prove(self, fit: DesignFit, tol: float) -> DualityGap:
        sensitivity = fit.sensitivity
        known = self._search(fit)[0]
        if self._proof_limits is None:
            peak = PeakBound(math.inf, float(sensitivity(known).max()), known, "")
            return DualityGap(peak.lower - 1, fit.atoms[:0], peak)
        if carried := self._carried(sensitivity, known):
            return DualityGap(carried.upper - 1, fit.atoms[:0], carried)
        peak = maximum(self._problem.space, sensitivity, known, self._proof_limits)
        self._proved = sensitivity, peak
        missed = sensitivity(peak.points) > max(1 + 10 * tol, fit.heights.max())
        return DualityGap(peak.upper - 1, self._new(fit, peak.points[missed]), peak)

    def _carried(self, sensitivity: Sensitivity, known: Array) -> PeakBound | None:
        """The last bound, widened to hold here, if it was so loose that a new one is no better."""
        if self._proved is None or self._problem.prior is not None:
            return None
        old, peak = self._proved
        if old.root.shape[1] < self._problem.size or np.linalg.cond(old.root) > 1e6:
            return None
        ratio = float(la.norm(la.solve(old.root, sensitivity.root), 2)) ** 2 * (1 + 1e-9)
        upper = sensitivity.offset + (peak.upper - old.offset) * ratio
        if upper / peak.upper - 1 > (peak.upper / peak.lower - 1) / 3 and not self._limits.expired:
            return None
        return PeakBound(upper, float(sensitivity(known).max()), known, peak.reason)


def refined(problem: DesignProblem, fit: DesignFit, tol: float, limits: DesignLimits) -> DesignFit:
    """The best weights and places near `fit`: in one Newton method if they are few."""
    search_space = problem.search_space
    if limits.expired:
        return fit
    if not search_space.can_move:
        return caratheodory_reduced(best_weights(fit, tol, limits))
    # On a sharp stage, weights and places are too strongly coupled to take turns.
    most = MAX_JOINT * (3 if 0 < fit.objective.bias < PASSING else 1)
    if len(fit.atoms) * (1 + problem.space.dim) <= most:
        fit = search_space.refined(fit, tol, limits, weights=True)
        # At a kink of the terms no step in the places succeeds, and the weights stall with them.
        is_stalled = problem.regressors.has_kinks and fit.heights.max() > 1 + 10 * tol
        return best_weights(fit, tol, limits) if is_stalled else fit
    for _ in range(MAX_TURNS):
        before = fit.value
        fit = best_weights(fit, tol, limits)
        if not fit.atoms.masses.all():
            fit = fit.moved(fit.atoms[fit.atoms.masses > 0])
        fit = search_space.refined(fit, tol, limits, max_iter=10, weights=True)
        if before - fit.value <= max(tol**2, ROUNDING) or fit.heights.max() <= 1 + max(tol, 1e-12):
            break
    return fit


def noise(stage: InformationFunction) -> float:
    return ROUNDING / stage.bias if stage.bias else 0.0
