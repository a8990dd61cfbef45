"""Pictures of a fitted model."""

from typing import Any

import numpy as np

from lasserre.common import Array

from .emissions import Emissions

POINTS = {1: 600, 2: 120}  # Per axis.


def plot_emissions(emissions: Emissions, ax: Any) -> Any:
    """Curves in one dimension, contours in two."""
    dim = len(emissions.grid.shape)
    lines = [_window(emissions, axis, POINTS[dim]) for axis in range(dim)]
    mesh = np.stack(np.meshgrid(*lines), axis=-1)
    densities = emissions.density(mesh.reshape(-1, dim))
    for state, density in enumerate(densities.T):
        style = {"color": f"C{state}", "label": f"state {state}"}
        if dim == 1:
            ax.plot(lines[0], density, **style)
        else:
            from scipy.ndimage import gaussian_filter

            # Contours of a density that is constant on cells would be staircases.
            surface = gaussian_filter(density.reshape(mesh.shape[:2]), 1.5)
            levels = surface.max() * np.array([0.1, 0.3, 0.55, 0.8])
            ax.contour(*lines, surface, levels=levels, colors=style["color"], linewidths=1)
            ax.plot([], [], **style)
    ax.set(xlabel="y", ylabel="density") if dim == 1 else ax.set(xlabel="y[0]", ylabel="y[1]")
    ax.legend()
    return ax


def _window(emissions: Emissions, axis: int, points: int) -> Array:
    if emissions.grid.bounded:
        return np.linspace(emissions.grid.edges[axis][0], emissions.grid.edges[axis][-1], points)
    central = emissions.quantiles([0.1, 0.9], axis)
    wide = emissions.quantiles([0.002, 0.998], axis)
    reach = np.ptp(central) or np.ptp(wide)
    low = max(wide.min(), central.min() - reach)
    high = min(wide.max(), central.max() + reach)
    return np.linspace(low - (high - low) / 12, high + (high - low) / 12, points)


def plot_states(laws: Array, ax: Any) -> Any:
    """The probabilities of the states over time, stacked."""
    labels = [f"state {state}" for state in range(laws.shape[1])]
    # Longer records are averaged over runs, to about the number of pixels.
    starts = np.arange(0, len(laws), 1 + len(laws) // 2000)
    stops = np.append(starts, len(laws))
    means = np.add.reduceat(laws, starts) / np.diff(stops)[:, None]
    ax.stackplot(stops, np.vstack([means, means[-1]]).T, labels=labels, step="post", linewidth=0)
    ax.set(xlabel="time", ylabel="probability", xlim=(0, len(laws)), ylim=(0, 1))
    ax.legend(loc="upper right")
    return ax
