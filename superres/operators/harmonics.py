"""Real spherical harmonics: values, rotation generators, and the link to the complex ones.

They have mean square 1, no Condon-Shortley sign, and index l*l + l + m, where m < 0 is the sine.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import sparse

from lasserre.common import Array

from .grids import powers


def indices(degree: int) -> tuple[Array, Array]:
    """The l and the m of each harmonic."""
    l = np.repeat(np.arange(degree + 1), 2 * np.arange(degree + 1) + 1)
    return l, np.arange(len(l)) - l * l - l


@lru_cache(maxsize=4)
def _recurrence(degree: int) -> list[tuple[Array, Array, float]]:
    steps = []
    for l in range(1, degree + 1):
        m = np.arange(l)[:, None]
        ahead = np.sqrt((4 * l * l - 1) / (l * l - m * m))
        behind = ahead * np.sqrt(((l - 1) ** 2 - m * m) / abs(4 * (l - 1) ** 2 - 1))
        steps.append((ahead, behind[:-1], np.sqrt((2 * l + 1) / (2 * l) * (1 + (l == 1)))))
    return steps


def legendre_rows(degree: int, z: Array) -> Iterator[Array]:
    """For each l, the normalised P_lm(z) over sin^m for m from 0 to l, as an (l + 1, k) array."""
    before, row = np.empty((0, len(z))), np.ones((1, len(z)))
    yield row
    for ahead, behind, diagonal in _recurrence(degree):
        new = np.empty((len(row) + 1, len(z)))
        np.multiply(ahead * z, row, out=new[:-1])
        new[:-2] -= behind * before
        new[-1] = diagonal * row[-1]
        before, row = row, new
        yield row


def harmonics(degree: int, points: Array) -> Array:
    """All harmonics at unit vectors, (size, k)."""
    turns = np.vander(points[:, 0] + 1j * points[:, 1], degree + 1, increasing=True).T
    cosines, sines = turns.real.copy(), turns.imag.copy()
    table = np.empty(((degree + 1) ** 2, len(points)))
    for l, row in enumerate(legendre_rows(degree, points[:, 2])):
        middle = l * l + l
        np.multiply(row, cosines[: l + 1], out=table[middle : middle + l + 1])
        np.multiply(row[:0:-1], sines[l:0:-1], out=table[l * l : middle])
    return table


def trigonometric(angles: Array, degree: int) -> Array:
    """cos(j angle) and sin(j angle), interleaved, for j up to `degree`, on a new last axis."""
    return powers(angles, degree + 1).view(float)


def double_fourier(degree: int, coefficients: Array) -> Array:
    """The M for which the expansion is trigonometric(colatitude) @ M @ trigonometric(longitude)."""
    count = degree + 1
    angles = np.pi * (np.arange(count) + 0.5) / count
    rings = np.zeros((count, 2, count))
    for l, row in enumerate(legendre_rows(degree, np.cos(angles))):
        middle = l * l + l
        rings[: l + 1, 0] += coefficients[middle : middle + l + 1, None] * row
        rings[1 : l + 1, 1] += coefficients[l * l : middle][::-1, None] * row[1:]
    rings *= (np.sin(angles) ** np.arange(count)[:, None])[:, None]
    matrix = trigonometric(angles, degree).T @ rings.reshape(2 * count, count).T * (2 / count)
    matrix[0] /= 2
    # Even orders are cosine series in the colatitude, and odd ones are sine series.
    index = np.arange(2 * count)
    return matrix * (index[:, None] % 2 == index // 2 % 2)


def to_complex(degree: int) -> sparse.csr_array:
    """The unitary U with complex harmonics = U @ real ones, with the Condon-Shortley sign."""
    l, m = indices(degree)
    rows, middle = np.arange(len(l)), l * l + l
    scale = np.where(m == 0, 1, np.where(m > 0, (-1.0) ** m, 1) / np.sqrt(2))
    entries = np.concatenate([scale, 1j * np.sign(m) * scale])
    columns = np.concatenate([middle + abs(m), middle - abs(m)])
    return sparse.csr_array((entries, (np.tile(rows, 2), columns)), shape=(len(l), len(l)))


@lru_cache(maxsize=4)
def generators(degree: int) -> list[sparse.csr_array]:
    """R_x, R_y, R_z: turning a point about an axis changes its harmonics Y at the rate R Y."""
    l, m = indices(degree)
    up = sparse.diags_array(np.sqrt((l - m) * (l + m + 1.0))[:-1], offsets=1, shape=(len(l),) * 2)
    momenta = (up + up.T) / 2, (up - up.T) / 2j, sparse.diags_array(m.astype(float))
    unitary = to_complex(degree)
    result = [(unitary.conj().T @ (1j * momentum) @ unitary).real.tocsr() for momentum in momenta]
    for generator in result:
        generator.eliminate_zeros()
    return result
