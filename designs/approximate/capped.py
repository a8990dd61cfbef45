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
from ..problem.proof import Maximum
from .optimum import Optimum
from .pool import highest_mean, multiplied, rescaled

MOST_STEPS = 600
WORK = 4e9  # Multiplications for all steps together: a few seconds.
STAGES = 3  # Of a continuation. The multiplicative algorithm crawls on the sharper ones.
ROUNDING = 1e-12


def capped_optimum(
    problem: DesignProblem, available: Array, runs: int, limits: DesignLimits
) -> Optimum:
    """`available` counts the unused candidates at each point of the sample, which is the space."""
    points = problem.search_space.sample[available > 0]
    caps = available[available > 0] / runs
    stages = problem.objective.stages()[:STAGES]
    steps = int(np.clip(WORK / len(stages) / problem.table.size / problem.size, 30, MOST_STEPS))
    atoms = rescaled(Atoms.of(points, caps))
    found = []
    for stage in stages:
        start = atoms.with_masses(0.99 * atoms.masses + 0.01 * caps / caps.sum())
        fit = multiplied(problem.fit(stage, start), limits.tol / 4, steps, limits, caps)
        if math.isinf(fit.value):
            raise ValueError("the candidates that are left cannot estimate the model")
        atoms = fit.atoms
        mean = highest_mean(fit.heights, caps)
        highest = points[np.argsort(-fit.heights)[: 4 * runs]]
        peak = Maximum(mean * (1 + ROUNDING), mean, highest, "")
        found.append(Optimum(atoms, fit.sensitivity, problem.level(stage, fit.tangent), peak))
    return min(found, key=lambda optimum: optimum.upper_bound)
