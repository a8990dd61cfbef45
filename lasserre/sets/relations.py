"""What a user declares, as a union of clauses: each is a list of relations that hold together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from ..algebra.parsing import as_expression, entries, is_matrix
from ..budget import TooLarge
from .basic import BasicSet

MAX_PIECES = 4096


class PositiveSemidefinite(Boolean):
    """The relation that a symmetric or Hermitian matrix has no negative eigenvalue."""

    def __new__(cls, matrix: Any) -> PositiveSemidefinite:
        return super().__new__(cls, as_square_matrix(matrix))


def as_square_matrix(matrix: Any) -> sp.ImmutableMatrix:
    """From a sympy matrix, a matrix expression, or nested lists of expressions."""
    array = np.array(entries(matrix).tolist() if is_matrix(matrix) else matrix, dtype=object)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"matrix must be square, but has shape {array.shape}")
    items = [as_expression(item, "an entry of the matrix") for item in array.flat]
    return sp.ImmutableMatrix(*array.shape, items)


@dataclass(frozen=True)
class Relation:
    """`left >= right`, `left = right`, or the matrix `left` is positive semidefinite."""

    kind: Literal[">=", "=", "psd"]
    left: sp.Expr
    right: sp.Expr
    name: str

    def __str__(self) -> str:
        if self.kind == "psd":
            return f"psd({self.left.tolist()})"
        return f"{self.left} {self.kind} {self.right}"


@dataclass(frozen=True, eq=False)
class Clause:
    """A basic set, cut by `relations` that are not real polynomials with rational coefficients."""

    polynomial: BasicSet
    relations: tuple[Relation, ...] = ()

    def over(self, variables: tuple[sp.Symbol, ...]) -> Clause:
        return Clause(self.polynomial.over(variables), self.relations)

    def __and__(self, other: Clause) -> Clause:
        return Clause(self.polynomial & other.polynomial, self.relations + other.relations)


def check_piece_count(count: int) -> None:
    if count > MAX_PIECES:
        raise TooLarge(
            f"the domain is a union of {min(count, 10**18):,} pieces or more; the limit is "
            f"{MAX_PIECES:,}. Write a choice between values as one equality, such as "
            "Eq(x * (x - 1), 0)."
        )


def as_boolean(item: Any, name: str) -> Boolean:
    if isinstance(item, bool | np.bool_):
        raise ValueError(
            f"{name} is the Python value {item}. `x + y == 1` compares two expressions; "
            "write sympy.Eq(x + y, 1)."
        )
    if isinstance(item, Boolean) and not isinstance(item, sp.Expr):
        return item
    if is_matrix(item):
        raise TypeError(f"{name} is a bare matrix. Write lasserre.psd(...) or sympy.Eq(..., ...).")
    if isinstance(item, str | sp.Expr | sp.Poly | int | float):
        item = as_expression(item, name)
        raise TypeError(
            f"{name} is the bare expression {item}. Write `... >= 0` or sympy.Eq(..., 0)."
        )
    raise TypeError(
        f"{name} must be a sympy relation such as x >= 0, or `psd` of a matrix that holds a "
        f"variable, not {type(item).__name__}"
    )


def alternatives(item: Boolean, name: str) -> Iterator[list[Relation]]:
    """The disjunctive normal form: `item` holds where all the relations of some one list do."""
    if item in (sp.true, sp.false):
        yield [] if item else [Relation(">=", sp.S.Zero, sp.S.One, name)]
    elif isinstance(item, sp.Or):
        for part in item.args:
            yield from alternatives(part, name)
    elif isinstance(item, sp.And):
        for chosen in product(*(alternatives(part, name) for part in item.args)):
            yield [relation for part in chosen for relation in part]
    elif isinstance(item, PositiveSemidefinite):
        yield [Relation("psd", item.args[0], sp.S.Zero, name)]
    elif isinstance(item, sp.Ne):
        raise ValueError(
            f"{name} is {item}, but domains are closed and cannot leave out a surface. Drop it, "
            "or keep a margin: (lhs - rhs)**2 >= margin**2."
        )
    elif isinstance(item, sp.Eq):
        yield _equalities(item, name)
    elif isinstance(item, Relational):
        is_vacuous = item.gts is sp.oo or item.lts is -sp.oo
        yield [] if is_vacuous else [Relation(">=", item.gts, item.lts, name)]
    else:
        raise TypeError(f"{name} is {item}; only >=, <=, Eq, psd, And and Or declare a domain")


def _equalities(item: sp.Eq, name: str) -> list[Relation]:
    """One for each entry of a matrix equality. Those that symmetry repeats are listed once."""
    if not any(map(is_matrix, item.args)):
        return [Relation("=", item.lhs, item.rhs, name)]
    left, right = (entries(side) if is_matrix(side) else sp.Matrix([side]) for side in item.args)
    if left.shape != right.shape:
        raise ValueError(f"{name} equates matrices of shapes {left.shape} and {right.shape}")
    return list(dict.fromkeys(Relation("=", a, b, name) for a, b in zip(left, right)))
