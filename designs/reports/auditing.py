"""How good any given design is."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.linalg as la

from lasserre.common import Array, one_thread

from ..approximate.sliding import Optimum, solve
from ..problem.objective import ESTIMABLE, NULL
from ..problem.problem import DesignProblem
from ..problem.proof import Maximum, ProofLimits, maximum
from ..problem.search_space import THOROUGH
from ..runs.rounding import as_weights
from ..spaces.printing import printed
from .results import Audit, Design
from .tables import read_runs
from .verdicts import judged, outside_note


@one_thread()
def audit(
    points: Any,
    model: Any,
    domain: Any,
    criterion: Any = "D",
    weights: Any = None,
    *,
    units: str = "natural",
    tol: float = 1e-6,
    max_order: int | None = None,
    time_limit: float | None = None,
    solver: str = "auto",
) -> Audit:
    """The proven efficiency of any design, its prediction variance, and what is wrong with it.

    `points` is an array, a DataFrame whose columns are matched by name, or a design. `weights`
    may be counts; without them every row is one run. The other arguments are those of `optimal`.

    >>> import lasserre as ls, sympy as sp
    >>> x = sp.Symbol("x")
    >>> report = audit([-1, 0.5, 1], [1, x, x**2], ls.box({x: (-1, 1)}))
    >>> round(report.efficiency, 4), round(report.max_variance, 4)
    (0.8255, 6.2504)
    """
    limits = ProofLimits(tol, max_order, time_limit, solver)
    problem = DesignProblem(model, domain, criterion, units)
    runs = read_runs(points, problem.space, "points").copy()
    if not len(runs):
        raise ValueError("points is empty: there is no run to audit")
    if weights is None:
        weights = points.weights if isinstance(points, Design) else np.ones(len(runs))
    weights = as_weights(weights)
    if len(weights) != len(runs):
        raise ValueError(f"weights has {len(weights)} entries, for {len(runs)} points")
    return audited(problem, runs, weights, solve(problem, limits, for_bound=True), limits)


def audited(
    problem: DesignProblem, points: Array, weights: Array, optimum: Optimum, limits: ProofLimits
) -> Audit:
    space = problem.space
    rows = problem.rows(space.region.to_unit(points), weights)
    outside, variance = np.flatnonzero(~space.contains(points)), problem.variance(rows)
    notes, mean = outside_note(outside), math.inf
    inestimable: list[Any] = []
    if variance is None:
        peak = Maximum(math.inf, math.inf, optimum.atoms.points, "")
        inestimable, worst = _blind_spots(problem, rows)
        notes.append(f"These terms cannot be estimated: {inestimable}.")
    else:
        peak = maximum(
            space, variance, problem.peaks()(variance, optimum.atoms.points, THOROUGH)[0], limits
        )
        worst = peak.points[:1]
        if peak.upper > peak.lower * (1 + limits.tol):
            notes.append(f"The maximum variance is proved only to be below {peak.upper:.7g}.")
        try:
            mean = float(np.square(problem.spread.T @ variance.root).sum())
            if not problem.mean_is_exact and problem.criterion.name != "I":
                notes.append("The mean variance is by quasi-Monte Carlo.")
        except ValueError as error:
            mean = math.nan
            notes.append(f"There is no mean variance, since {error}")
    fields = judged(problem, points, weights, optimum, limits, notes)
    if problem.criterion.name == "G":
        fields["efficiency"] = problem.size / peak.upper
        fields["estimated_efficiency"] = problem.size / peak.lower
    good = fields["efficiency"] >= 1 - limits.tol and not len(outside)
    fields["status"] = "optimal" if good else "bound"
    return Audit(
        **fields,
        max_variance=peak.lower,
        max_variance_point=printed(space, worst)[0],
        max_variance_bound=peak.upper,
        mean_variance=mean,
        outside=outside,
        inestimable=inestimable,
    )


def _blind_spots(problem: DesignProblem, rows: Array) -> tuple[list[Any], Array]:
    """The terms that a singular design cannot estimate, and a point where it predicts nothing."""
    null = la.null_space(np.linalg.qr(rows, mode="r"), NULL)
    inverse = problem.regressors.inverse / np.abs(problem.regressors.inverse).max(axis=0)
    lost = la.norm(null.T @ inverse, axis=0) > ESTIMABLE
    worst = la.norm(problem.table @ (problem.regressors.coefficients @ null), axis=1).argmax()
    return [
        term for term, gone in zip(problem.regressors.terms, lost) if gone
    ], problem.search_space.sample[[worst]]
