"""Guesses turned into verified local minimisers, and the best of them kept."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from flint import fmpq

from ..common import Array
from ..domains.shape import FEASIBLE, RESTORED, Shape
from ..polynomials.bases import box_candidates
from ..polynomials.exact import Polynomial, to_float
from ..polynomials.jets import System

SAME_POINT = 2e-7  # Polished points closer than this, in scaled units, are one.
TIE = 1e-11  # Values this close, relative to the objective's scale, are both the minimum.
CONTENDER = 1e-9  # Only points this close to the best, in floats, are worth an exact look.
SPARSE_STEPS = (
    25  # With many variables a poor start crawls, and the relaxation soon gives a better.
)
REMEMBERED = 256
SOFT = 1e-6  # With less curvature than this, floats cannot place a minimiser to SAME_POINT.
SOFT_RADIUS = 3e-3  # How far from a soft minimiser floats may stop.
SOFT_POINTS = 16  # More soft minimisers than this are a curve of them, and this many are kept.
EXACT_WORK = 50_000  # Points times terms times degree squared, for Newton's method in rationals.


def distinct(points: Array, radius: float) -> Array:
    """The places of the points that are not within `radius` of an earlier one that is kept."""
    kept: list[int] = []
    for index, point in enumerate(points):
        if not kept or np.abs(points[kept] - point).max(axis=1).min() > radius:
            kept.append(index)
    return np.array(kept, dtype=int)


class Minimisers:
    """The best feasible points so far for an objective of unit size, and their exact values."""

    def __init__(self, shape: Shape, objective: Polynomial, tie: float = TIE) -> None:
        self.shape, self.objective, self.tie = shape, objective, tie
        self._sharp: Array | None = None
        self.points = np.zeros((0, shape.dim))
        self.visited = self.points  # Where the latest descents ended.
        self.values: list[fmpq] = []
        self._jet = shape.objective(objective)
        self._uncertainty: tuple[Array, float] | None = None
        self._flatness: tuple[Array, float] | None = None

    @cached_property
    def _exact(self) -> System:
        return System([self.objective], self.shape.dim, exact=True)

    def offer(self, starts: Array) -> Array:
        """Descend from each start and keep what is best. Returns the ends; NaN where infeasible."""
        steps = 100 if self.shape.is_dense else SPARSE_STEPS
        ends, values = self.shape.descend(self._jet, starts, steps)
        ends[~np.isfinite(values)] = np.nan
        self.visited = np.vstack([ends[np.isfinite(values)], self.visited])[:REMEMBERED]
        waiting = np.argsort(values)[: np.isfinite(values).sum()]
        while len(waiting):
            best = min([values[waiting[0]], *map(to_float, self.values[:1])])
            close = values[waiting] <= best + (CONTENDER + self.tie) * (1 + abs(best))
            if not close.any():
                break
            # A contender can fail its exact check, and then the next ones have their turn.
            contenders, waiting = waiting[close], waiting[~close]
            fresh = distinct(np.vstack([self.points, ends[contenders]]), SAME_POINT) - len(
                self.points
            )
            if (fresh >= 0).any():
                points, arrived = self.shape.nearest(
                    self._thinned(ends[contenders[fresh[fresh >= 0]]])
                )
                self._keep(np.vstack([points[arrived], self._snapped(points[~arrived])]))
            # Floats scatter the copies of a singular point, and many of them seem better.
            for point in (
                ends[contenders][self.shape.is_singular(ends[contenders])] if len(waiting) else ()
            ):
                waiting = waiting[np.abs(ends[waiting] - point).max(axis=1) > SOFT_RADIUS]
        if not self.values and np.isfinite(values).any():
            points, arrived = self.shape.nearest(starts)
            self._keep(points[arrived])
        return ends

    def _snapped(self, points: Array) -> Array:
        """Round points that failed near a singularity: it is often at a simple place."""
        trials = np.vstack([np.round(points * 2**bits) / 2**bits for bits in (1, 3, 6, 10)])
        trials = trials[distinct(trials, 0)]
        values = self.shape.exactly.values(trials)
        return trials[np.where(self.shape.is_equality, values == 0, values >= 0).all(axis=1)]

    @np.errstate(all="ignore")
    def uncertainty(self) -> float:
        """How far the value at a best point may be above that at the minimiser it stands for."""
        if not len(self.points):
            return 0.0
        if self._uncertainty is None or self._uncertainty[0] is not self.points:
            _, gradients, hessians = self._jet(self.points)
            across = np.where(self.shape.is_singular(self.points), FEASIBLE / 10, RESTORED)
            first = across * np.abs(gradients).sum(axis=1) * (1 + np.abs(self.points).max(axis=1))
            second = 1e-18 * max(abs(hessian).max() for hessian in hessians)
            self._uncertainty = self.points, float(first.max() + second + 1e-20)
        return self._uncertainty[1]

    def _thinned(self, points: Array) -> Array:
        """One point of each cluster where the boundary is singular, and floats scatter them."""
        singular = (
            self.shape.is_singular(points) if len(points) > 1 else np.zeros(len(points), bool)
        )
        kept = np.flatnonzero(singular)[distinct(points[singular], SOFT_RADIUS)[:SOFT_POINTS]]
        return points[np.sort(np.append(np.flatnonzero(~singular), kept))]

    def sharpen(self) -> None:
        """Finish exactly where floats cannot place a minimiser, and merge its copies."""
        if self._sharp is self.points:
            return
        if len(thinned := self._thinned(self.points)) < len(self.points):
            self.points, self.values = self.points[:0], []
            self._keep(thinned)
        soft = self.is_soft(self.points)
        if soft.any():
            starts = self.points[soft][distinct(self.points[soft], SOFT_RADIUS)]
            ends = starts[:SOFT_POINTS]
            if len(starts) <= min(
                SOFT_POINTS // 2,
                EXACT_WORK / (len(self.objective.terms) * self.objective.degree**2 + 1),
            ):
                # Measured from its value here, the objective keeps its relative accuracy.
                exactly, objective = self.shape.exactly, self.objective - self.values[0]
                # Other minimisers may hide in the cluster: approach it from both sides too.
                nudge = SOFT_RADIUS * (1 + box_candidates(self.shape.dim, 1) / 2)
                starts = np.vstack([starts, starts + nudge, starts - nudge])
                moved, values = exactly.descend(exactly.objective(objective), starts, 120)
                ends = moved[np.isfinite(values)] if np.isfinite(values).any() else ends
            self.points, self.values = (
                self.points[~soft],
                [v for v, s in zip(self.values, soft) if not s],
            )
            self._keep(ends)
        self._sharp = self.points

    @np.errstate(all="ignore")
    def is_soft(self, points: Array) -> Array:
        """Where the objective is nearly flat along the set, to second order."""
        if not self.shape.is_dense or not len(points):
            return np.zeros(len(points), dtype=bool)
        _, gradients, hessians = self._jet(points)
        tangents = self.shape.tangents(points)
        active = self.shape.is_equality | (tangents.distances < FEASIBLE)
        _, multipliers = tangents.multipliers(active, gradients)
        firm = self.shape.is_equality | (multipliers > SOFT)
        spectra = tangents.curvatures(firm, tangents.lagrangian(hessians, multipliers))
        return np.abs(spectra).min(axis=1) < SOFT

    def _keep(self, points: Array) -> None:
        if not len(points):
            return
        values = self.values + self._exact.rational_values(points)[:, 0].tolist()
        points = np.vstack([self.points, points])
        order = np.array(sorted(range(len(values)), key=values.__getitem__))
        order = order[[to_float(values[k] - values[order[0]]) <= self.tie for k in order]]
        order = order[distinct(points[order], SAME_POINT)]
        self.points, self.values = points[order], [values[k] for k in order]

    @np.errstate(all="ignore")
    def flatness(self) -> float:
        """The least size, at the best point, of the objective's derivatives or an active slope."""
        point = self.points[:1]
        if self._flatness is None or self._flatness[0] is not self.points:
            _, gradients, hessians = self._jet(point)
            tangents = self.shape.tangents(point)
            slopes = tangents.slopes[tangents.distances < FEASIBLE]
            size = np.abs(gradients).max() + abs(hessians[0]).max()
            self._flatness = self.points, float(slopes.min(initial=size))
        return self._flatness[1]
