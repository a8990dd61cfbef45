"""Factorisations of stacks of symmetric matrices. Stacks of scalars do not pay for LAPACK."""

import numpy as np

from ...common import Array


def cholesky(matrices: Array) -> Array:
    if matrices.shape[-1] > 1:
        return np.linalg.cholesky(matrices)
    if not (matrices > 0).all():
        raise np.linalg.LinAlgError("a scalar is not positive")
    return np.sqrt(matrices)


def eigh(matrices: Array) -> tuple[Array, Array]:
    if matrices.shape[-1] > 1:
        return np.linalg.eigh(matrices)
    return matrices[..., 0], np.ones(matrices.shape)


def eigvalsh(matrices: Array) -> Array:
    return np.linalg.eigvalsh(matrices) if matrices.shape[-1] > 1 else matrices[..., 0]
