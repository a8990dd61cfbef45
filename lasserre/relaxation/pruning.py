"""Basis functions that no sum of squares can use, found from the pattern of the identity alone.

If a coefficient must vanish and only diagonal Gram entries of one sign reach it, those entries
are zero, and so are their rows. Repeating this removes at least what the Newton polytope does.
"""

from collections.abc import Sequence

import numpy as np

from ..common import Array
from .program import Block
from .space import stack_spread

NEGLIGIBLE = 1e-13  # Entries this small are left over from eliminating equalities.


def prune(blocks: Sequence[Block], needed: Array) -> list[Array]:
    """The places to keep in each block. `needed` marks variables that anything else mentions."""
    sizes = np.array([block.size for block in blocks], dtype=int)
    entries = stack_spread(((b.matrix, b.columns) for b in blocks), len(needed)).tocoo()
    relevant = ~needed[entries.col] & (np.abs(entries.data) > NEGLIGIBLE)
    flat, column, positive = (
        entries.row[relevant],
        entries.col[relevant],
        entries.data[relevant] > 0,
    )
    squares, firsts = np.cumsum(sizes**2) - sizes**2, np.cumsum(sizes) - sizes
    owner = np.searchsorted(squares, flat, side="right") - 1
    i, j = np.divmod(flat - squares[owner], sizes[owner]) + firsts[owner]
    kept = np.ones(sizes.sum(), dtype=bool)
    while True:
        alive = kept[i] & kept[j]
        i, j, column, positive = i[alive], j[alive], column[alive], positive[alive]
        rises, falls = np.zeros((2, len(needed)), dtype=bool)
        rises[column[positive | (i != j)]] = True
        falls[column[~positive | (i != j)]] = True
        doomed = i[rises[column] != falls[column]]
        if not len(doomed):
            return [np.flatnonzero(kept[a : a + n]) for a, n in zip(firsts, sizes)]
        kept[doomed] = False
