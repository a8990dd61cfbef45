"""The layout that `exact` is asked for: its fixed runs, its blocks, and whether it can serve."""

from __future__ import annotations

from typing import Any

import numpy as np

from lasserre.common import Array

from ..problem.blocks import leaders
from ..problem.problem import DesignProblem
from ..runs.centres import centre_runs
from ..runs.layout import Layout
from ..spaces.sheets import Sheet
from ..spaces.space import DesignSpace
from .arguments import block_labels, block_sizes


def free_runs(runs: int, made: int, centres: int) -> int:
    if runs <= made:
        raise ValueError(
            f"runs is {runs}, but it counts the {made} runs of augment too: to add n runs, pass "
            f"runs={made} + n"
        )
    if runs <= made + centres:
        raise ValueError(f"runs is {runs}, but it counts the {centres} centre points too")
    return runs - made - centres


def run_blocks(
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
    column = None if sheet is None else sheet.blocks(space.variables)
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


def fixed_runs(
    space: DesignSpace, made: Array, centres: int, labels: Array | None, hard: tuple[int, ...]
) -> Array:
    """The unit points of the runs that were made, and of the centre points."""
    fixed = np.vstack([space.region.to_unit(made), centre_runs(space, centres)])
    if labels is not None and hard and centres:
        fixed[len(made) :, hard] = fixed[leaders(labels[: len(fixed)])[len(made) :]][:, hard]
    return fixed


def check_layout(problem: DesignProblem, layout: Layout, centres: int) -> None:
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
