"""Monomial moments on a compact semi-algebraic set."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

import lasserre as ls
from lasserre.common import Array, as_count
from lasserre.sliding import RegionSpace

from .base import EPSILON, Canvas, MeasureUnknowns
from .duals import Kind
from .regions import LOST, Features, RegionOperator
from .relaxed import PolynomialMeasure

MAX_MOMENTS = 5000  # Whitening them is a dense factorisation, and so is every proof.
LARGEST = 1e140  # The squares of larger monomials, summed, could overflow.
ON_LINE = 1e-4  # Roots this near the real line lie on it.


class Moments(RegionOperator):
    """y = sum of a_j t_j^alpha, for all monomials up to a total degree, on a compact `Domain`.

    The order is 1, x, y, x^2, xy, y^2; `monomials` lists it. `filter` and `observed` are those of
    `Operator`.

    >>> import lasserre as ls, sympy as sp
    >>> x, y = sp.symbols("x y")
    >>> Moments(ls.ball([x, y], radius=4), 2)([[1, 2]], [3]).round(12)
    array([ 3.,  3.,  6.,  3.,  6., 12.])
    """

    features: ls.Series

    def __init__(
        self,
        domain: ls.Domain,
        degree: int,
        *,
        filter: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        if not isinstance(domain, ls.Domain):
            raise TypeError(f"domain must be a lasserre.Domain, not {type(domain).__name__}")
        self.domain = domain
        self.degree = as_count(degree, "degree", at_least=0)
        size = math.comb(domain.dim + self.degree, domain.dim)
        if size > MAX_MOMENTS:
            raise ValueError(
                f"degree {degree} in {domain.dim} variables means {size:,} moments, over the limit "
                f"of {MAX_MOMENTS:,}. Lower the degree; on the sphere, use SphericalHarmonics."
            )
        super().__init__(size, domain.dim, filter, observed)
        self.region = ls.CompactDomain(domain)
        self.monomials = [
            math.prod(factors, start=domain.variables[0] ** 0)
            for total in range(self.degree + 1)
            for factors in itertools.combinations_with_replacement(domain.variables, total)
        ]
        reach = np.abs([self.region.lower, self.region.upper]).max()
        if reach and self.degree * abs(np.log(reach)) > np.log(LARGEST):
            raise ValueError(
                f"monomials of degree {degree} at coordinates of size {reach:g} leave the range "
                "of floating point. Rescale the variables."
            )
        self.features = self.region.series(self.monomials)
        self.bandwidth = 2.0 * self.degree
        samples = max(1000 * min(self.dim, 4), 8 * size)
        self.region_space = RegionSpace(self.region, 1 / max(self.degree, 2), samples)

    def observe(self, points: Array, weights: Array) -> Array:
        # The box's basis would leave small moments with the errors of the largest on the box.
        columns: dict[tuple[int, ...], Array] = {(): weights}
        for total in range(1, self.degree + 1):
            for key in itertools.combinations_with_replacement(range(self.dim), total):
                columns[key] = columns[key[:-1]] * points[:, key[-1]]
        return np.array([column.sum() for column in columns.values()]) * self.gain

    @property
    def names(self) -> list[str]:
        return [str(variable) for variable in self.domain.variables]

    def places(self, points: ArrayLike) -> Array:
        return self.region.to_unit(self.checked(points))

    def to_user(self, places: Array) -> Array:
        return self.region.from_unit(places)

    def constant(self) -> Array | None:
        return (np.arange(self.size) == 0) / self.gain[0] if self.gain[0] else None

    def contains(self, points: Array) -> Array:
        return self.domain.contains(points)

    def canvas(self) -> Canvas:
        radii = np.linalg.norm(self.to_user(self.space.sample), axis=1)
        is_sphere = self.dim == 3 and np.allclose(radii, 1)
        return Canvas("sphere" if is_sphere else "box", self.region.lower, self.region.upper, 0)

    def relaxed_measures(self, kind: Kind, order: int | None) -> list[MeasureUnknowns]:
        return [PolynomialMeasure(self.region, self.features, np.eye(self.size), kind, self.places)]

    def block_size(self, kind: Kind) -> float:
        return math.comb(self.degree // 2 + 2 + self.dim, self.dim)

    def _series(self, function: Callable[[Array], Array], power: int) -> ls.Series:
        if isinstance(function, ls.Series):
            return function
        return self.region.interpolate(function, power * self.degree)

    def critical_points(self, polynomial: Features) -> Array:
        roots = np.polynomial.Chebyshev(self._series(polynomial, 1).coefficients).deriv().roots()
        return roots[(abs(roots.imag) < ON_LINE) & (abs(roots.real) < 1)].real[:, None]

    def highest(
        self, function: Callable[[Array], Array], power: int, found: Array, tol: float
    ) -> tuple[float, Array]:
        polynomial = self._series(function, power)
        # Any bound below 1 will do, and a loose one is cheap.
        room = (1 - polynomial(found).max(initial=-np.inf)) / 4
        if polynomial.coefficients[0] + np.abs(polynomial.coefficients[1:]).sum() <= 1:
            return 1.0, found[:0]
        result = ls.maximize(
            polynomial,
            self.region,
            tol=1e-13,
            atol=min(max(tol, abs(room)), 1e-2),
            starts=self.to_user(found) if len(found) else None,
            all_points=False,
        )
        return result.upper_bound, self.region.to_unit(result.points)

    def well_conditioned(self) -> tuple[ls.Series, Array]:
        passed = self.gain != 0
        columns = (self.features.coefficients * self.gain)[:, passed]
        basis, triangle = np.linalg.qr(columns)
        signs = np.sign(triangle.diagonal())
        if not signs.all():
            raise self.imprecise(1.0)
        convert = solve_triangular(triangle * signs[:, None], np.eye(self.size)[passed], trans="T")
        return self.region.chebyshev(self.degree) @ (basis * signs), convert

    def check_precision(self) -> None:
        lower = self.region.lower
        upper = self.region.upper
        offset = (np.abs(lower + upper) / np.where(upper > lower, upper - lower, np.inf)).max()
        if offset > 3 and self.degree * np.log(offset) > np.log(LOST / EPSILON):
            raise self.imprecise(1.0)

    def imprecise(self, precision: float) -> ValueError:
        return ValueError(
            f"monomial moments of degree {self.degree} on this domain have lost their precision: "
            f"rounding leaves a relative error of {min(precision, 1):.0e} or more in what they say "
            "about the measure. Take the moments about the centre of the domain, not about a far "
            "origin, or lower the degree."
        )

    def _summary(self) -> dict[str, object]:
        return {"variables": self.domain.variables, "degree": self.degree, **super()._summary()}
