"""The size of a relaxation, known before it is built."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..polynomials.bases import LARGEST_MATRIX, basis_size
from ..polynomials.parsing import TooLarge

MEMORY_LIMIT = 12e9  # Bytes.
SCHUR_MOMENTS = 12_000  # Past this, the dense Schur matrix gives way to a first-order method.


@dataclass(frozen=True)
class Size:
    """`work` is about the operations in one interior-point step."""

    moments: int
    side: int
    memory: float
    work: float

    @classmethod
    def of(cls, cliques: Sequence[int], order: int, coupled: bool = False) -> "Size":
        """From the number of variables in each clique; `coupled` ones share one dense matrix."""
        counts = {dim: cliques.count(dim) for dim in set(cliques)}
        moments = {dim: basis_size(dim, 2 * order) for dim in counts}
        sides = {dim: basis_size(dim, order) for dim in counts}
        total = sum(counts[dim] * moments[dim] for dim in counts)
        if total > 1e30:
            return cls(total, max(sides.values()), math.inf, math.inf)
        dense = [(1, total)] if coupled else [(counts[dim], moments[dim]) for dim in counts]
        alone = coupled or len(cliques) == 1
        # A sparse Schur matrix holds indices and several copies; a first-order method, none.
        schur = sum(k * m**2 * (10 if alone else 80) for k, m in dense)
        schur = 0 if alone and total > SCHUR_MOMENTS else schur
        tables = sum(counts[d] * sides[d] ** 2 * 300 for d in counts) + max(
            (sides[d] ** 2 * d * 24 for d in counts), default=0
        )
        work = sum(k * m**3 / 3 for k, m in dense) + sum(
            counts[d] * 60 * sides[d] ** 3 for d in counts
        )
        return cls(total, max(sides.values(), default=0), schur + tables, work)

    @classmethod
    def of_cliques(cls, cliques: Sequence[Sequence[int]] | None, dim: int, order: int) -> "Size":
        """With no cliques, all the variables form one."""
        return cls.of(list(map(len, cliques)) if cliques else [dim], order)

    @property
    def fits(self) -> bool:
        return self.memory <= MEMORY_LIMIT and self.side <= LARGEST_MATRIX

    def check(self, order: int) -> None:
        if not self.fits:
            needed = max(self.memory, 8.0 * min(self.moments, 10**100) ** 2) / 1e9
            raise TooLarge(
                f"the relaxation of order {order} is too large: {_count(self.moments)} moments and "
                f"a matrix of side {_count(self.side)} need about {needed:.3g} GB of memory "
                "(the limits "
                f"are a side of {LARGEST_MATRIX:,} and {MEMORY_LIMIT / 1e9:g} GB). Try a "
                "lower order or "
                "degree, fewer variables, or terms and constraints that each hold few variables."
            )


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**15 else f"about 1e{math.floor(math.log10(number))}"
