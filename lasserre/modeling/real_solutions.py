"""The real solutions of a system of equations."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

from ..algebra.parsing import as_expression, entries, is_matrix
from ..budget import Budget
from ..common import Array, Summary, one_thread
from ..local.isolation import piece_solutions
from ..sets.domain import Domain
from ..sets.lifting.definitions import IrrationalNumber
from ..sets.lifting.lift import Lift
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

    Finitely many are isolated in exact arithmetic, or by a certified homotopy. Where the
    complex ones are infinitely many, critical points meet each connected set of real ones. If
    those fail too, the hierarchy looks for some, and the list is complete only if proved empty.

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
    lift = _with_exact_radicals(system)
    parts = [piece_solutions(piece, lift.poles(k), budget) for k, piece in enumerate(lift.pieces)]
    if any(part is None for part in parts):
        return _by_the_hierarchy(system, budget)
    found = []
    for k, part in enumerate(parts):
        assert part is not None
        for point in part.points:
            # The pieces of a union may share a solution.
            if lift.has_arcs or not any(one.has(point, part.error) for one in parts[:k] if one):
                found.append(lift.backward(point, k))
    points = np.unique(np.vstack([np.zeros((0, system.dim)), *found]) + 0.0, axis=0)
    if lift.is_rounded:
        doubt = "These solve the equations with their irrational numbers rounded to 40 digits."
    elif not all(part and part.is_complete for part in parts):
        doubt = "Each of these is proved to be a solution, but not that there is no other."
    elif not lift.lists_all_turns(max(map(len, found), default=0)):
        doubt = "Further turns of the angles are left out."
    else:
        return RealSolutions(points, True, "It is proved that there are no others.", system)
    return RealSolutions(points, False, doubt, system)


def _with_exact_radicals(system: Domain) -> Lift:
    """Numbers such as sqrt(2) become variables with equations, unless others need rounding too."""
    if system.lift.is_rounded:
        exact = Lift(system.variables, system.clauses, factors=False, constants=True)
        terms = exact.parser.definitions.values()
        if all(term.is_radical for term in terms if isinstance(term, IrrationalNumber)):
            return exact
    return system.lift


def _by_the_hierarchy(system: Domain, budget: Budget) -> RealSolutions:
    left = None if budget.deadline == math.inf else max(budget.seconds_left, 0)
    found = minimize(0, system, time_limit=left)
    if found.status == "infeasible":
        return RealSolutions(found.points, True, "A certificate shows that there are none.", system)
    message = (
        "There may be others: the equations have infinitely many complex solutions, or too "
        "many to isolate, so these were found by the hierarchy."
    )
    return RealSolutions(found.points, False, message, system)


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
