"""The best measure found, with the bound that goes with it."""

from __future__ import annotations

from typing import NamedTuple

from lasserre.sliding import Atoms

from ..problem.sensitivity import Sensitivity
from ..proofs.maximum import PeakBound


class Optimum(NamedTuple):
    """No design has a value above `level * peak.upper`, where `peak` is that of `sensitivity`.

    `value` is attained: by `atoms`, or by a full factorial of which they are a sample.
    """

    atoms: Atoms
    value: float
    sensitivity: Sensitivity
    level: float
    peak: PeakBound

    @property
    def upper_bound(self) -> float:
        return self.level * self.peak.upper

    @property
    def estimate(self) -> float:
        """What the bound would be if the search had found the highest peak."""
        return self.level * self.peak.lower
