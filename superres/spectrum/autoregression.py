"""Autoregressive noise, x_t + a_1 x_(t-1) + ... + a_p x_(t-p) = e_t, perhaps beside white noise.

Lines that are fitted to a hump in the spectrum of the noise empty the very bins that would expose
them. This model has such humps for a few parameters, and so is the rival that lines must beat.

Burg's method reaches high orders at little cost, but needs long runs of samples, and many terms to
mimic a hump on a white floor. Low orders with such a floor are fitted by maximum likelihood.
"""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from lasserre.common import Array

from .record import Record

MAX_ORDER = 32
SAMPLES_PER_ORDER = 16
PREDICTABLE = 0.03  # If less than this share of the variance is left, the order may pass its limit,
PATIENCE = 3  # until this many terms in a row have not earned their place.
TAPERS = (4, 12)  # Powers of a sine. A sharper taper leaks less, but uses fewer samples.
GRID = 4096  # Frequencies at which resonances are sought.
PROMINENT = 10  # A resonance has this many times the level of the noise on either side.
BRIDGED = 0.02  # If this share of the samples closely follow a gap, predictions cross the gaps,
SPARSEST = 8  # unless the grid has more steps than this for each sample.
# A resonance that is fitted by maximum likelihood forgets its phase at least this many times in the
# course of the record. A narrower one would be a line under another name.
FORGETTING = 2.0
MAX_RESONANCES = 4  # Of such a fit. It has only one if this share of the grid is observed,
NEARLY_WHOLE = 0.9  # since Burg's method then reaches high orders.
UNSTABLE = 100.0  # Added to the score of a model whose likelihood is lost to rounding.
_SCORE = attrgetter("score")


class Autoregression(NamedTuple):
    """`taps` are 1, a_1, ..., a_p. `variance` is that of e, and `white` that of the white noise.

    `score` is Schwarz's criterion for each sample, on the scale on which white noise has the log of
    its variance. `lag` is the time from one x to the next, in steps of the record.
    """

    taps: Array
    variance: float
    score: float
    white: float = 0.0
    lag: float = 1.0

    def levels(self, frequencies: Array) -> Array:
        response = np.polynomial.polynomial.polyval(
            np.exp(-2j * np.pi * frequencies * self.lag), self.taps
        )
        return self.variance / (abs(response) ** 2 + 1e-300) + self.white

    def resonances(self, is_real: bool) -> Array:
        """The frequencies at which the level has a prominent peak, apart from zero."""
        frequencies = np.fft.fftfreq(GRID)
        levels = self.levels(frequencies)
        found = []
        for peak in np.flatnonzero((levels > np.roll(levels, 1)) & (levels >= np.roll(levels, -1))):
            around = np.roll(levels, -peak)[1:]
            # A peak stands on the higher of the two valleys that part it from a taller one.
            valleys = [side[np.cumsum(side > levels[peak]) == 0] for side in (around, around[::-1])]
            halves = [valley[: GRID // 2].min(initial=np.inf) for valley in valleys]
            if levels[peak] > PROMINENT * max(halves):
                found.append(frequencies[peak])
        peaks = np.unique(np.abs(found) if is_real else found)
        return peaks[peaks != 0]


def quick_autoregression(op: Record, residual: Array, floor: float) -> Autoregression:
    """Burg's model with the best score. A variance below `floor` is rounding."""
    best = _burg(op, residual, floor)
    for sharpness in TAPERS if len(best.taps) > 2 else ():
        trial = _burg(op, _with_tapered_trend(op, residual, sharpness), floor)
        if trial.score >= best.score:
            break
        best = trial
    gaps = np.count_nonzero(op.observed[1:] & ~op.observed[:-1])
    if len(best.taps) > 2 and gaps * len(best.taps) > BRIDGED * op.count and _can_filter(op):
        best = min(best, _Likelihood(op, residual, floor).model(best.taps, 0.0), key=_SCORE)
    return best


def likeliest_autoregression(op: Record, residual: Array, floor: float) -> Autoregression:
    """The better of that model and the one of maximum likelihood, which takes far longer."""
    models = [quick_autoregression(op, residual, floor)]
    if _can_filter(op):
        likelihood = _Likelihood(op, residual, floor)
        if len(models[0].taps) > 1 and op.is_even:
            models.append(likelihood.model(models[0].taps, 0.0))
        models.append(likelihood.maximum())
    return min(models, key=_SCORE)


def _can_filter(op: Record) -> bool:
    return not op.is_even or op.length <= SPARSEST * op.count


def _with_tapered_trend(op: Record, residual: Array, sharpness: int) -> Array:
    """The residual of a trend that is fitted under a taper.

    Fast noise leaks into a plain fit through the ends of the record. That adds a polynomial to the
    residual, far above the level of band-limited noise, and any line that lessens it seems real.
    """
    weighted = op.trend.T * np.sin(np.pi * (op.times + 1) / (op.span + 2)) ** sharpness
    return residual - op.trend @ np.linalg.lstsq(weighted @ op.trend, weighted @ residual)[0]


class _Likelihood:
    """The restricted likelihood: that of what the samples say beyond the columns of the trend.

    The plain one would charge red noise for the slow swings that the trend has taken from it.
    """

    def __init__(self, op: Record, residual: Array, floor: float) -> None:
        self._op = op
        self._residual = residual
        self._floor = floor
        self._columns = np.column_stack([op.trend, residual])[op.observed]
        self._gains = op.gain[op.observed]
        # Uneven times are rounded to a fine grid.
        self._lag = 1.0 if op.is_even else op.span / op.count / SPARSEST
        self._steps = np.diff(np.rint(op.times[op.observed] / self._lag).astype(int), prepend=0)

    def _whitened(self, taps: Array, white: float) -> tuple[Array, float]:
        """The innovations of the residual, and the log determinant for each degree of freedom."""
        from .kalman import innovations  # It loads numba, which most fits do without.

        errors, logs = innovations(taps, white, self._columns, self._gains, self._steps)
        if not np.isfinite(logs):
            return np.ones_like(errors[:, -1]), UNSTABLE
        gram = errors.conj().T @ errors
        terms = np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        logs += np.linalg.slogdet(gram[:-1, :-1])[1]
        return errors[:, -1] - errors[:, :-1] @ terms, logs / (len(errors) - len(terms))

    def model(self, taps: Array, white: float) -> Autoregression:
        """With the likeliest scale. `white` is relative to the variance of e."""
        count = self._op.count
        errors, logs = self._whitened(taps, white)
        variance = _squares(errors) / count
        parameters = len(taps) - 1 + (white > 0)
        score = np.log(variance * np.exp(logs) + self._floor) + parameters * np.log(count) / count
        # Of the noise's power on the fine grid, a periodogram of fewer samples collects a share.
        share = 1 if self._op.is_even else 1 / SPARSEST
        return Autoregression(
            taps, share * variance + self._floor, float(score), variance * white, self._lag
        )

    def maximum(self) -> Autoregression:
        """From a narrow resonance at the highest peak, with more terms while they earn their place.

        The unknowns are the deviation of the white noise, and the arcsine of each reflection
        coefficient. So every model is stable, and least squares needs no bounds.
        """
        from scipy.optimize import leastsq

        from .kalman import stable_taps

        op = self._op
        radius = np.exp(-FORGETTING * self._lag / op.length)

        def taps_and_white(unknowns: Array) -> tuple[Array, float]:
            angles = unknowns[1:].view(self._columns.dtype)
            return stable_taps(angles * np.sinc(abs(angles) / np.pi), radius), unknowns[0] ** 2

        def misses(unknowns: Array) -> Array:
            errors, logs = self._whitened(*taps_and_white(unknowns))
            return errors.view(float) * np.exp(logs / 2)

        power = abs(op.dual_function(self._residual).fine) ** 2 + op.count * self._floor
        turn = np.exp(2j * np.pi * np.fft.fftfreq(len(power))[power.argmax()] * self._lag)
        reflections = np.array([-2 * radius * turn.real / (1 + radius**2), radius**2])
        if op.is_complex:
            reflections = np.array([-radius * turn])
        response = abs(np.polyval(stable_taps(reflections, radius), turn))
        deviation = np.sqrt(np.median(power) / power.max()) / response / 2
        angles = reflections / abs(reflections) * np.arcsin(abs(reflections))
        unknowns = np.append(deviation, angles.view(float))
        best = Autoregression(np.ones(1), np.inf, np.inf)
        for _ in range(MAX_RESONANCES if op.count < NEARLY_WHOLE * op.length else 1):
            if 4 * len(unknowns) > op.count:
                break
            # The full output keeps it from warning when it runs out of steps.
            unknowns = leastsq(
                misses,
                unknowns,
                full_output=True,
                ftol=0.02 / op.count,
                factor=1,
                maxfev=20 * (len(unknowns) + 1),
            )[0]
            model = self.model(*taps_and_white(unknowns))
            if not model.score < best.score:
                break
            best = model
            unknowns = np.append(unknowns, [0, 0])
        return best


def _burg(op: Record, series: Array, floor: float) -> Autoregression:
    """The order with the best score, if a sample is predicted only from those since the last gap.

    For uneven times the order is at most 1, and the lag is one sample.
    """
    usual = min(max(op.count // SAMPLES_PER_ORDER, 2), MAX_ORDER)
    most = min(max(op.count // 2, 2), 2 * MAX_ORDER) if op.is_even else 1
    lag = 1.0 if op.is_even else op.span / op.count
    forward = series
    backward = series
    known = op.observed
    taps = np.ones(1)
    total = _squares(series) / op.count + floor
    variance = total
    best = Autoregression(taps, variance, float(np.log(variance)))
    # Of the samples that had fewer predecessors: their squared errors, each over its variance in
    # units of the present order's, and the sum of the logs of those variances.
    early_squares = 0.0
    early_logs = 0.0
    for order in range(1, most + 1):
        # Band-limited noise is ever more predictable, so the order rises for as long as that pays.
        # If it could not, each line would do the work of two more terms, and seem real.
        pays = variance < PREDICTABLE * total and order < len(best.taps) + PATIENCE
        if order > usual and not pays:
            break
        paired = known[1:] & known[:-1]
        count = int(np.count_nonzero(paired))
        if count < min(op.count / 4, SAMPLES_PER_ORDER * order):
            break
        early_squares += _squares(forward[:1]) + _squares(forward[1:][~paired])
        forward = forward[1:] * paired
        backward = backward[:-1] * paired
        energy = _squares(forward) + _squares(backward) + 2 * count * floor
        reflection = -2 * np.vdot(backward, forward) / energy
        kept = max(1 - abs(reflection) ** 2, 1e-16)
        forward, backward = (
            forward + reflection * backward,
            backward + reflection.conjugate() * forward,
        )
        known = paired
        taps = np.append(taps, 0) + reflection * np.append(0, taps[::-1].conj())
        early_squares *= kept
        early_logs -= (op.count - count) * np.log(kept)
        variance = (early_squares + _squares(forward)) / op.count + floor
        score = np.log(variance) + (early_logs + order * np.log(op.count)) / op.count
        if score < best.score:
            best = Autoregression(taps, variance, float(score), lag=lag)
    return best


def _squares(values: Array) -> float:
    return float(np.vdot(values, values).real)
