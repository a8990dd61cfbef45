"""The Lasso path, one linear piece at a time.

The path is that of `|y - Xb|^2 / 2 + level |b|_1`. Every piece is computed from a QR
factorisation, so errors do not build up along it. Tied events are taken one at a time, by least
index and with steps of length zero, which is Murty's rule for the complementarity problem that
gives the next direction.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr

from lasserre.common import Array

from .segment import PathSegment

KNOTS_PER_COLUMN = 50  # Paths can be exponentially long in theory; real ones have about 2.


def pieces(
    X: Array, y: Array, norms: Array, active: Array, signs: Array, level: float, positive: bool
) -> Iterator[tuple[PathSegment, float]]:
    """Each piece below `level`, where `active` and `signs` are optimal, with its lower end.

    If `positive`, columns enter with a plus sign only.
    """
    from . import knots  # It loads numba.

    q, r = (factor.T for factor in qr(X[:, active], mode="economic", check_finite=False))
    q, r = _enlarged(q, r)
    dependent = np.zeros(len(norms), dtype=bool)
    for _ in range(KNOTS_PER_COLUMN * (min(X.shape) + 10)):
        segment = active, signs, *knots.solve(q, r, y, norms, active, signs)
        level, column, sign = knots.next_event(X, norms, segment, dependent, level, positive)
        yield PathSegment(*segment), level
        if level == 0:
            return
        staying = active != column
        if np.count_nonzero(staying) < len(active):
            knots.delete(q, r, len(active), staying.argmin())
            active = active[staying]
            signs = signs[staying]
            dependent[:] = False
        elif knots.append(q, r, len(active), X[:, column].copy()):
            active = np.concatenate([active, [column]])
            signs = np.concatenate([signs, [sign]])
            if len(active) == len(q):
                q, r = _enlarged(q, r)
        else:
            dependent[column] = True


def _enlarged(q: Array, r: Array) -> tuple[Array, Array]:
    """The factors, with room for as many columns again."""
    size, n = q.shape
    capacity = min(2 * size + 16, n + 1)
    longer = np.zeros((capacity, n))
    wider = np.zeros((capacity, capacity))
    longer[:size] = q
    wider[:size, :size] = r
    return longer, wider
