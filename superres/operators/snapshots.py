"""Several sets of observations of spikes at the same places, each with weights of its own.

A spike's weight is then a vector, and its mass is the norm of that vector. The dual function is a
vector too, whose norm must stay below 1.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array, Seed
from lasserre.sliding import Manifold

from ..thresholds import Tube
from .base import Equivalent, MeasureUnknowns, Operator
from .dictionaries import Dictionary, Subset
from .duals import DualFunction, Jet, Kind

DENSE_UNKNOWNS = 1500  # Up to this many unknowns, Newton's whole matrix is factored.


class Snapshots(Operator):
    """`single`, applied to each of `stored` columns. Its vectors are those matrices, flattened.

    The columns may be orthonormal combinations of a larger number of `snapshots`, if the other
    combinations are zero. The statistics of the noise count all of them.
    """

    def __init__(self, single: Operator, stored: int, snapshots: int) -> None:
        super().__init__(single.size * stored, single.dim, None, single.observed.repeat(stored))
        self._single = single
        self.weight_shape = (stored,)
        self.snapshots = snapshots
        self.is_complex = single.is_complex
        self.proves = single.proves
        self.has_aliases = single.has_aliases
        self.coherent = single.coherent
        self.dense_atoms = max(DENSE_UNKNOWNS // (2 * stored + single.freedom), 1)

    @property
    def single(self) -> Operator:
        return self._single

    @cached_property
    def count(self) -> int:
        return self.single.count * self.snapshots

    @property
    def values(self) -> int:
        return self.single.values * self.snapshots

    @property
    def capacity(self) -> int:
        return self.single.capacity * self.snapshots

    @property
    def freedom(self) -> int:
        return self.single.freedom

    @property
    def rounding(self) -> float:
        return self.single.rounding

    @cached_property
    def space(self) -> Manifold:
        return self.single.space

    @cached_property
    def energy(self) -> float:
        return self.single.energy

    def energies(self, places: Array) -> Array | float:
        return self.single.energies(places)

    def columns(self, vector: Array) -> Array:
        return vector.reshape(self.single.size, -1)

    def whole_dictionary(self, places: Array) -> SnapshotDictionary:
        return SnapshotDictionary(self.single.dictionary(places), places)

    def dual_function(self, coefficients: Array) -> SnapshotDual:
        return SnapshotDual(self.single, self.columns(coefficients))

    @property
    def can_scan(self) -> bool:
        return self.single.can_scan

    def scan(self, residual: Array, basis: Array) -> tuple[Array, Array]:
        return self.single.scan(self.columns(residual), basis)

    def tube(self, kind: Kind, alpha: float, seed: Seed, snapshots: int = 1) -> Tube:
        return self.single.tube(kind, alpha, seed, self.snapshots)

    def noise_height(
        self, kind: Kind, alpha: float, seed: Seed, relative: bool, snapshots: int = 1
    ) -> float:
        return self.single.noise_height(kind, alpha, seed, relative, self.snapshots)

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        columns = self.columns(y).T
        sizes = np.linalg.norm(columns, axis=1)
        # A faint combination of the snapshots has the absolute error of the strongest.
        growth = sizes.max() / np.where(sizes > 0, sizes, np.inf)
        error = max(error, self.rounding)
        parts = [
            self.single.equivalent(column, kind, error * max(factor, 1))
            for column, factor in zip(columns, growth)
        ]
        op = Snapshots(parts[0].op, len(parts), self.snapshots)
        return Equivalent(
            op, np.column_stack([part.y for part in parts]).ravel(), parts[0].precision
        )

    def relaxed_measures(self, kind: Kind, order: int | None) -> list[MeasureUnknowns]:
        raise ValueError('snapshots have no relaxation: use method="sliding"')


class SnapshotDual(DualFunction):
    """One dual function for each column of coefficients."""

    def __init__(self, single: Operator, columns: Array) -> None:
        self._single = single
        self.parts = [single.dual_function(column) for column in np.ascontiguousarray(columns.T)]

    @cached_property
    def joint(self) -> DualFunction:
        return self._single.joint_function(self.parts)

    def __call__(self, points: Array) -> Array:
        return self.joint(points)

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        return self.joint.peaks(kind, floor, share)

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        return self.joint.supremum(kind, level, tol, near)


class SnapshotDictionary(Dictionary[SnapshotDual]):
    """Weights, slopes and jets have snapshots on a last axis. Gram matrices are those of one."""

    def __init__(self, single: Dictionary, places: Array) -> None:
        self._single = single
        self._places = places

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        columns = [
            self._single.synthesize(weights[:, s], None if slopes is None else slopes[..., s])
            for s in range(weights.shape[1])
        ]
        return np.column_stack(columns).ravel()

    def jet(self, function: SnapshotDual) -> Jet:
        if (joint := function.joint.jets(self._places)) is not None:
            return joint
        jets = [self._single.jet(part) for part in function.parts]
        values, gradients, hessians = (np.stack(parts, axis=-1) for parts in zip(*jets))
        return values, gradients, hessians

    def gram(self, group: Subset) -> Array:
        return self._single.gram(group)

    @property
    def rows(self) -> Array:
        return self._single.rows
