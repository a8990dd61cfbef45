"""What a decay would gain a steady line, where to start it, and what a damped line would lose."""

from __future__ import annotations

import numpy as np
from scipy import fft

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.fit import LeastSquares
from ..recovery.uncertainty import Uncertainty
from .lines import exponents
from .record import Record

SHORTEST_LIFE = 4  # In samples. What dies sooner is an outlier.
FIRST_TRANSIENT = 12  # A line with less decay over the whole record still has a narrow peak.
TRANSIENTS = 16  # Peaks that are kept at each decay.
LINEAR = 2.0  # Up to this decay over the whole record, its effect is about linear.


def decay_gains(op: Record, fit: LeastSquares) -> Array:
    """For each steady line, the variance that freeing its decay would explain, to first order."""
    atoms = fit.atoms
    # The line is analytic in s, so the slope in the decay is that in the frequency, turned by i.
    slopes = (atoms.signs.conj() * fit.dictionary.jet(fit.correlation)[1][:, 0]).imag
    curvature = op.steady_rates() ** 2 * op.energy / op.count
    return np.where(atoms.points[:, 1] == 0, slopes**2 / curvature, 0.0)


def damped_copies(op: Record, fit: LeastSquares, index: Array) -> Atoms:
    """Some steady lines, each with the decay that fits best of a ladder of them."""
    atoms = fit.atoms[index]
    waves = op.waves(atoms.points)
    own = waves * atoms.weights[:, None]
    slow = (fit.residual + (own if op.is_complex else own.real)) * waves.conj()
    ladder = 2.0 ** np.arange(-3, np.log2(op.count / SHORTEST_LIFE) + 1e-9) / op.span
    ladder = np.concatenate([ladder, -ladder])
    sums = np.empty((len(ladder), len(atoms)), dtype=complex)
    norms = np.empty((len(ladder), 1))
    for rung, decay in enumerate(ladder):
        envelope = np.exp(np.minimum(-decay * (op.times - (0 if decay > 0 else op.span)), 0))
        sums[rung] = slow @ envelope
        norms[rung] = np.sum((envelope * op.gain) ** 2) / (1 if op.is_complex else 2)
    best = (abs(sums) ** 2 / norms).argmax(axis=0)
    decays = ladder[best]
    weights = sums[best, np.arange(len(atoms))] / norms[best, 0]
    places = op.space.damped(atoms.points[:, 0], decays)
    anchors = places[:, 2]
    ends = np.where(decays > 0, 0, op.span)
    turns = 2j * np.pi * places[:, 0] * (anchors - op.middle)
    return Atoms.of(places, weights * np.exp(turns - decays * (anchors - ends)))


def transients(op: Record, residual: Array) -> tuple[Atoms, Array]:
    """On a grid, the lines that start with the record and die early, and what each explains.

    They are the highest peaks of the transforms of the residual under a ladder of decays.
    """
    found = [(np.empty((0, 3)), np.empty(0, dtype=complex), np.empty(0))]
    decay = FIRST_TRANSIENT / max(op.span, 1)
    while decay <= 1 / (2 * SHORTEST_LIFE):
        early = slice(int(5 / decay))
        envelope = np.exp(-decay * op.times[early]) * op.gain[early]
        count = fft.next_fast_len(2 * len(envelope))
        sums = fft.fft(residual[early] * envelope, count)
        frequencies = fft.fftfreq(count)
        height = abs(sums)
        # A line that dies within a cycle or so is a trend.
        cycles = np.minimum(abs(frequencies), np.inf if op.is_complex else 0.5 - frequencies)
        is_peak = (height > np.roll(height, 1)) & (height > np.roll(height, -1)) & (cycles > decay)
        index = np.flatnonzero(is_peak & (op.is_complex | (frequencies > 0)))
        index = index[np.argsort(-height[index])[:TRANSIENTS]]
        norm = envelope @ envelope / (1 if op.is_complex else 2)
        places = op.space.damped(frequencies[index], np.full(len(index), decay))
        weights = sums[index] / norm * np.exp(exponents(places) * places[:, 2])
        found.append((places, weights, height[index] ** 2 / norm / op.count))
        decay *= 4
    places, weights, gains = map(np.concatenate, zip(*found))
    return Atoms.of(places, weights), gains


def steady_copies(op: Record, atoms: Atoms) -> Atoms:
    places = op.space.steady(atoms.points[:, 0])
    return Atoms.of(
        places, atoms.weights * np.exp(exponents(places) * (op.middle - atoms.points[:, 2]))
    )


def decay_losses(op: Record, uncertainty: Uncertainty) -> Array:
    """For each damped line, the rise in the variance if it were steady. Others get infinity."""
    atoms = uncertainty.atoms
    damped = atoms.points[:, 1] != 0
    steps = atoms.points[damped, 1] / op.space.rates(atoms.points)[damped, 1].real
    linear = (atoms.masses[damped] * steps) ** 2 / uncertainty.covariances()[damped, 3, 3]
    # Of a line that dies early, a steady one can fit only a small share.
    halves = abs(atoms.points[damped, 1]) * op.span / 2
    whole = uncertainty.losses()[damped] * (1 - np.tanh(halves) / halves)
    losses = np.full(len(atoms), np.inf)
    losses[damped] = np.where(2 * halves > LINEAR, np.maximum(whole, linear), linear)
    return losses
