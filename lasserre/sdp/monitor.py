"""What a search tells a solver, so that it can stop before the end."""

from __future__ import annotations

import math

from ..common import Array


class Monitor:
    """By default, it asks for nothing. Values are those of the program's objective.

    Attributes:
        may_abandon: Stop once the relaxation is clearly below `best`.
        all_atoms: Stop at atoms only if the Gram matrices show that none was missed.
        may_be_far: Nothing says that the moments and the duals have a size of about 1.
        room: The duals are to be rounded, so the gap is held at this share of the value. They then
            become feasible while they are still well inside their cones.
    """

    may_abandon = False
    all_atoms = True
    may_be_far = False
    room = 0.0

    @property
    def best(self) -> float:
        """The least value that is known to be attained."""
        return math.inf

    @property
    def cutoff(self) -> float:
        """A lower bound this high settles the question."""
        return math.inf

    def atoms(self, variables: Array, error: float) -> Array | None:
        """From an unfinished solution, the variables of atoms that may be optimal."""
        return None


class Thresholds(Monitor):
    """Fixed numbers only, so that it can go to another process."""

    def __init__(self, best: float, cutoff: float, may_abandon: bool) -> None:
        self._best = best
        self._cutoff = cutoff
        self.may_abandon = may_abandon

    @property
    def best(self) -> float:
        return self._best

    @property
    def cutoff(self) -> float:
        return self._cutoff
