"""A proven bound on a polynomial sensitivity over one continuous region, by `lasserre.maximize`.

The cheapest bounds come first: the sum of the Chebyshev coefficients, then the hierarchy on the part
of the region that symmetry leaves, and last the splitting of that part.
"""

from __future__ import annotations

import math
import time

import numpy as np

import lasserre as ls
from lasserre.common import Array

from ..spaces.basis import ProductBasis
from ..spaces.slices import Slice
from .limits import OUT_OF_TIME, DesignLimits
from .sensitivity import Sensitivity
from .symmetry import alike_factors, asymmetry, nearly_keeps, ordered, with_products

ROUNDING = 2e-14  # What evaluation and interpolation may lose, relative to the terms that they sum.
CHEAP_MOMENTS = 170  # Up to here, a relaxation costs little more than setting it up.
MAX_SERIES = 5000  # The terms of a series that is interpolated for its coefficients alone.
# Splitting stops at this share of the height. Each further digit would cost many times the pieces.
SPLIT_GAP = 8e-4
LEAST_PIECES = 12  # Splitting does not start without the time for so many relaxations.
OWN_PRODUCTS = 6  # Up to this dimension, the core multiplies pairs of linear constraints itself.
ADVICE = "pass a longer time_limit to go on"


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
        self.reason = f"the hierarchy starts at order {least}, with {moments:,} moments; raise max_order"
        if not orders and moments > MAX_SERIES:
            return
        series = self._series(part)
        self.upper = float(np.abs(series.coefficients).sum()) * (1 + ROUNDING)
        if self._is_done or not orders:
            return
        if limits.max_order is not None:
            self._maximize(part, 0.0, limits, max_order=limits.max_order)
            self.reason = self.reason and f"{self.reason}; raise max_order to go on"
            return
        allowance = 0.0
        started = time.monotonic()
        if reduced := self._ordered(whole):
            self._maximize(*reduced, limits, order=least)
            # An asymmetry that is only rounding lets the ordered part stand in from here on.
            if reduced[1] <= self._height * limits.tol / 8 or len(orders) == 1:
                part, allowance = reduced
        else:
            self._maximize(part, 0.0, limits, order=_likely_order(part.region, orders))
        seconds = time.monotonic() - started
        if not self._is_done and len(orders) > 1:
            self._maximize(part, allowance, patient.share(0.5), max_order=orders[-1])
        is_far = self.upper > max(self._enough, self._height * (1 + SPLIT_GAP))
        has_time = (patient.time_left or 0.0) > LEAST_PIECES * seconds * (len(orders) == 1)
        if not self._is_done and has_time and (is_far or limits.time_limit is not None):
            gap = SPLIT_GAP if is_far else limits.tol / 4
            self._maximize(part, allowance, patient, gap=max(gap, limits.tol / 4))
        self.reason = OUT_OF_TIME if limits.expired else f"{self.reason}; {ADVICE}"

    @property
    def _is_done(self) -> bool:
        return self.upper <= self._enough

    def _series(self, part: Slice) -> ls.Series:
        degree = 2 * self._basis.degree(part.columns)
        return part.region.interpolate(lambda v: self._sensitivity(part.lift(v)), degree)

    def _ordered(self, whole: Slice) -> tuple[Slice, float] | None:
        """The part that symmetry leaves of a cut region, and what the rest may be higher by."""
        region = whole.region
        piece = region.domain.pieces[0]
        has_cuts = any(g.degree == 1 and len(g.variables) > 1 for g in piece.g + piece.h)
        if not has_cuts or region.dim - len(piece.h) < 3 or any(g.degree > 1 for g in piece.g + piece.h):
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
        part = whole.within(ordered(region.domain, region.scaling, classes)).straightened(False)
        if part.region.dim > OWN_PRODUCTS:
            part = part.within(with_products(part.region.domain))
        return part, allowance

    def _maximize(
        self,
        part: Slice,
        allowance: float,
        limits: DesignLimits,
        *,
        order: int | None = None,
        max_order: int | None = None,
        gap: float | None = None,
    ) -> None:
        """One call of the core. With neither order, it splits the region until `gap` is left."""
        if limits.expired:
            return
        region = part.region
        series = self._series(part)
        allowance += ROUNDING * float(np.abs(series.coefficients).sum())
        starts = part.lower(self._known)
        starts = starts[np.abs(starts).max(axis=1) <= 1 + 1e-9]
        starts = starts[np.argsort(-series(starts), kind="stable")]
        try:
            result = ls.maximize(
                series,
                region,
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


def _likely_order(region: ls.CompactDomain, orders: range) -> int:
    """Where constraints cut each other, low orders seldom suffice. Skip them, if that is cheap."""
    piece = region.domain.pieces[0]
    if len(piece.g) < 3 or all(len(g.variables) == 1 for g in piece.g):
        return orders[0]
    cheap = [r for r in orders[1:3] if math.comb(region.dim + 2 * r, region.dim) <= CHEAP_MOMENTS]
    return max(cheap, default=orders[0])
