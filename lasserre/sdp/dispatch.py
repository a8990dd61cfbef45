"""The choice of solver, and the fallback when the native one fails."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from ..budget import Budget
from ..common import one_of
from .monitor import Monitor
from .native import loop, splitting
from .program import INACCURATE, SDP, SDPSolution

NAMES = ("auto", "native", "scs", "mosek", "qics", "cvxopt")
ACCURACY = 1e-11
# A failed solve is worth a second opinion on programs with at most this many moments.
FALLBACK_MOMENTS = 500
# From this many moments and variables on, a Cholesky factor costs many eigenvalue decompositions.
FIRST_ORDER_MOMENTS = 900
FIRST_ORDER_DIM = 4
# Past this many moments, the dense Schur matrix gives way to a first-order method.
SCHUR_MOMENTS = 12_000


@dataclass(frozen=True)
class Solver:
    """One call's choice of solver. With `verbose`, it prints its iterations."""

    name: str = "auto"
    budget: Budget = field(default_factory=Budget)
    verbose: bool = False

    def __post_init__(self) -> None:
        if one_of(self.name, "solver", NAMES) in ("mosek", "qics"):
            from .picos import require

            require(self.name)

    @property
    def is_native(self) -> bool:
        return self.name in ("auto", "native")

    @property
    def native(self) -> Solver:
        """The solver for side questions, where failure is an ordinary answer."""
        return replace(self, name="native")

    def __call__(
        self, program: SDP, monitor: Monitor | None = None, accuracy: float = ACCURACY
    ) -> SDPSolution:
        if not self.is_native:
            return self._external(program, self.name)
        is_large = program.width > FIRST_ORDER_MOMENTS and any(
            span.dim >= FIRST_ORDER_DIM for span in program.sampled
        )
        if monitor and is_large and splitting.applies(program):
            early = splitting.solve(program, accuracy, self.budget, monitor)
            if early.on_face or not self._can_factor(program):
                is_final = early.on_face or self.budget.deadline < math.inf
                return early if is_final else self._external(program, "scs")
        elif not (program.is_sparse or self._can_factor(program)):
            return self._external(program, "scs")
        solution = loop.solve(program, accuracy, self.budget, monitor or Monitor(), self.verbose)
        # CVXOPT cannot be stopped, so it is not started under a deadline.
        may_fall_back = self.name == "auto" and self.budget.deadline == math.inf
        failed = solution.status == "stalled" and solution.error > INACCURATE
        # With many rows, the native solver has already tried the QR steps that CVXOPT takes.
        may_fall_back &= len(program.rhs) <= loop.MANY_ROWS or program.smooth is not None
        if failed and may_fall_back and program.width <= FALLBACK_MOMENTS:
            second = self._external(program, "cvxopt")
            if second.status != "stalled":
                return replace(second, note="the native solver failed, and CVXOPT took over")
        return solution

    def _can_factor(self, program: SDP) -> bool:
        """Whether one dense interior-point step fits in the memory and the time that are left."""
        return (
            program.width <= SCHUR_MOMENTS
            and self.budget.holds(loop.dense_step_bytes(program.width))
            and self.budget.has_time_for(loop.dense_step_seconds(program.width))
        )

    def _external(self, program: SDP, name: str) -> SDPSolution:
        if name == "scs":
            from . import scs

            return scs.solve(program, self.budget, self.verbose)
        from . import picos

        return picos.solve(program, name, self.budget, self.verbose)
