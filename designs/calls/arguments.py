"""The arguments that `exact` and `audit` share: runs as a table, and blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

import lasserre as ls
from lasserre.common import Array, as_count, as_number

from ..problem.blocks import Blocks, leaders
from ..problem.problem import DesignProblem
from ..reports.results import Design
from ..spaces.runs import read_runs
from ..spaces.sheets import Sheet, is_blank
from ..spaces.space import DesignSpace
from ..spaces.text import as_float, plain

if TYPE_CHECKING:
    import pandas as pd

MAX_BLOCKS = 1000  # Each block is one more term in the exchange.


def as_sheet(table: Any, space: DesignSpace, name: str) -> Sheet:
    """Runs from an array, a table, a file or a design."""
    return read_runs(table.runs_frame() if isinstance(table, Design) else table, space, name)


def block_sizes(blocks: Any) -> Array:
    if isinstance(blocks, str | bytes) or not isinstance(blocks, Iterable):
        raise TypeError(
            f"blocks must list the size of each block, such as [6, 6, 6], but is {blocks!r}"
        )
    return np.array([as_count(size, "the size of each block") for size in blocks], dtype=int)


def block_labels(column: pd.Series, sheet: Sheet) -> Array:
    """The runs' blocks, numbered in the order in which they first occur."""
    if (blank := is_blank(column)).any():
        raise ValueError(
            f"{sheet.place(int(blank.argmax()))} has no block in column {column.name!r}. Fill it "
            "in, or leave that column out."
        )
    keys = [plain(cell) if (number := as_float(cell)) is None else number for cell in column]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], dtype=int)


def hard_columns(hard_to_change: Any, space: DesignSpace) -> tuple[int, ...]:
    if hard_to_change is None:
        return ()
    several = isinstance(hard_to_change, Iterable) and not isinstance(
        hard_to_change, str | sp.Basic
    )
    names = list(map(str, space.variables))
    chosen = list(map(str, hard_to_change if several else [hard_to_change]))
    for name in chosen:
        if name not in names:
            raise ValueError(f"hard_to_change names {name}, but the factors are {names}")
    return tuple(sorted(set(map(names.index, chosen))))


def as_blocks(
    problem: DesignProblem,
    labels: Array | None,
    hard: tuple[int, ...],
    variance_ratio: float | None,
    sheet: Sheet | None,
) -> Blocks | None:
    """The blocks of all runs. Those of `sheet` come first, and must keep to the hard factors."""
    if labels is None:
        if hard or variance_ratio is not None:
            raise ValueError(
                "hard_to_change and variance_ratio need blocks: pass the size of each whole plot, "
                "as in blocks=[4, 4, 4]"
            )
        return None
    if labels.max() >= MAX_BLOCKS:
        raise ls.TooLarge(
            f"there are {labels.max() + 1:,} blocks; the limit is {MAX_BLOCKS:,}. Design a part of "
            "the experiment, and repeat it."
        )
    if problem.nonlinear and problem.nonlinear.family != "normal":
        raise ValueError(
            f"blocks add to a normal response, not to a {problem.nonlinear.family} one. Put the "
            "blocks in the model's mean, as a categorical factor."
        )
    if variance_ratio is not None:
        variance_ratio = as_number(variance_ratio, "variance_ratio", at_least=0, at_most=1e6)
    elif hard:
        variance_ratio = 1.0
    if sheet is not None:
        settings = sheet.points[:, list(hard)]
        differs = settings != settings[leaders(labels[: len(settings)])]
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise ValueError(
                f"{problem.space.variables[hard[column]]} is hard to change, but "
                f"{sheet.place(row)} differs in it from the first run of its block"
            )
    return Blocks(labels, variance_ratio, hard, problem.has_constant)
