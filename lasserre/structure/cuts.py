"""Scalar inequalities for quadratic problems in a box, added only where they are violated.

A cut is a product of two linear constraints (Sherali and Adams), or a triangle inequality:
(1 + a)(1 + b)(1 + c) + (1 - a)(1 - b)(1 - c) = 2 (1 + ab + bc + ca), for a, b, c among the +-u_j.

A cut names its linear forms by number: 2 j + side for the bounds of variable j, and then the
declared inequalities. So it keeps its meaning when the box shrinks.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
from scipy import sparse

from ..algebra.polynomial import Word
from ..common import Array
from .module import Constraint
from .moments import MomentSpace

Cut = tuple[int, ...]
# Triangles are looked for in cliques of at most this many variables.
TRIANGLE_DIM = 130
TRIANGLE_SIDES = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]])


class Cuts:
    """The chosen cuts that mean something in a space, whose family must be the monomials."""

    def __init__(self, space: MomentSpace, chosen: Iterable[Cut] = ()) -> None:
        self.space = space
        self.module = space.module
        self.chosen = list(filter(self._has_moments, chosen))

    def _has_moments(self, cut: Cut) -> bool:
        """A cut that was chosen for other cliques may hold a product that this space lacks."""
        if not all(number in self._forms for number in cut):
            return False
        held = [self._forms[number].scaled.variables for number in cut]
        return self.space.is_dense or all(
            _word(min(i, j) + 1, max(i, j) + 1) in self.space.index
            for first, second in combinations(held, 2)
            for i in first
            for j in second
        )

    def __len__(self) -> int:
        return len(self.chosen)

    @cached_property
    def _forms(self) -> dict[int, Constraint]:
        module = self.module
        forms = {2 * j + side: module.bound(j, side) for j in module.variables for side in (0, 1)}
        for number, g in enumerate(module.declared, 2 * module.dim):
            if g.user.degree == g.scaled.degree == 1 and not g.is_bound:
                forms[number] = g
        return forms

    @cached_property
    def _table(self) -> sparse.csr_array:
        """Row k holds form k on (1, u_0, u_1, ...)."""
        entries = [
            (value, number, word[0][0] + 1 if word else 0)
            for number, g in self._forms.items()
            for word, value in zip(g.scaled.terms, g.scaled.floats)
        ]
        values, rows, columns = np.array(entries).reshape(-1, 3).T
        shape = (2 * self.module.dim + len(self.module.declared), self.module.dim + 1)
        return sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape)

    def factors(self, cut: Cut) -> list[tuple[Constraint, ...]]:
        """The products of constraints whose sum is the cut."""
        versions = [cut] if len(cut) == 2 else [cut, tuple(number ^ 1 for number in cut)]
        return [tuple(self._forms[number] for number in version) for version in versions]

    @cached_property
    def sizes(self) -> Array:
        """A bound on the terms of each cut on the unit box."""
        sums = abs(self._table).sum(axis=1).tolist() if self.chosen else []
        return np.array([8.0 if len(c) == 3 else sums[c[0]] * sums[c[1]] for c in self.chosen])

    @cached_property
    def rows(self) -> sparse.csr_array:
        """Each cut, as a row on the moments."""
        if not self.chosen:
            return sparse.csr_array((0, self.space.size))
        table = self._table
        side = self.module.dim + 1
        pairs = np.array([(k, *c) for k, c in enumerate(self.chosen) if len(c) == 2], dtype=int)
        owners, first, second = pairs.reshape(-1, 3).T
        counts = np.diff(table.indptr)
        terms = counts[first] * counts[second]
        pair = np.repeat(np.arange(len(terms)), terms)
        a, b = np.divmod(
            np.arange(len(pair)) - (np.cumsum(terms) - terms)[pair], counts[second][pair]
        )
        a = a + table.indptr[first][pair]
        b = b + table.indptr[second][pair]
        parts = [(owners[pair], table.indices[a], table.indices[b], table.data[a] * table.data[b])]
        triangles = np.array([(k, *c) for k, c in enumerate(self.chosen) if len(c) == 3], dtype=int)
        owners, *corners = triangles.reshape(-1, 4).T
        parts.append((owners, 0 * owners, 0 * owners, np.full(len(owners), 2.0)))
        for p, q in combinations(corners, 2):
            parts.append((owners, p // 2 + 1, q // 2 + 1, 2.0 - 4 * ((p ^ q) & 1)))
        rows, i, j, values = map(np.concatenate, zip(*parts))
        keys, slots = np.unique(np.minimum(i, j) * side + np.maximum(i, j), return_inverse=True)
        columns = np.array([self.space.index[_word(*divmod(key, side))] for key in keys.tolist()])
        return sparse.csr_array((values, (rows, columns[slots])), (len(self), self.space.size))

    def violated(self, moments: Array, least: float, most: int) -> list[Cut]:
        """At most `most` new cuts that the moments break by more than `least`, the worst first."""
        found: dict[Cut, float] = {}
        general = [(k, set(g.scaled.variables)) for k, g in self._forms.items() if not g.is_bound]
        for clique, columns in self.space.columns.items():
            dim = len(clique.variables)
            if clique.order < 1 or dim < 2:
                continue
            squares = self.space.basis(clique._replace(degree=1)).squares
            matrix = (squares @ moments[columns[: squares.shape[1]]]).reshape(dim + 1, dim + 1)
            variables = np.array(clique.variables)
            inside = [k for k, held in general if held.issubset(clique.variables)]
            numbers = np.array([*(2 * variables[:, None] + [0, 1]).ravel(), *inside])
            forms = self._table[numbers][:, np.append(0, variables + 1)].toarray()
            forms /= np.linalg.norm(forms, axis=1, keepdims=True)
            i, j = np.triu_indices(len(forms), 1)
            # Twice the product puts a product of bounds on the scale of a triangle.
            depths = -2 * (forms @ matrix @ forms.T)[i, j]
            for k in _worst(depths, least, most):
                found[int(numbers[i[k]]), int(numbers[j[k]])] = depths[k]
            if 3 <= dim <= TRIANGLE_DIM:
                found.update(_violated_triangles(matrix[1:, 1:], variables, least, most))
        for cut in self.chosen:
            found.pop(cut, None)
        return sorted(found, key=lambda cut: -found[cut])[:most]


def _violated_triangles(
    matrix: Array, variables: Array, least: float, most: int
) -> Sequence[tuple[Cut, float]]:
    triples = _triples(len(matrix))
    i, j, k = triples.T
    signs = 1 - 2 * TRIANGLE_SIDES
    edges = np.stack([matrix[i, j], matrix[i, k], matrix[j, k]], axis=1)
    depths = (-1 - edges @ (signs[:, [0, 0, 1]] * signs[:, [1, 2, 2]]).T).ravel() / 2
    worst = _worst(depths, least, most)
    cuts = 2 * variables[triples[worst // 4]] + TRIANGLE_SIDES[worst % 4]
    return list(zip(map(tuple, cuts.tolist()), depths[worst].tolist()))


@lru_cache(maxsize=8)
def _triples(count: int) -> Array:
    i, j, k = np.ogrid[:count, :count, :count]
    return np.argwhere((i < j) & (j < k))


def _worst(depths: Array, least: float, most: int) -> Array:
    deep = np.flatnonzero(depths > least)
    return deep[np.argsort(-depths[deep], kind="stable")[:most]]


def _word(low: int, high: int) -> Word:
    """The product of two entries of (1, u_0, u_1, ...)."""
    if low == high:
        return ((low - 1, 2),) if low else ()
    return ((low - 1, 1), (high - 1, 1)) if low else ((high - 1, 1),)
