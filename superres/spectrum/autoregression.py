"""Autoregressive noise, x_t + a_1 x_(t-1) + ... + a_p x_(t-p) = e_t, by Burg's method.

Lines that are fitted to a hump in the spectrum of the noise empty the very bins that would expose
them. This model has such humps for a few parameters, and so is the rival that lines must beat. It
cannot pass for a true line, because no short filter cancels one without amplifying other noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lasserre.common import Array

from .record import Record

MAX_ORDER = 32
SAMPLES_PER_ORDER = 16
BRIDGED = 0.02  # If this share of the samples closely follow a gap, predictions cross the gaps.
GRID = 4096  # Frequencies at which resonances are sought.
PROMINENT = 10  # A resonance has this many times the level of the noise on either side.


class Autoregression(NamedTuple):
    """`taps` are 1, a_1, ..., a_p, and `variance` is that of e.

    `score` is the log of that variance, plus what the first samples and the p parameters cost for
    each sample. It is Schwarz's criterion, on the scale on which white noise has its log variance.
    """

    taps: Array
    variance: float
    score: float

    def levels(self, frequencies: Array) -> Array:
        response = np.polynomial.polynomial.polyval(np.exp(-2j * np.pi * frequencies), self.taps)
        return self.variance / (abs(response) ** 2 + 1e-300)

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


def autoregression(op: Record, series: Array, floor: float) -> Autoregression:
    """The order with the best score. A variance below `floor` is rounding.

    While the order is chosen, a sample is predicted only from those since the last gap. For uneven
    times the order is at most 1, and the lag is one sample.
    """
    most = min(max(op.count // SAMPLES_PER_ORDER, 2), MAX_ORDER) if op.is_even else 1
    forward = series
    backward = series
    known = op.observed
    taps = np.ones(1)
    variance = _squares(series) / op.count + floor
    best = Autoregression(taps, variance, float(np.log(variance)))
    # Of the samples that had fewer predecessors: their squared errors, each over its variance in
    # units of the present order's, and the sum of the logs of those variances.
    early_squares = 0.0
    early_logs = 0.0
    start_logs = 0.0  # The same sum if only the start had such samples.
    best_start_logs = 0.0
    for order in range(1, most + 1):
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
        start_logs -= order * np.log(kept)
        variance = (early_squares + _squares(forward)) / op.count + floor
        score = np.log(variance) + (early_logs + order * np.log(op.count)) / op.count
        if score < best.score:
            best = Autoregression(taps, variance, float(score))
            best_start_logs = start_logs
    order = len(best.taps) - 1
    gaps = np.count_nonzero(op.observed[1:] & ~op.observed[:-1])
    if order < 2 or gaps * order < BRIDGED * op.count or op.length > 4 * op.count:
        return best
    squares, gap_logs = _across_gaps(best.taps, series[: op.length], op.observed[: op.length])
    variance = squares / op.count + floor
    score = np.log(variance) + (best_start_logs + gap_logs + order * np.log(op.count)) / op.count
    return Autoregression(best.taps, variance, float(score))


def _across_gaps(taps: Array, series: Array, known: Array) -> tuple[float, float]:
    """The two terms of the exact likelihood: x'Qx at its least over the missing samples, and the
    log determinant of Q on those.

    By Gohberg and Semencul's formula the precision is Q = A'A - B'B. A applies the taps, and B
    applies them in reverse to the first p samples.
    """
    order = len(taps) - 1
    size = len(series)
    lags = -np.arange(order + 1)
    ahead = sparse.diags_array(taps, offsets=lags, shape=(size, size), format="csc")
    start = sparse.diags_array(
        taps[:0:-1].conj(), offsets=lags[:-1], shape=(order, size), format="csc"
    )
    on_gaps = [matrix[:, ~known] for matrix in (ahead, start)]
    images = [matrix @ series for matrix in (ahead, start)]
    precision = on_gaps[0].conj().T @ on_gaps[0] - on_gaps[1].conj().T @ on_gaps[1]
    pull = on_gaps[0].conj().T @ images[0] - on_gaps[1].conj().T @ images[1]
    factor = splu(precision.tocsc(), permc_spec="NATURAL")
    squares = _squares(images[0]) - _squares(images[1]) - np.vdot(pull, factor.solve(pull)).real
    # The difference cannot be told from its own rounding below this.
    least = 1e-14 * _squares(images[0])
    return max(float(squares), least), float(np.log(abs(factor.U.diagonal())).sum())


def _squares(values: Array) -> float:
    return float(np.vdot(values, values).real)
