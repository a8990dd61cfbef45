"""Coordinate descent, for the Lasso problems on which it beats pivoting.

On weakly correlated columns, a few dozen sweeps cost less than the Gram matrix of the support.
"""

import numpy as np

from lasserre.common import Array

from ..inputs import largest, nonzero
from .problem import CERTIFIED, RegressionProblem

FEWEST_ENTRIES = 1e5  # A smaller design is pivoted in well under a millisecond, without numba.
LOWEST_LEVEL = 1e-4  # Of the top of the path. Below it, rounding in the residual spoils the gap.
SAMPLE = 16  # The columns whose correlations are looked at.
CORRELATED = 2e-3  # A mean squared cosine this far above that of random columns slows the sweeps.
TILE = 128  # Rows transposed at a time, so that they stay in cache.


def coordinate_descent(problem: RegressionProblem, level: float) -> Array | None:
    """Coefficients for the caller to check or finish, or None if pivoting is faster."""
    X = problem.X
    n, p = X.shape
    # A wide design that is stored by rows takes longer to transpose than to pivot.
    if n * p < FEWEST_ENTRIES or (p > 2 * n and not X.flags.f_contiguous):
        return None
    pulls = problem.pull(problem.first_scores)
    top = float(pulls.max())
    if not LOWEST_LEVEL * top < level < top or _are_correlated(problem, largest(pulls, SAMPLE)):
        return None
    from .sweeps import sweeps  # It loads numba.

    tol = CERTIFIED / 500
    return sweeps(_by_columns(X).T, problem.norms**2, problem.y, level, problem.positive, top, tol)


def _are_correlated(problem: RegressionProblem, columns: Array) -> bool:
    part = problem.X[:, columns]
    norms = nonzero(problem.norms[columns])
    cosines = part.T @ part / norms / norms[:, None]
    np.fill_diagonal(cosines, 0)
    return bool(np.vdot(cosines, cosines) > cosines.size * (2 / len(part) + CORRELATED))


def _by_columns(X: Array) -> Array:
    if X.flags.f_contiguous:
        return X
    copy = np.empty(X.shape, order="F")
    for start in range(0, len(X), TILE):
        copy[start : start + TILE] = X[start : start + TILE]
    return copy
