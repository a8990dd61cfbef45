"""Certificates as users see them: Putinar identities in their own variables."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from ..algebra.parsing import Parser, as_expression, name_of, to_rational, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, ZERO, rational, to_float, to_floats
from ..budget import Budget, OutOfTime
from ..certificates.checker import holds
from ..certificates.effort import Effort
from ..certificates.exact import exact_proofs
from ..certificates.files import read_claim, write_claim
from ..certificates.proof import (
    Cases,
    Ceiling,
    Claim,
    Constraints,
    Division,
    Lemma,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    Unrounded,
)
from ..common import Summary, one_thread
from ..sets.basic import BasicSet
from ..sets.domain import Domain
from ..sets.propagation import Narrowing


class NotExact(ValueError):
    """No certificate in rational numbers describes the problem."""


@dataclass(frozen=True, eq=False)
class Term:
    """`weight * basis' gram basis`. `Putinar` says why the weight is nonnegative."""

    weight: sp.Expr
    basis: list[sp.Expr]
    # This is a float array, or in an exact certificate a sympy matrix of rationals.
    gram: Any

    def as_expr(self) -> sp.Expr:
        rows = zip(self.basis, sp.Matrix(self.gram).tolist())
        return self.weight * sp.Add(
            *(a * sp.Add(*(c * b for c, b in zip(row, self.basis))) for a, row in rows)
        )

    def squares(self) -> list[tuple[Any, sp.Expr]]:
        """Pairs (c, q) with c > 0, such that `basis' gram basis` is the sum of `c * q**2`."""
        if isinstance(self.gram, np.ndarray):
            values, vectors = np.linalg.eigh(self.gram)
            pairs = [(c, v) for c, v in zip(values[::-1], vectors.T[::-1]) if c > 0]
        else:
            lower, diagonal = self.gram.LDLdecomposition()
            pairs = list(zip(diagonal.diagonal(), lower.T.tolist()))
        return [(c, sp.expand(sp.Add(*(a * b for a, b in zip(v, self.basis))))) for c, v in pairs]


@dataclass(frozen=True, eq=False)
class Putinar:
    """On one piece: `target - floor` is the sum of `terms`, of `h * p` over `multiples`, and of
    a `remainder`.

    A weight is a product of the piece's constraints, of the splits in `conditions`, of the ends of
    `ranges`, of `target - floor` for the `lemmas`, and of `ceiling - target`. That last is there
    only if `ceiling` is not None: it lies above the floor, so the claim is true anyway where it is
    negative. `ranges` follow from the others by interval arithmetic. The remainder is zero, or
    else tiny, and nonnegative on the ranges. A zero target says that the piece is empty.
    """

    target: sp.Expr
    floor: Any
    terms: list[Term]
    multiples: list[tuple[sp.Expr, sp.Expr]]
    lemmas: list[Putinar]
    ceiling: sp.Rational | None
    remainder: sp.Expr
    conditions: list[sp.Basic]
    ranges: dict[sp.Expr, tuple[sp.Expr, sp.Expr]]

    def as_expr(self) -> sp.Expr:
        """The right-hand side."""
        parts = [term.as_expr() for term in self.terms] + [h * p for h, p in self.multiples]
        return sp.Add(*parts, self.remainder)


def _views(
    proof: Proof, coordinates: Sequence[sp.Expr], exact: bool, above: Putinar | None = None
) -> Iterator[Putinar]:
    """One for each leaf. `above` holds what was inferred on the way to the proof."""
    lemmas = list(above.lemmas) if above else []
    ceiling = above.ceiling if above else None
    conditions = above.conditions if above else []
    ranges = dict(above.ranges) if above else {}

    def show(p: Polynomial, exact: bool = True) -> sp.Expr:
        return to_sympy(p, coordinates, exact)

    for step in proof.steps:
        if isinstance(step, Ceiling):
            ceiling = to_rational(step.level)
        elif isinstance(step, Lemma):
            lemmas += _views(step.proof, coordinates, exact)
        elif isinstance(step, Narrowing):
            for j, ends in (step.ranges or {}).items():
                lower, upper = (
                    s * sp.oo if end is None else to_rational(end) for s, end in zip((-1, 1), ends)
                )
                ranges[coordinates[j]] = lower, upper
    leaf = proof.conclusion
    if isinstance(leaf, Division):
        for k, part in enumerate(leaf.proofs):
            own = list(conditions)
            inner = coordinates
            if isinstance(leaf, Split):
                own.append(sp.Ge(show(leaf.polynomial) * (1 - 2 * k), 0, evaluate=False))
            elif isinstance(leaf, Cases):
                own.append(sp.Eq(show(leaf.factors[k]), 0, evaluate=False))
            elif isinstance(leaf, Substitution):
                inner = [
                    show(leaf.forward[j]) if j in leaf.forward else x
                    for j, x in enumerate(coordinates)
                ]
            yield from _views(
                part,
                inner,
                exact,
                Putinar(sp.S.Zero, 0, [], [], lemmas, ceiling, sp.S.Zero, own, ranges),
            )
        return
    if leaf is None:
        leaf = PutinarCertificate(Polynomial({}), ONE)
    found = leaf.rounded() if isinstance(leaf, Unrounded) else leaf
    terms = []
    for square in found.squares:
        rows = square.gram.tolist()
        gram = (
            sp.ImmutableMatrix([list(map(to_rational, row)) for row in rows])
            if exact
            else to_floats(square.gram)
        )
        terms.append(Term(sp.Mul(*map(show, square.factors)), list(map(show, square.basis)), gram))
    # In floats, an identity with squares holds only up to rounding anyway.
    has_remainder = proof.conclusion is None or (found.box is not None and (exact or not terms))
    yield Putinar(
        show(found.target),
        to_rational(found.floor) if exact else to_float(found.floor),
        terms,
        [(show(h), show(p, exact)) for h, p in found.multiples],
        lemmas,
        ceiling,
        show(found.remainder(), exact) if has_remainder else sp.S.Zero,
        conditions,
        ranges,
    )


class _Identities(Summary):
    """What both kinds of certificate show."""

    @property
    def pieces(self) -> list[Putinar]:
        """One identity for each piece of the domain, and of its splits."""
        raise NotImplementedError

    def _only(self) -> Putinar:
        if len(self.pieces) > 1:
            raise ValueError(
                "the domain is a union, or was split, with one identity per piece: see `pieces`"
            )
        return self.pieces[0]

    @property
    def terms(self) -> list[Term]:
        """The weighted sums of squares."""
        return self._only().terms

    @property
    def multiples(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """Each equality h, with the polynomial that multiplies it."""
        return self._only().multiples

    def as_expr(self) -> sp.Expr:
        """The right-hand side of the identity, which is visibly nonnegative on the domain."""
        return self._only().as_expr()


@dataclass(frozen=True, repr=False, eq=False)
class ExactCertificate(_Identities):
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
        try:
            claim = self._as_claim()
        except NotExact:
            return False
        return holds(claim, Effort(self._time_limit if time_limit is None else time_limit))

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
            variables=_distinct_names(self.domain.variables),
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
        return [
            view for proof in self.proofs for view in _views(proof, self.domain.variables, True)
        ]

    def _summary(self) -> dict[str, Any]:
        return {
            "claim": _claim(self.bound, self.upper),
            "rational identities": _count(self.proofs),
        }


def _distinct_names(variables: Sequence[sp.Symbol]) -> tuple[str, ...]:
    """Dummy symbols may share a name. The later ones are given primes."""
    names: dict[str, None] = {}
    for symbol in variables:
        name = name_of(symbol)
        while name in names:
            name += "'"
        names[name] = None
    return tuple(names)


def load_certificate(path: str | os.PathLike[str]) -> ExactCertificate:
    """Read a file that `ExactCertificate.save` wrote. Its claim is not checked until `verify()`.

    Nothing in the file is evaluated. A damaged file raises `ValueError`. The variables come back as
    plain symbols, and any signs that they were declared with as constraints.
    """
    claim, seconds = read_claim(path)
    variables = tuple(map(sp.Symbol, claim.variables))
    domain = Domain.of(
        [BasicSet(variables, one.nonnegative, one.vanishing) for one in claim.domain]
    )
    denominator = sp.S.One
    signs = None
    if claim.denominator is not None:
        denominator = to_sympy(claim.denominator, variables)
        signs = ExactCertificate(
            domain, denominator, sp.S.Zero, claim.denominator_proofs, _time_limit=seconds
        )
    bound = sp.Float(claim.bound) if isinstance(claim.bound, float) else to_rational(claim.bound)
    objective = to_sympy(claim.objective, variables)
    return ExactCertificate(
        domain, objective, bound, claim.proofs, claim.upper, denominator, signs, seconds
    )


@dataclass(frozen=True, eq=False)
class Evidence:
    """`proofs` show that `target >= floor`, where a floor of None says that the domain is empty.

    For a quotient, they show that `target - floor * denominator >= 0`, and `signs` that the
    denominator is nonnegative.
    """

    target: Polynomial
    floor: fmpq | None
    proofs: tuple[Proof, ...]
    is_rounded: bool = False
    denominator: Polynomial | None = None
    signs: tuple[Proof, ...] = ()


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(_Identities):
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
            for view in _views(proof, self.domain.variables, False)
        ]

    @one_thread()
    def exact(self, *, time_limit: float | None = None) -> ExactCertificate:
        """Round to rational Gram matrices, for a slightly weaker bound.

        `NotExact` if the data are irrational, or if `time_limit` seconds do not suffice.
        """
        evidence = self._evidence
        is_pure = evidence.denominator is None
        floor, proofs = self._rounded(is_pure, time_limit)
        sign = -1 if self.upper else 1
        return self._claiming(sign * (sp.oo if floor is None else to_rational(floor)), proofs)

    @one_thread()
    def verify(self, *, time_limit: float | None = None) -> bool:
        """Whether `bound` itself is proved, in rational arithmetic."""
        floor, proofs = self._rounded(False, time_limit)
        sign = -1 if self.upper else 1
        if math.isnan(self.bound) or (floor is not None and sign * self.bound == math.inf):
            return False
        if floor is None or sign * self.bound == -math.inf:
            return self._claiming(sign * sp.oo if floor is None else -sign * sp.oo, proofs).verify()
        return (
            bool(rational(sign * self.bound) <= floor)
            and self._claiming(sign * to_rational(floor), proofs).verify()
        )

    def _rounded(
        self, is_pure: bool, time_limit: float | None
    ) -> tuple[fmpq | None, tuple[Proof, ...]]:
        evidence = self._evidence
        if evidence.is_rounded or any(piece.rounded for piece in self.domain.pieces):
            raise NotExact(
                "the problem has an irrational coefficient, so no rational identity describes it. "
                "Replace it by a rational, or by a variable: t**2 = 2 and t >= 0 for sqrt(2)."
            )
        try:
            return exact_proofs(evidence.proofs, evidence.floor, Budget.of(time_limit), is_pure)
        except OutOfTime:
            raise NotExact("time_limit was reached before the certificate was rounded") from None

    def _claiming(self, bound: sp.Expr, proofs: tuple[Proof, ...]) -> ExactCertificate:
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
