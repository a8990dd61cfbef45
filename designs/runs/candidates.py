"""The points that an exchange may move a run to, and how long it anneals."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array

from ..approximate.optimum import Optimum
from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.problem import DesignProblem
from ..problem.samples import distinct
from ..problem.sensitivity import Sensitivity
from .layout import Layout

# Heats are relative changes of the determinant, for a design with 1.5 runs a term.
HOT = 0.09
WARM = 0.025
COLD = 0.006
SWEEPS = 80
SWEEP_WORK = 1.5e9  # The multiplications of one annealing. A large design gets fewer sweeps.
CACHED = 45_000  # So many floats stay in the processor's cache.


def affordable_sweeps(work: float) -> int:
    """How many sweeps of this cost an annealing may take."""
    return int(np.clip(SWEEP_WORK / work, 2, SWEEPS))


def heats(heat: float, size: int, runs: int, sweeps: int, last: float = COLD) -> Array:
    """The heat of each sweep. A warm start takes a quarter of them."""
    if not heat:
        return np.empty(0)
    sweeps //= 1 if heat == HOT else 4
    # What one exchange changes falls with the square of a run's leverage.
    return min(1.5 * size / runs, 1.0) ** 2 * np.geomspace(last, heat, sweeps)[::-1]


class CandidatePool:
    """`support` is the approximate optimum's, and `likely` adds the points that it suggests."""

    def __init__(self, problem: DesignProblem, optimum: Optimum, layout: Layout) -> None:
        self._problem = problem
        self._layout = layout
        size = problem.size
        heaviest = np.argsort(-optimum.atoms.masses, kind="stable")
        self.support = optimum.atoms[heaviest[: 20 * size + (0 if layout.replace else layout.free)]]
        sample = problem.search_space.sample
        # Exact designs also use ends and middles of ranges that the approximate one does without.
        coarse = sample[np.isin(sample[:, problem.space.moving].round(9), (-1, 0, 1)).all(axis=1)]
        coarse = coarse[np.argsort(-optimum.sensitivity(coarse), kind="stable")[: 12 * size]]
        peaks = optimum.peak.points[optimum.sensitivity(optimum.peak.points) > 0.8][: 12 * size]
        others = sample[np.random.default_rng(0).permutation(len(sample))[: 100 + 3 * size]]
        # Newton's method closes small distances, but only a polynomial is known to vary slowly.
        is_slow = isinstance(problem.regressors, PolynomialRegressors) and not problem.space.levels
        self._decimals = 2 if is_slow else 7
        self.likely = distinct(np.vstack([self.support.points, peaks, coarse]), self._decimals)
        self.points = distinct(np.vstack([self.likely, others]), self._decimals)

    def some(self, points: Array, rng: np.random.Generator, parts: int = 1) -> Array:
        """As many as stay in the processor's cache. Each start gets others."""
        size = self._problem.size
        count = max(CACHED // size, 8 * size) // parts
        return points[np.sort(rng.permutation(len(points))[:count])]

    def around(self, runs: Array, sensitivity: Sensitivity, rng: np.random.Generator) -> Array:
        """The best places near a design's runs, and some that are good anywhere."""
        search_space = self._problem.search_space
        count = 20 + 5 * self._problem.size
        changed, sources = search_space.neighbours(runs)
        order = np.argsort(-sensitivity(changed), kind="stable")[: 3 * count]
        inside = search_space.space.inside(changed[order])
        best = order[~inside][: count // 2]
        moved = search_space.restored(changed[best], runs[sources[best]])
        heights = sensitivity.from_table(self._problem.table)
        used = 0 if self._layout.replace else self._layout.runs
        high = rng.permutation(np.argsort(-heights, kind="stable")[: 4 * count + used])
        anywhere = np.vstack([self.support.points, search_space.sample[high[: count + used]]])
        return distinct(np.vstack([changed[order[inside]], moved, self.some(anywhere, rng, 3)]))

    def available(self, points: Array, used: Array) -> Array:
        """How often each of these distinct points may still be taken, besides the runs `used`."""
        return unused_copies(self._problem, self._layout, points, used)


def unused_copies(problem: DesignProblem, layout: Layout, points: Array, used: Array) -> Array:
    """For distinct points, the candidates there that neither the fixed runs nor `used` take."""
    if layout.replace:
        return np.full(len(points), float(layout.runs))
    every = np.vstack([points, layout.fixed, used]).round(12) + 0.0
    places = np.unique(every, axis=0, return_inverse=True)[1].ravel()
    taken = np.bincount(places[len(points) :], minlength=len(every))
    return np.maximum(problem.space.copies(points) - taken[places[: len(points)]], 0.0)
