"""The design over its sensitivity, the fraction of design space, and the map of correlations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lasserre.common import Array, current_axes, one_thread

from ..spaces.coding import mixtures
from ..spaces.slices import rational
from ..spaces.space import DesignSpace, holds
from .assessment import Assessment

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable

PIXELS = 321
MOST_NAMES = 60
COUNTS = {
    "textcoords": "offset points",
    "bbox": {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.8},
}
CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, 0.75**0.5]])
DOTS = {"color": "crimson", "edgecolors": "white", "linewidths": 0.8, "zorder": 3, "clip_on": False}


@one_thread()
def plot_design(design: Assessment, efficiency: float, ax: Axes | None, factors: Any) -> Axes:
    space = design.problem.space
    columns = _columns(space, factors)
    points, repeats = np.unique(design.points, axis=0, return_inverse=True)
    weights = np.bincount(repeats.ravel(), design.weights)
    ax = current_axes(ax)
    mixture = [total for own, total in mixtures(space) if len(own) == 3 == space.dim]
    if mixture and factors is None:
        places = _ternary(design, ax, points, float(rational(mixture[0])))
    elif len(columns) == 1:
        places = _line(design, ax, points, columns[0])
    else:
        places = _plane(design, ax, points, columns)
    places, owners = np.unique(places, axis=0, return_inverse=True)
    shares = np.bincount(owners.ravel(), weights)
    ax.scatter(*places.T, s=12 + 110 * shares / shares.max(), **DOTS)
    if design.counts is not None:
        # Different runs may fall on one place of a projection. They are not replicates.
        is_alone = np.bincount(owners.ravel()) == 1
        counts = np.rint(shares * design.counts.sum()).astype(int)
        for place, count in zip(places[is_alone], counts[is_alone]):
            if count > 1:
                ax.annotate(f"\N{MULTIPLICATION SIGN}{count}", place, (6, 6), **COUNTS)
    proven = np.floor(efficiency * 1e6) / 1e6
    ax.set_title(f"{design.problem.criterion.name}: efficiency at least {proven:g}", pad=18)
    return ax


def _columns(space: DesignSpace, factors: Any) -> list[int]:
    if factors is None:
        return [*space.moving.tolist(), *space.discrete][:2]
    names = list(map(str, space.variables))
    chosen = list(map(str, factors if isinstance(factors, list | tuple) else [factors]))
    if not 1 <= len(set(chosen)) == len(chosen) <= 2 or not set(chosen) <= set(names):
        raise ValueError(f"factors must be one or two of {names}, not {chosen}")
    return list(map(names.index, chosen))


def _name(label: object) -> str:
    return str(label).replace("$", r"\$")


def _label(axis: Axis, space: DesignSpace, j: int) -> None:
    axis.set_label_text(_name(space.variables[j]))
    if (item := space.discrete.get(j)) and item.labels:
        axis.set_ticks(item.values, list(map(_name, item.labels)))


def _heights(design: Assessment, unit: Array, inside: Array) -> Array:
    """The sensitivity at unit points; NaN outside the domain, or if the design is singular."""
    heights = np.full(len(unit), np.nan)
    if design.sensitivity is not None:
        heights[inside] = design.sensitivity(unit[inside])
    return heights


def _profile(design: Assessment, columns: list[int], count: int) -> tuple[list[Array], Array]:
    """A grid over some columns, in the user's units, and the highest sensitivity found above it."""
    problem = design.problem
    space = design.problem.space
    ticks = [space.levels.get(j, np.linspace(-1, 1, count)) for j in columns]
    cells = np.column_stack([own.ravel() for own in np.meshgrid(*ticks, indexing="ij")])
    sample = np.vstack([design.optimum.atoms.points, problem.search_space.sample])
    others = np.unique(np.delete(sample, columns, axis=1).round(9), axis=0, return_index=True)[1]
    highest = np.full(len(cells), np.nan)
    for source in sample[np.sort(others)[:80]]:
        unit = np.tile(source, (len(cells), 1))
        unit[:, columns] = cells
        _onto_mixtures(space, unit, columns)
        highest = np.fmax(highest, _heights(design, unit, space.inside(unit)))
    axes = [space.centre[j] + space.scale[j] * own for j, own in zip(columns, ticks)]
    return axes, highest.reshape(list(map(len, ticks)))


def _onto_mixtures(space: DesignSpace, unit: Array, columns: list[int]) -> None:
    """Let the components that are not shown share what the shown ones leave, as they did."""
    for own, total in mixtures(space):
        if rest := [j for j in own if j not in columns]:
            user = space.centre + space.scale * unit
            lower = space.region.lower[rest]
            shares = user[:, rest] - lower + 1e-9 * space.scale[rest]
            shares /= shares.sum(axis=1, keepdims=True)
            missing = float(rational(total)) - user[:, own].sum(axis=1, keepdims=True)
            unit[:, rest] += missing * shares / space.scale[rest]


def _line(design: Assessment, ax: Axes, points: Array, j: int) -> Array:
    space = design.problem.space
    (axis,), heights = _profile(design, [j], 4 * PIXELS)
    ax.plot(axis, heights, "_" if j in space.discrete else "-", markersize=24)
    ax.axhline(1, color="gray", linestyle=":", linewidth=1)
    _label(ax.xaxis, space, j)
    ax.set_ylabel("sensitivity")
    at_runs = _heights(design, space.region.to_unit(points), np.ones(len(points), dtype=bool))
    return np.column_stack([points[:, j], np.nan_to_num(at_runs, nan=1.0)])


def _candidates(design: Assessment, ax: Axes, points: Array, columns: list[int]) -> Array:
    """A table has no area to fill, so its rows are drawn, the most sensitive on top."""
    space = design.problem.space
    rows = design.problem.search_space.sample
    colours = _heights(design, rows, np.ones(len(rows), dtype=bool))
    order = np.argsort(colours)
    across, up = space.to_user(rows[order])[:, columns].T
    shown = ax.scatter(across, up, c=colours[order], s=10, plotnonfinite=True)
    if design.sensitivity is not None:
        ax.figure.colorbar(shown, ax=ax, label="sensitivity", shrink=0.85, pad=0.07, format="%.2f")
    _label(ax.xaxis, space, columns[0])
    _label(ax.yaxis, space, columns[1])
    return points[:, columns]


def _plane(design: Assessment, ax: Axes, points: Array, columns: list[int]) -> Array:
    space = design.problem.space
    if space.candidates is not None:
        return _candidates(design, ax, points, columns)
    (first, second), heights = _profile(design, columns, PIXELS if space.dim == 2 else PIXELS // 3)
    shown: ScalarMappable | None
    if np.isfinite(heights).mean() < 0.02 and not set(columns) & set(space.discrete):
        # A curve has no area to fill, so its sample shows it.
        sample = design.problem.search_space.sample
        colours = _heights(design, sample, np.ones(len(sample), dtype=bool))
        across, up = space.to_user(sample)[:, columns].T
        shown = ax.scatter(across, up, c=colours, s=6, plotnonfinite=True)
    elif set(columns) & set(space.discrete):
        shown = ax.pcolormesh(first, second, heights.T, shading="nearest", rasterized=True)
    else:
        shown = _filled(ax, first, second, heights.T)
    if shown and design.sensitivity is not None:
        ax.figure.colorbar(shown, ax=ax, label="sensitivity", shrink=0.85, pad=0.07, format="%.2f")
    _label(ax.xaxis, space, columns[0])
    _label(ax.yaxis, space, columns[1])
    ax.use_sticky_edges = False
    ax.margins(0.04)
    return points[:, columns]


def _filled(ax: Axes, across: Array, up: Array, heights: Array) -> ScalarMappable | None:
    if not np.isfinite(heights).any():
        return None
    low = np.nanmin(heights)
    high = max(np.nanmax(heights), 1.0)
    steps = np.linspace(min(low, 0.9 * high), high * (1 + 1e-6), 25)
    return ax.contourf(across, up, heights, steps)


def _ternary(design: Assessment, ax: Axes, points: Array, total: float) -> Array:
    """The triangle of the pseudo-components, so that narrow bounds still fill the picture."""
    space = design.problem.space
    lower = np.minimum(space.region.lower, points.min(axis=0))
    room = total - lower.sum() or 1.0
    a, b = np.meshgrid(*[np.linspace(0, 1, PIXELS)] * 2, indexing="ij")
    shares = np.column_stack([a.ravel(), b.ravel(), 1 - a.ravel() - b.ravel()])
    unit = space.region.to_unit(lower + room * shares)
    inside = np.any([holds(scaled, unit, 1e-9) for scaled in space.region.pieces], axis=0)
    heights = _heights(design, unit, inside)
    across, up = (shares @ CORNERS).T.reshape(2, *a.shape)
    shown = _filled(ax, across, up, heights.reshape(a.shape))
    if shown:
        ax.figure.colorbar(shown, ax=ax, label="sensitivity", shrink=0.85, pad=0.07, format="%.2f")
    ax.fill(*CORNERS.T, fill=False, edgecolor="gray", linewidth=1)
    for symbol, corner, low, rise in zip(space.variables, CORNERS, lower, (-16, -16, 8)):
        text = f"{_name(symbol)} = {low + room:.4g}"
        ax.annotate(text, corner, (0, rise), textcoords="offset points", ha="center")
    ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.08, 0.92))
    ax.set_axis_off()
    return (points - lower) / room @ CORNERS


@one_thread()
def plot_fds(design: Assessment, ax: Axes | None, label: str | None) -> Axes:
    if design.variance is None:
        raise ValueError("the design cannot estimate the model, so its variance is infinite")
    points, weights = design.problem.uniform.draw(2**14)
    variances = design.variance(points)
    order = np.argsort(variances)
    ax = current_axes(ax)
    ax.plot(np.cumsum(weights[order]), variances[order], label=label and _name(label))
    ax.set(xlabel="fraction of design space", ylabel="scaled prediction variance", xlim=(0, 1))
    if label:
        ax.legend()
    return ax


def plot_correlations(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = current_axes(ax)
    shown = ax.imshow(np.abs(table.to_numpy()), vmin=0, vmax=1, cmap="Reds")
    ax.figure.colorbar(shown, ax=ax, label="size of the correlation", shrink=0.85)
    # With many terms, only as many names are written as can be read.
    places = np.arange(0, len(table), 1 + len(table) // MOST_NAMES)
    names = [_name(table.index[place]) for place in places]
    size = min(10, 300 / max(len(places), 1))
    ax.set_xticks(places, names, rotation=90, fontsize=size)
    ax.set_yticks(places, names, fontsize=size)
    return ax
