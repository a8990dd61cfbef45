"""The real solutions of a system of equations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

from ..algebra.parsing import as_expression, entries, is_matrix
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_floats
from ..algebra.solving import real_points
from ..budget import Budget, OutOfTime
from ..common import Array, Summary, one_thread
from ..sets.basic import IRRATIONAL_SLACK
from ..sets.domain import Domain
from ..sets.lifting.lift import MOST_IMAGES, Lift
from .display import plot_points, points_frame
from .domains import as_domain
from .optimize import minimize


@dataclass(frozen=True, repr=False, eq=False)
class RealSolutions(Summary):
    """Solutions of some equations.

    Attributes:
        points: The solutions, `(k, d)`, each once whatever its multiplicity.
        complete: It is proved that there is no other.
        domain: The equations, with the domain that was searched.
    """

    points: Array
    complete: bool
    message: str
    domain: Domain

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return self.domain.variables

    def to_frame(self) -> Any:
        """The points as a pandas DataFrame, with a column for each variable."""
        return points_frame(self.points, self.variables)

    def plot(self, ax: Any = None) -> Any:
        """Draw the points, in two variables with the equations' curves. Returns the axes."""
        return plot_points(self.domain, self.points, ax)

    def _summary(self) -> dict[str, Any]:
        return {
            "variables": ", ".join(map(str, self.variables)),
            "points": self.points,
            "complete": self.complete,
            "message": self.message,
        }


@one_thread()
def real_solutions(
    equations: Any, domain: Domain | None = None, *, time_limit: float | None = None
) -> RealSolutions:
    """The real solutions of some equations, everywhere or in a domain.

    If there are finitely many complex solutions, the real ones are isolated in exact arithmetic.
    Otherwise the hierarchy looks for some, and the list is complete only if it proves it empty.

    Args:
        equations: Expressions that are to vanish, or sympy relations, as in a `Domain`.
        domain: Where to look. Its variables come first, and the others follow by name.
        time_limit: Seconds after which the solutions so far come back.

    >>> x, y = sp.symbols("x y")
    >>> found = real_solutions([x**2 + y**2 - 25, x * y - 12], [x >= 0])
    >>> found.points.tolist(), found.complete
    ([[3.0, 4.0], [4.0, 3.0]], True)
    """
    budget = Budget.of(time_limit)
    system = Domain(_as_relations(equations))
    system = as_domain(system if domain is None else as_domain(domain, *system.variables) & system)
    try:
        points = _isolated_solutions(system.lift, budget)
    except OutOfTime:
        points = None
    if points is None:
        left = None if time_limit is None else max(budget.seconds_left, 0)
        found = minimize(0, system, time_limit=left)
        if found.status == "infeasible":
            return RealSolutions(
                found.points, True, "A certificate shows that there are none.", system
            )
        message = (
            "There may be others: the equations have infinitely many complex solutions, or too "
            "many to isolate exactly, so these were found by the hierarchy."
        )
        return RealSolutions(found.points, False, message, system)
    if any(piece.rounded for piece in system.lift.pieces):
        message = "These solve the equations with their irrational numbers rounded to 40 digits."
        return RealSolutions(points, False, message, system)
    if system.lift.has_arcs and len(points) >= MOST_IMAGES:
        return RealSolutions(points, False, "Further turns of the angles may be left out.", system)
    return RealSolutions(points, True, "Exact arithmetic shows that there are no others.", system)


def _as_relations(equations: Any) -> list[Boolean]:
    if is_matrix(equations):
        equations = entries(equations)
    is_one = isinstance(equations, str) or not (
        isinstance(equations, Iterable) or is_matrix(equations)
    )
    relations = []
    for number, item in enumerate([equations] if is_one else equations, 1):
        if is_matrix(item):
            relations += _as_relations(item)
        elif isinstance(item, bool | Boolean) and not isinstance(item, sp.Expr):
            relations.append(item)
        else:
            relations.append(sp.Eq(as_expression(item, f"equation {number}"), 0, evaluate=False))
    return relations


def _isolated_solutions(lift: Lift, budget: Budget) -> Array | None:
    found: list[Array] = [np.zeros((0, len(lift.variables)))]
    for k, piece in enumerate(lift.pieces):
        solutions = [] if piece.is_plainly_empty else real_points(piece.h, piece.dim, budget)
        if solutions is None:
            return None
        slack = IRRATIONAL_SLACK if piece.rounded else 0
        for solution in solutions:
            budget.check()
            if any(solution.value(g) < -slack * g.height for g in piece.g):
                continue
            if all(map(solution.value, lift.poles(k))):
                exact = [solution.value(Polynomial.variable(j)) for j in range(piece.dim)]
                found.append(lift.backward(to_floats(np.array(exact, dtype=object)), k))
    # A solution in two pieces of a union is rounded to the same floats in both.
    return np.unique(np.vstack(found) + 0.0, axis=0)
