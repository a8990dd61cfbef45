"""Spherical harmonics up to a degree."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_count

from .dictionaries import Dictionary, Subset, gram_of
from .duals import Jet
from .expansions import BandLimited, SphereDual, check_degree
from .harmonics import (
    expansion_jet,
    harmonic_blocks,
    harmonic_rows,
    indices,
    spike_sum,
    spiral,
    zonal_series,
)
from .legendre import chebyshev_values

ENERGY_PLACES = 100  # With an uneven gain, the norm of phi is sampled at this many places.


class SphericalHarmonics(BandLimited):
    """y_lm = sum of a_j Y_lm(t_j) for l up to L, where the t_j are unit vectors.

    The harmonics are real, with mean square 1 and no Condon-Shortley sign. The index is
    l*l + l + m, and m < 0 is the sine. `degrees` and `orders` list l and m, so a beam with one gain
    per degree is `filter=beam[op.degrees]`. `filter` and `observed` are those of `Operator`. If no
    odd degree is seen, t and -t are one spike.

    >>> SphericalHarmonics(1)([[0, 0, 1]], [1.0]) ** 2
    array([1., 0., 3., 0.])
    """

    def __init__(
        self, L: int, *, filter: ArrayLike | None = None, observed: ArrayLike | None = None
    ) -> None:
        self.L = as_count(L, "L")
        check_degree(self.L)
        super().__init__((self.L + 1) ** 2, 3, filter, observed)
        self.degrees, self.orders = indices(self.L)
        self.bandwidth = 2 * np.pi * self.L

    @cached_property
    def is_isotropic(self) -> bool:
        return bool((abs(self.gain) == abs(self.gain[self.degrees**2])).all())

    @cached_property
    def kernel(self) -> Array:
        """For an isotropic gain, phi(p) . phi(q) is K(p . q). This is its `zonal_series`."""
        return zonal_series(self.gain[np.arange(self.L + 1) ** 2] ** 2, 3)

    def degree_powers(self) -> Array:
        return np.bincount(self.degrees, self.gain**2)

    def from_harmonics(self) -> Array:
        return np.eye(self.size)

    @property
    def capacity(self) -> int:
        return min(self.values, int(np.count_nonzero(self.gain)))

    @property
    def batch(self) -> int:
        return max(super().batch, 1000)

    def energy_sample(self) -> Array:
        if self.is_isotropic:
            return super().energy_sample()
        blocks = harmonic_blocks(self.L, spiral(ENERGY_PLACES), np.empty((ENERGY_PLACES, 0, 3)))
        return np.sum([rows[:, 0] ** 2 @ self.gain[index] ** 2 for index, rows in blocks], axis=0)

    def whole_dictionary(self, places: Array) -> HarmonicDictionary:
        return HarmonicDictionary(self, places)

    def dual_function(self, coefficients: Array) -> SphereDual:
        return SphereDual(self, coefficients * self.gain)

    def constant(self) -> Array | None:
        return (self.degrees == 0) / self.gain[0] if self.gain[0] else None


class HarmonicDictionary(Dictionary[SphereDual]):
    """Every sum runs the Legendre recurrence anew, so memory does not grow with the atoms."""

    def __init__(self, op: SphericalHarmonics, places: Array) -> None:
        self._op = op
        self.places = places
        self.tangents = op.space.tangents(places)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        moves = None if slopes is None else np.einsum("ke,ked->kd", slopes, self.tangents)
        return spike_sum(self._op.L, self.places, weights, moves) * self._op.gain

    def jet(self, function: SphereDual) -> Jet:
        return expansion_jet(self._op.L, function.coefficients, self.places, self.tangents)

    @property
    def rows(self) -> Array:
        return harmonic_rows(self._op.L, self.places, self.tangents) * self._op.gain

    def gram(self, group: Subset) -> Array:
        places = self.places[group]
        tangents = self.tangents[group]
        if self._op.is_isotropic:
            return _zonal_gram(self._op.kernel, places, tangents)
        gram = np.zeros((len(places), 3) * 2)
        for index, rows in harmonic_blocks(self._op.L, places, tangents):
            gram += gram_of(rows * self._op.gain[index])
        return gram


def _zonal_gram(series: Array, places: Array, tangents: Array) -> Array:
    """By the addition theorem, from K, K' and K'' at the products of the places."""
    count = len(places)
    vectors = np.concatenate([places[:, None], tangents], axis=1).reshape(-1, 3)
    dots = (vectors @ vectors.T).reshape(count, 3, count, 3)
    cosines = np.clip(dots[:, 0, :, 0], -1, 1).ravel()
    kernel = chebyshev_values(series, cosines).reshape(3, count, 1, count, 1)
    gram = kernel[1] * dots
    gram[:, :1, :, :1] = kernel[0]
    gram[:, 1:, :, 1:] += kernel[2] * dots[:, 1:, :, :1] * dots[:, :1, :, 1:]
    return gram
