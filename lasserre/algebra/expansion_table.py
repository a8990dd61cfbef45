"""Many polynomials in a few variables, expanded together in scaled coordinates.

The rows of a moment problem are hundreds of polynomials of high degree. Their exact coefficients
are long, and as Python integers in arrays they cost a fraction of what FLINT's fractions do.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from flint import fmpq

from ..common import Array
from .basis import Basis, renamed
from .families import Expansion, Family
from .polynomial import Polynomial, Word, degree_of
from .rationals import over_one_denominator, to_floats
from .scaling import Scaling

# Each variable costs a pass over all the terms, so polynomials in more are expanded one by one.
MOST_VARIABLES = 8
# So are those whose expansions have fewer terms than about this in all.
LEAST_WORK = 400


@dataclass(frozen=True, eq=False)
class ExpansionTable:
    """A sparse matrix by rows, whose columns stand for `words`. Each row has one denominator."""

    family: Family
    words: Sequence[Word]
    starts: Array
    columns: Array
    numerators: Array
    denominators: Array

    @classmethod
    def of(cls, expansions: Sequence[Expansion], family: Family) -> ExpansionTable:
        return cls(family, *_by_rows(expansions))

    @classmethod
    def of_dense(
        cls, family: Family, words: Sequence[Word], numerators: Array, denominators: Array
    ) -> ExpansionTable:
        rows, columns = numerators.nonzero()
        used, places = np.unique(columns, return_inverse=True)
        starts = np.searchsorted(rows, np.arange(len(numerators) + 1))
        own = [words[k] for k in used.tolist()]
        return cls(family, own, starts, places, numerators[rows, columns], denominators)

    def __len__(self) -> int:
        return len(self.denominators)

    def __iter__(self) -> Iterator[Expansion]:
        words = [self.words[k] for k in self.columns.tolist()]
        values = list(map(fmpq, self.numerators, self._denominator_of_each))
        for start, stop in pairwise(self.starts.tolist()):
            yield Expansion(dict(zip(words[start:stop], values[start:stop])), self.family)

    @property
    def degree(self) -> int:
        return max(map(degree_of, self.words), default=0)

    @property
    def _denominator_of_each(self) -> Array:
        return np.repeat(self.denominators, np.diff(self.starts))

    @cached_property
    def floats(self) -> Array:
        """Each entry, correctly rounded."""
        try:
            return (self.numerators / self._denominator_of_each).astype(float)
        except OverflowError:
            return to_floats(np.array(list(map(fmpq, self.numerators, self._denominator_of_each))))


def expanded(
    polynomials: Sequence[Polynomial], scaling: Scaling, family: Family
) -> ExpansionTable | list[Expansion]:
    """Polynomials of x, written in u. They come as a table where that is faster."""
    work = sum(len(p.terms) * p.degree for p in polynomials)
    variables = sorted(
        {j for word in set().union(*(p.terms for p in polynomials)) for j, _ in word}
    )
    base = 1 + max((p.degree for p in polynomials), default=0)
    has_keys = (
        len(variables) <= MOST_VARIABLES and len(polynomials) * base ** len(variables) < 2**62
    )
    if work < LEAST_WORK or not has_keys:
        return [scaling.expand(p, family) for p in polynomials]
    return _together(polynomials, variables, base, scaling, family)


def _by_rows(
    polynomials: Sequence[Polynomial] | Sequence[Expansion],
) -> tuple[list[Word], Array, Array, Array, Array]:
    """The fields of a table after its family."""
    numbers: dict[Word, int] = {}
    columns = [numbers.setdefault(word, len(numbers)) for p in polynomials for word in p.terms]
    rows = [over_one_denominator(p.terms.values()) for p in polynomials]
    return (
        list(numbers),
        np.cumsum([0, *(len(p.terms) for p in polynomials)]),
        np.array(columns, dtype=int),
        np.array([value for row, _ in rows for value in row], dtype=object),
        np.array([denominator for _, denominator in rows], dtype=object),
    )


def _together(
    polynomials: Sequence[Polynomial],
    variables: list[int],
    base: int,
    scaling: Scaling,
    family: Family,
) -> ExpansionTable:
    """One variable after another is replaced in all the terms, and equal terms are then added.

    A term's key has its powers as digits in `base`, and then the number of its polynomial.
    """
    words, starts, columns, values, denominators = _by_rows(polynomials)
    owners = np.repeat(np.arange(len(polynomials)), np.diff(starts))
    strides = {j: base**k for k, j in enumerate(variables)}
    size = base ** len(variables)
    keys = np.array([sum([strides[j] * k for j, k in word]) for word in words])[columns]
    keys += owners * size

    # The expansion of x^k times unit^k is whole. The 2 is for the halves of Chebyshev's recurrence.
    numbers = [part[j] for part in (scaling.centre, scaling.scale) for j in variables]
    unit = 2 * math.lcm(*(int(number.q) for number in numbers))
    units = unit ** np.arange(base).astype(object)
    degrees = np.array([p.degree for p in polynomials])
    values = values * units[degrees[owners] - np.array(list(map(degree_of, words)))[columns]]

    for j, stride in strides.items():
        powers = keys // stride % base
        rows = [scaling.power(j, k, family) for k in range(powers.max(initial=0) + 1)]
        new_powers = np.array([k for row in rows for k, _ in row], dtype=int)
        factors = [int((c * whole).p) for row, whole in zip(rows, units) for _, c in row]
        terms, entries = spread(np.cumsum([0, *map(len, rows)]), powers)
        keys, values = added_by_key(
            (keys - powers * stride)[terms] + new_powers[entries] * stride,
            values[terms] * np.array(factors, dtype=object)[entries],
        )

    distinct, columns = np.unique(keys % size, return_inverse=True)
    basis = Basis(family, distinct[:, None] // np.array(list(strides.values())) % base)
    starts = np.searchsorted(keys // size, np.arange(len(polynomials) + 1))
    new_words = renamed(basis.words, variables)
    return ExpansionTable(family, new_words, starts, columns, values, denominators * units[degrees])


def spread(starts: Array, rows: Array) -> tuple[Array, Array]:
    """For the entries of some rows of a sparse matrix: their places in `rows`, and their own."""
    lengths = starts[rows + 1] - starts[rows]
    owners = np.repeat(np.arange(len(rows)), lengths)
    return owners, np.arange(len(owners)) + (starts[rows + 1] - np.cumsum(lengths))[owners]


def added_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the sum of the values of each. Zero sums are left out."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = np.add.reduceat(values[order], firsts)
    (kept,) = sums.nonzero()
    return keys[firsts[kept]], sums[kept]
