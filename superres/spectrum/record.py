"""A series as an operator: sample j of a line at t is the Fourier coefficient at k = j - fc."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from lasserre.common import Array
from lasserre.sliding import Atoms, Torus

from ..operators.base import Operator
from ..operators.dictionaries import Dictionary
from ..operators.duals import Jet
from ..operators.fourier import Fourier


class Record(Operator):
    """Lines, less what a polynomial trend can fit. For a real series, their real parts.

    `alternating` adds the line at the Nyquist frequency to the trend: it has no phase to turn.
    """

    dense_atoms = 150

    def __init__(
        self, fourier: Fourier, length: int, real: bool, degree: int, alternating: bool
    ) -> None:
        self.is_complex, self.bandwidth = not real, fourier.bandwidth
        super().__init__(fourier.size, 1, None, fourier.observed)
        self.fourier, self.length, self.degree, self.alternating = (
            fourier,
            length,
            degree,
            alternating,
        )
        index = np.arange(self.size)
        columns = legvander(2 * index / max(length - 1, 1) - 1, degree)
        if alternating:
            columns = np.column_stack([1.0 - 2 * (index % 2), columns])
        self.basis, self.triangle = np.linalg.qr(columns * self.gain[:, None])

    def variant(self, degree: int, alternating: bool) -> Record:
        return Record(self.fourier, self.length, not self.is_complex, degree, alternating)

    def detrended(self, series: Array) -> Array:
        return series - self.basis @ (series @ self.basis)

    def lines(self, frame: Dictionary, weights: Array, slopes: Array | None = None) -> Array:
        """The sum of the lines of a Fourier frame, before any trend is taken out."""
        total = frame.synthesize(weights, slopes)
        return total if self.is_complex else total.real

    @cached_property
    def energy(self) -> float:
        return self.count / (1 if self.is_complex else 2)

    @cached_property
    def space(self) -> Torus:
        return self.fourier.space

    @cached_property
    def trend_fields(self) -> list[Any]:
        return [self.fourier.dual_function(column) for column in self.basis.T]

    def dual_function(self, coefficients: Array) -> Any:
        return self.fourier.dual_function(coefficients)

    def whole_dictionary(self, places: Array) -> Dictionary:
        return _LineDictionary(self, places)


class _LineDictionary(Dictionary):
    def __init__(self, op: Record, places: Array) -> None:
        self._op, self._places, self._whole = op, places, op.fourier.dictionary(places)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        return self._op.detrended(self._op.lines(self._whole, weights, slopes))

    def jet(self, field: Any) -> Jet:
        return self._whole.jet(field)

    @cached_property
    def _overlaps(self) -> Array:
        """Of phi and its derivative with each trend column, (k, 2, columns)."""
        jets = [self._whole.jet(field) for field in self._op.trend_fields]
        return np.stack([np.column_stack([values, slopes]) for values, slopes, _ in jets], axis=2)

    def coupling(self, atoms: Atoms, group: Array | slice) -> Array:
        signs = atoms.signs
        factors = signs[group, None] * [1, 1j, 1]  # For the mass, the phase and the place.
        overlaps = (self._overlaps[group][:, [0, 0, 1]] * factors.conj()[..., None]).reshape(
            factors.size, -1
        )
        if self._op.is_complex:
            return self._whole.coupling(atoms, group) - (overlaps @ overlaps.conj().T).real
        # A real line is half the sum of a complex one and its mirror image.
        places, signs = self._places[group], signs[group]
        both = self._op.fourier.dictionary(np.vstack([places, -places % 1.0]))
        matrix = both.coupling(Atoms(places, signs, np.append(signs, signs.conj())), slice(None))[
            : factors.size
        ]
        mirrored = matrix[:, factors.size :] * np.tile([1, -1, -1], len(places))
        return (matrix[:, : factors.size] + mirrored) / 2 - overlaps.real @ overlaps.real.T
