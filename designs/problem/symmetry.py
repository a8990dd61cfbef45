"""Factors that a domain and a sensitivity treat alike, and the part of the domain that suffices.

Where factors can be swapped, the maximum lies among the points whose coordinates are in descending
order. That matters far more than the factor k! suggests. A relaxation on a cut cube cannot tell
that no corner lies on the cut, as in a knapsack problem. In the ordered part the corners are the
few vertices of a simplex, and the least order sees them all.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

from ..spaces.basis import Term
from ..spaces.slices import rational

PROBES = 24  # Points at which a function is compared with its mirror image.


class Swap(NamedTuple):
    """The map that exchanges u_i and sign * u_j. With i = j, it multiplies u_i by the sign."""

    i: int
    j: int
    sign: int

    def __call__(self, points: Array) -> Array:
        swapped = points.copy()
        swapped[:, [self.i, self.j]] = self.sign * points[:, [self.j, self.i]]
        return swapped

    def on_terms(self, terms: Mapping[Term, fmpq]) -> dict[Term, fmpq]:
        """For monomials or Chebyshev products, both of which have the parity of their degree."""
        images = {self.i: self.j, self.j: self.i}
        result = {}
        for term, value in terms.items():
            degree = sum(power for j, power in term if j in images)
            result[tuple(sorted((images.get(j, j), k) for j, k in term))] = (
                value * self.sign**degree
            )
        return result


class AlikeFactors(NamedTuple):
    """The unit coordinates `columns`, times `signs`, can be permuted, and perhaps negated."""

    columns: list[int]
    signs: list[int]
    may_flip: bool

    def cosets(self) -> Iterator[list[Swap]]:
        """Averaging over each list and the identity in turn averages over the group."""
        for last, (j, sign) in enumerate(zip(self.columns, self.signs)):
            if self.may_flip:
                yield [Swap(j, j, -1)]
            if last:
                yield [Swap(i, j, sign * own) for i, own in zip(self.columns[:last], self.signs)]


def alike_factors(region: ls.CompactDomain, keeps: Callable[[Swap], bool]) -> list[AlikeFactors]:
    """The classes of factors whose swaps map the region exactly onto itself, and pass `keeps`."""
    if len(region.pieces) > 1:
        return []
    shape = region.pieces[0]

    def constraints(swap: Swap) -> set[frozenset[tuple[Term, fmpq]]]:
        """The inequalities up to a positive factor. An equality is two of them."""
        signed = [(p, 1) for p in shape.inequalities + shape.equalities]
        found = set()
        for p, sign in signed + [(h, -1) for h in shape.equalities]:
            size = sign * max(map(abs, p.terms.values()), default=1)
            found.add(frozenset((t, value / size) for t, value in swap.on_terms(p.terms).items()))
        return found

    own = constraints(Swap(0, 0, 1))

    def is_symmetry(swap: Swap) -> bool:
        return keeps(swap) and constraints(swap) == own

    classes: list[AlikeFactors] = []
    for j in np.flatnonzero(region.upper > region.lower).tolist():
        options = ((own, sign) for own in classes for sign in (1, -1))
        match = next((o for o in options if is_symmetry(Swap(o[0].columns[0], j, o[1]))), None)
        if match is None:
            classes.append(AlikeFactors([j], [1], is_symmetry(Swap(j, j, -1))))
        else:
            match[0].columns.append(j)
            match[0].signs.append(match[1])
    return [own for own in classes if len(own.columns) > 1 or own.may_flip]


def nearly_keeps(
    function: Callable[[Array], Array], dim: int, tol: float
) -> Callable[[Swap], bool]:
    """A test of whether a swap changes a function by less than `tol`, at a few points."""
    points = np.random.default_rng(0).uniform(-1, 1, (PROBES, dim))
    values = function(points)
    return lambda swap: bool(np.abs(function(swap(points)) - values).max() <= tol)


def asymmetry(terms: Mapping[Term, float], classes: list[AlikeFactors]) -> float:
    """The most by which any map of the group changes a Chebyshev series on the unit box."""
    place = {
        j: (n, sign) for n, own in enumerate(classes) for j, sign in zip(own.columns, own.signs)
    }
    orbits: dict[tuple[tuple[int, int], ...], list[float]] = {}
    for term, value in terms.items():
        # The factors of class n are told apart from the others by the key -1 - n.
        key = tuple(sorted((-1 - place[j][0] if j in place else j, k) for j, k in term))
        sign = math.prod(place[j][1] ** k for j, k in term if j in place)
        orbits.setdefault(key, []).append(sign * value)
    total = 0.0
    for key, values in orbits.items():
        size = 1
        for n, own in enumerate(classes):
            powers = Counter(k for j, k in key if j == -1 - n)
            size *= math.perm(len(own.columns), powers.total())
            size //= math.prod(map(math.factorial, powers.values()))
            if own.may_flip and any(k % 2 for k in powers):
                values = values + [-value for value in values] + [0.0]
        spread = np.ptp(values if len(values) >= size else [*values, 0.0])
        total += size * float(spread)
    return total


def ordered(domain: ls.Domain, scaling: ls.Scaling, classes: list[AlikeFactors]) -> ls.Domain:
    """The part of a domain in which each class descends, without the bounds that this implies."""
    unit = [
        (symbol - rational(centre)) / rational(scale)
        for symbol, centre, scale in zip(domain.variables, scaling.centre, scaling.scale)
    ]
    [piece] = domain.pieces
    chains = []
    implied = set()
    for own in classes:
        chain = [1, *(sign * unit[j] for j, sign in zip(own.columns, own.signs)), own.may_flip - 1]
        chains += [upper - lower >= 0 for upper, lower in pairwise(chain)]
        implied |= set(own.columns)
    kept = [
        expression >= 0
        for g, expression in zip(piece.g, piece.inequalities)
        if not (g.degree == 1 and len(g.variables) == 1 and g.variables[0] in implied)
    ]
    return ls.Domain([*kept, *chains, *(sp.Eq(h, 0) for h in piece.equalities)], domain.variables)


def in_order(points: Array, classes: list[AlikeFactors]) -> Array:
    """The image of each unit point in the ordered part."""
    points = points.copy()
    for own in classes:
        block = points[:, own.columns] * own.signs
        block = np.abs(block) if own.may_flip else block
        points[:, own.columns] = -np.sort(-block, axis=1) * own.signs
    return points


def with_products(domain: ls.Domain) -> ls.Domain:
    """The same set, with the product of each two linear inequalities as one more."""
    [piece] = domain.pieces
    products = tuple(g * k for g, k in combinations([g for g in piece.g if g.degree == 1], 2))
    return ls.Domain.of([piece & ls.BasicSet(piece.variables, products, ())])
