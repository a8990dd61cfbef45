"""Designs and audits, as the user gets them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp

from lasserre.common import Array, Seed, Summary, one_thread, spawn_seeds

from ..approximate.optimum import Optimum
from ..problem.limits import DesignLimits
from ..problem.problem import DesignProblem
from ..problem.sensitivity import Sensitivity
from ..spaces.files import write_file
from ..spaces.printing import printed
from ..spaces.sheets import BLOCK, RUN, WEIGHT, labelled_frame, own_header, read_sheet
from . import plots, statistics
from .annotations import Annotations
from .assessment import Assessment
from .resolution import rounded_runs
from .variances import variance_report

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SHOWN_RUNS = 40


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Design(Summary):
    """What every result holds.

    Attributes
    ----------
    points, weights
        `(k, d)` in natural units, and `(k,)` with sum 1. A category is its label's position.
    value
        Kiefer's phi_q of `information`; 1 / (c' M^- c) for c; 1 / mean variance for I; phi_0 for G.
        Under a prior, the geometric mean of that over the draws.
    upper_bound
        No design for the same problem has a larger value. This is proved.
    efficiency
        `value / upper_bound`. For G, the number of terms over the proven maximum variance.
    estimated_efficiency
        The same, with the highest peak that a search found in the place of the proof. Not proved.
    status
        "optimal" if the efficiency is at least 1 - `tol`, and "bound" otherwise.
    information
        The weighted mean of f f' over the points, for the `terms` f, less what blocks take. Under a
        prior, its mean over the draws.
    terms, dropped
        The model's terms or parameters, and those that depend on earlier ones on the domain.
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
    _assessment: Assessment = field(repr=False)

    @classmethod
    def _assessed(cls, design: Assessment, notes: Sequence[str], **own: Any) -> Self:
        """`own` are the fields of the subclass."""
        problem = design.problem
        is_feasible = not (design.outside >= design.given).any()
        is_optimal = is_feasible and design.efficiency >= 1 - design.limits.tol
        return cls(
            points=design.points,
            weights=design.weights,
            variables=problem.space.variables,
            criterion=problem.criterion.name,
            value=problem.objective.scaled(design.value),
            upper_bound=problem.objective.scaled(design.upper_bound),
            efficiency=design.efficiency,
            estimated_efficiency=design.estimated_efficiency,
            status="optimal" if is_optimal else "bound",
            information=design.information,
            terms=problem.regressors.terms,
            dropped=problem.regressors.dropped,
            units=problem.units,
            coding=problem.coding,
            message=" ".join([*notes, *design.caveats()]),
            _assessment=design,
            **own,
        )

    @one_thread()
    def sensitivity(self, points: Any) -> Array:
        """f' M^(q-1) f / trace(M^q), or its like for I, E and c. An optimum keeps it at most 1."""
        return self._evaluated(self._assessment.sensitivity, points)

    @one_thread()
    def variance(self, points: Any) -> Array:
        """f' M^-1 f: the variance of a prediction, in units of the noise's over the runs."""
        return self._evaluated(self._assessment.variance, points)

    def _evaluated(self, function: Sensitivity | None, points: Any) -> Array:
        space = self._assessment.problem.space
        table = points.runs_frame() if isinstance(points, Design) else points
        sheet = read_sheet(table, space.variables, space.discrete, "points")
        values = np.full(len(sheet.filled), np.nan)
        unit = space.region.to_unit(sheet.points)
        values[sheet.filled] = np.inf if function is None else function(unit)
        return values

    def runs_frame(self) -> pd.DataFrame:
        """The `points` in their own order, with the factors' names and labels."""
        space = self._assessment.problem.space
        frame = labelled_frame(self.points, space.variables, space.discrete)
        if (blocks := self._assessment.blocks) is not None:
            frame.insert(0, own_header(BLOCK, self.variables), blocks.labels.copy())
        return frame

    @one_thread()
    def aliases(self, terms: Any = None) -> pd.DataFrame:
        """How much of each left-out term (columns) goes into the estimate of each term (rows).

        All terms are coded. By default, the columns are the two-factor interactions.
        """
        return statistics.alias_table(self._assessment, terms)

    @one_thread()
    def correlations(self, terms: Any = None) -> pd.DataFrame:
        """The correlations over the runs between the model's coded terms and those of `aliases`."""
        return statistics.correlation_table(self._assessment, terms)

    def plot(self, ax: Axes | None = None, *, factors: Any = None) -> Axes:
        """The design on its domain, over its sensitivity. A mixture of three gets a triangle.

        With more dimensions, the picture shows two `factors` (by default the first continuous
        ones) and the highest sensitivity found over the others. Returns the axes.
        """
        return plots.plot_design(self._assessment, self.efficiency, ax, factors)

    def plot_fds(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Fraction of design space: the share of the domain below each variance."""
        return plots.plot_fds(self._assessment, ax, label)

    def plot_correlations(self, terms: Any = None, ax: Axes | None = None) -> Axes:
        """A colour map of the sizes of `correlations(terms)`."""
        return plots.plot_correlations(self.correlations(terms), ax)

    def _summary(self) -> dict[str, Any]:
        scales = self._assessment.problem.criterion.needs_basis or self.units == "coded"
        rows = {
            "criterion": self.criterion + (f", in {self.units} units" if scales else ""),
            "value": self.value,
            "efficiency": f"at least {np.floor(self.efficiency * 1e7) / 1e7:.7f}",
        }
        if self.estimated_efficiency > self.efficiency + self._assessment.limits.tol:
            rows["estimated"] = f"{self.estimated_efficiency:.7f}, not proved"
        if (blocks := self._assessment.blocks) is not None:
            ratio = blocks.variance_ratio
            kind = "fixed" if ratio is None else f"random, with the variance ratio {ratio:g}"
            rows["blocks"] = f"{len(blocks.sizes)}, {kind}"
        rows |= self._details()
        return rows | ({"message": self.message} if self.message else {})

    def _details(self) -> dict[str, str]:
        return {"points": _shown(self.runs_frame())}


def _shown(frame: pd.DataFrame) -> str:
    return frame.to_string(index=False, max_rows=SHOWN_RUNS, float_format="{:.8g}".format)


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

    @classmethod
    def of(
        cls,
        problem: DesignProblem,
        optimum: Optimum,
        limits: DesignLimits,
        method: str,
        notes: Sequence[str] = (),
    ) -> ApproximateDesign:
        atoms = optimum.atoms[np.lexsort(optimum.atoms.points.round(7).T[::-1])]
        design = Assessment(
            problem, printed(problem.space, atoms.points), atoms.masses, optimum, limits
        )
        notes = [*notes, *design.end_notes()]
        if design.variance is None:
            notes.insert(
                0, "The information matrix is singular: this design cannot estimate every term."
            )
        return cls._assessed(design, notes, method=method)

    def to_frame(self) -> pd.DataFrame:
        """One row for each point, with its weight."""
        return self.runs_frame().assign(**{own_header(WEIGHT, self.variables): self.weights})

    def _details(self) -> dict[str, str]:
        return {"points": _shown(self.to_frame())}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CountedDesign(Design):
    """A design with numbers of runs, and so with standard errors."""

    @property
    def blocks(self) -> Array | None:
        """Each run's block, numbered from 0, if there are blocks."""
        blocks = self._assessment.blocks
        return None if blocks is None else blocks.labels.copy()

    @property
    def variance_ratio(self) -> float | None:
        """That of random blocks."""
        blocks = self._assessment.blocks
        return None if blocks is None else blocks.variance_ratio

    @property
    def hard_to_change(self) -> tuple[sp.Symbol, ...]:
        """The factors that have one setting in each block."""
        blocks = self._assessment.blocks
        return () if blocks is None else tuple(self.variables[j] for j in blocks.hard)

    @one_thread()
    def coefficients(
        self, effect: Any = 2, sigma: float = 1, alpha: float = 0.05, *, units: str = "coded"
    ) -> pd.DataFrame:
        """The "standard error", "vif" and "power" of each term's coefficient.

        Parameters
        ----------
        effect
            The change in the mean between a coded term's -1 and 1, which is twice its coefficient.
            One number, one for each term, or a mapping by term.
        sigma
            The deviation of the noise; with blocks, of that within them.
        alpha
            The level of the two-sided t-test. Without degrees of freedom, the power is NaN.
        units
            "natural" gives the standard errors of the terms as they were typed.
        """
        return statistics.coefficient_table(self._assessment, effect, sigma, alpha, units)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExactDesign(CountedDesign):
    """The result of `exact`, with one row of `points` for each run. The first `made` were given.

    With a table as the domain, `candidates` lists the index in it of each new run.

    >>> import designs, lasserre as ls
    >>> x = sp.Symbol("x")
    >>> design = designs.exact([1, x, x**2, x**3], ls.box({x: (0, 10)}), runs=4)
    >>> design.rounded(0.5).points.ravel()
    array([ 0.,  3.,  7., 10.])
    """

    made: int
    candidates: pd.Index | None
    _annotations: Annotations = field(repr=False)
    _notes: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(
        cls, design: Assessment, notes: Sequence[str] = (), annotations: Annotations | None = None
    ) -> ExactDesign:
        annotations = annotations or Annotations(list(range(1, len(design.points) + 1)))
        every = [*design.end_notes(), *notes]
        new = design.points[design.given :]
        if len(np.unique(new, axis=0)) < len(new):
            every.append("Some runs repeat. That is intended: each must be made afresh.")
        own = {
            "candidates": annotations.candidates,
            "_annotations": annotations,
            "_notes": tuple(notes),
        }
        return cls._assessed(design, every, made=design.given, **own)

    @one_thread()
    def rounded(self, resolution: Any) -> ExactDesign:
        """The design with each new run at the nearest feasible multiple of `resolution`.

        `resolution` is one step for all continuous factors, or maps factors to their steps.
        """
        design = self._assessment
        points = rounded_runs(
            self.points, self.made, design.problem.space, design.blocks, resolution
        )
        design = replace(design, points=points)
        if self._assessment.value and not design.value:
            raise ValueError(
                "at this resolution the runs no longer estimate the model. Use a finer one, or "
                "declare the settings as designs.levels, so that the search keeps to them."
            )
        return ExactDesign.of(design, self._notes, self._annotations)

    def runs_frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = super().runs_frame()
        annotations = self._annotations
        if annotations.block_names is not None:
            header = own_header(BLOCK, self.variables)
            frame[header] = [annotations.block_names[number] for number in frame[header]]
        return (
            frame if annotations.others is None else pd.concat([frame, annotations.others], axis=1)
        )

    def to_frame(self, *, resolution: Any = None, seed: Seed = 0) -> pd.DataFrame:
        """The run sheet: the new runs in a random order, after any that were made already.

        Blocks follow each other, and the order is random within each.
        """
        rng = np.random.default_rng(spawn_seeds(seed, 1)[0])
        order = np.arange(len(self.points))
        new = order[self.made :]
        rng.shuffle(new)
        if (blocks := self.blocks) is not None:
            new[:] = new[np.argsort(blocks[new], kind="stable")]
        frame = (self if resolution is None else self.rounded(resolution)).runs_frame().iloc[order]
        return frame.set_axis(self._annotations.run_numbers).rename_axis(
            own_header(RUN, self.variables)
        )

    def write_sheet(
        self, path: str | PathLike[str], *, resolution: Any = None, seed: Seed = 0
    ) -> None:
        """Write `to_frame()` to an .xlsx or a .csv file, in which every label stays text."""
        write_file(self.to_frame(resolution=resolution, seed=seed), path)

    @one_thread()
    def audit(self) -> Audit:
        """The audit of this design, without solving for the optimum again."""
        design = self._assessment
        return Audit.of(replace(design, limits=design.limits.restarted()))

    def _details(self) -> dict[str, str]:
        distinct = len(np.unique(self.points, axis=0))
        made = f"; the first {self.made} were made already" if self.made else ""
        return {"runs": f"{len(self.points)}, at {distinct} points{made}", **super()._details()}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit(CountedDesign):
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

    @classmethod
    def of(cls, design: Assessment, notes: Sequence[str] = ()) -> Audit:
        report = variance_report(design)
        audit = cls._assessed(
            design,
            [*notes, *report.notes],
            max_variance=report.largest,
            max_variance_point=report.point,
            max_variance_bound=report.bound,
            mean_variance=report.mean,
            outside=design.outside,
            inestimable=report.inestimable,
        )
        if audit.criterion == "G":
            size = design.problem.size
            proved = size / report.bound
            audit = replace(audit, efficiency=proved, estimated_efficiency=size / report.largest)
        # The bound of a follow-up allows for the runs that were made, wherever they lie.
        excused = design.given if design.problem.given is not None else 0
        is_optimal = audit.efficiency >= 1 - design.limits.tol and (design.outside < excused).all()
        return replace(audit, status="optimal" if is_optimal else "bound")

    def to_frame(self) -> pd.DataFrame:
        """One row for each run, with its weight, its variance and whether it is in the domain."""
        inside = ~np.isin(np.arange(len(self.points)), self.outside)
        extra = {WEIGHT: self.weights, "variance": self.variance(self), "inside": inside}
        named = {own_header(name, self.variables): values for name, values in extra.items()}
        return self.runs_frame().assign(**named)

    def _details(self) -> dict[str, str]:
        where = ""
        if self._assessment.variance is not None:
            space = self._assessment.problem.space
            point = labelled_frame(
                self.max_variance_point[None].round(6), space.variables, space.discrete
            )
            where = " at " + ", ".join(
                f"{name} = {column.iloc[0]}" for name, column in point.items()
            )
        return {
            "runs": str(len(self.points)),
            "max variance": f"{self.max_variance:.7g}{where}",
            "mean variance": f"{self.mean_variance:.7g}",
        }
