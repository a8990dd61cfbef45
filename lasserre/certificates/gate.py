"""The gate: every status comes from here, from the user's own problem and a candidate.

A lower bound arrives with its proof, and already charged for its residual (`decomposition`). The
gate takes it as given: `checker` goes through it again, in rationals, when `verify` is called.

The gate calls no solver, and knows no box or scaling that a search chose.
A point counts if `membership`
finds a truly feasible one beside it. Its value is the exact objective at the floats that are
returned. A gap is closed if it is within `tol` of the `tolerance` at the best point.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import EPSILON, ONE, ZERO, rational, rationals, to_floats
from ..algebra.system import System
from ..budget import Budget
from ..common import Array
from ..sets.basic import BasicSet
from ..sets.membership import Membership
from .curves import Curve
from .tolerance import LocalScale, Neighbourhood

Status = Literal["optimal", "bound", "infeasible", "unbounded", "unknown"]
Number = TypeVar("Number", float, fmpq)
# However large the objective's terms are, bounds that meet agree to about `tol` as printed:
# the scale is at most this many times the larger of the value and 1.
MOST_SCALE = 10


def status_of(lower: Number | None, upper: Number | None, allowed: Number) -> Status:
    """From a proved bound, a value that is attained, and the gap that counts as closed."""
    if lower is None:
        return "unknown"
    if upper is None:
        return "bound"
    if lower > upper:
        warnings.warn(
            "a lower bound lies above the value at a feasible point, so it was discarded. This is "
            "a bug in lasserre: please report the problem that caused it.",
            RuntimeWarning,
            stacklevel=2,
        )
        return "unknown"
    return "optimal" if upper - lower <= allowed else "bound"


@dataclass(frozen=True, eq=False)
class Member:
    """A point that counts. `exact` is the rational point that was rounded to it."""

    point: Array
    exact: Array
    value: fmpq
    set_index: int


class Gate:
    """For the minimum of `objective`, or of `objective / denominator`, on a union of sets."""

    def __init__(
        self,
        objective: Polynomial,
        sets: Sequence[BasicSet],
        tol: float,
        atol: float = 0.0,
        denominator: Polynomial | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.objective = objective
        self.denominator = denominator
        self.sets = sets
        self._budget = budget
        self.tol = rational(tol)
        self.atol = rational(atol)
        self._memberships: dict[int, Membership] = {}
        self._scales: dict[int, LocalScale] = {}
        self._neighbourhoods: dict[Member, Neighbourhood] = {}

    def membership(self, index: int) -> Membership:
        if index not in self._memberships:
            self._memberships[index] = Membership(self.sets[index], self._budget)
        return self._memberships[index]

    def admit(self, exact: Array, set_index: int) -> Member | None:
        """A rational point, as floats that count as a member of one set, if there are such."""
        membership = self.membership(set_index)
        point = to_floats(exact)
        if not np.isfinite(point).all():
            return None
        tidy = membership.tidied(point)
        if membership.holds_exactly(rationals(tidy)):
            point = tidy
        elif (feasible := membership.feasible_near(exact)) is not None:
            point = self._rounded_uphill(feasible)
        else:
            return None
        value = self.value(point)
        return None if value is None else Member(point + 0.0, exact, value, set_index)

    def value(self, point: Array) -> fmpq | None:
        coordinates = rationals(point).tolist()
        below = ONE if self.denominator is None else self.denominator(coordinates)
        return self.objective(coordinates) / below if below > 0 else None

    def _level_set(self, value: fmpq | None) -> Polynomial:
        """A polynomial that rises as the objective does, near a point with that value."""
        if self.denominator is None or value is None:
            return self.objective
        return self.objective - self.denominator * value

    @cached_property
    def _system(self) -> System:
        return System([self.objective / self.objective.height], self.sets[0].dim)

    @np.errstate(all="ignore")
    def _rounded_uphill(self, feasible: Array) -> Array:
        """Floats at which the objective is no lower, to first order, than at the feasible point."""
        point = to_floats(feasible)[None]
        slopes, sizes = (
            system.derivatives(where, 1).gradients()[0, 0]
            for system, where in ((self._system, point), (self._system.majorant, np.abs(point)))
        )
        if self.denominator is not None or not EPSILON * sizes.max() < 1e-6 * np.abs(slopes).max():
            p = self._level_set(self.value(point[0]))
            exact = System([p / p.height], point.shape[1], exact=True)
            slopes = exact.derivatives(point, 1).gradients()[0, 0]
        is_below = to_floats(feasible - rationals(point[0])) * np.sign(slopes) > 0
        return np.where(is_below, np.nextafter(point[0], np.copysign(np.inf, slopes)), point[0])

    def neighbourhood(self, member: Member) -> Neighbourhood:
        if member not in self._neighbourhoods:
            self._neighbourhoods[member] = self._local_scale(member).at(member.point, member.value)
        return self._neighbourhoods[member]

    def _local_scale(self, member: Member) -> LocalScale:
        index = member.set_index
        if self.denominator is not None:
            below = self.denominator(rationals(member.point).tolist())
            return LocalScale(
                self._level_set(member.value) / below + member.value, self.sets[index]
            )
        if index not in self._scales:
            self._scales[index] = LocalScale(self.objective, self.sets[index])
        return self._scales[index]

    def scale(self, best: Member) -> fmpq:
        """What `tol` is relative to. No gap can be smaller than the rounding of the point."""
        near = self.neighbourhood(best)
        return max(
            min(near.scale, MOST_SCALE * max(abs(best.value), ONE)), 4 * near.resolution / self.tol
        )

    def allowed_gap(self, best: Member) -> fmpq:
        return max(self.tol * self.scale(best), self.atol)

    def status(
        self, members: Sequence[Member], lower: fmpq | None, is_empty: bool, curve: Curve | None
    ) -> Status:
        """`members` must have the best one first."""
        is_feasible = curve is not None and any(curve.stays_in(one.g, one.h) for one in self.sets)
        if curve and is_feasible and curve.sinks(self.objective, self.denominator):
            return "unbounded"
        if is_empty:
            # An empty set has an infinite bound, which no member may contradict.
            return (
                status_of(members[0].value + 1, members[0].value, ZERO) if members else "infeasible"
            )
        if not members:
            return status_of(lower, None, ZERO)
        return status_of(lower, members[0].value, self.allowed_gap(members[0]))
