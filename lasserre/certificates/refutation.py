"""The exact proof that no unknowns c make some polynomials nonnegative on their sets.

It is a few points x_i of those sets, with positive weights w_i, such that the sum of w_i p(x_i; c)
is a negative number in which c no longer appears.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from flint import fmpq

from ..algebra.polynomial import Polynomial, degree_of
from ..algebra.rationals import ONE, ZERO, Point
from ..sets.basic import IRRATIONAL_SLACK, BasicSet


@dataclass(frozen=True, eq=False)
class Requirement:
    """parts[0] + c_1 parts[1] + c_2 parts[2] + ... is to be nonnegative on the set."""

    set: BasicSet
    parts: Sequence[Polynomial]

    def at_infinity(self) -> Requirement | None:
        """On all of space, the terms of the highest degree must be nonnegative by themselves."""
        degree = max(p.degree for p in self.parts)
        if self.set.g or self.set.h or not degree:
            return None
        tops = [{w: c for w, c in p.terms.items() if degree_of(w) == degree} for p in self.parts]
        return Requirement(self.set, list(map(Polynomial, tops)))

    def applies_at(self, point: Point) -> bool:
        """Whether the point is in the set, whatever the rounding of irrational coefficients."""
        if len(point) != self.set.dim:
            return False
        if not self.set.rounded:
            return all(g(point) >= 0 for g in self.set.g) and not any(h(point) for h in self.set.h)
        reach = max([ONE, *map(abs, point)]) ** self.set.degree
        margins = (g(point) - IRRATIONAL_SLACK * reach * g.height for g in self.set.g)
        return not self.set.h and all(margin > 0 for margin in margins)


@dataclass(frozen=True)
class WeightedPoint:
    """A point of requirement number `index`, or with `is_direction` of its form at infinity."""

    index: int
    point: Point
    weight: fmpq
    is_direction: bool = False


def refutes(points: Sequence[WeightedPoint], requirements: Sequence[Requirement]) -> bool:
    total = [ZERO] * len(requirements[0].parts)
    for one in points:
        given = requirements[one.index]
        requirement = given.at_infinity() if one.is_direction else given
        if requirement is None or one.weight < 0 or not requirement.applies_at(one.point):
            return False
        total = [value + one.weight * p(one.point) for value, p in zip(total, requirement.parts)]
    return total[0] < 0 and not any(total[1:])
