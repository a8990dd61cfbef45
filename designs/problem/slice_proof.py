"""A proven bound on a polynomial sensitivity over one continuous region, by `lasserre.maximize`.

The cheapest bounds come first: the sum of the Chebyshev coefficients, then the hierarchy on the
part of the region that symmetry leaves, and last the core's splitting of that part.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np
import sympy as sp

import lasserre as ls
from lasserre.common import Array

from ..spaces.basis import ProductBasis
from ..spaces.slices import Slice, rational
from .limits import OUT_OF_TIME, DesignLimits
from .samples import distinct
from .sensitivity import Sensitivity
from .symmetry import alike_factors, asymmetry, in_order, nearly_keeps, ordered, with_products

ROUNDING = 2e-14  # What evaluation and interpolation may lose, relative to the terms that they sum.
CHEAP_MOMENTS = 170  # Up to here, a relaxation costs little more than setting it up.
SURE_MOMENTS = 500  # Up to here, it takes about a second at most.
MAX_SERIES = 5000  # The terms of a series that is interpolated for its coefficients alone.
# Splitting stops at this share of the height. Each further digit would cost many times the pieces.
SPLIT_GAP = 8e-4
LEAST_PIECES = 12  # Splitting does not start without the time for so many relaxations.
OWN_PRODUCTS = 6  # Up to this dimension, the core multiplies pairs of linear constraints itself.
MOST_STARTS = 60  # The core checks each start exactly, which a thousand equal peaks are not worth.


class Maximand(NamedTuple):
    """What the core is given: `objective` on `domain`, which lies in the region of `part`.

    On the whole region, the sensitivity may be higher than its maximum there by `allowance`.
    """

    objective: ls.Series | sp.Poly
    domain: ls.CompactDomain | ls.Domain
    part: Slice
    starts: Array
    allowance: float


class SliceProof:
    """`upper` is the bound so far, and `found` the maximisers met. A bound of `enough` ends it."""

    def __init__(
        self, sensitivity: Sensitivity, basis: ProductBasis, known: Array, enough: float
    ) -> None:
        self._sensitivity = sensitivity
        self._basis = basis
        self._known = known
        self._enough = enough
        self._height = float(sensitivity(known).max())
        self.upper = math.inf
        self.reason = OUT_OF_TIME
        self.found: list[Array] = []

    def bound(self, whole: Slice, limits: DesignLimits, patient: DesignLimits, copies: int) -> None:
        """The first relaxation keeps to `limits`, and those that improve on it to `patient`."""
        if limits.expired:
            return
        part = whole.straightened()
        dim = part.region.dim
        degree = self._basis.degree(part.columns)
        least = max(degree, *((piece.degree + 1) // 2 for piece in part.region.domain.pieces), 1)
        orders = limits.orders(dim, least, copies)
        moments = math.comb(dim + 2 * least, dim)
        self.reason = (
            f"the hierarchy starts at order {least}, with {moments:,} moments; raise max_order"
        )
        if not orders and moments > MAX_SERIES:
            return
        series = self._series(part)
        self.upper = float(np.abs(series.coefficients).sum()) * (1 + ROUNDING)
        if self._is_done or not orders:
            return
        # On a curved set the peaks often form ridges, where the core refines each start at length.
        is_curved = any(piece.degree > 1 for piece in part.region.domain.pieces)
        starts = part.lower(self._known[:0] if is_curved else self._known)
        starts = starts[np.argsort(-series(starts), kind="stable")[:MOST_STARTS]]
        maximand = Maximand(series, part.region, part, starts, ROUNDING * self.upper)
        if limits.max_order is not None:
            self._maximize(maximand, limits, max_order=limits.max_order)
            self.reason += "; raise max_order to go on"
            return
        started = time.monotonic()
        if reduced := self._ordered(whole):
            self._maximize(reduced, limits, order=least)
            # An asymmetry that is only rounding lets the ordered part stand in from here on.
            if reduced.allowance <= self._height * limits.tol / 8 or len(orders) == 1:
                maximand = reduced
        elif likely := _likely_order(part.region, orders):
            self._maximize(maximand, limits, order=likely)
        # Small relaxations are not left to the clock, so that a busy machine proves the same.
        sure = max(r for r in orders if r == least or math.comb(dim + 2 * r, dim) <= SURE_MOMENTS)
        if not self._is_done and (sure > least or not reduced):
            self._maximize(maximand, limits, max_order=sure)
        seconds = time.monotonic() - started
        if not self._is_done and orders[-1] > sure:
            self._maximize(maximand, patient.share(0.4), max_order=orders[-1])
        is_far = self.upper > self._height * (1 + SPLIT_GAP)
        has_time = (patient.time_left or 0.0) > LEAST_PIECES * seconds
        if not self._is_done and has_time and is_far:
            self._maximize(maximand, patient, gap=max(SPLIT_GAP, limits.tol / 4))
        advice = "pass a longer time_limit to go on" if is_far else "raise max_order to go on"
        self.reason = OUT_OF_TIME if limits.expired else f"{self.reason}; {advice}"

    @property
    def _is_done(self) -> bool:
        return self.upper <= self._enough

    def _series(self, part: Slice) -> ls.Series:
        degree = 2 * self._basis.degree(part.columns)
        return part.region.interpolate(lambda v: self._sensitivity(part.lift(v)), degree)

    def _ordered(self, whole: Slice) -> Maximand | None:
        """The part that symmetry leaves of a polytope with cuts, if it has any symmetry."""
        region = whole.region
        piece = region.domain.pieces[0]
        has_cuts = any(g.degree == 1 and len(g.variables) > 1 for g in piece.g + piece.h)
        if (
            not has_cuts
            or region.dim - len(piece.h) < 3
            or any(g.degree > 1 for g in piece.g + piece.h)
        ):
            return None
        series = self._series(whole)
        keeps = nearly_keeps(series, region.dim, SPLIT_GAP * self._height / 10)
        if not (classes := alike_factors(region, keeps)):
            return None
        words = series.terms_in(region.scaling, ls.CHEBYSHEV)
        allowance = asymmetry({word: float(value.item()) for word, value in words.items()}, classes)
        allowance += ROUNDING * float(np.abs(series.coefficients).sum())
        if allowance > SPLIT_GAP * self._height / 2:
            return None
        domain = ordered(region.domain, region.scaling, classes)
        if region.dim - len(piece.h) > OWN_PRODUCTS:
            domain = with_products(domain)
        [polynomial] = series.polynomials()
        terms = {
            tuple(dict(word).get(j, 0) for j in range(region.dim)): rational(value)
            for word, value in polynomial.terms.items()
        }
        starts = distinct(in_order(whole.lower(self._known), classes), 4)
        starts = starts[np.argsort(-series(starts), kind="stable")[:MOST_STARTS]]
        return Maximand(sp.Poly(terms, *domain.variables), domain, whole, starts, allowance)

    def _maximize(
        self,
        maximand: Maximand,
        limits: DesignLimits,
        *,
        order: int | None = None,
        max_order: int | None = None,
        gap: float | None = None,
    ) -> None:
        """One call of the core. With neither order, it splits the domain until `gap` is left."""
        if limits.expired:
            return
        objective, domain, part, starts, allowance = maximand
        region = part.region
        try:
            result = ls.maximize(
                objective,
                domain,
                order=order,
                max_order=max_order,
                tol=10 * ROUNDING,
                atol=(gap or limits.tol / 8) * self._height,
                time_limit=limits.time_limit and max(limits.time_left or 0.0, 1e-3),
                starts=region.from_unit(starts) if len(starts) else None,
                solver=limits.solver,
                all_points=False,
            )
        except ls.TooLarge as error:
            self.reason = str(error)
            return
        self.upper = min(self.upper, result.upper_bound + allowance)
        self.found.append(part.lift(region.to_unit(result.points)))
        self.reason = f"the hierarchy stopped at order {result.order}"
        if len(result.points):
            # A peak that the search had missed raises the bound that is worth proving.
            self._height = max(self._height, result.value)
            self._enough = max(self._enough, self._height * (1 + limits.tol / 4))


def _likely_order(region: ls.CompactDomain, orders: range) -> int | None:
    """Where constraints cut each other, low orders seldom suffice. Skip them, if that is cheap."""
    piece = region.domain.pieces[0]
    if len(piece.g) < 3 or all(len(g.variables) == 1 for g in piece.g):
        return None
    cheap = [r for r in orders[1:3] if math.comb(region.dim + 2 * r, region.dim) <= CHEAP_MOMENTS]
    return max(cheap, default=None)
