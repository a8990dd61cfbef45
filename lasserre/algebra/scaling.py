"""The change of units x = centre + scale * u, in exact arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import TypeVar

import numpy as np
from flint import fmpq

from ..common import Array
from .families import MONOMIALS, Expansion, Family
from .polynomial import Polynomial, Word
from .rationals import ONE, TWO, ZERO, binary_size, nearest_multiple, rationals, to_float, to_floats

Coefficient = TypeVar("Coefficient", fmpq, Array)
Row = tuple[tuple[int, fmpq], ...]


@dataclass(frozen=True)
class Scaling:
    """Coordinates u in which the part of the domain that matters has a size of about 1.

    A variable with scale 0 is fixed at its centre, and drops out of every expansion.
    """

    centre: tuple[fmpq, ...]
    scale: tuple[fmpq, ...]

    @classmethod
    def about(cls, point: Array, units: Array, bits: int) -> Scaling:
        """Powers of two near some units, and a point rounded to that many bits below them."""
        scale = tuple(TWO ** binary_size(unit) if unit else ZERO for unit in rationals(units))
        pairs = zip(rationals(point), scale)
        return cls(tuple(nearest_multiple(x, s / 2**bits) if s else x for x, s in pairs), scale)

    @cached_property
    def floats(self) -> tuple[Array, Array]:
        """The centre and the scale."""
        return to_floats(self._arrays[0]), to_floats(self._arrays[1])

    @cached_property
    def _arrays(self) -> tuple[Array, Array]:
        return np.array(self.centre, dtype=object), np.array(self.scale, dtype=object)

    @cached_property
    def _expanded(self) -> dict[Family, dict[tuple[int, int], tuple]]:
        """The powers of single variables that `expand` has met."""
        return defaultdict(dict)

    @cached_property
    def _moved(self) -> set[int]:
        """The variables for which u is not x."""
        return {j for j, (c, s) in enumerate(zip(self.centre, self.scale)) if c or s != 1}

    def to_unit(self, points: Array) -> Array:
        """The coordinates u of points, which may be floats or rationals."""
        if points.dtype == object:
            centre, scale = self._arrays
            inverse = np.array([1 / s if s else ZERO for s in scale], dtype=object)
            return to_floats((points - centre) * inverse)
        centre, scale = self.floats
        return (points - centre) / np.where(scale > 0, scale, np.inf)

    def from_unit(self, points: Array) -> Array:
        centre, scale = self.floats
        return centre + scale * points

    def exactly_from_unit(self, points: Array) -> Array:
        """`from_unit` in rationals, which keeps the digits that a far centre would round away."""
        centre, scale = self._arrays
        return centre + scale * rationals(points)

    def expand(self, polynomial: Polynomial, family: Family = MONOMIALS) -> Expansion:
        """A polynomial of x, written in u."""
        if family == MONOMIALS and self._moved.isdisjoint(polynomial.variables):
            return Expansion(polynomial.terms, family)

        row = partial(self.power, family=family)
        return Expansion(_substituted(polynomial.terms, row, self._expanded[family]), family)

    def power(self, variable: int, power: int, family: Family) -> Row:
        """A power of one x, as (degree, coefficient) pairs in its u."""
        return _row(self.centre[variable], self.scale[variable], power, MONOMIALS, family)

    def restore(self, expansion: Expansion) -> Polynomial:
        """A polynomial of u, written in x."""

        def row(j: int, power: int) -> Row:
            stretch = 1 / self.scale[j]
            return _row(-self.centre[j] * stretch, stretch, power, expansion.family, MONOMIALS)

        return Polynomial(_substituted(expansion.terms, row))

    def convert(
        self, terms: Mapping[Word, Array], source: Scaling, source_family: Family, family: Family
    ) -> dict[Word, Array]:
        """Words of the coordinates of `source`, with arrays of floats as coefficients, in u."""

        def row(j: int, power: int) -> tuple[tuple[int, float], ...]:
            shift = (self.centre[j] - source.centre[j]) / source.scale[j]
            exact = _row(shift, self.scale[j] / source.scale[j], power, source_family, family)
            return tuple((k, to_float(value)) for k, value in exact)

        return _substituted(terms, row)


def _substituted(
    terms: Mapping[Word, Coefficient],
    row: Callable,
    known: dict[tuple[int, int], tuple] | None = None,
) -> dict[Word, Coefficient]:
    """Each pair (j, k) replaced by the sum of c times (j, i), over the (i, c) in `row(j, k)`.

    Terms that start with the same pair are done together, as in Horner's scheme.
    """
    rows = {} if known is None else known
    result: dict[Word, Coefficient] = {}
    tails: dict[tuple[int, int], dict[Word, Coefficient]] = {}
    for word, value in terms.items():
        if word:
            tails.setdefault(word[0], {})[word[1:]] = value
        else:
            result[()] = value
    for pair, tail in tails.items():
        rest = tail if len(tail) == 1 and () in tail else _substituted(tail, row, rows)
        if pair not in rows:
            rows[pair] = tuple([(((pair[0], k),) if k else (), c) for k, c in row(*pair)])
        for head, factor in rows[pair]:
            for word, value in rest.items():
                key = head + word
                earlier = result.get(key)
                result[key] = factor * value if earlier is None else earlier + factor * value
    return result


def _row(shift: fmpq, stretch: fmpq, power: int, source: Family, target: Family) -> Row:
    """p_power(shift + stretch u) of the source family, in the target family."""
    if power == 1:
        return tuple((k, value) for k, value in ((0, shift), (1, stretch)) if value)
    # Integers hash much faster than FLINT's fractions.
    line = (int(shift.p), int(shift.q), int(stretch.p), int(stretch.q))
    rows = _rows(line, source, target)
    while len(rows) <= power:
        degree = len(rows) - 1
        row = [ZERO] * (degree + 2)
        for k, value in rows[degree]:
            row[k] += shift * value
            for higher, share in target.times_variable(k):
                row[higher] += stretch * share * value
        # The source's own recurrence gives its next member from t times the last.
        *lower_terms, (_, leading) = source.times_variable(degree)
        for lower, share in lower_terms:
            for k, value in rows[lower]:
                row[k] -= share * value
        rows[degree + 1] = tuple((k, value / leading) for k, value in enumerate(row) if value)
    return rows[power]


@lru_cache(maxsize=1024)
def _rows(line: tuple[int, int, int, int], source: Family, target: Family) -> dict[int, Row]:
    """The rows that `_row` has computed so far for one line, by power."""
    return {0: ((0, ONE),)}
