"""The solution of a sum-of-squares program."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import sympy as sp

from ..algebra.parsing import as_expression, entries, is_matrix, to_rational, to_sympy
from ..certificates.refutation import Requirement, WeightedPoint, refutes
from ..common import Summary
from ..hierarchy.moment_bounds import MomentBounds
from ..sdp.program import SolverStatus
from .certificate import ExactCertificate
from .sos_compilation import SOSCompilation
from .tables import plot_values, values_frame


@dataclass(frozen=True, repr=False, eq=False)
class RelaxedValues(Summary):
    """The solver's own answer at the last order. Nothing in it is proved.

    `relaxed[expression]` has the unknowns replaced by floats.

    Attributes:
        status: "solved", "inaccurate", "infeasible", "unbounded", "time limit" or "stalled".
        accuracy: The largest of the solver's relative residuals and gaps.
    """

    status: SolverStatus
    value: float
    accuracy: float
    values: dict[sp.Symbol, sp.Float] = field(repr=False)
    _compilation: SOSCompilation = field(repr=False)
    _found: MomentBounds = field(repr=False)

    def _solved_values(self) -> dict[sp.Symbol, sp.Float]:
        if math.isnan(self.value):
            raise ValueError(
                f"the relaxation has no solution to read: its status is {self.status!r}"
            )
        return self.values

    def __getitem__(self, expression: Any) -> sp.Expr:
        return _substituted(expression, self._solved_values())

    def dual(self, constraint: Any) -> dict[sp.Expr, float] | float:
        """The multiplier of a constraint.

        That of `nonnegative` is a measure, given by the moment of each monomial that the constraint
        holds: adding e times the monomial to it improves the value by e times the moment. For a
        relation between unknowns, it is the derivative of the value in the right-hand side.
        """
        self._solved_values()
        return self._compilation.dual(constraint, self._found.integrate)

    def to_frame(self) -> Any:
        """The value of each unknown, as a pandas DataFrame."""
        return values_frame(self._solved_values(), "value")

    def plot(self, ax: Any = None) -> Any:
        """Draw the value of each unknown as a bar. Returns the matplotlib axes."""
        return plot_values(self._solved_values(), ax)

    def _summary(self) -> dict[str, Any]:
        return {"status": self.status, "value (not proved)": self.value, "accuracy": self.accuracy}


@dataclass(frozen=True, repr=False, eq=False)
class Refutation(Summary):
    """The proof that an `SOSProgram` is infeasible, at any order.

    The constraints' polynomials, at some rational points of their domains and with positive
    weights, add up to a negative number whatever the unknowns are.
    """

    _points: tuple[WeightedPoint, ...]
    _requirements: tuple[Requirement, ...]
    _constraints: tuple[sp.Expr, ...]

    @property
    def terms(self) -> list[tuple[sp.Rational, sp.Expr, dict[sp.Symbol, sp.Rational], bool]]:
        """Each weight, polynomial and point, and whether the point is a direction to infinity.

        In a direction, only the polynomial's terms of the highest degree count.
        """
        terms = []
        for one in self._points:
            variables = self._requirements[one.index].set.variables
            point = dict(zip(variables, map(to_rational, one.point)))
            polynomial = self._constraints[one.index]
            terms.append((to_rational(one.weight), polynomial, point, one.is_direction))
        return terms

    def verify(self) -> bool:
        """Check the points and the sum again, in rational arithmetic."""
        return refutes(self._points, self._requirements)

    def _summary(self) -> dict[str, Any]:
        return {"claim": "no unknowns satisfy the constraints", "points": len(self._points)}


@dataclass(frozen=True, repr=False, eq=False)
class SOSSolution(Summary):
    """`solution[expression]` has the unknowns replaced by their rational values.

    Attributes:
        status: "feasible" if the values satisfy every constraint exactly, "infeasible" if
            `refutation` proves that no values do, and else "not found".
        value: The objective at those values.
        relaxation_value: The solver's optimum at this order, which is not proved. A higher order
            may do better.
        relaxed: The whole of the solver's own answer.
    """

    status: Literal["feasible", "infeasible", "not found"]
    value: float
    relaxation_value: float
    values: dict[sp.Symbol, sp.Rational]
    order: int
    message: str
    relaxed: RelaxedValues
    refutation: Refutation | None = None

    @cached_property
    def certificates(self) -> tuple[ExactCertificate, ...]:
        """An exact certificate for each `nonnegative` constraint, if the status is "feasible"."""
        if self.status != "feasible":
            return ()
        # The proofs are complete. Only their sympy forms wait, since a bisection never reads them.
        compilation = self.relaxed._compilation
        proofs = iter(self.relaxed._found.proofs)
        targets = iter(self.relaxed._found.claims)
        certificates = []
        for claim, domain in zip(compilation.claims, compilation.domains):
            own = tuple(next(proofs) for _ in domain.pieces)
            (target, floor), *_ = (next(targets) for _ in domain.pieces)
            objective = to_sympy(target, domain.variables)
            certificate = ExactCertificate(domain, objective, to_rational(floor), own)
            certificates.append(claim.covering(certificate, self.values))
        return tuple(certificates)

    def _proved_values(self) -> dict[sp.Symbol, sp.Rational]:
        if self.status != "feasible":
            raise ValueError(f"the unknowns have no values. {self.message}")
        return self.values

    def __getitem__(self, expression: Any) -> sp.Expr:
        return _substituted(expression, self._proved_values())

    def to_frame(self) -> Any:
        """The value of each unknown in floats, as a pandas DataFrame."""
        return values_frame(self._proved_values(), "value")

    def plot(self, ax: Any = None) -> Any:
        """Draw the value of each unknown as a bar. Returns the matplotlib axes."""
        return plot_values(self._proved_values(), ax)

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self.value,
            "order": self.order,
            "message": self.message,
        }


def _substituted(expression: Any, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    given = (
        entries(expression) if is_matrix(expression) else as_expression(expression, "expression")
    )
    return given.xreplace(values)
