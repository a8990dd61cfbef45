"""Finite Markov chains, and data that come as several sequences laid end to end."""

from typing import Any

import numpy as np

from lasserre.common import Array, as_array

from .labels import rows_as_columns

ROW_SUM_TOL = 1e-6  # Rows typed to six decimals, or held in float32, still count as stochastic.


def as_transitions(value: Any, name: str) -> Array:
    """A square matrix whose rows are probability vectors."""
    matrix = as_array(rows_as_columns(value), name, ndim=2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}")
    return as_probabilities(matrix, name)


def as_probabilities(value: Any, name: str) -> Array:
    """An array whose last axis holds probability vectors."""
    array = as_array(value, name, ndim=(1, 2))
    totals = array.sum(axis=-1, keepdims=True)
    if (array < 0).any() or np.abs(totals - 1).max() > ROW_SUM_TOL * array.shape[-1]:
        raise ValueError(f"{name} must hold probabilities: nonnegative, each row summing to 1")
    return array / totals


def boundaries(lengths: Any, total: int) -> Array:
    """Where each sequence starts, then `total`."""
    if lengths is None:
        return np.array([0, total], dtype=np.int64)
    sizes = as_array(lengths, "lengths", ndim=1)
    if (sizes < 1).any() or (sizes != np.round(sizes)).any():
        raise ValueError("lengths must hold positive integers")
    if sizes.sum() != total:
        raise ValueError(f"lengths sum to {sizes.sum():.0f}, but there are {total} observations")
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def window_counts(symbols: Array, bounds: Array, size: int, lags: tuple[int, ...]) -> Array:
    """How often each tuple of symbols occurs at the given lags, within one sequence.

    Symbols run from 0 to `size - 1`, and `size` marks a missing one.
    """
    span = lags[-1]
    shape = (size + 1,) * len(lags)
    codes = np.zeros(max(len(symbols) - span, 0), dtype=np.intp)
    for lag in lags:
        codes *= size + 1
        codes += symbols[lag : lag + len(codes)]
    straddling = (bounds[1:-1, None] - np.arange(1, span + 1)).ravel()
    codes[straddling[(straddling >= 0) & (straddling < len(codes))]] = size
    counts = np.bincount(codes, minlength=int(np.prod(shape))).reshape(shape)
    return counts[(slice(size),) * len(lags)].astype(float)


def fundamental(transitions: Array) -> Array:
    """The inverse of `I - Q + 1 1'`, whose column sums are the stationary law of Q."""
    return np.linalg.inv(np.eye(len(transitions)) - transitions + 1)


def stationary(transitions: Array) -> Array:
    """The stationary law; one of them, if the chain has several."""
    size = len(transitions)
    law = np.linalg.lstsq((np.eye(size) - transitions + 1).T, np.ones(size))[0].clip(0)
    return law / law.sum()


def project_rows(matrix: Array) -> Array:
    """The nearest matrix, in the Frobenius norm, whose rows are probability vectors."""
    descending = -np.sort(-matrix, axis=1)
    shifts = (descending.cumsum(axis=1) - 1) / np.arange(1, matrix.shape[1] + 1)
    return (matrix - shifts.max(axis=1, keepdims=True)).clip(0)


def floored(probabilities: Array, floor: float) -> Array:
    """Probability vectors along the last axis, with no entry much below `floor`."""
    raised = np.maximum(probabilities, floor)
    return raised / raised.sum(axis=-1, keepdims=True)
