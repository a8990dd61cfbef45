"""The cliques and Gram blocks that each measure of a moment problem has at an order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..problem.options import Options
from ..problem.problem import Problem, least_order
from ..relaxation.relaxation import RelaxedProblem
from ..relaxation.symmetry import even_words
from ..structure.blocks import Clique
from ..structure.module import QuadraticModule, family_for
from ..structure.passes import Structure
from ..structure.products import Products
from ..structure.size import Size
from .ladder import Ladder
from .placement import Placement

# Cliques are looked for only if the dense relaxation would take longer than this.
SPARSE_SECONDS = 2.0
# Sign symmetries are looked for only in problems with more rows than this.
SYMMETRY_ROWS = 40
# With fewer moments than this, they save less than finding them costs.
SYMMETRY_MOMENTS = 250


class MomentStructures:
    """With `is_minimum`, the blocks are as sparse as those that `minimize` starts from."""

    def __init__(self, problem: Problem, options: Options, is_minimum: bool) -> None:
        self.problem = problem
        self.options = options
        self.is_minimum = is_minimum
        self._ladders: dict[int, Ladder] = {}

    def cliques(self, measure: int, order: int) -> list[Clique]:
        problem = self.problem
        basic_set = problem.sets[measure]
        if self.is_minimum:
            rung = Ladder(problem.integrands(measure), basic_set, self.options)[0]
            assert rung is not None
            return rung.cliques
        if self.options.exact:
            # Each constraint climbs from its own least order.
            extra = order - problem.least_order if basic_set.g or basic_set.h else 0
            order = least_order(problem.degree(measure)) + extra
        dense = [Clique(tuple(range(basic_set.dim)), 2 * order)]
        if Size.of_cliques(dense).seconds < SPARSE_SECONDS or problem.has_series(measure):
            return dense
        if measure not in self._ladders:
            unlimited = replace(self.options, order=None, max_order=None)
            self._ladders[measure] = Ladder(problem.integrands(measure), basic_set, unlimited)
        return self._ladders[measure].at_order(order).cliques

    def size(self, order: int) -> Size:
        measures = range(len(self.problem.sets))
        return Size.together([Size.of_cliques(self.cliques(k, order)) for k in measures])

    def at(self, order: int, placements: Sequence[Placement]) -> list[Structure]:
        """Raises `TooLarge` or `OutOfTime` before the work that would overrun the budget."""
        budget = self.options.budget
        self.size(order).check(order, budget)
        built: dict[tuple[object, ...], Structure] = {}
        structures = []
        for k, placement in enumerate(placements):
            budget.check()
            cliques = self.cliques(k, order)
            largest = max(len(clique.variables) for clique in cliques)
            family = family_for(placement.box is not None, largest, max(self.problem.degree(k), 4))
            # Measures on one set, as the two parts of a signed one are, share their structure.
            key = (placement, family, *cliques)
            if key not in built:
                basic_set = self.problem.sets[k]
                if self.options.exact:
                    basic_set = placement.visible(basic_set)
                module = QuadraticModule(basic_set, placement.scaling, family, placement.box)
                built[key] = Structure.of(module, cliques, self._products(order), budget)
            structures.append(built[key])
        Size.together([one.size for one in structures]).check(order, budget)
        return structures

    def symmetric(self, plain: RelaxedProblem, order: int) -> list[Structure]:
        """A relaxation's structures, with the blocks split by the problem's sign symmetries."""
        is_large = len(plain.data.rhs) > SYMMETRY_ROWS and plain.width >= SYMMETRY_MOMENTS
        if not is_large or (evens := even_words(plain)) is None:
            return plain.unpruned
        products = self._products(order)
        return [
            Structure.of(one.module, one.space.cliques, products, self.options.budget, [even])
            for one, even in zip(plain.unpruned, evens)
        ]

    def _products(self, order: int) -> Products:
        options = self.options
        if not options.tighten:
            return "none"
        has_climbed = order > options.first_order(self.problem.least_order)
        return "all" if options.exact and has_climbed else "linear"
