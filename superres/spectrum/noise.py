"""The noise under a line: one level if the residual looks white, else a local median.

Levels are in units of variance: white noise has its variance as its level at every frequency.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import fft, special

from lasserre.common import Array

from .record import Record

WINDOW = 48  # Bins on each side of a frequency whose median is its noise level.
NARROWEST = 4  # Near frequency zero the window shrinks, to stay centred on a steep spectrum.
NOTCH = 0.75  # A fitted line has taken the noise out of the bins this near it.
COLOURED = 0.01  # The chance that white noise is taken for coloured, which only costs power.


class Background:
    """The periodogram of a residual, without the bins that the fit has emptied."""

    def __init__(self, op: Record, residual: Array, lines: Array, floor: float) -> None:
        self._length, self._floor = op.length, floor
        self._share = op.count / op.length  # With gaps, neighbouring bins are dependent.
        power = np.abs(fft.fft(residual[: op.length])) ** 2 / op.count
        kept = np.ones(op.length, dtype=bool)
        centres = np.concatenate([lines, [0.0], [0.5] * op.alternating]) * op.length
        for nearest in (np.floor(centres), np.ceil(centres)):
            kept[nearest[abs(nearest - centres) < NOTCH].astype(int) % op.length] = False
        kept[1 : 1 + op.degree // 2] = kept[op.length - op.degree // 2 :] = False
        if not op.is_complex:
            kept = (kept & np.roll(kept[::-1], 1))[: (op.length + 1) // 2]
        self.bins = np.flatnonzero(kept)
        self.power, self._is_real = power[self.bins], not op.is_complex

    @cached_property
    def is_white(self) -> bool:
        """A rank test on bands of every width, from both ends and across the spectrum."""
        count = len(self.power)
        if count < 2 * NARROWEST or self.power.mean() <= self._floor:
            return True
        ranks = np.empty(count)
        ranks[np.argsort(self.power)] = np.arange(count) / (count - 1) - 0.5
        tilt = np.cos(2 * np.pi * self.bins / self._length)  # Red and blue noise show in this.
        tilt -= tilt.mean()
        if (
            special.ndtr(-abs(ranks @ tilt) / np.sqrt(tilt @ tilt / 12 / self._share))
            < COLOURED / 2
        ):
            return False
        if not self._is_real:  # So that the lowest frequencies of both signs form a band.
            ranks = np.roll(ranks, count // 2)
        sums, widths = np.append(0, np.cumsum(ranks)), count // 2 ** np.arange(1, 40)
        widths = widths[widths >= NARROWEST]
        for width in widths.tolist():
            starts = np.arange(0, count - width + 1, max(width // 2, 1))
            spread = np.sqrt(width * (1 - width / count) / 12 / self._share)
            scores = np.abs(sums[starts + width] - sums[starts]) / spread
            lowest = 0 if self._is_real else np.abs(starts + width / 2 - count / 2).argmin()
            level = COLOURED / 4 / len(widths)
            if (
                special.ndtr(-scores.max()) * len(starts) < level
                or special.ndtr(-scores[lowest]) < level
            ):
                return False
        return True

    def local(self, places: Array, chance: float, window: int = WINDOW) -> tuple[Array, Array]:
        """The level at each place, and the power that noise exceeds there with this chance.

        The threshold allows for the error of a median of few bins, by the exact law of an
        exponential variable over an order statistic of others.
        """
        count, centres = len(self.power), places % 1.0 * self._length
        if not count:
            return np.full(len(places), self._floor), np.full(len(places), np.inf)
        if self._is_real:
            centres = np.minimum(centres, self._length - centres)
        middle = np.searchsorted(self.bins, centres)
        room = middle if self._is_real else np.minimum(middle, count - middle)
        sizes = np.minimum(2 * np.clip(room, NARROWEST, window), count)
        levels, thresholds = np.empty(len(places)), np.empty(len(places))
        for size in np.unique(sizes).tolist():
            mine = sizes == size
            starts = middle[mine] - size // 2
            starts = np.clip(starts, 0, count - size) if self._is_real else starts
            windows = self.power[(starts[:, None] + np.arange(size)) % count]
            medians = np.partition(windows, size // 2, axis=1)[:, size // 2]
            terms = size - np.arange(size // 2 + 1)
            levels[mine] = medians / (1 / terms).sum() + self._floor
            factor = _order_factor(terms, -np.log(chance), self._share)
            thresholds[mine] = medians * factor - np.log(chance) * self._floor
        return levels, thresholds


def _order_factor(terms: Array, surprise: float, share: float) -> float:
    """The t with share * sum(log(1 + t / (share * terms))) = surprise, by Newton from below."""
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
    before, after = residual[:-1][both], residual[1:][both]
    if not before.any():
        return float(np.mean(np.abs(residual[op.observed]) ** 2)), 0.0
    pole = float(np.vdot(before, after).real / np.vdot(before, before).real)
    return float(np.mean(np.abs(after - pole * before) ** 2)), pole
