"""Numerical ranks of the truncations of moment matrices, and flatness."""

import numpy as np

from ..algebra.basis import basis_size
from ..common import Array

LEAST_NOISE = 1e-13
# Eigenvalues above this share of the largest are never noise.
CLEAR_GAP = 1e-3


def rank_at_gap(eigenvalues: Array, noise: float) -> Array:
    """The rank at the widest gap of each ascending spectrum, with `noise` as its floor."""
    noise = max(noise, LEAST_NOISE)
    relative = eigenvalues[..., ::-1] / np.maximum(eigenvalues[..., -1:], 1e-300)
    padded = np.concatenate([relative, np.zeros_like(relative[..., :1])], axis=-1).clip(noise)
    gaps = padded[..., :-1] / padded[..., 1:]
    return np.where(padded[..., 1:] <= max(CLEAR_GAP, 3 * noise), gaps, 0).argmax(axis=-1) + 1


def truncation_ranks(matrices: Array, dim: int, order: int, noise: float) -> Array:
    """The ranks of M_0, ..., M_order, along the last axis, for a stack of moment matrices."""
    sizes = [basis_size(dim, degree) for degree in range(order + 1)]
    ranks = [rank_at_gap(np.linalg.eigvalsh(matrices[..., :n, :n]), noise) for n in sizes]
    return np.stack(ranks, axis=-1)


def flat_degree(ranks: list[int], shift: int) -> int | None:
    """The least t at which the rank stays the same from M_t to M_(t + shift)."""
    return next(
        (t for t in range(len(ranks) - shift) if len(set(ranks[t : t + shift + 1])) == 1), None
    )
