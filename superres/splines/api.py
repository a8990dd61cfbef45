"""`spline_knots`: the knots of a spline from noisy samples, after De Castro and Mijoule."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import Legendre, legendre
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array, as_count, current_axes, one_thread

from ..estimators.task import as_tolerance
from ..inputs import Observations, by_label
from ..operators.base import CHUNK
from ..results import Recovery, Truth
from ..thresholds import as_level
from .powers import TruncatedPowers, truncated_powers
from .search import KnotPlan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DEGREE = 5  # Beyond, truncated powers less their polynomial part have too few digits left.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SplineFit(Recovery):
    """The spline `polynomial(x)` plus the sum of `weights * (x - points)_+^degree / degree!`.

    So a weight is the jump of the highest derivative at its knot. The other attributes are those of
    `Recovery`. A step of degree 0 lies midway between two samples, and has no standard error.

    >>> import superres
    >>> x = np.linspace(0, 1, 21)
    >>> superres.spline_knots(x, abs(x - 0.33)).predict([0, 0.33, 2]).round(9) + 0
    array([0.33, 0.  , 1.67])
    """

    degree: int
    polynomial: Legendre
    samples: tuple[Array, Array]

    estimator = "spline_knots"

    @property
    def point_errors(self) -> Array:
        return super().point_errors if self.degree else np.full(self.points.shape, np.nan)

    def predict(self, x: ArrayLike) -> Array:
        """The spline at these places. Outside the samples, its end pieces continue."""
        x = as_array(x, "x", allow_empty=True)
        parts = np.array_split(x.ravel(), 1 + x.size * len(self.points) // CHUNK)
        powers = [
            self.weights @ truncated_powers(part, self.points[:, 0], self.degree) for part in parts
        ]
        return self.polynomial(x) + np.concatenate(powers).reshape(x.shape)

    def plot(self, ax: Axes | None = None, *, truth: Truth | None = None) -> Axes:
        """The samples, the spline and its knots. `truth` is `(points, weights)` to compare."""
        axes = current_axes(ax)
        (x, y) = self.samples
        knots = self.points[:, 0]
        grid = np.union1d(np.linspace(x[0], x[-1], 1000), knots)
        axes.plot(x, y, ".", color="0.6", markersize=3, label="samples")
        axes.plot(grid, self.predict(grid), color="C3", label="spline")
        axes.plot(knots, self.predict(knots), "o", color="C3", label="knots")
        for knot in () if truth is None else self.op.measure(*truth)[0][:, 0]:
            axes.axvline(knot, color="black", linewidth=0.7, linestyle="--")
        axes.set(xlabel="x", ylabel="y")
        axes.legend()
        return axes


@one_thread()
def spline_knots(
    x: ArrayLike,
    y: ArrayLike,
    degree: int = 1,
    *,
    errors: ArrayLike | None = None,
    alpha: float = 0.04,
    tol: float = 1e-8,
) -> SplineFit:
    """The spline with as few knots as the samples need, off any grid and with no tuning.

    Args:
        x: Where the samples were taken, in any order.
        y: The samples. NaN here or in `x` marks a missing one.
        degree: Of the pieces: 0 for steps, 1 for a broken line, 3 for a cubic spline.

    The other arguments are those of `recover`.

    >>> x = np.linspace(0, 10, 200)
    >>> noise = np.random.default_rng(0).normal(0, 0.02, 200)
    >>> fit = spline_knots(x, np.interp(x, [0, 3, 7, 10], [0, 3, -1, -1]) + noise)
    >>> fit.points.ravel().round(1), fit.weights.round(1)
    (array([3., 7.]), array([-2.,  1.]))
    """
    degree = as_count(degree, "degree", at_least=0)
    if degree > MAX_DEGREE:
        raise ValueError(f"degree must be at most {MAX_DEGREE}, but is {degree}")
    places = as_array(by_label(x, y, "x"), "x", ndim=1, allow_nan=True)
    values = as_array(y, "y", ndim=1, allow_nan=True)
    if len(places) != len(values):
        raise ValueError(f"x has {len(places)} entries, but y has {len(values)}")
    used = np.flatnonzero(~np.isnan(places + values))
    used = used[np.argsort(places[used], kind="stable")]
    if (distinct := len(np.unique(places[used]))) < 2 * degree + 3:
        raise ValueError(
            f"a knot of degree {degree} needs samples at {2 * degree + 3} different x, "
            f"but there are {distinct}"
        )
    if errors is not None:
        errors = as_array(by_label(errors, y, "errors"), "errors", ndim=(0, 1), allow_nan=True)
        if errors.ndim and len(errors) != len(values):
            raise ValueError(f"y has {len(values)} entries, but errors has {len(errors)}")
        errors = np.broadcast_to(errors, values.shape)[used]
    places = places[used]
    values = values[used]
    op = TruncatedPowers(places, degree)
    columns = legendre.legvander(2 * op.x - 1, degree)
    data = Observations.read(values, op, False, False, errors, columns)
    plan = KnotPlan(data, as_level(alpha), as_tolerance(tol), 0)
    atoms, sigma = plan.search(data)
    fields = vars(replace(plan.result(data, atoms, sigma), background=0.0))
    polynomial = Legendre(data.trend_terms(atoms), places[[0, -1]])
    fit = SplineFit(**fields, degree=degree, polynomial=polynomial, samples=(places, values))
    return fit.completed()
