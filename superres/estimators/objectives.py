"""The three objectives, their duals, and the gap that every route is judged by."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import Operator
from ..operators.duals import Kind

Name = Literal["bme", "blasso", "sqrt_blasso"]


def inner(first: Array, second: Array) -> float:
    return float(np.vdot(first, second).real)


@dataclass(frozen=True, eq=False)
class PrimalDual:
    """A measure, and the coefficients of a dual polynomial whose height is at most 1."""

    atoms: Atoms
    dual: Array
    sigma: float  # The root mean square of the residual.
    value: float
    bound: float
    gap: float
    note: str = ""

    def better(self, other: PrimalDual | None) -> PrimalDual:
        return self if other is None or self.gap <= other.gap else other

    def noted(self, note: str) -> PrimalDual:
        return replace(self, note="; ".join(filter(None, [self.note, note])))


@dataclass(frozen=True, eq=False)
class SpikeProblem:
    """An estimator with its data. `precision` is the relative error that y is known to carry."""

    name: Name
    op: Operator
    y: Array
    kind: Kind
    lam: float = 0.0
    precision: float = 0.0

    def size(self, vector: Array) -> float:
        """The root mean square over the observations."""
        return (inner(vector, vector) / self.op.count) ** 0.5

    def no_atoms(self) -> Atoms:
        signs = np.empty((0, *self.op.weight_shape), complex if self.kind == "complex" else float)
        return Atoms(np.empty((0, self.op.dim)), np.empty(0), signs)

    def judge(self, atoms: Atoms, residual: Array, dual: Array, height: float) -> PrimalDual:
        """Compare the measure's value with the best multiple of a dual of at most that height."""
        sigma = self.size(residual)
        mass = float(atoms.masses.sum())
        lam = self.lam
        match = inner(self.y, dual)
        norm = self.op.count * self.size(dual)
        scale = 1 / height if height > 0 else np.inf
        misfit = sigma / self.size(self.y)
        cancelled = 10 * self.op.rounding * mass * (self.op.energy / self.op.count) ** 0.5
        if misfit <= self.precision or sigma <= cancelled:
            # The measure's own moments are y, as far as y is known.
            match = match - inner(residual, dual)
            misfit = 0.0
            sigma = 0.0
        if self.name == "bme":
            scale = scale if match > 0 and height > 0 else 0.0
            value = mass
            bound = scale * match
        else:
            norm = norm * lam
            misfit = 0.0
            if match <= 0 or norm == 0:
                scale = 0.0
            elif self.name == "blasso":
                scale = min(scale, lam * match / norm**2)
            else:
                scale = min(scale, 1 / norm)
            value = sigma + lam * mass
            bound = lam * scale * match
            if self.name == "blasso":
                value = sigma**2 / 2 + lam * mass
                bound = bound - (scale * norm) ** 2 / 2
        gap = max(abs(value - bound) / value if value else 1.0, misfit)
        return PrimalDual(atoms, scale * dual, sigma, value, bound, gap)
