"""What a caller may choose."""

from __future__ import annotations

from dataclasses import dataclass, field

from flint import fmpq

from ..budget import Budget
from ..common import as_count, as_flag, as_n_jobs, as_number
from ..sdp.dispatch import Solver


@dataclass(frozen=True)
class Options:
    """The first fields are those of `minimize`. The last three serve the core's own questions.

    Attributes:
        goal: Stop once the minimum is known to lie at or above this value, or below it.
        exact: The answer is the dual: rational multipliers, and an exact identity per measure.
        sign: It is -1 if the caller maximises, and so sees the bounds with their signs changed.
    """

    order: int | None = None
    max_order: int | None = None
    tol: float = 1e-7
    atol: float = 0.0
    tighten: bool = True
    all_points: bool = True
    split: bool = True
    n_jobs: int | None = None
    solver: Solver = field(default_factory=Solver)
    certify: bool = True
    goal: fmpq | None = None
    exact: bool = False
    sign: int = 1

    @classmethod
    def of(
        cls,
        *,
        order: int | None = None,
        max_order: int | None = None,
        solver: str = "auto",
        tol: float = 1e-7,
        atol: float = 0.0,
        time_limit: float | None = None,
        work_limit: float | None = None,
        memory_limit: float | None = None,
        verbose: bool = False,
        tighten: bool = True,
        all_points: bool = True,
        split: bool | None = None,
        n_jobs: int | None = None,
        certify: bool = True,
    ) -> Options:
        """From a user's keywords, checked. The clock starts here."""
        budget = Budget.of(time_limit, memory_limit, work_limit)
        order = None if order is None else as_count(order, "order", at_least=0)
        max_order = None if max_order is None else as_count(max_order, "max_order", at_least=0)
        if order is not None and max_order is not None and order > max_order:
            raise ValueError(
                f"order = {order} is above max_order = {max_order}; give only one of them"
            )
        if split is None:
            split = order is None and max_order is None and tighten
        return cls(
            order,
            max_order,
            as_number(tol, "tol", above=0, below=1),
            as_number(atol, "atol", at_least=0),
            as_flag(tighten, "tighten"),
            as_flag(all_points, "all_points"),
            as_flag(split, "split"),
            as_n_jobs(n_jobs),
            Solver(solver, budget, bool(verbose)),
            as_flag(certify, "certify"),
        )

    @property
    def budget(self) -> Budget:
        return self.solver.budget

    def first_order(self, least: int) -> int:
        for name, value in (("order", self.order), ("max_order", self.max_order)):
            if value is not None and value < least:
                raise ValueError(
                    f"{name} = {value} is below the least order, {least}, which is half the "
                    f"highest degree in the problem, rounded up. Pass {name}={least} or more, or "
                    "leave it out."
                )
        return least if self.order is None else self.order

    def forbids(self, order: int) -> str | None:
        """Why the caller does not want this order solved, if so."""
        if self.order is not None and order != self.order:
            return f"only order {self.order} was asked for; leave out `order` to climb"
        if self.max_order is not None and order > self.max_order:
            return "max_order was reached"
        return None
