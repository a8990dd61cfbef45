"""The expansion of the bipartite graph of a sparse design."""

from typing import Any

import numpy as np

from lasserre.common import Array, as_number

from ..inputs import largest
from .bounds import safe_side
from .constant import (
    STARTS,
    Constant,
    SearchAllowance,
    as_order,
    design_for_pairs,
    meet,
    subsets,
    top_sum,
)


def expansion(X: Any, size: int, *, effort: float = 1.0) -> Constant:
    """The least epsilon such that any k <= `size` columns cover `(1 - epsilon) d k` rows.

    Every column must have the same number d of nonzero entries. The witness holds the indices of a
    set of columns, and `effort` is as in `restricted_isometry`.

    Examples
    --------
    >>> expansion([[1, 0, 1], [1, 1, 0], [0, 1, 1]], 2).value
    0.25
    """
    graph = design_for_pairs(X).T != 0
    budget = SearchAllowance(effort)
    (p, n), degrees = graph.shape, graph.sum(axis=1)
    size = as_order(size, "size", p)
    degree = int(degrees[0])
    if not degree or (degrees != degree).any():
        raise ValueError(
            "every column of X must have the same, positive number of nonzero entries, but they "
            f"have from {degrees.min()} to {degrees.max()}"
        )
    neighbours = np.ascontiguousarray(graph.nonzero()[1].reshape(p, degree))

    def loss(columns: Array) -> float:
        return 1 - len(np.unique(neighbours[columns])) / (degree * len(columns))

    # A set loses at most the rows that its pairs share.
    shared = _shared_rows(graph, size - 1)
    upper = min(float(shared.max()) / (2 * degree), 1 - 1 / size)
    proof = "overlaps of pairs of columns"
    best = max((_greedy(neighbours, n, j, size) for j in largest(shared, STARTS)), key=loss)
    if not meet(loss(best), upper) and budget.spend(
        2 * (degree + 4) * sum(subsets(p + 1, k) for k in range(1, min(size, 60) + 1))
    ):
        from .enumeration import fewest_neighbours

        best = max((fewest_neighbours(neighbours, n, k) for k in range(1, size + 1)), key=loss)
        upper = loss(best)
        proof = "enumeration"
    name = f"expansion constant of order {size}"
    return Constant(name, loss(best), max(loss(best), upper), np.sort(best), proof)


def _shared_rows(graph: Array, count: int) -> Array:
    """For each column, the sum of its `count` largest overlaps with the others."""
    from scipy.sparse import csr_array

    sparse = csr_array(graph, dtype=np.float32)
    overlaps = sparse @ np.ascontiguousarray(graph.T, dtype=np.float32)
    np.fill_diagonal(overlaps, 0)
    return top_sum(overlaps, count)


def _greedy(neighbours: Array, rows: int, start: int, size: int) -> Array:
    """The worst prefix of the set that always takes the column with the most covered rows."""
    covered = np.zeros(rows, dtype=bool)
    chosen = [start]
    counts = []
    for _ in range(size):
        covered[neighbours[chosen[-1]]] = True
        counts.append(covered.sum() / len(chosen))
        overlaps = covered[neighbours].sum(axis=1)
        overlaps[chosen] = -1
        chosen.append(int(overlaps.argmax()))
    return np.array(chosen[: int(np.argmin(counts)) + 1])


def udp_from_expansion(epsilon: float | Constant) -> tuple[float, float]:
    """The pair `(kappa, Delta)` for which an `expansion` of order **2s** proves UDP of order s.

    The nonzero entries must be equal, and the columns of mean square 1, as the expanders here are.
    kappa is below one half, as the error bounds need, when epsilon is below 1/6.

    Examples
    --------
    >>> [round(value, 6) for value in udp_from_expansion(1 / 12)]
    [0.2, 1.2]
    """
    epsilon = as_number(safe_side(epsilon, "epsilon"), "epsilon", below=0.5)
    return 2 * epsilon / (1 - 2 * epsilon), 1 / (1 - 2 * epsilon)
