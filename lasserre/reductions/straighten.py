"""Facial reduction by a change of variables.

Where a polynomial stays small along a line or a curve to infinity, all its Gram matrices are
singular. Making that curve an axis turns the singularity into unused monomials, which pruning
removes exactly: Rosenbrock's function becomes (1 - x)^2 + 100 u^2.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.linear import solve_linear
from ..algebra.polynomial import Polynomial, Word, degree_of
from ..algebra.rationals import ONE
from ..certificates.curves import Curve
from ..certificates.proof import Proof, Substitution
from ..common import Array
from ..sets.basic import BasicSet
from .reduction import Reduction

MOST_CHANGES = 30
# A variable in more terms than this is left alone, since its trial would be slow.
TRIAL_TERMS = 300
# All trials together may multiply out about this many terms.
MOST_WORK = 100_000


@dataclass(frozen=True, eq=False)
class Straightened(Reduction):
    """The problem in new variables u = forward(x), x = backward(u). Unlisted ones are unchanged."""

    moves_points = True

    forward: dict[int, Polynomial]
    backward: dict[int, Polynomial]

    def reduce_point(self, point: Array) -> Array:
        return _mapped(point, self.forward)

    def restore_point(self, point: Array) -> Array:
        return _mapped(point, self.backward)

    def restore_curve(self, curve: Curve) -> Curve:
        return curve.mapped(self.backward)

    def restore_proof(self, proof: Proof) -> Proof:
        return Proof((), Substitution(self.forward, self.backward, (proof,)))

    def shifted(self, offsets: dict[int, Polynomial]) -> Straightened:
        """After each u_j := u_j + offsets[j], where no offset holds one of those variables."""
        old = {j: Polynomial.variable(j) - offset for j, offset in offsets.items()}
        new = {
            j: (Polynomial.variable(j) + offset).composed(self.forward)
            for j, offset in offsets.items()
        }
        g, h = (tuple(p.composed(old) for p in part) for part in (self.set.g, self.set.h))
        backward = old | {i: image.composed(old) for i, image in self.backward.items()}
        return Straightened(
            self.objective.composed(old), replace(self.set, g=g, h=h), self.forward | new, backward
        )


def _mapped(point: Array, images: dict[int, Polynomial]) -> Array:
    coordinates = point.tolist()
    return np.array(
        [images[j](coordinates) if j in images else x for j, x in enumerate(coordinates)]
    )


def straighten(objective: Polynomial, basic_set: BasicSet) -> Straightened | None:
    """New variables in which linear equalities are axes, and the objective has fewer terms."""
    if basic_set.rounded:
        return None
    state = Straightened(objective, basic_set, {}, {})
    linear = [h for h in basic_set.h if h.degree == 1]
    solved = (
        solve_linear(linear, range(basic_set.dim)[::-1])
        if 0 < len(linear) <= MOST_CHANGES
        else None
    )
    fixed = {j: -image for j, image in (solved or {}).items()}
    if any(offset.degree for offset in fixed.values()):
        state = state.shifted(fixed)
    work = 0
    for _ in range(MOST_CHANGES):
        on_set = state.objective.composed({j: Polynomial({}) for j in fixed if j in state.forward})
        for j, offset, holders in _candidates(on_set):
            if j not in fixed and offset.degree and len(holders.terms) <= TRIAL_TERMS:
                work += _expansion_size(holders, j, offset)
                if work > MOST_WORK:
                    return None
                moved = holders.composed({j: Polynomial.variable(j) - offset})
                if moved.degree <= objective.degree and len((on_set - holders + moved).terms) < len(
                    on_set.terms
                ):
                    state = state.shifted({j: offset})
                    work += len(on_set.terms)
                    break
        else:
            break
    is_no_harder = state.set.degree <= max(basic_set.degree, objective.degree)
    return state if state.forward and is_no_harder else None


def _expansion_size(p: Polynomial, variable: int, offset: Polynomial) -> int:
    """The number of terms that shifting a variable gives, before they are collected."""
    powers = (dict(word)[variable] for word in p.terms)
    return sum(math.comb(len(offset.terms) + power, power) for power in powers)


def _candidates(f: Polynomial) -> Iterator[tuple[int, Polynomial, Polynomial]]:
    """A variable, an offset for it, and the terms that hold it."""
    holders: dict[int, dict[Word, fmpq]] = {}
    for word, value in f.terms.items():
        for j, _ in word:
            holders.setdefault(j, {})[word] = value
    top = Polynomial({m: c for m, c in f.terms.items() if degree_of(m) == f.degree})
    factors = top.factors() if len(top.terms) <= TRIAL_TERMS else []
    for factor in (factor for factor, count in factors if count > 1 and factor.degree == 1):
        for j in factor.variables:
            yield (
                j,
                factor / factor.terms[((j, 1),)] - Polynomial.variable(j),
                Polynomial(holders[j]),
            )
    for j, terms in holders.items():
        # Completing the power: a x^k + b x^(k-1) + ... loses its second term.
        power = max(dict(word)[j] for word in terms)
        leading = [word for word in terms if (j, power) in word]
        if power > 1 and leading == [((j, power),)]:
            below = {
                tuple(x for x in m if x[0] != j): c for m, c in terms.items() if (j, power - 1) in m
            }
            yield j, Polynomial(below) * (ONE / (power * f.terms[leading[0]])), Polynomial(terms)
