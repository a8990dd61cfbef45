"""The loop that climbs the hierarchy for one polynomial on one basic set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from flint import fmpq

from ..certificates.witness import Scaled
from ..common import Array, progress
from ..domains.bounds import Box
from ..domains.piece import MONOMIAL_DEGREE, Piece
from ..polynomials.exact import ZERO, Polynomial, rational
from ..polynomials.frame import Frame
from ..relaxation.setting import Setting
from ..relaxation.sparsity import Clique
from .attempt import Attempt
from .outcome import Outcome
from .settings import Settings, least_order
from .zoom import Zoom

MONOMIAL_DIM = 7  # From here on orders stay low, and monomials give sparser blocks.
FLOAT_BITS, FLOAT_TIE = 30, 1e-13  # A denominator with more bits is taken to come from a float.
MOST_FRAMES = 3
PINNED = fmpq(1, 2**50)  # The unit of a fixed variable, relative to its value.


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
        self.least = least_order(objective.degree, piece.degree)
        self.first = settings.first_order(self.least)
        self.attempts = [self._attempt(_pinned(box) if box else piece.frame([objective]), box)]
        self.zoom = Zoom(self.attempts[0])
        self._favourite: Attempt | None = None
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
        """Raise the order until the answer is final or a limit is met; yield the best so far."""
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

    def _frames(self) -> Iterator[Attempt]:
        """The attempts to run at one order. Later ones are made only if earlier ones fall short."""
        if self._favourite:
            yield self._favourite
            return
        first, *others = self.attempts
        yield first
        # In a box, a second frame has had its chance unless it gave the better bound.
        for other in others:
            better = other.witness and (
                not first.witness or other.witness.bound > first.witness.bound
            )
            if not self.box or not first.witness or better or self.zoom.natural():
                yield other
        yield from self._new_attempt(self.zoom.natural())
        yield from self._new_attempt(
            self.zoom.around(self.outcome().points, self.attempts[-1].setting.frame)
        )

    def _new_attempt(self, frame: Frame | None) -> Iterator[Attempt]:
        tried = [attempt.setting.frame for attempt in self.attempts]
        if frame and len(tried) < MOST_FRAMES and self.zoom.is_new(frame, tried):
            points = self.outcome().points
            self.attempts.append(self._attempt(frame, None))
            self.offer(points)
            yield self.attempts[-1]

    def _scale(self) -> fmpq:
        """The size of the objective that `tol` is relative to."""
        first = self.attempts[0].target
        best = min((a.upper for a in self.attempts if a.upper is not None), default=None)
        if self.box is None:
            drop = ZERO if best is None else abs(best - first.offset)
            return max(min(attempt.target.spread for attempt in self.attempts), drop)
        if best is None or not self.zoom.natural():
            return first.spread
        inner = self.zoom.natural_target
        return min(first.spread, max(inner.spread, abs(best - inner.offset)))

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
            ranks=attempt.reader.ranks,
            estimate=attempt.estimate,
            note="; ".join(filter(None, [attempt.note, self.note])),
            unit=frame.floats[1],
        )
        return replace(view, complete=view.status == "optimal" and attempt.reader.flat)

    @cached_property
    def _noise(self) -> fmpq:
        """Coefficients computed in floats break, by their rounding, ties that were meant."""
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
