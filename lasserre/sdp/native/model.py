"""A program as the native solver holds it: batched, sampled where that pays, and normalised."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import sparse

from ...common import Array
from ..program import SDP, Block, SampledSpan, SDPSolution, SolverStatus
from ..sampling import Nodes
from .equalities import Equalities
from .groups import (
    DenseGroup,
    Group,
    HomogeneousGroup,
    IndexedGroup,
    LocalGroup,
    PairedGroup,
    SampledGroup,
    ScalarGroup,
)

# Below this many operations in a Schur complement Python's overhead dominates, so all blocks are
# padded into one batch.
TINY_WORK = 4e6
# Below this many, dense algebra beats loading the compiled kernel.
DENSE_WORK = 1.5e8
# A pair of a block's entries takes as long as this many operations, and the block this many more.
PAIR_WORK = 40
BLOCK_WORK = 2e6
# With more inequalities than this, a program is a round of cuts.
MANY_CUTS = 100
# Up to this many inequalities join that one batch as blocks.
PADDED_INEQUALITIES = 12
# In a separable program, larger blocks than this go to the compiled kernel.
LOCAL_SIDE = 12
# With more moments and more variables than these, choosing nodes costs more than it saves.
SAMPLED_MOMENTS = 1500
SAMPLED_DIM = 5


def dense_work(count: int, side: int, width: int) -> float:
    """The operations in the Schur complement of `count` blocks, as dense tensors."""
    return float(count * width * side**2 * (4 * side + width))


class Model:
    """Variables w, where u is `unit` times w, or on sampled spans times nodes.values.T @ w.

    The objective is cost'w + offset, in units of `objective_unit`. Inequalities are numbered
    after the blocks. `degree` is the sum of the sides of all the cones.
    """

    # This is a sparse matrix if the Schur matrix is not dense, and else an array.
    rows: Array | sparse.csr_array
    rhs: Array

    def __init__(self, program: SDP, equalities: Equalities) -> None:
        self.program = program
        self.equalities = equalities
        self.width = program.width
        self.is_sparse = program.is_sparse
        self.holds_every_variable = bool(program.in_cones.all())
        self.nodes: list[tuple[slice, Nodes]] = []
        self.groups: list[Group] = []
        self._padded_group = HomogeneousGroup if program.is_homogeneous else DenseGroup
        self.rows = equalities.rows
        self.rhs = equalities.rhs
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
        self.offset = 0.0
        self.degree = sum(group.count * group.size for group in self.groups)
        if not self.is_sparse:
            self.rows = self._functional(self.rows)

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
        if self.program.has_criterion:
            return max(size, 1.0)
        if smooth is not None:
            size = max(size, 1e-2 * np.abs(2 * smooth.constant @ self.smooth_matrix).max())
        return size or 1.0

    def _scalars(self) -> tuple[sparse.csr_array, Array]:
        """The matrix and the constant of the inequalities, normalised."""
        matrix = self.program.inequalities.matrix
        constant = self.program.inequalities.constant / (self._scalar_norms * self.unit)
        if constant.any():
            matrix = sparse.csr_array(matrix / self._scalar_norms[:, None])
        return matrix, constant

    def _group(self, blocks: list[Block]) -> None:
        if not self.width:
            return
        count = len(self.program.inequalities)
        matrix, constant = self._scalars()
        side = max((block.size for block in blocks), default=1)
        padded = count if count <= PADDED_INEQUALITIES else 0
        is_tiny = dense_work(len(blocks) + padded, side, self.width) <= TINY_WORK
        if blocks and is_tiny and not self.is_sparse:
            members = list(range(len(blocks) + padded))
            scalars = (matrix.toarray(), constant) if padded else None
            self.groups.append(self._padded_group(members, blocks, self.width, scalars))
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
                local = LocalGroup if side <= LOCAL_SIDE else IndexedGroup
                self.groups.append(local(members, batch, width))
            elif (kind := self._kind(batch)) is None:
                group = DenseGroup(members, batch, width)
                for span_slice, nodes in self.nodes:
                    group.transform(span_slice, nodes.values)
                self.groups.append(group)
            else:
                whole = [Block(side, b.spread(width), np.arange(width), b.constant) for b in batch]
                self.groups.append(kind(members, whole, width))

    def _kind(self, batch: list[Block]) -> type[IndexedGroup] | None:
        """The group that forms the Schur complement fastest. None stands for a dense one."""
        for span, _ in self.nodes:
            if any(((b.columns >= span.start) & (b.columns < span.stop)).any() for b in batch):
                return None
        work = dense_work(len(batch), batch[0].size, self.width)
        indexed = sum(b.matrix.nnz * (b.size**2 + len(b.columns)) for b in batch)
        paired = sum(PAIR_WORK * b.matrix.nnz**2 + BLOCK_WORK for b in batch)
        if paired < min(work, 4 * indexed + BLOCK_WORK * len(batch)):
            return PairedGroup
        # A program with many cuts is one of many, which repay loading the kernel.
        is_repeated = len(self.program.inequalities) > MANY_CUTS
        is_dense = work <= max(TINY_WORK if is_repeated else DENSE_WORK, 4 * indexed)
        return None if is_dense else IndexedGroup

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
        parts = [group.adjoint(matrix) for group, matrix in zip(self.groups, matrices)]
        return sum(parts[1:], parts[0]) if parts else np.zeros(self.width)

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
            if isinstance(group, ScalarGroup):
                weights = stack.ravel() * factor
            else:
                grams.update(zip(group.members, group.grams((stack + stack.mT) * (factor / 2))))
        if len(grams) > blocks:
            weights = np.array([grams[k].item() for k in range(blocks, len(grams))])
        return SDPSolution(
            status,
            self.to_program(variables),
            self.equalities.multipliers(multipliers) * factor,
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
