"""The box that constraints imply, by interval propagation in exact arithmetic.

To narrow x_j by g >= 0, write g as the sum of a_k x_j^k, where each a_k holds the other variables.
Replacing a_k by the end of its range that makes the term largest leaves an inequality in x_j alone.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly

from ..algebra.definite import is_clearly_definite
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, TWO, ZERO, binary_size
from ..budget import Budget
from . import intervals
from .box import Box, End, Interval, intersection

Ranges = Box | Sequence[Interval]
# Each constraint is used at most this many times, since ranges can shrink slowly for ever.
MOST_USES = 12
# A range is replaced only if it loses this share of its width, or is stated by one constraint.
WORTHWHILE = fmpq(1, 200)
# Along a chain of squares the digits of an end would double, so one with more bits than this is
# rounded outwards.
LONG_BITS = 160
# It then keeps this many.
SHORT_BITS = 70
# An end beyond 2 to this power is of no use to floats, and is given up.
FLOAT_RANGE = 900
# The exact inverse of a larger quadratic form costs more than a relaxation does.
ELLIPSOID_DIM = 40


@dataclass(frozen=True, eq=False)
class Narrowing:
    """Where `constraint >= 0`, these variables lie in these ranges. None says: nowhere."""

    constraint: Polynomial
    ranges: dict[int, Interval] | None


class Inequality:
    """A constraint g >= 0, as a constant, a polynomial in each variable, and mixed terms."""

    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial
        self.parts: dict[int, fmpq_poly] = {}
        self.mixed: list[tuple[Word, fmpq]] = []
        for word, value in polynomial.terms.items():
            if len(word) > 1:
                self.mixed.append((word, value))
            elif word:
                self.parts.setdefault(word[0][0], fmpq_poly())[word[0][1]] = value
        self._slopes = {j: part[1] for j, part in self.parts.items() if part.degree() == 1}

    def narrow(self, ranges: Ranges) -> dict[int, Interval] | None:
        """Narrower ranges for some variables, or None if g is negative on the whole box."""
        if len(self.polynomial.variables) == 1:
            ((j, part),) = self.parts.items()
            hull = intervals.nonnegative_hull(part + self.polynomial.offset, ranges[j])
            return hull and {j: hull}
        found = self._by_terms(ranges)
        for shadow in self._shadows if found is not None else ():
            (j,) = shadow.polynomial.variables
            hull = intervals.nonnegative_hull(
                shadow.parts[j] + shadow.polynomial.offset, (found or {}).get(j, ranges[j])
            )
            if hull is None or found is None:
                return None
            found[j] = hull
        return found

    def highest(self, ranges: Ranges) -> End:
        """An upper bound of g on a box."""
        total, infinite = self._peaks(ranges, self._spans(ranges))[:2]
        return None if infinite else total

    def _spans(self, ranges: Ranges) -> list[Interval]:
        """The range of each mixed term."""
        return [_range(word, value, ranges) for word, value in self.mixed]

    def _holds_throughout(self, j: int, rest: fmpq, ranges: Ranges, spans: list[Interval]) -> bool:
        """Whether even the least of x_j's own terms leaves g nonnegative, so that none is cut."""
        lows = [spans[k][0] for k in self._places.get(j, ())]
        if j in self.parts:
            depth = intervals.peak(-self.parts[j], ranges[j])
            lows.append(None if depth is None else -depth)
        finite = [low for low in lows if low is not None]
        return len(finite) == len(lows) and bool(sum(finite, rest) >= 0)

    @cached_property
    def _places(self) -> dict[int, list[int]]:
        """For each variable, the mixed terms that hold it."""
        places: dict[int, list[int]] = {}
        for k, (word, _) in enumerate(self.mixed):
            for j, _ in word:
                places.setdefault(j, []).append(k)
        return places

    def _peaks(
        self, ranges: Ranges, spans: list[Interval]
    ) -> tuple[fmpq, int, dict[int, fmpq], dict[int, int]]:
        """The sum of the summands' finite peaks, and the number of infinite ones.

        Then the same for the summands that hold each variable.
        """
        peaks: list[tuple[Iterable[int], End]] = []
        for j, part in self.parts.items():
            if j in self._slopes:
                end = ranges[j][self._slopes[j] > 0]
                peaks.append(((j,), None if end is None else self._slopes[j] * end))
            else:
                peaks.append(((j,), intervals.peak(part, ranges[j])))
        for (word, _), (_, peak) in zip(self.mixed, spans):
            peaks.append(([j for j, _ in word], peak))
        total = self.polynomial.offset
        infinite = 0
        own_total = dict.fromkeys(self.polynomial.variables, ZERO)
        own_infinite = dict.fromkeys(self.polynomial.variables, 0)
        for variables, peak in peaks:
            if peak is None:
                infinite += 1
                for j in variables:
                    own_infinite[j] += 1
            else:
                total += peak
                for j in variables:
                    own_total[j] += peak
        return total, infinite, own_total, own_infinite

    def _by_terms(self, ranges: Ranges) -> dict[int, Interval] | None:
        spans = self._spans(ranges)
        total, infinite, own_total, own_infinite = self._peaks(ranges, spans)
        if not infinite and total < 0:
            return None
        found = {}
        for j in self.polynomial.variables:
            if own_infinite[j] < infinite:
                continue
            rest = total - own_total[j]
            if j in self._slopes and j not in self._holders:
                root = -rest / self._slopes[j]
                hull = intersection(
                    ranges[j], (root, None) if self._slopes[j] > 0 else (None, root)
                )
            elif self._holds_throughout(j, rest, ranges, spans):
                continue
            elif j in self._holders:
                hull = self._with_mixed_terms(j, rest, ranges)
            else:
                hull = intervals.nonnegative_hull(self.parts[j] + rest, ranges[j])
            if hull is None:
                return None
            if hull != ranges[j]:
                found[j] = hull
        return found

    @cached_property
    def _holders(self) -> dict[int, list[tuple[int, Word, fmpq]]]:
        """For each variable of a mixed term: its power, the rest of the word, the coefficient."""
        holders: dict[int, list[tuple[int, Word, fmpq]]] = {}
        for word, value in self.mixed:
            for k, (j, power) in enumerate(word):
                holders.setdefault(j, []).append((power, word[:k] + word[k + 1 :], value))
        return holders

    def _with_mixed_terms(self, j: int, rest: fmpq, ranges: Ranges) -> Interval | None:
        """The range of x_j, from its negative and its positive half in turn."""
        coefficients = [(k, _range(word, value, ranges)) for k, word, value in self._holders[j]]
        hulls = []
        for half, negative in (((None, ZERO), True), ((ZERO, None), False)):
            interval = intersection(ranges[j], half)
            ends = [(k, low if negative and k % 2 else high) for k, (low, high) in coefficients]
            if interval and all(end is not None for _, end in ends):
                above = self.parts.get(j, fmpq_poly()) + rest
                for k, end in ends:
                    above[k] += end or ZERO
                interval = intervals.nonnegative_hull(above, interval)
            if interval:
                hulls.append(interval)
        return (hulls[0][0], hulls[-1][1]) if hulls else None

    @cached_property
    def _shadows(self) -> list[Inequality]:
        """The shadows on the axes of c + b'x - x'Ax >= 0, if A is positive definite."""
        g = self.polynomial
        size = len(g.variables)
        confined = all(g.terms.get(((j, 2),), ZERO) < 0 for j in g.variables)
        if not self.mixed or g.degree != 2 or size > ELLIPSOID_DIM or not confined:
            return []
        place = {variable: i for i, variable in enumerate(g.variables)}
        A = fmpq_mat(size, size)
        b = fmpq_mat(size, 1)
        for word, value in g.terms.items():
            indices = [place[j] for j, power in word for _ in range(power)]
            if len(indices) == 2:
                i, j = indices
                A[i, j] = A[j, i] = -value if i == j else -value / 2
            elif indices:
                b[indices[0], 0] = value
        if not is_clearly_definite(np.array(A.tolist(), dtype=object)):
            return []
        inverse = A.inv()
        centre = inverse * b / 2
        level = g.offset + (b.transpose() * centre)[0, 0] / 2
        return [
            Inequality(-((Polynomial.variable(j) - centre[i, 0]) ** 2) + level * inverse[i, i])
            for j, i in place.items()
        ]


def _range(word: Word, value: fmpq, ranges: Ranges) -> Interval:
    factors = (ranges[j] if power == 1 else intervals.power(ranges[j], power) for j, power in word)
    ends = reduce(intervals.product, factors) if word else (ONE, ONE)
    lower, upper = (None if end is None else value * end for end in ends)
    return (lower, upper) if value > 0 else (upper, lower)


class Propagator:
    """Narrows boxes by a fixed list of inequalities, and by a few more that come with each box."""

    def __init__(self, inequalities: Iterable[Polynomial]) -> None:
        self._inequalities = sorted(
            map(Inequality, inequalities), key=lambda one: len(one.polynomial.variables)
        )
        self._from_scratch: list[Narrowing] | None = None
        self._users: dict[int, list[Inequality]] = {}
        for one in self._inequalities:
            if len(one.polynomial.variables) > 1 or one.polynomial.degree > 1:
                for j in one.polynomial.variables:
                    self._users.setdefault(j, []).append(one)

    def from_scratch(self, dim: int, budget: Budget) -> list[Narrowing]:
        """The steps from all of space, which are kept. `OutOfTime` if they were cut short."""
        if self._from_scratch is None:
            steps = self(Box.everywhere(dim), budget)[1]
            budget.check()
            self._from_scratch = steps
        return self._from_scratch

    def __call__(
        self, box: Box, budget: Budget, extra: Sequence[Inequality] | None = None
    ) -> tuple[Box | None, list[Narrowing]]:
        """The narrowed box, or None if it is empty, and the steps that lead there.

        With `extra` inequalities, the box was narrowed by all the others before.
        """
        ranges = list(zip(box.lower, box.upper))
        queue = deque(self._inequalities if extra is None else extra)
        waiting = set(queue)
        uses: dict[Inequality, int] = {}
        steps: list[Narrowing] = []
        while queue and budget.has_time_for(0):
            one = queue.popleft()
            waiting.remove(one)
            uses[one] = uses.get(one, 0) + 1
            found = one.narrow(ranges)
            if found is None:
                return None, [*steps, Narrowing(one.polynomial, None)]
            stated = len(one.polynomial.variables) == 1
            kept = {
                j: _shortened(new)
                for j, new in found.items()
                if new != ranges[j] and (stated or _is_worthwhile(ranges[j], new))
            }
            if kept:
                steps.append(Narrowing(one.polynomial, kept))
            for j, new in kept.items():
                ranges[j] = kept[j] = intersection(new, ranges[j]) or new
                for other in (*self._users.get(j, ()), *(extra or ())):
                    is_news = other is not one or bool(one.mixed)
                    if is_news and other not in waiting and uses.get(other, 0) < MOST_USES:
                        queue.append(other)
                        waiting.add(other)
        return Box(tuple(a for a, _ in ranges), tuple(b for _, b in ranges)), steps


def _is_worthwhile(old: Interval, new: Interval) -> bool:
    (a, b) = old
    (c, d) = new
    if a is None or b is None or c is None or d is None:
        return True
    return bool(d - c <= (1 - WORTHWHILE) * (b - a))


def _shortened(interval: Interval) -> Interval:
    lower, upper = interval
    flipped = _rounded_down(None if upper is None else -upper)
    return _rounded_down(lower), None if flipped is None else -flipped


def _rounded_down(end: End) -> End:
    if end is None or end.height_bits() <= LONG_BITS:
        return end
    size = binary_size(end)
    if size > FLOAT_RANGE:
        return None if end < 0 else TWO**FLOAT_RANGE
    step = TWO ** (max(size, -FLOAT_RANGE) - SHORT_BITS)
    return (end / step).floor() * step
