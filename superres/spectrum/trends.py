"""The columns beside the lines. Each step tries other ones, and keeps them if they earn it."""

from __future__ import annotations

import numpy as np

from ..estimators.fit import LeastSquares
from ..recovery.stepwise import FINE
from .search import CLOSE, TRIAL, Search

SAMPLES_PER_TERM = 12  # For each term of an automatic trend beyond the offset.
STEEP_DEGREE = 8  # Tried for a trend that a cubic misses badly,
STEEP_GAIN = 10  # and kept if it divides the variance by this, which a random walk's seldom does.
TREND_SCORE = 3.5  # Standard errors that the trend's highest term needs.
SLOW = 3.0  # Cycles per record below which a line and a polynomial can pass for each other.


def with_nyquist(search: Search, fit: LeastSquares) -> LeastSquares:
    """Let the alternating column in if it is significant, in place of any line next to it."""
    plain, nyquist = search.op, np.array([[0.5]])
    near = search.bins_from(fit.atoms, 0.5) < CLOSE
    column = (1.0 - 2 * (np.arange(plain.size) % 2)) * plain.gain
    if np.linalg.norm(plain.detrended(column)) ** 2 < 0.1 * plain.count or search.freedom(0) < 3:
        return fit
    gain = (fit.residual @ column / plain.count) ** 2
    if not near.any() and gain <= TRIAL * search.needed(fit, nyquist, False)[0]:
        return fit
    search.use(plain.variant(plain.degree, True))
    trial = search.polish(search.settle(search.polish(fit.atoms[~near])).atoms)
    # The column costs a line's penalty, or half of one if it replaces a line.
    cost = 1 + len(trial.atoms) - len(fit.atoms) - near.any() / 2
    if trial.variance + cost * search.needed(trial, nyquist, False)[0] <= fit.variance:
        return trial
    search.use(plain)
    return fit


def with_steep_trend(search: Search, fit: LeastSquares) -> LeastSquares:
    """A trend that is left in the residual leaks into every frequency, and biases the lines."""
    plain, degree = search.op, min(STEEP_DEGREE, search.op.count // SAMPLES_PER_TERM)
    if degree <= plain.degree or search.is_white(search.background(fit)):
        return fit
    search.use(plain.variant(degree, plain.alternating))
    trial = search.refit(fit.atoms[search.bins_from(fit.atoms, 0.0) > SLOW])
    if STEEP_GAIN * trial.variance < fit.variance:
        return search.polish(search.settle(trial).atoms)
    search.use(plain)
    return fit


def with_least_trend(search: Search, fit: LeastSquares) -> LeastSquares:
    while search.op.degree:
        richer, needed = search.op, TREND_SCORE**2 * (search.variance(fit) + search.floor)
        search.use(richer.variant(richer.degree - 1, richer.alternating))
        trial = search.refit(fit.atoms, FINE)
        if (trial.variance - fit.variance) * richer.count > needed:
            search.use(richer)
            break
        fit = trial
    return fit


def with_slow_line(search: Search, fit: LeastSquares) -> LeastSquares:
    """Prefer one slow line to a curved trend, if it fits as well and leaves white noise."""
    curved = search.op
    if curved.degree < 2:
        return fit
    search.use(curved.variant(1, curved.alternating))
    straight = search.refit(fit.atoms[search.bins_from(fit.atoms, 0.0) > SLOW])
    trial = search.refit(straight.atoms + search.lowest_peak(straight, SLOW), FINE)
    slow = search.bins_from(trial.atoms, 0.0).min(initial=np.inf)
    # A line takes three parameters. It must beat a trend that takes fewer, and may tie otherwise.
    margin = TREND_SCORE**2 * search.variance(fit) / curved.count * np.sign(curved.degree - 3.5)
    better = trial.variance < fit.variance + margin + search.floor * (fit.variance > search.floor)
    if better and 0.25 < slow < SLOW and search.is_white(search.background(trial)):
        polished = search.polish(trial.atoms)
        if len(polished.atoms) == len(trial.atoms):
            return with_least_trend(search, polished)
    search.use(curved)
    return fit
