"""Newton's linear system: Cholesky, or conjugate gradients with one factor per cluster."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ..common import Array
from .fits import Clustered

FORCING = 1e-3  # Conjugate gradients stop here; Newton then gains three digits a step or more.
MAX_PRODUCTS = 60


def per_atom(blocks: Array, vectors: Array) -> Array:
    """Each `(w, w)` block times its `(w,)` vector."""
    return (blocks @ vectors[..., None])[..., 0]


def diagonal(coupling: Array | Clustered, width: int) -> Array:
    """The diagonal of the coupling, `(k, width)`."""
    if not isinstance(coupling, Clustered):
        return coupling.diagonal().reshape(-1, width)
    values = np.concatenate([block.diagonal() for block in coupling.blocks]).reshape(-1, width)
    return values[np.argsort(np.concatenate(coupling.groups))]


class NewtonSystem:
    """The matrix coupling + diag(own), on the range of one projector per atom.

    Vectors are `(k, w)` arrays. Raises `LinAlgError` if it is not positive definite there.
    """

    def __init__(self, coupling: Array | Clustered, own: Array, projectors: Array | None) -> None:
        self._coupling = coupling
        self._own = own
        self._projectors = projectors
        if isinstance(coupling, Clustered):
            self._factors = [
                _factor(block, own[group], None if projectors is None else projectors[group])
                for group, block in zip(coupling.groups, coupling.blocks)
            ]
        else:
            self._factors = [_factor(coupling, own, projectors)]

    def times(self, vectors: Array) -> Array:
        """The product with the whole matrix, without projection."""
        if isinstance(self._coupling, Clustered):
            coupled = self._coupling.apply(vectors)
        else:
            coupled = (self._coupling @ vectors.ravel()).reshape(vectors.shape)
        return coupled + per_atom(self._own, vectors)

    def solve(self, right: Array) -> Array:
        right = self._project(right)
        if not isinstance(self._coupling, Clustered):
            return self._project(_solve(self._factors[0], right))
        solution = np.zeros_like(right)
        direction = np.zeros_like(right)
        before = np.inf
        for count in range(MAX_PRODUCTS):
            guess = np.empty_like(right)
            for group, factor in zip(self._coupling.groups, self._factors):
                guess[group] = _solve(factor, right[group])
            size = float(np.vdot(guess, right))
            if count == 0:
                enough = FORCING**2 * size
            if size <= enough:
                break
            direction = guess + size / before * direction
            before = size
            image = self._project(self.times(direction))
            bend = np.vdot(direction, image)
            if bend <= 0:
                raise np.linalg.LinAlgError
            solution += size / bend * direction
            right = right - size / bend * image
        return self._project(solution)

    def _project(self, vectors: Array) -> Array:
        return vectors if self._projectors is None else per_atom(self._projectors, vectors)


def _factor(coupling: Array, own: Array, projectors: Array | None) -> Array:
    count, width, _ = own.shape
    each = np.arange(count)
    matrix = coupling.copy()
    matrix.reshape(count, width, count, width)[each, :, each] += own
    if projectors is not None:
        # The held directions get the size of their neighbours, so that rounding cannot leak in.
        sizes = np.abs(matrix.diagonal()).reshape(count, width, 1) ** 0.5
        held = np.eye(width) - projectors
        held = held @ (sizes**2 * held)
        for _ in range(2):
            matrix = (
                (projectors @ matrix.reshape(count, width, -1)).reshape(coupling.shape).T.copy()
            )
        matrix.reshape(count, width, count, width)[each, :, each] += held
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError
    return factor


def _solve(factor: Array, right: Array) -> Array:
    return dpotrs(factor, right.ravel(), lower=True)[0].reshape(right.shape)
