"""Fourier coefficients on the torus."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.linalg import lapack

from lasserre.common import Array, as_count
from lasserre.sliding import Torus

from .base import (
    CHUNK,
    NEAR_PHASE,
    Canvas,
    Equivalent,
    MeasureUnknowns,
    SeparationRule,
    inconsistent,
)
from .circle import CircleDual, DirectDictionary, GriddedDictionary
from .dictionaries import Dictionary
from .duals import Kind
from .grids import GridDual, JointGridDual
from .plane import PlaneDictionary, PlaneDual
from .stencils import OVERSAMPLING
from .toeplitz import differences, toeplitz_places
from .torus import TorusOperator

MAX_GRID = 1 << 27  # Points of the oversampled grid: 2 GB for each copy of it.
DIRECT_ENTRIES = 5000  # Up to this many exponentials, a table of them beats two FFTs.
ASYMMETRY = 1e-6  # Coefficients that differ by more from their mirror images are not rounding.
MAX_TOEPLITZ = 1100  # Toeplitz matrices with a longer side take seconds to decompose.
# By dimension: the separation times fc that suffices for any signs, and the least fc for which it
# is proved. The first is Fernandez-Granda's; the others are Candes and Fernandez-Granda's.
THEOREMS = {1: [(1.26, 1000), (2.0, 128)], 2: [(2.38, 512)]}


class Fourier(TorusOperator):
    """y_k = sum of a_j exp(-2 pi i k . t_j), for k from -fc to fc on each axis and t in [0, 1).

    In two dimensions y is flat, in C order. `frequencies` lists the k. Weights are complex unless
    the estimator is told otherwise. `filter` and `observed` are those of `Operator`.

    >>> Fourier(1)([0.25], [2.0]).round(12) + 0
    array([0.+2.j, 2.+0.j, 0.-2.j])
    """

    def __init__(
        self,
        fc: int,
        dim: int = 1,
        *,
        filter: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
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
    def kernel(self) -> CircleDual:
        return CircleDual(self, np.abs(self.gain) ** 2)

    def _spread(self, centred: bool) -> Array:
        """The second moments of 2 pi k weighted by the squared gain."""
        if self.is_plain:
            return np.eye(self.dim) * (2 * np.pi) ** 2 * self.fc * (self.fc + 1) / 3
        rates = 2 * np.pi * self.frequencies
        share = np.abs(self.gain) ** 2 / self.energy
        rates = rates - centred * (share @ rates)
        return (rates.T * share) @ rates

    @cached_property
    def space(self) -> Torus:
        return Torus(1 / max(np.sqrt(3 * self._spread(False).max()), 2 * np.pi))

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        spread = self._spread(kind == "complex")
        volumes = (1.0, float(np.sqrt(spread.diagonal()).sum()))
        if self.dim == 2:
            return (*volumes, float(np.sqrt(abs(np.linalg.det(spread)))))
        return volumes

    def whole_dictionary(self, places: Array) -> Dictionary:
        if self.dim == 2:
            return PlaneDictionary(self, places)
        if max(len(places), 1) * self.size <= DIRECT_ENTRIES:
            return DirectDictionary(self, places)
        return GriddedDictionary(self, places, self.kernel)

    def joint_function(self, parts: Sequence[GridDual]) -> JointGridDual:
        return JointGridDual(parts)

    def dual_function(self, coefficients: Array) -> CircleDual | PlaneDual:
        scaled = coefficients if self.is_plain else coefficients * self.gain.conj()
        return (CircleDual if self.dim == 1 else PlaneDual)(self, scaled)

    def checked(self, points: ArrayLike) -> Array:
        return super().checked(points) % 1.0 % 1.0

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

    def nonnegative_support(self, y: Array, tol: float) -> Array | None:
        """Complete data fill the Toeplitz moment matrix, which gives the places if it is PSD."""
        if not self.is_plain or (self.fc + 1) ** self.dim > MAX_TOEPLITZ:
            return None
        mass = abs(y[self.size // 2])
        if np.abs(y - y[::-1].conj()).max() > tol * mass:
            return None
        matrix = y[differences(self.fc + 1, self.dim)]
        floor = 10 * self.rounding * mass * len(matrix) ** 0.5
        if lapack.zpotrf(matrix + (floor + tol * mass) * np.eye(len(matrix)))[1]:
            return None
        return toeplitz_places(matrix, self.dim, floor)[0]

    def always_recovers(self, count: int) -> bool:
        return self.dim == 1 and self.is_plain and count <= self.fc

    def separation_rule(self, kind: Kind) -> SeparationRule:
        theorems = THEOREMS[self.dim]
        proved = [least for least, fc in theorems if self.fc >= fc]
        if not self.gain.all() or (self.dim == 2 and kind == "complex"):
            proved = []
        return SeparationRule(self.fc, theorems[0][0], min(proved, default=np.inf))

    @property
    def near_radius(self) -> float:
        return NEAR_PHASE / (2 * np.pi * self.fc)

    def nearest(self, points: Array, among: Array, rank: int = 1) -> tuple[Array, Array]:
        from scipy.spatial import cKDTree

        distances, index = cKDTree(among, boxsize=1.0).query(points, [rank], p=np.inf)
        return distances[:, 0], index[:, 0]

    def relaxed_measures(self, kind: Kind, order: int | None) -> Iterable[MeasureUnknowns]:
        from .relaxed import toeplitz_measures

        return toeplitz_measures(self.frequencies, kind, order)

    def block_size(self, kind: Kind) -> float:
        return self.size if kind == "complex" else (self.fc + 1) ** self.dim

    def canvas(self) -> Canvas:
        count = 16 * self.fc if self.dim == 1 else 6 * self.fc
        return Canvas("box", np.zeros(self.dim), np.ones(self.dim), count)

    def _summary(self) -> dict[str, object]:
        return {"fc": self.fc, "dim": self.dim, **super()._summary()}
