"""The design space as the local searches see it: samples, neighbours and Newton's moves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, RegionSpace, refine

from ..spaces.space import DesignSpace, grid
from .fit import DesignFit
from .limits import DesignLimits
from .samples import distinct
from .sensitivity import Sensitivity

LATTICE = 12_000  # The most points at ends, middles and levels that start a pool.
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
