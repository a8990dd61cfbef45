"""The size of a relaxation, known before it is built."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..algebra.basis import basis_size
from ..budget import Budget, TooLarge
from ..sdp.dispatch import SCHUR_MOMENTS
from ..sdp.native.loop import (
    OPERATIONS_PER_SECOND,
    QR_OPERATIONS_PER_SECOND,
    dense_step_bytes,
    dense_step_seconds,
)
from .blocks import Clique, GramBlock

# Past this side, even one first-order step takes seconds.
LARGEST_MATRIX = 1_000
# An interior-point solve takes about this many steps.
TYPICAL_STEPS = 18
# These are the costs of an entry of a sparse Schur matrix, with its indices and its factors.
SPARSE_ENTRY_BYTES = 110
SPARSE_ENTRY_SECONDS = 2e-8
# These are the costs of the tables behind an entry of a Gram block.
TABLE_ENTRY_BYTES = 150
TABLE_ENTRY_SECONDS = 4e-7
# A dense Schur matrix is assembled in chunks of at most this size.
WORKSPACE_BYTES = 2.4e7
# Python spends this long on each step and on each block, whatever their size.
STEP_OVERHEAD = 6e-4
BLOCK_OVERHEAD = 8e-5
# Blocks of one shape are one batch, and each batch costs this much in each step.
SHAPE_OVERHEAD = 2e-4
# With fewer moments than this, a dense Schur matrix is always the faster.
SPARSE_MOMENTS = 250


@dataclass(frozen=True)
class Size:
    """Estimates for one relaxation. Times are those of the budget's reference core."""

    moments: int
    side: int
    memory: float
    step_seconds: float
    build_seconds: float
    is_separable: bool = False

    @property
    def seconds(self) -> float:
        return self.build_seconds + TYPICAL_STEPS * self.step_seconds

    @classmethod
    def of_cliques(cls, cliques: Sequence[Clique]) -> Size:
        """A first guess, from the moment matrices alone."""
        shapes = Counter((len(clique.variables), clique.degree) for clique in cliques)
        blocks = {
            (basis_size(dim, degree // 2), basis_size(dim, degree)): count
            for (dim, degree), count in shapes.items()
        }
        return cls._of(Counter(blocks), moment_count(cliques), len(cliques) > 1, 0)

    @classmethod
    def of_blocks(
        cls, blocks: Iterable[GramBlock], moments: int, may_separate: bool, eliminated: int
    ) -> Size:
        """`eliminated` counts the equations on the moments. One clique's are solved beforehand."""
        shapes: Counter[tuple[int, int]] = Counter()
        for block in blocks:
            terms = len(block.generator.polynomial.terms)
            pairs = len(block.basis) * (len(block.basis) + 1) // 2
            reach = min(basis_size(block.basis.dim, 2 * block.basis.degree), pairs) * terms
            shapes[len(block.basis), min(reach, block.clique.moments if block.clique else 12)] += 1
        return cls._of(shapes, moments, may_separate, eliminated)

    @classmethod
    def _of(
        cls, shapes: Counter[tuple[int, int]], moments: int, may_separate: bool, eliminated: int
    ) -> Size:
        """`shapes` counts the blocks by their side and by the number of moments that they hold."""
        side = max((n for n, _ in shapes), default=1)
        if moments > 1e30:
            return cls(moments, side, math.inf, math.inf, math.inf)
        entries = sum(count * n**2 for (n, _), count in shapes.items())
        schur = sum(count * m**2 for (_, m), count in shapes.items())
        work = sum(count * (60 * n**3 + 2 * n * m**2) for (n, m), count in shapes.items())
        step = (
            STEP_OVERHEAD
            + SHAPE_OVERHEAD * len(shapes)
            + work / OPERATIONS_PER_SECOND
            + 5e-7 * entries
        )
        memory = float(TABLE_ENTRY_BYTES * entries)
        build = BLOCK_OVERHEAD * shapes.total() + TABLE_ENTRY_SECONDS * entries + 3e-6 * moments
        is_separable = may_separate and moments > SPARSE_MOMENTS and 6 * schur < moments**2
        if is_separable:
            fill = sum(count * m**3 for (_, m), count in shapes.items())
            step += SPARSE_ENTRY_SECONDS * schur + fill / OPERATIONS_PER_SECOND
            build += 8 * SPARSE_ENTRY_SECONDS * schur
            memory += SPARSE_ENTRY_BYTES * schur
        else:
            step += dense_step_seconds(moments)
            # Rows that were not eliminated are orthogonalised in the Schur matrix's metric.
            rows = min(eliminated, moments) if may_separate else 0
            step += 5 * rows * moments**2 / OPERATIONS_PER_SECOND
            build += 4 * eliminated * rows * moments / QR_OPERATIONS_PER_SECOND
            memory += 32.0 * eliminated * moments * may_separate
            # A single large block can go to a first-order method, which has no Schur matrix.
            if moments <= SCHUR_MOMENTS or may_separate:
                memory += dense_step_bytes(moments) + min(WORKSPACE_BYTES, 24.0 * moments**2)
        if may_separate:
            return cls(moments, side, memory, step, build, is_separable)
        equations = min(eliminated, moments)
        build += 2 * eliminated * equations * moments / QR_OPERATIONS_PER_SECOND
        memory += 40.0 * eliminated * moments
        return cls(moments, side, memory, step, build, is_separable)

    @classmethod
    def together(cls, sizes: Sequence[Size]) -> Size:
        """For several measures, which share one dense Schur matrix unless it is mostly zero."""
        if len(sizes) == 1:
            return sizes[0]
        moments = sum(size.moments for size in sizes)
        filled = sum(0 if size.is_separable else size.moments**2 for size in sizes)
        is_separable = moments > SPARSE_MOMENTS and 20 * filled < moments**2
        memory = sum(size.memory for size in sizes)
        step = sum(size.step_seconds - STEP_OVERHEAD for size in sizes) + STEP_OVERHEAD
        if memory < math.inf:
            memory += SPARSE_ENTRY_BYTES * filled if is_separable else dense_step_bytes(moments)
            step += SPARSE_ENTRY_SECONDS * filled if is_separable else dense_step_seconds(moments)
        side = max((size.side for size in sizes), default=0)
        build = sum(size.build_seconds for size in sizes)
        return cls(moments, side, memory, step, build, is_separable)

    def fits(self, budget: Budget) -> bool:
        return self.side <= LARGEST_MATRIX and budget.holds(self.memory)

    def advice(self, order: int) -> str:
        """Why the default effort stops below this order, and the way on."""
        return f"order {order} has {self.moments:,} moments; pass max_order={order} to go on"

    def check(self, order: int, budget: Budget) -> None:
        if not self.fits(budget):
            raise TooLarge(
                f"the relaxation of order {order} is too large: {_count(self.moments)} moments and "
                f"a matrix of side {_count(self.side)} need about {self.memory / 1e9:.3g} GB of "
                f"memory (the limits are a side of {LARGEST_MATRIX:,} and a memory_limit of "
                f"{budget.memory / 1e9:.3g} GB). Try a lower order or degree, fewer variables, or "
                "terms and constraints that each hold few variables."
            )


def moment_count(cliques: Sequence[Clique]) -> int:
    """The number of moments, exactly if the cliques have the running intersection property."""
    seen: set[int] = set()
    total = 1
    for clique in cliques:
        # Without that property a clique can lie among the earlier ones, and still add moments.
        shared = min(sum(j in seen for j in clique.variables), max(len(clique.variables) - 1, 0))
        total += clique.moments - basis_size(shared, clique.degree)
        seen.update(clique.variables)
    return total


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**15 else f"about 1e{math.floor(math.log10(number))}"
