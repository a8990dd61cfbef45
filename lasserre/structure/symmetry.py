"""Sign symmetries. Words that a symmetry treats differently need not share a Gram block.

See J. Löfberg, "Pre- and post-processing sum-of-squares programs in practice".
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..algebra.polynomial import Terms, Word
from ..common import Array
from .blocks import GramBlock


def sign_symmetries(invariant: Iterable[Terms], equalities: Sequence[Terms], dim: int) -> Array:
    """A basis, in rows of 0 and 1, of the flips that keep the polynomials and h up to sign."""

    def odd(word: Word) -> int:
        return sum(1 << j for j, power in word if power % 2)

    def conditions() -> Iterator[int]:
        for h in equalities:
            yield from (odd(word) ^ odd(next(iter(h.terms))) for word in h.terms)
        yield from (odd(word) for p in invariant for word in p.terms)

    flips = [1 << j for j in range(dim)]
    for condition in conditions():
        broken = [flip for flip in flips if (flip & condition).bit_count() % 2]
        if broken:
            flips = [f ^ broken[0] if f in broken else f for f in flips if f != broken[0]]
        if not flips:
            break
    return np.array([[flip >> j & 1 for j in range(dim)] for flip in flips], int).reshape(-1, dim)


def split_by_symmetry(blocks: Sequence[GramBlock], flips: Array) -> list[GramBlock]:
    result = []
    for block in blocks:
        if block.clique is None:
            result.append(block)
            continue
        signs = block.basis.powers @ flips[:, block.clique.variables].T % 2
        labels = np.unique(signs, axis=0, return_inverse=True)[1].ravel()
        result += [block.restricted(np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]
    return result
