"""The criteria that a user can name."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from lasserre.common import as_array, as_number

from ..models.terms import as_terms

NAMED = {"D": 0.0, "A": -1.0, "E": -math.inf, "I": -1.0, "G": 0.0}


@dataclass(frozen=True)
class Criterion:
    """A criterion's name, Kiefer's q (-1 for I and c), and the vector of c or the terms of Ds.

    >>> Criterion.of(-1).name, Criterion.of("E").q
    ('A', -inf)
    """

    name: str
    q: float
    vector: tuple[float, ...] | None = None
    terms: tuple[sp.Expr, ...] | None = None

    @classmethod
    def of(cls, criterion: Any) -> Criterion:
        """From "D", "A", "E", "I", "G", a number q <= 1, or what `c` or `Ds` returns."""
        if isinstance(criterion, Criterion):
            return criterion
        if isinstance(criterion, str) and criterion in NAMED:
            return cls(criterion, NAMED[criterion])
        if isinstance(criterion, Iterable):
            raise (ValueError if isinstance(criterion, str) else TypeError)(
                "criterion must be 'D', 'A', 'E', 'I', 'G', a number q <= 1, "
                f"designs.c(vector) or designs.Ds(terms), not {criterion!r}"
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


def Ds(terms: Any) -> Criterion:
    """The D-criterion for some terms of a model, or some parameters. The others are a nuisance.

    Its value is det(C)^(1/s), where C is the inverse of the covariance of those s coefficients.

    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> designs.optimal([1, x, x**2], ls.box({x: (-1, 1)}), Ds([x**2])).weights.round(6)
    array([0.25, 0.5 , 0.25])
    """
    listed = as_terms([terms] if isinstance(terms, sp.Expr | int) else terms, "the argument of Ds")
    return Criterion("Ds", 0.0, terms=tuple(dict.fromkeys(listed)))
