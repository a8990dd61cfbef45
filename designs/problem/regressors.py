"""The user's regressors f = T g, for polynomials g that are orthonormal on a sample of the domain.

All arithmetic is done with g. T can be as ill-conditioned as it likes, since the terms are
eliminated against each other in rational numbers before anything is rounded.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg as la
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

from ..models import check_size
from ..spaces.space import DesignSpace
from .basis import ProductBasis, Term

Row = dict[Any, fmpq]

DEPENDENT = 1e-11  # Samples meet equalities to about 1e-13: a term this near the others is theirs.
ROUNDED = fmpq(1, 10**14)  # What is left of a term below this share is the rounding of its input.


class Regressors:
    """`terms` are kept, `dropped` depend on earlier ones, and g is `basis(u) @ coefficients`."""

    def __init__(self, listed: list[Any], space: DesignSpace, frame: Any, sample: Array) -> None:
        indicators = space.factors.indicators if space.factors else {}
        typed = [_parsed(term, f"model term {i}", space) for i, term in enumerate(listed, 1)]
        rows = [_pulled(terms, frame, space.dim, list(indicators.values())) for terms in typed]
        numbers, reduced, self._lower, self._inverse = _eliminated(rows, typed)
        marks = {j: space.levels[j] for j, item in space.discrete.items() if item.labels}
        self.basis = ProductBasis((term for row in reduced for term in row), space.dim, marks)
        self.moving = space.moving
        plain = np.zeros((len(self.basis), len(reduced)))
        for column, row in zip(plain.T, reduced):
            column[[self.basis.position[term] for term in row]] = _floats(row.values())
        table = self.basis(sample) / math.sqrt(len(sample))
        self._kept, self._triangle = _orthogonalised(table @ plain)
        if not self._kept:
            raise ValueError("every term of the model is zero on the domain")
        chosen = [numbers[i] for i in self._kept]
        expressions = [
            term.as_expr() if isinstance(term, sp.Poly) else sp.S(term) for term in listed
        ]
        self.terms = [expressions[i] for i in chosen]
        self.dropped = [term for i, term in enumerate(expressions) if i not in chosen]
        self._square = self._triangle[:, self._kept]
        self.coefficients = la.solve_triangular(self._square, plain[:, self._kept].T, trans="T").T
        if any(shape.is_equality.any() for shape in space.region.pieces):
            # Of the polynomials that agree on the domain, the smallest loses least in a proof.
            _, sizes, directions = la.svd(table, full_matrices=False)
            null = directions[sizes < DEPENDENT * 1e-2 * sizes[0]]
            self.coefficients -= null.T @ (null @ self.coefficients)
        self.size, self.degree = len(self.terms), self.basis.degree(self.moving)

    def __call__(self, points: Array) -> Array:
        return self.basis(points) @ self.coefficients

    @cached_property
    def _partials(self) -> tuple[Array, Array]:
        """The coefficients of g's first and second derivatives, on the leading terms only."""
        dim, (length, size) = self.basis.dim, self.coefficients.shape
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

    def slopes(self, table: Array) -> Array:
        """The derivatives of g, (k, d, p), from the `basis` at k points."""
        first = self._partials[0]
        return (table[:, : len(first)] @ first).reshape(len(table), self.basis.dim, self.size)

    def curvatures(self, table: Array, combinations: Array) -> Array:
        """The Hessians (k, d, d) of one combination (k, p) of g for each point."""
        dim, second = self.basis.dim, self._partials[1]
        parts = (combinations @ second).reshape(len(table), second.shape[1] // dim**2, dim * dim)
        return (table[:, None, : parts.shape[1]] @ parts).reshape(-1, dim, dim)

    @cached_property
    def transform(self) -> Array:
        """T, which is lower triangular."""
        return np.tril(_dense(self._lower)[self._kept] @ self._triangle.T)

    @cached_property
    def inverse(self) -> Array:
        """The inverse of T."""
        if self.dropped:
            return la.solve_triangular(self.transform, np.eye(self.size), lower=True)
        return la.solve_triangular(self._square, _dense(self._inverse), trans="T")

    @cached_property
    def log_determinant(self) -> float:
        """The logarithm of the size of the determinant of T."""
        pivots = [self._lower[i][i] for i in self._kept]
        exact = sum(math.log(abs(int(pivot.p))) - math.log(int(pivot.q)) for pivot in pivots)
        return exact + float(np.log(np.diagonal(self._square)).sum())

    def solve(self, vector: Array) -> Array:
        """The inverse of T times a vector, with the cancellation done exactly."""
        exact = [ls.parse(value, ()).offset for value in vector.tolist()]
        sums = [sum((v * exact[i] for i, v in row.items()), fmpq(0)) for row in self._inverse]
        return la.solve_triangular(self._square, _floats(sums), trans="T")


def listed_terms(model: Any) -> list[Any]:
    model = list(model) if isinstance(model, sp.MatrixBase) else model
    if isinstance(model, str | bytes | set | dict) or not isinstance(model, Iterable):
        raise TypeError(
            "the model must be a list of sympy polynomials, such as [1, x, x**2] or "
            f"designs.polynomial([x, y], degree=2), not {type(model).__name__}"
        )
    listed = list(model)
    if not listed:
        raise ValueError("the model is empty: give at least one term")
    check_size(len(listed))
    return listed


def _parsed(term: Any, name: str, space: DesignSpace) -> Row:
    if space.factors:
        space.factors.refuse_labelled(term, name)
    return ls.parse(term, space.factors.symbols if space.factors else space.variables, name).terms


def _pulled(terms: Row, frame: Any, dim: int, indicators: list[tuple[int, int]]) -> Row:
    """A polynomial in the user's symbols, in terms of the basis."""
    groups: dict[Term, Row] = {}
    for monomial, value in terms.items():
        labels = [indicators[j - dim] for j, _ in monomial if j >= dim]
        if len(dict(labels)) == len(labels):  # Two labels of one factor never occur together.
            group = groups.setdefault(tuple((j, k + 1) for j, k in labels), {})
            numeric = tuple(pair for pair in monomial if pair[0] < dim)
            group[numeric] = group.get(numeric, 0) + value
    return {
        tuple(sorted(term + marks)): value
        for marks, group in groups.items()
        for term, value in frame.pull_terms(group, False, True, None).items()
        if value
    }


def _subtract(row: Row, factor: fmpq, other: Row) -> None:
    for key, value in other.items():
        if left := row.get(key, 0) - factor * value:
            row[key] = left
        else:
            del row[key]


def _height(row: Row) -> fmpq:
    return max(map(abs, row.values()), default=fmpq(0))


def _eliminated(
    rows: list[Row], typed: list[Row]
) -> tuple[list[int], list[Row], list[Row], list[Row]]:
    """Gaussian elimination in the model's order, with the largest entry of each row as its pivot.

    Gives the numbers of the independent rows, the reduced rows R, and L and its inverse, where
    those rows are L R.
    """
    numbers: list[int] = []
    pivots, reduced, lower, inverse = [], [], [], []  # type: list[Term], list[Row], list[Row], list[Row]
    for number, original in enumerate(rows):
        row, own = dict(original), len(numbers)
        factors: Row = {}
        back: Row = {own: fmpq(1)}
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


def _orthogonalised(values: Array) -> tuple[list[int], Array]:
    """Gram-Schmidt in order: the columns that add something, and all columns' coefficients."""
    values = la.qr(values, mode="r")[0][: values.shape[1]] if values.size else values
    count = values.shape[1]
    done, triangle = np.zeros((count, len(values))), np.zeros((count, count))
    kept: list[int] = []
    for j in range(count):
        rest, earlier = values[:, j].copy(), done[: len(kept)]
        for _ in range(2):
            shares = earlier @ rest
            triangle[: len(kept), j] += shares
            rest -= shares @ earlier
        if (length := np.linalg.norm(rest)) > DEPENDENT:
            done[len(kept)], triangle[len(kept), j] = rest / length, length
            kept.append(j)
    return kept, triangle[: len(kept)]


def _floats(values: Iterable[fmpq]) -> Array:
    try:
        return np.array([int(value.p) / int(value.q) for value in values])
    except OverflowError:
        raise ValueError(
            "the model's terms overflow floating point in these units. Pass units='coded'."
        ) from None


def _dense(rows: list[Row]) -> Array:
    matrix = np.zeros((len(rows), len(rows)))
    for line, row in zip(matrix, rows):
        line[list(row)] = _floats(row.values())
    return matrix


def _leading(array: Array) -> int:
    """How many rows hold all the nonzero entries; at least one."""
    return int(np.flatnonzero(array.reshape(len(array), -1).any(axis=1)).max(initial=0)) + 1
