"""Factors that a domain and a sensitivity treat alike, and the part of the domain that suffices.

Where k factors can be swapped, the maximum lies among the points whose coordinates descend. Of the
3^k patterns of ends and middles, about k^2 / 2 are then left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

from ..spaces.basis import Term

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
    scaled = region.pieces[0]

    def constraints(swap: Swap) -> set[frozenset[tuple[Term, fmpq]]]:
        """The inequalities up to a positive factor. An equality is two of them."""
        signed = [(p, 1) for p in scaled.inequalities + scaled.equalities]
        found = set()
        for p, sign in signed + [(h, -1) for h in scaled.equalities]:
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


def averaged(powers: Array, coefficients: Array, classes: list[AlikeFactors]) -> Array:
    """The mean of a polynomial over the group. `powers` lists all monomials up to a degree."""
    signs = np.ones(len(powers))
    orbits = powers.astype(int)
    for own in classes:
        block = orbits[:, own.columns]
        signs *= np.prod(np.array(own.signs) ** block, axis=1)
        if own.may_flip:
            signs[(block % 2).any(axis=1)] = 0
        orbits[:, own.columns] = np.sort(block, axis=1)
    numbers = np.unique(orbits, axis=0, return_inverse=True)[1].ravel()
    return signs * (np.bincount(numbers, signs * coefficients) / np.bincount(numbers))[numbers]


def ordering(classes: list[AlikeFactors], dim: int) -> Array:
    """Rows a such that every orbit of the group has a point with all a @ u >= 0."""
    rows = [np.empty((0, dim))]
    for own in classes:
        chain = np.eye(dim)[own.columns] * np.array(own.signs)[:, None]
        rows += [chain[:-1] - chain[1:], chain[-1:] if own.may_flip else chain[:0]]
    return np.vstack(rows)
