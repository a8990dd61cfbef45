"""Exact proofs, and the whole of the code that checks them.

It uses rational arithmetic only. Floats choose a congruence below, but nothing trusts them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_mat

from ..common import Array
from ..polynomials.exact import ZERO, Monomial, Polynomial, rational, times, to_float


@dataclass(frozen=True, eq=False)
class WeightedSquares:
    """The product of `factors`, times basis' gram basis."""

    factors: tuple[Polynomial, ...]
    basis: tuple[Polynomial, ...]
    gram: Array  # Of rationals.

    def expanded(self) -> Polynomial:
        monomials = list({monomial for b in self.basis for monomial in b.terms})
        entries = [b.terms.get(monomial, ZERO) for b in self.basis for monomial in monomials]
        change = fmpq_mat(len(self.basis), len(monomials), entries)
        terms: dict[Monomial, fmpq] = {}
        for left, row in zip(
            monomials, (change.transpose() * fmpq_mat(self.gram.tolist()) * change).tolist()
        ):
            for right, value in zip(monomials, row):
                product = times(left, right)
                terms[product] = terms.get(product, ZERO) + value
        result = Polynomial(terms)
        for factor in self.factors:
            result = result * factor
        return result


@dataclass(frozen=True, eq=False)
class Identity:
    """target - floor = sum of `squares` + sum of h * p over the pairs (h, p) in `multiples`.

    So target >= floor wherever the constraints hold. A factor of a square is a constraint, or
    the target of one of `lemmas`. A zero target with a positive floor proves the set empty.
    With a `ceiling` above the floor, ceiling - target counts as a constraint: where it fails,
    the claim is true anyway.
    """

    target: Polynomial
    floor: fmpq
    squares: tuple[WeightedSquares, ...] = ()
    multiples: tuple[tuple[Polynomial, Polynomial], ...] = ()
    lemmas: tuple[Identity, ...] = ()
    ceiling: fmpq | None = None

    def holds(self, inequalities: Sequence[Polynomial], equalities: Sequence[Polynomial]) -> bool:
        """Is this a proof on the set where all the inequalities are >= 0 and equalities are 0?"""
        if self.ceiling is not None and self.ceiling >= self.floor:
            inequalities = [*inequalities, -self.target + self.ceiling]
        nonnegative = {_key(g) for g in [*inequalities, *(one.target for one in self.lemmas)]}
        vanishing = {_key(h) for h in equalities}
        parts = [square.expanded() for square in self.squares] + [h * p for h, p in self.multiples]
        return (
            not Polynomial.total(parts) - self.target + self.floor
            and all(
                is_positive_semidefinite(fmpq_mat(square.gram.tolist())) for square in self.squares
            )
            and all(_key(g) in nonnegative for square in self.squares for g in square.factors)
            and all(_key(h) in vanishing for h, _ in self.multiples)
            and all(one.floor >= 0 and one.holds(inequalities, equalities) for one in self.lemmas)
        )

    @property
    def shows_empty(self) -> bool:
        return not self.target and self.floor > 0

    def mapped(self, change: Callable[[Polynomial], Polynomial]) -> Identity:
        """The same identity after a substitution of the variables."""
        squares = (
            WeightedSquares(tuple(map(change, s.factors)), tuple(map(change, s.basis)), s.gram)
            for s in self.squares
        )
        multiples = tuple((change(h), change(p)) for h, p in self.multiples)
        lemmas = tuple(lemma.mapped(change) for lemma in self.lemmas)
        return Identity(
            change(self.target), self.floor, tuple(squares), multiples, lemmas, self.ceiling
        )


def _key(polynomial: Polynomial) -> frozenset[tuple[Monomial, int, int]]:
    return frozenset((m, int(c.p), int(c.q)) for m, c in polynomial.terms.items())


def is_positive_semidefinite(matrix: fmpq_mat) -> bool:
    if matrix != matrix.transpose():
        return False
    # The eigenvalues are real, so none is negative if det(t + matrix) has no negative coefficient.
    return is_clearly_definite(matrix) or all(c >= 0 for c in (-matrix).charpoly().coeffs())


def is_clearly_definite(matrix: fmpq_mat) -> bool:
    """Is T matrix T' strictly diagonally dominant, for a guess T at an inverse Cholesky factor?

    Then it is positive definite, so T is invertible, and the matrix is positive definite too.
    """
    size, largest = matrix.nrows(), max(map(abs, matrix.entries()), default=ZERO) or 1
    floats = np.reshape([to_float(value / largest) for value in matrix.entries()], (size, size))
    try:
        guess = np.rint(1e6 * np.linalg.inv(np.linalg.cholesky(floats)))
    except np.linalg.LinAlgError:
        return False
    T = fmpq_mat(size, size, [rational(value) for value in np.nan_to_num(guess).ravel().tolist()])
    rows = (T * matrix * T.transpose()).tolist()
    return all(2 * row[i] > sum(map(abs, row)) for i, row in enumerate(rows))
