"""Atomic measures that may solve a moment problem, found from a relaxation's solution."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..algebra.families import Expansion
from ..algebra.nodes import scattered
from ..algebra.rationals import rational, to_floats
from ..budget import Budget
from ..common import Array
from ..problem.problem import AtomicSolution
from ..relaxation.relaxation import Multipliers, RelaxedProblem
from ..sdp.program import Inequalities, SDPSolution
from .atoms import Reading
from .fitting import ScaledAtoms, match, stationary
from .merging import distinct
from .reading import RelaxedMeasure

# A measure with a smaller share of the solution's size than this is the solver's noise.
WEIGHTLESS = 1e-7
# Zeros of a slack polynomial that are closer than this are one.
SAME_ZERO = 1e-4
# With more unknowns than this in the optimality conditions, Newton's steps take seconds.
NEWTON_SIZE = 1500
# With up to this many, they take less time than the solver did.
CHEAP_NEWTON_SIZE = 150
# A pool has this many points for each moment that is to be matched.
POOL = 6
# It has at most this many in all.
LARGEST_POOL = 3000
# Measures that are not flat are not looked for among more constraints than this, unless finding
# any is the whole problem: an optimum with so many is plainly not atomic.
SEARCHED_CONSTRAINTS = 150
# In several variables, where relaxations are seldom exact, this many equalities say the same.
SEARCHED_ROWS = 40
# Atoms that miss a constraint by more than this share of the solution are not worth the gate.
NEARLY = 1e-7


class Extraction:
    """Works on a copy of the relaxation's data in which the solution has unit size."""

    def __init__(self, relaxation: RelaxedProblem, solution: SDPSolution, budget: Budget) -> None:
        self.relaxation = relaxation
        self.solution = solution
        self.budget = budget
        self.spaces = relaxation.spaces
        data = relaxation.data
        moments = relaxation.moments(solution.variables)
        self.unit = unit = relaxation.solution_size(moments)
        self.moments = moments / unit
        self._sizes = [
            max(np.abs(b.matrix.data).max(initial=0), np.abs(b(0 * moments)).max() / unit) or 1.0
            for b in data.blocks
        ]
        self._scalar_sizes = np.maximum(np.abs(data.inequalities.constant) / unit, 1.0)
        self.data = replace(
            data,
            cost=data.cost * unit,
            rhs=data.rhs / unit,
            inequalities=Inequalities(
                (data.inequalities.matrix / self._scalar_sizes[:, None]).tocsr(),
                data.inequalities.constant / (unit * self._scalar_sizes),
            ),
            blocks=[
                replace(b, local=b.local / size, constant=b(0 * moments) / (size * unit))
                for b, size in zip(data.blocks, self._sizes)
            ],
            smooth=data.smooth and replace(data.smooth, matrix=data.smooth.matrix * unit),
        )
        self.measures = [
            RelaxedMeasure(
                space, self.moments[relaxation.span(k)], relaxation.known[relaxation.span(k)]
            )
            for k, space in enumerate(self.spaces)
        ]
        self.readings = list(map(self._read, self.measures))

    def _read(self, measure: RelaxedMeasure) -> Reading:
        self.budget.check()
        noise = max(10 * self.solution.error, 1e-13)
        if measure.mass < max(WEIGHTLESS, min(10 * noise, 1e-4)):
            order = max(clique.order for clique in measure.space.cliques)
            return Reading((0,) * (order + 1), True, np.zeros((0, measure.dim)), np.zeros(0))
        return measure.read(measure.space.module.flat_shift, noise / min(measure.mass, 1))

    @property
    def is_flat(self) -> bool:
        return all(reading.flat for reading in self.readings)

    def read_off(self) -> ScaledAtoms:
        points = [reading.points for reading in self.readings]
        weights = [reading.weights for reading in self.readings]
        return ScaledAtoms(self.spaces, points, weights, self.moments[self.relaxation.starts[-1] :])

    def in_user_units(self, atoms: ScaledAtoms) -> AtomicSolution:
        units = self.relaxation.units
        points = []
        for space, scaled in zip(self.spaces, atoms.points):
            module = space.module
            exact = module.scaling.exactly_from_unit(scaled)
            points.append(np.clip(to_floats(exact), *module.set.box.floats()))
        weights = [w * self.unit * unit for w, unit in zip(atoms.weights, units.masses)]
        return AtomicSolution(points, weights, atoms.scalars * self.unit * units.scalars)

    def candidates(self, slacks: Array | None) -> Iterator[AtomicSolution]:
        """From the cheapest guess to the dearest. `slacks` are the slack polynomials."""
        if self.is_flat or not self.is_overdetermined:
            yield from self._polished(self.read_off())
        if self.is_overdetermined:
            return
        if self.spaces and slacks is not None:
            yield from self._polished(self._from_pool(slacks))
        if self.spaces:
            yield from self._polished(self._from_pool(None))

    @cached_property
    def is_overdetermined(self) -> bool:
        """Whether the constraints describe a density, as those of occupation measures do."""
        if not self.relaxation.problem.has_objective or self.data.smooth or self.data.blocks:
            return False
        is_large = self.relaxation.functionals.shape[0] > SEARCHED_CONSTRAINTS
        if self.relaxation.problem.opposed:
            # The least total variation is that of a few spikes, however many the constraints.
            return is_large and not self.is_flat
        is_univariate = all(measure.dim <= 1 for measure in self.measures)
        return is_large or (len(self.data.rhs) > SEARCHED_ROWS and not is_univariate)

    @cached_property
    def _functionals(self) -> Array:
        """Everything that the problem sees of the moments, without repetition."""
        stacked = self.relaxation.functionals
        stacked = stacked[np.flatnonzero(np.diff(stacked.indptr))]
        if stacked.shape[0] <= stacked.shape[1]:
            return stacked.toarray()
        values, vectors = np.linalg.eigh((stacked.T @ stacked).toarray())
        return (vectors * np.sqrt(values.clip(0) / values[-1])).T[values > 1e-14 * values[-1]]

    def _from_pool(self, slacks: Array | None) -> ScaledAtoms:
        """Nonnegative least squares over many points: the slacks' zeros, or the whole sets."""
        from scipy.optimize import nnls

        functionals = self._functionals
        guess = self.read_off()
        count = min(POOL * len(functionals) + 40, LARGEST_POOL)
        pools = [self._pool(k, count, slacks) for k in range(len(self.spaces))]
        matrix = np.hstack(
            [
                functionals[:, self.relaxation.span(k)] @ space.values(pool).T
                for k, (space, pool) in enumerate(zip(self.spaces, pools))
            ]
        )
        if not matrix.size or not np.isfinite(matrix).all():
            return guess
        self.budget.reserve(matrix.size * len(matrix) * 5e-9)
        own = slice(self.relaxation.starts[-1])
        try:
            weights = nnls(
                matrix, functionals[:, own] @ self.moments[own], maxiter=30 * len(matrix) + 100
            )[0]
            parts = np.split(weights, np.cumsum(list(map(len, pools)))[:-1])
            atoms = ScaledAtoms(self.spaces, pools, parts, guess.scalars).heavier_than(
                WEIGHTLESS / 100
            )
            with np.errstate(all="ignore"):
                return match(atoms, functionals, functionals @ self.moments, self.budget)
        except (RuntimeError, np.linalg.LinAlgError):
            return guess

    def _pool(self, index: int, count: int, slacks: Array | None) -> Array:
        self.budget.check()
        measure = self.measures[index]
        reading = self.readings[index]
        module = measure.space.module
        if not reading.ranks[0]:
            return np.zeros((0, module.dim))
        count = count if slacks is None else min(count, 150)
        count = count if module.scaled_set.is_dense else 4
        spread = scattered(module.dim, count) * (1 if module.box else 3)
        starts = np.vstack([reading.points, spread, measure.draws(count)])
        if slacks is None:
            points, arrived = module.scaled_set.project(starts)
            return points[arrived]
        vector = slacks[self.relaxation.span(index)]
        values = map(rational, (vector / (np.abs(vector).max() or 1)).tolist())
        slack = module.scaled_set.objective(
            Expansion(dict(zip(measure.space.index, values)), module.family)
        )
        points, heights = module.scaled_set.descend(slack, starts, 40, self.budget)
        points = points[heights < min(heights.min(), 1e300) + 1e-5]
        return points[distinct(points, SAME_ZERO)]

    def _polished(self, atoms: ScaledAtoms) -> Iterator[AtomicSolution]:
        polishes = [self._stationary, self._matched]
        if not self.spaces and self._newton_size(atoms) > CHEAP_NEWTON_SIZE:
            # Scalars need no extraction, so the solver's own are nearly always good enough.
            polishes.reverse()
        for polish in polishes:
            try:
                with np.errstate(all="ignore"):
                    polished = polish(atoms)
                    if any((w <= WEIGHTLESS / 100).any() for w in polished.weights):
                        polished = polish(polished.heavier_than(WEIGHTLESS / 100))
                    is_near = self._nearly_holds(polished.moments())
            except np.linalg.LinAlgError:
                continue
            if is_near:
                sets = [space.module.scaled_set for space in self.spaces]
                points = [s.project(p)[0] for s, p in zip(sets, polished.points)]
                yield self.in_user_units(replace(polished, points=points))
                # The gate judges a constraint by its own terms, so noise must not stand for zero.
                scalars = np.where(np.abs(polished.scalars) > 1e-12, polished.scalars, 0.0)
                points = [np.where(np.abs(p - p.round(2)) > 1e-7, p, p.round(2)) for p in points]
                yield self.in_user_units(replace(polished, points=points, scalars=scalars))

    def _nearly_holds(self, moments: Array) -> bool:
        allowed = NEARLY * (1 + np.abs(moments).max())
        return bool(
            np.isfinite(allowed)
            and (np.abs(self.data.rows @ moments - self.data.rhs) <= allowed).all()
            and (self.data.inequalities(moments) >= -allowed).all()
        )

    def _newton_size(self, atoms: ScaledAtoms) -> int:
        data = self.data
        duals = len(data.rhs) + len(data.inequalities) + sum(b.size**2 for b in data.blocks)
        return 2 * len(atoms.vector()) + duals

    def _stationary(self, atoms: ScaledAtoms) -> ScaledAtoms:
        data = self.data
        if self._newton_size(atoms) > NEWTON_SIZE:
            return match(atoms, self._functionals, self._functionals @ self.moments, self.budget)
        own = self.relaxation.data_multipliers(self.solution)
        scaled = Multipliers(
            own.rows * self.unit,
            own.inequalities * self._scalar_sizes * self.unit,
            [Z * size * self.unit for Z, size in zip(own.matrices, self._sizes)],
        )
        size = max(
            float(np.abs(part).max(initial=0))
            for part in [data.cost, scaled.inequalities, *scaled.matrices]
        )
        if data.has_criterion:
            size = max(size, 1.0)
        elif data.smooth and not size:
            size = float(np.abs(data.smooth.matrix.data).max(initial=0)) ** 2
        return stationary(atoms, data, scaled, size or 1.0, self.budget)

    def _matched(self, atoms: ScaledAtoms) -> ScaledAtoms:
        return match(atoms, self.data.rows.toarray(), self.data.rhs, self.budget)
