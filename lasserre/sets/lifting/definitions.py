"""The new variables of a lift. Each is a function of earlier ones, with a semi-algebraic graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp
from flint import fmpq, fmpz
from sympy.core.evalf import PrecisionExhausted

from ...algebra.parsing import IRRATIONAL_DIGITS, read_number, to_sympy
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ONE, TWO, ZERO, binary_size
from .. import intervals
from ..box import Interval, intersection, is_within
from ..propagation import Inequality

# Irrational values are computed to this many bits.
VALUE_BITS = 160
# A range is widened by about 2^-RANGE_BITS of its width, so that its ends are short numbers, and
# are clearly inactive beside the constraints that imply them.
RANGE_BITS = 10
# The equation of a constant root of a higher order than this would raise a problem's degree.
MOST_RADICAL = 4

Point = Mapping[int, fmpq]


def range_of(p: Polynomial, ranges: Sequence[Interval]) -> Interval:
    """An enclosure of the values of p on a box."""
    negated = Inequality(-p).highest(ranges)
    return None if negated is None else -negated, Inequality(p).highest(ranges)


def sides_of(j: int, interval: Interval) -> list[Polynomial]:
    """The inequalities that keep variable j to an interval."""
    ends = zip(interval, (1, -1))
    return [(Polynomial.variable(j) - end) * sign for end, sign in ends if end is not None]


def holds_zero(interval: Interval) -> bool:
    return is_within((ZERO, ZERO), interval)


def widened(interval: Interval) -> Interval:
    """A slightly larger interval with short ends, none of which changes its sign."""
    lower, upper = interval
    width = None if lower is None or upper is None else upper - lower

    def below(end: fmpq) -> fmpq:
        if not end:
            return end
        step = TWO ** (binary_size(width or end) - RANGE_BITS)
        short = ((end / step).floor() - 1) * step
        return short if end < 0 or short > 0 else TWO ** (binary_size(end) - 2)

    return None if lower is None else below(lower), None if upper is None else -below(-upper)


class Definition(ABC):
    """Says what a new variable t stands for."""

    @property
    @abstractmethod
    def arguments(self) -> tuple[Polynomial, ...]:
        """The polynomials that t is a function of."""

    @abstractmethod
    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        """Inequalities and equalities that hold wherever t has its value."""

    @abstractmethod
    def value(self, point: Point) -> fmpq | None:
        """The value of t, or None where it has none."""

    @abstractmethod
    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        """An interval that holds t, given a box that holds the earlier variables."""

    @abstractmethod
    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        """The term that t stands for."""


@dataclass(frozen=True)
class IrrationalNumber(Definition):
    """An irrational number, within a tiny range around `rounded`. A radical is exact, too."""

    number: sp.Expr
    rounded: fmpq

    @property
    def arguments(self) -> tuple[Polynomial, ...]:
        return ()

    @property
    def is_radical(self) -> bool:
        number = self.number
        is_power = number.is_Pow and number.base.is_Rational and number.exp.is_Rational
        return bool(is_power and number.exp.q <= MOST_RADICAL)

    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        if not self.is_radical:
            return [], []
        base, power = self.number.args
        return [], [t**power.q - read_number(base) ** power.p]

    def value(self, point: Point) -> fmpq:
        return self.rounded

    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        try:
            self.number.evalf(IRRATIONAL_DIGITS, strict=True)
        except PrecisionExhausted:
            raise ValueError(f"{self.number} cannot be told from zero: simplify it") from None
        error = abs(self.rounded) / 10 ** (IRRATIONAL_DIGITS - 3)
        return self.rounded - error, self.rounded + error

    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        return self.number


@dataclass(frozen=True)
class Name(Definition):
    """t = p, which lowers the degree of what holds p.

    It may be known as a product of `factors`: each is a polynomial, its power, and perhaps a lower
    bound of the polynomial. Their ranges give a better one than the expansion does.
    """

    p: Polynomial
    factors: tuple[tuple[Polynomial, int, fmpq | None], ...] = ()

    @property
    def arguments(self) -> tuple[Polynomial, ...]:
        return (self.p,)

    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        return [], [t - self.p]

    def value(self, point: Point) -> fmpq:
        return self.p(point)

    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        whole = range_of(self.p, ranges)
        if not self.factors:
            return whole
        product: Interval = (ONE, ONE)
        for factor, power, floor in self.factors:
            own = intersection(range_of(factor, ranges), (floor, None)) or (floor, floor)
            product = intervals.product(product, intervals.power(own, power))
        return intersection(whole, product) or product

    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        return to_sympy(self.p, coordinates)


@dataclass(frozen=True)
class Root(Definition):
    """t^n = p and t >= 0. As in sympy, a root is real only where p >= 0.

    On the diagonal of a Cholesky factor (`is_factor`), it is kept apart from the user's own roots.
    """

    p: Polynomial
    n: int
    is_factor: bool = False

    @property
    def arguments(self) -> tuple[Polynomial, ...]:
        return (self.p,)

    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        return [t], [t**self.n - self.p]

    def _bounds(self, number: fmpq) -> tuple[fmpq, fmpq]:
        """Two close numbers around the root of a number, or of zero if it is negative."""
        if number <= 0:
            return ZERO, ZERO
        unit = number.q * fmpz(2) ** VALUE_BITS
        scaled = (number * unit**self.n).p
        root = scaled.root(self.n)
        return fmpq(root, unit), fmpq(root + int(root**self.n != scaled), unit)

    def value(self, point: Point) -> fmpq:
        # Rounding a point on the edge of the root's domain may take it just outside.
        return self._bounds(self.p(point))[0]

    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        lower, upper = range_of(self.p, ranges)
        return self._bounds(lower or ZERO)[0], None if upper is None else self._bounds(upper)[1]

    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        return sp.root(to_sympy(self.p, coordinates), self.n)


@dataclass(frozen=True)
class Ratio(Definition):
    """t q = p. Where p and q both vanish, this leaves t free, though the fraction has no value.

    In a Cholesky factor (`is_factor`) that is as it should be, and zero will do.
    """

    p: Polynomial
    q: Polynomial
    is_factor: bool = False

    @property
    def arguments(self) -> tuple[Polynomial, ...]:
        return self.p, self.q

    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        return [], [t * self.q - self.p]

    def value(self, point: Point) -> fmpq | None:
        below = self.q(point)
        if below:
            return self.p(point) / below
        return ZERO if self.is_factor else None

    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        lower, upper = range_of(self.q, ranges)
        has_sign = (lower is not None and lower >= 0) or (upper is not None and upper <= 0)
        if self.is_factor or not has_sign:
            return None, None
        least, most = (
            ZERO if end is None else ONE / end if end else None for end in (upper, lower)
        )
        return intervals.product(range_of(self.p, ranges), (least, most))

    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        return to_sympy(self.p, coordinates) / to_sympy(self.q, coordinates)


@dataclass(frozen=True)
class Maximum(Definition):
    """t >= p for each of `parts`. That t is also one of them is left for the lift to say."""

    parts: tuple[Polynomial, ...]

    @property
    def arguments(self) -> tuple[Polynomial, ...]:
        return self.parts

    def constraints(self, t: Polynomial) -> tuple[list[Polynomial], list[Polynomial]]:
        return [t - p for p in self.parts], []

    def value(self, point: Point) -> fmpq:
        return max(p(point) for p in self.parts)

    def enclosure(self, ranges: Sequence[Interval]) -> Interval:
        ends = [range_of(p, ranges) for p in self.parts]
        lowers = [lower for lower, _ in ends if lower is not None]
        uppers = [upper for _, upper in ends if upper is not None]
        if not set(self.parts).isdisjoint(-p for p in self.parts):
            lowers.append(ZERO)
        return max(lowers, default=None), max(uppers) if len(uppers) == len(ends) else None

    def expression(self, coordinates: Sequence[sp.Expr]) -> sp.Expr:
        parts = [to_sympy(p, coordinates) for p in self.parts]
        if len(parts) == 2 and self.parts[0] == -self.parts[1]:
            return sp.Abs(parts[0], evaluate=False)
        return sp.Max(*parts, evaluate=False)
