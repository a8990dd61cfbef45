"""The places of a nonnegative measure on the torus, from its Toeplitz moment matrix."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from lasserre.common import Array, joint_eigenvalues


def differences(side: int, dim: int) -> Array:
    """For rows and columns in {0, ..., side - 1}^dim, where j - k lies in the flat moments."""
    index = np.indices((side,) * dim).reshape(dim, -1)
    offsets = (2 * side - 1) ** np.arange(dim)[::-1] @ index
    return (2 * side - 1) ** dim // 2 + offsets[:, None] - offsets


def toeplitz_places(matrix: Array, dim: int, floor: float) -> tuple[Array, bool]:
    """One place per eigenvalue above `floor`, and whether the ranks have stabilised.

    A shift along an axis acts on a factor of the matrix as a unitary, whose eigenvalues give the
    places. On the circle that holds at full rank too, where the measure is not unique.
    """
    values, vectors = linalg.eigh(matrix)
    factor = vectors[:, values > floor] * values[values > floor] ** 0.5
    rank = factor.shape[1]
    shifts = []
    if not rank:
        return np.empty((0, dim)), True
    factor = factor.reshape(*[round(len(matrix) ** (1 / dim))] * dim, rank)
    cutoff = (floor / values[-1]) ** 0.5 / 3
    for axis in range(dim):
        rows = np.moveaxis(factor, axis, 0)
        before = rows[:-1].reshape(-1, rank)
        after = rows[1:].reshape(-1, rank)
        shift, _, shorter_rank, _ = np.linalg.lstsq(before, after, rcond=cutoff)
        if shorter_rank < rank:
            left, _, right = linalg.svd(before.conj().T @ after)
            shift = left @ right
        shifts.append(shift)
    # The rank must hold with every axis shortened at once, or the shifts need not commute.
    inner = factor[(slice(-1),) * dim].reshape(-1, rank)
    flat = bool(np.linalg.matrix_rank(inner, rtol=cutoff) == rank)
    turns = joint_eigenvalues(np.array(shifts, dtype=complex))[0]
    return -np.angle(turns) / (2 * np.pi) % 1.0 % 1.0, flat
