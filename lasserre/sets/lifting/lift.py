"""A lift, with its maps between the user's points and those of the lifted sets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp
from flint import fmpq

from ...algebra.polynomial import Polynomial
from ...algebra.rationals import ZERO, rational, rationals, to_float, to_floats
from ...algebra.system import System
from ...common import Array
from ..membership import Membership
from .angles import MOST_TURNS
from .definitions import Ratio, holds_zero, range_of
from .lifted_sets import LiftedSets
from .turns import Turns

# Beside a pole, a fraction differs from the variable that stands for it by more than this share.
POLE = 1e-5


class Lift(LiftedSets):
    @property
    def is_complex(self) -> bool:
        return bool(self.parser.imaginary)

    def forward(self, point: Array) -> Array:
        """The rational coordinates of a user's point. A term that has no value there is None."""
        parser = self.parser
        values: dict[int, fmpq] = {j: rational(x.real) for j, x in enumerate(point)}
        values |= {k: rational(point[j].imag) for j, k in parser.imaginary.items()}
        for j, angle in parser.angles.items():
            values[angle.cosine], values[angle.sine] = angle.at(values[j])
        for j in sorted(self._in_use):
            definition = parser.definitions.get(j)
            if definition and all(k in values for p in definition.arguments for k in p.variables):
                value = definition.value(values)
                if value is not None:
                    values[j] = value
        return np.array([values.get(j) for j in self._numbers], dtype=object)

    def images(self, points: Array) -> Array:
        """`forward` of several points in floats, with zero for a term that has no value."""
        if self.is_trivial:
            return points
        rows = [[value or ZERO for value in self.forward(point)] for point in points]
        return to_floats(np.array(rows, dtype=object).reshape(-1, len(self._numbers)))

    def backward(self, lifted: Array, piece: int) -> Array:
        """The user's points that a point of a piece stands for: several, if angles can turn."""
        values = dict(zip(self._numbers, lifted))
        for j, k in self.parser.imaginary.items():
            values[j] = complex(values[j], values[k])
        points = [values | angles for angles in self._turns[piece].solutions(values)]
        dim = len(self.variables)
        return np.reshape([[point[j] for j in range(dim)] for point in points], (-1, dim))

    @property
    def _turns(self) -> list[Turns]:
        return [case.turns for case in self._cases_of_pieces]

    def lists_all_turns(self, count: int) -> bool:
        """Whether `backward` left out no point, if it gave that many."""
        is_short = count < MOST_TURNS or not self.parser.angles
        return is_short and all(turns.lists_all for turns in self._turns)

    def restored(self, lifted: Array, piece: int | None = None) -> Array | None:
        """One user's point for a point of a piece, or of any piece. None if it is on a pole."""
        for k in range(len(self.pieces)) if piece is None else [piece]:
            if piece is not None or self._memberships[k].contains(lifted[None])[0]:
                for point in self.backward(lifted, k)[:1]:
                    if not self.is_on_pole(self.forward(point), lifted, k):
                        return point
        return None

    def _ratios(self, piece: int) -> dict[int, Ratio]:
        """The fractions of the user's own that a piece holds."""
        definitions = self.parser.definitions.items()
        found = {j: one for j, one in definitions if isinstance(one, Ratio) and not one.is_factor}
        idle = self._idle(self._cases_of_pieces[piece]) if found else []
        return {j: one for j, one in found.items() if j in self._places and j not in idle}

    def poles(self, piece: int) -> list[Polynomial]:
        """Denominators whose zeros lie in a piece, though perhaps not in the user's domain."""
        own = [*self._cases_of_pieces[piece].poles, *(r.q for r in self._ratios(piece).values())]
        return [self.renumbered(q) for q in own]

    def is_on_pole(self, image: Array, lifted: Array, piece: int) -> bool:
        """Whether a point of a piece is there only because a denominator vanishes.

        `image` is the image of the user's point that `lifted` stands for.
        """
        for k in (self._places[j] for j in self._ratios(piece)):
            room = POLE * (1 + abs(lifted[k]))
            if image[k] is None or abs(to_float(image[k]) - lifted[k]) > room:
                return True
        poles = self.poles(piece)
        if not poles:
            return False
        exact = np.array([value or ZERO for value in image], dtype=object)
        membership = self._memberships[piece]
        # A point that is only beside a feasible one counts if no pole is as near.
        radii = rationals(membership.radii(lifted)) * int(not membership.holds_exactly(exact))
        around = list(zip(exact - radii, exact + radii))
        return any(holds_zero(range_of(q, around)) for q in poles)

    def in_user_variables(self, coordinates: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        """`backward` for expressions, where no angle has an arc."""
        values = dict(zip(self._numbers, coordinates))
        for j, k in self.parser.imaginary.items():
            values[j] += sp.I * values[k]
        for j, angle in self.parser.angles.items():
            values[j] = sp.atan2(values[angle.sine], values[angle.cosine]) / angle.unit
        return tuple(values[j] for j in range(len(self.variables)))

    def extent(self, piece: int) -> Array:
        """For each of the user's variables: its two ends in a piece, a centre, and a unit."""
        own = self.pieces[piece]
        table = np.array([*own.box.floats(), *own.own_scaling.floats])
        columns = []
        for j in range(len(self.variables)):
            if angle := self.parser.angles.get(j):
                ends = zip(self._turns[piece].spans[j], (-np.inf, np.inf))
                bounds = [far if end is None else to_float(end) for end, far in ends]
                columns.append([*bounds, 0, np.pi / float(angle.unit)])
            else:
                columns.append(table[:, self._places[j]].tolist())
        return np.transpose(columns)

    @property
    def has_arcs(self) -> bool:
        return not all(turns.is_free for turns in self._turns)

    @property
    def has_poles(self) -> bool:
        return any(map(self.poles, range(len(self.pieces))))

    @property
    def is_onto(self) -> bool:
        """Whether every point of the pieces stands for one of the user's domain."""
        return not (self.has_arcs or self.has_poles or self.constants)

    @cached_property
    def _memberships(self) -> list[Membership]:
        return [Membership(piece) for piece in self.pieces]

    def contains(self, points: Array, tol: float) -> Array:
        """Which of the user's points have an image that is a member of a piece."""
        images = self.images(points)
        inside = np.zeros(len(points), dtype=bool)
        for k, (case, membership) in enumerate(zip(self._cases_of_pieces, self._memberships)):
            own = images.copy()
            own[:, [self._places[j] for j in self._idle(case)]] = 0
            open_ = ~inside & case.turns.contains(points, tol)
            for q in self.poles(k):
                open_ &= System([q], own.shape[1]).values(own)[:, 0] != 0
            inside[open_] = membership.contains(own[open_], tol)
        return inside
