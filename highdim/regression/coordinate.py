"""scikit-learn's coordinate descent, for the Lasso problems on which it beats pivoting.

With many more rows than columns and a large support, a few sweeps cost less than the Gram matrix.
"""

import warnings

import numpy as np

from lasserre.common import Array

from ..inputs import ROUNDING
from .descent import CHEAP_GRAM
from .problem import CERTIFIED, RegressionProblem

LARGE_SUPPORT = 128  # About where one Gram matrix costs as much as the sweeps.
MAX_SWEEPS = 40  # Weakly correlated columns need about 15; the others are left to pivoting.
TILE = 128  # Rows transposed at a time, so that they stay in cache.


def sweep(problem: RegressionProblem, level: float) -> Array | None:
    """Coefficients for the caller to check, or None if the problem is not of that kind."""
    X, y = problem.X, problem.y
    n, p = X.shape
    if not level or n < 2 * p or n * p * p <= CHEAP_GRAM:
        return None
    scores = problem.pull(y @ X)
    if np.count_nonzero(scores > level) < LARGE_SUPPORT:
        return None
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    # scikit-learn measures its gap against |y|^2, of which the objective is about this share.
    tol = max(1e-3 * CERTIFIED * level / scores.max(), ROUNDING)
    options = {"tol": tol, "max_iter": MAX_SWEEPS, "precompute": False, "check_input": False}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = lasso_path(
            _by_columns(X), y, alphas=[level / n], positive=problem.positive, **options
        )
    return path[1][:, 0]


def _by_columns(X: Array) -> Array:
    if X.flags.f_contiguous:
        return X
    copy = np.empty(X.shape, order="F")
    for start in range(0, len(X), TILE):
        copy[start : start + TILE] = X[start : start + TILE]
    return copy
