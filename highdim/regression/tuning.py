"""The noise level, and the default tuning that follows from it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.special import betainc, betaln, ndtr, ndtri

from lasserre.common import Array, as_count, as_number, one_thread

from ..inputs import independent_columns, nonzero
from .descent import Rule, descend
from .problem import RegressionProblem
from .segment import EXACT, PathSegment

FEW_SPARE_ROWS = 3  # With this many more rows than columns, every column is a candidate.
MANY_SPARE_ROWS = 30  # With this many, least squares alone is within about 13%.
LONGEST_ELIMINATION = 300
FULL_MODEL_WORK = 2e10  # Past this n p^2, least squares takes seconds, and sparsity is assumed.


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

    With rows to spare it is the residual standard error of least squares. Otherwise the square-root
    Lasso proposes a generous support, and backward elimination keeps the part that noise is least
    likely to explain. That estimate is too large when the model is not sparse enough to be found.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 1000))
    >>> y = X[:, :5].sum(axis=1) + 0.5 * rng.standard_normal(200)
    >>> round(estimate_sigma(X, y), 1)
    0.5
    """
    return noise_level(RegressionProblem.of(X, y, intercept, standardize=True), None)


def tuned_problem(
    X: Any,
    y: Any,
    intercept: bool,
    standardize: bool | None,
    given: Any,
    name: str,
    *,
    positive: bool = False,
    **defaults: Any,
) -> RegressionProblem:
    """The problem, standardized by default exactly when its tuning is automatic."""
    for option, value in defaults.items():
        if given is not None and value is not None:
            raise ValueError(f"{option} only sets the default of {name}: give one, not both")
    standardize = given is None if standardize is None else standardize
    return RegressionProblem.of(X, y, intercept, standardize, positive)


def lasso_tuning(
    problem: RegressionProblem, lam: float | None, sigma: float | None, alpha: float | None
) -> dict[str, float]:
    """`lam`, by default just above the correlations of the noise, and the `sigma` behind it."""
    if lam is not None:
        return {"lam": as_number(lam, "lam", at_least=0)}
    sigma = noise_level(problem, sigma)
    return {"lam": sigma * pivotal_lam(problem, alpha), "sigma": sigma}


def pivotal_lam(problem: RegressionProblem, alpha: float | None) -> float:
    """The default penalty per unit of noise."""
    n, p = problem.X.shape
    return noise_quantile(p, alpha) * float(problem.norms.max()) * problem.x_unit / n


def square_root_rule(ratio: float) -> Rule:
    """Stop where the level is `ratio` times the norm of the residual."""

    def rule(face: PathSegment) -> float:
        room = 1 - ratio * ratio * float(face.ray @ face.ray)
        return ratio * float(np.sqrt(face.rest @ face.rest / room)) if room > 0 else np.inf

    return rule


def noise_level(problem: RegressionProblem, sigma: float | None) -> float:
    """`sigma`, checked, or else an estimate, in the user's units."""
    if sigma is not None:
        return as_number(sigma, "sigma", at_least=0)
    y_unit = problem.y_unit
    rows = len(problem.y) - (problem.means is not None)
    if not problem.standardized:
        problem = RegressionProblem.of(problem.X, problem.y, standardize=True)
        y_unit *= problem.y_unit
    # A signal that a constraint on the signs would leave unexplained is not noise.
    problem = replace(problem, positive=False)
    X = problem.X
    y = problem.y
    (n, p), squares = X.shape, float(y @ y)
    if rows < 2 or not squares:
        return y_unit * math.sqrt(squares)
    full = rows >= p + FEW_SPARE_ROWS and n * p * p <= FULL_MODEL_WORK
    if full and (rows >= p + MANY_SPARE_ROWS or p <= LONGEST_ELIMINATION):
        candidates = independent_columns(X.T @ X)
    else:
        face, level = descend(problem, square_root_rule(_generous_quantile(p)))
        coef = face.coef(level, p)
        # Past half of the rows, a least-squares residual says little about the noise.
        candidates = np.argsort(-np.abs(coef))[: min(np.count_nonzero(coef), rows // 2)]
    size = len(candidates)
    r = qr(np.column_stack([X[:, candidates], y]), mode="r", check_finite=False)[0][: size + 1]
    residual = float(r[-1, -1] ** 2)
    if residual <= EXACT**2 * squares:
        return 0.0
    if size and not (full and rows >= p + MANY_SPARE_ROWS):
        size, residual = _most_significant(_elimination(r), rows, p)
    return y_unit * math.sqrt(residual / (rows - size))


def _generous_quantile(p: int) -> float:
    """Sun and Zhang's level L for the scaled Lasso: the root of `P(Z > L) = (L^4 + 2 L^2) / p`."""
    grid = np.linspace(0.5, 8, 376)
    return float(grid[np.argmax(p * ndtr(-grid) <= grid**4 + 2 * grid**2)])


def _elimination(r: Array) -> Array:
    """The residual sum of squares at each size of backward elimination, from the R of `[X y]`."""
    inverse = solve_triangular(r[:-1, :-1], np.eye(len(r) - 1), check_finite=False)
    coef = inverse @ r[:-1, -1]
    covariance = inverse @ inverse.T
    squares = [r[-1, -1] ** 2]
    kept = np.ones(len(coef), dtype=bool)
    while kept.any():
        costs = np.where(kept, coef**2 / nonzero(covariance.diagonal()), np.inf)
        j = int(costs.argmin())
        link = covariance[j] / covariance[j, j]
        coef = coef - link * coef[j]
        covariance = covariance - np.outer(link, covariance[j])
        squares.append(squares[-1] + costs[j])
        kept[j] = False
    return np.array(squares[::-1])


def _most_significant(squares: Array, rows: int, p: int) -> tuple[int, float]:
    """The size whose fit the fewest supports would match on pure noise, and its sum of squares."""
    sizes = np.arange(1, len(squares))
    a = (rows - sizes) / 2
    b = sizes / 2
    left = np.minimum(squares[1:] / squares[0], 1 - EXACT)
    # The share left by a fixed support is Beta(a, b); its leading term serves in the far tail.
    leading = a * np.log(left) + b * np.log1p(-left) - np.log(a) - betaln(a, b)
    chance = betainc(a, b, left)
    logs = np.log(chance, out=leading, where=chance > 0)
    supports = -np.log(p + 1) - betaln(sizes + 1, p - sizes + 1)
    # A factor of 2 per free choice keeps the total chance over all sizes bounded.
    choices = np.minimum(sizes, p - sizes + 1) * np.log(2)
    size = int(np.append(0.0, logs + supports + choices).argmin())
    return size, float(squares[size])
