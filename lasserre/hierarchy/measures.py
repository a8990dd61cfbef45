"""The search for the minimum of a general moment problem: order by order, each in good units."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..algebra.rationals import ZERO, rational
from ..budget import TooLarge
from ..certificates.duality import DualBound, Duality
from ..certificates.gate import Status
from ..certificates.measure_gate import Feasible, MeasureGate
from ..certificates.proof import Proof
from ..certificates.rounding import ExactDual
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..extraction.representation import Extraction
from ..problem.options import Options
from ..problem.problem import Problem
from ..reductions.rows import RecombinedRows, recombined
from ..relaxation.relaxation import Multipliers, RelaxedProblem, Tables, Units
from ..relaxation.units import measured_units, stated_units
from ..sdp.program import SDPSolution
from .attempt import TRUSTED
from .ladder import EXTRA_ORDERS
from .loop import Step, Work
from .moment_bounds import MomentBounds, SolvedRelaxation
from .moment_structures import MomentStructures
from .placement import Placement, stretched, zoomed

# Without `max_order`, no order is solved that takes longer than the first number. Where the answer
# is the dual alone, the second is that limit, and the third the most orders above the least.
CLIMB_SECONDS = 40.0
DUAL_SECONDS = 4.0
DUAL_ORDERS = 2
# Where no atoms are expected, the climb ends once the bound gains less than this share.
SETTLED = 1e-5
MOST_RESCALINGS = 6
# Measures are zoomed in on only if the gap is below this share of the objective's size.
NUMERICAL_GAP = 1e-6


class MomentSearch:
    """`original` is the user's problem, and `problem` the same with its rows recombined."""

    def __init__(
        self,
        problem: Problem,
        options: Options,
        may_recombine: bool = True,
        is_minimum: bool = False,
    ) -> None:
        self.structures = MomentStructures(problem, options, is_minimum)
        self.may_recombine = may_recombine
        self.original = self.problem = problem
        self.options = options
        self.budget = options.budget
        self.gate = MeasureGate(problem, options.tol)
        self.first_order = self.order = options.first_order(problem.least_order)
        self.placements: list[Placement] = []
        self.units: Units | None = None
        self.lower = -math.inf
        self.dual: DualBound | None = None
        self.best: Feasible | None = None
        self.relaxed: SolvedRelaxation | None = None
        self.extraction: Extraction | None = None
        self.flat = False
        self.note = ""
        self.refusal: TooLarge | None = None
        self._dual_order = self.first_order
        self._dual_units = Units.ones(problem)
        self._rows: RecombinedRows | None = None

    def place(self, placements: Sequence[Placement]) -> None:
        """Choose the coordinates of each measure."""
        self.placements = list(placements)

    def steps(self) -> Iterator[Work]:
        """From the placements that `place` was given."""
        while True:
            earlier = self.lower
            yield from self._solve_order()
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
            step = _Order(self, prune=True)
            yield step
            self.refusal = step.refusal
            if self._is_closed or self.refusal or self.budget.exhausted:
                return
            wants_atoms = self.options.certify and not self.options.exact
            if wants_atoms and self.relaxed and self.relaxed.relaxation.is_pruned:
                # Pruning gives the bound, and the whole basis gives the atoms.
                yield _Order(self, prune=False)
            if self._is_closed or not self._rescale():
                return

    @property
    def _is_closed(self) -> bool:
        if not self.options.certify:
            return self.relaxed is not None and self.relaxed.solution.status == "solved"
        if self.options.exact:
            return self.lower > -math.inf
        return self._status() in ("optimal", "infeasible")

    def _is_final(self, earlier: float) -> bool:
        if not self.options.certify:
            return True
        if not self.options.exact:
            return self._is_closed or not self.problem.sets
        # Without constraints on the variables, a higher order has nothing more to use.
        is_constrained = any(one.g or one.h for one in self.problem.sets)
        has_goal = self.problem.program.rhs.any()
        is_done = self.lower == math.inf or (
            self.dual is not None and (not has_goal or self.lower <= earlier)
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
        return math.isfinite(earlier) and self.lower - earlier <= SETTLED * abs(earlier)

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
        seconds = DUAL_SECONDS if is_dual else CLIMB_SECONDS
        orders = DUAL_ORDERS if is_dual else EXTRA_ORDERS
        if options.max_order is None and (
            order > self.first_order + orders or size.seconds > seconds
        ):
            return size.advice(order)
        return None

    def relaxation(self, prune: bool) -> RelaxedProblem:
        """At the current order, in the current coordinates and units.

        With `prune`, it has only what the bound needs: no useless words, and no odd moments.
        """
        structures = self.structures.at(self.order, self.placements)
        tables = Tables()
        relaxation = RelaxedProblem(self.original, structures, self.units, prune, tables)
        if self.units is None:
            self.units = stated_units(relaxation, self.options.exact)
        if prune:
            structures = self.structures.symmetric(relaxation, self.order)
        if self.units is not relaxation.units or structures != relaxation.unpruned:
            relaxation = RelaxedProblem(self.original, structures, self.units, prune, tables)
        self._rows = recombined(relaxation, self.budget) if self.may_recombine else None
        self.problem = self._rows.problem if self._rows else self.original
        if self._rows is None:
            return relaxation
        return RelaxedProblem(self.problem, structures, self.units, prune, tables)

    def record(
        self, relaxation: RelaxedProblem, solution: SDPSolution, takes_bound: bool = True
    ) -> None:
        value = math.nan
        if not solution.is_ray and solution.error < math.inf:
            value = relaxation.data.value(relaxation.moments(solution.variables)) + self._offset
        multipliers = self._restored(relaxation.multipliers(solution))
        relaxed = SolvedRelaxation(relaxation, solution, multipliers, value)
        if takes_bound or relaxed.is_usable:
            self.relaxed = relaxed
        self.note = solution.note or self.note
        if not self.options.certify:
            return
        if not relaxed.is_usable:
            if takes_bound:
                self._salvage(relaxation, solution)
            return
        if not self.options.exact:
            self.extraction = Extraction(relaxation, solution, self.budget)
        if takes_bound:
            self._take_bound(relaxation, solution)
        if self.extraction:
            self._take_atoms(self.extraction, value, takes_bound)

    def _take_bound(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        if not (self.problem.has_objective or self.options.exact):
            # The rows may have fixed the objective, whose value is then the offset.
            nothing = relaxation.multipliers(SDPSolution.empty(relaxation.sdp, "solved"))
            self._keep(DualBound(0.0, nothing, np.zeros(0), None))
            return
        duality = Duality(relaxation, self.options.solver, self.options.exact)
        self._keep(duality.bound(solution, self._room(relaxation, solution)))

    def _salvage(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        """An unfinished solution may show infeasibility. In boxes, any duals give some bound."""
        # Where the answer is the dual, that would only show that its objective has no limit.
        doubts = ("infeasible",) if self.options.exact else ("infeasible", "stalled", "inaccurate")
        if solution.status in doubts and not self.best:
            self._refute(relaxation, solution)
        is_boxed = all(one.box is not None for one in self.placements) and not self.problem.scalars
        has_iterate = not solution.is_ray and solution.error < math.inf
        if is_boxed and has_iterate and self.problem.has_objective and not self.options.exact:
            self._take_bound(relaxation, solution)

    def _take_atoms(self, extraction: Extraction, value: float, has_bound: bool) -> None:
        """`value` is the relaxation's, and `has_bound` says that the last duals came from it."""
        relaxation = extraction.relaxation
        solution = extraction.solution
        self.flat = solution.central and solution.error < TRUSTED and extraction.is_flat
        slacks = None
        if has_bound and self.dual and len(self.dual.slacks) == relaxation.width:
            slacks = self.dual.slacks
        for atoms in extraction.candidates(slacks):
            found = self.gate.admit(atoms)
            if found and (self.best is None or found.value < self.best.value):
                self.best = found
            if found and (self._is_closed or found.value <= value + self._allowed_gap / 2):
                break
        smooth = self.problem.program.smooth
        is_criterion = smooth is not None and smooth.block is not None
        if has_bound and is_criterion and self.best and not self._is_closed:
            self._bound_at_atoms(relaxation, self.best)

    def _bound_at_atoms(self, relaxation: RelaxedProblem, best: Feasible) -> None:
        """A criterion's tangent at polished atoms is more accurate than at the solver's moments."""
        smooth = self.original.program.smooth
        assert smooth is not None
        self._keep(
            Duality(relaxation, self.options.solver).bound_by_tangent(
                smooth.argument(best.variables), self._allowed_gap / 2
            )
        )

    def _room(self, relaxation: RelaxedProblem, solution: SDPSolution) -> float:
        """About half the gap that will count as closed."""
        if self.best:
            return self._allowed_gap / 2
        data = relaxation.data
        if data.smooth and data.smooth.block is not None:
            return self.options.tol / 2
        moments = relaxation.moments(solution.variables)
        size = 1e-2 * float(np.abs(data.cost).max(initial=0)) * relaxation.solution_size(moments)
        if not self.options.exact:
            terms = np.abs(relaxation.multipliers(solution).rows) @ np.abs(self.problem.program.rhs)
            size = min(size, max(float(terms), 1.0))
        return self.options.tol / 2 * max(abs(data.value(moments)), size)

    @property
    def _offset(self) -> float:
        return self._rows.offset if self._rows else 0.0

    def _restored(self, multipliers: Multipliers) -> Multipliers:
        return (
            self._rows.restore(multipliers)
            if self._rows and np.isfinite(multipliers.rows).all()
            else multipliers
        )

    def _keep(self, found: DualBound | None) -> None:
        if found is None:
            return
        value = found.value + self._offset
        multipliers = self._restored(found.multipliers)
        if self._rows:
            value -= self._rows.allowance(multipliers, self.original)
        # Exact multipliers of a higher order must be clearly better, to be worth their length.
        margin = 2 * self.options.tol * abs(value) if self.options.exact else 0.0
        if value > self.lower + margin:
            self.lower = value
            self._set_dual(found, multipliers)

    def _set_dual(self, found: DualBound, multipliers: Multipliers) -> None:
        exact = found.exact
        if exact and self._rows:
            exact = replace(exact, rows=self._rows.restore_rows(exact.rows))
        self.dual = replace(found, multipliers=multipliers, exact=exact)
        self._dual_order = self.order
        self._dual_units = self.units or self._dual_units

    def _refute(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        """Look for multipliers that give the zero objective a positive bound."""
        plain = RelaxedProblem(
            self.problem.without_objective(), relaxation.unpruned, relaxation.units
        )
        is_same = not relaxation.is_pruned and not plain.is_pruned
        found = Duality(plain, self.options.solver).ray(solution if is_same else None)
        if found is None:
            return
        multipliers = found.multipliers
        if self._rows:
            multipliers = self._rows.restore(multipliers, has_cost=False)
        if not self._rows or found.value > self._rows.allowance(multipliers, self.original):
            self.lower = math.inf
            self.dual = replace(found, multipliers=multipliers)

    def _rescale(self) -> bool:
        """Move to the coordinates and units that the last solution suggests, if those differ."""
        relaxed = self.relaxed
        if relaxed is None or relaxed.solution.status == "unbounded" or self.units is None:
            return False
        relaxation = relaxed.relaxation
        moments = relaxation.moments(relaxed.solution.variables)
        if not np.isfinite(moments).all() or relaxed.solution.status == "infeasible":
            return False
        moved = self._moved_placements(relaxation, moments)
        placements = [moved.get(one, one) for one in self.placements]
        units = measured_units(relaxation, moments)
        if units is self.units and all(new is old for new, old in zip(placements, self.placements)):
            return False
        self.units = units
        self.place(placements)
        return True

    def _moved_placements(
        self, relaxation: RelaxedProblem, moments: Array
    ) -> dict[Placement, Placement]:
        """Narrow measures are zoomed in on. If no bound came, others are given their true reach."""
        size = np.abs(relaxation.data.cost).max(initial=0) * relaxation.solution_size(moments)
        is_numerical = not self.best or self.best.value - self.lower < NUMERICAL_GAP * size
        is_read = self.extraction is not None and self.extraction.relaxation is relaxation
        moved = {}
        for k, placement in enumerate(self.placements):
            span = relaxation.span(k)
            measure = RelaxedMeasure(relaxation.spaces[k], moments[span], relaxation.known[span])
            is_alone = self.placements.count(placement) == 1
            if self.extraction and is_read and is_numerical and is_alone:
                has_mass = self.extraction.readings[k].ranks[0]
                moved[placement] = zoomed(placement, measure) if has_mass else placement
            if self.lower == -math.inf and moved.get(placement, placement) is placement:
                moved[placement] = stretched(placement, measure, relaxation.known[span])
        return moved

    @property
    def _multipliers(self) -> Multipliers | None:
        return self.dual.multipliers if self.dual else None

    @property
    def _allowed_gap(self) -> float:
        assert self.best is not None
        return self.options.tol * self.gate.scale(self.best, self._multipliers)

    def _status(self) -> Status:
        return self.gate.status(self.best, self.lower, self._multipliers)

    def bounds(self) -> MomentBounds:
        relaxed = self.relaxed
        dual = self.dual
        multipliers = self._multipliers
        status = self._status()
        lower = -math.inf if status == "unknown" else self.lower
        if self.best and math.isfinite(lower):
            lower = self.gate.bound_at(lower, self.best, multipliers)
        found = MomentBounds(
            status,
            lower,
            self.best,
            multipliers,
            relaxed,
            relaxed.solution.status if relaxed else "time limit",
            relaxed.value if relaxed else math.nan,
            self.order - (self.refusal is not None),
            self.flat,
            tuple(one.ranks for one in self.extraction.readings) if self.extraction else (),
            self.budget.reason if self.budget.expired else self.note,
            was_certified=self.options.certify,
        )
        if self.options.exact and dual and dual.exact and math.isfinite(lower):
            return self._with_proofs(found, dual.exact)
        return found

    def _with_proofs(self, found: MomentBounds, exact: ExactDual) -> MomentBounds:
        slacks = self.original.slack_polynomials(exact.rows)
        proofs = [
            Proof(
                tuple(basic_set.narrowings),
                exact.certificates[k].in_user_variables(slack, ZERO, 1 / rational(unit)),
            )
            for k, (basic_set, slack, unit) in enumerate(
                zip(self.original.sets, slacks, self._dual_units.masses)
            )
        ]
        return replace(
            found,
            order=self._dual_order,
            rows=exact.rows,
            proofs=tuple(proofs),
            claims=tuple((slack, ZERO) for slack in slacks),
        )


class _Order(Step):
    """The search's current order. Without `prune`, it is solved for its atoms only."""

    may_be_far = True

    def __init__(self, search: MomentSearch, prune: bool) -> None:
        self.search = search
        self.prune = prune
        self.is_side_question = not prune

    def relax(self) -> RelaxedProblem:
        return self.search.relaxation(self.prune)

    def record(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        self.search.record(relaxation, solution, takes_bound=self.prune)
