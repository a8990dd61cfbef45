"""Ratios of normal and Student tails, far past where the tails themselves underflow."""

import numpy as np
from scipy.special import betaln, erfcx, roots_laguerre, stdtr

from lasserre.common import Array

UNDERFLOW = 1e-200  # Tails below this are recomputed on the logarithmic scale.
NODES, WEIGHTS = roots_laguerre(12)


def normal_log_ratio(high: Array, low: Array) -> Array:
    """`log P(Z > high) - log P(Z > low)`, for `high >= low >= 0`."""
    scaled = erfcx(high / np.sqrt(2)) / erfcx(low / np.sqrt(2))
    with np.errstate(over="ignore"):
        return np.log(scaled) - (high - low) * (high + low) / 2


def student_log_tail(t: Array, dof: int) -> Array:
    """`log P(T > t)`, for finite `t >= 0`."""
    tails = stdtr(dof, -t)
    logs = np.log(np.maximum(tails, UNDERFLOW))
    far = tails < UNDERFLOW
    if far.any():
        # With x = dof / (dof + t^2) and a = dof / 2, the tail is x^a / (2 a B(a, 1/2)) times the
        # mean of (1 - x exp(-E / a))^(-1/2) over an exponential E, which is nearly constant.
        a = dof / 2
        log_x = -np.log1p(t[far] ** 2 / dof)
        mean = (-np.expm1(log_x[:, None] - NODES / a)) ** -0.5 @ WEIGHTS
        logs[far] = a * log_x - np.log(2 * a) - betaln(a, 0.5) + np.log(mean)
    return logs
