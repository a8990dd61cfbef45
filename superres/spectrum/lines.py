"""Lines as atoms.

A line's place is (f, decay, anchor), and its samples are its weight times exp(s (t - anchor)), with
s = 2 pi i f - decay. Time is counted in steps, so that |f| is at most 1/2. The anchor never moves.
It lies amid the line's energy, where the weight is least entangled with s. A line whose decay is
exactly zero is steady, and stays so.
"""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms, Manifold, Torus

MAX_SWELL = 30.0  # The log of the most that an envelope may rise above its value at the anchor.


class LineSpace(Manifold):
    """Steps have a coordinate for the frequency and, if any line decays, one for the decay."""

    def __init__(self, span: float, middle: float, is_real: bool, is_periodic: bool) -> None:
        super().__init__(1 / (np.pi * max(span, 2)))
        self.span = span
        self.middle = middle
        self._is_real = is_real
        self._is_periodic = is_periodic

    def steady(self, frequencies: Array) -> Array:
        places = np.zeros((len(frequencies), 3))
        places[:, 0] = frequencies
        places[:, 2] = self.middle
        return places

    def damped(self, frequencies: Array, decays: Array) -> Array:
        # The centroid of exp(-2 decay t) is Langevin's function of decay times the span.
        x = decays * self.span
        anchors = self.span / 2 * (1 - (1 / np.tanh(x) - 1 / x))
        return np.column_stack([frequencies, decays, anchors])

    def widths(self, places: Array) -> Array:
        """How many times wider than a steady line's each line's peak is, roughly."""
        nearer_end = np.minimum(places[:, 2], self.span - places[:, 2])
        return np.where(places[:, 1] == 0, 1.0, self.span / 2 / np.maximum(nearer_end, 1e-9))

    def rates(self, places: Array) -> Array:
        """How s changes with each coordinate of a step, `(k, 1 or 2)`."""
        decays = places[:, 1] != 0
        if not decays.any():
            return np.full((len(places), 1), 2j * np.pi)
        widths = 2 * np.pi * self.widths(places)
        return np.column_stack([1j * widths, -widths * decays])

    def shift(self, points: Array, steps: Array) -> Array:
        change = (self.rates(points) * steps).sum(axis=1)
        moved = points.copy()
        frequencies = points[:, 0] + change.imag / (2 * np.pi)
        moved[:, 0] = frequencies - np.rint(frequencies) * self._is_periodic
        if steps.shape[1] == 2:
            before = points[:, 2]
            after = np.maximum(self.span - points[:, 2], 1e-9)
            moved[:, 1] = np.clip(
                points[:, 1] - change.real, -MAX_SWELL / after, MAX_SWELL / before
            )
        return moved

    def between(self, first: Array, second: Array, share: Array) -> Array:
        """The heavier of two lines stands for both."""
        return np.where(share[:, None] > 0.5, second, first)

    def folded(self, frequencies: Array) -> Array:
        """In a real series, f and -f are one line."""
        return abs(frequencies) if self._is_real else frequencies

    def pairs(self, points: Array, radius: float) -> Array:
        around = self.folded(points[:, :1]) % 1.0 % 1.0
        return Torus(self.resolution).pairs(around, radius)


def exponents(places: Array) -> Array:
    return 2j * np.pi * places[:, 0] - places[:, 1]


def replaced(atoms: Atoms, index: Array, others: Atoms) -> Atoms:
    return atoms.without(index) + others
