"""The search for significant spikes on any operator, with the sliding engine's Newton method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.blasso import SIDELOBE, Blasso
from ..estimators.fit import LeastSquares
from ..estimators.objectives import SpikeProblem
from ..operators.base import Operator
from ..operators.duals import point_heights, signs_of
from .beam import BeamSearch
from .likelihood import PenalisedLikelihood, SpikeCosts
from .stepwise import CROWDED, FINE, MAX_ROUNDS, ROUGH
from .uncertainty import Uncertainty, free_axes, jacobian, needs_jacobian

SPARSE = 0.3  # While spikes use less than this share of the values, their energies add up.
FEW = 0.02  # While they use less than this share, only a spike's neighbours affect its peak.
NEIGHBOURHOOD = 4 * np.pi  # In resolutions.
SMALL = 600  # With at most this many real values, the BLasso's path is searched as well,
EXPLAINED = 0.1  # unless less than this share of y's variance is left.
FEW_VALUES = 64  # With aliases and at most this many in a snapshot, a beam search replaces that.
UNAMBIGUOUS = 0.4  # Spikes that fit well with this share of a snapshot's values are no aliases.


class SpikeSelection(PenalisedLikelihood[LeastSquares]):
    """Searches supports for one data set."""

    def __init__(self, objective: SpikeProblem, costs: SpikeCosts, floor: float) -> None:
        super().__init__(costs, objective.op.space, floor)
        self.objective = objective
        self.op = objective.op
        self.kind = objective.kind
        self._problem = Blasso(objective, 0.0)
        self._total = objective.size(objective.y) ** 2

    def evaluate(self, atoms: Atoms) -> LeastSquares:
        return self._problem.evaluate(atoms)

    def best(self) -> LeastSquares:
        none = self.objective.no_atoms()
        if self._total <= self.floor:
            return self.evaluate(none)
        fit = self.climb(self.evaluate(none))
        hidden = self.op.values <= SMALL * self.op.snapshots
        hidden &= fit.variance > EXPLAINED * self._total
        hidden &= bool(len(fit.atoms)) or not self.op.weight_shape
        confusable = self.op.has_aliases and len(fit.atoms) > 2
        if self.op.has_aliases and self.op.can_scan and self.op.single.values <= FEW_VALUES:
            fit = self._by_beam(fit, hidden)
        elif self.costs.most and (hidden or confusable or self.op.coherent):
            fit = self._along_path(fit)
            if confusable and self.op.can_scan:
                fit = self.settled(fit)
        if fit.variance > self.floor and (whitened := self.op.whitened()):
            fit = min(fit, self._from_whitened(*whitened), key=self.score)
        final = self.pruned(self.refit(fit.atoms, FINE))
        unchanged = len(final.atoms) == len(fit.atoms) and (
            not len(fit.atoms) or self.score(fit) - self.score(final) < self.costs.steps[0] / 10
        )
        return final if unchanged else self.climb(final, FINE)

    def parameters(self, fit: LeastSquares) -> int:
        return Uncertainty(fit).parameters

    def settled(self, fit: LeastSquares) -> LeastSquares:
        """Climb and exchange until neither gains."""
        for _ in range(MAX_ROUNDS):
            before = fit
            fit = self.pruned(self._exchanged(self.climb(fit)), ROUGH)
            if not self.has_room(fit) or not self.is_better(fit, before):
                break
        return fit

    def _exchanged(self, fit: LeastSquares) -> LeastSquares:
        """Take each atom out in turn, and put one back wherever it explains most."""
        for place in fit.atoms.points:
            index = np.linalg.norm(fit.atoms.points - place, axis=1).argmin(keepdims=True)
            rest = self.refit_without(fit.atoms.without(index))
            best = self.best_place(rest) if rest.variance > self.floor else None
            if best is not None:
                fit = min(fit, self.refit(rest.atoms + best[0]), key=self.score)
        return fit

    def refit_without(self, atoms: Atoms) -> LeastSquares:
        """The fit of the atoms that are left while one is exchanged."""
        return self.refit(atoms)

    def losses(self, fit: LeastSquares) -> Array:
        return Uncertainty(fit).losses()

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> LeastSquares:
        fit = self.evaluate(atoms)
        if needs_jacobian(fit):
            return self._gauss_newton(self._problem.refine(fit, FINE, 25))
        return self._problem.refine(fit, tol, 15 if tol == ROUGH else 60)

    def _gauss_newton(self, fit: LeastSquares) -> LeastSquares:
        """Steps by QR, which resolve directions that Newton's Gram matrix has rounded away.

        They may climb the wall of a curved valley for a while; the best point is kept.
        """
        best = fit
        for _ in range(10 if len(fit.atoms) else 0):
            atoms = fit.atoms
            axes = free_axes(fit)
            columns = jacobian(fit, axes)
            scales = _lengths(columns)
            step = np.linalg.lstsq(columns / scales, fit.residual, rcond=1e-14)[0] / scales
            change = np.einsum("kij,kj->ki", axes, step.reshape(len(atoms), -1))
            masses = atoms.masses + change[:, 0]
            moves = change[:, 1:] / atoms.masses[:, None]
            gain = np.sum((columns @ step) ** 2) / self.op.count
            if masses.min() <= 0 or abs(moves).max() > 1 or gain < FINE * fit.variance:
                break
            places = self.space.chart(atoms.points, fit.derivatives.gradients).move(moves)
            fit = self.evaluate(Atoms(places, masses, atoms.signs))
            best = min(best, fit, key=self.score)
        return best

    def _from_whitened(self, white: Operator, convert: Array) -> LeastSquares:
        """Orthonormal features colour the noise, but straighten the valleys where Newton crawls."""
        y = self.objective.y
        floor = (4 * self.op.rounding * float(np.linalg.norm(abs(convert) @ abs(y)))) ** 2
        other = SpikeSelection(replace(self.objective, op=white, y=convert @ y), self.costs, floor)
        atoms = other.climb(other.evaluate(self.objective.no_atoms())).atoms
        return self.pruned(self.refit(atoms))

    def additions(self, fit: LeastSquares, depth: int) -> Iterator[Atoms]:
        """The batch of peaks that promises the best score, the best peak, and the best place."""
        if not self.has_room(fit):
            return
        if not self.op.coherent and not (self.op.has_aliases and self.op.can_scan):
            peaks, shares = self.peaks(fit)
            count = len(fit.atoms)
            room = max(int(SPARSE * self.op.values / self.costs.width) - count, 1)
            costs = np.cumsum(self.costs.steps[count : count + min(room, len(peaks))])
            # The shares of overlapping peaks overstate their sum, so some variance is kept back.
            least = 1e-3 if self.costs.width * len(costs) < FEW / 5 * self.op.values else 0.05
            scores = np.log(np.maximum(1 - np.cumsum(shares[: len(costs)]), least)) + costs
            if len(costs) and scores.argmin() > 0 and scores.min() < 0:
                yield fit.atoms + peaks[: 1 + int(scores.argmin())]
            if len(costs) and self.is_promising(fit, shares[0] * self._doubt(fit, peaks[:1])):
                yield fit.atoms + peaks[:1]
        best = self.best_place(fit)
        if best is not None and self.is_promising(fit, best[1]):
            yield fit.atoms + best[0]

    def _doubt(self, fit: LeastSquares, peak: Atoms) -> float:
        """Far from a few other atoms, a peak explains no more than it seems to, and needs more."""
        if not 0 < self.costs.width * len(fit.atoms) < FEW * self.op.values:
            return 1.0
        pairs = self.space.pairs((fit.atoms + peak).points, NEIGHBOURHOOD * self.space.resolution)
        return 1.0 if (pairs == len(fit.atoms)).any() else 1 / 3

    def peaks(self, fit: LeastSquares) -> tuple[Atoms, Array]:
        """Atoms at the peaks of F* r, and the share of the variance that each explains alone."""
        # The fit's own correlation would keep its grid, which may be large, as long as the fit.
        correlation = self.op.dual_function(fit.residual / self.op.count)
        peaks = self._problem.guess(*correlation.peaks(self.kind, 0.0, SIDELOBE))
        shares = peaks.masses**2 * self.op.energies(peaks.points) / self.op.count / fit.variance
        order = np.argsort(-shares, kind="stable")
        return peaks[order], shares[order]

    def best_place(self, fit: LeastSquares) -> tuple[Atoms, float] | None:
        """The atom that explains most once the others have adjusted, and its share."""
        if not self.op.can_scan:
            return None
        basis = np.empty((self.op.single.size, 0))
        if len(fit.atoms):
            if needs_jacobian(fit):
                columns = jacobian(fit, free_axes(fit))
            else:
                # A move shifts all snapshots together, so it frees no single one of them.
                rows = fit.dictionary.rows[:, : 1 if self.op.weight_shape else None]
                columns = rows.reshape(-1, len(basis)).T
            basis = linalg.orth(columns / _lengths(columns))
        places, values = self.op.scan(fit.residual, basis)
        height = point_heights(values, self.kind)
        best = [int(height.argmax())]
        atom = Atoms(places[best], np.zeros(1), signs_of(values[best], self.kind))
        return atom, max(float(height.max()), 0) ** 2 / self.op.count / fit.variance

    def _by_beam(self, best: LeastSquares, hidden: bool) -> LeastSquares:
        """Try the supports of a beam search, if spikes may be `hidden` or these may be aliases."""
        # Coherent snapshots say no more about the places than one does.
        width = self.op.freedom + 1 + (self.kind == "complex")
        room = self.op.single.values / width
        # In a single one, a few wrong spikes can explain nine tenths of the variance.
        hidden |= not self.op.weight_shape and best.variance > EXPLAINED**2 * self._total
        if not hidden and len(best.atoms) <= UNAMBIGUOUS * room:
            return best
        most = min(int(CROWDED * room), self.costs.most)
        for atoms in BeamSearch(self.objective).supports(most):
            if len(atoms) > len(best.atoms) + 1 and best.variance < EXPLAINED * self._total:
                break
            trial = self.refit(atoms)
            if self.score(trial) < self.score(best):
                best = self.climb(self.pruned(trial, ROUGH))
        return best

    def _along_path(self, best: LeastSquares) -> LeastSquares:
        """Try the supports of the BLasso, which is convex and sees all spikes at once."""
        coherent = self.op.coherent
        atoms = self.objective.no_atoms()
        values = self.evaluate(atoms).correlation.peaks(self.kind, 0.0, 0.9)[1]
        lam = float(point_heights(values, self.kind).max(initial=0))
        for _ in range(10 if coherent else 2 + self.op.has_aliases):
            lam /= 10 if coherent else 2.5
            if not lam or best.variance <= self.floor:
                break
            shrunk = Blasso(self.objective, lam).sketch(atoms, 1e-2, 10)
            atoms = shrunk.atoms
            if not len(atoms):
                continue
            trial = self.refit(atoms[np.argsort(-atoms.masses)[: self.costs.most]])
            # Pruning cannot win back more than the penalties of the atoms that it drops.
            hope = self.score(trial) - self.costs.totals[len(trial.atoms)] / 3
            if coherent or self.op.has_aliases or hope < self.score(best):
                best = min(best, self.climb(self.pruned(trial, ROUGH)), key=self.score)
            if len(atoms) >= self.costs.most or (coherent and shrunk.variance < best.variance):
                break
        return best


def _lengths(columns: Array) -> Array:
    return np.linalg.norm(columns, axis=0) + ~columns.any(axis=0)
