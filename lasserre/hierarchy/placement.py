"""The first coordinates of each measure of a moment problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..algebra.polynomial import Word
from ..algebra.rationals import ONE, ZERO, rational
from ..algebra.scaling import Scaling
from ..problem.problem import Problem
from ..sets.box import Box

# A box is given up for the stated mean and deviation if it is this many deviations wide.
WIDE_BOX = 8


@dataclass(frozen=True, eq=False)
class Placement:
    """With a `box`, the scaling maps it into [-1, 1]^d."""

    scaling: Scaling
    box: Box | None


def first_placements(
    problem: Problem, boxes: Sequence[Box | None], is_exact: bool
) -> list[Placement]:
    """`boxes` are the proven ones. Measures with the same set and data share a placement."""
    shared: dict[tuple[int, Scaling], Placement] = {}
    placements = []
    for k, (basic_set, box) in enumerate(zip(problem.sets, boxes)):
        if box is not None:
            scaling = box.invertible_scaling()
        else:
            shapes = (
                []
                if problem.has_series(k)
                else [p for p in problem.integrands(k) if len(p.terms) > 1]
            )
            scaling = basic_set.scaling(shapes, basic_set.box)
            scaling = Scaling(
                scaling.centre,
                tuple(s or abs(c) or ONE for c, s in zip(scaling.centre, scaling.scale)),
            )
        standard = (
            scaling
            if problem.has_series(k)
            else _standardised(scaling, _stated_moments(problem, k))
        )
        if box is None or any(
            WIDE_BOX * new < old for new, old in zip(standard.scale, scaling.scale)
        ):
            scaling, box = standard, None
        if is_exact and _vanishes_at_origin(problem, k):
            # Every Gram matrix is then singular, and only pruning in monomials shows how.
            reach = tuple(abs(c) + s for c, s in zip(scaling.centre, scaling.scale))
            scaling, box = Scaling((ZERO,) * basic_set.dim, reach), None
        placements.append(shared.setdefault((id(basic_set), scaling), Placement(scaling, box)))
    return placements


def _vanishes_at_origin(problem: Problem, measure: int) -> bool:
    basic_set = problem.sets[measure]
    holds_origin = all(g.offset >= 0 for g in basic_set.g) and not any(
        h.offset for h in basic_set.h
    )
    return holds_origin and not any(p.offset for p in problem.integrands(measure))


def _stated_moments(problem: Problem, measure: int) -> dict[Word, float]:
    """The value of each row in which the measure integrates a single word of degree at most 2."""
    program = problem.program
    stated = {}
    for row in np.flatnonzero(np.diff(program.rows.indptr) <= len(problem.sets)):
        p = problem.polynomials_of(program.rows[[row]], only=measure)[measure]
        if len(p.terms) == 1 and p.degree <= 2:
            stated[next(iter(p.terms))] = program.rhs[row] / p.floats[0]
    return stated


def _standardised(scaling: Scaling, stated: dict[Word, float]) -> Scaling:
    """The scaling, moved to each variable's mean and deviation, where those are stated."""
    centre, scale = list(scaling.centre), list(scaling.scale)
    mass = stated.get((), 0.0)
    for j in range(len(centre) if mass > 0 else 0):
        mean = stated.get(((j, 1),), 0.0) / mass
        if (variance := stated.get(((j, 2),), 0.0) / mass - mean**2) > 1e-14 * mean**2:
            centre[j] = rational(mean)
            scale[j] = rational(math.sqrt(variance))
    return Scaling(tuple(centre), tuple(scale))
