"""Spikes with their dual polynomial, on the line, the plane and the sphere."""

from __future__ import annotations

from typing import Any

import numpy as np

from lasserre.common import Array, current_axes

from .operators.fourier import Fourier
from .operators.markov import MarkovSystem
from .operators.moments import Moments
from .operators.sphere import SphericalHarmonics
from .results import DualPolynomial

POSITIVE, NEGATIVE = "#b2182b", "#2166ac"
RING = {"facecolors": "none", "edgecolors": "black", "s": 130, "linewidths": 0.9, "zorder": 4}


def draw(polynomial: DualPolynomial, points: Array, weights: Array, truth: Any, ax: Any) -> Any:
    op = polynomial.op
    if truth is not None:
        if not isinstance(truth, tuple | list) or len(truth) != 2:
            raise TypeError("truth must be a pair (points, weights)")
        truth = op.measure(*truth)
    if op.dim == 1:
        return _line(polynomial, points, weights, truth, current_axes(ax))
    flatten: Any
    if op.dim == 2:
        ax, flatten = _plane(polynomial, current_axes(ax)), np.transpose
    elif _is_sphere(op):
        ax, flatten = (
            _globe(polynomial, current_axes(ax, projection="mollweide")),
            _longitude_latitude,
        )
    else:
        raise ValueError("plots are drawn on a line, a plane or the unit sphere; use to_frame()")
    sizes = 12 + 50 * np.abs(weights) / np.abs(weights).max(initial=0)
    colours = np.where(weights.real > 0, POSITIVE, NEGATIVE) if polynomial.is_real else "white"
    edges = "white" if polynomial.is_real else "black"
    ax.scatter(*flatten(points), sizes, colours, edgecolors=edges, zorder=3, clip_on=False)
    if truth is not None:
        ax.scatter(*flatten(truth[0]), **RING, clip_on=False)
    return ax


def _box(op: Any) -> tuple[Array, Array]:
    if isinstance(op, Moments):
        return op.region.lower, op.region.upper
    lower, upper = op.interval if isinstance(op, MarkovSystem) else (0.0, 1.0)
    return np.full(op.dim, lower), np.full(op.dim, upper)


def _values(polynomial: DualPolynomial, grid: Array) -> Array:
    """The polynomial, or its modulus if it is complex, with NaN off the domain."""
    values, op = polynomial(grid), polynomial.op
    values = values if polynomial.is_real else np.abs(values)
    return np.where(op.domain.contains(grid), values, np.nan) if isinstance(op, Moments) else values


def _line(polynomial: DualPolynomial, points: Array, weights: Array, truth: Any, ax: Any) -> Any:
    op, real = polynomial.op, polynomial.is_real
    count = min(max(1200, 8 * op.size), 40_000)
    grid = np.union1d(np.linspace(*_box(op), count), points)[:, None]
    ax.plot(
        grid, _values(polynomial, grid), color="0.45", linewidth=1, label="P" if real else "|P|"
    )
    for level in (-1, 0, 1) if real else (0, 1):
        ax.axhline(level, color="0.75", linewidth=0.7, linestyle="--" if level else "-", zorder=0)
    # Weights and the polynomial share the axes: the largest weight reaches 1.
    scale = np.abs(np.append(weights, [] if truth is None else truth[1])).max(initial=0) or 1.0
    heights = (weights.real if real else np.abs(weights)) / scale
    colours = np.where(heights > 0, POSITIVE, NEGATIVE)
    ax.vlines(points[:, 0], 0, heights, colours.tolist(), linewidth=1.5)
    ax.scatter(points[:, 0], heights, 28, colours, zorder=3, label="estimate")
    if truth is not None:
        ax.scatter(
            truth[0][:, 0],
            (truth[1].real if real else abs(truth[1])) / scale,
            **RING,
            label="truth",
        )
    ax.set(xlabel=op.names[0], ylabel=f"P, and weight / {scale:.3g}".removesuffix(" / 1"))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def _shade(polynomial: DualPolynomial, ax: Any, across: Array, up: Array, values: Array) -> None:
    real = polynomial.is_real
    limits = {"cmap": "RdBu_r", "vmin": -1} if real else {"cmap": "viridis", "vmin": 0}
    mesh = ax.pcolormesh(
        across, up, values.reshape(across.shape), vmax=1, rasterized=True, **limits
    )
    ax.figure.colorbar(mesh, ax=ax, shrink=0.6, label="P" if real else "|P|")


def _plane(polynomial: DualPolynomial, ax: Any) -> Any:
    op = polynomial.op
    count = min(max(200, 6 * op.fc), 600) if isinstance(op, Fourier) else 200
    across, up = np.meshgrid(*np.linspace(*_box(op), count).T)
    _shade(
        polynomial,
        ax,
        across,
        up,
        _values(polynomial, np.column_stack([across.ravel(), up.ravel()])),
    )
    ax.set(xlabel=op.names[0], ylabel=op.names[1], box_aspect=1)
    return ax


def _is_sphere(op: Any) -> bool:
    if isinstance(op, Moments) and op.dim == 3:
        return np.allclose(np.linalg.norm(op.to_user(op.space.sample), axis=1), 1)
    return isinstance(op, SphericalHarmonics)


def _longitude_latitude(points: Array) -> tuple[Array, Array]:
    return np.arctan2(points[:, 1], points[:, 0]), np.arcsin(np.clip(points[:, 2], -1, 1))


def _globe(polynomial: DualPolynomial, ax: Any) -> Any:
    op = polynomial.op
    count = min(max(100, 3 * op.L), 300) if isinstance(op, SphericalHarmonics) else 100
    centres = (np.arange(2 * count) + 0.5) * np.pi / count
    around, up = np.meshgrid(centres - np.pi, centres[:count] - np.pi / 2)
    grid = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=2)
    _shade(polynomial, ax, around, up, _values(polynomial, grid.reshape(-1, 3)))
    if ax.name != "rectilinear":
        ax.set_xticklabels([])
    ax.grid(alpha=0.3)
    return ax
