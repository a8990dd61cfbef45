"""A criterion that is not smooth, or whose optimum may be singular, is approached in stages."""

from __future__ import annotations

import math

from lasserre.sliding import Atoms, slide

from ..problem.fit import DesignFit
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.peaks import PeakSearch
from ..problem.problem import DesignProblem
from .optimum import Optimum
from .pool import rescaled
from .sliding import PASSING, SlidingDesign, noise, refined
from .weights import caratheodory_reduced

SETTLED = 1e-9  # The sensitivity's excess at the end. Points and weights are about as accurate.
MAX_ROUNDS = 200
LATE_STAGES = 6  # Atoms from a relaxation are good enough to skip the stages before these.
# An atom lighter than WEIGHTLESS is dropped if the value falls by no more than TIE without it.
WEIGHTLESS = 1e-7
TIE = 3e-9
FAST_ENOUGH = 6  # The multipliers of E are gaining while each stage divides the gap by this.
SEARCH_SHARE = 0.6  # Of a time limit. The rest is kept for the proof.


def polished(problem: DesignProblem, atoms: Atoms, limits: DesignLimits) -> Optimum:
    """Atoms that are nearly optimal, made exact and proved."""
    stages = problem.objective.stages()[-LATE_STAGES:]
    return through_stages(problem, stages, atoms, problem.peaks(), limits, MAX_ROUNDS)


def through_stages(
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
        if gaps[-1] < max(noise(plain), 30 * tol) or search_limits.expired:
            break
        stage = _next_stage(problem, plain, last, gaps[-1] < gaps[-2] / FAST_ENOUGH)
        accuracy = min(max(stage.bias, noise(stage), tol), PASSING)
        unproved = SlidingDesign(problem, stage, peaks, search_limits)
        slid = slide(unproved, atoms, tol=accuracy, max_iter=max_iter)
        last = slid.fit
        atoms = last.atoms
        estimate = problem.level(stage, last.tangent) * slid.proof.evidence.lower
        if estimate < bound:
            bound = estimate
            chosen = stage, atoms, number
        elif slid.message and stage.bias < PASSING**2:
            break
        gaps.append(bound / max(problem.value(atoms), 1e-300) - 1)
    stage, atoms, number = chosen
    proved = SlidingDesign(problem, stage, peaks, search_limits, limits)
    slid = slide(proved, atoms, tol=max(tol, noise(stage)), max_iter=max_iter)
    fit = slid.fit
    level = problem.level(stage, fit.tangent)
    atoms = _finished(problem, stages[number + 1 :], fit, limits)
    return Optimum(atoms, problem.value(atoms), fit.sensitivity, level, slid.proof.evidence)


def _next_stage(
    problem: DesignProblem, stage: InformationFunction, last: DesignFit | None, is_gaining: bool
) -> InformationFunction:
    """For E, the last stage lends its multipliers."""
    if last is None or problem.objective.q > -math.inf or math.isinf(last.value):
        return stage
    return stage.after(last.objective, last.tangent, is_gaining)


def _finished(
    problem: DesignProblem, stages: list[InformationFunction], fit: DesignFit, limits: DesignLimits
) -> Atoms:
    """The design through the remaining stages, on as few points as its information allows."""
    best = later = fit
    for stage in stages:
        sharper = problem.fit(_next_stage(problem, stage, later, True), later.atoms)
        later = refined(problem, sharper, max(SETTLED / 100, noise(stage) / 10), limits)
        # A ridge flatters the value by a multiple of itself, so a later stage may lose that much.
        loss = TIE + 1e3 * best.objective.ridge
        if problem.value(later.atoms) >= problem.value(best.atoms) * (1 - loss):
            best = later
    if not limits.expired:
        best = caratheodory_reduced(best)
    if (light := best.atoms.masses < WEIGHTLESS).any():
        trial = best.moved(rescaled(best.atoms[~light]))
        if math.isfinite(trial.value):
            trial = refined(problem, trial, SETTLED / 100, limits)
            if problem.value(trial.atoms) >= problem.value(best.atoms) * (1 - TIE):
                best = trial
    return rescaled(best.atoms)
