"""The noise level, and the default tuning that follows from it."""

import math
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.special import ndtr, ndtri

from lasserre.common import Array, as_count, as_number, one_thread

from .descent import Rule, descend
from .homotopy import EXACT, Face
from .problem import Problem


def noise_quantile(p: int, alpha: float | None = None) -> float:
    """A bound on the largest of p correlations of unit columns with standard Gaussian noise.

    With a level `alpha` it fails with probability at most `alpha`, for any design. Without one it
    is the universal threshold `sqrt(2 log p)`, which fails with probability at most
    `1 / sqrt(pi log p)`.

    Examples
    --------
    >>> round(noise_quantile(1000), 4), round(noise_quantile(1000, alpha=0.05), 4)
    (3.7169, 4.0556)
    """
    p = as_count(p, "p")
    if alpha is None:
        return float(np.sqrt(2 * math.log(max(p, 2))))
    return float(-ndtri(as_number(alpha, "alpha", above=0, below=1) / (2 * p)))


@one_thread()
def estimate_sigma(X: Any, y: Any, *, intercept: bool = False) -> float:
    """The standard deviation of the noise in a sparse linear model, for any shape of X.

    The square-root Lasso proposes a generous support, backward elimination removes the columns
    that noise alone could explain, and least squares on the rest gives the estimate. It is too
    large when the model is not sparse enough to be found.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 1000))
    >>> y = X[:, :5].sum(axis=1) + 0.5 * rng.standard_normal(200)
    >>> round(estimate_sigma(X, y), 1)
    0.5
    """
    return noise_level(Problem.of(X, y, intercept, standardize=True), None)


def tuned_problem(
    X: Any,
    y: Any,
    intercept: bool,
    standardize: bool | None,
    given: Any,
    name: str,
    **defaults: Any,
) -> Problem:
    """The problem, standardized by default exactly when its tuning is automatic."""
    for option, value in defaults.items():
        if given is not None and value is not None:
            raise ValueError(f"{option} only sets the default of {name}: give one, not both")
    return Problem.of(X, y, intercept, given is None if standardize is None else standardize)


def lasso_tuning(
    problem: Problem, lam: float | None, sigma: float | None, alpha: float | None
) -> dict[str, float]:
    """`lam`, by default just above the correlations of the noise, and the `sigma` behind it."""
    if lam is not None:
        return {"lam": as_number(lam, "lam", at_least=0)}
    sigma = noise_level(problem, sigma)
    return {"lam": sigma * pivotal_lam(problem, alpha), "sigma": sigma}


def pivotal_lam(problem: Problem, alpha: float | None) -> float:
    """The default penalty per unit of noise."""
    n, p = problem.X.shape
    return noise_quantile(p, alpha) * float(problem.norms.max()) * problem.x_unit / n


def square_root_rule(ratio: float) -> Rule:
    """Stop where the level is `ratio` times the norm of the residual."""

    def rule(face: Face) -> float:
        room = 1 - ratio * ratio * float(face.ray @ face.ray)
        return ratio * float(np.sqrt(face.rest @ face.rest / room)) if room > 0 else np.inf

    return rule


def noise_level(problem: Problem, sigma: float | None) -> float:
    """`sigma`, checked, or else an estimate, in the user's units."""
    if sigma is not None:
        return as_number(sigma, "sigma", at_least=0)
    y_unit, rows = problem.y_unit, len(problem.y) - (problem.means is not None)
    if not problem.standardized:
        problem = Problem.of(problem.X, problem.y, standardize=True)
        y_unit *= problem.y_unit
    X, y = problem.X, problem.y
    face, level = descend(problem, square_root_rule(_generous_quantile(X.shape[1])))
    coef = face.coef(level, X.shape[1])
    # Past half of the rows, a least-squares residual says little about the noise.
    support = np.argsort(-np.abs(coef))[: min(np.count_nonzero(coef), rows // 2)]
    return y_unit * _eliminate(X[:, support], y, max(rows, 1), noise_quantile(X.shape[1]))


def _generous_quantile(p: int) -> float:
    """Sun and Zhang's level L for the scaled Lasso: the root of `P(Z > L) = (L^4 + 2 L^2) / p`."""
    grid = np.linspace(0.5, 8, 376)
    return float(grid[np.argmax(p * ndtr(-grid) <= grid**4 + 2 * grid**2)])


def _eliminate(columns: Array, y: Array, rows: int, quantile: float) -> float:
    """The residual standard error, after dropping columns whose t-statistic is small."""
    q, r = qr(columns, mode="economic", check_finite=False)
    inverse = solve_triangular(r, np.eye(len(r)), check_finite=False)
    coef, covariance = inverse @ (y @ q), inverse @ inverse.T
    squares = float(np.sum((y - q @ (y @ q)) ** 2))
    kept = np.ones(len(r), dtype=bool)
    while kept.any():
        costs = np.where(kept, coef**2 / np.where(kept, covariance.diagonal(), 1), np.inf)
        j = int(costs.argmin())
        # The variance is that of the model without the column: selection has shrunk the other.
        if costs[j] * (rows - kept.sum() + 1) > min(quantile**2, rows / 2) * (squares + costs[j]):
            break
        link = covariance[j] / covariance[j, j]
        coef, covariance = coef - link * coef[j], covariance - np.outer(link, covariance[j])
        squares += costs[j]
        kept[j] = False
    variance = squares / (rows - kept.sum())
    return float(np.sqrt(variance)) if squares > EXACT**2 * (y @ y) else 0.0
