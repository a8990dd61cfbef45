"""The change of units x = centre + scale * u, done in exact arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from flint import fmpq

from ..common import Array
from .exact import HALF, ONE, ZERO, Monomial, Polynomial, to_float

Expansion = list[tuple[int, fmpq]]


@dataclass(frozen=True)
class Frame:
    """Coordinates u in which the domain, or the part of it that matters, has size about 1."""

    centre: tuple[fmpq, ...]
    scale: tuple[fmpq, ...]

    @classmethod
    def identity(cls, dim: int) -> Frame:
        return cls((ZERO,) * dim, (ONE,) * dim)

    @cached_property
    def floats(self) -> tuple[Array, Array]:
        centre, scale = (
            np.array([to_float(v) for v in part]) for part in (self.centre, self.scale)
        )
        return centre, scale

    def to_unit(self, points: Array) -> Array:
        return (points - self.floats[0]) / self.floats[1]

    def from_unit(self, points: Array) -> Array:
        return self.floats[0] + self.floats[1] * points

    def pull(
        self, polynomial: Polynomial, chebyshev: bool, source: Frame | None = None
    ) -> Polynomial:
        """A polynomial in the user's variables (or in those of `source`), written in u."""
        if source == self and polynomial.chebyshev == chebyshev:
            return polynomial
        terms = self.pull_terms(polynomial.terms, polynomial.chebyshev, chebyshev, source)
        return Polynomial(terms, chebyshev)

    def pull_terms(
        self,
        terms: Mapping[Monomial, Any],
        from_chebyshev: bool,
        to_chebyshev: bool,
        source: Frame | None,
        number: Callable[[fmpq], Any] | None = None,
    ) -> dict[Monomial, Any]:
        """`pull` for coefficients of any kind; `number` makes one of their scalars."""
        tables: dict[tuple[int, int], Expansion] = {}

        def table(pair: tuple[int, int]) -> Expansion:
            if pair not in tables:
                j, power = pair
                shift, stretch = self.centre[j], self.scale[j]
                if source is not None:
                    shift = (shift - source.centre[j]) / source.scale[j]
                    stretch = stretch / source.scale[j]
                key = (int(shift.p), int(shift.q), int(stretch.p), int(stretch.q))
                row = _expansion(key, power, from_chebyshev, to_chebyshev)
                tables[pair] = [(k, number(c) if number else c) for k, c in enumerate(row) if c]
            return tables[pair]

        return _substitute(terms, table)

    def push(self, polynomial: Polynomial) -> Polynomial:
        """A polynomial in u, written in the user's monomials."""
        return self._user.pull(polynomial, False, source=self)

    @cached_property
    def _user(self) -> Frame:
        return Frame.identity(len(self.centre))


def _substitute(
    terms: Mapping[Monomial, Any], table: Callable[[tuple[int, int]], Expansion]
) -> dict[Monomial, Any]:
    """Horner's scheme over the variables: terms that start alike are expanded together."""
    result: dict[Monomial, Any] = {}
    tails: dict[tuple[int, int], dict[Monomial, Any]] = {}
    for monomial, value in terms.items():
        if monomial:
            tails.setdefault(monomial[0], {})[monomial[1:]] = value
        else:
            result[()] = value
    for pair, tail in tails.items():
        rest = tail if len(tail) == 1 and () in tail else _substitute(tail, table)
        for power, factor in table(pair):
            head = ((pair[0], power),) if power else ()
            for monomial, value in rest.items():
                key = head + monomial
                result[key] = result[key] + factor * value if key in result else factor * value
    return result


@lru_cache(maxsize=4096)
def _expansion(
    line: tuple[int, int, int, int], power: int, from_chebyshev: bool, to_chebyshev: bool
) -> tuple[fmpq, ...]:
    """The coefficients in u of a basis function of a + b u; `line` holds a and b as fractions."""
    if power == 0:
        return (ONE,)
    shift, stretch = fmpq(*line[:2]), fmpq(*line[2:])
    row = [ZERO] * (power + 1)
    for k, value in enumerate(_expansion(line, power - 1, from_chebyshev, to_chebyshev)):
        if value:
            row[k] += shift * value
            if to_chebyshev and k:
                half = stretch * value * HALF
                row[k - 1] += half
                row[k + 1] += half
            else:
                row[k + 1] += stretch * value
    if from_chebyshev and power > 1:
        row = [2 * value for value in row]
        for k, value in enumerate(_expansion(line, power - 2, from_chebyshev, to_chebyshev)):
            row[k] -= value
    return tuple(row)
