"""Validation of users' numbers and arrays, once, at the border."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")


def as_array(
    value: Any,
    name: str,
    *,
    ndim: int | tuple[int, ...] | None = None,
    allow_complex: bool = False,
    allow_nan: bool = False,
    allow_empty: bool = False,
    check_finite: bool = True,
) -> Array:
    """A float64 (or complex128) array. It may share memory with `value`: never write to it."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if np.ma.isMaskedArray(value):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    if array.dtype.kind == "O" and hasattr(value, "to_numpy"):
        array = value.to_numpy(dtype=object, na_value=np.nan)
    if array.dtype.kind == "O":
        array = _from_objects(array, name)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype.type.__name__} values")
    if array.dtype.kind == "c" and not allow_complex:
        raise TypeError(f"{name} must be real, but it is complex")
    array = array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        wanted = " or ".join(map(str, allowed))
        raise ValueError(f"{name} must have {wanted} dimension(s), but has shape {array.shape}")
    if array.size == 0 and not allow_empty:
        raise ValueError(f"{name} is empty")
    if check_finite and not np.isfinite(array).all():
        bad = np.isinf(array) if allow_nan else ~np.isfinite(array)
        if bad.any():
            where = tuple(int(i) for i in np.argwhere(np.atleast_1d(bad))[0])
            kind = "an infinite value" if np.isinf(np.atleast_1d(array)[where]) else "NaN"
            raise ValueError(
                f"{name} holds {kind} at index {where[0] if len(where) == 1 else where}"
            )
    return array


def _from_objects(array: Array, name: str) -> Array:
    if any(item is None or isinstance(item, str | bytes) for item in array.flat):
        raise TypeError(f"{name} must hold numbers, not text or None")
    try:
        converted = array.astype(complex)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} must hold numbers only") from None
    return converted if converted.imag.any() else converted.real.copy()


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_points(value: Any, dim: int, name: str = "points") -> Array:
    """A `(k, dim)` array. A flat array is k points when dim is 1, and one point otherwise."""
    points = as_array(value, name, ndim=(0, 1, 2), allow_empty=True)
    if points.ndim < 2 and (dim == 1 or points.size in (0, dim)):
        return points.reshape(-1, dim)
    if points.ndim < 2 or points.shape[1] != dim:
        raise ValueError(f"{name} must have shape (k, {dim}), but has shape {points.shape}")
    return points


def as_number(
    value: Any,
    name: str,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> float:
    """A finite real number within the given limits."""
    if (
        isinstance(value, bool | str | bytes | list | tuple)
        or np.ndim(value)
        or np.iscomplexobj(value)
    ):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}")
    try:
        number = float(value)
    except (TypeError, OverflowError):
        raise TypeError(f"{name} must be a real number, not {type(value).__name__}") from None
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, but is {number}")
    for limit, broken, words in (
        (above, number.__le__, "above"),
        (at_least, number.__lt__, "at least"),
        (below, number.__ge__, "below"),
        (at_most, number.__gt__, "at most"),
    ):
        if limit is not None and broken(float(limit)):
            raise ValueError(f"{name} must be {words} {limit:g}, but is {number:g}")
    return number


def as_count(value: Any, name: str, *, at_least: int = 1) -> int:
    """An integer that is at least `at_least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, but is {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}, but is {value}")
    return int(value)


def one_of(value: T, name: str, choices: Collection[T]) -> T:
    """`value`, if it is one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
