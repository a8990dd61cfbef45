"""Points to and from tables with factor names and labels."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from lasserre.common import Array, as_array, as_points, safe_label

from ..spaces.space import DesignSpace

if TYPE_CHECKING:
    import pandas as pd

FAR = 1e6  # A run this many ranges away is a mistake of units, and swamps the arithmetic.


def read_points(table: Any, space: DesignSpace, name: str) -> Array:
    """A (k, d) array, from one, from a design, or from named columns."""
    if hasattr(table, "columns") or isinstance(table, Mapping):
        points = _from_columns(table, space, name)
    elif hasattr(table, "variables") and hasattr(table, "to_frame"):
        points = _from_columns(table._frame(), space, name)
    else:
        points = as_points(table, space.dim, name)
    for j, item in space.discrete.items():
        if item.labels and not np.isin(points[:, j], item.values).all():
            raise ValueError(
                f"{name} must hold the position of a label of {space.variables[j]} in column {j}, "
                f"from 0 to {len(item.labels) - 1}; a DataFrame may hold the labels themselves"
            )
    return points


def read_runs(table: Any, space: DesignSpace, name: str) -> Array:
    """`read_points`, for points whose information is wanted."""
    points = read_points(table, space, name)
    far = np.abs(points - space.centre) / FAR > space.scale
    if far.any():
        row, j = np.argwhere(far)[0]
        raise ValueError(
            f"row {row} of {name} has {space.variables[j]} = {points[row, j]:g}, over a million "
            "times its range away from the domain. Check the units."
        )
    return points


def _from_columns(table: Any, space: DesignSpace, name: str) -> Array:
    keys, columns = list(table.keys()), []
    for j, symbol in enumerate(space.variables):
        found = [key for key in keys if str(key) in (str(symbol), safe_label(str(symbol)))]
        if len(found) != 1:
            raise ValueError(
                f"{name} must have one column named {str(symbol)!r}, but its columns are {keys}. "
                "Rename them, or pass an array in the order of the domain's variables."
            )
        values, labels = table[found[0]], getattr(space.discrete.get(j), "labels", None)
        if labels:
            values = [_position(value, labels, f"column {symbol} of {name}") for value in values]
        columns.append(as_array(values, f"column {symbol} of {name}", ndim=1, allow_empty=True))
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the columns of {name} differ in length")
    return np.column_stack(columns)


def _position(value: Any, labels: tuple[Any, ...], name: str) -> int:
    for position, label in enumerate(labels):
        if str(value) in (str(label), safe_label(label)) or (
            isinstance(value, Real) and value == label
        ):
            return position
    raise ValueError(f"{name} holds {value!r}, which is not one of the labels {labels}")


def to_frame(points: Array, space: DesignSpace) -> pd.DataFrame:
    """One column for each factor. No name or label can be read as a spreadsheet formula."""
    import pandas as pd

    columns: dict[str, Any] = {}
    for j, symbol in enumerate(space.variables):
        labels = getattr(space.discrete.get(j), "labels", None)
        columns[safe_label(str(symbol))] = (
            pd.Categorical.from_codes(points[:, j].astype(int), list(map(safe_label, labels)))
            if labels
            else points[:, j].copy()
        )
    return pd.DataFrame(columns)
