"""Spikes with their dual polynomial: on a line, a plane or the sphere, and axes on a disc."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, current_axes

from .operators.base import Canvas, Operator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POSITIVE, NEGATIVE = "#b2182b", "#2166ac"
RING: dict[str, Any] = {
    "facecolors": "none",
    "edgecolors": "black",
    "s": 130,
    "linewidths": 0.9,
    "zorder": 4,
}
SLICES = 12  # A volume is drawn as the highest of this many planes.
Projection = Callable[[Array], tuple[Array, Array]]


class Drawable(Protocol):
    """A `DualPolynomial`."""

    @property
    def op(self) -> Operator: ...

    @property
    def is_real(self) -> bool: ...

    def __call__(self, points: ArrayLike) -> Array: ...


class _Picture:
    """Real scalar weights are drawn with their signs, and all others by their sizes."""

    def __init__(self, polynomial: Drawable, weights: Array) -> None:
        self.polynomial = polynomial
        self.op = polynomial.op
        self.canvas: Canvas = self.op.canvas()
        self.is_signed = polynomial.is_real and weights.ndim == 1
        self.label = "P" if self.is_signed else "|P|"

    def heights(self, values: Array) -> Array:
        if values.ndim == 2:
            return np.hypot.reduce(np.abs(values), axis=1)
        return values.real if self.is_signed else np.abs(values)

    def values(self, grid: Array) -> Array:
        """At points on the last axis, with NaN off the domain."""
        points = grid.reshape(-1, grid.shape[-1])
        values = np.where(self.op.contains(points), self.heights(self.polynomial(points)), np.nan)
        return values.reshape(grid.shape[:-1])

    def shade(self, ax: Axes, across: Array, up: Array, values: Array) -> None:
        colours, least = ("RdBu_r", -1) if self.is_signed else ("viridis", 0)
        mesh = ax.pcolormesh(across, up, values, cmap=colours, vmin=least, vmax=1, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, shrink=0.6, label=self.label)


def draw(
    polynomial: Drawable,
    points: Array,
    weights: Array,
    truth: tuple[ArrayLike, ArrayLike] | None,
    ax: Axes | None,
) -> Axes:
    picture = _Picture(polynomial, weights)
    op = picture.op
    shape = picture.canvas.shape
    if truth is not None and (not isinstance(truth, tuple | list) or len(truth) != 2):
        raise TypeError("truth must be a pair (points, weights)")
    known = None if truth is None else op.measure(*truth)
    axes = current_axes(ax, **({"projection": "mollweide"} if shape == "sphere" else {}))
    heights = picture.heights(weights)
    if op.dim == 1:
        return _line(picture, points, heights, known, axes)
    if shape == "axes":
        project = _disc(picture, axes)
        _segments(axes, points, heights)
    elif shape == "sphere":
        project = _globe(picture, axes)
    elif shape == "pixels" or op.dim == 2:
        project = _plane(picture, axes)
    else:
        raise ValueError("plots are drawn on a line, a plane or the unit sphere; use to_frame()")
    sizes = 12 + 50 * np.abs(heights) / np.abs(heights).max(initial=0)
    colours = np.where(heights > 0, POSITIVE, NEGATIVE) if picture.is_signed else "white"
    edges = "white" if picture.is_signed else "black"
    axes.scatter(*project(points), sizes, colours, edgecolors=edges, zorder=3, clip_on=False)
    if known is not None:
        axes.scatter(*project(known[0]), **RING, clip_on=False)
    return axes


def _line(
    picture: _Picture, points: Array, heights: Array, known: tuple[Array, Array] | None, ax: Axes
) -> Axes:
    _, lower, upper, samples = picture.canvas
    grid = np.union1d(np.linspace(lower, upper, np.clip(samples, 1200, 40_000)), points)[:, None]
    ax.plot(grid, picture.values(grid), color="0.45", linewidth=1, label=picture.label)
    for level in (-1, 0, 1) if picture.is_signed else (0, 1):
        ax.axhline(level, color="0.75", linewidth=0.7, linestyle="--" if level else "-", zorder=0)
    # Weights and the polynomial share the axes: the largest weight reaches 1.
    true_heights = np.empty(0) if known is None else picture.heights(known[1])
    scale = np.abs(np.append(heights, true_heights)).max(initial=0) or 1.0
    colours = np.where(heights > 0, POSITIVE, NEGATIVE)
    ax.vlines(points[:, 0], 0, heights / scale, colours.tolist(), linewidth=1.5)
    ax.scatter(points[:, 0], heights / scale, 28, colours, zorder=3, label="estimate")
    if known is not None:
        ax.scatter(known[0][:, 0], true_heights / scale, **RING, label="truth")
    ax.set(xlabel=picture.op.names[0], ylabel=f"P, and weight / {scale:.3g}".removesuffix(" / 1"))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def _plane(picture: _Picture, ax: Axes) -> Projection:
    """Rows of pixels go down, as in an image. A volume is seen along its first axis."""
    shape, lower, upper, samples = picture.canvas
    dim = picture.op.dim
    names = picture.op.names
    sideways, upward = (dim - 1, dim - 2) if shape == "pixels" else (0, 1)
    count = np.clip(samples, 200, 600) if dim == 2 else np.clip(samples, 40, 80)
    ticks = np.linspace(lower, upper, count).T
    across, up = np.meshgrid(ticks[sideways], ticks[upward])
    grid = np.zeros((*across.shape, dim))
    grid[..., sideways] = across
    grid[..., upward] = up
    if dim == 2:
        values = picture.values(grid)
    else:
        depths = np.linspace(lower[0], upper[0], SLICES)
        planes = np.array([picture.values(grid + np.eye(3)[0] * depth) for depth in depths])
        values = np.take_along_axis(planes, abs(planes).argmax(axis=0)[None], 0)[0]
    picture.shade(ax, across, up, values)
    ax.set(xlabel=names[sideways], ylabel=names[upward])
    if shape == "pixels":
        ax.set_aspect("equal")
        ax.yaxis.set_inverted(True)
    else:
        ax.set_box_aspect(1)
    return lambda points: (points[:, sideways], points[:, upward])


def _globe(picture: _Picture, ax: Axes) -> Projection:
    count = np.clip(picture.canvas.samples, 100, 300)
    centres = (np.arange(2 * count) + 0.5) * np.pi / count
    around, up = np.meshgrid(centres - np.pi, centres[:count] - np.pi / 2)
    grid = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=2)
    picture.shade(ax, around, up, picture.values(grid))
    if ax.name != "rectilinear":
        ax.set_xticklabels([])
    ax.grid(alpha=0.3)
    return lambda t: (np.arctan2(t[:, 1], t[:, 0]), np.arcsin(np.clip(t[:, 2], -1, 1)))


def _disc(picture: _Picture, ax: Axes) -> Projection:
    """The upper half of the sphere, seen from above. Every axis pierces it once."""
    tilt, around = np.meshgrid(np.linspace(0, np.pi / 2, 61), np.linspace(0, 2 * np.pi, 181))
    corners = np.stack([np.sin(tilt) * np.cos(around), np.sin(tilt) * np.sin(around)], axis=2)
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    grid = np.dstack([centres, np.sqrt(1 - (centres**2).sum(axis=2))])
    picture.shade(ax, corners[..., 0], corners[..., 1], picture.values(grid))
    ax.set(xlabel="x", ylabel="y", aspect="equal", xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    return lambda t: (t[:, 0] * np.copysign(1, t[:, 2]), t[:, 1] * np.copysign(1, t[:, 2]))


def _segments(ax: Axes, points: Array, heights: Array) -> None:
    """Each axis from -t to t, as thick as its weight. The half below the plane is dashed."""
    widths = 0.8 + 2.2 * np.abs(heights) / np.abs(heights).max(initial=0)
    for (x, y, _), width in zip(points, widths):
        ax.plot([0, x], [0, y], color="black", linewidth=width)
        ax.plot([0, -x], [0, -y], color="black", linewidth=width, linestyle=(0, (2, 1)))
