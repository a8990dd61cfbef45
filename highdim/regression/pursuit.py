"""Least l1 norm under a constraint on the residual: basis pursuit and the Dantzig selector."""

from typing import Any

import numpy as np
from scipy.linalg import lstsq
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.special import chdtri

from lasserre.common import Array, as_number, one_thread

from ..inputs import ROUNDING, SAFE_RANGE, column_norms, independent_columns, nonzero, unit_columns
from .certificates import dantzig_gap, pursuit_gap, residual
from .descent import descend, jump
from .problem import CERTIFIED, Fit, RegressionProblem
from .segment import PathSegment
from .sifting import SMALL_TABLEAU, ConstraintMatrix, minimize_l1
from .tuning import lasso_tuning, noise_level, tuned_problem

ROW_SPREAD = 16  # Equations whose norms differ by more than this factor are rescaled.
CROWDED = 0.8  # The share of the rows past which the Lasso's support is slow to settle.


@one_thread()
def basis_pursuit(X: Any, y: Any, *, intercept: bool = False, standardize: bool = False) -> Fit:
    """Minimise `|b|_1` subject to `Xb = y`.

    Raises `ValueError` if the equations have no solution. The options are those of `lasso`.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((20, 60))
    >>> fit = basis_pursuit(X, 2 * X[:, 3] - X[:, 40])
    >>> fit.support, fit.coef[fit.support].round(9), fit.status
    (array([ 3, 40]), array([ 2., -1.]), 'optimal')
    """
    return _interpolate(RegressionProblem.of(X, y, intercept, standardize), {})


def _interpolate(problem: RegressionProblem, tuning: dict[str, float]) -> Fit:
    scales = nonzero(column_norms(problem.X.T))
    equations = problem
    if scales.max() > ROW_SPREAD * scales.min():
        equations = RegressionProblem.of(problem.X / scales[:, None], problem.y / scales)
    else:
        scales = np.ones(len(scales))
    coef, direction = least_l1(equations)
    gap, dual = pursuit_gap(equations, coef, residual(equations, coef), direction, 0.0)
    if gap > CERTIFIED:
        _require_feasible(equations, 0.0, "Xb = y has no solution", problem)
    if equations is not problem:
        coef = coef * equations.y_unit
    dual = dual / scales / problem.x_unit
    return problem.fit("basis pursuit", coef, problem.l1_norm(coef), gap, dual, **tuning)


def least_l1(problem: RegressionProblem) -> tuple[Array, Array]:
    """The primal and dual points of basis pursuit, unchecked."""
    (n, p), norms = problem.X.shape, nonzero(problem.norms)
    row_sides = np.zeros(n)
    column_sides = np.zeros(p)
    if n * p > SMALL_TABLEAU:
        # A sparse solution is found much sooner at the end of the Lasso path.
        face, level, arrived = jump(problem, lambda _: 0.0, max_size=CROWDED * n)
        if arrived:
            return face.coef(0.0, p), face.ray
        nearness = np.abs(face.residual(level) @ problem.X)
        nearness[face.active] = np.inf
        rows, columns = _crash(problem.X, norms, np.argsort(-nearness)[:n], problem.y)
        row_sides[rows] = 1.0
        column_sides[columns[0]] = columns[1]
    system = ConstraintMatrix(problem.X, norms, gram=False)
    coef, dual = minimize_l1(system, problem.y, np.zeros(n), 1 / norms, row_sides, column_sides)
    return coef / norms, dual


def _crash(X: Array, norms: Array, columns: Array, y: Array) -> tuple[Array, tuple[Array, Array]]:
    """A well-conditioned first basis among `columns`: its rows, columns and signs."""
    block = X[:, columns] / norms[columns]
    kept = independent_columns(block.T @ block)
    block = block[:, kept]
    columns = columns[kept]
    rank = len(kept)
    factor, swaps, _ = dgetrf(block)
    rows = np.arange(len(X))
    for i, j in enumerate(swaps):
        rows[i], rows[j] = rows[j], rows[i]
    values = dgetrs(factor[:rank], np.arange(rank), y[rows[:rank]])[0]
    return rows[:rank], (columns, np.where(values < 0, -1.0, 1.0))


def _require_feasible(
    problem: RegressionProblem, radius: float, complaint: str, shown: RegressionProblem
) -> None:
    def distance(data: RegressionProblem) -> float:
        columns = unit_columns(data.X)
        fit = lstsq(columns, data.y, cond=ROUNDING, lapack_driver="gelsy")[0]
        return float(np.linalg.norm(data.y - columns @ fit))

    if distance(problem) > radius + CERTIFIED * np.linalg.norm(problem.y):
        least = distance(shown) * shown.y_unit / np.sqrt(len(shown.y))
        raise ValueError(
            f"{complaint}: the least root mean square residual is {least:.6g}; "
            "use noisy_basis_pursuit with an eta above that, or lasso"
        )


@one_thread()
def noisy_basis_pursuit(
    X: Any,
    y: Any,
    eta: float | None = None,
    *,
    sigma: float | None = None,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """Minimise `|b|_1` subject to `|y - Xb| / sqrt(n) <= eta`.

    The default `eta` is the root mean square that Gaussian noise of standard deviation `sigma`
    exceeds with probability `alpha` (0.05 unless given). The options are those of `lasso`, and
    the result's `lam` is the penalty at which it gives the same solution.

    Examples
    --------
    >>> noisy_basis_pursuit(np.eye(4), [3, -2, 1, 1], eta=1).coef
    array([ 2., -1.,  0.,  0.])
    """
    problem = tuned_problem(X, y, intercept, standardize, eta, "eta", sigma=sigma, alpha=alpha)
    n, p = problem.X.shape
    tuning = {}
    if eta is None:
        alpha = 0.05 if alpha is None else as_number(alpha, "alpha", above=0, below=1)
        tuning["sigma"] = noise_level(problem, sigma)
        eta = tuning["sigma"] * np.sqrt(chdtri(n, alpha) / n)
    tuning["eta"] = as_number(eta, "eta", at_least=0)
    if eta == 0:
        return _interpolate(problem, tuning | {"lam": 0.0})
    radius = min(tuning["eta"] / problem.y_unit * n**0.5, SAFE_RANGE)

    def rule(face: PathSegment) -> float:
        room = radius**2 - face.rest @ face.rest
        if not len(face.active):
            return 0.0 if room < 0 else float(np.abs(problem.first_scores).max())
        return float(np.sqrt(max(room, 0.0) / (face.ray @ face.ray)))

    face, level = descend(problem, rule)
    coef = face.coef(level, p)
    direction = face.direction(level) if level else face.ray
    gap, dual = pursuit_gap(problem, coef, residual(problem, coef), direction, radius)
    if gap > CERTIFIED:
        _require_feasible(problem, radius, f"no coefficients reach eta = {eta:.6g}", problem)
    tuning["lam"] = float(problem.lam(level))
    value = problem.l1_norm(coef)
    return problem.fit("noisy basis pursuit", coef, value, gap, dual / problem.x_unit, **tuning)


@one_thread()
def dantzig(
    X: Any,
    y: Any,
    bound: float | None = None,
    *,
    sigma: float | None = None,
    alpha: float | None = None,
    intercept: bool = False,
    standardize: bool | None = None,
) -> Fit:
    """The Dantzig selector: minimise `|b|_1` subject to `|X'(y - Xb)|_inf <= bound`.

    The default bound is `sigma * noise_quantile(p, alpha)` times the norm of the columns, so that
    the true coefficients are feasible with high probability. It is n times the default penalty of
    `lasso`, whose options these are.

    Examples
    --------
    >>> fit = dantzig(np.eye(3), [3, -2, 0.5], bound=1)
    >>> fit.coef, fit.status
    (array([ 2., -1.,  0.]), 'optimal')
    """
    problem = tuned_problem(X, y, intercept, standardize, bound, "bound", sigma=sigma, alpha=alpha)
    (n, p), norms = problem.X.shape, nonzero(problem.norms)
    tuning = {}
    if bound is None:
        tuning = lasso_tuning(problem, None, sigma, alpha)
        bound = n * tuning.pop("lam")
    tuning["bound"] = as_number(bound, "bound", at_least=0)
    level = problem.level(tuning["bound"] / n)
    # The Lasso at the same level is a feasible vertex, and often the optimal one.
    face, _ = descend(problem, lambda _: level)
    sides = np.bincount(face.active, face.signs, p).astype(float)
    system = ConstraintMatrix(problem.X, norms, gram=True)
    scores = problem.first_scores / norms
    coef, dual = minimize_l1(system, scores, level / norms, 1 / norms, sides, sides.copy())
    coef = coef / norms
    gap, dual = dantzig_gap(problem, coef, dual / norms, level)
    dual = dual / problem.column_units / problem.x_unit
    return problem.fit("Dantzig selector", coef, problem.l1_norm(coef), gap, dual, **tuning)
