"""Fitted emission densities: constant on each cell of a fine grid, with polynomial tails."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lasserre.common import Array

from .grid import Grid
from .recursions import locate

FENCE = 5.0  # Beyond this many central ranges from the median, a value is an outlier.


@dataclass(frozen=True)
class Emissions:
    """The probability of each flattened cell under each state: `(cells, states)`."""

    grid: Grid
    probabilities: Array

    @cached_property
    def table(self) -> Array:
        """The same by symbol. Where a coordinate is missing, it is summed over."""
        table = self.probabilities.reshape(*self.grid.shape, -1)
        for axis in range(len(self.grid.shape)):
            table = np.concatenate([table, table.sum(axis=axis, keepdims=True)], axis=axis)
        return np.ascontiguousarray(table.reshape(-1, table.shape[-1]))

    def density(self, y: Array) -> Array:
        cells = self.grid.cells(y)
        spread = np.exp(self.grid.log_spread(y, cells))
        spread[self.grid.outside(y)] = 0
        return self.table.take(self.grid.symbols(cells), axis=0) * spread[:, None]

    def means(self) -> Array:
        return self.probabilities.T @ self.grid.centres()

    def quantiles(self, levels: list[float], axis: int = 0) -> Array:
        """Quantiles of one coordinate under each state, to within a cell: `(states, levels)`."""
        values = self.grid.centres()[:, axis]
        order = np.argsort(values)
        below = self.probabilities[order].cumsum(axis=0)
        return np.array([values[order][np.searchsorted(cdf[:-1], levels)] for cdf in below.T])

    def order(self) -> Array:
        """The states by the mean of the first coordinate, with gross outliers pulled in."""
        values = self.grid.centres()[:, 0]
        central = self.quantiles([0.1, 0.9])
        low = central.min()
        high = central.max()
        reach = FENCE * (high - low) or np.ptp(values)
        inside = values.clip(low - reach, high + reach)
        return np.argsort((inside - low) @ self.probabilities, kind="stable")

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        cells = np.empty(len(states), dtype=int)
        for state, law in enumerate(self.probabilities.T):
            here = states == state
            cells[here] = locate(rng.random(here.sum()), np.append(0, law.cumsum()))
        return self.grid.draw(cells, rng)
