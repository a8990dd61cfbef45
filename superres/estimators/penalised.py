"""One BLasso, as a problem for the sliding engine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, DualityGap, refine, slide

from ..operators.base import heights, signs_of
from .fit import Residual
from .objectives import Candidate, Objective

SIDELOBE = 0.3  # Peaks below this share of the top may be its sidelobes, so they wait a round.
PROOF_SHARE = 0.1  # Of the gap that is asked for, the supremum's slack may take this much.
LEEWAY = 30  # Newton's tolerance may rise this much, and still be well inside the gap's.
MAX_STEPS = 60


class Penalised:
    """The BLasso on the operator of `objective`, at any penalty and for any data."""

    def __init__(self, objective: Objective, lam: float, y: Array | None = None) -> None:
        self.op, self.kind, self.lam = objective.op, objective.kind, lam
        self.y = objective.y if y is None else y
        self._own = replace(objective, name="blasso", y=self.y, lam=lam)

    def evaluate(self, atoms: Atoms) -> Residual:
        return Residual(self.op, self.y, self.lam, atoms)

    def refine(self, fit: Residual, tol: float, max_iter: int = MAX_STEPS) -> Residual:
        tol = self.reachable(fit.atoms, tol)
        return refine(self.evaluate, self.op.space, fit, tol=tol, max_iter=max_iter)

    def reachable(self, atoms: Atoms, tol: float) -> float:
        """Places are floats, so at high frequencies Newton's error cannot fall to every `tol`."""
        floor = self.op.rounding * self.op.energy / self.op.count * atoms.masses.max(initial=0)
        return float(np.clip(floor / (self.lam or np.inf), tol, LEEWAY * tol))

    def peaks(self, fit: Residual, tol: float) -> Atoms:
        places, values = fit.field.peaks(self.kind, self.lam * (1 + tol), SIDELOBE)
        room = max(self.op.count // 2 - len(fit.atoms), self.op.count // 8, 2)
        return self.guess(places[:room], values[:room])

    def guess(self, places: Array, values: Array) -> Atoms:
        """Atoms at peaks of the field, with the masses that they would have alone."""
        masses = np.maximum(heights(values, self.kind) - self.lam, 0)
        masses *= 0 if self.op.coherent else self.op.count / self.op.energy
        return Atoms(places, masses, signs_of(values, self.kind))

    def dual(self, fit: Residual) -> Array:
        return fit.residual / (self.op.count * self.lam)

    def prove(self, fit: Residual, tol: float) -> DualityGap:
        """The evidence is a bound on the height of `dual(fit)`."""
        height, places = fit.field.supremum(
            self.kind, self.lam, PROOF_SHARE * tol, fit.atoms.points
        )
        height /= self.lam
        gap = self._own.judge(fit.atoms, fit.residual, self.dual(fit), height).gap
        peaks = self.guess(places, fit.field(places)) if len(places) else fit.atoms[:0]
        return DualityGap(gap, peaks, height)

    def solve(self, atoms: Atoms, tol: float, max_iter: int) -> tuple[Residual, float, str]:
        """The solution, a bound on the height of its dual, and why it stopped short, if it did."""
        outcome = slide(self, atoms, tol=tol, max_iter=max_iter)
        return outcome.fit, outcome.proof.evidence, outcome.message

    def sketch(self, atoms: Atoms, tol: float, max_iter: int) -> Residual:
        """A solution that only the quick search for peaks has checked."""
        return slide(_Unproved(self._own, self.lam), atoms, tol=tol, max_iter=max_iter).fit

    def judge(self, objective: Objective, fit: Residual, height: float) -> Candidate:
        """What this fit and its dual are worth for another objective."""
        residual = fit.residual if objective.y is self.y else objective.y - (self.y - fit.residual)
        return objective.judge(fit.atoms, residual, self.dual(fit), height)


class _Unproved(Penalised):
    def prove(self, fit: Residual, tol: float) -> DualityGap:
        return DualityGap(0.0, fit.atoms[:0])
