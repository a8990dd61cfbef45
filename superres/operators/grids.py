"""Band-limited fields: peaks from a grid, and a proven supremum from Bernstein's inequality.

If f is real, of bandwidth w along geodesics, and within A of a constant, then |f''| <= A w^2. So a
sample at distance d from the maximiser is at least max f - A (w d)^2 / 2. Cells whose samples are
lower than that cannot hold the maximiser; the others are subdivided.
"""

from __future__ import annotations

import itertools
from functools import cached_property

import numpy as np

from lasserre.common import Array

from .base import Field, Kind, Operator, heights

OVERSAMPLING = 4  # Grid points per Nyquist interval. Half a step is then a phase of pi / 8.
GRID_LOSS = np.cos(np.pi / (2 * OVERSAMPLING))  # The least share of a peak on a grid, per axis.
PEAK_RADIUS = 2.0  # New atoms of one round are this many resolutions apart.
MAX_SAMPLES = 1 << 21  # Per level. Only a ridge of maxima needs more; the bound stays valid.
MAX_WITNESSES = 2000


class GridField(Field):
    """A field with samples on a grid. Cells have coordinates in units of the grid's step."""

    op: Operator
    branches: int  # Children of a cell along each axis.

    @cached_property
    def grid(self) -> Array:
        raise NotImplementedError

    def locate(self, cells: Array) -> Array:
        """The places with these grid coordinates."""
        raise NotImplementedError

    def patches(self, ticks: Array) -> Array:
        """The values on one small product grid per cell, from ticks (m, axes, branches)."""
        raise NotImplementedError

    def phases(self, cells: Array, halves: Array) -> Array:
        """The bandwidth times a bound on the distance from a cell's centre to any of its points."""
        raise NotImplementedError

    def splits(self, cells: Array, halves: Array) -> Array | bool:
        """Which axes of each cell are worth subdividing."""
        return True

    def neighbours(self, heights: Array, index: Array) -> Array:
        """The grid's heights at indices (..., axes) that may lie just outside it."""
        return heights[tuple(np.moveaxis(index % heights.shape, -1, 0))]

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        height = heights(self.grid, kind)
        axes = height.ndim
        least = max(floor, share * height.max())
        index = np.argwhere(height > least * GRID_LOSS**axes)
        around = self.neighbours(height, index[:, None] + _STENCILS[axes])
        middle = 3**axes // 2
        tops = around[:, middle] >= around.max(axis=1, initial=-np.inf)
        index, around = index[tops], around[tops]
        # A parabola through three samples on each axis.
        strides = 3 ** np.arange(axes)[::-1]
        before, after = around[:, middle - strides], around[:, middle + strides]
        bend = 2 * around[:, middle, None] - before - after
        places = self.locate(index + (after - before) / np.where(bend > 0, 2 * bend, np.inf))
        values = self(places)
        return self._distinct(places, values, heights(values, kind), least)

    def _distinct(
        self, places: Array, values: Array, height: Array, least: float
    ) -> tuple[Array, Array]:
        order = np.argsort(-height, kind="stable")[: np.count_nonzero(height > least)]
        space = self.op.space
        order = order[space.thin(places[order], PEAK_RADIUS * space.resolution)]
        return places[order], values[order]

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        # The square of the height is band-limited, with twice the bandwidth; the modulus is not.
        power = 1 if kind == "positive" else 2
        samples = heights(self.grid, kind) ** power
        axes, best, level = samples.ndim, float(samples.max()), level**power
        swing = (best - samples.min()) / 2 / np.cos(power * np.arccos(GRID_LOSS)) ** axes
        if power == 2:
            swing = min(swing, best / 2 / GRID_LOSS ** (2 * axes))
        noise = self.op.rounding * max(abs(best), swing)
        bend = (swing + noise) * power**2 / 2
        widest = (axes * np.arccos(GRID_LOSS)) ** 2
        alive = samples >= best - bend * widest - noise
        cells, samples = np.argwhere(alive).astype(float), samples[alive]
        halves = np.full(cells.shape, 0.5)
        witnesses = []
        while True:
            bounds = samples + bend * self.phases(cells, halves) ** 2 + noise
            alive = bounds >= best
            cells, halves, samples = cells[alive], halves[alive], samples[alive]
            if best > level * (1 + tol):
                top = np.argsort(-samples)[:MAX_WITNESSES]
                witnesses.append(np.column_stack([cells[top], samples[top]]))
            bound = max(float(bounds.max()), best)
            enough = max(power * tol * max(level, best), (best - level) / 20, 2 * noise)
            if bound - best <= enough or len(cells) * self.branches**axes > MAX_SAMPLES:
                break
            cells, halves, values = self._children(cells, halves)
            samples = heights(values, kind) ** power
            best = max(best, float(samples.max()))
        found = np.vstack(witnesses or [np.empty((0, axes + 1))])
        least = level + (best - level) / 4
        places, _ = self._distinct(self.locate(found[:, :-1]), found[:, -1], found[:, -1], least)
        return max(bound, 0.0) ** (1 / power), places

    def _children(self, cells: Array, halves: Array) -> tuple[Array, Array, Array]:
        """Centres, half-widths and values. The number of branches is odd, so centres recur."""
        count, axes = self.branches, cells.shape[1]
        split = np.broadcast_to(self.splits(cells, halves), cells.shape)
        halves = np.where(split, halves / count, halves)
        ticks = cells[..., None] + (halves * split)[..., None] * np.arange(1 - count, count, 2)
        values = self.patches(ticks).reshape(len(cells), -1)
        picks = np.indices((count,) * axes).reshape(axes, -1).T
        centres = ticks[:, np.arange(axes), picks]
        parent, child = np.nonzero((split[:, None] | (picks == 0)).all(axis=2))
        return centres[parent, child], halves[parent], values[parent, child]


_STENCILS = {axes: np.array(list(itertools.product((-1, 0, 1), repeat=axes))) for axes in (1, 2)}


def powers(angles: Array, count: int) -> Array:
    """exp(i j angle) for j below `count`, on a new last axis, by doubling."""
    table = np.empty((count, *angles.shape), dtype=complex)
    table[0], done = 1, 1
    while done < count:
        more = min(done, count - done)
        np.multiply(table[:more], np.exp(1j * done * angles), out=table[done : done + more])
        done += more
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))
