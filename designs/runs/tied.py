"""Continuous moves of runs that are tied to each other, as those of one whole plot are.

The sliding engine moves each atom on its own, so these go to SciPy's quasi-Newton methods.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

import lasserre as ls
from lasserre.common import Array

from ..problem.limits import DesignLimits
from ..problem.search_space import SearchSpace
from .loss import RunLoss

MOST_CONSTRAINED = 90  # Unknowns in one call of SLSQP, whose steps cost their cube.
PROJECTION_STEPS = 10


def projected(search_space: SearchSpace, points: Array, free: Array, owners: Array) -> Array:
    """Points that were moved towards the pieces `owners`, in the columns `free` alone."""
    points = points.copy()
    for index, scaled in enumerate(search_space.region.pieces):
        mine = np.flatnonzero(owners == index)
        held = np.tile(scaled.is_equality, (len(mine), 1))
        for _ in range(PROJECTION_STEPS if len(free) else 0):
            values, normals, _ = scaled.jet(points[mine])
            broken = np.where(scaled.is_equality, np.abs(values), -values) > 1e-14
            todo = broken.any(axis=1)
            if not todo.any():
                break
            mine = mine[todo]
            held = (held | broken)[todo]
            inverse = np.linalg.pinv(normals[todo][..., free] * held[..., None], rcond=1e-8)
            steps = (inverse @ (values[todo] * held)[..., None])[..., 0]
            points[mine[:, None], free] = np.clip(points[mine[:, None], free] - steps, -2, 2)
    return points


def _scaled(loss: RunLoss, points: Array) -> tuple[float, Array]:
    """The scale gives the Hessian a diagonal near 1, which is what the first step assumes."""
    value, gradient = loss.with_gradient(points)
    return len(points) / 4 * value, len(points) / 4 * gradient


def box_minimum(loss: RunLoss, points: Array, columns: Array, steps: int) -> Array:
    """The runs after a few steps in these columns, which no constraint holds and none shares."""
    moved = points.copy()

    def objective(values: Array) -> tuple[float, Array]:
        moved[:, columns] = values.reshape(len(points), -1)
        value, gradient = _scaled(loss, moved)
        return value, gradient[:, columns].ravel()

    start = points[:, columns].ravel()
    options = {"maxiter": steps, "maxfun": 2 * steps}
    found = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=Bounds(-1.0, 1.0), options=options
    )
    moved[:, columns] = found.x.reshape(len(points), -1)
    return moved


def tied_minimum(
    search_space: SearchSpace,
    loss: RunLoss,
    points: Array,
    unknowns: Array,
    blocks: Array,
    tol: float,
    limits: DesignLimits,
) -> Array:
    """A feasible local minimum near `points`, or those if none is better.

    `unknowns` numbers the entries of `points` that may move, and is -1 elsewhere. Entries with one
    number move together. No number occurs in two `blocks`.
    """
    space = search_space.space
    if len(space.unconstrained) == len(space.moving):
        return _minimum(search_space, loss, points, unknowns, tol, limits)
    total = len(np.unique(unknowns[unknowns >= 0]))
    count = -(-total // MOST_CONSTRAINED)
    # Many unknowns move in parts, of whole blocks where runs share any.
    firsts = np.unique(unknowns, axis=0, return_inverse=True)[1].ravel()
    shares_any = total < (unknowns[np.unique(firsts, return_index=True)[1]] >= 0).sum()
    parts = (blocks if shares_any else firsts) % max(count, 1)
    for part in np.tile(np.arange(count), 1 if count == 1 else 2):
        own = np.where((parts == part)[:, None], unknowns, -1)
        points = _minimum(search_space, loss, points, own, tol, limits)
    return points


def _minimum(
    search_space: SearchSpace,
    loss: RunLoss,
    points: Array,
    unknowns: Array,
    tol: float,
    limits: DesignLimits,
) -> Array:
    is_free = unknowns >= 0
    if limits.expired or not is_free.any():
        return points
    _, first, numbers = np.unique(unknowns[is_free], return_index=True, return_inverse=True)
    unknowns = np.full(points.shape, -1)
    unknowns[is_free] = numbers
    start = points[is_free][first]

    def placed(values: Array) -> Array:
        return np.where(is_free, values[unknowns], points)

    def objective(values: Array) -> tuple[float, Array]:
        value, gradient = _scaled(loss, placed(values))
        return value, np.bincount(numbers, gradient[is_free])

    def check_time(_: Array) -> None:
        if limits.expired:
            raise StopIteration

    owners = search_space.owners(points)
    constraints = _constraints(search_space, points, unknowns, owners, placed)
    options = {"ftol": tol, "maxiter": 200} | ({} if constraints else {"gtol": tol})
    found = minimize(
        objective,
        start,
        jac=True,
        method="SLSQP" if constraints else "L-BFGS-B",
        bounds=Bounds(-1.0, 1.0),
        constraints=constraints,
        callback=None if constraints else check_time,
        options=options,
    ).x
    moved = placed(found)
    if constraints:
        moved = _feasible(search_space, moved, unknowns, owners)
    is_better = search_space.space.inside(moved[is_free.any(axis=1)]).all()
    return moved if is_better and loss(moved) < loss(points) else points


def _feasible(search_space: SearchSpace, points: Array, unknowns: Array, owners: Array) -> Array:
    """SLSQP ends a little outside. Each run is moved back, and takes along what it shares."""
    points = points.copy()
    for _ in range(2):
        outside = ~search_space.space.inside(points) & (unknowns >= 0).any(axis=1)
        for row in np.flatnonzero(outside):
            free = np.flatnonzero(unknowns[row] >= 0)
            moved = projected(search_space, points[[row]], free, owners[[row]])[0]
            for j in free:
                points[unknowns[:, j] == unknowns[row, j], j] = moved[j]
    return points


def _constraints(
    search_space: SearchSpace,
    points: Array,
    unknowns: Array,
    owners: Array,
    placed: Callable[[Array], Array],
) -> list[dict[str, object]]:
    """Each run's constraints as SLSQP takes them, less those that repeat or are mere bounds."""
    space = search_space.space
    constraints: list[dict[str, object]] = []
    for index in np.unique(owners):
        scaled = space.region.pieces[index]
        mine = np.flatnonzero(owners == index)
        involved = np.abs(scaled.jet(search_space.sample[:50])[1]).max(axis=0) > 0
        involved[:, space.unconstrained] = False
        # A row is a run and a constraint. Rows with the same unknowns and settings are one.
        runs, numbers = np.nonzero((involved & (unknowns[mine, None] >= 0)).any(axis=2))
        keys = np.where(unknowns[mine[runs]] >= 0, 10 + unknowns[mine[runs]], points[mine[runs]])
        keys = np.column_stack([numbers, keys * involved[numbers]])
        distinct = np.unique(keys, axis=0, return_index=True)[1]
        for kind, is_equality in (("eq", True), ("ineq", False)):
            rows = distinct[scaled.is_equality[numbers[distinct]] == is_equality]
            if len(rows):
                own = _ConstraintRows(scaled, mine, runs[rows], numbers[rows], unknowns, placed)
                constraints.append({"type": kind, "fun": own.values, "jac": own.jacobian})
    return constraints


class _ConstraintRows(NamedTuple):
    """Row n is the constraint `numbers[n]` of a piece, at the run `members[runs[n]]`."""

    scaled: ls.ScaledSet
    members: Array
    runs: Array
    numbers: Array
    unknowns: Array
    placed: Callable[[Array], Array]

    def values(self, x: Array) -> Array:
        return self.scaled.values(self.placed(x)[self.members])[self.runs, self.numbers]

    def jacobian(self, x: Array) -> Array:
        normals = self.scaled.jet(self.placed(x)[self.members])[1][self.runs, self.numbers]
        # The entries that cannot move have the number -1, and so land in a spare last column.
        matrix = np.zeros((len(self.runs), len(x) + 1))
        np.put_along_axis(matrix, self.unknowns[self.members[self.runs]], normals, axis=1)
        return matrix[:, :-1]
