"""What the circle and the plane share: the frequencies, and the oversampled grid."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array

from .base import Operator
from .supremum import GridGeometry


class TorusGrid(GridGeometry):
    """`length` equal steps along each axis of the torus."""

    def __init__(self, length: int, bandwidth: float, dim: int) -> None:
        self.branches = 25 if dim == 1 else 3
        self.shape = (length,) * dim
        self._length = length
        self._step_phase = bandwidth / length

    def locate(self, cells: Array) -> Array:
        return cells / self._length % 1.0 % 1.0

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        return halves.sum(axis=1) * self._step_phase


class TorusOperator(Operator):
    """Frequencies from -fc to fc on each axis, and a grid with `length` points on each."""

    is_complex = True
    fc: int
    length: int

    @cached_property
    def rates(self) -> Array:
        """(2 pi i k)^q for q = 0, 1, 2, along one axis."""
        rate = 2j * np.pi * np.arange(-self.fc, self.fc + 1)
        return np.stack([np.ones_like(rate), rate, rate * rate], axis=1)

    @cached_property
    def geometry(self) -> TorusGrid:
        return TorusGrid(self.length, self.bandwidth, self.dim)

    @cached_property
    def separated_power(self) -> Array:
        """The squared gain in two dimensions as a sum of outer products, (rank, 2, 2 fc + 1)."""
        side = 2 * self.fc + 1
        if self.is_plain:
            return np.ones((1, 2, side))
        left, sizes, right = np.linalg.svd(np.abs(self.gain.reshape(side, side)) ** 2)
        return np.stack([left.T * sizes[:, None], right], axis=1)[sizes > 1e-14 * sizes[0]]
