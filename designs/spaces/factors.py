"""Factors as an experimenter declares them: ranges, numeric levels and labelled categories."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

import lasserre as ls
from lasserre.common import Array, Summary, as_number

from .levels import Label, Levels
from .sheets import read_sheet

ON_LEVEL = 1e-9  # A value this near a level, relative to the levels' range, is that level.


class Factors(Summary):
    """A domain declared factor by factor, in natural units. It goes wherever a `Domain` does.

    `settings` maps each symbol to a range `(low, high)`, to `levels` or to `categories`.
    `constraints` are sympy relations. Models and constraints name a category by its `indicator`.

    >>> from designs import categories
    >>> heat, metal = sp.symbols("heat metal")
    >>> plant = Factors({heat: (150, 200), metal: categories(["Pd", "Pt"])})
    >>> plant = plant.where(heat <= 200 - 20 * plant.indicator(metal, "Pt"))
    >>> plant.contains([[190, 0], [190, 1]]).tolist()
    [True, False]
    """

    def __init__(self, settings: Mapping[sp.Symbol, Any], constraints: Any = ()) -> None:
        if not isinstance(settings, Mapping) or not settings:
            raise TypeError(
                "settings must map each symbol to (low, high), levels([...]) or categories([...])"
            )
        self.variables: tuple[sp.Symbol, ...] = ls.Domain([], list(settings)).variables
        self.settings = {symbol: _setting(symbol, item) for symbol, item in settings.items()}
        several = isinstance(constraints, Iterable) and not isinstance(constraints, str | sp.Basic)
        self.constraints = tuple(constraints) if several else (constraints,)
        self.levels = {
            j: item for j, item in enumerate(self.settings.values()) if isinstance(item, Levels)
        }
        self.indicators = {
            sp.Symbol(f"{self.variables[j]}[{label}]"): (j, position)
            for j, item in self.levels.items()
            for position, label in enumerate(item.labels or ())
        }
        self._domain = ls.Domain([*self.constraints, *self.ranges], self.symbols)
        for number, relation in enumerate(self.constraints, 1):
            self.refuse_labelled(relation, f"constraint {number}")

    @property
    def dim(self) -> int:
        return len(self.variables)

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The variables, then the indicators."""
        return (*self.variables, *self.indicators)

    @property
    def ranges(self) -> list[Boolean]:
        """The ranges of the continuous factors, as relations."""
        return [
            relation
            for symbol, item in self.settings.items()
            if isinstance(item, tuple)
            for relation in between(symbol, *item)
        ]

    def where(self, *constraints: Any) -> Factors:
        """The same factors, with more constraints."""
        return Factors(self.settings, (*self.constraints, *constraints))

    def indicator(self, factor: sp.Symbol, label: Label) -> sp.Symbol:
        """The symbol that is 1 where a categorical factor has this label, and 0 elsewhere."""
        labels = getattr(self.settings.get(factor), "labels", None)
        if labels is None:
            raise ValueError(f"{factor} is not one of the categorical factors")
        if label not in labels:
            raise ValueError(f"{factor} has the labels {labels}, and not {label!r}")
        place = (self.variables.index(factor), labels.index(label))
        return next(symbol for symbol, own in self.indicators.items() if own == place)

    def refuse_labelled(self, expression: Any, name: str) -> None:
        """Raise if `expression` computes with a categorical factor itself."""
        for symbol in getattr(expression, "free_symbols", ()):
            if getattr(self.settings.get(symbol), "labels", None):
                raise ValueError(
                    f"{name} holds the categorical factor {symbol}, which is not a number. "
                    f"Use factors.indicator({symbol}, label), or designs.polynomial(factors)."
                )

    def expand(self, points: Array) -> Array:
        """The value of each of `symbols` at these points."""
        marks = [np.rint(points[:, j]) == position for j, position in self.indicators.values()]
        return np.column_stack([points, *marks])

    def contains(self, points: Any, *, tol: float = ON_LEVEL) -> Array:
        """Which points are on the levels and within the constraints, to `tol` of the ranges.

        `points` is an array, or a table whose columns are matched by name. An empty row is outside.
        """
        sheet = read_sheet(points, self.variables, self.levels, "points")
        inside = sheet.filled.copy()
        inside[sheet.filled] = self.holds(sheet.points, tol)
        return inside

    def holds(self, points: Array, tol: float) -> Array:
        """`contains`, for an array in which a category is its label's position."""
        inside = self._domain.contains(self.expand(points), tol=tol)
        for j, item in self.levels.items():
            misses = np.abs(points[:, j] - item.nearest(points[:, j]))
            inside &= misses <= tol * (np.ptp(item.values) or abs(item.values[0]))
        return inside

    def _summary(self) -> dict[str, Any]:
        rows = {
            str(symbol): ", ".join(map(str, item.labels or [f"{v:g}" for v in item.values]))
            if isinstance(item, Levels)
            else f"from {item[0]} to {item[1]}"
            for symbol, item in self.settings.items()
            if item is not None
        }
        return rows | {f"constraint {i}": str(r) for i, r in enumerate(self.constraints, 1)}


def between(symbol: sp.Symbol, low: float, high: float) -> list[Boolean]:
    return [sp.Eq(symbol, low)] if low == high else [symbol >= low, symbol <= high]


def _setting(symbol: sp.Symbol, item: Any) -> Levels | tuple[float, float] | None:
    """Levels, a checked range, or None for a factor that only the constraints bound."""
    if item is None or isinstance(item, Levels):
        return item
    if not isinstance(item, tuple) or len(item) != 2:
        raise TypeError(
            f"the factor {symbol} is given as {item!r}. Write a range as the tuple (low, high), "
            "numbers as designs.levels([...]) and labels as designs.categories([...])."
        )
    low, high = (as_number(end, f"each end of the range of {symbol}") for end in item)
    if low > high:
        raise ValueError(f"the range of {symbol} is {item}: its lower end is above its upper end")
    return item
