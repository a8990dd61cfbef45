"""Whole numbers of runs from weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from lasserre.common import Array, as_array, as_count

MAX_RUNS = 2**40  # Floats count exactly well past this.


def efficient_rounding(weights: Any, runs: int) -> Array:
    """Pukelsheim and Rieder's apportionment: the counts with the largest least count / weight.

    Every point with a positive weight gets a run, so `runs` must be at least their number.

    >>> efficient_rounding([0.25, 0.5, 0.25], 8).tolist()
    [2, 4, 2]
    """
    shares = as_weights(weights)
    runs = as_count(runs, "runs")
    support = np.flatnonzero(shares)
    if not len(support) <= runs <= MAX_RUNS:
        raise ValueError(
            f"runs is {runs}, but must be from {len(support)} (one for each point with a weight) "
            f"to {MAX_RUNS:.0e}. designs.exact also finds designs with fewer runs."
        )
    kept = shares[support]
    counts = np.ceil((runs - len(kept) / 2) * kept)
    with np.errstate(over="ignore"):
        for _ in range(runs - int(counts.sum())):
            counts[np.argmin(counts / kept)] += 1
        for _ in range(int(counts.sum()) - runs):
            counts[np.argmax((counts - 1) / kept)] -= 1
    result = np.zeros(len(shares), dtype=int)
    result[support] = counts
    return result


def as_weights(weights: Any) -> Array:
    """Weights that are at least 0, scaled to sum to 1."""
    shares = as_array(weights, "weights", ndim=1)
    if shares.min() < 0 or not shares.any():
        raise ValueError("weights must be at least 0, and not all 0")
    shares = shares / shares.max()
    return shares / shares.sum()
