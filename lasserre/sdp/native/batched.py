"""Factorisations of stacks of symmetric matrices. Stacks of scalars do not pay for LAPACK."""

import numpy as np
from scipy.linalg import lapack

from ...common import Array

# In a stack of this many matrices, one in STRIDE is a sample of the rest.
MANY = 256
STRIDE = 32
# Above this side, eliminating a whole stack at once is no faster than LAPACK, and a Cholesky
# factor is much cheaper than the eigenvalues.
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


def least_eigenvalue(matrices: Array, ceiling: float) -> float:
    """The least eigenvalue of all the matrices, or `ceiling` if that is less."""
    if matrices.shape[-1] > SMALL_SIDE:
        return _least_of_large(matrices, ceiling)
    if len(matrices) >= MANY and matrices.shape[-1] > 1:
        return min(_least_of_many(matrices), ceiling)
    return float(eigvalsh(matrices).min(initial=ceiling))


def _least_of_large(matrices: Array, least: float) -> float:
    """A Cholesky factor shows that a matrix lies above the least so far, at a tenth of the cost."""
    identity = np.eye(matrices.shape[-1])
    # Those with the lowest diagonal entries go first, since they tend to rule out the rest.
    for k in matrices.diagonal(axis1=1, axis2=2).min(axis=1).argsort().tolist():
        shifted = (matrices[k] - least * identity).T
        if lapack.dpotrf(shifted, lower=1, clean=0, overwrite_a=1)[1]:
            values, *_, failed = lapack.dsyevx(matrices[k].T, 0, "I", lower=1, il=1, iu=1)
            if failed:
                raise np.linalg.LinAlgError("an eigenvalue did not converge")
            least = min(least, float(values[0]))
    return least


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
