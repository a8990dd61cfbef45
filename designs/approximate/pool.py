"""Starts for the sliding engine, by the multiplicative algorithm on a pool of points.

Its steps cost in proportion to the pool, where Newton's cost the cube of the support.
"""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg as la

from lasserre.sliding import Atoms

from ..problem.fit import DesignFit
from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from ..problem.search_space import PeakSearch

ROUNDS = 6
STEPS = 40  # Between two searches for new points.
MOMENTUM = 0.9
KEPT = 1e-3  # A point stays in the pool while its weight is this share of the mean.


def pooled(
    problem: DesignProblem, objective: InformationFunction, peaks: PeakSearch, tol: float
) -> DesignFit:
    """A nearly optimal design on thousands of points. It stops early if it is within `tol`."""
    points = np.vstack([problem.search_space.lattice(), problem.search_space.sample])
    fit = problem.fit(objective, Atoms.of(points, np.full(len(points), 1 / len(points))))
    for _ in range(ROUNDS):
        fit = _multiplied(fit, tol, STEPS)
        masses = fit.atoms.masses
        atoms = fit.atoms[masses > KEPT * masses.mean()]
        heavy = atoms.points[np.argsort(-atoms.masses)[: 4 * problem.size]]
        found, heights = peaks(fit.sensitivity, heavy, 2)
        found = np.vstack([found[heights > 1], problem.search_space.climb(fit.sensitivity, heavy)])
        found = found[fit.sensitivity(found) > max(1 + tol, fit.sensitivity(heavy).max())]
        atoms += Atoms.of(found, np.full(len(found), 1 / len(atoms)))
        fit = problem.fit(objective, atoms.with_masses(atoms.masses / atoms.masses.sum()))
    return _multiplied(fit, tol, 4 * STEPS)


def _multiplied(fit: DesignFit, tol: float, steps: int) -> DesignFit:
    """Each weight times a power of its sensitivity, with momentum while the value rises."""
    values, objective, logs = fit.values, fit.objective, np.log(fit.atoms.masses)
    velocity, last = np.zeros(len(logs)), -math.inf
    for _ in range(steps):
        masses = np.exp(np.maximum(logs - logs.max(), -50))
        masses /= masses.sum()
        rows = values * np.sqrt(masses)[:, None]
        tangent = objective.at(np.linalg.cholesky(rows.T @ rows + 1e-14 * np.eye(rows.shape[1])).T)
        if tangent is None:
            break
        parts = values @ tangent.gradient_root
        heights = np.einsum("kr,kr->k", parts, parts)
        if heights.max() <= 1 + tol:
            break
        velocity *= MOMENTUM * (tangent.log_value >= last)
        velocity += np.log(np.maximum(heights, 1e-3)) / (1 - objective.q)
        logs, last = logs + velocity, tangent.log_value
    return fit.moved(fit.atoms.with_masses(masses))


def first_guess(problem: DesignProblem, objective: InformationFunction) -> Atoms:
    """For small models: points that span the model, and the sample's best at a rough design."""
    sample, size = problem.search_space.sample, problem.size
    fit = problem.fit(objective, Atoms.of(sample, np.full(len(sample), 1 / len(sample))))
    fit = _multiplied(fit, 0.0, STEPS // 2) if not objective.ridge else fit
    chosen = la.qr(fit.rows.T, mode="r", pivoting=True)[1][:size]
    heavy = np.argsort(-fit.atoms.masses, kind="stable")[: 20 * size * (not objective.ridge)]
    points = sample[np.append(chosen, heavy)]
    apart = problem.search_space.thin(points, problem.search_space.resolution)
    apart[:size] = True
    points = points[apart][: 3 * size]
    return Atoms.of(points, np.full(len(points), 1 / len(points)))


def drawn(problem: DesignProblem, fit: DesignFit) -> Atoms:
    """Enough of a pool's points, drawn by weight, to carry about the same information."""
    dim, size = problem.space.dim, problem.size
    moments = min(math.comb(dim + 2 * problem.regressors.degree, dim), size * (size + 1) // 2)
    count, masses = max(moments, 4 * size), fit.atoms.masses
    keys = masses / np.random.default_rng(0).random(len(masses))
    atoms = fit.atoms[np.argsort(-keys)[:count]]
    masses = np.maximum(atoms.masses, np.sort(keys)[::-1][count : count + 1].sum())
    return atoms.with_masses(masses / masses.sum())
