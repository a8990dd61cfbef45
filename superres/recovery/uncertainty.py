"""The linearised statistics of an unpenalised fit."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from lasserre.common import Array
from lasserre.sliding import Clustered

from ..estimators.fit import LeastSquares

RIDGE = 1e-15  # Relative, so that atoms that cannot be told apart get huge but finite errors.


class Uncertainty:
    """For each atom, the inverse Gram block of (mass, mass * angles, mass * place).

    Times the variance of one real noise value over n, that is their covariance. With very many
    atoms, the coupling between distant clusters is left out. Held coordinates have no error.
    """

    def __init__(self, fit: LeastSquares) -> None:
        self.atoms = atoms = fit.atoms
        if not len(atoms):
            width = 1 + atoms.angles + fit.op.single.axes(atoms.points).shape[2]
            self._axes = self._blocks = np.empty((0, width, width))
            self.parameters = 0
            return
        self._axes = free_axes(fit)
        count, width = self._axes.shape[:2]
        # Snapshots that were not stored have weights too, which came out as zero.
        unstored = (1 + atoms.angles) * (fit.op.snapshots / math.prod(fit.op.weight_shape) - 1)
        self.parameters = int(self._axes.any(axis=1).sum()) + round(count * unstored)
        self._blocks = np.empty((count, width, width))
        if needs_jacobian(fit):
            columns = jacobian(fit, self._axes) / fit.op.count**0.5
            scales = np.linalg.norm(columns, axis=0)
            ridge = np.diag(np.where(scales > 0, RIDGE * scales, 1))
            self._blocks = _inverse_blocks(np.linalg.qr(np.vstack([columns, ridge])).R, width)
            return
        coupling = fit.derivatives.coupling()
        parts = zip(*coupling[:2]) if isinstance(coupling, Clustered) else [(slice(None), coupling)]
        for group, matrix in parts:
            self._blocks[group] = _inverse_blocks(_cholesky(matrix), width)

    def losses(self) -> Array:
        """The rise in the residual's variance if each atom went and the others adjusted."""
        scales = np.sqrt(np.einsum("kii->ki", self._blocks))
        inverse = np.linalg.pinv(self._blocks / scales[:, None] / scales[..., None], hermitian=True)
        return self.atoms.masses**2 * inverse[:, 0, 0] / scales[:, 0] ** 2

    def covariances(self) -> Array:
        return self._axes @ self._blocks @ self._axes.swapaxes(1, 2)


def needs_jacobian(fit: LeastSquares) -> bool:
    """Whether the Gram matrix would lose too many digits, and the Jacobian can stand in."""
    return fit.op.coherent and not fit.op.weight_shape


def free_axes(fit: LeastSquares) -> Array:
    """For each atom, orthonormal columns along which it may change, padded with zero columns."""
    gradients = fit.derivatives.gradients
    place = 1 + fit.atoms.angles
    axes = np.tile(np.eye(1 + gradients.shape[1]), (len(gradients), 1, 1))
    chart = fit.op.space.chart(fit.atoms.points, gradients[:, place - 1 :])
    if chart.projectors is not None:
        values, vectors = np.linalg.eigh(chart.projectors)
        axes[:, place:, place:] = vectors * (values > 0.5)[:, None]
    return axes


def jacobian(fit: LeastSquares, axes: Array) -> Array:
    """For real scalar weights, the change in F mu along each of those columns."""
    rows = axes.swapaxes(1, 2) @ fit.dictionary.rows * fit.atoms.signs[:, None, None]
    return rows.reshape(-1, fit.op.size).T


def _cholesky(matrix: Array) -> Array:
    sizes = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1 / RIDGE)
    ridge = RIDGE
    while True:
        factor, failed = lapack.dpotrf(matrix + np.diag(ridge * sizes))
        if not failed:
            return factor
        ridge *= 100


def _inverse_blocks(triangle: Array, width: int) -> Array:
    rows = lapack.dtrtri(triangle)[0].reshape(-1, width, len(triangle))
    return rows @ rows.swapaxes(1, 2)
