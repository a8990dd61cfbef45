"""How many spikes: the support with the best penalised likelihood, for an unknown noise level.

The score is the log of the residual's variance, plus for each spike the fall in it that pure noise
gives with probability alpha. So a single spike must be significant, and a group of equal spikes,
none of which stands out from the rest, can be significant together.
"""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from lasserre.common import Array, Seed
from lasserre.sliding import Atoms

from ..calibration import DEGREES, explained_share, simulated_level, tail_weights
from ..estimators.fit import Residual
from ..estimators.objectives import Objective
from ..estimators.penalised import SIDELOBE, Penalised
from ..operators.base import heights, signs_of
from ..operators.sampled import Sampled
from .uncertainty import Uncertainty, free_axes, jacobian

CROWDED = 0.75  # The spikes' parameters may use this share of the real values observed.
SPARSE = 0.3  # Below this share, the energies of separate peaks add up.
SMALL = 600  # With at most this many real values, the BLasso's path is searched as well.
EXPLAINED = 0.1  # ... unless less than this share of y's variance is left.
ROUGH, FINE = 1e-3, 1e-9  # Newton's tolerance while searching, and at the end.
MAX_ROUNDS = 100


class Selection:
    """Searches supports for one data set."""

    def __init__(self, objective: Objective, alpha: float, seed: Seed) -> None:
        self.objective, self.op, self.kind = objective, objective.op, objective.kind
        self._problem, op = Penalised(objective, 0.0), objective.op
        self.values = op.count * (1 + op.is_complex)
        self._width = 1 + (self.kind == "complex") + op.freedom
        self._most = int(CROWDED * self.values / self._width)
        self._floor = (4 * op.rounding * objective.size(objective.y)) ** 2
        self._costs = self._penalties(alpha, seed)

    def _penalties(self, alpha: float, seed: Seed) -> Array:
        """The total penalty of 0, 1, 2, ... spikes."""
        if isinstance(self.op, Sampled):  # As many independent tests as give the same supremum.
            level = simulated_level(self.op, self.kind, alpha, seed, "spike")
            weights = tuple((DEGREES == 1) * alpha / special.chdtrc(1, level**2))
        else:
            weights = tail_weights(self.op.curvatures(self.kind))
        left = self.values - self._width * np.arange(self._most)
        if not len(left):
            return np.zeros(1)
        # The penalty times the degrees of freedom is nearly linear in their inverse.
        nodes = 1 / np.linspace(1 / left[0], 1 / left[-1], 5)
        steps = -np.log1p([-explained_share(weights, alpha, node) for node in nodes]) * nodes
        return np.append(0, np.cumsum(np.interp(1 / left, 1 / nodes, steps) / left))

    def score(self, fit: Residual) -> float:
        if len(fit.atoms) > self._most:
            return np.inf
        return float(np.log(fit.variance + self._floor) + self._costs[len(fit.atoms)])

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> Residual:
        fit = self._problem.evaluate(atoms)
        if isinstance(self.op, Sampled):
            return self._gauss_newton(self.op, self._problem.refine(fit, FINE, 25))
        return self._problem.refine(fit, tol, 15 if tol == ROUGH else 60)

    def _gauss_newton(self, op: Sampled, fit: Residual) -> Residual:
        """Steps by QR, which resolve directions that Newton's Gram matrix has rounded away.

        They may climb the wall of a curved valley for a while; the best point is kept.
        """
        best = fit
        for _ in range(10 if len(fit.atoms) else 0):
            atoms, axes = fit.atoms, free_axes(fit)
            columns = jacobian(fit, axes)
            scales = _lengths(columns)
            step = np.linalg.lstsq(columns / scales, fit.residual, rcond=1e-14)[0] / scales
            change = np.einsum("kij,kj->ki", axes, step.reshape(len(atoms), -1))
            masses, moves = atoms.masses + change[:, 0], change[:, 1:] / atoms.masses[:, None]
            gain = np.sum((columns @ step) ** 2) / op.count
            if masses.min() <= 0 or abs(moves).max() > 1 or gain < FINE * fit.variance:
                break
            places = op.space.project(
                atoms.points + moves, atoms.points, op.space.owners(atoms.points)
            )
            fit = self._problem.evaluate(Atoms(places, masses, atoms.signs))
            best = min(best, fit, key=self.score)
        return best

    def best(self) -> Residual:
        empty = self._problem.evaluate(self.objective.no_atoms())
        fit = self._climb(empty)
        hidden = self.values <= SMALL and fit.variance > EXPLAINED * empty.variance
        if hidden or self.op.coherent:
            fit = self._along_path(empty, fit)
        if isinstance(self.op, Sampled) and fit.variance > self._floor:
            fit = min(fit, self._from_whitened(self.op), key=self.score)
        return self._climb(self._pruned(self.refit(fit.atoms, FINE)), FINE)

    def _from_whitened(self, op: Sampled) -> Residual:
        """Orthonormal features colour the noise, but straighten the valleys where Newton crawls."""
        white, convert, _ = op.whitening
        other = copy.copy(self)
        other.op, other.objective = (
            white,
            replace(self.objective, op=white, y=convert @ self.objective.y),
        )
        other._problem = Penalised(other.objective, 0.0)
        other._floor = (4 * op.rounding * np.linalg.norm(abs(convert) @ abs(self.objective.y))) ** 2
        atoms = other._climb(other._problem.evaluate(self.objective.no_atoms())).atoms
        return self._pruned(self.refit(atoms))

    def _climb(self, fit: Residual, tol: float = ROUGH) -> Residual:
        """Add peaks, refit and prune for as long as the score falls."""
        for _ in range(MAX_ROUNDS):
            if fit.variance <= self._floor or len(fit.atoms) >= self._most:
                break
            for peaks in self._proposals(fit):
                trial = self._pruned(self.refit(fit.atoms + peaks, tol), tol)
                if self.score(trial) < self.score(fit) - 1e-3 * self._costs[1]:
                    fit = trial
                    break
            else:
                break
        return fit

    def _proposals(self, fit: Residual) -> list[Atoms]:
        """The batch of peaks that promises the best score, then the best single one."""
        if isinstance(self.op, Sampled):
            return self._best_on_sample(self.op, fit)
        count, places, values = len(fit.atoms), *fit.field.peaks(self.kind, 0.0, SIDELOBE)
        room = max(int(SPARSE * self.values / self._width) - count, 1)
        peaks = self._problem.guess(places[:room], values[:room])
        shares = peaks.masses**2 * self.op.energy / self.op.count / fit.variance
        costs = self._costs[count + 1 : count + 1 + len(peaks)] - self._costs[count]
        if not len(costs):
            return []
        scores = np.log(np.maximum(1 - np.cumsum(shares[: len(costs)]), 0.05)) + costs
        size = 1 + int(scores.argmin())
        batch, single = size > 1 and scores.min() < 0, self._is_promising(fit, shares[0])
        return [peaks[:size]] * bool(batch) + [peaks[:1]] * single

    def _is_promising(self, fit: Residual, share: float) -> bool:
        """A neighbour has absorbed part of a close spike, so its peak understates its worth."""
        count = len(fit.atoms)
        needed = -np.expm1(self._costs[count] - self._costs[count + 1])
        return bool(share > (0.25 if count else 0.5) * needed)

    def _best_on_sample(self, op: Sampled, fit: Residual) -> list[Atoms]:
        """The place that explains most once the present atoms have adjusted."""
        table = op.table
        if len(fit.atoms):
            columns = jacobian(fit, free_axes(fit))
            basis = linalg.orth(columns / _lengths(columns))
            table = table - table @ basis @ basis.T
        lengths = np.linalg.norm(table, axis=1) + 1e-7 * np.linalg.norm(op.table, axis=1)
        values = table @ fit.residual / np.where(lengths > 0, lengths, 1)
        best = [heights(values, self.kind).argmax()]
        if not self._is_promising(fit, values[best[0]] ** 2 / op.count / fit.variance):
            return []
        return [Atoms(op.space.sample[best], np.zeros(1), signs_of(values[best], self.kind))]

    def _pruned(self, fit: Residual, tol: float = FINE) -> Residual:
        """Drop the atoms that do not earn their penalty."""
        while count := len(fit.atoms):
            step = np.expm1(np.diff(self._costs)[min(count, self._most) - 1])
            worth = Uncertainty(fit).losses() / (fit.variance + self._floor) / step
            order = np.argsort(worth)
            weak = order[: np.count_nonzero(worth < 1)]
            space = self.op.space  # Of two neighbours that share one spike, one must stay.
            weak = weak[space.thin(fit.atoms.points[weak], 2 * np.pi * space.resolution)]
            for dropped in [weak] * (len(weak) > 1) + [order[:1]] * bool(worth.min() < 2):
                trial = self.refit(fit.atoms[np.delete(np.arange(count), dropped)], tol)
                if self.score(trial) <= self.score(fit):
                    fit = trial
                    break
            else:
                break
        return fit

    def _along_path(self, empty: Residual, best: Residual) -> Residual:
        """Try the supports of the BLasso, which is convex and sees all spikes at once."""
        values = empty.field.peaks(self.kind, 0.0, 0.9)[1]
        lam, atoms = float(heights(values, self.kind).max(initial=0)), empty.atoms
        for _ in range(10 if self.op.coherent else 2):
            lam /= 10 if self.op.coherent else 2.5
            if not lam or best.variance <= self._floor:
                break
            shrunk = Penalised(self.objective, lam).sketch(atoms, 1e-2, 10)
            atoms = shrunk.atoms
            if not len(atoms):
                continue
            heavy = atoms[np.argsort(-atoms.masses)[: self._most]]
            trial = self.refit(heavy)
            # Pruning cannot win back more than the penalties of the atoms that it drops.
            if self.op.coherent or self.score(trial) - self._costs[
                len(trial.atoms)
            ] / 3 < self.score(best):
                best = min(best, self._climb(self._pruned(trial, ROUGH)), key=self.score)
            if len(atoms) >= self._most or (self.op.coherent and shrunk.variance < best.variance):
                break
        return best


def _lengths(columns: Array) -> Array:
    return np.linalg.norm(columns, axis=0) + ~columns.any(axis=0)
