"""Sums over Q_lm(z), the normalised associated Legendre function divided by sin^m.

It is a polynomial of z, and the real harmonics are Q_lm(z) times the real and imaginary parts of
(x + i y)^m. So its derivatives in z give those of the harmonics, and the poles are like any other
place. Each loop runs the three-term recurrence in l for all k places at once, and holds no table.
"""

import numpy as np

from lasserre.common import Array, compiled

BLOCK = 256  # Arguments of a Chebyshev series that are held in the cache together.


@compiled(fastmath=True, inline="always")
def _factors(l: int, m: int) -> tuple[float, float]:
    """Q_lm is the first times z Q_(l-1)m, less the second times Q_(l-2)m."""
    ahead = np.sqrt((4 * l * l - 1) / (l * l - m * m))
    return ahead, ahead * np.sqrt(((l - 1) ** 2 - m * m) / abs(4 * (l - 1) ** 2 - 1))


@compiled(fastmath=True, inline="always")
def _advance(l: int, m: int, z: Array, rows: Array) -> None:
    """Put Q_lm and its derivatives in `rows[l % 2]`. The two degrees before it are in `rows`."""
    new = l % 2
    old = 1 - l % 2
    if l == m:
        first = 1.0
        for j in range(1, m + 1):
            first *= (2 * j + 1) / (2 * j)
        rows[:] = 0.0
        rows[new, 0] = np.sqrt(2 * first if m else first)
        return
    ahead, behind = _factors(l, m)
    for j in range(len(z)):
        rows[new, 0, j] = ahead * z[j] * rows[old, 0, j] - behind * rows[new, 0, j]
    for q in range(1, rows.shape[1]):
        for j in range(len(z)):
            raised = z[j] * rows[old, q, j] + q * rows[old, q - 1, j]
            rows[new, q, j] = ahead * raised - behind * rows[new, q, j]


@compiled(fastmath=True)
def order_sums(degree: int, coefficients: Array, z: Array, count: int) -> Array:
    """[m, 0 or 1, q, place]: the sum over l of the cosine or sine coefficient times Q_lm^(q)."""
    sums = np.zeros((degree + 1, 2, count, len(z)))
    rows = np.empty((2, count, len(z)))
    for m in range(degree + 1):
        for l in range(m, degree + 1):
            _advance(l, m, z, rows)
            cosine = coefficients[l * l + l + m]
            sine = coefficients[l * l + l - m] if m else 0.0
            for q in range(count):
                for j in range(len(z)):
                    value = rows[l % 2, q, j]
                    sums[m, 0, q, j] += cosine * value
                    sums[m, 1, q, j] += sine * value
    return sums


@compiled(fastmath=True)
def order_spread(degree: int, weights: Array, z: Array) -> Array:
    """The transpose of `order_sums`: from weights of that shape to coefficients."""
    coefficients = np.empty((degree + 1) ** 2)
    rows = np.empty((2, weights.shape[2], len(z)))
    for m in range(degree + 1):
        for l in range(m, degree + 1):
            _advance(l, m, z, rows)
            cosine = 0.0
            sine = 0.0
            for q in range(weights.shape[2]):
                for j in range(len(z)):
                    cosine += weights[m, 0, q, j] * rows[l % 2, q, j]
                    sine += weights[m, 1, q, j] * rows[l % 2, q, j]
            coefficients[l * l + l - m] = sine
            coefficients[l * l + l + m] = cosine
    return coefficients


@compiled(fastmath=True)
def order_table(degree: int, orders: Array, z: Array, count: int) -> Array:
    """[q, entry, place]: Q_lm^(q), for each of these m in turn and l from m to the degree."""
    table = np.empty((count, (degree + 1 - orders).sum(), len(z)))
    rows = np.empty((2, count, len(z)))
    entry = 0
    for m in orders:
        for l in range(m, degree + 1):
            _advance(l, m, z, rows)
            for q in range(count):
                for j in range(len(z)):
                    table[q, entry, j] = rows[l % 2, q, j]
            entry += 1
    return table


@compiled(fastmath=True)
def chebyshev_values(series: Array, x: Array) -> Array:
    """Each row of Chebyshev coefficients at each x, by Clenshaw's recurrence."""
    values = np.empty((len(series), len(x)))
    near = np.empty(BLOCK)
    far = np.empty(BLOCK)
    for start in range(0, len(x), BLOCK):
        part = x[start : start + BLOCK]
        for row in range(len(series)):
            near[:] = 0.0
            far[:] = 0.0
            for term in series[row, :0:-1]:
                for j in range(len(part)):
                    near[j], far[j] = term + 2 * part[j] * near[j] - far[j], near[j]
            for j in range(len(part)):
                values[row, start + j] = series[row, 0] + part[j] * near[j] - far[j]
    return values
