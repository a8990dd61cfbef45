"""What a pattern of sampling does to a spectrum: its aliases, and the band that it can resolve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lasserre.common import Array

from ..operators.stencils import OVERSAMPLING
from .record import EvenRecord, Record, uneven_transform

NYQUIST_FACTOR = 5  # Uneven samples are searched to this multiple of their mean Nyquist frequency,
SHORT_GAPS = 0.05  # and up to that of this quantile of their gaps,
EXTRA_BINS = 4000  # if that needs no more bins than this.
STRONG_ALIAS = 0.95  # By default the band ends halfway to an alias of this height.
EXACT_ALIAS = 0.9999  # It always does for one of this height.
MAX_BINS = 1 << 24  # Their oversampled transform takes 1 GB for each copy.
NEIGHBOURS = 48


class SpectralWindow(NamedTuple):
    """`sidelobe` is the highest alias of a line. `independence` is the share of neighbouring bins
    of a periodogram that are independent."""

    sidelobe: float
    independence: float


def spectral_window(op: Record) -> SpectralWindow:
    if op.is_even and op.count == op.length and np.ptp(op.gain[op.observed]) == 0:
        return SpectralWindow(0.0, 1.0)
    window = abs(op.bin_transform(op.dual_function(op.gain)))
    window = window[1 : op.length // 2 + 1] / window[0]
    shared = 2 * window[:NEIGHBOURS] @ window[:NEIGHBOURS]
    independence = op.count / op.length if op.is_even else 1 / (1 + shared)
    # A peak between two bins is up to half as high again.
    return SpectralWindow(min(1.3 * float(window.max(initial=0)), 1.0), independence)


def _check_bins(count: float, advice: str) -> None:
    if count > MAX_BINS:
        raise ValueError(
            f"the times resolve {count:,.0f} frequencies; the limit is {MAX_BINS:,}. {advice}"
        )


def even_record(index: Array, gains: Array, is_real: bool) -> tuple[EvenRecord, Array, int]:
    """For samples at sorted places of a grid: the record, their places in it, and its step."""
    # Gaps at the ends say nothing, and a grid finer than the samples would offer aliases.
    stride = max(int(np.gcd.reduce(np.diff(index))), 1)
    slots = (index - index[0]) // stride
    _check_bins(slots[-1] / 2, "Average neighbouring samples, or analyse distant parts separately.")
    gain = np.zeros(slots[-1] + 1)
    gain[slots] = gains
    return EvenRecord(gain, is_real), slots, stride


def uneven_record(
    times: Array, gains: Array, is_real: bool, max_frequency: float | None
) -> tuple[Record, float]:
    """For samples at sorted times: the record, and its step, which is half the shortest period."""
    times = times - times[0]
    span = float(times[-1])
    gaps = np.diff(times)
    if not span:
        raise ValueError("all samples were taken at the same time, so they show no frequency")
    gaps = gaps[gaps > 0]
    top = max_frequency
    if top is None:
        wide = min(0.5 / np.quantile(gaps, SHORT_GAPS), EXTRA_BINS / span)
        top = max(NYQUIST_FACTOR * len(gaps) / (2 * span), wide)
    _check_bins(2 * top * span, "Give a lower max_frequency.")
    height = STRONG_ALIAS if max_frequency is None else EXACT_ALIAS
    top = min(top, _first_alias(times, gaps, 2 * top, height) / 2)
    length = max(int(np.ceil(2 * top * span)), 2)
    step = span / length
    return Record(times / step, gains, is_real, length), step


def _first_alias(times: Array, gaps: Array, top: float, height: float) -> float:
    """The lowest frequency up to `top` at which nearly all samples are in phase, or infinity."""
    span = times[-1]
    lowest = 0.5 / np.median(gaps)
    if lowest > top:
        return np.inf
    # Samples that are in phase have gaps that are, and a few gaps show that on a coarse grid.
    short = np.sort(gaps)[: max(len(gaps) // 2, 1)]
    short = short[:: max(len(short) // 64, 1)]
    trials = np.arange(lowest, top * 1.01, lowest / 8)[:4096]
    if np.cos(2 * np.pi * np.outer(trials, short)).mean(axis=1).max() < 0.7:
        return np.inf
    count = 2 * OVERSAMPLING * (int(top * span) + 2)
    window = abs(
        uneven_transform(times * (count / span / OVERSAMPLING), np.ones(len(times)), count)
    )
    frequencies = np.arange(count // 2) / (span * OVERSAMPLING)
    near = np.flatnonzero(
        (window[: count // 2] > 0.9 * height * len(times)) & (frequencies > lowest)
    )
    for frequency in frequencies[near[:64]]:
        # The phases of the samples about the grid's frequency give the exact one.
        waves = np.exp(2j * np.pi * frequency * times)
        phases = np.angle(waves / waves.mean())
        centred = times - times.mean()
        exact = frequency - centred @ phases / (centred @ centred) / (2 * np.pi)
        if abs(np.exp(2j * np.pi * exact * times).mean()) > height:
            return float(exact)
    return np.inf
