"""The design problem for the sliding engine, and the verdict that both routes end with."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms, DualityGap, slide

from ..problem.fit import DesignFit, Sensitivity
from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from ..problem.proof import Maximum, ProofLimits, maximum
from ..problem.search_space import CROWDED, THOROUGH, PeakSearch
from .pool import drawn, first_guess, pooled
from .weights import best_weights, caratheodory_reduced

MAX_JOINT = 450  # Unknowns up to which weights and places take one Newton step together.
SETTLED = 1e-9  # The sensitivity's excess at the end. Points and weights are about as accurate.
POOLED = 25  # From this many terms on, a pool finds the support sooner than sliding does.
PASSING = 1e-3  # Its excess at the stages on the way there.
MAX_ROUNDS = 200
LATE_STAGES = 6  # Atoms from a relaxation are good enough to skip the stages before these.
ROUNDING = 3e-15  # Over a stage's bias, this is the noise in its sensitivity.
WEIGHTLESS = 1e-7  # A lighter atom is dropped if the value can do without it,
TIE = 3e-9  # which it can if it falls by no more than this.
MAX_TURNS = 4
MERGED = 1e-4  # Atoms that slide this near each other are heading for one peak.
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


class SlidingDesign:
    """One smooth objective, as a `SlidingProblem`. It proves only with `limits`."""

    def __init__(
        self,
        problem: DesignProblem,
        objective: InformationFunction,
        peaks: PeakSearch,
        limits: ProofLimits | None = None,
    ) -> None:
        self.problem, self.objective, self._peaks, self.limits = problem, objective, peaks, limits
        self._searched: tuple[DesignFit, Array, Array] | None = None
        self._scoured = 10.0 if limits else 0.0  # The tolerance at the last thorough search.
        self._proved: tuple[Sensitivity, Maximum] | None = None

    def evaluate(self, atoms: Atoms) -> DesignFit:
        return self.problem.fit(self.objective, atoms)

    def refine(self, fit: DesignFit, tol: float) -> DesignFit:
        return _refined(self.problem, fit, max(tol, _noise(self.objective) / 10))

    def _search(self, fit: DesignFit) -> tuple[Array, Array]:
        if self._searched is None or self._searched[0] is not fit:
            self._searched = fit, *self._peaks(fit.sensitivity, fit.atoms.points)
        return self._searched[1:]

    def _new(self, fit: DesignFit, points: Array) -> Atoms:
        both = np.vstack([fit.atoms.points, points])
        points = points[self.problem.search_space.thin(both, SAME_PLACE)[len(fit.atoms) :]]
        points = points[: 10 + 3 * self.problem.size]
        return Atoms.of(points, np.zeros(len(points)))

    def peaks(self, fit: DesignFit, tol: float) -> Atoms:
        points, heights = self._search(fit)
        bar = max(1 + tol, _floor(fit))
        if self._peaks.is_sparse and not heights.max() > bar and tol < self._scoured / 100:
            points, heights = self._peaks(fit.sensitivity, fit.atoms.points, THOROUGH)
            self._scoured = tol
        return self._new(fit, points[heights > bar])

    def prove(self, fit: DesignFit, tol: float) -> DualityGap:
        sensitivity, known = fit.sensitivity, self._search(fit)[0]
        if self.limits is None:
            peak = Maximum(math.inf, float(sensitivity(known).max()), known, "")
            return DualityGap(peak.lower - 1, fit.atoms[:0], peak)
        if carried := self._carried(sensitivity, known):
            return DualityGap(carried.upper - 1, fit.atoms[:0], carried)
        peak = maximum(self.problem.space, sensitivity, known, self.limits)
        self._proved = sensitivity, peak
        missed = sensitivity(peak.points) > max(1 + 10 * tol, _floor(fit))
        return DualityGap(peak.upper - 1, self._new(fit, peak.points[missed]), peak)

    def _carried(self, sensitivity: Sensitivity, known: Array) -> Maximum | None:
        """The last bound, widened to hold here, if it was so loose that a new one is no better."""
        if self._proved is None:
            return None
        old, peak = self._proved
        if old.root.shape[1] < self.problem.size or np.linalg.cond(old.root) > 1e6:
            return None
        ratio = float(la.norm(la.solve(old.root, sensitivity.root), 2)) ** 2 * (1 + 1e-9)
        if ratio - 1 > (peak.upper / peak.lower - 1) / 3:
            return None
        return Maximum(peak.upper * ratio, float(sensitivity(known).max()), known, peak.reason)


def _refined(problem: DesignProblem, fit: DesignFit, tol: float) -> DesignFit:
    """The best weights and places near `fit`: by the engine's Newton method if they are few."""
    search_space = problem.search_space
    if not search_space.can_move:
        return caratheodory_reduced(best_weights(fit, tol))
    if len(fit.atoms) * (1 + search_space.space.dim) <= MAX_JOINT * (
        3 if 0 < fit.objective.bias < PASSING else 1
    ):
        return search_space.refined(fit, tol, weights=True)
    for _ in range(MAX_TURNS):
        before, fit = fit.value, best_weights(fit, tol)
        if not fit.atoms.masses.all():
            fit = fit.moved(fit.atoms[fit.atoms.masses > 0])
        fit = search_space.refined(fit, tol, 10, weights=True)
        if before - fit.value <= max(tol**2, ROUNDING) or _floor(fit) <= 1 + max(tol, 1e-12):
            break
    return fit


def _floor(fit: DesignFit) -> float:
    """A peak that does not rise above the atoms' own errors says nothing."""
    return float(fit.sensitivity.from_table(fit.table).max())


def _rescaled(atoms: Atoms) -> Atoms:
    return atoms.with_masses(atoms.masses / atoms.masses.sum())


def solve(
    problem: DesignProblem,
    limits: ProofLimits | None,
    max_iter: int = MAX_ROUNDS,
    *,
    for_bound: bool = False,
) -> Optimum:
    """The optimum. With `for_bound`, any design that gives about the best bound will do."""
    stages, peaks, space = problem.objective.stages(), problem.peaks(), problem.space
    if problem.size < POOLED or space.dim < CROWDED or stages[0].ridge:
        return _through(problem, stages, first_guess(problem, stages[0]), peaks, limits, max_iter)
    fit = pooled(problem, stages[0], peaks, SETTLED)
    size = space.dim, max(problem.regressors.degree, 1)
    if limits and for_bound and len(stages) == 1 and len(limits.orders(*size)) <= 1:
        heavy = fit.atoms[np.argsort(-fit.atoms.masses)[: 4 * problem.size]]
        peak = maximum(
            space, fit.sensitivity, peaks(fit.sensitivity, heavy.points, THOROUGH)[0], limits
        )
        # Either the bound is good enough, or the hierarchy's slack is what keeps it from that.
        if (
            peak.upper <= 1 + limits.tol / 2
            or peak.upper - peak.lower > peak.lower - 1 + limits.tol
        ):
            return Optimum(
                fit.atoms, fit.sensitivity, stages[0].level(fit.tangent, problem.objective), peak
            )
    return _through(problem, stages, drawn(problem, fit), peaks, limits, max_iter)


def polished(problem: DesignProblem, atoms: Atoms, limits: ProofLimits | None) -> Optimum:
    """Atoms from a relaxation, made exact. Any that its extraction lost are put back."""
    return _through(
        problem,
        problem.objective.stages()[-LATE_STAGES:],
        atoms,
        problem.peaks(),
        limits,
        MAX_ROUNDS,
    )


def _through(
    problem: DesignProblem,
    stages: list[InformationFunction],
    atoms: Atoms,
    peaks: PeakSearch,
    limits: ProofLimits | None,
    max_iter: int,
) -> Optimum:
    """Slide through the stages, and prove the one whose bound is lowest.

    A sharper stage is nearer the criterion, but magnifies rounding in its sensitivity. So the best
    bound comes from an earlier stage than the best design.
    """
    tol = min(SETTLED, limits.tol / 10) if limits else SETTLED
    bound, chosen = math.inf, (stages[0], atoms)
    for stage in stages if len(stages) > 1 else ():
        if bound < _value(problem, atoms) * (1 + max(_noise(stage), 30 * tol)):
            break
        accuracy = min(max(stage.bias, _noise(stage), tol), PASSING)
        outcome = slide(
            SlidingDesign(problem, stage, peaks), atoms, tol=accuracy, max_iter=max_iter
        )
        atoms, level = outcome.fit.atoms, stage.level(outcome.fit.tangent, problem.objective)
        if level * outcome.proof.evidence.lower < bound:
            bound, chosen = level * outcome.proof.evidence.lower, (stage, atoms)
        elif outcome.message and stage.bias < PASSING**2:
            break
    stage, atoms = chosen
    tol = max(tol, _noise(stage))
    outcome = slide(SlidingDesign(problem, stage, peaks, limits), atoms, tol=tol, max_iter=max_iter)
    fit, level = outcome.fit, stage.level(outcome.fit.tangent, problem.objective)
    atoms = _finished(problem, stages[stages.index(stage) + 1 :], fit)
    return Optimum(atoms, fit.sensitivity, level, outcome.proof.evidence)


def _noise(stage: InformationFunction) -> float:
    return ROUNDING / stage.bias if stage.bias else 0.0


def _value(problem: DesignProblem, atoms: Atoms) -> float:
    return max(problem.objective.value(problem.rows(atoms.points, atoms.masses)), 1e-300)


def _finished(problem: DesignProblem, stages: list[InformationFunction], fit: DesignFit) -> Atoms:
    """The design through the remaining stages, on as few points as its information allows."""
    found = [fit]
    for stage in stages:
        found.append(_refined(problem, problem.fit(stage, found[-1].atoms), SETTLED / 100))
    best = fit
    for later in found[1:]:
        # A ridge flatters the value by a multiple of itself, so a later stage may lose that much.
        loss = TIE + 1e3 * best.objective.ridge
        if _value(problem, later.atoms) >= _value(problem, best.atoms) * (1 - loss):
            best = later
    best = caratheodory_reduced(best)
    if (light := best.atoms.masses < WEIGHTLESS).any():
        trial = best.moved(_rescaled(best.atoms[~light]))
        if math.isfinite(trial.value):
            trial = _refined(problem, trial, SETTLED / 100)
            if _value(problem, trial.atoms) >= _value(problem, best.atoms) * (1 - TIE):
                best = trial
    return _rescaled(best.atoms)
