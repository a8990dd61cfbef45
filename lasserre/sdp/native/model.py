"""A program as the native solver holds it: batched, sampled where that pays, and normalised."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ...algebra.elimination import INCONSISTENT, independent_columns
from ...common import Array
from ..program import SDP, Block, SampledSpan, SDPSolution, SolverStatus
from ..sampling import Nodes
from .groups import DenseGroup, Group, IndexedGroup, LocalGroup, SampledGroup, ScalarGroup

# These count the operations in one Schur complement. Below the first, Python's overhead dominates,
# so all blocks are padded into one batch. Below the second, dense algebra beats loading the kernel.
TINY_WORK = 4e6
DENSE_WORK = 1.5e8
# Up to this many inequalities join that one batch as blocks.
PADDED_INEQUALITIES = 12
# In a separable program, larger blocks than this go to the compiled kernel.
LOCAL_SIDE = 12
# With more moments and more variables than these, choosing nodes costs more than it saves.
SAMPLED_MOMENTS = 1500
SAMPLED_DIM = 5
# What is left of a row that equalities imply is rounding, and must not be magnified.
VANISHED_ROW = 1e-13
# With fewer variables than this, their own Schur matrix is as cheap as that of the constraints.
FEW_VARIABLES = 300
# The compiled loop takes this many times as long for an operation as a Cholesky factor does.
KERNEL_SLOWNESS = 6


def has_few_constraints(program: SDP) -> bool:
    """Whether the variables are the entries of one matrix, and outnumber the constraints."""
    if len(program.blocks) != 1 or program.smooth or program.width < FEW_VARIABLES:
        return False
    (block,) = program.blocks
    count = len(program.rhs) + len(program.inequalities)
    entries = program.rows.nnz + program.inequalities.matrix.nnz
    return (
        block.constant is None
        and program.width == len(block.columns) == block.size * (block.size + 1) // 2
        and count < program.width
        # Long constraints make their own Schur matrix dearer than that of the variables.
        and KERNEL_SLOWNESS * entries * (block.size**2 + count) < program.width**3
        and block.matrix.nnz == block.size**2
    )


def _dense_work(count: int, side: int, width: int) -> float:
    return float(count * width * side**2 * (4 * side + width))


class Model:
    """Variables w, where u is `unit` times w, or on sampled spans times nodes.values.T @ w.

    The objective is divided by `objective_unit`. Inequalities are numbered after the blocks.
    """

    # This is a sparse matrix if the Schur matrix is not dense, and else an array.
    rows: Array | sparse.csr_array
    rhs: Array

    def __init__(self, program: SDP) -> None:
        self.program = program
        self.width = program.width
        self.is_sparse = program.separable or has_few_constraints(program)
        self.nodes: list[tuple[slice, Nodes]] = []
        self.groups: list[Group] = []
        self._normalise_rows()
        self.unit = self._variable_unit()
        self.rhs = self.rhs / self.unit
        # Matrices with a constant term are the user's own, in any units.
        self.norms = [
            1.0 if b.constant is None else max(_norm(b), np.abs(b.constant).max() / self.unit)
            for b in program.blocks
        ]
        self._scalar_norms = np.maximum(np.abs(program.inequalities.constant) / self.unit, 1.0)
        self._group([_scaled(b, norm, self.unit) for b, norm in zip(program.blocks, self.norms)])
        self.cost = self._functional(program.cost) * self.unit
        self.smooth_matrix = np.zeros((0, self.width))
        if program.smooth:
            self.smooth_matrix = self._functional(program.smooth.matrix.toarray()) * self.unit
        self.objective_unit = self._gradient_size()
        self.cost /= self.objective_unit
        if not self.is_sparse:
            self.rows = self._functional(self.rows)

    @cached_property
    def holds_every_variable(self) -> bool:
        """Whether each variable is in some block or inequality."""
        held = np.zeros(self.width, dtype=bool)
        held[self.program.inequalities.matrix.indices] = True
        for block in self.program.blocks:
            held[block.columns] = True
        return bool(held.all())

    def _variable_unit(self) -> float:
        program = self.program
        if self.rhs.any():
            return float(np.abs(self.rhs).max())
        sizes = [
            np.abs(b.constant).max() / _norm(b) for b in program.blocks if b.constant is not None
        ]
        # A large constant is as likely to be a slack constraint as a large solution.
        if constants := [size for size in [*sizes, *np.abs(program.inequalities.constant)] if size]:
            return float(min(constants))
        smooth = program.smooth
        if smooth is None or not smooth.constant.any() or not smooth.matrix.nnz:
            return 1.0
        return float(np.abs(smooth.constant).max() / np.abs(smooth.matrix.data).max())

    def _gradient_size(self) -> float:
        smooth = self.program.smooth
        size = float(np.abs(self.cost).max(initial=0))
        if smooth is not None and smooth.block is not None:
            return max(size, 1.0)
        if smooth is not None:
            size = max(size, 1e-2 * np.abs(2 * smooth.constant @ self.smooth_matrix).max())
        return size or 1.0

    def _normalise_rows(self) -> None:
        """Rows of unit length, and orthonormal where they are dense.

        If they contradict each other, `clash` holds the multipliers that show it.
        """
        program = self.program
        self.clash: Array | None = None
        self._triangle: Array | None = None
        rows = program.rows if self.is_sparse else program.rows.toarray()
        lengths = np.sqrt((rows * rows).sum(axis=1))
        self._lengths = np.where(lengths > VANISHED_ROW, lengths, 1.0)
        self._kept = np.arange(len(lengths))
        rhs = program.rhs / self._lengths
        if self.is_sparse:
            self.rows = sparse.csr_array(sparse.diags_array(1 / self._lengths) @ rows)
            self.rhs = rhs
            return
        rows = rows / self._lengths[:, None]
        if len(rhs) > 1 or (len(rhs) and lengths[0] <= VANISHED_ROW):
            self._kept = independent_columns(rows.T)
            orthonormal, self._triangle = np.linalg.qr(rows[self._kept].T)
            reached = la.solve_triangular(self._triangle, rhs[self._kept], trans=1)
            misfit = rhs - rows @ (orthonormal @ reached)
            if np.abs(misfit).max() > INCONSISTENT * max(np.abs(rhs).max(), np.abs(reached).sum()):
                misfit[self._kept] -= self._unmixed(orthonormal.T @ (rows.T @ misfit))
                self.clash = misfit / self._lengths
            rows = orthonormal.T
            rhs = reached
        self.rows = rows
        self.rhs = rhs

    def _unmixed(self, multipliers: Array) -> Array:
        """The kept rows' multipliers. An inverse would leave a residual where rows are close."""
        if self._triangle is None:
            return multipliers
        return la.solve_triangular(self._triangle, multipliers, check_finite=False)

    def _group(self, blocks: list[Block]) -> None:
        program = self.program
        if not self.width:
            return
        count = len(program.inequalities)
        matrix = program.inequalities.matrix
        constant = program.inequalities.constant / (self._scalar_norms * self.unit)
        if constant.any():
            matrix = sparse.csr_array(matrix / self._scalar_norms[:, None])
        side = max((block.size for block in blocks), default=1)
        padded = count if count <= PADDED_INEQUALITIES else 0
        is_tiny = _dense_work(len(blocks) + padded, side, self.width) <= TINY_WORK
        if blocks and is_tiny and not self.is_sparse:
            members = list(range(len(blocks) + padded))
            scalars = (matrix.toarray(), constant) if padded else None
            self.groups.append(DenseGroup(members, blocks, self.width, scalars))
            count -= padded
        else:
            self._group_by_size(dict(enumerate(blocks)))
        if count:
            members = list(range(len(blocks), len(blocks) + count))
            matrix = self._functional(matrix.toarray()) if self.nodes else matrix
            self.groups.append(ScalarGroup(members, matrix, constant))

    def _group_by_size(self, left: dict[int, Block]) -> None:
        width = self.width
        for span in () if self.is_sparse else self.program.sampled:
            self._sample(span, left)
        batches = defaultdict(list)
        for index, block in left.items():
            batches[block.size, len(block.columns) if self.is_sparse else 0].append(index)
        for (side, _), members in batches.items():
            batch = [left[index] for index in members]
            if self.is_sparse:
                kind = LocalGroup if side <= LOCAL_SIDE else IndexedGroup
                self.groups.append(kind(members, batch, width))
            elif self._is_dense(batch):
                group = DenseGroup(members, batch, width)
                for span_slice, nodes in self.nodes:
                    group.transform(span_slice, nodes.values)
                self.groups.append(group)
            else:
                whole = [Block(side, b.spread(width), np.arange(width), b.constant) for b in batch]
                self.groups.append(IndexedGroup(members, whole, width))

    def _is_dense(self, batch: list[Block]) -> bool:
        for span, _ in self.nodes:
            if any(((b.columns >= span.start) & (b.columns < span.stop)).any() for b in batch):
                return True
        work = _dense_work(len(batch), batch[0].size, self.width)
        indexed = sum(b.matrix.nnz * (b.size**2 + len(b.columns)) for b in batch)
        return work <= max(DENSE_WORK, 4 * indexed)

    def _sample(self, span: SampledSpan, left: dict[int, Block]) -> None:
        moments = span.span.stop - span.span.start
        if not moments or (moments > SAMPLED_MOMENTS and span.dim > SAMPLED_DIM):
            return
        if (sampling := span.build()) is None:
            return
        self.nodes.append((span.span, sampling.nodes))
        batches = defaultdict(list)
        for index, part in zip(span.blocks, sampling.blocks):
            batches[left[index].size].append((index, left.pop(index), part))
        for batch in batches.values():
            members, blocks, parts = map(list, zip(*batch))
            self.groups.append(SampledGroup(members, blocks, self.width, span.span, parts))

    def _functional(self, rows: Array) -> Array:
        rows = np.array(rows, dtype=float)
        for span, nodes in self.nodes:
            rows[..., span] = rows[..., span] @ nodes.values.T
        return rows

    def to_program(self, variables: Array) -> Array:
        result = variables * self.unit
        for span, nodes in self.nodes:
            result[span] = result[span] @ nodes.values
        return result

    def from_program(self, variables: Array) -> Array:
        result = variables / self.unit
        for span, nodes in self.nodes:
            result[span] = nodes.weights(result[span])
        return result

    def adjoint(self, matrices: list[Array]) -> Array:
        return sum((g.adjoint(m) for g, m in zip(self.groups, matrices)), np.zeros(self.width))

    def solution(
        self,
        status: SolverStatus,
        variables: Array,
        multipliers: Array,
        duals: list[Array],
        error: float,
    ) -> SDPSolution:
        """An iterate, in the program's own terms."""
        factor = self.objective_unit / self.unit
        blocks = len(self.norms)
        grams: dict[int, Array] = {}
        weights = np.zeros(len(self._scalar_norms))
        for group, stack in zip(self.groups, duals):
            members = np.array(group.members)
            weights[members[members >= blocks] - blocks] = stack[members >= blocks, 0, 0] * factor
            if members[0] < blocks:
                grams.update(zip(group.members, group.grams((stack + stack.mT) * (factor / 2))))
        spread = np.zeros(len(self._lengths))
        spread[self._kept] = self._unmixed(multipliers)
        return SDPSolution(
            status,
            self.to_program(variables),
            spread * factor / self._lengths,
            weights / self._scalar_norms,
            [grams[i] if norm == 1 else grams[i] / norm for i, norm in enumerate(self.norms)],
            error,
        )


def _norm(block: Block) -> float:
    return float(np.abs(block.local.data).max(initial=0)) or 1.0


def _scaled(block: Block, norm: float, unit: float) -> Block:
    if block.constant is None:
        return block
    return replace(block, local=block.local / norm, constant=block.constant / (norm * unit))
