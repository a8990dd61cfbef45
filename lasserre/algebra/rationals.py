"""Between floats and rational numbers."""

import math
from collections.abc import Collection
from fractions import Fraction
from functools import lru_cache

import numpy as np
from flint import fmpq

from ..common import Array

Point = tuple[fmpq, ...]

ZERO = fmpq(0)
ONE = fmpq(1)
HALF = fmpq(1, 2)
TWO = fmpq(2)
EPSILON = float(np.finfo(float).eps)
# A float with at most this many digits was typed as a decimal, and means that decimal.
TYPED_DIGITS = 12


def rational(number: float) -> fmpq:
    """The exact binary value of a float."""
    return fmpq(*float(number).as_integer_ratio())


def rationals(numbers: Array) -> Array:
    """The exact values of an array of floats. An array of rationals is left as it is."""
    if numbers.dtype == object:
        return numbers
    exact = [fmpq(*number.as_integer_ratio()) for number in numbers.astype(float).ravel().tolist()]
    return np.array(exact, dtype=object).reshape(numbers.shape)


@lru_cache(maxsize=4096)
def read_float(number: float) -> fmpq:
    """What a user's float means: a short decimal if it prints as one, and else its binary value."""
    if abs(number) < 2**53 and number == int(number):
        return fmpq(int(number))
    typed = f"{number:.{TYPED_DIGITS}g}"
    if float(typed) == number:
        return fmpq(*Fraction(typed).as_integer_ratio())
    return rational(number)


def to_float(number: fmpq) -> float:
    """The nearest float, or an infinity."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def to_floats(numbers: Array) -> Array:
    return np.array([to_float(number) for number in numbers.flat]).reshape(numbers.shape)


def over_one_denominator(numbers: Collection[fmpq]) -> tuple[list[int], int]:
    """Their numerators, and their least common denominator."""
    denominators = [int(number.q) for number in numbers]
    common = math.lcm(*denominators)
    return [int(number.p) * (common // own) for number, own in zip(numbers, denominators)], common


def round_down(number: fmpq) -> float:
    """The largest float that is at most the number."""
    near = to_float(number)
    if near == -math.inf or (near < math.inf and rational(near) <= number):
        return near
    return math.nextafter(near, -math.inf)


def binary_size(number: fmpq) -> int:
    """The logarithm to base 2 of the size of a nonzero number, to within 1."""
    return number.p.bit_length() - number.q.bit_length()


def nearest_multiple(number: fmpq, step: fmpq) -> fmpq:
    return (number / step + HALF).floor() * step


def simplest_within(number: fmpq, radius: fmpq) -> fmpq:
    """The fraction of least denominator within `radius` of a number, by continued fractions."""
    low = number - radius
    high = number + radius
    if low <= 0 <= high:
        return ZERO
    if high < 0:
        return -simplest_within(-number, radius)
    if low.ceil() <= high:
        return fmpq((number + HALF).floor())
    # The ends are a / b and c / d. The fraction is (p t + r) / (q t + s) for a t between them.
    a, b, c, d = int(low.p), int(low.q), int(high.p), int(high.q)
    p, q, r, s = 1, 0, 0, 1
    while (ceiling := -(-a // b)) * d > c:
        whole = ceiling - 1
        a, b, c, d = d, c - whole * d, b, a - whole * b
        p, q, r, s = p * whole + r, q * whole + s, p, q
    return fmpq(p * ceiling + r, q * ceiling + s)
