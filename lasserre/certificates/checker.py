"""The checker of exact proofs. It uses rational arithmetic only, and calls no solver.

Beside this file, it trusts the polynomial arithmetic of `algebra`, the test in `algebra.definite`,
and the interval arithmetic of `sets.propagation.Inequality`. It trusts nothing in a proof, not even
that its polynomials are well formed. `CheckingEffort` only refuses work, and changes no verdict.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from flint import fmpq

from ..algebra.definite import is_positive_semidefinite
from ..algebra.families import CHEBYSHEV
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ZERO
from ..budget import TooLarge
from ..sets.box import Box, Interval, intersection, is_within
from ..sets.propagation import Inequality, Narrowing
from .effort import UNLIMITED, CheckingEffort
from .proof import (
    Cases,
    Ceiling,
    Claim,
    Lattice,
    Lemma,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    WeightedSquares,
    shows_empty,
)


@dataclass(frozen=True)
class Facts:
    """What is known of the points in question: signs of polynomials, and ranges of variables."""

    nonnegative: frozenset[Polynomial]
    vanishing: frozenset[Polynomial]
    ranges: tuple[Interval, ...]
    effort: CheckingEffort

    @classmethod
    def of(
        cls,
        g: Iterable[Polynomial],
        h: Iterable[Polynomial],
        dim: int,
        effort: CheckingEffort = UNLIMITED,
    ) -> Facts:
        nonnegative, vanishing = (frozenset(effort.paced(part)) for part in (g, h))
        return cls(nonnegative, vanishing, ((None, None),) * dim, effort)

    @property
    def dim(self) -> int:
        return len(self.ranges)

    def can_state(self, polynomials: Iterable[Polynomial]) -> bool:
        return is_well_formed(self.effort.paced(polynomials), self.dim)

    def assuming(self, g: Polynomial) -> Facts:
        return replace(self, nonnegative=self.nonnegative | {g})

    def is_nonnegative(self, p: Polynomial, ranges: Sequence[Interval] | None = None) -> bool:
        if p in self.nonnegative or p in self.vanishing or -p in self.vanishing:
            return True
        self.effort.before_intervals(p, ranges or self.ranges)
        highest = Inequality(-p).highest(ranges or self.ranges)
        return highest is not None and highest <= 0


def holds(claim: Claim, effort: CheckingEffort = UNLIMITED) -> bool:
    """Whether the claim's proofs establish it. Raises `TooLarge` if the effort does not suffice."""
    dim = len(claim.variables)
    if not is_well_formed(claim.polynomials(), dim):
        return False

    def on_every_set(proofs: Sequence[Proof], target: Polynomial, floor: fmpq | None) -> bool:
        return len(proofs) == len(claim.domain) and all(
            proves(proof, target, floor, Facts.of(one.nonnegative, one.vanishing, dim, effort))
            for proof, one in zip(proofs, claim.domain)
        )

    sign = -1 if claim.upper else 1
    target = claim.objective * sign
    floor = claim.bound * sign
    try:
        if isinstance(floor, float):
            is_empty = floor == math.inf and on_every_set(claim.proofs, target, None)
            return is_empty or floor == -math.inf
        if claim.denominator is None:
            return on_every_set(claim.proofs, target, floor)
        target -= effort.product([claim.denominator, Polynomial.constant(floor)])
        has_sign = on_every_set(claim.denominator_proofs, claim.denominator, ZERO)
        return has_sign and on_every_set(claim.proofs, target, ZERO)
    except RecursionError:
        raise TooLarge(
            "the proof is nested too deeply for Python's stack. If you trust its source, raise "
            "the limit with sys.setrecursionlimit."
        ) from None


def proves(proof: Proof, target: Polynomial, floor: fmpq | None, facts: Facts) -> bool:
    """Whether `target >= floor` wherever the facts hold. A floor of None says: nowhere."""
    facts.effort.reserve()
    ranges = list(facts.ranges)
    for step in facts.effort.paced(proof.steps):
        if isinstance(step, Narrowing):
            g = step.constraint
            if not facts.can_state([g]) or not facts.is_nonnegative(g, ranges):
                return False
            facts.effort.before_intervals(g, ranges)
            found = Inequality(g).narrow(ranges)
            if found is None:
                return True
            if step.ranges is None:
                return False
            for j, claimed in step.ranges.items():
                if not 0 <= j < facts.dim or not is_within(found.get(j, ranges[j]), claimed):
                    return False
                ranges[j] = intersection(claimed, ranges[j]) or claimed
        elif isinstance(step, Ceiling):
            if floor is None or step.level < floor:
                return False
            facts = facts.assuming(-target + step.level)
        elif isinstance(step, Lemma):
            known = replace(facts, ranges=tuple(ranges))
            if not facts.can_state([step.target]):
                return False
            if not proves(step.proof, step.target, step.floor, known):
                return False
            facts = facts.assuming(step.target - step.floor)
        else:
            return False
    return _concludes(proof.conclusion, target, floor, replace(facts, ranges=tuple(ranges)))


def _concludes(conclusion: object, target: Polynomial, floor: fmpq | None, facts: Facts) -> bool:
    effort = facts.effort
    if isinstance(conclusion, PutinarCertificate):
        spare = None if floor is None else target - floor - conclusion.target + conclusion.floor
        is_enough = spare is not None and not spare.degree and spare.offset >= 0
        return (is_enough or shows_empty(conclusion)) and _is_valid(conclusion, facts)
    if isinstance(conclusion, Split):
        if not facts.can_state([conclusion.polynomial]):
            return False
        parts = [facts.assuming(conclusion.polynomial), facts.assuming(-conclusion.polynomial)]
    elif isinstance(conclusion, Cases):
        if not facts.can_state(conclusion.factors):
            return False
        product = effort.product(conclusion.factors)
        if not any(_are_parallel(product, h, effort) for h in facts.vanishing):
            return False
        factors = effort.paced(conclusion.factors)
        parts = [replace(facts, vanishing=facts.vanishing | {h}) for h in factors]
    elif isinstance(conclusion, Substitution):
        if not _is_inverse(conclusion.forward, conclusion.backward, facts):
            return False
        g, h = (
            [effort.composed(p, conclusion.backward) for p in part]
            for part in (facts.nonnegative, facts.vanishing)
        )
        parts = [Facts.of(g, h, facts.dim, effort)]
        target = effort.composed(target, conclusion.backward)
    elif isinstance(conclusion, Lattice):
        if floor is None or not _rounds_up(conclusion, target, floor, facts):
            return False
        parts = [facts]
        floor = conclusion.floor
    else:
        return False
    return len(conclusion.proofs) == len(parts) and all(
        proves(proof, target, floor, part) for proof, part in zip(conclusion.proofs, parts)
    )


def _is_valid(certificate: PutinarCertificate, facts: Facts) -> bool:
    squares = certificate.squares
    multiples = certificate.multiples
    factors = [g for square in squares for g in square.factors]
    bases = [p for square in squares for p in square.basis]
    return (
        facts.can_state([certificate.target, *factors, *bases])
        and facts.can_state(p for pair in multiples for p in pair)
        and all(map(facts.is_nonnegative, facts.effort.paced(set(facts.effort.paced(factors)))))
        and all(h in facts.vanishing for h, _ in facts.effort.paced(multiples))
        and all(_is_sum_of_squares(square, facts.effort) for square in squares)
        and _is_harmless(certificate.remainder(facts.effort), certificate.box, facts)
    )


def _is_sum_of_squares(square: WeightedSquares, effort: CheckingEffort) -> bool:
    if square.gram.shape != (len(square.basis),) * 2:
        return False
    effort.before_definiteness(square.gram)
    return is_positive_semidefinite(square.gram)


def _is_harmless(remainder: Polynomial, box: Box | None, facts: Facts) -> bool:
    """Whether it is zero, or its constant outweighs its other Chebyshev coefficients on the box."""
    if box is None:
        return not remainder
    if not len(box.lower) == len(box.upper) == facts.dim:
        return False
    values = {j: Polynomial.constant(value) for j, value in box.fixed.items()}
    remainder = facts.effort.composed(remainder, values)
    if not all(
        box.closed[j] and is_within(facts.ranges[j], box[j])
        for j in (*remainder.variables, *box.fixed)
    ):
        return False
    facts.effort.before_expanding(remainder, box)
    expansion = box.scaling.expand(remainder, CHEBYSHEV)
    return bool(
        expansion.offset >= sum((abs(c) for word, c in expansion.terms.items() if word), ZERO)
    )


def is_well_formed(polynomials: Iterable[object], dim: int) -> bool:
    """Whether they are in monomials of the first `dim` variables, each written in the one way.

    Words of another family would be multiplied by the wrong rule, x^0 would be a constant that
    `offset` does not see, and the variable -1 would share the range of the last one.
    """
    return all(
        type(p) is Polynomial and all(_is_monomial(word, dim) for word in p.terms)
        for p in polynomials
    )


def _is_monomial(word: Word, dim: int) -> bool:
    variables = [-1, *(j for j, _ in word), dim]
    return all(i < j for i, j in pairwise(variables)) and all(power > 0 for _, power in word)


def _are_parallel(p: Polynomial, q: Polynomial, effort: CheckingEffort) -> bool:
    """Whether each is a nonzero multiple of the other."""
    if not q or p.terms.keys() != q.terms.keys():
        return False
    word = next(iter(q.terms))
    return p == effort.product([q, Polynomial.constant(p.terms[word] / q.terms[word])])


def _is_inverse(
    forward: Mapping[int, Polynomial], backward: Mapping[int, Polynomial], facts: Facts
) -> bool:
    """Whether backward(forward(x)) = x, so that every point has new coordinates."""
    variables = {j: Polynomial.variable(j) for j in {*forward, *backward}}
    return facts.can_state([*variables.values(), *forward.values(), *backward.values()]) and all(
        facts.effort.composed(backward.get(j, x), forward) == x for j, x in variables.items()
    )


def _rounds_up(lattice: Lattice, target: Polynomial, floor: fmpq, facts: Facts) -> bool:
    equalities = {
        h / h.height for h in facts.effort.paced(facts.vanishing) if len(h.variables) == 1
    }
    for j in facts.effort.paced(target.variables):
        if j not in lattice.values:
            return False
        a, b = (Polynomial.variable(j) - value for value in lattice.values[j])
        if equalities.isdisjoint((a * b / (a * b).height, -a * b / (a * b).height)):
            return False
    offset, step = value_lattice(target, lattice.values, facts.effort)
    return bool(lattice_above(lattice.floor, offset, step) >= floor)


def value_lattice(
    p: Polynomial, values: Mapping[int, tuple[fmpq, fmpq]], effort: CheckingEffort = UNLIMITED
) -> tuple[fmpq, fmpq]:
    """An offset and a step such that p lies in offset + step Z, if variables have two values."""
    images = {j: Polynomial.variable(j) * (b - a) + a for j, (a, b) in values.items()}
    multilinear: dict[Word, fmpq] = {}
    for word, value in effort.composed(p, images).terms.items():
        key = tuple([(j, 1) for j, _ in word])
        multilinear[key] = multilinear.get(key, ZERO) + value
    offset = multilinear.pop((), ZERO)
    numerators = math.gcd(*(int(c.p) for c in multilinear.values()))
    return offset, fmpq(numerators or 1, math.lcm(*(int(c.q) for c in multilinear.values())))


def lattice_above(value: fmpq, offset: fmpq, step: fmpq) -> fmpq:
    """The least point of offset + step Z that is at least the value."""
    return offset + ((value - offset) / step).ceil() * step
