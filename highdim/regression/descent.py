"""One point of the Lasso path, without visiting the knots before it.

The penalised, constrained and square-root Lasso and noisy basis pursuit differ only in the level
at which they stop, and on one piece of the path that level has a closed form: a `Rule`. Block
pivoting jumps from piece to piece; the homotopy finishes where the jumps fail.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from lasserre.common import Array

from ..inputs import ROUNDING, SINGULAR, SLACK, independent_columns, largest
from .homotopy import pieces
from .problem import RegressionProblem
from .segment import TIE, PathSegment, without_rounding

Rule = Callable[[PathSegment], float]

FIRST_BATCH = 24  # Columns that enter in the first pivot; later ones double the support.
CHEAP_GRAM = 1e7  # Up to this n p^2, the whole Gram matrix costs less than a few more pivots.
LONGEST_JUMP = 0.02  # The smallest ratio of one level to the one before.
SHORTEST_JUMP = 0.6  # Past this ratio, single knots are cheaper than jumps.
MAX_JUMPS = 40
MAX_PIVOTS = 40


def descend(problem: RegressionProblem, rule: Rule) -> tuple[PathSegment, float]:
    """The piece of the path on which `rule` stops, and the level there."""
    face, level, arrived = jump(problem, rule)
    return (face, level) if arrived else _walk(problem, rule, face, level)


def piece_near(problem: RegressionProblem, coef: Array, level: float) -> PathSegment | None:
    """The optimal piece at `level`, if pivots reach it from the support of a rough solution."""
    pool = _Pool(problem)
    size = min(int(np.count_nonzero(coef)), len(problem.y))
    active = largest(np.abs(coef) * problem.norms, size)
    pool.admit(active)
    return pool.pivot(active, np.sign(coef[active]), level)


def jump(
    problem: RegressionProblem, rule: Rule, max_size: float = np.inf
) -> tuple[PathSegment, float, bool]:
    """As `descend`, but it may end early, at a level above the rule's; the flag says which."""
    pool = _Pool(problem)
    face = above = PathSegment.empty(problem.y)
    high = top = float(problem.pull(pool.first_scores).max(initial=0.0))
    low = 0.0
    ratio = LONGEST_JUMP ** (3 if pool.tall else 1)
    target = rule(face)
    if target >= top or (problem.pull(pool.first_scores) <= pool.noise).all():
        return face, target, True
    for _ in range(MAX_JUMPS):
        trial = max(target, high * ratio) if high > TIE * top else target
        if low and not low < trial < high:
            trial = np.sqrt(low * high)
        found = pool.pivot(face.active, face.signs, trial)
        if found is None:
            ratio = np.sqrt(max(ratio, trial / high))
            if ratio > SHORTEST_JUMP or trial == 0:
                break
            face = above
            continue
        face = found
        target = rule(found)
        if abs(target - trial) <= TIE * trial or _extends(face, target):
            return face, target, True
        if target > trial:
            low = trial
        else:
            above = face
            high = trial
            if len(face.active) > max_size:
                break
    return above, high, False


def _extends(face: PathSegment, level: float) -> bool:
    """Whether a piece that fits y is still optimal at `level`: no column can enter it."""
    if face.rest.any() or level == np.inf:
        return False
    return bool((face.signs * (face.fit - level * face.slope) >= 0).all())


class _Pool:
    """The columns that were ever tried, as rows, with their Gram matrix."""

    def __init__(self, problem: RegressionProblem) -> None:
        self.X = problem.X
        self.y = problem.y
        self.norms = problem.norms
        self.pull = problem.pull
        self.first_scores = problem.first_scores
        self.noise = ROUNDING * np.sqrt(self.y @ self.y) * self.norms
        self.slots = np.full(self.X.shape[1], -1)
        n, p = self.X.shape
        self.tall = n >= 2 * p  # No support is then near saturation, where pivots need care.
        self.batch = p if self.tall and n * p * p <= CHEAP_GRAM else FIRST_BATCH
        self.size = 0
        self.rows = np.empty((0, len(self.y)))
        self.gram = np.empty((0, 0))

    def admit(self, columns: Array) -> None:
        new = columns[self.slots[columns] < 0]
        new.sort()
        old = self.size
        size = self.size + len(new)
        if size > len(self.rows):
            capacity = min(3 * size, len(self.slots))
            rows = np.empty((capacity, len(self.y)))
            gram = np.empty((capacity, capacity))
            rows[:old], gram[:old, :old] = self.rows[:old], self.gram[:old, :old]
            self.rows = rows
            self.gram = gram
        added = self.rows[old:size]
        added[:] = self.X.take(new, axis=1).T if self.X.flags.c_contiguous else self.X.T[new]
        self.gram[old:size, :old] = added @ self.rows[:old].T
        self.gram[:old, old:size] = self.gram[old:size, :old].T
        self.gram[old:size, old:size] = added @ added.T
        self.slots[new] = np.arange(old, size)
        self.size = size

    def _combine(self, active: Array, weights: Array) -> Array:
        padded = np.zeros(self.size)
        padded[self.slots[active]] = weights
        return padded @ self.rows[: self.size]

    def _correlate(self, active: Array, vector: Array) -> Array:
        return (self.rows[: self.size] @ vector)[self.slots[active]]

    def _settle(self, active: Array, signs: Array, level: float) -> tuple[Array, ...]:
        """Drop columns until the stationary point has the given signs."""
        slots = self.slots[active]
        gram = self.gram.take(slots, axis=0).take(slots, axis=1)
        coef = signs
        while len(active):
            factor, info = dpotrf(gram.T, lower=True, clean=False)
            if info or (factor.diagonal() ** 2 < SINGULAR * gram.diagonal()).any():
                keep = independent_columns(gram)[: len(gram) - 1]
            else:
                coef = dpotrs(factor, self.first_scores[active] - level * signs, lower=True)[0]
                keep = (coef * signs > 0).nonzero()[0]
                if len(keep) == len(active):
                    return active, signs, coef, factor
            active = active[keep]
            signs = signs[keep]
            gram = gram.take(keep, axis=0).take(keep, axis=1)
        return active, signs, signs, gram

    def pivot(self, active: Array, signs: Array, level: float) -> PathSegment | None:
        """The optimal piece at `level`, or None if the objective stops falling before it."""
        best = -1.0
        share = 1.0
        for _ in range(MAX_PIVOTS):
            trial = self._settle(active, signs, level)
            gain = float(trial[2] @ (self.first_scores[trial[0]] - level * trial[1]))
            if gain > best:
                best, (kept, kept_signs, coef, factor) = gain, trial
                scores = self.first_scores
                if len(kept):
                    scores = (self.y - self._combine(kept, coef)) @ self.X
                excess = self.pull(scores) - self.noise
                excess[kept] = 0.0
                violators = (excess > level * (1 + SLACK)).nonzero()[0]
                if not len(violators):
                    return self._face(kept, kept_signs, factor)
            else:
                share /= 4
            room = min(max(self.batch, len(kept)), (len(self.y) - len(kept) + 1) // 2)
            count = int(share * min(room, len(violators)))
            if not count:
                break
            entering = violators[largest(excess[violators], count)]
            self.admit(entering)
            active = np.concatenate([kept, entering])
            signs = np.concatenate([kept_signs, np.sign(scores[entering])])
        return None

    def _face(self, active: Array, signs: Array, factor: Array) -> PathSegment:
        if not len(active):
            return PathSegment.empty(self.y)

        def solve(rhs: Array) -> Array:
            return dpotrs(factor, rhs, lower=True)[0]

        fit = solve(self.first_scores[active])
        slope = solve(signs)
        rest = self.y - self._combine(active, fit)
        ray = self._combine(active, slope)
        # One step of refinement wins back the digits that the Gram matrix loses.
        refit = solve(self._correlate(active, rest))
        reslope = solve(signs - self._correlate(active, ray))
        rest = rest - self._combine(active, refit)
        ray = ray + self._combine(active, reslope)
        fit, rest = without_rounding(fit + refit, rest, self.y, self.norms[active])
        return PathSegment(active, signs, fit, slope + reslope, rest, ray)


def _walk(
    problem: RegressionProblem, rule: Rule, start: PathSegment, level: float
) -> tuple[PathSegment, float]:
    """The homotopy on the columns that are nearest to entering, checked on all of them."""
    X = problem.X
    y = problem.y
    norms = problem.norms
    nearness = problem.pull(start.residual(level) @ X)
    nearness[start.active] = np.inf
    columns = np.sort(largest(nearness, len(start.active) + len(y) + FIRST_BATCH))
    while True:
        active = np.searchsorted(columns, start.active)
        high = level
        part = X[:, columns], y, norms[columns]
        for face, end in pieces(*part, active, start.signs, level, problem.positive):
            target = rule(face)
            if target >= end:
                break
            high = end
        stop = min(max(target, end), high)
        face = replace(face, active=columns[face.active])
        if face.rest.any():
            scores = problem.pull(face.residual(stop) @ X)
            limit = stop
            scores -= ROUNDING * np.sqrt(face.rest @ face.rest) * norms
        else:
            scores = problem.pull(face.ray @ X)
            limit = 1.0
        scores[columns] = 0.0
        missed = int(np.count_nonzero(scores > limit * (1 + SLACK)))
        if not missed:
            return face, stop
        columns = np.union1d(columns, largest(scores, min(2 * missed, len(columns)) + FIRST_BATCH))
