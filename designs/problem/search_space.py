"""The search for the peaks of a sensitivity function. It is quick, and proves nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, RegionSpace, refine

from ..spaces.space import DesignSpace, grid
from .fit import DesignFit
from .limits import DesignLimits
from .regressors import Regressors
from .samples import distinct, first_places
from .sensitivity import Sensitivity

NEAR = 0.4  # In resolutions: a start this near a peak leads to that peak.
LATTICE = 12_000  # The most points at ends, middles and levels that start a pool.
THOROUGH = 8  # Times as many starts, before a proof: that costs more than any search.
CROWDED = 4  # From this many factors on, a sample leaves whole faces without a point.
TIMED_STEPS = 10
ENDS_AND_MIDDLE = (-1.0, 0.0, 1.0)


class SearchSpace(RegionSpace):
    """The space as the sliding engine sees it, with a sample that respects the levels.

    With `is_listed`, the sample is the whole space. With `ends_only`, the search keeps to the
    corners, where that is known to lose nothing.
    """

    def __init__(
        self, space: DesignSpace, sample: Array, degree: int, is_listed: bool, ends_only: bool
    ) -> None:
        super().__init__(space.region, resolution=1 / max(degree, 2))
        self.space = space
        self.is_listed = is_listed
        self.can_move = bool(len(space.moving)) and not ends_only
        if ends_only:
            sample = sample.copy()
            sample[:, space.moving] = np.where(sample[:, space.moving] > 0, 1.0, -1.0)
            sample = distinct(sample)
        self.sample = sample
        settings = (-1.0, 1.0) if ends_only else ENDS_AND_MIDDLE
        self._settings: list[Sequence[float]] = [
            space.levels[j].tolist() if j in space.levels else settings for j in range(space.dim)
        ]

    def lattice(self) -> Array:
        """Feasible points with each factor at an end, the middle or a level: all, if few."""
        if self.is_listed:
            return self.sample
        if math.prod(map(len, self._settings)) <= LATTICE:
            points = grid(self._settings)
        else:
            rng = np.random.default_rng(0)
            shares = [
                [0.42, 0.16, 0.42] if own is ENDS_AND_MIDDLE else None for own in self._settings
            ]
            points = np.column_stack(
                [rng.choice(own, LATTICE, p=p) for own, p in zip(self._settings, shares)]
            )
        return points[self.space.inside(points)]

    def neighbours(self, points: Array) -> tuple[Array, Array]:
        """Each point with one factor set to an end, the middle or a level, and whose it is."""
        if self.space.candidates is not None:
            return points[:0], np.empty(0, dtype=int)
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
            points = points.copy()
            fallback = sources[outside]
            moved = self.project(points[outside], fallback, self.owners(points[outside]))
            moved = self.space.snap(moved)
            points[outside] = np.where(self.space.inside(moved)[:, None], moved, fallback)
        return points

    def refined(
        self,
        fit: DesignFit,
        tol: float,
        limits: DesignLimits,
        *,
        max_iter: int = 100,
        weights: bool = False,
        stiffness: float = 0.0,
    ) -> DesignFit:
        """A local optimum near `fit`, by Newton's method on the places, and on the `weights`.

        `stiffness` is a curvature that is added in every direction. It keeps the steps short along
        the flat valleys that symmetries make, at the price of the last digits.
        """
        if not self.can_move or limits.expired:
            return fit
        held = np.ones(1 + self.space.dim, dtype=bool)
        held[0] = not weights
        held[1 + self.space.moving] = False

        def evaluate(atoms: Atoms) -> DesignFit:
            return fit.moved(Atoms.of(self.space.snap(atoms.points), atoms.masses))

        def coupling_along(fit: DesignFit, owners: Array, directions: Array) -> Array:
            matrix = fit.coupling_along(owners, directions)
            if stiffness:
                matrix[np.diag_indices(len(owners))] += stiffness / fit.atoms.masses[owners]
            return matrix

        # Under a time limit, the clock is read after every few steps.
        steps = max_iter if limits.time_limit is None else min(max_iter, TIMED_STEPS)
        for _ in range(max_iter // steps):
            before = fit.value
            fit = refine(
                evaluate,
                self,
                fit,
                tol=tol,
                max_iter=steps,
                fixed_mass=weights,
                held=held,
                coupling_along=coupling_along,
            )
            if limits.expired or not fit.value < before:
                break
        return fit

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
