"""Sparse polynomials with rational coefficients."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from .rationals import ONE, ZERO, to_float

# A word is a tuple of (variable, power) pairs, sorted by variable. It is sparse, so that a term
# costs the same among 10,000 variables as among two.
Word = tuple[tuple[int, int], ...]
# FLINT's exponent vectors are dense, so it is used for at most this many variables.
FLINT_VARIABLES = 60
# With more pairs of terms than this, FLINT multiplies faster, even with the conversions.
FLINT_PAIRS = 400


def degree_of(word: Word) -> int:
    degree = 0
    for _, power in word:
        degree += power
    return degree


def times(left: Word, right: Word) -> Word:
    """The product of two monomials."""
    if not left or not right or left[-1][0] < right[0][0]:
        return left + right
    powers = dict(left)
    for variable, power in right:
        powers[variable] = powers.get(variable, 0) + power
    return tuple(sorted(powers.items()))


class Terms:
    """An immutable rational combination of words. A subclass says what the words stand for."""

    def __init__(self, terms: Mapping[Word, fmpq]) -> None:
        self.terms = {word: value for word, value in terms.items() if value}

    def with_terms(self, terms: Mapping[Word, fmpq]) -> Self:
        return type(self)(terms)

    @cached_property
    def degree(self) -> int:
        return max(map(degree_of, self.terms), default=0)

    @cached_property
    def variables(self) -> tuple[int, ...]:
        return tuple(sorted({variable for word in self.terms for variable, _ in word}))

    @cached_property
    def floats(self) -> list[float]:
        """The coefficients, in the order of `terms`."""
        return [to_float(value) for value in self.terms.values()]

    @property
    def offset(self) -> fmpq:
        return self.terms.get((), ZERO)

    @cached_property
    def height(self) -> fmpq:
        """The largest coefficient in size, or 1 for the zero polynomial."""
        return max(map(abs, self.terms.values()), default=ONE)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def scaled(self, factor: fmpq | int) -> Self:
        return self.with_terms({word: value * factor for word, value in self.terms.items()})

    def __neg__(self) -> Self:
        return self.scaled(-1)

    def __truediv__(self, number: fmpq) -> Self:
        return self if number == 1 else self.scaled(1 / number)

    def __add__(self, other: Self | fmpq | int) -> Self:
        terms = dict(self.terms)
        add_terms(terms, other.terms if isinstance(other, Terms) else {(): fmpq(other)})
        return self.with_terms(terms)

    def __sub__(self, other: Self | fmpq | int) -> Self:
        return self + (-other)

    def renumbered(self, numbers: Sequence[int] | Mapping[int, int]) -> Self:
        """The same polynomial with variable j called `numbers[j]`."""
        return self.with_terms(
            {tuple(sorted((numbers[j], k) for j, k in word)): c for word, c in self.terms.items()}
        )


def add_terms(total: dict[Word, fmpq], terms: Mapping[Word, fmpq]) -> None:
    for word, value in terms.items():
        total[word] = total[word] + value if word in total else value


class Polynomial(Terms):
    """A polynomial in monomials: the pair (j, k) stands for x_j^k."""

    @classmethod
    def constant(cls, value: fmpq | int) -> Polynomial:
        return cls({(): fmpq(value)})

    @classmethod
    def variable(cls, index: int) -> Polynomial:
        return cls({((index, 1),): ONE})

    @classmethod
    def total(cls, parts: Iterable[Polynomial]) -> Polynomial:
        terms: dict[Word, fmpq] = {}
        for part in parts:
            add_terms(terms, part.terms)
        return cls(terms)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(zip(self.terms, self.floats)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Polynomial and self.terms == other.terms

    def __mul__(self, other: Polynomial | fmpq | int) -> Polynomial:
        if not isinstance(other, Polynomial):
            return self.scaled(other)
        if len(self.terms) * len(other.terms) > FLINT_PAIRS:
            variables = sorted({*self.variables, *other.variables})
            if len(variables) <= FLINT_VARIABLES:
                return _from_flint(self._flint(variables) * other._flint(variables), variables)
        terms: dict[Word, fmpq] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                word = times(left, right)
                terms[word] = terms[word] + a * b if word in terms else a * b
        return Polynomial(terms)

    def __pow__(self, power: int) -> Polynomial:
        if power < 2:
            return self if power else Polynomial.constant(1)
        if power > 2 and len(self.terms) > 1 and len(self.variables) <= FLINT_VARIABLES:
            return _from_flint(self._flint(self.variables) ** power, self.variables)
        return self ** (power // 2) * self ** (power - power // 2)

    def __call__(self, point: Sequence[fmpq] | Mapping[int, fmpq]) -> fmpq:
        """The exact value at a rational point."""
        powers: dict[tuple[int, int], fmpq] = {}
        total = ZERO
        for word, value in self.terms.items():
            for pair in word:
                if pair not in powers:
                    powers[pair] = point[pair[0]] ** pair[1]
                value = value * powers[pair]
            total += value
        return total

    def composed(self, images: Mapping[int, Polynomial]) -> Polynomial:
        """This polynomial with each variable in `images` replaced by its image."""
        if images.keys().isdisjoint(self.variables):
            return self
        powers: dict[tuple[int, int], Polynomial] = {}
        parts = []
        for word, value in self.terms.items():
            part = Polynomial({tuple(pair for pair in word if pair[0] not in images): value})
            for pair in word:
                if pair[0] in images:
                    if pair not in powers:
                        powers[pair] = images[pair[0]] ** pair[1]
                    part = part * powers[pair]
            parts.append(part)
        return Polynomial.total(parts)

    def derivative(self, variable: int) -> Polynomial:
        terms = {}
        for word, value in self.terms.items():
            for k, (j, power) in enumerate(word):
                if j == variable:
                    terms[word[:k] + ((j, power - 1),) * (power > 1) + word[k + 1 :]] = (
                        value * power
                    )
        return Polynomial(terms)

    def factors(self) -> list[tuple[Polynomial, int]]:
        """Factors with their multiplicities, irreducible unless there are very many variables."""
        if not 0 < len(self.variables) <= FLINT_VARIABLES:
            return [(self, 1)]
        unit, factors = self._flint(self.variables).factor()
        found = [(_from_flint(factor, self.variables), count) for factor, count in factors]
        return [(Polynomial.constant(unit), 1), *found]

    def divided_by(self, other: Polynomial) -> Polynomial | None:
        """The quotient, if there is no remainder and there are not very many variables."""
        variables = sorted({*self.variables, *other.variables})
        if len(variables) > FLINT_VARIABLES:
            return None
        quotient, remainder = divmod(self._flint(variables), other._flint(variables))
        return _from_flint(quotient, variables) if remainder.is_zero() else None

    def _flint(self, variables: Sequence[int]) -> fmpq_mpoly:
        column = {variable: j for j, variable in enumerate(variables)}
        dense = {}
        for word, value in self.terms.items():
            powers = [0] * len(variables)
            for variable, power in word:
                powers[column[variable]] = power
            dense[tuple(powers)] = value
        return fmpq_mpoly_ctx.get(("x", len(variables)), "lex").from_dict(dense)


def _from_flint(polynomial: fmpq_mpoly, variables: Sequence[int]) -> Polynomial:
    return Polynomial(
        {
            tuple([(j, int(k)) for j, k in zip(variables, powers) if k]): value
            for powers, value in polynomial.terms()
        }
    )
