"""The conditions that can be checked in polynomial time."""

import math
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from lasserre.common import as_array, as_count

from ..inputs import SLACK, as_design, column_norms, nonzero, unit_columns

BLOCK = 1024  # Columns per strip of the Gram matrix, which is never held whole.


def coherence(X: Any) -> float:
    """The largest absolute cosine between two columns. Zero columns are ignored.

    Basis pursuit on unit columns recovers every vector with fewer than `(1 + 1 / coherence) / 2`
    nonzero entries.

    Examples
    --------
    >>> round(coherence([[1, 0, 1], [0, 1, 1]]), 6)
    0.707107
    """
    columns = unit_columns(as_design(X))
    peak = 0.0
    for start in range(0, columns.shape[1], BLOCK):
        cosines = columns[:, start : start + BLOCK].T @ columns[:, start:]
        np.fill_diagonal(cosines, 0.0)
        peak = max(peak, cosines.max(), -cosines.min())
    return min(float(peak), 1.0)


def welch_bound(n: int, p: int) -> float:
    """The least coherence that p nonzero columns of length n can have.

    Examples
    --------
    >>> welch_bound(2, 3)
    0.5
    """
    n = as_count(n, "n")
    p = as_count(p, "p")
    return math.sqrt((p - n) / (n * (p - 1))) if p > n else 0.0


def irrepresentability(X: Any, support: Any, signs: Any = None) -> float:
    """The largest `abs(X_j' X_S (X_S' X_S)^-1 signs)` over the columns j outside the support S.

    Below 1, the Lasso finds this support and these signs once the noise is small enough; above 1
    it cannot. Without `signs`, the value is the worst over all signs. `support` holds indices, or
    is a Boolean mask.

    Examples
    --------
    >>> X = [[1, 0, 0.6], [0, 1, 0.6]]
    >>> irrepresentability(X, [0, 1]), irrepresentability(X, [0, 1], signs=[1, -1])
    (1.2, 0.0)
    """
    X = as_design(X)
    n, p = X.shape
    indices = as_array(support, "support", ndim=1)
    if np.asarray(support).dtype == bool and len(indices) == p:
        indices = np.flatnonzero(indices)
    elif np.asarray(support).dtype == bool:
        raise ValueError(f"a Boolean support must have one entry per column of X ({p})")
    if not len(indices) or len(np.intersect1d(indices, np.arange(p))) != len(indices):
        raise ValueError(f"support must hold distinct column indices from 0 to {p - 1}")
    inside = X[:, indices.astype(int)]
    norms = nonzero(column_norms(inside))
    q, r = qr(inside / norms, mode="economic")
    if len(indices) > n or np.abs(r.diagonal()).min() < SLACK:
        raise ValueError(
            "the columns in support are linearly dependent, so the Lasso is not unique"
        )
    weights = solve_triangular(r, q.T @ X) / norms[:, None]
    weights[:, indices.astype(int)] = 0.0
    if signs is None:
        return float(np.abs(weights).sum(axis=0).max())
    signs = np.sign(as_array(signs, "signs", ndim=1))
    if len(signs) != len(indices) or not signs.all():
        raise ValueError(
            f"signs must hold {len(indices)} nonzero numbers, one per index in support"
        )
    return float(np.abs(signs @ weights).max())
