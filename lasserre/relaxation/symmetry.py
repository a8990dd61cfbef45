"""Sign changes of all the measures' variables together that leave a moment problem as it is.

Each row must keep or change its sign as a whole, and all else must stay. The mean of a solution
and its mirror images is then a solution too, so the moments that change sign may be taken as zero.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..algebra.families import Expansion
from ..algebra.polynomial import Terms
from ..algebra.rationals import ONE
from ..structure.symmetry import sign_symmetries
from .relaxation import RelaxedProblem


def even_words(relaxation: RelaxedProblem) -> list[Expansion] | None:
    """For each measure, the sum of the words that every symmetry keeps. None if there is none."""
    spaces = relaxation.spaces
    firsts = np.cumsum([0, *(space.module.dim for space in spaces)]).tolist()
    if not firsts[-1]:
        return None
    # Each moment's variables of odd power, which are numbered across all the measures.
    parities = [
        tuple((first + j, 1) for j, power in word if power % 2)
        for space, first in zip(spaces, firsts)
        for word in space.index
    ] + [()] * relaxation.problem.scalars

    kinds = list(dict.fromkeys([(), *parities]))
    places = {word: k for k, word in enumerate(kinds)}
    kind_of = np.array([places[word] for word in parities], dtype=int)

    def pattern(own: Iterable[int]) -> Terms:
        return Terms({kinds[k]: ONE for k in own})

    data = relaxation.data
    kept = [sparse.csr_array(data.cost[None]), data.inequalities.matrix]
    kept += [block.spread(relaxation.width) for block in data.blocks]
    kept += [data.smooth.matrix] if data.smooth else []
    invariant = [pattern(set(kind_of[matrix.indices].tolist())) for matrix in kept]
    entries = kind_of[data.rows.indices].tolist()
    spans = zip(pairwise(data.rows.indptr.tolist()), data.rhs.tolist())
    # A constant is of the first kind. Hundreds of rows have only a few distinct patterns.
    distinct = {frozenset(entries[a:b] + [0] * bool(rhs)) for (a, b), rhs in spans if a < b}
    rows = list(map(pattern, distinct))
    for structure, first in zip(relaxation.unpruned, firsts):
        numbers = range(first, first + structure.module.dim)
        invariant += [block.generator.polynomial.renumbered(numbers) for block in structure.blocks]
        rows += [h.scaled.renumbered(numbers) for h in structure.module.equalities]
    flips = sign_symmetries(invariant, rows, firsts[-1])
    if not len(flips):
        return None
    is_even = {word: not (flips[:, [j for j, _ in word]].sum(axis=1) % 2).any() for word in kinds}
    return [
        Expansion(
            {word: ONE for word, k in space.index.items() if is_even[parities[start + k]]},
            space.module.family,
        )
        for space, start in zip(spaces, relaxation.starts)
    ]
