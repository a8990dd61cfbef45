"""A constant that is exponentially hard to compute, and the work allowed for it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lasserre.common import Array, Summary, as_count, as_number

from ..inputs import as_design, check_size

EXACT = 1e-7  # The relative width of an interval that only rounding keeps open.
# Work is counted, not timed, so that answers repeat. One unit is about a nanosecond.
WORK_PER_EFFORT = 2e9
CALL_WORK = 3e4  # One step of a Python loop around a small NumPy or LAPACK call.
STARTS = 12  # Local searches for a witness.


@dataclass(frozen=True, repr=False, eq=False)
class Constant(Summary):
    """A constant lies between `lower` and `upper`, up to rounding.

    Attributes
    ----------
    witness
        What attains one end: `lower`, except for the spark and the dilatation, where it is `upper`.
    proof
        Where the other end comes from.
    """

    name: str
    lower: float
    upper: float
    witness: Array | None
    proof: str

    @property
    def exact(self) -> bool:
        """Whether the two ends meet."""
        return meet(self.lower, self.upper)

    @property
    def value(self) -> float:
        """The constant. Raises `ValueError` if only an interval is known."""
        if not self.exact:
            raise ValueError(
                f"the {self.name} is only known to lie in [{self.lower:.6g}, {self.upper:.6g}]; "
                "use .lower and .upper, or ask again with a larger effort"
            )
        return self.lower

    def _summary(self) -> dict[str, Any]:
        ends = {"value": self.lower} if self.exact else {"lower": self.lower, "upper": self.upper}
        return {"name": self.name, **ends, "proof": self.proof}


def meet(lower: float, upper: float) -> bool:
    return bool(upper <= lower + EXACT * max(abs(lower), EXACT**0.5))


class SearchAllowance:
    """The work that is left."""

    def __init__(self, effort: float) -> None:
        self.left = WORK_PER_EFFORT * as_number(effort, "effort", at_least=0, at_most=1e12)

    def spend(self, work: float) -> bool:
        """Take `work` from the budget, if there is enough."""
        if work > self.left:
            return False
        self.left -= work
        return True


def subsets(p: int, size: int) -> float:
    """The binomial coefficient, capped where nothing could enumerate it."""
    return float(min(math.comb(p, size), 10**100))


def design_for_pairs(X: Any) -> Array:
    """The design, if tables with one entry per pair of columns will fit."""
    X = as_design(X)
    check_size(3 * X.shape[1] ** 2, "the tables of pairs of columns", "examine fewer columns")
    return X


def as_order(value: Any, name: str, p: int) -> int:
    if as_count(value, name) > p:
        raise ValueError(f"{name} must be at most the number of columns, {p}, but is {value}")
    return int(value)


def top_sum(values: Array, count: int) -> Array:
    """The sum of the `count` largest entries along the last axis."""
    length = values.shape[-1]
    if count <= 0 or count >= length:
        return values[..., : max(count, 0)].sum(axis=-1)
    return np.partition(values, length - count, axis=-1)[..., length - count :].sum(axis=-1)
