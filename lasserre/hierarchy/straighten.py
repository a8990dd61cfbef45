"""Facial reduction by a change of variables.

Where a polynomial stays small along a line or a curve to infinity, all its Gram matrices are
singular. Making that curve an axis turns the singularity into unused monomials, which pruning
removes exactly: Rosenbrock's function becomes (1 - x)^2 + 100 u^2.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from flint import fmpq

from ..domains.piece import Piece
from ..polynomials.exact import ONE, Monomial, Polynomial, degree_of
from ..polynomials.factors import repeated_factors

MOST_CHANGES = 30
TRIAL_TERMS = 300  # A variable in more terms than this is left alone: its trial would be slow.


@dataclass(frozen=True, eq=False)
class Straightened:
    """The problem in new variables u = forward(x), x = backward(u). Unlisted ones are unchanged."""

    objective: Polynomial
    piece: Piece
    forward: dict[int, Polynomial]
    backward: dict[int, Polynomial]

    def changed(self, j: int, offset: Polynomial) -> Straightened:
        """After u_j := u_j + offset, where the offset does not hold u_j."""
        old = {j: Polynomial.variable(j) - offset}
        g, h = (tuple(p.composed(old) for p in part) for part in (self.piece.g, self.piece.h))
        return Straightened(
            self.objective.composed(old),
            replace(self.piece, g=g, h=h),
            self.forward | {j: (Polynomial.variable(j) + offset).composed(self.forward)},
            old | {i: image.composed(old) for i, image in self.backward.items()},
        )


def straighten(objective: Polynomial, piece: Piece) -> Straightened | None:
    """New variables in which linear equalities are axes and the objective has fewer terms."""
    state, fixed = Straightened(objective, piece, {}, {}), set[int]()
    for index in range(len(piece.h) if len(piece.h) <= MOST_CHANGES else 0):
        h = state.piece.h[index]
        if h.degree == 1 and (options := [j for j in h.variables if j not in fixed]):
            j = options[-1]
            fixed.add(j)
            if len(h.variables) > 1:
                state = state.changed(j, h / h.terms[((j, 1),)] - Polynomial.variable(j))
    for _ in range(MOST_CHANGES):
        on_set = state.objective.composed({j: Polynomial({}) for j in fixed if j in state.forward})
        for j, offset, holders in _candidates(on_set):
            if j not in fixed and offset.degree and len(holders.terms) <= TRIAL_TERMS:
                moved = holders.composed({j: Polynomial.variable(j) - offset})
                trial = on_set - holders + moved
                if moved.degree <= objective.degree and len(trial.terms) < len(on_set.terms):
                    state = state.changed(j, offset)
                    break
        else:
            break
    return (
        state
        if state.forward and state.piece.degree <= max(piece.degree, objective.degree)
        else None
    )


def _candidates(f: Polynomial) -> Iterator[tuple[int, Polynomial, Polynomial]]:
    """A variable, an offset for it, and the terms that hold it."""
    holders: dict[int, dict[Monomial, fmpq]] = {}
    for monomial, value in f.terms.items():
        for j, _ in monomial:
            holders.setdefault(j, {})[monomial] = value
    top = Polynomial({m: c for m, c in f.terms.items() if degree_of(m) == f.degree})
    for factor, _ in repeated_factors(top) if len(top.terms) <= TRIAL_TERMS else ():
        for j in factor.variables if factor.degree == 1 else ():
            yield (
                j,
                factor / factor.terms[((j, 1),)] - Polynomial.variable(j),
                Polynomial(holders[j]),
            )
    for j, terms in holders.items():
        # Completing the power: a x^k + b x^(k-1) + ... loses its second term.
        power = max(dict(monomial)[j] for monomial in terms)
        leading = [monomial for monomial in terms if (j, power) in monomial]
        if power > 1 and leading == [((j, power),)]:
            below = {
                tuple(x for x in m if x[0] != j): c for m, c in terms.items() if (j, power - 1) in m
            }
            yield j, Polynomial(below) * (ONE / (power * f.terms[leading[0]])), Polynomial(terms)
