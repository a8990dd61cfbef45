"""Checks that the estimators share."""

from __future__ import annotations

from typing import Any

import numpy as np

from lasserre.common import Array

from .operators.base import Kind, Operator


def as_operator(op: Any) -> Operator:
    if not isinstance(op, Operator):
        raise TypeError(
            "op must be a Fourier, SphericalHarmonics, Moments or MarkovSystem, "
            f"not {type(op).__name__}"
        )
    return op


def kind_of(op: Operator, positive: Any, real: Any) -> Kind:
    for name, flag in (("positive", positive), ("real", real)):
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {flag!r}")
    return "positive" if positive else "complex" if op.is_complex and not real else "signed"


def normalised(y: Array) -> tuple[Array, float]:
    """y over a power of two near its largest entry, which is exact, and that power."""
    largest = max(float(np.abs(y.real).max()), float(np.abs(y.imag).max()))
    scale = 2.0 ** max(int(np.frexp(largest)[1]) - 1, -1022)
    return y / scale, scale


def stored_precision(y: Array) -> float:
    """The relative rounding of scaled data that have been through single precision, or else 0.

    Such values fill the 24 bits of its mantissa, and no more. Small integers do not fill them.
    """
    digits = np.frexp(np.concatenate([y.real, y.imag]))[0] * 2.0**24
    digits = digits[digits != 0]
    if len(digits) < 4 or (digits % 1).any() or np.mean(digits % 16 != 0) < 0.5:
        return 0.0
    return 2.0**-24
