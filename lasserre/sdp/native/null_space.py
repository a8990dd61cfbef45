"""A program with many equalities, as a much smaller one on the directions that they leave free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...common import Array
from ..program import SDP, Block, SDPSolution, SolverStatus
from .equalities import Equalities
from .groups import ScalarGroup
from .householder import Householder
from .model import Model, dense_work

# The rows are eliminated if they leave at most this share of the variables free, and if a dense
# Schur complement then takes at most so many operations.
FREE_SHARE = 0.5
MOST_WORK = 1.5e8
# Each batch of blocks costs Python about as long as this many operations do.
BATCH_WORK = 2e6
# The eigenvalues of a block cost this many operations for each of its entries.
EIGENVALUE_WORK = 3e3


def model_of(program: SDP) -> Model:
    """The model in which a step is cheapest."""
    equalities = Equalities(program)
    free = program.width - len(equalities.rhs)
    sides = [block.size for block in program.blocks] + [1] * len(program.inequalities)
    is_smaller = (
        not (program.smooth or program.is_sparse)
        and len(program.rhs) > 1
        and 0 < free <= FREE_SHARE * program.width
        and sum(dense_work(1, side, free) for side in sides) <= MOST_WORK
    )
    return (NullSpaceModel if is_smaller else Model)(program, equalities)


class NullSpaceModel(Model):
    """Variables v, where the w of a plain model is `origin + v @ null`. It has no rows."""

    def __init__(self, program: SDP, equalities: Equalities) -> None:
        self._null = Householder(equalities.rows.T).complement()
        super().__init__(program, equalities)
        self.offset = float(self.cost @ self._origin)
        self.cost = self._null @ self.cost
        self.width = len(self._null)
        self.rows = np.zeros((0, self.width))
        self.rhs = np.zeros(0)
        self.holds_every_variable = True

    def _group(self, blocks: list[Block]) -> None:
        self._origin = self.rhs @ self.rows
        free = len(self._null)
        directions = np.ascontiguousarray(self._null.T)
        moved = [replace(block, constant=block(self._origin)) for block in blocks]
        for members in _batches([block.size for block in blocks], free):
            batch = [moved[k] for k in members]
            self.groups.append(self._padded_group(members, batch, free, directions=directions))
        if count := len(self.program.inequalities):
            members = list(range(len(blocks), len(blocks) + count))
            matrix, constant = self._scalars()
            constant = constant + matrix @ self._origin
            self.groups.append(ScalarGroup(members, matrix @ directions, constant))

    def to_program(self, variables: Array) -> Array:
        return (self._origin + variables @ self._null) * self.unit

    def solution(
        self,
        status: SolverStatus,
        variables: Array,
        multipliers: Array,
        duals: list[Array],
        error: float,
    ) -> SDPSolution:
        found = super().solution(
            status, variables, np.zeros(len(self.equalities.rhs)), duals, error
        )
        rest = self.program.cost - self.program.adjoint(found.weights, found.grams)
        return replace(found, multipliers=self.equalities.multipliers(self.equalities.rows @ rest))


def _batches(sides: Sequence[int], width: int) -> list[list[int]]:
    """Blocks of one side are a batch. It joins the next larger one where padding costs less."""

    def work(side: int) -> float:
        return dense_work(1, side, width) + EIGENVALUE_WORK * side**2

    by_side = defaultdict(list)
    for index, side in enumerate(sides):
        by_side[side].append(index)
    batches: list[list[int]] = []
    for side, members in sorted(by_side.items(), reverse=True):
        if batches and len(members) * (work(sides[batches[-1][0]]) - work(side)) < BATCH_WORK:
            batches[-1] += members
        else:
            batches.append(members)
    return batches
