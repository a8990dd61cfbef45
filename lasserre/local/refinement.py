"""A minimiser placed more finely than floats can place it in one scaling.

The problem is expanded exactly about the point, in smaller units, and solved again. Floats then
have their full relative accuracy on what is left of the error. That serves degenerate minimisers,
cusps, narrow valleys and very wide boxes alike.
"""

import numpy as np

from ..algebra.families import MONOMIALS
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_floats
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..budget import Budget
from ..common import Array
from ..sets.basic import BasicSet

ROUNDS = 7
VALLEY_STEPS = 12
# The units shrink to this many times the last move.
ROOM = 100
# One round multiplies them by at least this, since floats may not have seen a longer move.
STRONGEST_ZOOM = 1e-4
# A move of this share of the first units is below what the answer can show.
INVISIBLE = 1e-14
# A centre has this many bits below its unit, which is more than a float can show.
CENTRE_BITS = 60


@np.errstate(all="ignore")
def refined(
    objective: Polynomial, basic_set: BasicSet, point: Array, units: Array, budget: Budget
) -> Array:
    """A rational point near a local minimiser, from one that is within about `units` of it."""
    origin = np.zeros((1, basic_set.dim))
    first = units
    is_settling = False
    for _ in range(ROUNDS):
        if not is_settling:
            first = units = np.minimum(units, np.maximum(1.0, np.abs(to_floats(point))))
        scaling = Scaling.about(point, units, CENTRE_BITS)
        local = scaling.expand(objective)
        local = local - local.offset
        if is_settling:
            units = units * _balanced(System([local / local.height], basic_set.dim))
            scaling = Scaling.about(point, units, CENTRE_BITS)
            local = scaling.expand(objective)
            local = local - local.offset
        scaled = basic_set.scaled(scaling, MONOMIALS)
        jet = scaled.objective(local / local.height)
        (end,), (value,) = scaled.descend(jet, origin, budget=budget)
        budget.charge(5e-3)
        if not np.isfinite(value):
            break
        path = scaled.undamped_path(jet, end, VALLEY_STEPS)
        end = path[np.nan_to_num(jet(path)[0], nan=np.inf).argmin()]
        point = scaling.exactly_from_unit(end)
        moves = np.abs(end) * scaling.floats[1]
        if (moves <= INVISIBLE * first).all() or budget.expired:
            break
        is_settling = ROOM * np.abs(end).max() < 1
        units = units * np.clip(ROOM * np.abs(end).max(), STRONGEST_ZOOM, 1)
    return point


def _balanced(system: System) -> Array:
    """Factors of at most 1 for the units, after which the objective bends alike along each axis."""
    bends = np.abs(system.restrictions(np.zeros(system.dim)))[2:]
    totals = bends.sum(axis=0)
    target = totals[totals > 0].min(initial=1.0)
    powers = np.arange(2, len(bends) + 2)[:, None]
    return ((target / bends) ** (1 / powers)).min(axis=0, initial=1.0)
