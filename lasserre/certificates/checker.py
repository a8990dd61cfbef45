"""The checker of exact proofs. It uses rational arithmetic only, and calls no solver.

Beside this file, it trusts the polynomial arithmetic of `algebra`, the test in `algebra.definite`,
and the interval arithmetic of `sets.propagation.Inequality`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from flint import fmpq

from ..algebra.definite import is_positive_semidefinite
from ..algebra.families import CHEBYSHEV
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ZERO
from ..sets.box import Box, Interval, intersection, is_within
from ..sets.propagation import Inequality, Narrowing
from .proof import (
    Cases,
    Ceiling,
    Lattice,
    Proof,
    PutinarCertificate,
    Split,
    Substitution,
    shows_empty,
)


@dataclass(frozen=True)
class Facts:
    """What is known of the points in question: signs of polynomials, and ranges of variables."""

    nonnegative: frozenset[Polynomial]
    vanishing: frozenset[Polynomial]
    ranges: tuple[Interval, ...]

    @classmethod
    def of(cls, g: Iterable[Polynomial], h: Iterable[Polynomial], dim: int) -> Facts:
        return cls(frozenset(g), frozenset(h), ((None, None),) * dim)

    def assuming(self, g: Polynomial) -> Facts:
        return replace(self, nonnegative=self.nonnegative | {g})

    def is_nonnegative(self, p: Polynomial, ranges: Sequence[Interval] | None = None) -> bool:
        if p in self.nonnegative or p in self.vanishing or -p in self.vanishing:
            return True
        highest = Inequality(-p).highest(ranges or self.ranges)
        return highest is not None and highest <= 0


def proves(proof: Proof, target: Polynomial, floor: fmpq | None, facts: Facts) -> bool:
    """Whether `target >= floor` wherever the facts hold. A floor of None says: nowhere."""
    ranges = list(facts.ranges)
    for step in proof.steps:
        if isinstance(step, Narrowing):
            if not _are_plain([step.constraint]) or not facts.is_nonnegative(
                step.constraint, ranges
            ):
                return False
            found = Inequality(step.constraint).narrow(ranges)
            if found is None:
                return True
            if step.ranges is None:
                return False
            for j, claimed in step.ranges.items():
                if not is_within(found.get(j, ranges[j]), claimed):
                    return False
                ranges[j] = intersection(claimed, ranges[j]) or claimed
        elif isinstance(step, Ceiling):
            if floor is None or step.level < floor:
                return False
            facts = facts.assuming(-target + step.level)
        else:
            known = replace(facts, ranges=tuple(ranges))
            if not _are_plain([step.target]) or not proves(
                step.proof, step.target, step.floor, known
            ):
                return False
            facts = facts.assuming(step.target - step.floor)
    return _concludes(proof.conclusion, target, floor, replace(facts, ranges=tuple(ranges)))


def _concludes(conclusion: object, target: Polynomial, floor: fmpq | None, facts: Facts) -> bool:
    if isinstance(conclusion, PutinarCertificate):
        spare = None if floor is None else target - floor - conclusion.target + conclusion.floor
        is_enough = spare is not None and not spare.degree and spare.offset >= 0
        return (is_enough or shows_empty(conclusion)) and _holds(conclusion, facts)
    if isinstance(conclusion, Split):
        parts = [facts.assuming(conclusion.polynomial), facts.assuming(-conclusion.polynomial)]
    elif isinstance(conclusion, Cases):
        product = math.prod(conclusion.factors, start=Polynomial.constant(1))
        if not _are_plain(conclusion.factors) or not any(
            _are_parallel(product, h) for h in facts.vanishing
        ):
            return False
        parts = [replace(facts, vanishing=facts.vanishing | {h}) for h in conclusion.factors]
    elif isinstance(conclusion, Substitution):
        if not _is_inverse(conclusion.forward, conclusion.backward):
            return False
        g, h = (
            [p.composed(conclusion.backward) for p in part]
            for part in (facts.nonnegative, facts.vanishing)
        )
        parts = [Facts.of(g, h, len(facts.ranges))]
        target = target.composed(conclusion.backward)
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


def _holds(certificate: PutinarCertificate, facts: Facts) -> bool:
    squares, multiples = certificate.squares, certificate.multiples
    factors = [g for square in squares for g in square.factors]
    others = [p for square in squares for p in square.basis] + [
        p for pair in multiples for p in pair
    ]
    return (
        _are_plain([certificate.target, *factors, *others])
        and all(map(facts.is_nonnegative, set(factors)))
        and all(h in facts.vanishing for h, _ in multiples)
        and all(is_positive_semidefinite(square.gram) for square in squares)
        and _is_harmless(certificate.remainder(), certificate.box, facts)
    )


def _is_harmless(remainder: Polynomial, box: Box | None, facts: Facts) -> bool:
    """Whether it is zero, or its constant outweighs its other Chebyshev coefficients on the box."""
    if box is None:
        return not remainder
    if not all(
        is_within(facts.ranges[j], box[j]) and box.closed[j] for j in _varying(remainder, box)
    ):
        return False
    if not all(is_within(facts.ranges[j], box[j]) for j in box.fixed):
        return False
    expansion = box.scaling.expand(remainder, CHEBYSHEV)
    return bool(
        expansion.offset >= sum((abs(c) for word, c in expansion.terms.items() if word), ZERO)
    )


def _varying(p: Polynomial, box: Box) -> tuple[int, ...]:
    """The variables that are left once the fixed ones have their values."""
    return p.composed({j: Polynomial.constant(value) for j, value in box.fixed.items()}).variables


def _are_plain(polynomials: Iterable[object]) -> bool:
    """Words in any other family would be multiplied by the wrong rule."""
    return all(type(p) is Polynomial for p in polynomials)


def _are_parallel(p: Polynomial, q: Polynomial) -> bool:
    return bool(q) and p / p.height in (q / q.height, -q / q.height)


def _is_inverse(forward: Mapping[int, Polynomial], backward: Mapping[int, Polynomial]) -> bool:
    """Whether backward(forward(x)) = x, so that every point has new coordinates."""
    return _are_plain([*forward.values(), *backward.values()]) and all(
        backward.get(j, Polynomial.variable(j)).composed(forward) == Polynomial.variable(j)
        for j in {*forward, *backward}
    )


def _rounds_up(lattice: Lattice, target: Polynomial, floor: fmpq, facts: Facts) -> bool:
    equalities = {h / h.height for h in facts.vanishing if len(h.variables) == 1}
    for j in target.variables:
        if j not in lattice.values:
            return False
        a, b = (Polynomial.variable(j) - value for value in lattice.values[j])
        if equalities.isdisjoint((a * b / (a * b).height, -a * b / (a * b).height)):
            return False
    return bool(lattice_above(lattice.floor, *value_lattice(target, lattice.values)) >= floor)


def value_lattice(p: Polynomial, values: Mapping[int, tuple[fmpq, fmpq]]) -> tuple[fmpq, fmpq]:
    """An offset and a step such that p lies in offset + step Z, if variables have two values."""
    images = {j: Polynomial.variable(j) * (b - a) + a for j, (a, b) in values.items()}
    multilinear: dict[Word, fmpq] = {}
    for word, value in p.composed(images).terms.items():
        key = tuple([(j, 1) for j, _ in word])
        multilinear[key] = multilinear.get(key, ZERO) + value
    offset = multilinear.pop((), ZERO)
    numerators = math.gcd(*(int(c.p) for c in multilinear.values()))
    return offset, fmpq(numerators or 1, math.lcm(*(int(c.q) for c in multilinear.values())))


def lattice_above(value: fmpq, offset: fmpq, step: fmpq) -> fmpq:
    """The least point of offset + step Z that is at least the value."""
    return offset + ((value - offset) / step).ceil() * step
