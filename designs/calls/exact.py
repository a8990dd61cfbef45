"""An exact design: a given number of runs, perhaps in blocks, perhaps after earlier ones."""

from __future__ import annotations

from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import Array, Seed, as_count, one_of, one_thread, spawn_seeds

from ..approximate.blocked import reachable_share
from ..approximate.capped import capped_optimum
from ..approximate.optimum import Optimum
from ..approximate.solve import solve
from ..problem.blocks import Blocks, leaders
from ..problem.inputs import model_and_space
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..reports.annotations import Annotations
from ..reports.assessment import Assessment
from ..reports.results import ExactDesign
from ..runs.candidates import unused_copies
from ..runs.layout import Layout
from ..runs.starts import best_runs
from ..spaces.printing import printed
from ..spaces.space import DesignSpace
from .arguments import as_blocks, as_sheet, hard_columns
from .layouts import check_layout, fixed_runs, free_runs, run_blocks

MAX_RUNS = 1_000_000
BOUND_SHARE = 0.5  # Of a time limit, for the approximate optimum and its proof.


@one_thread()
def exact(
    model: Any,
    domain: Any,
    runs: int,
    criterion: Any = "D",
    *,
    augment: Any = None,
    blocks: Any = None,
    hard_to_change: Any = None,
    variance_ratio: float | None = None,
    center_points: int = 0,
    replicates: int = 0,
    replace: bool = True,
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
    several `starts`. The efficiency is against the approximate optimum with the same fixed runs,
    which no exact design exceeds. That the result is the best exact design is not proved.

    Parameters
    ----------
    model, domain, criterion, units, tol, max_order, time_limit, solver
        As in `optimal`, except that "G" is refused.
    runs
        The number of runs in all, counting those of `augment`, centre points and replicates.
    augment
        Runs that were made already, as `audit` takes them. They stay, as the first rows.
    blocks
        The size of each block. The sizes add up to `runs`, or to the number of new runs.
    hard_to_change
        Factors that keep one setting in each block, which is then a whole plot.
    variance_ratio
        The variance between blocks over that within them. Without it, blocks have fixed effects,
        and whole plots the ratio 1.
    center_points, replicates
        So many runs lie at the centre, and at least so many others repeat a run of their block.
    replace
        False uses each row of a table of candidates, or each combination of levels, at most once.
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
    limits = DesignLimits(tol, max_order, time_limit, solver)
    runs = as_count(runs, "runs")
    if runs > MAX_RUNS:
        raise ls.TooLarge(
            f"runs is {runs:,}; the limit is {MAX_RUNS:,}. With so many, the counts of "
            "designs.efficient_rounding(designs.optimal(...).weights, runs) lose nothing."
        )
    centre_count = as_count(center_points, "center_points", at_least=0)
    replicates = as_count(replicates, "replicates", at_least=0)
    replace = bool(one_of(replace, "replace", (True, False, np.True_, np.False_)))
    starts = None if starts is None else as_count(starts, "starts")
    search_seed, order_seed = spawn_seeds(seed, 2)
    model, space = model_and_space(model, domain)
    sheet = None if augment is None else as_sheet(augment, space, "augment")
    made = np.empty((0, space.dim)) if sheet is None else sheet.points
    free = free_runs(runs, len(made), centre_count)
    hard = hard_columns(hard_to_change, space)
    labels = None if blocks is None else run_blocks(blocks, runs, sheet, centre_count, hard, space)
    fixed = fixed_runs(space, made, centre_count, labels, hard)
    problem = DesignProblem(model, space, criterion, units, fixed, free)
    grouping = as_blocks(problem, labels, hard, variance_ratio, sheet)
    layout = Layout(fixed, free, grouping, replicates, replace)
    check_layout(problem, layout, centre_count)
    limits = limits.for_model(problem.size, has_runs=True)

    optimum = _approximate(problem, layout, limits.share(BOUND_SHARE))
    reachable = reachable_share(problem, grouping, optimum, limits.share(0.2)) if grouping else 1.0
    chosen = best_runs(problem, optimum, layout, limits, starts, search_seed, n_jobs)

    new = np.vstack([fixed[len(made) :], chosen])
    points, grouping = _arranged(space, made, new, grouping, np.random.default_rng(order_seed))
    weights = np.full(runs, 1 / runs)
    design = Assessment(
        problem, points, weights, optimum, limits, np.ones(runs), len(made), grouping, reachable
    )
    if not design.value:
        raise ValueError(
            "no design was found that estimates the model with these runs. Add runs or blocks, or "
            "drop terms."
        )
    notes = []
    if len(fixed):
        kept = "the runs that were made" if len(made) else "the centre points"
        notes.append(f"The efficiency is among designs that keep {kept}.")
    if not grouping and sheet and sheet.blocks(space.variables) is not None:
        notes.append(
            "The blocks of augment are not modelled; pass blocks, the sizes of the new ones."
        )
    return ExactDesign.of(design, notes, Annotations.of(space, sheet, points, grouping))


def _approximate(problem: DesignProblem, layout: Layout, limits: DesignLimits) -> Optimum:
    if layout.replace:
        return solve(problem, limits, for_bound=True)
    sample = problem.search_space.sample
    available = unused_copies(problem, layout, sample, sample[:0])
    if available.sum() < layout.free:
        raise ValueError(
            f"{layout.free} runs are to be chosen, each candidate at most once, but only "
            f"{available.sum():.0f} candidates are unused. Lower runs, or pass replace=True."
        )
    return capped_optimum(problem, available, layout.free, limits)


def _arranged(
    space: DesignSpace, made: Array, new: Array, blocks: Blocks | None, rng: np.random.Generator
) -> tuple[Array, Blocks | None]:
    """All runs in the user's units, with the new ones sorted by their block and their place."""
    user = printed(space, new)
    if blocks is None:
        return np.vstack([made, user[np.lexsort(user.T[::-1])]]), None
    labels = blocks.labels
    if blocks.hard:
        # Printing must not part the runs of a whole plot, not even by a rounding.
        settings = np.vstack([made, user])[leaders(labels)[len(made) :]][:, blocks.hard]
        user = printed(space, new, dict(zip(blocks.hard, settings.T)))
    # New blocks of one size come in a random order, as whole plots must.
    numbers = np.arange(len(blocks.sizes))
    is_new = ~np.isin(numbers, labels[: len(made)])
    for size in np.unique(blocks.sizes):
        alike = is_new & (blocks.sizes == size)
        numbers[alike] = rng.permutation(numbers[alike])
    own = numbers[labels[len(made) :]]
    order = np.lexsort([*user.T[::-1], own])
    labels = np.append(labels[: len(made)], own[order])
    arranged = Blocks(labels, blocks.variance_ratio, blocks.hard, blocks.has_constant)
    return np.vstack([made, user[order]]), arranged
