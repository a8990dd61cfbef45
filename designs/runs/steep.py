"""Iterated local search, for E and other steep criteria on a box.

The best designs for those make many eigenvalues equal, by moving runs off the ends and the middles.
So an exchange can be judged only after all runs have moved to suit it.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lasserre.common import Array

from ..problem.limits import DesignLimits
from ..problem.objective import RIDGES, STEEP
from ..problem.problem import DesignProblem
from .layout import Layout
from .loss import RunLoss
from .tied import box_minimum

SEARCH_Q = -32
LATER_QS = (-128, -600)
STEPS = 12  # Of the quasi-Newton method, after an exchange.
FULL_STEPS = 60
TRIALS_PER_RUN = 6
TRIAL_WORK = 8e6  # Over the runs and the squared number of terms: the trials of a large design.
CHOICES = 6  # The new run is one of so many that promise most.
HEAT = 0.004  # A trial that loses this share of the value is accepted about one time in three.


def is_steep(problem: DesignProblem, layout: Layout) -> bool:
    """Whether this search serves."""
    is_plain = layout.blocks is None and layout.replace and not layout.replicates
    can_move = problem.space.is_box and problem.search_space.can_move
    return problem.objective.q < STEEP and problem.prior is None and is_plain and can_move


def exchanged_and_moved(
    problem: DesignProblem,
    layout: Layout,
    points: Array,
    candidates: Array,
    rng: np.random.Generator,
    limits: DesignLimits,
) -> Array:
    """The best design met, from the free runs `points`."""
    objective = problem.objective
    loss, *later = (
        RunLoss(problem, layout, replace(objective, q=max(q, objective.q)))
        for q in (SEARCH_Q, *LATER_QS)
    )
    # The runs that are left without one may be singular, and still say what they lack.
    guide = replace(objective, q=-2, ridge=RIDGES[2])
    values = problem.regressors(candidates)
    moving = problem.space.moving
    best = points = box_minimum(loss, points, moving, FULL_STEPS)
    least = current = loss(points)
    trials = min(TRIALS_PER_RUN * len(points), TRIAL_WORK / (len(points) * problem.size**2))
    for _ in range(math.ceil(trials)):
        run = int(rng.integers(len(points)))
        tangent = guide.at(np.delete(loss.rows(points), len(layout.fixed) + run, axis=0))
        if limits.expired or tangent is None:
            break
        leverages = np.square(values @ tangent.whitener).sum(axis=1) / layout.runs
        gains = np.square(values @ tangent.gradient_root).sum(axis=1) / (1 + leverages)
        gains[np.abs(candidates - points[run]).max(axis=1) < problem.search_space.resolution] = 0
        trial = points.copy()
        trial[run] = candidates[rng.choice(np.argsort(-gains)[:CHOICES])]
        trial = box_minimum(loss, trial, moving, STEPS)
        if (own := loss(trial)) < current + HEAT * rng.exponential():
            points = trial
            current = own
        if own < least:
            best = trial
            least = own
    for stage in () if limits.expired else (loss, *later):
        best = box_minimum(stage, best, moving, FULL_STEPS)
    return best
