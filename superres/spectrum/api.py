"""`line_spectrum`: from samples to lines in physical units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array, as_count, as_number, one_of, one_thread

from ..inputs import by_label, inverse_errors, normalised, stored_precision
from ..thresholds import as_level
from .clock import Timeline, read_timeline
from .diagnostics import isolated_spikes, misfit, outliers_among, sentinels
from .record import Record
from .result import LineSpectrum
from .search import EXACT_FIT, LineSelection
from .trends import (
    SAMPLES_PER_TERM,
    Fitted,
    with_least_trend,
    with_nyquist,
    with_slow_line,
    with_steep_trend,
)
from .units import lines_and_trend
from .window import even_record, spectral_window, uneven_record

NOISES = {"auto": None, "white": True, "coloured": False}
AUTO_DEGREE = 3  # The degree of the trend with which the search starts.
MAX_DEGREE = 30
MAX_PASSES = 5  # Gross outliers hide slight ones, which the next fit shows.


@one_thread()
def line_spectrum(
    samples: ArrayLike,
    dt: float = 1.0,
    times: ArrayLike | None = None,
    errors: ArrayLike | None = None,
    max_frequency: float | None = None,
    *,
    trend: int | None = None,
    noise: str = "auto",
    alpha: float = 0.01,
) -> LineSpectrum:
    """The sinusoids in a series, steady or damped, off any grid and with no tuning.

    Args:
        samples: Real or complex. NaN marks a missing sample. The index of a pandas Series gives
            the times.
        dt: The time between samples, or one step of the grid on which the index lies.
        times: The time of each sample, as numbers or dates, in any order. Frequencies are then per
            unit of these, or per day. So they are for an index that lies on no grid.
        errors: The deviation of each sample, up to one factor, which `sigma` estimates.
        max_frequency: No faster line is reported. For uneven times it is the end of the search.
        trend: The degree of a polynomial trend. By default, the least that the data need.
        noise: "white" judges lines against one noise level, and "coloured" against the level near
            each one. "auto" tests the residual.
        alpha: About the chance of a false line.

    Two tones half a bin apart, which a periodogram shows as one:

    >>> t = np.arange(500) * 0.01
    >>> samples = 2 * np.sin(2 * np.pi * 12 * t) + np.sin(2 * np.pi * 12.1 * t)
    >>> lines = line_spectrum(samples, dt=0.01)
    >>> lines.frequencies.round(6), lines.amplitudes.round(6)
    (array([12. , 12.1]), array([2., 1.]))
    """
    values = as_array(samples, "samples", ndim=1, allow_complex=True, allow_nan=True)
    known = ~np.isnan(values)
    if not known.any():
        raise ValueError("samples holds nothing but NaN")
    if trend is not None and as_count(trend, "trend", at_least=0) > min(
        MAX_DEGREE, known.sum() - 1
    ):
        raise ValueError(
            f"trend must be at most {MAX_DEGREE}, and below the {known.sum()} known samples"
        )
    if max_frequency is not None:
        max_frequency = as_number(max_frequency, "max_frequency", above=0)
    dt = as_number(dt, "dt", above=0)
    series = _TimeSeries(
        values,
        read_timeline(samples, len(values), dt, times),
        _gains(errors, samples, known),
        dt,
        max_frequency,
        trend,
        NOISES[one_of(noise, "noise", list(NOISES))],
        as_level(alpha),
    )
    return series.spectrum()


def _gains(errors: ArrayLike | None, samples: object, known: Array) -> Array:
    if errors is None:
        return known.astype(float)
    given = as_array(by_label(errors, samples, "errors"), "errors", ndim=(0, 1), allow_nan=True)
    if given.ndim and len(given) != len(known):
        raise ValueError(f"there are {len(known)} samples but {len(given)} errors")
    return inverse_errors(np.broadcast_to(given, known.shape), known)


class _Pass(NamedTuple):
    """A fit, the share of the degrees of freedom that it leaves, and what its residual is like."""

    result: LineSpectrum
    freedom: float
    rounding: float
    is_white: bool


@dataclass(frozen=True, eq=False)
class _TimeSeries:
    """The checked arguments of `line_spectrum`. A gain is one over an error, or zero at a gap."""

    values: Array
    timeline: Timeline
    gains: Array
    dt: float
    max_frequency: float | None
    trend: int | None
    white: bool | None
    alpha: float

    def spectrum(self) -> LineSpectrum:
        """Fit, set aside what the fit shows to be outliers, and fit again until they agree."""
        known = np.flatnonzero(self.gains)
        known = known[np.argsort(self.timeline.times[known], kind="stable")]
        aside = isolated_spikes(self.values[known]) | sentinels(self.values[known])
        for remaining in reversed(range(MAX_PASSES)):
            result, freedom, rounding, is_white = self._fitted(known[~aside], known[aside])
            least = max(rounding, self._quantum(known) * float(self.gains[known].max()) / 2)
            scaled = result.residuals[known] * self.gains[known]
            found = outliers_among(scaled, freedom, least, is_white)
            if (found == aside).all() or not remaining:
                break
            aside = found
        return self._within_band(result)

    def _quantum(self, known: Array) -> float:
        """The step to which the samples seem to be rounded, as counts are."""
        levels = np.unique(self.values[known].real)
        return float(np.diff(levels).min()) if len(levels) > 2 else 0.0

    def _record(self, used: Array, gains: Array) -> tuple[Record, Array, float]:
        """The record of these samples, their places in it, and the time of one of its steps."""
        times = self.timeline.times[used]
        step = self.timeline.step
        is_real = self.values.dtype.kind != "c"
        if step is None:
            record, step = uneven_record(times, gains, is_real, self.max_frequency)
            return record, np.arange(len(used)), step
        even, slots, stride = even_record(np.rint(times / step).astype(int), gains, is_real)
        return even, slots, stride * step

    def _searched(self, record: Record, series: Array, precision: float) -> Fitted:
        degree = min(AUTO_DEGREE, record.count // SAMPLES_PER_TERM)
        op = record.with_terms(degree if self.trend is None else self.trend, False)
        error = max(4 * op.rounding, precision)
        floor = error**2 * float(np.vdot(series, series).real) / op.count
        search = LineSelection(op, series, spectral_window(op), floor, self.alpha, self.white)
        fitted = with_nyquist(search, search.run())
        if self.trend is None:
            fitted = with_slow_line(*with_least_trend(*with_steep_trend(*fitted)))
        search, fit = fitted
        if self.white is None and op.is_even and search.is_white(fit) and fit.has_hump():
            search = search.in_coloured_noise()
        return search, fit

    def _fitted(self, used: Array, aside: Array) -> _Pass:
        """The lines of the samples that are used."""
        gains, gain_scale = normalised(self.gains[used])
        typical = float(np.sqrt(np.mean(gains**2)))
        record, slots, step = self._record(used, gains / typical)
        values, scale = normalised(self.values[used])
        series = np.zeros(record.size, dtype=values.dtype)
        series[slots] = values * record.gain[slots]
        search, fit = self._searched(record, series, stored_precision(values))
        start = float(self.timeline.times[used[0]])
        lines, trend = lines_and_trend(search, fit, start / step)
        residuals = np.full(len(self.values), np.nan, dtype=values.dtype)
        residuals[used] = fit.residual[slots] / record.gain[slots] * scale
        background = fit.background
        fault = misfit(search, fit, 1 / step)
        frequencies = np.fft.fftfreq(record.length, step)[background.bins]
        amplitudes = np.sqrt(background.power / record.count) * 2 / search.parts * scale
        noise_scale = scale * typical * gain_scale
        is_exact = fit.variance <= EXACT_FIT * search.floor and search.freedom(fit.atoms) > 0
        resonances = np.empty(0)
        if record.is_even and not is_exact and not search.is_white(fit):
            resonances = fit.noise_model.resonances(not record.is_complex)
        result = LineSpectrum(
            frequencies=lines.frequencies / step + 0.0,
            amplitudes=abs(lines.weights) * scale,
            phases=np.angle(lines.weights + 0j),
            decays=lines.decays / step,
            frequency_errors=lines.errors[:, 2] / step,
            amplitude_errors=lines.errors[:, 0] * scale,
            phase_errors=lines.errors[:, 1],
            decay_errors=lines.errors[:, 3] / step,
            trend=np.polynomial.Legendre(trend * scale, [start, start + step * (record.span or 1)]),
            residuals=residuals,
            outliers=np.sort(aside),
            sigma=search.variance(fit) ** 0.5 * noise_scale,
            noise="white" if search.is_white(fit) else "coloured",
            resonances=resonances / step,
            status="misfit" if fault else "fitted",
            message=fault,
            dt=self.dt,
            clock=self.timeline.clock,
            extends_trend=is_exact or self.trend is not None,
            extends_growth=is_exact,
            periodogram=(frequencies, amplitudes),
        )
        residuals[aside] = self.values[aside] - result.at_elapsed(self.timeline.times[aside])
        freedom = max(search.freedom(fit.atoms), 1) / (search.parts * record.count)
        return _Pass(result, freedom, 10 * search.floor**0.5 * noise_scale, background.is_white)

    def _within_band(self, result: LineSpectrum) -> LineSpectrum:
        """Lines beyond `max_frequency` were fitted, so as not to hide others, and are put back."""
        slow = abs(result.frequencies) <= (self.max_frequency or np.inf)
        if slow.all():
            return result
        kept = result.subset(slow)
        times = self.timeline.times
        faster = result.at_elapsed(times) - kept.at_elapsed(times)
        return replace(kept, residuals=result.residuals + faster)
