"""A semidefinite program and a solver's answer, neutral between solvers.

Primal (moments):  minimise cost'u + smooth(u)  with  rows u = rhs,  inequalities(u) >= 0,
                   and every block(u) positive semidefinite.
Dual (squares):    cost + gradient = rows' multipliers + inequalities' weights + the sum of each
                   block's adjoint of its Gram matrix, with weights and Gram matrices nonnegative.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from scipy import sparse

from ..common import Array
from .objectives import Smooth
from .sampling import Sampling

# A solution with a larger error than this says next to nothing.
INACCURATE = 1e-3
# Up to this error its ranks are evidence, and its duals are worth rounding.
TRUSTED = 1e-5
# A gap below this share of the objective's size is the solver's error, and not the order's.
NUMERICAL_GAP = 1e-6
# With fewer variables than this, their own Schur matrix is as cheap as that of the constraints.
FEW_VARIABLES = 300
# The compiled loop takes this many times as long for an operation as a Cholesky factor does.
KERNEL_SLOWNESS = 6


def combination(weights: Array, matrix: sparse.csr_array) -> Array:
    """`weights @ matrix`, without the transpose that SciPy would build."""
    terms = np.repeat(weights, np.diff(matrix.indptr)) * matrix.data
    return np.bincount(matrix.indices, terms, matrix.shape[1]).astype(float, copy=False)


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
        value = self.linear(variables).reshape(self.size, self.size)
        return value if self.constant is None else value + self.constant

    def linear(self, variables: Array) -> Array:
        """`matrix` times u[columns], for one u or for several side by side."""
        own = variables[self.columns]
        return self.local @ (own if self.reduction is None else self.reduction @ own)

    @classmethod
    def of(cls, matrix: sparse.csr_array, constant: Array) -> Block:
        """From a matrix on all of u."""
        columns = np.unique(matrix.indices)
        return cls(len(constant), matrix[:, columns], columns, constant)


@dataclass(frozen=True, eq=False)
class Inequalities:
    """`matrix @ u + constant >= 0`."""

    matrix: sparse.csr_array
    constant: Array

    @classmethod
    @lru_cache(maxsize=64)
    def none(cls, width: int) -> Inequalities:
        return cls(sparse.csr_array((0, width)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.constant)

    def __call__(self, variables: Array) -> Array:
        return self.matrix @ variables + self.constant


@dataclass(frozen=True, eq=False)
class SmoothTerm:
    """`function(matrix @ u + constant)`. If it needs a PSD argument, that is block `block`."""

    function: Smooth
    matrix: sparse.csr_array
    constant: Array
    block: int | None = None

    def argument(self, variables: Array) -> Array:
        return self.matrix @ variables + self.constant

    def tangent(self, argument: Array) -> tuple[Array, float]:
        """A slope s and a level c such that the term is at least c + s' matrix u."""
        slope = self.function.derivatives(argument, np.zeros((len(argument), 1)))[0]
        return slope, self.function(argument) - slope @ (argument - self.constant)


@dataclass(frozen=True, eq=False)
class SampledSpan:
    """Variables `span` and blocks `blocks` have a sampled form, which `build` makes if it can."""

    span: slice
    blocks: range
    dim: int
    build: Callable[[], Sampling | None]


@dataclass(frozen=True, eq=False)
class SDP:
    """`separable` says that blocks share few variables, so that the Schur matrix is sparse."""

    cost: Array
    rows: sparse.csr_array
    rhs: Array
    inequalities: Inequalities
    blocks: list[Block] = field(default_factory=list)
    smooth: SmoothTerm | None = None
    sampled: list[SampledSpan] = field(default_factory=list)
    separable: bool = False

    @property
    def width(self) -> int:
        return len(self.cost)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether there are no constants, so that the dual has nothing to optimise."""
        constants = [self.rhs, self.inequalities.constant, *(b.constant for b in self.blocks)]
        return not any(constant is not None and constant.any() for constant in constants)

    @property
    def has_criterion(self) -> bool:
        """Whether the smooth term is the logarithm of a criterion of a matrix."""
        return self.smooth is not None and self.smooth.block is not None

    @cached_property
    def has_few_constraints(self) -> bool:
        """Whether the variables are the entries of one matrix, and outnumber the constraints."""
        if len(self.blocks) != 1 or self.smooth or self.width < FEW_VARIABLES:
            return False
        (block,) = self.blocks
        count = len(self.rhs) + len(self.inequalities)
        entries = self.rows.nnz + self.inequalities.matrix.nnz
        return (
            block.constant is None
            and self.width == len(block.columns) == block.size * (block.size + 1) // 2
            and count < self.width
            # Long constraints make their own Schur matrix dearer than that of the variables.
            and KERNEL_SLOWNESS * entries * (block.size**2 + count) < self.width**3
            and block.matrix.nnz == block.size**2
        )

    @property
    def is_sparse(self) -> bool:
        """Whether no dense Schur complement of all the variables need be formed."""
        return self.separable or self.has_few_constraints

    def row(self, index: int) -> Array:
        """One of the rows, dense. SciPy's indexing takes a hundred times as long."""
        span = slice(*self.rows.indptr[index : index + 2])
        return np.bincount(self.rows.indices[span], self.rows.data[span], self.width)

    def adjoint(self, weights: Array, grams: list[Array]) -> Array:
        """What the duals of the inequalities and of the blocks add to the dual equation."""
        total = combination(weights, self.inequalities.matrix)
        for block, gram in zip(self.blocks, grams):
            own = combination(gram.ravel(), block.local)
            if block.reduction is not None:
                own = combination(own, block.reduction)
            total[block.columns] += own
        return total

    def value(self, variables: Array) -> float:
        extra = self.smooth.function(self.smooth.argument(variables)) if self.smooth else 0.0
        return float(self.cost @ variables + extra)

    def dual_value(self, solution: SDPSolution) -> float:
        """The bound that feasible duals would give, if there is no smooth term."""
        pairs = zip(self.blocks, solution.grams)
        blocks = sum(np.vdot(b.constant, gram) for b, gram in pairs if b.constant is not None)
        scalars = solution.weights @ self.inequalities.constant
        return float(solution.multipliers @ self.rhs - scalars - blocks)

    def composed(self, change: sparse.csr_array) -> SDP:
        """The program in v, where u = change @ v."""
        scalars = Inequalities.none(change.shape[1])
        if len(self.inequalities):
            scalars = Inequalities(self.inequalities.matrix @ change, self.inequalities.constant)
        return SDP(
            self.cost @ change,
            self.rows @ change,
            self.rhs,
            scalars,
            [Block.of(b.matrix @ change[b.columns], _constant(b)) for b in self.blocks],
            self.smooth and replace(self.smooth, matrix=self.smooth.matrix @ change),
        )

    @cached_property
    def in_cones(self) -> Array:
        """Which variables an inequality or a block holds."""
        mask = np.zeros(self.width, dtype=bool)
        mask[self.inequalities.matrix.indices] = True
        for block in self.blocks:
            mask[block.columns] = True
        return mask

    def mentioned(self) -> Array:
        """Which variables a row, an inequality, a block or the smooth term holds."""
        mask = self.in_cones.copy()
        mask[self.rows.indices] = True
        if self.smooth:
            mask[self.smooth.matrix.indices] = True
        return mask

    def centring(self, level: float) -> SDP:
        """A program whose dual has nothing to optimise, and asks for a bound of at least `level`.

        An interior-point method ends at the analytic centre of those duals. The constants become
        the coefficients of a new last variable, whose sign is a new last inequality.
        """

        def widened(matrix: sparse.csr_array, constant: Array) -> sparse.csr_array:
            return sparse.hstack([matrix, sparse.csr_array(constant.reshape(-1, 1))], format="csr")

        sign = sparse.eye_array(1, self.width + 1, k=self.width)
        scalars = widened(self.inequalities.matrix, self.inequalities.constant)
        blocks = [
            block
            if block.constant is None
            else Block.of(widened(block.spread(self.width), block.constant), 0 * block.constant)
            for block in self.blocks
        ]
        return replace(
            self,
            cost=np.append(self.cost, -level),
            rows=widened(self.rows, -self.rhs),
            rhs=0 * self.rhs,
            inequalities=Inequalities(
                sparse.vstack([scalars, sign], format="csr"), np.zeros(len(self.inequalities) + 1)
            ),
            blocks=blocks,
        )


def _constant(block: Block) -> Array:
    return np.zeros((block.size, block.size)) if block.constant is None else block.constant


SolverStatus = Literal["solved", "inaccurate", "infeasible", "unbounded", "time limit", "stalled"]


@dataclass(frozen=True, eq=False)
class SDPSolution:
    """What a solver says. Nothing in it is believed until it is checked.

    Attributes:
        error: The solver's own relative accuracy.
        central: The matrices have the greatest rank possible, as at an interior-point solution.
        on_face: The duals were fitted to given atoms, whose moments `variables` then holds.
        tangent: Where the duals touch the smooth term, if not at `variables`.
        steps: The work done, in interior-point steps.
    """

    status: SolverStatus
    variables: Array
    multipliers: Array
    weights: Array
    grams: list[Array]
    error: float
    central: bool = True
    on_face: bool = False
    note: str = ""
    tangent: Array | None = None
    steps: float = 0

    @classmethod
    def empty(cls, program: SDP, status: SolverStatus, note: str = "") -> SDPSolution:
        return cls(
            status,
            np.zeros(program.width),
            np.zeros(len(program.rhs)),
            np.zeros(len(program.inequalities)),
            [np.zeros((block.size, block.size)) for block in program.blocks],
            np.inf,
            note=note,
        )

    @property
    def is_ray(self) -> bool:
        return self.status in ("infeasible", "unbounded")

    @property
    def has_iterate(self) -> bool:
        """Whether the variables and the duals are a guess at a solution, however rough."""
        return not self.is_ray and self.error < np.inf

    @property
    def has_finite_duals(self) -> bool:
        return all(
            np.isfinite(part).all() for part in [self.multipliers, self.weights, *self.grams]
        )

    def mixed(self, other: SDPSolution, share: float) -> SDPSolution:
        """This solution, with its duals moved by `share` of the way to those of another."""

        def mix(mine: Array, theirs: Array) -> Array:
            return (1 - share) * mine + share * theirs

        return replace(
            self,
            multipliers=mix(self.multipliers, other.multipliers),
            weights=mix(self.weights, other.weights),
            grams=list(map(mix, self.grams, other.grams)),
        )
