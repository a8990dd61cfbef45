"""The claim that an expression or a matrix is nonnegative on a domain, as one about a polynomial.

A matrix M is positive semidefinite where y' M y >= 0 for every y, or every unit y. An expression
that is linear in some unknowns is lifted through the factor of each, so that it stays linear.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import (
    NotPolynomial,
    Parser,
    as_expression,
    by_name,
    is_matrix,
    symbols_of,
    to_sympy,
)
from ..budget import Budget
from ..common import Array
from ..sets.constructors import sphere
from ..sets.domain import Domain
from ..sets.lifting.imaginary import UNIT
from ..sets.lifting.lift import Lift
from ..sets.lifting.matrices import hermitian
from ..sets.lifting.reader import LiftingParser
from ..sets.relations import as_square_matrix
from .certificate import ExactCertificate
from .domains import as_domain
from .lifted_certificate import LiftedExactCertificate
from .original import Original


def as_claimed(given: Any) -> sp.Expr:
    """An expression, or a square matrix of more than one entry."""
    if is_matrix(given) or np.ndim(given) == 2:
        matrix = as_square_matrix(given)
        return matrix if matrix.rows > 1 else matrix[0, 0]
    return as_expression(given, "polynomial")


class PolynomialClaim:
    """`polynomial >= 0` on `domain`, which implies what was claimed.

    Attributes:
        lift: None if the claim needed no lift.
        dim: The number of the user's own variables, which come before the y of a matrix.
    """

    def __init__(self, claimed: sp.Expr, where: Any, unknowns: Sequence[sp.Symbol] = ()) -> None:
        symbols = by_name(symbols_of(claimed) - set(unknowns))
        domain = as_domain(where, *(symbols or ([] if where else [sp.Dummy()])))
        self.dim = domain.dim
        if is_matrix(claimed):
            claimed, directions = _quadratic_form(claimed)
            is_free = not any(c.polynomial.degree or c.relations for c in domain.clauses)
            # Without constraints, the Newton polytope leaves only the words that are linear in y.
            range_of_y = Domain((), directions) if is_free else sphere(directions)
            domain = (domain if symbols or where else Domain()) & range_of_y
            self.dim *= bool(symbols or where)
        self.polynomial = claimed
        self.domain = domain
        self.lift: Lift | None = None
        # Only a search for a minimum has localising matrices. With unknowns, minors do better.
        relations = (one for clause in domain.clauses for one in clause.relations)
        wants_factors = not unknowns and any(one.kind == "psd" for one in relations)
        if not wants_factors and domain.lift.is_trivial and _is_polynomial(claimed):
            return
        self._given = domain
        self._factors = _factors(claimed, unknowns)
        parts = list(self._factors.values())
        self.lift = Lift(domain.variables, domain.clauses, integrands=parts, constants=True)
        self.domain = Domain.of(self.lift.pieces)
        lifted = (to_sympy(p, self.lift.coordinates) for p in self.lift.integrands)
        self.polynomial = sp.Add(*(unknown * part for unknown, part in zip(self._factors, lifted)))

    def counterexample(self, point: Array) -> Array | None:
        """The user's own point for one at which the polynomial is negative, if it is one too."""
        if self.lift is None:
            return point[: self.dim]
        own = self.lift.restored(point)
        if own is None or self.lift.integrands[0](self.lift.forward(own).tolist()) >= 0:
            return None
        return own[: self.dim]

    def covering(
        self, certificate: ExactCertificate, values: Mapping[sp.Symbol, sp.Rational]
    ) -> ExactCertificate:
        """A certificate of the polynomial claim, as one that checks the lift too."""
        if self.lift is None or self.lift.is_rounded:
            return certificate
        terms = tuple((values.get(key, key), part) for key, part in self._factors.items())
        # The certificate may have moved a constant from the polynomial to its bound.
        terms += ((certificate.bound, sp.S.One),)
        objective = sp.Add(*(value * part for value, part in terms))
        original = Original(self._given.variables, self._given.clauses, objective, terms)
        return LiftedExactCertificate.of(certificate, original)


def _is_polynomial(expression: sp.Expr) -> bool:
    try:
        Parser(list(symbols_of(expression)))(expression, "a nonnegative polynomial")
    except NotPolynomial:
        return False
    return True


def _quadratic_form(matrix: sp.ImmutableMatrix) -> tuple[sp.Expr, list[sp.Symbol]]:
    name = "`nonnegative`"
    parser = LiftingParser(list(symbols_of(matrix)), [matrix], Budget())
    rows = [[parser(entry, name) for entry in row] for row in matrix.tolist()]
    hermitian(rows, name, {})
    is_real = not any(UNIT in p.variables for row in rows for p in row)
    y = [sp.Dummy(f"y{k}", **({} if is_real else {"complex": True})) for k in range(matrix.rows)]
    left = y if is_real else list(map(sp.conjugate, y))
    pairs = ((a, b, matrix[i, j]) for i, a in enumerate(left) for j, b in enumerate(y))
    return sp.Add(*(a * b * entry for a, b, entry in pairs)), y


def _factors(expression: sp.Expr, unknowns: Sequence[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """The factor of 1, and that of each unknown."""
    held = symbols_of(expression)
    factors = {unknown: expression.diff(unknown) for unknown in unknowns if unknown in held}
    for unknown, factor in factors.items():
        if not symbols_of(factor).isdisjoint(factors):
            raise ValueError(
                f"a constraint must be linear in the unknowns, but is not in {unknown}"
            )
    return {sp.S.One: expression.xreplace(dict.fromkeys(factors, sp.S.Zero)), **factors}
