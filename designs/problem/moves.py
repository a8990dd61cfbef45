"""Newton's method on the places of points whose weights are fixed.

It works in the directions that the active constraints leave free. In many factors those are few,
since most coordinates of a good design sit at an end of their range.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg as la

from lasserre.common import Array
from lasserre.sliding import Atoms

from .fit import Fit, coupling
from .peaks import Terrain

LEAST_DAMPING, MOST_DAMPING = 1e-10, 1e4
REACH = 1.0  # The longest move, in resolutions. The model means nothing beyond.
MAX_PASSES = 8  # How often one step is solved again with more constraints held.


def settled(fit: Fit, terrain: Terrain, tol: float, max_iter: int = 60) -> Fit:
    """A local optimum of the places near `fit`. It stops when a step gains less than `tol`."""
    damping = 1e-2
    for _ in range(max_iter if terrain.can_move else 0):
        model = _Model(fit, terrain)
        while damping < MOST_DAMPING:
            step = model.step(damping)
            if step is not None:
                points, predicted = step
                trial = fit.moved(Atoms(points, fit.atoms.masses, fit.atoms.signs))
                gain = fit.value - trial.value
                if abs(predicted) <= tol:
                    return trial if gain >= -1e-14 else fit
                if gain > 0:
                    break
            damping *= 6
        else:
            return fit
        damping = max(damping / 6, LEAST_DAMPING) if gain > predicted / 2 else damping
        fit = trial
    return fit


class _Model:
    """The quadratic model of the objective in the free directions."""

    def __init__(self, fit: Fit, terrain: Terrain) -> None:
        self._terrain, masses = terrain, fit.atoms.masses
        _, gradients, curvatures, _, _ = fit.derivatives
        self._chart = terrain.chart(fit.atoms.points, gradients)
        values, vectors = np.linalg.eigh(self._free())
        self._owners, columns = np.nonzero(values > 0.5)
        owners, self._directions = self._owners, vectors[self._owners, :, columns]
        self._same = owners[:, None] == owners
        weighted = self._directions * masses[owners, None]
        self._gradient = (gradients[owners] * weighted).sum(axis=1)
        changes = (weighted[:, None] @ fit.whitened_slopes[owners])[:, 0]
        bent = (weighted[:, None] @ (curvatures + self._chart.bending)[owners])[:, 0]
        self._hessian = coupling(fit.tangent, fit.whitened, owners, changes)
        self._hessian += self._same * (bent @ self._directions.T)
        self._metric = masses[owners] / terrain.resolution**2

    def _free(self) -> Array:
        moving = np.isin(np.arange(self._terrain.space.dim), self._terrain.space.moving)
        return self._chart.projectors * np.outer(moving, moving)

    def _spread(self, amounts: Array) -> Array:
        steps = np.zeros_like(self._chart.points)
        np.add.at(steps, self._owners, amounts[:, None] * self._directions)
        return steps

    def step(self, damping: float) -> tuple[Array, float] | None:
        """The next places and the predicted gain, or None if the model needs more damping."""
        chart, owners, directions = self._chart, self._owners, self._directions
        if not len(owners):
            return chart.points, 0.0
        chart.release()
        damped = self._hessian + np.diag(damping * self._metric)
        matrix, right, start, keep = damped, -self._gradient, 0.0, None
        for _ in range(MAX_PASSES):
            factor, failed = la.lapack.dpotrf(matrix, lower=True)
            if failed:
                return None
            amounts = start + la.lapack.dpotrs(factor, right, lower=True)[0]
            steps = self._spread(amounts)
            if not chart.block(steps):
                break
            # Points that would leave the set stop on its boundary, and slide along it.
            keep = self._same * ((directions[:, None] @ self._free()[owners])[:, 0] @ directions.T)
            start = (directions * np.asarray(chart.offsets)[owners]).sum(axis=1)
            matrix = keep @ damped @ keep + (np.eye(len(keep)) - keep) * self._metric
            right = -keep @ (self._gradient + damped @ start)
        if np.abs(steps).max() > REACH * self._terrain.resolution:
            return None
        predicted = -float(amounts @ (self._gradient + self._hessian @ amounts / 2))
        return self._terrain.space.snap(chart.move(steps)), predicted
