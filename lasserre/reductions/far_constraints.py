"""Constraints that lie far from the best point, dropped. A very wide box hides the objective."""

from dataclasses import replace

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO, rationals
from ..algebra.scaling import Scaling
from ..common import Array
from ..sets.basic import BasicSet
from .reduction import Reduction

# A constraint is far if it holds up to this many of the point's lengths away from it.
FAR_LENGTHS = 16


def without_far_constraints(
    objective: Polynomial, basic_set: BasicSet, point: Array, lengths: Array
) -> Reduction | None:
    around = Scaling(tuple(rationals(point)), tuple(rationals(FAR_LENGTHS * lengths)))

    def is_far(g: Polynomial) -> bool:
        local = around.expand(g)
        return bool(2 * local.offset > sum(map(abs, local.terms.values()), ZERO))

    near = tuple(g for g in basic_set.g if not is_far(g))
    return (
        Reduction(objective, replace(basic_set, g=near)) if len(near) < len(basic_set.g) else None
    )
