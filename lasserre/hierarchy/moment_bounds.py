"""What a search finds out about a moment problem: the solver's answer, and what is proved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.system import System
from ..certificates.gate import Status
from ..certificates.measure_gate import Feasible
from ..certificates.proof import Proof
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..problem.problem import Integrals
from ..relaxation.relaxation import MissingMoment, Multipliers, RelaxedProblem
from ..sdp.program import INACCURATE, TRUSTED, SDPSolution, SolverStatus

# Moments are far out if they are this many times the masses.
RUN_AWAY = 1e4


@dataclass(frozen=True, eq=False)
class SolvedRelaxation:
    """A solver's own answer, which is not proved.

    If the relaxation is that of one set alone, `alone` holds that set's number and its mass.
    """

    relaxation: RelaxedProblem
    solution: SDPSolution
    multipliers: Multipliers
    value: float
    alone: tuple[int, float] | None = None

    def integrate(self, integrals: Integrals) -> Array:
        """`MissingMoment` if the relaxation lacks one of the moments."""
        mass = 1.0
        if self.alone:
            index, mass = self.alone
            integrals = replace(
                integrals, signs={0: integrals.signs[index]} if index in integrals.signs else {}
            )
        rows = self.relaxation.integrate(integrals)
        if not self.relaxation.known[rows.indices].all():
            raise MissingMoment("a moment was pruned")
        return mass * (rows @ self.relaxation.moments(self.solution.variables))

    @property
    def scalars(self) -> Array:
        relaxation = self.relaxation
        return (
            relaxation.moments(self.solution.variables)[relaxation.starts[-1] :]
            * relaxation.units.scalars
        )

    @property
    def size(self) -> float:
        """That of the objective, or of its largest term."""
        moments = self.relaxation.moments(self.solution.variables)
        return max(abs(self.value), self.relaxation.cost_size(moments))

    @cached_property
    def accuracy(self) -> float:
        """The solver's own error, or the relative gap between its two values if that is larger.

        Small residuals leave a large gap where they meet large moments or multipliers.
        """
        program = self.relaxation.sdp
        solution = self.solution
        if program.smooth or not solution.has_iterate:
            return solution.error
        primal = program.value(solution.variables)
        gap = abs(primal - program.dual_value(solution))
        size = self.relaxation.cost_size(self.relaxation.moments(solution.variables))
        return max(solution.error, gap / (max(abs(primal), size) or 1.0))

    @property
    def status(self) -> SolverStatus:
        status = self.solution.status
        return "inaccurate" if status == "solved" and self.accuracy > TRUSTED else status

    @cached_property
    def measures(self) -> list[RelaxedMeasure]:
        """There are none if the solver gave a ray, or numbers that are not finite."""
        relaxation = self.relaxation
        moments = relaxation.moments(self.solution.variables)
        if self.solution.is_ray or not np.isfinite(moments).all():
            return []
        spans = map(relaxation.span, range(len(relaxation.spaces)))
        return [
            RelaxedMeasure(space, moments[span], relaxation.known[span])
            for space, span in zip(relaxation.spaces, spans)
        ]

    @property
    def has_run_away(self) -> bool:
        """Whether the moments went along a ray, as they do if the dual has no interior."""
        relaxation = self.relaxation
        moments = relaxation.moments(self.solution.variables)
        # Without constants, the moments are zero if the duals are inside their cones.
        usual = (
            0 if relaxation.sdp.is_homogeneous else RUN_AWAY * moments[relaxation.starts[:-1]].sum()
        )
        return bool(np.abs(moments[: relaxation.starts[-1]]).max(initial=0) > usual)

    @property
    def is_usable(self) -> bool:
        return not self.solution.is_ray and self.solution.error < INACCURATE


@dataclass(frozen=True, eq=False)
class MomentBounds:
    """What is proved about a moment problem, as the gate judged it.

    Attributes:
        best: The best atomic measures that were admitted.
        multipliers: Those behind the bound, or behind the proof of infeasibility.
        rows: With the option `exact`, the rational multipliers of the rows,
        proofs: and for each measure the proof that its slack polynomial is nonnegative.
        claims: Each proof's target and floor, whose difference is that polynomial.
    """

    status: Status
    lower: float = -math.inf
    best: Feasible | None = None
    multipliers: Multipliers | None = None
    relaxed: SolvedRelaxation | None = None
    solver_status: SolverStatus = "time limit"
    estimate: float = math.nan
    order: int = 0
    flat: bool = False
    ranks: tuple[tuple[int, ...], ...] = ()
    note: str = ""
    rows: Sequence[fmpq] | None = None
    proofs: tuple[Proof, ...] = ()
    claims: tuple[tuple[Polynomial, fmpq], ...] = ()
    was_certified: bool = True

    @property
    def upper(self) -> float:
        return self.best.value if self.best else math.inf

    @property
    def accuracy(self) -> float:
        """It is zero if the answer needed no relaxation."""
        if self.relaxed:
            return self.relaxed.accuracy
        return 0.0 if self.best or self.rows else math.inf

    def solved(self) -> SolvedRelaxation:
        relaxed = self.relaxed
        if relaxed is None or not relaxed.solution.has_iterate:
            raise ValueError("the relaxation has no solution to read: see its `status`")
        return relaxed

    def integrate(self, integrals: Integrals) -> Array:
        """At the relaxed moments. `MissingMoment` if the relaxation lacks one of them."""
        best = self.best
        try:
            if self.relaxed is not None or best is None:
                return self.solved().integrate(integrals)
        except MissingMoment:
            if best is None or self.status != "optimal":
                raise
        # Optimal atoms have the moments of a solution of every relaxation that is tight.
        total = np.zeros(len(integrals))
        for k, sign in integrals.signs.items():
            system = System(integrals.exact, best.atoms.points[k].shape[1], exact=True)
            total += sign * best.atoms.weights[k] @ system.values(best.atoms.points[k])
        return total
