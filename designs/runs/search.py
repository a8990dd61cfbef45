"""One start of the search for an exact design: exchange and continuous moves, in turn."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lasserre.common import Array, one_thread
from lasserre.sliding import Atoms

from ..approximate.optimum import Optimum
from ..problem.fit import DesignFit
from ..problem.limits import DesignLimits
from ..problem.objective import InformationFunction
from ..problem.problem import DesignProblem
from .candidates import HOT, WARM, CandidatePool, affordable_sweeps, heats
from .exchange import COLD_SWEEPS, RIDGE, Exchange, Surrogate
from .layout import Layout
from .rounding import efficient_rounding
from .steep import exchanged_and_moved, is_steep

GAIN = 3e-6  # A round that raises the log of the value by less is the last.
# Between exchanges, Newton's method takes a few cautious steps, until the slopes are below ROUGH.
ROUGH = 3e-3
ROUGH_STEPS = 8
STIFFNESS = 0.3
STAGE_STEPS = 20  # Of Newton's method, at each stage of a continuation.
SCREENED = 10_000  # Over the squared number of terms: how many exchanges get their eigenvalues.
MAX_ROUNDS = 10
LOOSE_PER_TERM = 4  # With more runs than this, the exchange moves only some of them at a time.


class Start(NamedTuple):
    """A start anneals from the rounded optimum, or only improves the `points` that it brings."""

    number: int
    seed: np.random.SeedSequence
    points: Array | None = None


def exact_stages(objective: InformationFunction) -> list[InformationFunction]:
    """The smooth stand-ins for a criterion. A large ridge would outweigh whole runs."""
    return [stage for stage in objective.stages(free_weights=False) if stage.ridge <= 1e-4]


class RunSearch:
    """For a design without blocks. A design is the unit points of its free runs."""

    def __init__(
        self, problem: DesignProblem, optimum: Optimum, layout: Layout, limits: DesignLimits
    ) -> None:
        self._problem = problem
        self._layout = layout
        self._limits = limits
        self._whole = optimum.atoms
        self._pool = CandidatePool(problem, optimum, layout)
        self._fixed = problem.regressors(layout.fixed)
        self._stages = exact_stages(problem.objective)

    def fit(self, points: Array) -> DesignFit:
        """Repeated runs count as one atom, which keeps large designs cheap."""
        _, first, counts = np.unique(
            points.round(9) + 0.0, axis=0, return_index=True, return_counts=True
        )
        return self._problem.fit(self._stages[0], Atoms.of(points[first], counts / len(points)))

    def _counts(self, fit: DesignFit) -> Array:
        return np.rint(fit.atoms.masses * self._layout.free).astype(int)

    def _points(self, fit: DesignFit) -> Array:
        return np.repeat(fit.atoms.points, self._counts(fit), axis=0)

    def loss(self, points: Array) -> float:
        """What the search minimises."""
        return self.fit(points).value

    def value(self, points: Array) -> float:
        return self._problem.value(self.fit(points).atoms)

    def rounded(self) -> Array:
        """Efficient rounding, or the heaviest points if there are too few runs for that."""
        layout = self._layout
        points = self._whole.points
        masses = self._whole.masses
        heaviest = np.argsort(-masses, kind="stable")
        if not layout.replace:
            copies = self._pool.available(points, points[:0]).astype(int)
            return np.repeat(points[heaviest], copies[heaviest], axis=0)[: layout.free]
        kept = heaviest[: layout.free - layout.replicates]
        if len(kept) == layout.free:
            return points[kept]
        return np.repeat(points[kept], efficient_rounding(masses[kept], layout.free), axis=0)

    @one_thread()
    def __call__(self, start: Start) -> Array | None:
        """The runs that one start leads to. The first is made even if the time is up."""
        if start.number and self._limits.expired:
            return None
        rng = np.random.default_rng(start.seed)
        anchor = self._problem.fit(self._stages[0], self._whole)
        points = self.rounded() if start.points is None else start.points
        is_fresh = bool(start.number) and start.points is None
        heat = HOT if is_fresh else 0.0
        best = None if is_fresh else self.fit(points)
        candidates = self._pool.some(self._pool.points, rng)
        may_repeat_freely = self._layout.replace and not self._layout.replicates
        for turn in range(MAX_ROUNDS):
            if not turn and start.number % 3 == 2 and anchor.objective.q > 0 and may_repeat_freely:
                # The best design may be singular, and the annealing never goes there.
                support = self._pool.support
                points = rng.choice(
                    support.points, len(points), p=support.masses / support.masses.sum()
                )
            else:
                points = self._exchanged(points, candidates, anchor, start.number, heat, rng)
            fit = self.fit(points)
            if math.isfinite(fit.value):
                fit = self._swapped(fit, candidates, rng)
                fit = self._roughly_moved(fit)
            gain = math.inf if best is None else best.value - fit.value
            best = fit if best is None or gain > 0 else best
            if self._limits.expired or (turn and not gain > GAIN * max(1, self._problem.size / 20)):
                break
            points = self._points(best)
            heat = WARM if start.points is None else 0.0
            if math.isfinite(best.value):
                candidates = self._pool.around(best.atoms.points, best.sensitivity, rng)
            else:
                candidates = self._pool.some(self._problem.search_space.sample, rng)
        points = points if best is None else self._points(best)
        if is_steep(self._problem, self._layout):
            candidates = self._pool.some(self._pool.points, rng)
            problem = self._problem
            return exchanged_and_moved(problem, self._layout, points, candidates, rng, self._limits)
        return points

    def _roughly_moved(self, fit: DesignFit) -> DesignFit:
        search_space = self._problem.search_space
        return search_space.refined(
            fit, ROUGH, self._limits, max_iter=ROUGH_STEPS, stiffness=STIFFNESS
        )

    def finished(self, designs: list[Array], passed: int = 0) -> list[Array]:
        """The best designs, with their places as exact as rounding allows.

        The order can still change, so they go through the stages together. Each stage drops half.
        The first few stages may have been `passed` by other means.
        """
        search_space = self._problem.search_space
        target = self._problem.objective
        steps = STAGE_STEPS if len(self._stages) > 1 else 100
        fits = [fit for fit in map(self.fit, designs) if math.isfinite(fit.value)]
        found = list(designs)
        for number, stage in enumerate(self._stages[min(passed, len(self._stages) - 1) :]):
            if number and target.q == -math.inf:
                stages = [stage.after(fit.objective, fit.tangent, True) for fit in fits]
            else:
                stages = [stage] * len(fits)
            tol = max(stage.bias / 100, 1e-13)
            fits = [self._problem.fit(own, fit.atoms) for own, fit in zip(stages, fits)]
            fits = [
                search_space.refined(fit, tol, self._limits, max_iter=steps)
                for fit in fits
                if math.isfinite(fit.value)
            ]
            fits.sort(key=lambda fit: -self._problem.value(fit.atoms))
            found = [self._points(fit) for fit in fits] or found
            fits = fits[: -(-len(fits) // 2)] if number else fits
        return found

    def _settings(self, points: Array) -> tuple[Array, Array]:
        """The runs as settings that move on their own, and how many runs each stands for."""
        if not self._layout.replicates:
            return points, np.ones(len(points), dtype=int)
        fit = self.fit(points)
        counts = self._counts(fit)
        # Each point is split into as many settings as keeps the replicates, the largest first.
        parts = np.ones(len(counts), dtype=int)
        for _ in range(len(points) - self._layout.replicates - len(counts)):
            parts[np.argmax(counts / parts)] += 1
        repeats = [
            count // n + (i < count % n) for count, n in zip(counts, parts) for i in range(n)
        ]
        return np.repeat(fit.atoms.points, parts, axis=0), np.array(repeats)

    def _exchanged(
        self,
        points: Array,
        candidates: Array,
        anchor: DesignFit,
        number: int,
        heat: float,
        rng: np.random.Generator,
    ) -> Array:
        regressors = self._problem.regressors
        size = regressors.size
        settings, repeats = self._settings(points)
        loose, still = np.split(rng.permutation(len(settings)), [LOOSE_PER_TERM * size + 40])
        staying = np.repeat(settings[still], repeats[still], axis=0)
        pool, places = np.unique(
            np.vstack([settings[loose], candidates]), axis=0, return_inverse=True
        )
        # Near q = 0 the determinant is as good a guide as a trace, so the starts take turns.
        by_determinant = anchor.objective.q > -0.6 and anchor.objective.q != 0 and number % 2 == 1
        surrogate = Surrogate.of(anchor.objective, anchor.rows, rng, by_determinant=by_determinant)
        given = np.concatenate([self._fixed, regressors(staying)], axis=-2)
        ridge = anchor.objective.ridge * self._layout.free
        work = len(loose) * len(pool) * size * len(surrogate.draws)
        chosen = Exchange(surrogate, regressors(pool), given, ridge).annealed(
            places.ravel()[: len(loose)],
            repeats[loose],
            self._pool.available(pool, points),
            heats(heat, size, self._layout.runs, affordable_sweeps(work)),
            rng,
            self._limits,
            min(affordable_sweeps(work), COLD_SWEEPS),
        )
        return np.vstack([staying, np.repeat(pool[chosen], repeats[loose], axis=0)])

    def _swapped(self, fit: DesignFit, candidates: Array, rng: np.random.Generator) -> DesignFit:
        """Exchanges judged by the criterion itself, where the annealing only came close to it."""
        if fit.objective.q in (0, -1) or self._problem.prior is not None:
            return fit
        layout = self._layout
        for _ in range(4 * self._problem.size):
            runs = self._points(fit)
            lasts = np.cumsum(self._counts(fit)) - 1
            pool = np.vstack([fit.atoms.points, candidates])
            best = fit
            for atom, new in self._promising(fit, pool, self._pool.available(pool, runs) > 0, rng):
                changed = runs.copy()
                changed[lasts[atom]] = pool[new]
                trial = self.fit(changed)
                if trial.value < best.value and len(trial.atoms) <= layout.free - layout.replicates:
                    best = trial
            if self._limits.expired or not best.value < fit.value - GAIN:
                break
            fit = best
        return fit

    def _promising(
        self, fit: DesignFit, pool: Array, is_available: Array, rng: np.random.Generator
    ) -> Array:
        """A few pairs of an atom and its replacement. The pool begins with the atoms."""
        size = self._problem.size
        own = np.arange(len(fit.atoms))
        values = self._problem.regressors(pool)
        others = np.vstack([self._fixed, fit.values * np.sqrt(self._counts(fit) - 1)[:, None]])
        heights = fit.sensitivity(pool)
        guesses = [heights - heights[own, None]]
        for by_determinant in (True, False):
            surrogate = Surrogate.of(fit.objective, fit.rows, rng, by_determinant=by_determinant)
            guesses.append(Exchange(surrogate, values, others, RIDGE).gains(own))
        scores = np.array(guesses)
        scores[:, own, own] = -np.inf
        scores[..., ~is_available] = -np.inf
        count = max(SCREENED // size**2, 8)
        chosen = np.unique(np.argsort(-scores.reshape(len(scores), -1), kind="stable")[:, :count])
        pairs = np.column_stack(np.divmod(chosen, len(pool)))
        pairs = pairs[is_available[pairs[:, 1]]]
        old, new = values[pairs.T]
        total = self._layout.free * fit.rows.T @ fit.rows + RIDGE * np.eye(size)
        changed = total + new[:, :, None] * new[:, None] - old[:, :, None] * old[:, None]
        return pairs[fit.objective.ranked(changed)[:3]]
