"""One basic semi-algebraic set, in the user's variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ..common import Array
from ..polynomials.exact import Polynomial
from ..polynomials.frame import Frame
from ..polynomials.parsing import to_sympy
from .bounds import Box, read_box
from .shape import Shape
from .units import natural_frame

MONOMIAL_DEGREE = 4  # Up to here, monomials on [-1, 1] lose at most a digit.


@dataclass(frozen=True, eq=False)
class Piece:
    """The points with every g >= 0 and every h = 0. `rounded` marks irrational coefficients."""

    variables: tuple[sp.Symbol, ...]
    g: tuple[Polynomial, ...] = ()
    h: tuple[Polynomial, ...] = ()
    rounded: bool = False
    memo: dict[Any, Any] = field(default_factory=dict, init=False)  # What was proved about it.

    @property
    def dim(self) -> int:
        return len(self.variables)

    @property
    def degree(self) -> int:
        return max((p.degree for p in self.g + self.h), default=0)

    @property
    def inequalities(self) -> list[sp.Expr]:
        return [to_sympy(g, self.variables, not self.rounded) for g in self.g]

    @property
    def equalities(self) -> list[sp.Expr]:
        return [to_sympy(h, self.variables, not self.rounded) for h in self.h]

    @cached_property
    def box(self) -> Box:
        return read_box(self.g, self.h, self.dim)

    def __and__(self, other: Piece) -> Piece:
        """The intersection with a piece in the same variables."""
        return Piece(
            self.variables, self.g + other.g, self.h + other.h, self.rounded or other.rounded
        )

    def over(self, variables: tuple[sp.Symbol, ...]) -> Piece:
        """The same constraints, in a longer or reordered list of variables."""
        if variables == self.variables:
            return self
        place = {symbol: j for j, symbol in enumerate(variables)}
        numbers = [place[symbol] for symbol in self.variables]
        g, h = (tuple(p.renumbered(numbers) for p in part) for part in (self.g, self.h))
        return Piece(variables, g, h, self.rounded)

    def frame(self, objectives: Sequence[Polynomial] = (), box: Box | None = None) -> Frame:
        """The box mapped to [-1, 1], and natural units for the variables that it leaves open."""
        box = box or self.box
        if box.bounded:
            return box.frame()
        free = [not closed for closed in box.closed]
        return natural_frame(objectives, self.g + self.h, box.frame(), free)

    def shape(self, frame: Frame, chebyshev: bool) -> Shape:
        pulled = [[frame.pull(p, chebyshev) for p in part] for part in (self.g, self.h)]
        g, h = ([p / p.height for p in part] for part in pulled)
        return Shape(g, h, self.dim)

    @cached_property
    def _own(self) -> tuple[Frame, Shape]:
        frame = self.frame()
        return frame, self.shape(frame, self.box.bounded and self.degree > MONOMIAL_DEGREE)

    def contains(self, points: Array, tol: float) -> Array:
        frame, shape = self._own
        scaled = frame.to_unit(points)
        # A point far from the origin cannot be written more finely than its own rounding.
        slack = tol + 4 * np.finfo(float).eps * (np.abs(points) / frame.floats[1]).max(axis=1)
        with np.errstate(all="ignore"):
            tangents = shape.tangents(scaled)
            outside = np.where(shape.is_equality, np.abs(tangents.distances), -tangents.distances)
            outside[np.abs(tangents.values) < 1e-12] = 0
        inside = outside.max(axis=1, initial=0.0) <= 100 * slack
        moved, arrived = shape.nearest(scaled[inside])
        inside[inside] = arrived & (np.abs(moved - scaled[inside]).max(axis=1) <= slack[inside])
        return inside

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("variables", "g", "h", "rounded")} | {
            "memo": self.memo
        }
