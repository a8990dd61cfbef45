"""The loop that climbs the hierarchy for one polynomial on one basic set."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from flint import fmpq

from ..certificates.witness import Scaled
from ..common import Array, progress
from ..domains.bounds import Box
from ..domains.piece import MONOMIAL_DEGREE, Piece
from ..domains.shape import DENSE_DIM
from ..domains.units import natural_frame
from ..polynomials.exact import Polynomial, rational, to_float
from ..polynomials.frame import Frame
from ..relaxation.setting import Setting
from ..relaxation.sparsity import Clique
from .attempt import Attempt
from .outcome import Outcome
from .settings import Settings

MONOMIAL_DIM = 7  # From here on orders stay low, and monomials give sparser blocks.
WELL_SCALED = (
    1e-2  # The least share of a polynomial's size that its derivatives have at a solution.
)
FLOAT_BITS, FLOAT_TIE = 30, 1e-13  # A denominator with more bits is taken to come from a float.
SINGULAR_ZOOM = 1024
PINNED = fmpq(1, 2**50)  # The unit of a fixed variable, relative to its value.
# A second frame is worth a solve if its units differ by the first factor, or the objective's top
# terms by the second.
ZOOM, HIDDEN = 6, 1e4


def uses_chebyshev(box: Box | None, largest_clique: int, degree: int) -> bool:
    return box is not None and (largest_clique < MONOMIAL_DIM or degree > MONOMIAL_DEGREE + 2)


class Climb:
    """`objective` is in the user's monomials, or else in the coordinates of `source`."""

    def __init__(
        self,
        objective: Polynomial,
        source: Frame | None,
        piece: Piece,
        box: Box | None,
        settings: Settings,
        cliques: Sequence[Clique] | None = None,
    ) -> None:
        self.objective, self.source, self.piece, self.box = objective, source, piece, box
        settings = replace(settings, converges=box is not None)
        self.settings, self.cliques = settings, cliques
        self.least = max(math.ceil(max(objective.degree, piece.degree) / 2), 1)
        self.zoom = min(ZOOM, HIDDEN ** (1 / max(objective.degree, 1)))
        self.first = settings.first_order(self.least)
        self.attempts = [self._attempt(_pinned(box) if box else piece.frame([objective]), box)]
        self.met_at: int | None = None
        self.note = ""

    def _attempt(self, frame: Frame, box: Box | None) -> Attempt:
        largest = max(map(len, self.cliques)) if self.cliques else self.piece.dim
        chebyshev = uses_chebyshev(box, largest, 2 * self.least)
        setting = Setting(
            self.piece, frame, chebyshev, box, tighten=self.settings.tighten, cliques=self.cliques
        )
        return Attempt(setting, Scaled.of(self.objective, setting, self.source), self.settings)

    def offer(self, points: Array) -> None:
        """Points in the user's coordinates, to start from."""
        if len(points):
            self.attempts[-1].minimisers.offer(self.attempts[-1].setting.frame.to_unit(points))

    def orders(self, cutoff: fmpq | None = None) -> Iterator[Outcome]:
        """Raise the order until the answer is final or a limit is reached; yield the best so far."""
        size, order = self.attempts[0].size, self.first
        for order in progress(range(self.first, 10**6), "order"):
            if order > self.first and (
                reason := self.settings.obstacle(order, self.first, self.met_at, size)
            ):
                self.note = reason
                break
            last = self.settings.obstacle(order + 1, self.first, self.met_at, size) is not None
            for attempt in self._frames():
                attempt.solve(order, rational(self.settings.tol) * self._scale(), last)
                outcome = self.outcome()
                if outcome.status in ("optimal", "infeasible") or self.settings.solver.expired:
                    # The frame that succeeded goes first from now on.
                    self._favourite = attempt
                    break
            if outcome.status == "optimal" and self.met_at is None:
                self.met_at = order
            beaten = cutoff is not None and outcome.lower is not None and outcome.lower > cutoff
            done = self.met_at is not None and (outcome.complete or not self.settings.all_points)
            if self.met_at is None and all(attempt.exhausted for attempt in self.attempts):
                self.note, done = "without constraints, higher orders prove no more", True
            if outcome.empty or beaten or done:
                break
            yield outcome
        yield self.outcome()

    _favourite: Attempt | None = None

    def _frames(self) -> Iterator[Attempt]:
        """The attempts to run at one order. Later ones are made only if earlier ones fall short."""
        if self._favourite:
            yield self._favourite
            return
        first, *others = self.attempts
        yield first
        # In a box, a second frame has had its chance unless it gave the better bound.
        for other in others:
            if (
                not self.box
                or not first.witness
                or (other.witness and other.witness.bound > first.witness.bound)
                or self._natural()
            ):
                yield other
        for make in (self._natural, self._around_best):
            frame = make() if len(self.attempts) < 3 else None
            if frame and all(
                _differs(frame, attempt.setting.frame, rational(self.zoom))
                for attempt in self.attempts
            ):
                points = self.outcome().points
                self.attempts.append(self._attempt(frame, None))
                self.offer(points)
                yield self.attempts[-1]

    def _natural(self) -> Frame | None:
        """The polynomials' own frame, if the box is so much wider that it hides their features."""
        return self._inner[0] if self.box and self._looks_loose() else None

    def _around_best(self) -> Frame | None:
        points, first = self.outcome().points, self.attempts[0]
        if not len(points) or self.piece.dim > DENSE_DIM:
            return None
        singular = self.box and first.setting.shape.is_singular(first.minimisers.points).any()
        if self.box and not singular and not self._looks_loose():
            return None
        base = self.attempts[-1].setting.frame
        steps = np.round(base.to_unit(points).mean(axis=0) * 2**20).tolist()
        centre = (c + s * rational(k) / 2**20 for c, s, k in zip(base.centre, base.scale, steps))
        if singular:
            # Without an interior, the gap is the square root of the solver's error times the unit.
            return Frame(tuple(centre), tuple(s / SINGULAR_ZOOM for s in first.setting.frame.scale))
        return self._balanced(Frame(tuple(centre), base.scale), recentre=False)

    def _balanced(self, prior: Frame, recentre: bool) -> Frame:
        # Constraints that only draw the box say nothing about what is inside it.
        inner = [p for p in self.piece.g + self.piece.h if not (self.box and self._draws_box(p))]
        user = self.attempts[0].target.user
        frame = natural_frame([user], inner, prior, [True] * self.piece.dim, recentre)
        if self.box is None:
            return frame
        return Frame(
            frame.centre, tuple(map(min, frame.scale, self.attempts[0].setting.frame.scale))
        )

    def without_box(self) -> Piece | None:
        """The set less the constraints that draw its box, if that box is far too wide to matter."""
        if not (self.box and self._looks_loose() and self._inner[0]):
            return None
        return replace(self.piece, g=tuple(g for g in self.piece.g if not self._draws_box(g)))

    def _draws_box(self, constraint: Polynomial) -> bool:
        if constraint.degree <= 1:
            return True
        alone = Piece(self.piece.variables, (constraint,)).box.closed
        return all(alone[j] for j in constraint.variables)

    @cached_property
    def _inner(self) -> tuple[Frame | None, Scaled | None]:
        outer = self.attempts[0].setting.frame
        frame = self._balanced(outer, recentre=True)
        if not any(
            to_float(wide / small) > self.zoom for small, wide in zip(frame.scale, outer.scale)
        ):
            return None, None
        return frame, Scaled.of(
            self.objective, Setting(Piece(self.piece.variables), frame, False, None), self.source
        )

    def _looks_loose(self) -> bool:
        """Is the objective, or an active constraint, far flatter at the best point than overall?"""
        attempt = self.attempts[0]
        if self.source is not None or not attempt.order:
            return False
        if not attempt.minimisers.values:
            return True
        return attempt.minimisers.flatness() < WELL_SCALED

    def _scale(self) -> fmpq:
        """The size of the objective that `tol` is relative to."""
        spreads = [attempt.target.spread for attempt in self.attempts]

        offset = self.attempts[0].target.offset
        uppers = [attempt.upper for attempt in self.attempts if attempt.upper is not None]
        inner = self._inner[1] if self.box and uppers and self._looks_loose() else None
        if self.box is None:
            return max(min(spreads), abs(min(uppers, default=offset) - offset))
        if inner is None:
            return spreads[0]
        return min(spreads[0], max(inner.spread, abs(min(uppers) - inner.offset)))

    def outcome(self) -> Outcome:
        dim, scale, tol = self.piece.dim, self._scale(), self.settings.tol
        order = max(attempt.order for attempt in self.attempts)
        for attempt in self.attempts:
            if attempt.emptiness:
                return Outcome(
                    np.zeros((0, dim)), witnesses=(attempt.emptiness,), empty=True, order=order
                )
        witnesses = [attempt.witness for attempt in self.attempts if attempt.witness]
        witness = max(witnesses, key=lambda one: one.bound, default=None)
        views = [self._view(attempt, scale) for attempt in reversed(self.attempts)]
        least = min((view.upper for view in views if view.upper is not None), default=None)
        if least is not None:
            tie = max(view.tie for view in views)
            views = [view for view in views if view.upper is not None and view.upper <= least + tie]
        return replace(
            max(views, key=lambda view: view.complete),
            lower=witness.bound if witness else None,
            witnesses=(witness,) if witness else (),
            order=order,
            tol=tol,
        ).best_only()

    def _view(self, attempt: Attempt, scale: fmpq) -> Outcome:
        """What one attempt shows alone."""
        frame, found = attempt.setting.frame, attempt.minimisers
        view = Outcome(
            np.clip(frame.from_unit(found.points), *self._limits),
            tuple(map(attempt.target.unscaled, found.values)),
            attempt.witness.bound if attempt.witness else None,
            scale=scale,
            tol=self.settings.tol,
            tie=max(rational(found.uncertainty()) * attempt.target.height, self._noise * scale),
            ranks=attempt.ranks,
            estimate=attempt.estimate,
            note="; ".join(filter(None, [attempt.note, self.note])),
            unit=frame.floats[1],
        )
        return replace(view, complete=view.status == "optimal" and attempt.flat)

    @cached_property
    def _noise(self) -> fmpq:
        """Coefficients that were computed in floats break, by their rounding, ties that were
        meant.
        """
        values = (
            c for p in (self.objective, *self.piece.g, *self.piece.h) for c in p.terms.values()
        )
        return rational(FLOAT_TIE * any(value.q.bit_length() > FLOAT_BITS for value in values))

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        return self.piece.box.floats()


def _pinned(box: Box) -> Frame:
    """The box's frame, in which a fixed variable adds nothing to the size of any polynomial."""
    frame, pairs = box.frame(), zip(box.lower, box.upper)
    return Frame(
        frame.centre, tuple(s * PINNED if a == b else s for s, (a, b) in zip(frame.scale, pairs))
    )


def _differs(new: Frame, old: Frame, zoom: fmpq) -> bool:
    return any(
        not (s < zoom * t and t < zoom * s and abs(a - b) < 2 * min(s, t))
        for a, b, s, t in zip(new.centre, old.centre, new.scale, old.scale)
    )
