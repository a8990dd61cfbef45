"""Graded bases of all polynomials up to a degree, as arrays: 1, x, y, x^2, xy, y^2, ..."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ..common import Array
from .exact import Monomial

LARGEST_MATRIX = 1_000  # Past this side, even one first-order step takes seconds.
CANDIDATES_PER_NODE = 2  # More candidates improve the nodes' conditioning very little.


def basis_size(dim: int, degree: int) -> int:
    return math.comb(dim + degree, dim) if degree >= 0 else 0


@lru_cache(maxsize=256)
def exponents(dim: int, degree: int) -> Array:
    """One row of powers per basis function."""
    table = np.zeros((basis_size(dim, degree), dim), dtype=np.int16)
    for k in range(1, degree + 1):
        factors = np.array(list(combinations_with_replacement(range(dim), k)), dtype=int)
        rows = np.arange(basis_size(dim, k - 1), basis_size(dim, k))
        for column in factors.T:
            table[rows, column] += 1
    table.flags.writeable = False
    return table


@lru_cache(maxsize=256)
def monomials(dim: int, degree: int) -> tuple[Monomial, ...]:
    rows = exponents(dim, degree).tolist()
    return tuple(tuple((j, power) for j, power in enumerate(row) if power) for row in rows)


def powers_of(terms: Sequence[Monomial], variables: Sequence[int]) -> Array:
    """Sparse monomials as rows of powers of the given variables."""
    column = {variable: j for j, variable in enumerate(variables)}
    table = np.zeros((len(terms), len(variables)), dtype=np.int16)
    for i, monomial in enumerate(terms):
        for variable, power in monomial:
            table[i, column[variable]] = power
    return table


def positions(powers: Array) -> Array:
    """The place of each row of powers in the graded order."""
    dim = powers.shape[1]
    tails = np.cumsum(powers[:, ::-1], axis=1, dtype=np.int16)
    return _smaller(dim, int(tails.max(initial=0)))[np.arange(dim), tails].sum(axis=1)


@lru_cache(maxsize=256)
def _smaller(dim: int, degree: int) -> Array:
    counts = [[basis_size(j + 1, k - 1) for k in range(degree + 1)] for j in range(dim)]
    return np.array(counts, dtype=np.int64).reshape(dim, degree + 1)


def products(left: Array, right: Array, chebyshev: bool) -> tuple[Array, Array, Array]:
    """The terms of every product left[i] * right[j]: (i * len(right) + j, place, coefficient)."""
    pairs = np.arange(len(left) * len(right))
    powers = (left[:, None] + right[None]).reshape(len(pairs), -1)
    values = np.ones(len(pairs))
    for j in range(left.shape[1] if chebyshev else 0):
        shared = np.minimum.outer(left[:, j], right[:, j]).ravel()[pairs]
        split = np.flatnonzero(shared)
        if len(split):
            values[split] /= 2
            lower = powers[split]
            lower[:, j] -= 2 * shared[split]
            powers = np.concatenate([powers, lower])
            pairs, values = np.append(pairs, pairs[split]), np.append(values, values[split])
    return pairs, positions(powers), values


@lru_cache(maxsize=64)
def gram_map(dim: int, degree: int, chebyshev: bool) -> sparse.csr_array:
    """Row i * n + j holds the product of basis functions i and j: moments in, their matrix out."""
    powers = exponents(dim, degree)
    pairs, places, values = products(powers, powers, chebyshev)
    shape = (len(powers) ** 2, basis_size(dim, 2 * degree))
    return sparse.csr_array((values, (pairs, places)), shape=shape)


def multiples(
    powers: Array, coefficients: Array, degree: int, width: int, chebyshev: bool
) -> sparse.csr_array:
    """Row i holds a polynomial times basis function i, for those up to `degree`."""
    basis = exponents(powers.shape[1], degree)
    pairs, places, values = products(basis, powers, chebyshev)
    rows, terms = np.divmod(pairs, len(powers))
    return sparse.csr_array((values * coefficients[terms], (rows, places)), (len(basis), width))


def univariate(points: Array, degree: int, chebyshev: bool) -> Array:
    """The basis of one variable at each entry of `points`, along a new first axis."""
    table = np.empty((degree + 1, *points.shape), dtype=points.dtype)
    table[0] = 1
    table[1:2] = points
    twice = points + points
    for k in range(2, degree + 1):
        table[k] = twice * table[k - 1] - table[k - 2] if chebyshev else points * table[k - 1]
    return table


@lru_cache(maxsize=256)
def differentiation(degree: int, chebyshev: bool) -> Array:
    """Row k holds the derivative of basis function k of one variable, in integers."""
    k, j = np.indices((degree + 1, degree + 1))
    if chebyshev:
        return np.where((j < k) & ((k - j) % 2 == 1), np.where(j == 0, k, 2 * k), 0)
    return np.where(j == k - 1, k, 0)


@lru_cache(maxsize=64)
def partial_derivatives(dim: int, degree: int, chebyshev: bool) -> sparse.csr_array:
    """Coefficients in; those of the derivatives in each variable out, one after the other."""
    powers, table = exponents(dim, degree), differentiation(degree, chebyshev)
    parts = []
    for j in range(dim):
        sources, lowered = np.nonzero(table[powers[:, j]])
        targets = powers[sources]
        values = table[targets[:, j], lowered].astype(float)
        targets[:, j] = lowered
        parts.append(sparse.csr_array((values, (positions(targets), sources)), (len(powers),) * 2))
    return sparse.vstack(parts, format="csr")


def vandermonde(points: Array, powers: Array, chebyshev: bool) -> Array:
    """Each basis function (columns) at each point (rows)."""
    table = univariate(np.ascontiguousarray(points.T), int(powers.max(initial=0)), chebyshev)
    values = table[powers[:, 0], 0]
    for j in range(1, powers.shape[1]):
        if powers.shape[1] <= 4:
            values *= table[powers[:, j], j]
        else:
            used = np.flatnonzero(powers[:, j])
            values[used] *= table[powers[used, j], j]
    return values.T


def unisolvent_rows(matrix: Array) -> tuple[Array, float]:
    """Rows picked by partial pivoting (discrete Leja points), and the least relative pivot."""
    factors, swaps, _ = la.lapack.dgetrf(matrix)
    rows = np.arange(len(matrix))
    for i, j in enumerate(swaps.tolist()):
        rows[i], rows[j] = rows[j], rows[i]
    pivots = np.abs(np.diagonal(factors))
    return rows[: matrix.shape[1]], float(pivots.min() / pivots.max())


def box_candidates(dim: int, count: int) -> Array:
    """Fixed pseudo-random points of [-1, 1]^dim, with the arcsine density."""
    return np.cos(np.pi * np.random.default_rng(0).random((count, dim)))


@lru_cache(maxsize=32)
def box_nodes(dim: int, degree: int) -> Array:
    """Points of [-1, 1]^dim on which interpolation of that degree is well conditioned."""
    size = basis_size(dim, degree)
    if dim == 1:
        return np.cos(np.pi * (np.arange(size) + 0.5) / size)[:, None]
    candidates = box_candidates(dim, CANDIDATES_PER_NODE * size + 50)
    return candidates[unisolvent_rows(vandermonde(candidates, exponents(dim, degree), True))[0]]
