"""The box that can be read from constraints, by exact interval propagation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly

from ..polynomials.exact import HALF, ONE, ZERO, Polynomial, to_float
from ..polynomials.frame import Frame

End = fmpq | None  # None is an infinite end.
PASSES = 6
SQUEEZED = fmpq(1, 2**45)  # A range this narrow, beside the spread of the roots, is one root.
SHORT_BITS = 80  # Longer fractions are rounded outwards, since every coefficient inherits them.
FLOAT_RANGE = 900  # Powers of two.
ROUNDING_BITS = 24


@dataclass(frozen=True)
class Box:
    """Proven bounds on each variable."""

    lower: tuple[End, ...]
    upper: tuple[End, ...]

    @property
    def closed(self) -> list[bool]:
        return [a is not None and b is not None for a, b in zip(self.lower, self.upper)]

    @property
    def bounded(self) -> bool:
        return all(self.closed)

    def floats(self) -> tuple[np.ndarray, np.ndarray]:
        lower = [-np.inf if a is None else to_float(a) for a in self.lower]
        return np.array(lower), np.array([np.inf if b is None else to_float(b) for b in self.upper])

    def frame(self) -> Frame:
        """Coordinates in which each bounded variable lies in [-1, 1]."""
        centre, scale = zip(*map(_centre_and_scale, self.lower, self.upper))
        return Frame(centre, scale)


def _centre_and_scale(lower: End, upper: End) -> tuple[fmpq, fmpq]:
    if lower is None or upper is None:
        return ZERO, ONE
    centre, scale = (lower + upper) / 2, (upper - lower) / 2
    if not scale:
        return centre, abs(centre) or ONE
    if max(centre.height_bits(), scale.height_bits()) > SHORT_BITS:
        step = fmpq(2) ** (scale.p.bit_length() - scale.q.bit_length() - ROUNDING_BITS)
        centre, scale = (centre / step + HALF).floor() * step, ((scale / step).ceil() + 1) * step
    return centre, scale


def read_box(inequalities: Sequence[Polynomial], equalities: Sequence[Polynomial], dim: int) -> Box:
    """A box that contains every point with g >= 0 and h = 0."""
    lower: list[End] = [None] * dim
    upper: list[End] = [None] * dim
    separable = []
    for g in [*inequalities, *equalities, *(-h for h in equalities)]:
        mixed = any(len(monomial) > 1 for monomial in g.terms)
        separable += _ellipsoid(g) if mixed else [(g.offset, _parts(g))]
    separable.sort(key=lambda constraint: len(constraint[1]))
    for sweep in range(PASSES):
        before = Box(tuple(lower), tuple(upper))
        for offset, parts in separable:
            if not _narrow(offset, parts, lower, upper):
                # The set is empty, so any box holds it. A wide one makes that easy to certify.
                return before if sweep else Box(tuple(lower), tuple(upper))
        if all(len(parts) == 1 for _, parts in separable) or len(separable) == 1:
            break
        if (tuple(lower), tuple(upper)) == (before.lower, before.upper):
            break
    return Box(tuple(lower), tuple(upper))


def _parts(g: Polynomial) -> dict[int, fmpq_poly]:
    parts: dict[int, fmpq_poly] = {}
    for monomial, value in g.terms.items():
        for variable, power in monomial:
            parts.setdefault(variable, fmpq_poly())[power] = value
    return parts


def _ellipsoid(g: Polynomial) -> list[tuple[fmpq, dict[int, fmpq_poly]]]:
    """The shadows on the axes of c + b'x - x'Ax >= 0, if A is positive definite."""
    size = len(g.variables)
    if g.degree != 2 or not all(g.terms.get(((j, 2),), ZERO) < 0 for j in g.variables):
        return []
    place = {variable: i for i, variable in enumerate(g.variables)}
    A, b = fmpq_mat(size, size), fmpq_mat(size, 1)
    for monomial, value in g.terms.items():
        indices = [place[j] for j, power in monomial for _ in range(power)]
        if len(indices) == 2:
            i, j = indices
            A[i, j] = A[j, i] = -value if i == j else -value / 2
        elif indices:
            b[indices[0], 0] = value
    signs = (-A).charpoly().coeffs()
    if not all(value > 0 for value in signs):
        return []
    inverse = A.inv()
    centre = inverse * b / 2
    level = g.offset + (b.transpose() * centre)[0, 0] / 2
    return [
        (level * inverse[i, i] - centre[i, 0] ** 2, {j: fmpq_poly([0, 2 * centre[i, 0], -1])})
        for j, i in place.items()
    ]


def _narrow(offset: fmpq, parts: dict[int, fmpq_poly], lower: list[End], upper: list[End]) -> bool:
    """Shrink the box to offset + sum of parts >= 0. False if that leaves nothing."""
    peaks = {j: _peak(p, lower[j], upper[j]) if len(parts) > 1 else ZERO for j, p in parts.items()}
    infinite = [j for j, peak in peaks.items() if peak is None]
    total = sum((peak for peak in peaks.values() if peak is not None), offset)
    for j in parts if not infinite else infinite if len(infinite) == 1 else ():
        ends = _hull(parts[j] + (total - (peaks[j] or ZERO)), lower[j], upper[j])
        if ends is None:
            return False
        a, b = ends = _shortened(*ends)
        room = _root_spread(parts[j], a) if a is not None else ZERO
        if a is None or b is None or b - a > SQUEEZED * room:
            lower[j], upper[j] = ends
        elif lower[j] is None or upper[j] is None:
            # A range squeezed to a point is kept wide where it can be: it gives the variable's
            # unit.
            lower[j], upper[j] = a - room, b + room
    return True


def _shortened(lower: End, upper: End) -> tuple[End, End]:
    """Long fractions rounded outwards: along a chain of squares, their length would double."""

    def down(end: End) -> End:
        if end is None or end.height_bits() <= 2 * SHORT_BITS:
            return end
        size = end.p.bit_length() - end.q.bit_length()
        if size > FLOAT_RANGE:
            return None if end < 0 else fmpq(2) ** FLOAT_RANGE
        step = fmpq(2) ** (max(size, -FLOAT_RANGE) - SHORT_BITS)
        return (end / step).floor() * step

    flipped = down(None if upper is None else -upper)
    return down(lower), None if flipped is None else -flipped


def _root_spread(p: fmpq_poly, point: fmpq) -> fmpq:
    """About the distance from `point` to the farthest root of p - p(point); 0 if p is linear."""
    *lesser, leading = p(fmpq_poly([point, 1])).coeffs()[1:]
    ratios = [(abs(c / leading), k) for k, c in enumerate(reversed(lesser), 1) if c]
    powers = [(r.p.bit_length() - r.q.bit_length()) // k for r, k in ratios]
    return fmpq(2) ** max(powers, default=0) if lesser else ZERO


def _real_roots(p: fmpq_poly) -> list[tuple[fmpq, fmpq]]:
    """Sorted enclosures of the real roots, exact for the rational ones."""
    roots = []
    for factor in [p] if p.degree() == 1 else [factor for factor, _ in p.factor()[1]]:
        if factor.degree() == 1:
            roots.append((-factor[0] / factor[1],) * 2)
            continue
        # Roots are isolated to a relative precision, so move their mean to the origin first.
        mean = -factor[factor.degree() - 1] / (factor.degree() * factor[factor.degree()])
        found: list[Any] = factor(fmpq_poly([mean, 1])).complex_roots()
        for root, _ in found:
            if root.imag.is_zero():
                ends = (root.real.mid().man_exp(), root.real.rad().man_exp())
                middle, radius = (mantissa * fmpq(2) ** int(power) for mantissa, power in ends)
                roots.append((mean + middle - radius, mean + middle + radius))
    return sorted(roots)


def _clip(a: End, b: End, lower: End, upper: End) -> tuple[End, End] | None:
    a = lower if a is None else a if lower is None else max(a, lower)
    b = upper if b is None else b if upper is None else min(b, upper)
    return None if a is not None and b is not None and a > b else (a, b)


def _hull(p: fmpq_poly, lower: End, upper: End) -> tuple[End, End] | None:
    """The least interval that holds the points of [lower, upper] where p >= 0."""
    roots = _real_roots(p)
    spans: list[tuple[End, End]] = []
    starts: list[End] = [None, *(b for _, b in roots)]
    for start, root in zip(starts, [*roots, None]):
        end = root[0] if root else None
        if start is None:
            inside = ZERO if end is None else end - 1
        else:
            inside = start + 1 if end is None else (start + end) / 2
        spans += [(start, end)] if p(inside) >= 0 else []
        spans += [root] if root else []
    kept = [span for a, b in spans if (span := _clip(a, b, lower, upper))]
    return (kept[0][0], kept[-1][1]) if kept else None


def _peak(p: fmpq_poly, lower: End, upper: End) -> End:
    """An upper bound of p on [lower, upper]."""
    leading = p[p.degree()]
    if (upper is None and leading > 0) or (lower is None and leading * (-1) ** p.degree() > 0):
        return None
    values = [p(end) for end in (lower, upper) if end is not None]
    for a, b in _real_roots(p.derivative()) if p.degree() > 1 else ():
        if _clip(a, b, lower, upper):
            taylor = p(fmpq_poly([a, b - a])).coeffs() or [ZERO]
            values.append(sum(map(abs, taylor[1:]), taylor[0]))
    return max(values)
