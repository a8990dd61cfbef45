"""Rational points that satisfy linear and quadratic equalities exactly, near given ones.

A line through one rational point of a quadric meets it again in another.
"""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq

from ..algebra.linear import solve_linear
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import Point

# Of the points that happen to lie on a quadric, this many are kept to draw lines from.
ANCHORS = 4


class RationalSurface:
    """The zeros of some equalities. Those of higher degree are left to chance."""

    def __init__(self, equalities: Sequence[Polynomial]) -> None:
        self._images = solve_linear([h for h in equalities if h.degree == 1]) or {}
        curved = (h.composed(self._images) for h in equalities)
        self._quadrics: list[tuple[Polynomial, list[Point]]] = [
            (h, []) for h in curved if h.degree == 2
        ]

    def near(self, point: Point) -> Point:
        """For a point that nearly lies on the surface. It may miss, so the caller must check."""
        for h, anchors in self._quadrics:
            if not h(point):
                if len(anchors) < ANCHORS:
                    anchors.append(point)
            elif meetings := [one for anchor in anchors if (one := _meeting(h, point, anchor))]:
                point = min(meetings)[1]
        return tuple(
            self._images[j](point) if j in self._images else x for j, x in enumerate(point)
        )


def _meeting(h: Polynomial, point: Point, anchor: Point) -> tuple[fmpq, Point] | None:
    """The other zero on the line to an anchor, after its share of the way there, in size."""

    def along(t: fmpq) -> Point:
        pairs = enumerate(zip(point, anchor))
        return tuple(x + t * (a - x) if j in h.variables else x for j, (x, a) in pairs)

    # On the line h is c (t - 1) (t - root), which is known at t = 0 and t = 2.
    start = h(point)
    curvature = (start + h(along(fmpq(2)))) / 2
    return (abs(start / curvature), along(start / curvature)) if curvature else None
