"""Points of the unit box on which interpolation is well conditioned: discrete Leja points."""

from functools import lru_cache

import numpy as np
import scipy.linalg as la

from ..common import Array
from .basis import Basis, basis_size
from .families import CHEBYSHEV

# More candidates than this for each node improve the conditioning very little.
CANDIDATES_PER_NODE = 2


def scattered(dim: int, count: int) -> Array:
    """Fixed pseudo-random points of [-1, 1]^dim, with the arcsine density."""
    return np.cos(np.pi * np.random.default_rng(0).random((count, dim)))


def candidates_for(dim: int, count: int) -> Array:
    """Points from which to choose `count` nodes."""
    return scattered(dim, CANDIDATES_PER_NODE * count + 50)


def unisolvent_rows(matrix: Array) -> tuple[Array, float]:
    """The rows that partial pivoting picks from a tall matrix, and the least relative pivot."""
    factors, swaps, _ = la.lapack.dgetrf(matrix)
    rows = np.arange(len(matrix))
    for i, j in enumerate(swaps.tolist()):
        rows[i], rows[j] = rows[j], rows[i]
    pivots = np.abs(np.diagonal(factors))
    return rows[: matrix.shape[1]], float(pivots.min() / pivots.max())


@lru_cache(maxsize=32)
def box_nodes(dim: int, degree: int) -> Array:
    """As many points as there are words of that degree."""
    size = basis_size(dim, degree)
    if dim == 1:
        return np.cos(np.pi * (np.arange(size) + 0.5) / size)[:, None]
    candidates = candidates_for(dim, size)
    return candidates[unisolvent_rows(Basis.graded(CHEBYSHEV, dim, degree).values(candidates))[0]]
