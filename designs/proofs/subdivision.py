"""A proven bound on a sensitivity that is not a polynomial, by subdividing the unit box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import sympy as sp

from lasserre.common import Array

from ..problem.boxes import MAX_COMBINATIONS, NARROWEST, first_boxes, halved
from ..problem.coordinates import Coordinates
from ..problem.limits import OUT_OF_TIME, DesignLimits, Effort
from ..problem.samples import feasible
from ..problem.sensitivity import Sensitivity
from ..problem.smooth_terms import SmoothTerms
from ..smooth.formulas import balls, evaluate
from ..smooth.intervals import Ball
from ..smooth.ridges import ridge_forms
from ..spaces.space import grid
from .jumps import Jumps
from .taylor import (
    ROUNDING,
    lagrangian,
    quadratic_maximum,
    sensitivity_model,
    taylor_model,
)

# The work on a box is the number of entries in the Hessians of all terms, for all draws.
WORK_AT_ONCE = 400_000
WORK_PER_SECOND = 2e7  # Of the reference core.
LEAST_WORK = 50  # Of a box, for what does not grow with the Hessians.
MAX_FACES = 2**17  # With more, the whole box is the better start.
AT_END = 1e-14  # Rounding moves the side of a box by less than this.
FEW_BOXES = 64  # Fewer boxes cost no less, so they are split further before they are bounded.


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


def _first_faces(terms: SmoothTerms) -> tuple[Array, Array]:
    """The centres and radii of faces of the box, one of which holds a maximiser.

    Of the factors that no constraint holds, only one for each ridge form need leave its ends.
    """
    space = terms.coordinates.space
    centres, radii = map(np.vstack, zip(*first_boxes(space)))
    forms = ridge_forms(terms.expressions, [space.variables[j] for j in space.unconstrained])
    used = [{j for j, slope in zip(space.unconstrained, form) if slope != 0} for form in forms]
    curved = set().union(*(own for own in used if len(own) == 1))
    straight = [j for j in space.unconstrained if j not in curved and radii[0, j]]
    # A form with parameters is another one for each draw of a prior.
    inner = terms.draws * sum(bool(own - curved) for own in used)
    ends = len(straight) - inner
    if ends <= 0 or len(centres) * math.comb(len(straight), ends) * 2**ends > MAX_FACES:
        return centres, radii
    faces = np.zeros((math.comb(len(straight), ends), 2**ends, space.dim))
    for face, columns in zip(faces, combinations(straight, ends)):
        face[:, columns] = grid([(-1.0, 1.0)] * ends)
    faces = faces.reshape(-1, space.dim)
    return (
        (centres[:, None] + faces).reshape(-1, space.dim),
        (radii[:, None] * (faces == 0)).reshape(-1, space.dim),
    )


class _Subdivision:
    """The boxes with the highest bounds are split first. `lower` is the highest value met."""

    def __init__(
        self, terms: SmoothTerms, sensitivity: Sensitivity, lower: float, limits: DesignLimits
    ) -> None:
        self._terms = terms
        self._sensitivity = sensitivity
        self._limits = limits
        self._space = terms.coordinates.space
        self._jumps = Jumps(terms)
        self._natural = Coordinates(self._space, {})
        entries = terms.draws * len(terms.names) * (len(self._space.moving) + 1) ** 2
        self._cost = LEAST_WORK + entries
        self._batch = max(WORK_AT_ONCE // self._cost, 2)
        self._effort = Effort(limits)
        self.lower = lower
        self.found: list[Array] = []
        self.reason = ""

    def bound(
        self, inequalities: Sequence[sp.Expr], equalities: Sequence[sp.Expr], share: float
    ) -> float:
        """The bound on one piece, with this share of the effort that is left."""
        effort = self._effort.share(share)
        limits = effort.limits
        constraints = [*inequalities, *equalities]
        is_equality = np.arange(len(constraints)) >= len(inequalities)
        centres, radii = _first_faces(self._terms)
        waiting = Boxes(centres[:0], radii[:0], np.empty(0), np.empty(0, dtype=int))
        settled = 0.0
        while True:
            parts = np.array_split(np.arange(len(centres)), -(-len(centres) // self._batch))
            fresh = [self._bounded(centres[n], radii[n], constraints, is_equality) for n in parts]
            effort.charge(len(centres) * self._cost / WORK_PER_SECOND)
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
            if not effort.left:
                advice = "the subdivision of the domain stopped; pass a time_limit to go on"
                self.reason = OUT_OF_TIME if limits.expired else advice
                return max(settled, float(waiting.bounds.max()))
            # Taking a share of all boxes keeps the cost of sorting them in proportion.
            count = max(self._batch // 2, len(waiting.bounds) // 50)
            order = np.argsort(-waiting.bounds)
            highest = waiting.select(order[:count])
            waiting = waiting.select(order[count:])
            centres, radii = halved(highest.centres, highest.radii, highest.splits)
            few = min(FEW_BOXES, self._batch) if len(self._space.moving) == 1 else 0
            while 2 * len(centres) <= few and radii.any():
                centres, radii = halved(centres, radii, radii.argmax(axis=1))

    def _bounded(
        self, centres: Array, radii: Array, constraints: list[sp.Expr], is_equality: Array
    ) -> Boxes:
        """The boxes that may hold a feasible point, with their bounds."""
        moving = self._space.moving
        over = evaluate(constraints, self._natural.over(centres, radii))
        ranges = balls([jet.value for jet in over], (1, len(centres)))
        lowest = (ranges.middle - ranges.radius)[0]
        highest = (ranges.middle + ranges.radius)[0]
        possible = ((highest >= 0) & ((lowest <= 0) | ~is_equality)).all(axis=1)
        centres = centres[possible]
        radii = radii[possible]
        if not len(centres):
            return Boxes(centres, radii, np.empty(0), np.empty(0, dtype=int))
        widths = radii[:, moving].T
        value, gradient, hessian, plain = sensitivity_model(
            self._terms, self._sensitivity, centres, radii
        )
        bounds = np.fmin(plain, quadratic_maximum(value, gradient, hessian, widths))
        cutting = lowest[possible] <= 0
        # A constraint that only touches a box, as an end of a range does, needs no multiplier.
        is_crossed = lowest[possible] < -1e-9 * ranges.radius[0, possible]
        cut = np.flatnonzero((is_crossed | is_equality).any(axis=1) & (bounds > self.lower))
        slopes = gradient.size
        if len(cut) and len(moving):
            model = taylor_model(constraints, self._natural, centres[cut], radii[cut], None)
            own = value[cut], gradient.select(cut), hessian.select(cut)
            terms = lagrangian(*own, model, cutting[cut], is_equality, widths[:, cut])
            bounds[cut] = np.fmin(bounds[cut], quadratic_maximum(*terms, widths[:, cut]))
            slopes[:, cut] = terms[1].size
        bounds = np.fmin(bounds, self._jumps.bounds(self._sensitivity, centres, radii))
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
        Where s is strictly concave, the interval Newton method encloses the maximum.
        """
        space = self._space
        middles = centres[:, space.moving].T
        widths = radii[:, space.moving].T
        bends = np.einsum("iib->ib", hessian.middle)
        doubts = np.einsum("iib->ib", hessian.radius) * (1 + ROUNDING)
        drift = gradient.radius + np.einsum("ijb,jb->ib", hessian.size, widths)
        drift *= 1 + ROUNDING
        is_free = np.isin(space.moving, space.unconstrained)[:, None] & (widths > 0)
        is_monotone = is_free & (np.abs(gradient.middle) > drift)
        # A box that holds both ends of a range has two such faces, so it is halved first.
        is_convex = is_free & (bends > doubts) & (widths < 1 - AT_END)
        is_concave = is_free & (bends < -doubts) & np.isfinite(drift)
        ends = np.where(is_monotone, np.sign(gradient.middle), np.sign(middles))
        is_cut = is_monotone | is_convex
        peaks = middles - gradient.middle / bends
        reach = (drift + bends * widths) / -bends + AT_END * (1 + np.abs(peaks))
        low = np.where(is_concave, np.clip(peaks - reach, -1, 1), -1.0)
        high = np.where(is_concave, np.clip(peaks + reach, -1, 1), 1.0)
        low = np.maximum(np.where(is_cut, ends, low), middles - widths - AT_END)
        high = np.minimum(np.where(is_cut, ends, high), middles + widths + AT_END)
        is_trimmed = is_cut | (is_concave & (high - low < widths))
        centres = centres.copy()
        radii = radii.copy()
        centres[:, space.moving] = np.where(is_trimmed, (low + high) / 2, middles).T
        radii[:, space.moving] = np.where(is_trimmed, np.maximum(high - low, 0) / 2, widths).T
        return centres, radii, ~(is_trimmed & (low > high)).any(axis=0)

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
