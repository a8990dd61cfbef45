"""Duality gaps, computed from the data and a pair of points alone.

Each function returns the relative gap and the dual point that it used. A correlation may pass its
bound by the rounding error of its own inner product.
"""

from typing import Any

import numpy as np

from lasserre.common import Array

from ..inputs import ROUNDING, nonzero
from .problem import RegressionProblem


def residual(problem: RegressionProblem, coef: Array) -> Array:
    support = np.flatnonzero(coef)
    if 8 * len(support) > len(coef):
        return problem.y - problem.X @ coef
    return problem.y - problem.X[:, support] @ coef[support]


def penalized_gap(
    problem: RegressionProblem,
    coef: Array,
    rest: Array,
    dual: Array,
    level: Array | float,
    scores: Array | None = None,
) -> tuple[float, Array]:
    """For `|r|^2 / 2 + level |b|_1`, with dual `y'u - |u|^2 / 2` on `|X'u| <= level`.

    If the problem is `positive`, then `b >= 0`, and the dual constraint is `X'u <= level`. Given
    one row per level, it returns the largest gap. A caller that has `X'u` passes it as `scores`.
    """
    if problem.positive and (coef < 0).any():
        return np.inf, dual
    scores, peak = _correlations(problem, dual, scores)
    shrink = np.where(peak > level, level / nonzero(peak), 1.0)
    dual = shrink[..., None] * dual
    penalty = level * np.abs(coef).sum(axis=-1)
    gap = np.vecdot(rest - dual, rest - dual) / 2 + penalty - shrink * np.vecdot(coef, scores)
    value = np.vecdot(rest, rest) / 2 + penalty + ROUNDING * (problem.y @ problem.y)
    return float((np.abs(gap) / nonzero(value)).max()), dual


def constrained_gap(
    problem: RegressionProblem, coef: Array, rest: Array, dual: Array, radius: float
) -> tuple[float, Array]:
    """For `|r|^2 / 2` on `|b|_1 <= radius`, with dual `y'u - |u|^2 / 2 - radius |X'u|_inf`."""
    scores, peak = _correlations(problem, dual)
    gap = np.sum((rest - dual) ** 2) / 2 + radius * peak - coef @ scores
    floor = ROUNDING * (problem.y @ problem.y)
    violation = _relative(max(np.abs(coef).sum() - radius, 0.0), radius)
    return max(_relative(gap, rest @ rest / 2 + radius * peak + floor), violation), dual


def square_root_gap(
    problem: RegressionProblem, coef: Array, rest: Array, direction: Array, ratio: float
) -> tuple[float, Array]:
    """For `|r| + ratio |b|_1`, with dual `y'u` on `|u| <= 1` and `|X'u| <= ratio`."""
    size = max(np.linalg.norm(direction), _correlations(problem, direction)[1] / ratio)
    dual = direction / size if size else direction
    value = np.linalg.norm(rest) + ratio * np.abs(coef).sum()
    # When y is fitted exactly, the residual is all rounding, and can dwarf a small penalty.
    rounding = ROUNDING * (np.linalg.norm(problem.y) + np.abs(coef) @ problem.norms)
    return _relative(max(abs(value - problem.y @ dual) - rounding, 0.0), value), dual


def pursuit_gap(
    problem: RegressionProblem, coef: Array, rest: Array, direction: Array, radius: float
) -> tuple[float, Array]:
    """For `|b|_1` on `|r| <= radius`, with dual `y'u - radius |u|` on `|X'u| <= 1`."""
    peak = _correlations(problem, direction)[1]
    dual = direction / peak if peak and coef.any() else np.zeros_like(direction)
    value = np.abs(coef).sum()
    gap = _relative(value - problem.y @ dual + radius * np.linalg.norm(dual), value)
    violation = _relative(max(np.linalg.norm(rest) - radius, 0.0), np.linalg.norm(problem.y))
    return max(gap, violation), dual


def dantzig_gap(
    problem: RegressionProblem, coef: Array, dual: Array, bound: float
) -> tuple[float, Array]:
    """For `|b|_1` on `|X'r| <= bound`, with dual `y'Xu - bound |u|_1` on `|X'Xu| <= 1`."""
    image = problem.X @ dual
    peak = max(_correlations(problem, image)[1], 1.0)
    value = np.abs(coef).sum()
    gap = _relative(value - (problem.y @ image - bound * np.abs(dual).sum()) / peak, value)
    excess = np.abs(residual(problem, coef) @ problem.X) - bound
    violation = (excess / nonzero(problem.norms * np.linalg.norm(problem.y))).max()
    return max(gap, float(violation)), dual / peak


def _correlations(
    problem: RegressionProblem, vector: Array, scores: Array | None = None
) -> tuple[Array, Any]:
    if scores is None:
        scores = vector @ problem.X
    noise = ROUNDING * np.sqrt(np.vecdot(vector, vector))[..., None] * problem.norms
    return scores, (problem.pull(scores) - noise).max(axis=-1, initial=0.0)


def _relative(gap: Any, value: Any) -> float:
    if not gap:
        return 0.0
    return float(abs(gap) / value) if value else np.inf
