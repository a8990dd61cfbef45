"""Tables and pictures of points on a domain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import is_complex
from ..common import Array, current_axes, safe_label
from ..sets.domain import Domain

GRID = 201


def points_frame(points: Array, variables: Sequence[sp.Symbol], **columns: Array) -> Any:
    import pandas as pd

    names = [safe_label(str(symbol)) for symbol in variables]
    values = [x if is_complex(symbol) else x.real for symbol, x in zip(variables, points.T)]
    frame = pd.DataFrame(dict(enumerate([*values, *columns.values()])))
    return frame.set_axis([*names, *columns], axis="columns")


def plot_points(
    domain: Domain,
    points: Array,
    ax: Any,
    objective: sp.Expr | None = None,
    weights: Array | None = None,
) -> Any:
    """Over the domain in one or two variables; with more, each point's coordinates as a line."""
    ax = current_axes(ax)
    names = [str(symbol).replace("$", r"\$") for symbol in domain.variables]
    if domain.is_complex:
        for name, column in zip(names, points.T):
            ax.plot(column.real, column.imag, "o", label=name)
        ax.set(xlabel="real part", ylabel="imaginary part")
        ax.set_aspect("equal", adjustable="datalim")
        if domain.dim <= 10:
            ax.legend()
        return ax
    if domain.dim > 2:
        ax.plot(points.T, marker="o" if domain.dim <= 30 else None)
        if domain.dim <= 30:
            ax.set_xticks(range(domain.dim), names)
        ax.set(xlabel="variable", ylabel="coordinate")
        return ax
    axes = [np.linspace(a, b, GRID) for a, b in zip(*_window(domain, points))]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, domain.dim)
    inside = domain.contains(grid) if not _equalities(domain) else np.zeros(len(grid), bool)
    values = _evaluate(sp.S.Zero if objective is None else objective, domain, grid)
    if domain.dim == 1:
        ax.plot(axes[0], values, color="0.8")
        ax.plot(axes[0], np.where(inside, values, np.nan), color="C0", linewidth=2)
        heights = _evaluate(objective or sp.S.Zero, domain, points) if weights is None else weights
        ax.vlines(points[:, 0], heights if weights is None else 0, heights, color="C3")
        ax.plot(points[:, 0], heights, "o", color="C3")
        ax.set(xlabel=names[0], ylabel="objective" if weights is None else "weight")
        return ax
    _shade(ax, domain, axes, grid, np.where(inside, values, np.nan), objective is not None)
    sizes = 50 if weights is None else 30 + 150 * np.abs(weights) / np.abs(weights).max(initial=0)
    colours = "C3" if weights is None else np.where(weights > 0, "C3", "C0")
    ax.scatter(*points.T, s=sizes, c=colours, edgecolors="white", zorder=3)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


def _shade(
    ax: Any, domain: Domain, axes: list[Array], grid: Array, values: Array, graded: bool
) -> None:
    known = values[np.isfinite(values)]
    # Levels at quantiles show the valleys of a polynomial whose range is dominated by its corners.
    levels = np.unique(np.quantile(known, np.linspace(0, 1, 13))) if len(known) else known
    if graded and len(levels) > 2:
        from matplotlib.colors import BoundaryNorm

        norm = BoundaryNorm(levels, 256)
        filled = ax.contourf(*axes, values.reshape(GRID, GRID), levels, norm=norm)
        ax.figure.colorbar(filled, ax=ax, format="%.3g", label="objective")
    elif len(known):
        ax.contourf(*axes, np.isfinite(values).reshape(GRID, GRID), [0.5, 2], colors="0.88")
    for h in _equalities(domain):
        ax.contour(*axes, _evaluate(h, domain, grid).reshape(GRID, GRID), [0], colors="0.4")


def _equalities(domain: Domain) -> list[sp.Expr]:
    found = [h for clause in domain.clauses for h in clause.polynomial.equalities]
    relations = [relation for clause in domain.clauses for relation in clause.relations]
    return found + [one.left - one.right for one in relations if one.kind == "="]


def _window(domain: Domain, points: Array) -> tuple[Array, Array]:
    """The domain's box; an open side ends some way past the points."""
    lowers = []
    uppers = []
    for k in range(len(domain.lift.pieces)):
        lower, upper, centre, scale = domain.lift.extent(k)
        seen = points if len(points) else centre[None]
        reach = np.maximum(np.ptp(seen, axis=0) / 2, scale)
        lowers.append(np.where(np.isfinite(lower), lower, seen.min(axis=0) - reach))
        uppers.append(np.where(np.isfinite(upper), upper, seen.max(axis=0) + reach))
    lower = np.min(lowers, axis=0)
    upper = np.max(uppers, axis=0)
    margin = 0.04 * np.where(upper > lower, upper - lower, 1)
    return lower - margin, upper + margin


def _evaluate(expression: sp.Expr, domain: Domain, points: Array) -> Array:
    plain = {variable: sp.Dummy(real=True) for variable in domain.variables}
    function = sp.lambdify(list(plain.values()), expression.doit().xreplace(plain), "numpy")
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.real(function(*points.T)), len(points)).astype(float)
