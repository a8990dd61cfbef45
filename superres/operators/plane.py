"""Trigonometric polynomials of two variables. Every sum factors into matrix products."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import fft

from lasserre.common import Array

from .dictionaries import Dictionary, Subset
from .duals import Jet
from .grids import MARGIN, SurfaceDual, powers, surface_jet
from .torus import TorusOperator


def _waves(places: Array, fc: int) -> Array:
    """exp(2 pi i k t) for k from -fc to fc, on a new last axis."""
    half = powers(2 * np.pi * places, fc + 1)
    return np.concatenate([half[..., :0:-1].conj(), half], axis=-1)


class PlaneDual(SurfaceDual):
    """P(t) = sum of c_k exp(2 pi i k . t), where c includes the gain."""

    op: TorusOperator

    def __init__(self, op: TorusOperator, coefficients: Array) -> None:
        self.op = op
        self.geometry = op.geometry
        self.coefficients = coefficients.reshape(2 * op.fc + 1, -1)

    @cached_property
    def padded(self) -> Array:
        fc = self.op.fc
        grid = self.coefficients
        for _ in range(2):
            spectrum = np.zeros((grid.shape[1], self.op.length), dtype=complex)
            spectrum[:, np.arange(-fc, fc + 1)] = grid.T
            grid = fft.ifft(spectrum, norm="forward", overwrite_x=True)
        return np.pad(grid, MARGIN, "wrap")

    def __call__(self, points: Array) -> Array:
        return self.at_cells(points % 1.0 * self.op.length)


class PlaneDictionary(Dictionary[PlaneDual]):
    """The exponentials of each axis, with two derivatives: (2, 3, k, 2 fc + 1)."""

    def __init__(self, op: TorusOperator, places: Array) -> None:
        self._op = op
        self._waves = _waves(places.T, op.fc)[:, None] * op.rates.T[:, None]

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        first, second = self._waves
        left = weights.conj()[:, None] * first[0]
        if slopes is None:
            total = left.T @ second[0]
        else:
            total = (left + slopes[:, :1].conj() * first[1]).T @ second[0]
            total += (slopes[:, 1:].conj() * first[0]).T @ second[1]
        return total.conj().ravel() * self._op.gain

    def jet(self, function: PlaneDual) -> Jet:
        first, second = self._waves
        lines = (first @ function.coefficients).swapaxes(0, 1)
        return surface_jet(lines @ second.transpose(1, 2, 0))

    def gram(self, group: Subset) -> Array:
        rows = self._waves[:, :2, group].swapaxes(1, 2)
        count = rows.shape[1]
        rows = rows.reshape(2, 2 * count, -1)
        adjoint = rows.conj().swapaxes(1, 2)
        orders = ((0, 0), (1, 0), (0, 1))
        gram = np.zeros((3, 3, count, count), dtype=complex)
        for factors in self._op.separated_power:
            first, second = ((rows * factors[:, None]) @ adjoint).reshape(2, count, 2, count, 2)
            for i, (a, b) in enumerate(orders):
                for j, (c, d) in enumerate(orders):
                    gram[i, j] += first[:, a, :, c] * second[:, b, :, d]
        return gram.transpose(2, 0, 3, 1)
