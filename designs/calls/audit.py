"""How good any given design is."""

from __future__ import annotations

from typing import Any

import numpy as np

from lasserre.common import Array, as_array, one_thread

from ..approximate.blocked import reachable_share
from ..approximate.solve import solve
from ..problem.inputs import model_and_space
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..reports.assessment import Assessment
from ..reports.results import Audit, CountedDesign, Design
from ..runs.rounding import as_weights
from ..spaces.sheets import RUN, WEIGHT, Sheet, numbers, own_header
from ..spaces.space import DesignSpace
from .arguments import as_blocks, as_sheet, block_labels, block_sizes, hard_columns

ROUNDED_SUM = 0.02  # Shares that were rounded for print add up to 1 within this.


@one_thread()
def audit(
    points: Any,
    model: Any,
    domain: Any,
    criterion: Any = "D",
    weights: Any = None,
    *,
    blocks: Any = None,
    hard_to_change: Any = None,
    variance_ratio: float | None = None,
    units: str = "natural",
    tol: float = 1e-6,
    max_order: int | None = None,
    time_limit: float | None = None,
    solver: str = "auto",
) -> Audit:
    """The proven efficiency of any design, its prediction variance, and what is wrong with it.

    Parameters
    ----------
    points
        An array, a design, or a DataFrame or .csv or .xlsx file whose columns are matched by name.
    weights
        Counts or shares, or the name of their column. By default every row is one run, unless the
        table has a column "weight" of shares, as that of an approximate design does.
    blocks
        The sizes of consecutive blocks, a label for each run, or the name of their column. By
        default they are the design's own, or the column "block". False ignores those.
    hard_to_change, variance_ratio
        As in `exact`.
    model, domain, criterion, units, tol, max_order, time_limit, solver
        As in `optimal`.

    Examples
    --------
    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> report = audit([-1, 0.5, 1], [1, x, x**2], ls.box({x: (-1, 1)}))
    >>> round(report.efficiency, 4), round(report.max_variance, 4)
    (0.8255, 6.2504)
    """
    limits = DesignLimits(tol, max_order, time_limit, solver)
    model, space = model_and_space(model, domain)
    sheet = as_sheet(points, space, "points")
    if not len(sheet.points):
        raise ValueError("points is empty: there is no run to audit")
    if isinstance(points, Design) and weights is None:
        weights = points.weights
    if isinstance(points, CountedDesign) and blocks is not False:
        variance_ratio = points.variance_ratio if variance_ratio is None else variance_ratio
        hard_to_change = points.hard_to_change if hard_to_change is None else hard_to_change
    amounts = _amounts(weights, sheet, space)
    shares = as_weights(amounts)
    counts = amounts if (amounts == np.rint(amounts)).all() else None
    if counts is None and not np.ptp(amounts):
        counts = np.ones(len(amounts))
    problem = DesignProblem(model, space, criterion, units)
    limits = limits.for_model(problem.size, has_runs=True)
    labels = _labels(blocks, sheet, space)
    hard = hard_columns(hard_to_change, space)
    grouping = as_blocks(problem, labels, hard, variance_ratio, sheet)
    notes = []
    if grouping and (counts is None or (counts != 1).any()):
        raise ValueError("with blocks, each row must be one run: repeat rows in place of weights")
    if (
        grouping
        and blocks is None
        and not isinstance(points, Design)
        and not grouping.variance_ratio
    ):
        notes.append(
            "The column of blocks is read as fixed effects; variance_ratio makes them random."
        )
    optimum = solve(problem, limits.share(0.5), for_bound=True)
    reachable = reachable_share(problem, grouping, optimum, limits.share(0.3)) if grouping else 1.0
    runs = sheet.points
    design = Assessment(
        problem, runs, shares, optimum, limits, counts, len(runs), grouping, reachable
    )
    return Audit.of(design, notes)


def _named(sheet: Sheet, header: str, argument: str) -> Any:
    if (column := sheet.column(header)) is None:
        raise ValueError(f"{argument} is {header!r}, but points has no such column")
    return column


def _aligned(values: Any, sheet: Sheet, argument: str) -> Any:
    """A Series by the table's own index, and anything else without the table's empty rows."""
    if sheet.index is not None and hasattr(values, "reindex"):
        if not values.index.equals(sheet.index):
            if not (values.index.is_unique and sheet.index[sheet.filled].isin(values.index).all()):
                raise ValueError(f"the index of {argument} does not match that of points")
            values = values.reindex(sheet.index)
        return values[sheet.filled]
    is_padded = np.ndim(values) == 1 and len(values) == len(sheet.filled) > len(sheet.points)
    return np.asarray(values)[sheet.filled] if is_padded else values


def _amounts(weights: Any, sheet: Sheet, space: DesignSpace) -> Array:
    """The counts or shares of the rows."""
    count = len(sheet.points)
    if isinstance(weights, str):
        return numbers(_named(sheet, weights, "weights").to_frame(), 0, sheet.name)
    if weights is not None:
        amounts = as_array(_aligned(weights, sheet, "weights"), "weights", ndim=1)
        if len(amounts) != count:
            raise ValueError(f"weights has {len(amounts)} entries, for {count} points")
        return amounts
    column = sheet.column(own_header(WEIGHT, space.variables))
    # In a run sheet, a weight is something that was measured.
    if column is None or column.index.name == RUN:
        return np.ones(count)
    amounts = numbers(column.to_frame(), 0, sheet.name)
    if abs(amounts.sum() - 1) > ROUNDED_SUM:
        raise ValueError(
            f"the column {column.name!r} of points adds up to {amounts.sum():g}, so it does not "
            f"hold shares of the runs. Pass weights={column.name!r} if it weights the rows, or "
            "leave it out if it is a response."
        )
    return amounts


def _labels(blocks: Any, sheet: Sheet, space: DesignSpace) -> Array | None:
    """Each run's block, if there are blocks."""
    count = len(sheet.points)
    if blocks is False:
        return None
    if blocks is None:
        column = sheet.blocks(space.variables)
        return None if column is None else block_labels(column, sheet)
    if isinstance(blocks, str):
        return block_labels(_named(sheet, blocks, "blocks"), sheet)
    blocks = _aligned(blocks, sheet, "blocks")
    if np.ndim(blocks) == 1 and len(blocks) == count:
        import pandas as pd

        return block_labels(pd.Series(list(blocks), name="blocks"), sheet)
    sizes = block_sizes(blocks)
    if sizes.sum() != count:
        raise ValueError(
            f"blocks must hold a label for each of the {count} runs, or sizes that add up to "
            f"{count}, but its {len(sizes)} entries add up to {sizes.sum()}"
        )
    return np.repeat(np.arange(len(sizes)), sizes)
