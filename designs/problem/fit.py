"""Minus the log of a criterion at given atoms, with the derivatives that Newton's method needs."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from lasserre.common import Array, Kiefer, prior_mean
from lasserre.sliding import Atoms, Derivatives

from .objective import InformationFunction
from .regressors import RegressorJet, Regressors
from .sensitivity import Sensitivity, along_last_axis

WORK_ENTRIES = 4_000_000  # The general coupling is summed in slabs of about this many floats.


class DesignFit:
    """The `lasserre.sliding.AtomFit` of a design. `given` adds rows of information that stay."""

    def __init__(
        self,
        regressors: Regressors,
        objective: InformationFunction,
        atoms: Atoms,
        given: Array | None = None,
        table: Array | None = None,
    ) -> None:
        self.regressors = regressors
        self.objective = objective
        self.atoms = atoms
        self.given = given
        self.table = regressors.table(atoms.points) if table is None else table
        self.values = self.table @ regressors.coefficients
        self.rows = with_given(self.values * np.sqrt(atoms.masses)[:, None], given)
        self._tangent = objective.at(self.rows)
        self.value = -self._tangent.log_value if self._tangent else math.inf

    def moved(self, atoms: Atoms) -> DesignFit:
        return DesignFit(self.regressors, self.objective, atoms, self.given)

    def reweighted(self, masses: Array) -> DesignFit:
        atoms = self.atoms.with_masses(masses)
        return DesignFit(self.regressors, self.objective, atoms, self.given, self.table)

    @property
    def tangent(self) -> Kiefer:
        if self._tangent is None:
            raise np.linalg.LinAlgError("the information matrix is singular")
        return self._tangent

    @cached_property
    def sensitivity(self) -> Sensitivity:
        return sensitivity_at(self.regressors, self.tangent, self.given)

    @cached_property
    def heights(self) -> Array:
        """The sensitivity at the atoms."""
        return self.sensitivity.from_parts(self.values @ self.sensitivity.root)

    @cached_property
    def whitened(self) -> Array:
        return self.values @ self.tangent.whitener

    @cached_property
    def _jet(self) -> RegressorJet:
        return self.regressors.jet(self.atoms.points, self.table)

    @cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(*self.sensitivity.negated_from_jet(self._jet), self._coupling, 1.0)

    def _coupling(self) -> Array:
        count, dim = self.atoms.points.shape
        owners = np.repeat(np.arange(count), 1 + dim)
        return self.coupling_along(owners, np.tile(np.eye(1 + dim), (count, 1)))

    def coupling_along(self, owners: Array, directions: Array) -> Array:
        """The Hessian between directions in the weight and the place of the atoms `owners`."""
        slopes = along_last_axis(self._jet.slopes, self.tangent.whitener)
        changes = (directions[:, None, 1:] @ slopes[..., owners, :, :])[..., 0, :]
        changes += directions[:, :1] / 2 * self.whitened[..., owners, :]
        return _coupling(self.tangent, self.whitened, owners, changes)

    def weight_coupling(self) -> Array:
        """The Hessian in the weights alone."""
        tangent = self.tangent
        whitened = self.whitened
        if not _has_additive_bends(tangent):
            return _coupling(tangent, whitened, np.arange(len(self.atoms)), whitened / 2)
        shared = (whitened * tangent.shares[..., None, :]) @ whitened.mT
        total = whitened @ whitened.mT
        total *= shared
        if tangent.q:
            heights = shared.diagonal(0, -2, -1)
            total = 2 * total - heights[..., None] * heights[..., None, :]
        return prior_mean(total, tangent.prior)


def with_given(rows: Array, given: Array | None) -> Array:
    return rows if given is None else np.concatenate([rows, given], axis=-2)


def sensitivity_at(regressors: Regressors, tangent: Kiefer, given: Array | None) -> Sensitivity:
    root = tangent.gradient_root
    if given is None:
        return Sensitivity(regressors, root)
    offset = prior_mean(np.square(given @ root).sum(axis=(-2, -1)), regressors.prior)
    return Sensitivity(regressors, root, float(offset))


def _has_additive_bends(tangent: Kiefer) -> bool:
    """Whether bends_ij is shares_i + shares_j, as at q = -1, or half of it, as for D."""
    return tangent.q == -1 or (tangent.q == 0 and bool(tangent.shares.all()))


def _coupling(tangent: Kiefer, whitened: Array, owners: Array, changes: Array) -> Array:
    """The Hessian of minus the log value along the directions a b' + b a' of the information.

    For direction n, a is `whitened[owners[n]]` and b is `changes[n]`.
    """
    a = whitened[..., owners, :]
    if _has_additive_bends(tangent):
        # The sum over the entries of the information then splits into inner products.
        aa = a @ a.mT
        ab = a @ changes.mT
        bb = changes @ changes.mT
        if tangent.q == 0:
            return prior_mean(aa * bb + ab * ab.mT, tangent.prior) * (2 / tangent.size)
        shares = tangent.shares[..., None, :]
        shared = (a * shares) @ changes.mT
        crossed = shared * ab.mT
        slopes = 2 * shared.diagonal(0, -2, -1)
        total = ((a * shares) @ a.mT) * bb + aa * ((changes * shares) @ changes.mT)
        total = 2 * (total + crossed + crossed.mT) - slopes[..., None] * slopes[..., None, :]
        return prior_mean(total, tangent.prior)
    total = np.zeros((*a.shape[:-1], len(owners)))
    rows, columns = np.triu_indices(tangent.size, 1)
    weights = np.sqrt(2 * tangent.bends[..., None, rows, columns])
    matter = np.flatnonzero(weights.any(axis=tuple(range(weights.ndim - 1))))
    for part in np.array_split(matter, 1 + len(matter) * a[..., 0].size // WORK_ENTRIES):
        i = rows[part]
        j = columns[part]
        slab = (a[..., i] * changes[..., j] + a[..., j] * changes[..., i]) * weights[..., part]
        total += slab @ slab.mT
    return tangent.hessian(2 * a * changes, total)
