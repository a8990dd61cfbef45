"""A proof about rounded irrational numbers, turned into one about the numbers themselves.

Each such number becomes a further variable, with a tiny range that holds it. Every constraint is
replaced by its true form. An identity is then off by a tiny polynomial, which joins its remainder.
The checker accepts that where the variables that the numbers multiply are bounded.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..sets.basic import IRRATIONAL_SLACK, BasicSet
from ..sets.box import Box, Interval
from ..sets.propagation import Inequality, Narrowing
from .proof import (
    Ceiling,
    Division,
    Inference,
    Lemma,
    Proof,
    PutinarCertificate,
    Substitution,
    shows_empty,
)


def with_true_constants(
    proof: Proof,
    true_set: BasicSet,
    target: Polynomial,
    floor: fmpq | None,
    values: Mapping[int, Polynomial],
) -> Proof:
    """`values` are the rounded ones of the last variables. `floor` must have room to spare."""
    forms = {}
    for p in (*true_set.g, *true_set.h, *(-h for h in true_set.h)):
        rounded = p.composed(values)
        # Interval propagation used the second form, which allows for the rounding.
        forms[rounded] = forms[rounded + IRRATIONAL_SLACK * rounded.height] = p
    bounds = [g for g in true_set.g if len(g.variables) == 1 and g.variables[0] in values]
    return _Branch(forms, target, floor, values).anew(proof, bounds, true_set.dim)


@dataclass(frozen=True)
class _Branch:
    """What is known on the way down a proof. `forms` gives the true form of each rounded fact."""

    forms: Mapping[Polynomial, Polynomial]
    target: Polynomial
    floor: fmpq | None
    values: Mapping[int, Polynomial]
    bounds: Sequence[Polynomial] = ()

    def anew(self, proof: Proof, bounds: Sequence[Polynomial], dim: int) -> Proof:
        """Where no range is known yet, those of the constants come first."""
        ranges: list[Interval] = [(None, None)] * dim
        steps = []
        for g in bounds:
            found = Inequality(g).narrow(ranges) or {}
            steps.append(Narrowing(g, found))
            ranges = [found.get(j, ends) for j, ends in enumerate(ranges)]
        inner = replace(self, bounds=bounds).changed(proof, ranges)
        return Proof((*steps, *inner.steps), inner.conclusion)

    def true(self, p: Polynomial) -> Polynomial:
        return self.forms.get(p, p)

    def changed(self, proof: Proof, ranges: Sequence[Interval]) -> Proof:
        branch = self
        steps: list[Inference] = []
        for step in proof.steps:
            if isinstance(step, Narrowing):
                steps.append(replace(step, constraint=branch.true(step.constraint)))
                ranges = [(step.ranges or {}).get(j, ends) for j, ends in enumerate(ranges)]
            elif isinstance(step, Lemma):
                inner = replace(branch, target=step.target, floor=step.floor)
                steps.append(replace(step, proof=inner.changed(step.proof, ranges)))
            else:
                # A slightly lower ceiling implies the rounded one.
                rounded = -self.target.composed(self.values) + step.level
                level = step.level - IRRATIONAL_SLACK * rounded.height
                steps.append(Ceiling(level))
                branch = replace(branch, forms={**branch.forms, rounded: -self.target + level})
        if isinstance(proof.conclusion, PutinarCertificate):
            return Proof(tuple(steps), branch._leaf(proof.conclusion, ranges))
        if isinstance(proof.conclusion, Division):
            return Proof(tuple(steps), branch._division(proof.conclusion, ranges))
        return Proof(tuple(steps), proof.conclusion)

    def _division(self, division: Division, ranges: Sequence[Interval]) -> Division:
        if not isinstance(division, Substitution):
            return replace(division, proofs=tuple(self.changed(p, ranges) for p in division.proofs))
        images = division.backward
        forms = {old.composed(images): new.composed(images) for old, new in self.forms.items()}
        moved = replace(self, forms=forms, target=self.target.composed(images))
        proofs = (moved.anew(proof, self.bounds, len(ranges)) for proof in division.proofs)
        return replace(division, proofs=tuple(proofs))

    def _leaf(self, leaf: PutinarCertificate, ranges: Sequence[Interval]) -> PutinarCertificate:
        ends = [
            leaf.box[j] if leaf.box and j not in self.values and leaf.box.closed[j] else known
            for j, known in enumerate(ranges)
        ]
        is_empty = shows_empty(leaf) or self.floor is None
        return PutinarCertificate(
            leaf.target if is_empty else self.target,
            leaf.floor if shows_empty(leaf) or self.floor is None else self.floor,
            tuple(replace(s, factors=tuple(map(self.true, s.factors))) for s in leaf.squares),
            tuple((self.true(h), p) for h, p in leaf.multiples),
            Box(tuple(lower for lower, _ in ends), tuple(upper for _, upper in ends)),
        )
