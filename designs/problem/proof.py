"""A proven bound on the maximum of a sensitivity function over the whole space."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

import lasserre as ls
from lasserre.common import Array, as_count, as_number, one_of

from ..spaces.slices import Slice
from ..spaces.space import DesignSpace
from .fit import Sensitivity

ROUNDING = 2e-14  # What evaluation and interpolation may lose, relative to the terms that they sum.
MAX_MOMENTS = 1800  # By default, a proof stops climbing where one solve takes over ten seconds.
MAX_FIRST_MOMENTS = 4000  # The least order is worth a minute: without it the bound is crude.
CHEAP_MOMENTS = 170  # Up to here, a relaxation costs little more than setting it up.
MAX_EXTRA_ORDERS = 6  # Past these, a gap that is still open is rounding.
MAX_LISTED_WORK = 2e10  # Multiplications spent on listing a finite set: a few seconds.
MAX_SLICES = 1024  # Each combination of levels is one more semidefinite program.


@dataclass(frozen=True)
class ProofLimits:
    """How much a proof may take."""

    tol: float
    max_order: int | None
    time_limit: float | None
    solver: str
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        as_number(self.tol, "tol", at_least=1e-10, below=1)
        one_of(self.solver, "solver", ("auto", "native", "scs", "mosek", "qics", "cvxopt"))
        if self.max_order is not None:
            as_count(self.max_order, "max_order")
        if self.time_limit is not None:
            as_number(self.time_limit, "time_limit", above=0)

    def restarted(self) -> ProofLimits:
        return replace(self, started=time.monotonic())

    @property
    def time_left(self) -> float | None:
        if self.time_limit is None:
            return None
        return max(self.started + self.time_limit - time.monotonic(), 0.0)

    def orders(self, dim: int, degree: int, copies: int = 1) -> range:
        """The orders worth solving for a model of this degree, on `copies` sets."""
        if self.max_order is not None:
            return range(degree, self.max_order + 1)

        def size(order: int) -> float:
            return math.comb(dim + 2 * order, dim) * copies ** (1 / 3)

        last = degree - (size(degree) > MAX_FIRST_MOMENTS)
        while last < degree + MAX_EXTRA_ORDERS and size(last + 1) <= MAX_MOMENTS:
            last += 1
        return range(degree, last + 1)


class Maximum(NamedTuple):
    """`upper` is proven. `lower` is attained at the first of `points`, the highest peaks known."""

    upper: float
    lower: float
    points: Array
    reason: str  # Why the two may be apart.


def maximum(
    space: DesignSpace,
    sensitivity: Sensitivity,
    known: Array,
    limits: ProofLimits,
    enough: float = 0.0,
) -> Maximum:
    """`known` are feasible points, among them the highest peaks that a search has found.

    The work stops once the bound is within the tolerance of a point's height, or below `enough`.
    """
    crude = _crude(sensitivity)
    found = [known]
    options = _options(space, sensitivity)
    ends = {j: own for j, own in options.items() if j in space.discrete}
    upper, reason = math.inf, ""
    if crude <= max(enough, sensitivity(known).max() * (1 + limits.tol / 10)):
        pass
    elif set(space.moving) <= set(options):
        if space.count(options) * sensitivity.coefficients.size <= MAX_LISTED_WORK:
            for points in space.listing(options):
                found.append(points[np.argsort(-sensitivity(points))[: len(known) + 10]])
            upper = float(sensitivity(np.vstack(found)).max()) + ROUNDING * crude
        else:
            upper, reason = _relaxed(space, sensitivity, found, limits)
    elif space.count(ends) <= MAX_SLICES:
        slices, upper = list(space.slices(ends)), 0.0
        for part in slices:
            bound, why = _on_slice(part, sensitivity, found, limits, len(slices), upper)
            upper, reason = max((upper, reason), (bound, why))
    else:
        upper, reason = _relaxed(space, sensitivity, found, limits)
    points = np.vstack(found)
    heights = sensitivity(points)
    order = np.argsort(-heights, kind="stable")
    lower = float(heights[order[0]])
    return Maximum(max(min(upper, crude), lower), lower, points[order], reason)


def _crude(sensitivity: Sensitivity) -> float:
    """A bound from the fact that no term of the basis exceeds 1."""
    products = sensitivity.coefficients @ sensitivity.coefficients.T
    return float(np.abs(products).sum()) * (1 + ROUNDING)


def _options(space: DesignSpace, sensitivity: Sensitivity) -> dict[int, Array]:
    """The values at which the maximum may lie, for the columns where they are finitely many.

    A sum of squares of functions that are linear in a factor is largest at one of its ends.
    """
    linear = sensitivity.regressors.basis.powers.max(axis=0) <= 1
    options = {
        j: space.levels[j][[0, -1]]
        if linear[j] and not space.discrete[j].labels and len(space.levels[j]) > 2
        else space.levels[j]
        for j in space.free
    }
    return options | {j: np.array([-1.0, 1.0]) for j in space.unconstrained if linear[j]}


def _relaxed(
    space: DesignSpace, sensitivity: Sensitivity, found: list[Array], limits: ProofLimits
) -> tuple[float, str]:
    """A bound over the ranges that the levels span."""
    reason = "there are too many combinations of levels to take each in turn"
    if any(item.labels for item in space.discrete.values()):
        return math.inf, reason
    whole = Slice(space.region, np.zeros(space.dim), np.eye(space.dim))
    bound, why = _on_slice(whole, sensitivity, list(found), limits, 1, 0.0)
    return bound, reason if space.discrete else why


def _on_slice(
    part: Slice,
    sensitivity: Sensitivity,
    found: list[Array],
    limits: ProofLimits,
    copies: int,
    below: float,
) -> tuple[float, str]:
    """The hierarchy's bound on one slice. Its maximisers are added to `found`."""
    part = part.straightened()
    region, degree = part.region, sensitivity.regressors.basis.degree(part.columns)
    least = max(degree, *((piece.degree + 1) // 2 for piece in region.domain.pieces), 1)
    orders = limits.orders(region.dim, least, copies)
    advice = "raise max_order to go on, at a cost that grows steeply"
    if not orders:
        moments = math.comb(region.dim + 2 * least, region.dim)
        return (
            math.inf,
            f"the hierarchy starts at order {least}, with {moments:,} moments; {advice}",
        )
    if limits.time_left == 0:
        return math.inf, "time_limit was reached"
    series = region.interpolate(lambda v: sensitivity(part.lift(v)), 2 * degree)
    total = float(np.abs(series.coefficients).sum())
    if total * (1 + ROUNDING) <= below:
        return total * (1 + ROUNDING), ""
    starts = part.lower(found[0])
    starts = starts[np.argsort(-series(starts), kind="stable")]
    # The tolerance of `maximize` is relative to the variation, and that of a design to the height.
    variation = float(np.linalg.norm(series.coefficients[1:]))
    tol = limits.tol / 4 * float(sensitivity(found[0]).max()) / (variation + ROUNDING * total)
    attempts: list[dict[str, Any]] = [{"max_order": orders[-1]}]
    if guess := _likely_order(region, orders):
        attempts.insert(0, {"order": guess})
    upper = math.inf
    for limit in attempts:
        try:
            result = ls.maximize(
                series,
                region,
                tol=min(max(tol, 10 * ROUNDING), 0.1),
                time_limit=limits.time_left or None,
                starts=region.from_unit(starts) if len(starts) else None,
                solver=limits.solver,
                all_points=False,
                **limit,
            )
        except ls.TooLarge as error:
            return upper, str(error)
        upper = min(upper, result.upper_bound + ROUNDING * total)
        if result.status == "optimal" or limits.time_left == 0:
            break
    found.append(part.lift(region.to_unit(result.points)))
    stopped = f"the hierarchy stopped at order {result.order}; {advice}"
    return upper, ("time_limit was reached" if limits.time_left == 0 else stopped)


def _likely_order(region: ls.Region, orders: range) -> int | None:
    """Where constraints cut each other, low orders seldom suffice. Skip them, if cheap."""
    piece = region.domain.pieces[0]
    if len(piece.g) < 3 or all(len(g.variables) == 1 for g in piece.g):
        return None
    cheap = [r for r in orders[1:3] if math.comb(region.dim + 2 * r, region.dim) <= CHEAP_MOMENTS]
    return max(cheap, default=None)
