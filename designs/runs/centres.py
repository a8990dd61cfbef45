"""Centre points."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array

from ..problem.samples import draw_sample, feasible
from ..spaces.basis import ProductBasis
from ..spaces.space import DesignSpace
from ..spaces.uniform import UniformMeasure


def centre_runs(space: DesignSpace, count: int) -> Array:
    """Unit points at the middle of the ranges, or at the centroid if that middle is not feasible.

    Factors without a middle, such as categories, take their levels in turn.
    """
    if not count:
        return np.empty((0, space.dim))
    cycled = [j for j, item in space.discrete.items() if item.labels or len(item.values) < 3]
    if len(cycled) == space.dim:
        raise ValueError("centre points need a factor with a range, or with three levels or more")
    points = np.zeros((count, space.dim))
    for j in cycled:
        points[:, j] = np.resize(space.levels[j], count)
    points = space.snap(points)
    outside = ~space.inside(points)
    if outside.any() and len(space.moving):
        basis = ProductBasis([((j, 1),) for j in space.moving.tolist()], space.dim, {})
        centroid = UniformMeasure(space).gram(basis, np.eye(len(basis)))[0][0, 1:]
        points[np.ix_(outside, space.moving)] = centroid
    for row in np.flatnonzero(~space.inside(points)):
        near = feasible(space, points[[row]])
        near = near if len(near) else draw_sample(space, 1)
        points[row] = near[np.square(near - points[row]).sum(axis=1).argmin()]
    return points
