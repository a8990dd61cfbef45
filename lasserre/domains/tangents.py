"""Constraints linearised at points, and the linear systems of Newton's method on them."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..common import Array
from ..polynomials.jets import System

DEPENDENT = 1e-13  # Regularises the rows of unit length, so that repeated constraints are harmless.
RANK_CUT = 1e-12
TINY = 1e-300


class Tangents:
    """Constraints at k points, each divided by the length of its gradient.

    `distances` is then the signed distance to each constraint's boundary, to first order.
    """

    def __init__(self, system: System, points: Array) -> None:
        self.exact = system.exact
        self.values, gradients, self._hessians = system.jet(points)
        self.slopes = np.sqrt(np.einsum("kmd,kmd->km", gradients, gradients)) + TINY
        self.normals = gradients / self.slopes[:, :, None]
        self.distances = self.values / self.slopes

    def restoration(self, active: Array) -> Array:
        """The shortest step that zeroes the active constraints, to first order."""
        targets = np.where(active, -self.distances, 0.0)
        if self.exact:
            inverse = np.linalg.pinv(self.normals * active[:, :, None], rcond=RANK_CUT)
            return (inverse @ targets[:, :, None])[:, :, 0]
        return self._solve(None, active, np.zeros(self.normals.shape[::2]), targets)[0]

    def is_inconsistent(self, held: Array, active: Array, moves: Array) -> Array:
        """Where a restoring step leaves a fair part of the violation, even to first order."""
        left = self.distances + np.einsum("kmd,kd->km", self.normals, moves)
        violations = np.where(active, np.where(held, np.abs(left), -left), 0.0)
        return violations.max(axis=1) > 1e-6 * np.where(active, np.abs(self.distances), 0.0).max(
            axis=1
        )

    def multipliers(self, active: Array, gradients: Array) -> tuple[Array, Array]:
        """Minus the gradient's tangent part, and the weights of the normals in the rest."""
        return self._solve(None, active, -gradients, np.zeros(active.shape))

    def lagrangian(self, hessians: Array, multipliers: Array) -> Array:
        return hessians - np.einsum("km,kmij->kij", multipliers / self.slopes, self._hessians)

    def curvatures(self, active: Array, curvature: Array) -> Array:
        """About the eigenvalues of matrices of unit size, along the active constraints."""
        normals = self.normals * active[:, :, None]
        stiff = curvature + 1e6 * normals.mT @ normals
        return np.linalg.eigvalsh(np.where(np.isfinite(stiff), stiff, 0.0))

    def newton(
        self, active: Array, gradients: Array, hessians: Array, multipliers: Array, damping: Array
    ) -> Array:
        """Newton's step along the active constraints, made convex and damped."""
        curvature = self.lagrangian(hessians, multipliers)
        size = np.abs(curvature).max(axis=(1, 2)) + damping + TINY
        curvature /= size[:, None, None]
        least = self.curvatures(active, curvature)[:, 0]
        shift = damping / size + np.where(least < -1e-5, -1.5 * least, 0.0)
        shift += 1e-100 if self.exact else 1e-15
        curvature += shift[:, None, None] * np.eye(curvature.shape[1])
        targets = np.where(active, -self.distances, 0.0)
        return self._solve(curvature, active, -gradients / size[:, None], targets)[0]

    def _solve(
        self, curvature: Array | None, active: Array, top: Array, bottom: Array
    ) -> tuple[Array, Array]:
        count, dim = top.shape
        used = np.flatnonzero(active.any(axis=0))
        multipliers = np.zeros(active.shape)
        if curvature is None and not len(used):
            return top, multipliers
        normals = self.normals[:, used] * active[:, used, None]
        matrix = np.zeros((count, dim + len(used), dim + len(used)))
        matrix[:, :dim, :dim] = np.eye(dim) if curvature is None else curvature
        matrix[:, dim:, :dim], matrix[:, :dim, dim:] = normals, normals.transpose(0, 2, 1)
        matrix[:, dim:, dim:] = -DEPENDENT * np.eye(len(used))
        rhs = np.concatenate([top, bottom[:, used]], axis=1)[:, :, None]
        try:
            solution = np.linalg.solve(matrix, rhs)[:, :, 0]
        except np.linalg.LinAlgError:
            solution = (np.linalg.pinv(np.nan_to_num(matrix)) @ rhs)[:, :, 0]
        multipliers[:, used] = -solution[:, dim:]
        return solution[:, :dim], multipliers


class SparseTangents(Tangents):
    """The same for many variables. Hessians are object arrays of sparse matrices."""

    def __init__(self, system: System, points: Array) -> None:
        self.exact = False
        self._jets = [SparseJet(system, entries) for entries in system.entries(points)]
        shape = (len(points), system.count)
        self.values = np.reshape([jet.values for jet in self._jets], shape)
        squares = [jet.gradients.power(2).sum(axis=1) for jet in self._jets]
        self.slopes = np.sqrt(np.reshape(squares, shape)) + TINY
        self.distances = self.values / self.slopes
        self.normals = np.zeros((len(points), 0, system.dim))

    def newton(
        self, active: Array, gradients: Array, hessians: Array, multipliers: Array, damping: Array
    ) -> Array:
        curvature = np.empty(len(self._jets), dtype=object)
        identity = sparse.eye_array(gradients.shape[1])
        for k, jet in enumerate(self._jets):
            bent = hessians[k] - jet.hessian(multipliers[k] / self.slopes[k])
            curvature[k] = bent + (damping[k] + 1e-15) * identity
        return self._solve(curvature, active, -gradients, np.where(active, -self.distances, 0.0))[0]

    def _solve(
        self, curvature: Array | None, active: Array, top: Array, bottom: Array
    ) -> tuple[Array, Array]:
        from scipy.sparse.linalg import splu

        steps, multipliers, dim = top.copy(), np.zeros(active.shape), top.shape[1]
        for k, jet in enumerate(self._jets):
            used = np.flatnonzero(active[k])
            if curvature is None and not len(used):
                continue
            normals = jet.gradients[used] / self.slopes[k, used, None]
            corner = sparse.eye_array(dim) if curvature is None else curvature[k]
            parts = [[corner, normals.T], [normals, -DEPENDENT * sparse.eye_array(len(used))]]
            try:
                factors = splu(sparse.block_array(parts, format="csc"))
            except RuntimeError:  # Singular: the step is refused, and damping grows.
                steps[k] = np.nan
                continue
            solution = factors.solve(np.append(top[k], bottom[k, used]))
            steps[k], multipliers[k, used] = solution[:dim], -solution[dim:]
        return steps, multipliers


class SparseJet:
    """One row of `System.entries`, as values and sparse derivatives."""

    def __init__(self, system: System, entries: Array) -> None:
        owner, i, j = system.layout
        value, first, second = i < 0, (i >= 0) & (j < 0), j >= 0
        self.values = np.bincount(owner[value], entries[value], system.count)
        shape = (system.count, system.dim)
        self.gradients = sparse.csr_array((entries[first], (owner[first], i[first])), shape)
        self._second = (owner[second], entries[second], (i[second], j[second]), (system.dim,) * 2)

    def hessian(self, weights: Array) -> sparse.csr_array:
        """The Hessian of a weighted sum of the polynomials."""
        owner, entries, places, shape = self._second
        return sparse.csr_array((entries * weights[owner], places), shape)
