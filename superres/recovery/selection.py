"""How many spikes: the support with the best penalised likelihood, for an unknown noise level.

The score is the log of the residual's variance, plus for each spike the fall in it that pure noise
gives with probability alpha. So a single spike must be significant, and a group of equal spikes,
none of which stands out from the rest, can be significant together.
"""

from __future__ import annotations

import numpy as np

from lasserre.common import Array, Seed
from lasserre.sliding import Atoms

from ..calibration import DEGREES, explained_share, simulated_suprema, tail_weights
from ..estimators.fit import Residual
from ..estimators.objectives import Objective
from ..estimators.penalised import SIDELOBE, Penalised
from ..operators.base import heights, signs_of
from ..operators.sampled import Sampled
from .uncertainty import Uncertainty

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
        volumes = self.op.curvatures(self.kind)
        if volumes is None:  # As many independent tests as give the same supremum.
            from scipy.special import chdtrc

            tops, _ = simulated_suprema(self.op, self.kind, alpha, seed, unit=True)
            weights = tuple((DEGREES == 1) * alpha / chdtrc(1, np.quantile(tops, 1 - alpha) ** 2))
        else:
            weights = tail_weights(volumes)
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
        steps = 60 if tol < ROUGH or self.op.coherent else 15
        fit = self._problem.evaluate(atoms)
        return self._problem.refine(fit, FINE if self.op.coherent else tol, steps)

    def best(self) -> Residual:
        empty = self._problem.evaluate(self.objective.no_atoms())
        fit = self._climb(empty)
        hidden = self.values <= SMALL and fit.variance > EXPLAINED * empty.variance
        if hidden or self.op.coherent:
            fit = self._along_path(empty, fit)
        return self._climb(self._pruned(self.refit(fit.atoms, FINE)), FINE)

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
        # A neighbour has absorbed part of a close spike, so its peak understates what it explains.
        worth = shares[0] > 0.25 * -np.expm1(-costs[0])
        return [peaks[:size]] * bool(size > 1 and scores.min() < 0) + [peaks[:1]] * bool(worth)

    def _best_on_sample(self, op: Sampled, fit: Residual) -> list[Atoms]:
        """The place that explains most once the present atoms have adjusted."""
        table = op.table
        if len(fit.atoms):
            basis = np.linalg.qr(fit.frame.rows.reshape(-1, op.size).T)[0]  # type: ignore[attr-defined]
            table = table - table @ basis @ basis.T
        lengths = np.linalg.norm(table, axis=1) + 1e-7 * np.linalg.norm(op.table, axis=1)
        values = table @ fit.residual / np.where(lengths > 0, lengths, 1)
        best = [heights(values, self.kind).argmax()]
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
