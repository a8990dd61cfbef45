"""The Lasso: penalised, constrained, square-root and thresholded."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lstsq

from lasserre.common import Array, as_flag, as_number, one_thread

from ..inputs import SAFE_RANGE, nonzero
from .certificates import constrained_gap, penalized_gap, residual, square_root_gap
from .coordinate import coordinate_descent
from .descent import descend, piece_near
from .problem import CERTIFIED, Fit, RegressionProblem
from .segment import PathSegment
from .tuning import lasso_tuning, pivotal_lam, square_root_rule, tuned_problem


@one_thread()
def lasso(
    X: Any,
    y: Any,
    lam: float | None = None,
    *,
    sigma: float | None = None,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
    positive: bool = False,
) -> Fit:
    """Minimise `|y - Xb|^2 / (2n) + lam |b|_1`, exactly.

    Parameters
    ----------
    X, y
        An `(n, p)` matrix and n observations.
    lam
        The penalty. The default, `sigma * noise_quantile(p, alpha) / sqrt(n)` on standardized
        columns, is just above the correlations that noise produces. Zero gives the end of the
        path: the least-squares solution of least l1 norm.
    sigma
        The standard deviation of the noise, for the default penalty; by default `estimate_sigma`.
    alpha
        The probability that noise alone beats the default penalty; see `noise_quantile`.
    intercept
        Whether to fit an intercept, which is not penalised.
    standardize
        Whether to weight each coefficient by the root mean square of its column, so that the
        answer does not depend on the columns' units. By default this is done when the penalty is
        automatic, and not when it is given. Coefficients are always in the units of X.
    positive
        Whether to minimise over `b >= 0` only. With `lam=0` that is nonnegative least squares.

    Examples
    --------
    >>> fit = lasso([[1, 1, -1], [-1, 0, 0], [1, 0, -1]], [-1, 0, -1], 0.05)
    >>> fit.coef, fit.status
    (array([0.   , 0.   , 0.925]), 'optimal')
    >>> lasso(np.eye(3), [3, -2, 1], 0.1, positive=True).coef
    array([2.7, 0. , 0.7])
    """
    problem = tuned_problem(
        X, y, intercept, standardize, lam, "lam", positive=positive, sigma=sigma, alpha=alpha
    )
    return _penalized(problem, lasso_tuning(problem, lam, sigma, alpha))[0]


def _penalized(problem: RegressionProblem, tuning: dict[str, float]) -> tuple[Fit, Array]:
    level = problem.level(tuning["lam"])
    swept = coordinate_descent(problem, level)
    if swept is not None:
        coef, rest, scores = swept
        gap, dual = penalized_gap(problem, coef, rest, rest, level, scores)
    if swept is None or gap > CERTIFIED / 100:
        face = None if swept is None else piece_near(problem, coef, level)
        face, reached = descend(problem, lambda _: level) if face is None else (face, level)
        coef = face.coef(reached, len(problem.norms))
        rest = residual(problem, coef)
        gap, dual = penalized_gap(problem, coef, rest, face.residual(reached), level)
    value = _loss(problem, rest) + tuning["lam"] * problem.l1_norm(coef)
    return problem.fit("Lasso", coef, value, gap, dual * problem.y_unit, **tuning), coef


def _loss(problem: RegressionProblem, rest: Array) -> float:
    return float(rest @ rest) / (2 * len(rest)) * problem.y_unit * problem.y_unit


@one_thread()
def constrained_lasso(
    X: Any,
    y: Any,
    radius: float | None = None,
    *,
    sigma: float | None = None,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """Minimise `|y - Xb|^2 / (2n)` subject to `|b|_1 <= radius`.

    The default radius is the l1 norm of the default `lasso`, whose options these are. The
    result's `lam` is the penalty that gives the same solution.

    Examples
    --------
    >>> fit = constrained_lasso(np.eye(3), [3, -2, 0.5], radius=3)
    >>> fit.coef, round(fit.lam, 6)
    (array([ 2., -1.,  0.]), 0.333333)
    """
    problem = tuned_problem(
        X, y, intercept, standardize, radius, "radius", sigma=sigma, alpha=alpha
    )
    tuning: dict[str, float] = {}
    if radius is None:
        tuning = lasso_tuning(problem, None, sigma, alpha)
        radius = problem.l1_norm(_penalized(problem, tuning)[1])
    radius = as_number(radius, "radius", at_least=0)
    size = min(radius / problem.y_unit * problem.x_unit, SAFE_RANGE**2)

    def rule(face: PathSegment) -> float:
        if not len(face.active):
            return 0.0 if size else float(np.abs(problem.first_scores).max())
        return max(float((face.signs @ face.fit - size) / (face.ray @ face.ray)), 0.0)

    face, level = descend(problem, rule)
    coef = face.coef(level, len(problem.norms))
    rest = residual(problem, coef)
    gap, dual = constrained_gap(problem, coef, rest, face.residual(level), size)
    tuning |= {"lam": float(problem.lam(level)), "radius": radius}
    value = _loss(problem, rest)
    return problem.fit("constrained Lasso", coef, value, gap, dual * problem.y_unit, **tuning)


@one_thread()
def sqrt_lasso(
    X: Any,
    y: Any,
    lam: float | None = None,
    *,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """Minimise `|y - Xb| / sqrt(n) + lam |b|_1`, whose penalty needs no noise level.

    The default is `noise_quantile(p, alpha) / sqrt(n)` on standardized columns; the options are
    those of `lasso`. The result's `sigma` is the root mean square of the residual, which
    shrinkage inflates: `estimate_sigma` removes that bias.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 300))
    >>> sqrt_lasso(X, X[:, 7] - X[:, 20] + 0.1 * rng.standard_normal(100), alpha=0.01).support
    array([ 7, 20])
    """
    problem = tuned_problem(X, y, intercept, standardize, lam, "lam", alpha=alpha)
    if lam is None:
        lam = pivotal_lam(problem, alpha) or 1.0
    lam = as_number(lam, "lam", above=0)
    root = float(np.sqrt(len(problem.y)))
    ratio = float(np.clip(lam * root / problem.x_unit, SAFE_RANGE**-2, SAFE_RANGE**2))
    face, level = descend(problem, square_root_rule(ratio))
    coef = face.coef(level, len(problem.norms))
    rest = residual(problem, coef)
    gap, dual = square_root_gap(problem, coef, rest, face.direction(level), ratio)
    if gap > CERTIFIED:  # A residual that is all rounding points nowhere; its limit does.
        other = square_root_gap(problem, coef, rest, face.ray, ratio)
        gap, dual = min((gap, dual), other, key=lambda pair: pair[0])
    sigma = float(np.linalg.norm(rest)) / root * problem.y_unit
    value = sigma + lam * problem.l1_norm(coef)
    return problem.fit("square-root Lasso", coef, value, gap, dual, lam=lam, sigma=sigma)


@one_thread()
def thresholded_lasso(
    X: Any,
    y: Any,
    lam: float | None = None,
    *,
    threshold: float | None = None,
    refit: bool = True,
    sigma: float | None = None,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """The `lasso` without its small coefficients, refitted by least squares unless told not to.

    A coefficient stays if its absolute value, in the units of X, is above `threshold`. The default
    is `lam` on standardized columns: the amount by which the Lasso shrinks an orthogonal column.
    `value`, `gap` and `dual` belong to the Lasso step.

    Examples
    --------
    >>> thresholded_lasso(np.eye(4), [3, -2, 0.5, 0], 0.1, threshold=0.5).coef
    array([ 3., -2.,  0.,  0.])
    """
    refit = as_flag(refit, "refit")
    problem = tuned_problem(X, y, intercept, standardize, lam, "lam", sigma=sigma, alpha=alpha)
    tuning = lasso_tuning(problem, lam, sigma, alpha)
    if threshold is not None:
        tuning["threshold"] = as_number(threshold, "threshold", at_least=0)
    fit, coef = _penalized(problem, tuning)
    if threshold is None:
        kept = np.abs(coef) * problem.norms**2 > problem.level(tuning["lam"])
    else:
        kept = np.abs(fit.coef) > threshold
    coef = coef * kept
    if refit and kept.any():
        norms = nonzero(problem.norms[kept])
        columns = problem.X[:, kept] / norms
        coef[kept] = lstsq(columns, problem.y, lapack_driver="gelsy")[0] / norms
    coef, offset = problem.restore(coef)
    return replace(fit, estimator="thresholded Lasso", coef=coef, intercept=float(offset))
