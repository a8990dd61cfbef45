"""Balanced incomplete block designs, by Bose's method of differences.

In such a design any two treatments share the same number of blocks. No exchange finds one reliably
beyond ten treatments. Here an abelian group moves the treatments, and the design is a union of
orbits of blocks. Balance then needs to hold only for one pair from each orbit of pairs, which is a
small problem of exact cover.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from lasserre.common import Array

MOST_TREATMENTS = 62  # A block is a set of bits in one integer.
MOST_BASE_BLOCKS = 150_000  # That are listed, for each group.
MOST_STEPS = 2000  # Of the search for an exact cover, for each group.
MOST_OPTIONS = 20  # That are tried at one step.


def balanced_blocks(treatments: int, size: int, count: int) -> Iterator[Array]:
    """The treatments in `count` blocks of this size, one block a row, if a design is found."""
    if not 1 < size < treatments <= min(count, MOST_TREATMENTS):
        return
    concurrence, spare = divmod(count * math.comb(size, 2), math.comb(treatments, 2))
    if spare or count * size % treatments or math.comb(treatments - 1, size - 1) > MOST_BASE_BLOCKS:
        return
    # Each orbit of blocks has a member that holds the first treatment.
    bases = np.array([(0, *rest) for rest in combinations(range(1, treatments), size - 1)])
    for group in _groups(treatments):
        shares, firsts = _concurrences(group, bases, concurrence)
        if (chosen := _exact_cover(shares, concurrence)) is not None:
            orbits = [np.sort(group[:, base]) for base in bases[firsts[chosen]]]
            yield np.vstack([np.unique(orbit, axis=0) for orbit in orbits])
            return


def _groups(treatments: int) -> Iterator[Array]:
    """Products of two cyclic groups, as rows of permutations. The last treatment may stay fixed."""
    for order in (treatments, treatments - 1):
        for short in range(1, math.isqrt(order) + 1):
            if not order % short**2:
                long = order // short
                first, second = np.divmod(np.arange(order), long)
                sums = (first + first[:, None]) % short * long + (second + second[:, None]) % long
                yield np.pad(sums, [(0, 0), (0, treatments - order)], constant_values=order)


def _concurrences(group: Array, bases: Array, most: int) -> tuple[Array, Array]:
    """How often the orbit of a block holds a pair of each kind, and the number of such a block.

    The rows are distinct, and have no entry above `most`.
    """
    treatments = group.shape[1]
    first, second = np.triu_indices(treatments, 1)
    bits = 1 << group
    least_images = (bits[:, first] + bits[:, second]).min(axis=0)
    _, orbits, sizes = np.unique(least_images, return_inverse=True, return_counts=True)
    kinds = np.zeros((treatments, treatments), dtype=int)
    kinds[first, second] = orbits
    pairs = np.zeros((len(bases), len(sizes)), dtype=int)
    for one, other in combinations(bases.T, 2):
        pairs[np.arange(len(bases)), kinds[one, other]] += 1
    own = (1 << bases).sum(axis=1)
    stabiliser = np.sum([row[bases].sum(axis=1) == own for row in bits], axis=0)
    shares = pairs * len(group) // (sizes * stabiliser[:, None])
    fitting = np.flatnonzero(shares.max(axis=1) <= most)
    shares, firsts = np.unique(shares[fitting], axis=0, return_index=True)
    return shares, fitting[firsts]


def _exact_cover(shares: Array, total: int) -> list[int] | None:
    """Rows, which may repeat, that sum to `total` in each column. The search is depth first."""
    stack: list[tuple[Array, Array, list[int]]] = [
        (np.zeros(shares.shape[1], dtype=int), np.arange(len(shares)), [])
    ]
    for _ in range(MOST_STEPS):
        if not stack:
            break
        covered, rows, chosen = stack.pop()
        if (covered == total).all():
            return chosen
        rows = rows[(covered + shares[rows] <= total).all(axis=1)]
        # Some row must serve the column that lacks most. Those that leave the sums level go first.
        options = rows[shares[rows, covered.argmin()] > 0]
        options = options[np.argsort(-(covered + shares[options]).var(axis=1), kind="stable")]
        stack += [(covered + shares[row], rows, [*chosen, row]) for row in options[-MOST_OPTIONS:]]
    return None
