"""The continuous part of a space at fixed levels, in coordinates that suit a proof."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

ON_SLICE = 1e-9
SLANTED = 4  # A set this much longer than wide fills little of its box, unless that is turned.
BITS = 30  # Of the entries of a turn. Any invertible matrix keeps the proof valid.


class Slice(NamedTuple):
    """A region whose unit point v is the point `origin + v @ axes` of the space."""

    region: ls.CompactDomain
    origin: Array
    axes: Array

    @property
    def columns(self) -> Array:
        return np.flatnonzero(self.axes.any(axis=0))

    def lift(self, points: Array) -> Array:
        return self.origin + points @ self.axes

    def lower(self, points: Array) -> Array:
        """Those of the points that lie on this slice, in its own unit coordinates."""
        own = (points - self.origin) @ la.pinv(self.axes)
        return own[np.abs(self.lift(own) - points).max(axis=1, initial=0.0) <= ON_SLICE]

    def straightened(self) -> Slice:
        """The same set without its linear equalities, and turned to fill its box.

        On a box that is mostly empty, a polynomial is huge where it does not matter, and that
        costs a proof its digits.
        """
        if (inner := _straightened(self.region)) is None:
            return self
        return Slice(inner.region, self.lift(inner.origin), inner.axes @ self.axes)

    def with_bound_products(self) -> Slice:
        """The same set, with the products of the bounds on any two factors as constraints too.

        Where a curved constraint touches an edge of the box, the hierarchy converges slowly
        without them.
        """
        domain = self.region.domain
        pieces = [replace(piece, g=piece.g + _bound_products(piece)) for piece in domain.pieces]
        if tuple(pieces) == domain.pieces:
            return self
        region = ls.CompactDomain(ls.Domain.of(pieces))
        centre, scale = region.scaling.floats
        ratios = scale / self.region.scaling.floats[1]
        return Slice(region, self.lift(self.region.to_unit(centre)), ratios[:, None] * self.axes)


def _bounds(piece: ls.BasicSet) -> list[ls.Polynomial]:
    return [g for g in piece.g if g.degree == 1 and len(g.variables) == 1]


def _bound_products(piece: ls.BasicSet) -> tuple[ls.Polynomial, ...]:
    ranges = [g * k for g, k in combinations(_bounds(piece), 2) if g.variables == k.variables]
    return tuple(g * k for g, k in combinations(ranges, 2))


def without_implied_bounds(domain: ls.Domain) -> ls.Domain:
    """The same set, less the bounds that its curved constraints imply.

    A box around a ball touches it, and Newton's method stalls where two constraints are tangent.
    """
    pieces = []
    for piece in domain.pieces:
        bounds = _bounds(piece)
        if bounds and any(p.degree > 1 and len(p.variables) > 1 for p in piece.g + piece.h):
            others = replace(piece, g=tuple(g for g in piece.g if g not in bounds))
            kept = tuple(g for g in piece.g if g not in bounds or not _is_implied(others, g))
            piece = replace(piece, g=kept) if len(kept) < len(piece.g) else piece
        pieces.append(piece)
    return domain if tuple(pieces) == domain.pieces else ls.Domain.of(pieces)


def _is_implied(others: ls.BasicSet, bound: ls.Polynomial) -> bool:
    box = others.box
    (j,) = bound.variables
    slope = bound.terms[((j, 1),)]
    end = (box.lower if slope > 0 else box.upper)[j]
    return end is not None and slope * end + bound.offset >= 0


def rational(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


@lru_cache(maxsize=1)  # The slices of a space mostly share one region.
def _straightened(region: ls.CompactDomain) -> Slice | None:
    start, directions = _solved(region)
    if not directions.cols:
        return None
    sample = region.sample(100 + 20 * region.dim) - np.array(start.T, dtype=float)
    free = sample @ la.pinv(np.array(directions.T, dtype=float))
    _, sizes, turn = la.svd(free - free.mean(axis=0), full_matrices=False)
    if ON_SLICE * sizes[0] < sizes[-1] < sizes[0] / SLANTED:
        directions *= sp.Matrix(np.rint(turn.T * 2**BITS).astype(int)) / 2**BITS
    elif directions.cols == region.dim:
        return None
    symbols = sp.symbols(f"v:{directions.cols}")
    centre, scale = (
        list(map(rational, part)) for part in (region.scaling.centre, region.scaling.scale)
    )
    images = [c + s * u for c, s, u in zip(centre, scale, start + directions * sp.Matrix(symbols))]

    def composed(p: ls.Polynomial) -> sp.Expr:
        terms = (rational(v) * sp.Mul(*(images[j] ** k for j, k in m)) for m, v in p.terms.items())
        return sp.expand(sp.Add(*terms))

    pieces = [
        sp.And(*(composed(g) >= 0 for g in piece.g), *(sp.Eq(composed(h), 0) for h in piece.h))
        for piece in region.domain.pieces
    ]
    try:
        inner = ls.CompactDomain(ls.Domain([sp.Or(*pieces)], symbols))
    except ValueError:
        return None  # The old coordinates are what proved it bounded.
    middle, half = inner.scaling.floats
    axes = np.array(directions.T, dtype=float)
    return Slice(inner, np.array(start.T, dtype=float)[0] + middle @ axes, half[:, None] * axes)


def _solved(region: ls.CompactDomain) -> tuple[sp.Matrix, sp.Matrix]:
    """The unit points start + directions v that meet the linear equalities, exactly."""
    linear = [h for h in region.pieces[0].equalities if h.degree == 1 and len(region.pieces) == 1]
    # The narrowest factors stay free: a wide one that is solved for loses nothing.
    order = np.argsort(-region.scaling.floats[1], kind="stable").tolist()
    images = ls.solve_linear([ls.Polynomial(h.terms) for h in linear], order) or {}
    coordinates = [images.get(j, ls.Polynomial.variable(j)).terms for j in range(region.dim)]
    words = [(), *(((j, 1),) for j in order if j not in images)]
    table = sp.Matrix(
        [[rational(terms[word]) if word in terms else 0 for word in words] for terms in coordinates]
    )
    return table[:, 0], table[:, 1:]
