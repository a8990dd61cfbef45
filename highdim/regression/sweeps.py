"""Cyclic coordinate descent for `|y - Xb|^2 / 2 + level |b|_1`, compiled.

Sweeps over all columns find the support, and sweeps over the support alone do most of the work.
"""

import numpy as np

from lasserre.common import Array, compiled

FALL = 0.2  # The first sweeps lower the level by this factor, so that few columns enter in vain.
SUPPORT_FOUND = 1e-2  # After a full sweep that misses by less than this, the support is kept.
MAX_SWEEPS = 80  # Pivoting finishes what these have not.
# Steps are lengthened by this multiple of the support's size over n, which halves the number of
# sweeps on a square design.
OVER_RELAXATION = 0.6

_kernel = compiled(fastmath=True, error_model="numpy")


@_kernel
def _sweep(
    columns: Array,
    squares: Array,
    level: float,
    positive: bool,
    chosen: Array,
    step: float,
    coef: Array,
    rest: Array,
) -> float:
    """One step in each chosen coefficient. Returns the largest miss of optimality, over `level`."""
    worst = 0.0
    # Each change reaches the residual in the loop that reads the next column, which saves a pass.
    change = 0.0
    changed = columns[0]
    for j in chosen:
        column = columns[j]
        score = 0.0
        if change:
            for i in range(len(rest)):
                entry = rest[i] - change * changed[i]
                rest[i] = entry
                score += column[i] * entry
        else:
            for i in range(len(rest)):
                score += column[i] * rest[i]
        curvature = squares[j] / step
        score += curvature * coef[j]
        best = 0.0
        if score > level:
            best = (score - level) / curvature
        elif score < -level and not positive:
            best = (score + level) / curvature
        change = best - coef[j]
        changed = column
        coef[j] = best
        worst = max(worst, abs(change) * curvature)
    for i in range(len(rest)):
        rest[i] -= change * changed[i]
    return worst / level


@_kernel
def sweeps(
    columns: Array, squares: Array, y: Array, level: float, positive: bool, top: float, tol: float
) -> Array:
    """The coefficients, once they miss optimality by `tol` or have had their share of sweeps.

    `columns` has the columns of X as its rows, and `squares` their squared norms. The solution is
    zero at the level `top`.
    """
    coef = np.zeros(len(columns))
    rest = y.copy()
    every = np.arange(len(columns))
    while FALL * top > level:
        top *= FALL
        _sweep(columns, squares, top, positive, every, 1.0, coef, rest)
    step = 1.0
    goal = np.inf
    count = 0
    while goal > tol and count < MAX_SWEEPS:
        miss = _sweep(columns, squares, level, positive, every, step, coef, rest)
        goal = miss * SUPPORT_FOUND if miss > SUPPORT_FOUND else tol
        count += 1
        while miss > goal and count < MAX_SWEEPS:
            support = np.nonzero(coef)[0]
            step = 1 + OVER_RELAXATION * min(len(support) / len(y), 0.6)
            miss = _sweep(columns, squares, level, positive, support, step, coef, rest)
            count += 1
    return coef
