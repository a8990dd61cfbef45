"""A point of the interior-point method, and how far it is from a solution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...common import Array
from .model import Model


@dataclass(frozen=True, eq=False)
class Iterate:
    """Variables, row multipliers, and for each group its slack and dual matrices.

    Outside the embedding, `kappa` is zero. `tau` is what the first tau of 1 has become.
    But for rounding, the last step multiplied the dual residual by `dual_share`.
    """

    variables: Array
    multipliers: Array
    slacks: list[Array]
    duals: list[Array]
    kappa: float = 0.0
    tau: float = 1.0
    dual_share: float = 1.0


class Residuals:
    """How far an iterate is from optimal, and the smooth term's local model there."""

    def __init__(self, model: Model, point: Iterate) -> None:
        self.cones = [g.apply(point.variables) - s for g, s in zip(model.groups, point.slacks)]
        self.value = float(model.cost @ point.variables) + model.offset
        self.bound = float(model.rhs @ point.multipliers) + model.offset
        for group, cone, dual in zip(model.groups, self.cones, point.duals):
            if group.constant is not None:
                cone += group.constant
                self.bound -= float(np.vdot(group.constant, dual))
        self.rows = model.rhs - model.rows @ point.variables
        self.combination = point.multipliers @ model.rows + model.adjoint(point.duals)
        self.dual = model.cost - self.combination
        self.curvature: Array | None = None
        self.drift: Array | float = 0.0
        if model.program.smooth:
            self._add_smooth(model, point)
        self.gap = float(sum(map(np.vdot, point.slacks, point.duals)))
        self.primal_error = max(float(np.abs(r).max(initial=0)) for r in [self.rows, *self.cones])
        self.dual_error = float(np.abs(self.dual).max(initial=0))
        size = max(1.0, min(abs(self.value), abs(self.bound)))
        self.error = max(self.gap / size, self.primal_error, self.dual_error)
        self.total_error = self.gap + self.primal_error + self.dual_error

    def _add_smooth(self, model: Model, point: Iterate) -> None:
        smooth = model.program.smooth
        assert smooth is not None
        target = model.smooth_matrix @ point.variables + smooth.constant
        argument = target
        if smooth.block is not None:
            # Evaluate at the block's slack, which is positive definite even while infeasible.
            index, member = locate(model, smooth.block)
            side = model.program.blocks[smooth.block].size
            slack = point.slacks[index][member, :side, :side]
            argument = slack.ravel() * model.norms[smooth.block] * model.unit
        directions = np.column_stack([model.smooth_matrix, target - argument])
        gradient, hessian = smooth.function.derivatives(argument, directions)
        self.dual = self.dual + gradient @ model.smooth_matrix / model.objective_unit
        self.curvature = hessian[:-1, :-1] / model.objective_unit
        self.drift = hessian[:-1, -1] / model.objective_unit


def locate(model: Model, block: int) -> tuple[int, int]:
    """The group that holds a block, and its place there."""
    return next(
        (i, g.members.index(block)) for i, g in enumerate(model.groups) if block in g.members
    )
