"""Near points merged."""

import numpy as np

from ..common import Array

# Points that are closer than this share of their lengths are one.
SAME_POINT = 2e-7


def is_near(points: Array, point: Array, radius: Array | float) -> Array:
    """Which of the points are within `radius` of one point, in every coordinate."""
    return (np.abs(points - point) <= radius).all(axis=-1)


def representatives(points: Array, radius: Array | float) -> Array:
    """For each point, the first one within `radius` in every coordinate that is itself kept."""
    owners = np.arange(len(points))
    for index, point in enumerate(points):
        if owners[index] == index:
            later = slice(index + 1, None)
            owners[later][is_near(points[later], point, radius) & (owners[later] > index)] = index
    return owners


def distinct(points: Array, radius: Array | float) -> Array:
    """The places of the points that are not within `radius` of an earlier one that is kept."""
    return np.flatnonzero(representatives(points, radius) == np.arange(len(points)))
