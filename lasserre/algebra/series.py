"""Arrays of polynomials in the Chebyshev basis of a box."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.linalg as la

from ..common import Array
from .basis import Basis, basis_size, graded_places, powers_of
from .families import CHEBYSHEV, Expansion, Family
from .nodes import box_nodes
from .polynomial import Polynomial, Word
from .rationals import rational
from .scaling import Scaling
from .system import WORK_ENTRIES, Jet


@dataclass(frozen=True, eq=False)
class Series:
    """An array of polynomials of the unit coordinates of a `CompactDomain`, which makes it.

    `coefficients` has one row per Chebyshev basis function, then the axes of `shape`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> ls.CompactDomain(ls.box({x: (0, 4)})).series([x, x**2])(np.array([[0.5]]))
    array([[3., 9.]])
    """

    scaling: Scaling
    degree: int
    coefficients: Array

    __array_ufunc__ = None  # So that `array * series` comes here.

    @classmethod
    def of(cls, polynomials: Sequence[Polynomial], scaling: Scaling) -> Series:
        """From polynomials in the user's variables, rounded after the change of units."""
        dim = len(scaling.centre)
        degree = max((p.degree for p in polynomials), default=0)
        coefficients = np.zeros((basis_size(dim, degree), len(polynomials)))
        for column, polynomial in zip(coefficients.T, polynomials):
            expansion = scaling.expand(polynomial, CHEBYSHEV)
            column[graded_places(powers_of(list(expansion.terms), dim))] = expansion.floats
        return cls(scaling, degree, coefficients)

    @classmethod
    def interpolating(
        cls, function: Callable[[Array], Array], degree: int, scaling: Scaling
    ) -> Series:
        nodes, factors = _interpolation(len(scaling.centre), degree)
        values = np.asarray(function(nodes), dtype=float)
        coefficients = la.lu_solve(factors, values.reshape(len(nodes), -1))
        return cls(scaling, degree, coefficients.reshape(values.shape))

    @property
    def dim(self) -> int:
        return len(self.scaling.centre)

    @property
    def basis(self) -> Basis:
        return Basis.graded(CHEBYSHEV, self.dim, self.degree)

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
        basis = self.basis.values(points)
        return (
            (basis @ self._flat).reshape(shape),
            (basis[:, : len(first)] @ first).reshape(*shape, self.dim),
            (basis[:, : len(second)] @ second).reshape(*shape, self.dim, self.dim),
        )

    def outer(self) -> Series:
        """The matrix of products of a vector of polynomials."""
        size = len(self.coefficients)
        table = self.basis.squares.T
        # Contracting one side at a time never forms the products of all pairs of coefficients.
        half = table.reshape((table.shape[0] * size, size)).tocsr() @ self.coefficients
        whole = self.coefficients.T @ half.reshape(table.shape[0], size, -1)
        return Series(self.scaling, 2 * self.degree, (whole + whole.transpose(0, 2, 1)) / 2)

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

    def polynomials(self) -> list[Polynomial]:
        """The entries, flattened, as exact polynomials of the user's variables."""
        words = self.basis.words
        return [
            self.scaling.restore(Expansion(dict(zip(words, map(rational, column))), CHEBYSHEV))
            for column in self._flat.T.tolist()
        ]

    def terms_in(self, scaling: Scaling, family: Family) -> dict[Word, Array]:
        """The flattened array of coefficients of each word, in other coordinates."""
        terms = dict(zip(self.basis.words, self._flat))
        if scaling == self.scaling and family == CHEBYSHEV:
            return terms
        return scaling.convert(terms, self.scaling, CHEBYSHEV, family)

    @property
    def _flat(self) -> Array:
        return self.coefficients.reshape(len(self.coefficients), -1)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        parts = [self._flat]
        for degree in (self.degree, max(self.degree - 1, 0)):
            last = parts[-1]
            stacked = Basis.graded(CHEBYSHEV, self.dim, degree).derivatives @ last
            size = basis_size(self.dim, max(degree - 1, 0))
            lowered = stacked.reshape(self.dim, len(last), -1)[:, :size]
            parts.append(lowered.transpose(1, 2, 0).reshape(size, -1))
        return parts[1], parts[2]

    def _combine(self, points: Array, coefficients: Array) -> Array:
        basis = self.basis
        chunk = max(WORK_ENTRIES // len(basis), 1)
        pieces = (points[i : i + chunk] for i in range(0, max(len(points), 1), chunk))
        return np.vstack([basis.values(p) @ coefficients for p in pieces])


@lru_cache(maxsize=16)
def _interpolation(dim: int, degree: int) -> tuple[Array, tuple[Array, Array]]:
    nodes = box_nodes(dim, degree)
    return nodes, la.lu_factor(Basis.graded(CHEBYSHEV, dim, degree).values(nodes))
