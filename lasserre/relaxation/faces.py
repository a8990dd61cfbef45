"""Words that no certificate can use, found by linear programs on all the measures together.

Take moments d that no row, inequality or cost sees, and whose matrices are all diagonal and
nonnegative. Any certificate has the value zero at d, so its Gram matrices vanish wherever that
diagonal is positive. Unlike `structure/pruning.py`, this uses how the rows tie coefficients
together. See F. Permenter and P. Parrilo, "Partial facial reduction: simplified, equivalent SDPs
via approximations of the PSD cone".
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..budget import Budget
from ..common import Array
from ..structure.passes import Structure
from ..structure.pruning import entry_words, restricted

# One linear program takes about this long for each entry of the matrices.
ENTRY_SECONDS = 4e-6
# A direction counts only if it misses its equations by less than this share of itself.
ROUNDING = 1e-12


def on_diagonal_face(
    structures: Sequence[Structure], functionals: sparse.csr_array, budget: Budget
) -> list[Structure]:
    """`functionals` are all that the problem sees of the moments, and then of the scalars."""
    spaces = [structure.space for structure in structures]
    blocks = [block for structure in structures for block in structure.blocks]
    scalars = functionals.shape[1] - sum(space.size for space in spaces)

    def on_all_moments(parts: list[sparse.csr_array]) -> sparse.csr_array:
        return sparse.block_diag([*parts, sparse.csr_array((0, scalars))], format="csr")

    entries = on_all_moments([structure.block_entries for structure in structures])
    odd = [sparse.eye_array(space.size, format="csr")[space.is_odd] for space in spaces]
    ideals = on_all_moments([sparse.vstack([s.ideal, zero]) for s, zero in zip(spaces, odd)])
    i, j = entry_words(blocks, np.arange(entries.shape[0]))
    kept = np.ones(sum(len(block.basis) for block in blocks), dtype=bool)
    while kept.any():
        budget.spend(ENTRY_SECONDS * len(i))
        is_alive = kept[i] & kept[j]
        diagonal = entries[is_alive & (i == j)]
        vanishing = sparse.vstack([functionals, ideals, entries[is_alive & (i < j)]])
        direction = _widest_direction(diagonal, vanishing, budget)
        is_positive = diagonal @ direction > 0.5
        # HiGHS takes small coefficients for zeros, and would then cut off certificates.
        misses = np.abs(vanishing @ direction) > ROUNDING * np.abs(direction).max()
        is_negative = diagonal @ direction < -ROUNDING * (abs(diagonal) @ np.abs(direction))
        if not is_positive.any() or misses.any() or is_negative.any():
            break
        kept[kept] = ~is_positive
    counts = np.cumsum([sum(len(block.basis) for block in one.blocks) for one in structures])
    return [
        structure.with_blocks(restricted(structure.blocks, own))
        for structure, own in zip(structures, np.split(kept, counts[:-1]))
    ]


def _widest_direction(
    nonnegative: sparse.csr_array, vanishing: sparse.csr_array, budget: Budget
) -> Array:
    """One at which each of the `nonnegative` rows that can be positive is at least 1."""
    from scipy.optimize import linprog

    count, width = nonnegative.shape
    found = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_ub=sparse.hstack([-nonnegative, sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        A_eq=sparse.hstack([vanishing, sparse.csr_array((vanishing.shape[0], count))]),
        b_eq=np.zeros(vanishing.shape[0]),
        bounds=[(None, None)] * width + [(0, 1)] * count,
        options={"time_limit": max(budget.seconds_left, 0.0)},
    )
    return found.x[:width] if found.success else np.zeros(width)
