"""Second frames, for when the first one hides what matters: a huge box, or a far minimiser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..certificates.witness import Scaled
from ..common import Array
from ..domains.piece import Piece
from ..domains.shape import FAR
from ..domains.units import natural_frame
from ..polynomials.exact import Polynomial, rational
from ..polynomials.frame import Frame
from ..relaxation.setting import Setting
from .attempt import Attempt

WELL_SCALED = 1e-2  # The least derivative of a normalised polynomial at a solution.
SINGULAR_ZOOM = 1024
# A second frame is worth a solve if its units differ by the first factor, or the objective's top
# terms by the second.
ZOOM, HIDDEN = 6, 1e4


class Zoom:
    """Proposes frames from what the first attempt has found so far."""

    def __init__(self, first: Attempt) -> None:
        self.first, self.piece, self.frame = first, first.setting.piece, first.setting.frame
        self.boxed = first.setting.box is not None
        self.factor = rational(min(ZOOM, HIDDEN ** (1 / max(first.target.original.degree, 1))))

    def natural(self) -> Frame | None:
        """The polynomials' own frame, if the box is so much wider that it hides their features."""
        return self._natural if self.boxed and self._looks_loose() else None

    @cached_property
    def natural_target(self) -> Scaled:
        assert self._natural is not None
        setting = Setting(Piece(self.piece.variables), self._natural, False, None)
        return Scaled.of(self.first.target.user, setting)

    def around(self, points: Array, base: Frame) -> Frame | None:
        """A frame centred on the best points, unless the box suits them."""
        shape = self.first.setting.shape
        if not len(points) or not shape.is_dense or np.abs(base.to_unit(points)).max() > FAR:
            return None
        singular = self.boxed and shape.is_singular(self.first.minimisers.points).any()
        if self.boxed and not singular and not self._looks_loose():
            return None
        steps = np.round(base.to_unit(points).mean(axis=0) * 2**20).tolist()
        centre = tuple(
            c + s * rational(k) / 2**20 for c, s, k in zip(base.centre, base.scale, steps)
        )
        if singular:
            # Without an interior, the gap is the square root of the solver's error times the unit.
            return Frame(centre, tuple(s / SINGULAR_ZOOM for s in self.frame.scale))
        return self._balanced(Frame(centre, base.scale), recentre=False)

    def is_new(self, frame: Frame, tried: Sequence[Frame]) -> bool:
        def alike(old: Frame) -> bool:
            return all(
                max(s, t) < self.factor * min(s, t) and abs(a - b) < 2 * min(s, t)
                for a, b, s, t in zip(frame.centre, old.centre, frame.scale, old.scale)
            )

        return not any(map(alike, tried))

    def without_box(self) -> Piece | None:
        """The set less the constraints that draw its box, if that box is far too wide to matter."""
        if not self.natural():
            return None
        return replace(self.piece, g=tuple(g for g in self.piece.g if not self._draws_box(g)))

    @cached_property
    def _natural(self) -> Frame | None:
        frame = self._balanced(self.frame, recentre=True)
        pairs = zip(frame.scale, self.frame.scale)
        return frame if any(wide > self.factor * small for small, wide in pairs) else None

    def _balanced(self, prior: Frame, recentre: bool) -> Frame:
        # Constraints that only draw the box say nothing about what is inside it.
        inner = [p for p in self.piece.g + self.piece.h if not (self.boxed and self._draws_box(p))]
        free = [True] * self.piece.dim
        frame = natural_frame([self.first.target.user], inner, prior, free, recentre)
        if not self.boxed:
            return frame
        return Frame(frame.centre, tuple(map(min, frame.scale, self.frame.scale)))

    def _draws_box(self, constraint: Polynomial) -> bool:
        if constraint.degree <= 1:
            return True
        alone = Piece(self.piece.variables, (constraint,)).box.closed
        return all(alone[j] for j in constraint.variables)

    def _looks_loose(self) -> bool:
        """Is the objective, or an active constraint, far flatter at the best point than overall?"""
        if self.first.target.source is not None or not self.first.order:
            return False
        return not self.first.minimisers.values or self.first.minimisers.flatness() < WELL_SCALED
