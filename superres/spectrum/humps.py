"""Lines that are only a hump in the spectrum of the noise, and lines that cannot be one.

A line with its sidebands is A (1 + m(t)) exp(2 pi i f t). The real part of m modulates the
amplitude, and the imaginary part the phase. In narrow-band noise the two are alike, and
seldom small.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lasserre.common import Array

from .autoregression import Autoregression
from .decays import steady_copies
from .fit import TRIAL, LineFit
from .noise import SKIRT_CORE, SKIRT_REACH
from .record import Record

LOW_BINS = 16  # Below this bin, a local median says too little about a steep spectrum.
# A line is no hump if it has this many times the power of its sidebands and its neighbours. About
# one in a hundred draws of a resonance that forgets its phase twice in the record has as much.
ALONE = 20
ONE_PART = 3  # Times ALONE, if only its amplitude or only its phase is that steady.
IN_COMPANY = 30  # Among few other lines, this many times the power of its sidebands is enough.
RAISED = 1.5  # Sidebands with this many times the mean power of the residual may be a hump.
PEAKED = (
    5  # A skirt falls by a factor of about 40 from its first bins to its last, and at least this.
)
OFFSETS = np.arange(-SKIRT_REACH, SKIRT_REACH + 1)  # Of the sidebands, in bins.


class Sidebands:
    """The residual's transform around each line of a fit on a grid, relative to its phase."""

    def __init__(self, fit: LineFit) -> None:
        op = fit.op
        places = (fit.frequencies[:, None] + OFFSETS / op.length) % 1.0
        values = fit.correlation.on_circle(places.reshape(-1, 1)).reshape(places.shape)
        self._fit = fit
        self._values = values * steady_copies(op, fit.atoms).signs.conj()[:, None] * op.count**0.5
        self._powers = abs(self._values) ** 2

    def are_raised(self) -> Array:
        means = np.average(self._powers, axis=1, weights=_nearness(OFFSETS))
        return means > RAISED * self._fit.variance

    def are_peaked(self) -> Array:
        """Whether they fall away from the line as its own skirt does, and a broad hump does not."""
        inner = self._powers[:, np.isin(abs(OFFSETS), (1, 2))].mean(axis=1)
        return inner > PEAKED * self._powers[:, abs(OFFSETS) > SKIRT_CORE].mean(axis=1)

    def are_dwarfed(self) -> Array:
        """Whether each line is too steady for noise. It may still wander a little."""
        op = self._fit.op
        strengths = self._fit.background.strengths
        mirrored = self._values[:, ::-1].conj()
        parts = abs(np.array([self._values + mirrored, self._values - mirrored])) ** 2 / 2
        parts = parts @ _nearness(OFFSETS)
        modulation = np.minimum(parts.mean(axis=0), ONE_PART * parts.min(axis=0))
        bins = op.space.folded(self._fit.frequencies) * op.length
        apart = abs(bins[:, None] - bins)
        near = apart < SKIRT_REACH
        others = (near * _nearness(apart)) @ strengths - strengths
        # The slower a line, the more of its sidebands the trend has taken.
        clearance = np.minimum(2 * abs(bins) / LOW_BINS, 1)
        alone = strengths * clearance**3 > ALONE * (modulation + others)
        in_company = strengths > IN_COMPANY * self._powers.sum(axis=1)
        return alone | in_company & (near.sum(axis=1) <= SKIRT_CORE) & (clearance == 1)


def _nearness(bins: Array) -> Array:
    """Weights that fall as the skirt of a resonance does, beyond two bins."""
    return 1 / np.maximum(bins**2 / 4, 1)


def noise_among(
    fit: LineFit,
    suspects: Array,
    costs: Array,
    swings: Array,
    model: Callable[[Record, Array, float], Autoregression],
) -> Array:
    """The suspect lines that autoregressive noise explains as well, for fewer terms.

    `costs` is the fall in the log of the variance that each line must bring. Such lines shield each
    other, so the weakest are given back to the noise in turn, and the best stage is taken. A line
    that went with them, but stands out from that noise, stays. `swings` marks the lines that
    may be swings of steep noise.
    """
    op = fit.op
    atoms = fit.atoms
    powers = atoms.masses**2 * op.energy / op.count / op.space.widths(atoms.points)

    def worth(noise: Autoregression) -> Array:
        return powers / noise.levels(fit.frequencies) / costs

    noise = model(op, fit.residual, fit.floor)
    # A few slow lines can fit the few slow swings of steep noise, whatever their size. So they pay,
    # as that noise does, for the precision of their three parameters.
    charges = costs + swings * 3 * np.log(np.maximum(worth(noise), 1)) / op.values

    def noise_with(given: Array) -> Autoregression:
        rest = fit.residual + fit.dictionary.synthesize(atoms.weights * given)
        noise = model(op, rest, fit.floor)
        return noise._replace(score=noise.score - charges[given].sum())

    given = np.zeros(len(atoms), dtype=bool)
    best_given = given
    best = noise
    while len(left := np.flatnonzero(suspects & ~given)):
        given = given.copy()
        given[left[np.argsort(worth(noise)[left])[: 1 + len(left) // 8]]] = True
        noise = noise_with(given)
        if noise.score < best.score and len(noise.taps) > 1:
            best = noise
            best_given = given
    for line in np.flatnonzero(best_given & (worth(best) > TRIAL)):
        given = best_given & (np.arange(len(atoms)) != line)
        if (noise := noise_with(given)).score < best.score:
            best = noise
            best_given = given
    return np.flatnonzero(best_given)
