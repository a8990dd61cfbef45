"""The two steps: the optimal moments from a relaxation, then atoms that have those moments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import one_thread
from lasserre.sliding import Atoms

from ..problem.fit import Sensitivity
from ..problem.peaks import distinct
from ..problem.proof import Effort
from ..problem.regressors import Regressors
from ..problem.study import Study
from ..reports.results import ApproximateDesign
from ..reports.verdicts import approximate_design
from ..spaces.slices import Slice
from . import sliding
from .pool import first_guess

NEAR = 0.9  # Atoms with this share of the relaxation's value are worth a polish.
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

    def __init__(self, study: Study) -> None:
        self._study, space, regressors = study, study.space, study.regressors
        free = {j: space.levels[j] for j in space.free}
        count, limit = space.count(free), MAX_MEASURES if len(space.moving) else MAX_POINTS
        if count > limit or count * study.size**2 > MAX_ENTRIES:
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
            information = (self._weights @ products).reshape(study.size, study.size)
            conditions = [self._weights.sum() == 1, self._weights >= 0]
        self._information: Any = information
        criterion, more = self._criterion(information)
        self.problem = ls.MomentProblem(maximize=criterion, subject_to=conditions + more)

    def _check_size(self, order: int) -> None:
        dim = len(self._study.space.moving)
        moments = math.comb(dim + 2 * order, dim) * len(self._slices)
        if moments > MAX_MOMENTS or moments * self._study.size**2 > MAX_ENTRIES:
            raise ls.TooLarge(
                f"the least relaxation has {moments:,} moments for {self._study.size} terms, which "
                f"takes gigabytes and hours; {INSTEAD}"
            )

    def _criterion(self, information: Any) -> tuple[Any, list[Any]]:
        objective = self._study.objective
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

    def _on_peaks(self, solution: ls.Solution) -> Atoms:
        """Where extraction fails: a design with these moments sits on their sensitivity's peaks."""
        study, objective = self._study, self._study.objective.stages()[0]
        flat = solution.relaxation.functional(self._information) @ solution.relaxed_moments
        values, vectors = np.linalg.eigh(flat.reshape(study.size, study.size))
        tangent = objective.at((vectors * np.sqrt(values.clip(1e-12 * values[-1]))).T)
        points = first_guess(study, objective).points[: study.size]
        if tangent:
            peaks, heights = study.peaks()(
                Sensitivity(study.regressors, tangent.gradient_root), points
            )
            points = distinct(np.vstack([points, peaks[heights > NEAR * heights[0]]]))
        return Atoms.of(points, np.full(len(points), 1 / len(points)))

    @one_thread()
    def design(self, solution: ls.Solution, *, tol: float = 1e-6) -> ApproximateDesign:
        """The atoms of a solution of `problem`, polished, with their proven efficiency."""
        if not isinstance(solution, ls.Solution):
            raise TypeError(f"solution must be a lasserre.Solution, not {type(solution).__name__}")
        effort = Effort(tol, None, None, "auto")
        optimum = sliding.polished(self._study, self._atoms(solution), effort)
        return approximate_design(self._study, optimum, effort, "hierarchy")

    def solved(self, effort: Effort) -> sliding.Optimum:
        """Climb until the atoms attain the relaxation's value, and prove the last ones."""
        study = self._study
        dim, least = len(study.space.moving), self.problem.least_order
        orders = effort.orders(dim, least, max(len(self.measures), 1) ** 3)
        if not orders:
            raise ls.TooLarge(
                f"the hierarchy starts at order {least}: pass max_order={least} or more; {INSTEAD}"
            )
        atoms = None
        for order in orders:
            relaxation = self.problem.relax(order)
            solution = relaxation.solve(solver=effort.solver, time_limit=effort.time_left or None)
            if math.isfinite(solution.relaxation_value):
                extracted = solution.value >= NEAR * solution.relaxation_value
                start = self._atoms(solution) if extracted else self._on_peaks(solution)
                atoms = sliding.polished(study, start, None).atoms
                value = study.objective.scaled(
                    study.objective.value(study.rows(atoms.points, atoms.masses))
                )
                if value >= solution.relaxation_value * (1 - ATTAINED):
                    break
            if effort.time_left == 0 or not self.measures:
                break
        if atoms is None:
            raise ValueError(
                f"up to order {order}, no relaxation was solved. Raise max_order or "
                "time_limit, or use method='sliding'."
            )
        return sliding.polished(study, atoms, effort)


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
    return DesignProgram(Study(model, domain, criterion, units))
