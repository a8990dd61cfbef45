"""Factorisations of stacks of symmetric matrices. Stacks of scalars do not pay for LAPACK."""

import numpy as np

from ...common import Array

# In a stack of this many matrices, one in STRIDE is a sample of the rest.
MANY = 256
STRIDE = 32
# Above this side, eliminating a whole stack at once is no faster than LAPACK.
SMALL_SIDE = 12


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


def least_eigenvalues(stacks: Array) -> Array:
    """For each stack, the least eigenvalue of all its matrices."""
    if stacks.shape[1] < MANY or not 1 < stacks.shape[-1] <= SMALL_SIDE:
        return eigvalsh(stacks)[:, :, 0].min(axis=1)
    return np.array([_least_of_many(matrices) for matrices in stacks])


def _least_of_many(matrices: Array) -> float:
    """Few matrices fall below the least eigenvalue of a sample, and their pivots show which."""
    least = np.linalg.eigvalsh(matrices[::STRIDE]).min()
    side = matrices.shape[-1]
    left = np.ascontiguousarray((matrices - least * np.eye(side)).transpose(1, 2, 0))
    is_above = np.ones(len(matrices), dtype=bool)
    for k in range(side):
        is_above &= left[k, k] > 0
        column = left[k + 1 :, k]
        left[k + 1 :, k + 1 :] -= column[:, None] * (
            column / np.where(is_above, left[k, k], np.inf)
        )
    return float(np.linalg.eigvalsh(matrices[~is_above]).min(initial=least))
