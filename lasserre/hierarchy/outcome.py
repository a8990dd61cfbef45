"""What a minimisation established, in exact numbers and the user's coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from flint import fmpq

from ..certificates.witness import Witness
from ..common import Array
from ..extraction.polish import SAME_POINT, distinct
from ..polynomials.exact import ONE, ZERO, Polynomial, rational

Status = Literal["optimal", "bound", "infeasible", "unbounded", "unknown"]
Curve = list[tuple[Polynomial, Polynomial]]  # Each coordinate, as a quotient of polynomials in t.


@dataclass(frozen=True, eq=False)
class Outcome:
    """`witnesses` has one entry for each piece of the domain, or none if a piece has no bound."""

    points: Array
    values: tuple[fmpq, ...] = ()
    lower: fmpq | None = None
    witnesses: tuple[Witness, ...] = ()
    scale: fmpq = ONE
    tol: float = 0.0
    tie: fmpq = ZERO  # Values this close cannot be told apart.
    empty: bool = False
    curve: Curve | None = None
    complete: bool = False  # A flat solution shows that no other point is as good.
    order: int = 0
    ranks: tuple[int, ...] = ()
    estimate: float = math.nan
    note: str = ""
    unit: Array | float = 1.0  # The lengths against which points are compared.

    @property
    def upper(self) -> fmpq | None:
        return min(self.values, default=None)

    @property
    def status(self) -> Status:
        if self.empty or self.curve:
            return "infeasible" if self.empty else "unbounded"
        if self.lower is None:
            return "unknown"
        met = self.upper is not None and self.upper - self.lower <= rational(self.tol) * self.scale
        return "optimal" if met else "bound"

    def best_only(self) -> Outcome:
        """Without the points that do not tie for the least value."""
        if self.upper is None:
            return self
        limit = self.upper + self.tie
        kept = np.flatnonzero([value <= limit for value in self.values])
        kept = kept[distinct(self.points[kept] / self.unit, SAME_POINT)]
        return replace(self, points=self.points[kept], values=tuple(self.values[k] for k in kept))


def of_union(parts: Sequence[Outcome]) -> Outcome:
    """The outcome on a union, from those on its pieces."""
    if unbounded := [part for part in parts if part.curve]:
        return unbounded[0]
    witnesses = tuple(w for part in parts for w in part.witnesses)
    alive = [part for part in parts if not part.empty]
    if len(parts) == 1 or not alive:
        return replace(parts[0], witnesses=witnesses)
    best = min(alive, key=lambda part: (part.upper is None, part.upper or 0))
    lowers = [part.lower for part in alive if part.lower is not None]
    proved = len(lowers) == len(alive)

    def settled(part: Outcome) -> bool:
        beaten = part.lower is not None and best.upper is not None and part.lower > best.upper
        return beaten or (part.complete and part.status == "optimal")

    return replace(
        best,
        points=np.vstack([part.points for part in alive]),
        values=tuple(value for part in alive for value in part.values),
        lower=min(lowers) if proved else None,
        witnesses=witnesses if proved else (),
        scale=max(
            part.scale
            for part in alive
            if part is best or not settled(part) or part.upper == best.upper
        ),
        tie=max(part.tie for part in alive),
        complete=all(map(settled, alive)),
        order=max(part.order for part in parts),
        estimate=float(np.min([part.estimate for part in alive])),
        note=next((part.note for part in alive if not settled(part)), best.note),
    ).best_only()
