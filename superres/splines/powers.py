"""Truncated powers as an operator: a knot at t adds (x - t)_+^d / d! to the samples at x.

The dual function is then a spline with a knot at every sample. Running sums give its pieces, and
the roots of their derivatives give its supremum.
"""

from __future__ import annotations

import copy
import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PPoly

from lasserre.common import Array, as_points
from lasserre.sliding import Cuboid

from ..operators.base import EPSILON, Canvas, Operator, check_gain
from ..operators.dictionaries import Dictionary, TabulatedDictionary
from ..operators.duals import DualFunction, Jet, Kind, heights

CURVE_PLACES = 200  # The curve of normalised knots is measured at this many places.


def truncated_powers(x: Array, knots: Array, degree: int) -> Array:
    """(x - knot)_+^degree / degree!, with a row for each knot. A negative degree gives zero."""
    if degree <= 0:
        return (x > knots[:, None]) * float(degree == 0)
    return np.maximum(x - knots[:, None], 0) ** degree / math.factorial(degree)


def power_sums(x: Array, coefficients: Array, degree: int) -> PPoly:
    """The sum of coefficients times (x - t)_+^degree / degree!, as a function of t.

    x is sorted. The coefficients may have further axes.
    """
    gaps = np.diff(x).reshape(-1, *[1] * (coefficients.ndim - 1))
    # sums[p][i] is the sum over j > i for the degree p, at t = x[i].
    sums = [np.cumsum(coefficients[:0:-1], axis=0)[::-1]]
    ahead = [sums[0]]  # The same at t = x[i + 1].
    for p in range(1, degree + 1):
        gains = np.sum([ahead[q] * gaps ** (p - q) / math.factorial(p - q) for q in range(p)], 0)
        sums.append(np.cumsum(gains[::-1], axis=0)[::-1])
        ahead.append(sums[p] - gains)
    pieces = [
        sums[p] * (-1) ** (degree - p) / math.factorial(degree - p) for p in range(degree + 1)
    ]
    return PPoly.construct_fast(np.array(pieces), x)


class TruncatedPowers(Operator):
    """For samples at sorted places x. Its own coordinate runs from 0 to 1 over them."""

    coherent = True
    dense_atoms = 10_000
    can_move = True  # Whether Newton's method may move the knots.

    def __init__(self, x: Array, degree: int) -> None:
        super().__init__(len(x), 1, None, None)
        self.degree = degree
        self.start = float(x[0])
        self.span = float(x[-1] - x[0])
        self.x = (x - self.start) / self.span
        self.gain = np.full(len(x), np.float64(self.span) ** degree)
        check_gain(self.gain, "the range of x to the power of the degree")
        self.bandwidth = 2 * float(np.abs(x).max()) / self.span * degree
        distinct = np.unique(self.x)
        # Nearer to an end, a knot would only free the samples beyond it, whatever its place.
        self.nodes = distinct[degree : len(distinct) - degree]
        self.middles = (self.nodes[1:] + self.nodes[:-1]) / 2

    def with_fixed_knots(self) -> Self:
        other = copy.copy(self)
        other.can_move = False
        return other

    @property
    def names(self) -> list[str]:
        return ["knot"]

    def places(self, points: ArrayLike) -> Array:
        return (as_points(points, 1) - self.start) / self.span

    def to_user(self, places: Array) -> Array:
        return self.start + places * self.span

    def canvas(self) -> Canvas:
        lower = self.to_user(self.space.lower)
        upper = self.to_user(self.space.upper)
        return Canvas("box", lower, upper, 0)

    @cached_property
    def space(self) -> Cuboid:
        ends = self.nodes if self.degree else self.middles
        return Cuboid(ends[:1], ends[-1:], 0.05)

    @cached_property
    def _curve(self) -> tuple[float, Array]:
        """The length of the curve of normalised knots, and their squared norms along it."""
        # The curve turns fastest near the ends, where these places are densest.
        shares = (1 - np.cos(np.linspace(0, np.pi, CURVE_PLACES))) / 2
        knots = self.middles[np.unique(np.rint(shares * (len(self.middles) - 1)).astype(int))]
        angles = []
        energies = []
        before = None
        for knot in knots:
            # A power on the left differs by a polynomial, and is the smaller in the first half.
            side = 1 if knot > 0.5 else -1
            row = truncated_powers(side * self.x, np.array([side * knot]), self.degree)[0]
            row = self.detrended(row * self.gain)
            energies.append(row @ row)
            row /= np.sqrt(energies[-1])
            angles.append(0.0 if before is None else math.acos(min(float(abs(row @ before)), 1.0)))
            before = row
        return float(np.sum(angles)), np.array(energies)

    @cached_property
    def energy(self) -> float:
        return float(self._curve[1].mean())

    def energy_sample(self) -> Array:
        return self._curve[1]

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        return 1.0, self._curve[0]

    def search_growth(self, counts: Array) -> Array:
        """Each piece of the spline has a curve of its own, as long as the log of its samples."""
        pieces = counts + 1
        return pieces * np.log(1 + self.count / pieces) / np.log(1 + self.count)

    @property
    def rounding(self) -> float:
        """Far from zero, the rounding of x itself moves the samples."""
        return self.sum_rounding + EPSILON * self.bandwidth / 2

    @property
    def sum_rounding(self) -> float:
        """Of sums at the x that were given. Taking the polynomial out of a power cancels most."""
        return EPSILON * (8 + self.degree + 8**self.degree)

    @property
    def can_scan(self) -> bool:
        return True

    def scan(self, residual: Array, basis: Array) -> tuple[Array, Array]:
        assert self.trend is not None
        degree = self.degree
        columns = np.column_stack([self.trend, basis])
        rest = residual - columns @ (residual @ columns)
        both = np.column_stack([rest, columns]) * self.gain[:, None]
        products = power_sums(self.x, both, degree)(self.middles)
        squares = power_sums(self.x, self.gain**2, 2 * degree)(self.middles)
        squares *= math.comb(2 * degree, degree)
        # The floor keeps a knot that the others nearly span from being judged by its rounding.
        left = np.maximum(squares - (products[:, 1:] ** 2).sum(axis=1), 0) + 1e-13 * squares
        return self.middles[:, None], products[:, 0] / np.sqrt(left)

    def whole_dictionary(self, places: Array) -> Dictionary[SplineDual]:
        def derivatives() -> Array:
            slopes = truncated_powers(self.x, places[:, 0], self.degree - 1)
            return (slopes * (-self.gain * self.can_move))[:, None]

        def jet(function: SplineDual) -> Jet:
            values, slopes, bends = (function.spline(places, order) for order in range(3))
            return values[:, 0], slopes * self.can_move, bends[..., None] * self.can_move

        values = truncated_powers(self.x, places[:, 0], self.degree) * self.gain
        return TabulatedDictionary(values, derivatives, jet)

    def dual_function(self, coefficients: Array) -> SplineDual:
        return SplineDual(self, coefficients)


class SplineDual(DualFunction):
    def __init__(self, op: TruncatedPowers, coefficients: Array) -> None:
        self.op = op
        self.spline = power_sums(op.x, coefficients * op.gain, op.degree)

    def __call__(self, points: Array) -> Array:
        return self.spline(points[:, 0])

    @cached_property
    def _candidates(self) -> Array:
        """Sorted places, among which are all local extrema."""
        op = self.op
        if op.degree == 0:
            return op.middles
        if op.degree == 1:
            return op.nodes
        roots = self.spline.derivative().roots(discontinuity=False, extrapolate=False)
        return np.union1d(op.nodes, roots[(roots > op.nodes[0]) & (roots < op.nodes[-1])])

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        values = self.spline(self._candidates)
        height = heights(values, kind)
        around = np.pad(height, 1, constant_values=-np.inf)
        is_peak = (height > around[:-2]) & (height >= around[2:])
        index = np.flatnonzero(is_peak & (height > max(floor, share * height.max())))
        index = index[np.argsort(-height[index], kind="stable")]
        index = index[self.op.space.thin(self._candidates[index, None], self.op.space.resolution)]
        return self._candidates[index, None], values[index]

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        top = float(heights(self.spline(self._candidates), kind).max(initial=0))
        return top * (1 + self.op.sum_rounding), self.peaks(kind, level * (1 + tol), 0.0)[0]
