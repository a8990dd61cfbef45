"""The largest eigenvalue over all principal blocks of one size of a symmetric matrix."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dsyevr

from lasserre.common import Array

from ..inputs import ROUNDING, largest
from .constant import CALL_WORK, STARTS, SearchAllowance, meet, subsets, top_sum

RELAXATION_STEPS = 6  # Trial points of the semidefinite dual; each costs one eigenvalue.
SWAPS = 30


def sparse_eigenvalue(
    matrix: Array, s: int, budget: SearchAllowance
) -> tuple[float, float, Array, str]:
    """A lower bound, an upper bound, an s-sparse unit vector at the lower one, and the proof."""
    lower, block = _local_search(matrix, s)
    upper = _gershgorin(matrix, s)
    proof = "Gershgorin's discs"
    if not meet(lower, upper):
        if budget.spend(enumeration_work(len(matrix), s)):
            lower, block = best_block(matrix, s, lower, block)
            upper = lower
            proof = "enumeration"
        else:
            upper, proof = min((upper, proof), relaxation(matrix, s, budget))
    witness = np.zeros(len(matrix))
    witness[block] = top_pair(matrix, block)[1]
    return lower, max(lower, upper), witness, proof


def enumeration_work(p: int, size: int) -> float:
    return size * subsets(p + 1, size) / 2 + 2 * size**2 * subsets(p, size - 1)


def top_pair(matrix: Array, block: Array) -> tuple[float, Array]:
    size = len(block)
    values, vectors, found, *_ = dsyevr(matrix[block[:, None], block], range="I", il=size, iu=size)
    if not found:  # Bisection can miss an eigenvalue that is tied with the next.
        values, vectors = np.linalg.eigh(matrix[block[:, None], block])
        return float(values[-1]), vectors[:, -1]
    return float(values[0]), vectors[:, 0]


def best_block(matrix: Array, s: int, value: float, block: Array) -> tuple[float, Array]:
    """The best of all blocks, or the given pair if none beats `value`."""
    from .enumeration import advance, next_indefinite

    negated = -matrix
    subset = np.arange(s)
    margin = ROUNDING * s * max(np.abs(matrix).max(), 1e-300)
    while next_indefinite(negated, value + margin, subset):
        found = top_pair(matrix, subset)[0]
        if found > value:
            value = found
            block = subset.copy()
        if advance(subset, s - 1, len(matrix)) < 0:
            break
    return value, block


def _off_diagonal(matrix: Array) -> Array:
    rest = matrix.copy()
    np.fill_diagonal(rest, 0.0)
    return rest


def _radii(matrix: Array, s: int) -> Array:
    sizes = np.abs(matrix)
    np.fill_diagonal(sizes, 0.0)
    return matrix.diagonal() + top_sum(sizes, s - 1)


def _gershgorin(matrix: Array, s: int) -> float:
    return float(_radii(matrix, s).max())


def _local_search(matrix: Array, s: int) -> tuple[float, Array]:
    """Grow a block from each promising column, then exchange columns while that helps."""
    diagonal = matrix.diagonal()

    def grown(block: Array, count: int) -> Array:
        value, vector = top_pair(matrix, block)
        half = (value - diagonal) / 2
        gains = np.hypot(half, vector @ matrix[block]) - half
        gains[block] = -np.inf
        return np.append(block, largest(gains, min(count, len(matrix) - len(block))))

    def climb(start: int) -> tuple[float, Array]:
        block = np.array([start])
        while len(block) < s:
            block = grown(block, min(len(block) // 4 + 1, s - len(block)))
        value = top_pair(matrix, block)[0]
        for _ in range(SWAPS):
            wider = grown(block, s // 8 + 1)
            trial = wider[largest(np.abs(top_pair(matrix, wider)[1]), s)]
            found = top_pair(matrix, trial)[0]
            if meet(value, found):
                break
            value = found
            block = trial
        return value, block

    starts = largest(_radii(matrix, s), STARTS if s**3 < 10 * CALL_WORK else 1)
    return max(map(climb, starts), key=lambda pair: pair[0])


def relaxation(matrix: Array, s: int, budget: SearchAllowance) -> tuple[float, str]:
    """The best upper bound that the budget allows, short of enumeration."""
    return min(_upper_bounds(matrix, s, budget))


def _upper_bounds(matrix: Array, s: int, budget: SearchAllowance) -> Iterator[tuple[float, str]]:
    yield _gershgorin(matrix, s), "Gershgorin's discs"
    p = len(matrix)
    rest = _off_diagonal(matrix)
    # For unit s-sparse x and a hollow U with entries at most t, x'Ux <= (s - 1) t.
    peak = float(np.abs(rest).max())
    for t in peak * np.linspace(0, 1, RELAXATION_STEPS, endpoint=False):
        if budget.spend(p**3 / 8):
            values = eigh(matrix - np.clip(rest, -t, t), eigvals_only=True, driver="evd")
            yield float(values[-1] + (s - 1) * t), "the dual of a semidefinite relaxation"
    # A hollow block is an average of its sub-blocks, each scaled by (s - 1) / (k - 1).
    k = 2
    while k + 1 < s and enumeration_work(p, k + 1) <= budget.left:
        k += 1
    if k > 2 and budget.spend(enumeration_work(p, k)):
        value = best_block(rest, k, *_local_search(rest, k))[0]
        bound = matrix.diagonal().max() + (s - 1) / (k - 1) * value
        yield float(bound), f"enumeration at order {k}"
