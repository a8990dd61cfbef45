"""The search for the minimum of a polynomial: which relaxation of which node comes next.

It is a branch and bound. At first each basic set of the domain is one node, and the nodes with
the lowest bounds are visited first. A visit relaxes its node, and while the gap stays open takes
the first of these steps that applies.

1. Without a box: find one, or an exact bound (`unboxed`).
2. If the best value and the relaxation shrink the box by much, relax again in the smaller one.
3. If the box is too wide, or the gap is only the solver's error, search a reduced problem.
4. If only a few cliques are not of rank one, raise their order.
5. If the next rung of the ladder is cheap, climb.
6. Split the node (`branching`).

Once the bounds have met, `flatness` looks for the evidence that no minimiser is missing.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from ..reductions.far_constraints import without_far_constraints
from ..reductions.reduction import Reduction
from ..reductions.straighten import straighten
from ..sets.basic import BasicSet
from .branching import can_split_without_box, halve_by_symmetry, split
from .climbing import (
    SECONDS_BEFORE_SPLITTING,
    may_climb,
    next_rung_takes,
    raise_locally,
)
from .display import Display
from .flatness import look_for_flatness
from .loop import Work, together
from .matrix_inequalities import MatrixRelaxation, relax_with_matrices
from .node import INFINITY, Node
from .node_relaxation import NodeRelaxation
from .reduced import search_reduced
from .rounds import is_numerical, relax
from .shrinking import adopt, is_wide, shrinkage, tightened
from .state import Role, SearchState
from .unboxed import open_scaling, visit_without_box

# The whole domain is solved again in a box whose ranges are smaller by this factor on average.
ROOT_SHRINKAGE = 8.0
# For a node this factor will do, since the alternative is to solve two halves.
NODE_SHRINKAGE = 1.6
# Boxes can shrink for ever around a degenerate minimiser, so they do at most this often.
MOST_RESCALINGS = 16
# The orders of single cliques are raised at most this often.
MOST_RAISES = 2
# The number of nodes that a relaxation needs grows about as this power of its gap.
GAP_POWER = 1.5
# The next rung is tried on a whole set once splitting has taken this multiple of its time.
CLIMB_PATIENCE = 1.5
# This many nodes are visited side by side, whatever the number of workers, so that the answer does
# not depend on that.
BATCH = 8
# Pieces that take more than a second each come in batches of this size.
SLOW_BATCH = 2


class MinimumSearch(SearchState):
    def steps(self) -> Iterator[Work]:
        for index, basic_set in enumerate(self.sets):
            self.budget.check()
            self.roots.append(self._root(basic_set, index))
        with Display(self.options, self.role == Role.CALLER) as display:
            while batch := self._next_batch():
                display.show(batch[0].lower_bound, self.incumbents, len(self.queue) + len(batch))
                if batch[0].depth:
                    yield from self._climb_at_root(self.roots[batch[0].set_index])
                    yield from together([self._visit(node) for node in batch])
                else:
                    self._choose_between_splitting_and_climbing(batch[0])
                    yield from self._visit(batch[0])
        for root in self.roots:
            yield from self._climb_without_box(root)
            self._add_mirror_images(root)
        if self.options.all_points and self.incumbents and not self.is_decided:
            yield from look_for_flatness(self)

    def _root(self, basic_set: BasicSet, index: int) -> Node:
        root = Node.of(basic_set, index, self.budget)
        if index in self.known_boxes:
            root.box, steps = self.known_boxes[index]
            root.steps = list(steps)
        self.bound_by_intervals(root)
        if self.starts is not None and len(self.starts) and root.lower_bound < INFINITY:
            local = self.view(root, None if root.box.bounded else open_scaling(self, root))
            local.offer(local.module.scaling.to_unit(self.starts))
        self._push(root)
        return root

    def _push(self, node: Node) -> None:
        if node.lower_bound < INFINITY:
            heapq.heappush(self.queue, (node.lower_bound, next(self.numbers), node))

    def _next_batch(self) -> list[Node]:
        """The open nodes with the lowest bounds. A whole set comes alone."""
        batch: list[Node] = []
        while self.queue and not (self.budget.exhausted and self.order):
            node = self.queue[0][2]
            if self.is_settled(node) or (batch and not node.depth):
                break
            heapq.heappop(self.queue)
            root = self.roots[node.set_index]
            # No work on this node can raise the bound above that of one that is stuck.
            if self.is_settled(root) or (node.depth and node.lower_bound > self.stuck_at):
                continue
            batch.append(node)
            is_slow = self.rung(node).size.seconds > 1
            if not node.depth or len(batch) >= (SLOW_BATCH if is_slow else BATCH):
                break
        return batch

    def _visit(self, node: Node) -> Iterator[Work]:
        if self.is_settled(self.roots[node.set_index]):
            return
        if node.depth:
            node.rung = self._best_rung(node)
            self.bound_by_intervals(node)
        if len(node.box.fixed) == node.set.dim and node.lower_bound < INFINITY:
            self.incumbents.offer(np.array(node.box.lower, dtype=object), node.set_index)
        if not node.box.bounded and not self.is_settled(node):
            yield from visit_without_box(self, node)
        if node.box.bounded and not self.is_settled(node):
            yield from self._visit_in_box(node)
        step = self.latest.pop(node, None)
        if self.is_settled(node):
            return
        if self.options.split and step and not self.budget.exhausted:
            self._split(node, step)
        if not node.children:
            self.stuck_at = min(self.stuck_at, node.lower_bound)
            self.note = self.note or self.ladder(node).end

    def _split(self, node: Node, step: NodeRelaxation) -> None:
        root = self.sets[node.set_index]
        if not node.depth:
            self.climbed_at[node.set_index] = self.budget.work
            halve_by_symmetry(node, step.relaxed_view, step.measure, self.budget)
        if not node.children:
            split(node, root, step.relaxed_view, step.measure, self.budget)
        for child in node.children:
            self._push(child)

    def _visit_in_box(self, node: Node) -> Iterator[Work]:
        if self.sets[node.set_index].factorisations:
            yield from relax_with_matrices(self, node)
            if isinstance(self.latest.get(node), MatrixRelaxation):
                return
        may_reduce = self.role == Role.CALLER and not node.depth
        raises = 0
        for round_number in count():
            yield from relax(self, node)
            step = self.latest.get(node)
            if self.is_settled(node) or self.budget.exhausted or step is None:
                return
            trial = tightened(self, node, step)
            is_noise = is_numerical(self, step)
            pays = round_number < MOST_RESCALINGS and _pays(node, trial, is_noise)
            if pays or trial.lower_bound == INFINITY:
                adopt(self, node, trial)
                if self.is_settled(node):
                    return
                continue
            if may_reduce and (reduction := self._reduction(node, is_noise)):
                may_reduce = False
                yield from search_reduced(self, node, reduction)
                if self.is_settled(node):
                    return
            if not node.depth and raises < MOST_RAISES and raise_locally(self, node, step):
                raises += 1
                continue
            if node.depth or not may_climb(self, node, self.options.split):
                break
            node.rung += 1
        if self.options.split:
            adopt(self, node, trial)

    def _reduction(self, node: Node, is_noise: bool) -> Reduction | None:
        """A form of the problem in which floats can see the objective's features."""
        if not self.incumbents or not self.options.tighten:
            return None
        point = self.incumbents.points[0]
        lengths = self.incumbents.lengths
        is_too_wide = node.set.box.bounded and is_wide(self, node.set.box)
        if is_too_wide and (
            near := without_far_constraints(self.objective, node.set, point, lengths)
        ):
            return near
        if not is_noise:
            return None
        # In a narrow valley, too, the solver's error hides its bottom. Straightening shows it.
        surface = BasicSet(node.set.variables, (), node.set.h, node.set.rounded)
        return straighten(self.objective, surface)

    def _climb_at_root(self, root: Node) -> Iterator[Work]:
        spent = self.budget.work - self.climbed_at[root.set_index]
        seconds = (
            min(spent - SECONDS_BEFORE_SPLITTING / 2, self.budget.seconds_left / 2) / CLIMB_PATIENCE
        )
        if root.box.bounded and next_rung_takes(self, root, seconds):
            root.rung += 1
            yield from relax(self, root)
            self.latest.pop(root, None)
            self.climbed_at[root.set_index] = self.budget.work

    def _choose_between_splitting_and_climbing(self, root: Node) -> None:
        if self.role == Role.CALLER:
            self.prefers_splitting = self.options.split and can_split_without_box(root)

    def _climb_without_box(self, root: Node) -> Iterator[Work]:
        """Where splitting was preferred and has failed, try the dearer exact bounds after all."""
        was_preferred = self.options.split and not root.box.bounded and can_split_without_box(root)
        if not was_preferred or self.is_decided or self.budget.exhausted:
            return
        if root.best_proof()[0] < self.enough:
            self.prefers_splitting = False
            yield from visit_without_box(self, root)

    def _add_mirror_images(self, root: Node) -> None:
        if root.mirror:
            for member in list(self.incumbents.members):
                image = [p(member.exact.tolist()) for p in root.mirror.values()]
                self.incumbents.offer(np.array(image, dtype=object), root.set_index)

    def _best_rung(self, node: Node) -> int:
        """The rung at which the whole tree promises to cost least, by the trials at its root."""
        trials = self.trials.get(node.set_index, {})
        with np.errstate(all="ignore"):
            costs = {k: work * np.float64(gap) ** GAP_POWER for k, (work, gap) in trials.items()}
        return min(costs, key=lambda k: (costs[k], k), default=0)


def _pays(node: Node, trial: Node, is_noise: bool) -> bool:
    """Whether a box has shrunk enough for the same relaxation to do much better in it."""
    factors = shrinkage(node.box, trial.box)
    mean = np.exp(np.log(factors).mean()) if len(factors) else 1.0
    if mean >= (NODE_SHRINKAGE if node.depth else ROOT_SHRINKAGE):
        return True
    return is_noise and bool(factors.max(initial=1) >= ROOT_SHRINKAGE)
