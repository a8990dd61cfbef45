"""Trigonometric polynomials of one variable. Stencils on an FFT evaluate them; the transpose sums
spikes into coefficients."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import fft

from lasserre.common import Array

from .base import CHUNK
from .dictionaries import ALL, Dictionary, Subset
from .duals import Jet, Kind, heights
from .grids import GridDual
from .stencils import NODES, offset_powers, stencils, taylor_table
from .torus import TorusOperator

ON_CIRCLE = 1e-4  # Roots this near the unit circle lie on it.
CONSTANT = 1e-6  # A dual polynomial that varies less says nothing about the support.


def _combine(weights: Array, samples: Array) -> Array:
    """Real weights (k, q, nodes) times complex samples (k, nodes)."""
    return (weights @ samples.view(float).reshape(*samples.shape, 2)).view(complex)[..., 0]


class CircleDual(GridDual):
    """P(t) = sum of c_k exp(2 pi i k t), where c includes the gain."""

    op: TorusOperator

    def __init__(self, op: TorusOperator, coefficients: Array) -> None:
        self.op = op
        self.geometry = op.geometry
        self.coefficients = coefficients

    @cached_property
    def grid(self) -> Array:
        fc = self.op.fc
        padded = np.zeros(self.op.length, dtype=complex)
        padded[: fc + 1] = self.coefficients[fc:]
        padded[len(padded) - fc :] = self.coefficients[:fc]
        return fft.ifft(padded, norm="forward", overwrite_x=True)

    def __call__(self, points: Array) -> Array:
        return self.derivatives(points[:, 0], 1)[:, 0]

    def derivatives(self, places: Array, orders: int) -> Array:
        """The value and the next `orders - 1` derivatives, (k, orders)."""
        result = np.empty((len(places), orders), dtype=complex)
        step = CHUNK // 1024
        for start in range(0, len(places), step):
            index, weights = stencils(places[start : start + step], self.op.length, orders)
            result[start : start + step] = _combine(weights, self.grid[index])
        return result

    def grid_heights(self, kind: Kind, rows: slice = ALL) -> Array:
        return heights(self.grid[rows], kind)

    def node_heights(self, index: Array, kind: Kind) -> Array:
        return heights(self.grid[index[..., 0] % self.op.length], kind)

    def patch_heights(self, ticks: Array, kind: Kind) -> Array:
        nearest = np.rint(ticks[:, 0, ticks.shape[2] // 2, None])
        local = self.grid[(nearest.astype(int) + NODES) % self.op.length] @ taylor_table()[0]
        return heights(_combine(offset_powers(ticks[:, 0] - nearest), local), kind)

    def critical_points(self, kind: Kind) -> Array:
        terms = self.coefficients
        mirror = terms[::-1].conj()
        terms = np.convolve(terms, mirror) if kind == "complex" else (terms + mirror) / 2
        slopes = terms * (np.arange(len(terms)) - len(terms) // 2)
        if np.abs(slopes).sum() < CONSTANT * self.op.fc:
            return np.empty((0, 1))
        roots: Array = np.roots(slopes[::-1])
        angles = np.angle(roots[abs(abs(roots) - 1) < ON_CIRCLE])
        return angles[:, None] / (2 * np.pi) % 1.0 % 1.0


class DirectDictionary(Dictionary[CircleDual]):
    """A table of the exponentials themselves, for few places and low frequencies."""

    def __init__(self, op: TorusOperator, places: Array) -> None:
        self._op = op
        half = np.exp(places * op.rates[op.fc :, 1])
        self._waves = np.concatenate([half[:, :0:-1].conj(), half], axis=1)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        total = weights.conj() @ self._waves
        if slopes is not None:
            total += slopes[:, 0].conj() @ self._waves * self._op.rates[:, 1]
        return total.conj() * self._op.gain

    def jet(self, function: CircleDual) -> Jet:
        jet = self._waves @ (self._op.rates * function.coefficients[:, None])
        return jet[:, 0], jet[:, 1:2], jet[:, 2:, None]

    @property
    def rows(self) -> Array:
        return self._waves[:, None].conj() * (self._op.rates.T[:2].conj() * self._op.gain)


class GriddedDictionary(Dictionary[CircleDual]):
    """Stencils on the oversampled grid, and Gram matrices from the kernel."""

    def __init__(self, op: TorusOperator, places: Array, kernel: CircleDual) -> None:
        """`kernel` is K(t), the sum of |gain_k|^2 exp(2 pi i k t)."""
        self._op = op
        self._places = places[:, 0]
        self._kernel = kernel
        self._index, self._weights = stencils(self._places, op.length, 3)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        spread = weights[:, None] * self._weights[:, 0]
        if slopes is not None:
            spread = spread + slopes * self._weights[:, 1]
        op = self._op
        grid = np.zeros(op.length, dtype=complex)
        np.add.at(grid, self._index.ravel(), spread.astype(complex).ravel())
        grid = fft.fft(grid, overwrite_x=True)
        total = np.concatenate([grid[op.length - op.fc :], grid[: op.fc + 1]])
        return total if op.is_plain else total * op.gain

    def jet(self, function: CircleDual) -> Jet:
        jet = _combine(self._weights, function.grid[self._index])
        return jet[:, 0], jet[:, 1:2], jet[:, 2:, None]

    def gram(self, group: Subset) -> Array:
        places = self._places[group]
        kernel = (self._dirichlet if self._op.is_plain else self._tabulated)(places)
        gram = np.empty((len(places), 2, len(places), 2), dtype=kernel[0].dtype)
        gram[:, 0, :, 0] = kernel[0]
        gram[:, 1, :, 0] = kernel[1]
        gram[:, 0, :, 1] = -kernel[1]
        gram[:, 1, :, 1] = -kernel[2]
        return gram

    def _tabulated(self, places: Array) -> Array:
        """K(t_i - t_j) and two derivatives."""
        rows, columns = np.triu_indices(len(places))
        upper = self._kernel.derivatives(places[rows] - places[columns], 3).T
        kernel = np.empty((3, len(places), len(places)), dtype=complex)
        kernel[:, columns, rows] = upper.conj() * [[1], [-1], [1]]
        kernel[:, rows, columns] = upper
        return kernel

    def _dirichlet(self, places: Array) -> list[Array]:
        """The same for K(t) = sin(n pi t) / sin(pi t)."""
        n = self._op.size
        slow = np.exp(1j * np.pi * places)
        fast = np.exp(1j * np.pi * (n * places % 2))
        slow = slow[:, None] * slow.conj()
        fast = fast[:, None] * fast.conj()
        close = np.abs(slow.imag) < 0.5 / n  # There the closed form cancels.
        inverse = 1 / np.where(close, 1.0, slow.imag)
        value = fast.imag * inverse
        cotangent = slow.real * inverse
        first = np.pi * (n * fast.real * inverse - value * cotangent)
        kernel = [value, first, np.pi**2 * (1 - n * n) * value - 2 * np.pi * first * cotangent]
        if np.count_nonzero(close) > len(places):
            rows, columns = np.nonzero(close)
            exact = self._kernel.derivatives(places[rows] - places[columns], 3).real.T
        else:
            exact = np.array([n, 0, -(np.pi**2) * n * (n * n - 1) / 3])
        for part, entries in zip(kernel, exact):
            part[close] = entries
        return kernel
