"""The maximum of a field's quadratic model on a rectangle."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array

from .base import Kind


def model_maxima(jets: Array, kind: Kind, halves: Array) -> tuple[Array, Array]:
    """Steps to the maxima of Re P, for the positive kind, or of the squared height; and those.

    `jets[m, a, b]` has a derivatives of P along the first axis and b along the second.
    """
    jets = jets if kind == "complex" else jets.real
    value, slope = jets[:, 0, 0], jets[:, [1, 0], [0, 1]]
    bend = jets[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]
    if kind != "positive":
        bend = value.conj()[:, None, None] * bend + slope.conj()[..., None] * slope[:, None]
        value, slope, bend = (
            abs(value) ** 2,
            2 * (value.conj()[:, None] * slope).real,
            2 * bend.real,
        )
    steps, gains = _box_maxima(slope, bend, halves)
    return steps, value + gains


def _box_maxima(slope: Array, bend: Array, halves: Array) -> tuple[Array, Array]:
    """Where each g . x + x' H x / 2 is highest on its rectangle, and how high."""
    (a, b), (_, c) = bend.transpose(1, 2, 0)
    determinant = a * c - b * b
    inside = np.column_stack([b * slope[:, 1] - c * slope[:, 0], b * slope[:, 0] - a * slope[:, 1]])
    trials = [inside / np.where(determinant > 0, determinant, np.inf)[:, None]]
    for sign in (-1, 1):
        trials += [sign * halves, sign * halves * [1, -1]]
        for axis, along in ((0, c), (1, a)):
            edge = sign * halves
            edge[:, 1 - axis] = (slope[:, 1 - axis] + b * edge[:, axis]) / np.where(
                along < 0, -along, np.inf
            )
            trials.append(edge)
    x, y = np.clip(trials, -halves, halves).transpose(2, 0, 1)
    gains = x * (slope[:, 0] + a * x / 2 + b * y) + y * (slope[:, 1] + c * y / 2)
    best = gains.argmax(axis=0), np.arange(len(halves))
    return np.column_stack([x[best], y[best]]), gains[best]
