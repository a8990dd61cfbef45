"""Certificates as users see them: Putinar identities in their own variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq

from ..certificates.identity import Identity
from ..certificates.witness import NotExact, Witness
from ..common import Summary, one_thread
from ..domains.domain import Domain
from ..polynomials.exact import Polynomial, rational, to_float
from ..polynomials.parsing import Parser, as_expression, to_sympy


@dataclass(frozen=True, eq=False)
class Term:
    """`weight * basis' gram basis`. `Putinar` says why the weight is nonnegative."""

    weight: sp.Expr
    basis: list[sp.Expr]
    gram: Any  # A float array, or a sympy matrix of rationals in an exact certificate.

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
    """On one piece: `target - floor` is the sum of `terms` and of `h * p` over `multiples`.

    A weight is a product of the piece's constraints, of the targets of `lemmas`, which are proved
    nonnegative in turn, and of `ceiling - target`. That is there only if `ceiling` is not None:
    it lies above the floor, so that the claim is true anyway where this factor is negative.
    """

    target: sp.Expr
    floor: Any
    terms: list[Term]
    multiples: list[tuple[sp.Expr, sp.Expr]]
    lemmas: list[Putinar]
    ceiling: sp.Rational | None

    def as_expr(self) -> sp.Expr:
        """The right-hand side."""
        return sp.Add(*(term.as_expr() for term in self.terms), *(h * p for h, p in self.multiples))


def _fraction(value: fmpq) -> sp.Rational:
    return sp.Rational(int(value.p), int(value.q))


def _view(identity: Identity, variables: Sequence[sp.Symbol], exact: bool) -> Putinar:
    def show(p: Polynomial) -> sp.Expr:
        return to_sympy(p, variables)

    terms = []
    for square in identity.squares:
        rows = [list(map(_fraction if exact else to_float, row)) for row in square.gram.tolist()]
        gram = sp.ImmutableMatrix(rows) if exact else np.array(rows)
        terms.append(Term(sp.Mul(*map(show, square.factors)), list(map(show, square.basis)), gram))
    multiples = [(show(h), to_sympy(p, variables, exact)) for h, p in identity.multiples]
    floor = _fraction(identity.floor) if exact else to_float(identity.floor)
    lemmas = [_view(lemma, variables, exact) for lemma in identity.lemmas]
    ceiling = None if identity.ceiling is None else _fraction(identity.ceiling)
    return Putinar(show(identity.target), floor, terms, multiples, lemmas, ceiling)


class _Identities(Summary):
    """What both kinds of certificate show."""

    @property
    def pieces(self) -> list[Putinar]:
        """One identity for each piece of the domain."""
        raise NotImplementedError

    def _only(self) -> Putinar:
        if len(self.pieces) > 1:
            raise ValueError("the domain is a union, with one identity per piece: see `pieces`")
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
    identities: tuple[Identity, ...]
    upper: bool = False
    denominator: sp.Expr = sp.S.One
    denominator_proof: ExactCertificate | None = None

    def verify(self) -> bool:
        """Check the whole claim again, from the domain and the objective, without any rounding."""
        parser, sides, claim = Parser(self.domain.variables), self.denominator_proof, None
        if (bound := as_expression(self.bound, "bound")).is_finite:
            parts = (self.objective, self.denominator, bound)
            p, q, level = (parser(part, "the claim") for part in parts)
            claim = (p - q * level) * (-1 if self.upper else 1)
        if parser.rounded or any(piece.rounded for piece in self.domain.pieces):
            return False

        def proves(identity: Identity) -> bool:
            spare = claim - identity.target + identity.floor if claim is not None else None
            return identity.shows_empty or (
                spare is not None and spare.degree == 0 and spare.offset >= 0
            )

        signed = self.denominator == 1 or (
            sides is not None
            and (sides.domain, sides.objective, sides.upper)
            == (self.domain, self.denominator, False)
            and bool(sides.bound >= 0)
            and sides.denominator == 1
            and sides.verify()
        )
        return (
            signed
            and len(self.identities) == len(self.domain.pieces)
            and all(map(proves, self.identities))
            and all(
                one.holds(piece.g, piece.h)
                for one, piece in zip(self.identities, self.domain.pieces)
            )
        )

    def exact(self) -> ExactCertificate:
        return self

    @cached_property
    def pieces(self) -> list[Putinar]:
        return [_view(identity, self.domain.variables, True) for identity in self.identities]

    def _summary(self) -> dict[str, Any]:
        sides = [len(square.gram) for one in self.identities for square in one.squares]
        return {
            "claim": _claim(float(self.bound), self.upper),
            "rational Gram matrices": _sides(sides),
        }


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(_Identities):
    """The Putinar identity behind a bound, which holds up to rounding.

    `bound` already allows for the residual of the identity. `exact()` removes the rounding.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> certificate = ls.minimize(x, ls.Domain([x**2 <= 4])).certificate
    >>> [term.weight for term in certificate.terms]
    [1, 4 - x**2]
    """

    domain: Domain
    bound: float
    upper: bool
    _objective: sp.Expr | None
    _witnesses: tuple[Witness, ...]
    _rounded: bool = False
    # For a quotient: the denominator, the proof of its sign, and the bound that the witnesses test.
    _quotient: tuple[sp.Expr, Certificate | ExactCertificate, fmpq] | None = field(default=None)

    @cached_property
    def pieces(self) -> list[Putinar]:
        return [_view(one.approximate(), self.domain.variables, False) for one in self._witnesses]

    @one_thread()
    def exact(self) -> ExactCertificate:
        """Round to rational Gram matrices, for a slightly weaker bound.

        `NotExact` if that fails.
        """
        if self._rounded or any(piece.rounded for piece in self.domain.pieces):
            raise NotExact(
                "the problem has an irrational coefficient, so no rational identity describes it. "
                "Replace it by a rational, or by a variable: t**2 = 2 and t >= 0 for sqrt(2)."
            )
        identities = tuple(witness.identity() for witness in self._witnesses)
        sign = -1 if self.upper else 1
        floors = [one.floor for one in identities if not one.shows_empty]
        bound = sign * (_fraction(min(floors)) if floors else sp.oo)
        objective = self._objective
        if objective is None:
            targets = [one.target for one in identities if not one.shows_empty] or [Polynomial({})]
            objective = to_sympy(targets[0] * sign, self.domain.variables)
        if self._quotient is None:
            return ExactCertificate(self.domain, objective, bound, identities, self.upper)
        denominator, positivity, level = self._quotient
        if floors and min(floors) < 0:
            raise NotExact("rounding used up the quotient's margin. Solve again with a larger tol.")
        parts = (identities, self.upper, denominator, positivity.exact())
        return ExactCertificate(self.domain, objective, sign * _fraction(level), *parts)

    def verify(self) -> bool:
        """`exact().verify()`."""
        return self.exact().verify()

    def _summary(self) -> dict[str, Any]:
        sides = [side for witness in self._witnesses for side in witness.sides]
        return {"claim": _claim(self.bound, self.upper), "Gram matrices": _sides(sides)}


def _claim(bound: float, upper: bool) -> str:
    return (
        "the domain is empty"
        if math.isinf(bound)
        else f"objective {'<=' if upper else '>='} {bound!r}"
    )


def _sides(sides: list[int]) -> str:
    return f"{len(sides)}, of side up to {max(sides, default=0)}"


def round_down(value: fmpq) -> float:
    """The largest float that is at most `value`."""
    near = to_float(value)
    return math.nextafter(near, -math.inf) if math.isinf(near) or rational(near) > value else near
