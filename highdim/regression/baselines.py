"""Least squares and ridge regression, to compare the sparse estimators with."""

from typing import Any

import numpy as np
from scipy.linalg import eigh, lstsq, svd
from scipy.linalg.lapack import dpotrs

from lasserre.common import Array, as_number, one_thread

from ..inputs import EPS, SAFE_RANGE, nonzero, safe_cholesky
from .problem import Fit, RegressionProblem
from .tuning import tuned_problem

GCV_GRID = np.logspace(-8, 4, 241)  # Candidate penalties, over the mean eigenvalue of X'X.


@one_thread()
def least_squares(X: Any, y: Any, *, intercept: bool = False) -> Fit:
    """Minimise `|y - Xb|^2 / (2n)`; among several solutions, the one of least Euclidean norm.

    `gap` is the largest `abs(X_j' r) / (|X_j| |y|)`: the error in the normal equations.

    Examples
    --------
    >>> least_squares([[1, 1]], [4]).coef
    array([2., 2.])
    """
    problem = RegressionProblem.of(X, y, intercept)
    return _report("least squares", problem, _solve(problem, _gram(problem.X), 0.0), 0.0, {})


def _gram(X: Array) -> Array:
    return X.T @ X if len(X) >= X.shape[1] else X @ X.T


def _solve(problem: RegressionProblem, gram: Array, shift: float) -> Array:
    """The least-norm minimiser of `|y - Xb|^2 + shift |b|^2`."""
    X = problem.X
    y = problem.y
    norms = nonzero(problem.norms)
    tall = len(X) >= len(norms)
    cutoff = EPS * max(X.shape)
    scale = nonzero(np.sqrt(gram.diagonal() + shift))
    factor = safe_cholesky(gram / scale / scale[:, None] + np.diag(shift / scale / scale))
    if factor is not None:
        solution = np.zeros(len(gram))
        for _ in range(2):  # The second pass refines the first.
            error = (y - X @ solution) @ X if tall else y - X @ (solution @ X)
            solution += dpotrs(factor, (error - shift * solution) / scale)[0] / scale
        return solution if tall else solution @ X
    if shift:
        u, values, vt = svd(X, full_matrices=False, check_finite=False)
        values[values < cutoff * values[0]] = 0.0
        return (y @ u * values / (values**2 + shift)) @ vt
    if tall:
        # The rank is judged on unit columns, so that it does not depend on their units.
        coef, _, rank, _ = lstsq(X / norms, y, cond=cutoff, lapack_driver="gelsy")
        if rank == np.count_nonzero(problem.norms):
            return coef / norms
    return lstsq(X, y, cond=cutoff, lapack_driver="gelsy")[0]


@one_thread()
def ridge(
    X: Any,
    y: Any,
    lam: float | None = None,
    *,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """Minimise `|y - Xb|^2 / (2n) + lam |b|^2 / 2`.

    The default penalty minimises generalised cross-validation. The options are those of `lasso`,
    and `gap` is the error in the normal equations, as in `least_squares`.

    Examples
    --------
    >>> ridge(np.eye(2), [3, -6], lam=1).coef
    array([ 1., -2.])
    """
    problem = tuned_problem(X, y, intercept, standardize, lam, "lam")
    n = len(problem.y)
    gram = _gram(problem.X)
    if lam is None:
        shift = _cross_validated(problem, gram)
        lam = shift / n * problem.x_unit * problem.x_unit
    else:
        lam = as_number(lam, "lam", at_least=0)
        shift = min(lam * n / problem.x_unit / problem.x_unit, SAFE_RANGE**4)
    return _report("ridge", problem, _solve(problem, gram, shift), shift, {"lam": lam})


def _cross_validated(problem: RegressionProblem, gram: Array) -> float:
    X = problem.X
    y = problem.y
    values, vectors = eigh(gram, driver="evd", check_finite=False)
    kept = values > EPS * len(values) * values[-1]
    if not kept.any():
        return 1.0
    values = values[kept]
    vectors = vectors[:, kept]
    squares = (y @ X @ vectors) ** 2 / values if len(X) >= X.shape[1] else (y @ vectors) ** 2
    spare = max(len(y) - (problem.means is not None) - len(values), 0)
    shifts = GCV_GRID * values.mean()
    left = shifts[:, None] / (values + shifts[:, None])
    errors = left**2 @ squares + (max(y @ y - squares.sum(), 0.0) if spare else 0.0)
    return float(shifts[np.argmin(errors / (spare + left.sum(axis=1)) ** 2)])


def _report(
    name: str, problem: RegressionProblem, coef: Array, shift: float, tuning: dict[str, float]
) -> Fit:
    rest = problem.y - problem.X @ coef
    errors = np.abs(rest @ problem.X - shift * coef)
    gap = (errors / nonzero(problem.norms * np.linalg.norm(problem.y))).max()
    value = float(rest @ rest + shift * coef @ coef) / (2 * len(rest)) * problem.y_unit
    return problem.fit(name, coef, value * problem.y_unit, gap, rest * problem.y_unit, **tuning)
