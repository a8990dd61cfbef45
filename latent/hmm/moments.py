"""The law of three consecutive observations, as a table and in an orthonormal basis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lasserre.common import Array

from ..chains import window_counts
from .bases import on_cells
from .binning import Binned

# Directions of a basis that the occupied cells hardly see are dropped: their share of the
# largest eigenvalue of the Gram matrix.
UNSEEN = 1e-7
# In the norm of the contrast, a cell weighs its mass plus this share of its volume, so that one
# triple in a nearly empty region cannot dominate.
VOLUME_SHARE = 0.3


class Triples:
    """Frequencies of consecutive triples, in groups of neighbouring cells.

    An emission law is `reference` times a function in the span of a basis. The reference is
    uniform on a bounded grid, and otherwise the law of one observation.
    """

    def __init__(self, sample: Binned, groups: int) -> None:
        self.sample = sample
        self.reference = sample.volumes if sample.grid.bounded else sample.counts
        self.reference = self.reference / self.reference.sum()
        axes = [_grouping(edges, groups) for edges in sample.positions]
        self._firsts = [np.flatnonzero(np.diff(axis, prepend=-1)) for axis in axes]
        labels = np.ravel_multi_index(np.ix_(*axes), [axis[-1] + 1 for axis in axes]).ravel()
        mass = np.bincount(labels, self.reference)
        self._kept = mass > 0
        self.size = int(self._kept.sum())
        # Cells of an empty group hold no observation, so their label does not matter.
        self.labels = (np.cumsum(self._kept) - 1).clip(0)[labels]
        self.mass = mass[self._kept]
        volume = np.bincount(labels, sample.volumes)[self._kept]
        self.weights = (self.mass + VOLUME_SHARE * volume) / (1 + VOLUME_SHARE)
        self.symbols = np.append(self.labels, self.size).astype(np.int32)[sample.symbols]

    def counts(self, *lags: int) -> Array:
        return window_counts(self.symbols, self.sample.bounds, self.size, lags)

    @cached_property
    def table(self) -> Array:
        return self.counts(0, 1, 2)

    @cached_property
    def count(self) -> int:
        return int(self.table.sum())

    def sieve(self, basis: str, size: int) -> "Sieve":
        factors = [on_cells(basis, size, edges) for edges in self.sample.positions]
        integrals = self.reference.reshape(self.sample.grid.shape)
        if len(factors) == 1:
            integrals = np.add.reduceat(integrals[:, None] * factors[0], self._firsts[0])
        else:
            half = np.add.reduceat(integrals[:, :, None] * factors[1], self._firsts[1], axis=1)
            full = factors[0][:, None, :, None] * half[:, :, None, :]
            integrals = np.add.reduceat(full, self._firsts[0])
        columns = integrals.reshape(len(self._kept), -1)[self._kept] / self.weights[:, None] ** 0.5
        squares, vectors = np.linalg.eigh(columns.T @ columns)
        seen = squares > UNSEEN * squares[-1]
        to_basis = vectors[:, seen] / np.sqrt(squares[seen])
        return Sieve(self, size, factors, to_basis, columns @ to_basis)


def _grouping(edges: Array, groups: int) -> Array:
    centres = (edges[:-1] + edges[1:]) / 2
    return np.unique((centres * groups).astype(int), return_inverse=True)[1]


@dataclass(frozen=True)
class Sieve:
    """An approximation space of emission laws, with an orthonormal basis."""

    triples: Triples
    size: int
    factors: list[Array]
    to_basis: Array
    orthonormal: Array

    @property
    def dimension(self) -> int:
        return self.orthonormal.shape[1]

    @cached_property
    def features(self) -> Array:
        """The functions of one observation whose means are the coefficients of its law."""
        return self.orthonormal / np.sqrt(self.triples.weights)[:, None]

    @cached_property
    def integrals(self) -> Array:
        """The total mass of each basis function."""
        return np.sqrt(self.triples.weights) @ self.orthonormal

    @cached_property
    def tensor(self) -> Array:
        """`P123`: the mean product of the features of three consecutive observations."""
        tensor = self.triples.table
        for _ in range(3):
            tensor = tensor.reshape(self.triples.size, -1).T @ self.features
        return tensor.reshape((self.dimension,) * 3) / self.triples.count

    def coefficients(self, probabilities: Array) -> Array:
        """The projection of laws on the groups, one per column."""
        return self.features.T @ probabilities

    def probabilities(self, coefficients: Array) -> Array:
        """The laws on the groups that have these coefficients; they may be negative."""
        return np.sqrt(self.triples.weights)[:, None] * (self.orthonormal @ coefficients)

    def ratios(self, coefficients: Array) -> Array:
        """The same laws on the fine cells, divided by the reference: `(cells, states)`."""
        values = (self.to_basis @ coefficients).reshape((self.size,) * len(self.factors) + (-1,))
        for factor in self.factors:
            values = np.tensordot(values, factor, (0, 1))
        return values.reshape(len(values), -1).T
