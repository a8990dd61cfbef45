"""The search for the minimum of a polynomial: which relaxation of which piece comes next.

The piece with the lowest bound is visited first. A visit relaxes it, and then takes the cheapest
step that promises to close the gap: a smaller box, an easier form of the problem, a higher rung of
the ladder, or a split. A piece without a box is first given one, if that can be proved.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import TWO, ZERO, binary_size, rationals, to_float
from ..algebra.scaling import Scaling
from ..certificates.proof import Ceiling, Inference, Lemma, PutinarCertificate
from ..common import Array
from ..local.escape import find_curve, has_run_away
from ..local.search import LocalSearch
from ..problem.options import Options
from ..reductions.far_constraints import without_far_constraints
from ..reductions.reduction import Reduction
from ..reductions.straighten import Straightened, straighten
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.units import natural_scaling
from .attempt import Attempt
from .branching import linear_factors, split
from .display import Display
from .loop import Step
from .piece import INFINITY, Piece
from .state import SearchState, shrinkage

# A gap below this share of the objective's height in a box is the solver's error, not the order's.
NUMERICAL_GAP = 1e-6
# The whole domain is solved again in a box that is smaller by the first factor on average, and a
# piece of it by the second.
ROOT_SHRINKAGE = 8.0
PIECE_SHRINKAGE = 1.6
MOST_ZOOMS = 16
# A box is too wide if a half range is this many of the best point's lengths.
WIDE = 30
# These are the seconds that the next rung may take: before the first split; where there is no
# splitting; without a box; and when only the list of minimisers is at stake.
SECONDS_BEFORE_SPLITTING = 0.3
SECONDS_WITHOUT_SPLITTING = 40.0
SECONDS_WITHOUT_BOX = 1.5
SECONDS_FOR_FLATNESS = 2.0
RUNGS_BEFORE_SPLITTING = 3
RUNGS_WITHOUT_BOX = 3
RUNGS_FOR_FLATNESS = 2
PIECES_FOR_FLATNESS = 12
# The number of pieces that a relaxation needs grows about as this power of its gap.
GAP_POWER = 1.5
# A bound on a variable is wanted to this share of its size. With more open variables than the
# second number, a box is not looked for.
BOX_TOLERANCE = 1e-2
MOST_OPEN_VARIABLES = 40


class MinimumSearch(SearchState):
    """`visible` may give a bound that the objective shows as it is written.

    A search at `level` 0 is the caller's own. It may start one for an easier form of the problem,
    at level 1, and either may start those at level 2, which bound a variable.
    """

    def __init__(
        self,
        objective: Polynomial,
        sets: Sequence[BasicSet],
        options: Options,
        starts: Array | None = None,
        visible: Callable[[], PutinarCertificate | None] | None = None,
        level: int = 0,
    ) -> None:
        super().__init__(objective, sets, options)
        self._starts = starts
        self._visible = visible
        self._level = level
        # These are boxes that were proved beforehand for some of the sets, each with its proof.
        self.known_boxes: dict[int, tuple[Box, Sequence[Inference]]] = {}
        self._may_straighten = level < 2
        self._queue: list[tuple[fmpq, int, Piece]] = []
        self._numbers = count()
        self._latest: dict[Piece, Attempt] = {}
        # For each set: the seconds and the gap of each rung on the whole of it, and the work spent
        # in all when the last one was solved.
        self._record: dict[int, dict[int, tuple[float, float]]] = {}
        self._climbed_at: dict[int, float] = {}

    def steps(self) -> Iterator[Step]:
        for index, basic_set in enumerate(self.sets):
            self.budget.check()
            self.roots.append(self._root(basic_set, index))
        with Display(self.options, self._level == 0) as display:
            while self._queue and not self.is_settled(self._queue[0][2]):
                if self.budget.exhausted and self.order:
                    break
                display.show(self._queue[0][2].floor, self.incumbents, len(self._queue))
                piece = heapq.heappop(self._queue)[2]
                if not self.is_settled(self.roots[piece.set_index]):
                    yield from self._visit(piece)
        if self.options.all_points and self.incumbents and not self.is_decided:
            yield from self._look_for_flatness()

    def _root(self, basic_set: BasicSet, index: int) -> Piece:
        root = Piece.of(basic_set, index)
        if index in self.known_boxes:
            root.box, steps = self.known_boxes[index]
            root.steps = list(steps)
        self.bound_by_intervals(root)
        if self._starts is not None and len(self._starts) and root.floor < INFINITY:
            local = self._any_view(root)
            local.offer(local.module.scaling.to_unit(self._starts))
        self._push(root)
        return root

    def _push(self, piece: Piece) -> None:
        if piece.floor < INFINITY:
            heapq.heappush(self._queue, (piece.floor, next(self._numbers), piece))

    def _any_view(self, piece: Piece) -> LocalSearch:
        return self.view(piece, None if piece.box.bounded else self._open_scaling(piece))

    def _visit(self, piece: Piece) -> Iterator[Step]:
        if piece.depth:
            yield from self._climb_at_root(self.roots[piece.set_index])
            piece.rung = self._best_rung(piece)
            self.bound_by_intervals(piece)
        if not piece.box.bounded and not self.is_settled(piece):
            yield from self._visit_without_box(piece)
        if piece.box.bounded and not self.is_settled(piece):
            yield from self._visit_in_box(piece)
        attempt = self._latest.pop(piece, None)
        if self.is_settled(piece):
            self._push(piece)
        elif self.options.split and attempt and attempt.solution:
            self._split(piece, attempt)
        else:
            self.note = self.note or self.ladder(piece).end

    def _split(self, piece: Piece, attempt: Attempt) -> None:
        local, measure = attempt.local, attempt.measure
        split(piece, self.sets[piece.set_index], local, measure, self.budget)
        self._climbed_at.setdefault(piece.set_index, self.budget.work)
        for child in piece.children:
            self._push(child)

    def _relax(
        self, piece: Piece, scaling: Scaling | None = None, **keywords: bool
    ) -> Iterator[Step]:
        attempt = self.attempt(piece, self.view(piece, scaling), **keywords)
        started = self.budget.work
        yield from self.solve(attempt)
        if attempt.solution is not None and not keywords.get("reads_only"):
            self._latest[piece] = attempt
        if not piece.depth and not self.is_settled(piece):
            self._record.setdefault(piece.set_index, {})[piece.rung] = (
                self.budget.work - started,
                self.gap(piece),
            )
            self._explore(piece, attempt)

    def _explore(self, piece: Piece, attempt: Attempt) -> None:
        """Try what does not need a relaxation: local searches, and the bound that is visible."""
        if self._visible and (certificate := self._visible()):
            for root in self.roots:
                root.record(certificate)
        self._visible = None
        if not attempt.local.has_explored and not self.is_settled(piece):
            attempt.local.explore()
            if (
                piece.box.bounded
                and not self.is_settled(piece)
                and (inner := self._inner_scaling(piece))
            ):
                self.view(piece, inner).explore()

    def _visit_in_box(self, piece: Piece) -> Iterator[Step]:
        zooms = 0
        may_reduce = self._level == 0 and not piece.depth
        while True:
            yield from self._relax(piece)
            attempt = self._latest.get(piece)
            if self.is_settled(piece) or self.budget.exhausted or attempt is None:
                return
            trial = self.tightened(piece, attempt)
            factors = shrinkage(piece.box, trial.box)
            mean = np.exp(np.log(factors).mean()) if len(factors) else 1.0
            is_numerical = self.gap(piece) < NUMERICAL_GAP * to_float(attempt.objective.height)
            zooms += 1
            pays = zooms <= MOST_ZOOMS and (
                mean >= (PIECE_SHRINKAGE if piece.depth else ROOT_SHRINKAGE)
                or (is_numerical and factors.max(initial=1) >= ROOT_SHRINKAGE)
            )
            if pays or trial.floor == INFINITY:
                self.adopt(piece, trial)
                if self.is_settled(piece):
                    return
                continue
            if may_reduce and (reduction := self._without_far_constraints(piece, is_numerical)):
                may_reduce = False
                yield from self._try(piece, reduction)
                if self.is_settled(piece):
                    return
            if not piece.depth and self._may_climb(piece, attempt):
                piece.rung += 1
            else:
                if self.options.split:
                    self.adopt(piece, trial)
                return

    def _may_climb(self, piece: Piece, attempt: Attempt) -> bool:
        rung = self.ladder(piece)[piece.rung + 1]
        if rung is None or attempt.structure is None or self.budget.exhausted:
            return False
        if self.options.max_order is not None and not self.options.split:
            return True
        if not piece.box.bounded:
            allowed, rungs = SECONDS_WITHOUT_BOX, RUNGS_WITHOUT_BOX
        elif self.options.split:
            allowed, rungs = (
                max(SECONDS_BEFORE_SPLITTING, 2 * attempt.structure.size.seconds),
                RUNGS_BEFORE_SPLITTING,
            )
        else:
            allowed, rungs = SECONDS_WITHOUT_SPLITTING, piece.rung + 1
        if piece.rung < rungs and rung.size.seconds <= allowed:
            return True
        if not (self.options.split and piece.box.bounded):
            self.note = rung.size.advice(rung.order)
        return False

    def _climb_at_root(self, root: Piece) -> Iterator[Step]:
        """Try the next rung on the whole set, once splitting has cost as much as that would."""
        rung = self.ladder(root)[root.rung + 1] if root.box.bounded else None
        spent = self.budget.work - self._climbed_at[root.set_index]
        if rung and 2 * rung.size.seconds + SECONDS_BEFORE_SPLITTING < min(
            spent, self.budget.seconds_left
        ):
            root.rung += 1
            yield from self._relax(root)
            self._latest.pop(root, None)
            self._climbed_at[root.set_index] = self.budget.work

    def _best_rung(self, piece: Piece) -> int:
        """The rung at which the whole tree promises to cost least, by the record at its root."""
        record = self._record.get(piece.set_index, {})
        with np.errstate(all="ignore"):
            costs = {
                k: seconds * np.float64(gap) ** GAP_POWER for k, (seconds, gap) in record.items()
            }
        return min(costs, key=lambda k: (costs[k], k), default=0)

    def _inner_scaling(self, piece: Piece) -> Scaling | None:
        """The polynomials' own units, if the box is so much wider that it hides their features."""
        outer, variables = piece.box.scaling, piece.set.variables
        curved = [p for p in piece.set.g + piece.set.h if p.degree > 1]
        # Constraints that only draw the box say nothing about what is inside it.
        inner = [p for p in curved if not BasicSet(variables, (p,)).narrowings or p in piece.set.h]
        natural = natural_scaling([self.objective], inner, outer, [bool(s) for s in outer.scale])
        scale = tuple(map(min, natural.scale, outer.scale))
        return (
            Scaling(natural.centre, scale)
            if any(6 * s < t for s, t in zip(scale, outer.scale))
            else None
        )

    def _without_far_constraints(self, piece: Piece, is_numerical: bool) -> Reduction | None:
        if not self.incumbents or not self.options.tighten:
            return None
        lengths = self.incumbents.lengths
        if (piece.set.box.scaling.floats[1] > WIDE * lengths).any():
            reduction = without_far_constraints(
                self.objective, piece.set, self.incumbents.points[0], lengths
            )
            if reduction:
                return reduction
        # In a narrow valley, too, the solver's error hides the floor. Straightening shows it.
        if is_numerical:
            return straighten(
                self.objective, BasicSet(piece.set.variables, (), piece.set.h, piece.set.rounded)
            )
        return None

    def _try(self, piece: Piece, reduction: Reduction) -> Iterator[Step]:
        """Search an easier form of the piece, and take over its bound and its points."""
        exact = [reduction.reduce_point(member.exact) for member in self.incumbents.members]
        starts = np.array(exact, dtype=object).reshape(-1, piece.set.dim)
        options = replace(self.options, split=False)
        inner = MinimumSearch(reduction.objective, [reduction.set], options, starts, level=1)
        inner._may_straighten = not isinstance(reduction, Straightened)
        yield from inner.steps()
        found = inner.bounds()
        for member in found.members:
            self.incumbents.offer(reduction.restore_point(member.exact), piece.set_index)
        if found.proofs:
            piece.raise_floor(
                INFINITY if found.lower is None else found.lower,
                reduction.restore_proof(found.proofs[0]),
            )
        if found.curve and (curve := reduction.restore_curve(found.curve)).stays_in(
            piece.set.g, piece.set.h
        ):
            self.curve = curve
        self.order = max(self.order, found.order)
        if self.is_settled(piece):
            self.ranks = found.ranks
            self.relaxed.pop(piece.set_index, None)
            self.other_estimates.append(found.estimate)
            if found.is_complete:
                piece.is_complete = lambda: len(self.incumbents.members) <= len(found.members)

    def _open_scaling(self, piece: Piece) -> Scaling:
        return piece.set.scaling([self.objective], piece.box)

    def _scaling_at_best(self, piece: Piece, old: Scaling) -> Scaling | None:
        """Coordinates centred on the best points, unless those are much like the old ones."""
        if not self.incumbents:
            return None
        points = self.incumbents.points
        sizes = np.maximum(self.incumbents.lengths, np.ptp(points, axis=0) / 2)
        scale = tuple(
            TWO ** binary_size(s) if s and t else ZERO for s, t in zip(rationals(sizes), old.scale)
        )
        middle = rationals(points.mean(axis=0))
        centre = tuple(
            (x * 2**20 / s).floor() * s / 2**20 if s else c
            for x, s, c in zip(middle, scale, old.centre)
        )
        is_alike = all(
            not s or (max(s, t) < 6 * min(s, t) and abs(a - b) < 2 * min(s, t))
            for a, b, s, t in zip(centre, old.centre, scale, old.scale)
        )
        return None if is_alike else Scaling(centre, scale)

    def _visit_without_box(self, piece: Piece) -> Iterator[Step]:
        is_root = not piece.depth
        tighten = self.options.tighten
        if (
            is_root
            and tighten
            and self._may_straighten
            and (reduction := straighten(self.objective, piece.set))
        ):
            yield from self._try(piece, reduction)
            if self.is_settled(piece):
                return
        if not is_root:
            self.adopt(piece, self.tightened(piece, None))
            if piece.box.bounded or self.is_settled(piece):
                return
        scaling = self._open_scaling(piece)
        local = self.view(piece, scaling)
        yield from self._relax(piece, scaling)
        if is_root and piece.floor == -INFINITY:
            self.curve = find_curve(local)
        if self.is_settled(piece) or self.budget.exhausted:
            return
        if not has_run_away(local) and (centred := self._scaling_at_best(piece, scaling)):
            before = piece.floor
            yield from self._relax(piece, centred)
            scaling = centred if piece.floor > before else scaling
        if tighten and self._level < 2 and not self.is_settled(piece):
            self.adopt(piece, self.tightened(piece, None))
            if not piece.box.bounded and not self._has_cases(piece) and not has_run_away(local):
                yield from self.find_box(piece)
        is_constrained = bool(piece.set.g or piece.set.h)
        while (
            is_root
            and not piece.box.bounded
            and not self.is_settled(piece)
            and not self._has_cases(piece)
        ):
            attempt = self._latest.get(piece)
            if not is_constrained:
                self.note = "without constraints, higher orders prove no more"
            if not is_constrained or attempt is None or not self._may_climb(piece, attempt):
                return
            piece.rung += 1
            yield from self._relax(piece, scaling)

    def _has_cases(self, piece: Piece) -> bool:
        return self.options.split and any(linear_factors(h, piece) for h in piece.set.h)

    def find_box(self, piece: Piece, loose: Sequence[int] = ()) -> Iterator[Step]:
        """Bound the open ends, and the `loose` variables, each by a minimisation of its own."""
        ends = [
            (j, side)
            for j in range(piece.set.dim)
            for side in (0, 1)
            if piece.box[j][side] is None or j in loose
        ]
        if len(ends) > 2 * MOST_OPEN_VARIABLES:
            return
        trial = piece.child()
        known = []
        if self.incumbents and self.objective.degree:
            trial.steps.append(Ceiling(self.ceiling))
            known.append(-self.objective + self.ceiling)
        options = Options(
            tol=BOX_TOLERANCE, all_points=False, split=False, solver=self.options.solver.native
        )
        for j, side in ends:
            if (trial.box[j][side] is not None and j not in loose) or trial.floor == INFINITY:
                continue
            sides = [
                (Polynomial.variable(i) - end) * (1 - 2 * k)
                for i in range(piece.set.dim)
                for k, end in enumerate(trial.box[i])
                if end is not None and end != piece.set.box[i][k]
            ]
            direction = Polynomial.variable(j) * (1 - 2 * side)
            where = piece.set & BasicSet(piece.set.variables, (*known, *sides))
            inner = MinimumSearch(direction, [where], options, self.incumbents.points[:1], level=2)
            yield from inner.steps()
            found = inner.bounds()
            if not found.proofs or self.budget.exhausted:
                break
            if found.lower is None:
                trial.raise_floor(INFINITY, found.proofs[0])
                break
            step = TWO ** (binary_size(found.scale) - 10)
            floor = (found.lower / step).floor() * step
            trial.steps.append(Lemma(direction, floor, found.proofs[0]))
            trial.narrow(self.sets[piece.set_index], [direction - floor, *known], self.budget)
        self.adopt(piece, trial)

    def _look_for_flatness(self) -> Iterator[Step]:
        """Once the bounds have met, relax the pieces that may hold other minimisers some more."""
        leaves = [root for root in self.roots if not root.children or root.floor >= self.target]
        leaves += [leaf for root in self.roots if root not in leaves for leaf in root.leaves()]
        if not all(map(self.is_settled, leaves)):
            return
        doubtful = [piece for piece in leaves if not self.is_complete(piece)]
        for piece in doubtful if len(doubtful) <= PIECES_FOR_FLATNESS else ():
            yield from self._flatten(piece)
            if not self.is_complete(piece):
                self.note = self.note or self.ladder(piece).end
                if piece.depth:
                    return

    def _flatten(self, piece: Piece) -> Iterator[Step]:
        last_rung = piece.rung + RUNGS_FOR_FLATNESS
        earlier = self.relaxed.get(piece.set_index) if not piece.depth else None
        scaling = None
        if not piece.box.bounded:
            scaling = earlier.module.scaling if earlier else self._open_scaling(piece)
        is_solved = (
            earlier is not None
            and earlier.relaxation is not None
            and not earlier.relaxation.is_pruned
        )
        zooms = 0
        while not self.is_complete(piece) and not self.budget.exhausted:
            if is_solved:
                # Minimisers that are soft in this box may be firm, and apart, in a smaller one.
                trial = self.tightened(piece, earlier) if scaling is None and zooms < 2 else piece
                if shrinkage(piece.box, trial.box).min(initial=1e6) >= WIDE:
                    self.adopt(piece, trial)
                    zooms += 1
                else:
                    rung = self.ladder(piece)[piece.rung + 1]
                    if (
                        piece.rung == last_rung
                        or rung is None
                        or rung.size.seconds > SECONDS_FOR_FLATNESS
                    ):
                        return
                    piece.rung += 1
            earlier = self.attempt(
                piece, self.view(piece, scaling), reads_only=scaling is not None, is_thorough=True
            )
            yield from self.solve(earlier)
            is_solved = True
