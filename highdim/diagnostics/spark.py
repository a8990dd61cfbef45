"""The size of the smallest set of linearly dependent columns."""

import math
from typing import Any

import numpy as np
from scipy.linalg import qr, solve_triangular

from lasserre.common import Array, one_thread

from ..inputs import SLACK, column_norms, nonzero
from .constant import CALL_WORK, EXACT, Constant, SearchAllowance, design_for_pairs
from .kernel import RANK, Kernel, caps
from .nullspace import RELAXATION, TRIVIAL
from .sparse_eigen import enumeration_work

SUSPECT = 1e-12  # Blocks of the Gram matrix with an eigenvalue below this get an SVD.


@one_thread()
def spark(X: Any, *, effort: float = 1.0) -> Constant:
    """The least number of linearly dependent columns; infinite if there are none.

    Vectors with fewer than `spark / 2` nonzero entries are determined by their measurements. Unit
    columns count as dependent when a singular value is below 1e-12. The witness is a kernel vector
    with `upper` nonzero entries, and `effort` is as in `restricted_isometry`.

    Examples
    --------
    >>> spark([[1, 0, 1, 1], [0, 1, 1, 2]]).value
    3
    """
    X = design_for_pairs(X)
    budget = SearchAllowance(effort)
    norms = nonzero(column_norms(X))
    X = X / norms
    kernel = Kernel(X)
    if kernel.rank == kernel.p:
        return Constant("spark", math.inf, math.inf, None, TRIVIAL)
    # Rows of equal size change no dependence, and keep the tolerance free of their units.
    columns = X / nonzero(column_norms(X.T))[:, None]
    rescale = nonzero(column_norms(columns))
    columns = columns / rescale
    norms = norms * rescale
    gram = columns.T @ columns
    best = _sparsest_circuit(columns, kernel.rank)
    lower = _least_support(kernel.cheap_mirrors())
    proof = RELAXATION
    while lower < (upper := int(np.count_nonzero(best))):
        # Clearing the size just below the witness settles everything at once.
        size = upper - 1 if enumeration_work(kernel.p, upper - 1) <= budget.left else lower
        complete, found = _dependent_set(columns, gram, size, budget)
        if not complete:
            break
        if found is None:
            lower = size + 1
            proof = "enumeration"
        else:
            best = found
    if lower < np.count_nonzero(best) and SearchAllowance(effort).spend(2 * kernel.program_work):
        mirrors, points = kernel.mirrors(SearchAllowance(effort))
        lower, proof = max((lower, proof), (_least_support(mirrors), RELAXATION))
        best = min(best, *(_trimmed(columns, h * rescale) for h in points), key=_support_size)
    upper = int(np.count_nonzero(best))
    witness = best * (norms.min() / norms)
    return Constant("spark", min(lower, upper), upper, witness / np.abs(witness).max(), proof)


def _support_size(vector: Array) -> float:
    return int(np.count_nonzero(vector)) or math.inf


def _least_support(mirrors: Array) -> int:
    """The entries of a kernel vector carry all of its l1 norm, and each at most its cap."""
    return int(np.searchsorted(np.cumsum(np.sort(caps(mirrors))[::-1]), 1 - EXACT)) + 1


def _trimmed(columns: Array, vector: Array) -> Array:
    """A kernel vector without its rounded zeros, or zero if the rest is not in the kernel."""
    vector = np.where(np.abs(vector) > SLACK * np.abs(vector).max(), vector, 0.0)
    return vector * (np.linalg.norm(columns @ vector) <= RANK * np.linalg.norm(vector))


def _sparsest_circuit(columns: Array, rank: int) -> Array:
    """The sparsest expression of one column in a basis of the others."""
    r, order = qr(columns, mode="r", pivoting=True)
    weights = solve_triangular(r[:rank, :rank], r[:rank, rank:])
    j = int(np.count_nonzero(np.abs(weights) > SLACK, axis=0).argmin())
    vector = np.zeros(len(order))
    vector[order[:rank]], vector[order[rank + j]] = -weights[:, j], 1.0
    return min(vector, _trimmed(columns, vector), key=_support_size)


def _dependent_set(
    columns: Array, gram: Array, size: int, budget: SearchAllowance
) -> tuple[bool, Array | None]:
    """Whether the search finished, and a kernel vector on `size` columns if there is one."""
    if not budget.spend(enumeration_work(len(gram), size)):
        return False, None
    from .enumeration import advance, next_indefinite

    subset = np.arange(size)
    while next_indefinite(gram, -SUSPECT, subset):
        if not budget.spend(CALL_WORK + 10 * size**2 * len(columns)):
            return False, None
        _, values, vt = np.linalg.svd(columns[:, subset], full_matrices=False)
        if values[-1] <= RANK:
            vector = np.bincount(subset, vt[-1], len(gram))
            return True, min(vector, _trimmed(columns, vector), key=_support_size)
        if advance(subset, size - 1, len(gram)) < 0:
            break
    return True, None
