"""Points to and from tables with the factors' names and labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lasserre.common import Array, as_points

from .files import read_file
from .levels import Label, Levels
from .text import AMBIGUOUS_COMMA, as_float, matches, plain

if TYPE_CHECKING:
    import pandas as pd

RUN = "run"
BLOCK = "block"
WEIGHT = "weight"


@dataclass(frozen=True, eq=False)
class Sheet:
    """Runs as a user gave them, in an argument called `name`.

    `others` has the table's remaining columns, and is indexed by what the table calls each run.
    `filled` marks the rows of the table that were not empty, and `index` is a DataFrame's own.
    `candidates` are the places of the rows of a table of candidates that the runs have used.
    """

    name: str
    points: Array
    filled: Array
    others: pd.DataFrame | None = None
    index: pd.Index | None = None
    candidates: Array = field(default_factory=lambda: np.empty(0, dtype=int))

    @property
    def run_numbers(self) -> list[int]:
        """Those of the table, if it has a whole number of its own for each run; else 1, 2, ..."""
        if self.others is not None and self.others.index.name == RUN:
            own = list(map(as_float, self.others.index))
            whole = [int(number) for number in own if number is not None and number.is_integer()]
            if len(set(whole)) == len(own):
                return whole
        return list(range(1, len(self.points) + 1))

    def column(self, header: str) -> pd.Series | None:
        """One of the other columns, if it is there."""
        if self.others is None:
            return None
        found = matches(header, list(self.others.columns))
        return self.others.iloc[:, found[0]] if found else None

    def blocks(self, variables: Sequence[sp.Symbol]) -> pd.Series | None:
        """The column of blocks, if it is there."""
        return self.column(own_header(BLOCK, variables))

    def place(self, row: int) -> str:
        """Where a run is, for a message."""
        if self.others is None:
            return f"row {row} of {self.name}"
        return _place(self.others, row, self.name)


def read_sheet(
    table: Any, variables: Sequence[sp.Symbol], discrete: Mapping[int, Levels], name: str
) -> Sheet:
    """From an array, named columns, or the path of a file."""
    names = list(map(str, variables))
    if isinstance(table, str | PathLike):
        table = read_file(table, names)
    if not hasattr(table, "columns") and not isinstance(table, Mapping):
        points = _from_array(table, names, discrete, name)
        return Sheet(name, points, np.ones(len(points), dtype=bool))
    frame, filled = without_empty_rows(as_frame(table, name), names)
    places = column_places(frame, names, name)
    columns = []
    for j, place in enumerate(places):
        labels = discrete[j].labels if j in discrete else None
        columns.append(
            positions(frame, place, labels, name) if labels else numbers(frame, place, name)
        )
    rest = [place for place in range(frame.shape[1]) if place not in places]
    index = table.index if hasattr(table, "iloc") else None
    return Sheet(name, np.column_stack(columns), filled, frame.iloc[:, rest], index)


def as_frame(table: Any, name: str) -> pd.DataFrame:
    """A DataFrame of its own, with any named index but that of the runs among the columns."""
    import pandas as pd

    if isinstance(table, Mapping):
        table = {key: v if np.ndim(v) else [v] for key, v in table.items()}
        if len(set(map(len, table.values()))) > 1:
            raise ValueError(f"the columns of {name} differ in length")
    elif not isinstance(table, pd.DataFrame):
        table = {key: list(table[key]) for key in table.columns}
    frame = pd.DataFrame(table)
    named = [n for n in frame.index.names if n not in (None, RUN) and n not in frame.columns]
    return frame.reset_index(named) if named else frame


def without_empty_rows(frame: pd.DataFrame, names: Sequence[str]) -> tuple[pd.DataFrame, Array]:
    """The table under its run numbers, less what is empty and unnamed; and the rows kept."""
    run = [] if matches(RUN, names) else matches(RUN, list(frame.columns))[:1]
    others = [place for place in range(frame.shape[1]) if place not in run]
    blank = np.array([is_blank(frame.iloc[:, place]) for place in others], dtype=bool)
    blank = blank.reshape(len(others), len(frame))
    if run:
        frame = frame.set_axis(frame.iloc[:, run[0]].to_numpy()).rename_axis(RUN)
    kept = [
        place
        for place, empty in zip(others, map(np.all, blank))
        if not empty or plain(frame.columns[place]).partition(":")[0] not in ("", "unnamed")
    ]
    filled = np.asarray(~blank.all(axis=0))
    return frame.iloc[filled, kept], filled


def is_blank(column: pd.Series) -> Array:
    blank = column.isna().to_numpy()
    if column.dtype.kind in "biuf":
        return blank
    return blank | np.array([isinstance(cell, str) and not cell.strip() for cell in column], bool)


def column_places(frame: pd.DataFrame, names: Sequence[str], name: str) -> list[int]:
    """Where each factor's column is."""
    headers = list(frame.columns)
    places = []
    for factor in names:
        # A header that is exactly another factor's name is never a misspelling of this one.
        found = [
            n for n in matches(factor, headers) if str(headers[n]) not in set(names) - {factor}
        ]
        if len(found) != 1 or found[0] in places:
            raise ValueError(
                f"{name} must have one column named {factor!r}, but its columns are {headers}. "
                "Rename them, or pass an array in the order of the domain's variables."
            )
        places.append(found[0])
    return places


def numbers(frame: pd.DataFrame, place: int, name: str) -> Array:
    """A column as floats."""
    column = frame.iloc[:, place]
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if np.isfinite(values).all():
            return values

    def fault(cell: object) -> str:
        if AMBIGUOUS_COMMA.fullmatch(str(cell).strip()):
            return "whose comma may mark decimals or thousands; write it with a point, or without"
        return "which is not a number"

    return _converted(frame, place, name, as_float, fault)


def positions(frame: pd.DataFrame, place: int, labels: Sequence[Label], name: str) -> Array:
    """A column of labels as their positions."""

    def position(cell: object) -> float | None:
        found = matches(cell, labels)
        return float(found[0]) if len(found) == 1 else None

    return _converted(
        frame, place, name, position, lambda _: f"which is not one of the labels {tuple(labels)}"
    )


def _converted(
    frame: pd.DataFrame,
    place: int,
    name: str,
    convert: Callable[[object], float | None],
    fault: Callable[[object], str],
) -> Array:
    column = frame.iloc[:, place]
    header = str(frame.columns[place])
    if (blank := is_blank(column)).any():
        raise ValueError(
            f"{_place(frame, int(blank.argmax()), name)} has no value in column {header!r}: the "
            "cell is empty, or NaN"
        )
    codes, cells = column.factorize()
    values = []
    for code, cell in enumerate(cells.tolist()):
        if (value := convert(cell)) is None:
            where = _place(frame, int((codes == code).argmax()), name)
            raise ValueError(f"{where} has {cell!r} in column {header!r}, {fault(cell)}")
        values.append(value)
    return np.array(values, dtype=float)[codes]


def _place(frame: pd.DataFrame, row: int, name: str) -> str:
    label = frame.index[row]
    number = as_float(label)
    if frame.index.name == RUN and number is not None:
        return f"run {number:g} of {name}"
    return f"run {row + 1} of {name} (at index {label})"


def _from_array(
    table: Any, names: Sequence[str], discrete: Mapping[int, Levels], name: str
) -> Array:
    """Arrays hold positions. Labels that are numbers are taken if nothing else can be meant."""
    points = as_points(table, len(names), name).copy()
    for j, item in discrete.items():
        if not item.labels:
            continue
        column = points[:, j]
        values = np.array([np.nan if (v := as_float(own)) is None else v for own in item.labels])
        equal = column[:, None] == values
        are_labels = bool(equal.any(axis=1).all())
        are_positions = bool(np.isin(column, item.values).all())
        if are_labels and are_positions and (equal.argmax(axis=1) != column).any():
            raise ValueError(
                f"column {j} of {name} may hold labels of {names[j]}, which are {item.labels}, or "
                "their positions, counted from 0. Pass a DataFrame: it always holds the labels."
            )
        if are_labels:
            points[:, j] = equal.argmax(axis=1)
        elif not are_positions:
            row = int(np.isin(column, item.values).argmin())
            raise ValueError(
                f"{name} must hold the position of a label of {names[j]} in column {j}, from 0 to "
                f"{len(item.labels) - 1}, but row {row} has {column[row]:g}; a DataFrame may hold "
                "the labels themselves"
            )
    return points


def labelled_frame(
    points: Array, variables: Sequence[sp.Symbol], discrete: Mapping[int, Levels]
) -> pd.DataFrame:
    """One column for each factor, with the user's labels."""
    import pandas as pd

    columns = {}
    for j, symbol in enumerate(variables):
        labels = discrete[j].labels if j in discrete else None
        column = points[:, j].copy()
        if labels:
            column = pd.Categorical.from_codes(column.astype(int), list(labels))
        columns[str(symbol)] = column
    return pd.DataFrame(columns)


def own_header(header: str, variables: Sequence[object]) -> str:
    """The name of a column that this package adds, such as "block". It gives way to a factor's."""
    return f"design {header}" if matches(header, variables) else header
