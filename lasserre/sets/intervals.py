"""Exact interval arithmetic: where a polynomial can be nonnegative, and how large it can be."""

from __future__ import annotations

import math
from typing import Any

from flint import fmpq, fmpq_poly

from ..algebra.rationals import ONE, TWO, ZERO
from .box import End, Interval, intersection

# Irrational roots of quadratics are enclosed to this many bits.
ROOT_BITS = 64


def product(first: Interval, second: Interval) -> Interval:
    """The range of x y."""
    values = []
    rises = falls = False
    for a, a_side in zip(first, (-1, 1)):
        for b, b_side in zip(second, (-1, 1)):
            if a is not None and b is not None:
                values.append(a * b)
                continue
            sign = (a_side if a is None else _sign(a)) * (b_side if b is None else _sign(b))
            rises |= sign > 0
            falls |= sign < 0
            if not sign:
                values.append(ZERO)
    return None if falls else min(values), None if rises else max(values)


def power(interval: Interval, exponent: int) -> Interval:
    """The range of x^exponent."""
    a, b = (None if end is None else end**exponent for end in interval)
    lower, upper = interval
    if exponent % 2 or (lower is not None and lower >= 0):
        return a, b
    if upper is not None and upper <= 0:
        return b, a
    return ZERO, None if a is None or b is None else max(a, b)


def _sign(number: fmpq) -> int:
    return (number > 0) - (number < 0)


def peak(p: fmpq_poly, interval: Interval) -> End:
    """An upper bound of a nonconstant p on an interval, which is exact but for irrational peaks."""
    lower, upper = interval
    leading = p[p.degree()]
    if (upper is None and leading > 0) or (lower is None and leading * (-1) ** p.degree() > 0):
        return None
    values = [p(end) for end in interval if end is not None]
    for a, b in real_roots(p.derivative()):
        if intersection((a, b), interval):
            taylor = p(fmpq_poly([a, b - a])).coeffs() or [ZERO]
            values.append(sum(map(abs, taylor[1:]), taylor[0]))
    return max(values)


def nonnegative_hull(p: fmpq_poly, interval: Interval) -> Interval | None:
    """An interval around the points of `interval` where p >= 0, or None if there are none."""
    roots = real_roots(p)
    spans: list[Interval] = []
    starts: list[End] = [None, *(b for _, b in roots)]
    for start, root in zip(starts, [*roots, None]):
        end = root[0] if root else None
        if start is None:
            inside = ZERO if end is None else end - 1
        else:
            inside = start + 1 if end is None else (start + end) / 2
        if p(inside) >= 0:
            spans.append((start, end))
        if root:
            spans.append(root)
    kept = [part for span in spans if (part := intersection(span, interval))]
    return (kept[0][0], kept[-1][1]) if kept else None


def real_roots(p: fmpq_poly) -> list[tuple[fmpq, fmpq]]:
    """Sorted and disjoint enclosures of the real roots, which are exact for the rational ones."""
    if p.degree() < 1:
        return []
    if p.degree() == 1:
        return [(-p[0] / p[1],) * 2]
    if p.degree() == 2:
        return _quadratic_roots(p)
    roots = []
    for factor, _ in p.factor()[1]:
        roots += real_roots(factor) if factor.degree() < 3 else _isolated_roots(factor)
    merged: list[tuple[fmpq, fmpq]] = []
    for a, b in sorted(roots):
        if merged and a <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(b, merged[-1][1])
        else:
            merged.append((a, b))
    return merged


def _quadratic_roots(p: fmpq_poly) -> list[tuple[fmpq, fmpq]]:
    middle = -p[1] / (2 * p[2])
    square = middle**2 - p[0] / p[2]
    if square <= 0:
        return [] if square else [(middle, middle)]
    scaled = int(square.p * square.q) << 2 * ROOT_BITS
    root = math.isqrt(scaled)
    unit = ONE / (square.q * 2**ROOT_BITS)
    inner = root * unit
    outer = inner if root * root == scaled else inner + unit
    return [(middle - outer, middle - inner), (middle + inner, middle + outer)]


def _isolated_roots(p: fmpq_poly) -> list[tuple[fmpq, fmpq]]:
    # FLINT isolates roots to a relative precision, so their mean is moved to the origin first.
    mean = -p[p.degree() - 1] / (p.degree() * p[p.degree()])
    roots = []
    # FLINT's stubs omit the multiplicity that comes with each root.
    found: list[Any] = p(fmpq_poly([mean, 1])).complex_roots()
    for root, _ in found:
        if root.imag.is_zero():
            parts = (root.real.mid().man_exp(), root.real.rad().man_exp())
            middle, radius = (mantissa * TWO ** int(exponent) for mantissa, exponent in parts)
            roots.append((mean + middle - radius, mean + middle + radius))
    return roots
