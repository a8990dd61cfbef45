"""The rows of a multivariate time series, in the order of time."""

from typing import Any

import numpy as np

from lasserre.common import Array, as_array

from .sources import refuse_wide

# Rounding and the lengths of months change a step by less than this share; a missing row by more.
EVEN = 0.5


def as_series(series: Any, period: int) -> Array:
    """One row per time. A data frame's index gives the times, if it holds numbers or dates.

    Rows with a missing value stay in place if there is a `period` above 1, and are dropped
    otherwise: they only make a gap longer.
    """
    X = as_array(series, "series", ndim=2, allow_nan=True)
    if not 2 <= X.shape[1] < len(X):
        raise ValueError(
            f"series must have one row per time and one column per vertex, at least two, but has "
            f"shape {X.shape}: too few rows, or transposed"
        )
    refuse_wide(X, "series")
    if period >= len(X):
        raise ValueError(f"period counts rows, and must be below their number, {len(X)}")
    if (times := _times(series)) is not None:
        if not times.is_monotonic_increasing:
            if times.hasnans or not times.is_unique:
                raise ValueError(
                    "the index of series gives the times, but it is out of order and has repeated "
                    "or missing values; if the rows are in order, pass "
                    "series.reset_index(drop=True)"
                )
            order = times.argsort()
            X = X[order]
            times = times[order]
        if period > 1 and not _is_even(times):
            raise ValueError(
                "period counts rows, but the index of series is not evenly spaced; put rows of NaN "
                "at the missing times, with series.asfreq or series.reindex"
            )
    return X if period > 1 else X[~np.isnan(X).any(axis=1)]


def _times(series: Any) -> Any:
    if not hasattr(series, "columns"):
        return None
    index = series.index
    if hasattr(index, "to_timestamp"):
        return index.to_timestamp()
    return index if index.dtype.kind in "iufmM" else None


def _is_even(times: Any) -> bool:
    steps = np.diff(times.values).astype(float)
    if np.ptp(steps) < EVEN * steps.mean():
        return True
    if times.dtype.kind != "M":
        return False
    # Consecutive business days are even too.
    days = times.date.astype("datetime64[D]")
    return bool(np.is_busday(days).all() and (np.busday_count(days[:-1], days[1:]) == 1).all())
