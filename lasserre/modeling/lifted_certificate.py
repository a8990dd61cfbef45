"""Certificates of a lifted problem. They are checked by lifting the user's own problem again."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

import sympy as sp
from flint import fmpq

from ..algebra.parsing import read_number, to_sympy
from ..algebra.polynomial import Polynomial
from ..budget import Budget, OutOfTime, TooLarge
from ..certificates.constants import with_true_constants
from ..certificates.files import write_claim
from ..certificates.proof import Claim, Proof
from ..sets.domain import Domain
from .certificate import Certificate, ExactCertificate, NotExact
from .original import Original


def is_lift_of(claim: Claim, original: Original, seconds: float | None) -> bool:
    """Whether the claim is about the lift of a problem, so that its bound holds there too."""
    try:
        lift = original.lift(claim.upper, constants=True, budget=Budget.of(seconds))
        numerator, denominator = original.lifted_objective(lift)
    except (OutOfTime, RecursionError):
        raise TooLarge(
            "the original problem takes too long to lift, or is nested too deeply. If you trust "
            "its source, raise the time limit."
        ) from None
    claimed = claim.objective, claim.denominator or Polynomial.constant(1)
    return (
        claimed in ((numerator, denominator), (-numerator, -denominator))
        and (len(lift.coordinates), len(lift.pieces)) == (len(claim.variables), len(claim.domain))
        and all(
            not piece.rounded
            and set(own.nonnegative) <= set(piece.g)
            and set(own.vanishing) <= set(piece.h)
            for piece, own in zip(lift.pieces, claim.domain)
        )
    )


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
        return self.original.lift(self.upper, constants=True).definitions

    def _is_about_the_problem(self, claim: Claim, seconds: float | None) -> bool:
        return is_lift_of(claim, self.original, seconds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the original problem, its lift and the proof to a JSON file."""
        claim = self._as_claim()
        statement = self.original.statement()
        if not is_lift_of(claim, Original.of(statement), None):
            raise NotExact("the proof is not about the lift of the original problem")
        write_claim(claim, path, statement)


@dataclass(frozen=True, repr=False, eq=False)
class LiftedCertificate(Certificate):
    """Its identities are in the coordinates of the lift of `original`: see `definitions`.

    If that lift `is_rounded`, the exact certificate has a further variable for each irrational
    number.
    """

    original: Original = field(kw_only=True)
    is_rounded: bool = field(kw_only=True)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        """The term that each new variable stands for."""
        return self.original.lift(self.upper, constants=False).definitions

    def _rounded(
        self, is_pure: bool, time_limit: float | None
    ) -> tuple[fmpq | None, tuple[Proof, ...]]:
        return super()._rounded(is_pure and not self.is_rounded, time_limit)

    def _claiming(self, bound: sp.Expr, proofs: tuple[Proof, ...]) -> ExactCertificate:
        if not self.is_rounded:
            return LiftedExactCertificate.of(super()._claiming(bound, proofs), self.original)
        lift = self.original.lift(self.upper, constants=True)
        objective = self.original.lifted_objective(lift)[0]
        sign = -1 if self.upper else 1
        floor = sign * read_number(bound) if bound.is_finite else None
        carried = (
            with_true_constants(proof, piece, objective * sign, floor, lift.constants)
            for proof, piece in zip(proofs, lift.pieces)
        )
        exact = LiftedExactCertificate(
            Domain.of(lift.pieces),
            to_sympy(objective, lift.coordinates),
            bound,
            tuple(carried),
            self.upper,
            original=self.original,
        )
        if exact.verify():
            return exact
        raise NotExact(
            "the proof does not carry over from rounded numbers to the problem's irrational ones, "
            "as when one multiplies a variable that has no bound, or a denominator can vanish. "
            "Give each variable a range, or write those numbers as floats."
        )
