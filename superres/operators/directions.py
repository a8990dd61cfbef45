"""What all operators on the unit sphere share."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_points
from lasserre.sliding import Sphere

from .base import Canvas, Operator, by_names

OFF_SPHERE = 1e-3  # Unit vectors that were printed to a few digits are normalised.
ON_EQUATOR = 1e-9  # A smaller coordinate of an axis is rounding, and does not choose its sign.


def unit_vectors(points: ArrayLike, name: str = "points") -> Array:
    points = as_points(by_names(points, "xyz"), 3, name)
    lengths = np.linalg.norm(points, axis=1)
    if np.any(off := np.abs(lengths - 1) > OFF_SPHERE):
        raise ValueError(
            f"{name} must be unit vectors, but row {off.argmax()} has length {lengths[off][0]:g}"
        )
    return points / lengths[:, None]


def upward(axes: Array) -> Array:
    """Of t and -t, the one whose last nonzero coordinate is positive."""
    ranks = np.copysign(abs(axes) > ON_EQUATOR, axes) @ _PRECEDENCE
    return axes * np.sign(ranks)[:, None]


_PRECEDENCE = np.array([1.0, 2.0, 4.0])


class SphereOperator(Operator):
    """Spikes at unit vectors. If it `is_antipodal`, t and -t are one spike."""

    is_antipodal = False

    @cached_property
    def space(self) -> Sphere:
        raise NotImplementedError

    @property
    def freedom(self) -> int:
        return 2

    def checked(self, points: ArrayLike) -> Array:
        return unit_vectors(points)

    def to_user(self, places: Array) -> Array:
        return upward(places) if self.is_antipodal else places

    def axes(self, places: Array) -> Array:
        return self.space.tangents(places).swapaxes(1, 2)

    def nearest(self, points: Array, among: Array, rank: int = 1) -> tuple[Array, Array]:
        """Distances are along the sphere."""
        both = np.vstack([among, -among]) if self.is_antipodal else among
        chords, index = super().nearest(points, both, rank)
        return 2 * np.arcsin(np.minimum(chords / 2, 1)), index % len(among)

    def canvas(self) -> Canvas:
        samples = int(3 / self.space.resolution)
        return Canvas("axes" if self.is_antipodal else "sphere", -np.ones(3), np.ones(3), samples)
