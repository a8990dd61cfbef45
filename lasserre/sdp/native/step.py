"""One Mehrotra predictor-corrector step, in the Nesterov-Todd scaling."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...common import Array
from ..objectives import LogPhi
from . import batched
from .model import Model
from .normal import Normal

# A change of the variables, the change of the slacks that it causes, and the latter scaled.
Move = tuple[Array, list[Array], list[Array]]

# Directions are refined, up to so many times, once the error is below the second number.
REFINEMENTS = 16
FIRST_REFINED = 1e-4
# No refinement improves on this residual of the normalised dual equation.
REFINED = 1e-14


@dataclass(frozen=True, eq=False)
class Iterate:
    """Variables, row multipliers, and for each group its slack and dual matrices."""

    variables: Array
    multipliers: Array
    slacks: list[Array]
    duals: list[Array]


class Residuals:
    """How far an iterate is from optimal, and the smooth term's local model there."""

    def __init__(self, model: Model, point: Iterate) -> None:
        self.cones = [g.apply(point.variables) - s for g, s in zip(model.groups, point.slacks)]
        self.value = float(model.cost @ point.variables)
        self.bound = float(model.rhs @ point.multipliers)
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


@dataclass(frozen=True, eq=False)
class Direction:
    """`slacks` is a change of the slacks; `scaled_*` are the changes as the scaling sees them."""

    variables: Array
    multipliers: Array
    slacks: list[Array]
    scaled_slacks: list[Array]
    scaled_duals: list[Array]

    def plus(self, move: Move, length: float, multipliers: Array) -> Direction:
        change, plain, seen = move
        if length != 1:
            change = length * change
            plain = [length * m for m in plain]
            seen = [length * m for m in seen]
        return Direction(
            self.variables + change,
            self.multipliers + multipliers,
            list(map(np.add, self.slacks, plain)),
            list(map(np.add, self.scaled_slacks, seen)),
            list(map(np.subtract, self.scaled_duals, seen)),
        )


class NewtonStep:
    """R' S R = R^-1 X R^-T = diag(spectrum) for each slack S and dual X."""

    def __init__(self, model: Model, normal: Normal, point: Iterate, residuals: Residuals) -> None:
        self.model = model
        self.point = point
        self.residuals = residuals
        self.row_inverse = normal.row_inverse
        self.roots = []
        self.spectra = []
        for slack, dual in zip(point.slacks, point.duals):
            lower = batched.cholesky(dual)
            # Near the central path this product is well conditioned, though its factors are not.
            product = batched.cholesky(slack).mT @ lower
            squares, vectors = batched.eigh(product.mT @ product)
            self.spectra.append(np.sqrt(squares))
            self.roots.append(lower @ vectors / np.sqrt(self.spectra[-1])[:, None])
        self.solve = normal.factor(self.roots, residuals.curvature)
        self.drifts = [R.mT @ cone @ R for R, cone in zip(self.roots, residuals.cones)]

    def take(self, always_refine: bool = False) -> Iterate:
        diagonals = [d[:, :, None] * np.eye(d.shape[1]) for d in self.spectra]
        affine = self._direction([-diagonal for diagonal in diagonals], refine=False)
        primal, dual = self._lengths(affine, 1.0)
        pairs = list(zip(diagonals, affine.scaled_slacks, affine.scaled_duals))
        reached = sum(np.vdot(d + primal * s, d + dual * x) for d, s, x in pairs)
        gap = self.residuals.gap
        count = sum(d.size for d in self.spectra)
        power = 1 + 2 * min(primal, dual) ** 2
        target = gap * min(max(reached / gap, 1e-10), 1) ** power / count if count else 0.0
        if self._curved:
            target = max(target, min(0.05 * self.residuals.dual_error, gap) / count)
        targets = []
        for (diagonal, s, x), d in zip(pairs, self.spectra):
            product = s @ x
            central = (target / d)[:, :, None] * np.eye(d.shape[1]) - diagonal
            targets.append(central - (product + product.mT) / (d[:, :, None] + d[:, None]))
        step = self._direction(targets, always_refine or self.residuals.error < FIRST_REFINED)
        primal, dual = self._lengths(step, 0.9 + 0.08 * min(primal, dual))
        point = self.point
        duals = [
            X + dual * (R @ x @ R.mT) for X, R, x in zip(point.duals, self.roots, step.scaled_duals)
        ]
        return Iterate(
            point.variables + primal * step.variables,
            point.multipliers + dual * step.multipliers,
            [_symmetric(S + primal * change) for S, change in zip(point.slacks, step.slacks)],
            [_symmetric(X) for X in duals],
        )

    @property
    def _curved(self) -> bool:
        smooth = self.model.program.smooth
        return smooth is not None and isinstance(smooth.function, LogPhi)

    def _adjoint(self, scaled: list[Array]) -> Array:
        return self.model.adjoint([R @ matrix @ R.mT for R, matrix in zip(self.roots, scaled)])

    def _direction(self, targets: list[Array], refine: bool) -> Direction:
        """The Newton direction whose scaled slack and dual changes add up to `targets`.

        Late on, the factorisation is only a preconditioner: conjugate gradients against `apply`
        and `adjoint` then recover what it lost.
        """
        model = self.model
        residuals = self.residuals
        duals = [target - drift for target, drift in zip(targets, self.drifts)]
        zeros = np.zeros(model.width), np.zeros(len(model.rhs))
        step = Direction(*zeros, residuals.cones, self.drifts, duals)
        change, extra = self.solve(self._misfit(step), residuals.rows)
        step = best = step.plus(self._move(change), 1.0, extra)
        enough = REFINED + 1e-3 * max(residuals.dual_error, 1e-2 * residuals.gap)
        least = np.inf
        search = zeros[0]
        before = np.inf
        for _ in range(REFINEMENTS * refine):
            misfit = self._misfit(step)
            if self.row_inverse is not None:
                fitted = self.row_inverse @ misfit
                step = replace(step, multipliers=step.multipliers - fitted)
                misfit -= fitted @ model.rows
            if (size := np.abs(misfit).max()) < least:
                best = step
                least = size
            if not enough < size < 1e3 * least:
                break
            change, extra = self.solve(misfit, zeros[1])
            energy = (misfit + extra @ model.rows) @ change
            search = change + energy / before * search
            before = energy
            move = self._move(search)
            stiffness = sum(np.vdot(seen, seen) for seen in move[2])
            if residuals.curvature is not None:
                stiffness += search @ residuals.curvature @ search
            step = step.plus(move, energy / stiffness if stiffness > 0 else 0.0, extra)
        return best

    def _move(self, change: Array) -> Move:
        moves = [group.apply(change) for group in self.model.groups]
        return change, moves, [R.mT @ move @ R for R, move in zip(self.roots, moves)]

    def _misfit(self, step: Direction) -> Array:
        """What a direction leaves of the dual equation."""
        residuals = self.residuals
        misfit = (
            self._adjoint(step.scaled_duals) + step.multipliers @ self.model.rows - residuals.dual
        )
        if residuals.curvature is not None:
            misfit -= residuals.curvature @ step.variables + residuals.drift
        return misfit

    def _lengths(self, direction: Direction, fraction: float) -> tuple[float, float]:
        """The primal and dual steps that go `fraction` of the way to the boundary, at most 1."""
        worst = np.full(2, fraction)
        changes = []
        for d, s, x in zip(self.spectra, direction.scaled_slacks, direction.scaled_duals):
            root = np.sqrt(d)
            changes.append(np.array([s, x]) / (root[:, :, None] * root[:, None]))
            worst = np.maximum(worst, -batched.least_eigenvalues(changes[-1]))
        primal, dual = (fraction / worst).tolist()
        smooth = self.model.program.smooth
        if smooth is None:
            return primal, dual
        if isinstance(smooth.function, LogPhi) and smooth.block is not None:
            # Newton's model of t**q holds only while t changes by about 1 / |q| of itself.
            index, member = locate(self.model, smooth.block)
            shrinks = -batched.eigvalsh(changes[index][0, member])[0]
            primal = min(primal, min(0.7, 2 / (1 + abs(smooth.function.q))) / max(shrinks, 1e-9))
        return (min(primal, dual),) * 2


def _symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2
