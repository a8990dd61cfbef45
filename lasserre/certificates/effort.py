"""The time that checking a proof may take.

A short proof can ask for a vast amount of arithmetic, such as a product of a hundred sums, and a
call into FLINT cannot be interrupted. So each operation is estimated from the sizes of its inputs,
and is not started unless it would end in time. No verdict depends on an estimate.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from flint import fmpq, fmpz

from ..algebra.definite import is_clearly_definite
from ..algebra.polynomial import Polynomial
from ..budget import Budget, TooLarge
from ..common import Array
from ..sets.box import Box, Interval
from ..sets.intervals import ISOLATION_BITS
from ..sets.propagation import ELLIPSOID_DIM

Item = TypeVar("Item")
# One operation on short fractions takes this many seconds from Python.
PYTHON_SECONDS = 2e-6
# One operation on machine words takes this many within FLINT.
WORD_SECONDS = 1e-9
WORD_BITS = 64
# Counts are cut off at the exponential of this number, so that they stay floats.
LARGEST_LOGARITHM = 200


class CheckingEffort:
    """Raises `TooLarge` before work that would end after `time_limit` seconds from now."""

    def __init__(self, time_limit: float | None = None) -> None:
        self._time_limit = time_limit
        self._budget = Budget.of(time_limit)
        self._is_limited = time_limit is not None

    def reserve(self, seconds: float = 0.0, work: str = "") -> None:
        if self._budget.has_time_for(seconds):
            return
        estimate = f": {work} would take about {seconds:.1g} s" if seconds > 1 else ""
        raise TooLarge(
            f"the proof cannot be checked within {self._time_limit:.3g} s{estimate}. If you trust "
            "its source, give a higher time limit."
        )

    def paced(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, with a look at the clock before each."""
        for item in items:
            self.reserve()
            yield item

    def product(self, factors: Iterable[Polynomial]) -> Polynomial:
        result = None
        for factor in factors:
            if result is not None and self._is_limited:
                bits = self._bits(result.terms.values()) + self._bits(factor.terms.values())
                pairs = len(result.terms) * len(factor.terms)
                self.reserve(pairs * _operation(bits), "a product of polynomials")
            result = factor if result is None else result * factor
        return Polynomial.constant(1) if result is None else result

    def composed(self, p: Polynomial, images: Mapping[int, Polynomial]) -> Polynomial:
        if self._is_limited:
            self._before_composing(p, images)
        return p.composed(images)

    def _before_composing(self, p: Polynomial, images: Mapping[int, Polynomial]) -> None:
        used = {j: images[j] for j in p.variables if j in images}
        image_bits = self._bits(c for q in self.paced(used.values()) for c in q.terms.values())
        operation = _operation(self._bits(p.terms.values()) + p.degree * image_bits)
        pairs = 0.0
        for word in self.paced(p.terms):
            powers = [(used[j], k) for j, k in word if j in used]
            choices = _exp(sum(k * math.log(len(q.terms) or 1) for q, k in powers))
            width = len({j for q, _ in powers for j in q.variables})
            dense = _monomials(width, sum(k * q.degree for q, k in powers))
            pairs += min(choices, dense**2) + sum(k for _, k in powers)
        self.reserve(pairs * operation, "a substitution")

    def before_intervals(self, p: Polynomial, ranges: Sequence[Interval]) -> None:
        """Before p is bounded on the ranges, or is used to narrow them."""
        if not self._is_limited:
            return
        ends = self._bits(end for j in p.variables for end in ranges[j] if end is not None)
        own = self._bits(p.terms.values())
        degrees = _degrees(p)
        has_mixed = any(len(word) > 1 for word in p.terms)
        bits = own + p.degree * ends
        # Each variable of a term is narrowed by the product of the ranges of all the others.
        seconds = 8 * sum(len(word) ** 2 for word in p.terms) * _operation(bits)
        for degree in degrees:
            if degree > 2:
                # A few Taylor shifts isolate each root, and more of them a cluster.
                shifts = 4 * degree + ISOLATION_BITS
                length = degree * ((bits if len(degrees) > 1 else own) + ISOLATION_BITS)
                seconds += shifts * degree * (degree * length / WORD_BITS * WORD_SECONDS)
                seconds += shifts * _operation(length)
        if has_mixed and p.degree == 2 and len(degrees) <= ELLIPSOID_DIM:
            # An ellipsoid's matrix is inverted.
            seconds += len(degrees) ** 2 * _operation(len(degrees) * own)
        self.reserve(seconds, "interval arithmetic")

    def before_definiteness(self, gram: Array) -> None:
        if not self._is_limited:
            return
        side = len(gram)
        bits = self._bits(gram.flat)
        self.reserve(_matrix_product(side, side, bits), "the test of a Gram matrix")
        # The characteristic polynomial is found modulo many primes, if the quick test fails.
        primes = side * (bits + side.bit_length()) / WORD_BITS
        seconds = primes * side**2 * (side + bits / WORD_BITS) * 2 * WORD_SECONDS
        if not self._budget.has_time_for(seconds) and not is_clearly_definite(gram):
            self.reserve(seconds, "the test of a singular Gram matrix")

    def before_squaring(self, basis: Sequence[Polynomial], gram: Array) -> None:
        """Before basis' gram basis is expanded."""
        if not self._is_limited:
            return
        words = {word for b in self.paced(basis) for word in b.terms}
        bits = self._bits(gram.flat)
        bits += 2 * self._bits(c for b in self.paced(basis) for c in b.terms.values())
        seconds = _matrix_product(max(len(words), len(basis)), len(basis), bits)
        seconds += len(words) * sum(map(len, words)) * PYTHON_SECONDS / 4
        self.reserve(seconds, "the expansion of a sum of squares")

    def before_expanding(self, p: Polynomial, box: Box) -> None:
        """Before p is written in the Chebyshev polynomials of a box."""
        if not self._is_limited:
            return
        scaling = box.scaling
        units = self._bits(x for j in p.variables for x in (scaling.centre[j], scaling.scale[j]))
        bits = self._bits(p.terms.values()) + p.degree * (units + 1)
        divisors = sum(_exp(sum(math.log(k + 1) for _, k in word)) for word in p.terms)
        width = len(p.variables)
        # Horner's rule shares the work of the terms of a dense polynomial.
        operations = min(divisors, width * (p.degree + 1) * _monomials(width, p.degree))
        tables = 3 * sum(degree**2 for degree in _degrees(p))
        self.reserve((operations + tables) * _operation(bits), "the expansion of a remainder")

    def _bits(self, numbers: Iterable[fmpq]) -> int:
        """About the length of any sum of the numbers, which has their common denominator."""
        denominator = fmpz(1)
        longest = 0
        for number in self.paced(numbers):
            denominator = denominator.lcm(number.q)
            longest = max(longest, number.p.bit_length() - number.q.bit_length())
        return longest + denominator.bit_length()


def _degrees(p: Polynomial) -> list[int]:
    """The degree in each variable that occurs."""
    degrees: dict[int, int] = {}
    for word in p.terms:
        for j, power in word:
            degrees[j] = max(degrees.get(j, 0), power)
    return list(degrees.values())


def _operation(bits: float) -> float:
    """The seconds to multiply and add fractions of this length, and to cancel the result."""
    return PYTHON_SECONDS * (1 + (bits / 1000) ** 1.5)


def _matrix_product(side: int, inner: int, bits: int) -> float:
    """The seconds to form a square matrix of fractions as a product, and to read it."""
    return side**2 * (2 * _operation(bits) + inner * (1 + bits / WORD_BITS) * 4 * WORD_SECONDS)


def _monomials(variables: int, degree: int) -> float:
    logarithm = math.lgamma(variables + degree + 1)
    return _exp(logarithm - math.lgamma(variables + 1) - math.lgamma(degree + 1))


def _exp(logarithm: float) -> float:
    return math.exp(min(logarithm, LARGEST_LOGARITHM))


UNLIMITED = CheckingEffort()
