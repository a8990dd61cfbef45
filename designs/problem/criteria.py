"""The criteria that a user can name."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lasserre.common import as_array, as_number

NAMED = {"D": 0.0, "A": -1.0, "E": -math.inf, "I": -1.0, "G": 0.0}


@dataclass(frozen=True)
class Criterion:
    """A criterion's name, Kiefer's exponent q (-1 for I and c), and the vector of c.

    >>> Criterion.of(-1).name, Criterion.of("E").q
    ('A', -inf)
    """

    name: str
    q: float
    vector: tuple[float, ...] | None = None

    @classmethod
    def of(cls, criterion: Any) -> Criterion:
        """From "D", "A", "E", "I", "G", a number q <= 1, or what `c` returns."""
        if isinstance(criterion, Criterion):
            return criterion
        if isinstance(criterion, str) and criterion in NAMED:
            return cls(criterion, NAMED[criterion])
        if isinstance(criterion, Iterable):
            raise (ValueError if isinstance(criterion, str) else TypeError)(
                "criterion must be 'D', 'A', 'E', 'I', 'G', a number q <= 1 or "
                f"designs.c(vector), not {criterion!r}"
            )
        if criterion == -math.inf:
            return cls("E", -math.inf)
        q = as_number(criterion, "criterion")
        if q > 1:
            raise ValueError(
                f"criterion is q = {q:g}, but q must be at most 1: above that, phi_q is not "
                "concave and does not measure information"
            )
        return cls({0.0: "D", -1.0: "A"}.get(q, f"q = {q:g}"), q)

    @property
    def needs_basis(self) -> bool:
        """Whether the best design changes when the terms are recombined."""
        return self.name not in ("D", "I", "G")


def c(vector: Any) -> Criterion:
    """The criterion that minimises the variance of one combination of the coefficients.

    `vector` has one entry for each term of the model. The slope of a quadratic at 0:

    >>> c([0, 1, 0]).name
    'c'
    """
    values = as_array(vector, "vector", ndim=1)
    if not values.any():
        raise ValueError("vector is zero: every design estimates that combination exactly")
    return Criterion("c", -1.0, tuple(values.tolist()))
