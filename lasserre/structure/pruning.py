"""Words that no sum of squares can use, found from the pattern of the identity alone.

If a coefficient must vanish and only diagonal Gram entries of one sign reach it, those entries
are zero, and so are their rows. Repeating this removes at least what the Newton polytope does.
Without a box it is what gives the Gram matrices an interior.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from ..common import Array
from .blocks import GramBlock
from .moments import MomentSpace

# Entries this small are left over from eliminating equalities.
LEFT_OVER = 1e-13


def prune(
    blocks: Sequence[GramBlock],
    entries: sparse.csr_array,
    space: MomentSpace,
    integrals: sparse.csr_array,
) -> list[GramBlock]:
    """`integrals` holds, as rows of unit size, all that the problem sees of the moments.

    `entries` holds those of the blocks.
    """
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
    i, j = entry_words(blocks, flat)
    kept = np.ones(sum(len(block.basis) for block in blocks), dtype=bool)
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
    return restricted(blocks, kept)


def entry_words(blocks: Sequence[GramBlock], entries: Array) -> tuple[Array, Array]:
    """The row and the column of some entries. Entries and words are numbered across the blocks."""
    sizes = np.array([len(block.basis) for block in blocks], dtype=int)
    first_entries = np.cumsum(sizes**2) - sizes**2
    owner = np.searchsorted(first_entries, entries, side="right") - 1
    i, j = np.divmod(entries - first_entries[owner], sizes[owner])
    first_words = (np.cumsum(sizes) - sizes)[owner]
    return first_words + i, first_words + j


def restricted(blocks: Sequence[GramBlock], kept: Array) -> list[GramBlock]:
    """The blocks on the `kept` words, which are numbered across them."""
    ends = pairwise(accumulate((len(block.basis) for block in blocks), initial=0))
    places = [np.flatnonzero(kept[start:stop]) for start, stop in ends]
    return [block.restricted(own) for block, own in zip(blocks, places) if len(own)]
