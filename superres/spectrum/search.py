"""Which lines: add the peaks that stand out from their surroundings, refit, and drop the rest."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.blasso import SIDELOBE, Blasso
from ..estimators.fit import LeastSquares
from ..estimators.objectives import SpikeProblem
from ..inputs import stored_precision
from ..recovery.stepwise import CROWDED, FINE, ROUGH
from ..recovery.uncertainty import Uncertainty
from ..thresholds import explained_share, gaussian_level, tube_formula
from .noise import NARROWEST, Background, innovation
from .record import Record

TRIAL = 0.6  # A peak with this share of the power that it needs is fitted before it is judged.
MASKED = 6  # The highest peaks that are fitted in case their own leakage hides them,
MASKED_ROUNDS = 4  # in this many rounds.
EDGE = 0.2  # In bins. Nearer to 0, or to 1/2 in a real series, a line is part of the trend.
CLOSE = 1.5  # In bins. Lines this close may only mimic one line whose amplitude drifts.
LOW_BINS = 16  # Below this bin, a local median says too little about a steep spectrum.
RED = 0.2  # Noise with a higher correlation between neighbours is red.
MAX_ROUNDS = 40


class Search:
    """The lines of one series. `white` is None where the residual is to decide."""

    def __init__(self, op: Record, series: Array, alpha: float, white: bool | None) -> None:
        self.series, self._alpha, self._white = series, alpha, white
        self.use(op)
        error = max(4 * op.rounding, stored_precision(series))
        self.floor = error**2 * float(np.vdot(series, series).real) / op.count
        # A real series has half as many frequencies.
        volumes = tuple(v / (1 if op.is_complex else 2) for v in op.fourier.volumes("complex"))
        self._weights = tube_formula(volumes, 2)
        self._chance = float(np.exp(-gaussian_level(self._weights, alpha) / 2))
        self._parts = 1 + op.is_complex

    def use(self, op: Record) -> None:
        self.op = op
        self._objective = SpikeProblem("blasso", op, op.detrended(self.series), "complex")
        self._problem = Blasso(self._objective, 0.0)

    def freedom(self, lines: int) -> int:
        return self._parts * (self.op.count - self.op.basis.shape[1]) - 3 * lines

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> LeastSquares:
        fit = self._problem.evaluate(atoms)
        return self._problem.refine(fit, tol, 15 if tol == ROUGH else 40)

    def background(self, fit: LeastSquares) -> Background:
        return Background(self.op, fit.residual, -fit.atoms.points[:, 0], self.floor)

    def is_white(self, background: Background) -> bool:
        return background.is_white if self._white is None else self._white

    def variance(self, fit: LeastSquares) -> float:
        """Of white noise, allowing for what the fit has taken."""
        return fit.variance * self._parts * self.op.count / max(self.freedom(len(fit.atoms)), 1)

    def needed(self, fit: LeastSquares, places: Array, fitted: bool, white: bool = False) -> Array:
        """The variance that a line at each place must explain."""
        if white or self.is_white(background := self.background(fit)):
            share = explained_share(
                self._weights, self._alpha, self.freedom(len(fit.atoms) - fitted)
            )
            return np.full(len(places), (fit.variance + self.floor) * share / (1 - fitted * share))
        powers = background.local(-places[:, 0], self._chance)[1]
        if fitted:
            # A line that drifts has a skirt of noise, which only the nearest bins show.
            pairs = self.op.space.pairs(self._folded(places), CLOSE / self.op.length).ravel()
            skirts = background.local(-places[pairs, 0], self._chance, NARROWEST)[1]
            masses = fit.atoms.masses[pairs].reshape(-1, 2)
            weaker = (masses <= masses[:, ::-1]).ravel()
            np.maximum.at(powers, pairs[weaker], skirts[weaker])
        return powers * 2 / self._parts / self.op.count

    def _folded(self, places: Array) -> Array:
        return places if self.op.is_complex else abs(places - 0.5)

    def run(self) -> LeastSquares:
        fit = self.settle(self._problem.evaluate(self._objective.no_atoms()))
        return self.polish(fit.atoms)

    def polish(self, atoms: Atoms) -> LeastSquares:
        fit = self.pruned(self.refit(atoms, FINE), FINE)
        while len(red := self._red_noise(fit)):
            fit = self.pruned(
                self.refit(fit.atoms[np.delete(np.arange(len(fit.atoms)), red)], FINE), FINE
            )
        return fit

    def _red_noise(self, fit: LeastSquares) -> Array:
        """The slow lines that first-order autoregressive noise explains as well, for fewer terms.

        Lines fitted to red noise whiten the residual and empty the bins that would expose them.
        """
        bins, op = self.bins_from(fit.atoms, 0.0), self.op
        if self._white or not len(bins):
            return np.empty(0, dtype=int)
        limit = op.length / 5 if self.is_white(self.background(fit)) else LOW_BINS
        suspects = np.flatnonzero(bins < limit)
        suspects = suspects[np.argsort((fit.atoms.masses * bins)[suspects])][:LOW_BINS]
        share = explained_share(self._weights, self._alpha, self.freedom(len(bins) - 1))
        rest, count = fit.residual, 0
        variance, pole = innovation(op, rest)
        # Near a unit root, fitted lines gain about twice what they would from stationary noise.
        best, cost = np.log(variance + self.floor), -np.log1p(-share) * (1 + max(pole, 0))
        for taken, line in enumerate(suspects, 1):
            rest = rest + op.dictionary(fit.atoms.points[[line]]).synthesize(
                fit.atoms.weights[[line]]
            )
            variance, pole = innovation(op, rest)
            score = np.log(variance + self.floor) - taken * cost
            if score < best and pole > RED:
                best, count = score, taken
        return suspects[:count]

    def settle(self, fit: LeastSquares) -> LeastSquares:
        """Grow and prune until that finds no more lines."""
        for attempt in range(4):
            before = fit
            for turn in range(MAX_ROUNDS):
                peaks = self._peaks(fit, masked=turn < MASKED_ROUNDS and not attempt)
                if not len(peaks):
                    break
                grown = self.refit(fit.atoms + peaks)
                stuck, fit = len(grown.atoms) <= len(fit.atoms), grown
                if stuck and grown.variance > before.variance / 2:
                    break
            if fit is before:
                break
            grown, fit = fit, self.pruned(fit, ROUGH)
            if fit is grown or len(fit.atoms) <= len(before.atoms):
                break
        return fit

    def lowest_peak(self, fit: LeastSquares, bins: float) -> Atoms:
        """The highest peak within that many bins of frequency zero, if there is one."""
        peaks = self._problem.guess(*fit.correlation.peaks("complex", 0.0, SIDELOBE))
        return peaks[self.bins_from(peaks, 0.0) < bins][:1]

    def bins_from(self, atoms: Atoms, place: float) -> Array:
        return abs((atoms.points[:, 0] - place + 0.5) % 1.0 - 0.5) * self.op.length

    def _peaks(self, fit: LeastSquares, masked: bool) -> Atoms:
        room = int(CROWDED * self.freedom(0) / 3) - len(fit.atoms)
        if fit.variance <= self.floor or room <= 0:
            return fit.atoms[:0]
        places, values = fit.correlation.peaks("complex", 0.0, 0.0)
        if not self.op.is_complex:
            places, values = places[places[:, 0] >= 0.5], values[places[:, 0] >= 0.5]
        peaks = self._problem.guess(places, values)
        for edge in (0.0,) if self.op.is_complex else (0.0, 0.5):
            peaks = peaks[self.bins_from(peaks, edge) > EDGE]
        gains = peaks.masses**2 * self.op.energy / self.op.count
        chosen = gains > TRIAL * self.needed(fit, peaks.points, False)
        if masked and len(peaks):
            white = self.needed(fit, peaks.points[:1], False, white=True)[0]
            chosen[:MASKED] |= gains[:MASKED] > TRIAL * white
        peaks = peaks[chosen][:room]
        return peaks[peaks.masses > SIDELOBE * peaks.masses.max(initial=0)]

    def pruned(self, fit: LeastSquares, tol: float) -> LeastSquares:
        while count := len(fit.atoms):
            spread, atoms = Uncertainty(fit), fit.atoms
            needed = self.needed(fit, atoms.points, True)
            worth = spread.losses() / needed
            # An amplitude within about two errors of zero belongs to a pair that cancels.
            errors = np.einsum("kii->k", spread.covariances()[:, :2, :2]) * needed
            worth = np.minimum(worth, atoms.masses**2 / errors * -np.log(self._chance) / 2)
            weak = np.argsort(worth)[: np.count_nonzero(worth < 1)]
            if not len(weak):
                break
            # A line's neighbours may be weak only because of it, so they wait their turn.
            folded = self._folded(atoms.points[weak])
            weak = weak[self.op.space.thin(folded, CLOSE / self.op.length)]
            fit = self.refit(atoms[np.delete(np.arange(count), weak)], tol)
        return fit
