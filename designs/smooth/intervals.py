"""Interval arithmetic on whole arrays.

Each result is widened by more than its rounding, so it encloses the true range. Whatever is
unknown, such as inf - inf, becomes an infinite end.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from lasserre.common import Array

EPSILON = float(np.finfo(float).eps)
ARITHMETIC_ERROR = 2 * EPSILON
# The library's elementary and special functions are taken to be right to this relative error.
FUNCTION_ERROR = 1e-13
HUGE = 1e300  # A lower end that has overflowed is only known to be above this.

Index = slice | EllipsisType | None | tuple[slice | EllipsisType | None, ...]


class Interval:
    """All numbers from `low` to `high`, entry by entry."""

    __array_ufunc__ = None  # An array on the left of an operator then leaves the work to us.

    def __init__(self, low: Array | float, high: Array | float) -> None:
        self.low = np.asarray(low, dtype=float)
        self.high = np.asarray(high, dtype=float)

    @classmethod
    def of(cls, value: Interval | Array | float) -> Interval:
        return value if isinstance(value, Interval) else cls(value, value)

    @classmethod
    def outward(cls, low: Array, high: Array, error: float = ARITHMETIC_ERROR) -> Interval:
        """From ends that were computed with this relative error."""
        low = np.minimum(low, HUGE)
        high = np.maximum(high, -HUGE)
        return cls(
            np.fmax(low - error * np.abs(low), -np.inf),
            np.fmin(high + error * np.abs(high), np.inf),
        )

    def __getitem__(self, index: Index) -> Interval:
        return Interval(self.low[index], self.high[index])

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __add__(self, other: Interval | Array | float) -> Interval:
        other = Interval.of(other)
        return Interval.outward(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Interval | Array | float) -> Interval:
        if isinstance(other, Interval):
            corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        else:
            corners = [self.low * other, self.high * other]
        # Zero times an infinite end is NaN, and stands for zero, which the other corners cover.
        return Interval.outward(reduce(np.fmin, corners), reduce(np.fmax, corners))

    __radd__ = __add__
    __rmul__ = __mul__

    def clipped(self, low: Array | float, high: Array | float) -> Interval:
        return Interval(np.clip(self.low, low, high), np.clip(self.high, low, high))

    def magnitudes(self) -> Interval:
        """The range of the absolute value."""
        least = np.maximum(np.maximum(self.low, -self.high), 0.0) + 0.0
        return Interval(least, np.maximum(-self.low, self.high) + 0.0)

    def monotone(self, function: Callable[[Array], Array]) -> Interval:
        """The range of a function that only rises, or only falls."""
        first = function(self.low)
        second = function(self.high)
        return Interval.outward(
            np.minimum(first, second), np.maximum(first, second), FUNCTION_ERROR
        )

    def whole_power(self, exponent: int) -> Interval:
        if exponent < 0:
            return self.whole_power(-exponent).reciprocal()
        base = self if exponent % 2 else self.magnitudes()
        error = ARITHMETIC_ERROR * (1 + exponent)
        return Interval.outward(base.low**exponent, base.high**exponent, error)

    def reciprocal(self) -> Interval:
        is_positive = (self.low >= 0) & (self.high > 0)
        is_negative = (self.high <= 0) & (self.low < 0)
        low = np.where(is_positive | (self.high < 0), 1 / self.high, -np.inf)
        return Interval.outward(low, np.where(is_negative | (self.low > 0), 1 / self.low, np.inf))

    def power(self, exponent: Interval) -> Interval:
        """For the part that is not negative. The power is monotone in each argument."""
        base = self.clipped(0.0, np.inf)
        corners = [
            (a + 0.0) ** b for a in (base.low, base.high) for b in (exponent.low, exponent.high)
        ]
        low = reduce(np.minimum, corners)
        return Interval.outward(low, reduce(np.maximum, corners), FUNCTION_ERROR)

    def meets(self, offset: float, period: float) -> Array:
        """Whether offset + k period may lie inside, for some whole number k."""
        turns = (self + -offset) * (1 / period)
        return np.floor(turns.high + FUNCTION_ERROR) >= turns.low - FUNCTION_ERROR

    def ball(self) -> tuple[Array, Array]:
        """A midpoint and a radius. An unbounded interval has the midpoint 0."""
        middle = self.low / 2 + self.high / 2
        middle = np.where(np.isfinite(middle), middle, 0.0)
        radius = np.maximum(self.high - middle, middle - self.low)
        return middle, radius * (1 + ARITHMETIC_ERROR)


class Ball(NamedTuple):
    """All numbers within `radius` of `middle`."""

    middle: Array
    radius: Array

    @property
    def size(self) -> Array:
        return np.abs(self.middle) + self.radius

    def select(self, index: Array) -> Ball:
        """Some entries of the last axis."""
        return Ball(self.middle[..., index], self.radius[..., index])
