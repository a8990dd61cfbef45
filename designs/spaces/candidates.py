"""A table of candidate runs as a domain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lasserre.common import Array

from .factors import Factors
from .levels import Levels, categories, levels
from .sheets import column_places, is_blank, numbers, positions, without_empty_rows
from .text import as_float, matches, plain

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
                settings[symbol] = categories(_labels(column))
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

    def other_columns(self, points: Array, made: int) -> pd.DataFrame:
        """The rows of `others` for the points after the first `made`. Equal rows take turns."""
        uses: Counter[int] = Counter()
        chosen = []
        for place, point in enumerate(points):
            if own := self.numbers_of(point):
                chosen += [own[uses[own[0]] % len(own)]] if place >= made else []
                uses[own[0]] += 1
        return self.others.iloc[chosen]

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
