"""The result of `minimize` and `maximize`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ..common import Array, Summary
from ..domains.domain import Domain
from ..hierarchy.outcome import Outcome, Status
from ..polynomials.exact import to_float
from ..polynomials.parsing import to_sympy
from .certificate import Certificate, round_down
from .display import plot_points, points_frame


@dataclass(frozen=True, repr=False, eq=False)
class Result(Summary):
    """Bounds on an optimum, the best points, and the certificate.

    Attributes:
        status: "optimal", "bound", "infeasible", "unbounded" or "unknown".
        value: The objective at `points`; infinite if there are none.
        lower_bound: At most the optimum. For a minimum, `certificate` proves it.
        upper_bound: At least the optimum. For a maximum, `certificate` proves it.
        points: The best feasible points found, `(k, d)`, in the domain's variable order.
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
        cls, outcome: Outcome, domain: Domain, objective: sp.Expr | None, sign: int, **evidence: Any
    ) -> Result:
        """From the minimum of `sign * objective`. `evidence` goes to the certificate."""
        status = outcome.status
        best = math.inf if outcome.upper is None else to_float(outcome.upper)
        proved = -math.inf if outcome.lower is None else min(round_down(outcome.lower), best)
        if status in ("infeasible", "unbounded"):
            best = proved = math.inf if outcome.empty else -math.inf
        certificate = None
        if outcome.witnesses:
            stated = evidence.pop("numerator", objective)
            certificate = Certificate(
                domain, sign * proved, sign < 0, stated, outcome.witnesses, **evidence
            )
        t = [sp.Symbol("t")]
        curve = outcome.curve and tuple(to_sympy(n, t) / to_sympy(d, t) for n, d in outcome.curve)
        keys = np.round(outcome.points / outcome.unit, 6)
        lower, upper = sorted([sign * proved + 0.0, sign * best + 0.0])
        return cls(
            status=status,
            value=sign * best + 0.0,
            lower_bound=lower,
            upper_bound=upper,
            points=outcome.points[np.lexsort(keys.T[::-1])] + 0.0,
            flat=status == "optimal" and outcome.complete,
            order=outcome.order,
            ranks=outcome.ranks,
            certificate=certificate,
            message=_message(outcome),
            scale=to_float(outcome.scale),
            relaxation_value=sign * outcome.estimate,
            curve=curve or None,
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


def _message(outcome: Outcome) -> str:
    note = f" ({outcome.note})" if outcome.note else ""
    if outcome.status == "optimal":
        if outcome.complete:
            return "The bounds meet, and the moment matrix is flat: no other point is optimal."
        return (
            f"The bounds meet. The moment matrix is not flat, so other points may be optimal{note}."
        )
    found = "" if outcome.values else " No feasible point was found."
    return {
        "infeasible": "The certificate shows that the domain is empty.",
        "unbounded": "The objective is unbounded along `curve`, which is feasible for all large t.",
        "bound": f"The bounds are valid but have not met{note}.{found}",
        "unknown": (
            f"No sum-of-squares bound could be proved at order {outcome.order}{note}.{found} "
            "On an unbounded domain there may be none: intersect it with a box or a ball."
        ),
    }[outcome.status]
