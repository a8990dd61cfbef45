"""The search for a few axes of low degree, such as the fibres in one voxel of a brain.

The rule and the loop are those of every other search. Only the refit is its own, and compiled.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..inputs import Observations
from ..operators.base import Operator
from ..operators.harmonics import harmonics, spiral
from .axis_fits import refit_axes
from .likelihood import PenalisedLikelihood, SpikeCosts
from .stepwise import ROUGH

PLACES_PER_TERM = 6  # Places of the hemisphere that are scanned, for each even harmonic.
SCAN_SHARE = 0.5  # The scan lets the other atoms adjust, so it understates a gain less than a peak.
ROUNDING = 1e-12  # Of the harmonics as sums of monomials.


class AxisTables:
    """What all data of one operator share: phi as a polynomial, and at the places to scan.

    Its values are coordinates along `basis`, whose columns span all that spikes can give.
    """

    def __init__(self, op: Operator, degree: int, from_harmonics: Array) -> None:
        self.exponents = np.array(
            [(a, b, degree - a - b) for a in range(degree + 1) for b in range(degree + 1 - a)]
        )
        count = PLACES_PER_TERM * len(self.exponents)
        self.places = spiral(2 * count)[:count]
        monomials = np.prod(self.places[:, None] ** self.exponents, axis=2)
        scales = np.linalg.norm(monomials, axis=0)
        phi = harmonics(degree, self.places) @ op.detrended(from_harmonics.T * op.gain)
        whole = np.linalg.lstsq(monomials / scales, phi)[0]
        self.basis = np.linalg.qr(whole.T).Q
        self.matrix = whole @ self.basis / scales[:, None]
        self.table = np.ascontiguousarray((phi @ self.basis).T)
        self.norms = (self.table**2).sum(axis=0)

    def selection(self, data: Observations, costs: SpikeCosts, floor: float) -> AxisSelection:
        return AxisSelection(data, self, costs, floor)


class AxisFit(NamedTuple):
    atoms: Atoms
    variance: float
    losses: Array
    best_place: int
    best_gain: float


class AxisSelection(PenalisedLikelihood[AxisFit]):
    """Searches supports for one data set."""

    def __init__(
        self, data: Observations, tables: AxisTables, costs: SpikeCosts, floor: float
    ) -> None:
        self._count = data.op.count
        self._tables = tables
        self._positive = data.kind == "positive"
        self._y = data.y @ tables.basis
        outside = data.y - tables.basis @ self._y
        self._unreachable = float(outside @ outside)
        rounding = ROUNDING**2 * float(self._y @ self._y) / self._count
        super().__init__(costs, data.op.space, floor + rounding)

    def best(self) -> AxisFit:
        return self.climb(self.refit(_NO_ATOMS))

    def parameters(self, fit: AxisFit) -> int:
        return 3 * len(fit.atoms)

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> AxisFit:
        tables = self._tables
        points, weights, squares, losses, place, gain = refit_axes(
            tables.matrix,
            tables.exponents,
            tables.table,
            tables.norms,
            self._y,
            atoms.points,
            atoms.masses * atoms.signs,
            self._positive,
        )
        atoms = Atoms(points, np.abs(weights), np.copysign(1.0, weights))
        variance = (squares + self._unreachable) / self._count
        return AxisFit(atoms, variance, losses / self._count, place, gain / self._count)

    def losses(self, fit: AxisFit) -> Array:
        return fit.losses

    def additions(self, fit: AxisFit, depth: int) -> Iterator[Atoms]:
        if self.has_room(fit) and self.is_promising(fit, SCAN_SHARE * fit.best_gain / fit.variance):
            place = self._tables.places[fit.best_place : fit.best_place + 1]
            yield fit.atoms + Atoms(place, _ZERO, _ONE)


_NO_ATOMS = Atoms(np.empty((0, 3)), np.empty(0), np.empty(0))
_ZERO = np.zeros(1)
_ONE = np.ones(1)
