"""Certificates of a lifted problem. They are checked by lifting the user's own problem again."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import sympy as sp

from ..algebra.parsing import read_number
from ..algebra.polynomial import Polynomial
from ..certificates.proof import Claim, Proof
from ..hierarchy.fractions import lowest_terms
from ..sets.domain import Domain
from ..sets.lifting.lift import Lift
from .certificate import Certificate, ExactCertificate, NotExact


@dataclass(frozen=True, eq=False)
class Original:
    """A problem as the user wrote it.

    If there are `terms`, the objective is the sum of their numbers times their expressions, and
    each expression was lifted on its own.
    """

    domain: Domain
    objective: sp.Expr
    terms: tuple[tuple[sp.Rational, sp.Expr], ...] = ()

    def lift(self, upper: bool) -> Lift:
        variables = self.domain.variables
        clauses = self.domain.clauses
        if self.terms:
            return Lift(variables, clauses, integrands=[part for _, part in self.terms])
        return Lift(variables, clauses, self.objective, -1 if upper else 1)

    def lifted_objective(self, lift: Lift) -> tuple[Polynomial, Polynomial]:
        """Its numerator and its denominator, in lowest terms."""
        if self.terms:
            pairs = zip(self.terms, lift.integrands)
            total = Polynomial.total(p * read_number(number) for (number, _), p in pairs)
            return total, Polynomial.constant(1)
        numerator, factors = lowest_terms(*lift.objective)
        return numerator, lift.parser.expanded(factors)


@dataclass(frozen=True, repr=False, eq=False)
class LiftedExactCertificate(ExactCertificate):
    """`domain` and `objective` are the lift of `original`, on which the bound therefore holds."""

    original: Original = field(kw_only=True)

    @classmethod
    def of(cls, certificate: ExactCertificate, original: Original) -> LiftedExactCertificate:
        own: dict[str, Any] = {
            one.name: getattr(certificate, one.name) for one in fields(certificate)
        }
        return cls(**own, original=original)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        """The term that each new variable stands for."""
        return self.original.lift(self.upper).definitions

    def _as_claim(self) -> Claim:
        """Both `verify` and `save` come here, so neither takes the lift on trust."""
        claim = super()._as_claim()
        lift = self.original.lift(self.upper)
        numerator, denominator = self.original.lifted_objective(lift)
        claimed = claim.objective, claim.denominator or Polynomial.constant(1)
        if (
            any(piece.rounded for piece in lift.pieces)
            or [(one.dim, one.g, one.h) for one in lift.pieces]
            != [(one.dim, one.g, one.h) for one in self.domain.pieces]
            or claimed not in ((numerator, denominator), (-numerator, -denominator))
        ):
            raise NotExact("the proof is not about the lift of the original problem")
        return claim


@dataclass(frozen=True, repr=False, eq=False)
class LiftedCertificate(Certificate):
    """Its identities are in the coordinates of the lift of `original`: see `definitions`."""

    original: Original = field(kw_only=True)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        """The term that each new variable stands for."""
        return self.original.lift(self.upper).definitions

    def _claiming(self, bound: sp.Expr, proofs: tuple[Proof, ...]) -> ExactCertificate:
        return LiftedExactCertificate.of(super()._claiming(bound, proofs), self.original)
