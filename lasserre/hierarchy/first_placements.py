"""The first coordinates of each measure of a moment problem, from its data alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq

from ..algebra.linear import rational_zero
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, ZERO, rational
from ..algebra.scaling import Scaling
from ..problem.problem import Problem
from ..sets.box import Box
from .placement import Placement, is_much_finer
from .shapes import lowest, suggested_scaling, units_at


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
        cost = None if problem.has_any_series or (box and zero is None) else problem.costs[k]
        key = (basic_set.variables, basic_set.g, basic_set.h, box, str(zero), moments, cost)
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
        scaling = _invertible(problem, measure, box.scaling, box.invertible_scaling())
    else:
        natural = suggested_scaling(problem, measure, basic_set.box.scaling, recentre=True)
        scale = tuple(s or abs(c) or ONE for c, s in zip(natural.centre, natural.scale))
        scaling = _invertible(problem, measure, natural, Scaling(natural.centre, scale))
    if stated is None:
        return Placement(scaling, box)
    standard = _standardised(scaling, stated)
    if box is None or is_much_finer(standard, scaling):
        return Placement(standard, None)
    return Placement(scaling, box)


def _invertible(problem: Problem, measure: int, own: Scaling, widened: Scaling) -> Scaling:
    """A variable that cannot move takes its unit from the integrands, if that is the finer one."""
    if own == widened:
        return own
    triples = zip(own.scale, widened.scale, units_at(problem, measure, widened).scale)
    return Scaling(own.centre, tuple(max(s, min(wide, unit)) for s, wide, unit in triples))


def _at_zero(problem: Problem, measure: int, box: Box | None, zero: tuple[fmpq, ...]) -> Scaling:
    """In a wide box, the lowest terms decide the sign near the zero, and must not be lost."""
    ranges = box or problem.sets[measure].box
    old = ranges.invertible_scaling()
    parts = zip(old.centre, old.scale, zero, ranges.closed)
    reach = Scaling(zero, tuple(s + abs(c - z) * is_closed for c, s, z, is_closed in parts))
    if box is None:
        return suggested_scaling(problem, measure, reach, recentre=False)
    natural = units_at(problem, measure, reach)
    if not is_much_finer(natural, reach):
        return reach
    # The variables about which the coefficients say nothing shrink with the others.
    ratio = min(new / old for new, old in zip(natural.scale, reach.scale))
    natural = units_at(problem, measure, Scaling(zero, tuple(ratio * s for s in reach.scale)))
    return Scaling(zero, tuple(map(min, natural.scale, reach.scale)))


def _common_zero(problem: Problem, measure: int) -> tuple[fmpq, ...] | None:
    """A point of the set where all the integrands vanish, as at an equilibrium."""
    basic_set = problem.sets[measure]
    integrands = problem.integrands(measure)
    if any(p and not p.degree for p in integrands):
        return None
    zero: Sequence[fmpq] | None = [ZERO] * basic_set.dim
    if zero and any(p.offset for p in (*integrands, *basic_set.h)):
        zero = rational_zero([*basic_set.h, *lowest(integrands, Polynomial({}))], zero)
        if zero is None or any(p(zero) for p in integrands):
            return None
    elif _has_axis_of_zeros(integrands):
        # The quadratic form of a matrix vanishes at y = 0 for every x, so x has its own centre.
        centre = suggested_scaling(problem, measure, basic_set.box.scaling, recentre=True).centre
        if not any(p(centre) for p in (*integrands, *basic_set.h)):
            zero = centre
    return tuple(zero) if zero and all(g(zero) >= 0 for g in basic_set.g) else None


def _has_axis_of_zeros(polynomials: Sequence[Polynomial]) -> bool:
    """Whether some variable is in no term by itself."""
    words = set().union(*(p.terms for p in polynomials))
    return bool({j for word in words for j, _ in word} - {w[0][0] for w in words if len(w) == 1})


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
