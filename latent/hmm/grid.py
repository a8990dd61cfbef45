"""The cells in which observations are counted, and the geometry of a density on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lasserre.common import Array

from .recursions import locate, total_at

TAIL_POWER = 4  # Beyond the data a density falls like this power: positive, with a finite mean.


@dataclass(frozen=True)
class Grid:
    """A product of cells, in the coordinates `(y - origin) @ frame`.

    Unless `bounded`, the first and last cell of each axis reach to infinity, and their nominal
    width is the scale of their tail. Each axis has one more symbol than cells, for "missing".
    """

    edges: tuple[Array, ...]
    bounded: bool
    origin: Array | float = 0.0
    frame: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    def coordinates(self, y: Array) -> Array:
        return y if self.frame is None else (y - self.origin) @ self.frame

    def observations(self, coordinates: Array) -> Array:
        if self.frame is None:
            return coordinates
        return coordinates @ np.linalg.inv(self.frame) + self.origin

    def cells(self, y: Array) -> list[Array]:
        """The cell of each observation, along each axis."""
        columns = self.coordinates(y).T
        return [
            locate(np.require(c, requirements=["C", "W"]), e) for c, e in zip(columns, self.edges)
        ]

    def symbols(self, cells: list[Array]) -> Array:
        """One index per observation, into the flattened table with its "missing" entries."""
        return cells[0] if len(cells) == 1 else cells[0] * np.int32(self.shape[1] + 1) + cells[1]

    def outside(self, y: Array) -> Array:
        """Which observations lie beyond a bounded grid."""
        if not self.bounded:
            return np.zeros(len(y), dtype=bool)
        low, high = np.array([edges[[0, -1]] for edges in self.edges]).T
        return ((y < low) | (y > high)).any(axis=1)

    def log_spread(self, y: Array, cells: list[Array]) -> Array:
        """The log-density of each observation, given its cell."""
        logs = self._log_heights().take(self.symbols(cells))
        for far, fall in self._tails(y, cells):
            logs[far] -= fall
        return logs

    def total_log_spread(self, y: Array, cells: list[Array]) -> float:
        """The sum of `log_spread`, without its array."""
        total = total_at(self._log_heights(), self.symbols(cells))
        return float(total - sum(fall.sum() for _, fall in self._tails(y, cells)))

    def _log_heights(self) -> Array:
        """By symbol: minus the log-volume of the cell, along the axes that were observed."""
        axes = [np.append(-np.log(np.diff(edges)), 0) for edges in self.edges]
        if self.frame is not None:
            axes[0][:-1] += np.linalg.slogdet(self.frame)[1]
        return reduce(np.add.outer, axes).ravel()

    def _tails(self, y: Array, cells: list[Array]) -> Iterator[tuple[Array, Array]]:
        """The observations in each unbounded cell, and how far the log-density has fallen there."""
        for axis, (cell, edges) in enumerate(zip(cells, () if self.bounded else self.edges)):
            for tail, inner in ((0, edges[1]), (len(edges) - 2, edges[-2])):
                far = np.flatnonzero(cell == tail)
                scale = (TAIL_POWER - 1) * (edges[tail + 1] - edges[tail])
                distance = np.abs(self.coordinates(y[far])[:, axis] - inner)
                yield far, TAIL_POWER * (np.log(scale + distance) - np.log(scale))

    def centres(self) -> Array:
        """The mean of each cell, in the user's units: `(cells, d)`."""
        axes = []
        for edges in self.edges:
            centres = edges[:-1] / 2 + edges[1:] / 2
            if not self.bounded:
                reach = (TAIL_POWER - 1) / (TAIL_POWER - 2)
                centres[[0, -1]] = edges[[1, -2]] + reach * (edges[[0, -1]] - edges[[1, -2]])
            axes.append(centres)
        mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return self.observations(mesh.reshape(-1, len(axes)))

    def draw(self, flat_cells: Array, rng: np.random.Generator) -> Array:
        """One point in each of the given cells."""
        columns = []
        for cell, edges in zip(np.unravel_index(flat_cells, self.shape), self.edges):
            widths = np.diff(edges)
            uniform = rng.random(len(cell))
            column = edges[cell] + uniform * widths[cell]
            if not self.bounded:
                for tail, inner, sign in ((0, edges[1], -1), (len(widths) - 1, edges[-2], 1)):
                    far = cell == tail
                    excess = (1 - uniform[far]) ** (-1 / (TAIL_POWER - 1)) - 1
                    column[far] = inner + sign * (TAIL_POWER - 1) * widths[tail] * excess
            columns.append(column)
        return self.observations(np.column_stack(columns))
