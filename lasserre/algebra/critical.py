"""Real solutions of equations that have infinitely many complex ones, by critical points.

The distance from a generic centre has a minimum on each connected set of real solutions. That is a
point at which the gradients of the equations and of the distance are dependent. If such points are
finitely many, they can be found exactly. A connected set that is not one point also meets a sphere
between two of their distances, or beyond the last. So if those spheres hold no solution, the points
are all that there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations, pairwise, product

from flint import fmpq

from ..budget import Budget
from .polynomial import Polynomial
from .rationals import ONE, simplest_within
from .solving import AlgebraicPoint, real_points

MOST_COMPONENTS = 64
MOST_MINORS = 100
# Distances are known to about 70 bits, so no sphere is sure to lie between any closer than this.
SAME_DISTANCE = fmpq(1, 2**60)


def sample_points(
    equations: Sequence[Polynomial], dim: int, budget: Budget
) -> tuple[list[AlgebraicPoint], bool] | None:
    """A point of each connected set of real solutions, and whether there is proved to be no other.

    A solution may be listed twice. None if the critical points are too many, or not isolated.
    """
    factors = [[f / f.height for f, _ in p.factors() if f.degree] for p in equations]
    if math.prod(map(len, factors)) > MOST_COMPONENTS:
        return None
    systems = {frozenset(chosen): None for chosen in product(*factors)}
    points = []
    is_all = True
    for system in (list(one) for one in systems if not any(other < one for other in systems)):
        found = real_points(system, dim, budget)
        if found is None:
            found = _critical_points(system, dim, budget)
            if found is None:
                return None
            is_all = is_all and _are_alone(found, system, dim, budget)
        points += found
    return points, is_all


def _offsets(dim: int, count: int) -> list[Polynomial]:
    """x less a centre that has no symmetry, and differs with the number of equations."""
    return [Polynomial.variable(j) - fmpq(2 * j + 1, 7 + 4 * count + j * j) for j in range(dim)]


def _critical_points(
    system: Sequence[Polynomial], dim: int, budget: Budget
) -> list[AlgebraicPoint] | None:
    rows = [[p.derivative(j) for j in range(dim)] for p in system]
    rows.append(_offsets(dim, len(system)))
    if not 0 < math.comb(dim, len(rows)) <= MOST_MINORS:
        return None
    minors: dict[tuple[int, ...], Polynomial] = {(): Polynomial.constant(1)}
    for size, row in enumerate(rows, 1):
        budget.check()
        minors = {
            chosen: Polynomial.total(
                row[j] * minors[chosen[:k] + chosen[k + 1 :]] * (-1) ** k
                for k, j in enumerate(chosen)
            )
            for chosen in combinations(range(dim), size)
        }
    return real_points([*system, *filter(None, minors.values())], dim, budget)


def _are_alone(
    points: Sequence[AlgebraicPoint], system: Sequence[Polynomial], dim: int, budget: Budget
) -> bool:
    distance = Polynomial.total(x * x for x in _offsets(dim, len(system)))
    values = sorted(point.value(distance) for point in points)
    ends = [*values, 2 * values[-1] + ONE] if values else []
    for near, far in pairwise(ends):
        if far - near <= SAME_DISTANCE * far:
            return False
        on_sphere = [*system, distance - simplest_within((near + far) / 2, (far - near) / 4)]
        found = real_points(on_sphere, dim, budget)
        if found is None:
            found = _critical_points(on_sphere, dim, budget)
        if found != []:
            return False
    return True
