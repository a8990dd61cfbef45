"""Proofs of unboundedness: a rational curve that is feasible for all large t, checked exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_poly

from ..algebra.polynomial import Polynomial, Terms
from ..algebra.rationals import ZERO
from ..common import Array

# A numerator and a denominator in t.
Quotient = tuple[fmpq_poly, fmpq_poly]
UNIT = fmpq_poly([1])


@dataclass(frozen=True, eq=False)
class Curve:
    coordinates: tuple[Quotient, ...]

    def __call__(self, p: Terms) -> Quotient:
        """A polynomial in monomials, along the curve."""
        curve = self.coordinates
        tops: dict[int, int] = {}
        for word in p.terms:
            for j, power in word:
                if curve[j][1] != UNIT:
                    tops[j] = max(tops.get(j, 0), power)
        numerator = fmpq_poly()
        for word, value in p.terms.items():
            term = value * UNIT
            for j, power in word:
                term *= curve[j][0] ** power
            for j, top in tops.items():
                term *= curve[j][1] ** (top - dict(word).get(j, 0))
            numerator += term
        return numerator, math.prod((curve[j][1] ** top for j, top in tops.items()), start=UNIT)

    def mapped(self, images: dict[int, Polynomial]) -> Curve:
        """The curve after replacing some coordinates by polynomials of all of them."""
        moved = (self(images[j]) if j in images else q for j, q in enumerate(self.coordinates))
        return Curve(tuple((n / n.gcd(d), d / n.gcd(d)) for n, d in moved))

    def stays_in(self, inequalities: Sequence[Terms], equalities: Sequence[Terms]) -> bool:
        """Whether it satisfies the constraints for all large t."""
        inside = all(_sign(self(g)) >= 0 for g in inequalities)
        return inside and all(_sign(self(h)) == 0 for h in equalities)

    def sinks(self, numerator: Terms, denominator: Terms | None = None) -> bool:
        """Whether a polynomial, or a quotient of two, goes to minus infinity along it."""
        a, b = self(numerator)
        c, d = (UNIT, UNIT) if denominator is None else self(denominator)
        return c != 0 and (a * d).degree() > (b * c).degree() and _sign((a * d, b * c)) < 0

    def points_below_zero(self, p: Polynomial) -> Array:
        """Rational points, farther and farther along it, at which p is negative."""
        numerator, denominator = self(p)
        times = [t for t in (fmpq(4) ** k for k in range(40)) if numerator(t) * denominator(t) < 0]
        times = [t for t in times if all(d(t) for _, d in self.coordinates)]
        points = [[n(t) / d(t) for n, d in self.coordinates] for t in times]
        return np.array(points, dtype=object).reshape(-1, len(self.coordinates))


def leading_coefficient(p: fmpq_poly) -> fmpq:
    return (p.coeffs() or [ZERO])[-1]


def _sign(quotient: Quotient) -> int:
    """The sign for all large t."""
    leading = leading_coefficient(quotient[0]) * leading_coefficient(quotient[1])
    return (leading > 0) - (leading < 0)
