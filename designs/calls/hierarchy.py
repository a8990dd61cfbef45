"""The two steps: the optimal moments from a relaxation, then atoms that have those moments."""

from __future__ import annotations

import math
from functools import reduce
from operator import add
from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import one_thread
from lasserre.sliding import Atoms

from ..approximate.pool import rescaled
from ..approximate.solve import solve
from ..approximate.stages import polished
from ..problem.inputs import model_and_space
from ..problem.limits import DesignLimits
from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.problem import DesignProblem
from ..problem.regressors import Regressors
from ..reports.results import ApproximateDesign
from ..spaces.slices import Slice

ATTAINED = 1e-5  # A relaxation this near the value of a design is exact, up to its solver's error.
MAX_MEASURES = 64  # All combinations of levels share one dense system.
MAX_POINTS = 2000  # Likewise for the weights on a finite set.
MAX_MOMENTS = 10_000
MAX_ENTRIES = 4e7  # Of the dense map from moments to the information matrix.
INSTEAD = "method='sliding' has no such limit"


class DesignProgram:
    """A design problem as a `lasserre.MomentProblem`, made by `moment_problem`.

    Attributes
    ----------
    problem
        Its optimal value is the design's `value`. `problem.relax(order).to_picos()` compiles it.
    measures
        The design as a measure on the continuous factors: one for each combination of levels.

    Examples
    --------
    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> program = moment_problem([1, x], ls.box({x: (0, 4)}))
    >>> solution = program.problem.solve()
    >>> round(solution.value, 6), program.design(solution).points.ravel()
    (2.0, array([0., 4.]))
    """

    def __init__(self, problem: DesignProblem) -> None:
        self._problem = problem
        space = problem.space
        regressors = problem.regressors
        if not isinstance(regressors, PolynomialRegressors):
            raise ValueError(f"the hierarchy needs a model of polynomials; {INSTEAD}")
        free = space.free_levels
        count = space.count(free)
        limit = MAX_MEASURES if len(space.moving) else MAX_POINTS
        if count > limit or count * problem.size**2 > MAX_ENTRIES:
            raise ls.TooLarge(
                f"the levels have {count:,} combinations, too many for the hierarchy; {INSTEAD}"
            )
        self._slices = list(space.slices(free)) if len(space.moving) else []
        self.measures = [ls.Measure(part.region) for part in self._slices]
        if self._slices:
            self._check_size(max(regressors.degree, 1))
            series = [_series(part, regressors) for part in self._slices]
            information = reduce(add, (mu(g.outer()) for mu, g in zip(self.measures, series)))
            conditions = [reduce(add, (mu(1) for mu in self.measures)) == 1]
        else:
            self._points = np.vstack(list(space.listing(free)))
            self._weights = ls.unknowns(count)
            values = regressors(self._points)
            products = (values[:, :, None] * values[:, None]).reshape(count, -1)
            information = (self._weights @ products).reshape(problem.size, problem.size)
            conditions = [self._weights.sum() == 1, self._weights >= 0]
        criterion, more = self._criterion(information)
        self.problem = ls.MomentProblem(maximize=criterion, subject_to=conditions + more)

    def _check_size(self, order: int) -> None:
        dim = len(self._problem.space.moving)
        moments = math.comb(dim + 2 * order, dim) * len(self._slices)
        if moments > MAX_MOMENTS or moments * self._problem.size**2 > MAX_ENTRIES:
            raise ls.TooLarge(
                f"the least relaxation has {moments:,} moments for {self._problem.size} terms, "
                f"which takes gigabytes and hours; {INSTEAD}"
            )

    def _criterion(self, information: ls.Affine) -> tuple[object, list[ls.Condition]]:
        objective = self._problem.objective
        root = objective.root
        scale = objective.scaled(1.0)
        if not 0 < scale < math.inf:
            raise ValueError("the criterion overflows in these units. Pass units='coded'.")
        if root.shape[1] == 1 < len(root):
            level = ls.unknowns()
            return scale * level, [ls.psd(information - level * (root @ root.T))]
        if objective.is_partial:
            # The information C about the terms of interest is the largest with M >= B C B'.
            count = root.shape[1]
            rows, columns = np.triu_indices(count)
            units = np.zeros((len(rows), count, count))
            units[np.arange(len(rows)), rows, columns] = units[
                np.arange(len(rows)), columns, rows
            ] = 1
            partial = (ls.unknowns(len(rows)) @ units.reshape(len(rows), -1)).reshape(count, count)
            criterion = ls.phi(partial, 0, transform=math.sqrt(scale) * np.eye(count))
            return criterion, [ls.psd(information - root @ partial @ root.T)]
        transform = root.T if objective.q >= 0 else (root / (root**2).sum(axis=0)).T
        return ls.phi(information, objective.q, transform=math.sqrt(scale) * transform), []

    def _atoms(self, solution: ls.Solution) -> Atoms:
        if not self._slices:
            points = self._points
            weights = solution[self._weights]
        else:
            found = [solution[mu] for mu in self.measures]
            weights = np.concatenate([own.weights for own in found])
            points = np.vstack(
                [
                    part.lift(part.region.to_unit(own.points))
                    for part, own in zip(self._slices, found)
                ]
            )
        return rescaled(Atoms.of(points, weights)[weights > 0])

    def _polished(self, solution: ls.Solution, limits: DesignLimits) -> ApproximateDesign:
        """The design of a solution. Where its atoms fall short, the result says so."""
        problem = self._problem
        atoms = self._atoms(solution) if solution.value > 0 else None
        value = 0.0 if atoms is None else problem.value(atoms)
        if atoms is not None and value > 0:
            optimum = polished(problem, atoms, limits)
        else:
            optimum = solve(problem, limits)
        share = value / optimum.estimate
        notes = []
        if share < 1 - max(ATTAINED, limits.tol):
            notes.append(
                f"The relaxation's atoms reach only {share:.6f} of the optimum, so the sliding "
                "engine completed the design."
            )
        return ApproximateDesign.of(problem, optimum, limits, "hierarchy", notes)

    @one_thread()
    def design(self, solution: ls.Solution, *, tol: float = 1e-6) -> ApproximateDesign:
        """The atoms of a solution of `problem`, polished, with their proven efficiency."""
        if not isinstance(solution, ls.Solution):
            raise TypeError(f"solution must be a lasserre.Solution, not {type(solution).__name__}")
        return self._polished(solution, DesignLimits(tol))

    def solved(self, limits: DesignLimits) -> ApproximateDesign:
        """Both steps. The core raises the order until its atoms attain the relaxation's value."""
        solution = self.problem.solve(
            max_order=limits.max_order,
            solver=limits.solver,
            tol=limits.tol,
            time_limit=limits.time_limit and limits.time_limit / 2,
        )
        return self._polished(solution, limits)


def _series(part: Slice, regressors: Regressors) -> ls.Series:
    return part.region.interpolate(lambda v: regressors(part.lift(v)), regressors.degree)


@one_thread()
def moment_problem(
    model: Any, domain: Any, criterion: Any = "D", *, units: str = "natural"
) -> DesignProgram:
    """The first step of `optimal(..., method="hierarchy")`, to inspect or to hand to PICOS.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> program = moment_problem([1, x, x**2], ls.box({x: (-1, 1)}), "A")
    >>> round(program.problem.relax(order=2).solve().relaxation_value, 6)
    0.375
    """
    return DesignProgram(DesignProblem(*model_and_space(model, domain), criterion, units))
