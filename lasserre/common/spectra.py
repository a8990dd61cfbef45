"""Atoms from shift matrices: the joint eigenvalues of matrices that commute."""

import numpy as np

from .checks import Array

# This many generic combinations of the matrices are tried, to find one that parts the atoms.
COMBINATIONS = 3


def joint_eigenvalues(matrices: Array) -> tuple[Array, Array]:
    """For d commuting normal matrices of side k: `(k, d)` eigenvalues, and the eigenvectors."""
    count = len(matrices)
    generic = np.cos(np.arange(1, COMBINATIONS * count + 1).reshape(COMBINATIONS, count) ** 2.0)
    mixtures = np.tensordot(generic, matrices, 1)
    if np.iscomplexobj(matrices):
        from scipy.linalg import schur

        values = np.linalg.eigvals(mixtures)
        gaps = np.abs(values[:, :, None] - values[:, None]) + np.diag([np.inf] * values.shape[1])
        axes = schur(mixtures[gaps.min(axis=(1, 2)).argmax()], "complex")[1]
    else:
        values, candidates = np.linalg.eigh(mixtures + mixtures.mT)
        axes = candidates[np.diff(values).min(axis=1, initial=np.inf).argmax()]
    return np.einsum("ak,jak->kj", axes.conj(), matrices @ axes), axes
