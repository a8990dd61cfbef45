"""Newton's method in the directions that the active constraints leave free.

In many factors those are few, since most coordinates of a good design sit at an end of their
range. Exact designs move their places alone; large approximate ones move their weights too.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg as la
from scipy import sparse

from lasserre.common import Array
from lasserre.sliding import Atoms

from .fit import Fit, coupling
from .peaks import Terrain

LEAST_DAMPING, MOST_DAMPING = 1e-10, 1e6
REACH = 1.0  # The longest move, in resolutions. The model means nothing beyond.
MAX_PASSES = 8  # How often one step is solved again with more constraints held.
NOISE = 1e-12  # The rounding of a value, where the terms of the basis cancel.


def settled(
    fit: Fit, terrain: Terrain, tol: float, max_iter: int = 60, *, weights: bool = False
) -> Fit:
    """A local optimum near `fit`. It stops when a step gains less than `tol`."""
    damping = 1e-4 if weights else 1e-2
    for _ in range(max_iter if terrain.can_move else 0):
        model = _Model(fit, terrain, weights)
        while damping < MOST_DAMPING:
            if step := model.step(damping):
                trial, predicted = fit.moved(step[0]), step[1]
                if abs(predicted) <= max(tol, NOISE):
                    return trial if trial.value <= fit.value + NOISE else fit
                if fit.objective.bias and fit.value < trial.value < np.inf:
                    # In a steep valley a good step climbs the wall, and a second one comes down.
                    second = _Model(trial, terrain, weights).step(damping)
                    trial = fit.moved(second[0]) if second else trial
                if trial.value < fit.value:
                    break
            damping *= 8
        else:
            return fit
        if fit.value - trial.value > predicted / 2:
            damping = max(damping / 8, LEAST_DAMPING)
        fit = trial
    return fit


class _Model:
    """The quadratic model. Its unknowns are the weights, if free, then the lengths of the moves."""

    def __init__(self, fit: Fit, terrain: Terrain, weights: bool) -> None:
        self._terrain, self._atoms, masses = terrain, fit.atoms, fit.atoms.masses
        slopes, gradients, curvatures, _, _ = fit.derivatives
        self._chart = terrain.chart(fit.atoms.points, gradients)
        values, vectors = np.linalg.eigh(self._free())
        owners, columns = np.nonzero(values > 0.5)
        self._owners, self._directions = owners, vectors[owners, :, columns]
        self._pairs = np.nonzero(owners[:, None] == owners)
        self._weights = np.arange(len(masses) if weights else 0)
        first, weighted = len(self._weights), self._directions * masses[owners, None]
        along = (gradients[owners] * weighted).sum(axis=1)
        self._gradient = np.append((slopes - masses @ slopes)[:first], along)
        changes = (weighted[:, None] @ fit.whitened_slopes[owners])[:, 0]
        changes = np.vstack([fit.whitened[:first] / 2, changes])
        self._hessian = coupling(
            fit.tangent, fit.whitened, np.append(self._weights, owners), changes
        )
        bent = self._paired(curvatures + self._chart.bending) * masses[owners[self._pairs[0]]]
        self._hessian[first:, first:][self._pairs] += bent
        self._metric = np.append(1e-2 / masses[:first], masses[owners] / terrain.resolution**2)

    def _free(self) -> Array:
        moving = np.isin(np.arange(self._terrain.space.dim), self._terrain.space.moving)
        return np.asarray(self._chart.projectors) * np.outer(moving, moving)

    def _paired(self, matrices: Array) -> Array:
        """Each atom's matrix, between every two of its directions."""
        images = (self._directions[:, None] @ matrices[self._owners])[:, 0]
        return (images[self._pairs[0]] * self._directions[self._pairs[1]]).sum(axis=1)

    def step(self, damping: float) -> tuple[Atoms, float] | None:
        """The next atoms and the predicted gain, or None if the model needs more damping."""
        chart, first, masses = self._chart, len(self._weights), self._atoms.masses
        if not len(self._gradient):
            return self._atoms, 0.0
        chart.release()
        damped = self._hessian + np.diag(damping * self._metric)
        matrix, right, start = damped, -self._gradient, np.zeros(len(damped))
        gone = np.zeros(first, dtype=bool)
        for _ in range(MAX_PASSES):
            factor, failed = la.lapack.dpotrf(matrix.T, lower=True, clean=False)
            if failed:
                return None
            amounts = start + la.lapack.dpotrs(factor, right, lower=True)[0]
            steps = np.zeros_like(chart.points)
            np.add.at(steps, self._owners, amounts[first:, None] * self._directions)
            negative = ~gone & (masses[:first] + amounts[:first] < 0)
            if not chart.block(steps) and not negative.any():
                break
            # Points that would leave the set stop on its boundary, and weights stop at zero.
            gone |= negative
            along = (self._directions * np.asarray(chart.offsets)[self._owners]).sum(axis=1)
            start = np.append(-masses[:first] * gone, along)
            rows, columns = (np.append(self._weights, first + own) for own in self._pairs)
            keep = sparse.csr_array((np.append(~gone, self._paired(self._free())), (rows, columns)))
            matrix = keep @ (keep @ damped).T
            matrix[rows, columns] += (
                (rows == columns) - keep[rows, columns]
            ) * damped.diagonal().max()
            right = -(keep @ (self._gradient + damped @ start))
        if np.abs(steps).max() > REACH * self._terrain.resolution:
            return None
        predicted = -float(amounts @ (self._gradient + self._hessian @ amounts / 2))
        if first:
            masses = np.maximum(masses + amounts[:first], 0) * ~gone
            masses /= masses.sum() or 1.0
        return Atoms.of(self._terrain.space.snap(chart.move(steps)), masses)[masses > 0], predicted
