"""The compiled loops of the exchange, for log det M and for trace(K M^-1).

A criterion is a weighted sum over layers, each with a matrix M of its own: the draws of a prior, or
the two determinants of Ds. `table` holds the candidates' regressors, `(layers, p, candidates)`. A
run's vector is its column followed by its block's `shift`. An empty K means the determinant.

`own` holds each candidate's x' M^-1 x and x' M^-1 K M^-1 x. Adding or removing a run changes them,
and M^-1, by the Sherman-Morrison formula.
"""

from typing import NamedTuple

import numpy as np

from lasserre.common import Array, compiled

LEAST_GAIN = 1e-9  # Smaller gains are ties.
LEAST_RATIO = 1e-9  # An exchange that shrinks the determinant this much is lost in rounding.
FORBIDDEN = -1e30
WORST_GAIN = -0.9  # No heat is enough for an exchange that loses more.


class BlockState(NamedTuple):
    """A design in blocks with its criterion. Moves change `inverse`, `chosen` and `groups`.

    `table` has one more leading axis, for the groups of candidates that share a hard setting. The
    runs of block b are those from `starts[b]` to `starts[b + 1]`, and come from `groups[b]`.
    """

    table: Array
    shifts: Array
    weights: Array
    kernel: Array
    inverse: Array
    chosen: Array
    repeats: Array
    blocks: Array
    starts: Array
    groups: Array


@compiled(fastmath=True)
def _along(table: Array, vector: Array, start: float, out: Array) -> None:
    """out = start + vector @ table, for as many entries of the vector as the table has rows."""
    for n in range(table.shape[1]):
        out[n] = start
    whole = len(table) - len(table) % 4
    for i in range(0, whole, 4):  # Four rows a pass: the loop is bound by its stores.
        a = vector[i]
        b = vector[i + 1]
        c = vector[i + 2]
        d = vector[i + 3]
        for n in range(table.shape[1]):
            out[n] += (
                a * table[i, n] + b * table[i + 1, n] + c * table[i + 2, n] + d * table[i + 3, n]
            )
    for i in range(whole, len(table)):
        a = vector[i]
        for n in range(table.shape[1]):
            out[n] += a * table[i, n]


@compiled(fastmath=True)
def _inner(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled(fastmath=True)
def _vector(table: Array, shift: Array, column: int, out: Array) -> None:
    for i in range(len(table)):
        out[i] = table[i, column]
    for i in range(len(shift)):
        out[len(table) + i] = shift[i]


@compiled(fastmath=True)
def _covariances(
    table: Array,
    shift: Array,
    inverse: Array,
    kernel: Array,
    column: int,
    vectors: Array,
    work: Array,
) -> None:
    """For a run x: M^-1 x in row 0 of `vectors`, and each candidate's two products with x."""
    _vector(table, shift, column, vectors[1])
    _along(inverse, vectors[1], 0.0, vectors[0])
    _along(table, vectors[0], _inner(shift, vectors[0, len(table) :]), work[0])
    if len(kernel):
        _along(kernel, vectors[0], 0.0, vectors[1])
        _along(inverse, vectors[1], 0.0, vectors[2])
        _along(table, vectors[2], _inner(shift, vectors[2, len(table) :]), work[1])


@compiled(fastmath=True)
def _subtract_square(matrix: Array, vector: Array, factor: float) -> None:
    for i in range(len(vector)):
        scaled = factor * vector[i]
        for j in range(len(vector)):
            matrix[i, j] -= scaled * vector[j]


@compiled(fastmath=True, error_model="numpy")
def _layer_gains(
    own: Array, work: Array, column: int, repeats: float, scale: float, out: Array
) -> None:
    """The relative gain in one layer from each candidate in the place of `column`.

    For a trace, `scale` is the number of terms over the trace. For the determinant it is 0.
    """
    left = 1.0 - repeats * own[0, column]
    loss = own[1, column]
    if not scale:
        for n in range(len(out)):
            out[n] = (1.0 + repeats * own[0, n]) * left + (repeats * work[0, n]) ** 2 - 1.0
        return
    for n in range(len(out)):
        grown = 1.0 + repeats * own[0, n]
        cross = repeats * work[0, n]
        ratio = grown * left + cross * cross
        fall = left * own[1, n] + 2.0 * cross * work[1, n] - grown * loss
        out[n] = scale * repeats * fall / ratio if ratio > LEAST_RATIO else FORBIDDEN


@compiled(fastmath=True, error_model="numpy")
def gains_of(
    table: Array,
    shift: Array,
    weights: Array,
    kernel: Array,
    inverse: Array,
    own: Array,
    column: int,
    repeats: float,
    vectors: Array,
    work: Array,
    out: Array,
) -> None:
    """The gain from putting each candidate in the place of `column`, times the number of terms."""
    size = table.shape[1]
    for n in range(len(out)):
        out[n] = 0.0
    for k in range(len(table)):
        _covariances(table[k], shift, inverse[k], kernel[k], column, vectors, work)
        scale = size / _inner(kernel[k].ravel(), inverse[k].ravel()) if kernel.shape[1] else 0.0
        if len(table) == 1:
            _layer_gains(own[k], work, column, repeats, scale, out)
            return
        gains = work[2]
        _layer_gains(own[k], work, column, repeats, scale, gains)
        for n in range(len(out)):
            if scale:
                out[n] -= weights[k] * size * np.log(max(1.0 - gains[n] / size, LEAST_RATIO))
            elif gains[n] > LEAST_RATIO - 1.0:
                out[n] += weights[k] * np.log(1.0 + gains[n])
            else:
                out[n] = FORBIDDEN


@compiled(fastmath=True, error_model="numpy")
def sweeps(
    table: Array,
    shift: Array,
    weights: Array,
    kernel: Array,
    inverse: Array,
    own: Array,
    chosen: Array,
    repeats: Array,
    available: Array,
    heats: Array,
    noise: Array,
    offsets: Array,
) -> int:
    """Each run in turn goes to the candidate whose gain, plus heat times noise, is largest.

    Gives the number of changes in the last sweep.
    """
    count = table.shape[2]
    vectors = np.zeros((3, inverse.shape[1]))
    work = np.zeros((3, count))
    gains = np.zeros(count)
    changes = 0
    for sweep in range(len(heats)):
        changes = 0
        for run in range(len(chosen)):
            old = chosen[run]
            gains_of(
                table, shift, weights, kernel, inverse, own, old, repeats[run], vectors, work, gains
            )
            gains[old] = LEAST_GAIN
            offset = offsets[sweep, run]
            new = old
            best = LEAST_GAIN + heats[sweep] * noise[offset + old]
            for n in range(count):
                score = gains[n] + heats[sweep] * noise[offset + n]
                if score > best and gains[n] > WORST_GAIN and available[n] > 0:
                    new = n
                    best = score
            if new == old:
                continue
            for k in range(len(table)):
                for column, amount in ((new, repeats[run]), (old, -repeats[run])):
                    _covariances(table[k], shift, inverse[k], kernel[k], column, vectors, work)
                    step = amount / (1.0 + amount * work[0, column])
                    loss = work[1, column]
                    for n in range(count):
                        scaled = step * work[0, n]
                        own[k, 0, n] -= scaled * work[0, n]
                        own[k, 1, n] += scaled * (scaled * loss - 2.0 * work[1, n])
                    _subtract_square(inverse[k], vectors[0], step)
            chosen[run] = new
            available[new] -= 1
            available[old] += 1
            changes += 1
        if not changes and not heats[sweep]:
            break
    return changes


@compiled(fastmath=True)
def fill_own(table: Array, shift: Array, kernel: Array, inverse: Array, own: Array) -> None:
    """`own` from scratch."""
    size = table.shape[1]
    images = np.zeros((inverse.shape[1], table.shape[2]))
    turned = np.zeros(table.shape[2])
    for k in range(len(table)):
        for n in range(table.shape[2]):
            own[k, 0, n] = own[k, 1, n] = 0.0
        for i in range(len(images)):
            _along(table[k], inverse[k, i], _inner(shift, inverse[k, i, size:]), images[i])
            for n in range(table.shape[2]):
                own[k, 0, n] += images[i, n] * (table[k, i, n] if i < size else shift[i - size])
        for i in range(size if kernel.shape[1] else 0):
            _along(images[:size], kernel[k, i], 0.0, turned)
            for n in range(table.shape[2]):
                own[k, 1, n] += turned[n] * images[i, n]


@compiled(fastmath=True, error_model="numpy")
def _tried(
    state: BlockState, moves: Array, amounts: Array, bar: float, trial: Array, vectors: Array
) -> bool:
    """Add runs, or remove them, all at once, if that gains more than `bar`.

    Each row of `moves` is a group of candidates, a candidate in it, and a block.
    """
    table, shifts, weights, kernel, inverse = state[:5]
    gain = 0.0
    flat = inverse.ravel()
    copy = trial.ravel()
    for i in range(len(flat)):
        copy[i] = flat[i]
    for k in range(len(inverse)):
        ratio = 1.0
        for m in range(len(moves)):
            _vector(table[moves[m, 0], k], shifts[moves[m, 2]], moves[m, 1], vectors[0])
            _along(trial[k], vectors[0], 0.0, vectors[1])
            pivot = 1.0 + amounts[m] * _inner(vectors[0], vectors[1])
            if pivot < LEAST_RATIO:
                return False
            ratio *= pivot
            _subtract_square(trial[k], vectors[1], amounts[m] / pivot)
        if kernel.shape[1]:
            before = _inner(kernel[k].ravel(), inverse[k].ravel())
            after = _inner(kernel[k].ravel(), trial[k].ravel())
            gain += weights[k] * table.shape[2] * np.log(before / max(after, LEAST_RATIO * before))
        else:
            gain += weights[k] * np.log(ratio)
    if gain <= bar:
        return False
    for i in range(len(flat)):
        flat[i] = copy[i]
    return True


@compiled(fastmath=True, error_model="numpy")
def block_moves(state: BlockState, regroupings: Array, swaps: Array, bars: Array) -> int:
    """Try other hard settings for whole blocks, then interchanges of runs between blocks.

    A row of `regroupings` is a block and a group, and one of `swaps` two runs. A move must gain
    more than its entry of `bars`.
    """
    inverse, chosen, repeats, blocks, starts, groups = state[4:]
    moves = np.zeros((2 * len(chosen) + 4, 3), dtype=np.int64)
    amounts = np.zeros(len(moves))
    trial = np.zeros(inverse.shape)
    vectors = np.zeros((2, inverse.shape[1]))
    changes = 0
    for attempt in range(len(bars)):
        if attempt < len(regroupings):
            block = regroupings[attempt, 0]
            group = regroupings[attempt, 1]
            count = starts[block + 1] - starts[block] if group != groups[block] else 0
            first = second = 0
        else:
            first = swaps[attempt - len(regroupings), 0]
            second = swaps[attempt - len(regroupings), 1]
            count = 2 if blocks[first] != blocks[second] and chosen[first] != chosen[second] else 0
            block = group = -1
        # The new runs come first, so that no matrix on the way is singular.
        for m in range(count):
            run = starts[block] + m if block >= 0 else (second if m else first)
            moves[m, 0] = group if block >= 0 else groups[blocks[run]]
            moves[m, 1] = chosen[run] if block >= 0 else chosen[first + second - run]
            moves[count + m, 0] = groups[blocks[run]]
            moves[count + m, 1] = chosen[run]
            moves[m, 2] = moves[count + m, 2] = blocks[run]
            amounts[m] = repeats[run]
            amounts[count + m] = -repeats[run]
        if count and _tried(state, moves[: 2 * count], amounts, bars[attempt], trial, vectors):
            changes += 1
            if block >= 0:
                groups[block] = group
            else:
                chosen[first], chosen[second] = chosen[second], chosen[first]
    return changes


@compiled(fastmath=True)
def block_sweeps(
    state: BlockState, available: Array, heat: Array, noise: Array, offsets: Array
) -> int:
    """One sweep through each block, against the candidates of its group."""
    table, shifts, weights, kernel, inverse, chosen, repeats, _, starts, groups = state
    own = np.zeros((table.shape[1], 2, table.shape[3]))
    changes = 0
    for block in range(len(groups)):
        runs = slice(starts[block], starts[block + 1])
        if runs.start < runs.stop:
            group = table[groups[block]]
            fill_own(group, shifts[block], kernel, inverse, own)
            changes += sweeps(
                group,
                shifts[block],
                weights,
                kernel,
                inverse,
                own,
                chosen[runs],
                repeats[runs],
                available,
                heat,
                noise,
                offsets[runs].reshape(1, -1),
            )
    return changes
