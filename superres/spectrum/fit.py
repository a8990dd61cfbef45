"""Lines at a record, and the noise that they leave."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.fit import LeastSquares
from ..recovery.uncertainty import Uncertainty
from .autoregression import Autoregression, likeliest_autoregression, quick_autoregression
from .noise import Background, innovation
from .record import LineDictionary, Record, RecordTransform

TRIAL = 0.6  # A peak with this share of the power that it needs is fitted before it is judged.
LEFT = 0.8  # A bin with this share of that power holds a peak that the lines have left.


class LineFit(LeastSquares):
    """Lines at a record, with what is left of it."""

    op: Record
    dictionary: LineDictionary
    correlation: RecordTransform

    def __init__(
        self, op: Record, y: Array, atoms: Atoms, floor: float, chance: float, independence: float
    ) -> None:
        """A variance below `floor` is rounding, and `chance` is that of a false line in one bin."""
        super().__init__(op, y, 0.0, atoms)
        self.floor = floor
        self._surprise = -np.log(chance)
        self._independence = independence

    @property
    def frequencies(self) -> Array:
        return self.atoms.points[:, 0]

    @cached_property
    def background(self) -> Background:
        op = self.op
        periodogram = abs(op.bin_transform(self.correlation)) ** 2 * op.count
        strengths = self.atoms.masses**2 * op.count / (1 if op.is_complex else 4)
        strengths /= op.space.widths(self.atoms.points)
        lines = self.frequencies
        return Background(
            op, periodogram, lines, strengths, self.floor, self._independence, self._surprise
        )

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self)

    @cached_property
    def innovation(self) -> tuple[float, float]:
        return innovation(self.op, self.residual)

    @cached_property
    def autoregression(self) -> Autoregression:
        return quick_autoregression(self.op, self.residual, self.floor)

    @cached_property
    def noise_model(self) -> Autoregression:
        """The same, or the likeliest model if there is a peak to explain."""
        op = self.op
        quick = self.autoregression
        leakage = self.variance * (1 - op.count / op.length)
        levels = quick.levels(self.background.bins / op.length) + leakage
        if self._has_peak(levels) or (leakage and len(quick.resonances(not op.is_complex))):
            return likeliest_autoregression(op, self.residual, self.floor)
        return quick

    def has_hump(self) -> bool:
        """Whether the residual has a peak of noise, even one too narrow to seem coloured."""
        return self._has_peak(self.variance) and len(self.noise_model.taps) > 1

    def _has_peak(self, levels: Array | float) -> bool:
        """Whether a bin of the residual stands out from noise of these levels."""
        return bool((self.background.power > LEFT * self._surprise * (levels + self.floor)).any())

    def without_lines(self, series: Array) -> Array:
        """The series with its trend, less these lines."""
        return series - self.dictionary.samples(self.atoms.weights) if len(self.atoms) else series
