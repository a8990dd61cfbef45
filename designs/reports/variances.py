"""The prediction variance of a design over its domain: the largest, proved, and the mean."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import sympy as sp

from lasserre.common import Array, prior_mean

from ..problem.objective import ESTIMABLE, NULL
from ..problem.peaks import THOROUGH
from ..problem.problem import DesignProblem
from ..proofs.maximum import maximum
from ..spaces.cells import UnreachableMeasure
from ..spaces.printing import printed
from .assessment import Assessment


class VarianceReport(NamedTuple):
    """`largest` is attained at `point`, in the user's units, and `bound` is proved."""

    largest: float
    point: Array
    bound: float
    mean: float
    inestimable: list[sp.Expr]
    notes: list[str]


def variance_report(design: Assessment) -> VarianceReport:
    problem = design.problem
    variance = design.variance
    if variance is None:
        null = null_directions(design.rows)
        lost = is_inestimable(null, problem.change.inverse)
        terms = [term for term, gone in zip(problem.regressors.terms, lost) if gone]
        note = f"These terms cannot be estimated: {terms}."
        return VarianceReport(
            math.inf, _blind_spot(problem, null), math.inf, math.inf, terms, [note]
        )
    breadth = THOROUGH if design.limits.time_limit is None else 1
    atoms = design.optimum.atoms
    heavy = atoms.points[np.argsort(-atoms.masses)[: 8 * problem.size]]
    known = problem.peaks()(variance, heavy, breadth)[0]
    peak = maximum(problem.space, variance, known, design.limits)
    notes = []
    if peak.upper > peak.lower * (1 + design.limits.tol):
        notes.append(f"The maximum variance is proved only to be below {peak.upper:.7g}.")
    try:
        means = np.square(problem.spread.mT @ variance.root).sum(axis=(-2, -1))
        mean = float(prior_mean(means, problem.prior))
        if not problem.mean_is_exact and problem.criterion.name != "I":
            notes.append("The mean variance is by quasi-Monte Carlo.")
    except UnreachableMeasure as error:
        mean = math.nan
        notes.append(f"There is no mean variance, since {error}")
    point = printed(problem.space, peak.points[:1])[0]
    return VarianceReport(peak.lower, point, peak.upper, mean, [], notes)


def null_directions(rows: Array) -> Array:
    """Orthonormal columns that the information leaves out, and columns of zeros for the others."""
    _, sizes, directions = np.linalg.svd(rows)
    is_null = np.ones(directions.shape[:-1], dtype=bool)
    is_null[..., : sizes.shape[-1]] = sizes <= NULL * sizes[..., :1]
    return directions.mT * is_null[..., None, :]


def is_inestimable(null: Array, inverse: Array) -> Array:
    """For each term, whether its coefficient has a part in those directions, under any draw."""
    parts = null.mT @ (inverse / np.abs(inverse).max(axis=-2, keepdims=True))
    lost = np.linalg.norm(parts, axis=-2) > ESTIMABLE
    return lost.reshape(-1, lost.shape[-1]).any(axis=0)


def _blind_spot(problem: DesignProblem, null: Array) -> Array:
    """A point where a singular design predicts nothing."""
    unseen = np.square(problem.table @ (problem.regressors.coefficients @ null)).sum(axis=-1)
    worst = prior_mean(unseen, problem.prior).argmax()
    return printed(problem.space, problem.search_space.sample[[worst]])[0]
