"""Bases modulo the equalities.

A polynomial that the equalities make vanish is in the kernel of every localizing matrix, so the
relaxation has no interior until one of its words is dropped.
"""

from collections.abc import Sequence

import numpy as np

from ..algebra.elimination import independent_columns
from .blocks import GramBlock
from .moments import MomentSpace

# That kernel is the one common to this many generic moment sequences.
TRIALS = 3


def reduce_modulo_equalities(blocks: Sequence[GramBlock], space: MomentSpace) -> list[GramBlock]:
    generic = {}
    for clique, ideal in space.local_ideals.items():
        free = np.random.default_rng(0).standard_normal((len(ideal.elimination.free), TRIALS))
        generic[clique] = ideal.elimination.basis @ free
    moments = np.zeros((space.size, TRIALS))
    result = []
    for block in blocks:
        if block.clique in generic:
            moments[space.columns[block.clique]] = generic[block.clique]
            matrix, columns = space.localizing(block)
            # Of equally good words, those of low degree are kept.
            trials = (matrix @ moments[columns]).T.reshape(-1, len(block.basis))
            preference = space.local_ideals[block.clique].preference(block.basis)
            trials = trials * 1.001**-block.basis.degrees / preference
            block = block.restricted(independent_columns(trials))
        if len(block.basis):
            result.append(block)
    return result
