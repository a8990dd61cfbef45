"""The inverse of a lift: the best points in the user's variables, with the user's own values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from flint import fmpq

from ..algebra.rationals import ONE, to_floats
from ..certificates.curves import Curve
from ..certificates.gate import Member
from ..common import Array
from ..extraction.merging import SAME_POINT, distinct
from ..sets.lifting.lift import Lift

# A point is moved uphill by at most this many roundings, and at least by one.
NUDGES = (1, 4, 16)
# A curve is tested for poles at this value of its parameter.
FAR = fmpq(1_000_003)


def restore_members(
    lift: Lift, members: Sequence[Member], sign: int, lower: fmpq | None, allowed: fmpq
) -> list[Member]:
    """The user's points for some lifted ones, with the best first. Poles are left out.

    Each value is that of `sign` times the user's objective, at the floats that are returned.
    """

    def value_at(point: Array) -> fmpq | None:
        numerator, factors = lift.objective
        image = lift.forward(point).tolist()
        if any(image[j] is None for p in (numerator, *factors) for j in p.variables):
            return None
        below = math.prod((q(image) ** power for q, power in factors.items()), start=ONE)
        return sign * numerator(image) / below if below else None

    restored = []
    for member in members:
        for point in lift.backward(member.point, member.set_index):
            if lift.is_on_pole(lift.forward(point), member.point, member.set_index):
                continue
            value = value_at(point)
            if value is not None and lower is not None and value < lower:
                point, value = _rounded_uphill(point, value, lower, value_at)
            if value is not None:
                restored.append(Member(point + 0.0, member.exact, value, member.set_index))
    restored.sort(key=lambda member: member.value)
    best = [member for member in restored if member.value <= restored[0].value + allowed]
    if len(best) < 2:
        return best
    points = np.array([member.point for member in best])
    points = np.hstack([points.real, points.imag])
    return [
        best[k]
        for k in distinct(
            points,
            SAME_POINT * np.ptp(points, axis=0) + 1e-12 * np.abs(points).max(axis=0) + 1e-300,
        )
    ]


def _rounded_uphill(
    point: Array, value: fmpq, lower: fmpq, value_at: Callable[[Array], fmpq | None]
) -> tuple[Array, fmpq]:
    """Rounding took a point off the domain, to a lower value. Round it the other way."""
    for size in NUDGES:
        for j in range(len(point.view(float))):
            for direction in (size, -size):
                trial = point.copy()
                trial.view(float)[j] += direction * np.spacing(point.view(float)[j])
                higher = value_at(trial)
                if higher is not None and higher > value:
                    point = trial
                    value = higher
                if value >= lower:
                    return point, value
    return point, value


def is_real_curve(lift: Lift, curve: Curve) -> bool:
    """Whether a curve in the lifted sets is the image of one in the user's variables.

    It may instead run along a pole, or in the margin by which an arc was widened.
    """
    if lift.has_arcs or not all(below(FAR) for _, below in curve.coordinates):
        return False
    point = np.array([above(FAR) / below(FAR) for above, below in curve.coordinates], dtype=object)
    own = [k for k, piece in enumerate(lift.pieces) if curve.stays_in(piece.g, piece.h)]
    return any(not lift.is_on_pole(point, to_floats(point), k) for k in own)
