"""A proven bound on a polynomial sensitivity over one continuous region.

The cheapest bound is the sum of the Chebyshev coefficients. On a polytope the search through its
faces comes next. Then the hierarchy climbs, and on a curved region the core splits it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import lasserre as ls
from lasserre.common import Array

from ..problem.limits import OUT_OF_TIME, Effort
from ..problem.sensitivity import Sensitivity
from ..spaces.basis import ProductBasis
from ..spaces.slices import Slice

ROUNDING = 2e-14  # What evaluation and interpolation may lose, relative to the terms that they sum.
CHEAP_MOMENTS = 170  # Up to here, a relaxation costs little more than setting it up.
SURE_MOMENTS = 500  # Up to here, it takes about a second at most.
MAX_SERIES = 5000  # The most terms of a series that is interpolated.
# A proof that cannot close stops at this share of the height. Each further digit costs far more.
SPLIT_GAP = 8e-4
RELAXATION_GAP = 0.02  # Where the faces are too many, the least order comes no nearer than this.
WIDE_GAP = 8e-3  # A wider gap than this saves few faces, until it is many times as wide.
LEAST_PIECES = 12  # Splitting does not start without the effort for so many relaxations.
MOST_STARTS = 60  # The core checks each start exactly, which a thousand equal peaks are not worth.
MOST_FACE_DEGREE = 10  # Monomials of a higher degree lose too many digits.
FACE_STEP = 0.02  # After so many seconds, the search of the faces looks at its schedule again.


class SliceProof:
    """`upper` is the bound so far, and `found` the maximisers met. A bound of `enough` ends it."""

    def __init__(
        self,
        sensitivity: Sensitivity,
        basis: ProductBasis,
        known: Array,
        enough: float,
        effort: Effort,
    ) -> None:
        self._sensitivity = sensitivity
        self._basis = basis
        self._known = known
        self._enough = enough
        self._effort = effort
        self._limits = effort.limits
        self._height = float(sensitivity(known).max())
        self.upper = math.inf
        self.reason = OUT_OF_TIME
        self.found: list[Array] = []

    def bound(self, whole: Slice, copies: int) -> None:
        """`copies` is the number of such slices, which all need a proof."""
        limits = self._limits
        degree = self._basis.degree(whole.columns)
        is_curved = any(piece.degree > 1 for piece in whole.region.domain.pieces)
        is_plain = limits.max_order is None and limits.solver == "auto"
        dim = whole.region.dim
        is_small = _moments(dim, degree) <= MAX_SERIES and 2 * degree <= MOST_FACE_DEGREE
        # On a line, the least order of the hierarchy is exact.
        if is_plain and is_small and dim > 1 and not (is_curved or limits.expired):
            self._search_faces(whole, degree)
        is_worth_more = self._effort.left or self.upper > self._height * (1 + RELAXATION_GAP)
        if is_worth_more and not (self._is_done or limits.expired):
            part = whole.straightened()
            # The products have degree 4, which would raise the least order of a linear model.
            part = part.with_bound_products() if is_curved and degree > 1 else part
            self._climb(part, degree, copies, is_curved)
        if limits.expired:
            self.reason = OUT_OF_TIME

    @property
    def _is_done(self) -> bool:
        return self.upper <= self._enough

    @property
    def _is_far(self) -> bool:
        return not self._is_done and self.upper > self._height * (1 + 1.1 * SPLIT_GAP)

    def _series(self, part: Slice, degree: int) -> tuple[ls.Series, float]:
        """The sensitivity and its rounding. The sum of its coefficients is a first bound."""
        series = part.region.interpolate(lambda v: self._sensitivity(part.lift(v)), 2 * degree)
        size = float(np.abs(series.coefficients).sum())
        self.upper = min(self.upper, size * (1 + ROUNDING))
        return series, ROUNDING * size

    def _meet(self, points: Array) -> None:
        """A peak that the search had missed raises the bound that is worth proving."""
        if len(points):
            self.found.append(points)
            self._height = max(self._height, float(self._sensitivity(points).max()))
            self._enough = max(self._enough, self._height * (1 + self._limits.tol / 4))

    def _search_faces(self, part: Slice, degree: int) -> None:
        """Where the hierarchy is cheap, this gives way to it. Else it widens its gap to finish."""
        series, rounding = self._series(part, degree)
        if self._is_done:
            return
        from .faces import FaceSearch  # It loads numba.

        effort = self._effort
        start = effort.left
        relaxation = _seconds(part.region.dim, degree + 1)
        is_last_resort = relaxation > start / 2
        seconds = max(start if is_last_resort else 2 * relaxation, FACE_STEP)
        gap = self._limits.tol / 8
        faces = FaceSearch(series, part.region, self._height * gap / 2)
        spent = 0.0
        while not faces.is_done:
            bar = max(self._height * (1 + gap), self._enough - self._height * gap)
            if bar >= self.upper or self._limits.expired or (spent > 1 and not is_last_resort):
                return
            counted, peaks = faces.advance(bar, FACE_STEP)
            effort.charge(counted)
            self._meet(part.lift(peaks))
            step = (
                (start - effort.left) / seconds - spent
                if self._limits.time_limit
                else counted / seconds
            )
            spent += step
            # The further the search is from its end, the sooner it must settle for less.
            if is_last_resort and spent > 0.8 - 0.4 * faces.share_left:
                gap = max(gap * math.exp(min(25 * step, 5)), SPLIT_GAP)
                # Counted work may overrun a little, so the gap is held down until it is all spent.
                gap = gap if spent > 1 or self._limits.time_limit else min(gap, WIDE_GAP)
        self.upper = min(self.upper, faces.upper + rounding)
        self.reason = "the search of the domain's faces stopped; pass a longer time_limit to go on"

    def _climb(self, part: Slice, degree: int, copies: int, may_split: bool) -> None:
        """The least order of the hierarchy, and then as many more as the effort allows."""
        limits = self._limits
        region = part.region
        least = max(degree, *((piece.degree + 1) // 2 for piece in region.domain.pieces), 1)
        orders = limits.orders(region.dim, least, copies)
        moments = _moments(region.dim, least)
        if not orders and math.isinf(self.upper):
            self.reason = (
                f"the hierarchy starts at order {least}, with {moments:,} moments; raise max_order"
            )
        if not orders and moments > MAX_SERIES:
            return
        series, rounding = self._series(part, degree)
        if self._is_done or not orders:
            return
        # On a curved set the peaks often form ridges, where the core refines each start at length.
        starts = part.lower(self._known[:0] if may_split else self._known)
        starts = starts[np.argsort(-series(starts), kind="stable")[:MOST_STARTS]]

        def maximize(gap: float = limits.tol / 8, **options: Any) -> None:
            self._maximize(part, series, rounding, starts, gap, options)

        if limits.max_order is not None:
            maximize(max_order=limits.max_order)
        else:
            if likely := _likely_order(region, orders):
                maximize(order=likely)
            affordable = max(self._effort.left / 2, _seconds(region.dim, least), 1.0)
            maximize(max_order=max(r for r in orders if _seconds(region.dim, r) <= affordable))
            has_effort = self._effort.left > LEAST_PIECES * _seconds(region.dim, least)
            if may_split and self._is_far and has_effort:
                work = None if limits.time_limit else self._effort.left
                maximize(max(SPLIT_GAP, limits.tol / 4), work_limit=work)
        is_stopped = self._is_far and limits.max_order is None
        advice = "pass a longer time_limit" if is_stopped else "raise max_order"
        self.reason += f"; {advice} to go on"

    def _maximize(
        self,
        part: Slice,
        series: ls.Series,
        rounding: float,
        starts: Array,
        gap: float,
        options: dict[str, Any],
    ) -> None:
        """One call of the core. With no order among the options, it splits the domain."""
        limits = self._limits
        if self._is_done or limits.expired:
            return
        region = part.region
        try:
            result = ls.maximize(
                series,
                region,
                tol=10 * ROUNDING,
                atol=gap * self._height,
                time_limit=limits.time_limit and max(limits.time_left or 0.0, 1e-3),
                starts=region.from_unit(starts) if len(starts) else None,
                solver=limits.solver,
                all_points=False,
                **options,
            )
        except ls.TooLarge as error:
            self.reason = str(error)
            return
        self.upper = min(self.upper, result.upper_bound + rounding)
        self._meet(part.lift(region.to_unit(result.points)))
        self._effort.charge(options.get("work_limit") or _seconds(region.dim, result.order or 1))
        self.reason = f"the hierarchy stopped at order {result.order}"


def _moments(dim: int, order: int) -> int:
    return math.comb(dim + 2 * order, dim)


def _seconds(dim: int, order: int) -> float:
    """About what one relaxation takes, on the core that work is counted for."""
    return 0.02 + (_moments(dim, order) / SURE_MOMENTS) ** 1.7


def _likely_order(region: ls.CompactDomain, orders: range) -> int | None:
    """Where constraints cut each other, low orders seldom suffice. Skip them, if that is cheap."""
    piece = region.domain.pieces[0]
    if len(piece.g) < 3 or all(len(g.variables) == 1 for g in piece.g):
        return None
    return max((r for r in orders[1:3] if _moments(region.dim, r) <= CHEAP_MOMENTS), default=None)
