"""Penalised least squares at given atoms, with the derivatives that the sliding engine needs."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, Clustered, Derivatives

from ..operators.base import Operator
from ..operators.dictionaries import ALL, Subset
from ..operators.duals import DualFunction
from .objectives import inner

GROUP = 96  # The most atoms in one cluster, once there are too many to factor together.
EXACT = 1e7  # Without a penalty, slopes are measured against at least this many roundings of y.


class LeastSquares:
    """|y - F mu|^2 / (2 n) + lam TV(mu). Its `correlation`, F* r / n, is lam at the atoms."""

    def __init__(self, op: Operator, y: Array, lam: float, atoms: Atoms) -> None:
        self.op = op
        self.y = y
        self.lam = lam
        self.atoms = atoms
        self.residual = y
        if len(atoms):
            self.dictionary = op.dictionary(atoms.points)
            self.residual = y - self.dictionary.synthesize(atoms.weights)
        self.variance = inner(self.residual, self.residual) / op.count
        self.value = self.variance / 2 + lam * float(atoms.masses.sum())

    @cached_property
    def correlation(self) -> DualFunction:
        return self.op.dual_function(self.residual / self.op.count)

    @cached_property
    def derivatives(self) -> Derivatives:
        """Of eta = lam - Re <sign, correlation>, in the angles of the sign and in the place."""
        directions = self.atoms.directions().conj()
        count, place, entries = directions.shape
        values, gradients, hessians = self.dictionary.jet(self.correlation)
        dim = gradients.shape[1]
        along = (directions @ values.reshape(count, entries, 1)).real[..., 0]
        across = (directions @ gradients.reshape(count, dim, entries).swapaxes(1, 2)).real
        bends = (hessians.reshape(count, dim * dim, entries) @ directions[:, 0, :, None]).real
        angles = place - 1
        curvatures = np.empty((count, angles + dim, angles + dim))
        curvatures[:, angles:, angles:] = -bends.reshape(count, dim, dim)
        if angles:
            curvatures[:, :angles, :angles] = along[:, :1, None] * np.eye(angles)
            curvatures[:, :angles, angles:] = -across[:, 1:]
            curvatures[:, angles:, :angles] = -across[:, 1:].swapaxes(1, 2)
        gradients = -np.concatenate([along[:, 1:], across[:, 0]], axis=1)
        coupling = _Coupling(self)
        return Derivatives(self.lam - along[:, 0], gradients, curvatures, coupling, self.unit)

    @property
    def unit(self) -> float:
        """The slope of eta that counts as an error of 1."""
        if self.lam:
            return self.lam
        op = self.op
        floor = (EXACT * op.rounding) ** 2 * inner(self.y, self.y) / op.count
        return ((self.variance + floor) * op.energy / op.count) ** 0.5


class RootMeanSquare:
    """|y - F mu| / sqrt(n) + lam TV(mu). To first order, the BLasso at lam sigma, rescaled."""

    def __init__(self, op: Operator, y: Array, lam: float, atoms: Atoms) -> None:
        self.squared = LeastSquares(op, y, 0.0, atoms)
        self.atoms = atoms
        self.lam = lam
        self.sigma = self.squared.variance**0.5
        self.value = self.sigma + lam * float(atoms.masses.sum())

    @cached_property
    def derivatives(self) -> Derivatives:
        slopes, gradients, curvatures, squared, _ = self.squared.derivatives
        sigma = self.sigma
        along = np.column_stack([slopes, gradients]) / sigma  # The norm is flat along the residual.

        def coupling() -> Array | Clustered:
            gram = squared()
            if not isinstance(gram, Clustered):
                return (gram - np.outer(along, along)) / sigma
            blocks = [block / sigma for block in gram.blocks]
            return Clustered(
                gram.groups, blocks, lambda v: (gram.apply(v) - along * np.vdot(along, v)) / sigma
            )

        return Derivatives(
            self.lam + slopes / sigma, gradients / sigma, curvatures / sigma, coupling, self.lam
        )


class _Coupling:
    """The Gram matrix over n, built on first use. It holds no fit, so fits are freed at once."""

    def __init__(self, fit: LeastSquares) -> None:
        self._op = fit.op
        self._dictionary = fit.dictionary
        self._atoms = fit.atoms

    def __call__(self) -> Array | Clustered:
        if self._groups is None:
            return self._blocks[0]
        return Clustered(self._groups, self._blocks, self._apply)

    @cached_property
    def _groups(self) -> list[Array] | None:
        count = len(self._atoms)
        most = self._op.dense_atoms
        if count <= most:
            return None
        return clusters(self._atoms.points, np.arange(count), min(most, GROUP))

    @cached_property
    def _blocks(self) -> list[Array]:
        parts: list[Subset] = [ALL] if self._groups is None else [*self._groups]
        blocks = [self._dictionary.coupling(self._atoms, part) for part in parts]
        for block in blocks:
            block /= self._op.count
        return blocks

    def _apply(self, changes: Array) -> Array:
        directions = self._atoms.directions()
        count, place, entries = directions.shape
        shape = self._op.weight_shape
        weights = np.einsum("ka,kam->km", changes[:, :place], directions).reshape(count, *shape)
        slopes = (changes[:, place:, None] * directions[:, :1]).reshape(count, -1, *shape)
        image = self._dictionary.synthesize(weights, slopes) / self._op.count
        values, gradients, _ = self._dictionary.jet(self._op.dual_function(image))
        along = directions.conj() @ values.reshape(count, entries, 1)
        across = gradients.reshape(count, -1, entries) @ directions[:, 0, :, None].conj()
        return np.concatenate([along, across], axis=1)[..., 0].real


def clusters(points: Array, index: Array, most: int) -> list[Array]:
    """Split the atoms, again and again, at the widest gap near the middle of their longest axis."""
    if len(index) <= most:
        return [index]
    line = points[index, np.ptp(points[index], axis=0).argmax()]
    order = np.argsort(line)
    margin = len(index) // 3
    cut = margin + 1 + np.diff(line[order])[margin : len(index) - 1 - margin].argmax()
    return clusters(points, index[order[:cut]], most) + clusters(points, index[order[cut:]], most)
