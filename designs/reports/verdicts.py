"""From points and weights to a result: its value as printed, its efficiency and its message."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as la

from lasserre.common import Array

from ..approximate.sliding import Optimum
from ..problem.fit import Sensitivity
from ..problem.objective import ESTIMABLE
from ..problem.problem import DesignProblem
from ..problem.proof import ProofLimits
from ..spaces.printing import printed
from .resolution import rounded
from .results import ApproximateDesign, ExactDesign


def judged(
    problem: DesignProblem,
    points: Array,
    weights: Array,
    optimum: Optimum,
    limits: ProofLimits,
    notes: list[str],
) -> dict[str, Any]:
    """The fields that all results share. `points` are in the user's units."""
    regressors = problem.regressors
    rows = problem.rows(problem.space.region.to_unit(points), weights)
    rows = la.qr(rows, mode="r")[0][: problem.size]
    value, tangent = (
        problem.objective.value(rows),
        problem.objective.stages(free_weights=False)[-1].at(rows),
    )
    efficiency = value / optimum.upper_bound
    efficiency = min(efficiency, 1.0) if efficiency < 1 + ESTIMABLE else efficiency
    with np.errstate(over="ignore", invalid="ignore"):
        natural = rows @ regressors.transform.T
        information = natural.T @ natural
    return {
        "points": points,
        "weights": weights,
        "variables": problem.space.variables,
        "criterion": problem.criterion.name,
        "value": problem.objective.scaled(value),
        "upper_bound": problem.objective.scaled(optimum.upper_bound),
        "efficiency": efficiency,
        "estimated_efficiency": value / (optimum.level * optimum.peak.lower),
        "status": "optimal" if efficiency >= 1 - limits.tol else "bound",
        "information": information,
        "terms": regressors.terms,
        "dropped": regressors.dropped,
        "units": problem.units,
        "coding": problem.coding,
        "message": " ".join([*notes, *_caveats(problem, optimum, limits)]),
        "_problem": problem,
        "_optimum": optimum,
        "_limits": limits,
        "_sensitivity": Sensitivity(regressors, tangent.gradient_root) if tangent else None,
        "_variance": problem.variance(rows),
    }


def _caveats(problem: DesignProblem, optimum: Optimum, limits: ProofLimits) -> list[str]:
    notes, peak = [], optimum.peak
    best = problem.objective.value(problem.rows(optimum.atoms.points, optimum.atoms.masses))
    if best < optimum.upper_bound * (1 - limits.tol):
        why = peak.reason if peak.upper > peak.lower * (1 + limits.tol / 2) else ""
        notes.append(
            f"The best value is known only to within {1 - best / optimum.upper_bound:.1e}, so the "
            f"true efficiency may be that much higher: {why or 'the search for it stopped early'}."
        )
    if dropped := problem.regressors.dropped:
        notes.append(f"Dropped, since they depend on earlier terms on this domain: {dropped}.")
    if problem.criterion.name == "I" and not problem.mean_is_exact:
        notes.append(
            "The mean over this domain is by quasi-Monte Carlo, and the proof holds for that mean."
        )
    return notes


def _at_ends(problem: DesignProblem, points: Array) -> list[str]:
    space = problem.space
    ends = (points == space.region.lower) | (points == space.region.upper)
    if len(space.moving) and ends[:, space.moving].all():
        return [
            "Only the ends of the ranges are used. That is right for this model, but "
            "cannot reveal curvature that it lacks."
        ]
    return []


def approximate_design(
    problem: DesignProblem, optimum: Optimum, limits: ProofLimits, method: str, notes: list[str]
) -> ApproximateDesign:
    points = printed(problem.space, optimum.atoms.points)
    order = np.lexsort(optimum.atoms.points.round(7).T[::-1])
    notes = notes + _at_ends(problem, points)
    fields = judged(problem, points[order], optimum.atoms.masses[order], optimum, limits, notes)
    if fields["_variance"] is None:
        singular = "The information matrix is singular: this design cannot estimate every term."
        fields["message"] = f"{singular} {fields['message']}".strip()
    # Where the criterion has no gradient to speak of, the sensitivity is that of the certificate.
    own, peak = fields["_sensitivity"], optimum.peak
    if own is None or own(peak.points).max() > peak.lower * (1 + limits.tol / 10):
        fields["_sensitivity"] = optimum.sensitivity
    return ApproximateDesign(**fields, method=method)


def exact_design(
    problem: DesignProblem, points: Array, made: int, optimum: Optimum, limits: ProofLimits
) -> ExactDesign:
    notes = _at_ends(problem, points)
    if len(np.unique(points[made:], axis=0)) < len(points) - made:
        notes.append("Some runs repeat. That is intended: each must be made afresh.")
    notes += outside_note(np.flatnonzero(~problem.space.contains(points[:made])))
    weights = np.full(len(points), 1 / len(points))
    return ExactDesign(**judged(problem, points, weights, optimum, limits, notes), made=made)


def rounded_design(design: ExactDesign, resolution: Any) -> ExactDesign:
    problem, made = design._problem, design.made
    points = np.vstack(
        [design.points[:made], rounded(design.points[made:], problem.space, resolution)]
    )
    result = exact_design(problem, points, made, design._optimum, design._limits)
    if design.value and not result.value:
        raise ValueError(
            "at this resolution the runs no longer estimate the model. Use a finer one, or declare "
            "the settings as designs.levels, so that the search keeps to them."
        )
    return result


def outside_note(rows: Array) -> list[str]:
    if not len(rows):
        return []
    shown = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8} more" if len(rows) > 8 else "")
    return [
        f"Outside the domain, but counted in the value, which can pass the optimum: rows {shown}."
    ]
