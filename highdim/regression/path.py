"""The whole Lasso path, with its knots."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import qr

from lasserre.common import Array, Summary, as_array, as_count, as_number, current_axes, one_thread

from ..inputs import ROUNDING, check_size
from .certificates import penalized_gap
from .homotopy import pieces
from .problem import RegressionProblem, labels, status_of
from .segment import TIE, PathSegment

LEGEND_SIZE = 12
# With this many rows per column, and enough knots to come, one QR makes every step cheaper.
TALL = 2
FEW_COLUMNS = 30


@dataclass(frozen=True, repr=False, eq=False)
class LassoPath(Summary):
    """The Lasso at every penalty: it is linear between the rows of `coefs`.

    Attributes
    ----------
    lams
        The knots in decreasing order, on the scale of `lasso`, and then the end of the path.
    coefs, intercepts
        The solution at each of `lams`, one per row.
    order
        The columns, in the order in which they first enter.
    gap
        The largest relative duality gap at any of `lams`.
    rows
        The number of observations, n.
    """

    lams: Array
    coefs: Array
    intercepts: Array
    order: Array
    gap: float
    rows: int
    names: tuple[Any, ...] | None

    @property
    def knots(self) -> Array:
        """The positive `lams` times n: the values of `|X'(y - Xb)|_inf`, as in LARS."""
        return self.rows * self.lams[self.lams > 0]

    @property
    def status(self) -> str:
        """`"optimal"` if `gap` is at most 1e-7, and `"bound"` otherwise."""
        return status_of(self.gap)

    def at(self, lam: Any) -> Array:
        """The coefficients at one penalty, or one row for each of several."""
        lam = as_array(lam, "lam", ndim=(0, 1))
        if lam.min() < self.lams[-1]:
            raise ValueError(f"lam must be at least {self.lams[-1]:.6g}, where this path ends")
        position = np.interp(-lam, -self.lams, np.arange(len(self.lams)))
        before = np.floor(position).astype(int)
        after = np.ceil(position).astype(int)
        share = np.asarray(position - before)[..., None]
        return (1 - share) * self.coefs[before] + share * self.coefs[after]

    def to_frame(self) -> Any:
        """The coefficients, with one row per knot."""
        import pandas as pd

        columns = labels(self.names, self.coefs.shape[1])
        return pd.DataFrame(self.coefs, index=pd.Index(self.lams, name="lam"), columns=columns)

    def plot(self, ax: Any = None) -> Any:
        """Each coefficient against the penalty."""
        ax = current_axes(ax)
        lines = ax.plot(self.lams, self.coefs[:, self.order]) if len(self.order) else []
        if 0 < len(lines) <= LEGEND_SIZE:
            names = [str(self.names[j] if self.names else j) for j in self.order]
            ax.legend(lines, [name.replace("$", r"\$") for name in names], ncols=2)
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.set(xlabel="lam", ylabel="coefficient")
        ax.xaxis.set_inverted(True)
        return ax

    def _summary(self) -> dict[str, Any]:
        rows = {"status": self.status, "gap": f"{self.gap:.1e}"}
        return rows | {"lams": self.lams, "order": self.order}


@one_thread()
def lasso_path(
    X: Any,
    y: Any,
    *,
    min_lam: float = 0.0,
    max_knots: int | None = None,
    intercept: bool = False,
    standardize: bool = False,
    positive: bool = False,
) -> LassoPath:
    """The exact solution of `lasso` for every penalty down to `min_lam`, or to `max_knots` knots.

    Ties and duplicated columns are allowed; where the solution is not unique, the path follows one.

    Examples
    --------
    >>> path = lasso_path(np.eye(3), [1, -3, 2])
    >>> path.knots, path.order
    (array([3., 2., 1.]), array([1, 2, 0]))
    >>> path.at(0.5)
    array([ 0. , -1.5,  0.5])
    """
    problem = RegressionProblem.of(X, y, intercept, standardize, positive)
    floor = problem.level(as_number(min_lam, "min_lam", at_least=0))
    limit = np.inf if max_knots is None else as_count(max_knots, "max_knots")
    X = problem.X
    y = problem.y
    norms = problem.norms
    check_size(2 * min(limit, 2 * min(X.shape)) * len(norms), "the path", "set max_knots")
    scores = problem.pull(y @ X)
    top = float(scores.max()) if (scores > ROUNDING * norms * np.linalg.norm(y)).any() else 0.0
    levels = [max(top, floor)]
    coefs = [np.zeros(len(norms))]
    rotation = None
    short_X = X
    short_y = y
    if len(y) > TALL * len(norms) and limit > len(norms) > FEW_COLUMNS:
        rotation, r = qr(np.column_stack([X, y]), mode="economic", check_finite=False)
        short_X = r[:, :-1].copy()
        short_y = r[:, -1].copy()
    duals = [short_y]
    if top > floor:
        start = PathSegment.empty(short_y)
        for face, end in pieces(short_X, short_y, norms, start.active, start.signs, top, positive):
            end = max(end, floor)
            if end >= levels[-1] * (1 - TIE):
                continue
            if len(levels) >= limit:
                break
            levels.append(end)
            coefs.append(face.coef(end, len(norms)))
            duals.append(face.residual(end))
            if end == floor:
                break
    table = np.array(coefs)
    entered = np.flatnonzero(table.any(axis=0))
    rests = y - table[:, entered] @ X[:, entered].T
    dual = np.array(duals) if rotation is None else np.array(duals) @ rotation.T
    gap, _ = penalized_gap(problem, table, rests, dual, np.array(levels))
    order = entered[np.argsort((table[:, entered] != 0).argmax(axis=0), kind="stable")]
    lams = problem.lam(np.array(levels))
    if levels[-1] == floor:
        lams[-1] = min_lam
    return LassoPath(lams, *problem.restore(table), order, gap, len(y), problem.names)
