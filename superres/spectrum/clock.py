"""When the samples were taken: from `dt`, from `times`, or from the index of a pandas Series."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array

from ..inputs import by_label, stored_precision

if TYPE_CHECKING:
    import pandas as pd

ON_GRID = 1e-6  # In steps. Times that miss a grid by more must be explained by their rounding,
ROUNDED = 0.03  # which may be this coarse.
USUAL_STEP = 1 / 8  # If fewer gaps are one step long, the step is only the last digit of the times.
SAME_DAY = 3  # Monthly dates may differ by this many days, as business days and month ends do.
DAY = 86_400.0


@dataclass(frozen=True)
class Clock:
    """Turns the user's times into the time since the first sample, in the unit of the result.

    Numbers count from `zero`. Dates count from `first`, in seconds as they pass ("elapsed"), in
    seconds on the local clock ("wall"), or in "months"; `rate` is the time of one such tick.
    """

    zero: float = 0.0
    first: pd.Timestamp | pd.Timedelta | None = None
    ticks: Literal["elapsed", "wall", "months"] = "elapsed"
    rate: float = 1 / DAY

    def elapsed(self, times: ArrayLike) -> Array:
        dates = _as_dates(times, "times")
        if dates is None:
            return as_array(times, "times", allow_empty=True) - self.zero
        if self.first is None:
            raise TypeError("times must be numbers, since the samples had no dates")
        return (_ticks(dates, self.first, self.ticks) * self.rate).reshape(np.shape(times))


class Timeline(NamedTuple):
    """The time of each sample since the first. If they lie on a grid, `step` is its step."""

    times: Array
    step: float | None
    clock: Clock


def read_timeline(samples: object, count: int, dt: float, times: ArrayLike | None) -> Timeline:
    name = "times" if times is not None else "the index of samples"
    if times is None and not hasattr(samples, "reindex"):
        return Timeline(np.arange(count) * dt, dt, Clock())
    given = samples.index if times is None else by_label(times, samples, name)  # type: ignore[attr-defined]
    if np.shape(given) != (count,):
        raise ValueError(f"there are {count} samples, but {name} has shape {np.shape(given)}")
    if (dates := _as_dates(given, name)) is None:
        numbers = as_array(given, name)
        offsets = numbers - numbers.min()
        grid = _grid(offsets, _last_digit(numbers))
        own_units = Clock(float(numbers.min()))
        in_steps = Clock()
    else:
        first = dates.min()
        offsets = _ticks(dates, first, "elapsed") / DAY
        ticks, grid = _calendar_grid(dates, first)
        own_units = Clock(first=first)
        in_steps = Clock(first=first, ticks=ticks, rate=dt / grid.step if grid else 0.0)
        if ticks != "elapsed" and times is not None:
            grid = None  # In days, such steps are not equal.
    if grid is not None and times is None:
        return Timeline(grid.slots * dt, dt, in_steps)
    if dt != 1:
        raise ValueError(
            f"dt is the step of a grid, but {name} "
            + ("gives the times" if times is not None else "does not lie on one")
            + ". Leave dt out: frequencies are then per unit of the times, or per day for dates."
        )
    if grid is None:
        return Timeline(offsets, None, own_units)
    step = float(offsets.max() / max(grid.slots.max(), 1)) or 1.0
    return Timeline(grid.slots * step, step, own_units)


def _as_dates(values: object, name: str) -> pd.Index | None:
    """Dates or durations as a flat pandas index, and None for anything that may be numbers."""
    if getattr(getattr(values, "dtype", None), "kind", "O") in "biufc":
        return None
    array = np.asarray(values)
    if array.dtype.kind in "biufc":
        return None
    import pandas as pd

    index = pd.Index(values if np.ndim(array) == 1 else array.ravel())
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(index.to_numpy())
    if index.inferred_type in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return None
    if index.inferred_type in ("period", "timedelta"):
        index = pd.Index(index.tolist())
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        try:
            index = pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
        except (TypeError, ValueError):
            raise TypeError(
                f"{name} must hold numbers or dates, but starts with {index[0]!r}. Parse it with "
                "pandas.to_datetime; or, if the samples are evenly spaced, pass their values alone."
            ) from None
    if index.hasnans:
        raise ValueError(f"{name} lacks a date at position {index.isna().argmax()}")
    return index


def _ticks(dates: pd.Index, first: pd.Timestamp, ticks: str) -> Array:
    zone = getattr(first, "tz", None)
    if zone is not None:
        # A date without a zone is read on the clock of the samples.
        dates = dates.tz_localize(zone) if dates.tz is None else dates.tz_convert(zone)
        if ticks != "elapsed":
            dates = dates.tz_localize(None)
            first = first.tz_localize(None)
    if ticks != "months":
        return np.asarray((dates - first) / np.timedelta64(1, "s"), dtype=float)
    months = np.asarray(12 * (dates.year - first.year) + dates.month - first.month, dtype=float)
    within = np.asarray(dates.day / dates.days_in_month - first.day / first.days_in_month)
    return months + np.where(abs(within) * 28 > SAME_DAY + 1, within, 0)


class EvenGrid(NamedTuple):
    slots: Array
    step: float


def _calendar_grid(
    dates: pd.Index, first: pd.Timestamp
) -> tuple[Literal["elapsed", "wall", "months"], EvenGrid | None]:
    """Months differ in length, and so do days where clocks change, yet either can be a step."""
    if hasattr(dates, "day") and len(dates) > 2:
        spreads = np.ptp(np.array([dates.day, dates.days_in_month - dates.day]), axis=1)
        months = _ticks(dates, first, "months").round()
        if spreads.min() <= SAME_DAY and (grid := _grid(months, 0.0)):
            return "months", grid
    seconds = _ticks(dates, first, "elapsed")
    if grid := _grid(seconds, _last_digit(seconds)):
        return "elapsed", grid
    return "wall", _grid(_ticks(dates, first, "wall"), 0.0)


def _last_digit(numbers: Array) -> float:
    """What these numbers seem to have been rounded to, in decimal or in binary."""
    largest = float(np.abs(numbers).max())
    binary = 4 * max(stored_precision(numbers), np.finfo(float).eps) * largest
    for decimals in range(10):
        if np.abs(numbers[:100] - numbers[:100].round(decimals)).max() <= binary:
            return max(10.0**-decimals, binary)
    return binary


def _grid(offsets: Array, last_digit: float) -> EvenGrid | None:
    """The grid on which distinct offsets from 0 lie, gaps allowed, if there is one."""
    if len(offsets) == 1:
        return EvenGrid(np.zeros(1), 1.0)
    gaps = np.diff(np.sort(offsets))
    single = gaps < 1.5 * gaps.min()
    if single.mean() < USUAL_STEP:
        return None
    step = offsets.max() / np.rint(gaps / gaps[single].mean()).sum()
    index = np.rint(offsets / step)
    allowed = max(ON_GRID * step, min(last_digit, ROUNDED * step))
    return EvenGrid(index, float(step)) if np.abs(offsets - index * step).max() <= allowed else None
