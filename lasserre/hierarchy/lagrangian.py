"""Bounds on a moment problem from the minimum of its Lagrangian, which is a polynomial.

For any multipliers l of the rows and w >= 0 of the inequalities, feasible measures of total mass m
have an objective of at least

    l'rhs - w'constants + m * min(cost - l'rows - w'inequalities),

with the minimum taken over their sets. So all that finds the minimum of a polynomial, in a wide box
or at any order, serves a moment problem too.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import rational, rationals, round_down, to_float
from ..certificates.decomposition import TERM_ROUNDING
from ..certificates.duality import DualBound
from ..common import Array
from ..problem.options import Options
from ..problem.problem import AtomicSolution, Problem
from ..reductions.point_masses import MassRow, mass_row
from ..relaxation.relaxation import Multipliers
from .loop import Work
from .minimum import MinimumSearch
from .verdict import Bounds, verdict

# The minimum is wanted to this share of the caller's tolerance, since the multipliers cost some.
TOLERANCE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class LagrangianMinimum:
    """`minima` holds what was found on each set. `atoms` put all the mass on the best point."""

    minima: list[Bounds]
    bound: DualBound | None
    atoms: AtomicSolution | None


@dataclass(frozen=True, eq=False)
class Lagrangian:
    problem: Problem
    mass: MassRow
    options: Options

    @classmethod
    def of(cls, problem: Problem, options: Options) -> Lagrangian | None:
        """None unless the problem is linear in its integrals, and a row fixes the total mass."""
        is_plain = problem.is_linear_in_measures and not problem.has_any_series
        if not is_plain or not (mass := mass_row(problem)):
            return None
        own = replace(options, tol=TOLERANCE_SHARE * options.tol, all_points=False)
        return cls(problem, mass, own)

    def minimised(self, given: Multipliers | None) -> Generator[Work, None, LagrangianMinimum]:
        """With no multipliers, every constraint but the mass is left out."""
        program = self.problem.program
        rows = given.rows.copy() if given else np.zeros(len(program.rhs))
        rows[self.mass.index] = 0
        weights = given.inequalities if given else np.zeros(len(program.inequalities))
        multipliers = Multipliers(rows, weights, [])
        minima = []
        for basic_set, slack in zip(self.problem.sets, self._slacks(multipliers)):
            search = MinimumSearch(slack, [basic_set], self.options)
            yield from search.steps()
            minima.append(verdict(search))
        return LagrangianMinimum(minima, self._bound(minima, multipliers), self._atoms(minima))

    def _slacks(self, multipliers: Multipliers) -> list[Polynomial]:
        slacks = self.problem.slack_polynomials(rationals(multipliers.rows).tolist())
        matrix = self.problem.program.inequalities.matrix
        for i in np.flatnonzero(multipliers.inequalities).tolist():
            weight = rational(multipliers.inequalities[i])
            own = self.problem.polynomials_of(matrix[[i]].toarray()[0])
            slacks = [slack - p * weight for slack, p in zip(slacks, own)]
        return slacks

    def _bound(self, minima: list[Bounds], multipliers: Multipliers) -> DualBound | None:
        program = self.problem.program
        is_mass = np.arange(len(program.rhs)) == self.mass.index
        lowers = [one.lower for one in minima if one.status != "infeasible"]
        if not lowers:
            ray = is_mass / to_float(self.mass.weight)
            return DualBound(np.inf, Multipliers(ray, 0 * multipliers.inequalities, []))
        if None in lowers:
            return None
        least: fmpq = min(lower for lower in lowers if lower is not None)
        terms = np.append(
            multipliers.rows * program.rhs,
            -multipliers.inequalities * program.inequalities.constant,
        )
        value = least * self.mass.total + sum(rationals(terms).tolist())
        value -= rational(TERM_ROUNDING * np.abs(terms).sum())
        rows = np.where(is_mass, to_float(least / self.mass.weight), multipliers.rows)
        return DualBound(round_down(value), replace(multipliers, rows=rows))

    def _atoms(self, minima: list[Bounds]) -> AtomicSolution | None:
        attained = [(one.members[0].value, k) for k, one in enumerate(minima) if one.members]
        if not attained:
            return None
        best = min(attained)[1]
        points: list[Array] = [np.zeros((0, one.dim)) for one in self.problem.sets]
        points[best] = minima[best].members[0].point[None]
        weights = [np.full(len(own), to_float(self.mass.total)) for own in points]
        return AtomicSolution(points, weights, np.zeros(0))
