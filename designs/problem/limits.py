"""How much work and time a design may take."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace

from lasserre.common import as_count, as_number, one_of

MAX_MOMENTS = 1800  # By default, a proof stops climbing where one solve takes over ten seconds.
MAX_FIRST_MOMENTS = 4000  # The least order is worth a minute: without it the bound is crude.
MAX_EXTRA_ORDERS = 6  # Past these, a gap that is still open is rounding.
# Without a time limit, a proof may spend this much counted work on improving its first bound. Work
# is counted in the seconds of a reference core and never read from a clock, so answers repeat.
PATIENCE = 20.0
LEAST_PATIENCE = 5.0
MOST_PATIENCE = 45.0
OUT_OF_TIME = "time_limit was reached"


@dataclass(frozen=True)
class DesignLimits:
    """The options that every call shares. `time_limit` counts from `started`."""

    tol: float
    max_order: int | None = None
    time_limit: float | None = None
    solver: str = "auto"
    patience: float = PATIENCE
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        as_number(self.tol, "tol", at_least=1e-10, below=1)
        one_of(self.solver, "solver", ("auto", "native", "scs", "mosek", "qics", "cvxopt"))
        if self.max_order is not None:
            as_count(self.max_order, "max_order")
        if self.time_limit is not None:
            as_number(self.time_limit, "time_limit", above=0)

    def restarted(self) -> DesignLimits:
        return replace(self, started=time.monotonic())

    def for_model(self, terms: int, *, has_runs: bool) -> DesignLimits:
        """For given runs, the proof must not take far longer than the search for a design does."""
        least = LEAST_PATIENCE if has_runs else PATIENCE
        return replace(self, patience=min(max(PATIENCE * (terms / 45) ** 3, least), MOST_PATIENCE))

    def share(self, fraction: float) -> DesignLimits:
        """The limits of a step that may take this fraction of the time that is left."""
        if not self.time_left:
            return self
        return replace(self, time_limit=fraction * self.time_left or 1e-9, started=time.monotonic())

    @property
    def time_left(self) -> float | None:
        if self.time_limit is None:
            return None
        return max(self.started + self.time_limit - time.monotonic(), 0.0)

    @property
    def expired(self) -> bool:
        return self.time_left == 0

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


class Effort:
    """The seconds that one proof may take: by the clock under a time limit, and else as counted."""

    def __init__(self, limits: DesignLimits, seconds: float | None = None) -> None:
        self.limits = limits
        self._counted = limits.patience if seconds is None else seconds
        self._whole: Effort | None = None

    @property
    def left(self) -> float:
        seconds = self.limits.time_left
        return max(self._counted, 0.0) if seconds is None else seconds

    def charge(self, seconds: float) -> None:
        self._counted -= seconds
        if self._whole is not None:
            self._whole.charge(seconds)

    def share(self, fraction: float) -> Effort:
        """That of a step which may take this fraction of what is left."""
        part = Effort(self.limits.share(fraction), fraction * self._counted)
        part._whole = self
        return part
