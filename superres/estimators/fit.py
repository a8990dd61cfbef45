"""Penalised least squares at given atoms, with the derivatives that the sliding engine needs."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, Clustered, Derivatives

from ..operators.base import Field, Operator
from .objectives import inner

GROUP = 96  # The most atoms in one cluster, once there are too many to factor together.
EXACT = 1e7  # Without a penalty, slopes are measured against at least this many roundings of y.


class Residual:
    """|y - F mu|^2 / (2 n) + lam TV(mu). Its `field` is F* r / n, which is lam at the atoms."""

    def __init__(self, op: Operator, y: Array, lam: float, atoms: Atoms) -> None:
        self.op, self.y, self.lam, self.atoms = op, y, lam, atoms
        self.residual = y
        if len(atoms):
            self.frame = op.frame(atoms.points)
            self.residual = y - self.frame.synthesize(atoms.weights)
        self.variance = inner(self.residual, self.residual) / op.count
        self.value = self.variance / 2 + lam * float(atoms.masses.sum())

    @cached_property
    def field(self) -> Field:
        return self.op.field(self.residual / self.op.count)

    @cached_property
    def derivatives(self) -> Derivatives:
        turn = -self.atoms.signs.conj()
        values, gradients, hessians = self.frame.jet(self.field)
        values, gradients = turn * values, turn[:, None] * gradients
        curvatures = (turn[:, None, None] * hessians).real
        if self.atoms.has_phases:
            inside, width = curvatures, 1 + gradients.shape[1]
            curvatures = np.empty((len(turn), width, width))
            curvatures[:, 0, 0], curvatures[:, 1:, 1:] = -values.real, inside
            curvatures[:, 0, 1:] = curvatures[:, 1:, 0] = gradients.imag
            gradients = np.concatenate([values.imag[:, None], gradients.real], axis=1)
        coupling = _Coupling(self)
        return Derivatives(self.lam + values.real, gradients.real, curvatures, coupling, self._unit)

    @property
    def _unit(self) -> float:
        if self.lam:
            return self.lam
        op = self.op
        floor = (EXACT * op.rounding) ** 2 * inner(self.y, self.y) / op.count
        return ((self.variance + floor) * op.energy / op.count) ** 0.5


class RootResidual:
    """|y - F mu| / sqrt(n) + lam TV(mu). To first order, the BLasso at lam sigma, rescaled."""

    def __init__(self, op: Operator, y: Array, lam: float, atoms: Atoms) -> None:
        self.squared = Residual(op, y, 0.0, atoms)
        self.atoms, self.lam, self.sigma = atoms, lam, self.squared.variance**0.5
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

    def __init__(self, fit: Residual) -> None:
        self._op, self._frame, self._atoms = fit.op, fit.frame, fit.atoms
        self._blocks: list[Array] = []

    def __call__(self) -> Array | Clustered:
        whole = len(self._atoms) <= self._op.dense_atoms
        groups = [] if whole else clusters(self._atoms.points, np.arange(len(self._atoms)))
        if not self._blocks:
            signs = self._atoms.signs / self._op.count**0.5
            parts: list[Array | slice] = [slice(None)] if whole else [*groups]
            self._blocks = [self._frame.coupling(signs, part) for part in parts]
        return self._blocks[0] if whole else Clustered(groups, self._blocks, self._apply)

    def _apply(self, changes: Array) -> Array:
        signs, phases = self._atoms.signs, self._atoms.has_phases
        weights = changes[:, 0] + 1j * changes[:, 1] if phases else changes[:, 0]
        image = self._frame.synthesize(signs * weights, signs[:, None] * changes[:, 1 + phases :])
        values, gradients, _ = self._frame.jet(self._op.field(image / self._op.count))
        values, gradients = signs.conj() * values, signs.conj()[:, None] * gradients
        return np.column_stack([values.real, *[values.imag] * phases, gradients.real])


def clusters(points: Array, index: Array) -> list[Array]:
    """Split the atoms, again and again, at the widest gap near the middle of their longest axis."""
    if len(index) <= GROUP:
        return [index]
    line = points[index, np.ptp(points[index], axis=0).argmax()]
    order, margin = np.argsort(line), len(index) // 3
    cut = margin + 1 + np.diff(line[order])[margin:-margin].argmax()
    return clusters(points, index[order[:cut]]) + clusters(points, index[order[cut:]])
