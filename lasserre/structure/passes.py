"""From a module and its cliques to the Gram blocks of one measure, one pass after another.

`_proposed` lists the passes that add blocks. Their result gives the size, before anything is built.
`Structure.of` then runs those that shrink blocks: sign symmetry, and the equalities' quotient.
`Structure.pruned` comes last, since it needs to know which moments the whole problem uses.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scipy import sparse

from ..algebra.basis import basis_size
from ..algebra.elimination import stack_spread
from ..algebra.families import Expansion
from ..budget import Budget
from ..common import Array
from .blocks import Clique, GramBlock, distribute
from .cuts import Cut, Cuts
from .long_constraints import long_constraint_blocks
from .module import QuadraticModule
from .moments import MomentSpace
from .products import Products, full_blocks
from .pruning import prune
from .quotient import reduce_modulo_equalities
from .size import Size, moment_count
from .symmetry import sign_symmetries, split_by_symmetry

# With fewer moments than this, more blocks cost more than smaller ones save.
SYMMETRY_MOMENTS = 100


@dataclass(frozen=True, eq=False)
class Structure:
    """The moments of one measure, and the blocks and cuts that keep them nonnegative."""

    space: MomentSpace
    blocks: list[GramBlock]
    cuts: Cuts
    size: Size

    @classmethod
    def of(
        cls,
        module: QuadraticModule,
        cliques: Sequence[Clique],
        products: Products,
        budget: Budget,
        invariant: Sequence[Expansion] | None = None,
    ) -> Structure:
        """`invariant` lists the problem's integrands, if its symmetries may be used.

        Raises `TooLarge` or `OutOfTime` before the work that would overrun the budget.
        """
        order = max(clique.order for clique in cliques)
        Size.of_cliques(cliques).check(order, budget)
        blocks, size = _proposed(module, cliques, products)
        size.check(order, budget)
        budget.reserve(size.build_seconds)

        flips = None
        if (
            invariant is not None
            and len(cliques) == 1
            and order > 1
            and size.moments > SYMMETRY_MOMENTS
        ):
            # A pair of opposite bounds swaps under a flip, but their product, which is used, stays.
            generators = [block.generator.polynomial for block in blocks]
            found = sign_symmetries(
                [*invariant, *generators], module.scaled_set.equalities, module.dim
            )
            if found[:, cliques[0].variables].any():
                flips = found
                blocks = split_by_symmetry(blocks, flips)
        space = MomentSpace(module, cliques, flips, blocks)
        blocks = reduce_modulo_equalities(blocks, space)
        return cls(space, blocks, Cuts(space), size)

    def pruned(self, integrals: sparse.csr_array) -> Structure:
        return self.with_blocks(prune(self.blocks, self.block_entries, self.space, integrals))

    def with_blocks(self, blocks: list[GramBlock]) -> Structure:
        """On some of its own words. It is this very structure if none is missing."""
        is_same = sum(len(b.basis) for b in blocks) == sum(len(b.basis) for b in self.blocks)
        return self if is_same else replace(self, blocks=blocks)

    def with_cuts(self, cuts: Iterable[Cut]) -> Structure:
        return replace(self, cuts=Cuts(self.space, cuts))

    @property
    def module(self) -> QuadraticModule:
        return self.space.module

    @cached_property
    def matrices(self) -> list[GramBlock]:
        return [block for block in self.blocks if not block.is_scalar]

    @cached_property
    def scalars(self) -> list[GramBlock]:
        return [block for block in self.blocks if block.is_scalar]

    @cached_property
    def localizing(self) -> list[tuple[sparse.csr_array, Array]]:
        """`MomentSpace.localizing` of each of `matrices`."""
        return [self.space.localizing(block) for block in self.matrices]

    @cached_property
    def scalar_rows(self) -> sparse.csr_array:
        """The scalar blocks and then the cuts, as rows on the moments."""
        rows = self.space.table([block.generator.polynomial for block in self.scalars])
        return sparse.vstack([rows, self.cuts.rows], format="csr") if len(self.cuts) else rows

    @property
    def block_entries(self) -> sparse.csr_array:
        """The entries of `blocks` in turn, as rows on the moments."""
        return stack_spread(map(self.space.localizing, self.blocks), self.space.size)

    @cached_property
    def all_rows(self) -> sparse.csr_array:
        """The entries of `matrices` in turn, as rows on the moments."""
        return stack_spread(self.localizing, self.space.size)


def planned_size(module: QuadraticModule, cliques: Sequence[Clique], products: Products) -> Size:
    return _proposed(module, cliques, products)[1]


def _proposed(
    module: QuadraticModule, cliques: Sequence[Clique], products: Products
) -> tuple[list[GramBlock], Size]:
    blocks = full_blocks(module, cliques, products)
    moments = moment_count(cliques)
    if products != "none" and len(cliques) > 1:
        added = long_constraint_blocks(module, cliques)
        blocks += added
        known = set(cliques)
        outside = [block for block in added if block.clique not in known]
        moments += sum(len(block.basis) * (len(block.basis) - 1) // 2 for block in outside)
    return blocks, Size.of_blocks(blocks, moments, len(cliques) > 1, _eliminated(module, cliques))


def _eliminated(module: QuadraticModule, cliques: Sequence[Clique]) -> int:
    """The number of equations that the equalities put on the moments, unless they are few."""
    is_order_one = len(cliques) == 1 and cliques[0].degree == 2
    if is_order_one and all(h.scaled.degree == 2 for h in module.equalities):
        return 0
    return sum(
        basis_size(len(variables), degree - h.scaled.degree)
        for (variables, degree), own in zip(cliques, distribute(module.equalities, cliques)[0])
        for h in own
    )
