"""A proven bound on a polynomial over a polytope, by branch and bound on the faces of its box.

A relaxation cannot tell which corners of a cube a cut removes, as in a knapsack problem, so its gap
grows with the number of factors. This search visits those corners; `face_cells` has its rules.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
from numpy.polynomial import chebyshev
from scipy import sparse

import lasserre as ls
from lasserre.common import Array

from . import face_cells
from .symmetry import alike_factors, averaged, nearly_keeps, ordering

# What all substitutions on the way to a cell may lose, relative to the sum of the coefficients.
ROUNDING = 1e-12
WORK_PER_SECOND = 2.2e8  # Of the reference core.
CLIMB_SECONDS = 0.005  # From a cell to its peak.
PURE_WEIGHT = 1e-4  # Terms in one variable cost a bound little, beside mixed ones.
RIDGE = 1e-8  # The multiples of two planes depend on each other. Any amounts of them are valid.
PARALLEL = 1e-15  # Normals that differ by no more are the same but for rounding.
SYMMETRY_PAYS = 8  # With fewer factors, looking for one costs more than the whole search.
DEPTH = 60  # Cells on the stack, for each variable.


@lru_cache(maxsize=8)
def monomials(dim: int, degree: int) -> face_cells.MonomialTable:
    factors = combinations_with_replacement(range(dim + 1), degree)
    powers = np.array([np.bincount(own, minlength=dim + 1)[:dim] for own in factors])
    powers = powers[np.lexsort(powers.T)]
    place = {row: m for m, row in enumerate(map(tuple, powers.tolist()))}
    lowered = [
        [place.get((*row[:j], row[j] - 1, *row[j + 1 :]), 0) for row in place] for j in range(dim)
    ]
    without = [[place[(*row[:j], *row[j + 1 :], 0)] for row in place] for j in range(dim)]
    return face_cells.MonomialTable(
        counts=np.array([math.comb(k + degree, k) for k in range(dim + 1)]),
        degrees=powers.sum(axis=1).astype(np.uint8),
        powers=np.ascontiguousarray(powers.T, dtype=np.uint8),
        lowered=np.array(lowered, dtype=np.uint32),
        without=np.array(without, dtype=np.uint32),
        starts=np.append(0, np.cumsum(np.count_nonzero(powers, axis=1))).astype(np.uint32),
        members=np.nonzero(powers)[1].astype(np.uint8),
    )


class CutCase(NamedTuple):
    """The points of a piece that lie on the `tight` cuts, and off the `slack` ones.

    A cut is a row of slopes and then a constant. It is at least 0, as `bounds` and `others` are.
    """

    piece: ls.ScaledSet
    bounds: Array
    tight: Array
    slack: Array
    others: Array


def _cases(piece: ls.ScaledSet, order: Array) -> list[CutCase]:
    """One for each cut, as the first that a point lies on, and one for the points on none.

    The cuts `order` only choose among mirror images, so they hold no maximiser in place either.
    """
    [offsets], [normals], _ = piece.jet(np.zeros((1, piece.dim)))
    sizes = np.abs(normals).max(axis=1, keepdims=True)
    rows = np.column_stack([normals, offsets]) / np.where(sizes > 0, sizes, 1.0)
    is_bound = np.count_nonzero(normals, axis=1) <= 1
    bounds = np.vstack([rows[is_bound], -rows[is_bound & piece.is_equality]])
    planes = rows[~is_bound & piece.is_equality]
    cuts = rows[~is_bound & ~piece.is_equality]
    return [
        CutCase(
            piece,
            bounds,
            np.vstack([planes, cuts[n : n + 1]]),
            np.vstack([cuts[:n], order]),
            cuts[n + 1 :],
        )
        for n in range(len(cuts), -1, -1)
    ]


class FaceSearch:
    """For a scalar series of a region whose constraints are linear."""

    def __init__(self, series: ls.Series, region: ls.CompactDomain, allowance: float) -> None:
        """A symmetry is used if it changes the series by no more than `allowance`."""
        self._negated = -series
        self._degree = max(series.degree, 2)
        self._monomials = monomials(region.dim, self._degree)
        self._coefficients = self._in_monomials(series)
        self._asymmetry = 0.0
        order = np.empty((0, region.dim + 1))
        if region.dim >= SYMMETRY_PAYS:
            classes = alike_factors(region, nearly_keeps(series, region.dim, allowance))
            mean = averaged(self._monomials.powers.T, self._coefficients, classes)
            if (change := float(np.abs(mean - self._coefficients).sum())) <= allowance:
                self._coefficients = mean
                self._asymmetry = change
                order = np.pad(ordering(classes, region.dim), [(0, 0), (0, 1)])
        self._cases = [case for piece in region.pieces for case in _cases(piece, order)]
        self._count = len(self._cases)
        self._rounding = 0.0
        self._bar = -math.inf
        self._start_case()

    @property
    def upper(self) -> float:
        """The bound on the series, once the search `is_done`."""
        return self._bar + self._rounding + self._asymmetry

    def _in_monomials(self, series: ls.Series) -> Array:
        powers = np.zeros((len(series.coefficients), series.dim), dtype=int)
        for row, word in zip(powers, series.basis.words):
            for j, power in word:
                row[j] = power
        coefficients = np.zeros(self._monomials.counts[-1])
        is_used = self._monomials.degrees <= series.degree
        coefficients[is_used] = series.coefficients[np.lexsort(powers.T)]
        matrix = _chebyshev_in_powers(self._degree)
        for j in range(series.dim):
            face_cells.transform(self._monomials, coefficients, series.dim, j, matrix)
        return coefficients

    def _on_planes(self, planes: Array) -> tuple[Array, float]:
        """Of the polynomials that agree on the planes, that with the least mixed terms.

        A sensitivity rises steeply past a cut, and a termwise bound would pay for that. The second
        result is the size of all that was summed.
        """
        table = self._monomials
        size = float(np.abs(self._coefficients).sum())
        if not len(planes):
            return self._coefficients, size
        count = len(self._coefficients)
        variables, rows = np.nonzero(table.powers)
        places = rows, table.lowered[variables, rows]
        products = [
            plane[-1] * sparse.eye_array(count)
            + sparse.csc_array((plane[variables], places), (count, count))
            for plane in planes
        ]
        multiples = sparse.hstack(
            [own.tocsc()[:, table.degrees < self._degree] for own in products]
        )
        weights = np.where(np.diff(table.starts) > 1, 1.0, PURE_WEIGHT)
        weighted = multiples.T * weights
        normal = (weighted @ multiples).toarray()
        normal[np.diag_indices(len(normal))] += RIDGE
        amounts = la.solve(normal, weighted @ self._coefficients, assume_a="pos")
        size += float((abs(multiples) @ np.abs(amounts)).sum())
        return self._coefficients - multiples @ amounts, size

    def _start_case(self) -> None:
        """Put the box of the last case on the stack."""
        piece, bounds, tight, slack, others = self._cases[-1]
        dim = piece.dim
        coefficients, size = self._on_planes(tight)
        self._rounding = max(self._rounding, ROUNDING * size)
        cuts = np.vstack([tight, -tight, others])
        directions = _directions(cuts[:, :-1])
        order = np.argsort(directions, kind="stable")
        lines = np.vstack([cuts[order], slack, np.eye(dim, dim + 1)])
        depth = DEPTH * dim
        self._cells = face_cells.FaceCells(
            dims=np.full(depth, dim),
            shares=np.ones(depth),
            coefficients=np.empty((depth, len(coefficients))),
            lines=np.empty((depth, *lines.shape)),
            ends=np.ones((depth, dim, 2), dtype=bool),
            directions=np.append(directions[order], np.full(len(slack), face_cells.SLACK)),
            is_tight=np.append(order < 2 * len(tight), np.zeros(len(slack), dtype=bool)),
        )
        self._cells.coefficients[0] = coefficients
        self._cells.lines[0] = lines
        self._top = 0
        room = np.zeros((self._degree + 1, self._degree + 1))
        for j in range(dim):
            low = (-bounds[bounds[:, j] > 0, -1]).max(initial=-1.0)
            high = bounds[bounds[:, j] < 0, -1].min(initial=1.0)
            face_cells.narrow(self._monomials, self._cells, 0, j, low, max(low, high), room)

    @property
    def is_done(self) -> bool:
        return not self._cases

    @property
    def share_left(self) -> float:
        """A rough measure of the search that is still to do."""
        own = float(self._cells.shares[: self._top + 1].sum())
        return max(len(self._cases) - 1 + own, 0.0) / self._count

    def advance(self, bar: float, seconds: float) -> tuple[float, Array]:
        """Discard what lies below `bar`. Gives the counted seconds, and any peak above it."""
        bar = max(bar, self._bar)
        margin = self._rounding * self._degree**2
        self._top, work, self._bar = face_cells.search(
            self._monomials, self._cells, self._top, bar, margin, seconds * WORK_PER_SECOND
        )
        piece = self._cases[-1].piece
        if self._bar > bar:
            centre = self._cells.lines[self._top, -piece.dim :, -1]
            peaks, values = piece.descend(self._negated.jet, centre[None].copy())
            return work / WORK_PER_SECOND + CLIMB_SECONDS, peaks[np.isfinite(values)]
        if self._top < 0:
            self._cases.pop()
            if self._cases:
                self._start_case()
        return work / WORK_PER_SECOND, np.empty((0, piece.dim))


def _directions(normals: Array) -> Array:
    """For normals whose largest entry has the size 1, the first that each is parallel to."""
    misses = [np.abs(normals[:, None] - sign * normals).max(axis=2) for sign in (1, -1)]
    return (np.minimum(*misses) <= PARALLEL).argmax(axis=1) if len(normals) else np.zeros(0, int)


@lru_cache(maxsize=8)
def _chebyshev_in_powers(degree: int) -> Array:
    rows = [chebyshev.cheb2poly(row) for row in np.eye(degree + 1)]
    return np.array([np.pad(row, (0, degree + 1 - len(row))) for row in rows])
