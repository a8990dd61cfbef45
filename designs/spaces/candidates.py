"""A table of candidate runs as a domain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lasserre.common import Array

from .factors import Factors
from .levels import Levels, categories, levels
from .sheets import (
    Sheet,
    column_places,
    is_blank,
    numbers,
    own_header,
    positions,
    without_empty_rows,
)
from .text import FINE_ROUNDING, as_float, matches, plain

if TYPE_CHECKING:
    import pandas as pd


def is_table(domain: Any) -> bool:
    return hasattr(domain, "columns") and hasattr(domain, "iloc")


class CandidateTable(Factors):
    """The rows of a DataFrame. `rows` holds them as points, and `others` the columns left over.

    The factors are the columns that `symbols` name, either directly or by an indicator such as
    `metal[Pt]`. Without `symbols`, every column is one.
    """

    def __init__(self, table: pd.DataFrame, symbols: Collection[sp.Symbol] | None = None) -> None:
        name = "the table of candidates"
        numeric = {symbol.name: symbol for symbol in symbols or () if not _factor_of(symbol, table)}
        labelled = {factor for s in symbols or () if (factor := _factor_of(s, table))}
        names = sorted({*numeric, *labelled}) if symbols else list(map(str, table.columns))
        if in_index := [n for n in table.index.names if n in names and n not in table.columns]:
            table = table.reset_index(in_index)
        frame = table[without_empty_rows(table, names)[1]]
        if not len(frame) or not names:
            raise ValueError(f"{name} is empty")
        settings: dict[sp.Symbol, Levels] = {}
        columns = []
        places = column_places(frame, names, name)
        for place, factor in sorted(zip(places, names)):
            column = frame.iloc[:, place]
            symbol = numeric.get(factor, sp.Symbol(factor))
            if factor in labelled or _holds_labels(column, factor in numeric):
                labels = _labels(column)
                if odd := [label for label in labels if not isinstance(label, str | Real)]:
                    raise ValueError(
                        f"column {factor!r} of {name} holds {odd[0]!r}, which is neither a number "
                        "nor text. Convert the column, or leave it out of the model."
                    )
                settings[symbol] = categories(labels)
                columns.append(positions(frame, place, settings[symbol].labels or (), name))
            else:
                columns.append(numbers(frame, place, name))
                settings[symbol] = levels(columns[-1])
        super().__init__(settings)
        self.rows = np.column_stack(columns) + 0.0
        self.others = frame.iloc[:, [n for n in range(frame.shape[1]) if n not in places]]
        self._numbers: dict[bytes, list[int]] = {}
        for number, row in enumerate(self.rows):
            self._numbers.setdefault(row.tobytes(), []).append(number)

    def numbers_of(self, point: Array) -> list[int]:
        """The places in the table of the rows that equal a point."""
        return self._numbers.get((point + 0.0).tobytes(), [])

    def recognised(self, sheet: Sheet, roundings: Array) -> Array:
        """The place in the table of each run of a sheet, or -1. Each column may have been rounded.

        Among the rows that a run may be, the one that agrees in most other columns is taken.
        """
        sizes = np.ptp(self.rows, axis=0)
        is_fine = (roundings <= FINE_ROUNDING * sizes) | (roundings == 0)
        own = self.labelled_others
        shared = [(n, sheet.column(str(name))) for n, name in enumerate(own.columns)]
        places = np.full(len(sheet.points), -1)
        for run, point in enumerate(sheet.points):
            misses = np.abs(self.rows - point)
            scores = {}
            for place in np.flatnonzero((misses <= roundings / 2 * (1 + 1e-9)).all(axis=1)):
                agreed = sum(
                    bool(matches(column.iloc[run], [own.iloc[place, n]]))
                    for n, column in shared
                    if column is not None
                )
                if agreed or (is_fine | (misses[place] == 0)).all():
                    scores[place] = agreed, -misses[place].sum(), place not in places
            places[run] = max(scores, key=scores.__getitem__, default=-1)
        return places

    @cached_property
    def labelled_others(self) -> pd.DataFrame:
        """`others` with its index among the columns, as a sheet shows it."""
        others = self.others
        # An index without a name, such as row numbers, would say nothing in a sheet without one.
        unnamed = own_header("candidate", list(others.columns))
        names = [unnamed if name is None else name for name in others.index.names]
        if len(names) > 1:
            return others.reset_index(allow_duplicates=True)
        return others.reset_index(names=names, drop=names[0] in others.columns)

    def places_of(self, points: Array, taken: Array) -> list[int]:
        """The place of each point. Equal rows take turns, and those that are `taken` come last."""
        uses = Counter(taken.tolist())
        chosen = []
        for point in points:
            chosen.append(min(self.numbers_of(point), key=uses.__getitem__))
            uses[chosen[-1]] += 1
        return chosen

    def holds(self, points: Array, tol: float) -> Array:
        nearest = points.copy()
        for j, item in self.levels.items():
            nearest[:, j] = item.nearest(points[:, j])
        listed = np.array([bool(self.numbers_of(point)) for point in nearest], dtype=bool)
        return listed & super().holds(points, tol)


def _factor_of(symbol: sp.Symbol, table: pd.DataFrame) -> str | None:
    """The name of the factor, if the symbol is an indicator and no column is called so."""
    factor, bracket, _ = symbol.name.partition("[")
    return factor if bracket and not matches(symbol.name, list(table.columns)) else None


def _holds_labels(column: pd.Series, used_as_number: bool) -> bool:
    """A column that is mostly numbers is numeric, so that a slip in it is reported as one."""
    if column.dtype.kind in "biuf":
        return False
    if column.dtype.name == "category" and not used_as_number:
        return True
    cells = column[~is_blank(column)].unique().tolist()
    return 2 * sum(as_float(cell) is not None for cell in cells) <= len(cells) - used_as_number


def _labels(column: pd.Series) -> list[Any]:
    """The labels in use, each as it is most often spelt, in a Categorical's order or sorted."""
    spellings: dict[str, Any] = {}
    counts = column[~is_blank(column)].value_counts()
    for cell in counts.index[counts > 0].tolist():
        spellings.setdefault(plain(cell), cell.strip() if isinstance(cell, str) else cell)
    if column.dtype.name == "category":
        order = list(map(plain, column.cat.categories))
        return sorted(spellings.values(), key=lambda label: order.index(plain(label)))
    return sorted(spellings.values(), key=lambda label: (as_float(label) or 0.0, plain(label)))
