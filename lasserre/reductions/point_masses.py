"""A moment problem that fixes only the mass is the minimum of a polynomial."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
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


@dataclass(frozen=True, eq=False)
class MassRow:
    """Row `index` is `weight` times the sum of the masses, and says that this sum is `total`."""

    index: int
    weight: fmpq
    total: fmpq


def mass_row(problem: Problem) -> MassRow | None:
    """The first row that fixes a positive total mass. The problem must have no scalars."""
    program = problem.program
    for index in np.flatnonzero(program.rhs).tolist():
        weight, *others = problem.polynomials_of(program.row(index))
        if weight and not weight.degree and all(other == weight for other in others):
            total = read_float(program.rhs[index]) / weight.offset
            return MassRow(index, weight.offset, total) if total > 0 else None
    return None


def as_point_masses(problem: Problem) -> PointMasses | None:
    program = problem.program
    has_more = not problem.is_linear_in_measures or len(program.inequalities)
    if has_more or len(program.rhs) != 1 or len({one.variables for one in problem.sets}) != 1:
        return None
    if not problem.sets[0].dim or not (mass := mass_row(problem)):
        return None
    objective, *others = problem.costs
    if any(other != objective for other in others) or not objective.degree:
        return None
    return PointMasses(objective, mass.total, mass.weight)
