"""What a proof that `target >= floor` on a basic set is made of. `checker` says when one holds.

A proof is some steps, each of which adds a fact, and then a conclusion. That is one Putinar
certificate, or a division of the set into parts that have proofs of their own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from flint import fmpq, fmpq_mat

from ..algebra.polynomial import Polynomial, Word, times
from ..algebra.rationals import ZERO
from ..budget import Budget
from ..common import Array
from ..sets.box import Box
from ..sets.propagation import Narrowing
from .effort import UNLIMITED, CheckingEffort


@dataclass(frozen=True, eq=False)
class WeightedSquares:
    """The product of `factors`, times basis' gram basis, for a matrix of rationals."""

    factors: tuple[Polynomial, ...]
    basis: tuple[Polynomial, ...]
    gram: Array

    def expanded(self, effort: CheckingEffort = UNLIMITED) -> Polynomial:
        effort.before_squaring(self.basis, self.gram)
        words = list({word for b in self.basis for word in b.terms})
        entries = [b.terms.get(word, ZERO) for b in self.basis for word in words]
        change = fmpq_mat(len(self.basis), len(words), entries)
        matrix = change.transpose() * fmpq_mat(self.gram.tolist()) * change
        terms: dict[Word, fmpq] = {}
        for left, row in zip(words, matrix.tolist()):
            for right, value in zip(words, row):
                product = times(left, right)
                terms[product] = terms.get(product, ZERO) + value
        return effort.product([Polynomial(terms), *self.factors])


@dataclass(frozen=True, eq=False)
class PutinarCertificate:
    """target - floor = squares + the sum of h * p over `multiples` + a remainder.

    Without a `box`, the remainder must be zero. With one, it must be plainly nonnegative there.
    A zero target with a positive floor shows that the set is empty.
    """

    target: Polynomial
    floor: fmpq
    squares: tuple[WeightedSquares, ...] = ()
    multiples: tuple[tuple[Polynomial, Polynomial], ...] = ()
    box: Box | None = None

    def remainder(self, effort: CheckingEffort = UNLIMITED) -> Polynomial:
        squares = (square.expanded(effort) for square in self.squares)
        parts = chain(squares, map(effort.product, self.multiples))
        return self.target - self.floor - Polynomial.total(parts)


class Unrounded(ABC):
    """A Putinar certificate that is still in a solver's numbers, or in scaled coordinates."""

    target: Polynomial
    floor: fmpq

    @abstractmethod
    def rounded(self) -> PutinarCertificate:
        """An exact certificate with the same floor."""

    def without_remainder(self, budget: Budget) -> PutinarCertificate:
        """One that has no remainder, if that can be had for a slightly lower floor."""
        return self.rounded()


@dataclass(frozen=True, eq=False)
class Ceiling:
    """Assume that `level - target >= 0`. Where that fails, a lower floor holds anyway."""

    level: fmpq


@dataclass(frozen=True, eq=False)
class Lemma:
    """`target - floor >= 0`, by a proof of its own."""

    target: Polynomial
    floor: fmpq
    proof: Proof


@dataclass(frozen=True, eq=False)
class Split:
    """One proof where `polynomial >= 0`, and one where `polynomial <= 0`."""

    polynomial: Polynomial
    proofs: tuple[Proof, ...]


@dataclass(frozen=True, eq=False)
class Cases:
    """The product of `factors` is an equality of the set. Proof k is for where factor k is zero."""

    factors: tuple[Polynomial, ...]
    proofs: tuple[Proof, ...]


@dataclass(frozen=True, eq=False)
class Substitution:
    """One proof in new variables u = forward(x), where x = backward(u). Others are unchanged."""

    forward: dict[int, Polynomial]
    backward: dict[int, Polynomial]
    proofs: tuple[Proof, ...]


@dataclass(frozen=True, eq=False)
class Lattice:
    """The target takes only values that differ by multiples of a step, so its floor rounds up.

    Each of its variables has two `values`. The one proof is for `floor`.
    """

    values: dict[int, tuple[fmpq, fmpq]]
    floor: fmpq
    proofs: tuple[Proof, ...]


Leaf = PutinarCertificate | Unrounded
Division = Split | Cases | Substitution | Lattice
Inference = Narrowing | Ceiling | Lemma


@dataclass(frozen=True, eq=False)
class Proof:
    """With no conclusion, the steps themselves show that no point is left."""

    steps: tuple[Inference, ...]
    conclusion: Leaf | Division | None

    def leaves(self) -> Iterator[Leaf]:
        """The certificates that conclude it, without those of its lemmas."""
        if isinstance(self.conclusion, Division):
            for proof in self.conclusion.proofs:
                yield from proof.leaves()
        elif self.conclusion is not None:
            yield self.conclusion

    def with_leaves(
        self, change: Callable[[Leaf], Leaf], in_lemmas: Callable[[Leaf], Leaf]
    ) -> Proof:
        steps = tuple(
            replace(step, proof=step.proof.with_leaves(in_lemmas, in_lemmas))
            if isinstance(step, Lemma)
            else step
            for step in self.steps
        )
        if isinstance(self.conclusion, Division):
            proofs = tuple(proof.with_leaves(change, in_lemmas) for proof in self.conclusion.proofs)
            return Proof(steps, replace(self.conclusion, proofs=proofs))
        return Proof(steps, self.conclusion and change(self.conclusion))


@dataclass(frozen=True, eq=False)
class Constraints:
    """A basic set, with nothing inferred from it."""

    nonnegative: tuple[Polynomial, ...]
    vanishing: tuple[Polynomial, ...]


@dataclass(frozen=True, eq=False)
class Claim:
    """`objective / denominator >= bound` on a union of sets (`<=` if `upper`), where defined.

    Attributes:
        bound: A rational or an infinity. One that no value could meet says that the sets are empty.
        proofs: One for each set. Their target is the objective, or with a denominator
            `objective - bound * denominator`, and minus that if `upper`.
        denominator_proofs: For each set, that the denominator is nonnegative.
    """

    variables: tuple[str, ...]
    objective: Polynomial
    denominator: Polynomial | None
    upper: bool
    bound: fmpq | float
    domain: tuple[Constraints, ...]
    proofs: tuple[Proof, ...]
    denominator_proofs: tuple[Proof, ...]

    def polynomials(self) -> Iterator[Polynomial]:
        """Those that state the problem."""
        yield self.objective
        if self.denominator is not None:
            yield self.denominator
        for constraints in self.domain:
            yield from constraints.nonnegative + constraints.vanishing


def shows_empty(leaf: Leaf) -> bool:
    return not leaf.target and bool(leaf.floor > 0)
