"""Expressions that are quadratic but for terms c q^2, where c > 0 and q is a quadratic.

Generation costs and line limits are such, when they are written in the voltages. With a variable
for each q the problem is quadratic. In many variables order 1 is then within reach, and being
convex in q loses nothing there.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from ..relations import Clause, Relation
from .expressions import written_degree

# In fewer variables than this, order 2 is cheap, and stronger.
MANY_VARIABLES = 16
# The square of a quadratic in fewer variables than this fits in a small clique.
SQUARED_VARIABLES = 3


def convex_squares(expression: sp.Expr, sign: int) -> set[sp.Expr] | None:
    """The terms q^2 of `sign * expression`, or None if it is not of that form."""
    squares = set()
    for term in sp.Add.make_args(expression):
        number, rest = term.as_coeff_Mul()
        degree = written_degree(rest)
        is_square = rest.is_Pow and rest.exp == 2 and rest.base.is_Add and sign * number > 0
        if is_square and degree == 4 and len(rest.free_symbols) >= SQUARED_VARIABLES:
            squares.add(rest)
        elif degree > 2:
            return None
    return squares


def limited_squares(relation: Relation) -> set[sp.Expr] | None:
    """The terms q^2 that an inequality bounds above, or None if it is not of that form."""
    if relation.kind != ">=":
        return None
    above = convex_squares(relation.left, -1)
    below = convex_squares(relation.right, 1)
    return None if above is None or below is None else above | below


def squares_to_name(
    objective: sp.Expr, sign: int, clauses: Sequence[Clause], dim: int
) -> set[sp.Expr]:
    """Those of a whole problem, if naming them all makes it a quadratic one."""
    terms = sp.Add.make_args(objective)
    powers = (part for term in terms for part in sp.Mul.make_args(term) if part.is_Pow)
    has_square = any(clause.relations for clause in clauses) or any(p.base.is_Add for p in powers)
    if dim < MANY_VARIABLES or objective.is_number or not has_square:
        return set()
    costs = convex_squares(objective, sign)
    # With as many squares as variables it is a least-squares problem, which order 1 cannot see.
    if costs is None or len(costs) > dim / 2:
        return set()
    limits = [limited_squares(one) or set() for clause in clauses for one in clause.relations]
    degree = max((clause.polynomial.degree for clause in clauses), default=0)
    if degree > 2 or (degree < 2 and not any(limits)):
        return set()
    return costs.union(*limits)
