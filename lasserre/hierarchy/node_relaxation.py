"""One relaxation of one node: its bound made safe, and its atoms offered as points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from flint import fmpq

from ..algebra.nodes import scattered
from ..algebra.rationals import to_float
from ..certificates.bounds import ExactBound, SafeBound, nothing
from ..certificates.decomposition import Decomposition
from ..certificates.duality import Duality
from ..common import Array
from ..extraction.atoms import Reading
from ..extraction.reading import RelaxedMeasure
from ..local.search import LocalSearch
from ..problem.options import Options
from ..problem.problem import Problem, least_order
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.dispatch import ACCURACY
from ..sdp.monitor import Monitor, Thresholds
from ..sdp.native.stopping import ABANDON_FACTOR
from ..sdp.program import NUMERICAL_GAP, TRUSTED, SDPSolution
from ..structure.blocks import Clique
from ..structure.passes import Structure
from ..structure.products import Products
from .loop import Step
from .node import Node

# A coefficient is faint if it is below this share of its polynomial's largest.
FAINT = 1e-4
# Polish may move an atom this far, and it is still taken as the same.
NEAR_ATOM = 0.05
# Once the domain is split, local searches may take this share of the work.
LOCAL_SHARE = 0.15
# Making an identity exact takes about this multiple of the work of solving for it.
EXACT_WORK = 3
# Exact eliminations are given up after this multiple of the relaxation's own work.
EXACT_PATIENCE = 10
# Even a tiny relaxation's eliminations may take this many seconds.
LEAST_PATIENCE = 0.4
# An exact bound is worth its cost only if it closes this share of the gap.
LEAST_PROGRESS = 1e-3
# An unfinished solution has many spurious atoms, so only this many of the heaviest are polished.
EARLY_ATOMS = 48
# Of the points that are glued from the cliques' atoms, this many are polished before the end.
GLUED_GUESSES = 2
# A solver's step that takes fewer seconds than this is cheaper than a step of a descent.
CHEAP_STEP = 2e-3
# With cheap steps, atoms are polished only below this error, where Newton's method is quick.
ROUGH_ATOMS = 1e-4
# Without flatness, descents start from this many points with the moments' mean and covariance.
DRAWS = 24
# Minimisers that are too close for the rank to tell apart show from these distances.
NUDGES = (-2e-2, -1e-3, 1e-3, 2e-2)
# A solver stops this share of the allowed gap below the best value. The rest is left for the
# residual and for rounding.
QUICK_MARGIN = 0.8
# Even a thorough search stops its solver early if the relaxation takes this long.
SLOW_SECONDS = 2.0
# It then stops this share of the allowed gap below the best value, so that ranks can be read.
SLOW_MARGIN = 0.3
# A residual costs a bound many times the solver's error, which must be this far below the gap.
ROOM_OVER_ERROR = 300
# Without a point to compare with, a bound this near the solver's value is good enough.
DEFAULT_ROOM = 1e-8


class NodeRelaxation(Step):
    """`local` holds the node's coordinates, and the objective in them.

    It is also its solver's `Monitor`: `best`, `cutoff` and `atoms` are that one's calls.

    Attributes:
        is_thorough: Look for all minimisers, and for the evidence that there are no others.
        reads_only: Keep every word, so that the moments can be read. No bound is taken.
        was_misled: The solver gave up against a point that its own moments then improved on so
            far that the relaxation may be tight after all.
        measure: After the solve, the relaxed moments, if they are usable.
    """

    def __init__(
        self,
        node: Node,
        local: LocalSearch,
        cliques: Sequence[Clique],
        products: Products,
        options: Options,
        *,
        is_thorough: bool,
        may_abandon: bool = False,
        reads_only: bool = False,
    ) -> None:
        self.node = node
        self.local = local
        self.module = local.module
        self.objective = local.objective
        self.incumbents = local.incumbents
        self.cliques = cliques
        self.products = products
        self.options = options
        self.is_thorough = self.all_atoms = is_thorough
        self.may_abandon = may_abandon and self.module.box is not None
        self.reads_only = reads_only
        self.is_side_question = self.module.box is None or node.depth > 0
        self.takes_cuts = (
            products != "none"
            and self.module.box is not None
            and all(c.degree <= 2 for c in cliques)
        )
        if not is_thorough and self.module.box is not None:
            self.accuracy = float(np.clip(self._room / ROOM_OVER_ERROR, ACCURACY, NUMERICAL_GAP))
        self.structure: Structure | None = None
        self.relaxation: RelaxedProblem | None = None
        self.solution: SDPSolution | None = None
        self.measure: RelaxedMeasure | None = None
        self.bound: SafeBound | None = None
        self.ranks: tuple[int, ...] = ()
        self._tries = 0
        self.was_misled = False

    @property
    def relaxed_view(self) -> LocalSearch:
        """The objective and the constraints whose moments `measure` has, to choose a split."""
        return self.local

    @property
    def _enough(self) -> fmpq:
        """A bound that settles the node. There must be incumbents."""
        assert self.incumbents.enough is not None
        return self.incumbents.enough

    @property
    def _room(self) -> float:
        """The gap that counts as closed, in scaled units."""
        if not self.incumbents:
            return max(DEFAULT_ROOM, self.options.tol / 10)
        return abs(to_float((self.incumbents.value - self._enough) / self.objective.height))

    @property
    def best(self) -> float:
        return self.objective.in_scaled_units(self._enough) if self.incumbents else math.inf

    @property
    def cutoff(self) -> float:
        if not self.incumbents or self.module.box is None:
            return math.inf
        value = self.objective.in_scaled_units(self.incumbents.value)
        if not self.is_thorough:
            return value - QUICK_MARGIN * self._room
        if self._whole.size.seconds > SLOW_SECONDS:
            return value - SLOW_MARGIN * self._room
        # A thorough search must also see the node's ties, so only a higher bound ends it.
        return value + 2 * self._room

    def monitor(self) -> Monitor:
        if not self.node.depth or self.is_thorough:
            return self
        return Thresholds(self.best, self.cutoff, self.may_abandon)

    def relax(self) -> RelaxedProblem:
        scaled = self.objective.scaled
        if self.structure is None:
            self.structure = Structure.of(
                self.module, self.cliques, self.products, self.options.budget, [scaled]
            )
        structure = self.structure.with_cuts(self.node.cuts) if self.takes_cuts else self.structure
        problem = Problem.of_polynomial(scaled, [self.module.set])
        self.relaxation = RelaxedProblem(problem, [structure], prune=not self.reads_only)
        return self.relaxation

    def _best_points(self) -> Array:
        """The incumbents that lie in this node, in scaled coordinates."""
        members = self.incumbents.members
        exact = np.array([member.exact for member in members], dtype=object)
        points = self.module.scaling.to_unit(exact.reshape(-1, self.module.dim))
        lower, upper = self.node.box.floats()
        floats = self.incumbents.points
        radii = self.incumbents.gate.membership(self.node.set_index).radii(floats)
        is_inside: Array = np.all((floats >= lower - radii) & (floats <= upper + radii), axis=1)
        for k in np.flatnonzero(is_inside):
            if members[k].set_index != self.node.set_index:
                is_inside[k] = self.incumbents.gate.membership(self.node.set_index).contains(
                    floats[[k]]
                )[0]
        return points[is_inside]

    def atoms(self, variables: Array, error: float) -> Array | None:
        """Polish the atoms of an unfinished solution, and give the moments of the best points."""
        relaxation = self.relaxation
        if relaxation is None or self.module.box is None or not self.module.variables:
            return None
        (space,) = relaxation.spaces
        measure = RelaxedMeasure(space, relaxation.moments(variables))
        allowance = 2 * LOCAL_SHARE * max(relaxation.size.seconds, 1.0)
        is_spent = self.incumbents and self.local.is_dear and self.incumbents.effort > allowance
        is_early = error > ROUGH_ATOMS and relaxation.size.step_seconds < CHEAP_STEP
        if not self.node.depth and not is_spent and not is_early and 0.5 < measure.mass < 2:
            # A symmetry can put the mean where no descent finds its way to the set.
            is_lost = self._tries and not self.incumbents
            guesses = measure.draws(1) if is_lost else measure.mean[None]
            self._tries += 1
            if space.is_dense and space.cliques[0].order > 1:
                clique = space.cliques[0]
                points, weights = measure.matrix(clique).atoms(clique.order - 1, error / 10)
                heavy = int((weights > math.sqrt(error) * weights.max(initial=0)).sum())
                guesses = measure.placed(
                    clique, points[np.argsort(-weights)[: min(heavy, EARLY_ATOMS)]]
                )
            elif error < TRUSTED and relaxation.sdp.value(variables) < self.best < math.inf:
                # The best point is still too high, so the mean may lie between a clique's atoms.
                guesses = measure.read(1, 10 * error).points[:GLUED_GUESSES]
            self.local.offer_new(guesses, math.sqrt(error))
        best = self._best_points()
        return space.values(best).mean(axis=0)[relaxation.free] if len(best) else None

    def record(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        self.solution = solution
        self.measure = self.bound = None
        self.was_misled = False
        moments = relaxation.moments(solution.variables)
        if not solution.is_ray and 0.5 < moments[0] < 2 and np.abs(moments).max() < 1e30:
            self.measure = RelaxedMeasure(relaxation.spaces[0], moments, relaxation.known)
        if self.module.box is not None:
            self._bound_in_box(relaxation, solution)
        best = self.best
        self._read(solution)
        if self.may_abandon and solution.error > self.accuracy:
            level = float(solution.multipliers[0])
            doubt = 2 * ABANDON_FACTOR * solution.error * max(abs(level), 1)
            self.was_misled = self.best < min(best - self._room, level + doubt) and best < math.inf
        if self.module.box is None and not self.reads_only:
            self._bound_without_box(relaxation, solution)

    def _bound_in_box(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        if not solution.has_finite_duals:
            return
        level = float(solution.multipliers[0])
        found = Decomposition.of(relaxation, solution, relaxation.data.cost, level=level)
        if found.floor > -math.inf:
            self.bound = SafeBound(self.objective, found, solution)
            self.node.record(self.bound)
        if level > 0 and solution.error > TRUSTED:
            ray = Decomposition.of(relaxation, solution, 0 * relaxation.data.cost, level=level)
            if ray.floor > 0:
                self.node.record(SafeBound(nothing(self.module), ray))

    def _bound_without_box(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        objective = self.objective
        budget = self.options.budget
        seconds = relaxation.size.seconds
        found = None
        with budget.part(max(LEAST_PATIENCE, EXACT_PATIENCE * seconds)) as part:
            solver = replace(self.options.solver, budget=part)
            if not solution.is_ray and solution.error < TRUSTED:
                if not self._is_progress(float(solution.multipliers[0])):
                    return
                room = min(self._room / 2, DEFAULT_ROOM)
                found = Duality(relaxation, solver).bound(solution, room)
            elif not len(self._best_points()) and self.module.inequalities + self.module.equalities:
                empty = RelaxedProblem(relaxation.problem.without_objective(), [self._whole])
                objective = nothing(self.module)
                found = Duality(empty, solver).ray(None)
        budget.charge(EXACT_WORK * seconds)
        if found and found.exact:
            self.node.record(
                ExactBound(objective, found.exact.rows[0], found.exact.certificates[0])
            )

    def _is_progress(self, level: float) -> bool:
        """Whether a proof of this scaled level would close a clear share of the node's gap."""
        proved = self.objective.in_scaled_units(self.node.lower_bound)
        if not self.incumbents or proved == -math.inf:
            return True
        return level - proved > LEAST_PROGRESS * (self.best - proved)

    @property
    def _whole(self) -> Structure:
        assert self.structure is not None
        return self.structure

    @property
    def _is_settled(self) -> bool:
        return bool(self.incumbents) and self.node.lower_bound >= self._enough

    def _read(self, solution: SDPSolution) -> None:
        """Offer the atoms, or guesses, to the local search, and keep the evidence of flatness."""
        measure = self.measure
        incumbents = self.incumbents
        is_beaten = incumbents and self.node.lower_bound > incumbents.value + incumbents.tie
        if (
            measure is None
            or is_beaten
            or (self._is_settled and not self.is_thorough and self.node.depth)
        ):
            return
        reading = measure.read(1, min(max(10 * solution.error, 1e-13), 1e-2))
        self.ranks = reading.ranks
        # On the face of known points, gluing the cliques' atoms can still give new ones.
        is_known = solution.on_face and (measure.space.is_dense or len(reading.points) == 1)
        is_wanted = self.is_thorough or not self._is_settled
        is_affordable = incumbents.effort < LOCAL_SHARE * self.options.budget.work
        if not is_known and is_wanted and (is_affordable or not self.node.depth):
            self.local.offer(np.vstack([reading.points, self._guesses(measure, reading)]))
        atoms = self._best_points() if is_known else reading.points
        # Atoms that crowd a curve have a lower rank than their number, and prove nothing.
        if (
            reading.flat
            and len(atoms) == len(reading.points)
            and solution.central
            and solution.error < TRUSTED
            and (self.module.box is not None or self._is_flat_where_it_counts(reading))
        ):
            level = self.objective.in_user_units(
                float(solution.multipliers[0]) + 10 * solution.error
            )
            self.node.is_flat = partial(self._has_only, atoms, level)

    def _is_flat_where_it_counts(self, reading: Reading) -> bool:
        """A far atom first shows in the highest moments, so those of the objective must be flat."""
        order = min(least_order(self.objective.scaled.degree), len(reading.ranks) - 1)
        return reading.ranks[order] <= len(reading.points)

    def _guesses(self, measure: RelaxedMeasure, reading: Reading) -> Array:
        dim = self.module.dim
        if not reading.flat:
            return measure.draws(
                self.local.affordable(DRAWS if self.is_thorough or not self.node.depth else 2)
            )
        if not self.is_thorough or not self.local.scaled.is_dense:
            return np.zeros((0, dim))
        nudges = np.array(NUDGES)[:, None, None] * (1 + scattered(dim, 1) / 2)
        return (reading.points + nudges).reshape(-1, dim)

    @property
    def _has_no_far_features(self) -> bool:
        """Without a box, an atom many units away gets so little weight that no rank shows it.

        A polynomial has features that far out if some variable's highest power is faint in it.
        """
        scaled = self.local.scaled
        for p in (self.objective.scaled, *scaled.inequalities, *scaled.equalities):
            highest: dict[int, tuple[int, float]] = {}
            for word, value in zip(p.terms, p.floats):
                for j, power in word:
                    highest[j] = max(highest.get(j, (0, 0.0)), (power, abs(value)))
            if p.degree > 1 and any(size < FAINT for _, size in highest.values()):
                return False
        return True

    def _has_only(self, atoms: Array, level: fmpq) -> bool:
        """Whether the best points here are the atoms of a tight relaxation, each firmly alone."""
        points = self._best_points()
        if level < self.incumbents.value - self.incumbents.allowed_gap or not len(points):
            return False
        if self.module.box is None and not self._has_no_far_features:
            return False
        distances = np.abs(points[:, None] - atoms).max(axis=2)
        is_owned = distances.min(axis=0) < NEAR_ATOM
        if len(np.unique(distances.argmin(axis=0)[is_owned])) != len(points):
            return False
        if not is_owned.all() and not self.local.is_beaten(atoms[~is_owned]):
            return False
        # A point that was found in a wider box is placed too roughly for this one.
        local = self.local
        return all(
            local.is_firm(point)
            or local.is_firm(local.scaled.descend(local.jet, point[None])[0][0])
            for point in points
        )
