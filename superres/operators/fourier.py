"""Fourier coefficients on the torus."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from lasserre.common import Array, as_count, as_points
from lasserre.sliding import Torus

from .base import CHUNK, Equivalent, Frame, Kind, Operator, inconsistent
from .circle import CircleField, DirectFrame, GriddedFrame
from .plane import PlaneField, PlaneFrame
from .stencils import OVERSAMPLING

MAX_GRID = 1 << 27  # Points of the oversampled grid: 2 GB for each copy of it.
DIRECT_ENTRIES = 5000  # Up to this many exponentials, a table of them beats two FFTs.
ASYMMETRY = 1e-6  # Coefficients that differ by more from their mirror images are not rounding.


class Fourier(Operator):
    """y_k = sum of a_j exp(-2 pi i k . t_j), for k from -fc to fc on each axis and t in [0, 1).

    In two dimensions y is flat, in C order. `frequencies` lists the k. Weights are complex unless
    the estimator is told otherwise. `filter` and `observed` are those of `Operator`.

    >>> Fourier(1)([0.25], [2.0]).round(12) + 0
    array([0.+2.j, 2.+0.j, 0.-2.j])
    """

    is_complex = True

    def __init__(self, fc: int, dim: int = 1, *, filter: Any = None, observed: Any = None) -> None:
        self.fc = as_count(fc, "fc")
        if as_count(dim, "dim") > 2:
            raise ValueError(f"dim must be 1 or 2, but is {dim}")
        samples = (OVERSAMPLING * (2 * self.fc + 1)) ** int(dim)
        if samples > MAX_GRID:
            raise ValueError(
                f"fc = {fc} needs a grid of {samples:,} points, over the limit of {MAX_GRID:,}. "
                "Keep fewer frequencies."
            )
        super().__init__((2 * self.fc + 1) ** int(dim), int(dim), filter, observed)
        self.length = fft.next_fast_len(OVERSAMPLING * (2 * self.fc + 1))
        self.bandwidth = 2 * np.pi * self.fc

    @property
    def frequencies(self) -> Array:
        """The integer k of each observation, (size, dim)."""
        return np.indices((2 * self.fc + 1,) * self.dim).reshape(self.dim, -1).T - self.fc

    @property
    def batch(self) -> int:
        return CHUNK // 64 if self.dim == 1 else max(CHUNK // (12 * self.fc), 1)

    @cached_property
    def rates(self) -> Array:
        """(2 pi i k)^q for q = 0, 1, 2, along one axis."""
        rate = 2j * np.pi * np.arange(-self.fc, self.fc + 1)
        return np.stack([np.ones_like(rate), rate, rate * rate], axis=1)

    @cached_property
    def kernel(self) -> CircleField:
        return CircleField(self, np.abs(self.gain) ** 2)

    @cached_property
    def separated_power(self) -> Array:
        """The squared gain in two dimensions as a sum of outer products, (rank, 2, 2 fc + 1)."""
        side = 2 * self.fc + 1
        if self.is_plain:
            return np.ones((1, 2, side))
        left, sizes, right = np.linalg.svd(np.abs(self.gain.reshape(side, side)) ** 2)
        return np.stack([left.T * sizes[:, None], right], axis=1)[sizes > 1e-14 * sizes[0]]

    def _spread(self, centred: bool) -> Array:
        """The second moments of 2 pi k weighted by the squared gain."""
        if self.is_plain:
            return np.eye(self.dim) * (2 * np.pi) ** 2 * self.fc * (self.fc + 1) / 3
        rates, share = 2 * np.pi * self.frequencies, np.abs(self.gain) ** 2 / self.energy
        rates = rates - centred * (share @ rates)
        return (rates.T * share) @ rates

    @cached_property
    def space(self) -> Torus:
        return Torus(1 / max(np.sqrt(3 * self._spread(False).max()), 2 * np.pi))

    def curvatures(self, kind: Kind) -> Array:
        spread = self._spread(kind == "complex")
        volumes = [1.0, np.sqrt(spread.diagonal()).sum()]
        if self.dim == 2:
            volumes.append(np.sqrt(abs(np.linalg.det(spread))))
        if kind == "complex":
            return 2 * np.pi * np.array([0, *volumes])
        return np.array(volumes) * (2 if kind == "signed" else 1)

    def frame(self, places: Array) -> Frame:
        if self.dim == 2:
            return PlaneFrame(self, places)
        direct = max(len(places), 1) * self.size <= DIRECT_ENTRIES
        return (DirectFrame if direct else GriddedFrame)(self, places)

    def field(self, coefficients: Array) -> CircleField | PlaneField:
        scaled = coefficients if self.is_plain else coefficients * self.gain.conj()
        return (CircleField if self.dim == 1 else PlaneField)(self, scaled)

    def checked(self, points: Any) -> Array:
        return as_points(points, self.dim) % 1.0 % 1.0

    def constant(self) -> Array | None:
        middle = self.size // 2
        if not self.gain[middle]:
            return None
        return (np.arange(self.size) == middle) / np.conj(self.gain[middle] + 0j)

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        op, y, precision = super().equivalent(y, kind, error)
        both = op.observed & op.observed[::-1]
        if kind != "complex" and (abs(y - y[::-1].conj()) > ASYMMETRY * abs(y).max())[both].any():
            raise inconsistent("with real weights, y at -k is the conjugate of y at k")
        return Equivalent(op, y, precision)

    def _summary(self) -> dict[str, Any]:
        return {"fc": self.fc, "dim": self.dim, **super()._summary()}
