"""The linearised statistics of an unpenalised fit."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from lasserre.common import Array
from lasserre.sliding import Clustered

from ..estimators.fit import Residual

RIDGE = 1e-13  # On the unit diagonal, so that atoms that cannot be told apart get huge errors.


class Uncertainty:
    """For each atom, the inverse Gram block of (mass, mass * phase, mass * place).

    Times the variance of one real noise value over n, that is their covariance. With very many
    atoms, the coupling between distant clusters is left out. Held coordinates have no error.
    """

    def __init__(self, fit: Residual) -> None:
        atoms, derivatives = fit.atoms, fit.derivatives
        count, width = len(atoms), 1 + derivatives.gradients.shape[1]
        self.atoms, self.place = atoms, 1 + atoms.has_phases
        chart = fit.op.space.chart(atoms.points, derivatives.gradients[:, self.place - 1 :])
        self._axes, free = np.tile(np.eye(width), (count, 1, 1)), np.ones((count, width), bool)
        coupling = derivatives.coupling()
        if not isinstance(coupling, Clustered):
            coupling = Clustered([np.arange(count)], [coupling], np.copy)
        if chart.projectors is not None:
            values, vectors = np.linalg.eigh(chart.projectors)
            free[:, self.place :] = values > 0.5
            self._axes[:, self.place :, self.place :] = vectors * (values > 0.5)[:, None]
        self.parameters = int(free.sum())
        self._blocks = np.empty((count, width, width))
        for group, matrix in zip(coupling.groups, coupling.blocks):
            if chart.projectors is not None:
                for _ in range(2):
                    rows = self._axes[group].swapaxes(1, 2) @ matrix.reshape(len(group), width, -1)
                    matrix = rows.reshape(matrix.shape).T
            self._blocks[group] = _inverse_blocks(matrix, width)

    def losses(self) -> Array:
        """The rise in the residual's variance if each atom went and the others adjusted."""
        scales = np.sqrt(np.einsum("kii->ki", self._blocks))
        inverse = np.linalg.pinv(self._blocks / scales[:, None] / scales[..., None], hermitian=True)
        return self.atoms.masses**2 * inverse[:, 0, 0] / scales[:, 0] ** 2

    def covariances(self) -> Array:
        return self._axes @ self._blocks @ self._axes.swapaxes(1, 2)


def _inverse_blocks(matrix: Array, width: int) -> Array:
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    unit, ridge = matrix / scales / scales[:, None], RIDGE
    while True:
        np.fill_diagonal(unit, 1 + ridge)
        factor, failed = lapack.dpotrf(unit)
        if not failed:
            break
        ridge *= 100
    rows = (lapack.dtrtri(factor)[0] / scales[:, None]).reshape(-1, width, len(scales))
    return rows @ rows.swapaxes(1, 2)
