"""Compiled loops over all subsets of columns. Subsets that share a prefix share its work."""

import numpy as np

from lasserre.common import Array, compiled


@compiled()
def advance(subset: Array, depth: int, p: int) -> int:
    """Skip the subsets that start with `subset[:depth + 1]`, in lexicographic order.

    Returns the first position that changed, or -1 at the end.
    """
    while depth >= 0 and subset[depth] >= p - len(subset) + depth:
        depth -= 1
    if depth >= 0:
        subset[depth] += 1
        for k in range(depth + 1, len(subset)):
            subset[k] = subset[k - 1] + 1
    return depth


@compiled()
def next_indefinite(matrix: Array, shift: float, subset: Array) -> bool:
    """Move `subset` on to the first block of `matrix + shift * I` that is not positive definite.

    A Cholesky factor grows along the prefix for all later columns at once, so the last column of
    a subset costs one comparison.
    """
    p = len(matrix)
    last = len(subset) - 1
    factor = np.empty((last + 1, p))
    pivots = np.empty((last + 1, p))
    for j in range(p):
        pivots[0, j] = matrix[j, j] + shift
    depth = 0
    while depth >= 0:
        i = subset[depth]
        if depth == last:
            for j in range(i, p):
                if pivots[last, j] <= 0:
                    subset[last] = j
                    return True
            depth = advance(subset, last - 1, p)
        elif pivots[depth, i] <= 0:
            return True
        else:
            scale = 1 / np.sqrt(pivots[depth, i])
            for j in range(np.uint64(i + 1), np.uint64(p)):  # Unsigned indices vectorise.
                factor[depth, j] = matrix[i, j]
            for k in range(depth):
                weight = factor[k, i]
                for j in range(np.uint64(i + 1), np.uint64(p)):
                    factor[depth, j] -= weight * factor[k, j]
            for j in range(np.uint64(i + 1), np.uint64(p)):
                factor[depth, j] *= scale
                pivots[depth + 1, j] = pivots[depth, j] - factor[depth, j] ** 2
            depth += 1
    return False


@compiled()
def fewest_neighbours(neighbours: Array, rows: int, size: int) -> Array:
    """The `size` columns that together cover the fewest rows."""
    p = len(neighbours)
    subset = np.arange(size)
    best = np.arange(size)
    fewest = rows + 1
    covered_from = np.full(rows, size)  # The position of the first column that covers each row.
    totals = np.zeros(size + 1, dtype=np.int64)
    entered = np.zeros(size, dtype=np.int64)
    depth = 0
    marked = 0
    while depth >= 0:
        while marked > depth:
            marked -= 1
            for row in neighbours[entered[marked]]:
                if covered_from[row] == marked:
                    covered_from[row] = size
        total = totals[depth]
        for row in neighbours[subset[depth]]:
            total += covered_from[row] == size
        if total < fewest and depth < size - 1:
            for row in neighbours[subset[depth]]:
                covered_from[row] = min(covered_from[row], depth)
            entered[depth], totals[depth + 1] = subset[depth], total
            depth += 1
            marked = depth
            continue
        if total < fewest:
            fewest = total
            best = subset.copy()
        depth = advance(subset, depth, p)
    return best
