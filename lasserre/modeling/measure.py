"""Measures: unknown ones, whose integrals make a problem, and atomic ones, which answer it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import NotPolynomial, Parser, as_expression, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.series import Series
from ..algebra.system import System
from ..common import Array, Summary, as_array, as_flag
from ..hierarchy.compact import CompactDomain
from ..sets.domain import Domain
from ..sets.lifting.lift import Lift
from .affine import Affine, Source, new_token
from .display import plot_points, points_frame
from .domains import as_domain


@dataclass(frozen=True, eq=False)
class Integrands(Source):
    """Integrals of polynomials against a measure, or with `absolute` against its modulus."""

    measure: Measure
    polynomials: tuple[Polynomial, ...] | Series
    absolute: bool = False

    def _values(self, points: Array) -> Array:
        if isinstance(self.polynomials, Series):
            return self.polynomials(self.polynomials.scaling.to_unit(points)).reshape(
                len(points), self.size
            )
        return System(self.polynomials, self.measure.domain.dim, exact=True).values(points.real)

    def at_generic_point(self, point: Array) -> Array:
        """Values that satisfy the same linear relations as the polynomials do."""
        if isinstance(self.polynomials, Series):
            return self.polynomials(point[None]).ravel()
        return self._values(point[None])[0]

    def as_expressions(self) -> Sequence[sp.Expr]:
        own = self.polynomials
        polynomials = own.polynomials() if isinstance(own, Series) else own
        return [to_sympy(p, self.measure.domain.variables) for p in polynomials]

    def within(self, lift: Lift) -> tuple[Polynomial, ...] | Series:
        """The integrands in the coordinates of the problem's lift of their measure."""
        if lift.is_trivial and not isinstance(self, LiftedIntegrands):
            return self.polynomials
        return tuple(lift.polynomial(one, "the integrand") for one in self.as_expressions())

    def against(self, atoms: AtomicMeasure) -> Array:
        return (np.abs(atoms.weights) if self.absolute else atoms.weights) @ self._values(
            atoms.points
        )


@dataclass(frozen=True, eq=False)
class LiftedIntegrands(Integrands):
    """Integrals of `expressions`, which are `polynomials` only in the coordinates of `lift`."""

    expressions: tuple[sp.Expr, ...] = field(kw_only=True)
    lift: Lift = field(kw_only=True)

    def as_expressions(self) -> Sequence[sp.Expr]:
        return self.expressions

    def _values(self, points: Array) -> Array:
        system = System(self.lift.integrands, len(self.lift.coordinates), exact=True)
        return system.values(self.lift.images(points))


class Measure:
    """An unknown measure on a domain: nonnegative, or `signed`. `mu(p)` is the integral of p.

    p is a sympy polynomial, a nested list or matrix of them, or a `Series`. It may hold all that
    `minimize` lifts, such as roots and sines. The measure then lives where those have values.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> Measure(ls.box({x: (0, 1)}))([1, x, x**2]).shape
    (3,)
    """

    def __init__(self, domain: Domain | CompactDomain, *, signed: bool = False) -> None:
        self.domain = as_domain(domain)
        self.signed = as_flag(signed, "signed")
        self.token = new_token()

    def __call__(self, integrand: Any) -> Affine:
        if isinstance(integrand, Series):
            if integrand.dim != self.domain.dim:
                raise ValueError(
                    f"the series has {integrand.dim} variables, and the domain {self.domain.dim}"
                )
            return Affine.of(
                Integrands(int(np.prod(integrand.shape)), self, integrand), integrand.shape
            )
        array = np.array(
            integrand.as_expr() if isinstance(integrand, sp.Poly) else integrand, dtype=object
        )
        parser = Parser(self.domain.variables)
        try:
            polynomials = tuple(parser(item, "the integrand") for item in array.flat)
        except NotPolynomial:
            expressions = tuple(as_expression(item, "the integrand") for item in array.flat)
            lift = Lift(self.domain.variables, self.domain.clauses, integrands=expressions)
            source = LiftedIntegrands(
                array.size, self, lift.integrands, expressions=expressions, lift=lift
            )
            return Affine.of(source, array.shape)
        return Affine.of(Integrands(array.size, self, polynomials), array.shape)

    def lift_for(self, sources: Sequence[Integrands]) -> Lift:
        """The one lift in which all the measure's integrands in a problem are polynomials."""
        own = [source for source in sources if source.measure == self]
        if self.domain.lift.is_trivial and not any(isinstance(s, LiftedIntegrands) for s in own):
            return self.domain.lift
        expressions = [expression for source in own for expression in source.as_expressions()]
        return Lift(self.domain.variables, self.domain.clauses, integrands=expressions)

    @property
    def total_variation(self) -> Affine:
        """The mass of the modulus. Minimise it, or bound it above."""
        return Affine.of(Integrands(1, self, (Polynomial.constant(1),), absolute=True), ())

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Measure) and self.token == other.token

    def __repr__(self) -> str:
        return f"<{'signed' if self.signed else 'nonnegative'} measure in {self.domain.variables}>"


@dataclass(frozen=True, repr=False, eq=False)
class AtomicMeasure(Summary):
    """Finitely many `points`, `(k, d)`, with `weights`. Calling it integrates a polynomial.

    >>> x = sp.Symbol("x")
    >>> AtomicMeasure(np.array([[1.0], [3.0]]), np.array([0.5, 0.5]), Domain(variables=[x]))(x**2)
    5.0
    """

    points: Array
    weights: Array
    domain: Domain

    def __post_init__(self) -> None:
        points = as_domain(self.domain).as_points(self.points)
        weights = as_array(self.weights, "weights", ndim=1, allow_empty=True)
        if len(weights) != len(points):
            raise ValueError(f"there are {len(points)} points, but {len(weights)} weights")
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "weights", weights)

    def __call__(self, integrand: Any) -> Any:
        integrals = Measure(self.domain)(integrand)
        (source,) = integrals.parts
        assert isinstance(source, Integrands)
        values = source.against(self).reshape(integrals.shape)
        return values if values.ndim else float(values)

    def __len__(self) -> int:
        return len(self.weights)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a column for each variable, and one of weights."""
        return points_frame(self.points, self.domain.variables, weight=self.weights)

    def plot(self, ax: Any = None) -> Any:
        """Draw the atoms on the domain. Returns the matplotlib axes."""
        return plot_points(self.domain, self.points, ax, weights=self.weights)

    def _summary(self) -> dict[str, Any]:
        return {"points": self.points, "weights": self.weights}
