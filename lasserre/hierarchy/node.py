"""A node of the search tree, with the best bound proved on it and the parts it was split into."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import TWO
from ..budget import Budget
from ..certificates.proof import Ceiling, Division, Inference, Leaf, Proof, shows_empty
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.propagation import Inequality
from ..structure.cuts import Cut

# This is the bound of an empty node, and minus it that of a node on which nothing is proved.
# FLINT has no infinity, and this number is far beyond the floats.
INFINITY = TWO**20_000


@dataclass(eq=False)
class Node:
    """A part of the domain: the points of `set` in `box`, below the ceilings in `steps`.

    Attributes:
        set_index: Which set of the domain it is a part of.
        steps: What was inferred since it was made from its parent.
        lower_bound: The bound that `evidence` proves. A new node starts with its parent's.
        divide: Makes the proof of the split from those of the `children`.
        mirror: If its one child is half of it, the reflection that gives the other half.
        rung: The place on the ladder at which it is relaxed next.
        is_flat: Says whether a relaxation showed that no minimiser in it is missing.
    """

    set: BasicSet
    set_index: int
    box: Box
    steps: list[Inference]
    lower_bound: fmpq = -INFINITY
    evidence: Proof | None = None
    depth: int = 0
    mirror: dict[int, Polynomial] | None = None
    rung: int = 0
    cuts: list[Cut] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    divide: Callable[[tuple[Proof, ...]], Division] | None = None
    is_flat: Callable[[], bool] | None = None

    @classmethod
    def of(cls, basic_set: BasicSet, set_index: int, budget: Budget) -> Node:
        steps = basic_set.propagator.from_scratch(basic_set.dim, budget)
        node = cls(basic_set, set_index, basic_set.box, list(steps))
        if basic_set.is_plainly_empty:
            node.raise_bound(INFINITY, Proof((), None))
        return node

    def child(self, basic_set: BasicSet | None = None) -> Node:
        return Node(
            basic_set or self.set,
            self.set_index,
            self.box,
            steps=[],
            lower_bound=self.lower_bound,
            evidence=self.evidence,
            depth=self.depth + 1,
            rung=self.rung,
            cuts=self.cuts,
        )

    def raise_bound(self, bound: fmpq, evidence: Proof) -> None:
        if bound > self.lower_bound:
            self.lower_bound = bound
            self.evidence = evidence

    def record(self, leaf: Leaf) -> None:
        if shows_empty(leaf):
            self.raise_bound(INFINITY, Proof((), leaf))
        else:
            self.raise_bound(min(leaf.floor, INFINITY / 2), Proof((), leaf))

    def narrow(self, root: BasicSet, constraints: Sequence[Polynomial], budget: Budget) -> None:
        """Propagate new constraints, which must follow from `steps`, with those of the `root`."""
        equalities = self.set.h[len(root.h) :]
        extra = [Inequality(g) for g in (*constraints, *equalities, *(-h for h in equalities))]
        box, narrowings = root.propagator(self.box, budget, extra)
        budget.charge(1e-3 + 5e-4 * len(narrowings))
        self.steps += narrowings
        if box is None:
            self.raise_bound(INFINITY, Proof((), None))
        else:
            self.box = box

    def leaves(self) -> Iterator[Node]:
        for child in self.children:
            yield from child.leaves()
        if not self.children:
            yield self

    def best_proof(self) -> tuple[fmpq, Proof | None]:
        """The better of its own bound and that of its parts, with the whole proof of it."""
        bound = self.lower_bound
        evidence = self.evidence
        if self.divide:
            bounds, proofs = zip(*(child.best_proof() for child in self.children))
            if min(bounds) > bound:
                bound = min(bounds)
                evidence = Proof((), self.divide(proofs))
        if evidence is None:
            return bound, None
        ceilings = [step.level for step in self.steps if isinstance(step, Ceiling)]
        return min([bound, *ceilings]), Proof((*self.steps, *evidence.steps), evidence.conclusion)
