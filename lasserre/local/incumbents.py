"""The best points that the gate has admitted so far."""

from __future__ import annotations

from itertools import compress

import numpy as np
from flint import fmpq

from ..algebra.rationals import rationals
from ..certificates.gate import Gate, Member
from ..common import Array
from ..extraction.merging import SAME_POINT, distinct, is_near

# Values that are closer than this share of the allowed gap are both the minimum.
TIE = fmpq(1, 10_000)
# If only the bound is wanted, points within this share serve a solver's early stop as well.
NEAR_TIE = fmpq(1, 300)
# Points within this share of the set's or the objective's lengths may be on one slope.
NEIGHBOURS = 0.05
# A barrier between them is looked for at these shares of the way. They are uneven, to miss evenly
# spaced minimisers.
STATIONS = (fmpq(3, 64), fmpq(13, 64), fmpq(33, 64), fmpq(53, 64))


class Incumbents:
    """`members` all attain the least value found, and the best comes first.

    Attributes:
        goal: If given, the question is only whether the minimum lies below this value.
        spacing: If not zero, any two values of the objective differ by a multiple of it.
        effort: The work that local searches have spent on them.
    """

    def __init__(self, gate: Gate, all_points: bool, goal: fmpq | None = None) -> None:
        self.goal = goal
        self.spacing = fmpq(0)
        self.effort = 0.0
        self.gate = gate
        self.members: list[Member] = []
        self._share = TIE if all_points else NEAR_TIE
        # These members are degenerate, so they are placed only to within a radius.
        self._rough: dict[Member, Array] = {}

    def __bool__(self) -> bool:
        return bool(self.members)

    @property
    def value(self) -> fmpq:
        return self.members[0].value

    @property
    def allowed_gap(self) -> fmpq:
        return self.gate.allowed_gap(self.members[0])

    @property
    def enough(self) -> fmpq | None:
        """A lower bound that answers the question, if there is one yet."""
        if self.goal is not None or not self.members:
            return self.goal
        return self.value - max(self.allowed_gap, self.spacing * fmpq(1023, 1024))

    @property
    def tie(self) -> fmpq:
        """Values this close cannot be told apart."""
        near = self.gate.neighbourhood(self.members[0])
        return min(
            self.allowed_gap / 2, self._share * self.allowed_gap + 2 * near.resolution + near.noise
        )

    @property
    def lengths(self) -> Array:
        return self.gate.neighbourhood(self.members[0]).lengths

    @property
    def points(self) -> Array:
        return np.reshape([member.point for member in self.members], (-1, self.gate.sets[0].dim))

    def radius(self, point: Array) -> Array:
        """Within this distance of a point, another is the same."""
        return SAME_POINT * self.lengths + 8 * np.spacing(np.abs(point))

    def offer(self, exact: Array, set_index: int, radius: Array | float = 0.0) -> bool:
        """Keep a rational point if it is among the best. Returns whether the gate admitted it.

        Points within `radius` of it, which says how well it is placed, count as the same.
        """
        member = self.gate.admit(exact, set_index)
        if member is None:
            return False
        if self.members and member.value > self.value + self.tie:
            return True
        if not np.any(radius):
            # A point that is well placed supersedes the rough ones that might have been it.
            rough = [
                one for one in self._rough if is_near(one.point, member.point, self._rough[one])
            ]
            self.members = [
                one for one in self.members if one not in rough or one.value < member.value
            ]
            self._rough = {one: r for one, r in self._rough.items() if one not in rough}
        else:
            self._rough[member] = np.broadcast_to(radius, len(exact))
        self.members = sorted([*self.members, member], key=lambda one: one.value)
        limit = self.value + self.tie
        self.members = [one for one in self.members if one.value <= limit]
        radii = [self.radius(member.point), *(self._rough.values() if np.any(radius) else ())]
        self.members = [self.members[k] for k in distinct(self.points, np.max(radii, axis=0))]
        if member in self.members:
            self._drop_slopes(member)
        self._rough = {one: r for one, r in self._rough.items() if one in self.members}
        return True

    def _drop_slopes(self, new: Member) -> None:
        """Of the new member and a neighbour, drop the worse if it is only on the other's slope.

        Descents stall at scattered places around a degenerate minimiser, and on a low ridge.
        """
        lengths = self.gate.membership(new.set_index).lengths(new.point)
        reach = NEIGHBOURS * np.maximum(lengths, self.lengths)
        is_beside = is_near(self.points, new.point, reach)
        # A point that ties with the best, but by more than rounding, may be on its slope anywhere.
        best = self.members[0]
        level = best.value + 4 * self.gate.neighbourhood(best).resolution
        if new is best:
            is_beside |= np.array([one.value > level for one in self.members])
        elif new.value > level:
            is_beside[0] = True
        for other in [one for one in compress(self.members, is_beside) if one is not new]:
            better, worse = sorted((other, new), key=self.members.index)
            if self._descends(worse, better):
                self.members.remove(worse)
                if worse is new:
                    return

    def _descends(self, start: Member, end: Member) -> bool:
        """Whether the way between them is feasible, and nowhere higher than at its start."""
        first = rationals(start.point)
        last = rationals(end.point)
        stations = [first + (last - first) * share for share in STATIONS]
        # The values are taken before rounding, which could raise them more than the slope does.
        values = map(self.gate.value, stations)
        return all(value is not None and value <= start.value for value in values) and all(
            self.gate.admit(station, start.set_index) for station in stations
        )
