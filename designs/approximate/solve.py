"""The approximate optimum, by the cheapest route: a factorial, a lattice, a pool, or sliding."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lasserre.sliding import slide

from ..problem.fit import DesignFit, sensitivity_at
from ..problem.limits import DesignLimits
from ..problem.peaks import CROWDED, THOROUGH, PeakSearch
from ..problem.problem import DesignProblem
from ..proofs.maximum import maximum
from .factorial import full_factorial
from .optimum import Optimum
from .pool import drawn, first_guess, on_lattice, pooled, rescaled
from .sliding import SlidingDesign
from .stages import MAX_ROUNDS, SEARCH_SHARE, SETTLED, through_stages
from .symmetrising import symmetrised
from .weights import caratheodory_reduced

POOLED = 25  # From this many terms on, a pool finds the support sooner than sliding does.
MANY_FACTORS = 7  # From here on, a pool is as near the optimum as a proof can show.
SLIDING_WORK = 3e9  # Over the cubed number of atoms: the rounds that a large design is given.
HURRIED_SUPPORT = 8  # Points for each term, of a design that the time limit has cut short.
# With more terms, a pool's bound serves an exact design: sliding would take minutes.
MAX_SLID = 100
MAX_REDUCED = 800  # Caratheodory's elimination costs the cube of the number of atoms.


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
        return through_stages(problem, stages, atoms, peaks, limits, max_iter)
    if problem.size < POOLED or space.dim < CROWDED or stages[0].ridge:
        atoms = first_guess(problem, stages[0], search_limits)
        return through_stages(problem, stages, atoms, peaks, limits, max_iter)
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
        slid = slide(unproved, atoms, tol=SETTLED, max_iter=max(rounds, 1))
        atoms = rescaled(slid.fit.atoms)
        if slid.message:
            best = min(fit, slid.fit, key=lambda own: own.value)
            optimum = _pool_proved(problem, best, peaks, limits, search_limits.expired)
            return optimum._replace(atoms=atoms, value=problem.value(atoms))
    return through_stages(problem, stages, atoms, peaks, limits, max_iter)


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
