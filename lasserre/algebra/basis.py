"""Bases: explicit lists of words, which know their own products and values.

The graded order of words is 1, x, y, x^2, xy, y^2, ... A product of words is given by the places
of its terms in that order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy import sparse

from ..common import Array
from .families import Family
from .polynomial import Word

# The products of this many (pair, variable) entries are formed at once.
PRODUCT_ENTRIES = 4_000_000


def basis_size(dim: int, degree: int) -> int:
    """The number of words of at most that degree."""
    return math.comb(dim + degree, dim) if degree >= 0 else 0


class Basis:
    """Words of a family in the variables 0, ..., dim - 1, as rows of `powers`."""

    def __init__(self, family: Family, powers: Array) -> None:
        self.family = family
        self.powers = powers
        self.dim = powers.shape[1]

    @staticmethod
    @lru_cache(maxsize=256)
    def graded(family: Family, dim: int, degree: int) -> Basis:
        """All words up to a degree. Equal calls share one object, and so its cached tables."""
        return Basis(family, graded_powers(dim, degree))

    def __len__(self) -> int:
        return len(self.powers)

    def __getstate__(self) -> dict[str, object]:
        return {"family": self.family, "powers": self.powers, "dim": self.dim}

    @cached_property
    def degrees(self) -> Array:
        return self.powers.sum(axis=1)

    @cached_property
    def degree(self) -> int:
        return int(self.degrees.max(initial=0))

    @cached_property
    def words(self) -> tuple[Word, ...]:
        rows, variables = np.nonzero(self.powers)
        pairs = list(zip(variables.tolist(), self.powers[rows, variables].tolist()))
        ends = np.searchsorted(rows, np.arange(len(self) + 1)).tolist()
        return tuple(tuple(pairs[start:stop]) for start, stop in pairwise(ends))

    @cached_property
    def _subsets(self) -> dict[bytes, Basis]:
        return {}

    def subset(self, places: Array) -> Basis:
        """The words at some places, which must be in increasing order."""
        if len(places) == len(self):
            return self
        key = places.tobytes()
        if key not in self._subsets:
            self._subsets[key] = Basis(self.family, self.powers[places])
        return self._subsets[key]

    def values(self, points: Array) -> Array:
        """Each word (columns) at each point (rows)."""
        powers = self.powers
        if not self.dim:
            return np.ones((len(points), len(powers)))
        table = self.family.values(np.ascontiguousarray(points.T), self.degree)
        values = table[powers[:, 0], 0]
        for j in range(1, self.dim):
            if self.dim <= 4:
                values *= table[powers[:, j], j]
            else:
                # With many variables, most words lack any one of them.
                used = np.flatnonzero(powers[:, j])
                values[used] *= table[powers[used, j], j]
        return values.T

    def products(self, others: Array) -> tuple[Array, Array, Array]:
        """The terms of word i times the row of powers `others[j]`.

        Each term has its pair i * len(others) + j, its graded place, and its coefficient.
        """
        chunk = max(PRODUCT_ENTRIES // (others.size + 1), 1)
        parts = []
        for start in range(0, len(self), chunk):
            pairs, powers, values = self.family.products(self.powers[start : start + chunk], others)
            parts.append((pairs + start * len(others), graded_places(powers), values))
        pairs, places, values = map(np.concatenate, zip(*parts))
        return pairs, places, values

    @cached_property
    def squares(self) -> sparse.csr_array:
        """Row i * n + j holds word i times word j: graded moments in, their matrix out."""
        pairs, places, values = self.products(self.powers)
        shape = (len(self) ** 2, basis_size(self.dim, 2 * self.degree))
        return sparse.csr_array((values, (pairs, places)), shape=shape)

    def multiples(self, terms: Sequence[tuple[Word, float]], width: int) -> sparse.csr_array:
        """Row i holds word i times a polynomial, in the first `width` graded words."""
        pairs, places, values = self.products(powers_of([word for word, _ in terms], self.dim))
        rows, owners = np.divmod(pairs, len(terms))
        coefficients = np.array([value for _, value in terms])[owners]
        return sparse.csr_array((values * coefficients, (rows, places)), (len(self), width))

    @cached_property
    def derivatives(self) -> sparse.csr_array:
        """For a graded basis: coefficients in, and those of each partial derivative in turn out."""
        table = self.family.derivatives(self.degree)
        parts = []
        for j in range(self.dim):
            sources, lowered = np.nonzero(table[self.powers[:, j]])
            targets = self.powers[sources]
            values = table[targets[:, j], lowered].astype(float)
            targets[:, j] = lowered
            places = (graded_places(targets), sources)
            parts.append(sparse.csr_array((values, places), (len(self), len(self))))
        return sparse.vstack(parts, format="csr")


@lru_cache(maxsize=256)
def graded_powers(dim: int, degree: int) -> Array:
    table = np.zeros((basis_size(dim, degree), dim), dtype=np.int16)
    for k in range(1, degree + 1 if dim else 0):
        factors = np.array(list(combinations_with_replacement(range(dim), k)), dtype=int)
        rows = np.arange(basis_size(dim, k - 1), basis_size(dim, k))
        for column in factors.T:
            table[rows, column] += 1
    table.flags.writeable = False
    return table


def powers_of(words: Sequence[Word], dim: int) -> Array:
    table = np.zeros((len(words), dim), dtype=np.int16)
    for i, word in enumerate(words):
        for variable, power in word:
            table[i, variable] = power
    return table


def graded_places(powers: Array) -> Array:
    """The place of each row of powers in the graded order."""
    dim = powers.shape[1]
    tails = np.cumsum(powers[:, ::-1], axis=1, dtype=np.int16)
    return _words_before(dim, int(tails.max(initial=0)))[np.arange(dim), tails].sum(axis=1)


@lru_cache(maxsize=256)
def _words_before(dim: int, degree: int) -> Array:
    counts = [[basis_size(j + 1, k - 1) for k in range(degree + 1)] for j in range(dim)]
    return np.array(counts, dtype=np.int64).reshape(dim, degree + 1)


def renamed(words: Sequence[Word], variables: Sequence[int]) -> list[Word]:
    """The words with variable j called `variables[j]`, which must increase."""
    if not variables or variables[-1] == len(variables) - 1:
        return list(words)
    return [tuple([(variables[j], power) for j, power in word]) for word in words]
