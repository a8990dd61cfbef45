"""Angles, as points (c, s) of the unit circle.

If every sine and cosine holds a whole multiple of w x, all are polynomials in c = cos(w x) and
s = sin(w x). A range of w x with middle m and half width r is the arc c cos m + s sin m >= cos r.
Those coefficients are rounded so that the arc grows, and a bound on it holds on the true range.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import mpmath
import sympy as sp
from flint import fmpq

from ...algebra.parsing import IRRATIONAL_DIGITS, read_number
from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ONE, TWO, binary_size, nearest_multiple, rational, to_float
from ..box import Interval
from .definitions import VALUE_BITS, widened

# An arc grows by about 2^-ARC_BITS, which is far more than the error of its 40-digit ends.
ARC_BITS = 60
# An angle this far outside its range, in radians, is rounding, and is moved to the end.
BESIDE = 1e-7
# At most this many turns of one angle are listed.
MOST_TURNS = 100

# This context has its own precision, so that mpmath's global one is left alone.
_precise: Any = mpmath.mp.clone()
_precise.prec = VALUE_BITS + 100


def _real(number: fmpq) -> Any:
    return _precise.mpf(int(number.p)) / int(number.q)


def _rational(number: Any) -> fmpq:
    return fmpq(int(_precise.nint(_precise.ldexp(number, VALUE_BITS))), 2**VALUE_BITS)


def _precisely(number: sp.Expr) -> Any:
    return _real(read_number(number if number.is_Rational else number.evalf(IRRATIONAL_DIGITS)))


def _radians(unit: sp.Expr, span: Interval) -> tuple[Any, Any] | None:
    """The ends of an arc, unless it is the whole circle up to the rounding of floats."""
    if span[0] is None or span[1] is None:
        return None
    first = _precisely(unit) * _real(span[0])
    last = _precisely(unit) * _real(span[1])
    return (first, last) if last - first < 2 * _precise.pi - 1e-14 else None


def arc(cosine: Polynomial, sine: Polynomial, unit: sp.Expr, span: Interval) -> list[Polynomial]:
    """The inequality that keeps cos(unit x) and sin(unit x) to a range of x, if one is needed."""
    ends = _radians(unit, span)
    if ends is None:
        return []
    middle = (ends[0] + ends[1]) / 2
    radius = (ends[1] - ends[0]) / 2
    step = TWO ** (max(min(binary_size(_rational(radius)), 0), -40) - ARC_BITS)
    a, b, level = (
        nearest_multiple(_rational(number), step)
        for number in (*_precise.cos_sin(middle), _precise.cos(radius))
    )
    return [cosine * a + sine * b - level + 2 * step]


@dataclass(frozen=True)
class Angle:
    """The variables number `cosine` and `sine` are cos(unit x) and sin(unit x), for unit > 0."""

    unit: sp.Expr
    cosine: int
    sine: int

    @property
    def circle(self) -> Polynomial:
        return Polynomial.variable(self.cosine) ** 2 + Polynomial.variable(self.sine) ** 2 - 1

    def at(self, x: fmpq) -> tuple[fmpq, fmpq]:
        cosine, sine = _precise.cos_sin(_precisely(self.unit) * _real(x))
        return _rational(cosine), _rational(sine)

    def arc(self, span: Interval) -> list[Polynomial]:
        """The inequality that keeps the point to a range of x, if one is needed."""
        point = Polynomial.variable(self.cosine), Polynomial.variable(self.sine)
        return arc(*point, self.unit, span)

    def enclosures(self, span: Interval) -> dict[int, Interval]:
        """Ranges of the cosine and the sine."""
        ends = _radians(self.unit, span)
        if ends is None:
            return {self.cosine: (-ONE, ONE), self.sine: (-ONE, ONE)}
        quarter = _precise.pi / 2
        turns = range(
            int(_precise.ceil(ends[0] / quarter)), int(_precise.floor(ends[1] / quarter)) + 1
        )
        points = [_precise.cos_sin(x) for x in (*ends, *(k * quarter for k in turns))]
        margin = TWO**-30
        found: dict[int, Interval] = {}
        for j, values in zip((self.cosine, self.sine), zip(*points)):
            lower, upper = widened(
                (_rational(min(values)) - margin, _rational(max(values)) + margin)
            )
            assert lower is not None and upper is not None
            found[j] = max(lower, -ONE), min(upper, ONE)
        return found

    def solutions(self, cosine: float, sine: float, span: Interval) -> list[float]:
        """The x in a range that give a point. Of a range with an open end, one turn is searched."""
        unit = float(self.unit)
        period = 2 * math.pi / unit
        # Minus pi is pi, whichever way the sine was rounded.
        x = math.atan2(abs(sine) if cosine < 0 and abs(sine) < 1e-15 else sine, cosine) / unit
        lower, upper = (None if end is None else _inwards(end, k) for k, end in enumerate(span))
        if lower is None and upper is None:
            return [x]
        slack = BESIDE / unit
        if lower is None:
            assert upper is not None
            return [min(x + math.floor((upper + slack - x) / period) * period, upper)]
        first = math.ceil((lower - slack - x) / period)
        if upper is None:
            return [max(x + first * period, lower)]
        last = min(math.floor((upper + slack - x) / period), first + MOST_TURNS)
        return [min(max(x + k * period, lower), upper) for k in range(first, last + 1)]


def _inwards(end: fmpq, side: int) -> float:
    """The float beside the lower (0) or the upper (1) end of a range, on its inside."""
    near = to_float(end)
    is_outside = rational(near) > end if side else rational(near) < end
    return math.nextafter(near, -math.inf if side else math.inf) if is_outside else near
