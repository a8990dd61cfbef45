"""Sympy expressions evaluated with their first two derivatives, on floats or on intervals.

The derivatives are carried forwards through the expression by the chain rule. No code is generated.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import sympy as sp

from lasserre.common import Array

from .functions import PRIMITIVES
from .intervals import Ball, Interval

Value = Array | Interval
ARGUMENT = sp.Dummy("z")


class Jet(NamedTuple):
    """A value, its gradient `(d, ...)` and its Hessian `(d, d, ...)`. None stands for zero."""

    value: Value
    gradient: Value | None = None
    hessian: Value | None = None


def check_supported(expression: sp.Expr, name: str) -> None:
    """Raise unless `evaluate` can take the expression."""
    if expression.is_Symbol:
        return
    if expression.is_number:
        if not (expression.is_extended_real and np.isfinite(float(expression))):
            raise ValueError(f"{name} holds {expression}, which is not a finite real number")
        return
    is_known = expression.func in PRIMITIVES and all(own.is_number for own in expression.args[:-1])
    if not (is_known or isinstance(expression, sp.Add | sp.Mul | sp.Pow)):
        raise ValueError(
            f"{name} holds {expression}, whose range cannot be bounded. Terms may use powers, Abs, "
            "Max, Min, Piecewise, the elementary functions and their inverses, and erf, gamma, "
            "LambertW, Ei, airyai and Bessel functions of a fixed order."
        )
    for argument in expression.args:
        check_supported(argument, name)


def evaluate(
    expressions: Sequence[sp.Expr], inputs: Mapping[sp.Symbol, Jet], *, second: bool = True
) -> list[Jet]:
    """The jet of each expression, from those of its symbols; with Hessians only if `second`.

    Values have two axes, and are either all arrays or all intervals.
    """
    walk = _Walk(inputs, second)
    with np.errstate(all="ignore"):
        return [walk(expression) for expression in expressions]


def stacked(parts: Sequence[Array | None], shape: tuple[int, ...]) -> Array:
    """Arrays that broadcast to one shape, side by side along a new last axis."""
    result = np.zeros((*shape, len(parts)))
    for column, part in enumerate(parts):
        if part is not None:
            result[..., column] = part
    return result


def balls(parts: Sequence[Interval | Array | None], shape: tuple[int, ...]) -> Ball:
    """Likewise for intervals."""
    intervals = [Interval.of(0.0 if part is None else part) for part in parts]
    low = stacked([own.low for own in intervals], shape)
    return Ball(*Interval(low, stacked([own.high for own in intervals], shape)).ball())


class _Walk:
    """One evaluation. A part that occurs twice is computed once."""

    def __init__(self, inputs: Mapping[sp.Symbol, Jet], second: bool) -> None:
        self._known: dict[sp.Expr, Jet] = dict(inputs)
        self._second = second
        self._on_intervals = any(isinstance(jet.value, Interval) for jet in inputs.values())

    def __call__(self, node: sp.Expr) -> Jet:
        if node not in self._known:
            self._known[node] = self._computed(node)
        return self._known[node]

    def _computed(self, node: sp.Expr) -> Jet:
        if (number := _number(node)) is not None:
            if not self._on_intervals:
                return Jet(number)
            is_exact = node.is_Integer and abs(node) < 2**53
            return Jet(Interval.of(number) if is_exact else Interval.outward(number, number))
        if isinstance(node, sp.Add):
            return reduce(_sum, map(self, node.args))
        if isinstance(node, sp.Mul):
            return reduce(self._product, map(self, node.args))
        if isinstance(node, sp.Pow):
            return self._power(node)
        *orders, argument = node.args
        inner = self(argument)
        primitive = PRIMITIVES[node.func]
        z = inner.value
        value = (primitive.over if isinstance(z, Interval) else primitive.at)(
            *map(float, orders), z
        )
        if inner.gradient is None:
            return Jet(value)
        function = node.func(*orders, ARGUMENT)
        local = _Walk({ARGUMENT: Jet(z), function: Jet(value)}, second=False)
        return self._chained(inner, value, lambda n: local(_derivative(function, n)).value)

    def _power(self, node: sp.Pow) -> Jet:
        base = self(node.base)
        z = base.value
        number = _number(node.exp)
        if number is not None and number.item().is_integer():
            whole = int(number.item())

            def derivative(order: int) -> Value:
                power = whole - order
                factor = float(np.prod(np.arange(whole, power, -1)))
                if not factor:
                    return np.zeros((1, 1))
                return factor * (z.whole_power(power) if isinstance(z, Interval) else z**power)

            return self._chained(base, derivative(0), derivative)
        exponent = self(node.exp)
        if exponent.gradient is not None:
            return self(sp.exp(node.exp * sp.log(node.base), evaluate=False))
        e = exponent.value

        def real_derivative(order: int) -> Value:
            lowered = e + float(-order) if order else e
            power = z.power(Interval.of(lowered)) if isinstance(z, Interval) else z**lowered
            return power if not order else power * (e if order == 1 else e * (e + -1.0))

        return self._chained(base, real_derivative(0), real_derivative)

    def _chained(self, inner: Jet, value: Value, derivative: Callable[[int], Value]) -> Jet:
        """f(inner), from the value of f and its derivatives by their order."""
        if inner.gradient is None:
            return Jet(value)
        slope = derivative(1)
        if not self._second:
            return Jet(value, slope * inner.gradient)
        bend = derivative(2) * _outer(inner.gradient, inner.gradient)
        return Jet(value, slope * inner.gradient, _plus(bend, _times(slope, inner.hessian)))

    def _product(self, a: Jet, b: Jet) -> Jet:
        gradient = _plus(_times(a.value, b.gradient), _times(b.value, a.gradient))
        hessian = _plus(_times(a.value, b.hessian), _times(b.value, a.hessian))
        if self._second and a.gradient is not None and b.gradient is not None:
            hessian = _plus(
                hessian, _outer(a.gradient, b.gradient) + _outer(b.gradient, a.gradient)
            )
        return Jet(a.value * b.value, gradient, hessian)


def _number(node: sp.Expr) -> Array | None:
    return np.full((1, 1), float(node)) if node.is_number else None


@cache
def _derivative(function: sp.Expr, order: int) -> sp.Expr:
    return function.diff(ARGUMENT, order)


def _sum(a: Jet, b: Jet) -> Jet:
    return Jet(a.value + b.value, _plus(a.gradient, b.gradient), _plus(a.hessian, b.hessian))


def _plus(a: Value | None, b: Value | None) -> Value | None:
    if a is None or b is None:
        return b if a is None else a
    return a + b


def _times(a: Value, b: Value | None) -> Value | None:
    return None if b is None else a * b


def _outer(a: Value, b: Value) -> Value:
    return a[:, None] * b[None]
