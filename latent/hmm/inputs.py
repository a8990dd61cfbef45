"""Validation of observations and of their support."""

from typing import Any

import numpy as np

from lasserre.common import Array, as_array

LARGEST_VALUE = 1e300  # Sums and differences of observations must not overflow.


def as_observations(value: Any, name: str = "y", dim: int | None = None) -> Array:
    """An `(n, d)` array with d = 1 or 2, in which NaN marks a missing value."""
    y = as_array(value, name, ndim=(1, 2), allow_nan=True)
    y = y.reshape(len(y), -1)
    if dim is not None and y.shape[1] != dim:
        raise ValueError(f"{name} must have {dim} column(s), as in the fit, not shape {y.shape}")
    if y.shape[1] > 2:
        raise ValueError(
            f"{name} must have one row per time and 1 or 2 columns, but has shape {y.shape}; "
            "pass several sequences end to end with `lengths`, or project on two directions"
        )
    if max(np.fmax.reduce(y, axis=None), -np.fmin.reduce(y, axis=None)) > LARGEST_VALUE:
        raise ValueError(f"{name} holds values beyond {LARGEST_VALUE:g}; rescale it")
    return y


def as_support(value: Any, y: Array) -> Array | None:
    """One row `(low, high)` per coordinate, around all the observations."""
    if value is None:
        return None
    support = np.atleast_2d(as_array(value, "support", ndim=(1, 2)))
    if support.shape != (y.shape[1], 2) or (support[:, 0] >= support[:, 1]).any():
        raise ValueError("support must be a pair (low, high) with low < high for each column of y")
    if ((y < support[:, 0]) | (y > support[:, 1])).any():
        raise ValueError("y has values outside support; widen it, or leave it as None")
    return support
