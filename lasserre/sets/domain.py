"""Domains: finite unions of sets declared by polynomial relations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import (
    NotPolynomial,
    Parser,
    by_name,
    entries,
    is_complex,
    is_matrix,
    is_variable,
    name_of,
    symbols_of,
)
from ..algebra.polynomial import Polynomial
from ..common import Array, Summary, as_number, as_points, one_thread, safe_label
from .basic import BasicSet
from .lifting.convex import MANY_VARIABLES, limited_squares
from .lifting.lift import Lift
from .lifting.lifted_sets import LiftedSets
from .lifting.projection import Projection
from .membership import FEASIBLE
from .relations import MAX_PIECES, Clause, Relation, alternatives, as_boolean, check_piece_count

SHOWN_CONSTRAINTS = 8


class Domain(Summary):
    """The points that satisfy sympy relations: `>=`, `<=`, `Eq`, `psd`, and `And` or `Or` of them.

    Strict inequalities mean their closure. Variables are in the order of `variables`, or else by
    name. Sign assumptions on a symbol become constraints. `|` and `&` give unions and
    intersections. Beside polynomials, relations may hold fractions, roots, `Abs`, `Max`, `Min`,
    sines and cosines, complex symbols and matrices.

    >>> x, y = sp.symbols("x y")
    >>> half_disc = Domain([x**2 + y**2 <= 1, y >= 0])
    >>> half_disc.contains([[0, 0.5], [0, -0.5]]).tolist()
    [True, False]
    """

    variables: tuple[sp.Symbol, ...]

    def __init__(self, constraints: Any = (), variables: Iterable[sp.Symbol] | None = None) -> None:
        if isinstance(constraints, str | sp.Basic | sp.MatrixBase):
            constraints = [constraints]
        items = list(constraints) if isinstance(constraints, Iterable) else [constraints]
        names = [f"constraint {i}" for i in range(1, len(items) + 1)]
        booleans = list(map(as_boolean, items, names))
        if variables is None:
            variables = by_name(symbols_of(*booleans))
        self.variables = as_variables(variables)
        choices = [
            list(islice(alternatives(item, name), MAX_PIECES + 1))
            for item, name in zip(booleans, names)
        ]
        check_piece_count(math.prod(map(len, choices)))
        self._declare(clauses_of(self.variables, choices))

    def _declare(self, clauses: Sequence[Clause]) -> None:
        check_piece_count(len(clauses))
        _check_undecided([clause.polynomial for clause in clauses])
        self.clauses = tuple(clauses)
        # Lifting finds the faults of the relations now, and not when the domain is first used.
        if any(clause.relations for clause in clauses):
            Lift(self.variables, self.clauses)

    @classmethod
    def of(cls, pieces: Sequence[BasicSet | Clause]) -> Domain:
        clauses = [one if isinstance(one, Clause) else Clause(one) for one in pieces]
        domain = cls.__new__(cls)
        domain.variables = clauses[0].polynomial.variables
        domain._declare(clauses)
        return domain

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """The domain as it was declared. One that the first release pickled has only `pieces`."""
        return tuple(map(Clause, self.pieces))

    @cached_property
    def lift(self) -> Lift:
        """The domain as basic sets, with as few new variables as may be."""
        return Lift(self.variables, self.clauses, factors=False)

    @cached_property
    def pieces(self) -> tuple[BasicSet, ...]:
        """The basic sets whose union it is, if polynomials in its own variables describe it."""
        lift = self.lift if self.lift.is_trivial else self.projection
        if not lift.is_trivial:
            terms = _shortened([str(term) for term in lift.definitions.values()])
            raise NotPolynomial(
                f"this needs a domain that is declared by polynomials in real variables, but the "
                f"domain depends on {terms}. Make each a variable of its own, with its constraints."
            )
        return lift.pieces

    @cached_property
    def projection(self) -> LiftedSets:
        """The same with its roots, maxima and fractions eliminated, as far as they can be."""
        return Projection(self.variables, self.clauses, factors=False)

    @property
    def is_complex(self) -> bool:
        return any(map(is_complex, self.variables))

    @property
    def dim(self) -> int:
        return len(self.variables)

    @one_thread()
    def contains(self, points: Any, *, tol: float = FEASIBLE) -> Array:
        """Which points have a point of the domain within `tol` times each coordinate's length.

        That length is the variable's half range, but at most the larger of 1 and its value.
        """
        points = self.as_points(points)
        tol = as_number(tol, "tol", at_least=0)
        return self.lift.contains(points, tol)

    def __getstate__(self) -> dict[str, object]:
        return {"variables": self.variables, "clauses": self.clauses}

    def as_points(self, points: Any, name: str = "points") -> Array:
        """A `(k, d)` array. A table whose columns have names is read by those names."""
        is_series = hasattr(points, "to_frame") and not hasattr(points, "columns")
        labels = list(points.index if is_series else getattr(points, "columns", []))
        names = {str(label).strip(): label for label in labels}
        if any(isinstance(label, str) or is_variable(label) for label in labels):
            wanted = list(map(name_of, self.variables))
            keys = [key if key in names else safe_label(key) for key in wanted]
            missing = [key for key, found in zip(wanted, keys) if found not in names]
            if not missing:
                points = points[[names[key] for key in keys]]
            elif not (is_series and self.dim == 1):
                raise ValueError(
                    f"{name} has no column for {_shortened(missing)}. Its labels are "
                    f"{_shortened(list(names))}: rename them, or pass a plain array."
                )
        if not self.is_complex:
            return as_points(points, self.dim, name)
        numbers = np.asarray(points, dtype=complex)
        real, imaginary = (as_points(part, self.dim, name) for part in (numbers.real, numbers.imag))
        for symbol, column in zip(self.variables, imaginary.T):
            if column.any() and not is_complex(symbol):
                raise ValueError(f"{name} gives the real variable {symbol} a complex value")
        return real + 1j * imaginary

    def __or__(self, other: Domain) -> Domain:
        if not isinstance(other, Domain):
            return NotImplemented
        if set(self.variables) != set(other.variables):
            raise ValueError(
                f"a union needs the same variables on both sides, not {self.variables} and "
                f"{other.variables}. Pass the same `variables` to both domains."
            )
        return Domain.of([one.over(self.variables) for one in self.clauses + other.clauses])

    def __and__(self, other: Domain) -> Domain:
        if not isinstance(other, Domain):
            return NotImplemented
        check_piece_count(len(self.clauses) * len(other.clauses))
        variables = as_variables(dict.fromkeys(self.variables + other.variables))
        left, right = ([one.over(variables) for one in side.clauses] for side in (self, other))
        return Domain.of([a & b for a in left for b in right])

    def _summary(self) -> dict[str, Any]:
        rows: dict[str, Any] = {"variables": _shortened([str(symbol) for symbol in self.variables])}
        for number, clause in enumerate(self.clauses[:SHOWN_CONSTRAINTS], 1):
            lines = [f"{g} >= 0" for g in clause.polynomial.inequalities]
            lines += [f"{h} = 0" for h in clause.polynomial.equalities]
            lines += map(str, clause.relations)
            rows[f"piece {number} of {len(self.clauses)}"] = _shortened(lines) or "everywhere"
        return rows


def clauses_of(
    variables: tuple[sp.Symbol, ...], choices: Sequence[Sequence[Sequence[Relation]]]
) -> list[Clause]:
    """One clause for each way to take one list of relations from each of `choices`."""
    parser = Parser(variables)
    polynomials: dict[int, Polynomial | None] = {}
    for relation in (one for choice in choices for part in choice for one in part):
        polynomials[id(relation)] = _polynomial(relation, parser)
    signs = list(assumed_signs(variables))
    clauses = []
    for chosen in product(*choices):
        pairs = [(one, polynomials[id(one)]) for part in chosen for one in part]
        g = [p for one, p in pairs if p and one.kind == ">=" and (p.degree or p.offset < 0)]
        h = [p for one, p in pairs if p and one.kind == "="]
        others = tuple(one for one, p in pairs if p is None)
        clauses.append(Clause(BasicSet(variables, (*g, *signs), tuple(h)), others))
    return clauses


def _polynomial(relation: Relation, parser: Parser) -> Polynomial | None:
    """Left minus right, if that is a polynomial with rational coefficients in real variables."""
    if relation.kind == "psd":
        return None
    try:
        difference = parser(relation.left, relation.name) - parser(relation.right, relation.name)
    except NotPolynomial:
        difference = None
    if parser.take_rounded() or difference is None:
        return None
    # Expanding would hide the squares, which a minimisation may want to name.
    is_large_quartic = difference.degree == 4 and len(parser.numbers) >= MANY_VARIABLES
    return None if is_large_quartic and limited_squares(relation) else difference


def _shortened(items: list[str]) -> str:
    extra = len(items) - SHOWN_CONSTRAINTS
    return ", ".join(items[:SHOWN_CONSTRAINTS]) + (f" and {extra} more" if extra > 0 else "")


def as_variables(variables: Any) -> tuple[sp.Symbol, ...]:
    """Distinct variables, from one or several. A matrix stands for its entries, row by row."""
    if isinstance(variables, set | frozenset):
        variables = by_name(variables)
    is_one = is_matrix(variables) or isinstance(variables, str | sp.IndexedBase)
    items = variables if isinstance(variables, Iterable) and not is_one else [variables]
    symbols = tuple(one for item in items for one in (entries(item) if is_matrix(item) else [item]))
    for symbol in symbols:
        _check_variable(symbol)
    names = [name_of(symbol) for symbol in symbols if not symbol.is_Dummy]
    if len(set(names)) < len(names) or len(set(symbols)) < len(symbols):
        twice = next(s for s in symbols if names.count(name_of(s)) > 1 or symbols.count(s) > 1)
        raise ValueError(
            f"the variable {twice} appears twice, perhaps with different assumptions. "
            "Use one Symbol object for it throughout."
        )
    return symbols


def _check_variable(symbol: Any) -> None:
    if not is_variable(symbol):
        raise TypeError(
            "variables must be sympy symbols (sympy.symbols), or entries of an IndexedBase or a "
            f"MatrixSymbol, not {symbol!r}"
        )
    if isinstance(symbol, sp.Indexed) and any(index.free_symbols for index in symbol.indices):
        raise ValueError(f"{symbol} has a symbolic index. Give it a number, or sum over it.")
    assumed = symbol.assumptions0
    if assumed.get("commutative") is False:
        raise ValueError(
            f"the symbol {symbol} does not commute, and operators of any size are not supported. "
            "Commuting symbols would state another problem: for a Bell inequality, the classical "
            "one. For operators of one fixed size, use a sympy.MatrixSymbol for each."
        )
    if assumed.get("integer") or assumed.get("rational"):
        raise ValueError(
            f"the symbol {symbol} is declared integer or rational, but variables are continuous. "
            f"Use a plain symbol, and list its values: Eq({symbol} * ({symbol} - 1), 0)."
        )
    if assumed.get("real") is False:
        raise ValueError(
            f"the symbol {symbol} is declared not real, but domains are closed and cannot leave "
            "out the real line. Declare it with complex=True alone, or write I*y for a plain y."
        )


def assumed_signs(variables: Sequence[sp.Symbol]) -> Iterator[Polynomial]:
    for j, symbol in enumerate(variables):
        for assumption, sign in (("nonnegative", 1), ("nonpositive", -1)):
            if symbol.assumptions0.get(assumption):
                yield Polynomial.variable(j) * sign


def _check_undecided(pieces: Sequence[BasicSet]) -> None:
    """sympy decides that p q = 0 is false for positive symbols, though their closure allows it."""
    if not any(not g.degree for piece in pieces for g in piece.g):
        return
    for symbol in pieces[0].variables:
        if symbol.is_zero is False:
            raise ValueError(
                f"sympy decided that a constraint is False before the domain saw it, and {symbol} "
                "is declared positive, negative or nonzero. Domains are closed, so they hold the "
                "zero too. Declare the symbols with nonnegative=True, or with no assumption."
            )
