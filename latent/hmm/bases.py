"""Histogram, trigonometric, spline and wavelet bases of the unit interval, and their products."""

from functools import reduce

import numpy as np
from scipy.interpolate import BSpline

from lasserre.common import Array

from .wavelets import wavelet_basis

BASES = ("spline", "trigonometric", "histogram", "wavelet")


def on_cells(basis: str, size: int, edges: Array) -> Array:
    """The `size` functions on the cells between `edges`: `(cells, size)`."""
    if basis == "histogram":
        below = (edges[:, None] - np.arange(size) / size).clip(0, 1 / size)
        overlaps = np.diff(below, axis=0)
        return overlaps / overlaps.sum(axis=1, keepdims=True)
    centres = (edges[:-1] + edges[1:]) / 2
    if basis == "trigonometric":
        return np.cos(np.pi * np.outer(centres, np.arange(size)))
    if basis == "wavelet":
        return wavelet_basis(size, centres)
    degree = min(3, size - 1)
    knots = (np.arange(size + degree + 1) - degree).clip(0, size - degree) / (size - degree)
    return BSpline.construct_fast(knots, np.eye(size), degree)(centres)


def on_grid(basis: str, size: int, positions: tuple[Array, ...]) -> Array:
    """The `size**d` products on the flattened cells of a grid."""
    return reduce(np.kron, [on_cells(basis, size, edges) for edges in positions])


def roughness(basis: str, size: int, dim: int) -> Array:
    """The matrix of a discrete integral of the squared second derivatives, over the unit cube."""
    points = size if basis == "histogram" else 3 * size
    values = on_cells(basis, size, np.linspace(0, 1, points + 1))
    derivatives = [np.diff(values, order, axis=0) * points**order for order in range(3)]
    flat, slope, bend = (d.T @ d / points for d in derivatives)
    if dim == 1:
        return bend
    return np.kron(bend, flat) + 2 * np.kron(slope, slope) + np.kron(flat, bend)
