"""A proven bound on a sensitivity that is not a polynomial, by subdividing the unit box.

On a box with centre c, Taylor's theorem gives s(c + t) <= s(c) + g . t + t' H t / 2 for some H in
an interval enclosure of the Hessian. Its excess over the true maximum falls with the square of the
box's width. Where a constraint p >= 0 cuts the box, s + lambda p with lambda >= 0 takes the place
of s, and keeps that rate on the boundary. Near a kink or an infinite slope, the plain range serves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from lasserre.common import Array

from ..smooth.formulas import Jet, evaluate, stacked
from ..smooth.intervals import EPSILON, Interval
from ..spaces.space import DesignSpace
from .coordinates import Coordinates
from .limits import OUT_OF_TIME, DesignLimits
from .samples import feasible
from .sensitivity import Sensitivity
from .smooth_terms import SmoothTerms

# The work on a box is the number of entries in the Hessians of all terms, for all draws.
WORK_AT_ONCE = 400_000
MAX_WORK = 1.5e8  # Without a time limit, a proof ends here: after about ten seconds.
LEAST_WORK = 50  # Of a box, for what does not grow with the Hessians.
MAX_COMBINATIONS = 2**20  # Of levels. Each is a box to start from.
NARROWEST = 1e-14  # Floats cannot halve a box in unit coordinates much further.
ROUNDING = 1e-13  # What the sums of a bound may lose, relative to the bound.
FEW_BOXES = 64  # Fewer boxes cost no less, so they are split further before they are bounded.
FINITE_ROUNDS = 200


class Ball(NamedTuple):
    """All numbers within `radius` of `middle`."""

    middle: Array
    radius: Array

    @property
    def size(self) -> Array:
        return np.abs(self.middle) + self.radius

    def select(self, index: Array) -> Ball:
        """Some entries of the last axis."""
        return Ball(self.middle[..., index], self.radius[..., index])


class Taylor(NamedTuple):
    """Functions on boxes: values and gradients at the centres; Hessians and ranges on the boxes.

    The axes are the coordinates, if any, then the draws, the boxes and the functions.
    """

    value: Ball
    gradient: Ball
    hessian: Ball
    range: Ball


class Boxes(NamedTuple):
    """Unit boxes, each with a bound and the coordinate that it is best split in, or -1."""

    centres: Array
    radii: Array
    bounds: Array
    splits: Array

    def select(self, index: Array) -> Boxes:
        return Boxes(*(part[index] for part in self))


def bound_on_boxes(
    terms: SmoothTerms, sensitivity: Sensitivity, known: Array, limits: DesignLimits
) -> tuple[float, Array, str]:
    """A bound on the maximum, feasible points that beat the `known` ones, and why it is loose."""
    space = terms.coordinates.space
    if space.count(space.free_levels) > MAX_COMBINATIONS:
        return math.inf, known[:0], "there are too many combinations of levels to take each in turn"
    search = _Subdivision(terms, sensitivity, float(sensitivity(known).max()), limits)
    pieces = space.region.domain.pieces
    with np.errstate(all="ignore"):
        upper = max(
            search.bound(piece.inequalities, piece.equalities, 1 / (len(pieces) - number))
            for number, piece in enumerate(pieces)
        )
    return upper, np.vstack([known[:0], *search.found]), search.reason


def _first_boxes(space: DesignSpace) -> Iterator[tuple[Array, Array]]:
    """The centres and radii of the whole continuous box at each combination of levels."""
    for centres in space.listing(space.free_levels):
        radii = np.zeros_like(centres)
        radii[:, space.moving] = space.region.upper[space.moving] > space.region.lower[space.moving]
        yield centres, radii


def _halved(centres: Array, radii: Array, splits: Array) -> tuple[Array, Array]:
    steps = np.zeros_like(radii)
    rows = np.arange(len(radii))
    steps[rows, splits] = radii[rows, splits] / 2
    both = np.append(rows, rows[steps.any(axis=1)])
    signs = np.where(np.arange(len(both)) < len(rows), -1, 1)[:, None]
    return centres[both] + signs * steps[both], (radii - steps)[both]


class _Subdivision:
    """The boxes with the highest bounds are split first. `lower` is the highest value met."""

    def __init__(
        self, terms: SmoothTerms, sensitivity: Sensitivity, lower: float, limits: DesignLimits
    ) -> None:
        self._terms = terms
        self._sensitivity = sensitivity
        self._limits = limits
        self._space = terms.coordinates.space
        self._natural = Coordinates(self._space, {})
        entries = terms.draws * len(terms.names) * (len(self._space.moving) + 1) ** 2
        self._cost = LEAST_WORK + entries
        self._batch = max(WORK_AT_ONCE // self._cost, 2)
        self._work_left = MAX_WORK if limits.time_limit is None else math.inf
        self.lower = lower
        self.found: list[Array] = []
        self.reason = ""

    def bound(
        self, inequalities: Sequence[sp.Expr], equalities: Sequence[sp.Expr], share: float
    ) -> float:
        """The bound on one piece, with this share of the work and the time that are left."""
        limits = self._limits.share(share)
        stop = self._work_left * (1 - share) if self._work_left < math.inf else 0.0
        constraints = [*inequalities, *equalities]
        is_equality = np.arange(len(constraints)) >= len(inequalities)
        centres, radii = map(np.vstack, zip(*_first_boxes(self._space)))
        waiting = Boxes(centres[:0], radii[:0], np.empty(0), np.empty(0, dtype=int))
        settled = 0.0
        while True:
            parts = np.array_split(np.arange(len(centres)), -(-len(centres) // self._batch))
            fresh = [self._bounded(centres[n], radii[n], constraints, is_equality) for n in parts]
            self._work_left -= len(centres) * self._cost
            waiting = Boxes(*map(np.concatenate, zip(waiting, *fresh)))
            is_open = waiting.bounds > self.lower * (1 + limits.tol / 4)
            widest = waiting.radii.max(axis=1)
            # A box that has just shrunk to a point still has the bound from before.
            is_open &= (widest > NARROWEST) | ((widest == 0) & (waiting.splits >= 0))
            settled = max(settled, waiting.bounds[~is_open].max(initial=0.0))
            waiting = waiting.select(is_open)
            if not len(waiting.bounds):
                self.reason = self.reason or "rounding in the model's terms hides the rest"
                return settled
            if limits.expired or self._work_left <= stop:
                advice = "the subdivision of the domain stopped; pass a time_limit to go on"
                self.reason = OUT_OF_TIME if limits.expired else advice
                return max(settled, float(waiting.bounds.max()))
            # Taking a share of all boxes keeps the cost of sorting them in proportion.
            count = max(self._batch // 2, len(waiting.bounds) // 50)
            order = np.argsort(-waiting.bounds)
            highest = waiting.select(order[:count])
            waiting = waiting.select(order[count:])
            centres, radii = _halved(highest.centres, highest.radii, highest.splits)
            few = min(FEW_BOXES, self._batch) if len(self._space.moving) == 1 else 0
            while 2 * len(centres) <= few and radii.any():
                centres, radii = _halved(centres, radii, radii.argmax(axis=1))

    def _bounded(
        self, centres: Array, radii: Array, constraints: list[sp.Expr], is_equality: Array
    ) -> Boxes:
        """The boxes that may hold a feasible point, with their bounds."""
        moving = self._space.moving
        over = evaluate(constraints, self._natural.over(centres, radii))
        ranges = _balls([jet.value for jet in over], (1, len(centres)))
        lowest = (ranges.middle - ranges.radius)[0]
        highest = (ranges.middle + ranges.radius)[0]
        possible = ((highest >= 0) & ((lowest <= 0) | ~is_equality)).all(axis=1)
        centres = centres[possible]
        radii = radii[possible]
        if not len(centres):
            return Boxes(centres, radii, np.empty(0), np.empty(0, dtype=int))
        widths = radii[:, moving].T
        value, gradient, hessian, plain = self._sensitivity_model(centres, radii)
        bounds = np.fmin(plain, _quadratic_maximum(value, gradient, hessian, widths))
        cutting = lowest[possible] <= 0
        # A constraint that only touches a box, as an end of a range does, needs no multiplier.
        is_crossed = lowest[possible] < -1e-9 * ranges.radius[0, possible]
        cut = np.flatnonzero((is_crossed | is_equality).any(axis=1) & (bounds > self.lower))
        slopes = gradient.size
        if len(cut) and len(moving):
            model = _taylor(constraints, self._natural, centres[cut], radii[cut], None)
            own = value[cut], gradient.select(cut), hessian.select(cut)
            terms = _lagrangian(*own, model, cutting[cut], is_equality, widths[:, cut])
            bounds[cut] = np.fmin(bounds[cut], _quadratic_maximum(*terms, widths[:, cut]))
            slopes[:, cut] = terms[1].size
        bounds = np.fmin(bounds * (1 + ROUNDING), np.inf)
        self._probe(centres, radii, gradient.middle, np.fmin(bounds, value))
        if not len(moving):
            return Boxes(centres, radii, bounds, np.full(len(centres), -1))
        was_point = ~widths.any(axis=0)
        centres, radii, may_hold = self._on_faces(centres, radii, gradient, hessian)
        bounds[~may_hold] = 0.0
        widths = radii[:, moving].T
        # A slope alone costs the bound nothing, unless it is uncertain; curvature does.
        losses = widths * np.einsum("ijb,jb->ib", hessian.size, widths)
        losses[:, cut] += widths[:, cut] * slopes[:, cut]
        losses = np.where(np.isfinite(losses).all(axis=0) & losses.any(axis=0), losses, widths)
        losses[widths <= NARROWEST] = -1
        return Boxes(centres, radii, bounds, np.where(was_point, -1, moving[losses.argmax(axis=0)]))

    def _on_faces(
        self, centres: Array, radii: Array, gradient: Ball, hessian: Ball
    ) -> tuple[Array, Array, Array]:
        """The boxes, cut down to where a maximum can lie, and whether there is such a place.

        Along a coordinate that no constraint holds, s has no maximum inside the range where it is
        monotone or strictly convex. What is left of such a box is its face at an end of the range.
        """
        space = self._space
        middles = centres[:, space.moving].T
        widths = radii[:, space.moving].T
        drift = gradient.radius + np.einsum("ijb,jb->ib", hessian.size, widths)
        is_free = np.isin(space.moving, space.unconstrained)[:, None] & (widths > 0)
        is_monotone = is_free & (np.abs(gradient.middle) > drift * (1 + ROUNDING))
        bends = np.einsum("iib->ib", hessian.middle - hessian.radius * (1 + ROUNDING))
        is_convex = is_free & (bends > 0) & (widths < 1)
        ends = np.where(is_monotone, np.sign(gradient.middle), np.sign(middles))
        is_cut = is_monotone | is_convex
        centres = centres.copy()
        radii = radii.copy()
        centres[:, space.moving] = np.where(is_cut, ends, middles).T
        radii[:, space.moving] = np.where(is_cut, 0.0, widths).T
        return centres, radii, ~(is_cut & (ends * middles + widths < 1)).any(axis=0)

    def _sensitivity_model(self, centres: Array, radii: Array) -> tuple[Array, Ball, Ball, Array]:
        """Of s: an upper bound and the gradient at the centres, the Hessian, and a plain bound."""
        terms = self._terms
        typed = _taylor(terms.expressions, terms.coordinates, centres, radii, terms)
        h, slopes, bends, ranges = (
            _combined(ball, self._sensitivity.coefficients) for ball in typed
        )
        widths = radii[:, self._space.moving].T[:, None, :, None]
        prior = np.ones(1) if terms.prior is None else terms.prior

        def total(a: Array, b: Array) -> Array:
            return prior @ np.einsum("...r,...r->...", a, b)

        # Over a box, the functions stray from their values at the centre by no more than this.
        slope_drift = slopes.radius + (bends.size * widths[None]).sum(axis=1)
        drift = h.radius + (
            (np.abs(slopes.middle) + (slope_drift + slopes.radius) / 2) * widths
        ).sum(0)
        gradient = Ball(
            2 * total(h.middle, slopes.middle),
            2 * (total(h.radius, slopes.size) + total(np.abs(h.middle), slopes.radius)),
        )
        crossed = total((np.abs(slopes.middle) + slope_drift / 2)[:, None], slope_drift[None])
        own = total(np.abs(h.middle), bends.radius) + total(drift, bends.size)
        hessian = Ball(
            2
            * (total(slopes.middle[:, None], slopes.middle[None]) + total(h.middle, bends.middle)),
            2 * (crossed + crossed.swapaxes(0, 1) + own),
        )
        largest = np.fmin(ranges.size, np.abs(h.middle) + drift)
        offset = self._sensitivity.offset
        return offset + total(h.size, h.size), gradient, hessian, offset + total(largest, largest)

    def _probe(self, centres: Array, radii: Array, slopes: Array, heights: Array) -> None:
        """Try the highest centres and their uphill corners, in case the search missed a peak."""
        space = self._space
        best = np.argsort(-heights)[:4]
        best = best[heights[best] > self.lower * (1 + self._limits.tol / 40)]
        if not len(best):
            return
        corners = centres[best]
        corners[:, space.moving] += radii[best][:, space.moving] * np.sign(
            np.nan_to_num(slopes.T[best])
        )
        points = feasible(space, np.vstack([centres[best], corners]))
        values = np.nan_to_num(self._sensitivity(points), posinf=0.0)
        if values.max(initial=0.0) > self.lower:
            self.lower = float(values.max())
            self.found.append(points[[values.argmax()]])


def _balls(parts: Sequence[Interval | Array | None], shape: tuple[int, ...]) -> Ball:
    intervals = [Interval.of(0.0 if part is None else part) for part in parts]
    low = stacked([own.low for own in intervals], shape)
    return Ball(*Interval(low, stacked([own.high for own in intervals], shape)).ball())


def _taylor(
    expressions: Sequence[sp.Expr],
    coordinates: Coordinates,
    centres: Array,
    radii: Array,
    terms: SmoothTerms | None,
) -> Taylor:
    """For the expressions of `terms`, or for constraints, which have no parameters."""

    def jets(inputs: dict[sp.Symbol, Jet], second: bool) -> list[Jet]:
        if terms is None:
            return evaluate(expressions, inputs, second=second)
        return terms.jets(inputs, second=second)

    at_centres = jets(coordinates.over(centres, 0 * radii), False)
    on_boxes = jets(coordinates.over(centres, radii), True)
    dim = len(coordinates.space.moving)
    shape = (terms.draws if terms else 1, len(centres))
    return Taylor(
        _balls([jet.value for jet in at_centres], shape),
        _balls([jet.gradient for jet in at_centres], (dim, *shape)),
        _balls([jet.hessian for jet in on_boxes], (dim, dim, *shape)),
        _balls([jet.value for jet in on_boxes], shape),
    )


def _combined(ball: Ball, matrix: Array) -> Ball:
    """The functions times a matrix, with the rounding of that product."""
    radius = ball.radius + (matrix.shape[-2] + 2) * EPSILON * ball.size
    return Ball(ball.middle @ matrix, radius @ np.abs(matrix))


def _lagrangian(
    value: Array,
    gradient: Ball,
    hessian: Ball,
    constraints: Taylor,
    cutting: Array,
    is_equality: Array,
    widths: Array,
) -> tuple[Array, Ball, Ball]:
    """The model of s + lambda . p, with the multipliers that cancel most of the gradient."""
    normals = np.moveaxis(constraints.gradient.middle[:, 0] * widths[..., None], 1, 0)
    lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
    pull = np.nan_to_num((gradient.middle * widths).T[..., None], posinf=0.0, neginf=0.0)
    used = cutting | is_equality
    for _ in range(3):
        inverse = np.linalg.pinv(normals / lengths[:, None] * used[:, None], rcond=1e-8)
        multipliers = -(inverse @ pull)[..., 0] / lengths * used
        wrong = (multipliers < 0) & ~is_equality
        if not wrong.any():
            break
        used = used & ~wrong
    multipliers[wrong] = 0

    def weighted(ball: Ball) -> Ball:
        radius = (ball.radius + ROUNDING * ball.size)[..., 0, :, :] * np.abs(multipliers)
        return Ball((ball.middle[..., 0, :, :] * multipliers).sum(axis=-1), radius.sum(axis=-1))

    extra_value, extra_gradient, extra_hessian = map(weighted, constraints[:3])
    return (
        value + extra_value.middle + extra_value.radius,
        Ball(gradient.middle + extra_gradient.middle, gradient.radius + extra_gradient.radius),
        Ball(hessian.middle + extra_hessian.middle, hessian.radius + extra_hessian.radius),
    )


def _quadratic_maximum(value: Array, gradient: Ball, hessian: Ball, widths: Array) -> Array:
    """A bound on value + g . t + t' H t / 2 for |t| <= widths, one coordinate at a time.

    With t = widths * v, each product v_i v_j is at most (v_i^2 + v_j^2) / 2.
    """
    areas = widths[:, None] * widths[None]
    diagonal = np.einsum("iib->ib", hessian.middle * areas)
    bends = (hessian.size * areas).sum(axis=1) - np.abs(diagonal) + diagonal
    slopes = gradient.size * widths
    is_inside = slopes < -bends
    rises = np.where(is_inside, slopes**2 / (-2 * bends), slopes + bends / 2)
    return value + rises.sum(axis=0) + ROUNDING * (slopes + np.abs(diagonal)).sum(axis=0)


def check_bounded(terms: SmoothTerms) -> None:
    """Raise if a term has a pole in the domain, which a sample would miss."""
    space = terms.coordinates.space
    if space.count(space.free_levels) > MAX_COMBINATIONS:
        return
    natural = Coordinates(space, {})
    most = max(WORK_AT_ONCE // (terms.draws * len(terms.names) * 200), 4)
    for piece in space.region.domain.pieces if len(space.moving) else ():
        constraints = [*piece.inequalities, *piece.equalities, *(-h for h in piece.equalities)]
        centres, radii = next(_first_boxes(space))
        for _ in range(FINITE_ROUNDS):
            shape = (terms.draws, len(centres))
            with np.errstate(all="ignore"):
                jets = terms.jets(terms.coordinates.over(centres, radii), second=False)
                unbounded = ~np.isfinite(_balls([j.value for j in jets], shape).size.max(axis=0))
                jets = evaluate(constraints, natural.over(centres, radii), second=False)
                slack = _balls([jet.value for jet in jets], (1, len(centres)))
            suspect = unbounded.any(axis=1) & (slack.middle + slack.radius >= 0)[0].all(axis=1)
            if not suspect.any():
                break
            if radii.max() < NARROWEST:
                row = int(suspect.argmax())
                what = "has no bound that can be proved near"
                raise ValueError(terms.fault(int(unbounded[row].argmax()), centres[row], what))
            # A pole may be a whole surface. A few of its boxes are enough to find it.
            chosen = np.flatnonzero(suspect)[:: 1 + int(suspect.sum()) // most]
            centres, radii = _halved(centres[chosen], radii[chosen], radii[chosen].argmax(axis=1))
