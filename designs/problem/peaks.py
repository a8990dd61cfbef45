"""The search for the peaks of a sensitivity function. It is quick, and proves nothing."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import RegionSpace

from ..spaces.space import Space
from .fit import Sensitivity

SAMPLES_PER_FACTOR = 300
SAMPLES_PER_TERM = 12  # Enough for the sample to show every term, and to start an exchange.
CROWDED = 4  # From this many factors on, a sample leaves whole faces without a point.


class Terrain(RegionSpace):
    """The space as the sliding engine sees it, with a sample that respects the levels."""

    def __init__(self, space: Space, terms: int) -> None:
        super().__init__(space.region)
        self.space = space
        self._count = max(SAMPLES_PER_FACTOR * min(space.dim, 10), SAMPLES_PER_TERM * terms)

    @cached_property
    def sample(self) -> Array:
        space, rng = self.space, np.random.default_rng(0)
        free = {j: space.levels[j] for j in space.free}
        if not len(space.moving) and space.count(free) <= 4 * self._count:
            return np.vstack(list(space.listing(free)))
        scattered = space.scatter(space.region.sample(self._count), rng)
        # Designs for low degrees live on the ends and the middle of each range.
        coarse = scattered[: self._count // 2].copy()
        ends = rng.choice([-1.0, 0.0, 1.0], (len(coarse), len(space.moving)), p=[0.4, 0.2, 0.4])
        coarse[:, space.moving] = ends
        coarse, first = np.unique(coarse, axis=0, return_index=True)
        coarse = self.project(coarse, scattered[first], self.owners(scattered[first]))
        return distinct(np.vstack([coarse, scattered]))

    def neighbours(self, points: Array) -> tuple[Array, Array]:
        """Each point with one factor set to an end, the middle or a level, and whose it is."""
        options = [self.space.levels.get(j, (-1.0, 0.0, 1.0)) for j in range(self.space.dim)]
        columns = np.repeat(np.arange(len(options)), list(map(len, options)))
        values = np.concatenate(options)
        sources, changes = np.nonzero(np.abs(points[:, columns] - values) > 1e-6)
        changed = points[sources]
        changed[np.arange(len(changed)), columns[changes]] = values[changes]
        return changed, sources

    def restored(self, points: Array, sources: Array) -> Array:
        """Feasible points near these ones. Where there is none, the source stands in."""
        outside = ~self.space.inside(points)
        if outside.any():
            points, fallback = points.copy(), sources[outside]
            moved = self.project(points[outside], fallback, self.owners(points[outside]))
            moved = self.space.snap(moved)
            points[outside] = np.where(self.space.inside(moved)[:, None], moved, fallback)
        return points

    def peaks(
        self, sensitivity: Sensitivity, on_sample: Array, known: Array, count: int
    ) -> tuple[Array, Array]:
        """Distinct local maxima, highest first, from the sample and from near the `known` points."""
        if len(self.space.moving) and self.space.dim < CROWDED:
            points, depths = self.minima(-on_sample, sensitivity.negated_jet, count)
            return self.space.snap(points), -depths
        starts = np.vstack([self.sample[np.argsort(-on_sample)[:count]], known])
        for _ in range(2):
            changed, sources = self.neighbours(starts)
            best = np.argsort(-sensitivity(changed), kind="stable")[: 4 * count]
            starts = distinct(
                np.vstack([starts, self.restored(changed[best], starts[sources[best]])])
            )
            starts = starts[np.argsort(-sensitivity(starts), kind="stable")[: count + len(known)]]
        return self.climb(sensitivity, starts)

    def climb(self, sensitivity: Sensitivity, starts: Array) -> tuple[Array, Array]:
        """The local maxima above `starts`, highest first."""
        if len(self.space.moving):
            starts = self.space.snap(self.descend(sensitivity.negated_jet, starts)[0])
        heights = sensitivity(starts)
        order = np.argsort(-heights, kind="stable")
        return starts[order], heights[order]


def distinct(points: Array, decimals: int = 7) -> Array:
    """The points without repeats, in their order."""
    return points[np.sort(np.unique(points.round(decimals) + 0.0, axis=0, return_index=True)[1])]
