"""Starts for the sliding engine, by the multiplicative algorithm on a pool of points.

Its steps cost in proportion to the pool, where Newton's cost the cube of the support.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..problem.fit import DesignFit, sensitivity_at
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.peaks import THOROUGH, PeakSearch
from ..problem.problem import DesignProblem
from ..problem.samples import distinct

MOST_ROUNDS = 30
NEAR_ENOUGH = 2e-3  # The sensitivity's excess at which a pool on a continuous domain has served.
SCARCE = 0.025  # Below this excess, a quick search misses the peaks that are left.
SEARCH_WORK = 800  # Times the cubed number of terms: a search for peaks, in multiplications.
STEPS = 40  # Between two searches for new points.
LATTICE_STEPS = (10, 60, 300)  # After each of these, the rest of the domain is looked at.
WORK = 6e10  # Multiplications for the steps on one pool: a few seconds.
MOMENTUM = 0.95
KEPT = 1e-3  # A point stays in the pool while its weight is this share of the mean.


def evenly(points: Array) -> Atoms:
    return Atoms.of(points, np.full(len(points), 1 / len(points)))


def rescaled(atoms: Atoms) -> Atoms:
    return atoms.with_masses(atoms.masses / atoms.masses.sum())


def on_lattice(
    problem: DesignProblem, objective: InformationFunction, tol: float, limits: DesignLimits
) -> DesignFit | None:
    """The optimum, if it lies on the ends and middles of the ranges, as it does for most boxes.

    Equal weights there share the problem's symmetries, so that few steps settle them.
    """
    points = problem.search_space.lattice()
    if (
        len(points) < problem.size
        or problem.regressors.degree > 2
        or problem.search_space.is_listed
    ):
        return None
    fit = problem.fit(objective, evenly(points))
    for steps in LATTICE_STEPS:
        if math.isinf(fit.value):
            return None
        fit = multiplied(fit, tol, steps, limits)
        highest = fit.heights.max()
        if fit.sensitivity.from_table(problem.table).max() > highest + tol:
            return None
        if highest <= 1 + tol:
            return fit
    return None


def pooled(
    problem: DesignProblem,
    objective: InformationFunction,
    peaks: PeakSearch,
    tol: float,
    limits: DesignLimits,
) -> DesignFit:
    """A nearly optimal design on thousands of points. It stops early if it is within `tol`."""
    search_space = problem.search_space
    points = distinct(np.vstack([search_space.lattice(), search_space.sample]))
    fit = problem.fit(objective, evenly(points))
    work = 0.0
    steps = STEPS
    breadth = 2
    for number in range(MOST_ROUNDS):
        fit = multiplied(fit, tol, steps, limits)
        work += len(fit.atoms) * problem.size**2 * steps + SEARCH_WORK * breadth * problem.size**3
        if limits.expired or (number and work > WORK):
            break
        masses = fit.atoms.masses
        atoms = fit.atoms[masses > KEPT * masses.mean()]
        heavy = atoms.points[np.argsort(-atoms.masses)[: 4 * problem.size]]
        found, heights = peaks(fit.sensitivity, heavy, breadth)
        # A point that was dropped from the pool may rise again, as the others change.
        risen = points[fit.sensitivity(points) > fit.heights.max()]
        found = np.vstack([found[heights > 1], risen, search_space.climb(fit.sensitivity, heavy)])
        points = distinct(np.vstack([points, found]), 2)
        heights = fit.sensitivity(found)
        highest = max(heights.max(), fit.heights.max())
        enough = 1 + (NEAR_ENOUGH if search_space.can_move else tol)
        if highest <= enough and (breadth == THOROUGH or not search_space.can_move):
            break
        breadth = THOROUGH if highest <= 1 + SCARCE else breadth
        found = found[heights > max(1 + tol, fit.sensitivity(heavy).max())]
        atoms += Atoms.of(found, np.full(len(found), 0.3 / len(atoms)))
        fit = problem.fit(objective, rescaled(atoms))
        steps = min(steps + STEPS // 2, 4 * STEPS)
    else:
        fit = multiplied(fit, tol, steps, limits)
    return fit


def multiplied(
    fit: DesignFit, tol: float, steps: int, limits: DesignLimits, caps: Array | None = None
) -> DesignFit:
    """Each weight times a power of its sensitivity, with momentum while the value rises.

    No weight exceeds its entry of `caps`.
    """
    objective = fit.objective
    fixed = 1e-14 * np.eye(objective.size)
    if fit.given is not None:
        fixed = fixed + fit.given.mT @ fit.given
    logs = np.log(fit.atoms.masses)
    velocity = np.zeros(len(logs))
    last = -math.inf
    age = 0
    best = -math.inf, fit.atoms.masses
    for _ in range(steps):
        masses = _weights(logs, caps)
        rows = fit.values * np.sqrt(masses)[:, None]
        try:
            tangent = objective.at(np.linalg.cholesky(rows.mT @ rows + fixed).mT)
        except np.linalg.LinAlgError:
            break
        if tangent is None:
            break
        sensitivity = sensitivity_at(fit.regressors, tangent, fit.given)
        heights = sensitivity.from_parts(fit.values @ sensitivity.root)
        best = (tangent.log_value, masses) if tangent.log_value >= best[0] - 1e-14 else best
        if highest_mean(heights, caps) <= 1 + tol or limits.expired:
            break
        # The fixed runs add the same to every height, which would only shorten the step.
        own = heights - sensitivity.offset
        step = np.log(np.maximum(own / (masses @ own or 1.0), 1e-3)) / (1 - objective.q)
        # The momentum builds up as in Nesterov's method, and is dropped once it leads downhill.
        is_uphill = (
            caps is not None or masses * step @ velocity >= 0
        ) and tangent.log_value >= last - 1e-14
        age = age + 1 if is_uphill else 0
        velocity = step + min(age / (age + 2), MOMENTUM) * velocity
        logs = logs + velocity
        last = tangent.log_value
    return fit.reweighted(best[1])


def _weights(logs: Array, caps: Array | None) -> Array:
    """min(caps, t exp(logs)), for the t that gives the sum 1."""
    if caps is None:
        masses = np.exp(np.maximum(logs - logs.max(), -50))
        return masses / masses.sum()
    # The points fill up in this order, as t grows.
    order = np.argsort(np.log(caps) - logs)
    full = np.cumsum(caps[order]) - caps[order]
    rest = np.logaddexp.accumulate(logs[order][::-1])[::-1]
    shifts = np.log(np.maximum(1 - full, 1e-300)) - rest
    return np.minimum(caps, np.exp(np.clip(logs + shifts[full < 1].max(), -50, 0)))


def highest_mean(heights: Array, caps: Array | None) -> float:
    """The largest mean of the heights under weights that keep to their caps."""
    if caps is None:
        return float(heights.max())
    order = np.argsort(-heights)
    return float(np.diff(np.minimum(np.cumsum(caps[order]), 1), prepend=0) @ heights[order])


def first_guess(
    problem: DesignProblem, objective: InformationFunction, limits: DesignLimits
) -> Atoms:
    """For small models: points that span the model, and the sample's best at a rough design."""
    search_space = problem.search_space
    size = problem.size
    fit = problem.fit(objective, evenly(search_space.sample))
    if not objective.ridge:
        fit = multiplied(fit, 0.0, STEPS // 2, limits)
    # Under a prior, the points must span the model of every draw.
    rows = np.hstack(list(fit.rows)) if fit.rows.ndim > 2 else fit.rows
    if rows.shape[1] > 8 * size:
        rows = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 8 * size))
    spanning = la.qr(rows[: len(fit.atoms)].T, mode="r", pivoting=True)[1][: rows.shape[1]]
    heavy = np.argsort(-fit.atoms.masses, kind="stable")[: 0 if objective.ridge else 20 * size]
    points = search_space.sample[np.append(spanning, heavy)]
    apart = search_space.thin(points, search_space.resolution)
    apart[: len(spanning)] = True
    return evenly(points[apart][: len(spanning) + 2 * size])


def drawn(problem: DesignProblem, fit: DesignFit, count: int | None = None) -> Atoms:
    """Enough of a pool's points, drawn by weight, to carry about the same information."""
    dim = problem.space.dim
    size = problem.size
    degree = problem.regressors.degree
    moments = min(math.comb(dim + 2 * degree, dim), size * (size + 1) // 2)
    count = count or max(moments, 4 * size)
    keys = fit.atoms.masses / np.random.default_rng(0).random(len(fit.atoms))
    atoms = fit.atoms[np.argsort(-keys)[:count]]
    threshold = np.sort(keys)[::-1][count : count + 1].sum()
    return rescaled(atoms.with_masses(np.maximum(atoms.masses, threshold)))
