"""One start of the search for an exact design: exchange and continuous moves, in turn."""

from __future__ import annotations

import math

import numpy as np

from lasserre.common import Array, one_thread
from lasserre.sliding import Atoms

from ..approximate.sliding import Optimum
from ..problem.fit import DesignFit
from ..problem.problem import DesignProblem
from ..problem.search_space import distinct
from .rounding import efficient_rounding

HOT, WARM, COLD = (
    0.09,
    0.025,
    0.006,
)  # In relative changes of the determinant, for runs = 1.5 terms.
SWEEPS = 80
RIDGE = 1e-7  # Lets the exchange start from a singular design. One run adds about 1.
GAIN = 3e-6  # A round that raises the log of the value by less is the last.
SCREENED = 10_000  # Over the squared number of terms: how many exchanges get their eigenvalues.
CACHED = 45_000  # Floats.
MAX_ROUNDS = 10
LOOSE_PER_TERM = 4  # With more runs than this, the exchange moves only some of them at a time.


class RunSearch:
    """`optimum` is the approximate design. `made` are the unit points of runs that stay."""

    def __init__(self, problem: DesignProblem, optimum: Optimum, runs: int, made: Array) -> None:
        heaviest = np.argsort(-optimum.atoms.masses, kind="stable")[: 20 * problem.size]
        self.problem, self._whole, self.optimum = problem, optimum.atoms, optimum.atoms[heaviest]
        self.runs, self.count = runs, runs - len(made)
        self._made = problem.regressors(made)
        self._stages = problem.objective.stages(free_weights=False)
        if problem.objective.may_be_singular:
            self._stages = [stage for stage in self._stages if stage.ridge <= 1e-4]
        sample, size = problem.search_space.sample, problem.size
        # Exact designs also use ends and middles of ranges that the approximate one does without.
        coarse = sample[np.isin(sample[:, problem.space.moving].round(9), (-1, 0, 1)).all(axis=1)]
        coarse = coarse[np.argsort(-optimum.sensitivity(coarse), kind="stable")[: 12 * size]]
        peaks = optimum.peak.points[optimum.sensitivity(optimum.peak.points) > 0.8][: 12 * size]
        others = sample[np.random.default_rng(0).permutation(len(sample))[: 100 + 3 * size]]
        self._candidates = distinct(np.vstack([self.optimum.points, peaks, coarse, others]), 2)

    def fit(self, points: Array, stage: int = 0) -> DesignFit:
        """Repeated runs count as one atom, which keeps large designs cheap."""
        _, first, counts = np.unique(
            points.round(9) + 0.0, axis=0, return_index=True, return_counts=True
        )
        atoms = Atoms.of(points[first], counts / self.runs)
        return self.problem.fit(self._stages[stage], atoms, self._made / math.sqrt(self.runs))

    def points(self, fit: DesignFit) -> Array:
        return np.repeat(
            fit.atoms.points, np.rint(fit.atoms.masses * self.runs).astype(int), axis=0
        )

    def value(self, points: Array) -> float:
        return self.problem.objective.value(self.fit(points).rows)

    def rounded(self) -> Array:
        """Efficient rounding, or the heaviest points if there are too few runs for that."""
        points, masses = self._whole.points, self._whole.masses
        if self.count < len(points):
            return points[np.argsort(-masses, kind="stable")[: self.count]]
        return np.repeat(points, efficient_rounding(masses, self.count), axis=0)

    @one_thread()
    def __call__(self, task: tuple[int, np.random.SeedSequence]) -> Array:
        """The runs that one start leads to. Start 0 keeps to the rounded design."""
        number, seed = task
        rng = np.random.default_rng(seed)
        points, heat = self.rounded(), HOT if number else 0.0
        anchor = self.problem.fit(self._stages[0], self._whole)
        best = self.fit(points) if not number else None
        candidates = self._some(self._candidates, rng)
        for turn in range(MAX_ROUNDS):
            if not turn and number % 3 == 2 and anchor.objective.q > 0:
                # The best design may be singular, and the annealing never goes there.
                points = rng.choice(
                    self.optimum.points,
                    self.count,
                    p=self.optimum.masses / self.optimum.masses.sum(),
                )
            else:
                points = self._exchanged(points, candidates, anchor, number, heat, rng)
            fit = self.fit(points)
            if math.isfinite(fit.value):
                fit = self.problem.search_space.refined(self._swapped(fit, candidates), 1e-3, 25)
            gain = math.inf if best is None else best.value - fit.value
            best = fit if best is None or gain > 0 else best
            if turn and not gain > GAIN:
                break
            points, heat = self.points(best), WARM
            candidates = (
                self._widened(best, rng)
                if math.isfinite(best.value)
                else self.problem.search_space.sample
            )
        return points if best is None else self.points(best)

    def finished(self, points: Array) -> Array:
        """The runs, with their places as exact as rounding allows."""
        for stage in range(len(self._stages)):
            fit = self.fit(points, stage)
            if math.isfinite(fit.value):
                points = self.points(self.problem.search_space.refined(fit, 1e-13))
        return points

    def _some(self, candidates: Array, rng: np.random.Generator, parts: int = 1) -> Array:
        """As many as stay in the processor's cache. Each start gets others."""
        count = max(CACHED // self.problem.size, 8 * self.problem.size) // parts
        return candidates[np.sort(rng.permutation(len(candidates))[:count])]

    def _widened(self, fit: DesignFit, rng: np.random.Generator) -> Array:
        """The candidates, and the best places near this design."""
        search_space, count = self.problem.search_space, 20 + 5 * self.problem.size
        changed, sources = search_space.neighbours(fit.atoms.points)
        order = np.argsort(-fit.sensitivity(changed), kind="stable")[: 3 * count]
        inside = search_space.space.inside(changed[order])
        best = order[~inside][: count // 2]
        moved = search_space.restored(changed[best], fit.atoms.points[sources[best]])
        near = np.vstack([changed[order[inside]], moved])
        heights = fit.sensitivity.from_table(self.problem.table)
        high = rng.permutation(np.argsort(-heights, kind="stable")[: 4 * count])[:count]
        return distinct(
            np.vstack(
                [
                    near,
                    self._some(np.vstack([self.optimum.points, search_space.sample[high]]), rng, 3),
                ]
            )
        )

    def _root(self, fit: DesignFit, number: int) -> Array | None:
        """The criterion that the exchange follows: a trace with the gradient that `fit` has."""
        objective = fit.objective
        if objective.q == -1:
            return objective.root
        if objective.q == 0 or (objective.q > -0.6 and number % 2) or math.isinf(fit.value):
            return None
        return fit.rows.T @ (fit.rows @ fit.tangent.gradient_root)

    def _exchanged(
        self,
        points: Array,
        candidates: Array,
        anchor: DesignFit,
        number: int,
        heat: float,
        rng: np.random.Generator,
    ) -> Array:
        from .exchange import Exchange

        size, order = self.problem.size, rng.permutation(len(points))
        loose, still = np.split(points[order], [LOOSE_PER_TERM * size + 40])
        pool, places = np.unique(np.vstack([loose, candidates]), axis=0, return_inverse=True)
        rows = np.vstack([self._made, self.problem.regressors(still)])
        given = rows.T @ rows + max(RIDGE, anchor.objective.ridge * self.runs) * np.eye(size)
        exchange = Exchange(self.problem.regressors(pool), given, self._root(anchor, number))
        # What one exchange changes falls with the square of a run's leverage.
        scale = min(1.5 * size / self.runs, 1.0) ** 2
        heats = (
            scale * np.geomspace(heat, COLD, SWEEPS if heat == HOT else SWEEPS // 4)
            if heat
            else np.empty(0)
        )
        return np.vstack([still, pool[exchange.annealed(places.ravel()[: len(loose)], heats, rng)]])

    def _swapped(self, fit: DesignFit, candidates: Array) -> DesignFit:
        """Exchanges judged by the criterion itself, where the annealing only came close to it."""
        for _ in range(4 * self.problem.size if fit.objective.q not in (0, -1) else 0):
            lasts = np.cumsum(np.rint(fit.atoms.masses * self.runs).astype(int)) - 1
            pool, best = np.vstack([fit.atoms.points, candidates]), fit
            for atom, new in self._promising(fit, pool):
                changed = self.points(fit)
                changed[lasts[atom]] = pool[new]
                best = min(best, self.fit(changed), key=lambda trial: trial.value)
            if not best.value < fit.value - GAIN:
                break
            fit = best
        return fit

    def _promising(self, fit: DesignFit, pool: Array) -> Array:
        """A few pairs of an atom and its replacement. The pool begins with the atoms."""
        from .exchange import Exchange

        size, own = self.problem.size, np.arange(len(fit.atoms))
        total = self.runs * fit.rows.T @ fit.rows + RIDGE * np.eye(size)
        values, heights = self.problem.regressors(pool), fit.sensitivity(pool)
        given = total - fit.values.T @ fit.values
        guesses = [Exchange(values, given, root).gains(own) for root in (None, self._root(fit, 0))]
        guesses.append(heights - heights[own, None])
        scores = np.array(guesses)
        scores[:, own, own] = -np.inf
        count = max(SCREENED // size**2, 8)
        chosen = np.unique(np.argsort(-scores.reshape(len(scores), -1), kind="stable")[:, :count])
        pairs = np.column_stack(np.divmod(chosen, len(pool)))
        old, new = values[pairs.T]
        changed = total + new[:, :, None] * new[:, None] - old[:, :, None] * old[:, None]
        return pairs[fit.objective.ranked(changed)[:3]]
