"""The coordinates of each measure of a moment problem: the first ones, and better ones later."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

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
# Units are stretched if a measure reaches this many of them.
FAR_REACH = 2.0
# One stretch multiplies a unit by at most this.
STRONGEST_STRETCH = 16.0


@dataclass(frozen=True, eq=False)
class Placement:
    """With a `box`, the scaling maps it into [-1, 1]^d."""

    scaling: Scaling
    box: Box | None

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
        vanishes = is_exact and _vanishes_at_origin(problem, k)
        # A program with many constraints on one domain would balance the same shapes for each.
        moments = None if stated is None else tuple(stated.items())
        key = (basic_set.variables, basic_set.g, basic_set.h, box, vanishes, moments)
        if key not in found:
            found[key] = _first_placement(problem, k, box, stated)
            if vanishes:
                # Every Gram matrix is then singular, and only pruning in monomials shows how.
                found[key] = _at_origin(problem, k, found[key])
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
        natural = basic_set.scaling(_shapes(problem, measure), basic_set.box)
        scale = tuple(s or abs(c) or ONE for c, s in zip(natural.centre, natural.scale))
        scaling = Scaling(natural.centre, scale)
    if stated is None:
        return Placement(scaling, box)
    standard = _standardised(scaling, stated)
    if box is None or _is_much_finer(standard, scaling):
        return Placement(standard, None)
    return Placement(scaling, box)


def _shapes(problem: Problem, measure: int) -> list[Polynomial]:
    """The integrands whose coefficients say something about units.

    Rows tie measures on the same variables together, so theirs count too. Those of high degree
    tend to be those of low degree times test monomials, which would hide the centre.
    """
    if problem.has_series(measure):
        return []
    variables = problem.sets[measure].variables
    alike = [k for k, one in enumerate(problem.sets) if one.variables == variables]
    alike = [k for k in alike if not problem.has_series(k)]
    costs = problem.polynomials_of(problem.program.cost)
    shapes = [costs[k] for k in alike if len(costs[k].terms) > 1]
    uses: Counter[int] = Counter()
    for p in sorted((p for k in alike for p in problem.integrands(k)), key=lambda p: p.degree):
        if len(p.terms) > 1 and any(uses[j] < SHAPES_PER_VARIABLE for j in p.variables):
            uses.update(p.variables)
            shapes.append(p)
    return list(dict.fromkeys(shapes))


def _is_much_finer(new: Scaling, old: Scaling) -> bool:
    return any(WIDE_BOX * fine < coarse for fine, coarse in zip(new.scale, old.scale))


def _at_origin(problem: Problem, measure: int, placement: Placement) -> Placement:
    """In a wide box, the lowest terms decide the sign near the origin, and must not be lost."""
    old = placement.scaling
    origin = (ZERO,) * len(old.centre)
    reach = Scaling(origin, tuple(abs(c) + s for c, s in zip(old.centre, old.scale)))
    if placement.box is None:
        return Placement(reach, None)
    free = [True] * len(origin)
    shapes = _shapes(problem, measure)
    natural = natural_scaling(shapes, [], reach, free, recentre=False)
    if not _is_much_finer(natural, reach):
        return Placement(reach, None)
    # The variables about which the coefficients say nothing shrink with the others.
    ratio = min(new / old for new, old in zip(natural.scale, reach.scale))
    shrunk = Scaling(origin, tuple(ratio * s for s in reach.scale))
    natural = natural_scaling(shapes, [], shrunk, free, recentre=False)
    return Placement(Scaling(origin, tuple(map(min, natural.scale, reach.scale))), None)


def _vanishes_at_origin(problem: Problem, measure: int) -> bool:
    basic_set = problem.sets[measure]
    holds_origin = all(g.offset >= 0 for g in basic_set.g) and not any(
        h.offset for h in basic_set.h
    )
    return holds_origin and not any(p.offset for p in problem.integrands(measure))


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
    shapes = _shapes(problem, measure)
    free = [True] * len(point)
    prior = Scaling(centre, tuple(scale))
    natural = natural_scaling(shapes, [], prior, free, recentre=False)
    is_better = old.box is None or _is_much_finer(natural, old.scaling)
    return Placement(natural, None) if is_better else old


def stretched(placement: Placement, measure: RelaxedMeasure, known: Array) -> Placement:
    """Larger units for a measure without a box, if its moments grow fast with their degree.

    The ratio of two even moments in a row is the square of a length that the measure reaches,
    however little of its mass lies there.
    """
    if placement.box is not None:
        return placement
    factors = np.ones(measure.dim)
    for j in range(measure.dim):
        places = [measure.space.index.get(((j, power),)) for power in range(2, 200, 2)]
        even = measure.moments[[0, *(k for k in places if k is not None and known[k])]]
        if len(even) > 1 and (even > 0).all():
            factors[j] = np.sqrt(np.max(even[1:] / even[:-1]))
    if not factors.max(initial=0) > FAR_REACH:
        return placement
    old = placement.scaling
    powers = np.ceil(np.log2(factors.clip(1, STRONGEST_STRETCH))).astype(int).tolist()
    scale = tuple(s * TWO**power for s, power in zip(old.scale, powers))
    return Placement(Scaling(old.centre, scale), None)
