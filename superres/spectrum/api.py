"""`line_spectrum`: from samples to lines in physical units."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from lasserre.common import Array, as_array, as_count, as_number, one_of, one_thread

from ..estimators.fit import LeastSquares
from ..inputs import normalised
from ..operators.fourier import Fourier
from ..recovery.uncertainty import Uncertainty
from ..thresholds import as_level
from .record import Record
from .result import LineSpectrum
from .search import Search
from .trends import (
    SAMPLES_PER_TERM,
    with_least_trend,
    with_nyquist,
    with_slow_line,
    with_steep_trend,
)

NOISES = {"auto": None, "white": True, "coloured": False}
AUTO_DEGREE = 3  # The degree of the trend with which the search starts.
MAX_DEGREE = 30
OFFSET_SCORE = 3.0  # Standard errors that an offset needs to be reported.


@one_thread()
def line_spectrum(
    samples: Any,
    dt: float = 1.0,
    *,
    trend: int | None = None,
    noise: str = "auto",
    alpha: float = 0.01,
) -> LineSpectrum:
    """The sinusoids in an evenly sampled series, off any grid and with no tuning.

    Args:
        samples: Real or complex. NaN marks a missing sample.
        dt: The time between samples.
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
    samples = as_array(samples, "samples", ndim=1, allow_complex=True, allow_nan=True)
    dt, alpha = as_number(dt, "dt", above=0), as_level(alpha)
    white, known = NOISES[one_of(noise, "noise", list(NOISES))], np.flatnonzero(~np.isnan(samples))
    if not len(known):
        raise ValueError("samples holds nothing but NaN")
    degree = min(AUTO_DEGREE, len(known) // SAMPLES_PER_TERM)
    if trend is not None:
        degree = as_count(trend, "trend", at_least=0)
        if degree > min(MAX_DEGREE, len(known) - 1):
            raise ValueError(
                f"trend must be at most {MAX_DEGREE}, and below the {len(known)} known samples"
            )
    # Gaps at the ends say nothing, and a grid finer than the samples would offer aliases.
    stride = max(int(np.gcd.reduce(np.diff(known))), 1)
    used = samples[known[0] : known[-1] + 1 : stride]
    fc = max(len(used) // 2, 1)
    padded = np.append(used, [np.nan] * (2 * fc + 1 - len(used)))
    fourier = Fourier(fc, observed=~np.isnan(padded))
    series, scale = normalised(np.nan_to_num(padded))
    record = Record(fourier, len(used), samples.dtype.kind != "c", degree, False)
    search = Search(record, series, alpha, white)
    fit = search.run()
    if not record.is_complex:
        fit = with_nyquist(search, fit)
    if trend is None:
        fit = with_slow_line(search, with_least_trend(search, with_steep_trend(search, fit)))
    residuals = np.full(len(samples), np.nan, dtype=samples.dtype)
    residuals[known] = fit.residual[fourier.observed] * scale
    return _in_units(search, fit, scale, known[0] * dt, stride * dt, residuals, dt)


def _in_units(
    search: Search,
    fit: LeastSquares,
    scale: float,
    start: float,
    step: float,
    residuals: Array,
    dt: float,
) -> LineSpectrum:
    op, atoms, background = search.op, fit.atoms, search.background(fit)
    white, parts, middle = search.is_white(background), 1 + op.is_complex, op.fourier.fc
    rest = search.series
    if len(atoms):
        rest = rest - op.lines(op.fourier.dictionary(atoms.points), atoms.weights)
    terms = solve_triangular(op.triangle, rest @ op.basis)
    fixed = np.array([0.5] * op.alternating + [0.0])  # The lines among the trend's columns.
    cycles = np.concatenate([fixed, (0.5 - atoms.points[:, 0]) % 1.0 - 0.5])
    weights = np.concatenate([terms[: len(fixed)], atoms.weights]).astype(complex)
    origins = np.where(np.arange(len(cycles)) < len(fixed), 0, middle) + start / step
    levels = np.full(len(cycles), search.variance(fit))
    if not white:
        levels = background.local(cycles, 0.5)[0]
    # Variances of the amplitude, of amplitude * phase, and of amplitude * frequency.
    variances = np.zeros((len(cycles), 3))
    variances[: len(fixed), 0] = (np.linalg.inv(op.triangle)[: len(fixed)] ** 2).sum(axis=1)
    variances[: len(fixed), 1] = variances[: len(fixed), 0] * op.is_complex
    if len(atoms):
        blocks = Uncertainty(fit).covariances() / op.count
        change = np.array([[1, 0, 0], [0, 1, 2 * np.pi * origins[-1]], [0, 0, 1]])
        variances[len(fixed) :] = np.einsum("ai,kij,aj->ka", change, blocks, change)
    errors = np.sqrt(variances * levels[:, None] / parts)
    weights *= np.exp(-2j * np.pi * (cycles * origins % 1.0))
    if not op.is_complex:
        weights, cycles = np.where(cycles < 0, weights.conj(), weights), np.abs(cycles)
    trend = terms[op.alternating :] * scale
    offset, shown = len(fixed) - 1, np.argsort(cycles)
    # An offset that could be noise is no line. Under coloured noise, that cannot be told.
    doubt = OFFSET_SCORE * np.hypot(*errors[offset, :2]) * white + search.floor**0.5
    if abs(weights[offset]) <= doubt:
        shown = shown[shown != offset]
    else:
        trend[0] = 0
    amplitudes, errors = np.abs(weights[shown]), errors[shown]
    span = [start, start + step * max(op.length - 1, 1)]
    return LineSpectrum(
        frequencies=cycles[shown] / step + 0.0,
        amplitudes=amplitudes * scale,
        phases=np.angle(weights[shown] + 0j),
        frequency_errors=errors[:, 2] / amplitudes / step,
        amplitude_errors=errors[:, 0] * scale,
        phase_errors=errors[:, 1] / amplitudes,
        trend=np.polynomial.Legendre(trend, domain=span),
        residuals=residuals,
        sigma=search.variance(fit) ** 0.5 * scale,
        noise="white" if white else "coloured",
        dt=dt,
    )
