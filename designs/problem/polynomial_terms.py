"""Polynomial regressors, in products of Chebyshev polynomials on the unit box.

The change of basis can be as ill-conditioned as it likes, since the terms are eliminated against
each other in rational numbers before anything is rounded.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy.linalg as la
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

from ..spaces.basis import ProductBasis, Term
from ..spaces.coding import Coding
from ..spaces.space import DesignSpace
from .regressors import DEPENDENT, BasisChange, RegressorJet, Regressors, orthogonalised

Key = TypeVar("Key")
Row = dict[Term, fmpq]  # A polynomial.
Combination = dict[int, fmpq]  # Of numbered rows.

ROUNDED = fmpq(1, 10**14)  # What is left of a term below this share is the rounding of its input.


class PolynomialRegressors(Regressors):
    """The table is that of `basis`. Terms that are independent on `sample` are kept."""

    def __init__(
        self, terms: Sequence[sp.Expr], space: DesignSpace, coding: Coding, sample: Array
    ) -> None:
        symbols = space.factors.symbols if space.factors else space.variables
        typed = [
            ls.parse(term, symbols, f"model term {i}").terms for i, term in enumerate(terms, 1)
        ]
        numbers, reduced, lower, inverse = _eliminated(_in_basis(typed, space, coding), typed)
        marks = {j: space.levels[j] for j, item in space.discrete.items() if item.labels}
        self.basis = ProductBasis((term for row in reduced for term in row), space.dim, marks)
        plain = np.zeros((len(self.basis), len(reduced)))
        for column, row in zip(plain.T, reduced):
            column[[self.basis.position[term] for term in row]] = _floats(row.values())
        table = self.basis(sample) / math.sqrt(len(sample))
        kept, triangle = orthogonalised(table @ plain)
        chosen = [numbers[i] for i in kept]
        self.terms = [terms[i] for i in chosen]
        self.dropped = [term for i, term in enumerate(terms) if i not in chosen]
        self.change = ExactBasisChange(lower, inverse, kept, triangle)
        self.coefficients = la.solve_triangular(triangle[:, kept], plain[:, kept].T, trans="T").T
        if any(scaled.is_equality.any() for scaled in space.region.pieces):
            # Of the polynomials that agree on the domain, the smallest loses least in a proof.
            _, sizes, directions = la.svd(table, full_matrices=False)
            null = directions[sizes < DEPENDENT * 1e-2 * sizes[0]]
            self.coefficients -= null.T @ (null @ self.coefficients)
        self.moving = space.moving
        self.degree = self.basis.degree(self.moving)
        self.is_linear = self.basis.powers.max(axis=0) <= 1

    def table(self, points: Array) -> Array:
        return self.basis(points)

    def combined(self, combinations: Array) -> Regressors:
        other = super().combined(combinations)
        vars(other).pop("_partials", None)
        return other

    @cached_property
    def _partials(self) -> tuple[Array, Array]:
        """The coefficients of g's first and second derivatives, on the leading terms only."""
        dim = self.basis.dim
        length, size = self.coefficients.shape
        matrices = {j: self.basis.derivative(j) for j in self.moving}
        first = np.zeros((length, dim, size))
        for j, matrix in matrices.items():
            first[:, j] = matrix @ self.coefficients
        first = first[: _leading(first)]
        second = np.zeros((len(first), dim, dim * size))
        for j, matrix in matrices.items():
            second[:, j] = matrix[: len(first), : len(first)] @ first.reshape(len(first), -1)
        second = second[: _leading(second)]
        return first.reshape(len(first), -1), second.reshape(-1, size).T.copy()

    def jet(self, points: Array, table: Array | None = None) -> RegressorJet:
        terms = self.basis(points) if table is None else table
        count, dim = points.shape
        first, second = self._partials

        def curvatures(combinations: Array) -> Array:
            parts = (combinations @ second).reshape(count, second.shape[1] // dim**2, dim * dim)
            return (terms[:, None, : parts.shape[1]] @ parts).reshape(-1, dim, dim)

        slopes = (terms[:, : len(first)] @ first).reshape(count, dim, self.size)
        return RegressorJet(terms @ self.coefficients, slopes, curvatures)


class ExactBasisChange(BasisChange):
    """T as the `kept` rows of an exact lower triangular matrix, times a well-conditioned one."""

    def __init__(
        self, lower: list[Combination], inverse: list[Combination], kept: list[int], triangle: Array
    ) -> None:
        self._lower = lower
        self._inverse = inverse
        self._kept = kept
        self._triangle = triangle
        self._square = triangle[:, kept]

    @cached_property
    def transform(self) -> Array:  # type: ignore[override]
        return np.tril(_dense(self._lower)[self._kept] @ self._triangle.T)

    @cached_property
    def inverse(self) -> Array:
        if len(self._kept) < len(self._lower):
            return la.solve_triangular(self.transform, np.eye(len(self._kept)), lower=True)
        return la.solve_triangular(self._square, _dense(self._inverse), trans="T")

    @cached_property
    def log_determinant(self) -> float:
        pivots = [self._lower[i][i] for i in self._kept]
        exact = sum(math.log(abs(int(pivot.p))) - math.log(int(pivot.q)) for pivot in pivots)
        return exact + float(np.log(np.diagonal(self._square)).sum())

    def solve(self, vector: Array) -> Array:
        """The inverse of T times a vector, with the cancellation done exactly."""
        exact = [ls.parse(value, ()).offset for value in vector.tolist()]
        sums = [sum((v * exact[i] for i, v in row.items()), fmpq(0)) for row in self._inverse]
        return la.solve_triangular(self._square, _floats(sums), trans="T")


def _in_basis(typed: list[Row], space: DesignSpace, coding: Coding) -> list[Row]:
    """Polynomials in the model's symbols, in terms of the basis."""
    dim = space.dim
    own = space.region.scaling
    lines = [coding.get(j, (0, 1)) for j in range(dim)]
    scaling = ls.Scaling(
        centre=tuple((c - origin) / unit for c, (origin, unit) in zip(own.centre, lines)),
        scale=tuple(s / unit for s, (_, unit) in zip(own.scale, lines)),
    )
    indicators = list(space.factors.indicators.values()) if space.factors else []
    rows = []
    for terms in typed:
        groups: dict[Term, Row] = {}
        for monomial, value in terms.items():
            labels = [indicators[j - dim] for j, _ in monomial if j >= dim]
            if len(dict(labels)) == len(labels):  # Two labels of one factor never occur together.
                group = groups.setdefault(tuple((j, k + 1) for j, k in labels), {})
                numeric = tuple(pair for pair in monomial if pair[0] < dim)
                group[numeric] = group.get(numeric, 0) + value
        rows.append(
            {
                tuple(sorted(term + marks)): value
                for marks, group in groups.items()
                for term, value in scaling.expand(ls.Polynomial(group), ls.CHEBYSHEV).terms.items()
            }
        )
    return rows


def _subtract(row: dict[Key, fmpq], factor: fmpq, other: dict[Key, fmpq]) -> None:
    for key, value in other.items():
        if left := row.get(key, 0) - factor * value:
            row[key] = left
        else:
            del row[key]


def _height(row: Row) -> fmpq:
    return max(map(abs, row.values()), default=fmpq(0))


def _eliminated(
    rows: list[Row], typed: list[Row]
) -> tuple[list[int], list[Row], list[Combination], list[Combination]]:
    """Gaussian elimination in the model's order, with the largest entry of each row as its pivot.

    Gives the numbers of the independent rows, the reduced rows R, and L and its inverse, where
    those rows are L R.
    """
    numbers: list[int] = []
    pivots: list[Term] = []
    reduced: list[Row] = []
    lower: list[Combination] = []
    inverse: list[Combination] = []
    for number, original in enumerate(rows):
        row = dict(original)
        own = len(numbers)
        factors: Combination = {}
        back: Combination = {own: fmpq(1)}
        for i, pivot in enumerate(pivots):
            if pivot in row:
                factors[i] = row[pivot]
                _subtract(row, factors[i], reduced[i])
                _subtract(back, factors[i], inverse[i])
        if not row:
            continue
        if _height(row) < ROUNDED * _height(original):
            # An offset cancels as much as rounded coefficients do, but not in the user's monomials.
            left: Row = {}
            for i, value in back.items():
                _subtract(left, value, typed[[*numbers, number][i]])
            if all(abs(v / typed[number].get(m, v)) < ROUNDED for m, v in left.items()):
                continue
        pivot = max(row, key=lambda term: abs(row[term]))
        numbers.append(number)
        pivots.append(pivot)
        lower.append(factors | {own: row[pivot]})
        reduced.append({term: value / row[pivot] for term, value in row.items()})
        inverse.append({i: value / row[pivot] for i, value in back.items()})
    return numbers, reduced, lower, inverse


def _floats(values: Iterable[fmpq]) -> Array:
    try:
        return np.array([int(value.p) / int(value.q) for value in values])
    except OverflowError:
        raise ValueError(
            "the model's terms overflow floating point in these units. Pass units='coded'."
        ) from None


def _dense(rows: list[Combination]) -> Array:
    matrix = np.zeros((len(rows), len(rows)))
    for line, row in zip(matrix, rows):
        line[list(row)] = _floats(row.values())
    return matrix


def _leading(array: Array) -> int:
    """How many rows hold all the nonzero entries; at least one."""
    return int(np.flatnonzero(array.reshape(len(array), -1).any(axis=1)).max(initial=0)) + 1
