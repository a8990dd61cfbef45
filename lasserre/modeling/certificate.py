"""Certificates: a bound with its proof in floats, and the same in rationals."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy as sp
from flint import fmpq

from ..algebra.parsing import Parser, as_expression, to_rational, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO, rational
from ..budget import Budget, OutOfTime
from ..certificates.checker import holds
from ..certificates.effort import CheckingEffort
from ..certificates.exact import exact_proofs
from ..certificates.files import write_claim
from ..certificates.proof import (
    Claim,
    Constraints,
    Proof,
)
from ..common import one_thread
from ..sets.domain import Domain
from .identities import Identities, Putinar, views
from .original import distinct_names


class NotExact(ValueError):
    """No certificate in rational numbers describes the problem."""


@dataclass(frozen=True, repr=False, eq=False)
class ExactCertificate(Identities):
    """A proof in rational arithmetic that `objective >= bound` on `domain` (`<=` if `upper`).

    An infinite `bound` says that the domain is empty. With a `denominator`, the claim is about
    `objective / denominator` where that is defined, and `denominator_proof` shows its sign.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> proof = ls.minimize(x**4 - 2 * x**2).certificate.exact()
    >>> proof.verify(), -1.000001 < proof.bound <= -1
    (True, True)
    """

    domain: Domain
    objective: sp.Expr
    bound: sp.Expr
    proofs: tuple[Proof, ...]
    upper: bool = False
    denominator: sp.Expr = sp.S.One
    denominator_proof: ExactCertificate | None = None
    # A certificate from a file is not trusted to be quick to check.
    _time_limit: float | None = None

    @one_thread()
    def verify(self, *, time_limit: float | None = None) -> bool:
        """Check the whole claim again, from the domain and the objective, without any rounding.

        `TooLarge` if that would take over `time_limit` seconds. By default there is no limit, but
        for a certificate from a file, which has one that follows the file's size.
        """
        seconds = self._time_limit if time_limit is None else time_limit
        effort = CheckingEffort(seconds)
        try:
            claim = self._as_claim()
        except NotExact:
            return False
        return self._is_about_the_problem(claim, seconds) and holds(claim, effort)

    def _is_about_the_problem(self, claim: Claim, seconds: float | None) -> bool:
        """Unless the problem was lifted, the claim is its own statement."""
        return True

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the problem and the proof to a JSON file, for `load_certificate`.

        `python -m lasserre verify FILE` checks such a file without any solver.
        """
        write_claim(self._as_claim(), path)

    def _as_claim(self) -> Claim:
        parser = Parser(self.domain.variables)
        objective = parser(self.objective, "the objective")
        denominator = None if self.denominator == 1 else parser(self.denominator, "the denominator")
        given = as_expression(self.bound, "the bound")
        if not given.is_number:
            raise NotExact(f"the bound is {given}, which is not a number")
        bound = float(given) if given in (sp.oo, -sp.oo) else parser(given, "the bound").offset
        if parser.rounded or any(piece.rounded for piece in self.domain.pieces):
            raise NotExact("the claim has an irrational number, so no rational proof describes it")
        return Claim(
            variables=distinct_names(self.domain.variables),
            objective=objective,
            denominator=denominator,
            upper=bool(self.upper),
            bound=bound,
            domain=tuple(Constraints(piece.g, piece.h) for piece in self.domain.pieces),
            proofs=self.proofs,
            denominator_proofs=self.denominator_proof.proofs if self.denominator_proof else (),
        )

    def exact(self) -> ExactCertificate:
        return self

    @cached_property
    def pieces(self) -> list[Putinar]:
        return [view for proof in self.proofs for view in views(proof, self.domain.variables, True)]

    def _summary(self) -> dict[str, Any]:
        return {
            "claim": _claim(self.bound, self.upper),
            "rational identities": _count(self.proofs),
        }


@dataclass(frozen=True, eq=False)
class Evidence:
    """`proofs` show that `target >= floor`, where a floor of None says that the domain is empty.

    For a quotient, they show that `target - floor * denominator >= 0`, and `signs` that the
    denominator is nonnegative.
    """

    target: Polynomial
    floor: fmpq | None
    proofs: tuple[Proof, ...]
    denominator: Polynomial | None = None
    signs: tuple[Proof, ...] = ()


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Identities):
    """The Putinar identity behind a bound, which holds up to rounding.

    `bound` already allows for the residual of the identity. `exact()` removes the rounding.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> certificate = ls.minimize(x**3 - x, ls.Domain([x**2 <= 4])).certificate
    >>> [term.weight for term in certificate.terms]
    [1, 4 - x**2]
    """

    domain: Domain
    bound: float
    upper: bool
    _objective: sp.Expr | None = field(repr=False)
    _evidence: Evidence = field(repr=False)

    @cached_property
    def pieces(self) -> list[Putinar]:
        return [
            view
            for proof in self._evidence.proofs
            for view in views(proof, self.domain.variables, False)
        ]

    @one_thread()
    def exact(self, *, time_limit: float | None = None) -> ExactCertificate:
        """Round to rational Gram matrices, for a slightly weaker bound.

        `NotExact` if `time_limit` seconds do not suffice, or if an irrational number multiplies
        a variable that has no bound.
        """
        evidence = self._evidence
        is_pure = evidence.denominator is None
        floor, proofs = self._rounded(is_pure, time_limit)
        sign = -1 if self.upper else 1
        return self._claiming(sign * (sp.oo if floor is None else to_rational(floor)), proofs)

    @one_thread()
    def verify(self, *, time_limit: float | None = None) -> bool:
        """Whether `bound` itself is proved, in rational arithmetic."""
        budget = Budget.of(time_limit)
        floor, proofs = self._rounded(False, time_limit)
        sign = -1 if self.upper else 1
        if math.isnan(self.bound) or (floor is not None and sign * self.bound == math.inf):
            return False
        if floor is None:
            claimed = sp.oo
        elif sign * self.bound == -math.inf:
            claimed = -sp.oo
        elif rational(sign * self.bound) <= floor:
            claimed = to_rational(floor)
        else:
            return False
        left = None if time_limit is None else max(budget.seconds_left, 1e-9)
        return self._claiming(sign * claimed, proofs).verify(time_limit=left)

    def _rounded(
        self, is_pure: bool, time_limit: float | None
    ) -> tuple[fmpq | None, tuple[Proof, ...]]:
        evidence = self._evidence
        try:
            return exact_proofs(evidence.proofs, evidence.floor, Budget.of(time_limit), is_pure)
        except OutOfTime:
            raise NotExact("time_limit was reached before the certificate was rounded") from None

    def _claiming(self, bound: sp.Expr, proofs: tuple[Proof, ...]) -> ExactCertificate:
        if any(piece.rounded for piece in self.domain.pieces):
            raise NotExact("the domain was rounded from irrational numbers, which are not known")
        evidence = self._evidence
        variables = self.domain.variables
        objective = self._objective
        if objective is None or evidence.denominator is not None:
            objective = to_sympy(-evidence.target if self.upper else evidence.target, variables)
        if evidence.denominator is None:
            return ExactCertificate(self.domain, objective, bound, proofs, self.upper)
        denominator = to_sympy(evidence.denominator, variables)
        signs = exact_proofs(evidence.signs, ZERO, Budget(), pure=False)[1]
        positivity = ExactCertificate(self.domain, denominator, sp.S.Zero, signs)
        return ExactCertificate(
            self.domain, objective, bound, proofs, self.upper, denominator, positivity
        )

    def _summary(self) -> dict[str, Any]:
        return {
            "claim": _claim(self.bound, self.upper),
            "identities": _count(self._evidence.proofs),
        }


def _claim(bound: float | sp.Expr, upper: bool) -> str:
    if bound == (-math.inf if upper else math.inf):
        return "the domain is empty"
    return f"objective {'<=' if upper else '>='} {float(bound)!r}"


def _count(proofs: Sequence[Proof]) -> int:
    return sum(1 for proof in proofs for _ in proof.leaves())
