"""Trigonometric polynomials of two variables. Every sum factors into matrix products."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

from lasserre.common import Array

from .base import Frame, Jet
from .grids import SurfaceField, powers

if TYPE_CHECKING:
    from .fourier import Fourier


def _waves(places: Array, fc: int) -> Array:
    """exp(2 pi i k t) for k from -fc to fc, on a new last axis."""
    half = powers(2 * np.pi * places, fc + 1)
    return np.concatenate([half[..., :0:-1].conj(), half], axis=-1)


class PlaneField(SurfaceField):
    """P(t) = sum of c_k exp(2 pi i k . t), where c includes the gain."""

    op: Fourier

    def __init__(self, op: Fourier, coefficients: Array) -> None:
        self.op, self.coefficients = op, coefficients.reshape(2 * op.fc + 1, -1)

    @cached_property
    def grid(self) -> Array:
        fc, grid = self.op.fc, self.coefficients
        for _ in range(2):
            padded = np.zeros((grid.shape[1], self.op.length), dtype=complex)
            padded[:, np.arange(-fc, fc + 1)] = grid.T
            grid = fft.ifft(padded, norm="forward", overwrite_x=True)
        return grid

    def __call__(self, points: Array) -> Array:
        return self.patches(points[..., None] * self.op.length)[:, 0, 0]

    def locate(self, cells: Array) -> Array:
        return cells / self.op.length % 1.0 % 1.0

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        return halves.sum(axis=1) * (self.op.bandwidth / self.op.length)


class PlaneFrame(Frame):
    """The exponentials of each axis, with two derivatives: (2, 3, k, 2 fc + 1)."""

    def __init__(self, op: Fourier, places: Array) -> None:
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

    def jet(self, field: PlaneField) -> Jet:
        first, second = self._waves
        # [k, a, b]: a derivatives along the first axis and b along the second.
        table = (first @ field.coefficients).swapaxes(0, 1) @ second.transpose(1, 2, 0)
        return (
            table[:, 0, 0],
            table[:, [1, 0], [0, 1]],
            table[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]],
        )

    def gram(self, group: Array | slice) -> Array:
        rows = self._waves[:, :2, group].swapaxes(1, 2)
        count = rows.shape[1]
        rows = rows.reshape(2, 2 * count, -1)
        adjoint, orders = rows.conj().swapaxes(1, 2), ((0, 0), (1, 0), (0, 1))
        gram = np.zeros((3, 3, count, count), dtype=complex)
        for factors in self._op.separated_power:
            first, second = ((rows * factors[:, None]) @ adjoint).reshape(2, count, 2, count, 2)
            for i, (a, b) in enumerate(orders):
                for j, (c, d) in enumerate(orders):
                    gram[i, j] += first[:, a, :, c] * second[:, b, :, d]
        return gram.transpose(2, 0, 3, 1)
