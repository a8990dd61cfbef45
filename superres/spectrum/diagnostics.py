"""What a residual says against its fit: samples to set aside, and reasons for a "misfit"."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage, special

from lasserre.common import Array

from ..recovery.misfit import CHANCE, noisy_band
from .fit import LineFit
from .humps import LOW_BINS, Sidebands
from .search import EXACT_FIT, LineSelection

OUTLIER_CHANCE = 1e-3  # That Gaussian noise has any outlier.
FEWEST = 12  # Among fewer samples, none can be called an outlier.
FEW = 0.05  # If outliers are more than this share of the samples, they must be gross,
MOST = 0.3  # and they are never more than this share.
GROSS = 3.0  # Times the threshold.
SPIKE = 20.0  # Times the usual jump from one sample to the next.
NOISIER = 6.0  # A stretch of a record with this many times the variance of the rest is a misfit.
LARGE_PEAK = 3.0  # Times the power that a line would need.
DRIFT = 30.0  # A skirt with this many times the local level, one bin from its line, is a misfit.
SLIGHT = 1e-2  # Coloured noise may have peaks up to this share of the strongest line's power.
SEGMENTS = 4
ONE_SEGMENT = 0.6  # A band with this mean share of its power in one segment is not stationary.


def _deviation(values: Array) -> float:
    """Of Gaussian values about zero, from the median of their moduli."""
    factor = np.sqrt(np.log(2)) if values.dtype.kind == "c" else special.ndtri(0.75)
    return float(np.median(abs(values)) / factor)


def _parts(function: Callable[[Array], Array], values: Array) -> Array:
    """A function of real arrays, applied to the real and imaginary parts."""
    if values.dtype.kind == "c":
        return function(values.real) + 1j * function(values.imag)
    return function(values)


def isolated_spikes(samples: Array) -> Array:
    """A few samples, in the order of time, that stand far out from everything around them.

    They are set aside before the first fit, which would spend long on them, and come back if it
    explains them.
    """
    spikes = np.zeros(len(samples), dtype=bool)
    if len(samples) < FEWEST:
        return spikes
    jumps = abs(np.diff(samples))
    jumps = np.minimum(np.append(jumps[0], jumps), np.append(jumps, jumps[-1]))
    suspects = np.flatnonzero(jumps > SPIKE * np.quantile(jumps, 0.9))
    if len(suspects) <= 2 + len(samples) // 200:
        for index in suspects:
            around = jumps[max(index - FEWEST, 0) : index + FEWEST]
            spikes[index] = jumps[index] > SPIKE * np.quantile(around, 0.7) > 0
    return spikes


def sentinels(samples: Array) -> Array:
    """The samples at one repeated extreme value far from all others, such as -999 for "missing"."""
    values = samples.real
    found = np.zeros(len(values), dtype=bool)
    for extreme in (values.min(), values.max()):
        same = values == extreme
        if 1 < np.count_nonzero(same) <= MOST * len(values):
            low, high = np.quantile(values[~same], [0.1, 0.9])
            found |= same & (abs(values[~same] - extreme).min() > SPIKE * (high - low) > 0)
    return found


def outliers_among(residuals: Array, freedom: float, least: float, is_white: bool) -> Array:
    """Which residuals, in the order of time and over their errors, are not noise.

    `freedom` is the share of them that the fit has left free. No deviation is below `least`.
    """
    count = len(residuals)
    if count < FEWEST or not least:
        return np.zeros(count, dtype=bool)
    # A median has the precision of a mean square of about a third as many values.
    threshold = -special.stdtrit(max(count * freedom / 3, 1), OUTLIER_CHANCE / count / 2)
    threshold /= np.sqrt(freedom)
    centred = residuals - _parts(np.median, residuals)
    scores = abs(centred) / (threshold * max(_deviation(centred), least))
    if not is_white:
        # Red noise wanders far by itself, but never in one step and back.
        usual = _parts(lambda part: ndimage.median_filter(part, 5, mode="nearest"), residuals)
        step = max(float(np.quantile(abs(np.diff(residuals)), 0.8)), least)
        scores = np.maximum(scores / 2, abs(residuals - usual) / (threshold * step))
    if np.mean(scores > 1) > FEW:
        scores /= GROSS
    return (scores > 1) & (np.mean(scores > 1) <= MOST)


def misfit(search: LineSelection, fit: LineFit, unit: float) -> str:
    """Why the residual is not the noise that was assumed, or nothing. `unit` scales frequencies."""
    op = search.op
    background = fit.background
    if fit.variance <= EXACT_FIT * search.floor or len(background.bins) < LOW_BINS:
        return ""
    least = 0.0 if search.is_white(fit) else SLIGHT * background.strengths.max(initial=0)
    drifting = background.skirts > np.maximum(DRIFT * background.line_levels, least)
    if drifting.any() and op.is_even:
        drifting &= Sidebands(fit).are_peaked()
    if drifting.any():
        frequency = op.space.folded(fit.frequencies[(background.skirts * drifting).argmax()])
        return (
            f"the line at {frequency * unit:.6g} is not steady: its phase or its amplitude wanders"
        )
    if search.white and not background.looks_white(CHANCE):
        return 'the residual is not white: leave noise at "auto"'
    frequencies = background.bins / op.length
    frequencies -= frequencies > 0.5
    usual = np.median(background.power) * (-np.log(search.chance) if background.is_white else 1)
    # Among the lowest bins, red noise has peaks of any height.
    tall = (background.power > max(usual, least)) & (abs(frequencies) * op.length > LOW_BINS)
    allowed = background.local(frequencies[tall], search.chance)[1]
    if op.is_even and not search.is_white(fit):
        # A median does not follow a hump that is narrower than its window.
        nearby = ndimage.median_filter(background.power, 9)[tall]
        humps = np.maximum(fit.noise_model.levels(frequencies[tall]), nearby)
        allowed = np.maximum(allowed, -np.log(search.chance) * humps)
    ratios = background.power[tall] / allowed
    large = frequencies[tall][np.argsort(-ratios)[: np.count_nonzero(ratios > LARGE_PEAK)]]
    large = large[~search.are_aliased_noise(fit, op.space.steady(large))]
    if len(large):
        return f"a large peak at {large[0] * unit:.6g} is left, which no line fits"
    if not search.has_room(fit):
        return "there are as many lines as these samples can determine"
    if _is_changing(search, fit):
        return "the residual changes with time, as that of a chirp, a step or a burst does"
    return ""


def _is_changing(search: LineSelection, fit: LineFit) -> bool:
    op = search.op
    residual = fit.residual[op.observed]
    if search.is_white(fit):
        fitted = search.parts * op.count - search.freedom(fit.atoms)
        width = max(op.count // 32, 1)
        energies = (abs(residual[: op.count // width * width]) ** 2).reshape(-1, width).sum(axis=1)
        if noisy_band(energies, search.parts * width, fitted, NOISIER) is not None:
            return True
    length = op.length // SEGMENTS
    if not op.is_even or length < LOW_BINS or op.count < 0.7 * op.length:
        return False
    # In stationary noise of any colour, each segment has a like share of the power in each bin.
    filled = np.interp(np.arange(SEGMENTS * length), op.times[op.observed], residual)
    powers = _spectrogram(filled)
    shares = powers / (powers.sum(axis=0) + search.floor)
    totals = powers.sum(axis=0)
    strong = shares.max(axis=0)[totals > 10 * np.median(totals)]
    # The largest of four such shares has the mean 25 / 48 and a deviation of 0.13.
    if len(strong) >= LOW_BINS and strong.mean() > max(
        25 / 48 + 0.9 / len(strong) ** 0.5, ONE_SEGMENT
    ):
        return True
    # The bins of a quiet band would all hold the same leak from a loud one, unless it is whitened.
    taps = fit.autoregression.taps
    powers = _spectrogram(np.convolve(filled, taps, "valid"))
    shares = powers / (powers.sum(axis=0) + search.floor)
    sums = np.cumsum(np.pad(shares, ((0, 0), (1, 0))), axis=1)
    variance = 2 * (SEGMENTS - 1) / (SEGMENTS**2 * (SEGMENTS + 1))  # The taper doubles it.
    for width in (2**power for power in range(3, shares.shape[1].bit_length())):
        means = (sums[:, width:] - sums[:, :-width]) / width
        # A mean of shares is close to a beta variable with the same two moments.
        size = (SEGMENTS - 1) / SEGMENTS**2 / (variance / width) - 1
        chance = CHANCE * width / means.size / 10
        limit = 1 - special.betaincinv(size * (1 - 1 / SEGMENTS), size / SEGMENTS, chance)
        if means.max() > max(limit, ONE_SEGMENT):
            return True
    return False


def _spectrogram(series: Array) -> Array:
    """The tapered periodogram of each of its segments."""
    length = len(series) // SEGMENTS
    segments = series[: SEGMENTS * length].reshape(SEGMENTS, length) * np.hanning(length + 2)[1:-1]
    return abs(fft.fft(segments) if series.dtype.kind == "c" else fft.rfft(segments)) ** 2
