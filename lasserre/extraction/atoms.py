"""Atoms as joint eigenvalues.

With M_t = V D V' on its range, the matrices D^-1/2 V' M_t(x_j y) V D^-1/2 commute, in any basis.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from ..common import Array
from ..polynomials import bases
from .rank import flat_degree, rank_at_gap, truncation_ranks


@dataclass(frozen=True, eq=False)
class Reading:
    """What a moment sequence shows. The atoms are exact if it is `flat`, and guesses otherwise."""

    ranks: tuple[int, ...]
    flat: bool
    points: Array
    weights: Array


def moment_matrices(moments: Array, dim: int, order: int, chebyshev: bool) -> Array:
    """M_order for each sequence along the last axis."""
    table, size = bases.gram_map(dim, order, chebyshev), bases.basis_size(dim, order)
    return (table @ moments[..., : table.shape[1]].T).T.reshape(*moments.shape[:-1], size, size)


@lru_cache(maxsize=64)
def _shifts(dim: int, degree: int, chebyshev: bool) -> sparse.csr_array:
    """Row i * dim + j holds basis function i times variable j."""
    powers = bases.exponents(dim, degree)
    pairs, places, values = bases.products(powers, bases.exponents(dim, 1)[1:], chebyshev)
    shape = (len(powers) * dim, bases.basis_size(dim, degree + 1))
    return sparse.csr_array((values, (pairs, places)), shape=shape)


def atoms_of(
    matrix: Array, dim: int, degree: int, chebyshev: bool, noise: float, rank: int | None = None
) -> tuple[Array, Array]:
    """Points and weights from M_degree, within a moment matrix of higher degree."""
    size, larger = bases.basis_size(dim, degree), bases.basis_size(dim, degree + 1)
    values, vectors = np.linalg.eigh(matrix[:size, :size])
    rank = min(rank or int(rank_at_gap(values, noise)), int((values > 0).sum()))
    whitening = vectors[:, size - rank :] / np.sqrt(values[size - rank :])
    shifted = _shifts(dim, degree, chebyshev) @ (matrix[:larger, :size] @ whitening)
    products = whitening.T @ shifted.reshape(size, dim, rank).transpose(1, 0, 2)
    # A generic combination separates the atoms; take the best separated of a few.
    mixtures = np.tensordot(np.cos(np.arange(1, 3 * dim + 1).reshape(3, dim) ** 2), products, 1)
    spectra, joint = np.linalg.eigh(mixtures + mixtures.mT)
    best = joint[np.diff(spectra).min(axis=1, initial=np.inf).argmax()]
    points = np.einsum("ak,jak->kj", best, products @ best)
    return points, (matrix[0, :size] @ whitening @ best) ** 2


def read(matrix: Array, dim: int, order: int, chebyshev: bool, shift: int, noise: float) -> Reading:
    """Ranks, flatness and atoms of the moment matrix M_order."""
    ranks = truncation_ranks(matrix, dim, order, noise).tolist()
    if order == 0:
        return Reading(tuple(ranks), False, np.zeros((0, dim)), np.zeros(0))
    flat = flat_degree(ranks, shift)
    stable = flat if flat is not None else flat_degree(ranks, 1)
    degree = order - 1 if stable is None else stable
    # The last truncation of the plateau is the best conditioned.
    while degree + 2 <= order and ranks[degree + 2] == ranks[degree] == ranks[degree + 1]:
        degree += 1
    points, weights = atoms_of(matrix, dim, degree, chebyshev, noise, ranks[degree])
    return Reading(tuple(ranks), flat is not None, points, weights)


def gaussian_draws(matrix: Array, dim: int, count: int, floor: float) -> Array:
    """Fixed pseudo-random points with the moments' mean and covariance, widened by `floor`."""
    mean = matrix[0, 1 : dim + 1] / matrix[0, 0]
    values, vectors = np.linalg.eigh(
        matrix[1 : dim + 1, 1 : dim + 1] / matrix[0, 0] - np.outer(mean, mean)
    )
    draws = np.random.default_rng(0).standard_normal((count // 2, dim))
    return mean + np.vstack([draws, -draws]) * (np.sqrt(values.clip(0)) + floor) @ vectors.T
