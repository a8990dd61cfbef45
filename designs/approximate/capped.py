"""The approximate optimum when each candidate can be used only once.

With n runs, no candidate then has a weight above 1 / n. In the equivalence theorem, the mean of the
n highest sensitivities takes the place of the highest one.
"""

from __future__ import annotations

import math

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..proofs.maximum import PeakBound
from .optimum import Optimum
from .pool import highest_mean, multiplied, rescaled

FIRST_STEPS = 20  # On all candidates.
WORKING_SET = 4  # Candidates for each run.
ROUNDS = 3
# One round on the working set takes at most so many steps, and so many multiplications.
MOST_STEPS = 500
WORK = 1e9
STAGES = 3  # Of a continuation. The multiplicative algorithm crawls on the sharper ones.
ROUNDING = 1e-12


def capped_optimum(
    problem: DesignProblem, available: Array, runs: int, limits: DesignLimits
) -> Optimum:
    """`available` counts the unused candidates at each point of the sample, which is the space."""
    points = problem.search_space.sample[available > 0]
    caps = available[available > 0] / runs
    stages = problem.objective.stages()[:STAGES]
    working = max(WORKING_SET * runs, 20 * problem.size)
    whole = rescaled(Atoms.of(points, caps))
    masses = whole.masses
    found = []
    for stage in stages:
        fit = problem.fit(stage, whole.with_masses(0.99 * masses + 0.01 * whole.masses))
        if math.isinf(fit.value):
            raise ValueError("the candidates that are left cannot estimate the model")
        fit = multiplied(fit, limits.tol / 4, FIRST_STEPS, limits, caps)
        for _ in range(ROUNDS):
            if limits.expired or highest_mean(fit.heights, caps) <= 1 + limits.tol / 4:
                break
            # Only the candidates with the most weight or sensitivity take part in the many steps.
            chosen = np.union1d(
                np.argsort(-fit.heights)[:working], np.argsort(-fit.atoms.masses)[:working]
            )
            start = rescaled(
                fit.atoms[chosen].with_masses(fit.atoms.masses[chosen] + 1e-4 * caps[chosen])
            )
            steps = int(np.clip(WORK / (len(chosen) * problem.size**2), FIRST_STEPS, MOST_STEPS))
            part = multiplied(
                problem.fit(stage, start), limits.tol / 4, steps, limits, caps[chosen]
            )
            masses = np.zeros(len(points))
            masses[chosen] = part.atoms.masses
            fit = min(fit, fit.reweighted(masses), key=lambda own: own.value)
        masses = fit.atoms.masses
        mean = highest_mean(fit.heights, caps)
        peak = PeakBound(
            mean * (1 + ROUNDING), mean, points[np.argsort(-fit.heights)[:working]], ""
        )
        level = problem.level(stage, fit.tangent)
        found.append(Optimum(fit.atoms, problem.value(fit.atoms), fit.sensitivity, level, peak))
    return min(found, key=lambda optimum: optimum.upper_bound)
