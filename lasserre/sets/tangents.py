"""Constraints linearised at points, and the linear systems of Newton's method on them.

Each constraint is divided by the length of its gradient. Its value is then the signed distance to
its boundary, to first order.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..algebra.system import System
from ..common import Array

# This regularises rows of unit length, so that repeated constraints are harmless.
DEPENDENT_ROWS = 1e-13
# With more variables than this, Newton's systems are sparse.
DENSE_DIM = 60
# Active constraints are made this much stiffer than the objective, to find curvature along them.
STIFFNESS = 1e6
TINY = 1e-300


def tangents_at(system: System, points: Array) -> Tangents:
    return (Tangents if system.dim <= DENSE_DIM else SparseTangents)(system, points)


class Tangents:
    """The constraints of a system at k points."""

    def __init__(self, system: System, points: Array) -> None:
        self.derivatives = system.derivatives(points)
        self.values = self.derivatives.values
        gradients = self.derivatives.gradients()
        self.slopes = np.sqrt(np.einsum("kmd,kmd->km", gradients, gradients)) + TINY
        self.normals = gradients / self.slopes[:, :, None]
        self.distances = self.values / self.slopes

    def rates(self, moves: Array) -> Array:
        """How fast each distance grows along a move."""
        return np.einsum("kmd,kd->km", self.normals, moves)

    def restoration(self, active: Array) -> Array:
        """The shortest step that zeroes the active constraints, to first order."""
        origin = np.zeros((len(active), self.normals.shape[2]))
        return self._solve(None, active, origin, np.where(active, -self.distances, 0.0))[0]

    def multipliers(self, active: Array, gradients: Array) -> tuple[Array, Array]:
        """Minus the gradient's tangent part, and the weights of the normals in the rest."""
        return self._solve(None, active, -gradients, np.zeros(active.shape))

    def lagrangian(self, hessians: Array, multipliers: Array) -> Array:
        if not multipliers.any():
            return hessians
        return hessians - self.derivatives.hessians(multipliers / self.slopes)

    def response(self, active: Array, curvature: Array, forces: Array) -> Array:
        """The move along the active constraints at which a curvature balances the forces."""
        return self._solve(curvature, active, forces, np.zeros(active.shape))[0]

    def newton(
        self, active: Array, gradients: Array, hessians: Array, multipliers: Array, damping: Array
    ) -> Array:
        """Newton's step along the active constraints, made convex and damped."""
        curvature = self.lagrangian(hessians, multipliers)
        size = np.abs(curvature).max(axis=(1, 2)) + damping + TINY
        curvature = curvature / size[:, None, None]
        normals = self.normals * active[:, :, None]
        stiff = curvature + STIFFNESS * normals.mT @ normals
        least = np.linalg.eigvalsh(np.where(np.isfinite(stiff), stiff, 0.0))[:, 0]
        shift = damping / size + np.where(least < -1e-5, -1.5 * least, 0.0) + 1e-15
        curvature += shift[:, None, None] * np.eye(curvature.shape[1])
        targets = np.where(active, -self.distances, 0.0)
        return self._solve(curvature, active, -gradients / size[:, None], targets)[0]

    def _solve(
        self, curvature: Array | None, active: Array, top: Array, bottom: Array
    ) -> tuple[Array, Array]:
        """s and m with curvature s - normals' m = top, and normals s = bottom."""
        count, dim = top.shape
        multipliers = np.zeros(active.shape)
        height = int(active.sum(axis=1).max(initial=0))
        if not height:
            return top if curvature is None else _solved(curvature, top), multipliers
        # Each point lists its own active constraints first, and the rest only pad the batch.
        used = np.arange(count)[:, None], np.argsort(~active, axis=1, kind="stable")[:, :height]
        normals = self.normals[used] * active[used][:, :, None]
        matrix = np.zeros((count, dim + height, dim + height))
        matrix[:, :dim, :dim] = np.eye(dim) if curvature is None else curvature
        matrix[:, dim:, :dim] = normals
        matrix[:, :dim, dim:] = normals.mT
        matrix[:, dim:, dim:] = -DEPENDENT_ROWS * np.eye(height)
        solution = _solved(matrix, np.concatenate([top, bottom[used]], axis=1))
        multipliers[used] = -solution[:, dim:]
        return solution[:, :dim], multipliers


def _solved(matrices: Array, vectors: Array) -> Array:
    try:
        return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        inverses = np.linalg.pinv(np.nan_to_num(matrices, posinf=0, neginf=0))
        return (inverses @ vectors[:, :, None])[:, :, 0]


class SparseTangents(Tangents):
    """The same for many variables. Hessians are object arrays of sparse matrices."""

    def __init__(self, system: System, points: Array) -> None:
        self.derivatives = system.derivatives(points)
        self.values = self.derivatives.values
        self.jacobians = [self.derivatives.sparse_gradients(k) for k in range(len(points))]
        squares = [jacobian.power(2).sum(axis=1) for jacobian in self.jacobians]
        self.slopes = np.sqrt(np.reshape(squares, self.values.shape)) + TINY
        self.distances = self.values / self.slopes
        self.normals = np.zeros((len(points), 0, system.dim))

    def rates(self, moves: Array) -> Array:
        rates = [jacobian @ move for jacobian, move in zip(self.jacobians, moves)]
        return np.reshape(rates, self.values.shape) / self.slopes

    def lagrangian(self, hessians: Array, multipliers: Array) -> Array:
        result = np.empty(len(hessians), dtype=object)
        for k, weights in enumerate(multipliers / self.slopes):
            result[k] = hessians[k] - self.derivatives.sparse_hessian(k, weights)
        return result

    def newton(
        self, active: Array, gradients: Array, hessians: Array, multipliers: Array, damping: Array
    ) -> Array:
        curvature = self.lagrangian(hessians, multipliers)
        for k, shift in enumerate(damping + 1e-15):
            curvature[k] = curvature[k] + shift * sparse.eye_array(gradients.shape[1])
        return self._solve(curvature, active, -gradients, np.where(active, -self.distances, 0.0))[0]

    def _solve(
        self, curvature: Array | None, active: Array, top: Array, bottom: Array
    ) -> tuple[Array, Array]:
        steps = top.copy()
        multipliers = np.zeros(active.shape)
        for k, jacobian in enumerate(self.jacobians):
            used = np.flatnonzero(active[k])
            if curvature is not None or len(used):
                normals = sparse.csr_array(jacobian[used] / self.slopes[k, used, None])
                corner = None if curvature is None else curvature[k]
                steps[k], multipliers[k, used] = solve_kkt(corner, normals, top[k], bottom[k, used])
        return steps, multipliers


def solve_kkt(
    curvature: sparse.csr_array | None,
    normals: sparse.csr_array,
    top: Array,
    bottom: Array,
    softness: Array | float = DEPENDENT_ROWS,
) -> tuple[Array, Array]:
    """s and m with curvature s - normals' m = top, and normals s + softness m = bottom.

    They are NaN if the system is singular.
    """
    from scipy.sparse.linalg import splu

    height, dim = normals.shape
    corner = sparse.coo_array(sparse.eye_array(dim) if curvature is None else curvature)
    border = normals.tocoo()
    below = dim + np.arange(height)
    values = [corner.data, border.data, border.data, -softness * np.ones(height)]
    rows = [corner.row, dim + border.row, border.col, below]
    columns = [corner.col, border.col, dim + border.row, below]
    entries = (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns)))
    try:
        matrix = sparse.csc_array(entries, (dim + height,) * 2)
        solution = splu(matrix).solve(np.append(top, bottom))
    except RuntimeError:
        solution = np.full(dim + height, np.nan)
    return solution[:dim], -solution[dim:]
