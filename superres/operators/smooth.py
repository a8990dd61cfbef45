"""Peaks and a proven supremum for dual functions that are smooth, but not band-limited.

On a cell, P is within R of Taylor's quadratic T at the centre, where R comes from a bound on the
third derivative. The height of T is bounded by a quadratic, whose maximum on a box is known
exactly. Cells whose bound is below the best height seen are dropped; the others are halved, which
divides R by eight.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from lasserre.common import Array

from .base import Operator
from .duals import DualFunction, Jet, Kind, point_heights
from .grids import distinct_peaks
from .quadratics import box_maxima, height_jet

MAX_PEAKS = 1000  # Lower peaks wait for a later round.
SAMPLE_LOSS = 0.7  # A peak's nearest sample has about this share of its height, or more.
CLIMBS = 3  # Newton steps from a sample towards its peak.
MAX_CELLS = 1 << 17  # Beyond those at the start. Only a ridge needs more; the bound stays valid.
BATCH = 1 << 12


class Cells(NamedTuple):
    """Boxes with these centres and half-widths, and a bound on |P - T| in each."""

    centres: Array
    halves: Array
    remainders: Array

    def halved(self, kept: Array) -> Cells:
        centres, halves, remainders = (part[kept] for part in self)
        corners = np.array(list(itertools.product((-0.5, 0.5), repeat=centres.shape[1])))
        # A flat cell has two equal children along its flat axis, of which one is enough.
        parent, corner = np.nonzero(((halves[:, None] > 0) | (corners > 0)).all(axis=2))
        children = centres[parent] + halves[parent] * corners[corner]
        return Cells(children, halves[parent] / 2, remainders[parent] / 8)


class SmoothDual(DualFunction):
    """It holds m snapshots on a last axis. Unless it `is_vector`, m is 1 and callers see none."""

    op: Operator
    is_vector: bool

    def values(self, places: Array) -> Array:
        """P, `(k, m)`."""
        raise NotImplementedError

    def jets(self, places: Array) -> Jet:
        """P and its derivatives along the manifold's steps, with snapshots on a last axis."""
        raise NotImplementedError

    def sampled_peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        """The places of a sample that are higher than their neighbours, and their heights.

        None is below `floor`, or below that share of the highest.
        """
        raise NotImplementedError

    def cells(self, kind: Kind, least: float) -> Cells:
        """Cells that cover the highest place, if it is above `least`."""
        raise NotImplementedError

    def neighbourhoods(self, centres: Array, halves: Array) -> tuple[Array, Array]:
        """The place at the centre of each cell, and half-widths of steps that cover the cell."""
        return centres, halves

    def __call__(self, points: Array) -> Array:
        values = self.values(points)
        return values if self.is_vector else values[:, 0]

    def scalar_jet(self, places: Array) -> Jet:
        values, gradients, hessians = self.jets(places)
        return values[..., 0], gradients[..., 0], hessians[..., 0]

    def _heights(self, values: Array, kind: Kind) -> Array:
        return point_heights(values if self.is_vector else values[:, 0], kind)

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        places, height = self.sampled_peaks(kind, SAMPLE_LOSS * floor, SAMPLE_LOSS * share)
        least = max(floor, share * height.max(initial=0))
        places = places[np.argsort(-height)[:MAX_PEAKS]]
        for _ in range(CLIMBS if len(places) else 0):
            jet = height_jet(self.jets(places), kind)
            reach = np.full(jet[1].shape, self.op.space.resolution / 2)
            places = self.op.space.shift(places, box_maxima(jet, -reach, reach)[0])
        values = self(places)
        order = distinct_peaks(self.op.space, places, point_heights(values, kind), least)
        return places[order], values[order]

    def _bounded(self, cells: Cells, kind: Kind) -> tuple[Array, Array]:
        """A bound on the height in each cell, and the place where Taylor's quadratic peaks."""
        places, reach = self.neighbourhoods(cells.centres, cells.halves)
        jet = self.jets(places)
        steps, highs = box_maxima(height_jet(jet, kind), -reach, reach)
        if kind != "positive":
            # The square of T also has terms of the third and fourth order.
            slopes, bends = (np.linalg.norm(part, axis=-1) for part in jet[1:])
            linear = np.einsum("kd,kd->k", slopes, reach)
            quadratic = np.einsum("kd,kde,ke->k", reach, bends, reach) / 2
            highs = np.sqrt(np.maximum(highs + quadratic * (2 * linear + quadratic), 0))
        return highs + cells.remainders, self.op.space.shift(places, steps)

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        found = [np.vstack([near, self.peaks(kind, 0.0, 0.9)[0]])]
        found_heights = [self._heights(self.values(found[0]), kind)]
        best = float(found_heights[0].max(initial=0))
        cells = self.cells(kind, best)
        bound = best
        budget = MAX_CELLS + len(cells.centres)
        while len(cells.centres):
            parts = [
                self._bounded(Cells(*(part[start : start + BATCH] for part in cells)), kind)
                for start in range(0, len(cells.centres), BATCH)
            ]
            bounds, tops = map(np.concatenate, zip(*parts))
            highest = np.argsort(-bounds)[: min(np.count_nonzero(bounds > best), MAX_PEAKS)]
            found.append(tops[highest])
            found_heights.append(self._heights(self.values(found[-1]), kind))
            best = float(found_heights[-1].max(initial=best))
            enough = max(tol, self.op.rounding) * (best or level)
            alive = bounds > best + max(enough, (best - level) / 20)
            if np.count_nonzero(alive) << cells.centres.shape[1] > budget:
                alive[:] = False
            bound = float(bounds[~alive].max(initial=max(bound, best)))
            cells = cells.halved(alive)
        places = np.vstack(found)
        height = np.concatenate(found_heights)
        least = max(level * (1 + tol), (3 * level + best) / 4)
        witnesses = places[distinct_peaks(self.op.space, places, height, least)]
        return bound * (1 + self.op.rounding), witnesses
