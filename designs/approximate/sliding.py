"""The approximate optimum by the sliding engine, and the proof that both methods end with.

A criterion that is not smooth, or whose optimum may be singular, is approached through stages.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms, DualityGap, slide

from ..problem.fit import DesignFit, sensitivity_at
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from ..problem.search_space import CROWDED, THOROUGH, PeakSearch
from ..problem.sensitivity import Sensitivity
from ..proofs.maximum import PeakBound, maximum
from .factorial import full_factorial
from .optimum import Optimum
from .pool import drawn, first_guess, on_lattice, pooled, rescaled
from .symmetrising import symmetrised
from .weights import best_weights, caratheodory_reduced

MAX_JOINT = 450  # Unknowns up to which weights and places take one Newton step together.
SETTLED = 1e-9  # The sensitivity's excess at the end. Points and weights are about as accurate.
POOLED = 25  # From this many terms on, a pool finds the support sooner than sliding does.
PASSING = 1e-3  # The sensitivity's excess at the stages before the last.
MAX_ROUNDS = 200
MANY_FACTORS = 7  # From here on, a pool is as near the optimum as a proof can show.
SLIDING_WORK = 3e9  # Over the cubed number of atoms: the rounds that a large design is given.
HURRIED_SUPPORT = 8  # Points for each term, of a design that the time limit has cut short.
MAX_SLID = (
    100  # With more terms, a pool's bound serves an exact design: sliding would take minutes.
)
MAX_REDUCED = 800  # Caratheodory's elimination costs the cube of the number of atoms.
LATE_STAGES = 6  # Atoms from a relaxation are good enough to skip the stages before these.
ROUNDING = 3e-15  # Over a stage's bias, this is the noise in its sensitivity.
# An atom lighter than WEIGHTLESS is dropped if the value falls by no more than TIE without it.
WEIGHTLESS = 1e-7
TIE = 3e-9
FAST_ENOUGH = 6  # The multipliers of E are gaining while each stage divides the gap by this.
MAX_TURNS = 4  # Of weights and places, where they are too many for one step together.
SAME_PLACE = 1e-6  # A peak this near an atom is that atom.
SEARCH_SHARE = 0.6  # Of a time limit. The rest is kept for the proof.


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
        return _refined(self._problem, fit, max(tol, _noise(self._objective) / 10), self._limits)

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


def _refined(problem: DesignProblem, fit: DesignFit, tol: float, limits: DesignLimits) -> DesignFit:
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


def solve(
    problem: DesignProblem,
    limits: DesignLimits,
    max_iter: int = MAX_ROUNDS,
    *,
    for_bound: bool = False,
) -> Optimum:
    """The optimum. With `for_bound`, any design that gives about the best bound will do."""
    stages = problem.objective.stages()
    peaks = problem.peaks()
    space = problem.space
    search_limits = limits.share(SEARCH_SHARE)
    if for_bound and (
        factorial := full_factorial(problem, stages[-1 if stages[0].ridge else 0], limits)
    ):
        return factorial
    is_smooth = len(stages) == 1 and not stages[0].ridge
    # A small model on a cut domain is solved sooner than the lattice is ruled out.
    is_promising = space.is_box or problem.size >= POOLED
    if (
        is_smooth
        and is_promising
        and (fit := on_lattice(problem, stages[0], SETTLED, search_limits))
    ):
        if for_bound:
            peak = maximum(space, fit.sensitivity, fit.atoms.points, limits)
            if peak.lower <= 1 + limits.tol / 4:
                level = problem.level(stages[0], fit.tangent)
                return Optimum(fit.atoms, problem.value(fit.atoms), fit.sensitivity, level, peak)
        is_few = len(fit.atoms) <= MAX_REDUCED
        atoms = caratheodory_reduced(fit).atoms if is_few else drawn(problem, fit)
        return _through(problem, stages, atoms, peaks, limits, max_iter)
    if problem.size < POOLED or space.dim < CROWDED or stages[0].ridge:
        atoms = first_guess(problem, stages[0], search_limits)
        return _through(problem, stages, atoms, peaks, limits, max_iter)
    fit = pooled(problem, stages[0], peaks, SETTLED, search_limits)
    is_large = space.dim >= MANY_FACTORS or not problem.search_space.can_move
    if search_limits.expired or (for_bound and len(stages) == 1 and is_large):
        optimum = _pool_proved(problem, fit, peaks, limits, search_limits.expired)
        if search_limits.expired and not for_bound:
            # Nobody can use a pool of thousands of points as a design.
            atoms = drawn(problem, fit, HURRIED_SUPPORT * problem.size)
            return optimum._replace(atoms=atoms, value=problem.value(atoms))
        is_enough = optimum.peak.upper <= 1 + limits.tol / 2 or problem.search_space.can_move
        if is_enough or search_limits.expired or problem.size > MAX_SLID:
            return optimum
    atoms = drawn(problem, fit)
    if len(stages) == 1 and (rounds := int(SLIDING_WORK / len(atoms) ** 3)) < max_iter:
        # With so many atoms the last digits would take minutes, and no proof could show them.
        unproved = SlidingDesign(problem, stages[0], peaks, search_limits)
        outcome = slide(unproved, atoms, tol=SETTLED, max_iter=max(rounds, 1))
        atoms = rescaled(outcome.fit.atoms)
        if outcome.message:
            best = min(fit, outcome.fit, key=lambda own: own.value)
            optimum = _pool_proved(problem, best, peaks, limits, search_limits.expired)
            return optimum._replace(atoms=atoms, value=problem.value(atoms))
    return _through(problem, stages, atoms, peaks, limits, max_iter)


def _pool_proved(
    problem: DesignProblem,
    fit: DesignFit,
    peaks: PeakSearch,
    limits: DesignLimits,
    is_hurried: bool,
) -> Optimum:
    """The bound from a design that is only nearly optimal."""
    tangent = symmetrised(problem, fit)
    sensitivity = sensitivity_at(problem.regressors, tangent, fit.given)
    heavy = fit.atoms[np.argsort(-fit.atoms.masses)[: 4 * problem.size]].points
    known = heavy if is_hurried else peaks(sensitivity, heavy, THOROUGH)[0]
    # The proof need not be far sharper than the design is.
    tol = max(limits.tol, min(float(sensitivity(known).max()) - 1, 1.0) / 100)
    peak = maximum(problem.space, sensitivity, known, replace(limits, tol=tol))
    level = problem.level(fit.objective, tangent)
    return Optimum(fit.atoms, problem.value(fit.atoms), sensitivity, level, peak)


def polished(problem: DesignProblem, atoms: Atoms, limits: DesignLimits) -> Optimum:
    """Atoms that are nearly optimal, made exact and proved."""
    stages = problem.objective.stages()[-LATE_STAGES:]
    return _through(problem, stages, atoms, problem.peaks(), limits, MAX_ROUNDS)


def _through(
    problem: DesignProblem,
    stages: list[InformationFunction],
    atoms: Atoms,
    peaks: PeakSearch,
    limits: DesignLimits,
    max_iter: int,
) -> Optimum:
    """Slide through the stages, and prove the one whose bound is lowest.

    A sharper stage is nearer the criterion, but magnifies rounding in its sensitivity. So the best
    bound comes from an earlier stage than the best design.
    """
    tol = min(SETTLED, limits.tol / 10)
    search_limits = limits.share(SEARCH_SHARE)
    bound = math.inf
    chosen = stages[0], atoms, 0
    last: DesignFit | None = None
    gaps = [math.inf, math.inf]
    for number, plain in enumerate(stages if len(stages) > 1 else ()):
        if gaps[-1] < max(_noise(plain), 30 * tol) or search_limits.expired:
            break
        stage = _next_stage(problem, plain, last, gaps[-1] < gaps[-2] / FAST_ENOUGH)
        accuracy = min(max(stage.bias, _noise(stage), tol), PASSING)
        unproved = SlidingDesign(problem, stage, peaks, search_limits)
        outcome = slide(unproved, atoms, tol=accuracy, max_iter=max_iter)
        last = outcome.fit
        atoms = last.atoms
        estimate = problem.level(stage, last.tangent) * outcome.proof.evidence.lower
        if estimate < bound:
            bound = estimate
            chosen = stage, atoms, number
        elif outcome.message and stage.bias < PASSING**2:
            break
        gaps.append(bound / max(problem.value(atoms), 1e-300) - 1)
    stage, atoms, number = chosen
    proved = SlidingDesign(problem, stage, peaks, search_limits, limits)
    outcome = slide(proved, atoms, tol=max(tol, _noise(stage)), max_iter=max_iter)
    fit = outcome.fit
    level = problem.level(stage, fit.tangent)
    atoms = _finished(problem, stages[number + 1 :], fit, limits)
    return Optimum(atoms, problem.value(atoms), fit.sensitivity, level, outcome.proof.evidence)


def _next_stage(
    problem: DesignProblem, stage: InformationFunction, last: DesignFit | None, is_gaining: bool
) -> InformationFunction:
    """For E, the last stage lends its multipliers."""
    if last is None or problem.objective.q > -math.inf or math.isinf(last.value):
        return stage
    return stage.after(last.objective, last.tangent, is_gaining)


def _noise(stage: InformationFunction) -> float:
    return ROUNDING / stage.bias if stage.bias else 0.0


def _finished(
    problem: DesignProblem, stages: list[InformationFunction], fit: DesignFit, limits: DesignLimits
) -> Atoms:
    """The design through the remaining stages, on as few points as its information allows."""
    best = later = fit
    for stage in stages:
        sharper = problem.fit(_next_stage(problem, stage, later, True), later.atoms)
        later = _refined(problem, sharper, max(SETTLED / 100, _noise(stage) / 10), limits)
        # A ridge flatters the value by a multiple of itself, so a later stage may lose that much.
        loss = TIE + 1e3 * best.objective.ridge
        if problem.value(later.atoms) >= problem.value(best.atoms) * (1 - loss):
            best = later
    if not limits.expired:
        best = caratheodory_reduced(best)
    if (light := best.atoms.masses < WEIGHTLESS).any():
        trial = best.moved(rescaled(best.atoms[~light]))
        if math.isfinite(trial.value):
            trial = _refined(problem, trial, SETTLED / 100, limits)
            if problem.value(trial.atoms) >= problem.value(best.atoms) * (1 - TIE):
                best = trial
    return rescaled(best.atoms)
