"""The search for knots. Neighbouring knots look much alike, so it looks ahead and exchanges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.fit import LeastSquares
from ..inputs import Observations
from ..recovery.api import RecoveryPlan
from ..recovery.selection import SpikeSelection
from ..recovery.stepwise import FINE, ROUGH
from ..results import RecoveryChecks
from .powers import TruncatedPowers


class KnotSelection(SpikeSelection):
    op: TruncatedPowers

    @property
    def lookahead(self) -> int:  # type: ignore[override]
        """A bump takes degree + 2 knots, none of which explains much alone."""
        return self.op.degree + 1

    def best(self) -> LeastSquares:
        fit = self.evaluate(self.objective.no_atoms())
        return self.pruned(self.refit(self.settled(fit).atoms, FINE))

    def additions(self, fit: LeastSquares, depth: int) -> Iterator[Atoms]:
        if self.has_room(fit) and (best := self.best_place(fit)):
            yield fit.atoms + best[0]

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> LeastSquares:
        """Gauss-Newton steps on the places alone, each with the weights that fit best there.

        A weight may change its sign, which the sliding engine's masses cannot. With that engine's
        refit the search takes up to four times as long.
        """
        fit = self._reweighted(atoms.points)
        for _ in range((8 if tol == ROUGH else 40) if len(atoms) and self.op.degree else 0):
            rows = fit.dictionary.rows
            slopes = _solved(rows.reshape(-1, self.op.size), fit.residual)[1::2]
            weights = fit.atoms.weights
            moves = np.clip(slopes / np.where(weights == 0, np.inf, weights), -0.2, 0.2)[:, None]
            for length in (1, 0.4, 0.1, 0.01):
                trial = self._reweighted(self.space.shift(fit.atoms.points, length * moves))
                if trial.variance < fit.variance:
                    break
            else:
                break
            before = fit
            fit = trial
            if (before.variance - fit.variance) * self.op.count < 10 * tol * fit.variance:
                break
        return fit

    def _reweighted(self, places: Array) -> LeastSquares:
        rows = self.op.dictionary(places).rows[:, 0]
        return self.evaluate(Atoms.of(places, _solved(rows, self.objective.y)))

    def refit_without(self, atoms: Atoms) -> LeastSquares:
        """The others stay where they are, or a neighbour would slide into the gap."""
        return self._reweighted(atoms.points)


def _solved(rows: Array, target: Array) -> Array:
    """The multiples of the rows that come nearest to the target."""
    scales = np.linalg.norm(rows, axis=1)
    scales[scales == 0] = 1
    return np.linalg.lstsq(rows.T / scales, target, rcond=1e-12)[0] / scales


class KnotPlan(RecoveryPlan):
    selection_type = KnotSelection
    least_noise = 1e-3  # At a smaller penalty, rounding would leave the dual too few digits.

    def check(self, data: Observations, atoms: Atoms, sigma: float) -> RecoveryChecks:
        op = cast(TruncatedPowers, data.op)
        if op.degree <= 1:
            # The BLasso's knots then lie at samples, where phi has no derivative.
            data = replace(data, op=op.with_fixed_knots())
        return super().check(data, atoms, sigma)
