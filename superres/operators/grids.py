"""Band-limited fields, with samples on an oversampled grid."""

from __future__ import annotations

import itertools
from functools import cached_property

import numpy as np

from lasserre.common import Array

from .base import Field, Kind, Operator, heights
from .quadratics import model_maxima
from .stencils import GRID_LOSS, NODES, REACH, TERMS, offset_powers, taylor_table
from .supremum import Search

CLOSE_CALL = 1.05  # If no peak is higher over the floor, parabolas are too rough on a surface.
PEAK_RADIUS = 2.0  # New atoms of one round are this many resolutions apart.
_AROUND = {axes: np.array(list(itertools.product((-1, 0, 1), repeat=axes))) for axes in (1, 2)}
CACHED_CELLS = 128  # Their stencils fit in the processor's cache.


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

    def jets(self, cells: Array) -> Array:
        """With two axes: [m, a, b] has a derivatives along the first and b along the second."""
        raise NotImplementedError

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        """The bandwidth times the most that a point can be from the centre of its cell.

        It holds for any cell of half-widths `halves` in the box of half-widths `within` at `cells`.
        """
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
        around = self.neighbours(height, index[:, None] + _AROUND[axes])
        middle = 3**axes // 2
        tops = around[:, middle] >= around.max(axis=1, initial=-np.inf)
        index, around = index[tops], around[tops]
        # A parabola through three samples on each axis.
        strides = 3 ** np.arange(axes)[::-1]
        before, after = around[:, middle - strides], around[:, middle + strides]
        bend = 2 * around[:, middle, None] - before - after
        cells = index + (after - before) / np.where(bend > 0, 2 * bend, np.inf)
        if axes == 2 and len(cells) and height.max() < CLOSE_CALL * floor:
            for _ in range(2):
                cells += model_maxima(self.jets(cells), kind, np.full(cells.shape, 0.5))[0]
        places = self.locate(cells)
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
        search = Search(self, kind, tol)
        bound = search.bound(level)
        cells, tops = search.witnesses(level)
        return bound, self._distinct(self.locate(cells), tops, tops, -np.inf)[0]


class SurfaceField(GridField):
    """A field on a grid with two axes, evaluated by products of stencils."""

    branches = 3

    def periodic(self) -> Array:
        """The grid, extended if need be so that both axes wrap around."""
        return self.grid

    @cached_property
    def _windows(self) -> Array:
        padded = np.pad(self.periodic(), REACH, "wrap")
        return np.lib.stride_tricks.sliding_window_view(padded, (len(NODES), len(NODES)))

    def patches(self, ticks: Array) -> Array:
        nearest = np.rint(ticks[..., ticks.shape[2] // 2])
        return self._contract(nearest, ticks - nearest[..., None], taylor_table()[0])

    def jets(self, cells: Array) -> Array:
        nearest = np.rint(cells)
        return self._contract(
            nearest, (cells - nearest)[..., None], taylor_table().reshape(-1, TERMS)
        )

    def _contract(self, nearest: Array, offsets: Array, table: Array) -> Array:
        windows, count = self._windows, offsets.shape[2] * len(table) // len(NODES)
        values = np.empty((len(nearest), count, count), dtype=windows.dtype)
        for start in range(0, len(nearest), CACHED_CELLS):
            part = slice(start, start + CACHED_CELLS)
            weights = offset_powers(offsets[part]).reshape(-1, TERMS) @ table.T
            down, across = weights.reshape(-1, 2, count, len(NODES)).swapaxes(0, 1)
            rows, columns = (nearest[part].astype(int) % windows.shape[:2]).T
            lines = (down @ windows[rows, columns].view(float)).view(windows.dtype)
            values[part] = lines @ across.swapaxes(1, 2)
        return values


def powers(angles: Array, count: int) -> Array:
    """exp(i j angle) for j below `count`, on a new last axis, by doubling."""
    table = np.empty((count, *angles.shape), dtype=complex)
    table[0], done = 1, 1
    while done < count:
        more = min(done, count - done)
        np.multiply(table[:more], np.exp(1j * done * angles), out=table[done : done + more])
        done += more
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))
