"""Whether a symmetric rational matrix is positive semidefinite, decided exactly."""

import numpy as np
from flint import fmpq_mat, fmpz_mat

from ..common import Array
from .rationals import EPSILON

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
    numerators = fmpq_mat(matrix.tolist()).numer_denom()[0]
    whole = _integers(numerators)
    units = np.array([1 << value.bit_length() // 2 for value in whole.diagonal()], dtype=object)
    try:
        guess = np.linalg.inv(np.linalg.cholesky((whole / np.outer(units, units)).astype(float)))
    except (np.linalg.LinAlgError, OverflowError):
        return False
    rounded = np.frompyfunc(int, 1, 1)(np.nan_to_num(np.ldexp(guess, CONGRUENCE_BITS)))
    T = fmpz_mat((rounded * (units.max() // units)).tolist())
    congruent = _integers(T * numerators * T.transpose())
    return bool((2 * congruent.diagonal() > np.abs(congruent).sum(axis=1)).all())


def _integers(matrix: fmpz_mat) -> Array:
    return np.array(list(map(int, matrix.entries())), dtype=object).reshape(matrix.nrows(), -1)


def safe_least_eigenvalues(matrices: Array) -> Array:
    """For a symmetric matrix of floats, or a stack: a bound that allows for LAPACK's error."""
    spectra = np.linalg.eigvalsh(matrices)
    return spectra[..., 0] - (matrices.shape[-1] + 4) * EPSILON * np.abs(spectra).max(axis=-1)


def surely_semidefinite(matrix: Array) -> Array:
    """The matrix, with its diagonal raised until rounding cannot hide a negative eigenvalue."""
    # Raising the diagonal rounds it again, and so may writing the matrix in rationals.
    rounding = len(matrix) * EPSILON * np.abs(matrix).max()
    shift = max(float(rounding - safe_least_eigenvalues(matrix)), 0.0)
    return matrix + shift * np.eye(len(matrix))
