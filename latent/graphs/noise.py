"""The error of an estimated matrix, seen in its eigenbasis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from lasserre.common import Array


class Noise(Protocol):
    """The law of a symmetric random matrix E with mean zero."""

    @property
    def deviations(self) -> Array:
        """The standard deviation of each entry."""

    @property
    def freedom(self) -> float:
        """The degrees of freedom with which variances are known."""

    def whiten(self, M: Array) -> Array:
        """For symmetric matrices M, vectors whose inner products are the covariances of <E, M>."""

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Independent copies of E."""

    def largest(self, scales: Array) -> float:
        """The largest standard deviation of <E, scales * M> over M of unit norm."""

    def moved(self, eigenvalues: Array, V: Array) -> "Noise":
        """The same noise at a nearby matrix, whose eigenvectors in the present basis are V."""


@dataclass(frozen=True)
class WishartNoise:
    """The error of the covariance matrix of `count` Gaussian samples."""

    eigenvalues: Array
    count: float
    freedom: float = np.inf

    @cached_property
    def _factors(self) -> Array:
        return np.sqrt(2 * np.outer(self.eigenvalues, self.eigenvalues) / self.count)

    @cached_property
    def deviations(self) -> Array:
        return self._factors * np.sqrt((1 + np.eye(len(self.eigenvalues))) / 2)

    def whiten(self, M: Array) -> Array:
        return (M * self._factors).reshape(len(M), -1)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        Z = rng.standard_normal((count, *self._factors.shape))
        return (Z + Z.mT) * (self._factors / 2)

    def largest(self, scales: Array) -> float:
        return float((self._factors * scales).max())

    def moved(self, eigenvalues: Array, V: Array) -> "WishartNoise":
        return WishartNoise(np.abs(eigenvalues), self.count)


@dataclass(frozen=True)
class FactorNoise:
    """A sum of the given symmetric matrices with independent standard Gaussian coefficients."""

    factors: Array
    freedom: float = np.inf

    @cached_property
    def _flat(self) -> Array:
        return self.factors.reshape(len(self.factors), -1)

    @cached_property
    def deviations(self) -> Array:
        return np.linalg.norm(self.factors, axis=0)

    def whiten(self, M: Array) -> Array:
        return M.reshape(len(M), -1) @ self._flat.T

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.tensordot(rng.standard_normal((count, len(self.factors))), self.factors, 1)

    def largest(self, scales: Array) -> float:
        scaled = self._flat * scales.ravel()
        gram = scaled @ scaled.T if len(scaled) < scaled.shape[1] else scaled.T @ scaled
        return float(np.sqrt(np.linalg.eigvalsh(gram)[-1]))

    def moved(self, eigenvalues: Array, V: Array) -> "FactorNoise":
        return FactorNoise(V.T @ self.factors @ V, self.freedom)
