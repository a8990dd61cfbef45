"""Complex coefficients. The imaginary unit is one more variable, whose square is replaced by -1."""

from __future__ import annotations

from flint import fmpq

from ...algebra.polynomial import Polynomial, Word
from ...algebra.rationals import ZERO

UNIT = -1
IMAGINARY_UNIT = Polynomial.variable(UNIT)
# An imaginary part below this share of the real part comes from the rounding of float data.
NEGLIGIBLE = fmpq(1, 10**12)


def real_and_imaginary(p: Polynomial) -> tuple[Polynomial, Polynomial]:
    parts: tuple[dict[Word, fmpq], dict[Word, fmpq]] = {}, {}
    for word, value in p.terms.items():
        power = word[0][1] if word and word[0][0] == UNIT else 0
        rest = word[1:] if power else word
        part = parts[power % 2]
        part[rest] = part.get(rest, ZERO) + (-value if power % 4 > 1 else value)
    return Polynomial(parts[0]), Polynomial(parts[1])


def conjugate(p: Polynomial) -> Polynomial:
    return p.composed({UNIT: -IMAGINARY_UNIT})


def reduced(p: Polynomial) -> Polynomial:
    """The same polynomial with no power of the imaginary unit."""
    if UNIT not in p.variables:
        return p
    real, imaginary = real_and_imaginary(p)
    return real + imaginary * IMAGINARY_UNIT
