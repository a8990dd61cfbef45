"""The values of a discrete factor: numbers, or unordered labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, as_array

Label = str | int | float


@dataclass(frozen=True)
class Levels:
    """The values of a discrete factor. With `labels`, they are the labels' positions."""

    values: tuple[float, ...]
    labels: tuple[Label, ...] | None = None

    def nearest(self, column: Array) -> Array:
        """The level nearest to each number."""
        values = np.array(self.values)
        return values[np.searchsorted((values[1:] + values[:-1]) / 2, column)]


def levels(values: Any) -> Levels:
    """A numeric factor that takes only these values, for `Factors`.

    >>> levels([400, 100, 200]).values
    (100.0, 200.0, 400.0)
    """
    return Levels(tuple(np.unique(as_array(values, "levels", ndim=1)).tolist()))


def categories(labels: Iterable[Any]) -> Levels:
    """A factor with unordered labels, for `Factors`. Arrays of points hold a label's position.

    >>> categories(["Pd", "Pt"]).labels
    ('Pd', 'Pt')
    """
    if isinstance(labels, str | bytes | set | frozenset) or not isinstance(labels, Iterable):
        raise TypeError(f"categories must be a list of labels, such as ['A', 'B'], not {labels!r}")
    listed = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if not listed:
        raise ValueError("categories is empty: give at least one label")
    if not all(isinstance(label, str | int | float) and label == label for label in listed):
        raise TypeError("categories must be strings or numbers, and not NaN")
    if min(len(set(listed)), len(set(map(str, listed)))) < len(listed):
        raise ValueError(f"categories must differ, but {listed} repeats a label")
    return Levels(tuple(map(float, range(len(listed)))), listed)
