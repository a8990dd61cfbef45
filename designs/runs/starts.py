"""The best exact design from several starts."""

from __future__ import annotations

from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import Array, Seed, as_count, one_thread, parallel_map, spawn_seeds

from ..approximate.sliding import solve
from ..problem.problem import DesignProblem
from ..problem.proof import ProofLimits
from ..reports.results import ExactDesign
from ..reports.tables import read_runs
from ..reports.verdicts import exact_design
from ..spaces.printing import printed
from .search import RunSearch

MAX_RUNS = 1_000_000
MOST_STARTS = 18  # By default. Small models have few local optima, and get fewer.
FINISHED = 3  # So many of the best starts are finished: the order can still change.
OPTIMAL = 1e-8  # A design this near the approximate optimum needs no search.


@one_thread()
def exact(
    model: Any,
    domain: Any,
    runs: int,
    criterion: Any = "D",
    *,
    augment: Any = None,
    units: str = "natural",
    starts: int | None = None,
    seed: Seed = 0,
    n_jobs: int | None = None,
    tol: float = 1e-6,
    max_order: int | None = None,
    time_limit: float | None = None,
    solver: str = "auto",
) -> ExactDesign:
    """A design with a given number of runs, and its proven efficiency.

    The approximate optimum is rounded, then improved by exchanging runs and by moving them, from
    several `starts`. The efficiency is against the approximate optimum, which no exact design
    exceeds. That the result is the best exact design is not proved.

    Parameters
    ----------
    model, domain, criterion, units, tol, max_order, time_limit, solver
        As in `optimal`, except that "G" is refused.
    runs
        The number of runs in all, counting those of `augment`.
    augment
        Runs that were made already, as an array or a DataFrame. They stay, as the first rows.
    starts, seed, n_jobs
        More starts find a better design more often; the default is up to 18, by the model's size.
        The answer does not depend on `n_jobs`.

    Examples
    --------
    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> exact([1, x, x**2], ls.box({x: (10, 20)}), runs=6).points.ravel()
    array([10., 10., 15., 15., 20., 20.])
    """
    limits, runs = ProofLimits(tol, max_order, time_limit, solver), as_count(runs, "runs")
    if runs > MAX_RUNS:
        raise ls.TooLarge(
            f"runs is {runs:,}; the limit is {MAX_RUNS:,}. With so many, the counts of "
            "designs.efficient_rounding(designs.optimal(...).weights, runs) lose nothing."
        )
    problem = DesignProblem(model, domain, criterion, units)
    if problem.criterion.name == "G":
        raise ValueError(
            "exact designs are not searched for criterion 'G'. Use 'D', which has the same "
            "approximate optimum, and read the maximum variance from the design's audit()."
        )
    space, count = problem.space, min(4 + problem.size, MOST_STARTS)
    seeds = spawn_seeds(seed, count if starts is None else as_count(starts, "starts"))
    made = np.empty((0, space.dim)) if augment is None else read_runs(augment, space, "augment")
    _check_runs(problem, runs, space.region.to_unit(made))
    optimum = solve(problem, limits, for_bound=True)
    search = RunSearch(problem, optimum, runs, space.region.to_unit(made))
    found = [search.rounded()]
    ideal = problem.objective.value(problem.rows(optimum.atoms.points, optimum.atoms.masses))
    tasks = list(enumerate(seeds)) if search.value(found[0]) < ideal * (1 - OPTIMAL) else []
    if others := parallel_map(search, tasks, n_jobs=n_jobs, description="starts"):
        others.sort(key=lambda points: search.fit(points).value)
        found += map(search.finished, others[:FINISHED])
    new = printed(space, max(found, key=search.value))
    points = np.vstack([made, new[np.lexsort(new.T[::-1])]])
    return exact_design(problem, points, len(made), optimum, limits)


def _check_runs(problem: DesignProblem, runs: int, made: Array) -> None:
    if runs <= len(made):
        raise ValueError(
            f"runs is {runs}, but it counts the {len(made)} runs of augment too: to add n runs, "
            f"pass runs={len(made)} + n"
        )
    rank = int(np.linalg.matrix_rank(problem.regressors(made), rtol=1e-10)) if len(made) else 0
    needed = len(made) + problem.size - rank
    if runs < needed and problem.criterion.name != "c":
        known = f", and the {len(made)} runs made determine {rank}" if len(made) else ""
        raise ValueError(
            f"runs is {runs}, but the model has {problem.size} terms{known}. It takes at least "
            f"{needed} runs to estimate them: add runs, or drop terms."
        )
