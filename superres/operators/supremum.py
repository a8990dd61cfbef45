"""A proven bound on the height of a band-limited function, from Bernstein's inequality.

If f is real, of bandwidth w along geodesics, and within A of a constant, then |f''| <= A w^2. So a
sample at distance d from the maximiser is at least max f - A (w d)^2 / 2. Cells whose samples are
lower cannot hold the maximiser; the others are subdivided.

Here f is Re P for nonnegative measures, and otherwise the square of the height, which unlike the
height is band-limited. Then a sample is also at least max f times cos^2(w d), for P's own w.
That holds for snapshots too: project the vector P on its direction at the maximiser.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from lasserre.common import Array

from .duals import Jet, Kind
from .quadratics import box_maxima
from .stencils import GRID_LOSS

MAX_CELLS = 1 << 18  # Beyond the grid's own share. Only a ridge needs more; the bound stays valid.
MODEL_PHASE = 0.3  # On a surface, smaller cells are also bounded by a quadratic model.
BATCH = 1 << 13
MAX_WITNESSES = 4000


class GridGeometry:
    """How a grid lies on its domain. Cells have centres and half-widths in units of its step."""

    shape: tuple[int, ...]
    branches: int  # Children of a cell along each axis.

    def locate(self, cells: Array) -> Array:
        """The places with these grid coordinates."""
        raise NotImplementedError

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        """The bandwidth times the most that a point can be from the centre of its cell.

        It holds for any cell of half-widths `halves` in the box of half-widths `within` at `cells`.
        """
        raise NotImplementedError

    def splits(self, cells: Array, halves: Array) -> Array | bool:
        """Which axes of each cell are worth subdividing."""
        return True


class GriddedHeights(Protocol):
    """What the search reads of a function. `GridDual` explains each method."""

    geometry: GridGeometry

    def grid_heights(self, kind: Kind) -> Array: ...

    def patch_heights(self, ticks: Array, kind: Kind) -> Array: ...

    def cell_jets(self, cells: Array, kind: Kind) -> Jet: ...


class BernsteinSearch:
    """Branch and bound over the cells of a grid."""

    def __init__(self, function: GriddedHeights, kind: Kind, tol: float, rounding: float) -> None:
        self._function = function
        self._geometry = function.geometry
        self._kind = kind
        self._tol = tol
        self._power = 1 if kind == "positive" else 2
        grid = function.grid_heights(kind)
        if self._power == 2:
            grid *= grid
        self._best = float(grid.max())
        self._budget = MAX_CELLS + grid.size // 8
        # By this factor, at most, f exceeds its samples on the grid.
        self._excess = np.cos(self._power * np.arccos(GRID_LOSS)) ** -grid.ndim
        self._swing = (self._best - grid.min()) / 2 * self._excess
        self._noise = rounding * max(abs(self._best), self._swing)
        self._found: list[Array] = []
        ridges = self._ridges(grid)
        alive = grid >= self._least(grid.ndim * np.arccos(GRID_LOSS))
        for axis in np.flatnonzero(ridges):  # One line of cells stands for all.
            np.moveaxis(alive, axis, 0)[1:] = False
        index = np.unravel_index(np.flatnonzero(alive), grid.shape)
        self._cells = np.column_stack(index).astype(float)
        self._samples = grid[index]
        self._halves = np.tile(np.where(ridges, 0, 0.5), (len(self._cells), 1))

    def _ridges(self, grid: Array) -> Array:
        """The axes along which f is constant. What it varies by counts as noise."""
        ridges = np.zeros(grid.ndim, dtype=bool)
        allowed = 2 * self._tol * self._best
        for axis in range(2 * (grid.ndim == 2)):
            lines = np.moveaxis(grid, axis, 0)
            if np.abs(lines[1] - lines[0]).max() <= allowed:
                ripple = np.abs(lines - lines[0]).max() * self._excess
                ridges[axis] = ripple <= allowed
                self._noise += 2 * ripple * ridges[axis]
        return ridges

    def _drops(self, phases: Array | float) -> Array | float:
        return (self._swing + self._noise) * (self._power * phases) ** 2 / 2 + self._noise

    def _least(self, phase: float) -> float:
        """A cell of this size whose sample is lower cannot hold the maximiser."""
        least = self._best - self._drops(phase)
        if self._power == 2:
            least = max(least, (self._best - self._noise) * np.cos(phase) ** 2 - self._noise)
        return float(least)

    def bound(self, level: float) -> float:
        """Within a relative `tol` of the supremum, unless that clearly exceeds `level`."""
        level = level**self._power
        while True:
            phases = self._geometry.phases(self._cells, self._halves, self._halves)
            bounds = self._samples + self._drops(phases)
            if self._power == 2:
                bounds = np.minimum(bounds, (self._samples + self._noise) / np.cos(phases) ** 2)
            tops = self._cells, self._samples
            if self._cells.shape[1] == 2 and phases.max(initial=0) < MODEL_PHASE:
                bounds, tops = self._by_models(bounds)
            bound = float(bounds.max(initial=self._best))
            if self._power == 2:
                self._swing = min(self._swing, bound / 2)
            if self._best > level * (1 + self._tol):
                self._note(*tops)
            enough = self._power * self._tol * abs(self._best if self._best > 0 else level)
            if bound - self._best <= max(enough, (self._best - level) / 20) + self._noise:
                break
            alive = np.flatnonzero(bounds >= self._best)
            # Along a ridge that is known to be too high, a tight bound is not worth its price.
            failed = len(alive) > BATCH and bound - self._best < 100 * (
                self._best - level * (1 + 20 * self._tol)
            )
            if failed or len(alive) > self._budget:
                break
            parts = [self._children(alive[i : i + BATCH]) for i in range(0, len(alive), BATCH)]
            joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))
            self._cells, self._halves, self._samples = joined
        return max(bound, 0.0) ** (1 / self._power)

    def _children(self, parents: Array) -> tuple[Array, Array, Array]:
        """Those that may hold the maximiser. The number of branches is odd, so centres recur."""
        cells = self._cells[parents]
        halves = self._halves[parents]
        count = self._geometry.branches
        axes = cells.shape[1]
        split = self._geometry.splits(cells, halves) & (halves > 0)
        smaller = np.where(split, halves / count, halves)
        ticks = cells[..., None] + (smaller * split)[..., None] * np.arange(1 - count, count, 2)
        samples = self._function.patch_heights(ticks, self._kind) ** self._power
        self._best = max(self._best, float(samples.max()))
        widest = self._geometry.phases(cells, smaller, halves).max()
        parent, *picks = np.nonzero(samples >= self._least(widest))
        index = np.column_stack(picks)
        centres = ticks[parent[:, None], np.arange(axes), index]
        new = (split[parent] | (index == 0)).all(axis=1)  # An axis that is not split repeats.
        return centres[new], smaller[parent[new]], samples[parent, *picks][new]

    def _by_models(self, bounds: Array) -> tuple[Array, tuple[Array, Array]]:
        """Sharper bounds from Taylor's quadratic, since also |f'''| <= A w^3, and its peaks."""
        jets = self._function.cell_jets(self._cells, self._kind)
        steps, highs = box_maxima(jets, -self._halves, self._halves)
        phases = self._power * 2 * np.arccos(GRID_LOSS) * self._halves.sum(axis=1)
        rest = (self._swing + self._noise) * phases**3 / 6
        lows = highs - rest
        self._best = float(lows.max(initial=self._best))
        tops = (
            self._cells + steps * (lows > self._samples)[:, None],
            np.maximum(lows, self._samples),
        )
        return np.minimum(bounds, lows + 2 * rest + self._noise), tops

    def _note(self, cells: Array, samples: Array) -> None:
        top = np.argsort(-samples)[:MAX_WITNESSES]
        self._found.append(np.column_stack([cells[top], samples[top]]))

    def witnesses(self, level: float) -> tuple[Array, Array]:
        """Grid coordinates where f is well above the level, one per cell of the grid, and f."""
        found = np.vstack(self._found or [np.empty((0, self._cells.shape[1] + 1))])
        if len(found):
            found = found[found[:, -1] > (3 * level**self._power + self._best) / 4]
            found = found[np.argsort(-found[:, -1], kind="stable")]
            found = found[np.unique(np.rint(found[:, :-1]), axis=0, return_index=True)[1]]
        return found[:, :-1], found[:, -1]
