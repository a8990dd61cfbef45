"""A measure with finite support, in the form that Newton's method moves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common import Array


@dataclass(frozen=True, eq=False, slots=True)
class Atoms:
    """Places `(k, d)`, masses `(k,)` that are at least 0, and signs `(k,)` of modulus 1.

    Real signs stay fixed. Complex signs turn: the phase is then one more coordinate of the atom,
    which comes before those of its place.

    >>> Atoms.of(np.array([[0.1], [0.4]]), np.array([2.0, -1.0])).masses
    array([2., 1.])
    """

    points: Array
    masses: Array
    signs: Array

    @classmethod
    def of(cls, points: Array, weights: Array) -> Atoms:
        """From positive, signed or complex weights. A weight of zero gets the sign 1."""
        return cls(points, np.abs(weights), np.sign(weights) + (weights == 0))

    @property
    def weights(self) -> Array:
        return self.masses * self.signs

    @property
    def has_phases(self) -> bool:
        return self.signs.dtype.kind == "c"

    def __len__(self) -> int:
        return len(self.masses)

    def __getitem__(self, index: Any) -> Atoms:
        return Atoms(self.points[index], self.masses[index], self.signs[index])

    def __add__(self, other: Atoms) -> Atoms:
        return Atoms(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.masses, other.masses]),
            np.concatenate([self.signs, other.signs]),
        )

    def with_masses(self, masses: Array) -> Atoms:
        return Atoms(self.points, masses, self.signs)
