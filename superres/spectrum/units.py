"""From a fit in steps and scaled samples to lines, errors and a trend in the user's units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from lasserre.common import Array

from .fit import LineFit
from .lines import exponents
from .search import OWN_SKIRT, LineSelection

OFFSET_SCORE = 3.0  # Standard errors that an offset needs to be reported.
POLE_SCORE = 2.7


class LineTable(NamedTuple):
    """Lines with their complex weights at time zero. The columns of `errors` are for the
    amplitude, the phase, the frequency and the decay."""

    frequencies: Array
    decays: Array
    weights: Array
    errors: Array


def _fitted_lines(search: LineSelection, fit: LineFit, start: float) -> LineTable:
    op = search.op
    atoms = fit.atoms
    background = fit.background
    levels = np.full(len(atoms), search.variance(fit))
    if not search.is_white(fit):
        levels = background.line_levels
    levels = levels + OWN_SKIRT * background.skirts + background.skirt_levels(background.skirts)
    lags = -start - atoms.points[:, 2]
    weights = atoms.weights * np.exp(exponents(atoms.points) * lags)
    # How the log of the weight at time zero, and s, change with each of Newton's unknowns.
    rates = op.space.rates(atoms.points)
    of_weight = np.column_stack([np.tile([1, 1j], (len(atoms), 1)), rates * lags[:, None]])
    of_exponent = np.column_stack([np.zeros((len(atoms), 2)), rates])
    changes = [of_weight.real, of_weight.imag, of_exponent.imag / (2 * np.pi), of_exponent.real]
    errors = np.zeros((len(atoms), 4))
    if len(atoms):
        blocks = fit.uncertainty.covariances() * (levels / search.parts / op.count)[:, None, None]
        variances = np.einsum("aki,kij,akj->ka", changes, blocks, changes)
        errors = np.sqrt(abs(variances)) / atoms.masses[:, None]
        errors[:, 0] *= abs(weights)
    return LineTable(atoms.points[:, 0], atoms.points[:, 1], weights, errors)


def _level_at_zero(search: LineSelection, fit: LineFit, trend: Array) -> float:
    """The level of coloured noise at frequency zero, whose own bins the trend has emptied."""
    op = search.op
    variance, pole = fit.innovation
    # A fitted trend biases the pole down, and near 1 its error matters much. With both added, it
    # stays below 1 about where Dickey and Fuller's test rejects a unit root at the 1% level.
    pole += (4 + 4 * op.degree) / op.count + POLE_SCORE * (max(1 - pole**2, 0) / op.count) ** 0.5
    memory = 1 / max(1 - pole, 3**0.5 / op.count)  # The limit is that of a random walk.
    level = max(variance * memory**2, float(fit.background.local(np.zeros(1), 0.5)[0][0]))
    if pole < 1:
        # Seasonal noise has a hump at zero that neighbouring samples do not show.
        noise = fit.autoregression
        error = 2 * (len(noise.taps) / op.count) ** 0.5  # Of the log of its level there.
        hump = float(noise.levels(np.zeros(1))[0] * np.exp(2 * error))
        return max(level, min(hump, op.count * fit.variance))
    # Noise that may be integrated may have made the trend too, and its mean wanders as far.
    wander = (abs(trend[1:]) ** 2 / (2 * np.arange(1, len(trend)) + 1)).sum()
    return max(level, op.count * float(wander))


def _column_line(
    search: LineSelection, frequency: float, weight: complex, column: int, level: float
) -> LineTable:
    """One of the trend's columns, as a line."""
    error = (
        np.linalg.norm(np.linalg.inv(search.op.triangle)[column]) * (level / search.parts) ** 0.5
    )
    errors = [error, search.op.is_complex * error / (abs(weight) or np.inf), 0, 0]
    return LineTable(np.array([frequency]), np.zeros(1), np.array([weight]), np.array([errors]))


def lines_and_trend(search: LineSelection, fit: LineFit, start: float) -> tuple[LineTable, Array]:
    """The lines by frequency, and the Legendre coefficients of the rest of the trend.

    The record begins `start` steps after time zero.
    """
    op = search.op
    white = search.is_white(fit)
    terms = solve_triangular(op.triangle, fit.without_lines(search.series) @ op.trend)
    trend = terms[op.alternating :].copy()
    tables = [_fitted_lines(search, fit, start)]
    if op.alternating:
        level = search.variance(fit) if white else fit.background.local(np.array([0.5]), 0.5)[0][0]
        tables.append(_column_line(search, 0.5, terms[0] * np.exp(-1j * np.pi * start), 0, level))
    level = search.variance(fit) if white else _level_at_zero(search, fit, trend)
    offset = _column_line(search, 0.0, complex(trend[0]), int(op.alternating), level)
    # An offset that could be noise is no line, and stays in the trend.
    if abs(trend[0]) > OFFSET_SCORE * offset.errors[0, 0] * search.parts**0.5 + search.floor**0.5:
        tables.append(offset)
        trend[0] = 0
    frequencies, decays, weights, errors = map(np.concatenate, zip(*tables))
    if not op.is_complex:
        weights = np.where(frequencies < 0, weights.conj(), weights)
        frequencies = abs(frequencies)
    order = np.argsort(frequencies)
    return LineTable(frequencies[order], decays[order], weights[order], errors[order]), trend
