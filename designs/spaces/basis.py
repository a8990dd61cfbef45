"""Products of Chebyshev polynomials and indicators: only those that a model needs."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from lasserre.common import Array

# (column, k) pairs: T_k of a numeric column, or the indicator of label k - 1 of a categorical one.
Term = tuple[tuple[int, int], ...]


class ProductBasis:
    """The given terms and all that divide them, lowest degree first, so closed under derivatives.

    `marks` holds the unit coordinates of the labels of each categorical column.
    """

    def __init__(self, terms: Iterable[Term], dim: int, marks: dict[int, Array]) -> None:
        self.dim = dim
        self.marks = marks
        closed: set[Term] = {()}
        for term in sorted(set(terms), key=self._degree, reverse=True):
            if term not in closed:
                lower = (
                    [(j, i) for i in ((0, k) if j in marks else range(k + 1))] for j, k in term
                )
                closed.update(tuple(pair for pair in own if pair[1]) for own in product(*lower))
        self.terms = sorted(closed, key=lambda term: (self._degree(term), term))
        self.position = {term: n for n, term in enumerate(self.terms)}
        self.powers = np.zeros((len(self.terms), dim), dtype=int)
        width = max(1, *map(len, self.terms))
        self._slots = np.zeros((width, len(self.terms)), dtype=int)
        for n, term in enumerate(self.terms):
            for slot, (j, k) in enumerate(term):
                self.powers[n, j] = k
                self._slots[slot, n] = k * dim + j
        self._top = int(self.powers.max())

    def _degree(self, term: Term) -> int:
        return sum(1 if j in self.marks else k for j, k in term)

    def __len__(self) -> int:
        return len(self.terms)

    def degree(self, columns: Array) -> int:
        """The total degree in these numeric columns."""
        return int(self.powers[:, columns].sum(axis=1).max())

    def __call__(self, points: Array) -> Array:
        """Each term (columns) at each point (rows)."""
        table: Array = np.empty((self._top + 1, self.dim, len(points)))
        table[0] = 1
        table[1:2] = points.T
        for k in range(2, self._top + 1):
            table[k] = 2 * table[1] * table[k - 1] - table[k - 2]
        for j, marks in self.marks.items():
            label = np.searchsorted((marks[1:] + marks[:-1]) / 2, points[:, j])
            table[1:, j] = np.arange(self._top)[:, None] == label
        table = table.reshape((self._top + 1) * self.dim, len(points))
        values = table[self._slots[0]]
        for slot in self._slots[1:]:
            values *= table[slot]
        return values.T

    def restricted(self, columns: list[int]) -> tuple[ProductBasis, Array]:
        """The basis of the terms' parts in these columns, and the place of each term's part."""
        number = {j: i for i, j in enumerate(columns)}
        parts = [tuple((number[j], k) for j, k in term if j in number) for term in self.terms]
        marks = {number[j]: own for j, own in self.marks.items() if j in number}
        basis = ProductBasis(parts, len(columns), marks)
        return basis, np.array([basis.position[part] for part in parts])

    @cached_property
    def _derivatives(self) -> Array:
        """Column k holds the Chebyshev coefficients of the derivative of T_k."""
        size = self._top + 1
        return np.vstack([chebyshev.chebder(np.eye(size)), np.zeros(size)])[:size]

    def derivative(self, column: int) -> sparse.csr_array:
        """The matrix D with d basis / d u = basis @ D, for a numeric column."""
        table = self._derivatives
        sources, powers = np.nonzero(table.T[self.powers[:, column]])
        targets = [
            self.position[
                tuple((j, k if j != column else i) for j, k in self.terms[n] if j != column or i)
            ]
            for n, i in zip(sources.tolist(), powers.tolist())
        ]
        values = table[powers, self.powers[sources, column]]
        return sparse.csr_array((values, (np.array(targets, int), sources)), (len(self),) * 2)
