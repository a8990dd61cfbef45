"""Atomic measures fitted to a moment problem, by Newton's method on its optimality conditions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as la

from ..common import Array
from ..polynomials import bases
from ..relaxation.assembly import Data
from ..relaxation.space import Space

ON_BOUNDARY = 1e-4  # An atom this close to a constraint is held on it.
STEPS = 15
CONVERGED = 1e-14
RANK_CUT = 1e-12


@dataclass(frozen=True, eq=False)
class Atoms:
    """For each space, points in its frame and their weights; then the free scalars."""

    spaces: Sequence[Space]
    points: list[Array]
    weights: list[Array]
    scalars: Array

    def moments(self) -> Array:
        parts = (
            space.moments_of(p, w) for space, p, w in zip(self.spaces, self.points, self.weights)
        )
        return np.concatenate([*parts, self.scalars])

    def vector(self) -> Array:
        rows = (np.column_stack([p, w]).ravel() for p, w in zip(self.points, self.weights))
        return np.concatenate([*rows, self.scalars])

    def at(self, vector: Array) -> Atoms:
        *parts, scalars = np.split(vector, np.cumsum([0, *(p.size + len(p) for p in self.points)]))[
            1:
        ]
        tables = [part.reshape(len(p), p.shape[1] + 1) for part, p in zip(parts, self.points)]
        return Atoms(self.spaces, [t[:, :-1] for t in tables], [t[:, -1] for t in tables], scalars)

    def scaled(self, factor: float) -> Atoms:
        return replace(
            self, weights=[w * factor for w in self.weights], scalars=self.scalars * factor
        )

    def kept(self, masks: list[Array]) -> Atoms:
        points, weights = (
            [a[m] for a, m in zip(part, masks)] for part in (self.points, self.weights)
        )
        return replace(self, points=points, weights=weights)


class _Linearisation:
    """The moments and the held constraints, with their derivatives in `Atoms.vector`."""

    def __init__(self, atoms: Atoms, held: list[Array]) -> None:
        self.atoms, self.moments = atoms, atoms.moments()
        self._values, self._derivatives, self._bends = [], [], []
        blocks, normals, gaps = [], [], []
        for space, points, weights, mask in zip(atoms.spaces, atoms.points, atoms.weights, held):
            dim, degree, chebyshev = space.setting.dim, 2 * space.order, space.setting.chebyshev
            values = bases.vandermonde(points, bases.exponents(dim, degree), chebyshev)
            derivatives = bases.partial_derivatives(dim, degree, chebyshev)
            slopes = [
                values @ derivatives[j * space.size : (j + 1) * space.size] for j in range(dim)
            ]
            columns = np.stack([*(s * weights[:, None] for s in slopes), values], axis=1)
            blocks.append(columns.reshape(-1, space.size).T)
            self._values.append(values)
            self._derivatives.append(derivatives)
            levels, gradients, hessians = space.setting.shape.jet(points)
            gaps.append(levels[mask])
            for k in range(len(points)):
                normals.append(np.pad(gradients[k, mask[k]], ((0, 0), (0, 1))))
                self._bends.append(hessians[k, mask[k]])
        self.jacobian = la.block_diag(*blocks, np.eye(len(atoms.scalars)))
        self.normals = la.block_diag(*normals, np.zeros((0, len(atoms.scalars))))
        self.gaps = np.concatenate([np.zeros(0), *gaps])

    def curvature(self, slack: Array, forces: Array) -> Array:
        """The Hessian of slack'moments - forces'constraints."""
        blocks, start, used, bends = [], 0, 0, iter(self._bends)
        for space, values, derivatives, weights in zip(
            self.atoms.spaces, self._values, self._derivatives, self.atoms.weights
        ):
            dim = space.setting.dim
            first = (derivatives @ slack[start : start + space.size]).reshape(dim, -1).T
            second = (derivatives @ first).reshape(dim, space.size, dim)
            start += space.size
            for row, weight, bend in zip(values, weights, bends):
                block = np.zeros((dim + 1, dim + 1))
                block[:dim, :dim] = weight * (row @ second) - np.tensordot(
                    forces[used : used + len(bend)], bend, 1
                )
                block[dim, :dim] = block[:dim, dim] = row @ first
                blocks.append(block)
                used += len(bend)
        return la.block_diag(*blocks, np.zeros((len(self.atoms.scalars),) * 2))


def _held(atoms: Atoms) -> list[Array]:
    shapes = [space.setting.shape for space in atoms.spaces]
    return [
        s.is_equality | (s.tangents(p).distances < ON_BOUNDARY)
        for s, p in zip(shapes, atoms.points)
    ]


def _solve(matrix: Array, rhs: Array) -> Array:
    return la.lstsq(matrix, rhs, cond=RANK_CUT, lapack_driver="gelsy", check_finite=False)[0]


def match(atoms: Atoms, functionals: Array, targets: Array) -> Atoms:
    """Gauss-Newton on `functionals @ moments = targets`."""
    best, least = atoms, np.inf
    for _ in range(2 * STEPS):
        local = _Linearisation(atoms, _held(atoms))
        residual = np.append(functionals @ local.moments - targets, local.gaps)
        size = np.abs(residual).max(initial=0)
        if size < least:
            best, least = atoms, size
        if not CONVERGED < size < 100 * least or not local.jacobian.size:
            break
        step = _solve(np.vstack([functionals @ local.jacobian, local.normals]), -residual)
        atoms = atoms.at(atoms.vector() + step / max(1, 5 * np.abs(step).max()))
    return best


def stationary(
    atoms: Atoms, data: Data, price: float, multipliers: Array, duals: list[Array]
) -> Atoms:
    """Newton's method on places, weights and multipliers, with S Z + Z S = 0 for each matrix.

    `data` has unit size, once its objective is divided by `price`.
    """
    held, rows = _held(atoms), data.rows.toarray()
    maps = [block.spread(len(data.cost)) for block in data.matrices]
    state = np.concatenate([multipliers, *(dual.ravel() for dual in duals)])
    best, least, forces = atoms, np.inf, None
    for _ in range(STEPS):
        local = _Linearisation(atoms, held)
        J, y = local.jacobian, local.moments
        multipliers, *flats = np.split(
            state, np.cumsum([len(rows), *(m.shape[0] for m in maps)])[:-1]
        )
        gradient, hessian = data.cost, np.zeros(1)
        if data.smooth:
            slope, hessian = data.smooth.function.derivatives(
                data.smooth.argument(y), data.smooth.matrix @ J
            )
            gradient = gradient + slope @ data.smooth.matrix
        slack = gradient / price - multipliers @ rows - sum(z @ m for z, m in zip(flats, maps))
        forces = (
            _solve(local.normals.T, slack @ J) if forces is None and len(local.gaps) else forces
        )
        forces = np.zeros(0) if forces is None else forces
        residuals = [slack @ J - forces @ local.normals, local.gaps, rows @ y - data.rhs]
        primal, dual, moved = (
            [local.normals, rows @ J],
            [np.zeros((len(forces) + len(rows),) * 2)],
            [],
        )
        for block, matrix, flat in zip(data.matrices, maps, flats):
            S, Z, identity = block(y), flat.reshape(block.size, -1), np.eye(block.size)
            moved.append(matrix @ J)
            residuals.append((S @ Z + Z @ S).ravel())
            primal.append((np.kron(Z, identity) + np.kron(identity, Z.T)) @ moved[-1])
            dual.append(np.kron(S, identity) + np.kron(identity, S))
        size = np.abs(np.concatenate(residuals)).max(initial=0)
        if size < least:
            best, least = atoms, size
        if not CONVERGED < size < 100 * least or not J.size:
            break
        top = [
            local.curvature(slack, forces) + hessian / price,
            -np.vstack([*primal[:2], *moved]).T,
        ]
        step = _solve(
            np.block([top, [np.vstack(primal), la.block_diag(*dual)]]), -np.concatenate(residuals)
        )
        move, more, rest = np.split(step, [J.shape[1], J.shape[1] + len(forces)])
        atoms, forces, state = atoms.at(atoms.vector() + move), forces + more, state + rest
    return best
