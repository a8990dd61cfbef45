"""Sparse polynomials with rational coefficients, in the monomial or the Chebyshev basis."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from ..common import Array

# (variable, power) pairs, sorted by variable. Sparse, so that 10,000 variables cost nothing extra.
Monomial = tuple[tuple[int, int], ...]
ZERO, ONE, HALF = fmpq(0), fmpq(1), fmpq(1, 2)


def rational(number: float) -> fmpq:
    """The exact value of a float."""
    return fmpq(*float(number).as_integer_ratio())


def rationals(numbers: Array) -> Array:
    return np.array([rational(x) for x in numbers.flat], dtype=object).reshape(numbers.shape)


def to_float(number: Any) -> float:
    try:
        return int(number.numerator) / int(number.denominator)
    except OverflowError:
        return float("inf") if number > 0 else float("-inf")


def degree_of(monomial: Monomial) -> int:
    return sum(power for _, power in monomial)


def times(left: Monomial, right: Monomial) -> Monomial:
    """The product of two monomials."""
    if not left or not right or left[-1][0] < right[0][0]:
        return left + right
    powers = dict(left)
    for variable, power in right:
        powers[variable] = powers.get(variable, 0) + power
    return tuple(sorted(powers.items()))


def _chebyshev_times(left: Monomial, right: Monomial) -> list[Monomial]:
    """The terms, of equal weight, in a product: T_a T_b = (T_(a+b) + T_|a-b|) / 2."""
    first, second = dict(left), dict(right)
    terms: list[Monomial] = [()]
    for variable in sorted(first.keys() | second.keys()):
        a, b = first.get(variable, 0), second.get(variable, 0)
        powers = (a + b, abs(a - b)) if a and b else (a + b,)
        terms = [(*term, (variable, p)) if p else term for term in terms for p in powers]
    return terms


class Polynomial:
    """An immutable polynomial. With `chebyshev`, the pair (j, k) stands for T_k(x_j)."""

    def __init__(self, terms: Mapping[Monomial, fmpq], chebyshev: bool = False) -> None:
        self.terms = {monomial: value for monomial, value in terms.items() if value}
        self.chebyshev = chebyshev

    @classmethod
    def constant(cls, value: fmpq | int, chebyshev: bool = False) -> Polynomial:
        return cls({(): fmpq(value)}, chebyshev)

    @classmethod
    def variable(cls, index: int, chebyshev: bool = False) -> Polynomial:
        return cls({((index, 1),): ONE}, chebyshev)

    @classmethod
    def total(cls, parts: Iterable[Polynomial], chebyshev: bool = False) -> Polynomial:
        terms: dict[Monomial, fmpq] = {}
        for part in parts:
            for monomial, value in part.terms.items():
                terms[monomial] = terms[monomial] + value if monomial in terms else value
        return cls(terms, chebyshev)

    @cached_property
    def degree(self) -> int:
        return max(map(degree_of, self.terms), default=0)

    @cached_property
    def variables(self) -> tuple[int, ...]:
        return tuple(sorted({variable for monomial in self.terms for variable, _ in monomial}))

    @cached_property
    def floats(self) -> list[float]:
        """The coefficients, in the order of `terms`."""
        return [to_float(value) for value in self.terms.values()]

    @property
    def offset(self) -> fmpq:
        return self.terms.get((), ZERO)

    @property
    def height(self) -> fmpq:
        """The largest coefficient in size, or 1 for the zero polynomial."""
        return max(map(abs, self.terms.values()), default=ONE)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __neg__(self) -> Polynomial:
        return self * -ONE

    def __add__(self, other: Polynomial | fmpq | int) -> Polynomial:
        other = other if isinstance(other, Polynomial) else Polynomial.constant(other)
        return Polynomial.total([self, other], self.chebyshev)

    def __sub__(self, other: Polynomial | fmpq | int) -> Polynomial:
        return self + (-other)

    def __truediv__(self, number: fmpq) -> Polynomial:
        return self * (1 / number)

    def __mul__(self, other: Polynomial | fmpq | int) -> Polynomial:
        if not isinstance(other, Polynomial):
            return Polynomial({m: value * other for m, value in self.terms.items()}, self.chebyshev)
        terms: dict[Monomial, fmpq] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                add_product(terms, left, right, a * b, self.chebyshev)
        return Polynomial(terms, self.chebyshev)

    def __pow__(self, power: int) -> Polynomial:
        result = Polynomial.constant(1, self.chebyshev)
        for _ in range(power):
            result = result * self
        return result

    def renumbered(self, numbers: Sequence[int] | Mapping[int, int]) -> Polynomial:
        """The same polynomial with variable j called `numbers[j]`."""
        terms = {tuple(sorted((numbers[j], p) for j, p in m)): c for m, c in self.terms.items()}
        return Polynomial(terms, self.chebyshev)

    def composed(self, images: Mapping[int, Polynomial]) -> Polynomial:
        """This polynomial in monomials, with each variable in `images` replaced."""
        powers = {variable: [Polynomial.constant(1)] for variable in images}
        parts = []
        for monomial, value in self.terms.items():
            part = Polynomial({tuple(pair for pair in monomial if pair[0] not in images): value})
            for variable, power in monomial:
                if variable in images:
                    known = powers[variable]
                    while len(known) <= power:
                        known.append(known[-1] * images[variable])
                    part = part * known[power]
            parts.append(part)
        return Polynomial.total(parts)


def add_product(
    terms: dict[Monomial, fmpq], left: Monomial, right: Monomial, value: fmpq, chebyshev: bool
) -> None:
    """Add `value` times the product of two basis functions to `terms`."""
    if chebyshev and left and right:
        products = _chebyshev_times(left, right)
        value = value / len(products)
    else:
        products = [times(left, right)]
    for monomial in products:
        terms[monomial] = terms[monomial] + value if monomial in terms else value
