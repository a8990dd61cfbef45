"""Which lines: add the peaks that stand out from their surroundings, refit, and drop the rest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, refine

from ..estimators.blasso import SIDELOBE
from ..estimators.fit import EXACT
from ..operators.dictionaries import ALL
from ..recovery.stepwise import CROWDED, FINE, ROUGH, Stepwise
from ..thresholds import explained_share, gaussian_level, tube_formula
from .autoregression import likeliest_autoregression, quick_autoregression
from .decays import damped_copies, decay_gains, decay_losses, steady_copies, transients
from .fit import TRIAL, LineFit
from .humps import LOW_BINS, Sidebands, noise_among
from .lines import exponents, replaced
from .record import Record
from .window import SpectralWindow

SURE_TRIAL = 0.9  # The same where the fit will tell little that the peak does not.
MASKED = 6  # The highest peaks that are fitted in case their own leakage hides them,
MASKED_ROUNDS = 4  # in this many rounds.
EDGE = 0.2  # In bins. Nearer to 0, or to 1/2 in a real series, a line is part of the trend.
CLOSE = 1.5  # In bins. Lines this close may only mimic one line whose amplitude drifts.
FREE_ROUNDS = 5  # Lines are added this many times before the search asks whether they are noise,
SHORTFALL = 4  # and this many of them need not earn anything.
EXACT_FIT = 100  # A variance within this multiple of the rounding is no noise.
LOST_BY_DIFFERENCES = 0.5  # A peak that keeps a smaller share of its amplitude is no line.
CURVED = 3.5  # Standard errors from which a term of the trend is a curve in the data.
DECAY_COST = 0.8  # Of what a line must explain.
OWN_SKIRT = 7.0  # A line's frequency and decay feel its skirt c as they would white noise of 7 c.
WIDEST_SKIRT = 0.01  # Of a line's own power. So a skirt never hides a line of like amplitude.


class LineSelection(Stepwise[LineFit]):
    """The lines of one series, beside one trend. `white` is None where the residual is to decide.

    `series` has been multiplied by the record's gain. A variance below `floor` is its rounding.
    """

    lookahead = 40

    def __init__(
        self,
        op: Record,
        series: Array,
        window: SpectralWindow,
        floor: float,
        alpha: float,
        white: bool | None,
    ) -> None:
        self.op = op
        self.series = series
        self.detrended = op.detrended(series)
        self.window = window
        self.floor = floor
        self.alpha = alpha
        self.white = white
        self.parts = 1 + op.is_complex
        # A real series has half as many frequencies.
        share = self.parts / 2
        self._tube = tube_formula((share, share * op.steady_rates()), 2)
        self.chance = float(np.exp(-gaussian_level(self._tube, alpha) / 2))  # For one bin.

    def with_trend(self, degree: int, alternating: bool) -> LineSelection:
        op = self.op.with_terms(degree, alternating)
        return LineSelection(op, self.series, self.window, self.floor, self.alpha, self.white)

    def in_coloured_noise(self) -> LineSelection:
        return LineSelection(self.op, self.series, self.window, self.floor, self.alpha, False)

    def evaluate(self, atoms: Atoms) -> LineFit:
        return LineFit(
            self.op, self.detrended, atoms, self.floor, self.chance, self.window.independence
        )

    def refit(self, atoms: Atoms, tol: float = ROUGH) -> LineFit:
        steps = 15 if tol == ROUGH else 40
        fit = refine(self.evaluate, self.op.space, self.evaluate(atoms), tol=tol, max_iter=steps)
        if tol == ROUGH and fit.variance < EXACT**2 * self.floor:
            # What a rough fit leaves of nearly exact data would look like further lines.
            return refine(self.evaluate, self.op.space, fit, tol=FINE, max_iter=steps)
        return fit

    def reweighted(self, atoms: Atoms) -> Atoms:
        """The best weights at these places. Newton's method is slow to undo a pair that cancels."""
        if not 0 < len(atoms) <= self.op.dense_atoms:
            return atoms
        fit = self.evaluate(atoms)
        slopes, gradients = fit.derivatives[:2]
        width = 1 + gradients.shape[1]
        linear = np.flatnonzero(np.arange(len(atoms) * width) % width < 2)
        gram = fit.dictionary.coupling(atoms, ALL)[np.ix_(linear, linear)] / self.op.count
        pull = np.column_stack([slopes, gradients[:, 0]]).ravel()
        change = np.linalg.solve(gram + 1e-12 * np.diag(gram.diagonal() + 1e-100), -pull)
        return Atoms.of(atoms.points, atoms.weights + change.view(complex) * atoms.signs)

    def freedom(self, atoms: Atoms) -> int:
        return self.op.values - 3 * len(atoms) - int(np.count_nonzero(atoms.points[:, 1]))

    def is_white(self, fit: LineFit) -> bool:
        return fit.background.is_white if self.white is None else self.white

    def variance(self, fit: LineFit) -> float:
        """Of white noise, allowing for what the fit has taken."""
        return fit.variance * self.parts * self.op.count / max(self.freedom(fit.atoms), 1)

    def bins_from(self, atoms: Atoms, frequency: float) -> Array:
        return abs((atoms.points[:, 0] - frequency + 0.5) % 1.0 - 0.5) * self.op.length

    def explained(self, power: Array) -> Array:
        """The variance that a line explains if its bin has this power."""
        return power * 2 / self.parts / self.op.count

    def needed_in_white(self, fit: LineFit, fitted: bool) -> float:
        """The variance that a line must explain in white noise."""
        share = explained_share(self._tube, self.alpha, self.freedom(fit.atoms) + 3 * fitted)
        return (fit.variance + self.floor) * share / (1 - fitted * share)

    def line_cost(self, fit: LineFit) -> float:
        """The same as a fall in the log of the variance."""
        share = explained_share(self._tube, self.alpha, self.freedom(fit.atoms) + 3)
        return float(-np.log1p(-share))

    def needed(self, fit: LineFit, frequencies: Array, fitted: bool) -> Array:
        """The same at these frequencies, in the noise that the residual shows."""
        if self.is_white(fit):
            return np.full(len(frequencies), self.needed_in_white(fit, fitted))
        return self.explained(fit.background.local(frequencies, self.chance)[1])

    def _needed_broadly(self, fit: LineFit, frequencies: Array) -> Array:
        """The same in first-order autoregressive noise, whose level no single peak can raise."""
        needed = np.full(len(frequencies), self.needed_in_white(fit, False))
        if self.is_white(fit) or not self.op.is_even:
            return needed
        variance, pole = fit.innovation
        levels = variance / (abs(1 - pole * np.exp(2j * np.pi * frequencies)) ** 2 + 1e-300)
        return needed * (levels + self.floor) / (fit.variance + self.floor)

    def peaks(self, fit: LineFit, share: float) -> Atoms:
        """Steady lines at the residual's peaks, with the weights that they would have alone."""
        frequencies, values = fit.correlation.maxima(share)
        places = self.op.space.steady(frequencies)
        return Atoms.of(places, values * (self.op.count / self.op.energy))

    def has_room(self, fit: LineFit) -> int:
        return max(int(CROWDED * self.op.values / 3) - len(fit.atoms), 0)

    def additions(self, fit: LineFit, depth: int) -> Iterator[Atoms]:
        """The peaks that may be significant, and decays for the lines that seem to need them."""
        room = self.has_room(fit)
        if fit.variance <= self.floor or not room:
            return
        # Only a fresh start fits what stands out from the broad spectrum but not locally.
        masked = depth < MASKED_ROUNDS and (depth > 0 or not len(fit.atoms))
        peaks = self._candidates(fit, masked)[:room]
        gains = self._gains(peaks)
        atoms = fit.atoms
        if len(atoms):
            needed = self.needed(fit, fit.frequencies, False)
            # A damped line raises its own surroundings.
            needed = np.minimum(needed, self._needed_broadly(fit, fit.frequencies))
            least = np.maximum(TRIAL * DECAY_COST * needed, gains.max(initial=0) / 2)
            if not self.is_white(fit):
                # A mild decay will stay only if it explains nearly all that surrounds its line.
                around = self.explained(fit.background.surroundings())
                least = np.maximum(least, np.minimum(0.7 * around, 0.1 * self._gains(atoms)))
            decaying = (decay_gains(self.op, fit) > least) & (self.bins_from(atoms, 0.0) > CLOSE)
            if len(index := np.flatnonzero(decaying)):
                damped = damped_copies(self.op, fit, index)
                apart = abs(self._folded(peaks)[:, None] - self._folded(damped)) * self.op.length
                own = np.flatnonzero(
                    (apart < 2 * CLOSE * self.op.space.widths(damped.points)).any(1)
                )
                yield replaced(atoms, index, damped) + peaks.without(own)
        if len(peaks):
            yield atoms + peaks
        if self.op.is_even and len(transient := self._transient(fit)):
            yield atoms + transient

    def _transient(self, fit: LineFit) -> Atoms:
        """The likeliest line that dies early, and so is too broad to stand out as a peak."""
        lines, gains = transients(self.op, fit.residual)
        if not len(lines):
            return lines
        ratios = gains / (self._needed_by(fit, lines, False) * (1 + DECAY_COST / 2))
        lines = lines[np.argsort(-ratios)[: np.count_nonzero(ratios > SURE_TRIAL)]]
        return lines[~self.are_aliased_noise(fit, lines.points)][:1]

    def _needed_by(self, fit: LineFit, lines: Atoms, fitted: bool) -> Array:
        """`needed`, and for a damped line what slow noise leaks into it at its abrupt start."""
        needed = self.needed(fit, lines.points[:, 0], fitted)
        if self.is_white(fit):
            return needed
        leaks = 4 * abs(lines.points[:, 1]) / (abs(exponents(lines.points)) ** 2 + 1e-300)
        return needed - np.log(self.chance) * leaks * fit.variance / self.op.count

    def _gains(self, peaks: Atoms) -> Array:
        return peaks.masses**2 * self.op.energy / self.op.count

    def _candidates(self, fit: LineFit, masked: bool) -> Atoms:
        """The peaks that are worth a fit in this round, highest first."""
        white = self.is_white(fit)
        peaks = self.peaks(fit, SIDELOBE if white else 0.0)
        has_nyquist = self.op.is_even and not self.op.is_complex
        for edge in (0.0, 0.5) if has_nyquist else (0.0,):
            peaks = peaks[self.bins_from(peaks, edge) > EDGE]
        gains = self._gains(peaks)
        ratios = gains / self.needed(fit, peaks.points[:, 0], False)
        if masked:
            broadly = gains[:MASKED] / self._needed_broadly(fit, peaks.points[:MASKED, 0])
            ratios[:MASKED] = np.maximum(ratios[:MASKED], broadly)
        chosen = ratios > TRIAL
        peaks = peaks[chosen]
        gains = gains[chosen]
        ratios = ratios[chosen]
        if white and gains.sum() < 0.05 * fit.variance and self.window.sidelobe < SIDELOBE:
            # The noise level is then known, and only a neighbour can have absorbed part of a peak.
            lines = self.op.space.folded(fit.frequencies)
            apart = abs(self._folded(peaks)[:, None] - lines).min(axis=1, initial=np.inf)
            apart = np.minimum(apart * self.op.length, self.bins_from(peaks, 0.0))
            peaks = peaks[(ratios > SURE_TRIAL) | (apart < 3 * CLOSE)]
        peaks = peaks[~self.are_aliased_noise(fit, peaks.points)]
        # Lower peaks may be the sidelobes or the aliases of the highest, so they wait a round.
        share = np.clip(2.5 * self.window.sidelobe, SIDELOBE, 1.0)
        peaks = peaks[peaks.masses >= share * peaks.masses.max(initial=0)]
        return peaks[fit.correlation.summits(peaks.points[:, 0])]

    def are_aliased_noise(self, fit: LineFit, places: Array, weights: Array | None = None) -> Array:
        """Which peaks are slow noise that regular gaps, such as weekends, have carried there.

        The differences of successive samples keep a line's amplitude, and lose that of such noise.
        With `weights`, the places are those of fitted lines.
        """
        op = self.op
        aliased = np.zeros(len(places), dtype=bool)
        if self.window.sidelobe < SIDELOBE / 3 or not len(places) or fit.innovation[1] < 0.5:
            return aliased
        gain = op.gain[op.observed]
        residual = fit.residual[op.observed] * (2 / self.parts)
        shares = 1 / (gain[1:] ** -2 + gain[:-1] ** -2)
        changes = np.diff(residual / gain) * shares
        for index in range(len(places)):
            wave = op.waves(places[[index]])[0, op.observed]
            steps = np.diff(wave / gain)
            kept = np.vdot(steps, changes) / (abs(steps) ** 2 @ shares + 1e-300)
            if weights is None:
                plain = np.vdot(wave, residual) / np.vdot(wave, wave)
            else:
                plain = weights[index]
                kept = weights[index] + kept
            aliased[index] = abs(kept) < LOST_BY_DIFFERENCES * abs(plain)
        return aliased

    def _folded(self, atoms: Atoms) -> Array:
        return self.op.space.folded(atoms.points[:, 0])

    def is_better(self, trial: LineFit, fit: LineFit) -> bool:
        """Every term of a pruned fit has earned its place, so more terms or a closer fit win."""
        if self.freedom(trial.atoms) < self.freedom(fit.atoms):
            return trial.variance < fit.variance and not self._fits_noise(trial, fit)
        return trial.variance < 0.9 * fit.variance

    def is_astray(self, grown: LineFit, start: LineFit, depth: int) -> bool:
        return depth > FREE_ROUNDS and self._fits_noise(grown, start)

    def _fits_noise(self, larger: LineFit, fit: LineFit) -> bool:
        """Whether the added lines fall far short of their cost beside autoregressive noise.

        Each line that is fitted to band-limited noise exposes another, without end.
        """
        extra = len(larger.atoms) - len(fit.atoms) - SHORTFALL
        if extra <= 0 or not self.op.is_even or self.is_white(larger):
            return False
        gain = fit.autoregression.score - larger.autoregression.score
        return gain < extra * self.line_cost(larger)

    def removals(self, fit: LineFit) -> Iterator[Atoms]:
        """Without the lines that do not earn their place, or else without such decays."""
        atoms = fit.atoms
        background = fit.background
        surprise = -np.log(self.chance)
        alone = self._needed_by(fit, atoms, True)
        skirts = np.minimum(background.skirts, WIDEST_SKIRT * background.strengths)
        needed = alone + 2 * surprise * self.explained(background.skirt_levels(skirts))
        is_damped = atoms.points[:, 1] != 0
        losses = fit.uncertainty.losses()
        worth = losses / (needed * (1 + DECAY_COST / 2 * is_damped))
        # An amplitude within about two errors of zero belongs to a pair that cancels.
        errors = np.einsum("kii->k", fit.uncertainty.covariances()[:, :2, :2]) * alone
        worth = np.minimum(worth, atoms.masses**2 / errors * surprise / 2)
        worth[self.are_aliased_noise(fit, atoms.points, atoms.weights)] = 0
        decay_worth = np.full(len(atoms), np.inf)
        if is_damped.any():
            # In coloured noise, any skirt may be the wandering that a mild decay has caught.
            doubtful = self._is_mild(atoms) & (not self.is_white(fit))
            skirts = np.where(doubtful, background.possible_skirts, background.skirts)
            own_skirt = surprise * self.explained(OWN_SKIRT * skirts)
            decay_worth = decay_losses(self.op, fit.uncertainty) / (DECAY_COST * needed + own_skirt)
        weakest = np.minimum(worth, decay_worth)
        weak = np.argsort(weakest)[: np.count_nonzero(weakest < 1)]
        if not len(weak):
            return
        if self.window.sidelobe > SIDELOBE / 2:  # Then a line's aliases weaken it, too.
            weak = weak[: (len(weak) + 1) // 2]
        # A line's neighbours may be weak only because of it, so they wait their turn.
        reach = CLOSE * self.op.space.widths(atoms.points[weak]).max()
        weak = weak[self.op.space.thin(atoms.points[weak], reach / self.op.length)]
        steadied = weak[(decay_worth[weak] < 1) & ((worth[weak] >= 1) | self._is_mild(atoms)[weak])]
        yield self.reweighted(replaced(atoms, weak, steady_copies(self.op, atoms[steadied])))

    def _is_mild(self, atoms: Atoms) -> Array:
        """Whether each line lasts through the record, so that a steady one could stand for it."""
        return abs(atoms.points[:, 1]) * self.op.span < 4

    def run(self) -> LineFit:
        none = Atoms(np.empty((0, 3)), np.empty(0), np.empty(0, dtype=complex))
        fit = self._as_pairs(self.climb(self.evaluate(none)))
        if self.window.sidelobe > 0.6 and self.is_white(fit):
            fit = self._at_best_aliases(fit)
        return self.polish(fit.atoms)

    def polish(self, atoms: Atoms) -> LineFit:
        fit = self.pruned(self.refit(atoms, FINE))
        while len(noise := self._autoregressive_noise(fit)):
            fit = self.pruned(self.refit(fit.atoms.without(noise), FINE))
        return fit

    def _as_pairs(self, fit: LineFit) -> LineFit:
        """Two steady lines that beat can pass for one that decays. Take them if they fit better."""
        suspects = fit.atoms.points[(fit.atoms.points[:, 1] != 0) & self._is_mild(fit.atoms), 0]
        for frequency in suspects[:LOW_BINS] if self.has_room(fit) else ():
            line = abs(fit.frequencies - frequency).argmin(keepdims=True)
            places = self.op.space.steady(frequency + np.array([-0.3, 0.3]) / self.op.length)
            pair = Atoms.of(places, fit.atoms.weights[line].repeat(2) / 2)
            trial = self.pruned(self.refit(self.reweighted(replaced(fit.atoms, line, pair))), ROUGH)
            # Growth is the rarer of the two, and has to beat the pair.
            margin = self.needed(fit, np.array([frequency]), True)[0] / 4
            if trial.variance + margin * np.sign(fit.atoms.points[line[0], 1]) < fit.variance:
                fit = trial
        return fit

    def _at_best_aliases(self, fit: LineFit) -> LineFit:
        """Try each line at its aliases. Of two that fit alike, the slower is the likelier."""
        for frequency in fit.frequencies[np.argsort(-fit.atoms.masses)[:LOW_BINS]]:
            line = abs(fit.frequencies - frequency).argmin(keepdims=True)
            if fit.atoms.points[line[0], 1]:
                continue
            others = fit.atoms.without(line)
            rivals = self.peaks(self.evaluate(others), 0.8)
            apart = abs(self._folded(rivals) - self.op.space.folded(frequency)) * self.op.length
            rivals = rivals[(apart > 0.5) & (self.bins_from(rivals, 0.0) > 1)]
            for index in range(min(len(rivals), MASKED)):
                trial = self.refit(others + rivals[[index]])
                if len(trial.atoms) == len(fit.atoms):
                    fit = min(fit, trial, key=self._implausibility)
        return fit

    def _implausibility(self, fit: LineFit) -> float:
        """Minus the log of the posterior in white noise, for frequencies that are log-uniform."""
        prior = np.log(1 + self.bins_from(fit.atoms, 0.0)).sum()
        return float(self.freedom(fit.atoms) / 2 * np.log(fit.variance + self.floor) + prior)

    def _autoregressive_noise(self, fit: LineFit) -> Array:
        suspects = self._may_be_noise(fit)
        if not suspects.any():
            return np.empty(0, dtype=int)
        costs = self.line_cost(fit) * (1 + DECAY_COST / 2 * (fit.atoms.points[:, 1] != 0))
        swings = self._may_be_swings(fit)
        noise = noise_among(fit, suspects, costs, swings, quick_autoregression)
        if not self.op.is_even:
            suspects &= self.bins_from(fit.atoms, 0.0) < LOW_BINS
            # Only slow lines are in question, so they need not pay for the search of a wide band.
            costs -= 2 * np.log(max(self.op.length / LOW_BINS, 1)) / self.op.values
        if len(noise) or not suspects.any():
            return noise
        return noise_among(fit, suspects, costs, swings, likeliest_autoregression)

    def _may_be_swings(self, fit: LineFit) -> Array:
        """The slowest lines, unless one stands alone on a straight trend: steep noise curves."""
        op = self.op
        bins = self.bins_from(fit.atoms, 0.0)
        slow = bins < min(LOW_BINS, op.length / 4) / 2
        curves = (fit.without_lines(self.series) @ op.trend)[op.alternating + 2 :]
        is_curved = (abs(curves) ** 2 > CURVED**2 * self.variance(fit)).any()
        # A line of under two cycles is itself the curve.
        return slow & (is_curved or slow.sum() > 1 or bins.min() < 2 or not self.is_white(fit))

    def _may_be_noise(self, fit: LineFit) -> Array:
        """Where the residual is white, a hump shows only as slow, crowded or modulated lines."""
        op = self.op
        bins = self.bins_from(fit.atoms, 0.0)
        if self.white or fit.variance <= EXACT_FIT * self.floor or not len(bins):
            return np.zeros(len(bins), dtype=bool)
        white = self.is_white(fit)
        if not op.is_even:
            return bins < (min(op.length, 2 * op.count) / 5 if white else LOW_BINS)
        sidebands = Sidebands(fit)
        suspects = (not white) | (bins < min(LOW_BINS, op.length / 5)) | sidebands.are_raised()
        suspects[op.space.pairs(fit.atoms.points, 3 * CLOSE / op.length).ravel()] = True
        return suspects & ~sidebands.are_dwarfed()
