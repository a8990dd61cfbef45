"""The time, work and memory that one call may use. Every stage of the call draws on one budget."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .common import as_number

# With no time limit, a search stops after this much counted work. Work is counted in the seconds
# that it takes on a reference core and never read from a clock, so the answer is reproducible.
DEFAULT_WORK = 60.0
# A stage that is useless unless it finishes, such as parsing, may run this long past the deadline.
GRACE_SECONDS = 0.4
# The share of the free memory that a call may plan to use, since estimates can be too low.
MEMORY_SHARE = 0.6
# Smaller jobs start without asking the operating system what is free.
SURELY_FREE_BYTES = 5e7
# A container's limit and its use, in the second and in the first version of control groups.
CONTAINER_FILES = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)
CONTAINER_FOLDER = Path("/sys/fs/cgroup")


class TooLarge(ValueError):
    """The work asked for is past a stated limit of size."""


class OutOfTime(Exception):
    """A stage was abandoned at the deadline. The caller answers with what it has so far."""


@dataclass
class Budget:
    """`deadline` is on the monotonic clock, and `memory_limit` is in bytes.

    No new step starts past `work_limit`. Past `patience`, an exact elimination gives up half way.
    """

    deadline: float = math.inf
    memory_limit: float | None = None
    work_limit: float = math.inf
    patience: float = math.inf
    work: float = field(default=0.0, init=False)
    is_default: bool = field(default=False, init=False)

    @classmethod
    def of(
        cls,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        work_limit: float | None = None,
    ) -> Budget:
        """From a user's limits: in seconds, in bytes, and in counted seconds."""
        budget = cls()
        if time_limit is not None:
            budget.deadline = time.monotonic() + as_number(time_limit, "time_limit", at_least=0)
        if memory_limit is not None:
            budget.memory_limit = as_number(memory_limit, "memory_limit", above=0)
        if work_limit is not None:
            budget.work_limit = as_number(work_limit, "work_limit", above=0)
        elif time_limit is None:
            budget.work_limit = DEFAULT_WORK
            budget.is_default = True
        return budget

    @property
    def seconds_left(self) -> float:
        return math.inf if self.deadline == math.inf else self.deadline - time.monotonic()

    @property
    def expired(self) -> bool:
        return self.seconds_left < 0

    @property
    def exhausted(self) -> bool:
        return self.work >= self.work_limit or self.expired

    @property
    def reason(self) -> str:
        """Why an exhausted budget is so, and the way on."""
        if self.expired:
            return "time_limit was reached"
        if not self.is_default:
            return "work_limit was reached"
        return "the default effort was spent; pass a time_limit, in seconds, to go on"

    def expire(self) -> None:
        """Give up the time that is left, since the next step would not end in it."""
        self.deadline = min(self.deadline, time.monotonic() - 1e-9)

    def check(self) -> None:
        """Abandon a stage that has run well past the deadline."""
        self.reserve(0.0)

    def reserve(self, seconds: float) -> None:
        """Abandon a stage whose next step, which cannot be interrupted, would end too late."""
        if not self.has_time_for(seconds):
            raise OutOfTime

    def charge(self, work: float) -> None:
        self.work += work

    def spend(self, seconds: float) -> None:
        """Reserve the time of a step, and count it as work."""
        self.reserve(seconds)
        self.charge(seconds)

    @contextmanager
    def part(self, patience: float) -> Iterator[Budget]:
        """The budget of one stage, whose work is then charged to this one."""
        part = Budget(self.deadline, self.memory_limit, self.work_limit - self.work, patience)
        try:
            yield part
        finally:
            self.charge(part.work)

    def has_time_for(self, seconds: float) -> bool:
        """Whether a step that cannot be interrupted would end in time."""
        return seconds <= self.seconds_left + GRACE_SECONDS

    @property
    def memory(self) -> float:
        """The bytes that a step may plan to use."""
        return MEMORY_SHARE * free_memory() if self.memory_limit is None else self.memory_limit

    def holds(self, size: float) -> bool:
        return (self.memory_limit is None and size <= SURELY_FREE_BYTES) or size <= self.memory


def free_memory() -> float:
    """The bytes that this process can still take from the machine, its container and its quota."""
    import psutil

    room = [psutil.virtual_memory().available]
    for limit, used in CONTAINER_FILES:
        if (CONTAINER_FOLDER / limit).exists():
            size = (CONTAINER_FOLDER / limit).read_text().strip()
            if size != "max":
                room.append(int(size) - int((CONTAINER_FOLDER / used).read_text()))
    if psutil.LINUX:
        process = psutil.Process()
        quota = process.rlimit(psutil.RLIMIT_AS)[0]
        if quota != psutil.RLIM_INFINITY:
            room.append(quota - process.memory_info().vms)
    return float(min(room))
