"""Arithmetic on many polynomials at once over a small finite field, by table look-up.

An element is an integer below q, and a polynomial a row of coefficients, lowest first.
"""

import itertools
import math

import numpy as np

from lasserre.common import Array


def digits(numbers: Array, base: int, count: int) -> Array:
    """The first `count` digits of each number, lowest first."""
    table = np.empty((len(numbers), count), dtype=np.intp)
    for place in range(count):
        numbers, table[:, place] = np.divmod(numbers, base)
    return table


class Field:
    """The field with q elements."""

    def __init__(self, q: int) -> None:
        prime = next((d for d in range(2, math.isqrt(q) + 1) if q % d == 0), q)
        degree = round(math.log(q, prime))
        if prime**degree != q:
            raise ValueError(f"q must be a prime or a power of one, but is {q}")
        self.q = q
        elements = np.arange(q)
        if degree == 1:
            self.sums = np.add.outer(elements, elements) % q
            self.products = np.outer(elements, elements) % q
        else:
            base = Field(prime)
            places = prime ** np.arange(degree)
            vectors = digits(elements, prime, degree)
            left = np.repeat(vectors, q, axis=0)
            right = np.tile(vectors, (q, 1))
            self.sums = (base.sums[left, right] @ places).reshape(q, q)
            products = base.multiply(left, right, base.irreducible(degree))
            self.products = (products @ places).reshape(q, q)

    def evaluate(self, polynomials: Array) -> Array:
        """The value of each polynomial at every element."""
        values = np.zeros((len(polynomials), self.q), dtype=np.intp)
        for coefficient in polynomials.T[::-1]:
            values = self.sums[self.products[values, np.arange(self.q)], coefficient[:, None]]
        return values

    def multiply(self, left: Array, right: Array, rule: Array) -> Array:
        """Products modulo `x^k - rule(x)`."""
        total = np.zeros_like(left)
        for coefficient in right.T[::-1]:
            carry = self.products[total[:, -1:], rule]
            total = np.hstack([np.zeros_like(total[:, :1]), total[:, :-1]])
            total = self.sums[self.sums[total, carry], self.products[left, coefficient[:, None]]]
        return total

    def power(self, polynomials: Array, exponent: int, rule: Array) -> Array:
        """Positive powers modulo `x^k - rule(x)`."""
        result = polynomials
        for bit in bin(exponent)[3:]:
            result = self.multiply(result, result, rule)
            if bit == "1":
                result = self.multiply(result, polynomials, rule)
        return result

    def irreducible(self, k: int) -> Array:
        """The first `rule` for which `x^k - rule(x)` is irreducible.

        By Rabin's test, that is when `x^(q^k) = x` and `x^(q^j) - x` is a unit for each proper
        divisor j of k. The first condition makes the units the roots of `u^(q^k - 1) = 1`.
        """
        if k == 1:
            return np.zeros(1, dtype=np.intp)
        one, x = np.eye(k, dtype=np.intp)[:2, None]
        minus_x = x * int(np.argmax(self.sums[1] == 0))

        def is_unit(element: Array, rule: Array) -> bool:
            return np.array_equal(self.power(element, self.q**k - 1, rule), one)

        return next(
            rule
            for rule in (digits(np.array([i]), self.q, k)[0] for i in itertools.count(1))
            if np.array_equal(self.power(x, self.q**k, rule), x)
            and all(
                is_unit(self.sums[self.power(x, self.q**j, rule), minus_x], rule)
                for j in range(1, k)
                if k % j == 0
            )
        )
