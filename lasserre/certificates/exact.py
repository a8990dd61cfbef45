"""Whole proofs rounded to rationals."""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq

from ..budget import Budget
from .proof import Lattice, Leaf, Proof, PutinarCertificate, Unrounded, shows_empty

# Certificates are freed of their remainders if there are at most this many.
MOST_PURE = 4


def exact_proofs(
    proofs: Sequence[Proof], floor: fmpq | None, budget: Budget, pure: bool
) -> tuple[fmpq | None, tuple[Proof, ...]]:
    """Proofs of a floor, with only exact certificates. With `pure`, the floor may fall a little."""
    pure = pure and sum(1 for proof in proofs for _ in proof.leaves()) <= max(
        MOST_PURE, len(proofs)
    )
    # A floor that was rounded up to a lattice has no room to fall.
    pure = pure and not any(isinstance(proof.conclusion, Lattice) for proof in proofs)
    done: dict[tuple[Leaf, bool], PutinarCertificate] = {}

    def exact(leaf: Leaf, pure: bool = False) -> PutinarCertificate:
        if not isinstance(leaf, Unrounded):
            return leaf
        # A piece that was not solved shares the certificate of its parent.
        if (leaf, pure) not in done:
            budget.check()
            done[leaf, pure] = leaf.without_remainder(budget) if pure else leaf.rounded()
        return done[leaf, pure]

    rounded = tuple(proof.with_leaves(lambda leaf: exact(leaf, pure), exact) for proof in proofs)
    if floor is not None and pure:
        floors = [
            leaf.floor for proof in rounded for leaf in proof.leaves() if not shows_empty(leaf)
        ]
        floor = min([floor, *floors])
    return floor, rounded
