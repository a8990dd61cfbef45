"""The smooth convex functions that a relaxation may minimise, of a vector z."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array

EQUAL_EIGENVALUES = 1e-7  # Closer than this, a divided difference is taken as a derivative.


@dataclass(frozen=True)
class Squares:
    """The sum of squares of z."""

    def __call__(self, z: Array) -> float:
        return float(z @ z)

    def derivatives(self, z: Array, directions: Array) -> tuple[Array, Array]:
        """The gradient in z, and the Hessian between the columns of `directions`."""
        return 2 * z, 2 * directions.T @ directions


@dataclass(frozen=True, eq=False)
class LogPhi:
    """-log phi_q(T M T'), for finite q < 1, where z is the positive definite M by rows."""

    q: float
    transform: Array

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.transform)

    def _spectrum(self, z: Array) -> tuple[Array, Array]:
        """Logarithms of the eigenvalues of T M T', and eigenvectors F with F' M F = I.

        The eigenvalues that dominate phi_q are the largest singular values of what is factored,
        so they keep their relative accuracy however ill conditioned T is.
        """
        size = len(self.transform)
        root = np.linalg.cholesky(z.reshape(size, size))
        inverse_root = np.linalg.inv(root)
        if self.q == 0:
            mean = np.log(np.diagonal(root)).mean() + np.linalg.slogdet(self.transform)[1] / size
            return np.full(size, 2 * mean), inverse_root.T
        factor = inverse_root @ self._inverse if self.q < 0 else root.T @ self.transform.T
        vectors, singular, _ = np.linalg.svd(factor)
        logs = 2 * np.log(np.maximum(singular, 1e-150 * singular[0]))
        return np.sign(self.q) * logs, inverse_root.T @ vectors

    def __call__(self, z: Array) -> float:
        try:
            logs = self._spectrum(z)[0]
        except np.linalg.LinAlgError:
            return self._singular(z)
        if self.q == 0:
            return -float(logs[0])
        top = (self.q * logs).max()
        return -(top + math.log1p(np.expm1(self.q * logs - top).mean())) / self.q

    def _singular(self, z: Array) -> float:
        matrix = self.transform @ z.reshape(self.transform.shape) @ self.transform.T
        total = (np.linalg.eigvalsh(matrix).clip(0) ** self.q).mean() if self.q > 0 else 0.0
        return -math.log(total) / self.q if total else math.inf

    def derivatives(self, z: Array, directions: Array) -> tuple[Array, Array]:
        """The gradient in z, and the Hessian between the columns of `directions`."""
        logs, frame = self._spectrum(z)
        size, q = len(logs), self.q
        shares = np.exp(q * logs - (q * logs).max())
        shares /= shares.sum()
        # Divided differences of t**(q - 1), times t_i t_j / trace: written from the smaller t.
        gap = np.maximum(np.abs(logs[:, None] - logs), EQUAL_EIGENVALUES)
        lesser = np.where(logs[:, None] < logs, shares[:, None], shares)
        kernel = lesser * np.expm1((q - 1) * gap) / np.expm1(-gap)
        rotated = frame.T @ directions.T.reshape(-1, size, size) @ frame
        slopes = np.einsum("kii,i->k", rotated, shares)
        weighted = (rotated * np.sqrt(kernel)).reshape(len(rotated), -1)
        hessian = weighted @ weighted.T + q * np.outer(slopes, slopes)
        return -((frame * shares) @ frame.T).ravel(), hessian


Smooth = Squares | LogPhi
