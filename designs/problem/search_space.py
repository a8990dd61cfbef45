"""The search for the peaks of a sensitivity function. It is quick, and proves nothing."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, RegionSpace, refine

from ..spaces.space import DesignSpace, grid
from .fit import DesignFit, Sensitivity
from .regressors import Regressors

SAMPLES_PER_FACTOR = 300
SAMPLES_PER_TERM = 12  # Enough for the sample to show every term, and to start an exchange.
NEAR = 0.4  # In resolutions: a start this near a peak leads to that peak.
LATTICE = 12_000
THOROUGH = 8  # Times as many starts, before a proof: that costs more than any search.
CROWDED = 4  # From this many factors on, a sample leaves whole faces without a point.


class SearchSpace(RegionSpace):
    """The space as the sliding engine sees it, with a sample that respects the levels."""

    def __init__(self, space: DesignSpace, terms: int) -> None:
        super().__init__(space.region)
        self.space, self.can_move = space, bool(len(space.moving))
        self._settings: list[Any] = [
            space.levels.get(j, (-1.0, 0.0, 1.0)) for j in range(space.dim)
        ]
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

    def lattice(self) -> Array:
        """Feasible points with each factor at an end, the middle or a level: all, if few."""
        if math.prod(map(len, self._settings)) <= LATTICE:
            points = grid(self._settings)
        else:
            rng = np.random.default_rng(0)
            shares: dict[Any, list[float]] = {(-1.0, 0.0, 1.0): [0.42, 0.16, 0.42]}
            points = np.column_stack(
                [rng.choice(own, LATTICE, p=shares.get(tuple(own))) for own in self._settings]
            )
        return points[self.space.inside(points)]

    def keep_to_ends(self) -> None:
        """Search the corners alone, where that is known to lose nothing."""
        corners = self.sample.copy()
        corners[:, self.space.moving] = np.where(corners[:, self.space.moving] > 0, 1.0, -1.0)
        self.sample, self.can_move = distinct(corners), False
        for j in self.space.moving:
            self._settings[j] = (-1.0, 1.0)

    def neighbours(self, points: Array) -> tuple[Array, Array]:
        """Each point with one factor set to an end, the middle or a level, and whose it is."""
        options = self._settings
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

    def refined(
        self, fit: DesignFit, tol: float, max_iter: int = 100, *, weights: bool = False
    ) -> DesignFit:
        """A local optimum near `fit`, by Newton's method on the places, and on the `weights`."""
        if not self.can_move:
            return fit
        held = np.ones(1 + self.space.dim, dtype=bool)
        held[0] = not weights
        held[1 + self.space.moving] = False

        def evaluate(atoms: Atoms) -> DesignFit:
            return fit.moved(Atoms.of(self.space.snap(atoms.points), atoms.masses))

        return refine(
            evaluate,
            self,
            fit,
            tol=tol,
            max_iter=max_iter,
            fixed_mass=weights,
            held=held,
            coupling_along=DesignFit.coupling_along,
        )

    def climb(self, sensitivity: Sensitivity, starts: Array) -> Array:
        """The local maxima above `starts`."""
        if not self.can_move:
            return starts
        return self.space.snap(self.descend(sensitivity.negated_jet, starts)[0])


class PeakSearch:
    """The search for one function after another, as a design changes.

    In many factors there are thousands of peaks, and few starts reach any one. They move little
    from one design to the next, so those that were met once are remembered.
    """

    def __init__(self, search_space: SearchSpace, regressors: Regressors) -> None:
        self._search_space, self._count = search_space, 30 + 3 * regressors.size
        self._table = regressors.basis(search_space.sample)
        self._met = search_space.sample[:0]
        self.is_sparse = search_space.space.dim >= CROWDED or not search_space.can_move

    def __call__(
        self, sensitivity: Sensitivity, known: Array, breadth: int = 1
    ) -> tuple[Array, Array]:
        """Local maxima and their heights, highest first. The `known` ones may be left out."""
        search_space, on_sample = self._search_space, sensitivity.from_table(self._table)
        if self.is_sparse:
            points = self._explored(sensitivity, on_sample, known, breadth * self._count)
        else:
            points = search_space.space.snap(
                search_space.minima(-on_sample, sensitivity.negated_jet, self._count)[0]
            )
        points = np.vstack([points, known])
        heights = sensitivity(points)
        order = np.argsort(-heights, kind="stable")
        return points[order], heights[order]

    def _explored(
        self, sensitivity: Sensitivity, on_sample: Array, known: Array, count: int
    ) -> Array:
        from scipy.spatial import cKDTree

        search_space = self._search_space

        def best(points: Array, taken: Array, most: int, radius: float) -> Array:
            """The places of the highest points that are not near one that is taken."""
            order = np.argsort(-sensitivity(points), kind="stable")[: 8 * most + 4 * len(taken)]
            order = order[
                np.sort(np.unique(points[order].round(1) + 0.0, axis=0, return_index=True)[1])
            ]
            return order[
                np.isinf(cKDTree(taken).query(points[order], distance_upper_bound=radius)[0])
            ][:most]

        near = NEAR * search_space.resolution if search_space.can_move else 1e-9
        again = best(self._met, known, count // 2, near / 10)
        taken, sampled = (
            np.vstack([known, self._met]),
            search_space.sample[np.argsort(-on_sample)[: 4 * count]],
        )
        starts = sampled[best(sampled, taken, count, near)]
        sources = np.vstack([starts, known, self._met[again]])
        changed, whose = search_space.neighbours(sources)
        chosen = best(changed, taken, 2 * count, near)
        starts = np.vstack([starts, search_space.restored(changed[chosen], sources[whose[chosen]])])
        starts = starts[best(starts, taken, count, near)]
        found = search_space.climb(sensitivity, np.vstack([self._met[again], starts]))
        self._met = distinct(np.vstack([found, np.delete(self._met, again, axis=0)]), 1)
        return found


def distinct(points: Array, decimals: int = 7) -> Array:
    """The points without repeats, in their order."""
    return points[np.sort(np.unique(points.round(decimals) + 0.0, axis=0, return_index=True)[1])]
