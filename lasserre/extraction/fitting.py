"""Atomic measures fitted to a moment problem, by Newton's method on its optimality conditions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as la

from ..budget import Budget
from ..common import Array
from ..relaxation.relaxation import Multipliers
from ..sdp.program import SDP
from ..structure.moments import MomentSpace

# An atom this close to a constraint is held on it.
ON_BOUNDARY = 1e-4
STEPS = 15
CONVERGED = 1e-14
RANK_CUT = 1e-12
# A least-squares solve does this many operations a second.
OPERATIONS_PER_SECOND = 4e9


@dataclass(frozen=True, eq=False)
class ScaledAtoms:
    """For each space, points in its scaled coordinates and their weights; then the free scalars."""

    spaces: Sequence[MomentSpace]
    points: list[Array]
    weights: list[Array]
    scalars: Array

    def moments(self) -> Array:
        parts = (w @ space.values(p) for space, p, w in zip(self.spaces, self.points, self.weights))
        return np.concatenate([*parts, self.scalars])

    def vector(self) -> Array:
        """Each atom's coordinates and weight in turn, and then the scalars."""
        rows = (np.column_stack([p, w]).ravel() for p, w in zip(self.points, self.weights))
        return np.concatenate([*rows, self.scalars])

    def at(self, vector: Array) -> ScaledAtoms:
        ends = np.cumsum([p.size + len(p) for p in self.points], dtype=int)
        *parts, scalars = np.split(vector, ends)
        tables = [part.reshape(len(p), p.shape[1] + 1) for part, p in zip(parts, self.points)]
        points = [table[:, :-1] for table in tables]
        return ScaledAtoms(self.spaces, points, [table[:, -1] for table in tables], scalars)

    def heavier_than(self, least: float) -> ScaledAtoms:
        points = [p[w > least] for p, w in zip(self.points, self.weights)]
        return replace(self, points=points, weights=[w[w > least] for w in self.weights])

    def held(self) -> list[Array]:
        """For each atom, the constraints that it lies on."""
        sets = [space.module.scaled_set for space in self.spaces]
        return [
            s.is_equality | (s.tangents(p).distances < ON_BOUNDARY)
            for s, p in zip(sets, self.points)
        ]


class _Linearisation:
    """The moments and the held constraints, with their derivatives in `ScaledAtoms.vector`."""

    def __init__(self, atoms: ScaledAtoms, held: list[Array], order: int) -> None:
        self.atoms = atoms
        self._held = held
        self._words = []
        self._constraints = []
        moments = []
        blocks = []
        normals = []
        gaps = []
        for space, points, weights, mask in zip(atoms.spaces, atoms.points, atoms.weights, held):
            words = space.system.derivatives(points, order)
            slopes = words.gradients() * weights[:, None, None]
            columns = np.concatenate([slopes, words.values[:, :, None]], axis=2)
            blocks.append(columns.transpose(1, 0, 2).reshape(space.size, -1))
            moments.append(weights @ words.values)
            constraints = space.module.scaled_set.system.derivatives(points, order)
            gaps.append(constraints.values[mask])
            gradients = np.pad(constraints.gradients(), ((0, 0), (0, 0), (0, 1)))
            normals += [own[chosen] for own, chosen in zip(gradients, mask)]
            self._words.append(words)
            self._constraints.append(constraints)
        self.moments = np.concatenate([*moments, atoms.scalars])
        self.jacobian = la.block_diag(*blocks, np.eye(len(atoms.scalars)))
        self.normals = la.block_diag(*normals, np.zeros((0, len(atoms.scalars))))
        self.gaps = np.concatenate([np.zeros(0), *gaps])

    def curvature(self, slack: Array, pressures: Array) -> Array:
        """The Hessian of slack'moments - pressures'constraints."""
        blocks: list[Array] = []
        parts = zip(
            self.atoms.spaces, self.atoms.weights, self._words, self._constraints, self._held
        )
        for space, weights, words, constraints, mask in parts:
            own = slack[: space.size]
            slack = slack[space.size :]
            spread = np.zeros(mask.shape)
            spread[mask] = pressures[: mask.sum()]
            pressures = pressures[mask.sum() :]
            dim = space.module.dim
            hessians = np.zeros((len(weights), dim + 1, dim + 1))
            hessians[:, :dim, :dim] = words.hessians(np.outer(weights, own)) - constraints.hessians(
                spread
            )
            hessians[:, dim, :dim] = hessians[:, :dim, dim] = own @ words.gradients()
            blocks += list(hessians)
        return la.block_diag(*blocks, np.zeros((len(self.atoms.scalars),) * 2))


def _solve(matrix: Array, rhs: Array, budget: Budget) -> Array:
    budget.spend(2 * matrix.size * min(matrix.shape) / OPERATIONS_PER_SECOND)
    if not (np.isfinite(matrix).all() and np.isfinite(rhs).all()):
        raise np.linalg.LinAlgError("Newton's method has diverged")
    return la.lstsq(matrix, rhs, cond=RANK_CUT, lapack_driver="gelsy", check_finite=False)[0]


def match(atoms: ScaledAtoms, functionals: Array, targets: Array, budget: Budget) -> ScaledAtoms:
    """Gauss-Newton on `functionals @ moments = targets`."""
    best = atoms
    least = np.inf
    for _ in range(2 * STEPS):
        local = _Linearisation(atoms, atoms.held(), 1)
        residual = np.append(functionals @ local.moments - targets, local.gaps)
        size = np.abs(residual).max(initial=0)
        if size < least:
            best = atoms
            least = size
        if not CONVERGED / 100 < size < 100 * least or not local.jacobian.size:
            break
        if size < CONVERGED and best is not atoms:
            break
        step = _solve(np.vstack([functionals @ local.jacobian, local.normals]), -residual, budget)
        atoms = atoms.at(atoms.vector() + step / max(1, 5 * np.abs(step).max()))
    return best


def stationary(
    atoms: ScaledAtoms, data: SDP, duals: Multipliers, unit: float, budget: Budget
) -> ScaledAtoms:
    """Newton's method on places, weights and multipliers, with S Z + Z S = 0 for each matrix.

    The constraints of `data` have unit size, and so has its objective once divided by `unit`.
    """
    held = atoms.held()
    rows = data.rows.toarray()
    scalars = data.inequalities
    maps = [block.spread(data.width) for block in data.blocks]
    state = (
        np.concatenate([duals.rows, duals.inequalities, *(Z.ravel() for Z in duals.matrices)])
        / unit
    )
    ends = np.cumsum([len(rows), len(scalars), *(m.shape[0] for m in maps)])[:-1]
    best = atoms
    least = np.inf
    pressures = None
    for _ in range(STEPS):
        local = _Linearisation(atoms, held, 2)
        J = local.jacobian
        y = local.moments
        multipliers, weights, *flats = np.split(state, ends)
        gradient = data.cost
        hessian = np.zeros(1)
        if data.smooth:
            slope, hessian = data.smooth.function.derivatives(
                data.smooth.argument(y), data.smooth.matrix @ J
            )
            gradient = gradient + slope @ data.smooth.matrix
        slack = gradient / unit - multipliers @ rows - weights @ scalars.matrix
        slack = slack - sum(z @ m for z, m in zip(flats, maps))
        if pressures is None:
            pressures = (
                _solve(local.normals.T, slack @ J, budget) if len(local.gaps) else np.zeros(0)
            )
        residuals = [
            slack @ J - pressures @ local.normals,
            local.gaps,
            rows @ y - data.rhs,
            weights * scalars(y),
        ]
        pulls = [local.normals, rows @ J, scalars.matrix @ J]
        in_atoms = [local.normals, rows @ J, weights[:, None] * pulls[2]]
        in_duals = [np.zeros((len(pressures) + len(rows),) * 2), np.diag(scalars(y))]
        for block, matrix, flat in zip(data.blocks, maps, flats):
            S = block(y)
            Z = flat.reshape(block.size, -1)
            identity = np.eye(block.size)
            pulls.append(matrix @ J)
            residuals.append((S @ Z + Z @ S).ravel())
            in_atoms.append((np.kron(Z, identity) + np.kron(identity, Z.T)) @ pulls[-1])
            in_duals.append(np.kron(S, identity) + np.kron(identity, S))
        size = np.abs(np.concatenate(residuals)).max(initial=0)
        if size < least:
            best = atoms
            least = size
        if not CONVERGED < size < 100 * least or not J.size:
            break
        top = [local.curvature(slack, pressures) + hessian / unit, -np.vstack(pulls).T]
        system = np.block([top, [np.vstack(in_atoms), la.block_diag(*in_duals)]])
        step = _solve(system, -np.concatenate(residuals), budget)
        move, more, rest = np.split(step, [J.shape[1], J.shape[1] + len(pressures)])
        atoms = atoms.at(atoms.vector() + move)
        pressures = pressures + more
        state = state + rest
    return best
