"""The functions of one argument that a term may hold: their values and their ranges.

Besides sympy's own, there are a few whose plain formulas overflow or cancel, such as the logistic
function. `stabilised` writes a user's expression in terms of those.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb
from scipy import special

from lasserre.common import Array

from .intervals import FUNCTION_ERROR, Interval


class Logistic(sp.Function):
    """1 / (1 + exp(-z))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * Logistic(-self.args[0])


class LogLogistic(sp.Function):
    """The logarithm of the logistic function."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Logistic(-self.args[0])


class LogNormalCdf(sp.Function):
    """The logarithm of the standard normal distribution function."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi)


class LogGumbelCdf(sp.Function):
    """log(1 - exp(-exp(z)))."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(self.args[0] - sp.exp(self.args[0]) - self)


class XLogX(sp.Function):
    """z log z, which is 0 at 0."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.log(self.args[0]) + 1


class Magnitude(sp.Function):
    """The absolute value of a real number."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Signum(self.args[0])


class Signum(sp.Function):
    """The sign of a real number."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Kink(self.args[0])


class UnitStep(sp.Function):
    """1 above 0, and else 0."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Kink(self.args[0])


class Kink(sp.Function):
    """Any derivative of a jump: 0, but unbounded on any interval that holds 0."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self


class Primitive(NamedTuple):
    """Its values and its ranges. Any numbers such as an order come before the argument."""

    at: Callable[..., Array]
    over: Callable[..., Interval]


def _monotone(
    function: Callable[[Array], Array], low: float = -math.inf, high: float = math.inf
) -> Primitive:
    """A monotone function that is defined from `low` to `high`."""
    return Primitive(function, lambda z: z.clipped(low, high).monotone(function))


def _valley(function: Callable[[Array], Array], bottom: float, least: float) -> Primitive:
    """A function of z >= 0 that falls to the value `least` near `bottom`, and then rises."""

    def over(z: Interval) -> Interval:
        ends = z.clipped(0.0, math.inf).monotone(function)
        holds_bottom = (z.low <= bottom + 1e-9) & (z.high >= bottom - 1e-9)
        return Interval(np.where(holds_bottom, least - FUNCTION_ERROR, ends.low), ends.high)

    return Primitive(function, over)


def _wave(function: Callable[[Array], Array], crest: float) -> Primitive:
    def over(z: Interval) -> Interval:
        ends = z.monotone(function)
        low = np.where(z.meets(crest + math.pi, 2 * math.pi), -1.0, ends.low)
        return Interval(low, np.where(z.meets(crest, 2 * math.pi), 1.0, ends.high))

    return Primitive(function, over)


def _special(values: Callable[..., Array], balls: Callable[..., arb]) -> Primitive:
    """A function whose range comes from FLINT's ball arithmetic, one entry at a time."""

    def ends(low: float, high: float, *orders: float) -> tuple[float, float]:
        if not (math.isfinite(low) and math.isfinite(high)):
            return math.nan, math.nan
        ball = balls(*orders, arb(low).union(arb(high)))
        return float(ball.lower()), float(ball.upper())

    def over(*arguments: float | Interval) -> Interval:
        *orders, last = arguments
        z = Interval.of(last)
        low, high = np.vectorize(ends, otypes=[float, float])(z.low, z.high, *orders)
        return Interval.outward(low, high)

    return Primitive(values, over)


def _polygamma(order: float, z: arb) -> arb:
    if not order:
        return z.digamma()
    return (-1) ** int(order + 1) * math.factorial(int(order)) * arb(order + 1).zeta(z)


def _unbounded_where(mask: Array, z: Interval) -> Interval:
    return Interval(np.where(mask, -np.inf, z.low), np.where(mask, np.inf, z.high))


def _log_gumbel_cdf(z: Array) -> Array:
    rate = np.exp(z)
    small = z + np.log(special.exprel(-np.minimum(rate, 1)))
    return np.where(z < 0, small, np.log1p(-np.exp(-np.maximum(rate, 1))))


def _kink_range(z: Interval) -> Interval:
    return _unbounded_where((z.low <= 0) & (z.high >= 0), Interval(0.0, 0.0))


PRIMITIVES: dict[type[sp.Function], Primitive] = {
    sp.exp: _monotone(np.exp),
    sp.log: _monotone(np.log, low=0.0),
    sp.sin: _wave(np.sin, math.pi / 2),
    sp.cos: _wave(np.cos, 0.0),
    sp.tan: Primitive(
        np.tan, lambda z: _unbounded_where(z.meets(math.pi / 2, math.pi), z.monotone(np.tan))
    ),
    sp.asin: _monotone(np.arcsin, -1.0, 1.0),
    sp.acos: _monotone(np.arccos, -1.0, 1.0),
    sp.atan: _monotone(np.arctan),
    sp.sinh: _monotone(np.sinh),
    sp.cosh: Primitive(np.cosh, lambda z: z.magnitudes().monotone(np.cosh)),
    sp.tanh: _monotone(np.tanh),
    sp.asinh: _monotone(np.arcsinh),
    sp.acosh: _monotone(np.arccosh, low=1.0),
    sp.atanh: _monotone(np.arctanh, -1.0, 1.0),
    sp.erf: _monotone(special.erf),
    sp.erfc: _monotone(special.erfc),
    sp.erfi: _monotone(special.erfi),
    sp.erfinv: _monotone(special.erfinv, -1.0, 1.0),
    sp.LambertW: _monotone(
        lambda z: np.where(z < -1 / math.e, np.nan, special.lambertw(z).real), -1 / math.e
    ),
    sp.gamma: _special(special.gamma, arb.gamma),
    sp.loggamma: _special(special.loggamma, arb.lgamma),
    sp.polygamma: _special(lambda order, z: special.polygamma(int(order), z), _polygamma),
    sp.besselj: _special(special.jv, lambda order, z: z.bessel_j(order)),
    sp.bessely: _special(special.yv, lambda order, z: z.bessel_y(order)),
    sp.besseli: _special(special.iv, lambda order, z: z.bessel_i(order)),
    sp.besselk: _special(special.kv, lambda order, z: z.bessel_k(order)),
    sp.airyai: _special(lambda z: special.airy(z)[0], arb.airy_ai),
    sp.airyaiprime: _special(lambda z: special.airy(z)[1], lambda z: z.airy_ai(derivative=1)),
    sp.Ei: _special(special.expi, arb.ei),
    Logistic: _monotone(special.expit),
    LogLogistic: _monotone(special.log_expit),
    LogNormalCdf: _monotone(special.log_ndtr),
    LogGumbelCdf: _monotone(_log_gumbel_cdf),
    XLogX: _valley(lambda z: special.xlogy(z, z), 1 / math.e, -1 / math.e),
    Magnitude: Primitive(np.abs, Interval.magnitudes),
    Signum: _monotone(np.sign),
    UnitStep: _monotone(lambda z: np.heaviside(z, 0.0)),
    Kink: Primitive(np.zeros_like, _kink_range),
}

_RECIPROCALS = {
    sp.sec: sp.cos,
    sp.csc: sp.sin,
    sp.sech: sp.cosh,
    sp.csch: sp.sinh,
    sp.coth: sp.tanh,
}


def stabilised(expression: sp.Expr) -> sp.Expr:
    """The same function, in forms that do not overflow, and that are finite at a removable 0."""
    if not expression.args or expression.is_number:
        return expression
    if isinstance(expression, sp.Heaviside):
        return stabilised(expression.rewrite(sp.Piecewise))
    if isinstance(expression, sp.Piecewise):
        return _in_steps(expression)
    arguments = [stabilised(argument) for argument in expression.args]
    if isinstance(expression, sp.Abs):
        return Magnitude(*arguments)
    if isinstance(expression, sp.Max | sp.Min):
        sign = 1 if isinstance(expression, sp.Max) else -1
        result = arguments[0]
        for other in arguments[1:]:
            result = (result + other + sign * Magnitude(result - other)) / 2
        return result
    if expression.func in _RECIPROCALS:
        return 1 / _RECIPROCALS[expression.func](*arguments)
    if isinstance(expression, sp.cot):
        return sp.cos(*arguments) / sp.sin(*arguments)
    if isinstance(expression, sp.Pow) and (logistic := _logistic_power(*arguments)) is not None:
        return logistic
    if isinstance(expression, sp.Mul):
        return _combined([part for argument in arguments for part in sp.Mul.make_args(argument)])
    return expression if tuple(arguments) == expression.args else expression.func(*arguments)


def _in_steps(expression: sp.Piecewise) -> sp.Expr:
    """Each piece, times the indicator of the points where it is the first that applies."""
    total = sp.Integer(0)
    left = sp.Integer(1)
    for piece, condition in expression.args:
        own = _indicator(condition)
        total += left * own * stabilised(piece)
        left *= 1 - own
    if expression.args[-1].cond != sp.true:
        raise ValueError(f"{expression} needs a last piece with the condition True")
    return total


def _indicator(condition: sp.Basic) -> sp.Expr:
    if isinstance(condition, sp.StrictGreaterThan | sp.StrictLessThan):
        return UnitStep(stabilised(condition.gts - condition.lts))
    if isinstance(condition, sp.GreaterThan | sp.LessThan):
        return 1 - UnitStep(stabilised(condition.lts - condition.gts))
    if isinstance(condition, sp.Eq):
        gap = stabilised(condition.lhs - condition.rhs)
        return (1 - UnitStep(gap)) * (1 - UnitStep(-gap))
    if isinstance(condition, sp.And):
        return sp.Mul(*map(_indicator, condition.args))
    if isinstance(condition, sp.Or | sp.Ne):
        return 1 - _indicator(sp.Not(condition).to_nnf())
    if condition != sp.true:
        raise ValueError(f"the condition {condition} must compare expressions, as x < 1 does")
    return sp.Integer(1)


def _logistic_power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr | None:
    """(c + k exp(z))^-n as a power of the logistic function, for positive numbers c and k."""
    constant, rest = base.as_coeff_Add()
    weight, growth = rest.as_coeff_Mul()
    if not (exponent.is_negative and constant > 0 and weight > 0 and isinstance(growth, sp.exp)):
        return None
    return constant**exponent * Logistic(-growth.args[0] - sp.log(weight / constant)) ** -exponent


def _combined(factors: list[sp.Expr]) -> sp.Expr:
    """A product, in which exp(z) / (1 + exp(z)) and b^e log(b) have each become one function."""
    for first in factors:
        for second in factors:
            merged = None
            if isinstance(first, sp.exp) and isinstance(second, Logistic):
                shift = sp.expand_mul(first.args[0] + second.args[0])
                merged = sp.exp(shift) * Logistic(-second.args[0]) if shift.is_number else None
            elif isinstance(first, sp.log):
                base, exponent = second.as_base_exp()
                if base == first.args[0] and not exponent.is_negative:
                    merged = XLogX(second) / exponent
            if merged is not None:
                rest = [factor for factor in factors if factor not in (first, second)]
                if len(rest) == len(factors) - 2:
                    return sp.Mul(merged, _combined(rest))
    return sp.Mul(*factors)
