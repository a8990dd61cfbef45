"""The coordinates of each measure of a moment problem, and better ones that a solution suggests."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..algebra.rationals import TWO, binary_size, nearest_multiple, rational, rationals
from ..algebra.scaling import Scaling
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..problem.problem import Problem
from ..relaxation.relaxation import power_of_two
from ..sets.basic import BasicSet
from ..sets.box import Box
from .shapes import suggested_scaling, units_at

# A box is given up for the units that the data suggest if it is this many of them wide.
WIDE_BOX = 8
# An inequality is far away if its constant is this many times its other coefficients.
FAR_CONSTRAINT = 10**8
# A measure is zoomed in on if it spreads over less than this share of its coordinates' unit.
NARROW = 0.03
# Zooming shrinks a unit to this many standard deviations of the measure.
DEVIATIONS = 3
# One zoom multiplies a unit by at least this.
STRONGEST_ZOOM = 1e-3
# A measure that lies off its centre is moved there if some unit shrinks by this factor.
RECENTRING = 4
# Units are stretched if a measure reaches this many of them.
FAR_REACH = 2.0
# One stretch multiplies a unit by at most this.
STRONGEST_STRETCH = 16.0


@dataclass(frozen=True, eq=False)
class Placement:
    """With a `box`, the scaling maps it into [-1, 1]^d.

    It `is_pinned` if all the integrands vanish at the centre, which must then stay.
    """

    scaling: Scaling
    box: Box | None
    is_pinned: bool = False

    def visible(self, basic_set: BasicSet) -> BasicSet:
        """The set without the inequalities that these coordinates cannot tell from 1 >= 0.

        Their multipliers would add terms that are too small to be rounded.
        """
        if self.box is not None:
            return basic_set
        scaled = map(self.scaling.expand, basic_set.g)
        is_far = [g.offset > FAR_CONSTRAINT * (g - g.offset).height for g in scaled]
        if not any(is_far):
            return basic_set
        return replace(basic_set, g=tuple(g for g, far in zip(basic_set.g, is_far) if not far))


def is_much_finer(new: Scaling, old: Scaling, factor: int = WIDE_BOX) -> bool:
    return any(factor * fine < coarse for fine, coarse in zip(new.scale, old.scale))


def zoomed(placement: Placement, measure: RelaxedMeasure) -> Placement:
    """Coordinates around a measure that is much narrower than its present ones."""
    deviations = np.sqrt(measure.variances)
    if not deviations.max(initial=1) < NARROW:
        return placement
    old = placement.scaling
    factors = np.maximum(DEVIATIONS * deviations, STRONGEST_ZOOM)
    scale = tuple(TWO ** binary_size(s * rational(f)) for s, f in zip(old.scale, factors))
    mean = old.exactly_from_unit(measure.mean)
    centre = tuple(nearest_multiple(c, s / 16) for c, s in zip(mean, scale))
    return Placement(Scaling(centre, scale), None)


def around(
    problem: Problem, measure: int, old: Placement, point: Array, lengths: Array | float
) -> Placement:
    """Coordinates at a point, in the units that the integrands suggest there.

    A box that is not much wider than those is kept.
    """
    scale = rationals(power_of_two(np.broadcast_to(lengths, point.shape)))
    centre = tuple(nearest_multiple(c, s / 2**20) for c, s in zip(rationals(point), scale))
    natural = units_at(problem, measure, Scaling(centre, tuple(scale)))
    is_better = old.box is None or is_much_finer(natural, old.scaling)
    return Placement(natural, None) if is_better else old


def recentred(problem: Problem, index: int, old: Placement, measure: RelaxedMeasure) -> Placement:
    """For a measure that lies off its centre, or in a small part of its box: coordinates at its
    mean, if those are much finer."""
    if old.is_pinned or not measure.mass > 0:
        return old
    reaches = np.maximum(DEVIATIONS * np.sqrt(measure.variances), STRONGEST_ZOOM)
    is_boxed = problem.sets[index].box.bounded
    if not (is_boxed or (np.abs(measure.mean) > reaches).any()):
        return old
    mean = old.scaling.exactly_from_unit(measure.mean)
    prior = Scaling(tuple(mean), old.scaling.scale)
    if is_boxed:
        natural = units_at(problem, index, prior)
    else:
        natural = suggested_scaling(problem, index, prior, recentre=False)
    # An atom has no width, and terms that nearly vanish at the mean suggest units that are tiny.
    units = np.maximum(natural.floats[1], reaches * old.scaling.floats[1])
    new = Scaling.about(mean, units, bits=4)
    return Placement(new, None) if is_much_finer(new, old.scaling, RECENTRING) else old


def is_in_reach(measure: RelaxedMeasure) -> bool:
    """Whether most of a measure lies within a few units of its centre."""
    return not (measure.mass > 0 and (_mean_squares(measure) > FAR_REACH**2).any())


def _mean_squares(measure: RelaxedMeasure) -> Array:
    return measure.mean**2 + measure.variances


def _tails(measure: RelaxedMeasure) -> Array:
    """How far a measure reaches in each variable, however little of its mass lies there.

    The ratio of two even moments in a row is the square of such a length.
    """
    lengths = np.ones(measure.dim)
    for j in range(measure.dim):
        places = [measure.space.index.get(((j, power),)) for power in range(2, 200, 2)]
        even = measure.moments[[0, *(k for k in places if k is not None and measure.known[k])]]
        if len(even) > 1 and (even > 0).all():
            lengths[j] = np.sqrt(np.max(even[1:] / even[:-1]))
    return lengths


def stretched(placement: Placement, measure: RelaxedMeasure) -> Placement:
    """Larger units for a measure without a box, if it reaches far beyond its present ones."""
    if placement.box is not None:
        return placement
    # The highest moments are the roughest, so they decide only if the lowest show nothing.
    factors = _tails(measure) if is_in_reach(measure) else np.sqrt(2 * _mean_squares(measure))
    if not factors.max(initial=0) > FAR_REACH:
        return placement
    old = placement.scaling
    powers = np.ceil(np.log2(factors.clip(1, STRONGEST_STRETCH))).astype(int).tolist()
    scale = tuple(s * TWO**power for s, power in zip(old.scale, powers))
    return replace(placement, scaling=Scaling(old.centre, scale))
