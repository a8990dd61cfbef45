"""Real spherical harmonics: tables, expansions at points and on rings, and zonal kernels.

They have mean square 1, no Condon-Shortley sign, and index l*l + l + m, where m < 0 is the sine.
With w = x + i y, an expansion is the real part of the sum over m of A_m(z) w^m.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev

from lasserre.common import Array

from .base import CHUNK
from .duals import Jet
from .legendre import order_spread, order_sums, order_table


def indices(degree: int) -> tuple[Array, Array]:
    """The l and the m of each harmonic."""
    l = np.repeat(np.arange(degree + 1), 2 * np.arange(degree + 1) + 1)
    return l, np.arange(len(l)) - l * l - l


def spiral(count: int) -> Array:
    """Unit vectors that cover the sphere evenly, from the north down, on Fibonacci's spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    around = np.pi * (1 + 5**0.5) * np.arange(count)
    radii = np.sqrt(1 - z * z)
    return np.column_stack([radii * np.cos(around), radii * np.sin(around), z])


def _split(vectors: Array) -> tuple[Array, Array]:
    """x + i y and z."""
    return vectors[..., 0] + 1j * vectors[..., 1], np.ascontiguousarray(vectors[..., 2])


def _powers(w: Array, degree: int, count: int) -> Array:
    """[q, m, place]: the q-th derivative of w^m."""
    table = np.zeros((count, degree + 1, len(w)), dtype=complex)
    table[0] = np.vander(w, degree + 1, increasing=True).T
    for q in range(1, count):
        table[q, 1:] = np.arange(1, degree + 1)[:, None] * table[q - 1, :-1]
    return table


def _amplitudes(degree: int, coefficients: Array, z: Array, count: int) -> Array:
    """[q, m, place]: the q-th derivative of A_m."""
    sums = order_sums(degree, np.ascontiguousarray(coefficients), z, count)
    return (sums[:, 0] - 1j * sums[:, 1]).swapaxes(0, 1)


def _coefficients(degree: int, weights: Array, z: Array) -> Array:
    """The transpose of `_amplitudes`, for the real part of the product with weights."""
    weights = weights.swapaxes(0, 1)
    parts = np.ascontiguousarray(np.stack([weights.real, weights.imag], axis=1))
    return order_spread(degree, parts, z)


def harmonic_blocks(degree: int, points: Array, tangents: Array) -> Iterator[tuple[Array, Array]]:
    """Indices of some harmonics, and their values and derivatives along tangents (k, d, 3).

    Those are `(k, 1 + d, harmonics)`. The blocks are of moderate size, and hold each harmonic once.
    """
    (w, z) = _split(points)
    (dw, dz) = _split(tangents)
    count = 2 if tangents.shape[1] else 1
    turns = _powers(w, degree, count)
    step = max(CHUNK // (2 * count * (degree + 1) * max(len(points), 1)), 1)
    for first in range(0, degree + 1, step):
        orders = np.arange(first, min(first + step, degree + 1))
        m, l = np.nonzero(orders[:, None] <= np.arange(degree + 1))
        m += first
        table = order_table(degree, orders, z, count)
        rows = (table[0] * turns[0, m]).T[:, None]
        if count == 2:
            along_w = (table[0] * turns[1, m]).T[:, None] * dw[..., None]
            along_z = (table[1] * turns[0, m]).T[:, None] * dz[..., None]
            rows = np.concatenate([rows, along_w + along_z], axis=1)
        index = np.concatenate([l * l + l + m, (l * l + l - m)[m > 0]])
        yield index, np.concatenate([rows.real, rows.imag[..., m > 0]], axis=2)


def harmonic_rows(degree: int, points: Array, tangents: Array) -> Array:
    """All harmonics and their derivatives along the tangents, `(k, 1 + d, size)`."""
    rows = np.empty((len(points), 1 + tangents.shape[1], (degree + 1) ** 2))
    for index, block in harmonic_blocks(degree, points, tangents):
        rows[..., index] = block
    return rows


def harmonics(degree: int, points: Array) -> Array:
    """All harmonics at unit vectors, `(k, size)`."""
    return harmonic_rows(degree, points, np.empty((len(points), 0, 3)))[:, 0]


def expansion_values(degree: int, coefficients: Array, points: Array) -> Array:
    w, z = _split(points)
    return (_amplitudes(degree, coefficients, z, 1) * _powers(w, degree, 1)).real.sum(axis=(0, 1))


def expansion_jet(degree: int, coefficients: Array, points: Array, tangents: Array) -> Jet:
    """An expansion, with its derivatives along the great circles of these tangents."""
    (w, z) = _split(points)
    (dw, dz) = _split(tangents)
    # [place, a, b] has a derivatives in w and b in z.
    table = _powers(w, degree, 3).transpose(2, 0, 1) @ _amplitudes(degree, coefficients, z, 3).T
    steps = np.stack([dw, dz], axis=2)
    first = table[:, [1, 0], [0, 1]]
    second = table[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]
    # A great circle bends towards the centre, against the radial derivative.
    radial = (first[:, 0] * w + first[:, 1] * z).real
    hessians = (steps @ second @ steps.swapaxes(1, 2)).real - radial[:, None, None] * np.eye(2)
    return table[:, 0, 0].real, (steps @ first[..., None])[..., 0].real, hessians


def spike_sum(degree: int, points: Array, weights: Array, moves: Array | None) -> Array:
    """The sum of weights times the harmonics, and of their derivatives along `moves` (k, 3)."""
    w, z = _split(points)
    if moves is None:
        return _coefficients(degree, weights * _powers(w, degree, 1), z)
    turns = _powers(w, degree, 2)
    (dw, dz) = _split(moves)
    return _coefficients(degree, np.stack([weights * turns[0] + dw * turns[1], dz * turns[0]]), z)


def _rings(degree: int, count: int) -> tuple[Array, Array]:
    """The z of equally spaced parallels that miss the poles, and the powers of their radii."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    return np.cos(angles), np.sin(angles) ** np.arange(degree + 1)[:, None]


def on_rings(degree: int, coefficients: Array, count: int) -> Array:
    """[m, ring]: on each of `count` parallels the expansion is Re sum of these exp(i m longitude).

    In the colatitude, even m give cosine series and odd m sine series, of the same degree.
    """
    z, radii = _rings(degree, count)
    return _amplitudes(degree, coefficients, z, 1)[0] * radii


def from_rings(degree: int, weights: Array) -> Array:
    """The transpose of `on_rings`."""
    z, radii = _rings(degree, weights.shape[1])
    return _coefficients(degree, (weights * radii)[None], z)


def zonal_series(gains: Array, count: int) -> Array:
    """Chebyshev coefficients of K = sum of gain_l (2 l + 1) P_l and its derivatives, by row."""
    l = np.arange(len(gains))
    series = (2 * l + 1) * gains
    # P_l(cos t) is the sum over j of h_j h_(l-j) cos((l - 2 j) t), with h positive.
    halves = np.cumprod(np.append(1, (l[1:] - 0.5) / l[1:]))
    first, second = np.nonzero(l[:, None] + l < len(l))
    products = series[first + second] * halves[first] * halves[second]
    terms = np.bincount(abs(first - second), products)
    return np.array([chebyshev.chebder(np.pad(terms, (0, q)), q) for q in range(count)])
