"""What a caller may choose, and the orders that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ..common import as_count, as_number
from ..relaxation.limits import Size
from ..solvers.dispatch import Solver

# Without `max_order`, climbing ends this many orders above the least one, or at this much work
# per step (about 5,000 moments). Once the bounds have met, only the list of points is at stake.
EXTRA_ORDERS = 6
CLIMB_WORK = 5e10
FLATNESS_ORDERS = 2
FLATNESS_WORK = 4e9
UNBOXED_ORDERS, UNBOXED_WORK = 3, 1e9


def least_order(*degrees: int) -> int:
    return max((max(degrees, default=0) + 1) // 2, 1)


@dataclass(frozen=True)
class Settings:
    order: int | None = None
    max_order: int | None = None
    tol: float = 1e-7
    tighten: bool = True
    all_points: bool = True
    solver: Solver = field(default_factory=Solver)
    converges: bool = True  # False without a box, where higher orders often prove nothing more.

    @classmethod
    def of(
        cls,
        order: int | None,
        max_order: int | None,
        solver: str,
        tol: float,
        time_limit: float | None,
        tighten: bool = True,
        all_points: bool = True,
    ) -> Settings:
        order = None if order is None else as_count(order, "order", at_least=0)
        max_order = None if max_order is None else as_count(max_order, "max_order", at_least=0)
        if order is not None and max_order is not None and order > max_order:
            raise ValueError(
                f"order = {order} is above max_order = {max_order}; give only one of them"
            )
        tol = as_number(tol, "tol", above=0, below=1)
        return cls(
            order, max_order, tol, bool(tighten), bool(all_points), Solver.of(solver, time_limit)
        )

    def first_order(self, least: int) -> int:
        for name, value in (("order", self.order), ("max_order", self.max_order)):
            if value is not None and value < least:
                raise ValueError(
                    f"{name} = {value} is below the least order, {least}, which is half the "
                    "highest "
                    f"degree in the problem, rounded up. Pass {name}={least} or more, or "
                    "leave it out."
                )
        return least if self.order is None else self.order

    def obstacle(
        self, order: int, first: int, met_at: int | None, size: Callable[[int], Size]
    ) -> str | None:
        """Why climbing to `order` should not happen, if it should not."""
        if self.solver.expired:
            return "time_limit was reached"
        if self.order is not None:
            return f"only order {self.order} was asked for; leave out `order` to climb"
        if self.max_order is not None and order > self.max_order:
            return "max_order was reached"
        if met_at is not None and order > met_at + FLATNESS_ORDERS:
            return f"the bounds met {FLATNESS_ORDERS} orders ago"
        if not size(order).fits:
            return f"order {order} is too large for memory ({size(order).moments:,} moments)"
        work = CLIMB_WORK if met_at is None else FLATNESS_WORK
        extra, work = (EXTRA_ORDERS, work) if self.converges else (UNBOXED_ORDERS, UNBOXED_WORK)
        if self.max_order is None and (order > first + extra or size(order).work > work):
            return (
                f"order {order} has {size(order).moments:,} moments; pass max_order={order} to go "
                "on"
            )
        return None
