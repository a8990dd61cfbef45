"""One BLasso, as a problem for the sliding engine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, DualityGap, refine, slide

from ..operators.duals import point_heights, signs_of
from .eliminated import refine_snapshots
from .fit import LeastSquares
from .objectives import PrimalDual, SpikeProblem

SIDELOBE = 0.3  # Peaks below this share of the top may be its sidelobes, so they wait a round.
PROOF_SHARE = 0.1  # Of the gap that is asked for, the supremum's slack may take this much.
LEEWAY = 30  # Newton's tolerance may rise this much, and still be well inside the gap's.
MAX_STEPS = 60


class Blasso:
    """The BLasso on the operator of `objective`, at any penalty and for any data."""

    def __init__(self, objective: SpikeProblem, lam: float, y: Array | None = None) -> None:
        self.op = objective.op
        self.kind = objective.kind
        self.lam = lam
        self.y = objective.y if y is None else y
        self._own = replace(objective, name="blasso", y=self.y, lam=lam)

    def evaluate(self, atoms: Atoms) -> LeastSquares:
        return LeastSquares(self.op, self.y, self.lam, atoms)

    def refine(self, fit: LeastSquares, tol: float, max_iter: int = MAX_STEPS) -> LeastSquares:
        tol = self.reachable(fit.atoms, tol)
        if self.op.weight_shape and len(fit.atoms) <= self.op.single.dense_atoms:
            return refine_snapshots(fit, tol, max_iter)
        return refine(self.evaluate, self.op.space, fit, tol=tol, max_iter=max_iter)

    def reachable(self, atoms: Atoms, tol: float) -> float:
        """Places are floats, so at high frequencies Newton's error cannot fall to every `tol`."""
        floor = self.op.rounding * self.op.energy / self.op.count * atoms.masses.max(initial=0)
        return float(np.clip(floor / (self.lam or np.inf), tol, LEEWAY * tol))

    def peaks(self, fit: LeastSquares, tol: float) -> Atoms:
        places, values = fit.correlation.peaks(self.kind, self.lam * (1 + tol), SIDELOBE)
        count = self.op.single.count
        room = max(count // 2 - len(fit.atoms), count // 8, 2)
        return self.guess(places[:room], values[:room])

    def guess(self, places: Array, values: Array) -> Atoms:
        """Atoms at peaks of the correlation, with the masses that they would have alone."""
        masses = np.maximum(point_heights(values, self.kind) - self.lam, 0)
        masses *= 0 if self.op.coherent else self.op.count / self.op.energies(places)
        return Atoms(places, masses, signs_of(values, self.kind))

    def dual(self, fit: LeastSquares) -> Array:
        return fit.residual / (self.op.count * self.lam)

    def prove(self, fit: LeastSquares, tol: float) -> DualityGap:
        """The evidence is a bound on the height of `dual(fit)`."""
        height, places = fit.correlation.supremum(
            self.kind, self.lam, PROOF_SHARE * tol, fit.atoms.points
        )
        height /= self.lam
        gap = self._own.judge(fit.atoms, fit.residual, self.dual(fit), height).gap
        peaks = self.guess(places, fit.correlation(places)) if len(places) else fit.atoms[:0]
        return DualityGap(gap, peaks, height)

    def solve(self, atoms: Atoms, tol: float, max_iter: int) -> tuple[LeastSquares, float, str]:
        """The solution, a bound on the height of its dual, and why it stopped short, if it did."""
        result = slide(self, atoms, tol=tol, max_iter=max_iter)
        return result.fit, result.proof.evidence, result.message

    def sketch(self, atoms: Atoms, tol: float, max_iter: int) -> LeastSquares:
        """A solution that only the quick search for peaks has checked."""
        return slide(_UnprovedBlasso(self._own, self.lam), atoms, tol=tol, max_iter=max_iter).fit

    def judge(self, objective: SpikeProblem, fit: LeastSquares, height: float) -> PrimalDual:
        """What this fit and its dual are worth for another objective."""
        residual = fit.residual if objective.y is self.y else objective.y - (self.y - fit.residual)
        return objective.judge(fit.atoms, residual, self.dual(fit), height)


class _UnprovedBlasso(Blasso):
    def prove(self, fit: LeastSquares, tol: float) -> DualityGap:
        return DualityGap(0.0, fit.atoms[:0])
