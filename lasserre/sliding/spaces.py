"""Where atoms live: how they move, and which of them are neighbours."""

from __future__ import annotations

import numpy as np

from ..common import Array


class TangentCone:
    """How given atoms may move in one Newton step. This one lets them move freely.

    A step is `offsets + projectors @ z` for each atom, if there are projectors, and `bending` is
    what the constraints add to the curvature of eta.
    """

    projectors: Array | None = None
    offsets: Array | float = 0.0
    bending: Array | float = 0.0

    def __init__(self, space: Manifold, points: Array) -> None:
        self.space = space
        self.points = points

    def block(self, steps: Array) -> bool:
        """Hold the constraints that `steps` would cross, and say whether there were any."""
        return False

    def release(self) -> None:
        """Undo `block`."""

    def move(self, steps: Array) -> Array:
        return self.space.shift(self.points, steps)


class Manifold:
    """Flat space. `resolution` is the length over which the features change by their own size."""

    period: float | None = None

    def __init__(self, resolution: float) -> None:
        self.resolution = resolution

    def chart(self, points: Array, gradients: Array) -> TangentCone:
        """The freedom of atoms at which eta has these gradients."""
        return TangentCone(self, points)

    def shift(self, points: Array, steps: Array) -> Array:
        return points + steps

    def between(self, first: Array, second: Array, share: Array) -> Array:
        """The points at that share of the way from `first` to `second`."""
        return first + share[:, None] * (second - first)

    def pairs(self, points: Array, radius: float) -> Array:
        """The index pairs i < j of the points within `radius` of each other."""
        line = np.sort(points[:, 0])
        around = (
            np.inf if self.period is None or not len(line) else line[0] + self.period - line[-1]
        )
        if (line[1:] - line[:-1]).min(initial=around) > radius:  # Usual, and much quicker to see.
            return np.empty((0, 2), dtype=int)
        from scipy.spatial import cKDTree

        return cKDTree(points, boxsize=self.period).query_pairs(radius, output_type="ndarray")

    def thin(self, points: Array, radius: float) -> Array:
        """A mask that drops each point within `radius` of an earlier one that is kept."""
        keep = np.ones(len(points), dtype=bool)
        if len(points) > 1:
            for first, second in sorted(self.pairs(points, radius).tolist()):
                if keep[first]:
                    keep[second] = False
        return keep


class Torus(Manifold):
    """[0, 1)^d, with opposite faces joined.

    >>> Torus(0.01).shift(np.array([[0.75]]), np.array([[0.5]]))
    array([[0.25]])
    """

    period = 1.0

    def shift(self, points: Array, steps: Array) -> Array:
        return (points + steps) % 1.0 % 1.0  # The first remainder of -1e-20 rounds to 1.

    def between(self, first: Array, second: Array, share: Array) -> Array:
        return self.shift(first, share[:, None] * ((second - first + 0.5) % 1.0 - 0.5))


class Sphere(Manifold):
    """Unit vectors in three dimensions. Steps have two coordinates, along `tangents`.

    >>> Sphere(0.1).shift(np.array([[0.0, 0.0, 1.0]]), np.array([[np.pi / 2, 0.0]])).round(9)
    array([[1., 0., 0.]])
    """

    def tangents(self, points: Array) -> Array:
        """Orthonormal tangents at each point, `(k, 2, 3)`."""
        return orthogonal_complements(points)

    def shift(self, points: Array, steps: Array) -> Array:
        angles = np.linalg.norm(steps, axis=1, keepdims=True)
        along = np.einsum("ke,ked->kd", steps, self.tangents(points))
        return _normalised(points * np.cos(angles) + along * np.sinc(angles / np.pi))

    def between(self, first: Array, second: Array, share: Array) -> Array:
        return _normalised(super().between(first, second, share))


class ProjectivePlane(Sphere):
    """The sphere with t and -t joined: a point stands for an axis.

    >>> ProjectivePlane(0.1).pairs(np.array([[1.0, 0, 0], [-1.0, 0, 0]]), 0.01)
    array([[0, 1]])
    """

    def between(self, first: Array, second: Array, share: Array) -> Array:
        opposite = (first * second).sum(axis=1, keepdims=True) < 0
        return super().between(first, np.where(opposite, -second, second), share)

    def pairs(self, points: Array, radius: float) -> Array:
        pairs = super().pairs(np.vstack([points, -points]), radius)
        if not len(pairs):
            return pairs
        pairs = np.unique(np.sort(pairs % len(points), axis=1), axis=0)
        return pairs[pairs[:, 0] < pairs[:, 1]]


class Cuboid(Manifold):
    """The points between two corners.

    >>> Cuboid(np.zeros(1), np.ones(1), 0.1).shift(np.array([[0.75]]), np.array([[0.5]]))
    array([[1.]])
    """

    def __init__(self, lower: Array, upper: Array, resolution: float) -> None:
        super().__init__(resolution)
        self.lower = lower
        self.upper = upper

    def shift(self, points: Array, steps: Array) -> Array:
        return np.clip(points + steps, self.lower, self.upper)

    def chart(self, points: Array, gradients: Array) -> TangentCone:
        """It holds the coordinates that eta presses against a face."""
        cone = TangentCone(self, points)
        pressed = np.where(gradients > 0, points <= self.lower, points >= self.upper)
        if pressed.any():
            cone.projectors = np.eye(points.shape[1]) * ~pressed[:, None]
        return cone


def orthogonal_complements(vectors: Array) -> Array:
    """For real unit vectors `(k, m)`, orthonormal bases `(k, m - 1, m)` of what is normal to each.

    They are the other rows of the Householder reflection that takes the vector to the last axis.
    """
    mirror = vectors.copy()
    mirror[:, -1] += np.copysign(1.0, vectors[:, -1])
    factors = mirror[:, :-1] / np.abs(mirror[:, -1:])
    return np.eye(vectors.shape[1])[:-1] - factors[:, :, None] * mirror[:, None]


def _normalised(points: Array) -> Array:
    return points / np.linalg.norm(points, axis=1, keepdims=True)
