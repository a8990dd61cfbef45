"""Lines at a record, and the noise that they leave."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.fit import LeastSquares
from ..recovery.uncertainty import Uncertainty
from .autoregression import Autoregression, autoregression
from .noise import Background, innovation
from .record import LineDictionary, Record, RecordTransform

TRIAL = 0.6  # A peak with this share of the power that it needs is fitted before it is judged.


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
        return autoregression(self.op, self.residual, self.floor)

    def without_lines(self, series: Array) -> Array:
        """The series with its trend, less these lines."""
        return series - self.dictionary.samples(self.atoms.weights) if len(self.atoms) else series

    def noise_among(self, suspects: Array, costs: Array) -> Array:
        """The suspect lines that autoregressive noise explains as well, for fewer terms.

        `costs` is the fall in the log of the variance that each line must bring. Such lines shield
        each other, so the weakest are given back to the noise in turn, and the best stage is taken.
        A line that went with them, but stands out from that noise, stays.
        """
        op = self.op
        atoms = self.atoms
        lag = 1.0 if op.is_even else op.span / op.count
        powers = atoms.masses**2 * op.energy / op.count / op.space.widths(atoms.points)

        def noise_with(given: Array) -> Autoregression:
            rest = self.residual + self.dictionary.synthesize(atoms.weights * given)
            noise = autoregression(op, rest, self.floor)
            return noise._replace(score=noise.score - costs[given].sum())

        def worth(noise: Autoregression) -> Array:
            return powers / noise.levels(self.frequencies * lag) / costs

        given = np.zeros(len(atoms), dtype=bool)
        noise = self.autoregression
        best_given = given
        best = noise
        while len(left := np.flatnonzero(suspects & ~given)):
            given = given.copy()
            given[left[np.argsort(worth(noise)[left])[: 1 + len(left) // 8]]] = True
            noise = noise_with(given)
            if noise.score < best.score and len(noise.taps) > 1:
                best = noise
                best_given = given
        for line in np.flatnonzero(best_given & (worth(best) > TRIAL)):
            given = best_given & (np.arange(len(atoms)) != line)
            if (noise := noise_with(given)).score < best.score:
                best = noise
                best_given = given
        return np.flatnonzero(best_given)
