"""Whether a symmetric rational matrix is positive semidefinite, decided exactly."""

import numpy as np
from flint import fmpq, fmpq_mat

from ..common import Array
from .rationals import TWO, binary_size, to_floats

# The congruence that makes a matrix diagonally dominant is rounded to this many bits.
CONGRUENCE_BITS = 40
# Up to this side, the characteristic polynomial costs less than that congruence.
SMALL_SIDE = 6


def is_positive_semidefinite(matrix: Array) -> bool:
    if not (matrix == matrix.T).all():
        return False
    if len(matrix) == 1:
        return bool(matrix[0, 0] >= 0)
    if len(matrix) > SMALL_SIDE and is_clearly_definite(matrix):
        return True
    # The eigenvalues are real, so none is negative if det(t + matrix) has no negative coefficient.
    return all(c >= 0 for c in (-fmpq_mat(matrix.tolist())).charpoly().coeffs())


def is_clearly_definite(matrix: Array) -> bool:
    """Whether T matrix T' is strictly diagonally dominant, for a guess T at an inverse factor.

    Then it is positive definite, so T is invertible, and the matrix is positive definite too.
    Floats choose T, but nothing trusts them.
    """
    if not all(value > 0 for value in matrix.diagonal()):
        return False
    units = np.array([TWO ** -(binary_size(value) // 2) for value in matrix.diagonal()])
    balanced = matrix * units * units[:, None]
    try:
        guess = np.linalg.inv(np.linalg.cholesky(to_floats(balanced)))
    except np.linalg.LinAlgError:
        return False
    whole = np.nan_to_num(np.rint(np.ldexp(guess, CONGRUENCE_BITS))).tolist()
    T = fmpq_mat([[fmpq(int(value)) for value in row] for row in whole])
    rows = (T * fmpq_mat(balanced.tolist()) * T.transpose()).tolist()
    return all(2 * row[i] > sum(map(abs, row)) for i, row in enumerate(rows))
