"""The loop: relax, solve and record, for as long as a search has a step and the budget lasts.

A search is a generator of steps. It is resumed once its last step has been recorded, so it reads
as plain sequential code, and it may hand over to another search with `yield from`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from ..budget import OutOfTime, TooLarge
from ..problem.options import Options
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.dispatch import ACCURACY
from ..sdp.monitor import Monitor
from ..sdp.program import SDPSolution

# Building and recording any relaxation takes about this much work.
STEP_WORK = 6e-3


class Step(Monitor, ABC):
    """One relaxation that a search wants solved. If it did not fit, `refusal` says why."""

    accuracy = ACCURACY
    # Where a failed relaxation is ill posed for any solver, only the native one is worth its time.
    is_side_question = False
    refusal: TooLarge | None = None

    @abstractmethod
    def relax(self) -> RelaxedProblem:
        """Build the relaxation."""

    @abstractmethod
    def record(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        """Take the bound and the atoms from its solution."""


def run(steps: Iterable[Step], options: Options) -> None:
    try:
        for step in steps:
            options.budget.check()
            try:
                _take(step, options)
            except TooLarge as error:
                step.refusal = error
            except MemoryError:
                step.refusal = TooLarge(
                    "a relaxation ran out of memory. Try a lower order or degree."
                )
    except OutOfTime:
        options.budget.expire()


def _take(step: Step, options: Options) -> None:
    relaxation = step.relax()
    solver = options.solver
    if step.is_side_question and solver.is_native:
        solver = solver.native
    if solver.verbose:
        print(relaxation.description())
    if relaxation.is_hopeless:
        solution = SDPSolution.empty(relaxation.sdp, "unbounded")
    else:
        solution = solver(relaxation.sdp, step, step.accuracy)
    if solver.verbose:
        print(f"  {solution.status}, with error {solution.error:.1e}")
    options.budget.charge(
        STEP_WORK + relaxation.size.build_seconds + solution.steps * relaxation.step_seconds
    )
    step.record(relaxation, solution)
