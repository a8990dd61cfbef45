"""An exact design: a given number of runs, perhaps in blocks, perhaps after earlier ones."""

from __future__ import annotations

from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import Array, Seed, as_count, one_of, one_thread, spawn_seeds

from ..approximate.blocked import reachable_share
from ..approximate.capped import capped_optimum
from ..approximate.optimum import Optimum
from ..approximate.sliding import solve
from ..problem.blocks import Blocks
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem, model_and_space
from ..reports.annotations import Annotations
from ..reports.assessment import Assessment
from ..reports.results import ExactDesign
from ..runs.candidates import unused_copies
from ..runs.centres import centre_runs
from ..runs.layout import Layout
from ..runs.starts import best_runs
from ..spaces.printing import printed
from ..spaces.sheets import BLOCK, Sheet, own_header
from ..spaces.space import DesignSpace
from .arguments import as_blocks, as_sheet, block_labels, block_sizes, hard_columns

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
    free = _free_runs(runs, len(made), centre_count)
    hard = hard_columns(hard_to_change, space)
    labels = None if blocks is None else _labels(blocks, runs, sheet, centre_count, hard, space)
    fixed = _fixed_runs(space, made, centre_count, labels, hard)
    problem = DesignProblem(model, space, criterion, units, fixed, free)
    grouping = as_blocks(problem, labels, hard, variance_ratio, sheet)
    layout = Layout(fixed, free, grouping, replicates, replace)
    _check(problem, layout, centre_count)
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
    if not grouping and sheet and sheet.column(own_header(BLOCK, space.variables)) is not None:
        notes.append(
            "The blocks of augment are not modelled; pass blocks, the sizes of the new ones."
        )
    return ExactDesign.of(design, notes, Annotations.of(space, sheet, points, grouping))


def _free_runs(runs: int, made: int, centres: int) -> int:
    if runs <= made:
        raise ValueError(
            f"runs is {runs}, but it counts the {made} runs of augment too: to add n runs, pass "
            f"runs={made} + n"
        )
    if runs <= made + centres:
        raise ValueError(f"runs is {runs}, but it counts the {centres} centre points too")
    return runs - made - centres


def _labels(
    blocks: Any,
    runs: int,
    sheet: Sheet | None,
    centres: int,
    hard: tuple[int, ...],
    space: DesignSpace,
) -> Array:
    """The block of each run: those that were made, the centre points, and then the free runs."""
    sizes = block_sizes(blocks)
    count = 0 if sheet is None else len(sheet.points)
    if sizes.sum() not in (runs, runs - count):
        new = f", or to the {runs - count} new ones" if count else ""
        raise ValueError(
            f"the blocks hold {sizes.sum()} runs, but must add up to the {runs} runs{new}"
        )
    column = None if sheet is None else sheet.column(own_header(BLOCK, space.variables))
    if sheet is not None and column is not None:
        made = block_labels(column, sheet)
    elif sizes.sum() == runs:
        made = np.repeat(np.arange(len(sizes)), sizes)[:count]
    else:
        made = np.zeros(count, dtype=int)
    used = np.bincount(made)
    if sizes.sum() < runs:
        sizes = np.append(used, sizes)
    if len(used) > len(sizes) or (used > sizes[: len(used)]).any():
        raise ValueError(
            f"augment has blocks of the sizes {used.tolist()}, which do not fit into the first of "
            f"blocks={sizes.tolist()}. Give the sizes of the new blocks alone."
        )
    room = sizes - np.bincount(made, minlength=len(sizes))
    places = np.repeat(np.arange(len(sizes)), room)
    # Centre points are spread over blocks, but fill whole plots, whose setting they fix.
    turns = np.arange(len(places)) - np.repeat(np.cumsum(room) - room, room)
    order = np.arange(len(places))[::-1] if hard else np.argsort(turns, kind="stable")
    return np.concatenate([made, places[order[:centres]], np.sort(places[order[centres:]])])


def _fixed_runs(
    space: DesignSpace, made: Array, centres: int, labels: Array | None, hard: tuple[int, ...]
) -> Array:
    """The unit points of the runs that were made, and of the centre points."""
    fixed = np.vstack([space.region.to_unit(made), centre_runs(space, centres)])
    if labels is not None and hard and centres:
        _, leaders, owners = np.unique(labels[: len(fixed)], return_index=True, return_inverse=True)
        fixed[len(made) :, hard] = fixed[leaders[owners[len(made) :]]][:, hard]
    return fixed


def _check(problem: DesignProblem, layout: Layout, centres: int) -> None:
    """Raise if no design of this layout can serve."""
    if problem.criterion.name == "G":
        raise ValueError(
            "exact designs are not searched for criterion 'G'. Use 'D', which has the same "
            "approximate optimum, and read the maximum variance from the design's audit()."
        )
    blocks = layout.blocks
    if not layout.replace:
        if not problem.search_space.is_listed:
            raise ValueError("replace=False needs a DataFrame of candidates as the domain")
        if layout.replicates or centres > 1 or (blocks and blocks.hard):
            raise ValueError(
                "replace=False cannot go with replicates, repeated centre points or hard_to_change"
            )
    free_blocks = 1 if blocks is None else len(np.unique(blocks.labels[len(layout.fixed) :]))
    if layout.replicates > layout.free - free_blocks:
        raise ValueError(
            f"replicates is {layout.replicates}, but at most {layout.free - free_blocks} of the "
            f"{layout.free} runs that are left to choose can repeat another"
        )
    if problem.objective.is_partial:
        return
    count = len(layout.fixed)
    fixed = problem.regressors(layout.fixed)
    unknowns = problem.size
    what = f"the model has {problem.size} terms"
    if blocks and blocks.variance_ratio is None:
        effects = blocks.as_terms()[0]
        own = effects[blocks.labels[:count]]
        fixed = np.concatenate([fixed, np.broadcast_to(own, (*fixed.shape[:-2], *own.shape))], -1)
        unknowns += effects.shape[1]
        what += f", the blocks add {effects.shape[1]}"
    rank = int(np.min(np.linalg.matrix_rank(fixed, rtol=1e-10))) if count else 0
    needed = count + layout.replicates + unknowns - rank
    if layout.runs < needed:
        what += f", and the {count} fixed runs determine {rank}" if count else ""
        what += f", and {layout.replicates} runs are replicates" if layout.replicates else ""
        raise ValueError(
            f"runs is {layout.runs}, but {what}. It takes at least {needed} runs to estimate them: "
            "add runs, or drop terms."
        )
    if blocks and blocks.hard:
        between = problem.between_blocks(blocks.hard).shape[1]
        if between > len(blocks.sizes):
            raise ValueError(
                f"{between} terms depend on the hard factors alone, so it takes at least as many "
                f"whole plots, but there are {len(blocks.sizes)}"
            )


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
        leaders = np.unique(labels, return_index=True)[1][labels[len(made) :]]
        settings = np.vstack([made, user])[leaders][:, blocks.hard]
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
