"""One start of the search for a design in blocks, or in whole plots.

Candidates come in groups that share a setting of the hard factors. Each block has one group, and
its runs are exchanged within that. Without hard factors there is a single group.
"""

from __future__ import annotations

import math

import numpy as np

from lasserre.common import Array, one_thread

from ..approximate.optimum import Optimum
from ..problem.blocks import Blocks
from ..problem.fit import sensitivity_at
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from ..problem.samples import distinct, first_places
from .candidates import CACHED, HOT, WARM, CandidatePool, affordable_sweeps, heats
from .exchange import BlockedExchange, BlockPlan, Surrogate
from .layout import Layout
from .loss import RunLoss
from .search import GAIN, Start, exact_stages
from .tied import projected, tied_minimum

MOST_GROUPS = 48
EXTRA_CANDIDATES = 10
# In blocks, more starts do more good than a slower or a longer cooling.
SWEEPS = 20
COLDEST = 0.013
# A coordinate this near a hundredth of its half range is put there, if that costs nothing.
TIDY = 2e-4


class BlockedSearch:
    """A design is the unit points of its free runs, in the order of the layout's blocks."""

    def __init__(
        self,
        problem: DesignProblem,
        optimum: Optimum,
        layout: Layout,
        blocks: Blocks,
        limits: DesignLimits,
    ) -> None:
        self._problem = problem
        self._layout = layout
        self._blocks = blocks
        self._limits = limits
        self._pool = CandidatePool(problem, optimum, layout)
        self._stages = exact_stages(problem.objective)
        self.loss = RunLoss(problem, layout, self._stages[0])
        self._anchor = problem.fit(self._stages[0], optimum.atoms).rows
        self._fixed = problem.regressors(layout.fixed)
        self._fixed_blocks, free_blocks = np.split(blocks.labels, [len(layout.fixed)])
        self._hard = list(blocks.hard)
        self._easy = [j for j in range(problem.space.dim) if j not in blocks.hard]
        self._settings = _shared_settings(free_blocks, layout.replicates)
        _, self._firsts, self._repeats = np.unique(
            self._settings, return_index=True, return_counts=True
        )
        self._setting_blocks = free_blocks[self._firsts]
        # A block that holds a fixed run has the hard setting of that run.
        self._movable = np.setdiff1d(free_blocks, self._fixed_blocks)

    def value(self, points: Array) -> float:
        return self._problem.objective.value(self.loss.rows(points))

    @one_thread()
    def __call__(self, start: Start) -> Array | None:
        """The runs that annealing leads to. The first start is made even if the time is up."""
        if start.number and self._limits.expired:
            return None
        rng = np.random.default_rng(start.seed)
        pool = self._pool
        # Few candidates find the pattern of a design most surely, and more of them its details.
        count = len(pool.likely) + (EXTRA_CANDIDATES if start.number % 3 == 2 else 0)
        count = max(count, 2 * self._problem.size, 0 if self._layout.replace else self._layout.runs)
        candidates = pool.some(pool.points[:count], rng)
        return self._exchanged(self._first_runs(rng), candidates, self._anchor, HOT, rng)

    def _first_runs(self, rng: np.random.Generator) -> Array:
        """Runs drawn from the approximate optimum. Their hard factors are not yet tied."""
        support = self._pool.support
        if not self._layout.replace:
            copies = self._pool.available(support.points, support.points[:0]).astype(int)
            return rng.permutation(np.repeat(support.points, copies, axis=0)[: self._layout.free])
        drawn = rng.choice(
            support.points, len(self._firsts), p=support.masses / support.masses.sum()
        )
        return drawn[self._settings]

    def improved(self, points: Array) -> Array:
        """Continuous moves, an exchange against the places near the runs, and moves again."""
        rng = np.random.default_rng(0)
        points = self._moved(points, self._stages[0], GAIN)
        rows = self.loss.rows(points)
        if self._limits.expired or (tangent := self._stages[0].at(rows)) is None:
            return points
        sensitivity = sensitivity_at(self._problem.regressors, tangent, None)
        near = self._pool.around(distinct(points), sensitivity, rng)
        trial = self._exchanged(points, self._pool.some(near, rng), rows, WARM, rng)
        if np.array_equal(trial, points):
            return points
        return min(points, self._moved(trial, self._stages[0], GAIN), key=self.loss)

    def finished(self, points: Array) -> Array:
        """The runs, with their places as exact as the quasi-Newton method makes them."""
        for stage in self._stages:
            points = self._moved(points, stage, 1e-14)
        moving = self._problem.space.moving
        tidy = points.copy()
        short = points[:, moving].round(2) + 0.0
        tidy[:, moving] = np.where(
            np.abs(short - points[:, moving]) < TIDY, short, points[:, moving]
        )
        is_inside = self._problem.space.inside(tidy).all()
        return tidy if is_inside and self.value(tidy) >= self.value(points) * (1 - 1e-9) else points

    def _moved(self, points: Array, stage: InformationFunction, tol: float) -> Array:
        space = self._problem.space
        loss = RunLoss(self._problem, self._layout, stage)
        if not len(space.moving) or math.isinf(loss(points)):
            return points
        blocks = self._setting_blocks[self._settings]
        unknowns = np.full(points.shape, -1)
        for j in space.moving[space.region.upper[space.moving] > space.region.lower[space.moving]]:
            if j in self._hard:
                unknowns[:, j] = np.where(
                    np.isin(blocks, self._movable), blocks * space.dim + j, -1
                )
            else:
                unknowns[:, j] = self._settings * space.dim + j
        search_space = self._problem.search_space
        return tied_minimum(search_space, loss, points, unknowns, blocks, tol, self._limits)

    def _exchanged(
        self, points: Array, candidates: Array, rows: Array, heat: float, rng: np.random.Generator
    ) -> Array:
        """`rows` is the information at which a criterion is stood in for by a trace."""
        problem = self._problem
        table, plan = self._grouped(points[self._firsts], candidates, rng)
        stage = self._stages[0]
        surrogate = Surrogate.of(stage, rows, rng)
        exchange = BlockedExchange(
            surrogate,
            problem.regressors(table.reshape(-1, table.shape[2])),
            len(table),
            self._fixed,
            self._fixed_blocks,
            self._blocks.as_terms(),
            stage.ridge * self._layout.runs,
        )
        width = problem.size + len(self._blocks.sizes)
        sweep = len(plan.chosen) * (table.shape[1] * problem.size + 12 * width**2)
        work = (sweep + len(plan.groups) * table.shape[1] * width * problem.size) * len(
            surrogate.draws
        )
        sweeps = min(affordable_sweeps(work), SWEEPS)
        schedule = heats(heat, width, self._layout.runs, sweeps, COLDEST)
        available = self._pool.available(table[0], points)
        plan = exchange.annealed(plan, available, schedule, rng, self._limits, sweeps)
        return table[plan.groups[plan.blocks], plan.chosen][self._settings]

    def _grouped(
        self, settings: Array, candidates: Array, rng: np.random.Generator
    ) -> tuple[Array, BlockPlan]:
        """The candidates `(groups, length, d)`, and where the present settings are among them."""
        count = len(self._blocks.sizes)
        if not self._hard:
            table, places = np.unique(
                np.vstack([settings, candidates]), axis=0, return_inverse=True
            )
            chosen = places.ravel()[: len(settings)]
            groups = np.zeros(count, dtype=int)
            return table[None], BlockPlan(
                chosen, self._repeats, self._setting_blocks, groups, groups[:0]
            )
        # Each block's hard setting is that of its first run.
        every = np.vstack([self._layout.fixed, settings])
        labels = np.append(self._fixed_blocks, self._setting_blocks)
        leaders = every[np.unique(labels, return_index=True)[1]]
        others = candidates[first_places(candidates[:, self._hard])]
        anchors = np.vstack([leaders, others[np.sort(rng.permutation(len(others))[:MOST_GROUPS])]])
        _, first, groups = np.unique(
            anchors[:, self._hard], axis=0, return_index=True, return_inverse=True
        )
        others = candidates[first_places(candidates[:, self._easy])]
        most = max(CACHED // self._problem.size // 4, 4 * self._problem.size)
        easy = np.vstack([settings, others[np.sort(rng.permutation(len(others))[:most])]])
        _, kept, places = np.unique(
            easy[:, self._easy], axis=0, return_index=True, return_inverse=True
        )
        chosen = places.ravel()[: len(settings)]
        plan = BlockPlan(
            chosen, self._repeats, self._setting_blocks, groups.ravel()[:count], self._movable
        )
        return self._crossed(anchors[first], easy[kept]), plan

    def _crossed(self, anchors: Array, easy: Array) -> Array:
        """Each anchor's hard setting with each point's easy one, or the nearest feasible."""
        search_space = self._problem.search_space
        space = search_space.space
        table = np.repeat(anchors[:, None], len(easy), axis=1)
        table[..., self._easy] = easy[:, self._easy]
        flat = table.reshape(-1, space.dim)
        outside = ~space.inside(flat)
        if outside.any():
            free = np.intersect1d(self._easy, space.moving)
            flat[outside] = projected(
                search_space, flat[outside], free, search_space.owners(flat[outside])
            )
            outside[outside] = ~space.inside(flat[outside])
        for group, anchor, lost in zip(table, anchors, outside.reshape(len(table), -1)):
            if lost.any():
                sample = search_space.sample
                alike = sample[(sample[:, self._hard] == anchor[self._hard]).all(axis=1)]
                options = np.vstack([group[~lost], alike[: 4 * len(group)], anchor])
                distances = np.abs(group[lost, None] - options).sum(axis=2)
                group[lost] = options[distances.argmin(axis=1)]
        return table


def _shared_settings(blocks: Array, replicates: int) -> Array:
    """For runs in the order of their blocks, the number of each one's setting.

    A replicate shares its setting with another run of its block. They are spread over the blocks.
    """
    sizes = np.bincount(blocks)
    counts = sizes.copy()
    for _ in range(replicates):
        counts[np.argmax(np.where(counts > 1, counts / np.maximum(sizes, 1), 0))] -= 1
    starts = np.cumsum(counts) - counts
    return np.concatenate(
        [
            start + np.arange(size) * count // max(size, 1)
            for start, count, size in zip(starts, counts, sizes)
        ]
    )
