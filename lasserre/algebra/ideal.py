"""The ideal that some polynomials generate, and exact remainders on division by it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flint import fmpq, fmpq_mat, fmpz_mpoly_ctx

from ..budget import Budget
from .groebner import Powers, groebner_basis
from .polynomial import FLINT_VARIABLES, Polynomial
from .rationals import ONE, ZERO, over_one_denominator


@dataclass(frozen=True, eq=False)
class Ideal:
    """`basis` is a reduced Groebner basis in `ring`.

    FLINT gives remainders only up to a factor. The ring has one more variable, which shows it.
    """

    ring: fmpz_mpoly_ctx
    basis: Any

    @classmethod
    def of(cls, generators: Sequence[Polynomial], dim: int, budget: Budget) -> Ideal | None:
        """None if the basis is too costly."""
        if dim > FLINT_VARIABLES or not generators:
            return None
        ring = fmpz_mpoly_ctx.get(("x", dim + 1), "degrevlex")
        basis = groebner_basis([_with_integers(p, ring)[0] for p in generators], budget)
        return None if basis is None else cls(ring, basis)

    @property
    def has_zeros(self) -> bool:
        """Among the complex points."""
        return not any(p.is_constant() for p in self.basis)

    def remainder(self, p: Polynomial) -> dict[Powers, fmpq]:
        if not self.has_zeros:
            return {}
        whole, denominator = _with_integers(p, self.ring)
        marker = self.ring.gens()[-1]
        found = (whole - marker).reduction_primitive_part(self.basis).to_dict()
        factor = -found.pop(marker.monomial(0)) * denominator
        return {powers: fmpq(value, factor) for powers, value in found.items()}

    def members(self, polynomials: Sequence[Polynomial]) -> list[dict[int, fmpq]]:
        """A basis of the combinations that lie in it. Each starts at a place that no other has."""
        remainders = list(map(self.remainder, polynomials))
        monomials = list({powers: None for one in remainders for powers in one})
        entries = [one.get(powers, ZERO) for powers in monomials for one in remainders]
        echelon, rank = fmpq_mat(len(monomials), len(polynomials), entries).rref()
        rows = {next(k for k, c in enumerate(row) if c): row for row in echelon.tolist()[:rank]}
        return [
            {k: ONE} | {pivot: -row[k] for pivot, row in rows.items() if row[k]}
            for k in range(len(polynomials))
            if k not in rows
        ]


def _with_integers(p: Polynomial, ring: fmpz_mpoly_ctx) -> tuple[Any, int]:
    """The polynomial times its common denominator, and that."""
    numerators, denominator = over_one_denominator(p.terms.values())
    words = map(dict, p.terms)
    powers = (tuple(word.get(j, 0) for j in range(ring.nvars())) for word in words)
    return ring.from_dict(dict(zip(powers, numerators))), denominator
