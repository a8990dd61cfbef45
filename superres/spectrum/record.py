"""A series as an operator on lines, less what a polynomial trend can fit.

For a real series a line's samples are their real parts. The gain of a sample is one over its error.
"""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import fft

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import CHUNK, Operator
from ..operators.circle import CircleDual
from ..operators.dictionaries import ALL, Dictionary, Subset, overlaps_of
from ..operators.duals import DualFunction, Jet
from ..operators.fourier import Fourier
from ..operators.stencils import OVERSAMPLING
from .lines import LineSpace, exponents

SHALLOW = 0.4  # A valley that keeps this share of the peaks beside it does not part them.
ACCURACY = 1e-7  # Of the nonuniform FFT, which only finds peaks and measures the noise.


class Record(Operator):
    """Samples at `times`, in steps from the first. A periodogram has `length` independent bins.

    `alternating` adds the line at f = 1/2 to the trend: on a grid it has no phase to turn.
    """

    dense_atoms = 150
    is_even = False
    degree: int
    alternating: bool
    trend: Array
    triangle: Array

    def __init__(self, times: Array, gain: Array, is_real: bool, length: int) -> None:
        self.is_complex = not is_real
        super().__init__(len(times), 3, gain, gain > 0)
        self.times = times
        self.length = length
        self.span = float(times[self.observed][-1])
        self.middle = self.span / 2
        self.bandwidth = np.pi * self.span

    def with_terms(self, degree: int, alternating: bool) -> Self:
        """The same samples, with a trend of this degree."""
        columns = legvander(2 * self.times / (self.span or 1) - 1, degree)
        if alternating:
            columns = np.column_stack([1 - 2 * (self.times % 2), columns])
        other = copy.copy(self)
        other.degree = degree
        other.alternating = alternating
        other.trend, other.triangle = np.linalg.qr(columns * self.gain[:, None])
        return other

    @cached_property
    def energy(self) -> float:
        return float(self.gain @ self.gain) / (1 if self.is_complex else 2)

    @cached_property
    def space(self) -> LineSpace:
        return LineSpace(self.span, self.middle, not self.is_complex, self.is_even)

    def waves(self, places: Array) -> Array:
        """Each line's complex samples for a weight of 1, `(k, n)`."""
        return np.exp(exponents(places)[:, None] * (self.times - places[:, 2:])) * self.gain

    def dictionary(self, places: Array) -> LineDictionary:
        return WaveTable(self, places)

    def dual_function(self, coefficients: Array) -> RecordTransform:
        return RecordTransform(self, coefficients)

    def fine_transform(self, transform: RecordTransform) -> Array:
        """Its values at steady lines on an oversampled grid of frequencies, in the FFT's order."""
        samples = transform.coefficients * self.gain
        return uneven_transform(self.times - self.middle, samples, OVERSAMPLING * self.length)

    def bin_transform(self, transform: RecordTransform) -> Array:
        """The same, up to phases, at the `length` bins."""
        return transform.fine[::OVERSAMPLING]

    def steady_rates(self) -> float:
        """The length of the curve of normalised steady lines, over one cycle of frequency."""
        shares = self.gain**2 / (self.gain @ self.gain)
        return 2 * np.pi * float(np.sqrt(shares @ (self.times - shares @ self.times) ** 2))


def uneven_transform(times: Array, samples: Array, count: int) -> Array:
    """The sum of samples times exp(-2 pi i f t), at f = j / count in the FFT's order."""
    import finufft

    angles = 2 * np.pi / count * times
    return finufft.nufft1d1(
        angles, samples + 0j, count, isign=-1, eps=ACCURACY, modeord=1, nthreads=1, upsampfac=1.25
    )


class EvenRecord(Record):
    """Samples on a grid, with no gain at its gaps. Steady lines are then Fourier's spikes.

    Sample j is the coefficient at k = fc - j, so vectors are reversed on their way there and back.
    """

    is_even = True

    def __init__(self, gain: Array, is_real: bool) -> None:
        fc = max(len(gain) // 2, 1)
        padded = np.append(gain, np.zeros(2 * fc + 1 - len(gain)))
        super().__init__(np.arange(2.0 * fc + 1), padded, is_real, len(gain))
        self.middle = float(fc)
        self.fourier = Fourier(fc, filter=padded[::-1], observed=padded[::-1] > 0)

    def waves(self, places: Array) -> Array:
        # A product of a slow and a fast factor needs few exponentials.
        side = int(self.size**0.5) + 1
        ticks = np.arange(side)
        rates = exponents(places)[:, None]
        slow = np.exp(rates * (np.minimum(side * ticks, self.size) - places[:, 2:]))
        table = (slow[:, :, None] * np.exp(rates * ticks)[:, None]).reshape(len(places), -1)
        return table[:, : self.size] * self.gain

    def dictionary(self, places: Array) -> LineDictionary:
        return WaveTable(self, places) if places[:, 1].any() else SteadyLines(self, places)

    @cached_property
    def trend_functions(self) -> list[CircleDual]:
        return [self.on_circle(column) for column in self.trend.T]

    def on_circle(self, coefficients: Array) -> CircleDual:
        return CircleDual(self.fourier, (coefficients * self.gain)[::-1])

    def fine_transform(self, transform: RecordTransform) -> Array:
        return transform.on_circle.grid

    def bin_transform(self, transform: RecordTransform) -> Array:
        return fft.fft((transform.coefficients * self.gain)[: self.length])


class RecordTransform(DualFunction):
    """F* c for a record: its Fourier transform, where lines are steady."""

    def __init__(self, op: Record, coefficients: Array) -> None:
        self.op = op
        self.coefficients = coefficients

    @cached_property
    def fine(self) -> Array:
        return self.op.fine_transform(self)

    @cached_property
    def on_circle(self) -> CircleDual:
        return self.op.on_circle(self.coefficients)  # type: ignore[attr-defined]

    def maxima(self, share: float) -> tuple[Array, Array]:
        """The frequencies and rough values of peaks above a share of the top, highest first."""
        count = len(self.fine)
        height = abs(self.fine if self.op.is_complex else self.fine[: count // 2 + 1])
        around = np.pad(height, 1, "wrap" if self.op.is_complex else "reflect")
        is_peak = (height > around[:-2]) & (height >= around[2:]) & (height > share * height.max())
        index = np.flatnonzero(is_peak)
        before = around[index]
        top = height[index]
        after = around[index + 2]
        offsets = (after - before) / (2 * (2 * top - before - after))
        tops = top + (after - before) * offsets / 4
        order = np.argsort(-tops, kind="stable")
        frequencies = (index + offsets) / count
        frequencies -= frequencies > 0.5
        return frequencies[order], (self.fine[index] * tops / top)[order]

    def summits(self, frequencies: Array) -> Array:
        """Of peaks that are sorted by height, which are the highest of their hump.

        A damped line is one broad hump, on which noise raises many peaks.
        """
        if len(frequencies) < 2:
            return np.ones(len(frequencies), dtype=bool)
        height = abs(self.fine)
        order = np.argsort(frequencies % 1.0)
        index = np.minimum(np.rint(frequencies[order] % 1.0 * len(height)), len(height) - 1)
        index = index.astype(int)
        valleys = np.minimum.reduceat(height, index)[:-1]
        apart = valleys < SHALLOW * np.minimum(height[index[:-1]], height[index[1:]])
        humps = np.empty(len(order), dtype=int)
        humps[order] = np.append(0, np.cumsum(apart))
        return np.isin(np.arange(len(humps)), np.unique(humps, return_index=True)[1])


class LineDictionary(Dictionary[RecordTransform]):
    op: Record

    def lines(self, weights: Array, slopes: Array | None = None) -> Array:
        """The complex sum of the lines, before any trend is taken out."""
        raise NotImplementedError

    def samples(self, weights: Array, slopes: Array | None = None) -> Array:
        total = self.lines(weights, slopes)
        return total if self.op.is_complex else total.real

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        return self.op.detrended(self.samples(weights, slopes))


class WaveTable(LineDictionary):
    """The samples of each line, in full."""

    def __init__(self, op: Record, places: Array) -> None:
        self.op = op
        self._anchors = places[:, 2:]
        self._rates = op.space.rates(places)
        self._waves = op.waves(places)

    def lines(self, weights: Array, slopes: Array | None = None) -> Array:
        if slopes is None:
            return weights @ self._waves
        changes = (slopes * self._rates).sum(axis=1)
        constant, linear = (
            np.array([weights - changes * self._anchors[:, 0], changes]) @ self._waves
        )
        return constant + linear * self.op.times

    def jet(self, function: RecordTransform) -> Jet:
        centre = self._anchors.mean()
        times = self.op.times - centre
        lags = self._anchors[:, 0] - centre
        samples = function.coefficients.conj()
        powers = np.array([samples, samples * times, samples * times * times], dtype=complex)
        value, first, second = (powers @ self._waves.T).conj()
        # These are moments about the centre, and each line needs those about its own anchor.
        second = second - lags * (2 * first - lags * value)
        first = first - lags * value
        rates = self._rates.conj()
        return (
            value,
            first[:, None] * rates,
            second[:, None, None] * rates[:, None] * rates[..., None],
        )

    def coupling(self, atoms: Atoms, group: Subset) -> Array:
        op = self.op
        signs = atoms.signs[group]
        rates = self._rates[group]
        count = len(signs)
        width = 2 + rates.shape[1]
        gram = np.zeros((count * width,) * 2)
        overlaps = np.zeros((count * width, op.trend.shape[1]), complex if op.is_complex else float)
        step = max(CHUNK // 8 // (count * width), 1000)
        for start in range(0, op.size, step):
            part = slice(start, start + step)
            waves = self._waves[group, part] * signs[:, None]
            turned = waves * (op.times[part] - self._anchors[group])
            rows = np.empty((count, width, waves.shape[1]), dtype=overlaps.dtype)
            changes = [waves, 1j * waves, *(turned * rate[:, None] for rate in rates.T)]
            for row, change in enumerate(changes):
                rows[:, row] = change if op.is_complex else change.real
            rows = rows.reshape(count * width, -1)
            overlaps += rows @ op.trend[part]
            gram += rows.view(float) @ rows.view(float).T
        return gram - (overlaps @ overlaps.conj().T).real


class SteadyLines(LineDictionary):
    """Steady lines on a grid. No sum costs more than an FFT, however many lines there are."""

    op: EvenRecord

    def __init__(self, op: EvenRecord, places: Array) -> None:
        self.op = op
        self._places = places[:, :1] % 1.0
        self._spikes = op.fourier.dictionary(self._places)

    def lines(self, weights: Array, slopes: Array | None = None) -> Array:
        return self._spikes.synthesize(weights, slopes)[::-1]

    def jet(self, function: RecordTransform) -> Jet:
        return self._spikes.jet(function.on_circle)

    @cached_property
    def _overlaps(self) -> Array:
        """Of phi and its derivative with each column of the trend, (k, 2, columns)."""
        return overlaps_of(self._spikes, self.op.trend_functions)

    def coupling(self, atoms: Atoms, group: Subset) -> Array:
        factors = atoms.signs[group, None] * [1, 1j, 1]  # For the mass, the phase and the place.
        overlaps = self._overlaps[group][:, [0, 0, 1]] * factors.conj()[..., None]
        overlaps = overlaps.reshape(factors.size, -1)
        if self.op.is_complex:
            return self._spikes.coupling(atoms, group) - (overlaps @ overlaps.conj().T).real
        # A real line is half the sum of a complex one and its mirror image.
        lines = Atoms(self._places, atoms.masses, atoms.signs)[group]
        both = lines + Atoms(-lines.points % 1.0, lines.masses, lines.signs.conj())
        matrix = self.op.fourier.dictionary(both.points).coupling(both, ALL)[: factors.size]
        mirrored = matrix[:, factors.size :] * np.tile([1, -1, -1], len(lines))
        return (matrix[:, : factors.size] + mirrored) / 2 - overlaps.real @ overlaps.real.T
