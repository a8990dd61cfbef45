"""The search for the peaks of a sensitivity function. It is quick, and proves nothing."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array

from .regressors import Regressors
from .samples import distinct, first_places
from .search_space import SearchSpace
from .sensitivity import Sensitivity

NEAR = 0.4  # In resolutions: a start this near a peak leads to that peak.
THOROUGH = 8  # Times as many starts, before a proof: that costs more than any search.
CROWDED = 4  # From this many factors on, a sample leaves whole faces without a point.


class PeakSearch:
    """The search for one function after another, as a design changes.

    In many factors there are thousands of peaks, and few starts reach any one. They move little
    from one design to the next, so those that were met once are remembered.
    """

    def __init__(self, search_space: SearchSpace, regressors: Regressors) -> None:
        self._search_space = search_space
        self._count = 30 + 3 * regressors.size
        self._table = regressors.table(search_space.sample)
        self._met = search_space.sample[:0]
        self.is_sparse = search_space.space.dim >= CROWDED or not search_space.can_move

    def __call__(
        self, sensitivity: Sensitivity, known: Array, breadth: int = 1
    ) -> tuple[Array, Array]:
        """Local maxima and their heights, highest first. The `known` ones may be left out."""
        search_space = self._search_space
        on_sample = sensitivity.from_table(self._table)
        if search_space.is_listed:
            points = search_space.sample[np.argsort(-on_sample)[: len(known) + self._count]]
        elif self.is_sparse:
            points = self._explored(sensitivity, on_sample, known, breadth * self._count)
        else:
            points = search_space.space.snap(
                search_space.minima(-on_sample, sensitivity.negated_jet, self._count)[0]
            )
        points = np.vstack([points, known])
        heights = sensitivity(points)
        order = np.argsort(-heights, kind="stable")
        return points[order], heights[order]

    def above(self, sensitivity: Sensitivity, known: Array, bar: float) -> Array:
        """Points of the sample above `bar`, apart from each other and from the `known` ones."""
        search_space = self._search_space
        heights = sensitivity.from_table(self._table)
        high = np.flatnonzero(heights > bar)
        points = search_space.sample[high[np.argsort(-heights[high])[: 4 * self._count]]]
        if not search_space.can_move:
            return points
        apart = search_space.thin(np.vstack([known, points]), NEAR * search_space.resolution)
        return points[apart[len(known) :]]

    def _explored(
        self, sensitivity: Sensitivity, on_sample: Array, known: Array, count: int
    ) -> Array:
        from scipy.spatial import cKDTree

        search_space = self._search_space

        def best(points: Array, taken: Array, most: int, radius: float) -> Array:
            """The places of the highest points that are not near one that is taken."""
            order = np.argsort(-sensitivity(points), kind="stable")[: 8 * most + 4 * len(taken)]
            order = order[first_places(points[order], 1)]
            distances = cKDTree(taken).query(points[order], distance_upper_bound=radius)[0]
            return order[np.isinf(distances)][:most]

        near = NEAR * search_space.resolution if search_space.can_move else 1e-9
        again = best(self._met, known, count // 2, near / 10)
        taken = np.vstack([known, self._met])
        sampled = search_space.sample[np.argsort(-on_sample)[: 4 * count]]
        starts = sampled[best(sampled, taken, count, near)]
        sources = np.vstack([starts, known, self._met[again]])
        changed, whose = search_space.neighbours(sources)
        chosen = best(changed, taken, 2 * count, near)
        starts = np.vstack([starts, search_space.restored(changed[chosen], sources[whose[chosen]])])
        starts = starts[best(starts, taken, count, near)]
        found = search_space.climb(sensitivity, np.vstack([self._met[again], starts]))
        self._met = distinct(np.vstack([found, np.delete(self._met, again, axis=0)]), 1)
        return found
