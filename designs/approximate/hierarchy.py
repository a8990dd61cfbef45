"""The two steps: the optimal moments from a relaxation, then atoms that have those moments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import one_thread
from lasserre.sliding import Atoms

from ..problem.problem import DesignProblem
from ..problem.proof import ProofLimits
from ..problem.regressors import Regressors
from ..reports.results import ApproximateDesign
from ..reports.verdicts import approximate_design
from ..spaces.slices import Slice
from . import sliding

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
        self._problem, space, regressors = problem, problem.space, problem.regressors
        free = {j: space.levels[j] for j in space.free}
        count, limit = space.count(free), MAX_MEASURES if len(space.moving) else MAX_POINTS
        if count > limit or count * problem.size**2 > MAX_ENTRIES:
            raise ls.TooLarge(
                f"the levels have {count:,} combinations, too many for the hierarchy; {INSTEAD}"
            )
        self._slices = list(space.slices(free)) if len(space.moving) else []
        self.measures = [ls.Measure(part.region) for part in self._slices]
        if self._slices:
            self._check_size(max(regressors.degree, 1))
            series = [_series(part, regressors) for part in self._slices]
            information = sum(mu(g.outer()) for mu, g in zip(self.measures, series))
            conditions: list[Any] = [sum(mu(1) for mu in self.measures) == 1]
        else:
            self._points, self._weights = np.vstack(list(space.listing(free))), ls.unknowns(count)
            values = regressors(self._points)
            products = (values[:, :, None] * values[:, None]).reshape(count, -1)
            information = (self._weights @ products).reshape(problem.size, problem.size)
            conditions = [self._weights.sum() == 1, self._weights >= 0]
        self._information: Any = information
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

    def _criterion(self, information: Any) -> tuple[Any, list[Any]]:
        objective = self._problem.objective
        root, scale = objective.root, objective.scaled(1.0)
        if not 0 < scale < math.inf:
            raise ValueError("the criterion overflows in these units. Pass units='coded'.")
        if root.shape[1] < len(root):
            level = ls.unknowns()
            return scale * level, [ls.psd(information - level * (root @ root.T))]
        transform = root.T if objective.q >= 0 else (root / (root**2).sum(axis=0)).T
        return ls.phi(information, objective.q, transform=math.sqrt(scale) * transform), []

    def _atoms(self, solution: ls.Solution) -> Atoms:
        if not self._slices:
            points, weights = self._points, solution[self._weights]
        else:
            found = [solution[mu] for mu in self.measures]
            weights = np.concatenate([own.weights for own in found])
            points = np.vstack(
                [
                    part.lift(part.region.to_unit(own.points))
                    for part, own in zip(self._slices, found)
                ]
            )
        atoms = Atoms.of(points, weights)[weights > 0]
        return atoms.with_masses(atoms.masses / atoms.masses.sum())

    def _polished(self, solution: ls.Solution, limits: ProofLimits) -> ApproximateDesign:
        """The design of a solution. Where its atoms fall short, the result says so."""
        problem = self._problem
        atoms = self._atoms(solution) if solution.value > 0 else None
        value = 0.0
        if atoms is not None:
            value = problem.objective.value(problem.rows(atoms.points, atoms.masses))
        if atoms is not None and value > 0:
            optimum = sliding.polished(problem, atoms, limits)
        else:
            optimum = sliding.solve(problem, limits)
        share = value / (optimum.level * optimum.peak.lower)
        notes = []
        if share < 1 - max(ATTAINED, limits.tol):
            notes.append(
                f"The relaxation's atoms reach only {share:.6f} of the optimum, so the sliding "
                "engine completed the design."
            )
        return approximate_design(problem, optimum, limits, "hierarchy", notes)

    @one_thread()
    def design(self, solution: ls.Solution, *, tol: float = 1e-6) -> ApproximateDesign:
        """The atoms of a solution of `problem`, polished, with their proven efficiency."""
        if not isinstance(solution, ls.Solution):
            raise TypeError(f"solution must be a lasserre.Solution, not {type(solution).__name__}")
        return self._polished(solution, ProofLimits(tol, None, None, "auto"))

    def solved(self, limits: ProofLimits) -> ApproximateDesign:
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
    return DesignProgram(DesignProblem(model, domain, criterion, units))
