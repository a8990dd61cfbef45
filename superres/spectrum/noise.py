"""The noise under a line: one level if the residual looks white, else a local median.

Levels are in units of variance: white noise has its variance as its level at every frequency.
A line whose phase or amplitude wanders also has a skirt of noise: c / d^2 at d bins from it.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from scipy import fft, special

from lasserre.common import Array

from .autoregression import MAX_ORDER, SAMPLES_PER_ORDER
from .record import Record

WINDOW = 48  # Bins on each side of a frequency whose median is its noise level.
NARROWEST = 4  # Near frequency zero the window shrinks, to stay centred on a steep spectrum.
NOTCH = 0.75  # A fitted line has taken the noise out of the bins this near it.
COLOURED = 0.01  # The chance that white noise is taken for coloured, which only costs power.
SKIRT_REACH = 10  # Bins on each side of a line that show its skirt,
SKIRT_CORE = 6  # of which this many of the nearest decide whether there is one,
SKIRT_CHANCE = 1e-4  # with this chance of a false one.
FEWEST_SATELLITES = 3  # Fewer weak lines beside a strong one are never taken for its skirt.
# These stand in place of the line that has emptied a bin.
FREE = -1
TREND = -2


class Background:
    """The periodogram of a residual, without the bins that the fit has emptied.

    `lines` are the fitted frequencies, and `strengths` the power of each in its own bin. Only the
    share `independence` of neighbouring bins count as independent. A line must gain
    `line_cost` in log likelihood.
    """

    def __init__(
        self,
        op: Record,
        periodogram: Array,
        lines: Array,
        strengths: Array,
        floor: float,
        independence: float,
        line_cost: float,
    ) -> None:
        self._length = length = op.length
        self._floor = floor
        self._share = independence
        # Uneven samples leak a little between any two bins, however far apart.
        self._leak = 0.0 if op.is_even else 2 / op.count
        self._line_cost = line_cost
        self._is_even = op.is_even
        self._is_real = not op.is_complex
        self._periodogram = periodogram
        self._centres = op.space.folded(lines) * length
        self.strengths = strengths
        owners = np.full(length, FREE)
        order = np.argsort(strengths)
        for nearest in (np.floor(self._centres[order]), np.ceil(self._centres[order])):
            emptied = abs(nearest - self._centres[order]) < NOTCH
            owners[nearest[emptied].astype(int) % length] = order[emptied]
        owners[np.arange(-(op.degree // 2), op.degree // 2 + 1) % length] = TREND
        if op.alternating:
            owners[[length // 2, (length + 1) // 2 % length]] = TREND
        if self._is_real:
            owners[(length + 1) // 2 :] = TREND
        self._owners = owners
        self.bins = np.flatnonzero(owners == FREE)
        self.power = periodogram[self.bins]

    @cached_property
    def is_white(self) -> bool:
        return self.looks_white(COLOURED)

    def _dependence(self, width: float) -> float:
        """How many times as much a sum over so many bins varies as one of independent bins."""
        return 1 / self._share + self._leak * width

    def looks_white(self, chance: float) -> bool:
        """A rank test on bands of every width, from both ends and across the spectrum."""
        count = len(self.power)
        if count < 2 * NARROWEST or self.power.mean() <= self._floor:
            return True
        ranks = np.empty(count)
        ranks[np.argsort(self.power)] = np.arange(count) / (count - 1) - 0.5
        tilt = np.cos(2 * np.pi * self.bins / self._length)  # Red and blue noise show in this.
        tilt -= tilt.mean()
        slope = abs(ranks @ tilt) / np.sqrt(tilt @ tilt / 12 * self._dependence(count / 2))
        if special.ndtr(-slope) < chance / 2:
            return False
        if self._is_even and self._has_echo(ranks, chance / 4):
            return False
        if not self._is_real:  # So that the lowest frequencies of both signs form a band.
            ranks = np.roll(ranks, count // 2)
        sums = np.append(0, np.cumsum(ranks))
        widths = count // 2 ** np.arange(1, 40)
        widths = widths[widths >= NARROWEST]
        level = chance / 4 / len(widths)
        for width in widths.tolist():
            starts = np.arange(0, count - width + 1, max(width // 2, 1))
            spread = np.sqrt(width * (1 - width / count) / 12 * self._dependence(width))
            scores = np.abs(sums[starts + width] - sums[starts]) / spread
            lowest = 0 if self._is_real else np.abs(starts + width / 2 - count / 2).argmin()
            anywhere = special.ndtr(-scores.max()) * len(starts)
            if min(anywhere, special.ndtr(-scores[lowest])) < level:
                return False
        return True

    def _has_echo(self, ranks: Array, chance: float) -> bool:
        """Whether the ranks ripple across the spectrum, as those of seasonal noise do."""
        spread = np.zeros(self._length)
        spread[self.bins] = ranks
        ripples = fft.rfft(spread)[2 : min(MAX_ORDER, self._length // SAMPLES_PER_ORDER) + 1]
        parts = ripples.real if self._is_real else ripples.view(float)
        deviation = np.sqrt(len(ranks) / 24 * self._dependence(0))
        return bool((2 * len(parts) * special.ndtr(-abs(parts) / deviation) < chance).any())

    def local(self, frequencies: Array, chance: float) -> tuple[Array, Array]:
        """The level at each frequency, and the power that noise exceeds there with this chance.

        The threshold allows for the error of a median of few bins, by the exact law of an
        exponential variable over an order statistic of others.
        """
        count = len(self.power)
        centres = frequencies % 1.0 * self._length
        if not count:
            return np.full(len(centres), self._floor), np.full(len(centres), np.inf)
        if self._is_real:
            centres = np.minimum(centres, self._length - centres)
        middle = np.searchsorted(self.bins, centres)
        room = middle if self._is_real else np.minimum(middle, count - middle)
        sizes = np.minimum(2 * np.clip(room, NARROWEST, WINDOW), count)
        levels = np.empty(len(centres))
        thresholds = np.empty(len(centres))
        for size in np.unique(sizes).tolist():
            mine = sizes == size
            starts = middle[mine] - size // 2
            if size == 2 * WINDOW:  # Windows that nearly coincide share one median.
                starts -= (starts + 4) % 8 - 4
            starts = np.clip(starts, 0, count - size) if self._is_real else starts
            starts, which = np.unique(starts, return_inverse=True)
            windows = self.power[(starts[:, None] + np.arange(size)) % count]
            medians = np.partition(windows, size // 2, axis=1)[which, size // 2]
            terms = size - np.arange(size // 2 + 1)
            levels[mine] = medians / (1 / terms).sum() + self._floor
            factor = _order_factor(size, -np.log(chance), self._share)
            thresholds[mine] = medians * factor - np.log(chance) * self._floor
        return levels, thresholds

    @cached_property
    def line_levels(self) -> Array:
        """The local level at each fitted line, without any skirt."""
        return self.local(self._centres / self._length, 0.5)[0]

    @property
    def skirts(self) -> Array:
        """For each fitted line the c of its skirt, or zero if the bins next to it show none."""
        return self._skirts[0]

    @property
    def possible_skirts(self) -> Array:
        """In coloured noise, the same whether or not the skirt is significant."""
        return self._skirts[1]

    @cached_property
    def _skirts(self) -> tuple[Array, Array]:
        """The significant skirts, and the likeliest ones.

        Weaker lines that crowd around it may have been fitted to the skirt, so they stand in for
        the bins that they have emptied.
        """
        skirts = np.zeros(len(self._centres))
        if self._length < 8 * SKIRT_REACH or not len(skirts):
            return skirts, skirts
        bins = (
            np.floor(self._centres).astype(int)[:, None] + np.arange(-SKIRT_REACH, SKIRT_REACH) + 1
        )
        distances = abs(bins - self._centres[:, None])
        nearest_first = np.argsort(distances, axis=1)
        bins = np.take_along_axis(bins, nearest_first, 1) % self._length
        distances = np.take_along_axis(distances, nearest_first, 1)
        owners = self._owners[bins]
        free = owners == FREE
        rivals = self.strengths[np.maximum(owners, 0)]
        filled = (owners >= 0) & (rivals < self.strengths[:, None]) & (distances > NOTCH)
        # A line spreads its power over the bins next to it.
        offsets = (bins - self._centres[np.maximum(owners, 0)] + 1) % self._length - 1
        powers = self._periodogram[bins] + filled * rivals * np.sinc(offsets) ** 2
        powers /= self.line_levels[:, None]
        core = free & (np.cumsum(free, axis=1) <= SKIRT_CORE)
        shape = np.maximum(core.sum(axis=1) * self._share, 0.5)
        means = (powers * core).sum(axis=1) / np.maximum(core.sum(axis=1), 1)
        raised = means > 1.2 * special.gammainccinv(shape, SKIRT_CHANCE) / shape
        if self.is_white and not raised.any() and filled.sum(axis=1).max() < FEWEST_SATELLITES:
            return skirts, skirts
        skirts = _fitted_skirts(powers, distances, free)[0]
        with_satellites, misfits = _fitted_skirts(powers, distances, free | filled)
        satellites = np.array([len(set(row[kept].tolist())) for row, kept in zip(owners, filled)])
        as_lines = (powers * free + filled).sum(axis=1) + satellites * self._line_cost
        crowded = (satellites >= FEWEST_SATELLITES) & (misfits < as_lines)
        skirts = np.where(crowded, with_satellites, skirts)
        skirts = np.minimum(skirts * self.line_levels, self.strengths)
        return skirts * (raised | crowded), skirts

    def surroundings(self) -> Array:
        """For each fitted line, the residual's power above the local level in the nearest bins."""
        bins = np.rint(self._centres).astype(int)[:, None] + np.arange(-NARROWEST, NARROWEST + 1)
        return (self._periodogram[bins % self._length] - self.line_levels[:, None]).sum(axis=1)

    def skirt_levels(self, skirts: Array) -> Array:
        """At each fitted line, the level of these skirts of the stronger lines."""
        wide = np.flatnonzero(skirts)
        distances = np.maximum(abs(self._centres[:, None] - self._centres[wide]), 0.5)
        stronger = self.strengths[wide] > self.strengths[:, None]
        return (stronger / distances**2) @ skirts[wide]


def _fitted_skirts(powers: Array, distances: Array, used: Array) -> tuple[Array, Array]:
    """By row, the likeliest c for powers of mean 1 + c / d^2, and minus its log likelihood."""
    falls = used / np.maximum(distances, NOTCH) ** 2
    trials = np.outer(2.0 ** -np.arange(20), (used * powers * distances**2).max(axis=1))
    means = 1 + trials[..., None] * falls
    misfits = (np.log(means) + used * powers / means).sum(axis=2)
    best = misfits.argmin(axis=0), np.arange(len(powers))
    return trials[best], misfits[best]


@lru_cache(maxsize=1024)
def _order_factor(size: int, surprise: float, share: float) -> float:
    """The t with share * sum(log(1 + t / (share * terms))) = surprise, by Newton from below."""
    terms = size - np.arange(size // 2 + 1)
    factor = 0.0
    for _ in range(60):
        miss = surprise / share - np.log1p(factor / terms).sum()
        factor += miss / (1 / (terms + factor)).sum()
        if miss < 1e-6:
            break
    return factor * share


def innovation(op: Record, residual: Array) -> tuple[float, float]:
    """The variance left after regressing each sample on the one before, and the coefficient."""
    both = op.observed[1:] & op.observed[:-1]
    before = residual[:-1][both]
    after = residual[1:][both]
    if not before.any():
        return float(np.mean(np.abs(residual[op.observed]) ** 2)), 0.0
    pole = float(np.vdot(before, after).real / np.vdot(before, before).real)
    return float(np.mean(np.abs(after - pole * before) ** 2)), pole
