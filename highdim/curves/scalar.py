"""The scalar tools that the curves share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lasserre.common import Array, as_array, as_number

from ..inputs import EPS

ROOT_TWO = math.sqrt(2)
ROOT_TWO_PI = math.sqrt(2 * math.pi)
TINY = 1e-290  # The lower end of searches on a logarithmic scale.


def density(x: float) -> float:
    return math.exp(-x * x / 2) / ROOT_TWO_PI


def tail(x: float) -> float:
    return math.erfc(x / ROOT_TWO) / 2


def mills(x: float) -> float:
    """`tail(x) / density(x)`, for x >= 0."""
    from scipy.special import erfcx

    return float(erfcx(x / ROOT_TWO)) * ROOT_TWO_PI / 2


def entropy_ratio(t: float) -> float:
    """Shannon's entropy of t, over t."""
    return -math.log(t) - ((1 - t) * math.log1p(-t) / t if t < 1 else 0.0)


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """The root between two points at which `function` has opposite signs, to full precision."""
    from scipy.optimize import brentq

    return brentq(function, low, high, xtol=TINY, rtol=4 * EPS, maxiter=2000)


def log_root(function: Callable[[float], float], low: float, high: float) -> float:
    """As `root`, for a positive root of unknown magnitude."""
    return math.exp(root(lambda t: function(math.exp(t)), math.log(low), math.log(high)))


def checked(value: Any, name: str, **limits: float) -> Array:
    """An array whose entries all lie within the limits of `as_number`."""
    array = as_array(value, name, allow_empty=True)
    if array.size:
        as_number(array.min(), name, **limits)
        as_number(array.max(), name, **limits)
    return array


def broadcast(*arrays: Array) -> tuple[Array, ...]:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(f"arguments of shapes {shapes} cannot be broadcast together") from None


def each(function: Callable[..., float], *arrays: Array) -> Any:
    """`function` of each set of broadcast entries; a float if all the arrays are scalars."""
    arrays = broadcast(*arrays)
    values = [function(*point) for point in zip(*(array.ravel().tolist() for array in arrays))]
    return plain(np.array(values, dtype=float).reshape(arrays[0].shape))


def plain(values: Any) -> Any:
    """A float for a scalar, and otherwise the array."""
    return values if np.ndim(values) else float(values)
