"""The estimators as moment problems for the core."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

import lasserre as ls
from lasserre.common import Array

from ..operators.base import MeasureUnknowns
from .objectives import SpikeProblem


@dataclass(frozen=True, eq=False)
class MomentStatement:
    """A moment problem, the rows that hold y, and the map from their multipliers to c."""

    problem: ls.MomentProblem
    measure: MeasureUnknowns
    rows: ls.Condition
    to_dual: Array


def statements(objective: SpikeProblem, order: int | None) -> Iterator[MomentStatement]:
    """Ever tighter ones. `order` is that of the Toeplitz matrices, if there are any."""
    for measure in objective.op.relaxed_measures(objective.kind, order):
        yield _statement(objective, measure)


def _statement(objective: SpikeProblem, measure: MeasureUnknowns) -> MomentStatement:
    op = objective.op
    select = np.eye(op.size)[op.observed]
    if op.is_complex:
        select = np.vstack([select, -1j * select])
    matrix = (select @ (op.gain[:, None] * measure.matrix)).real
    data = (select @ objective.y).real
    to_dual = select.conj().T
    if objective.name == "bme":
        if op.is_complex and objective.kind != "complex":  # Then k and -k say the same.
            independent = linalg.orth(matrix)
            matrix = independent.T @ matrix
            data = data @ independent
            to_dual = to_dual @ independent
        rows = matrix @ measure.unknowns == data
        value = measure.mass
    else:
        residual = ls.unknowns(len(data))
        rows = matrix @ measure.unknowns + residual == data
        to_dual = to_dual / objective.lam
        if objective.name == "blasso":
            value = ls.sum_squares(residual) * (0.5 / op.count) + objective.lam * measure.mass
        else:
            value = ls.norm(residual) * op.count**-0.5 + objective.lam * measure.mass
    problem = ls.MomentProblem(minimize=value, subject_to=[rows, *measure.cones])
    return MomentStatement(problem, measure, rows, to_dual)
