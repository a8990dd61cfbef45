"""Simplex pivots on a dense tableau, for `min sum(w |b|)` subject to `|c - A b| <= t`.

HiGHS stores and factorises its matrices as sparse ones, and these are full.

Each coefficient and each residual has a value and a price, of which one is pinned and the other
free. A variable's `side` and `width` (its w or t) say where they lie:

====  ==============  ===========================
side  pinned          free
====  ==============  ===========================
0     0               in `[-width, width]`
±1    `side * width`  of the sign of `side`, or 0
====  ==============  ===========================

Rows have free values, `-table @ pinned(columns)` plus a constant. Columns have free prices,
`table.T @ pinned(rows)`. The two roles are symmetric, so the primal simplex method is the dual
one on `-table.T`.
"""

import numpy as np

from lasserre.common import Array, compiled

from ..inputs import SLACK

# Variables are stored as the rows of a (4, count) array.
FREE, SIDE, WIDTH, LABEL = range(4)
OPTIMAL, STUCK, TIRED = range(3)

CACHED_ENTRIES = 400_000  # A larger tableau is bound by memory, so its updates are batched.
DELAY, STRIP = 32, 64  # Updates per batch, and rows per matrix product.
SMALLEST_PIVOT = 1e-11  # Relative to the norm of its row; smaller entries are rounded zeros.


@compiled()
def dual_simplex(
    table: Array, rows: Array, columns: Array, row_noise: float, column_noise: float, limit: int
) -> int:
    """Bring the rows within their limits and keep the columns there, in place."""
    lengths = np.empty(len(table))
    for i in range(len(table)):
        lengths[i] = _subtract(table[i], table[i], 0.0)
    # The current tableau is table - left[:pending].T @ right[:pending].
    delay = DELAY if table.size > CACHED_ENTRIES else 1
    pending = 0
    left = np.empty((delay, len(table)))
    right = np.empty((delay, table.shape[1]))
    outcome = TIRED
    for _ in range(limit):
        i, violation = _steepest_row(rows, lengths, row_noise)
        if i < 0:
            outcome = OPTIMAL
            break
        direction = np.sign(violation)
        line = _current(table[i], left[:pending, i], right[:pending], right[pending])
        lengths[i] = _subtract(line, line, 0.0)
        floor = SMALLEST_PIVOT * np.sqrt(lengths[i])
        own_limit = 2 * rows[WIDTH, i] if rows[SIDE, i] else np.inf
        while True:
            j, step = _ratio_test(line, direction, columns, column_noise, floor)
            if j < 0 or step >= own_limit:
                break
            column = _current(table[:, j], right[:pending, j], left[:pending], left[pending])
            # The long step: the price passes zero, and the pinned value goes to its other side.
            change = 2 * columns[SIDE, j] * columns[WIDTH, j]
            if change == 0 or abs(change * line[j]) >= abs(violation):
                break
            columns[SIDE, j] = -columns[SIDE, j]
            violation += change * line[j]
            _subtract(rows[FREE], column, -change)
        step = min(step, own_limit)
        if step == np.inf:
            outcome = STUCK
            break
        _subtract(columns[FREE], line, -direction * step)
        if step == own_limit:
            rows[SIDE, i] = -rows[SIDE, i]
            continue
        pending += 1
        _swap_variables(rows, columns, left[pending - 1], i, j, violation, step)
        _exchange(table, left[:pending], right[:pending], lengths, i, j)
        if pending == delay:
            _flush(table, left, right, lengths)
            pending = 0
    if pending:
        _flush(table, left[:pending], right[:pending], lengths)
    return outcome


@compiled()
def _current(stale: Array, weights: Array, updates: Array, out: Array) -> Array:
    for k in range(len(out)):
        out[k] = stale[k]
    for k in range(len(weights)):
        _subtract(out, updates[k], weights[k])
    return out


@compiled()
def _flush(table: Array, left: Array, right: Array, lengths: Array) -> None:
    if len(left) == 1:
        for i in range(len(table)):
            lengths[i] = _subtract(table[i], right[0], left[0, i])
        return
    for start in range(0, len(table), STRIP):
        update = np.dot(np.ascontiguousarray(left[:, start : start + STRIP]).T, right)
        for i in range(len(update)):
            lengths[start + i] = _subtract(table[start + i], update[i], 1.0)


@compiled()
def _steepest_row(rows: Array, lengths: Array, noise: float) -> tuple[int, float]:
    best = 0.0
    chosen = -1
    signed = 0.0
    for i in range(len(lengths)):
        value = rows[FREE, i]
        side = rows[SIDE, i]
        width = rows[WIDTH, i]
        if side == 0:
            excess = abs(value) - width
            allowed = noise + SLACK * width
        else:
            excess = -side * value if width else 0.0
            allowed = noise
        if excess > allowed and excess * excess > best * lengths[i]:
            best = excess * excess / lengths[i]
            chosen = i
            signed = excess * np.sign(value)
    return chosen, signed


@compiled()
def _room(columns: Array, j: int, rate: float) -> float:
    side = columns[SIDE, j]
    width = columns[WIDTH, j]
    if side == 0:
        return width - columns[FREE, j] if rate > 0 else width + columns[FREE, j]
    return side * columns[FREE, j] if side * rate < 0 and width > 0 else np.inf


@compiled()
def _ratio_test(
    line: Array, direction: float, columns: Array, noise: float, floor: float
) -> tuple[int, float]:
    """Harris's two passes: the largest pivot among the columns that block first, within noise."""
    reach = np.inf
    for j in range(len(line)):
        size = abs(line[j])
        if size > floor:
            room = max(_room(columns, j, direction * line[j]) + noise, 0.0)
            if room < reach * size:
                reach = room / size
    chosen = -1
    step = np.inf
    if reach < np.inf:
        for j in range(len(line)):
            size = abs(line[j])
            if size > floor:
                room = max(_room(columns, j, direction * line[j]), 0.0)
                if room / size <= reach:
                    chosen = j
                    step = room / size
                    floor = size
    return chosen, step


@compiled(fastmath=True)
def _subtract(target: Array, source: Array, multiple: float) -> float:
    """Update a row, and return its steepest-edge weight from the same pass."""
    total = 1.0
    for k in range(len(target)):
        target[k] -= multiple * source[k]
        total += target[k] * target[k]
    return total


@compiled()
def _exchange(table: Array, left: Array, right: Array, lengths: Array, i: int, j: int) -> None:
    """Turn the last of `left` and `right`, column j and row i, into the update for this pivot.

    Row i and column j are stored outright, since updating them would cancel.
    """
    column = left[-1]
    line = right[-1]
    pivot = line[j]
    line[j] = 1.0
    for k in range(len(line)):
        line[k] /= pivot
        table[i, k] = line[k]
    lengths[i] /= pivot * pivot
    for k in range(len(left)):
        left[k, i] = 0.0
    for k in range(len(column)):
        if k != i:
            table[k, j] = 0.0
            lengths[k] = max(lengths[k], column[k] ** 2 * lengths[i])  # Devex, until the flush.
    for k in range(len(right) - 1):
        right[k, j] = 0.0


@compiled()
def _swap_variables(
    rows: Array, columns: Array, column: Array, i: int, j: int, violation: float, step: float
) -> None:
    direction = np.sign(violation)
    move = violation / column[i]
    _subtract(rows[FREE], column, move)
    rows[FREE, i] = columns[SIDE, j] * columns[WIDTH, j] + move
    columns[FREE, j] = rows[SIDE, i] * rows[WIDTH, i] + direction * step
    leaving_side = 0.0 if rows[SIDE, i] else direction
    rows[SIDE, i] = 0.0 if columns[SIDE, j] else direction * np.sign(column[i])
    columns[SIDE, j] = leaving_side
    for field in (WIDTH, LABEL):
        rows[field, i], columns[field, j] = columns[field, j], rows[field, i]
