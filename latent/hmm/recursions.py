"""The loops over time, compiled.

Observations arrive as `symbols`, which index the rows of `table`: row c holds the probability of
cell c under each state. `bounds` holds the start of each sequence, then the total length.
"""

from typing import Any

import numpy as np

from lasserre.common import Array, compiled

# The forward weights are rescaled only when they get this small: a division at every step would
# double the time of the pass.
RESCALE_BELOW = 1e-100
GUIDE = 2**13
BLOCK = 512
ONE = np.uint64(1)  # Unsigned indices spare the test for a negative one.

kernel = compiled(nogil=True, error_model="numpy", fastmath={"contract", "arcp"})


def _states(count: int) -> Any:
    """Something of length `count`. A tuple's length is a constant, so the loops unroll."""
    return (0, 1) if count == 2 else np.arange(count)


@kernel
def _slot(value: float, origin: float, scale: float) -> Any:
    return np.uint64(min(max((value - origin) * scale + GUIDE / 4, 0.0), GUIDE))


@kernel
def locate(values: Array, edges: Array) -> Array:
    """The cell of each value; the outer cells are unbounded, and NaN is one past the last."""
    cells = len(edges) - 1
    # An even guide over the central cells narrows the search, often to a single comparison.
    origin = edges[cells // 8]
    scale = min(GUIDE / 2 / (edges[cells - cells // 8] - origin), 1e300)
    crowds = np.zeros(GUIDE + 2, np.int32)
    for cell in range(1, cells):
        crowds[_slot(edges[cell], origin, scale) + ONE] += 1
    guide = crowds.cumsum()
    widest = crowds.max() + 1
    padded = np.concatenate((edges[:-1], np.full(widest + 1, np.nan)))
    found = np.empty(len(values), np.int32)
    for first in range(0, len(values), BLOCK):
        # A block of binary searches advances in step, so that none waits for its own last load.
        block = values[first : first + BLOCK]
        low = found[first : first + BLOCK]
        for t in range(len(block)):
            low[t] = cells if np.isnan(block[t]) else guide[_slot(block[t], origin, scale)]
        size = widest
        while size > 1:
            half = size // 2
            for t in range(len(block)):
                low[t] += half * (padded[np.uint32(low[t] + half)] <= block[t])
            size -= half
    return found


@kernel
def total_at(values: Array, symbols: Array) -> float:
    """The sum of `values[symbols]`."""
    counts = np.zeros(len(values), np.int64)
    for symbol in symbols:
        counts[np.uint32(symbol)] += 1
    total = 0.0
    for k in range(len(values)):
        total += counts[k] * values[k]
    return total


@kernel
def _forward(
    symbols: Array, bounds: Array, table: Array, start: Array, Q: Array, states: Any, out: Array
) -> float:
    size = len(states)
    total = 0.0
    for sequence in range(len(bounds) - 1):
        first = np.uint64(bounds[sequence])
        stop = np.uint64(bounds[sequence + 1])
        for t in range(first, stop):
            cell = np.uint32(symbols[t])
            scale = 0.0
            for j in range(size):
                if t == first:
                    prior = start[j]
                else:
                    prior = out[t - ONE, 0] * Q[0, j]
                    for i in range(1, size):
                        prior += out[t - ONE, i] * Q[i, j]
                out[t, j] = prior * table[cell, j]
                scale += out[t, j]
            if scale < RESCALE_BELOW or t + ONE == stop:
                total += np.log(scale)
                for j in range(size):
                    out[t, j] /= scale
    return total


@kernel
def _backward(
    symbols: Array, bounds: Array, Q: Array, states: Any, laws: Array, visits: Array, moves: Array
) -> None:
    size = len(states)
    ratio = np.empty(size)
    for sequence in range(len(bounds) - 1):
        last = bounds[sequence + 1] - 1
        for i in range(size):
            visits[symbols[last], i] += laws[last, i]
        for t in range(last - 1, bounds[sequence] - 1, -1):
            cell = np.uint32(symbols[t])
            now = np.uint64(t)
            after = np.uint64(t + 1)
            for j in range(size):
                prior = 0.0
                for i in range(size):
                    prior += laws[now, i] * Q[i, j]
                ratio[j] = laws[after, j] * (1.0 / prior)
            for i in range(size):
                smoothed = 0.0
                weight = laws[now, i]
                for j in range(size):
                    joint = weight * Q[i, j] * ratio[j]
                    moves[i, j] += joint
                    smoothed += joint
                laws[now, i] = smoothed
                visits[cell, i] += smoothed


def forward(
    symbols: Array, bounds: Array, table: Array, start: Array, Q: Array, out: Array | None = None
) -> tuple[float, Array]:
    """The log-likelihood of the symbols, and the filtering laws, each up to a factor."""
    laws = np.empty((len(symbols), len(Q))) if out is None else out
    return _forward(symbols, bounds, table, start, Q, _states(len(Q)), laws), laws


def backward(
    symbols: Array, bounds: Array, table: Array, Q: Array, laws: Array
) -> tuple[Array, Array]:
    """Overwrite filtering laws with smoothing laws; return the expected visits and moves."""
    visits = np.zeros(table.shape)
    moves = np.zeros(Q.shape)
    _backward(symbols, bounds, Q, _states(len(Q)), laws, visits, moves)
    return visits, moves


@kernel
def _viterbi(
    symbols: Array, bounds: Array, table: Array, start: Array, Q: Array, states: Any, path: Array
) -> float:
    size = len(states)
    origin = np.empty((len(symbols), size), np.uint8)
    best = np.empty((2, size))  # The two rows take turns as the previous and the current time.
    total = 0.0
    for sequence in range(len(bounds) - 1):
        first = np.uint64(bounds[sequence])
        stop = np.uint64(bounds[sequence + 1])
        for j in range(size):
            best[first & ONE, j] = start[j] + table[symbols[first], j]
        for t in range(first + ONE, stop):
            cell = np.uint32(symbols[t])
            now = t & ONE
            before = ~t & ONE
            for j in range(size):
                top = best[before, 0] + Q[0, j]
                source = 0
                for i in range(1, size):
                    value = best[before, i] + Q[i, j]
                    source += (i - source) * (value > top)
                    top = max(top, value)
                best[now, j] = top + table[cell, j]
                origin[t, j] = source
        final = best[~stop & ONE]
        state = np.uint8(np.argmax(final))
        total += final[state]
        for back in range(stop - first):
            time = stop - ONE - back
            path[time] = state
            state = origin[time, state]
    return total


def viterbi(
    symbols: Array, bounds: Array, table: Array, start: Array, Q: Array
) -> tuple[float, Array]:
    """The log-probability of the most likely path of states, and that path."""
    path = np.empty(len(symbols), np.int64)
    logs = (np.log(table), np.log(start), np.log(Q))
    return _viterbi(symbols, bounds, *logs, _states(len(Q)), path), path


@kernel
def _walk(uniforms: Array, cumulative: Array) -> Array:
    size = cumulative.shape[1]
    path = np.empty(len(uniforms), np.int64)
    row = size
    for t in range(len(uniforms)):
        state = 0
        for j in range(size - 1):
            state += uniforms[t] >= cumulative[row, j]
        path[t] = row = state
    return path


def walk(start: Array, Q: Array, length: int, rng: np.random.Generator) -> Array:
    """A path of the chain."""
    return _walk(rng.random(length), np.vstack([Q, start]).cumsum(axis=1))
