"""The result of `minimize` and `maximize`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq_poly

from ..algebra.parsing import to_rational
from ..algebra.rationals import round_down, to_float
from ..certificates.curves import Curve
from ..certificates.gate import Status
from ..common import Array, Summary
from ..hierarchy.verdict import Bounds
from ..sets.basic import BasicSet
from ..sets.domain import Domain
from ..sets.lifting.lift import Lift
from .certificate import Certificate, Evidence
from .display import plot_points, points_frame
from .lifted_certificate import LiftedCertificate
from .original import Original


@dataclass(frozen=True, repr=False, eq=False)
class Result(Summary):
    """Bounds on an optimum, the best points, and the certificate.

    Attributes:
        status: "optimal", "bound", "infeasible", "unbounded" or "unknown".
        value: The objective at `points`; infinite if there are none.
        lower_bound: At most the optimum. For a minimum, `certificate` proves it.
        upper_bound: At least the optimum. For a maximum, `certificate` proves it.
        points: The best feasible points found, `(k, d)`, in the domain's variable order.
            They are complex if a variable is.
        flat: Numerical evidence that `points` holds every optimiser.
        order: The last order of the hierarchy that was solved.
        ranks: The ranks of the moment matrices M_0, M_1, ... at its solution.
        scale: The size of the objective that `tol` is relative to.
        relaxation_value: The solver's own bound, which is not proved.
        curve: If unbounded, the coordinates of a curve in `t`, feasible for all large `t`.
    """

    status: Status
    value: float
    lower_bound: float
    upper_bound: float
    points: Array
    flat: bool
    order: int
    ranks: tuple[int, ...]
    certificate: Certificate | None
    message: str
    scale: float
    relaxation_value: float
    curve: tuple[sp.Expr, ...] | None
    domain: Domain
    objective: sp.Expr | None

    @classmethod
    def of(
        cls,
        found: Bounds,
        domain: Domain,
        objective: sp.Expr | None,
        sign: int,
        evidence: Evidence | None,
        lift: Lift | None = None,
    ) -> Result:
        """From the minimum of `sign * objective`. The evidence and the curve are about the lift."""
        best = math.inf if found.upper is None else to_float(found.upper)
        proved = -math.inf if found.lower is None else round_down(found.lower)
        if found.status in ("infeasible", "unbounded"):
            best = proved = math.inf if found.status == "infeasible" else -math.inf
        certificate: Certificate | None = None
        if found.proofs and evidence and lift and not lift.is_plain:
            lifted = domain if lift.is_trivial else Domain.of(lift.pieces)
            original = Original(domain.variables, domain.clauses, objective, (), lift.termwise)
            claim = (lifted, sign * proved, sign < 0, None, evidence)
            certificate = LiftedCertificate(*claim, original=original, is_rounded=lift.is_rounded)
        elif found.proofs and evidence:
            certificate = Certificate(domain, sign * proved, sign < 0, objective, evidence)
        points = np.reshape([member.point for member in found.members], (-1, domain.dim))
        keys = np.round(points / np.where(found.lengths, found.lengths, 1.0), 6)
        curve = _in_sympy(found.curve) if found.curve else None
        lower, upper = (sign * proved + 0.0, sign * best + 0.0)[::sign]
        return cls(
            status=found.status,
            value=sign * best + 0.0,
            lower_bound=lower,
            upper_bound=upper,
            points=points[np.lexsort(keys.T[::-1])],
            flat=found.is_complete,
            order=found.order,
            ranks=found.ranks,
            certificate=certificate,
            message=_message(
                found, lift.pieces if lift else [one.polynomial for one in domain.clauses]
            ),
            scale=to_float(found.scale),
            relaxation_value=sign * found.estimate,
            curve=lift.in_user_variables(curve) if lift and curve else curve,
            domain=domain,
            objective=objective,
        )

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return self.domain.variables

    def to_frame(self) -> Any:
        """The points as a pandas DataFrame, with a column for each variable."""
        return points_frame(self.points, self.variables)

    def plot(self, ax: Any = None) -> Any:
        """Draw the objective on the domain, with the points. Returns the matplotlib axes."""
        return plot_points(self.domain, self.points, ax, objective=self.objective)

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self.value,
            "bounds": f"[{self.lower_bound:.10g}, {self.upper_bound:.10g}]",
            "points": self.points,
            "order": self.order,
            "message": self.message,
        }


def _in_sympy(curve: Curve) -> tuple[sp.Expr, ...]:
    return tuple(_in_t(above) / _in_t(below) for above, below in curve.coordinates)


def _in_t(p: fmpq_poly) -> sp.Expr:
    return sp.Add(*(to_rational(c) * sp.Symbol("t") ** k for k, c in enumerate(p.coeffs())))


def _message(found: Bounds, pieces: Sequence[BasicSet]) -> str:
    note = f" ({found.note})" if found.note else ""
    missing = "" if found.members else " No feasible point was found."
    if found.status == "optimal" and found.is_complete:
        return "The bounds meet, and the moment matrix is flat, so it shows no other optimum."
    if found.status == "optimal":
        return (
            f"The bounds meet. The moment matrix is not flat, so other points may be optimal{note}."
        )
    if found.status == "infeasible":
        return "The certificate shows that the domain is empty."
    if found.status == "unbounded":
        return "The objective is unbounded along `curve`, which is feasible for all large t."
    if found.status == "bound":
        return f"The bounds are valid but have not met{note}.{missing}"
    advice = " On an unbounded domain there may be none: intersect it with a box or a ball."
    is_bounded = all(piece.box.bounded for piece in pieces)
    return f"No sum-of-squares bound was proved{note}.{missing}{'' if is_bounded else advice}"
