"""Words that no sum of squares can use, found from the pattern of the identity alone.

If a coefficient must vanish and only diagonal Gram entries of one sign reach it, those entries
are zero, and so are their rows. Repeating this removes at least what the Newton polytope does.
Without a box it is what gives the Gram matrices an interior.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..algebra.elimination import stack_spread
from .blocks import GramBlock
from .moments import MomentSpace

# Entries this small are left over from eliminating equalities.
LEFT_OVER = 1e-13


def prune(
    blocks: Sequence[GramBlock], space: MomentSpace, integrals: sparse.csr_array
) -> list[GramBlock]:
    """`integrals` holds, as rows of unit size, all that the problem sees of the moments."""
    entries = stack_spread(map(space.localizing, blocks), space.size)
    least = 0.0
    if space.elimination is not None:
        entries = entries @ space.elimination.basis
        integrals = integrals @ space.elimination.basis
        least = LEFT_OVER
    needed = np.zeros(entries.shape[1], dtype=bool)
    needed[integrals.indices[np.abs(integrals.data) > least]] = True
    if space.elimination is None:
        needed[space.ideal.indices] = True
    listed = entries.tocoo()
    relevant = ~needed[listed.col] & (np.abs(listed.data) > least)
    flat = listed.row[relevant]
    column = listed.col[relevant]
    positive = listed.data[relevant] > 0
    sizes = np.array([len(block.basis) for block in blocks], dtype=int)
    first_entries = np.cumsum(sizes**2) - sizes**2
    first_words = np.cumsum(sizes) - sizes
    owner = np.searchsorted(first_entries, flat, side="right") - 1
    i, j = np.divmod(flat - first_entries[owner], sizes[owner]) + first_words[owner]
    kept = np.ones(sizes.sum(), dtype=bool)
    while True:
        alive = kept[i] & kept[j]
        i = i[alive]
        j = j[alive]
        column = column[alive]
        positive = positive[alive]
        rises, falls = np.zeros((2, len(needed)), dtype=bool)
        rises[column[positive | (i != j)]] = True
        falls[column[~positive | (i != j)]] = True
        doomed = i[rises[column] != falls[column]]
        if not len(doomed):
            break
        kept[doomed] = False
    places = [np.flatnonzero(kept[start : start + n]) for start, n in zip(first_words, sizes)]
    return [block.restricted(own) for block, own in zip(blocks, places) if len(own)]
