"""Cyclic coordinate descent on a working set of columns, compiled.

From coefficients b with `scores = X'(y - Xb)`, the Lasso's correction d minimises

    |Xd|^2 / 2 - scores'd + level |b + d|_1.

Sweeps are bound by the speed of memory, so they read X and keep Xd in single precision. Their
error is relative to d, and the next correction, from exact scores, removes it.

Sweeps over the working set find the support, and sweeps over the support do most of the work.
"""

import numpy as np

from lasserre.common import Array, compiled

FALL = 0.2  # The first sweeps lower the level by this factor, so that few columns enter in vain.
SUPPORT_FOUND = 1e-2  # After a full sweep that misses by less than this, the support is kept.
FEWEST_SWEEPS = 30  # That one correction may take.
# Pivoting would finish from the support's Gram matrix, which costs about this many sweeps a column.
SWEEPS_PER_COLUMN = 0.6
# Steps are lengthened by this multiple of the support's size over n, which halves the number of
# sweeps on a square design.
OVER_RELAXATION = 0.6
# A column is strong, and enters, if it pulls this share of the strongest pull outside the set. The
# first share is larger, since the first scores are blurred by all the effects yet to be fitted.
FIRST_STRONG = 0.2
STRONG = 0.1
NEAR = 0.8  # Of the level. A column that pulls less never counts as strong.
TILE = 128  # Rows transposed at a time, so that they stay in cache.
LINE = 16  # Entries in a line of the cache. Rows that start on one are swept a fifth faster.

_kernel = compiled(fastmath=True, error_model="numpy")


@_kernel
def aligned_rows(count: int, length: int) -> Array:
    """Empty rows in single precision, each a whole number of cache lines and at least `length`."""
    width = -(-length // LINE) * LINE
    buffer = np.empty(count * width + LINE, dtype=np.float32)
    start = -np.int64(buffer.ctypes.data // buffer.itemsize) % LINE
    return buffer[start : start + count * width].reshape(count, width)


@_kernel
def copy_units(X: Array, norms: Array, chosen: Array, units: Array) -> None:
    """Write the chosen columns into the rows of `units`, over their norms, lest they overflow."""
    units[: len(chosen), len(X) :] = 0
    height = len(X) if X.flags.f_contiguous else TILE
    for start in range(0, len(X), height):
        for k, j in enumerate(chosen):
            column = X[start : start + height, j]
            unit = units[k, start : start + height]
            scale = 1 / norms[j]
            for i in range(len(column)):
                unit[i] = column[i] * scale


@_kernel
def combination(rows: Array, coef: Array) -> Array:
    """`coef @ rows`, which neither reads the rows outside the support nor copies those in it."""
    total = np.zeros(rows.shape[1])
    for j in np.nonzero(coef)[0]:
        row = rows[j]
        weight = coef[j]
        for i in range(len(total)):
            total[i] += weight * row[i]
    return total


@_kernel
def survey(
    scores: Array, coef: Array, working: Array, positive: bool
) -> tuple[float, int, Array, bool]:
    """From scores over the level: the largest miss of optimality, and what lies outside `working`.

    That is the number of violators, the strong columns, and whether a violator may be too weak.
    """
    pulls = scores.copy() if positive else np.abs(scores)
    miss = 0.0
    for j in working:
        miss = max(miss, abs(scores[j] - np.sign(coef[j])) if coef[j] else pulls[j] - 1)
        pulls[j] = 0.0
    top = 0.0
    violators = 0
    for pull in pulls:
        top = max(top, pull)
        violators += pull > 1
    threshold = max((STRONG if len(working) else FIRST_STRONG) * top, NEAR)
    return max(miss, top - 1), violators, np.nonzero(pulls > threshold)[0], threshold > 1


@_kernel
def _sweep(
    units: Array,
    norms: Array,
    scores: Array,
    level: float,
    positive: bool,
    chosen: Array,
    step: float,
    coef: Array,
    image: Array,
) -> float:
    """One step in each chosen coefficient. Returns the largest miss of optimality, over `level`."""
    worst = 0.0
    # Each change reaches `image`, which is Xd, in the loop that reads the next column. That saves
    # a pass.
    length = np.float32(0)
    changed = units[0]
    for j in chosen:
        unit = units[j]
        overlap = np.float32(0)
        if length:
            for i in range(len(image)):
                entry = image[i] + length * changed[i]
                image[i] = entry
                overlap += unit[i] * entry
        else:
            for i in range(len(image)):
                overlap += unit[i] * image[i]
        curvature = norms[j] ** 2 / step
        score = scores[j] - norms[j] * overlap + curvature * coef[j]
        best = 0.0
        if score > level:
            best = (score - level) / curvature
        elif score < -level and not positive:
            best = (score + level) / curvature
        change = best - coef[j]
        length = np.float32(change * norms[j])
        changed = unit
        coef[j] = best
        worst = max(worst, abs(change) * curvature)
    for i in range(len(image)):
        image[i] += length * changed[i]
    return worst / level


@_kernel
def corrected(
    units: Array,
    norms: Array,
    scores: Array,
    coef: Array,
    level: float,
    positive: bool,
    tol: float,
    is_complete: bool,
) -> tuple[Array, bool]:
    """b + d, and whether the sweeps brought its miss of optimality down to `tol`.

    A working set that `is_complete` is expected to hold the support, and is worth more sweeps.
    """
    coef = coef.copy()
    image = aligned_rows(1, units.shape[1])[0]
    image[:] = 0
    every = np.arange(len(units))
    top = scores.max() if positive else np.abs(scores).max()
    while FALL * top > level:
        top *= FALL
        _sweep(units, norms, scores, top, positive, every, 1.0, coef, image)
    step = 1.0
    goal = miss = np.inf
    count = 0
    budget = FEWEST_SWEEPS
    while goal > tol and count < budget:
        miss = _sweep(units, norms, scores, level, positive, every, step, coef, image)
        goal = max(miss * SUPPORT_FOUND, tol) if miss > SUPPORT_FOUND else tol
        count += 1
        while miss > goal and count < budget:
            support = np.nonzero(coef)[0]
            if is_complete:
                budget = FEWEST_SWEEPS + int(SWEEPS_PER_COLUMN * len(support))
            step = 1 + OVER_RELAXATION * min(len(support) / len(image), 0.6)
            miss = _sweep(units, norms, scores, level, positive, support, step, coef, image)
            count += 1
    return coef, miss <= tol
