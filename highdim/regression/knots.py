"""The homotopy's work at one knot, compiled.

The active columns are QR. The arrays `q` and `r` hold the columns of Q and of R as their rows, and
have room for at least one more.
"""

import numpy as np

from lasserre.common import Array, compiled

from ..inputs import ROUNDING
from .segment import TIE, without_rounding

DEPENDENT = 1e-11  # A column this close to the span of others, relative to its norm, is in it.

# Sums may be reordered. The other liberties of fastmath would change how ties are broken.
_kernel = compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
_without_rounding = _kernel(without_rounding)


@_kernel
def _split(q: Array, vector: Array) -> tuple[Array, Array]:
    """The coordinates of `vector` along the rows of q, and its part that is orthogonal to them."""
    inside = q @ vector
    outside = vector - inside @ q
    # Gram-Schmidt is repeated, since the first pass leaves errors of the size of the whole vector.
    again = q @ outside
    return inside + again, outside - again @ q


@_kernel
def append(q: Array, r: Array, size: int, column: Array) -> bool:
    """Add a column after the first `size`, unless it depends on them."""
    inside, outside = _split(q[:size], column)
    length = np.sqrt(outside @ outside)
    if size == len(column) or length <= DEPENDENT * np.sqrt(column @ column):
        return False
    for i in range(len(outside)):
        q[size, i] = outside[i] / length
    for k in range(size):
        r[size, k] = inside[k]
    r[size, size] = length
    return True


@_kernel
def delete(q: Array, r: Array, size: int, position: int) -> None:
    """Remove one of `size` columns. Givens rotations make R triangular again."""
    for k in range(position, size - 1):
        for i in range(k + 2):
            r[k, i] = r[k + 1, i]
    for k in range(position, size - 1):
        length = np.hypot(r[k, k], r[k, k + 1])
        cos = r[k, k] / length
        sin = r[k, k + 1] / length
        _rotate(r[k : size - 1, k], r[k : size - 1, k + 1], cos, sin)
        _rotate(q[k], q[k + 1], cos, sin)


@_kernel
def _rotate(first: Array, second: Array, cos: float, sin: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]


@_kernel
def solve(
    q: Array, r: Array, y: Array, norms: Array, active: Array, signs: Array
) -> tuple[Array, Array, Array, Array]:
    """The `fit`, `slope`, `rest` and `ray` of a `PathSegment`."""
    size = len(active)
    fit, rest = _split(q[:size], y)
    slope = np.zeros(size)
    for k in range(size):
        known = 0.0
        for i in range(k):
            known += r[k, i] * slope[i]
        slope[k] = (signs[k] - known) / r[k, k]
    ray = slope @ q[:size]
    for k in range(size - 1, -1, -1):
        own_fit = fit[k] = fit[k] / r[k, k]
        own_slope = slope[k] = slope[k] / r[k, k]
        for i in range(k):
            fit[i] -= own_fit * r[k, i]
            slope[i] -= own_slope * r[k, i]
    fit, rest = _without_rounding(fit, rest, y, norms[active])
    return fit, slope, rest, ray


@_kernel
def _correlations(X: Array, rest: Array, ray: Array) -> tuple[Array, Array]:
    """`X'rest` and `X'ray`, from one pass over X in the order of its memory."""
    n, p = X.shape
    offset = np.zeros(p)
    rate = np.zeros(p)
    # Four rows are taken at a time, since that loop is bound by its stores.
    whole = 0 if X.flags.f_contiguous else n - n % 4
    for i in range(0, whole, 4):
        for j in range(p):
            first = offset[j]
            second = rate[j]
            for k in range(4):
                first += X[i + k, j] * rest[i + k]
                second += X[i + k, j] * ray[i + k]
            offset[j] = first
            rate[j] = second
    for j in range(p if whole < n else 0):
        column = X[whole:, j]
        first = offset[j]
        second = rate[j]
        for i in range(len(column)):
            first += column[i] * rest[whole + i]
            second += column[i] * ray[whole + i]
        offset[j] = first
        rate[j] = second
    return offset, rate


@_kernel
def next_event(
    X: Array,
    norms: Array,
    segment: tuple[Array, ...],
    dependent: Array,
    level: float,
    positive: bool,
) -> tuple[float, int, float]:
    """The next knot, the first column that enters or leaves there, and its sign if it enters.

    `segment` has the fields of a `PathSegment`. The columns marked as `dependent` do not enter.
    """
    active, signs, fit, slope, rest, ray = segment
    offset, rate = _correlations(X, rest, ray)
    noise = ROUNDING * np.sqrt(rest @ rest)
    entry_signs = np.empty(len(norms))
    events = np.empty(len(norms))
    for j in range(len(norms)):
        sign = entry_signs[j] = 1.0 if positive else np.copysign(1.0, offset[j])
        event = _crossing(sign * offset[j], 1 - sign * rate[j], noise * norms[j], level)
        events[j] = 0.0 if dependent[j] else event
    for k, j in enumerate(active):
        events[j] = _crossing(-signs[k] * fit[k], -signs[k] * slope[k], 0.0, level)
    knot = 0.0
    for event in events:
        knot = max(knot, event)
    column = 0
    while events[column] < knot * (1 - TIE):
        column += 1
    return knot, column, entry_signs[column]


@_kernel
def _crossing(excess: float, room: float, noise: float, level: float) -> float:
    """The level, at most the present one, below which `excess > level * room`; 0 for never."""
    crossing = excess / room if room * level > excess else level
    return crossing if excess > noise else 0.0
