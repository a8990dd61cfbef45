"""A regression problem in the solvers' units, and the fit that goes back to the user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_flag, as_points, current_axes, safe_label

from ..inputs import (
    SAFE_RANGE,
    aligned,
    as_design,
    as_vector,
    centred,
    column_norms,
    design_and_norms,
    nonzero,
    norm,
    power_of_two,
)

# The solvers are exact, so their gaps are rounding errors, which grow with the condition number.
CERTIFIED = 1e-7


@dataclass(frozen=True, repr=False, eq=False)
class LinearModel(Summary):
    """Coefficients and an intercept, in the user's units."""

    coef: Array
    intercept: float
    names: tuple[Any, ...] | None

    @property
    def support(self) -> Array:
        """The indices of the nonzero coefficients."""
        return np.flatnonzero(self.coef)

    def predict(self, X: Any) -> Array:
        """`X @ coef + intercept`. The columns of a data frame are matched by name."""
        labels = column_names(X)
        if labels and self.names and labels != self.names:
            missing = [name for name in self.names if name not in labels]
            if missing:
                raise ValueError(f"X lacks the column {missing[0]!r}, which the fit used")
            X = X[list(self.names)]
        X = as_design(X) if hasattr(X, "toarray") else X
        return as_points(X, len(self.coef), "X") @ self.coef + self.intercept

    def to_frame(self) -> Any:
        """One row per column of X."""
        import pandas as pd

        return pd.DataFrame({"coef": self.coef}, index=labels(self.names, len(self.coef)))

    def plot(self, ax: Any = None) -> Any:
        """The nonzero coefficients, as stems."""
        ax = current_axes(ax)
        ax.hlines(0, -0.5, len(self.coef) - 0.5, color="0.6", linewidth=0.8)
        ax.vlines(self.support, 0, self.coef[self.support])
        ax.plot(self.support, self.coef[self.support], "o", markersize=4)
        ax.set(xlabel="column", ylabel="coefficient")
        return ax

    def _summary(self) -> dict[str, Any]:
        support = self.support
        shown = np.array([str(self.names[j]) for j in support]) if self.names else support
        rows = {"nonzero": f"{len(support)} of {len(self.coef)}", "support": shown}
        return rows | {"coef[support]": self.coef[support], "intercept": self.intercept}


@dataclass(frozen=True, repr=False, eq=False)
class Fit(LinearModel):
    """The solution of a convex regression problem, with the check of its optimality.

    Attributes
    ----------
    value
        The objective at `coef`.
    gap
        The duality gap over `value`, or the relative violation of the constraint if that is
        larger. It is computed from the data, `coef` and `dual` after the solver has finished.
    dual
        The dual point behind `gap`: one entry per column for the Dantzig selector, and one per
        row otherwise.
    tuning
        The value of `lam`, `bound`, `eta`, `radius` or `threshold` that was used, by name, and
        `sigma` if a default came from it.
    standardized
        Whether each coefficient was weighted by the root mean square of its column.
    """

    estimator: str
    value: float
    gap: float
    dual: Array
    tuning: dict[str, float]
    standardized: bool

    @property
    def status(self) -> str:
        """`"optimal"` if `gap` is at most 1e-7, and `"bound"` otherwise."""
        return status_of(self.gap)

    @property
    def message(self) -> str:
        """Why the status is not `"optimal"`; empty if it is."""
        if self.status == "optimal":
            return ""
        return (
            f"optimality holds only to {self.gap:.1e}, because columns of X are nearly dependent; "
            "regularise more, or drop or standardize columns"
        )

    @property
    def lam(self) -> float | None:
        """The penalty, where the estimator has one."""
        return self.tuning.get("lam")

    @property
    def sigma(self) -> float | None:
        """The noise level, given or estimated, where the fit used one."""
        return self.tuning.get("sigma")

    def _summary(self) -> dict[str, Any]:
        rows = {"estimator": self.estimator, "status": self.status, "gap": f"{self.gap:.1e}"}
        note = {"message": self.message} if self.message else {}
        return rows | self.tuning | super()._summary() | note


@dataclass(frozen=True)
class RegressionProblem:
    """Centred and scaled data.

    The user's y is `y_unit * y`, and their weighted l1 norm is `y_unit / x_unit` times ours. If
    `positive`, no coefficient may be negative.
    """

    X: Array
    y: Array
    norms: Array
    x_unit: float
    y_unit: float
    column_units: Array | float
    means: tuple[Array, Array] | None
    names: tuple[Any, ...] | None
    standardized: bool
    positive: bool

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        intercept: bool = False,
        standardize: bool = False,
        positive: bool = False,
    ) -> "RegressionProblem":
        positive = as_flag(positive, "positive")
        names = column_names(X)
        means = None
        y = aligned(y, X)
        X, norms = design_and_norms(X)
        y = as_vector(y, "y", len(X), "row")
        if as_flag(intercept, "intercept"):
            (X, x_mean), (y, y_mean) = centred(X), centred(y)
            means = x_mean, y_mean
            norms = column_norms(X)
        x_unit = 1.0
        units: Array | float = 1.0
        if as_flag(standardize, "standardize"):
            units = nonzero(norms / np.sqrt(len(X)))
            X = X / units
            norms = norms / units
        elif norms[norms > 0].min(initial=np.inf) < norms.max() / SAFE_RANGE:
            raise ValueError(
                f"the columns of X differ in size by more than {SAFE_RANGE:g}, too much to add "
                "their coefficients; rescale them, or pass standardize=True"
            )
        elif not 1 / SAFE_RANGE < norms.max() < SAFE_RANGE:
            units = x_unit = power_of_two(norms.max())
            X = X / units
            norms = norms / units
        y_unit = power_of_two(norm(y))
        scaling = x_unit, y_unit, units, means
        return cls(X, y / y_unit, norms, *scaling, names, bool(standardize), positive)

    @cached_property
    def first_scores(self) -> Array:
        """`X' y`."""
        return self.y @ self.X

    def pull(self, scores: Array) -> Array:
        """How fast the loss falls as each column enters with an allowed sign, given `X' r`."""
        return scores if self.positive else np.abs(scores)

    def level(self, lam: float) -> float:
        """The bound on `pull(X' r)`, in our units, of the user's Lasso penalty."""
        return min(lam / self.y_unit / self.x_unit * len(self.y), SAFE_RANGE**2)

    def lam(self, level: Any) -> Any:
        """The inverse of `level`."""
        return level / len(self.y) * self.y_unit * self.x_unit

    def restore(self, coef: Array) -> tuple[Array, Any]:
        """The user's coefficients and intercept, for one vector or for one per row."""
        coef = coef / self.column_units * self.y_unit + 0.0
        if self.means is None:
            return coef, np.zeros(coef.shape[:-1])[()]
        return coef, self.means[1] - coef @ self.means[0]

    def l1_norm(self, coef: Array) -> float:
        return float(np.abs(coef).sum()) * self.y_unit / self.x_unit

    def fit(
        self, estimator: str, coef: Array, value: float, gap: float, dual: Array, **tuning: float
    ) -> Fit:
        coef, intercept = self.restore(coef)
        model = coef, float(intercept), self.names
        return Fit(*model, estimator, float(value), float(gap), dual, tuning, self.standardized)


def status_of(gap: float) -> str:
    return "optimal" if gap <= CERTIFIED else "bound"


def column_names(X: Any) -> tuple[Any, ...] | None:
    return tuple(X.columns) if hasattr(X, "columns") else None


def labels(names: tuple[Any, ...] | None, count: int) -> list[Any]:
    """Row or column labels for a data frame."""
    return [safe_label(name) for name in names or range(count)]
