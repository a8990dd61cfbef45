"""A semidefinite program and a solver's answer, neutral between solvers.

Primal (moments):  minimise cost'u + smooth(u)  with  rows u = rhs  and every block(u) PSD.
Dual (squares):    cost + gradient = rows' multipliers + sum of block.adjoint(gram), grams PSD.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from ..common import Array
from .objectives import Smooth
from .sampling import Sampling


@dataclass(frozen=True, eq=False)
class Block:
    """The symmetric matrix `constant + matrix @ u[columns]`, flattened by rows.

    `matrix` is `local @ reduction`. The product can be dense, so it is formed only on demand.
    """

    size: int
    local: sparse.csr_array
    columns: Array
    constant: Array | None = None
    reduction: sparse.csr_array | None = None

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return self.local if self.reduction is None else self.local @ self.reduction

    def spread(self, width: int) -> sparse.csr_array:
        """`matrix`, acting on all of u."""
        parts = (self.matrix.data, self.columns[self.matrix.indices], self.matrix.indptr)
        return sparse.csr_array(parts, shape=(self.size**2, width), copy=True)

    def __call__(self, variables: Array) -> Array:
        value = (self.matrix @ variables[self.columns]).reshape(self.size, self.size)
        return value if self.constant is None else value + self.constant

    @classmethod
    def of(cls, matrix: sparse.csr_array, constant: Array) -> Block:
        """From a matrix on all of u."""
        columns = np.unique(matrix.indices)
        return cls(len(constant), matrix[:, columns], columns, constant)


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """`function(matrix @ u + constant)`. If it needs a PSD argument, that is block `block`."""

    function: Smooth
    matrix: sparse.csr_array
    constant: Array
    block: int | None = None

    def argument(self, variables: Array) -> Array:
        return self.matrix @ variables + self.constant


def objective_value(cost: Array, smooth: SmoothTerm | None, variables: Array) -> float:
    extra = smooth.function(smooth.argument(variables)) if smooth else 0.0
    return float(cost @ variables + extra)


@dataclass(frozen=True, eq=False)
class Sampled:
    """Variables `span` and blocks `blocks` have a sampled form, which `build` makes if it can."""

    span: slice
    blocks: range
    dim: int
    build: Callable[[], Sampling | None]


@dataclass(frozen=True, eq=False)
class Program:
    cost: Array
    rows: sparse.csr_array
    rhs: Array
    blocks: list[Block]
    smooth: SmoothTerm | None = None
    sampled: list[Sampled] = field(default_factory=list)
    separable: bool = False  # Blocks share few variables, so the Schur matrix is sparse.

    def value(self, variables: Array) -> float:
        return objective_value(self.cost, self.smooth, variables)


Verdict = Literal["solved", "infeasible", "unbounded", "failed"]


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver says. Nothing in it is believed until it is checked.

    `error` is its own relative accuracy. `central` marks an interior-point solution, whose
    matrices have the greatest rank possible. `on_face` marks Gram matrices that were fitted to
    given atoms, whose moments `variables` then holds.
    """

    verdict: Verdict
    variables: Array
    multipliers: Array
    grams: list[Array]
    error: float
    central: bool = True
    on_face: bool = False
    note: str = ""
    tangent: Array | None = None  # Where the duals touch the smooth term, if not at `variables`.

    @classmethod
    def empty(cls, program: Program, verdict: Verdict, note: str = "") -> Answer:
        grams = [np.zeros((block.size, block.size)) for block in program.blocks]
        zeros = np.zeros(len(program.cost)), np.zeros(len(program.rhs))
        return cls(verdict, *zeros, grams, np.inf, note=note)
