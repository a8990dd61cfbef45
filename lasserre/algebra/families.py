"""Families p_0 = 1, p_1 = u, p_2, ... of polynomials in one variable, and expansions in them.

In a family, the word ((i, a), (j, b)) stands for p_a(u_i) p_b(u_j). Every word lies between -1
and 1 on the unit box. Monomials give the sparsest matrices, and Chebyshev polynomials stay well
conditioned at any degree.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ..common import Array
from .polynomial import Terms, Word, times
from .rationals import HALF, ONE


@dataclass(frozen=True)
class Family(ABC):
    @abstractmethod
    def times_variable(self, power: int) -> list[tuple[int, fmpq]]:
        """u p_power, as (power, coefficient) pairs with the highest power last."""

    @abstractmethod
    def product(self, left: Word, right: Word) -> list[Word]:
        """Words whose mean is the product of two words."""

    @abstractmethod
    def products(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        """The terms of each left[i] * right[j], for words given as rows of powers.

        Each term has its pair i * len(right) + j, its row of powers, and its coefficient.
        """

    @abstractmethod
    def values(self, points: Array, degree: int) -> Array:
        """p_0, ..., p_degree at each entry of `points`, along a new first axis."""

    @abstractmethod
    def derivatives(self, degree: int) -> Array:
        """Row k holds the coefficients of the derivative of p_k, which are integers."""


@dataclass(frozen=True)
class Monomials(Family):
    def times_variable(self, power: int) -> list[tuple[int, fmpq]]:
        return [(power + 1, ONE)]

    def product(self, left: Word, right: Word) -> list[Word]:
        return [times(left, right)]

    def products(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        pairs = np.arange(len(left) * len(right))
        powers = (left[:, None] + right[None]).reshape(len(pairs), left.shape[1])
        return pairs, powers, np.ones(len(pairs))

    def values(self, points: Array, degree: int) -> Array:
        table = _first_rows(points, degree)
        for k in range(2, degree + 1):
            table[k] = points * table[k - 1]
        return table

    def derivatives(self, degree: int) -> Array:
        return np.diag(np.arange(1, degree + 1), -1)


@dataclass(frozen=True)
class Chebyshev(Family):
    """T_a T_b = (T_(a + b) + T_|a - b|) / 2."""

    def times_variable(self, power: int) -> list[tuple[int, fmpq]]:
        return [(power - 1, HALF), (power + 1, HALF)] if power else [(1, ONE)]

    def product(self, left: Word, right: Word) -> list[Word]:
        if not left or not right:
            return [left + right]
        first = dict(left)
        second = dict(right)
        words: list[Word] = [()]
        for variable in sorted(first.keys() | second.keys()):
            a = first.get(variable, 0)
            b = second.get(variable, 0)
            powers = (a + b, abs(a - b)) if a and b else (a + b,)
            words = [(*word, (variable, k)) if k else word for word in words for k in powers]
        return words

    def products(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        pairs, powers, values = MONOMIALS.products(left, right)
        for j in range(left.shape[1]):
            shared = np.minimum.outer(left[:, j], right[:, j]).ravel()[pairs]
            split = np.flatnonzero(shared)
            if len(split):
                values[split] /= 2
                lower = powers[split]
                lower[:, j] -= 2 * shared[split]
                powers = np.concatenate([powers, lower])
                pairs = np.append(pairs, pairs[split])
                values = np.append(values, values[split])
        return pairs, powers, values

    def values(self, points: Array, degree: int) -> Array:
        table = _first_rows(points, degree)
        twice = points + points
        for k in range(2, degree + 1):
            table[k] = twice * table[k - 1] - table[k - 2]
        return table

    def derivatives(self, degree: int) -> Array:
        k, j = np.indices((degree + 1, degree + 1))
        return np.where((j < k) & ((k - j) % 2 == 1), np.where(j == 0, k, 2 * k), 0)


MONOMIALS = Monomials()
CHEBYSHEV = Chebyshev()


def _first_rows(points: Array, degree: int) -> Array:
    table = np.empty((degree + 1, *points.shape), dtype=points.dtype)
    table[0] = 1
    table[1:2] = points
    return table


class Expansion(Terms):
    """A polynomial of scaled coordinates, in the words of a family. A `Scaling` makes it."""

    def __init__(self, terms: Mapping[Word, fmpq], family: Family) -> None:
        super().__init__(terms)
        self.family = family

    def with_terms(self, terms: Mapping[Word, fmpq]) -> Expansion:
        return Expansion(terms, self.family)

    def __mul__(self, other: Expansion) -> Expansion:
        terms: dict[Word, fmpq] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                add_product(terms, self.family.product(left, right), a * b)
        return Expansion(terms, self.family)


def add_product(terms: dict[Word, fmpq], words: list[Word], value: fmpq) -> None:
    """Add `value` times the mean of `words` to `terms`."""
    if len(words) > 1:
        value = value / len(words)
    for word in words:
        terms[word] = terms[word] + value if word in terms else value
