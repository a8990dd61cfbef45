"""Any system of smooth functions on an interval: Laplace, Stieltjes, Gaussian."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

import lasserre as ls
from lasserre.common import Array, as_array, as_points
from lasserre.sliding import RegionSpace

from .base import Canvas
from .duals import Jet
from .regions import Features, RegionOperator

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

Functions = Callable[[Array], ArrayLike] | Sequence[Callable[[Array], ArrayLike]]

ORDER = 7  # Of the spline that stands in for the functions.
ACCURACY = 2e-14  # Its error, relative to the largest value of each function.
FINEST = 1e-7  # Knots come no closer, in unit coordinates: beyond, derivatives are rounding.
ROUGH = 1e-3  # A larger error at the finest spacing means a jump or a pole.
MAX_ENTRIES = 20_000_000


class SplineFeatures:
    """A vector of splines with the interface of a Series."""

    def __init__(self, spline: BSpline) -> None:
        self._spline = spline

    def __call__(self, points: Array) -> Array:
        return self._spline(points[:, 0])

    def jet(self, points: Array) -> Jet:
        values, first, second = (self._spline(points[:, 0], order) for order in range(3))
        return values, first[..., None], second[..., None, None]

    def _with(self, coefficients: Array) -> Self:
        return type(self)(self._spline.construct_fast(self._spline.t, coefficients, ORDER))

    def __matmul__(self, array: Array) -> Self:
        return self._with(self._spline.c @ array)

    def __mul__(self, factor: float) -> Self:
        return self._with(self._spline.c * factor)


class MarkovSystem(RegionOperator):
    """y_i = sum of a_j f_i(t_j), for smooth real functions f_i on an interval.

    `functions` is a list of functions of an array of k places, or one function that returns a
    `(k, size)` array. They are called only here, to fit a spline to about 14 digits. Nothing
    bounds a function between its samples, so gaps are sampled and results have `proved` false.

    >>> rates = np.arange(3.0)
    >>> MarkovSystem(lambda t: np.exp(-np.outer(t, rates)), (0, 2))([np.log(2)], [4]).round(12)
    array([4., 2., 1.])
    """

    proves = False

    def __init__(
        self,
        functions: Functions,
        interval: ArrayLike,
        *,
        filter: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        import sympy

        ends = as_array(interval, "interval", ndim=1)
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise ValueError(f"interval must be (lower, upper) with lower < upper, not {ends}")
        self.interval = float(ends[0]), float(ends[1])
        knots, spline, self._error = _fit(lambda u: _evaluate(functions, self.to_user(u)))
        super().__init__(spline.c.shape[1], 1, filter, observed)
        self.features = SplineFeatures(spline)
        sample = np.interp(np.arange(2 * len(knots) - 1) / 2, np.arange(len(knots)), knots)[:, None]
        values, slopes, _ = self.features.jet(sample)
        if not values.any():
            raise ValueError("the functions are zero on the whole interval")
        scale = np.abs(values).max()
        rate = np.median(np.linalg.norm(slopes[..., 0] / scale, axis=1))
        rate /= np.linalg.norm(values / scale, axis=1).mean()
        self.bandwidth = 0.0
        region = ls.CompactDomain(ls.box({sympy.Symbol("t"): (-1, 1)}))
        self.region_space = RegionSpace(region, 1 / max(2 * rate, 4))
        self.region_space.sample = sample

    @property
    def rounding(self) -> float:
        return self._error

    def places(self, points: ArrayLike) -> Array:
        lower, upper = self.interval
        places = (as_points(points, 1) - lower) / (upper - lower) * 2 - 1
        if (np.abs(places) > 1 + 1e-9).any():
            raise ValueError(f"points must lie in the interval [{lower:g}, {upper:g}]")
        return np.clip(places, -1, 1)

    def to_user(self, places: Array) -> Array:
        lower, upper = self.interval
        return np.clip(lower + (places + 1) / 2 * (upper - lower), lower, upper)

    def canvas(self) -> Canvas:
        return Canvas(
            "box", np.array(self.interval[:1]), np.array(self.interval[1:]), 8 * self.size
        )

    def highest(
        self, function: Callable[[Array], Array], power: int, found: Array, tol: float
    ) -> tuple[float, Array]:
        return float(function(self.space.sample).max()), found[:0]

    def well_conditioned(self) -> tuple[Features, Array]:
        sizes = np.abs(self.table).max(axis=0)
        convert = np.eye(self.size)[sizes > 0] / sizes[sizes > 0, None]
        return self.features @ (convert * self.gain).T, convert

    def _summary(self) -> dict[str, object]:
        return {"interval": self.interval, **super()._summary()}


def _evaluate(functions: Functions, places: Array) -> Array:
    if callable(functions):
        values = functions(places.copy())
    elif isinstance(functions, Sequence) and functions and all(map(callable, functions)):
        values = [as_array(f(places.copy()), "the value of a function") for f in functions]
        if any(column.shape not in ((), places.shape) for column in values):
            raise ValueError("each function must return one value per place")
        values = np.column_stack([np.broadcast_to(column, places.shape) for column in values])
    else:
        raise TypeError("functions must be a function, or a list of at least one function")
    values = as_array(values, "the value of the functions", ndim=2)
    if len(values) != len(places):
        raise ValueError(
            f"for {len(places)} places, functions must return shape ({len(places)}, size), "
            f"not {values.shape}"
        )
    return values


def _fit(function: Callable[[Array], Array]) -> tuple[Array, BSpline, float]:
    """Knots on [-1, 1], the spline through them and its error, by halving where it is wrong."""
    from scipy.interpolate import make_interp_spline

    knots = np.linspace(-1, 1, 513)
    before = np.inf
    values = function(knots)
    while True:
        spline = make_interp_spline(knots, values, ORDER)
        widths = np.diff(knots)
        middles = knots[:-1] + widths / 2
        exact = function(middles)
        sizes = np.abs(values).max(axis=0)
        errors = (np.abs(spline(middles) - exact) / np.where(sizes > 0, sizes, 1)).max(axis=1)
        # Neighbours are halved too, so that the spacing changes slowly.
        split = (np.convolve(errors > ACCURACY, np.ones(2 * ORDER + 1), "same") > 0) & (
            widths > FINEST
        )
        error = float(errors.max())
        noisy = before / 2 < error < 1e-6  # The functions' own rounding has been reached.
        if not split.any() or noisy or values.size > MAX_ENTRIES:
            break
        where = np.flatnonzero(split) + 1
        before = error
        knots = np.insert(knots, where, middles[split])
        values = np.insert(values, where, exact[split], axis=0)
    if error > ROUGH:
        raise ValueError(
            "the functions must be smooth, but they jump or vary too fast at "
            f"{(middles[errors.argmax()] + 1) / 2:.1%} of the interval"
        )
    return knots, spline, max(float(np.quantile(errors, 0.9)), ACCURACY)
