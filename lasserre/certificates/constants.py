"""A proof about rounded irrational numbers, turned into one about the numbers themselves.

Each such number becomes a further variable, with a tiny range that holds it. Every constraint is
replaced by its true form. An identity is then off by a tiny polynomial, which joins its remainder.
The checker accepts that where the variables that the numbers multiply are bounded.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, ZERO
from ..sets.basic import IRRATIONAL_SLACK, BasicSet
from ..sets.box import Box, intersection
from ..sets.propagation import Narrowing
from .proof import (
    Ceiling,
    Division,
    Inference,
    Lemma,
    Proof,
    PutinarCertificate,
    Substitution,
    WeightedSquares,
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
    return _Branch(true_set, forms, target, floor, values).anew(proof)


@dataclass(frozen=True)
class _Branch:
    """What is known on the way down a proof. `forms` gives the true form of each rounded fact."""

    true_set: BasicSet
    forms: Mapping[Polynomial, Polynomial]
    target: Polynomial
    floor: fmpq | None
    values: Mapping[int, Polynomial]

    def anew(self, proof: Proof) -> Proof:
        """Where no range is known yet, those that the true constraints give come first."""
        inner = self.changed(proof, self.true_set.box)
        return Proof((*self.true_set.narrowings, *inner.steps), inner.conclusion)

    def true(self, p: Polynomial) -> Polynomial:
        return self.forms.get(p, p)

    def changed(self, proof: Proof, ranges: Box) -> Proof:
        branch = self
        steps: list[Inference] = []
        for step in proof.steps:
            if isinstance(step, Narrowing):
                steps += branch._narrowing(step, ranges)
                found = (step.ranges or {}).items()
                ranges = ranges.with_ranges({j: intersection(r, ranges[j]) or r for j, r in found})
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

    def _narrowing(self, step: Narrowing, ranges: Box) -> list[Inference]:
        """Intervals see less in the true form, so in a box it first proves the rounded one."""
        true = self.true(step.constraint)
        if true == step.constraint or not all(ranges.closed[j] for j in true.variables):
            return [replace(step, constraint=true)]
        once = WeightedSquares((true,), (Polynomial.constant(1),), np.array([[ONE]]))
        identity = PutinarCertificate(step.constraint, ZERO, (once,), box=ranges)
        return [Lemma(step.constraint, ZERO, Proof((), identity)), step]

    def _division(self, division: Division, ranges: Box) -> Division:
        if not isinstance(division, Substitution):
            return replace(division, proofs=tuple(self.changed(p, ranges) for p in division.proofs))
        images = division.backward
        old = self.true_set
        g, h = (tuple(p.composed(images) for p in part) for part in (old.g, old.h))
        moved = replace(
            self,
            true_set=BasicSet(old.variables, g, h),
            forms={p.composed(images): true.composed(images) for p, true in self.forms.items()},
            target=self.target.composed(images),
        )
        return replace(division, proofs=tuple(map(moved.anew, division.proofs)))

    def _leaf(self, leaf: PutinarCertificate, ranges: Box) -> PutinarCertificate:
        if leaf.box is not None:
            closed = (j for j, is_closed in enumerate(leaf.box.closed) if is_closed)
            ranges = ranges.with_ranges({j: leaf.box[j] for j in closed})
        if shows_empty(leaf) or self.floor is None:
            target = leaf.target
            floor = leaf.floor / 2
        else:
            target = self.target
            floor = self.floor
        return PutinarCertificate(
            target,
            floor,
            tuple(replace(s, factors=tuple(map(self.true, s.factors))) for s in leaf.squares),
            tuple((self.true(h), p) for h, p in leaf.multiples),
            ranges,
        )
