"""The choice of solver, and the fallback when the native one fails."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace

from ..common import as_number, one_of
from ..relaxation.limits import SCHUR_MOMENTS
from ..relaxation.program import Answer, Program
from .native import loop, splitting
from .native.loop import Shortcut

NAMES = ("auto", "native", "scs", "mosek", "qics", "cvxopt")
ACCURACY = 1e-11
HOPELESS = 1e-3  # A native error above this is worth a second opinion.
FIRST_ORDER_MOMENTS, FIRST_ORDER_DIM = 900, 4  # From here a Cholesky factor costs many eigh.
FALLBACK_MOMENTS = 500  # On more, a general solver takes far longer than the next order.


@dataclass
class Solver:
    """One call's solver and deadline.

    The fallback is spent once, since a hard problem stays hard.
    """

    name: str = "auto"
    deadline: float = math.inf
    may_fall_back: bool = True

    @classmethod
    def of(cls, name: str, time_limit: float | None = None) -> Solver:
        seconds = (
            math.inf if time_limit is None else as_number(time_limit, "time_limit", at_least=0)
        )
        if one_of(name, "solver", NAMES) == "mosek":
            from .picos import require_mosek

            require_mosek()
        return cls(name, time.monotonic() + seconds)

    @property
    def is_native(self) -> bool:
        return self.name in ("auto", "native")

    @property
    def expired(self) -> bool:
        return time.monotonic() > self.deadline

    def without_fallback(self) -> Solver:
        """For unbounded sets, where a failed relaxation is ill posed for any solver."""
        return replace(self, may_fall_back=False)

    def alone(self) -> Solver:
        """For side questions, where failure is an ordinary answer."""
        return Solver("auto", self.deadline, may_fall_back=False)

    def __call__(
        self, program: Program, shortcut: Shortcut | None = None, accuracy: float = ACCURACY
    ) -> Answer:
        width = len(program.cost)
        large = width > FIRST_ORDER_MOMENTS and any(
            s.dim >= FIRST_ORDER_DIM for s in program.sampled
        )
        quick = shortcut if self.is_native and large and splitting.applies(program) else None
        if quick and (early := splitting.solve(program, accuracy, self.deadline, quick)):
            return early
        if self.name == "scs" or (
            self.is_native and width > SCHUR_MOMENTS and not program.separable
        ):
            from . import scs

            return scs.solve(program, self.deadline)
        if not self.is_native:
            return self._through_picos(program, self.name)
        answer = loop.solve(program, accuracy, self.deadline, shortcut)
        failed = answer.verdict == "failed" and answer.error > HOPELESS and not self.expired
        if failed and self.name == "auto" and self.may_fall_back and width <= FALLBACK_MOMENTS:
            self.may_fall_back = False
            second = self._through_picos(program, "cvxopt")
            if second.verdict != "failed":
                return replace(second, note="the native solver failed, and CVXOPT took over")
        return answer

    def _through_picos(self, program: Program, name: str) -> Answer:
        from . import picos

        return picos.solve(program, name, self.deadline)
