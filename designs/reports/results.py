"""Designs and audits, as the user gets them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from lasserre.common import Array, Seed, Summary, one_thread, spawn_seeds

from . import tables

if TYPE_CHECKING:
    import pandas as pd

    from ..approximate.sliding import Optimum
    from ..problem.fit import Sensitivity
    from ..problem.problem import DesignProblem
    from ..problem.proof import ProofLimits


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Design(Summary):
    """What every result holds.

    Attributes
    ----------
    points, weights
        `(k, d)` in natural units, and `(k,)` with sum 1. A category is its label's position.
    value
        Kiefer's phi_q of `information`; 1 / (c' M^- c) for c; 1 / mean variance for I; phi_0 for G.
    upper_bound
        No design on the domain has a larger value. This is proved.
    efficiency
        `value / upper_bound`. For G, the number of terms over the proven maximum variance.
    estimated_efficiency
        The same, with the highest peak that a search found in the place of the proof. Not proved.
    status
        "optimal" if the efficiency is at least 1 - `tol`, and "bound" otherwise.
    information
        The weighted mean of f f' over the points, for the `terms` f.
    terms, dropped
        The model, and those of its terms that depend on earlier ones on the domain.
    units, coding
        "natural" or "coded". `coding` maps a factor x to (a, b): the terms are in (x - a) / b.

    Examples
    --------
    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> designs.optimal([1, x], ls.box({x: (0, 2)})).information.round(6)
    array([[1., 1.],
           [1., 2.]])
    """

    points: Array
    weights: Array
    variables: tuple[sp.Symbol, ...]
    criterion: str
    value: float
    upper_bound: float
    efficiency: float
    estimated_efficiency: float
    status: str
    information: Array
    terms: list[sp.Expr]
    dropped: list[sp.Expr]
    units: str
    coding: dict[sp.Symbol, tuple[float, float]]
    message: str
    _problem: DesignProblem = field(repr=False)
    _optimum: Optimum = field(repr=False)
    _limits: ProofLimits = field(repr=False)
    _sensitivity: Sensitivity | None = field(repr=False)
    _variance: Sensitivity | None = field(repr=False)

    @one_thread()
    def sensitivity(self, points: Any) -> Array:
        """f' M^(q-1) f / trace(M^q), or its like for I, E and c. An optimum keeps it at most 1."""
        return self._evaluated(self._sensitivity, points)

    @one_thread()
    def variance(self, points: Any) -> Array:
        """f' M^-1 f: the variance of a prediction, in units of the noise's over the runs."""
        return self._evaluated(self._variance, points)

    def _evaluated(self, function: Sensitivity | None, points: Any) -> Array:
        space = self._problem.space
        unit = space.region.to_unit(tables.read_points(points, space, "points"))
        return np.full(len(unit), np.inf) if function is None else function(unit)

    def _frame(self) -> pd.DataFrame:
        return tables.to_frame(self.points, self._problem.space)

    def plot(self, ax: Any = None, *, factors: Any = None) -> Any:
        """The design on its domain, over its sensitivity. A mixture of three gets a triangle.

        With more dimensions, the picture shows two `factors` (by default the first continuous
        ones) and the highest sensitivity found over the others. Returns the axes.
        """
        from .plots import plot_design

        return plot_design(self, ax, factors)

    def plot_fds(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Fraction of design space: the share of the domain below each variance."""
        from .plots import plot_fds

        return plot_fds(self, ax, label)

    def _summary(self) -> dict[str, Any]:
        scales = self._problem.criterion.needs_basis or self.units == "coded"
        rows = {
            "criterion": self.criterion + (f", in {self.units} units" if scales else ""),
            "value": self.value,
            "efficiency": f"at least {np.floor(self.efficiency * 1e7) / 1e7:.7f}",
        }
        if self.estimated_efficiency > self.efficiency + self._limits.tol:
            rows["estimated"] = f"{self.estimated_efficiency:.7f}, not proved"
        rows |= {"factors": ", ".join(map(str, self.variables))} | self._details()
        return rows | ({"message": self.message} if self.message else {})

    def _details(self) -> dict[str, Any]:
        return {"points": self.points}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ApproximateDesign(Design):
    """The result of `optimal`. `method` is the route that found it.

    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> designs.optimal([1, x], ls.box({x: (0, 2)})).to_frame()
         x  weight
    0  0.0     0.5
    1  2.0     0.5
    """

    method: str

    def to_frame(self) -> pd.DataFrame:
        """One row for each point, with its weight."""
        frame = self._frame()
        frame.insert(frame.shape[1], "weight", self.weights, allow_duplicates=True)
        return frame

    def _details(self) -> dict[str, Any]:
        return {"points": self.points, "weights": self.weights}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExactDesign(Design):
    """The result of `exact`, with one row of `points` for each run. The first `made` were given.

    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> design = designs.exact([1, x, x**2, x**3], ls.box({x: (0, 10)}), runs=4)
    >>> design.rounded(0.5).points.ravel()
    array([ 0.,  3.,  7., 10.])
    """

    made: int

    @one_thread()
    def rounded(self, resolution: Any) -> ExactDesign:
        """The design with each new run at the nearest feasible multiple of `resolution`.

        `resolution` is one step for all continuous factors, or maps factors to their steps.
        """
        from .verdicts import rounded_design

        return rounded_design(self, resolution)

    def to_frame(self, *, resolution: Any = None, seed: Seed = 0) -> pd.DataFrame:
        """The run sheet: the new runs in a random order, after any that were made already."""
        rng = np.random.default_rng(spawn_seeds(seed, 1)[0])
        order = np.arange(len(self.points))
        rng.shuffle(order[self.made :])
        frame = (self if resolution is None else self.rounded(resolution))._frame().iloc[order]
        return frame.set_axis(range(1, len(order) + 1)).rename_axis("run")

    @one_thread()
    def audit(self) -> Audit:
        """The audit of this design, without solving for the optimum again."""
        from .auditing import audited

        limits = self._limits.restarted()
        return audited(self._problem, self.points, self.weights, self._optimum, limits)

    def _details(self) -> dict[str, Any]:
        distinct = len(np.unique(self.points, axis=0))
        return {"runs": f"{len(self.points)}, at {distinct} points", "points": self.points}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit(Design):
    """The result of `audit`. Variances are f' M^-1 f, and infinite if M is singular.

    Attributes
    ----------
    max_variance, max_variance_point, max_variance_bound
        The largest variance found on the domain, where, and a proven bound on it.
    mean_variance
        Its mean over the domain.
    outside
        The numbers of the rows of `points` that are not in the domain.
    inestimable
        The terms whose coefficients the design cannot determine.

    Examples
    --------
    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> designs.audit([-1, 1, 1], [1, x, x**2], ls.box({x: (-1, 1)})).inestimable
    [1, x**2]
    """

    max_variance: float
    max_variance_point: Array
    max_variance_bound: float
    mean_variance: float
    outside: Array
    inestimable: list[sp.Expr]

    def to_frame(self) -> pd.DataFrame:
        """One row for each run, with its weight, its variance and whether it is in the domain."""
        frame, inside = self._frame(), ~np.isin(np.arange(len(self.points)), self.outside)
        extra = {"weight": self.weights, "variance": self.variance(self.points), "inside": inside}
        for name, values in extra.items():
            frame.insert(frame.shape[1], name, values, allow_duplicates=True)
        return frame

    def _details(self) -> dict[str, Any]:
        where = f" at {self.max_variance_point.round(6).tolist()}" * (self._variance is not None)
        return {
            "runs": len(self.points),
            "max variance": f"{self.max_variance:.7g}{where}",
            "mean variance": f"{self.mean_variance:.7g}",
        }
