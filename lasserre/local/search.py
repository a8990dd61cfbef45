"""Guesses turned into local minimisers, and the best of those offered to the gate."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq

from ..algebra.nodes import scattered
from ..algebra.rationals import to_floats
from ..algebra.system import Jet, System
from ..budget import Budget
from ..certificates.bounds import Normalised
from ..certificates.decomposition import TERM_ROUNDING
from ..common import Array
from ..extraction.merging import SAME_POINT, distinct, is_near
from ..sets.scaled import FAR
from ..sets.stiffness import stiffness_at
from ..structure.module import QuadraticModule
from .barrier import barrier_descent
from .incumbents import Incumbents
from .refinement import refined

if TYPE_CHECKING:
    from .tabu import TabuSearch

# Only points this close to the best, beside the objective's height, are worth an exact look.
CONTENDER = 1e-9
# With less stiffness than this, floats cannot place a minimiser, and another may hide beside it.
SOFT = 1e-5
# Points that agree to this many digits are equally firm.
FIRM_DIGITS = 12
# Floats may stop this far from a soft minimiser.
SOFT_RADIUS = 3e-3
# More soft minimisers than this are a curve of them, and no more are kept.
SOFT_POINTS = 12
# No more minimisers than this are listed.
MOST_POINTS = 256
# For a relative tolerance this loose, floats place even a soft minimiser well enough.
ROUGH = fmpq(1, 200)
# So they do for an absolute one that is this share of the objective's height.
ROUGH_GAP = fmpq(1, 10**10)
# A scaling is too coarse for a point if its unit is this many times the point's own.
COARSE = 1e3
# With many variables a poor start crawls, and a relaxation soon gives a better one.
SPARSE_STEPS = 25
# In few variables a descent may take this many steps.
DENSE_STEPS = 100
# The barrier method is dear, and is run from this many starts.
BARRIER_STARTS = 2
# Ends of the barrier method that tie, and are this close, are one point.
BARRIER_RADIUS = 1e-4
# With fewer two-valued variables than this, rounding the relaxation's atoms does as well.
TABU_DIM = 16
# A blind search descends from this many points, in a few variables.
EXPLORATIONS = 48
# A singular point that the gate refuses is tried rounded to each of these numbers of bits.
ROUND_BITS = (10, 6, 3, 1)


class LocalSearch:
    """For one objective on one set, in the coordinates of a module."""

    def __init__(
        self,
        module: QuadraticModule,
        objective: Normalised,
        incumbents: Incumbents,
        set_index: int,
        budget: Budget,
    ) -> None:
        self.module = module
        self.objective = objective
        self.incumbents = incumbents
        self.set_index = set_index
        self.budget = budget
        self.scaled = module.scaled_set
        self.visited = np.zeros((0, module.dim))
        self.has_explored = False
        self._soft_points = 0
        self._is_firm: dict[bytes, bool] = {}

    @cached_property
    def jet(self) -> Callable[[Array], Jet]:
        return self.scaled.objective(self.objective.scaled)

    def affordable(self, count: int) -> int:
        """As many starts as cost about what `count` cost in a few variables."""
        size = self.module.dim + len(self.scaled.is_equality) / 4
        return max(min(count, int(count * (15 / size) ** 2)), 2)

    def explore(self) -> None:
        """Descend from points spread over the box, or without one over several sizes."""
        self.has_explored = True
        if self.incumbents and not self.scaled.is_dense:
            # Among so many variables, a blind start is no match for a relaxation's.
            return
        count = self.affordable(EXPLORATIONS)
        spread = 1.0 if self.module.box else np.resize([1.0, 3.0, 0.3, 10.0], (count, 1))
        self.offer(scattered(self.module.dim, count) * spread)

    def offer_new(self, guesses: Array, radius: float) -> None:
        """Descend only from guesses that are not near where an earlier descent ended."""
        known = self.visited if self.scaled.is_dense else self.visited[:0]
        distances = np.abs(guesses[:, None] - known).max(axis=2).min(axis=1, initial=np.inf)
        self.offer(guesses[distances > radius])

    def offer(self, starts: Array) -> None:
        starts = starts[np.isfinite(starts).all(axis=1)]
        if not len(starts) or not self.budget.has_time_for(0):
            return
        started = self.budget.work
        self._offer_ends(*self._descend_in_doubt(starts))
        self.incumbents.effort += self.budget.work - started

    def _descend_in_doubt(self, starts: Array) -> tuple[Array, Array]:
        """The ends, and the least that their values can be. Far out, floats lose those."""
        ends, values = self._descend(starts)
        if self.module.box is None:
            sizes = self._objective.majorant.values(np.nan_to_num(np.abs(ends)).clip(0, FAR))
            values = values - TERM_ROUNDING * sizes[:, 0]
        return ends, values

    @cached_property
    def _objective(self) -> System:
        return System([self.objective.scaled], self.scaled.dim)

    def _descend(self, starts: Array) -> tuple[Array, Array]:
        """By the method that suits the set. Values are infinite where no point was feasible."""
        scaled = self.scaled
        self.budget.charge(4e-3)
        if self._tabu:
            self.budget.charge(len(starts) * self._tabu.work)
            ends, values = self._tabu(starts, self.module.scaling.floats[1] > 0)
            if np.isfinite(values).any():
                return ends, values
        if scaled.is_dense:
            return scaled.descend(self.jet, starts, DENSE_STEPS, self.budget)
        if not self.is_dear:
            return scaled.descend(self.jet, starts, SPARSE_STEPS, self.budget)
        found = []
        for start in starts:
            found.append(barrier_descent(self._objective, scaled, start, self.budget))
            # These descents are dear, and the first starts are the most promising.
            if len(found) >= BARRIER_STARTS - bool(self.incumbents) and np.isfinite(found[-1][1]):
                break
        return np.array([end for end, _ in found]), np.array([value for _, value in found])

    @cached_property
    def is_dear(self) -> bool:
        """Whether descents need the barrier method: many variables, with more than bounds."""
        constraints = self.scaled.inequalities + self.scaled.equalities
        return not self.scaled.is_dense and any(len(p.variables) > 1 for p in constraints)

    @cached_property
    def is_on_signs(self) -> bool:
        """Whether each variable that moves must be -1 or 1, in these coordinates."""
        module = self.module
        values = module.set.two_values
        ends = zip(module.scaling.centre, module.scaling.scale)
        return module.box is not None and all(
            values.get(j) == (centre - scale, centre + scale)
            for j, (centre, scale) in enumerate(ends)
            if scale
        )

    @cached_property
    def _tabu(self) -> TabuSearch | None:
        if len(self.module.variables) < TABU_DIM or not self.is_on_signs:
            return None
        from .tabu import TabuSearch

        return TabuSearch(self.objective.scaled, self.scaled)

    def _offer_ends(self, ends: Array, values: Array) -> None:
        order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
        ends = ends[order]
        values = values[order]
        self.visited = np.vstack([ends, self.visited])[:MOST_POINTS]
        soft_ends = np.zeros((0, self.module.dim))
        for k in distinct(ends, SAME_POINT):
            if not self._is_contender(values[k]) or (
                self.incumbents and not self.budget.has_time_for(0)
            ):
                break
            is_beside_soft = is_near(soft_ends, ends[k], SOFT_RADIUS).any()
            if not is_beside_soft and not self._place(ends[k], values[k]):
                soft_ends = np.vstack([soft_ends, ends[k]])

    def _is_contender(self, value: float) -> bool:
        if not self.incumbents:
            return True
        best = self.objective.in_scaled_units(self.incumbents.value + self.incumbents.tie)
        return value <= best + CONTENDER * (1 + abs(best))

    def is_beaten(self, starts: Array) -> bool:
        """Whether descents from all these points end clearly above the best value."""
        values = self._descend_in_doubt(starts)[1]
        return all(np.isfinite(value) and not self._is_contender(value) for value in values)

    def is_firm(self, point: Array) -> bool:
        """Whether the second-order conditions hold clearly, so that no minimiser is beside it."""
        key = np.round(point, FIRM_DIGITS).tobytes()
        if key not in self._is_firm:
            self._is_firm[key] = not self.scaled.is_singular(point[None])[0] and (
                stiffness_at(self.scaled, self.jet, point, self.module.variables).least > SOFT
            )
        return self._is_firm[key]

    def _place(self, end: Array, value: float) -> bool:
        """Offer the end of a descent to the incumbents. Returns whether floats could place it."""
        incumbents = self.incumbents
        scaling = self.module.scaling
        exact = scaling.exactly_from_unit(end)
        point = to_floats(exact)
        units = scaling.floats[1]
        is_better = (
            not incumbents or value < self.objective.in_scaled_units(incumbents.value) - CONTENDER
        )
        if incumbents and not is_better:
            radius = incumbents.radius(point) + self.is_dear * BARRIER_RADIUS * units
            is_known = is_near(incumbents.points, point, radius).any()
            if is_known or len(incumbents.members) >= MOST_POINTS:
                return True
        if self.is_dear:
            # Refinement's active-set method would crawl here, and could not be stopped in time.
            incumbents.offer(exact, self.set_index)
            return True
        is_coarse = (units > COARSE * np.maximum(1.0, np.abs(point))).any()
        is_firm = not self.scaled.is_dense or self.is_firm(end)
        if is_firm and not is_coarse and incumbents.offer(exact, self.set_index):
            return True
        gate = incumbents.gate
        is_loose = gate.tol >= ROUGH or gate.atol >= ROUGH_GAP * self.objective.height
        if (
            is_loose
            and not is_coarse
            and incumbents.offer(exact, self.set_index, SOFT_RADIUS * units)
        ):
            return False
        self._soft_points = 1 if is_better else self._soft_points + 1
        if self._soft_points <= SOFT_POINTS:
            inside = self.module.set.box.clip(exact)
            finer = refined(self.objective.user, self.module.set, inside, units, self.budget)
            # A degenerate minimiser is placed only roughly, even then.
            radius = 1e-5 * np.minimum(units, np.maximum(1.0, np.abs(to_floats(finer))))
            if not incumbents.offer(finer, self.set_index, 0.0 if is_coarse else radius):
                # Floats scatter the copies of a singular point, which is often at a round place.
                rounded = (np.rint(end * 2**bits) / 2**bits for bits in ROUND_BITS)
                trials = [exact, *map(scaling.exactly_from_unit, rounded)]
                any(incumbents.offer(trial, self.set_index) for trial in trials)
        return is_firm
