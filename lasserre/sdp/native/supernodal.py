"""A = L D L' for a sparse symmetric matrix whose pattern is fixed, with no pivoting.

Neighbouring columns of L with nearly the same rows form a supernode, which is stored as one dense
panel, so that most of the work is products of matrices (Ng and Peyton). A may be indefinite, as
long as each leading part is regular. Importing this loads numba.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ...common import Array, compiled

# A supernode has at most this many columns, and at most this share of its entries are zeros.
WIDEST = 48
PADDING = 0.2
# An update with fewer operations than this does not pay for a call to BLAS.
SMALL_UPDATE = 2000


class Supernodes:
    """The layout of L, for the pattern of the entries (i, j) with i >= j, which may repeat.

    Supernode s has the columns from `first[s]` to `first[s + 1]`. Its rows, starting with those
    same columns, are `rows[starts[s] : starts[s + 1]]`. Its panel begins at `offsets[s]`, and holds
    one column after another.

    Attributes:
        slots: Where each of the given entries is stored.
        length: The number of stored entries.
    """

    def __init__(self, i: Array, j: Array, size: int) -> None:
        pattern = sparse.csr_array((np.ones(len(i), dtype=bool), (i, j)), (size, size))
        by_rows = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
        parents = np.full(size, -1)
        counts = np.ones(size, dtype=np.int64)
        _count_columns(*by_rows, parents, counts, np.full(size, -1))
        owners = np.zeros(size, dtype=np.int64)
        _join_columns(parents, counts, owners)
        first = np.searchsorted(owners, np.arange(owners[-1] + 2))
        widths = np.diff(first)
        heights = widths - 1 + counts[first[1:] - 1]
        starts = np.append(0, np.cumsum(heights))
        offsets = np.append(0, np.cumsum(widths * heights))
        rows = np.full(starts[-1], -1)
        _list_rows(*by_rows, owners, owners[parents[first[1:] - 1]], starts[:-1].copy(), rows)

        keys = np.repeat(np.arange(len(widths)), heights) * size + rows
        columns = offsets[owners] + (np.arange(size) - first[owners]) * heights[owners]
        self.slots = (columns - starts[owners])[j] + np.searchsorted(keys, owners[j] * size + i)
        self.length = int(offsets[-1])
        self._layout = first, starts, offsets, rows
        self._owners = owners
        self._tallest = int(heights.max())

    def factor(self, entries: Array) -> None:
        """Overwrite the stored entries of A with those of L, which has D on its diagonal."""
        places = np.empty(self._tallest, dtype=np.int64)
        work = np.empty((3, WIDEST * self._tallest))
        if not _factor(*self._layout, self._owners, entries, places, work):
            raise np.linalg.LinAlgError("a pivot is zero")

    def solve(self, entries: Array, vector: Array) -> None:
        """Overwrite the vector b with the x for which A x = b, from the factored entries."""
        _substitute(*self._layout, entries, vector)


@compiled(nogil=True)
def _count_columns(
    pointers: Array, indices: Array, parents: Array, counts: Array, marks: Array
) -> None:
    """The elimination tree, and the number of entries in each column of L.

    Row k of L is the union of the paths from the entries of row k of A up to k (Liu).
    """
    for k in range(len(parents)):
        marks[k] = k
        for entry in range(pointers[k], pointers[k + 1]):
            column = indices[entry]
            while marks[column] != k:
                if parents[column] < 0:
                    parents[column] = k
                counts[column] += 1
                marks[column] = k
                column = parents[column]


@compiled(nogil=True)
def _join_columns(parents: Array, counts: Array, owners: Array) -> None:
    """The supernode of each column. A parent joins its child, unless that adds many zeros."""
    width = 1
    filled = counts[0]
    for k in range(1, len(parents)):
        width += 1
        filled += counts[k]
        stored = width * counts[k] + width * (width - 1) // 2
        owners[k] = owners[k - 1]
        if parents[k - 1] != k or width > WIDEST or filled < (1 - PADDING) * stored:
            owners[k] += 1
            width = 1
            filled = counts[k]


@compiled(nogil=True)
def _list_rows(
    pointers: Array, indices: Array, owners: Array, parents: Array, ends: Array, rows: Array
) -> None:
    """The same paths, in the tree of the supernodes."""
    marks = np.full(len(parents), -1)
    for k in range(len(owners)):
        marks[owners[k]] = k
        rows[ends[owners[k]]] = k
        ends[owners[k]] += 1
        for entry in range(pointers[k], pointers[k + 1]):
            node = owners[indices[entry]]
            while marks[node] != k:
                marks[node] = k
                rows[ends[node]] = k
                ends[node] += 1
                node = parents[node]


@compiled(nogil=True, fastmath={"contract", "reassoc"})
def _factor(
    first: Array,
    starts: Array,
    offsets: Array,
    rows: Array,
    owners: Array,
    entries: Array,
    places: Array,
    work: Array,
) -> bool:
    """Factor each panel, and subtract its L D L' from the later panels that it reaches."""
    for node in range(len(first) - 1):
        width = first[node + 1] - first[node]
        own = rows[starts[node] : starts[node + 1]]
        height = len(own)
        panel = entries[offsets[node] : offsets[node + 1]].reshape(width, height)
        # These hold the rows of L, and of L D.
        plain = work[0, : height * width].reshape(height, width)
        weighted = work[1, : height * width].reshape(height, width)
        for a in range(width):
            column = panel[a, a:]
            for b in range(a):
                earlier = panel[b, a:]
                share = weighted[a, b]
                for k in range(len(column)):
                    column[k] -= share * earlier[k]
            if not abs(column[0]) > 0:
                return False
            inverse = 1 / column[0]
            for k in range(1, len(column)):
                weighted[a + k, a] = column[k]
                column[k] *= inverse
                plain[a + k, a] = column[k]

        low = width
        while low < height:
            target = owners[own[low]]
            theirs = rows[starts[target] : starts[target + 1]]
            high = low
            place = 0
            for k in range(low, height):
                while theirs[place] != own[k]:
                    place += 1
                places[k - low] = place
                high += own[k] < first[target + 1]
            update = work[2, : (high - low) * (height - low)].reshape(high - low, height - low)
            if update.size * width > SMALL_UPDATE:
                np.dot(weighted[low:high], plain[low:].T, update)
            else:
                for a in range(high - low):
                    for k in range(a, height - low):
                        total = 0.0
                        for b in range(width):
                            total += weighted[low + a, b] * plain[low + k, b]
                        update[a, k] = total
            for a in range(high - low):
                begin = offsets[target] + places[a] * len(theirs)
                for k in range(a, height - low):
                    entries[np.uint64(begin + places[k])] -= update[a, k]
            low = high
    return True


@compiled(nogil=True, fastmath={"contract", "reassoc"})
def _substitute(
    first: Array, starts: Array, offsets: Array, rows: Array, entries: Array, vector: Array
) -> None:
    for node in range(len(first) - 1):
        own = rows[starts[node] : starts[node + 1]]
        for a in range(first[node + 1] - first[node]):
            column = entries[offsets[node] + a * len(own) :]
            value = vector[own[a]]
            for k in range(a + 1, len(own)):
                vector[np.uint64(own[k])] -= column[k] * value
            vector[own[a]] = value / column[a]
    for node in range(len(first) - 2, -1, -1):
        own = rows[starts[node] : starts[node + 1]]
        for a in range(first[node + 1] - first[node] - 1, -1, -1):
            column = entries[offsets[node] + a * len(own) :]
            total = 0.0
            for k in range(a + 1, len(own)):
                total += column[k] * vector[np.uint64(own[k])]
            vector[own[a]] -= total
