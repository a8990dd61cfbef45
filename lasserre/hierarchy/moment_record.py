"""The best bound and the best atoms that the search of a moment problem has found so far."""

from __future__ import annotations

import math
from dataclasses import replace

from ..algebra.rationals import ZERO, rational
from ..certificates.duality import DualBound
from ..certificates.gate import Status
from ..certificates.measure_gate import Feasible, MeasureGate
from ..certificates.proof import Proof
from ..problem.options import Options
from ..problem.problem import AtomicSolution, Problem
from ..relaxation.relaxation import Multipliers, Units
from .moment_bounds import MomentBounds


class MomentRecord:
    """Everything here is in terms of the user's own problem."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem = problem
        self.options = options
        self.gate = MeasureGate(problem, options.tol)
        self.dual: DualBound | None = None
        self.best: Feasible | None = None
        self._order = 0
        self._units = Units.ones(problem)

    @property
    def lower(self) -> float:
        """It is infinite if the problem is proved infeasible."""
        return self.dual.value if self.dual else -math.inf

    def offer_atoms(self, atoms: AtomicSolution, ceiling: float = math.inf) -> Feasible | None:
        """None unless the gate admits them, with a value of at most `ceiling`."""
        found = self.gate.admit(atoms)
        if found is None or found.value > ceiling:
            return None
        if self.best is None or found.value < self.best.value:
            self.best = found
        return found

    def offer_bound(self, found: DualBound | None, order: int, units: Units | None = None) -> None:
        """Exact multipliers need the order and the units of the relaxation behind them."""
        if found is None:
            return
        # Exact multipliers of a higher order must be clearly better, to be worth their length.
        is_long = self.options.exact and math.isfinite(found.value)
        if found.value > self.lower + (2 * self.options.tol * abs(found.value) if is_long else 0):
            self.dual = found
            self._order = order
            self._units = units or self._units

    @property
    def _multipliers(self) -> Multipliers | None:
        return self.dual.multipliers if self.dual else None

    @property
    def allowed_gap(self) -> float:
        assert self.best is not None
        return self.options.tol * self.gate.scale(self.best, self._multipliers)

    @property
    def status(self) -> Status:
        return self.gate.status(self.best, self.lower, self._multipliers)

    @property
    def is_closed(self) -> bool:
        return self.status in ("optimal", "infeasible")

    def bounds(self, order: int) -> MomentBounds:
        status = self.status
        lower = -math.inf if status == "unknown" else self.lower
        if self.best and math.isfinite(lower):
            lower = self.gate.bound_at(lower, self.best, self._multipliers)
        found = MomentBounds(status, lower, self.best, self._multipliers, order=order)
        exact = self.dual.exact if self.dual else None
        if not (self.options.exact and exact and math.isfinite(lower)):
            return found
        slacks = self.problem.slack_polynomials(exact.rows)
        parts = zip(self.problem.sets, slacks, self._units.masses)
        proofs = [
            Proof(
                tuple(basic_set.narrowings),
                exact.certificates[k].in_user_variables(slack, ZERO, 1 / rational(unit)),
            )
            for k, (basic_set, slack, unit) in enumerate(parts)
        ]
        claims = tuple((slack, ZERO) for slack in slacks)
        return replace(
            found, order=self._order, rows=exact.rows, proofs=tuple(proofs), claims=claims
        )
