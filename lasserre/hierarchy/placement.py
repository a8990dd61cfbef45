"""The coordinates of each measure of a moment problem: the first ones, and better ones later."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.linear import rational_zero
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, TWO, ZERO, binary_size, nearest_multiple, rational, rationals
from ..algebra.scaling import Scaling
from ..common import Array
from ..extraction.reading import RelaxedMeasure
from ..problem.problem import Problem
from ..relaxation.relaxation import power_of_two
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.units import natural_scaling

# A box is given up for the units that the data suggest if it is this many of them wide.
WIDE_BOX = 8
# Each variable's unit is balanced on the cost, and on about this many other integrands.
SHAPES_PER_VARIABLE = 4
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


def first_placements(
    problem: Problem, boxes: Sequence[Box | None], is_exact: bool
) -> list[Placement]:
    """`boxes` are the proven ones. Measures with the same set and data share a placement."""
    found: dict[tuple[object, ...], Placement] = {}
    shared: dict[tuple[object, ...], Placement] = {}
    placements = []
    for k, (basic_set, box) in enumerate(zip(problem.sets, boxes)):
        stated = None if problem.has_series(k) else _stated_moments(problem, k)
        zero = _common_zero(problem, k) if is_exact else None
        # A program with many constraints on one domain would balance the same shapes for each.
        moments = None if stated is None else tuple(stated.items())
        key = (basic_set.variables, basic_set.g, basic_set.h, box, str(zero), moments)
        if key not in found:
            if zero is None:
                found[key] = _first_placement(problem, k, box, stated)
            else:
                # Every Gram matrix is then singular, and only pruning in monomials shows how.
                found[key] = Placement(_at_zero(problem, k, box, zero), None, is_pinned=True)
        # Only measures on the very same set may share a structure, and move together.
        placement = found[key]
        own = (basic_set, placement.scaling, placement.box is None)
        placements.append(shared.setdefault(own, replace(placement)))
    return placements


def _first_placement(
    problem: Problem, measure: int, box: Box | None, stated: dict[Word, float] | None
) -> Placement:
    """`stated` are the moments that rows fix. It is None if the integrands come with a scaling."""
    basic_set = problem.sets[measure]
    if box is not None:
        scaling = box.invertible_scaling()
    else:
        natural = _natural(problem, measure, basic_set.box.scaling, recentre=True)
        scale = tuple(s or abs(c) or ONE for c, s in zip(natural.centre, natural.scale))
        scaling = Scaling(natural.centre, scale)
    if stated is None:
        return Placement(scaling, box)
    standard = _standardised(scaling, stated)
    if box is None or _is_much_finer(standard, scaling):
        return Placement(standard, None)
    return Placement(scaling, box)


def _shapes(problem: Problem, measure: int) -> tuple[list[Polynomial], list[list[Polynomial]]]:
    """The costs, and each measure's other integrands, whose coefficients say something about units.

    Rows tie measures on the same variables together, so theirs count too. Those of high degree
    tend to be those of low degree times test monomials, and add nothing.
    """
    if problem.has_series(measure):
        return [], []
    variables = problem.sets[measure].variables
    alike = [k for k, one in enumerate(problem.sets) if one.variables == variables]
    alike = [k for k in alike if not problem.has_series(k)]
    everywhere = problem.polynomials_of(problem.program.cost)
    costs = [everywhere[k] for k in alike if len(everywhere[k].terms) > 1]
    return costs, [_lowest(problem.integrands(k), everywhere[k]) for k in alike]


def _lowest(integrands: list[Polynomial], cost: Polynomial) -> list[Polynomial]:
    """Single terms are counted apart, since they only serve to reduce the others."""
    uses: Counter[tuple[int, bool]] = Counter()
    chosen = []
    for p in sorted(integrands, key=lambda p: p.degree):
        keys = [(j, len(p.terms) == 1) for j in p.variables]
        is_cost = p.terms.keys() == cost.terms.keys() and cost in (p, -p)
        if any(uses[key] < SHAPES_PER_VARIABLE for key in keys) and not is_cost:
            uses.update(keys)
            chosen.append(p)
    return chosen


def _natural(problem: Problem, measure: int, prior: Scaling, recentre: bool) -> Scaling:
    """For the variables that the set's box leaves open."""
    basic_set = problem.sets[measure]
    free = [not closed for closed in basic_set.box.closed]
    costs, spans = _shapes(problem, measure)
    return natural_scaling(costs, basic_set.g + basic_set.h, prior, free, recentre, spans)


def _at_centre(problem: Problem, measure: int, prior: Scaling) -> Scaling:
    """The units that the integrands alone suggest at the prior's centre."""
    costs, spans = _shapes(problem, measure)
    return natural_scaling(costs, [], prior, [True] * len(prior.centre), False, spans)


def _is_much_finer(new: Scaling, old: Scaling, factor: int = WIDE_BOX) -> bool:
    return any(factor * fine < coarse for fine, coarse in zip(new.scale, old.scale))


def _at_zero(problem: Problem, measure: int, box: Box | None, zero: tuple[fmpq, ...]) -> Scaling:
    """In a wide box, the lowest terms decide the sign near the zero, and must not be lost."""
    ranges = box or problem.sets[measure].box
    old = ranges.invertible_scaling()
    parts = zip(old.centre, old.scale, zero, ranges.closed)
    reach = Scaling(zero, tuple(s + abs(c - z) * is_closed for c, s, z, is_closed in parts))
    if box is None:
        return _natural(problem, measure, reach, recentre=False)
    natural = _at_centre(problem, measure, reach)
    if not _is_much_finer(natural, reach):
        return reach
    # The variables about which the coefficients say nothing shrink with the others.
    ratio = min(new / old for new, old in zip(natural.scale, reach.scale))
    natural = _at_centre(problem, measure, Scaling(zero, tuple(ratio * s for s in reach.scale)))
    return Scaling(zero, tuple(map(min, natural.scale, reach.scale)))


def _common_zero(problem: Problem, measure: int) -> tuple[fmpq, ...] | None:
    """A point of the set where all the integrands vanish, as at an equilibrium."""
    basic_set = problem.sets[measure]
    integrands = problem.integrands(measure)
    if any(p and not p.degree for p in integrands):
        return None
    zero: Sequence[fmpq] | None = [ZERO] * basic_set.dim
    if zero and any(p.offset for p in (*integrands, *basic_set.h)):
        zero = rational_zero([*basic_set.h, *_lowest(integrands, Polynomial({}))], zero)
        if zero is None or any(p(zero) for p in integrands):
            return None
    return tuple(zero) if zero and all(g(zero) >= 0 for g in basic_set.g) else None


def _stated_moments(problem: Problem, measure: int) -> dict[Word, float]:
    """The value of each row in which the measure integrates a single word of degree at most 2."""
    program = problem.program
    stated: dict[Word, float] = {}
    if not program.rhs.any():
        return stated
    # Most rows of a large problem hold high degrees only, and are not worth expanding.
    is_low = np.zeros(program.width)
    for start, integrals in zip(problem.starts, problem.integrals):
        if measure in integrals.signs:
            is_low[start : start + len(integrals)] = [p.degree <= 2 for p in integrals.exact]
    is_short = np.diff(program.rows.indptr) <= len(problem.sets)
    for row in np.flatnonzero(is_short & (abs(program.rows) @ is_low > 0)).tolist():
        p = problem.polynomials_of(program.row(row), only=measure)[measure]
        if len(p.terms) == 1 and p.degree <= 2:
            stated[next(iter(p.terms))] = program.rhs[row] / p.floats[0]
    return stated


def _standardised(scaling: Scaling, stated: dict[Word, float]) -> Scaling:
    """The scaling, moved to each variable's mean and deviation, where those are stated."""
    centre = list(scaling.centre)
    scale = list(scaling.scale)
    mass = stated.get((), 0.0)
    for j in range(len(centre) if mass > 0 else 0):
        mean = stated.get(((j, 1),), 0.0) / mass
        if (variance := stated.get(((j, 2),), 0.0) / mass - mean**2) > 1e-14 * mean**2:
            centre[j] = rational(mean)
            scale[j] = rational(math.sqrt(variance))
    return Scaling(tuple(centre), tuple(scale))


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
    natural = _at_centre(problem, measure, Scaling(centre, tuple(scale)))
    is_better = old.box is None or _is_much_finer(natural, old.scaling)
    return Placement(natural, None) if is_better else old


def recentred(problem: Problem, index: int, old: Placement, measure: RelaxedMeasure) -> Placement:
    """For a measure that lies off its centre: coordinates at its mean, if those are much finer."""
    box = problem.sets[index].box
    if box.bounded or old.box is not None or old.is_pinned or not measure.mass > 0:
        return old
    shifts = measure.mean
    reaches = np.maximum(DEVIATIONS * np.sqrt(measure.variances), STRONGEST_ZOOM)
    if not (np.abs(shifts) > reaches).any():
        return old
    mean = old.scaling.exactly_from_unit(shifts)
    natural = _natural(problem, index, Scaling(tuple(mean), old.scaling.scale), recentre=False)
    # An atom has no width, and terms that nearly vanish at the mean suggest units that are tiny.
    units = np.maximum(natural.floats[1], reaches * old.scaling.floats[1])
    new = Scaling.about(mean, units, bits=4)
    return Placement(new, None) if _is_much_finer(new, old.scaling, RECENTRING) else old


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
