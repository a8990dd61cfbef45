"""Minus the log of a criterion at given atoms, with the derivatives that Newton's method needs."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from lasserre.common import Array, Kiefer
from lasserre.sliding import Atoms, Derivatives

from .objective import InformationFunction
from .regressors import Regressors

WORK_ENTRIES = 4_000_000  # The general coupling is summed in slabs of about this many floats.


class Sensitivity:
    """The polynomial s(u): the squared length of g(u) @ root."""

    def __init__(self, regressors: Regressors, root: Array) -> None:
        self.regressors, self.root = regressors, root
        self.coefficients = regressors.coefficients @ root

    def __call__(self, points: Array) -> Array:
        return self.from_table(self.regressors.basis(points))

    def from_table(self, table: Array) -> Array:
        parts = table @ self.coefficients
        return np.einsum("kr,kr->k", parts, parts)

    def negated_jet(self, points: Array) -> tuple[Array, Array, Array]:
        """-s, its gradient and its Hessian. Discrete factors get curvature but no slope."""
        regressors = self.regressors
        table = regressors.basis(points)
        parts, (count, dim) = table @ self.coefficients, points.shape
        slopes = regressors.slopes(table).reshape(count * dim, regressors.size) @ self.root
        slopes = slopes.reshape(count, dim, parts.shape[1])
        hessians = slopes @ slopes.swapaxes(1, 2) + regressors.curvatures(
            table, parts @ self.root.T
        )
        if len(regressors.moving) < dim:
            held = np.setdiff1d(np.arange(dim), regressors.moving)
            hessians[:, held, held] = -1
        gradients = (slopes @ parts[..., None])[..., 0]
        return -np.einsum("kr,kr->k", parts, parts), -2 * gradients, -2 * hessians


class DesignFit:
    """The `lasserre.sliding.AtomFit` of a design. `given` adds fixed rows of information."""

    def __init__(
        self,
        regressors: Regressors,
        objective: InformationFunction,
        atoms: Atoms,
        given: Array | None = None,
    ) -> None:
        self.regressors, self.objective, self.atoms, self.given = (
            regressors,
            objective,
            atoms,
            given,
        )
        self.table = regressors.basis(atoms.points)
        self.values = self.table @ regressors.coefficients
        self.rows = self.values * np.sqrt(atoms.masses)[:, None]
        if given is not None:
            self.rows = np.vstack([self.rows, given])
        self._tangent = objective.at(self.rows)
        self.value = -self._tangent.log_value if self._tangent else math.inf

    def moved(self, atoms: Atoms) -> DesignFit:
        return DesignFit(self.regressors, self.objective, atoms, self.given)

    @property
    def tangent(self) -> Kiefer:
        if self._tangent is None:
            raise np.linalg.LinAlgError("the information matrix is singular")
        return self._tangent

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity(self.regressors, self.tangent.gradient_root)

    @cached_property
    def whitened(self) -> Array:
        return self.values @ self.tangent.whitener

    @cached_property
    def whitened_slopes(self) -> Array:
        slopes = self.regressors.slopes(self.table)
        return (slopes.reshape(-1, slopes.shape[2]) @ self.tangent.whitener).reshape(slopes.shape)

    @cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(*self.sensitivity.negated_jet(self.atoms.points), self._coupling, 1.0)

    def _coupling(self) -> Array:
        count, dim = self.atoms.points.shape
        owners = np.repeat(np.arange(count), 1 + dim)
        return self.coupling_along(owners, np.tile(np.eye(1 + dim), (count, 1)))

    def coupling_along(self, owners: Array, directions: Array) -> Array:
        """The Hessian between directions in the weight and the place of the atoms `owners`."""
        changes = (directions[:, None, 1:] @ self.whitened_slopes[owners])[:, 0]
        changes += directions[:, :1] / 2 * self.whitened[owners]
        return coupling(self.tangent, self.whitened, owners, changes)


def weight_coupling(tangent: Kiefer, whitened: Array) -> Array:
    """`coupling` along the weights of the points alone."""
    if tangent.q not in (0, -1):
        return coupling(tangent, whitened, np.arange(len(whitened)), whitened / 2)
    total, shared = whitened @ whitened.T, (whitened * tangent.shares) @ whitened.T
    total *= shared
    return total if tangent.q == 0 else 2 * total - np.outer(*[shared.diagonal()] * 2)


def coupling(tangent: Kiefer, whitened: Array, owners: Array, changes: Array) -> Array:
    """The Hessian of minus the log value along the directions a b' + b a' of the information.

    For direction n, a is `whitened[owners[n]]` and b is `changes[n]`.
    """
    shares, pairs = tangent.shares, np.ix_(owners, owners)
    slopes = 2 * (whitened[owners] * changes) @ shares
    if tangent.q in (0, -1):
        # Here bends = shares_i + shares_j, or half of it, and the sum splits into inner products.
        aa, ab, bb = (
            (whitened @ whitened.T)[pairs],
            (whitened @ changes.T)[owners],
            changes @ changes.T,
        )
        if tangent.q == 0:
            return 2 * shares[0] * (aa * bb + ab * ab.T)
        scaled = whitened * shares
        crossed = (scaled @ changes.T)[owners] * ab.T
        total = (scaled @ whitened.T)[pairs] * bb + aa * ((changes * shares) @ changes.T)
        return 2 * (total + crossed + crossed.T) - np.outer(slopes, slopes)
    a, total = whitened[owners], np.zeros((len(owners), len(owners)))
    rows, columns = np.triu_indices(len(shares), 1)
    weights = np.sqrt(2 * tangent.bends[rows, columns])
    matter = np.flatnonzero(weights)
    for part in np.array_split(matter, 1 + len(matter) * len(owners) // WORK_ENTRIES):
        i, j = rows[part], columns[part]
        slab = (a[:, i] * changes[:, j] + a[:, j] * changes[:, i]) * weights[part]
        total += slab @ slab.T
    return tangent.hessian(2 * a * changes, total)
