"""From observations to symbols: one pass over the data, after which only counts are needed."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from lasserre.common import Array

from .cells import cut, quantiles
from .grid import Grid
from .marginal import smooth_line, smooth_plane

RESOLUTION = {1: 256, 2: 40}  # Cells across the bulk of each axis, by dimension.
BOUNDED_CELLS = {1: 768, 2: 96}
LEAST_COVERAGE = 0.1  # The share of a given support that the bulk of the data must span.
ALIGNED = 0.9  # Coordinates that move together more than this are turned by 45 degrees.
PROPORTIONAL = 1e-9  # Columns that differ by less, in units of their spread, are one column.
FAIR_SHARE = 1 / 12  # No single cell claims more of the unit interval for its mass.
USUAL_VARIATION = 20.0  # The total variation of the log-density of a large Gaussian sample.


@dataclass(frozen=True)
class Binned:
    """A sample on a grid.

    `symbols` index the flattened cells, and one past the last marks a missing observation.
    `positions` place the edges of each axis in [0, 1], where the bases live. `counts` and
    `marginal` are the raw and the smoothed law of one observation.
    """

    grid: Grid
    symbols: Array
    bounds: Array
    positions: tuple[Array, ...]
    counts: Array
    marginal: Array

    @property
    def volumes(self) -> Array:
        """The volume of each cell in the unit cube."""
        return reduce(np.kron, [np.diff(u) for u in self.positions])

    def excerpt(self, runs: int, length: int) -> "Binned":
        """Runs of consecutive observations spread over the sample, as separate sequences."""
        seen = np.flatnonzero(self.symbols < len(self.counts))
        firsts = seen[np.linspace(0, len(seen) - 1, runs, endpoint=False).astype(int)]
        times = np.unique(np.minimum(firsts[:, None] + np.arange(length), len(self.symbols) - 1))
        sequences = np.searchsorted(self.bounds, times, side="right")
        breaks = 1 + np.flatnonzero((np.diff(times) > 1) | (np.diff(sequences) > 0))
        symbols = self.symbols[times]
        counts = np.bincount(symbols, minlength=len(self.counts) + 1)[:-1].astype(float)
        bounds = np.concatenate([[0], breaks, [len(times)]])
        return replace(self, symbols=symbols, bounds=bounds, counts=counts)


def bin_sample(y: Array, bounds: Array, support: Array | None) -> Binned:
    """Choose a grid for the `(n, d)` observations, and count them in it."""
    dim = y.shape[1]
    missing = np.isnan(y).any(axis=1)
    seen = y[~missing] if missing.any() else y
    if len(seen) < 3:
        raise ValueError(f"y has {len(seen)} complete observation(s), too few for any fit")
    origin, frame = _frame(seen) if support is None else (0.0, None)
    edges = []
    margins = []
    positions = []
    for axis, column in enumerate(Grid((), False, origin, frame).coordinates(seen).T):
        values = np.sort(column)
        if support is None:
            inner = cut(values, RESOLUTION[dim])
        else:
            inner = _even_cut(values, support[axis], BOUNDED_CELLS[dim])
        counts = np.diff(np.searchsorted(values, inner[1:-1]), prepend=0, append=len(values))
        if support is None:
            # The two extremes set the edges: they stand for the tails.
            counts[np.flatnonzero(counts)[[0, -1]]] -= 1
        margin = smooth_line(counts, inner)
        if support is None:
            inner, margin = _with_tails(inner, margin, len(values))
            positions.append(_positions(inner, margin, len(values)))
        else:
            positions.append(np.linspace(0, 1, len(inner)))
        edges.append(inner)
        margins.append(margin)
    grid = Grid(tuple(edges), support is not None, origin, frame)
    cells = grid.cells(y)
    size = int(np.prod(grid.shape))
    symbols = cells[0] if dim == 1 else cells[0] * np.int32(grid.shape[1]) + cells[1]
    symbols[missing] = size
    counts = np.bincount(symbols, minlength=size + 1)[:size].astype(float)
    marginal = margins[0] if dim == 1 else smooth_plane(counts.reshape(grid.shape), *margins)
    return Binned(grid, symbols, bounds, tuple(positions), counts, marginal.ravel())


def _even_cut(values: Array, limits: Array, cells: int) -> Array:
    if np.ptp(quantiles(values, [0.01, 0.99])) < LEAST_COVERAGE * np.ptp(limits):
        raise ValueError(
            "y is constant or fills a tiny part of support, so an even basis cannot resolve it; "
            "leave support as None"
        )
    return np.linspace(limits[0], limits[1], cells + 1)


def _frame(y: Array) -> tuple[Array | float, Array | None]:
    """Sum and difference of two coordinates that move together; a grid cannot follow a ridge."""
    if y.shape[1] == 1:
        return 0.0, None
    steps = np.diff(y, axis=0)[:: 1 + len(y) // 20_000]
    scales = np.array([quantiles(np.sort(np.abs(column)), [0.6])[0] for column in steps.T])
    if not scales.all():
        return 0.0, None
    frame = np.array([[1, 1], [1, -1]]) / scales[:, None]
    spreads = np.median(np.abs(steps @ frame), axis=0) ** 2
    if abs(spreads[0] - spreads[1]) <= ALIGNED * spreads.sum():
        return 0.0, None
    if spreads.min() < PROPORTIONAL**2 * spreads.max():
        raise ValueError("the two columns of y are proportional, up to a shift: fit one of them")
    return np.median(y, axis=0), frame


def _with_tails(edges: Array, margin: Array, count: int) -> tuple[Array, Array]:
    """Add a cell at each end, for observations more extreme than any so far."""
    mass = 1 / count
    widths = np.diff(edges)[[0, -1]]
    # The density is continuous at the junction, unless that would make the tail very long.
    scales = np.minimum(mass * widths / margin[[0, -1]], (edges[-1] - edges[0]) / 20)
    scales = np.maximum(scales, 4 * np.spacing(np.abs(edges[[0, -1]])))
    margin = np.concatenate([[mass], margin, [mass]])
    edges = np.concatenate([[edges[0] - scales[0]], edges, [edges[-1] + scales[1]]])
    return edges, margin / margin.sum()


def _positions(edges: Array, margin: Array, count: int) -> Array:
    """Share out the unit interval by mass and by the change in log-density.

    Mass alone would squeeze into a point the gaps between clusters, rare states and outliers,
    which are where the states differ most.
    """
    # Below a fraction of an observation per cell, the fall of the density is not measured.
    levels = np.log(margin[1:-1] + 0.2 / count) - np.log(np.diff(edges)[1:-1])
    change = np.convolve(np.abs(np.diff(levels)), [0, 0.5, 0.5, 0])
    mass = np.minimum(margin, FAIR_SHARE)
    shares = mass / mass.sum() + change / max(change.sum(), USUAL_VARIATION)
    return np.concatenate([[0], shares.cumsum()]) / shares.sum()
