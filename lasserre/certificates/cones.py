"""Symmetric matrices of unknowns, and what their entries add to some exact linear identities."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat

from ..algebra.basis import PRODUCT_ENTRIES, Basis, graded_places, powers_of, renamed
from ..algebra.families import Family
from ..algebra.polynomial import Word, degree_of
from ..algebra.rationals import ONE, ZERO, rationals
from ..common import Array

# The coefficient of a word in one of the identities, which are numbered.
Key = tuple[int, Word]
Vector = dict[Key, fmpq]


def add_multiple(total: Vector, vector: Vector, factor: fmpq) -> None:
    for key, value in vector.items():
        total[key] = total[key] + factor * value if key in total else factor * value


def priority(key: Key) -> tuple[int, Key]:
    """The order in which terms are eliminated: the highest degree first."""
    return -degree_of(key[1]), key


def triangle_place(i: int, j: int) -> int:
    """The place of an entry in the lower triangle, taken by rows."""
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)


@dataclass(frozen=True, eq=False)
class GramEntries:
    """A vector for each entry of a lower triangle: a sparse matrix of rationals, by rows."""

    keys: Sequence[Key]
    starts: Array
    places: Array
    values: Array

    @classmethod
    def of_vectors(cls, vectors: Sequence[Vector]) -> GramEntries:
        numbers: dict[Key, int] = {}
        places = [numbers.setdefault(key, len(numbers)) for vector in vectors for key in vector]
        values = [value for vector in vectors for value in vector.values()]
        starts = np.cumsum([0, *map(len, vectors)])
        return cls(list(numbers), starts, np.array(places, int), np.array(values, object))

    @classmethod
    def of_products(cls, identity: int, words: Sequence[Word], family: Family) -> GramEntries:
        """Entry (i, j) is word i times word j."""
        variables = sorted({j for word in words for j, _ in word})
        numbers = {j: k for k, j in enumerate(variables)}
        powers = powers_of([tuple((numbers[j], k) for j, k in w) for w in words], len(variables))
        chunk = max(PRODUCT_ENTRIES // (powers.size + 1), 1)
        found: dict[int, Word] = {}
        parts = []
        for start in range(0, len(words), chunk):
            pairs, products, shares = family.products(powers[start : start + chunk], powers)
            i, j = np.divmod(pairs + start * len(words), len(words))
            products = products[j <= i]
            graded = graded_places(products)
            distinct, first = np.unique(graded, return_index=True)
            new_words = renamed(Basis(family, products[first]).words, variables)
            found.update(zip(distinct.tolist(), new_words))
            parts.append(((i * (i + 1) // 2 + j)[j <= i], graded, shares[j <= i]))
        owners, graded, shares = map(np.concatenate, zip(*parts))
        order = np.argsort(owners, kind="stable")
        listed = sorted(found)
        kinds, kind = np.unique(shares[order], return_inverse=True)
        return cls(
            [(identity, found[place]) for place in listed],
            np.append(0, np.cumsum(np.bincount(owners))),
            np.searchsorted(listed, graded[order]),
            rationals(kinds)[kind],
        )

    def vector(self, i: int, j: int) -> Vector:
        place = triangle_place(i, j)
        span = slice(self.starts[place], self.starts[place + 1])
        return {self.keys[k]: v for k, v in zip(self.places[span].tolist(), self.values[span])}

    def combination(self, matrix: Array) -> Vector:
        """The sum of all the entries of a symmetric matrix, each times its vector."""
        weights = (matrix * (2 - np.eye(len(matrix), dtype=int)))[np.tri(len(matrix), dtype=bool)]
        total = np.full(len(self.keys), ZERO)
        np.add.at(total, self.places, np.repeat(weights, np.diff(self.starts)) * self.values)
        return dict(zip(self.keys, total.tolist()))

    def shortest(self, rooms: Array) -> Array:
        """For each leading term, the place of its shortest vector; of those, the roomiest."""
        lengths = np.diff(self.starts)
        used = np.flatnonzero(lengths)
        ranks = np.argsort(sorted(range(len(self.keys)), key=lambda k: priority(self.keys[k])))
        leads = np.minimum.reduceat(ranks[self.places], self.starts[used])
        order = np.lexsort((-rooms[used], lengths[used]))
        return used[order[np.unique(leads[order], return_index=True)[1]]]


@dataclass(frozen=True, eq=False)
class Cone:
    """A matrix that adds gram[k, l] times lift(entries.vector(k, l)), for all k and l.

    Facial reduction restricts it to combinations of the indices, which `basis` lists. `units` are
    the factors by which those are simpler in the user's variables. A cone `is_plain` if its lift
    adds no terms, which makes its entries the cheapest to correct.
    """

    gram: Array
    entries: GramEntries
    lift: Callable[[Vector], Vector]
    is_plain: bool
    units: Sequence[fmpq]
    basis: Sequence[dict[int, fmpq]] | None = None

    def on_basis(self, basis: Sequence[dict[int, fmpq]] | None) -> Cone:
        """On combinations in echelon form, each of which lists its pivot first."""
        if basis is None:
            return self
        pivots = np.array([next(iter(combination)) for combination in basis], dtype=int)
        return replace(self, gram=self.gram[np.ix_(pivots, pivots)], basis=basis)

    def on_all_indices(self, matrix: Array) -> Array:
        """A rational matrix in the `basis`, as one on the original indices."""
        if self.basis is None:
            return matrix
        size = len(self.units)
        flat = [row.get(k, ZERO) for row in self.basis for k in range(size)]
        change = fmpq_mat(len(matrix), size, flat)
        inner = fmpq_mat(len(matrix), len(matrix), matrix.ravel().tolist())
        return np.array((change.transpose() * inner * change).tolist())

    def image(self, matrix: Array) -> Vector:
        """What a rational matrix adds to the identities."""
        return self.lift(self.entries.combination(self.on_all_indices(matrix)))

    def column(self, i: int, j: int) -> Vector:
        """What one entry adds."""
        left, right = (self.basis[i], self.basis[j]) if self.basis else ({i: ONE}, {j: ONE})
        total: Vector = {}
        for k, a in left.items():
            for l, b in right.items():
                add_multiple(total, self.entries.vector(k, l), a * b)
        return {key: value for key, value in self.lift(total).items() if value}

    @cached_property
    def _triangle(self) -> tuple[Array, Array, Array]:
        i, j = np.nonzero(np.tri(len(self.gram), dtype=bool))
        roots = np.sqrt(self.gram.diagonal())
        return roots[i] * roots[j], i, j

    def candidates(self, only_shortest: bool) -> list[tuple[float, int, int]]:
        """Entries that a correction may change, each after the room that it has to change in."""
        parts = self._triangle
        if only_shortest and self.basis is None:
            chosen = self.entries.shortest(parts[0])
            return list(zip(*(part[chosen].tolist() for part in parts)))
        return list(zip(*(part.tolist() for part in parts)))
