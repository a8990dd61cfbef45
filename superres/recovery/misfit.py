"""Whether a residual is the white noise that was assumed.

Each test is set so that such noise fails it about once in 20,000 fits, and so that a departure too
slight to matter passes however many observations there are.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from lasserre.common import Array

CHANCE = 5e-5
LEAST_RATIO = 2.0  # A band of observations is noisier than the rest from this ratio of variances.
LEAST_CORRELATION = 0.1


def noisy_band(energies: Array, parts: int, fitted: int, least_ratio: float) -> slice | None:
    """The run of observations that is most clearly noisier than the rest, if one is.

    Each energy sums the squares of `parts` real values. A fit has taken `fitted` degrees of freedom
    from them. The runs have every width that is a power of two, from a single outlier on.
    """
    count = len(energies)
    sums = np.append(0, np.cumsum(energies))
    widths = 2 ** np.arange(max(count.bit_length() - 1, 0))
    worst = 1.0
    found = None
    for width in widths.tolist():
        starts = np.append(np.arange(0, count - width, max(width // 2, 1)), count - width)
        inside = sums[starts + width] - sums[starts]
        start = int(starts[inside.argmax()])
        top = inside.max()
        inner = parts * width
        outer = parts * (count - width) - fitted
        if outer < 4:
            break
        # The F law, as the share of the energy that lies outside the band.
        share = special.betaincinv(outer / 2, inner / 2, CHANCE / len(widths) / len(starts))
        needed = max((1 - share) / share, least_ratio * inner / outer)
        excess = top / (needed * (sums[-1] - top) + np.finfo(float).tiny)
        if excess > worst:
            worst = excess
            found = slice(start, start + width)
    return found


def residual_fault(residual: Array, fit: Array, index: Array, parts: int, fitted: int) -> str:
    """What is wrong with the residual, in words, or nothing.

    `residual` and `fit` have a row for each of the observations `index`, which hold `parts` real
    values each.
    """
    energies = (np.abs(residual) ** 2).sum(axis=1)
    if (band := noisy_band(energies, parts, fitted, LEAST_RATIO)) is not None:
        first, last = index[band][[0, -1]]
        if first == last:
            return f"observation {first} is far from the fit: set it to NaN, or give errors"
        return f"observations {first} to {last} are noisier than the rest: give errors"
    by_signal = np.argsort(np.linalg.norm(fit, axis=1), kind="stable")
    if fit.any() and noisy_band(energies[by_signal], parts, fitted, LEAST_RATIO) is not None:
        return "the residual's size follows the signal's: check the filter, or give errors"
    values = parts * len(energies)
    correlation = abs(np.vdot(residual[:-1], residual[1:])) / energies.sum()
    # The fit itself leaves a correlation as large as its share of the degrees of freedom.
    allowed = np.sqrt(-2 * np.log(CHANCE) / values) + fitted / max(values - fitted, 1)
    if correlation > max(allowed, LEAST_CORRELATION):
        return (
            f"neighbouring residuals have a correlation of {correlation:.2f}: the noise is not "
            "white, or the measure is not made of spikes"
        )
    return ""
