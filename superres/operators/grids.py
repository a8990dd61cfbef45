"""Band-limited dual functions, with samples on an oversampled grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Manifold

from .base import Operator
from .dictionaries import ALL
from .duals import DualFunction, Jet, Kind, heights, point_heights
from .quadratics import box_maxima, height_jet, summed
from .stencils import GRID_LOSS, NODES, REACH, TERMS, offset_powers, taylor_table
from .supremum import BernsteinSearch, GridGeometry

CLOSE_CALL = 1.05  # If no peak is higher over the floor, parabolas are too rough on a surface.
PEAK_RADIUS = 2.0  # New atoms of one round are this many resolutions apart.
MAX_SURFACE_PEAKS = 4000  # Lower ones wait for a later round.
CACHED_NODES = 1 << 17
CACHED_CELLS = 128  # Their stencils fit in the processor's cache.
MARGIN = REACH + 3  # Around a surface's grid: a stencil, for a peak just outside the grid.
_AROUND = {axes: np.array(list(itertools.product((-1, 0, 1), repeat=axes))) for axes in (1, 2)}


def distinct_peaks(space: Manifold, places: Array, height: Array, least: float) -> Array:
    """The indices of the places above `least` that have no higher neighbour, highest first."""
    order = np.argsort(-height, kind="stable")[: np.count_nonzero(height > least)]
    return order[space.thin(places[order], PEAK_RADIUS * space.resolution)]


class GridDual(DualFunction):
    """A dual function that knows its heights on a grid, and in small patches around any cell."""

    op: Operator
    geometry: GridGeometry

    def grid_heights(self, kind: Kind, rows: slice = ALL) -> Array:
        """Unless the kind is positive, this is a new array, which the caller may overwrite."""
        raise NotImplementedError

    def node_heights(self, index: Array, kind: Kind) -> Array:
        """At indices (..., axes) of the grid, which may lie just outside it."""
        raise NotImplementedError

    def patch_heights(self, ticks: Array, kind: Kind) -> Array:
        """The heights on one small product grid per cell, from ticks (m, axes, branches)."""
        raise NotImplementedError

    def cell_jets(self, cells: Array, kind: Kind) -> Jet:
        """With two axes, the `height_jet` in the grid's coordinates."""
        raise NotImplementedError

    def _high_nodes(self, kind: Kind, floor: float, share: float) -> tuple[Array, float]:
        """Indices among which are those nearest to all high peaks, and the grid's largest height.

        The grid is read a few rows at a time, so that no copy of a large one is made.
        """
        shape = self.geometry.shape
        loss = GRID_LOSS ** len(shape)
        step = max(CACHED_NODES // math.prod(shape[1:]), 1)
        found = []
        top = -np.inf
        for start in range(0, shape[0], step):
            height = self.grid_heights(kind, slice(start, start + step))
            top = max(top, float(height.max()))
            high = height > max(floor, share * top) * loss
            for lines, marks in ((height, high), (height.T, high.T))[: len(shape)]:
                marks[1:-1] &= (lines[1:-1] >= lines[:-2]) & (lines[1:-1] >= lines[2:])
            found.append(np.flatnonzero(high) + start * math.prod(shape[1:]))
        index = np.column_stack(np.unravel_index(np.concatenate(found), shape))
        height = self.node_heights(index, kind)
        kept = np.flatnonzero(height > max(floor, share * top) * loss)
        if len(shape) == 2 and len(kept) > MAX_SURFACE_PEAKS:
            kept = np.argsort(-height, kind="stable")[:MAX_SURFACE_PEAKS]
        return index[kept], top

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        index, top = self._high_nodes(kind, floor, share)
        axes = index.shape[1]
        least = max(floor, share * top)
        around = self.node_heights(index[:, None] + _AROUND[axes], kind)
        middle = 3**axes // 2
        tops = around[:, middle] >= around.max(axis=1, initial=-np.inf)
        index = index[tops]
        around = around[tops]
        # A parabola through three samples on each axis.
        strides = 3 ** np.arange(axes)[::-1]
        before = around[:, middle - strides]
        after = around[:, middle + strides]
        bend = 2 * around[:, middle, None] - before - after
        cells = index + (after - before) / np.where(bend > 0, 2 * bend, np.inf)
        if axes == 2 and len(cells) and top < CLOSE_CALL * floor:
            halves = np.full(cells.shape, 0.5)
            for _ in range(2):
                cells += box_maxima(self.cell_jets(cells, kind), -halves, halves)[0]
        places = self.geometry.locate(cells)
        values = self(places)
        order = distinct_peaks(self.op.space, places, point_heights(values, kind), least)
        return places[order], values[order]

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        search = BernsteinSearch(self, kind, tol, self.op.rounding)
        bound = search.bound(level)
        cells, tops = search.witnesses(level)
        places = self.geometry.locate(cells)
        return bound, places[distinct_peaks(self.op.space, places, tops, -np.inf)]


class JointGridDual(GridDual):
    """Several snapshots' functions as one vector, whose height is its norm."""

    def __init__(self, parts: Sequence[GridDual]) -> None:
        self.parts = parts
        self.op = parts[0].op
        self.geometry = parts[0].geometry

    def __call__(self, points: Array) -> Array:
        return np.column_stack([part(points) for part in self.parts])

    def grid_heights(self, kind: Kind, rows: slice = ALL) -> Array:
        return np.sqrt(sum(part.grid_heights(kind, rows) ** 2 for part in self.parts))

    def node_heights(self, index: Array, kind: Kind) -> Array:
        return np.sqrt(sum(part.node_heights(index, kind) ** 2 for part in self.parts))

    def patch_heights(self, ticks: Array, kind: Kind) -> Array:
        return np.sqrt(sum(part.patch_heights(ticks, kind) ** 2 for part in self.parts))

    def cell_jets(self, cells: Array, kind: Kind) -> Jet:
        return summed([part.cell_jets(cells, kind) for part in self.parts])


class SurfaceDual(GridDual):
    """A function on a grid with two axes, evaluated by products of stencils."""

    @cached_property
    def padded(self) -> Array:
        """The samples, continued for `MARGIN` steps on every side."""
        raise NotImplementedError

    def grid_heights(self, kind: Kind, rows: slice = ALL) -> Array:
        return heights(self.padded[MARGIN:-MARGIN, MARGIN:-MARGIN][rows], kind)

    def node_heights(self, index: Array, kind: Kind) -> Array:
        return heights(self.padded[index[..., 0] + MARGIN, index[..., 1] + MARGIN], kind)

    def at_cells(self, cells: Array) -> Array:
        return self._patches(cells[..., None])[:, 0, 0]

    def patch_heights(self, ticks: Array, kind: Kind) -> Array:
        return heights(self._patches(ticks), kind)

    def _patches(self, ticks: Array) -> Array:
        nearest = np.rint(ticks[..., ticks.shape[2] // 2])
        return self._contract(nearest, ticks - nearest[..., None], taylor_table()[0])

    def cell_jets(self, cells: Array, kind: Kind) -> Jet:
        nearest = np.rint(cells)
        offsets = (cells - nearest)[..., None]
        table = self._contract(nearest, offsets, taylor_table().reshape(-1, TERMS))
        return height_jet(surface_jet(table), kind)

    def _contract(self, nearest: Array, offsets: Array, table: Array) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(self.padded, (len(NODES), len(NODES)))
        corners = nearest.astype(int) + (MARGIN - REACH)
        count = offsets.shape[2] * len(table) // len(NODES)
        values = np.empty((len(nearest), count, count), dtype=windows.dtype)
        for start in range(0, len(nearest), CACHED_CELLS):
            part = slice(start, start + CACHED_CELLS)
            weights = offset_powers(offsets[part]).reshape(-1, TERMS) @ table.T
            down, across = weights.reshape(-1, 2, count, len(NODES)).swapaxes(0, 1)
            rows, columns = corners[part].T
            lines = (down @ windows[rows, columns].view(float)).view(windows.dtype)
            values[part] = lines @ across.swapaxes(1, 2)
        return values


def surface_jet(table: Array) -> Jet:
    """From `table[k, a, b]`, which has a derivatives along one axis and b along the other."""
    return table[:, 0, 0], table[:, [1, 0], [0, 1]], table[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]


def powers(angles: Array, count: int) -> Array:
    """exp(i j angle) for j below `count`, on a new last axis, by doubling."""
    table = np.empty((count, *angles.shape), dtype=complex)
    table[0] = 1
    done = 1
    while done < count:
        more = min(done, count - done)
        np.multiply(table[:more], np.exp(1j * done * angles), out=table[done : done + more])
        done += more
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))
