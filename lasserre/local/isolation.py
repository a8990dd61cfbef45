"""The isolated points of a basic set: the real solutions of its equalities that lie in it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..algebra.continuation import ComplexSystem, real_balls
from ..algebra.critical import sample_points
from ..algebra.families import Expansion
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, rationals, to_float, to_floats
from ..algebra.scaling import Scaling
from ..algebra.solving import AlgebraicPoint, real_points
from ..budget import Budget, OutOfTime
from ..common import Array
from ..extraction.merging import is_near
from ..sets.basic import IRRATIONAL_SLACK, BasicSet
from ..sets.membership import Membership

# Up to this product of the degrees, exact arithmetic is tried first: it is as quick, and finer.
FEW_SOLUTIONS = 12
POLISHING_STEPS = 3
# After those steps, a coordinate below this share of its unit is zero as far as can be told.
NEGLIGIBLE = 1e-28


@dataclass(frozen=True, eq=False)
class Isolated:
    """Points of a set. With `is_complete`, it is proved to have no other."""

    points: Array
    is_complete: bool
    # Each coordinate is within this of the true one, beside its own rounding.
    error: Array | float = 0.0

    def has(self, point: Array, error: Array | float) -> bool:
        return bool(is_near(self.points, point, self.error + error).any())


def piece_solutions(
    piece: BasicSet, poles: Sequence[Polynomial], budget: Budget
) -> Isolated | None:
    """The points at which none of `poles` vanishes. None if no method applies in time."""
    if piece.is_plainly_empty:
        return Isolated(np.zeros((0, piece.dim)), True)
    is_small = math.prod(h.degree for h in piece.h) <= FEW_SOLUTIONS
    methods = [_exactly, _by_homotopy] if is_small else [_by_homotopy, _exactly]
    best = None
    with suppress(OutOfTime):
        for method in (*methods, _by_critical_points):
            found = method(piece, poles, budget)
            if found and found.is_complete:
                return found
            if found and (best is None or len(found.points) > len(best.points)):
                best = found
    return best


def _exactly(piece: BasicSet, poles: Sequence[Polynomial], budget: Budget) -> Isolated | None:
    solutions = real_points(piece.h, piece.dim, budget)
    return None if solutions is None else Isolated(_inside(solutions, piece, poles, budget), True)


def _by_critical_points(
    piece: BasicSet, poles: Sequence[Polynomial], budget: Budget
) -> Isolated | None:
    """They may all lie outside the inequalities, though a curve through them does not."""
    found = sample_points(piece.h, piece.dim, budget) if piece.h else None
    if found is None:
        return None
    solutions, is_all = found
    points = np.unique(_inside(solutions, piece, poles, budget), axis=0)
    return Isolated(points, is_all) if is_all or len(points) else None


def _inside(
    solutions: Sequence[AlgebraicPoint],
    piece: BasicSet,
    poles: Sequence[Polynomial],
    budget: Budget,
) -> Array:
    slack = IRRATIONAL_SLACK if piece.rounded else 0
    points = []
    for solution in solutions:
        budget.check()
        is_inside = all(solution.value(g) >= -slack * g.height for g in piece.g)
        if is_inside and all(map(solution.value, poles)):
            points.append([solution.value(Polynomial.variable(j)) for j in range(piece.dim)])
    return to_floats(np.array(points, dtype=object).reshape(-1, piece.dim))


def _by_homotopy(piece: BasicSet, poles: Sequence[Polynomial], budget: Budget) -> Isolated | None:
    natural = BasicSet(piece.variables, (), piece.h).own_scaling
    scaling = Scaling(natural.centre, tuple(scale or ONE for scale in natural.scale))
    h, others = (
        [p / p.height for p in map(scaling.expand, part)]
        for part in (piece.h, (*piece.g, *poles, Polynomial.constant(1)))
    )
    balls = real_balls(h, piece.dim, budget)
    if balls is None or not (balls.is_complete or len(balls.centres)):
        return None
    values, errors = ComplexSystem(others, piece.dim).enclosures(balls.centres, balls.radii)
    count = len(piece.g)
    is_outside = (values < -errors)[:, :count].any(axis=1)
    is_regular = (np.abs(values) > errors)[:, count:].all(axis=1)
    is_inside = (values > errors)[:, :count].all(axis=1) & is_regular
    points = _polished(h, balls.centres, scaling)
    # A ball across the boundary does not say on which side its solution is.
    is_doubtful = ~is_outside & ~is_inside
    is_kept = np.array(is_inside)
    is_kept[is_doubtful & is_regular] = Membership(piece).contains(points[is_doubtful & is_regular])
    error = balls.radii[is_kept].max(initial=0) * scaling.floats[1]
    return Isolated(points[is_kept], balls.is_complete and not is_doubtful.any(), error)


def _polished(h: Sequence[Expansion], centres: Array, scaling: Scaling) -> Array:
    """Newton's method with exact residuals, which gives the last digits in the user's units."""
    exact = [Polynomial(p.terms) for p in h]
    jacobians = ComplexSystem(h, len(h))(centres)[1]
    points = rationals(centres)
    for _ in range(POLISHING_STEPS):
        residuals = [[to_float(p(point)) for p in exact] for point in points.tolist()]
        steps = np.linalg.solve(jacobians, np.reshape(residuals, (-1, len(h), 1)))
        points = points - rationals(steps[:, :, 0])
    found = to_floats(scaling.exactly_from_unit(points))
    return np.where(np.abs(found) < NEGLIGIBLE * scaling.floats[1], 0.0, found)
