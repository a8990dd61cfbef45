"""What one solved relaxation of a moment problem shows: a bound or infeasibility, and atoms."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..certificates.duality import ROUGHEST, DualBound, Duality
from ..extraction.representation import Extraction
from ..reductions.rows import RecombinedRows
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.program import SDPSolution
from .moment_bounds import SolvedRelaxation
from .moment_record import MomentRecord

# Atoms that merely satisfy the rows of a density would be mistaken for its solution. So there they
# count only if they miss the relaxation's value by less than this share of the objective's size.
NEAR_VALUE = 1e-4


class SolutionReading:
    """It offers what it finds to `record`. If the rows were recombined, `rows` is the way back."""

    def __init__(
        self,
        record: MomentRecord,
        order: int,
        relaxation: RelaxedProblem,
        solution: SDPSolution,
        rows: RecombinedRows | None,
    ) -> None:
        self.record = record
        self.options = record.options
        self.order = order
        self.relaxation = relaxation
        self.solution = solution
        self.rows = rows
        self.extraction: Extraction | None = None
        value = math.nan
        if solution.has_iterate:
            value = relaxation.data.value(relaxation.moments(solution.variables))
        multipliers = relaxation.multipliers(solution)
        if rows:
            value += rows.offset
            multipliers = rows.restore(multipliers)
        self.solved = SolvedRelaxation(relaxation, solution, multipliers, value)

    def read(self, takes_bound: bool) -> None:
        if not self.solved.is_usable:
            if takes_bound:
                self._salvage()
            return
        if not self.options.exact:
            self.extraction = Extraction(self.relaxation, self.solution, self.options.budget)
        if takes_bound:
            self._take_bound()
        if self.extraction:
            self._take_atoms(self.extraction, takes_bound)
        if self.extraction and takes_bound:
            self._take_bound_at_atoms()

    def _offer(self, found: DualBound | None) -> None:
        if found and self.rows:
            found = self.rows.restore_bound(found)
        self.record.offer_bound(found, self.order, self.relaxation.units)

    def _take_bound(self) -> None:
        relaxation = self.relaxation
        if relaxation.problem.has_objective or self.options.exact:
            duality = Duality(relaxation, self.options.solver, self.options.exact)
            self._offer(duality.bound(self.solution, self._room()))
        else:
            # The rows may have fixed the objective, whose value is then the offset.
            nothing = relaxation.multipliers(SDPSolution.empty(relaxation.sdp, "solved"))
            self._offer(DualBound(0.0, nothing))

    def _room(self) -> float:
        """About half the gap that will count as closed."""
        relaxation = self.relaxation
        data = relaxation.data
        if self.record.best:
            return self.record.allowed_gap / 2
        if data.has_criterion:
            return self.options.tol / 2
        moments = relaxation.moments(self.solution.variables)
        size = 1e-2 * relaxation.cost_size(moments)
        if not self.options.exact:
            rows = relaxation.multipliers(self.solution).rows
            terms = float(np.abs(rows) @ np.abs(relaxation.problem.program.rhs))
            size = min(size, max(terms, 1.0))
        return self.options.tol / 2 * max(abs(data.value(moments)), size)

    def _salvage(self) -> None:
        """An unfinished solution may show infeasibility. In boxes, any duals give some bound,
        and elsewhere a rough value shows where strictly feasible duals may lie."""
        problem = self.record.problem
        # Where the answer is the dual, that would only show that its objective has no limit.
        doubts = ("infeasible",) if self.options.exact else ("infeasible", "stalled", "inaccurate")
        if self.solution.status in doubts and not self.record.best:
            self._refute()
        can_charge = self.relaxation.is_boxed and not problem.scalars and not self.options.exact
        may_bound = (can_charge and problem.has_objective) or self.solution.error <= ROUGHEST
        if may_bound and self.solution.has_iterate and self.record.lower < math.inf:
            self._take_bound()

    def _refute(self) -> None:
        """Look for multipliers that give the zero objective a positive bound."""
        relaxation = self.relaxation
        plain = RelaxedProblem(
            relaxation.problem.without_objective(), relaxation.unpruned, relaxation.units
        )
        is_same = not relaxation.is_pruned and not plain.is_pruned
        found = Duality(plain, self.options.solver).ray(self.solution if is_same else None)
        if found and self.rows:
            found = self.rows.restore_bound(found, has_cost=False)
        if found and found.value > 0:
            self.record.offer_bound(replace(found, value=math.inf), self.order)

    def _take_atoms(self, extraction: Extraction, has_bound: bool) -> None:
        """`has_bound` says that the last duals came from this relaxation."""
        record = self.record
        value = self.solved.value
        slacks = record.dual.slacks if has_bound and record.dual else None
        is_own = slacks is not None and len(slacks) == self.relaxation.width
        ceiling = math.inf
        if extraction.is_overdetermined:
            ceiling = value + NEAR_VALUE * self.solved.size
        for atoms in extraction.candidates(slacks if is_own else None):
            found = record.offer_atoms(atoms, ceiling)
            if found and (record.is_closed or found.value <= value + record.allowed_gap / 2):
                break

    def _take_bound_at_atoms(self) -> None:
        """A criterion's tangent at polished atoms is more accurate than at the solver's moments."""
        record = self.record
        program = record.problem.program
        if program.smooth and program.has_criterion and record.best and not record.is_closed:
            argument = program.smooth.argument(record.best.variables)
            duality = Duality(self.relaxation, self.options.solver)
            self._offer(duality.bound_by_tangent(argument, record.allowed_gap / 2))
