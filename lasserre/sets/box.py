"""Boxes with rational ends, some of which may be open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq

from ..algebra.rationals import ONE, TWO, ZERO, binary_size, nearest_multiple, to_float
from ..algebra.scaling import Scaling
from ..common import Array

# None is an infinite end.
End = fmpq | None
Interval = tuple[End, End]
# Every coefficient of a relaxation inherits the digits of the scaling, so a centre or a scale with
# more bits than this is rounded outwards.
LONG_BITS = 80
# It then keeps this many bits below the range.
SHORT_BITS = 24
# A range that is narrower than this share of its centre holds next to no floats.
POINTLIKE = TWO**-45


@dataclass(frozen=True)
class Box:
    lower: tuple[End, ...]
    upper: tuple[End, ...]

    @classmethod
    def everywhere(cls, dim: int) -> Box:
        return cls((None,) * dim, (None,) * dim)

    def __getitem__(self, variable: int) -> Interval:
        return self.lower[variable], self.upper[variable]

    def with_ranges(self, ranges: Mapping[int, Interval]) -> Box:
        lower = list(self.lower)
        upper = list(self.upper)
        for variable, (a, b) in ranges.items():
            lower[variable] = a
            upper[variable] = b
        return Box(tuple(lower), tuple(upper))

    @cached_property
    def closed(self) -> list[bool]:
        """Which variables have both ends."""
        return [a is not None and b is not None for a, b in zip(self.lower, self.upper)]

    @property
    def bounded(self) -> bool:
        return all(self.closed)

    @cached_property
    def fixed(self) -> dict[int, fmpq]:
        """The variables whose ends are equal, with their values."""
        pairs = enumerate(zip(self.lower, self.upper))
        return {j: a for j, (a, b) in pairs if a is not None and a == b}

    def floats(self) -> tuple[Array, Array]:
        return self._floats

    @cached_property
    def _floats(self) -> tuple[Array, Array]:
        lower = [-np.inf if a is None else to_float(a) for a in self.lower]
        upper = [np.inf if b is None else to_float(b) for b in self.upper]
        return np.array(lower), np.array(upper)

    def clip(self, point: Array) -> Array:
        """The nearest point of the box to a rational point."""
        clipped = point.copy()
        for j, (a, b) in enumerate(zip(self.lower, self.upper)):
            if a is not None and clipped[j] < a:
                clipped[j] = a
            elif b is not None and clipped[j] > b:
                clipped[j] = b
        return clipped

    @cached_property
    def scaling(self) -> Scaling:
        """Coordinates in which each closed range lies in [-1, 1]. Open ones are left alone."""
        pairs = list(map(_centre_and_scale, self.lower, self.upper))
        return Scaling(tuple(centre for centre, _ in pairs), tuple(scale for _, scale in pairs))

    def invertible_scaling(self) -> Scaling:
        """`scaling`, with its own size as the unit of a variable that cannot move."""
        pairs = zip(self.scaling.centre, self.scaling.scale)
        scales = (s if s > POINTLIKE * abs(c) else abs(c) or ONE for c, s in pairs)
        return Scaling(self.scaling.centre, tuple(scales))


def _centre_and_scale(lower: End, upper: End) -> tuple[fmpq, fmpq]:
    if lower is None or upper is None:
        return ZERO, ONE
    centre = (lower + upper) / 2
    scale = (upper - lower) / 2
    if not scale or max(centre.height_bits(), scale.height_bits()) <= LONG_BITS:
        return centre, scale
    step = TWO ** (binary_size(scale) - SHORT_BITS)
    return nearest_multiple(centre, step), ((scale / step).ceil() + 1) * step


def intersection(first: Interval, second: Interval) -> Interval | None:
    (a, b) = first
    (c, d) = second
    lower = c if a is None else a if c is None else max(a, c)
    upper = d if b is None else b if d is None else min(b, d)
    return None if lower is not None and upper is not None and lower > upper else (lower, upper)


def is_within(inner: Interval, outer: Interval) -> bool:
    return intersection(inner, outer) == inner
