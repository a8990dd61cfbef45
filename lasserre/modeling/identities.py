"""A proof as users see it: Putinar identities in their own variables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import to_rational, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, to_float, to_floats
from ..certificates.proof import (
    Cases,
    Ceiling,
    Division,
    Lemma,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    Unrounded,
)
from ..common import Summary
from ..sets.propagation import Narrowing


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


def views(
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
            lemmas += views(step.proof, coordinates, exact)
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
            yield from views(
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


class Identities(Summary):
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
