"""Domains: finite unions of sets declared by polynomial relations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from ..algebra.parsing import Parser, as_expression, by_name, symbols_of
from ..algebra.polynomial import Polynomial
from ..budget import TooLarge
from ..common import Array, Summary, as_number, as_points, one_thread, safe_label
from .basic import BasicSet
from .membership import FEASIBLE, Membership

MAX_PIECES = 4096
SHOWN_CONSTRAINTS = 8


class Domain(Summary):
    """The points that satisfy sympy relations: `>=`, `<=`, `Eq`, and `And` or `Or` of them.

    Strict inequalities mean their closure. Variables are in the order of `variables`, or else by
    name. Sign assumptions on a symbol become constraints. `|` and `&` give unions and
    intersections.

    >>> x, y = sp.symbols("x y")
    >>> half_disc = Domain([x**2 + y**2 <= 1, y >= 0])
    >>> half_disc.contains([[0, 0.5], [0, -0.5]]).tolist()
    [True, False]
    """

    variables: tuple[sp.Symbol, ...]
    pieces: tuple[BasicSet, ...]

    def __init__(self, constraints: Any = (), variables: Iterable[sp.Symbol] | None = None) -> None:
        if isinstance(constraints, str | sp.Basic) or not isinstance(constraints, Iterable):
            constraints = [constraints]
        relations = [_relation(item, f"constraint {i}") for i, item in enumerate(constraints, 1)]
        if variables is None:
            variables = by_name(symbols_of(*relations))
        self.variables = as_variables(variables)
        parser = Parser(self.variables)
        signs = [(False, g) for g in assumed_signs(self.variables)]
        choices = [
            list(islice(_choices(r, parser, f"constraint {i}"), MAX_PIECES + 1))
            for i, r in enumerate(relations, 1)
        ]
        _check_pieces(min(math.prod(map(len, choices)), 10**18))
        pieces = []
        for chosen in product(*choices):
            listed = [pair for part in [*chosen, signs] for pair in part if not _always(*pair)]
            g, h = (tuple(p for equal, p in listed if equal == kind) for kind in (False, True))
            pieces.append(BasicSet(self.variables, g, h, parser.rounded))
        self.pieces = tuple(pieces)
        _check_undecided(self.pieces)

    @classmethod
    def of(cls, pieces: Sequence[BasicSet]) -> Domain:
        _check_pieces(len(pieces))
        _check_undecided(pieces)
        domain = cls.__new__(cls)
        domain.variables, domain.pieces = pieces[0].variables, tuple(pieces)
        return domain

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
        inside = np.zeros(len(points), dtype=bool)
        for membership in self._memberships:
            inside[~inside] = membership.contains(points[~inside], tol)
        return inside

    @cached_property
    def _memberships(self) -> list[Membership]:
        return [Membership(piece) for piece in self.pieces]

    def __getstate__(self) -> dict[str, object]:
        return {"variables": self.variables, "pieces": self.pieces}

    def as_points(self, points: Any, name: str = "points") -> Array:
        """A `(k, d)` array. A table whose columns have names is read by those names."""
        is_series = hasattr(points, "to_frame") and not hasattr(points, "columns")
        labels = list(points.index if is_series else getattr(points, "columns", []))
        names = {str(label).strip(): label for label in labels}
        if any(isinstance(label, str | sp.Symbol) for label in labels):
            wanted = [symbol.name for symbol in self.variables]
            keys = [key if key in names else safe_label(key) for key in wanted]
            missing = [key for key, found in zip(wanted, keys) if found not in names]
            if not missing:
                points = points[[names[key] for key in keys]]
            elif not (is_series and self.dim == 1):
                raise ValueError(
                    f"{name} has no column for {_shortened(missing)}. Its labels are "
                    f"{_shortened(list(names))}: rename them, or pass a plain array."
                )
        return as_points(points, self.dim, name)

    def __or__(self, other: Domain) -> Domain:
        if not isinstance(other, Domain):
            return NotImplemented
        if set(self.variables) != set(other.variables):
            raise ValueError(
                f"a union needs the same variables on both sides, not {self.variables} and "
                f"{other.variables}. Pass the same `variables` to both domains."
            )
        return Domain.of([piece.over(self.variables) for piece in self.pieces + other.pieces])

    def __and__(self, other: Domain) -> Domain:
        if not isinstance(other, Domain):
            return NotImplemented
        _check_pieces(len(self.pieces) * len(other.pieces))
        variables = as_variables(dict.fromkeys(self.variables + other.variables))
        left, right = ([piece.over(variables) for piece in side.pieces] for side in (self, other))
        return Domain.of([a & b for a in left for b in right])

    def _summary(self) -> dict[str, Any]:
        rows: dict[str, Any] = {"variables": _shortened([str(symbol) for symbol in self.variables])}
        for number, piece in enumerate(self.pieces[:SHOWN_CONSTRAINTS], 1):
            lines = [f"{g} >= 0" for g in piece.inequalities] + [
                f"{h} = 0" for h in piece.equalities
            ]
            rows[f"piece {number} of {len(self.pieces)}"] = _shortened(lines) or "everywhere"
        return rows


def _shortened(items: list[str]) -> str:
    extra = len(items) - SHOWN_CONSTRAINTS
    return ", ".join(items[:SHOWN_CONSTRAINTS]) + (f" and {extra} more" if extra > 0 else "")


def _check_pieces(count: int) -> None:
    if count > MAX_PIECES:
        raise TooLarge(
            f"the domain is a union of {count:,} pieces or more; the limit is {MAX_PIECES:,}. "
            "Write a choice between values as one equality, such as Eq(x * (x - 1), 0)."
        )


def as_variables(variables: Any) -> tuple[sp.Symbol, ...]:
    """Distinct real symbols, from one symbol or several."""
    if isinstance(variables, set | frozenset):
        variables = by_name(variables)
    several = isinstance(variables, Iterable) and not isinstance(variables, str)
    symbols = tuple(variables) if several else (variables,)
    for symbol in symbols:
        if not isinstance(symbol, sp.Symbol):
            raise TypeError(f"variables must be sympy symbols (sympy.symbols), not {symbol!r}")
        assumed = symbol.assumptions0
        if assumed.get("integer") or assumed.get("rational") or assumed.get("real") is False:
            raise ValueError(
                f"the symbol {symbol} is declared integer, rational or not real, but variables are "
                f"real. Use a plain symbol, and list its values: Eq({symbol} * ({symbol} - 1), 0)."
            )
    names = [symbol.name for symbol in symbols if not symbol.is_Dummy]
    if len(set(names)) < len(names) or len(set(symbols)) < len(symbols):
        twice = next(s for s in symbols if names.count(s.name) > 1 or symbols.count(s) > 1)
        raise ValueError(
            f"the variable {twice} appears twice, perhaps with different assumptions. "
            "Use one Symbol object for it throughout."
        )
    return symbols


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


def _always(equal: bool, p: Polynomial) -> bool:
    return not p or (not equal and p.degree == 0 and p.offset > 0)


def _relation(item: Any, name: str) -> Boolean:
    if isinstance(item, bool | np.bool_):
        raise ValueError(
            f"{name} is the Python value {item}. `x + y == 1` compares two expressions; "
            "write sympy.Eq(x + y, 1)."
        )
    if isinstance(item, Boolean) and not isinstance(item, sp.Expr):
        return item
    if isinstance(item, str | sp.Expr | sp.Poly | int | float):
        item = as_expression(item, name)
        raise TypeError(
            f"{name} is the bare expression {item}. Write `... >= 0` or sympy.Eq(..., 0)."
        )
    raise TypeError(f"{name} must be a sympy relation such as x >= 0, not {type(item).__name__}")


def _choices(item: Boolean, parser: Parser, name: str) -> Iterator[list[tuple[bool, Polynomial]]]:
    """The relation as alternatives, each a list of (is an equality, polynomial)."""
    if item in (sp.true, sp.false):
        yield [] if item else [(False, Polynomial.constant(-1))]
    elif isinstance(item, sp.Or):
        for part in item.args:
            yield from _choices(part, parser, name)
    elif isinstance(item, sp.And):
        for chosen in product(*(_choices(part, parser, name) for part in item.args)):
            yield [pair for part in chosen for pair in part]
    elif isinstance(item, sp.Ne):
        raise ValueError(
            f"{name} is {item}, but domains are closed and cannot leave out a surface. Drop it, "
            "or keep a margin: (lhs - rhs)**2 >= margin**2."
        )
    elif isinstance(item, Relational):
        left, right = (item.lhs, item.rhs) if isinstance(item, sp.Eq) else (item.gts, item.lts)
        vacuous = not isinstance(item, sp.Eq) and (left is sp.oo or right is -sp.oo)
        yield (
            [] if vacuous else [(isinstance(item, sp.Eq), parser(left, name) - parser(right, name))]
        )
    else:
        raise TypeError(f"{name} is {item}; only >=, <=, Eq, And and Or declare a domain")
