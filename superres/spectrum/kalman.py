"""The exact likelihood of an autoregression that is seen through white noise, at any of its steps.

The state is (x_t, ..., x_(t-p+1)) for x_t + a_1 x_(t-1) + ... + a_p x_(t-p) = e_t, and e has unit
variance. Kalman's filter predicts each sample from all earlier ones, with an error v of variance f.
Once the common scale has been fitted, minus the log likelihood is, for each real value, half the
log of mean(|v|^2 / f) times the geometric mean of f.
"""

from __future__ import annotations

import numpy as np

from lasserre.common import Array, compiled

_kernel = compiled(error_model="numpy")


@_kernel
def stable_taps(reflections: Array, radius: float) -> Array:
    """The taps 1, a_1, ..., a_p of Levinson's recursion, with every pole multiplied by `radius`."""
    taps = np.zeros(len(reflections) + 1, reflections.dtype)
    taps[0] = 1
    for order in range(1, len(taps)):
        lower = taps.copy()
        for lag in range(1, order + 1):
            taps[lag] += reflections[order - 1] * np.conj(lower[order - lag])
    for lag in range(len(taps)):
        taps[lag] *= radius**lag
    return taps


@_kernel
def _autocovariances(taps: Array) -> Array:
    """At the lags below p, by Levinson's recursion run backwards to the filters of lower order."""
    size = len(taps)
    filters = np.zeros((size, size), taps.dtype)
    for lag in range(size):
        filters[size - 1, lag] = taps[lag]
    covariances = np.zeros(size - 1, taps.dtype)
    covariances[0] = 1
    for order in range(size - 1, 0, -1):
        above = filters[order]
        kept = 1 - abs(above[order]) ** 2
        covariances[0] /= kept
        for lag in range(order):
            filters[order - 1, lag] = (
                above[lag] - above[order] * np.conj(above[order - lag])
            ) / kept
    for order in range(1, size - 1):
        for lag in range(1, order + 1):
            covariances[order] -= filters[order, lag] * covariances[order - lag]
    return covariances


@_kernel
def innovations(
    taps: Array, white: float, columns: Array, gains: Array, steps: Array
) -> tuple[Array, float]:
    """For each column the v / sqrt(f) of its samples, and the sum of log f.

    A sample is its gain times x, plus white noise of variance `white`. It follows the one before by
    its entry of `steps`. The sum is NaN if rounding has made an f negative.
    """
    order = len(taps) - 1
    width = columns.shape[1]
    lags = _autocovariances(taps)
    covariance = np.empty((order, order), taps.dtype)
    for i in range(order):
        for j in range(order):
            covariance[i, j] = lags[j - i] if j >= i else np.conj(lags[i - j])
    states = np.zeros((width, order), taps.dtype)
    row = np.zeros(order, taps.dtype)
    errors = np.empty(columns.shape, taps.dtype)
    logs = 0.0
    for sample in range(len(columns)):
        for _ in range(steps[sample]):
            _advance(taps, states, covariance, row)
        variance = gains[sample] ** 2 * covariance[0, 0].real + white
        scale = 1 / np.sqrt(variance)
        for i in range(order):
            row[i] = covariance[i, 0] * gains[sample] * scale
        for column in range(width):
            error = (columns[sample, column] - gains[sample] * states[column, 0]) * scale
            errors[sample, column] = error
            for i in range(order):
                states[column, i] += row[i] * error
        for i in range(order):
            for j in range(order):
                covariance[i, j] -= row[i] * np.conj(row[j])
        logs += np.log(variance)
    return errors, logs


@compiled(error_model="numpy", inline="always")
def _advance(taps: Array, states: Array, covariance: Array, row: Array) -> None:
    """Shift each state down, below its prediction of the next value. `row` is room to work in."""
    width, order = states.shape
    for column in range(width):
        predicted = -taps[1] * states[column, 0]
        for i in range(order - 1, 0, -1):
            predicted -= taps[i + 1] * states[column, i]
            states[column, i] = states[column, i - 1]
        states[column, 0] = predicted
    corner = 1.0
    for j in range(order):
        row[j] = 0
        for i in range(order):
            row[j] -= taps[i + 1] * covariance[i, j]
        corner -= (row[j] * np.conj(taps[j + 1])).real
    for i in range(order - 1, 0, -1):
        for j in range(order - 1, 0, -1):
            covariance[i, j] = covariance[i - 1, j - 1]
    for i in range(1, order):
        covariance[0, i] = row[i - 1]
        covariance[i, 0] = np.conj(row[i - 1])
    covariance[0, 0] = corner
