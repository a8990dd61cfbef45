"""The best exact design from several starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from lasserre.common import Array, Seed, parallel_map, spawn_seeds

from ..approximate.optimum import Optimum
from ..problem.limits import DesignLimits
from ..problem.objective import STEEP
from ..problem.problem import DesignProblem
from .blocked import BlockedSearch
from .classical import classical_starts
from .layout import Layout
from .search import LOOSE_PER_TERM, RunSearch, Start
from .steep import is_steep

MOST_STARTS = 18  # By default. Small models have few local optima, and get fewer.
# Over the runs that move and the squared number of terms: the starts that a large design can have.
STARTS_WORK = 8e6
FINISHED = 3  # So many of the best starts are finished: their order can still change.
IMPROVED = 2  # So many of the best starts in blocks get continuous moves.
BLOCKED_STARTS = 16
SPLIT_PLOT_STARTS = 10  # Each of these costs more.
STAGED_WORK = 220  # Over the number of terms: the starts for E, each of which costs far more.
STEEPER = 2  # That search has passed so many stages of the continuation already.
STEEP_RUNS = 60  # Over the number of runs: the starts of the iterated local search.
OPTIMAL = 1e-8  # A design this near the approximate optimum needs no search.


def best_runs(
    problem: DesignProblem,
    optimum: Optimum,
    layout: Layout,
    limits: DesignLimits,
    starts: int | None,
    seed: Seed,
    n_jobs: int | None,
) -> Array:
    """The unit points of the free runs."""
    size = problem.size
    is_staged = problem.objective.q < STEEP
    if starts is None:
        most = min(max(STAGED_WORK // size, 4), MOST_STARTS) if is_staged else MOST_STARTS
        most = max(STEEP_RUNS // layout.free, 2) if is_steep(problem, layout) else most
        most = min(4 + size, most)
        work = min(layout.free, LOOSE_PER_TERM * size) * size**2
        if layout.blocks:
            work = layout.free * (size + len(layout.blocks.sizes)) ** 2
            most = SPLIT_PLOT_STARTS if layout.blocks.hard else BLOCKED_STARTS
        starts = int(np.clip(STARTS_WORK / work, 2, most))
    seeds = spawn_seeds(seed, starts + 1)
    tasks = [Start(number, own) for number, own in enumerate(seeds[:-1])]
    classical = classical_starts(problem, layout, np.random.default_rng(seeds[-1]))
    if layout.blocks is not None:
        blocked = BlockedSearch(problem, optimum, layout, layout.blocks, limits)
        return _in_blocks(blocked, tasks, classical, n_jobs)
    search = RunSearch(problem, optimum, layout, limits)
    found = [search.rounded(), *classical]
    if max(map(search.value, found)) < optimum.value * (1 - OPTIMAL):
        tasks[1:1] = [Start(starts, seeds[-1], points) for points in classical]
        ends = parallel_map(search, tasks, n_jobs=n_jobs, description="starts")
        if is_steep(problem, layout):
            found += search.finished(_best(ends, lambda points: -search.value(points))[:1], STEEPER)
        else:
            found += search.finished(_best(ends, search.loss)[: FINISHED * (2 if is_staged else 1)])
    return max(found, key=search.value)


def _in_blocks(
    search: BlockedSearch, tasks: list[Start], classical: list[Array], n_jobs: int | None
) -> Array:
    ends = _best(parallel_map(search, tasks, n_jobs=n_jobs, description="starts"), search.loss)
    improved = parallel_map(search.improved, ends[:IMPROVED], n_jobs=n_jobs, description="moves")
    return search.finished(max([*classical, *improved], key=search.value))


def _best(designs: Iterable[Array | None], loss: Callable[[Array], float]) -> list[Array]:
    """The designs, best first. Those with one loss are alike but for a symmetry, and count once."""
    by_loss = {round(loss(points), 9): points for points in designs if points is not None}
    return [by_loss[key] for key in sorted(by_loss)]
