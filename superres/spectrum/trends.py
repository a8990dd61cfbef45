"""The columns beside the lines. Each step tries other ones, and keeps them if they earn it.

A step takes a search with its fit, and returns the pair that it prefers.
"""

from __future__ import annotations

import numpy as np

from ..estimators.blasso import SIDELOBE
from ..recovery.stepwise import FINE
from .fit import TRIAL, LineFit
from .search import CLOSE, EXACT_FIT, LineSelection

SAMPLES_PER_TERM = 12  # For each term of an automatic trend beyond the offset.
STEEP_DEGREE = 8  # Tried for a trend that a cubic misses badly,
STEEP_GAIN = 10  # and kept if it divides the variance by this, which a random walk's seldom does.
TREND_SCORE = 3.5  # Standard errors that the trend's highest term needs.
SLOW = 3.0  # Cycles per record below which a line and a polynomial can pass for each other.

Fitted = tuple[LineSelection, LineFit]


def with_nyquist(search: LineSelection, fit: LineFit) -> Fitted:
    """Let the alternating column in if it is significant, in place of any line next to it."""
    op = search.op
    nyquist = np.array([0.5])
    if op.is_complex or not op.is_even or op.values < 3:
        return search, fit
    near = search.bins_from(fit.atoms, 0.5) < CLOSE
    column = (1 - 2 * (op.times % 2)) * op.gain
    if np.linalg.norm(op.detrended(column)) ** 2 < 0.1 * op.count:
        return search, fit
    gain = (fit.residual @ column / op.count) ** 2
    if not near.any() and gain <= TRIAL * search.needed(fit, nyquist, False)[0]:
        return search, fit
    other = search.with_trend(op.degree, True)
    trial = other.polish(other.climb(other.polish(fit.atoms[~near])).atoms)
    # The column costs a line's penalty, or half of one if it replaces a line.
    cost = 1 + len(trial.atoms) - len(fit.atoms) - near.any() / 2
    if trial.variance + cost * other.needed(trial, nyquist, False)[0] > fit.variance:
        return search, fit
    if search.white or trial.variance <= EXACT_FIT * search.floor:
        return other, trial
    # Noise with a pole near -1 alternates too.
    gain = fit.autoregression.score - trial.autoregression.score
    return (other, trial) if gain >= cost * other.line_cost(trial) else (search, fit)


def with_steep_trend(search: LineSelection, fit: LineFit) -> Fitted:
    """A trend that is left in the residual leaks into every frequency, and biases the lines."""
    op = search.op
    degree = min(STEEP_DEGREE, op.count // SAMPLES_PER_TERM)
    if degree <= op.degree or search.is_white(fit):
        return search, fit
    other = search.with_trend(degree, op.alternating)
    trial = other.refit(fit.atoms[search.bins_from(fit.atoms, 0.0) > SLOW])
    if STEEP_GAIN * trial.variance < fit.variance:
        return other, other.polish(other.climb(trial).atoms)
    return search, fit


def with_least_trend(search: LineSelection, fit: LineFit) -> Fitted:
    """Drop the highest terms that are not significant.

    The others are first left as they are. Most often that shows already that all can go.
    """
    op = search.op
    needed = TREND_SCORE**2 * (search.variance(fit) + search.floor)
    scores = abs(fit.without_lines(search.series) @ op.trend)[op.alternating + 1 :] ** 2
    degree = 1 + int(np.flatnonzero(scores > needed).max(initial=-1))
    if degree < op.degree:
        search = search.with_trend(degree, op.alternating)
        fit = search.refit(fit.atoms, FINE)
    while search.op.degree:
        needed = TREND_SCORE**2 * (search.variance(fit) + search.floor)
        other = search.with_trend(search.op.degree - 1, op.alternating)
        trial = other.refit(fit.atoms, FINE)
        if (trial.variance - fit.variance) * op.count > needed:
            break
        search = other
        fit = trial
    return search, fit


def with_slow_line(search: LineSelection, fit: LineFit) -> Fitted:
    """Prefer one slow line to a curved trend, if it fits as well and leaves white noise."""
    op = search.op
    if op.degree < 2:
        return search, fit
    other = search.with_trend(1, op.alternating)
    straight = other.refit(fit.atoms[search.bins_from(fit.atoms, 0.0) > SLOW])
    peaks = other.peaks(straight, SIDELOBE)
    trial = other.refit(straight.atoms + peaks[other.bins_from(peaks, 0.0) < SLOW][:1], FINE)
    slowest = other.bins_from(trial.atoms, 0.0).min(initial=np.inf)
    # A line takes three parameters. It must beat a trend that takes fewer, and may tie otherwise.
    margin = TREND_SCORE**2 * other.variance(fit) / op.count * np.sign(op.degree - 3.5)
    better = trial.variance < fit.variance + margin + search.floor * (fit.variance > search.floor)
    if better and 0.25 < slowest < SLOW and other.is_white(trial):
        polished = other.polish(trial.atoms)
        if len(polished.atoms) == len(trial.atoms):
            return with_least_trend(other, polished)
    return search, fit
