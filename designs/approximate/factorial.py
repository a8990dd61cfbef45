"""The full factorial as the approximate optimum, without listing its runs.

It is optimal for main effects and interactions of two-level and categorical factors, where a search
through thousands of combinations would only come close to it.
"""

from __future__ import annotations

import numpy as np

from ..problem.fit import sensitivity_at
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.problem import DesignProblem
from ..proofs.maximum import maximum
from .optimum import Optimum
from .pool import evenly


def full_factorial(
    problem: DesignProblem, stage: InformationFunction, limits: DesignLimits
) -> Optimum | None:
    """Equal weights on all labels and on the ends of all ranges, if that is optimal."""
    space = problem.space
    regressors = problem.regressors
    if (
        not (space.is_box and isinstance(regressors, PolynomialRegressors))
        or problem.given is not None
    ):
        return None
    basis = regressors.basis
    if not np.delete(regressors.is_linear, list(basis.marks)).all():
        return None
    # The factors are independent, so the mean of a product of terms is the product of their means.
    gram = np.ones((len(basis), len(basis)))
    for j in range(space.dim):
        ends = space.levels[j][[0, -1]] if j in space.levels else np.array([-1.0, 1.0])
        part, places = basis.restricted([j])
        table = part(basis.marks.get(j, ends)[:, None])
        gram *= (table.T @ table / len(table))[np.ix_(places, places)]
    values, vectors = np.linalg.eigh(regressors.coefficients.T @ gram @ regressors.coefficients)
    rows = (vectors * np.sqrt(values.clip(0))).T
    if (tangent := stage.at(rows)) is None:
        return None
    sensitivity = sensitivity_at(regressors, tangent, None)
    points = problem.search_space.lattice()
    heights = sensitivity(points)
    level = problem.level(stage, tangent)
    value = problem.objective.value(rows)
    if level * heights.max() > value * (1 + limits.tol / 4):
        return None
    peak = maximum(space, sensitivity, points[np.argsort(-heights)[: 4 * problem.size]], limits)
    if level * peak.lower > value * (1 + limits.tol / 4):
        return None
    return Optimum(evenly(points), value, sensitivity, level, peak)
