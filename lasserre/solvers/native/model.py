"""A program as the native solver holds it: batched, sampled where that pays, and normalised."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...common import Array
from ...relaxation.elimination import INCONSISTENT, independent_columns
from ...relaxation.program import Answer, Block, Program, Sampled, Verdict
from ...relaxation.sampling import Nodes
from .groups import DenseGroup, Group, IndexedGroup, LocalGroup, SampledGroup

# Operations in one Schur complement. Below the first, Python's overhead dominates, so all blocks
# are padded into one batch. Below the second, dense algebra beats loading the compiled kernel.
TINY_WORK = 4e6
DENSE_WORK = 1.5e8
LOCAL_SIDE = 12
SAMPLED_MOMENTS = 1500  # With more moments and many variables, choosing nodes costs too much.
SAMPLED_DIM = 5


def _dense_work(blocks: list[Block], width: int) -> float:
    side = max(block.size for block in blocks)
    return float(len(blocks) * width * side**2 * (4 * side + width))


class Model:
    """Variables w, where u is `unit` times w, or on sampled spans times nodes.values.T @ w."""

    rows: Any  # Sparse if the program is separable, and dense otherwise.
    rhs: Array

    def __init__(self, program: Program) -> None:
        self.program, self.width = program, len(program.cost)
        self.nodes: list[tuple[slice, Nodes]] = []
        self.groups: list[Group] = []
        self._normalise_rows()
        constants = [
            np.abs(b.constant).max() / _norm(b) for b in program.blocks if b.constant is not None
        ]
        # A large constant is as likely to be a slack constraint as a large solution.
        least = min(filter(None, constants), default=0.0)
        self.unit = float(np.abs(self.rhs).max(initial=0) or least or self._smooth_unit())
        self.rhs = self.rhs / self.unit
        # Matrices with a constant term are the user's own, in any units.
        self.norms = [
            1.0 if b.constant is None else max(_norm(b), np.abs(b.constant).max() / self.unit)
            for b in program.blocks
        ]
        self._group([_scaled(b, norm, self.unit) for b, norm in zip(program.blocks, self.norms)])
        self.cost = self._functional(program.cost) * self.unit
        self.smooth_matrix = np.zeros((0, self.width))
        if program.smooth:
            self.smooth_matrix = self._functional(program.smooth.matrix.toarray()) * self.unit
        self.price = self._price()
        self.cost /= self.price
        if not program.separable:
            self.rows = self._functional(self.rows)

    def _smooth_unit(self) -> float:
        smooth = self.program.smooth
        if smooth is None or not smooth.constant.any() or not smooth.matrix.nnz:
            return 1.0
        return float(np.abs(smooth.constant).max() / np.abs(smooth.matrix.data).max())

    def _price(self) -> float:
        """The size of the objective's gradient, which the dual variables are divided by."""
        smooth, size = self.program.smooth, float(np.abs(self.cost).max(initial=0))
        if smooth is not None and smooth.block is not None:
            return max(size, 1.0)
        if smooth is not None:
            size = max(size, 1e-2 * np.abs(2 * smooth.constant @ self.smooth_matrix).max())
        return size or 1.0

    def _normalise_rows(self) -> None:
        """Rows of unit length, independent where they are dense.

        `clash` proves them inconsistent.
        """
        program = self.program
        self.clash: Array | None = None
        rows = program.rows if program.separable else program.rows.toarray()
        lengths = np.sqrt((rows * rows).sum(axis=1))
        # What is left of a row that the equalities imply is rounding, and must not be magnified.
        self.lengths = np.where(lengths > 1e-13, lengths, 1.0)
        rhs, self.kept = program.rhs / self.lengths, np.arange(len(lengths))
        if program.separable:
            self.rows, self.rhs = sparse.diags_array(1 / self.lengths) @ rows, rhs
            return
        rows = rows / self.lengths[:, None]
        self.mixing: Array | None = None
        if len(rhs) > 1 or (len(rhs) and lengths[0] <= 1e-13):
            self.kept = independent_columns(rows.T)
            orthonormal, triangle = np.linalg.qr(rows[self.kept].T)
            self.mixing = np.linalg.inv(triangle)
            reached = self.mixing.T @ rhs[self.kept]
            misfit = rhs - rows @ (orthonormal @ reached)
            if np.abs(misfit).max() > INCONSISTENT * max(np.abs(rhs).max(), np.abs(reached).sum()):
                misfit[self.kept] -= self.mixing @ (orthonormal.T @ (rows.T @ misfit))
                self.clash = misfit / self.lengths
            rows, rhs = orthonormal.T, reached
        self.rows, self.rhs = rows, rhs

    def _group(self, blocks: list[Block]) -> None:
        program, width = self.program, self.width
        left = dict(enumerate(blocks))
        if not blocks or not width:
            return
        if not program.separable and _dense_work(blocks, width) <= TINY_WORK:
            self.groups.append(DenseGroup(list(left), blocks, width))
            return
        for sampled in program.sampled:
            self._sample(sampled, left)
        batches = defaultdict(list)
        for index, block in left.items():
            batches[block.size, len(block.columns) if program.separable else 0].append(index)
        for (side, _), members in batches.items():
            batch = [blocks[index] for index in members]
            if program.separable:
                kind = LocalGroup if side <= LOCAL_SIDE else IndexedGroup
                self.groups.append(kind(members, batch, width))
            elif self._is_dense(batch):
                group = DenseGroup(members, batch, width)
                for span, nodes in self.nodes:
                    group.transform(span, nodes.values)
                self.groups.append(group)
            else:
                whole = [Block(side, b.spread(width), np.arange(width), b.constant) for b in batch]
                self.groups.append(IndexedGroup(members, whole, width))

    def _is_dense(self, batch: list[Block]) -> bool:
        if any(
            ((b.columns >= s.start) & (b.columns < s.stop)).any()
            for s, _ in self.nodes
            for b in batch
        ):
            return True
        work = _dense_work(batch, self.width)
        indexed = sum(b.matrix.nnz * (b.size**2 + len(b.columns)) for b in batch)
        return work <= max(DENSE_WORK, 4 * indexed)

    def _sample(self, sampled: Sampled, left: dict[int, Block]) -> None:
        moments = sampled.span.stop - sampled.span.start
        if not moments or (moments > SAMPLED_MOMENTS and sampled.dim > SAMPLED_DIM):
            return
        if (sampling := sampled.build()) is None:
            return
        self.nodes.append((sampled.span, sampling.nodes))
        batches = defaultdict(list)
        for index, part in zip(sampled.blocks, sampling.blocks):
            batches[left[index].size].append((index, left.pop(index), part))
        for batch in batches.values():
            members, blocks, parts = map(list, zip(*batch))
            self.groups.append(SampledGroup(members, blocks, self.width, sampled.span, parts))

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

    def answer(
        self,
        verdict: Verdict,
        variables: Array,
        multipliers: Array,
        duals: list[Array],
        error: float,
    ) -> Answer:
        factor = self.price / self.unit
        grams: dict[int, Array] = {}
        for group, stack in zip(self.groups, duals):
            grams.update(zip(group.members, group.grams((stack + stack.mT) * (factor / 2))))
        ordered = [grams[i] if norm == 1 else grams[i] / norm for i, norm in enumerate(self.norms)]
        spread = np.zeros(len(self.lengths))
        mixed = not self.program.separable and self.mixing is not None
        spread[self.kept] = self.mixing @ multipliers if mixed else multipliers
        return Answer(
            verdict, self.to_program(variables), spread * factor / self.lengths, ordered, error
        )


def _norm(block: Block) -> float:
    return float(np.abs(block.local.data).max(initial=0)) or 1.0


def _scaled(block: Block, norm: float, unit: float) -> Block:
    if block.constant is None:
        return block
    return replace(block, local=block.local / norm, constant=block.constant / (norm * unit))
