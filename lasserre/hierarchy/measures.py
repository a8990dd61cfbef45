"""The search for the minimum of a general moment problem: order by order, each in good units."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cached_property

from ..budget import TooLarge
from ..extraction.representation import Extraction
from ..problem.options import Options
from ..problem.problem import Problem
from ..reductions.rows import RecombinedRows, recombined
from ..relaxation.relaxation import Multipliers, RelaxedProblem, Tables
from ..relaxation.units import stated_units
from ..sdp.program import NUMERICAL_GAP, TRUSTED, SDPSolution
from .climbing import SECONDS_WITHOUT_SPLITTING
from .conditioning import Conditioning
from .ladder import EXTRA_ORDERS
from .lagrangian import Lagrangian
from .loop import Step, Work
from .moment_bounds import MomentBounds, SolvedRelaxation
from .moment_record import MomentRecord
from .moment_structures import MomentStructures
from .placement import around
from .solution_reading import SolutionReading
from .verdict import Bounds

# Where the answer is the dual alone, no higher order is solved that takes longer than this.
DUAL_SECONDS = 4.0
# Such a search also climbs at most this many orders above the least.
DUAL_ORDERS = 2
# Where no atoms are expected, the climb ends once the bound gains less than this share.
SETTLED = 1e-5
MOST_RESCALINGS = 6
# A bound that gives up this share of the solver's value is worth a try in other coordinates.
POOR_BOUND = 1e-6
# Duals that are to be rounded give up this share of the tolerance, but no more than MOST_ROOM.
ROOM_SHARE = 0.1
MOST_ROOM = 1e-8
# The Lagrangian is minimised at most this often.
MOST_LAGRANGIANS = 3


class MomentSearch:
    """The last relaxation has the rows of `problem`, unless `_rows` holds their recombination.

    Attributes:
        latest: The last relaxation that was solved.
        relaxed: The one that the user sees. It is the same, unless that was a failed second try.
    """

    def __init__(self, problem: Problem, options: Options, is_minimum: bool = False) -> None:
        self.structures = MomentStructures(problem, options, is_minimum)
        self.problem = problem
        self.options = options
        self.budget = options.budget
        self.found = MomentRecord(problem, options)
        self.first_order = self.order = options.first_order(problem.least_order)
        self.conditioning = Conditioning(problem, self.budget)
        self.relaxed: SolvedRelaxation | None = None
        self.latest: SolvedRelaxation | None = None
        self.extraction: Extraction | None = None
        self.note = ""
        self.refusal: TooLarge | None = None
        self._lagrangians_left = MOST_LAGRANGIANS
        self._order_work = 0.0
        self._solved_order: int | None = None
        self._rows: RecombinedRows | None = None
        self._fair_bound = -math.inf
        self._postponed: list[SolutionReading] = []

    def steps(self) -> Iterator[Work]:
        """From the placements in `conditioning`, which must have been set."""
        while True:
            earlier = self.found.lower
            spent = self.budget.work
            yield from self._solve_order()
            self._order_work = self.budget.work - spent
            if self._wants_lagrangian and (self._is_numerical or self._obstacle(self.order + 1)):
                yield from self._by_lagrangian()
            if self.refusal or self._is_final(earlier):
                return
            if self._has_settled(earlier):
                self.note = f"order {self.order} hardly improved on the one before"
                return
            if reason := self._obstacle(self.order + 1):
                self.note = reason
                return
            self.order += 1

    def _solve_order(self) -> Iterator[Work]:
        for _ in range(MOST_RESCALINGS + 1):
            yield from self._solve_once()
            if self._is_over or not self._rescale():
                break
        for reading in self._postponed:
            if not self._is_over:
                self._read(reading, takes_bound=True)
        self._postponed = []

    def _solve_once(self) -> Iterator[Work]:
        lacked_interior = self.conditioning.lacks_interior
        yield (step := _Order(self, prune=True))
        if self.conditioning.lacks_interior != lacked_interior:
            yield (step := _Order(self, prune=True))
        self.refusal = step.refusal
        wants_atoms = self.options.certify and not self.options.exact and not self._is_over
        if wants_atoms and self.latest and self.latest.relaxation.is_pruned:
            # Pruning gives the bound, and the whole basis gives the atoms.
            yield _Order(self, prune=False)

    @cached_property
    def _lagrangian(self) -> Lagrangian | None:
        return Lagrangian.of(self.problem, self.options)

    @property
    def _wants_lagrangian(self) -> bool:
        """A caller who names the order, or wants no atoms, is asking about the relaxation."""
        options = self.options
        if self._is_over or self._seeks_bound_alone or not options.certify:
            return False
        return options.order is None and self._lagrangians_left > 0 and bool(self._lagrangian)

    def _by_lagrangian(self) -> Iterator[Work]:
        """Its minimum shows where the measures lie, a relaxation there gives better multipliers,
        and its minimum with those proves their bound on the whole of the sets."""
        if self._lagrangians_left == MOST_LAGRANGIANS:
            minima = yield from self._minimise_lagrangian(None)
            if not self._is_over and all(one.members for one in minima):
                yield from self._solve_around(minima)
        if not self._is_over and self.latest and self.latest.is_usable:
            yield from self._minimise_lagrangian(self.latest.multipliers)

    def _solve_around(self, minima: list[Bounds]) -> Iterator[Work]:
        """Solve this order in coordinates at the minimisers, and stay if that finds atoms."""
        earlier = self.conditioning.placements
        best = self.found.best
        self.conditioning.placements = [
            around(self.problem, k, old, one.members[0].point, one.lengths)
            for k, (old, one) in enumerate(zip(earlier, minima))
        ]
        if self.conditioning.placements != earlier:
            yield from self._solve_order()
        if self.found.best is best:
            self.conditioning.placements = earlier

    def _minimise_lagrangian(
        self, multipliers: Multipliers | None
    ) -> Generator[Work, None, list[Bounds]]:
        assert self._lagrangian
        self._lagrangians_left -= 1
        least = yield from self._lagrangian.minimised(multipliers)
        self.found.offer_bound(least.bound, self.order)
        if least.atoms:
            self.found.offer_atoms(least.atoms)
        return least.minima

    @property
    def _is_numerical(self) -> bool:
        """Whether the gap is too small, beside the objective's size, for the solver to see it."""
        if self.found.best is None or self.latest is None:
            return True
        relaxation = self.latest.relaxation
        moments = relaxation.moments(self.latest.solution.variables)
        gap = self.found.best.value - self.found.lower
        return bool(gap < NUMERICAL_GAP * relaxation.cost_size(moments))

    @property
    def _is_over(self) -> bool:
        return self._is_closed or self.refusal is not None or self.budget.exhausted

    @property
    def _is_closed(self) -> bool:
        if not self.options.certify:
            return self.relaxed is not None and self.relaxed.solution.status == "solved"
        if self.options.exact:
            # Far from the measure, a solver can end well short of the optimum, and not see it.
            is_doubtful = self.conditioning.off_centre and self.problem.program.rhs.any()
            return not (self._lacks_bound or is_doubtful)
        return self.found.is_closed

    @property
    def _lacks_bound(self) -> bool:
        """Whether nothing is proved, or far less than the solver found."""
        return self.found.lower == -math.inf or self.found.lower < self._fair_bound

    def _is_final(self, earlier: float) -> bool:
        if not self.options.certify:
            return True
        if not self.options.exact:
            return self._is_closed or not self.problem.sets
        # Without constraints on the variables, a higher order has nothing more to use.
        is_constrained = any(one.g or one.h for one in self.problem.sets)
        has_goal = self.problem.program.rhs.any()
        is_done = self.found.lower == math.inf or (
            self.found.dual is not None and (not has_goal or self.found.lower <= earlier)
        )
        return is_done or not is_constrained

    @property
    def _seeks_bound_alone(self) -> bool:
        """Whether no atoms are expected that would close the gap."""
        return self.options.exact or bool(self.extraction and self.extraction.is_overdetermined)

    def _has_settled(self, earlier: float) -> bool:
        options = self.options
        if options.exact or options.max_order is not None or not self._seeks_bound_alone:
            return False
        return math.isfinite(earlier) and self.found.lower - earlier <= SETTLED * abs(earlier)

    def _obstacle(self, order: int) -> str | None:
        options = self.options
        if reason := options.forbids(order):
            return reason
        if self.budget.exhausted:
            return self.budget.reason
        size = self.structures.size(order)
        if not size.fits(self.budget):
            return f"order {order} is too large for memory ({size.moments:,} moments)"
        is_dual = self._seeks_bound_alone
        seconds = DUAL_SECONDS if is_dual else SECONDS_WITHOUT_SPLITTING
        orders = DUAL_ORDERS if is_dual else EXTRA_ORDERS
        expected = size.seconds
        if is_dual:
            # Degenerate programs take far more than their size says, as the last order has shown.
            expected *= max(self._order_work / self.structures.size(order - 1).seconds, 1)
        if options.max_order is None and (order > self.first_order + orders or expected > seconds):
            return size.advice(order)
        return None

    def stated_relaxation(self, prune: bool) -> RelaxedProblem:
        """At the current order, in the current coordinates and units.

        With `prune`, it has only what the bound needs: no useless words, and no odd moments.
        """
        form = self.conditioning
        structures = self.structures.at(self.order, form.placements)
        tables = Tables()
        relaxation = RelaxedProblem(self.problem, structures, form.units, prune, tables)
        if form.units is None:
            form.units = stated_units(relaxation, self.options.exact)
        if prune:
            structures = self.structures.symmetric(relaxation, self.order)
        if form.units is not relaxation.units or structures != relaxation.unpruned:
            relaxation = RelaxedProblem(self.problem, structures, form.units, prune, tables)
        return relaxation

    def relaxation(self, prune: bool) -> RelaxedProblem:
        """The one to solve, whose rows may be recombined."""
        stated = self.stated_relaxation(prune)
        self._rows = recombined(stated, self.budget, self.options.exact)
        relaxation = self._rows.relaxation if self._rows else stated
        is_on_face = prune and self.conditioning.lacks_interior
        return relaxation.on_face(self.budget) if is_on_face else relaxation

    def record(
        self, relaxation: RelaxedProblem, solution: SDPSolution, takes_bound: bool = True
    ) -> None:
        reading = SolutionReading(self.found, self.order, relaxation, solution, self._rows)
        solved = reading.solved
        if not (takes_bound and self.options.certify):
            self._read(reading, takes_bound)
            return
        self.latest = solved
        self._show_latest(has_helped=False)
        conditioning = self.conditioning
        conditioning.locate(solved, self.options.exact and not relaxation.sdp.is_homogeneous)
        # Without an interior, or in units that are too small, rounding is slow and often in vain.
        if solved.has_run_away and conditioning.finds_face(solved):
            return
        may_wait = solved.has_run_away and not relaxation.sdp.is_homogeneous
        if may_wait and conditioning.would_stretch(solved, self.found.lower > -math.inf):
            self._postponed.append(reading)
            self._fair_bound = math.inf
            return
        self._read(reading, takes_bound)
        if self._lacks_bound and not solved.has_run_away:
            conditioning.finds_face(solved)

    def _read(self, reading: SolutionReading, takes_bound: bool) -> None:
        solved = reading.solved
        if takes_bound or solved.is_usable:
            self.latest = solved
        if takes_bound:
            fair = solved.value - POOR_BOUND * solved.size
            self._fair_bound = fair if solved.is_usable else -math.inf
        before = self.found.dual, self.found.best
        try:
            if self.options.certify:
                reading.read(takes_bound)
        finally:
            # The solver's own answer is kept even if the time runs out in the proof.
            self.extraction = reading.extraction or self.extraction
            self._show_latest(has_helped=before != (self.found.dual, self.found.best))

    def _show_latest(self, has_helped: bool) -> None:
        has_answer = self._solved_order == self.order
        if self.latest and (has_helped or not has_answer):
            self.relaxed = self.latest
            self._solved_order = self.order if self.latest.solution.status == "solved" else None

    def _rescale(self) -> bool:
        """Narrow measures are zoomed in on. Without a good bound, others get their true reach."""
        solved = self.latest
        if solved is None:
            return False
        may_zoom = [False] * len(self.problem.sets)
        extraction = self.extraction
        if extraction and extraction.relaxation is solved.relaxation and self._is_numerical:
            may_zoom = [reading.ranks[0] > 0 for reading in extraction.readings]
        has_bound = self.found.lower > -math.inf
        return self.conditioning.rescale(solved, may_zoom, self._lacks_bound, has_bound)

    @property
    def _is_flat(self) -> bool:
        if self.extraction is None:
            return False
        solution = self.extraction.solution
        return solution.central and solution.error < TRUSTED and self.extraction.is_flat

    def bounds(self) -> MomentBounds:
        relaxed = self.relaxed
        found = self.found.bounds(self.order - (self.refusal is not None))
        notes = [
            relaxed.solution.note if relaxed else "",
            self.budget.reason if self.budget.expired else self.note,
        ]
        return replace(
            found,
            relaxed=relaxed,
            solver_status=relaxed.status if relaxed else "time limit",
            estimate=relaxed.value if relaxed else math.nan,
            # Eigenvalues that decay fast can look flat, but only true atoms attain the bound.
            flat=self._is_flat and found.status == "optimal",
            ranks=tuple(one.ranks for one in self.extraction.readings) if self.extraction else (),
            note="; ".join(filter(None, notes)),
            was_certified=self.options.certify,
        )


class _Order(Step):
    """The search's current order. Without `prune`, it is solved for its atoms only."""

    may_be_far = True

    def __init__(self, search: MomentSearch, prune: bool) -> None:
        self.search = search
        self.prune = prune
        self.is_side_question = not prune
        if search.options.exact and search.options.certify:
            self.room = min(ROOM_SHARE * search.options.tol, MOST_ROOM)

    def relax(self) -> RelaxedProblem:
        return self.search.relaxation(self.prune)

    def record(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        self.search.record(relaxation, solution, takes_bound=self.prune)
