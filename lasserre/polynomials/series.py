"""Arrays of polynomials in the Chebyshev basis of a box."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.linalg as la

from ..common import Array
from . import bases
from .exact import Monomial, Polynomial, rational, to_float
from .frame import Frame
from .jets import WORK_ENTRIES, Jet


@dataclass(frozen=True, eq=False)
class Series:
    """An array of polynomials of the unit coordinates of a `Region`, which makes it.

    `coefficients` has one row per Chebyshev basis function, then the axes of `shape`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> ls.Region(ls.box({x: (0, 4)})).series([x, x**2])(np.array([[0.5]]))
    array([[3., 9.]])
    """

    frame: Frame
    degree: int
    coefficients: Array

    __array_ufunc__ = None  # So that `array * series` comes here.

    @classmethod
    def of(cls, polynomials: Sequence[Polynomial], frame: Frame) -> Series:
        """From polynomials in the user's variables, rounded after the change of units."""
        dim, degree = len(frame.centre), max((p.degree for p in polynomials), default=0)
        coefficients = np.zeros((bases.basis_size(dim, degree), len(polynomials)))
        for column, polynomial in zip(coefficients.T, polynomials):
            pulled = frame.pull(polynomial, True)
            column[bases.positions(bases.powers_of(list(pulled.terms), range(dim)))] = pulled.floats
        return cls(frame, degree, coefficients)

    @classmethod
    def interpolating(cls, function: Callable[[Array], Array], degree: int, frame: Frame) -> Series:
        nodes, factors = _interpolation(len(frame.centre), degree)
        values = np.asarray(function(nodes), dtype=float)
        coefficients = la.lu_solve(factors, values.reshape(len(nodes), -1))
        return cls(frame, degree, coefficients.reshape(values.shape))

    @property
    def dim(self) -> int:
        return len(self.frame.centre)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coefficients.shape[1:]

    def __call__(self, points: Array) -> Array:
        points = np.asarray(points, dtype=float)
        return self._combine(points, self._flat).reshape(len(points), *self.shape)

    def jet(self, points: Array) -> Jet:
        """Values `(k, *shape)`, gradients `(k, *shape, d)` and Hessians `(k, *shape, d, d)`."""
        shape = (len(points), *self.shape)
        first, second = self._derivatives
        basis = bases.vandermonde(points, bases.exponents(self.dim, self.degree), True)
        return (
            (basis @ self._flat).reshape(shape),
            (basis[:, : len(first)] @ first).reshape(*shape, self.dim),
            (basis[:, : len(second)] @ second).reshape(*shape, self.dim, self.dim),
        )

    def outer(self) -> Series:
        """The matrix of products of a vector of polynomials."""
        size = len(self.coefficients)
        table = bases.gram_map(self.dim, self.degree, True).T
        # Contracting one side at a time never forms the products of all pairs of coefficients.
        half = table.reshape((table.shape[0] * size, size)).tocsr() @ self.coefficients
        whole = self.coefficients.T @ half.reshape(table.shape[0], size, -1)
        return Series(self.frame, 2 * self.degree, (whole + whole.transpose(0, 2, 1)) / 2)

    def __matmul__(self, array: Array) -> Series:
        return replace(self, coefficients=self.coefficients @ array)

    def __getitem__(self, index: Any) -> Series:
        index = index if isinstance(index, tuple) else (index,)
        return replace(self, coefficients=self.coefficients[:, *index])

    def __mul__(self, factor: float | Array) -> Series:
        return replace(self, coefficients=self.coefficients * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Series:
        return self * -1.0

    def polynomial(self) -> Polynomial:
        """A scalar series as an exact polynomial of the unit coordinates."""
        values = map(rational, self.coefficients.tolist())
        return Polynomial(dict(zip(bases.monomials(self.dim, self.degree), values)), True)

    def terms_in(self, frame: Frame, chebyshev: bool) -> dict[Monomial, Array]:
        """The flattened array of coefficients of each basis function of another frame."""
        terms = dict(zip(bases.monomials(self.dim, self.degree), self._flat))
        if frame == self.frame and chebyshev:
            return terms
        return frame.pull_terms(terms, True, chebyshev, self.frame, to_float)

    @property
    def _flat(self) -> Array:
        return self.coefficients.reshape(len(self.coefficients), -1)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        parts = [self._flat]
        for degree in (self.degree, max(self.degree - 1, 0)):
            last = parts[-1]
            stacked = bases.partial_derivatives(self.dim, degree, True) @ last
            size = bases.basis_size(self.dim, max(degree - 1, 0))
            lowered = stacked.reshape(self.dim, len(last), -1)[:, :size]
            parts.append(lowered.transpose(1, 2, 0).reshape(size, -1))
        return parts[1], parts[2]

    def _combine(self, points: Array, coefficients: Array) -> Array:
        powers = bases.exponents(self.dim, self.degree)
        chunk = max(WORK_ENTRIES // len(powers), 1)
        pieces = (points[i : i + chunk] for i in range(0, max(len(points), 1), chunk))
        return np.vstack([bases.vandermonde(p, powers, True) @ coefficients for p in pieces])


@lru_cache(maxsize=16)
def _interpolation(dim: int, degree: int) -> tuple[Array, Any]:
    nodes = bases.box_nodes(dim, degree)
    return nodes, la.lu_factor(bases.vandermonde(nodes, bases.exponents(dim, degree), True))
