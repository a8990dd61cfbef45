"""What given runs are worth: their value as they are printed, and their proven efficiency."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lasserre.common import Array, prior_mean

from ..approximate.optimum import Optimum
from ..problem.blocks import Blocks
from ..problem.limits import DesignLimits
from ..problem.objective import ESTIMABLE, triangular_factor
from ..problem.problem import DesignProblem
from ..problem.sensitivity import Sensitivity


@dataclass(frozen=True, eq=False)
class Assessment:
    """`points` are in the user's units. `counts` are their numbers of runs, unless they are shares.

    The first `given` points came from the user, and may lie outside the domain. In `blocks`, no
    design reaches more than the share `reachable` of the optimum's bound.
    """

    problem: DesignProblem
    points: Array
    weights: Array
    optimum: Optimum
    limits: DesignLimits
    counts: Array | None = None
    given: int = 0
    blocks: Blocks | None = None
    reachable: float = 1.0

    @cached_property
    def unit_points(self) -> Array:
        return self.problem.space.region.to_unit(self.points)

    def weighted(self, values: Array) -> Array:
        """For functions at the points, rows whose products are their information."""
        values = values if self.blocks is None else self.blocks.decorrelated(values)
        return values * np.sqrt(self.weights)[:, None]

    @cached_property
    def rows(self) -> Array:
        """The information matrix of the orthonormal regressors is rows' rows."""
        return triangular_factor(self.weighted(self.problem.regressors(self.unit_points)))

    @cached_property
    def value(self) -> float:
        return self.problem.objective.value(self.rows)

    @property
    def upper_bound(self) -> float:
        return self.reachable * self.optimum.upper_bound

    @property
    def efficiency(self) -> float:
        ratio = self.value / self.upper_bound
        # Only rounding takes a design in the domain past the bound.
        return min(ratio, 1.0) if ratio < 1 + ESTIMABLE else ratio

    @property
    def estimated_efficiency(self) -> float:
        ratio = self.value / (self.reachable * self.optimum.estimate)
        return ratio if len(self.outside) else min(ratio, 1.0)

    @cached_property
    def outside(self) -> Array:
        """The rows that the domain itself, in the user's units, does not accept."""
        return np.flatnonzero(~self.problem.space.contains(self.points))

    @property
    def information(self) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            natural = self.rows @ self.problem.change.transform.mT
            return prior_mean(natural.mT @ natural, self.problem.prior)

    @cached_property
    def variance(self) -> Sensitivity | None:
        return self.problem.variance(self.rows)

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        tangent = self.problem.objective.stages(free_weights=False)[-1].at(self.rows)
        if tangent is None:
            return None
        own = Sensitivity(self.problem.regressors, tangent.gradient_root)
        if self.given or self.counts is not None:
            return own
        # Where an optimum's criterion has no gradient to speak of, the proof's sensitivity stands.
        peak = self.optimum.peak
        is_rough = own(peak.points).max() > peak.lower * (1 + self.limits.tol / 10)
        return self.optimum.sensitivity if is_rough else own

    def caveats(self) -> list[str]:
        """What a reader must know to use the numbers."""
        problem = self.problem
        optimum = self.optimum
        tol = self.limits.tol
        notes = []
        if len(given := self.outside[self.outside < self.given]):
            effect = "" if problem.given is not None else ", which can pass the optimum"
            notes.append(f"Outside the domain, but counted in the value{effect}: {_rows(given)}.")
        if len(chosen := self.outside[self.outside >= self.given]):
            notes.append(f"These points could not be shown to lie in the domain: {_rows(chosen)}.")
        best = max(optimum.value, self.value / self.reachable * (not len(given)))
        if best < optimum.upper_bound * (1 - tol):
            # Whichever of the proof and the search leaves the larger part of the gap is named.
            is_proof_loose = optimum.upper_bound / optimum.estimate > optimum.estimate / (
                best or 1e-300
            )
            why = optimum.peak.reason if is_proof_loose else ""
            notes.append(
                f"The best value is known only to within {1 - best / optimum.upper_bound:.1e}, so "
                "the true efficiency may be that much higher: "
                f"{why or 'the search for it stopped early'}."
            )
        if dropped := problem.regressors.dropped:
            notes.append(f"Dropped, since they depend on earlier terms on this domain: {dropped}.")
        if problem.criterion.name == "I" and not problem.mean_is_exact:
            notes.append(
                "The mean over this domain is by quasi-Monte Carlo, and the proof holds for that "
                "mean."
            )
        return notes

    def end_notes(self) -> list[str]:
        space = self.problem.space
        ends = (self.points == space.region.lower) | (self.points == space.region.upper)
        if not (len(space.moving) and ends[:, space.moving].all()):
            return []
        return [
            "Only the ends of the ranges are used. That is right for this model, but cannot "
            "reveal curvature that it lacks."
        ]


def _rows(rows: Array) -> str:
    more = f" and {len(rows) - 8} more" if len(rows) > 8 else ""
    return f"rows {', '.join(map(str, rows[:8]))}{more}"
