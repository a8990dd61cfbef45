"""Kiefer's criterion phi_q of a positive definite matrix M, with its first two derivatives.

phi_q is the q-mean of the eigenvalues t of a matrix: (mean of t^q)^(1/q), the geometric mean at
q = 0 and the least eigenvalue at q = -inf. Here the matrix is B' M B for q > 0, and the inverse of
B' M^-1 B for q <= 0, where B may have fewer columns than rows (Pukelsheim, "Optimal Design of
Experiments"). M is given by a triangular factor, so that its condition number is not squared.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .checks import Array

# Eigenvalues whose logarithms are closer than this are equal, and their divided difference is a
# derivative. The formula does not cancel, so this only has to keep 0 / 0 away.
EQUAL_LOGARITHMS = 1e-100
# A singular value is taken to be at least this share of the largest, so that its square is a float.
LEAST_SINGULAR_VALUE = 1e-150


class Kiefer:
    """log phi_q at M = factor' factor, for an upper triangular `factor` and B = `root`.

    Without `root`, q must be 0, and the matrix is M itself. With the weights of a `prior`,
    `factor` and `root` are stacks, and the value is the weighted mean of the logarithms.

    The columns W of `whitener` satisfy W' M W = I, and are eigenvectors of the problem. If M
    changes by a symmetric D, and X = W' D W, then -log phi_q changes to second order by

        -shares . diag(X) + (sum(bends * X^2) + q (shares . diag(X))^2) / 2.

    >>> at = Kiefer(-1, np.diag([1.0, 2.0]), np.eye(2))
    >>> round(math.exp(at.log_value), 12), at.shares.round(12).tolist()
    (1.6, [0.8, 0.2])
    """

    def __init__(
        self, q: float, factor: Array, root: Array | None = None, prior: Array | None = None
    ) -> None:
        self.q = q
        self.size = factor.shape[-1]
        self.prior = prior
        self._factor = factor
        self._kept = self.size if root is None else root.shape[-1]
        self._rotation: Array | None = None
        if root is None:
            # At q = 0 the derivatives do not depend on the eigenvalues.
            self._logs = np.zeros(factor.shape[:-1])
            log_values = 2 * np.log(np.abs(factor.diagonal(0, -2, -1))).mean(axis=-1)
        else:
            # The eigenvalues that dominate phi_q are the largest singular values of this product,
            # so they keep their relative accuracy however ill conditioned B is.
            graded = factor @ root if q > 0 else self._inverse.mT @ root
            self._rotation, sizes = graded_svd(graded)
            sizes = np.maximum(sizes, LEAST_SINGULAR_VALUE * sizes[..., :1])
            self._logs = (2 if q > 0 else -2) * np.log(sizes)
            log_values = log_power_mean(self._logs, q)
        self.log_value = float(prior_mean(log_values, prior))

    @cached_property
    def _inverse(self) -> Array:
        from scipy.linalg.lapack import dtrtri

        return dtrtri(self._factor)[0] if self._factor.ndim == 2 else np.linalg.inv(self._factor)

    @cached_property
    def whitener(self) -> Array:
        return self._inverse if self._rotation is None else self._inverse @ self._rotation

    @cached_property
    def shares(self) -> Array:
        """Each eigenvalue's part of the sum of t^q. It is 0 along what B leaves out."""
        powers = np.zeros(self._factor.shape[:-1])
        powers[..., : self._kept] = np.exp(self.q * (self._logs - self._logs[..., :1]))
        return powers / powers.sum(axis=-1, keepdims=True)

    @cached_property
    def gradient_root(self) -> Array:
        """A matrix R such that R R' is the gradient of log phi_q in M."""
        if self._rotation is None:
            return self._inverse / math.sqrt(self.size)
        used = self.shares.reshape(-1, self.size).any(axis=0)
        return (self.whitener * np.sqrt(self.shares)[..., None, :])[..., used]

    @cached_property
    def bends(self) -> Array:
        """Minus the divided differences of t^(q - 1), times t_i t_j over the sum of t^q.

        They are written from the smaller eigenvalue of each pair, so that nothing cancels. A
        direction that B leaves out counts as an infinite eigenvalue.
        """
        kept = self._kept
        differences = self._logs[..., None] - self._logs[..., None, :]
        apart = np.maximum(np.abs(differences), EQUAL_LOGARITHMS)
        shares = self.shares[..., :kept]
        smaller = np.where(differences < 0, shares[..., None], shares[..., None, :])
        bends = np.maximum(self.shares[..., None], self.shares[..., None, :])
        bends[..., :kept, :kept] = smaller * np.expm1((self.q - 1) * apart) / np.expm1(-apart)
        return bends

    def hessian(self, diagonals: Array, between: Array) -> Array:
        """The Hessian of -log phi_q between some whitened changes X_n of M.

        `diagonals[n]` is the diagonal of X_n. `between[m, n]` is the sum of bends * X_m * X_n over
        the entries off the diagonal, which a caller with changes of low rank can form cheaply.
        """
        slopes = diagonals @ self.shares[..., None]
        # The diagonal's part is written as a variance, so that a steep q cancels nothing.
        centred = (diagonals - slopes) * np.sqrt((1 - self.q) * self.shares)[..., None, :]
        return prior_mean(between + centred @ centred.mT + slopes * slopes.mT, self.prior)

    def dense_hessian(self, changes: Array) -> Array:
        """The Hessian of -log phi_q between the changes of a single M in a `(k, p, p)` array."""
        whitened = self.whitener.T @ changes @ self.whitener
        rows, columns = np.triu_indices(self.size, 1)
        weighted = whitened[:, rows, columns] * np.sqrt(2 * self.bends[rows, columns])
        return self.hessian(np.einsum("kii->ki", whitened), weighted @ weighted.T)


def prior_mean(values: Array, prior: Array | None) -> Array:
    """The weighted mean over the leading axis of a stack. Without a prior there is no such axis."""
    return values if prior is None else np.tensordot(prior, values, 1)


def graded_svd(matrix: Array) -> tuple[Array, Array]:
    """All left singular vectors of a tall matrix, and its singular values.

    By the preconditioned Jacobi method, each value is accurate however small it is. A stack gets
    the plain method, which is far quicker there, and accurate relative to the largest value.
    """
    from scipy.linalg.lapack import dgejsv

    if matrix.ndim > 2:
        return np.linalg.svd(matrix)[:2]
    values, left, _, work, _, _ = dgejsv(matrix, joba=2, jobu=1, jobv=3, jobr=0, jobp=0)
    return left, values * (work[0] / work[1])


def log_power_mean(logs: Array, q: float) -> Array:
    """The logarithm of the q-mean of exp(logs) along the last axis. The dominant term is first."""
    if q == -math.inf:
        return logs[..., 0]
    if q == 0:
        return logs.mean(axis=-1)
    return logs[..., 0] + np.log1p(np.expm1(q * (logs - logs[..., :1])).mean(axis=-1)) / q
