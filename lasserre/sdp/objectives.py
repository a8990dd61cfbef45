"""The smooth convex functions that a relaxation may minimise, of a vector z."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common import Array, Kiefer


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
    def _root(self) -> Array | None:
        """The matrix B of `Kiefer`. At q = 0, T only shifts the value."""
        if self.q == 0:
            return None
        return self.transform.T if self.q > 0 else np.linalg.inv(self.transform)

    @cached_property
    def _shift(self) -> float:
        if self.q != 0:
            return 0.0
        return 2 * float(np.linalg.slogdet(self.transform)[1]) / len(self.transform)

    def _at(self, z: Array) -> Kiefer:
        return Kiefer(self.q, np.linalg.cholesky(z.reshape(self.transform.shape)).T, self._root)

    def __call__(self, z: Array) -> float:
        try:
            return -self._at(z).log_value - self._shift
        except np.linalg.LinAlgError:
            return self._singular(z)

    def _singular(self, z: Array) -> float:
        matrix = self.transform @ z.reshape(self.transform.shape) @ self.transform.T
        total = (np.linalg.eigvalsh(matrix).clip(0) ** self.q).mean() if self.q > 0 else 0.0
        return -math.log(total) / self.q if total else math.inf

    def derivatives(self, z: Array, directions: Array) -> tuple[Array, Array]:
        """The gradient in z, and the Hessian between the columns of `directions`."""
        at = self._at(z)
        gradient = -at.gradient_root @ at.gradient_root.T
        return gradient.ravel(), at.dense_hessian(directions.T.reshape(-1, at.size, at.size))


Smooth = Squares | LogPhi
