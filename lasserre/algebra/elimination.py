"""Linear equations in floats, removed by linear algebra, keeping what sparsity they have."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ..common import Array

# A pivot this small, relative to the first, is rounding.
DEPENDENT_PIVOT = 1e-11
# Equations that miss by more than this, relatively, contradict each other.
INCONSISTENT = 1e-9
# Entries of a solution below this are rounding, and would only make it dense.
NEGLIGIBLE_ENTRY = 1e-14


def independent_columns(matrix: Array) -> Array:
    """A largest well-conditioned set of columns, in their own order."""
    if not matrix.size:
        return np.zeros(0, dtype=int)
    triangle, order = la.qr(matrix, mode="r", pivoting=True, check_finite=False)
    return np.sort(order[: numerical_rank(triangle)])


def numerical_rank(triangle: Array) -> int:
    pivots = np.abs(np.diagonal(triangle))
    return int((pivots > DEPENDENT_PIVOT * pivots.max(initial=1e-3)).sum())


@dataclass(frozen=True, eq=False)
class Elimination:
    """The solutions of `rows @ y = 0` are `y = basis @ y[free]`.

    `inverse @ r` are multipliers whose combination of the rows equals r off `free`.
    """

    free: Array
    basis: sparse.csr_array
    inverse: sparse.csr_array


def eliminate(rows: sparse.csr_array, preference: Array | None = None) -> Elimination:
    """Solve each connected group of equations by pivoted QR. `preference` weighs the pivots."""
    from scipy.sparse.csgraph import connected_components

    height, width = rows.shape
    preference = np.ones(width) if preference is None else preference
    entries = rows.tocoo()
    links = (np.ones(entries.nnz), (entries.row, height + entries.col))
    graph = sparse.csr_array(links, shape=(height + width,) * 2)
    labels = connected_components(graph, directed=False)[1][entries.row]
    order = np.argsort(labels, kind="stable")
    is_free = np.ones(width, dtype=bool)
    basis = []
    inverse = []
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
    for group in groups:
        equations, i = np.unique(entries.row[group], return_inverse=True)
        unknowns, j = np.unique(entries.col[group], return_inverse=True)
        dense = np.zeros((len(equations), len(unknowns)))
        dense[i, j] = entries.data[group] * preference[entries.col[group]]
        lengths = np.abs(dense).max(axis=1, keepdims=True)
        Q, R, pivots = la.qr(dense / lengths, mode="economic", pivoting=True, check_finite=False)
        rank = numerical_rank(R)
        solved = unknowns[pivots[:rank]]
        rest = unknowns[pivots[rank:]]
        is_free[solved] = False
        both = la.lapack.dtrtrs(R[:rank, :rank], np.hstack([-R[:rank, rank:], Q[:, :rank].T]))[0]
        both[np.abs(both) < NEGLIGIBLE_ENTRY] = 0
        both *= preference[solved, None]
        basis.append(_triplets(both[:, : len(rest)] / preference[rest], solved, rest))
        inverse.append(_triplets(both[:, len(rest) :].T / lengths, equations, solved))
    free = np.flatnonzero(is_free)
    basis.append((np.ones(len(free)), free, free))
    return Elimination(free, _matrix(basis, (width, width))[:, free], _matrix(inverse, rows.shape))


def _triplets(dense: Array, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    i, j = np.nonzero(dense)
    return dense[i, j], rows[i], columns[j]


def _matrix(parts: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> sparse.csr_array:
    if not parts:
        return sparse.csr_array(shape)
    values, rows, columns = map(np.concatenate, zip(*parts))
    return sparse.csr_array((values, (rows, columns)), shape=shape)


def stack_spread(parts: Iterable[tuple[sparse.csr_array, Array]], width: int) -> sparse.csr_array:
    """Matrices one above the other, each with its columns sent to the given places."""
    data = [np.zeros(0)]
    indices = [np.zeros(0, int)]
    lengths = [np.zeros(1, int)]
    for matrix, columns in parts:
        data.append(matrix.data)
        indices.append(columns[matrix.indices])
        lengths.append(matrix.indptr[1:] - matrix.indptr[:-1])
    starts = np.cumsum(np.concatenate(lengths))
    arrays = (np.concatenate(data), np.concatenate(indices), starts)
    return sparse.csr_array(arrays, shape=(len(starts) - 1, width))
