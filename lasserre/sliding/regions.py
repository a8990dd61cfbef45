"""Atoms on a compact semi-algebraic set: active constraints, and the search for peaks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..common import Array
from .spaces import Manifold, TangentCone

if TYPE_CHECKING:
    from ..hierarchy.compact import CompactDomain

TOUCHING = 1e-9  # An atom this near a boundary, in unit coordinates, lies on it.
DEPENDENT = 1e-8  # Unit normals with a smaller singular value count as dependent.
SAME_PEAK = 1e-5  # Descents that end this near each other have found the same minimum.


class RegionSpace(Manifold):
    """A `CompactDomain`, in unit coordinates. `samples` of its points start the search for peaks.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> region = ls.CompactDomain(ls.ball([x, y]))
    >>> space, eta = RegionSpace(region), region.series([3 * x + 4 * y])[0]
    >>> points, values = space.minima(eta(space.sample), eta.jet)
    >>> region.from_unit(points).round(6), values.round(6)
    (array([[-0.6, -0.8]]), array([-5.]))
    """

    def __init__(
        self, region: CompactDomain, resolution: float = 0.25, samples: int = 2000
    ) -> None:
        super().__init__(resolution)
        self.region = region
        self._samples = samples

    @cached_property
    def sample(self) -> Array:
        points = self.region.sample(self._samples)
        # Corners and isolated points are drawn many times.
        return points[np.sort(np.unique(points.round(9), axis=0, return_index=True)[1])]

    @cached_property
    def _neighbours(self) -> Array:
        from scipy.spatial import cKDTree

        count = min(2 + 3 * self.region.dim, len(self.sample))
        return cKDTree(self.sample).query(self.sample, range(1, count + 1))[1]

    def minima(
        self, values: Array, jet: Callable[[Array], tuple[Array, Array, Array]], count: int = 100
    ) -> tuple[Array, Array]:
        """Distinct local minima of a function, lowest first, from its values on `sample`.

        Descent starts from at most `count` sample points that are lower than their neighbours.
        """
        low = np.flatnonzero(values <= values[self._neighbours].min(axis=1))
        low = low[np.argsort(values[low], kind="stable")]
        starts = self.sample[low[self.thin(self.sample[low], SAME_PEAK)][:count]]
        return self.descend(jet, starts)

    def descend(
        self, jet: Callable[[Array], tuple[Array, Array, Array]], starts: Array
    ) -> tuple[Array, Array]:
        """The distinct local minima that are reached from `starts`, lowest first."""
        owners = self.owners(starts)
        found = [
            self.region.pieces[i].descend(jet, starts[owners == i]) for i in np.unique(owners)
        ] or [(starts, np.empty(0))]
        points, values = (np.concatenate(part) for part in zip(*found))
        order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        order = order[self.thin(points[order], SAME_PEAK)]
        return points[order], values[order]

    def owners(self, points: Array) -> Array:
        """For each point, the piece that it is deepest in."""
        if len(self.region.pieces) == 1 or not len(points):
            return np.zeros(len(points), dtype=int)
        depths = []
        for piece in self.region.pieces:
            values = piece.values(points)
            depths.append(np.where(piece.is_equality, -abs(values), values).min(1, initial=np.inf))
        return np.argmax(depths, axis=0)

    def project(
        self, points: Array, fallback: Array, owners: Array, pinned: Array | None = None
    ) -> Array:
        """The nearest points of the owners' pieces, or `fallback` where none is found."""
        result = fallback.copy()
        for index, piece in enumerate(self.region.pieces):
            mine = np.flatnonzero(owners == index)
            held = None if pinned is None else pinned[mine, : len(piece.is_equality)]
            moved, arrived = piece.project(points[mine], held, steps=12)
            result[mine[arrived]] = moved[arrived]
        return result

    def between(self, first: Array, second: Array, share: Array) -> Array:
        return self.project(super().between(first, second, share), first, self.owners(first))

    def chart(self, points: Array, gradients: Array) -> TangentCone:
        return _ActiveSet(self, points, gradients)


class _ActiveSet(TangentCone):
    """Holds the equalities, and the inequalities that eta presses an atom against."""

    space: RegionSpace

    def __init__(self, space: RegionSpace, points: Array, gradients: Array) -> None:
        super().__init__(space, points)
        self._owners = space.owners(points)
        equal, hessians = self._linearise()
        held = equal | (self._distances < TOUCHING)
        while True:
            inverse = self._hold(held)
            multipliers = np.einsum("kdm,kd->km", inverse, gradients)
            pulling = np.where(held & ~equal, multipliers, 0.0)
            released = (pulling < 0) & (pulling <= pulling.min(axis=1, initial=0.0)[:, None])
            if not released.any():
                break
            held = held & ~released
        self.bending = -np.einsum("km,kmde->kde", multipliers, hessians)
        self._pressed = held

    def _linearise(self) -> tuple[Array, Array]:
        """Unit normals and distances, padded to the piece with the most constraints."""
        pieces = self.space.region.pieces
        (count, dim) = self.points.shape
        shape = count, max(1, *(len(piece.is_equality) for piece in pieces))
        values = np.ones(shape)
        equal = np.zeros(shape, dtype=bool)
        normals = np.zeros((*shape, dim))
        hessians = np.zeros((*shape, dim, dim))
        for index in np.unique(self._owners):
            mine = self._owners == index, slice(len(pieces[index].is_equality))
            values[mine], normals[mine], hessians[mine] = pieces[index].jet(self.points[mine[0]])
            equal[mine] = pieces[index].is_equality
        lengths = np.maximum(np.linalg.norm(normals, axis=2), DEPENDENT)
        self._normals = normals / lengths[..., None]
        self._distances = values / lengths
        return equal, hessians / lengths[..., None, None]

    def _hold(self, held: Array) -> Array:
        normals = self._normals * held[..., None]
        inverse = np.linalg.pinv(normals, rcond=DEPENDENT)
        self._held = held
        self.projectors = np.eye(self.points.shape[1]) - inverse @ normals
        self.offsets = -np.einsum("kdm,km->kd", inverse, self._distances * held)
        return inverse

    def block(self, steps: Array) -> bool:
        approach = -np.einsum("kmd,kd->km", self._normals, steps)
        crossed = ~self._held & (approach > np.maximum(self._distances, 0) + TOUCHING)
        if not crossed.any():
            return False
        times = np.where(crossed, self._distances / np.where(crossed, approach, 1), np.inf)
        self._hold(self._held | (crossed & (times <= times.min(axis=1, keepdims=True))))
        return True

    def release(self) -> None:
        if self._held is not self._pressed:
            self._hold(self._pressed)

    def move(self, steps: Array) -> Array:
        landed = self._distances + np.einsum("kmd,kd->km", self._normals, steps) < TOUCHING
        return self.space.project(
            self.points + steps, self.points, self._owners, self._held & landed
        )
