"""The search for the minimum of a polynomial: which relaxation of which piece comes next.

It is a branch and bound. At first each basic set of the domain is one piece, and the pieces with
the lowest bounds are visited first. A visit relaxes its piece, and while the gap stays open takes
the first of these steps that applies.

1. Without a box: find one, or an exact bound (`unboxed`).
2. If the best value and the relaxation shrink the box by much, relax again in the smaller one.
3. If the box is too wide, or the gap is only the solver's error, search a reduced problem.
4. If only a few cliques are not of rank one, raise their order.
5. If the next rung of the ladder is cheap, climb.
6. Split the piece (`branching`).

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
from .attempt import Attempt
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
from .matrix_inequalities import MatrixAttempt, relax_with_matrices
from .piece import INFINITY, Piece
from .reduced import search_reduced
from .rounds import is_numerical, relax
from .shrinking import adopt, is_wide, shrinkage, tightened
from .state import Role, SearchState
from .unboxed import open_scaling, visit_without_box

# The whole domain is solved again in a box whose ranges are smaller by this factor on average.
ROOT_SHRINKAGE = 8.0
# For a piece this factor will do, since the alternative is to solve two halves.
PIECE_SHRINKAGE = 1.6
# Boxes can shrink for ever around a degenerate minimiser, so they do at most this often.
MOST_RESCALINGS = 16
# The orders of single cliques are raised at most this often.
MOST_RAISES = 2
# The number of pieces that a relaxation needs grows about as this power of its gap.
GAP_POWER = 1.5
# The next rung is tried on a whole set once splitting has taken this multiple of its time.
CLIMB_PATIENCE = 1.5
# This many pieces are visited side by side, whatever the number of workers, so that the answer does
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
                display.show(batch[0].floor, self.incumbents, len(self.queue) + len(batch))
                if batch[0].depth:
                    yield from self._climb_at_root(self.roots[batch[0].set_index])
                    yield from together([self._visit(piece) for piece in batch])
                else:
                    self._choose_between_splitting_and_climbing(batch[0])
                    yield from self._visit(batch[0])
        for root in self.roots:
            yield from self._climb_without_box(root)
            self._add_mirror_images(root)
        if self.options.all_points and self.incumbents and not self.is_decided:
            yield from look_for_flatness(self)

    def _root(self, basic_set: BasicSet, index: int) -> Piece:
        root = Piece.of(basic_set, index, self.budget)
        if index in self.known_boxes:
            root.box, steps = self.known_boxes[index]
            root.steps = list(steps)
        self.bound_by_intervals(root)
        if self.starts is not None and len(self.starts) and root.floor < INFINITY:
            local = self.view(root, None if root.box.bounded else open_scaling(self, root))
            local.offer(local.module.scaling.to_unit(self.starts))
        self._push(root)
        return root

    def _push(self, piece: Piece) -> None:
        if piece.floor < INFINITY:
            heapq.heappush(self.queue, (piece.floor, next(self.numbers), piece))

    def _next_batch(self) -> list[Piece]:
        """The open pieces with the lowest bounds. A whole set comes alone."""
        batch: list[Piece] = []
        while self.queue and not (self.budget.exhausted and self.order):
            piece = self.queue[0][2]
            if self.is_settled(piece) or (batch and not piece.depth):
                break
            heapq.heappop(self.queue)
            root = self.roots[piece.set_index]
            # No work on this piece can raise the bound above that of one that is stuck.
            if self.is_settled(root) or (piece.depth and piece.floor > self.stuck_at):
                continue
            batch.append(piece)
            is_slow = self.rung(piece).size.seconds > 1
            if not piece.depth or len(batch) >= (SLOW_BATCH if is_slow else BATCH):
                break
        return batch

    def _visit(self, piece: Piece) -> Iterator[Work]:
        if self.is_settled(self.roots[piece.set_index]):
            return
        if piece.depth:
            piece.rung = self._best_rung(piece)
            self.bound_by_intervals(piece)
        if len(piece.box.fixed) == piece.set.dim and piece.floor < INFINITY:
            self.incumbents.offer(np.array(piece.box.lower, dtype=object), piece.set_index)
        if not piece.box.bounded and not self.is_settled(piece):
            yield from visit_without_box(self, piece)
        if piece.box.bounded and not self.is_settled(piece):
            yield from self._visit_in_box(piece)
        attempt = self.latest.pop(piece, None)
        if self.is_settled(piece):
            return
        if self.options.split and attempt and not self.budget.exhausted:
            self._split(piece, attempt)
        if not piece.children:
            self.stuck_at = min(self.stuck_at, piece.floor)
            self.note = self.note or self.ladder(piece).end

    def _split(self, piece: Piece, attempt: Attempt) -> None:
        root = self.sets[piece.set_index]
        if not piece.depth:
            self.climbed_at[piece.set_index] = self.budget.work
            halve_by_symmetry(piece, attempt.relaxed_view, attempt.measure, self.budget)
        if not piece.children:
            split(piece, root, attempt.relaxed_view, attempt.measure, self.budget)
        for child in piece.children:
            self._push(child)

    def _visit_in_box(self, piece: Piece) -> Iterator[Work]:
        if self.sets[piece.set_index].factorisations:
            yield from relax_with_matrices(self, piece)
            if isinstance(self.latest.get(piece), MatrixAttempt):
                return
        may_reduce = self.role == Role.CALLER and not piece.depth
        raises = 0
        for round_number in count():
            yield from relax(self, piece)
            attempt = self.latest.get(piece)
            if self.is_settled(piece) or self.budget.exhausted or attempt is None:
                return
            trial = tightened(self, piece, attempt)
            is_noise = is_numerical(self, attempt)
            pays = round_number < MOST_RESCALINGS and _pays(piece, trial, is_noise)
            if pays or trial.floor == INFINITY:
                adopt(self, piece, trial)
                if self.is_settled(piece):
                    return
                continue
            if may_reduce and (reduction := self._reduction(piece, is_noise)):
                may_reduce = False
                yield from search_reduced(self, piece, reduction)
                if self.is_settled(piece):
                    return
            if not piece.depth and raises < MOST_RAISES and raise_locally(self, piece, attempt):
                raises += 1
                continue
            if piece.depth or not may_climb(self, piece, self.options.split):
                break
            piece.rung += 1
        if self.options.split:
            adopt(self, piece, trial)

    def _reduction(self, piece: Piece, is_noise: bool) -> Reduction | None:
        """A form of the problem in which floats can see the objective's features."""
        if not self.incumbents or not self.options.tighten:
            return None
        point = self.incumbents.points[0]
        lengths = self.incumbents.lengths
        is_too_wide = piece.set.box.bounded and is_wide(self, piece.set.box)
        if is_too_wide and (
            near := without_far_constraints(self.objective, piece.set, point, lengths)
        ):
            return near
        if not is_noise:
            return None
        # In a narrow valley, too, the solver's error hides the floor. Straightening shows it.
        surface = BasicSet(piece.set.variables, (), piece.set.h, piece.set.rounded)
        return straighten(self.objective, surface)

    def _climb_at_root(self, root: Piece) -> Iterator[Work]:
        spent = self.budget.work - self.climbed_at[root.set_index]
        seconds = (
            min(spent - SECONDS_BEFORE_SPLITTING / 2, self.budget.seconds_left / 2) / CLIMB_PATIENCE
        )
        if root.box.bounded and next_rung_takes(self, root, seconds):
            root.rung += 1
            yield from relax(self, root)
            self.latest.pop(root, None)
            self.climbed_at[root.set_index] = self.budget.work

    def _choose_between_splitting_and_climbing(self, root: Piece) -> None:
        if self.role == Role.CALLER:
            self.prefers_splitting = self.options.split and can_split_without_box(root)

    def _climb_without_box(self, root: Piece) -> Iterator[Work]:
        """Where splitting was preferred and has failed, try the dearer exact bounds after all."""
        was_preferred = self.options.split and not root.box.bounded and can_split_without_box(root)
        if not was_preferred or self.is_decided or self.budget.exhausted:
            return
        if root.best_proof()[0] < self.enough:
            self.prefers_splitting = False
            yield from visit_without_box(self, root)

    def _add_mirror_images(self, root: Piece) -> None:
        if root.mirror:
            for member in list(self.incumbents.members):
                image = [p(member.exact.tolist()) for p in root.mirror.values()]
                self.incumbents.offer(np.array(image, dtype=object), root.set_index)

    def _best_rung(self, piece: Piece) -> int:
        """The rung at which the whole tree promises to cost least, by the trials at its root."""
        trials = self.trials.get(piece.set_index, {})
        with np.errstate(all="ignore"):
            costs = {k: work * np.float64(gap) ** GAP_POWER for k, (work, gap) in trials.items()}
        return min(costs, key=lambda k: (costs[k], k), default=0)


def _pays(piece: Piece, trial: Piece, is_noise: bool) -> bool:
    """Whether a box has shrunk enough for the same relaxation to do much better in it."""
    factors = shrinkage(piece.box, trial.box)
    mean = np.exp(np.log(factors).mean()) if len(factors) else 1.0
    if mean >= (PIECE_SHRINKAGE if piece.depth else ROOT_SHRINKAGE):
        return True
    return is_noise and bool(factors.max(initial=1) >= ROOT_SHRINKAGE)
