"""Annealed exchange of runs against candidates, for det M and for trace(K M^-1).

`table` holds the regressors of the candidates, one candidate a column. M is `given` plus the sum
over the chosen columns. An empty K means the determinant.
"""

import numpy as np

from lasserre.common import Array, compiled

REFRESH = 8  # Sweeps between two computations from scratch, which clear the updates' rounding.
LEAST_GAIN = 1e-9  # Smaller gains are ties.
LEAST_RATIO = 1e-9  # An exchange that shrinks the determinant this much is lost in rounding.


@compiled(fastmath=True)
def _along(table: Array, vector: Array, out: Array) -> None:
    out[:] = 0.0
    whole = len(table) - len(table) % 4
    for i in range(0, whole, 4):  # Four rows a pass: the loop is bound by its stores.
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        for n in range(table.shape[1]):
            out[n] += (
                a * table[i, n] + b * table[i + 1, n] + c * table[i + 2, n] + d * table[i + 3, n]
            )
    for i in range(whole, len(table)):
        a = vector[i]
        for n in range(table.shape[1]):
            out[n] += a * table[i, n]


@compiled(fastmath=True)
def _times(matrix: Array, vector: Array) -> Array:
    out = np.empty(len(matrix))
    _along(matrix, vector, out)  # The matrices here are symmetric.
    return out


@compiled(fastmath=True)
def _images(
    table: Array, inverse: Array, kernel: Array, column: int, work: Array
) -> tuple[Array, float]:
    """M^-1 g and trace(K M^-1). Rows 0 and 1 of `work` get the candidates' covariances with g."""
    image = _times(inverse, table[:, column].copy())
    _along(table, image, work[0])
    if not len(kernel):
        return image, 1.0
    _along(table, _times(inverse, _times(kernel, image)), work[1])
    return image, (kernel * inverse).sum()


@compiled(fastmath=True, error_model="numpy")
def _gains(
    own: Array, column: int, work: Array, trace: float, linear: bool, size: int, out: Array
) -> None:
    """The relative gain from putting each candidate in the place of `column`, times the terms."""
    variances, losses, cross, crossed = own[0], own[1], work[0], work[1]
    left, loss = 1.0 - variances[column], losses[column]
    if not linear:
        for n in range(len(out)):
            out[n] = (1.0 + variances[n]) * left + cross[n] * cross[n] - 1.0
        return
    for n in range(len(out)):
        ratio = (1.0 + variances[n]) * left + cross[n] * cross[n]
        fall = left * losses[n] + 2.0 * cross[n] * crossed[n] - (1.0 + variances[n]) * loss
        out[n] = size * fall / (ratio * trace) if ratio > LEAST_RATIO else -1e30


@compiled(fastmath=True, error_model="numpy")
def _update(
    inverse: Array, own: Array, image: Array, column: int, work: Array, sign: float
) -> None:
    """Add (sign 1) or remove (sign -1) a column, by the Sherman-Morrison formula."""
    step, loss = sign / (1.0 + sign * work[0, column]), work[1, column]
    for n in range(own.shape[1]):
        scaled = step * work[0, n]
        own[0, n] -= scaled * work[0, n]
        own[1, n] += scaled * (scaled * loss - 2.0 * work[1, n])
    for i in range(len(image)):
        for j in range(len(image)):
            inverse[i, j] -= step * image[i] * image[j]


@compiled(fastmath=True)
def _sweeps(
    table: Array,
    kernel: Array,
    chosen: Array,
    inverse: Array,
    own: Array,
    heats: Array,
    noise: Array,
    offsets: Array,
) -> int:
    """Each run in turn goes to the candidate whose gain, plus heat times noise, is largest."""
    size, count = table.shape
    work, gains, changes = np.zeros((2, count)), np.empty(count), 0
    for sweep in range(len(heats)):
        changes = 0
        for run in range(len(chosen)):
            old = chosen[run]
            _, trace = _images(table, inverse, kernel, old, work)
            _gains(own, old, work, trace, len(kernel) > 0, size, gains)
            gains[old] = LEAST_GAIN
            new, best, shift = old, -1e20, offsets[sweep, run]
            for n in range(count):
                score = gains[n] + heats[sweep] * noise[shift + n]
                if score > best and gains[n] > -0.9:
                    new, best = n, score
            if new != old:
                for column, sign in ((new, 1.0), (old, -1.0)):
                    image, _ = _images(table, inverse, kernel, column, work)
                    _update(inverse, own, image, column, work, sign)
                chosen[run], changes = new, changes + 1
        if not changes and not heats[sweep]:
            break
    return changes


class Exchange:
    """`values` are the candidates' regressors, one a row; K is `root` times its transpose."""

    def __init__(self, values: Array, given: Array, root: Array | None) -> None:
        self._table, self._given, self._root = np.ascontiguousarray(values.T), given, root
        self._kernel = np.empty((0, 0)) if root is None else root @ root.T

    def _state(self, chosen: Array) -> tuple[Array, Array]:
        """M^-1, and each candidate's g' M^-1 g and g' M^-1 K M^-1 g."""
        runs = self._table[:, chosen]
        inverse = np.linalg.inv(self._given + runs @ runs.T)
        inverse = (inverse + inverse.T) / 2
        images, own = inverse @ self._table, np.zeros((2, self._table.shape[1]))
        own[0] = np.einsum("pn,pn->n", images, self._table)
        if self._root is not None:
            own[1] = np.square(self._root.T @ images).sum(axis=0)
        return inverse, own

    def annealed(self, chosen: Array, heats: Array, rng: np.random.Generator) -> Array:
        """One sweep at each heat, then sweeps until no exchange gains."""
        chosen, count = chosen.astype(np.int64), self._table.shape[1]
        noise = rng.gumbel(size=2 * count + 4096)
        hot = np.split(heats, [1, *range(2, len(heats), REFRESH)]) if len(heats) else []
        for block in [*hot, *np.zeros((4, REFRESH))]:
            offsets = rng.integers(len(noise) - count, size=(len(block), len(chosen)))
            state = self._state(chosen)
            changes = _sweeps(self._table, self._kernel, chosen, *state, block, noise, offsets)
            if not changes and not block.any():
                break
        return chosen

    def gains(self, chosen: Array) -> Array:
        """The gain of every exchange, (runs, candidates)."""
        (size, count), (inverse, own) = self._table.shape, self._state(chosen)
        work, gains = np.zeros((2, count)), np.empty((len(chosen), count))
        for row, column in zip(gains, chosen.tolist()):
            _, trace = _images(self._table, inverse, self._kernel, column, work)
            _gains(own, column, work, trace, self._root is not None, size, row)
        return gains
