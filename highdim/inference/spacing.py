"""The spacing test for LARS, and its studentised form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, orth, solve_triangular

from lasserre.common import Array, Summary, as_array, as_flag, as_number

from ..inputs import (
    ROUNDING,
    SAFE_RANGE,
    aligned,
    as_design,
    as_vector,
    centred,
    column_norms,
    nonzero,
    norm,
    power_of_two,
    unit_columns,
)
from .tails import normal_log_ratio, student_log_tail

PARALLEL = 1e-12  # Columns whose cosine is this close to 1 are copies of each other.
EXPLAINED = 1e-12  # What is left of a vector after a projection, relative to it, if it is nothing.
SYMMETRIC = 1e-6  # The relative asymmetry of a covariance that single precision can cause.


@dataclass(frozen=True, repr=False, eq=False)
class SpacingTest(Summary):
    """The outcome of a test of `X beta = 0`.

    Attributes
    ----------
    pvalue, log_pvalue
        Exactly uniform under the null. The natural logarithm stays finite when `pvalue` underflows.
    knots
        The first two knots of the Lasso path on normalised columns, in the units of y.
    index, sign
        The column that enters first, and the sign of its correlation.
    sigma, dof
        The noise level, and the degrees of freedom of its estimate; `dof` is None if it was given.
    """

    pvalue: float
    log_pvalue: float
    knots: Array
    index: int
    sign: int
    sigma: float
    dof: int | None

    def _summary(self) -> dict[str, Any]:
        rows = {"test": "spacing" if self.dof is None else f"t-spacing, {self.dof} dof"}
        return rows | {name: getattr(self, name) for name in ("pvalue", "knots", "index", "sigma")}


def spacing_test(
    X: Any,
    y: Any,
    *,
    sigma: float | None = None,
    intercept: bool = False,
    covariance: Any = None,
    nuisance: Any = None,
    null: Any = None,
) -> SpacingTest:
    """Test whether any column of X explains y, exactly, for any shape of X and Gaussian noise.

    It takes a few passes over X, and does not depend on the units of the columns.

    Parameters
    ----------
    sigma
        The standard deviation of the noise. None gives the t-spacing test, which estimates it.
    intercept, nuisance
        A constant, and an `(n, k)` matrix of further columns, whose effects are not tested.
    covariance
        The noise has covariance `sigma^2` times this positive definite matrix, or the diagonal
        matrix of this vector. Give `sigma=1` if it is the covariance itself, not only its shape.
    null
        The coefficients under the null hypothesis; zero by default.

    Examples
    --------
    >>> y = [3, 1, 0.5, -0.5]
    >>> round(spacing_test(np.eye(4), y, sigma=1).pvalue, 10)
    0.0085083727
    >>> round(spacing_test(np.eye(4), y).pvalue, 10)
    0.0950821822
    """
    model = WhiteModel(X, intercept, covariance, nuisance)
    y = as_vector(aligned(y, X), "y", len(model.design), "row")
    if null is not None:
        y = y - model.design @ as_vector(null, "null", model.design.shape[1], "column")
    if sigma is not None:
        sigma = as_number(sigma, "sigma", above=0)
    elif model.dof < 1:
        raise ValueError(
            f"estimating sigma takes at least {len(y) - model.dof + 1} rows, and X has {len(y)}; "
            "give sigma"
        )
    y = model.whiten(y)
    unit = power_of_two(norm(y))
    knots, index, sign, spread = model.knots(y[None] / unit)
    if sigma is None:
        logs = studentized(knots, spread, model.dof)
        scale = float(spread[0] / np.sqrt(model.dof)) * unit
        dof = model.dof
    else:
        logs = normal_log_ratio(*(knots * min(unit / sigma, SAFE_RANGE**4)))
        scale = sigma
        dof = None
    outcome = float(np.exp(logs[0])), float(logs[0]), knots[:, 0] * unit
    return SpacingTest(*outcome, int(index[0]), int(sign[0]), scale, dof)


def studentized(knots: Array, spread: Array, dof: int) -> Array:
    """The logarithm of the t-spacing p-value. With no residual at all, any signal is certain."""
    high, low = knots * np.sqrt(dof) / nonzero(spread)
    logs = np.minimum(student_log_tail(high, dof) - student_log_tail(low, dof), 0.0)
    return np.where((spread == 0) & (high > 0), -np.inf, logs)


class WhiteModel:
    """The test in coordinates where the noise is white and the nuisance is gone.

    With covariance `L L'`, the correlations `X'y` are those of `L'X` with `L^-1 y`.
    """

    def __init__(self, X: Any, intercept: bool, covariance: Any, nuisance: Any) -> None:
        self.design = X = as_design(X)
        n = len(X)
        self.intercept = as_flag(intercept, "intercept")
        self.root = None if covariance is None else _root(covariance, n)
        self.basis = _nuisance_basis(nuisance, n, self.intercept)
        self.dof = n - 1 - self.intercept - self.basis.shape[1]
        X = self._without_nuisance(X)
        self.white_basis = np.zeros((n, 0))
        if self.root is not None:
            X = self.root.T @ X if self.root.ndim == 2 else self.root[:, None] * X
            ignored = np.hstack([self.basis, np.ones((n, int(self.intercept)))])
            self.white_basis = np.linalg.qr(self._solve(ignored))[0]
        norms = column_norms(X)
        if not norms.any():
            raise ValueError("X has no column to test: all are zero, or explained by the nuisance")
        if norms.max() > SAFE_RANGE or norms[norms > 0].min() < 1 / SAFE_RANGE:
            X = unit_columns(X)
            norms = (norms > 0).astype(float)
        self.X = X
        self.norms = nonzero(norms)

    def _solve(self, columns: Array) -> Array:
        if self.root is None:
            return columns
        if self.root.ndim == 1:
            return columns / self.root[:, None]
        return solve_triangular(self.root, columns, lower=True, check_finite=False)

    def _without_nuisance(self, columns: Array) -> Array:
        if self.intercept:
            columns = centred(columns)[0]
        if not self.basis.size:
            return columns
        rest = columns - self.basis @ (self.basis.T @ columns)
        return rest * (column_norms(rest) > EXPLAINED * column_norms(columns))

    def whiten(self, y: Array) -> Array:
        return self.project(self._solve(self._without_nuisance(y[:, None]))[:, 0], self.white_basis)

    def white_noise(self, draws: Array) -> Array:
        """What `whiten` makes of the noise, from rows of standard normal draws."""
        if self.root is not None:
            return self.project(draws, self.white_basis)
        return self._without_nuisance(draws.T).T

    @staticmethod
    def project(rows: Array, basis: Array) -> Array:
        return rows - rows @ basis @ basis.T

    def knots(self, Y: Array) -> tuple[Array, Array, Array, Array]:
        """For each row of Y: both knots, the first column and its sign, and the residual's norm."""
        scores = Y @ self.X / self.norms
        index = np.abs(scores).argmax(axis=1)
        top = scores[np.arange(len(Y)), index]
        first = np.abs(top)
        sign = np.where(top < 0, -1.0, 1.0)
        leaders = (self.X[:, index] * (sign / self.norms[index])).T
        cosines = leaders @ self.X / self.norms
        rest = scores - first[:, None] * cosines
        room = 1 - np.sign(rest) * cosines
        distinct = 1 - np.abs(cosines) > PARALLEL
        entries = np.divide(np.abs(rest), room, out=np.zeros_like(rest), where=distinct)
        spread = np.linalg.norm(Y - first[:, None] * leaders, axis=1)
        noisy = spread > ROUNDING * first
        second = np.minimum(entries.max(axis=1), first) * noisy
        return np.array([first, second]), index, sign, spread * noisy


def _root(covariance: Any, n: int) -> Array:
    covariance = as_array(covariance, "covariance", ndim=(1, 2))
    if covariance.shape not in ((n,), (n, n)):
        raise ValueError(f"covariance must have shape {(n, n)} or {(n,)}, not {covariance.shape}")
    if covariance.ndim == 1:
        as_number(covariance.min(), "each variance in covariance", above=0)
        return np.sqrt(covariance)
    if np.abs(covariance - covariance.T).max() > SYMMETRIC * np.abs(covariance).max():
        raise ValueError("covariance must be symmetric")
    try:
        return cholesky(covariance, lower=True, check_finite=False)
    except LinAlgError:
        raise ValueError("covariance must be positive definite") from None


def _nuisance_basis(nuisance: Any, n: int, intercept: bool) -> Array:
    if nuisance is None:
        return np.zeros((n, 0))
    columns = as_array(nuisance, "nuisance", ndim=(1, 2))
    if len(columns) != n:
        raise ValueError(f"nuisance must have {n} rows, like X, but has shape {columns.shape}")
    columns = columns.reshape(n, -1)
    return orth(unit_columns(centred(columns)[0] if intercept else columns), rcond=EXPLAINED)
