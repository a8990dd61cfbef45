"""A set with short rational coefficients that holds one with irrational coefficients."""

from __future__ import annotations

from flint import fmpq

from ..algebra.parsing import IRRATIONAL_DIGITS
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, ZERO, simplest_within
from .basic import IRRATIONAL_SLACK, BasicSet
from .box import Box

# Each irrational coefficient moves by at most this share of itself.
WIDENING = fmpq(1, 10**12)


def outer_set(basic_set: BasicSet) -> BasicSet:
    """What is nonnegative on the result is so on the set. It is larger by about `WIDENING`."""
    if not basic_set.rounded:
        return basic_set
    exact = tuple(h for h in basic_set.h if not _long_words(h))
    sides = [side for h in basic_set.h if _long_words(h) for side in (h, -h)]
    widened = (_widened(g, basic_set.box) for g in (*basic_set.g, *sides))
    return BasicSet(basic_set.variables, tuple(g for g in widened if g is not None), exact)


def _long_words(p: Polynomial) -> list[Word]:
    """Those whose coefficients have so many digits that they may be rounded."""
    return [word for word, c in p.terms.items() if c.height_bits() > 2 * IRRATIONAL_DIGITS]


def _widened(g: Polynomial, box: Box) -> Polynomial | None:
    """A polynomial that is at least the true g in the box. None if nothing bounds the rounding."""
    terms = dict(g.terms)
    for word in _long_words(g):
        radius = WIDENING * abs(g.terms[word]) + IRRATIONAL_SLACK * g.height
        if all(power % 2 == 0 for _, power in word):
            terms[word] += simplest_within(g.terms[word] + 2 * radius, radius) - g.terms[word]
            continue
        reach = ONE
        for j, power in word:
            low, high = box[j]
            if low is None or high is None:
                return None
            reach *= max(abs(low), abs(high)) ** power
        terms[word] = simplest_within(g.terms[word], radius)
        terms[()] = terms.get((), ZERO) + simplest_within(3 * radius * reach, radius * reach)
    return Polynomial(terms)
