"""The Schur complement of a sparse block.

Importing this loads numba, so small problems never do.
"""

import numpy as np

from ...common import Array, compiled


@compiled(fastmath=True, nogil=True)
def accumulate(
    scaling: Array,
    places: Array,
    starts: Array,
    rows: Array,
    columns: Array,
    values: Array,
    upper: Array,
) -> None:
    """upper[places[a], places[b]] += <A_a, W A_b W>, in the upper triangle.

    A_a = B + B', where B has `values` at (`rows`, `columns`) from starts[a] to starts[a + 1].
    """
    size = len(scaling)
    count = len(places)
    product = np.empty((size, size))
    flat = product.reshape(-1)
    offsets = (rows * size + columns).astype(np.uint32)
    for a in range(count):
        for i in range(size):
            line = product[i, i:]
            line[:] = 0.0
            for entry in range(starts[a], starts[a + 1]):
                left = scaling[rows[entry], i:]
                right = scaling[columns[entry], i:]
                first = values[entry] * left[0]
                second = values[entry] * right[0]
                for j in range(size - i):
                    line[j] += first * right[j] + second * left[j]
        for b in range(a, count):
            total = 0.0
            for entry in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
                total += values[entry] * flat[offsets[entry]]
            upper[min(places[a], places[b]), max(places[a], places[b])] += 2 * total
