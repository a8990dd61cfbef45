"""The function P = F* c, which certifies a measure when its height is at most 1."""

from __future__ import annotations

from typing import Literal

import numpy as np

from lasserre.common import Array

Kind = Literal["complex", "signed", "positive"]  # What the weights may be.
Jet = tuple[Array, Array, Array]  # Values (k,), gradients (k, d) and Hessians (k, d, d).

# A dual polynomial from an SDP solver is this near 1 at the support.
TOUCHING = 1e-4


def heights(values: Array, kind: Kind) -> Array:
    """The quantity that a scalar dual polynomial keeps below 1."""
    if kind == "positive":
        return values.real
    return np.abs(values if kind == "complex" else values.real)


def point_heights(values: Array, kind: Kind) -> Array:
    """The same at k places, for values `(k,)` or, with snapshots, `(k, m)`."""
    each = heights(values, kind)
    return each if values.ndim == 1 else np.linalg.norm(each, axis=1)


def signs_of(values: Array, kind: Kind) -> Array:
    """The signs of the spikes that peaks with these values call for."""
    if kind == "positive":
        return np.ones(len(values))
    values = values.astype(complex) if kind == "complex" else values.real
    if values.ndim == 1:
        return np.sign(values) + (values == 0)
    return values / np.linalg.norm(values, axis=1, keepdims=True)


class DualFunction:
    """P = F* c, in the operator's own coordinates."""

    def __call__(self, points: Array) -> Array:
        raise NotImplementedError

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        """Places and values of peaks above `floor` and above a share of the top, highest first."""
        raise NotImplementedError

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        """An upper bound on the height, and places where it exceeds `level`.

        The bound is within a relative `tol` of the truth unless the height clearly exceeds
        `level`. The highest peaks are believed to be at `near`.
        """
        raise NotImplementedError

    def jets(self, places: Array) -> Jet | None:
        """The jets of all snapshots at once, on a last axis, if that needs no dictionary."""
        return None

    def critical_points(self, kind: Kind) -> Array:
        """For a polynomial of one variable, the roots of the derivative of its height."""
        raise NotImplementedError
