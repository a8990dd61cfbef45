"""Two polynomial descriptions of where a symmetric or Hermitian matrix G is positive semidefinite.

Its eigenvalues are nonnegative exactly if their elementary symmetric functions are. That needs no
new variable, but multiplies the degree by the size. Or G = L L' for a triangular L, whose entries
are new variables. That keeps the degree, and gives smooth equations to a local search.
`hierarchy.matrix_inequalities` relaxes it without those variables.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from itertools import combinations

from flint import fmpq

from ...algebra.polynomial import Polynomial
from ..basic import Factorisation
from .definitions import Ratio, Root
from .imaginary import NEGLIGIBLE, UNIT, conjugate, real_and_imaginary, reduced
from .reader import LiftingParser

Rows = list[list[Polynomial]]


def symmetry_equalities(rows: Rows, entries: Set[int]) -> tuple[Rows, list[Polynomial]]:
    """A matrix that is symmetric once some `entries` of matrix variables are, with that condition.

    For a matrix variable, papers mean by X >= 0 that it is symmetric too.
    """
    result = [list(row) for row in rows]
    equalities = []
    for i, j in combinations(range(len(rows)), 2):
        difference = rows[i][j] - rows[j][i]
        if difference and all(not entries.isdisjoint(dict(word)) for word in difference.terms):
            equalities.append(difference)
            result[j][i] = rows[i][j]
    return result, equalities


def hermitian(rows: Rows, name: str, constants: Mapping[int, Polynomial]) -> Rows:
    """The matrix, without the asymmetry that the rounding of float data may have left."""
    height = max(p.height for row in rows for p in row if p) if any(map(any, rows)) else 1
    result = [list(row) for row in rows]
    for i, row in enumerate(rows):
        for j, entry in enumerate(row):
            difference = entry - conjugate(rows[j][i])
            rounded = difference.composed(constants)
            if rounded and rounded.height > NEGLIGIBLE * height:
                raise ValueError(
                    f"the matrix of {name} is not symmetric (or Hermitian): entry [{i}, {j}] does "
                    f"not match entry [{j}, {i}]. For its quadratic form, pass (M + M.T) / 2."
                )
            result[i][j] = entry - difference / fmpq(2)
    return result


def symmetric_functions(rows: Rows, parser: LiftingParser) -> list[Polynomial]:
    """The trace, ..., the determinant, by the recursion of Faddeev and LeVerrier."""
    indices = range(len(rows))
    functions: list[Polynomial] = []
    power = rows
    for k in indices:
        if k:
            # The next matrix is G (e I - P), for the last matrix P and the last function e.
            shifted = [[functions[-1] * (i == j) - power[i][j] for j in indices] for i in indices]
            power = [
                [
                    reduced(Polynomial.total(parser.times(row[m], shifted[m][j]) for m in indices))
                    for j in indices
                ]
                for row in rows
            ]
        functions.append(Polynomial.total(power[i][i] for i in indices) / fmpq(k + 1))
    return functions


def cholesky_factor(rows: Rows, parser: LiftingParser) -> Factorisation:
    """L in new variables, whose definitions together say that G = L L'."""
    if any(UNIT in p.variables for row in rows for p in row):
        pairs = [list(zip(*map(real_and_imaginary, row))) for row in rows]
        rows = [[*real, *(-p for p in imaginary)] for real, imaginary in pairs]
        rows += [[*imaginary, *real] for real, imaginary in pairs]
    factor: Rows = []
    for i, row in enumerate(rows):
        factor.append([])
        for j in range(i + 1):
            rest = row[j] - Polynomial.total(a * b for a, b in zip(factor[i][:j], factor[j]))
            entry = Root(rest, 2, True) if i == j else Ratio(rest, factor[j][j], True)
            factor[i].append(parser.define(entry) if rest else rest)
    return Factorisation(rows, factor)
