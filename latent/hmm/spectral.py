"""The spectral estimator: joint diagonalisation of the observable operators."""

import numpy as np

from lasserre.common import Array

from ..chains import project_rows

ROTATIONS = 20  # One random rotation often leaves two eigenvalues nearly equal.
SINGULAR = 1e-10  # Relative size below which the matrices inverted here count as singular.


def spectral_estimate(
    P1: Array, P12: Array, P13: Array, P123: Array, states: int, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """The coefficients A of the emission laws, `(M, states)`, and the transition matrix.

    With U the leading right singular vectors of P13, the operators
    `B(m) = inv(U' P13 U) U' P123[:, m, :] U` share their eigenvectors, and their eigenvalues
    are the rows of A. Returns None if no combination of them has distinct real eigenvalues.
    """
    if len(P13) < states:
        return None
    U = np.linalg.svd(P13)[2][:states].T
    pivot = U.T @ P13 @ U
    if np.linalg.cond(pivot) * SINGULAR > 1:
        return None
    # operators[k] is the sum over m of U[m, k] B(m).
    slices = np.einsum("amc,ai,mk,cj->kij", P123, U, U, U, optimize=True)
    operators = np.linalg.solve(pivot, slices)

    # Only the first column of the rotation Theta matters: it picks the operator to diagonalise,
    # and the rest cancels in A = U Theta Lambda.
    directions = rng.standard_normal((ROTATIONS, states))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    values, vectors = np.linalg.eig(np.tensordot(directions, operators, 1))
    gaps = np.diff(np.sort(values.real, axis=1), axis=1).min(axis=1, initial=np.inf)
    best = int(np.argmax(gaps))  # A complex pair has a gap of zero.
    if gaps[best] <= SINGULAR * np.abs(values[best]).max():
        return None
    R = vectors[best].real
    reduced = np.einsum("kii->ki", np.linalg.solve(R, operators @ R))
    if np.linalg.cond(reduced) * SINGULAR > 1:
        return None
    unmix = np.linalg.solve(reduced, U.T)
    law = unmix @ P1
    if np.abs(law).min() < SINGULAR:
        return None
    return U @ reduced, project_rows(unmix @ P12 @ unmix.T / law[:, None])
