"""Around the search of a lifted problem: its form, and its bounds judged in the user's terms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from flint import fmpq

from ..algebra.rationals import rational
from ..certificates.gate import status_of
from ..problem.options import Options
from ..reductions.lifted_points import is_real_curve, restore_members
from ..sets.lifting.definitions import holds_zero, range_of
from ..sets.lifting.lift import Lift
from .verdict import Bounds

# This share of a bound is far above the error of 40 digits, and far below that of floats.
ROOM_FOR_ROUNDING = fmpq(1, 10**20)


def suits_a_ratio(lift: Lift) -> bool:
    """Whether a rational objective is better given a variable than left to Dinkelbach's method.

    That solves the problem several times, which is dear in a lift, and its proof does not carry
    over from rounded numbers. But a variable needs a range, so no denominator may come near zero.
    """
    if not lift.objective[1] or not (lift.is_rounded or lift.parser.has_terms):
        return False
    boxes = [piece.box for piece in lift.pieces]
    return all(box.bounded for box in boxes) and not any(
        holds_zero(range_of(q, list(zip(box.lower, box.upper))))
        for box in boxes
        for q in lift.doubtful_factors
    )


def allowing_for_rounding(found: Bounds) -> Bounds:
    """A bound for 40-digit numbers, lowered so that it can be proved for the irrational ones."""
    if found.lower is None:
        return found
    return replace(found, lower=found.lower - ROOM_FOR_ROUNDING * (found.scale + abs(found.lower)))


def restored(lift: Lift, found: Bounds, options: Options) -> Bounds:
    """A lower bound holds as it is. A point or a curve counts only if the user's problem has it."""
    if found.curve and not is_real_curve(lift, found.curve):
        note = "the objective may be unbounded, at a pole or at the end of an angle's range"
        return Bounds("unknown", order=found.order, note=note)
    if found.status == "unknown" and lift.has_poles:
        found = replace(found, note="the objective may be unbounded where a denominator vanishes")
    if not found.members:
        return replace(found, lengths=1.0)
    allowed = max(rational(options.tol) * found.scale, rational(options.atol))
    members = restore_members(lift, found.members, options.sign, found.lower, allowed)
    status = status_of(found.lower, members[0].value if members else None, allowed)
    is_proved = status != "unknown"
    return replace(
        found,
        status=status,
        members=members,
        lower=found.lower if is_proved else None,
        proofs=found.proofs if is_proved else (),
        lengths=np.abs([member.point for member in members]).max(axis=0, initial=0).clip(1e-9),
        is_complete=found.is_complete
        and status == "optimal"
        and lift.lists_all_turns(len(members)),
        note=found.note if members else _why_lost(lift),
    )


def _why_lost(lift: Lift) -> str:
    if lift.has_poles:
        return "the infimum is approached where a denominator vanishes"
    return "the best points meet the constraints between angles only up to whole turns"
