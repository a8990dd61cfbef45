"""Atoms as joint eigenvalues.

With M_t = V D V' on its range, the matrices D^-1/2 V' M_t(x_j y) V D^-1/2 commute, in any basis.
Their joint eigenvalues are the atoms. See D. Henrion and J.-B. Lasserre, "Detecting global
optimality and extracting solutions in GloptiPoly".
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from ..algebra.basis import Basis, basis_size, graded_powers
from ..common import Array, joint_eigenvalues
from .rank import flat_degree, rank_at_gap, truncation_ranks


@dataclass(frozen=True, eq=False)
class Reading:
    """What a moment sequence shows. The atoms are exact if it is `flat`, and guesses otherwise."""

    ranks: tuple[int, ...]
    flat: bool
    points: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class MomentMatrix:
    """The integrals of the products of a graded basis. `values` may be a stack of such matrices."""

    basis: Basis
    values: Array

    @classmethod
    def of(cls, basis: Basis, moments: Array) -> MomentMatrix:
        """From graded moments along the last axis."""
        entries = (basis.squares @ moments[..., : basis.squares.shape[1]].T).T
        return cls(basis, entries.reshape(*moments.shape[:-1], len(basis), len(basis)))

    def ranks(self, noise: float) -> Array:
        return truncation_ranks(self.values, self.basis.dim, self.basis.degree, noise)

    def atoms(self, degree: int, noise: float, rank: int | None = None) -> tuple[Array, Array]:
        """Points and weights from the truncation to a degree, which must be below the basis's."""
        dim = self.basis.dim
        size = basis_size(dim, degree)
        larger = basis_size(dim, degree + 1)
        values, vectors = np.linalg.eigh(self.values[:size, :size])
        rank = min(rank or int(rank_at_gap(values, noise)), int((values > 0).sum()))
        whitening = vectors[:, size - rank :] / np.sqrt(values[size - rank :])
        shifts = _shifts(Basis.graded(self.basis.family, dim, degree))
        shifted = shifts @ (self.values[:larger, :size] @ whitening)
        products = whitening.T @ shifted.reshape(size, dim, rank).transpose(1, 0, 2)
        coordinates, axes = joint_eigenvalues(products)
        return coordinates, (self.values[0, :size] @ whitening @ axes) ** 2

    def read(self, shift: int, noise: float) -> Reading:
        """It is flat if the rank stays the same over `shift` degrees."""
        ranks = self.ranks(noise).tolist()
        order = self.basis.degree
        if order == 0:
            return Reading(tuple(ranks), False, np.zeros((0, self.basis.dim)), np.zeros(0))
        flat = flat_degree(ranks, shift)
        stable = flat if flat is not None else flat_degree(ranks, 1)
        degree = order - 1 if stable is None else stable
        # The last truncation of the plateau is the best conditioned.
        while degree + 2 <= order and ranks[degree + 2] == ranks[degree] == ranks[degree + 1]:
            degree += 1
        return Reading(tuple(ranks), flat is not None, *self.atoms(degree, noise, ranks[degree]))


@lru_cache(maxsize=64)
def _shifts(basis: Basis) -> sparse.csr_array:
    """Row i * dim + j holds word i times variable j."""
    pairs, places, values = basis.products(graded_powers(basis.dim, 1)[1:])
    shape = (len(basis) * basis.dim, basis_size(basis.dim, basis.degree + 1))
    return sparse.csr_array((values, (pairs, places)), shape=shape)
