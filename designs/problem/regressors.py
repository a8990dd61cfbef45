"""The user's regressors f = T g, for functions g that are orthonormal on a sample of the domain.

All arithmetic is done with g. Under a prior there is one model for each draw, and every array here
has the draws along a further, leading axis.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import sympy as sp

from lasserre.common import Array

DEPENDENT = 1e-11  # Samples meet equalities to about 1e-13: a term this near the others is theirs.


class RegressorJet(NamedTuple):
    """g at k points `(k, p)` and its derivatives `(k, d, p)`.

    `curvatures` maps one combination of g for each point, `(k, p)`, to its Hessians `(k, d, d)`.
    """

    values: Array
    slopes: Array
    curvatures: Callable[[Array], Array]


class BasisChange:
    """The matrix T of f = T g."""

    def __init__(self, transform: Array) -> None:
        self.transform = transform

    @cached_property
    def inverse(self) -> Array:
        # The terms may differ in size by any factor, which must not steer the pivoting.
        sizes = np.abs(self.transform).max(axis=-1)
        return np.linalg.inv(self.transform / sizes[..., None]) / sizes[..., None, :]

    @cached_property
    def log_determinant(self) -> Array | float:
        """The logarithm of the size of the determinant of T."""
        return np.linalg.slogdet(self.transform)[1]

    def solve(self, vector: Array) -> Array:
        """The inverse of T times a vector."""
        return self.inverse @ vector


class Regressors(ABC):
    """g is `table(u) @ coefficients`, at unit points u.

    `terms` are kept, and `dropped` depend on earlier ones. `degree` tells how fast g varies, and
    `is_linear` marks the factors in which it is known to be linear.
    """

    terms: list[sp.Expr]
    dropped: list[sp.Expr]
    coefficients: Array
    change: BasisChange
    degree: int
    is_linear: Array
    moving: Array
    prior: Array | None = None
    has_kinks = False

    @property
    def size(self) -> int:
        return self.coefficients.shape[-1]

    def __call__(self, points: Array) -> Array:
        return self.table(points) @ self.coefficients

    def combined(self, combinations: Array) -> Regressors:
        """The regressors g @ combinations, for the searches and the proof."""
        other = copy.copy(self)
        other.coefficients = self.coefficients @ combinations
        return other

    @abstractmethod
    def table(self, points: Array) -> Array:
        """The functions that g combines (columns), at each point (rows)."""

    @abstractmethod
    def jet(self, points: Array, table: Array | None = None) -> RegressorJet:
        """g with its derivatives. `table` is that of the points, if it is at hand."""


def orthogonalised(values: Array) -> tuple[list[int], Array]:
    """Gram-Schmidt in order: the columns that add something, and all columns' coefficients."""
    values = la.qr(values, mode="r")[0][: values.shape[1]] if values.size else values
    count = values.shape[1]
    done = np.zeros((count, len(values)))
    triangle = np.zeros((count, count))
    kept: list[int] = []
    for j in range(count):
        rest = values[:, j].copy()
        earlier = done[: len(kept)]
        for _ in range(2):  # A second pass removes what the first one rounded.
            shares = earlier @ rest
            triangle[: len(kept), j] += shares
            rest -= shares @ earlier
        if (length := np.linalg.norm(rest)) > DEPENDENT:
            done[len(kept)] = rest / length
            triangle[len(kept), j] = length
            kept.append(j)
    if not kept:
        raise ValueError("every term of the model is zero on the domain")
    return kept, triangle[: len(kept)]
