"""The refit of a few axes, compiled: in Python its hundreds of tiny steps would be all overhead.

An even function of low degree on the sphere is a homogeneous polynomial, so phi(t) is
`monomials(t) @ matrix`. The unknowns are those of the sliding engine: each atom's change of weight,
and its weight times its displacement.
"""

import numpy as np

from lasserre.common import Array, compiled

MAX_STEPS = 60
LONGEST_MOVE = 0.3  # In radians.
SETTLED = 1e-9  # A step that promises to gain less than this share of the squares ends the refit.
LEAST_DAMPING = 1e-13
MOST_DAMPING = 1e4

_kernel = compiled(fastmath=True, error_model="numpy")


@_kernel
def _frames(points: Array) -> Array:
    """Each point, and two orthonormal tangents there."""
    frames = np.empty((len(points), 3, 3))
    for j in range(len(points)):
        x = points[j, 0]
        y = points[j, 1]
        z = points[j, 2]
        sign = 1.0 if z >= 0 else -1.0
        a = -1 / (sign + z)
        frames[j, 0, 0] = x
        frames[j, 0, 1] = y
        frames[j, 0, 2] = z
        frames[j, 1, 0] = sign + x * x * a
        frames[j, 1, 1] = x * y * a
        frames[j, 1, 2] = -sign * x
        frames[j, 2, 0] = x * y * a
        frames[j, 2, 1] = sign + y * y * a
        frames[j, 2, 2] = -sign * y
    return frames


@_kernel
def _rows(matrix: Array, exponents: Array, frames: Array) -> Array:
    """phi and its two derivatives for each atom, as rows."""
    terms = np.empty((3 * len(frames), len(exponents)))
    degree = exponents[0, 0] + exponents[0, 1] + exponents[0, 2]
    powers = np.ones((3, degree + 1))
    slopes = np.zeros((3, degree + 1))
    for j in range(len(frames)):
        for axis in range(3):
            for power in range(1, degree + 1):
                powers[axis, power] = powers[axis, power - 1] * frames[j, 0, axis]
                slopes[axis, power] = powers[axis, power - 1] * power
        for term in range(len(exponents)):
            a = exponents[term, 0]
            b = exponents[term, 1]
            c = exponents[term, 2]
            dx = slopes[0, a] * powers[1, b] * powers[2, c]
            dy = powers[0, a] * slopes[1, b] * powers[2, c]
            dz = powers[0, a] * powers[1, b] * slopes[2, c]
            terms[3 * j, term] = powers[0, a] * powers[1, b] * powers[2, c]
            for e in (1, 2):
                terms[3 * j + e, term] = (
                    dx * frames[j, e, 0] + dy * frames[j, e, 1] + dz * frames[j, e, 2]
                )
    return terms @ matrix


@_kernel
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_kernel
def _residual(y: Array, rows: Array, weights: Array) -> Array:
    residual = y.copy()
    for j in range(len(weights)):
        for i in range(len(y)):
            residual[i] -= weights[j] * rows[3 * j, i]
    return residual


@_kernel
def _inverse_factor(rows: Array, weights: Array, damping: float) -> Array:
    """The lower triangular W with W' W the inverse of the damped Gram matrix of the rows.

    An atom without weight cannot move, and its rows of W are zero.
    """
    size = len(rows)
    inverse = np.zeros((size, size))
    gram = rows @ rows.T
    for a in range(size):
        if a % 3 and not weights[a // 3]:
            continue
        pivot = gram[a, a] * (1 + damping)
        inverse[a, a] = 1.0
        for b in range(a):
            entry = 0.0
            for c in range(b + 1):
                entry += inverse[b, c] * gram[a, c]
            pivot -= entry * entry
            for c in range(b + 1):
                inverse[a, c] -= entry * inverse[b, c]
        scale = 1 / np.sqrt(max(pivot, damping * gram[a, a], 1e-300))
        for c in range(a + 1):
            inverse[a, c] *= scale
    return inverse


@_kernel
def _step(rows: Array, inverse: Array, residual: Array) -> tuple[Array, float]:
    """The least-squares step, and the fall in the squares that it promises."""
    parts = inverse @ (rows @ residual)
    return parts @ inverse, _dot(parts, parts)


@_kernel
def _moved(frames: Array, weights: Array, step: Array) -> tuple[Array, Array]:
    points = np.empty((len(weights), 3))
    changed = np.empty(len(weights))
    for j in range(len(weights)):
        changed[j] = weights[j] + step[3 * j]
        first = step[3 * j + 1]
        second = step[3 * j + 2]
        weight = changed[j] if abs(changed[j]) > abs(weights[j]) else weights[j]
        divisor = max(abs(weight), np.sqrt(first**2 + second**2) / LONGEST_MOVE, 1e-300)
        divisor = divisor if weight > 0 else -divisor
        for axis in range(3):
            move = first * frames[j, 1, axis] + second * frames[j, 2, axis]
            points[j, axis] = frames[j, 0, axis] + move / divisor
        length = np.sqrt(_dot(points[j], points[j]))
        for axis in range(3):
            points[j, axis] /= length
    return points, changed


@_kernel
def _losses(inverse: Array, weights: Array) -> Array:
    """The rise in the squares if each atom went and the others adjusted, to first order."""
    losses = np.zeros(len(weights))
    block = np.empty((3, 3))
    for j in range(len(weights)):
        for a in range(3):
            for b in range(3):
                block[a, b] = _dot(inverse[:, 3 * j + a], inverse[:, 3 * j + b])
        minor = block[1, 1] * block[2, 2] - block[1, 2] ** 2
        if minor > 0:
            u = block[0, 1]
            v = block[0, 2]
            shared = u * u * block[2, 2] - 2 * u * v * block[1, 2] + v * v * block[1, 1]
            losses[j] = weights[j] ** 2 / max(block[0, 0] - shared / minor, 1e-13 * block[0, 0])
    return losses


@_kernel
def _best_place(
    table: Array, norms: Array, rows: Array, inverse: Array, residual: Array, positive: bool
) -> tuple[int, float]:
    """`Operator.scan` on a table with a column for each place: the best one, and its gain."""
    size = len(rows)
    count = table.shape[1]
    vectors = np.zeros((size + 1, len(residual)))
    vectors[size] = residual
    for a in range(size):
        for b in range(a + 1):
            for i in range(len(residual)):
                vectors[a, i] += inverse[a, b] * rows[b, i]
    products = vectors @ table
    best = 0
    most = 0.0
    left = norms.copy()
    for a in range(size):
        for place in range(count):
            left[place] -= products[a, place] ** 2
    for place in range(count):
        value = products[size, place]
        gain = value * value / (max(left[place], 0.0) + 1e-10 * norms[place] + 1e-300)
        if gain > most and (value > 0 or not positive):
            best = place
            most = gain
    return best, most


@_kernel
def refit_axes(
    matrix: Array,
    exponents: Array,
    table: Array,
    norms: Array,
    y: Array,
    points: Array,
    weights: Array,
    positive: bool,
) -> tuple[Array, Array, float, Array, int, float]:
    """By Levenberg and Marquardt's method: the points, the weights and the sum of squares.

    Then the `_losses`, and the `_best_place` for one more atom with its gain.
    """
    frames = _frames(points)
    rows = _rows(matrix, exponents, frames)
    residual = _residual(y, rows, weights)
    squares = _dot(residual, residual)
    damping = 1e-6
    for _ in range(MAX_STEPS if len(weights) else 0):
        step, gain = _step(rows, _inverse_factor(rows, weights, damping), residual)
        if gain <= SETTLED * squares or damping > MOST_DAMPING:
            break
        new_points, new_weights = _moved(frames, weights, step)
        new_frames = _frames(new_points)
        new_rows = _rows(matrix, exponents, new_frames)
        new_residual = _residual(y, new_rows, new_weights)
        new_squares = _dot(new_residual, new_residual)
        if new_squares < squares and not (positive and new_weights.min() <= 0):
            points = new_points
            weights = new_weights
            frames = new_frames
            rows = new_rows
            residual = new_residual
            squares = new_squares
            damping = max(damping / 5, LEAST_DAMPING)
        else:
            damping = max(damping * 10, 1e-5)
    inverse = _inverse_factor(rows, weights, LEAST_DAMPING)
    place, gain = _best_place(table, norms, rows, inverse, residual, positive)
    return points, weights, squares, _losses(inverse, weights), place, gain
