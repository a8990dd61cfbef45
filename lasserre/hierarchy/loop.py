"""The loop: relax, solve and record, for as long as a search has a step and the budget lasts.

A search is a generator of steps. It is resumed once its last step has been recorded, so it reads
as plain sequential code, and it may hand over to another search with `yield from`.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..budget import Budget, OutOfTime, TooLarge
from ..common import one_thread, parallel_map
from ..problem.options import Options
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.dispatch import ACCURACY, Solver
from ..sdp.monitor import Monitor
from ..sdp.program import SDP, SDPSolution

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

    def monitor(self) -> Monitor:
        return self


# A search yields a step, or several that do not depend on each other and may be solved at once.
Work = Step | list[Step]


def together(searches: Sequence[Iterator[Work]]) -> Iterator[Work]:
    """The next step of each search, until all have ended."""
    while steps := [step for search in searches for step in _listed(next(search, []))]:
        yield steps


def _listed(work: Work) -> list[Step]:
    return work if isinstance(work, list) else [work]


def run(steps: Iterable[Work], options: Options) -> None:
    try:
        for work in steps:
            _take(_listed(work), options)
    except OutOfTime:
        options.budget.expire()


def _take(steps: Sequence[Step], options: Options) -> None:
    budget = options.budget
    relaxations: dict[Step, RelaxedProblem] = {}
    tasks: dict[Step, _Task] = {}
    for step in steps:
        budget.check()
        with _refusals(step):
            relaxation = step.relax()
            # Monitors are made before any solution is recorded, so workers change nothing.
            tasks[step] = _Task(step, relaxation, options)
            relaxations[step] = relaxation
    portable = [step for step, task in tasks.items() if task.monitor is not step]
    solved: dict[Step, SDPSolution] = {}
    if options.n_jobs not in (None, 1) and len(portable) > 1:
        sent = [tasks[step] for step in portable]
        # If the workers run out of memory together, the steps are solved here one by one.
        with suppress(MemoryError):
            found = parallel_map(_Task.elsewhere, sent, n_jobs=options.n_jobs, description="pieces")
            solved = dict(zip(portable, found))
    for step, relaxation in relaxations.items():
        budget.check()
        with _refusals(step):
            if options.solver.verbose:
                print(relaxation.description())
            solution = solved.get(step) or tasks[step].solve()
            if options.solver.verbose:
                print(f"  {solution.status}, with error {solution.error:.1e}")
            solving = solution.steps * relaxation.step_seconds
            budget.charge(STEP_WORK + relaxation.size.build_seconds + solving)
            step.record(relaxation, solution)


@contextmanager
def _refusals(step: Step) -> Iterator[None]:
    try:
        yield
    except TooLarge as error:
        step.refusal = error
    except MemoryError:
        step.refusal = TooLarge("a relaxation ran out of memory. Try a lower order or degree.")


class _Task:
    """What a solver needs of one step."""

    def __init__(self, step: Step, relaxation: RelaxedProblem, options: Options) -> None:
        is_native = step.is_side_question and options.solver.is_native
        self.solver: Solver = options.solver.native if is_native else options.solver
        self.program: SDP = relaxation.sdp
        self.is_hopeless = relaxation.is_hopeless
        self.monitor = step.monitor()
        self.accuracy = step.accuracy
        self.seconds_left = options.budget.seconds_left

    def solve(self) -> SDPSolution:
        if self.is_hopeless:
            return SDPSolution.empty(self.program, "unbounded")
        return self.solver(self.program, self.monitor, self.accuracy)

    @one_thread()
    def elsewhere(self) -> SDPSolution:
        """Solve in a worker, whose clock may not be the caller's."""
        deadline = time.monotonic() + self.seconds_left
        budget = Budget(deadline, self.solver.budget.memory_limit)
        self.solver = replace(self.solver, budget=budget)
        return self.solve()
