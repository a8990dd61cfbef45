"""A moment problem that fixes only the mass is the minimum of a polynomial."""

from __future__ import annotations

from dataclasses import dataclass

from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import read_float
from ..problem.problem import Problem


@dataclass(frozen=True, eq=False)
class PointMasses:
    """The problem's minimum is `mass` times that of `objective` on the union of its sets.

    Its row is `weight` times the mass, so the row's multiplier is a lower bound over `weight`.
    """

    objective: Polynomial
    mass: fmpq
    weight: fmpq


def as_point_masses(problem: Problem) -> PointMasses | None:
    program = problem.program
    has_more = problem.scalars or program.blocks or len(program.inequalities) or program.smooth
    if has_more or len(program.rhs) != 1 or len({one.variables for one in problem.sets}) != 1:
        return None
    if not problem.sets[0].dim:
        return None
    weights = set(problem.polynomials_of(program.row(0)))
    weight = weights.pop()
    if weights or weight.degree or not weight or not read_float(program.rhs[0]) / weight.offset > 0:
        return None
    objective, *others = problem.polynomials_of(program.cost)
    if any(other != objective for other in others) or not objective.degree:
        return None
    return PointMasses(objective, read_float(program.rhs[0]) / weight.offset, weight.offset)
