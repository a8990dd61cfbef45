"""Exact interval arithmetic: where a polynomial can be nonnegative, and how large it can be."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

from flint import fmpq, fmpq_poly

from ..algebra.rationals import ONE, TWO, ZERO, binary_size, nearest_multiple
from .box import End, Interval, intersection

# Irrational roots of quadratics are enclosed to this many bits.
ROOT_BITS = 64
# Other roots are enclosed to this many, and those that agree so far share one enclosure.
ISOLATION_BITS = 100


def product(first: Interval, second: Interval) -> Interval:
    """The range of x y."""
    (a, b) = first
    (c, d) = second
    if a is not None and b is not None and c is not None and d is not None:
        corners = (a * c, a * d, b * c, b * d)
        return min(corners), max(corners)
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
    if p.degree() == 2:
        vertex = -p[1] / (2 * leading)
        return (
            p(vertex) if leading < 0 and intersection((vertex, vertex), interval) else max(values)
        )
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
    """Sorted and disjoint intervals that cover the real roots, and are exact for rational ones."""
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
    """For an irreducible p, which therefore vanishes at no rational number.

    FLINT's own isolation can take hours on a tight cluster of roots. Its enclosures may also change
    with its version, while saved proofs rely on these.
    """
    # The precision is relative, so a short number near the roots is moved to the origin first.
    mean = -p[p.degree() - 1] / (p.degree() * p[p.degree()])
    centre = nearest_multiple(mean, _root_bound(p(fmpq_poly([mean, 1])).coeffs()))
    above, below = (_positive_roots(p(fmpq_poly([centre, side]))) for side in (1, -1))
    roots = [(centre + a, centre + b) for a, b in above]
    return roots + [(centre - b, centre - a) for a, b in below]


def _positive_roots(p: fmpq_poly) -> Iterator[tuple[fmpq, fmpq]]:
    """By bisection, with Descartes' rule of signs as the bound on the roots in an interval."""
    coefficients = p.coeffs()
    if not _sign_changes(coefficients):
        return
    stack = [(1 / _root_bound(coefficients[::-1]), _root_bound(coefficients))]
    while stack:
        a, b = stack.pop()
        # The positive roots of this polynomial in t are those of p at a + (b - a) / (1 + t).
        moved = fmpq_poly(p(fmpq_poly([a, b - a])).coeffs()[::-1])(fmpq_poly([1, 1]))
        count = _sign_changes(moved.coeffs())
        if not count:
            continue
        if b > 4 * a:
            middle = TWO ** ((binary_size(a) + binary_size(b)) // 2)
        elif count > 1 and not _is_narrow(a, b):
            middle = (a + b) / 2
        else:
            yield _refined(p, a, b)
            continue
        stack += [(a, middle), (middle, b)]


def _sign_changes(coefficients: list[fmpq]) -> int:
    return sum(a != b for a, b in pairwise(c > 0 for c in coefficients if c))


def _root_bound(coefficients: list[fmpq]) -> fmpq:
    """A power of two above Fujiwara's bound, 2 max |c_(n-k) / c_n|^(1/k), on the roots' sizes."""
    leading, *others = coefficients[::-1]
    return TWO ** max(binary_size(c / leading) // k + 2 for k, c in enumerate(others, 1) if c)


def _is_narrow(a: fmpq, b: fmpq) -> bool:
    return bool((b - a) * 2**ISOLATION_BITS <= a)


def _refined(p: fmpq_poly, a: fmpq, b: fmpq) -> tuple[fmpq, fmpq]:
    """A narrow interval around the one root in (a, b), by Abbott's quadratic refinement."""
    bits = 2
    while not _is_narrow(a, b):
        # The secant chooses one of 2^bits cells, and each success doubles the bits.
        left = p(a)
        right = p(b)
        step = (b - a) / 2**bits
        start = a + (2**bits * left / (left - right)).floor() * step
        if (p(start) > 0) != (p(start + step) > 0):
            a = start
            b = start + step
            bits = min(2 * bits, max(binary_size(step / a) + ISOLATION_BITS + 2, 1))
        else:
            middle = (a + b) / 2
            a, b = (middle, b) if (p(middle) > 0) == (left > 0) else (a, middle)
            bits = max(bits // 2, 1)
    return a, b
