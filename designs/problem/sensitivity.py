"""The sensitivity function of the equivalence theorem, and the prediction variance."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array, prior_mean

from .regressors import RegressorJet, Regressors


class Sensitivity:
    """s(u) = offset + |g(u) @ root|^2, in the mean over any prior.

    `offset` is the part of the runs that are fixed already.
    """

    def __init__(self, regressors: Regressors, root: Array, offset: float = 0.0) -> None:
        self.regressors = regressors
        self.root = root
        self.offset = offset
        self.coefficients = regressors.coefficients @ root

    def __call__(self, points: Array) -> Array:
        return self.from_table(self.regressors.table(points))

    def from_table(self, table: Array) -> Array:
        return self.from_parts(table @ self.coefficients)

    def from_parts(self, parts: Array) -> Array:
        """From g @ root."""
        squares = np.einsum("...r,...r->...", parts, parts)
        return self.offset + prior_mean(squares, self.regressors.prior)

    def negated_jet(self, points: Array) -> tuple[Array, Array, Array]:
        """-s, its gradient and its Hessian. Discrete factors get curvature but no slope."""
        return self.negated_from_jet(self.regressors.jet(points))

    def negated_from_jet(self, jet: RegressorJet) -> tuple[Array, Array, Array]:
        prior = self.regressors.prior
        parts = jet.values @ self.root
        slopes = along_last_axis(jet.slopes, self.root)
        gradients = prior_mean((slopes @ parts[..., None])[..., 0], prior)
        hessians = prior_mean(slopes @ slopes.mT + jet.curvatures(parts @ self.root.mT), prior)
        dim = gradients.shape[1]
        if len(self.regressors.moving) < dim:
            held = np.setdiff1d(np.arange(dim), self.regressors.moving)
            hessians[:, held, held] = -1
        return -self.from_parts(parts), -2 * gradients, -2 * hessians


def along_last_axis(slopes: Array, matrix: Array) -> Array:
    """Derivatives `(k, d, p)` times a matrix `(p, r)`, in one product for each draw."""
    *draws, count, dim, size = slopes.shape
    flat = slopes.reshape(*draws, count * dim, size) @ matrix
    return flat.reshape(*draws, count, dim, matrix.shape[-1])
