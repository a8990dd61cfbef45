"""Rows of rationals that are recombined exactly, with factors that floats choose.

Each row is held as Python integers over one denominator, so no common factor is ever looked for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq, nmod_mat

from ..common import Array
from .rationals import over_one_denominator

# A factor is rounded to this many bits below the largest factor for the same row.
FACTOR_BITS = 51
# In a product, a long integer is cut into digits of this many bits, and a factor into two parts of
# this many. Floats then hold a sum of MOST_TERMS of their products exactly.
DIGIT_BITS = 16
PART_BITS = 26
MOST_TERMS = 2**11
# Exact dependences are found modulo this prime, which is not one that data are likely to hold.
PRIME = 1_907_340_011


def exact_product(factors: Array, integers: Array) -> Array:
    """`factors @ integers`, for factors of at most FACTOR_BITS bits and Python integers.

    BLAS multiplies the digits, in a tenth of the time that the integers themselves would take.
    """
    assert len(integers) <= MOST_TERMS
    i, j = integers.nonzero()
    used, columns = np.unique(j, return_inverse=True)
    entries = integers[i, j].tolist()
    length = max(map(int.bit_length, entries), default=0) // DIGIT_BITS + 1
    text = b"".join([entry.to_bytes(2 * length, "little", signed=True) for entry in entries])
    digits = np.frombuffer(text, "<u2").reshape(-1, length).T.astype(float)
    digits[-1] -= 2**DIGIT_BITS * (digits[-1] >= 2 ** (DIGIT_BITS - 1))

    high = (factors + 2 ** (PART_BITS - 1)) >> PART_BITS
    parts = np.vstack([factors - (high << PART_BITS), high]).astype(float)
    plane = np.zeros((len(integers), len(used)))
    carry = np.zeros((len(factors), len(used)), dtype=np.int64)
    result = np.empty((length + 4, *carry.shape), "<u2")
    for place, digit in enumerate(digits):
        plane[i, columns] = digit
        low_sum, high_sum = np.split((parts @ plane).astype(np.int64), 2)
        carry += low_sum
        result[place] = carry
        carry >>= DIGIT_BITS
        carry += high_sum << (PART_BITS - DIGIT_BITS)
    for place in range(length, len(result)):
        result[place] = carry
        carry >>= DIGIT_BITS

    i, j = np.nonzero(result.any(axis=0))
    texts = np.ascontiguousarray(result[:, i, j].T).view(f"V{2 * len(result)}").ravel().tolist()
    product = np.zeros((len(factors), integers.shape[1]), dtype=object)
    product[i, used[j]] = np.array(
        [int.from_bytes(text, "little", signed=True) for text in texts], dtype=object
    )
    return product


class _Addition(NamedTuple):
    """Rows `targets` are shifted left, and gain `factors` times the shifted rows `sources`."""

    targets: Array
    target_shifts: Array
    sources: Array
    source_shifts: Array
    factors: Array

    def apply(self, rows: Array) -> None:
        gained = exact_product(self.factors, rows[self.sources] << self.source_shifts[:, None])
        rows[self.targets] = (rows[self.targets] << self.target_shifts[:, None]) + gained

    def apply_transposed(self, weights: Array) -> None:
        gained = exact_product(self.factors.T, weights[self.targets, None])[:, 0]
        weights[self.targets] <<= self.target_shifts
        weights[self.sources] += gained << self.source_shifts


class WholeRows:
    """Row i is `numerators[i] / denominators[i]`.

    Attributes:
        floats: Each row, scaled so that its largest entry lies between 1/2 and 1 in size.
        is_changed: The rows to which others were added.
    """

    def __init__(self, numerators: Array, denominators: Array) -> None:
        self.numerators = numerators
        self.denominators = denominators.copy()
        self.floats = np.zeros(numerators.shape)
        self.is_changed = np.zeros(len(numerators), dtype=bool)
        self._first_denominators = denominators
        self._bits = np.zeros(len(numerators), dtype=int)
        self._additions: list[_Addition] = []
        self._round(np.arange(len(numerators)))

    def _round(self, places: Array) -> None:
        rows = self.numerators[places]
        i, j = rows.nonzero()
        entries = rows[i, j]
        bits = np.zeros(len(places), dtype=int)
        np.maximum.at(bits, i, np.fromiter(map(int.bit_length, entries), int))
        self._bits[places] = bits
        self.floats[places] = 0
        self.floats[places[i], j] = entries / (1 << bits.astype(object))[i]

    def add(self, targets: Array, sources: Array, factors: Array) -> None:
        """Exactly, about what `floats[targets] += factors @ floats[sources]` would do."""
        precisions = FACTOR_BITS - np.frexp(np.abs(factors).max(axis=1))[1]
        whole = np.rint(np.ldexp(factors, precisions[:, None])).astype(np.int64)
        target_bits = self._bits[targets] - precisions
        longest = max(self._bits[sources].max(), target_bits.max())
        addition = _Addition(
            targets,
            (longest - target_bits).astype(object),
            sources,
            (longest - self._bits[sources]).astype(object),
            whole,
        )
        addition.apply(self.numerators)
        self.denominators[targets] <<= addition.target_shifts
        self.is_changed[targets] = True
        self._additions.append(addition)
        self._round(targets)

    def changed(self, column: Sequence[fmpq]) -> list[fmpq]:
        """What one more column of the first rows would have become."""
        whole, denominator = over_one_denominator(column)
        entries = (np.array(whole, dtype=object) * self._first_denominators)[:, None]
        for addition in self._additions:
            addition.apply(entries)
        return list(map(fmpq, entries[:, 0], self.denominators * denominator))

    def first_weights(self, weights: Sequence[fmpq]) -> list[fmpq]:
        """The weights of the first rows that give the same sum as these of the present ones."""
        whole, denominator = over_one_denominator(
            [weight / own for weight, own in zip(weights, self.denominators)]
        )
        entries = np.array(whole, dtype=object)
        for addition in reversed(self._additions):
            addition.apply_transposed(entries)
        return [fmpq(entry, denominator) for entry in entries * self._first_denominators]

    def independent(self, places: Array) -> Array:
        """Those of some rows that are not combinations of the ones listed before them."""
        rows = self.numerators[places]
        i, j = rows.nonzero()
        used, columns = np.unique(j, return_inverse=True)
        transpose = nmod_mat(len(used), len(places), PRIME)
        for place, entry in zip(zip(columns.tolist(), i.tolist()), rows[i, j] % PRIME):
            transpose[place] = entry
        echelon, rank = transpose.rref()
        pivots: list[int] = []
        for column in range(len(places)):
            if len(pivots) < rank and echelon[len(pivots), column]:
                pivots.append(column)
        return places[pivots]
