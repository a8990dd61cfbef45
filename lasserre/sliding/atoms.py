"""A measure with finite support, in the form that Newton's method moves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..common import Array
from .spaces import orthogonal_complements


@dataclass(frozen=True, eq=False, slots=True)
class Atoms:
    """Places `(k, d)`, masses `(k,)` that are at least 0, and signs of length 1.

    The signs are `(k,)`, or `(k, m)` if each atom's weight is a vector. Real scalar signs stay
    fixed. Any other sign turns on its unit sphere. The angles are then more coordinates of the
    atom, which come before those of its place.

    >>> Atoms.of(np.array([[0.1], [0.4]]), np.array([2.0, -1.0])).masses
    array([2., 1.])
    """

    points: Array
    masses: Array
    signs: Array

    @classmethod
    def of(cls, points: Array, weights: Array) -> Atoms:
        """From positive, signed, complex or vector weights. A weight of zero gets some sign."""
        if weights.ndim == 1:
            return cls(points, np.abs(weights), np.sign(weights) + (weights == 0))
        masses = np.linalg.norm(weights, axis=1)
        signs = weights / np.where(masses > 0, masses, 1)[:, None]
        signs[masses == 0, 0] = 1
        return cls(points, masses, signs)

    @property
    def weights(self) -> Array:
        return (self.masses * self.signs.T).T

    @property
    def angles(self) -> int:
        """The number of angles by which a sign can turn."""
        entries = 1 if self.signs.ndim == 1 else self.signs.shape[1]
        return entries * (2 if self.signs.dtype.kind == "c" else 1) - 1

    def directions(self) -> Array:
        """Each sign, and then how it changes with each angle, as a `(k, 1 + angles, m)` array.

        They are orthonormal for the real part of the inner product.
        """
        if self.signs.ndim == 1:
            return self.signs[:, None, None] * (_ONE_AND_I if self.angles else 1)
        signs = np.ascontiguousarray(self.signs)
        tangents = orthogonal_complements(signs.view(float)).view(signs.dtype)
        return np.concatenate([signs[:, None], tangents], axis=1)

    def turned_signs(self, angles: Array) -> Array:
        """The signs after a small turn by these `(k, angles)` amounts."""
        if self.signs.ndim == 1:
            return np.sign(self.signs * (1 + 1j * angles[:, 0])) if self.angles else self.signs
        signs = self.signs + np.einsum("ka,kam->km", angles, self.directions()[:, 1:])
        return signs / np.linalg.norm(signs, axis=1, keepdims=True)

    def __len__(self) -> int:
        return len(self.masses)

    def __getitem__(self, index: Array | slice | list[int]) -> Atoms:
        return Atoms(self.points[index], self.masses[index], self.signs[index])

    def __add__(self, other: Atoms) -> Atoms:
        return Atoms(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.masses, other.masses]),
            np.concatenate([self.signs, other.signs]),
        )

    def without(self, index: Array) -> Atoms:
        kept = np.ones(len(self), dtype=bool)
        kept[index] = False
        return self[kept]

    def with_masses(self, masses: Array) -> Atoms:
        return Atoms(self.points, masses, self.signs)


_ONE_AND_I = np.array([[1], [1j]])
