"""A dictionary is phi, the observations of a unit spike, and its derivatives at some places."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Generic, TypeVar

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from .duals import DualFunction, Jet

P = TypeVar("P", bound=DualFunction)
Subset = Array | slice
ALL = slice(None)
DENSE_FILL = 12  # If one entry in this many is stored, a dense product is the faster,
DENSE_ENTRIES = 1 << 22  # up to this size.


class Dictionary(Generic[P]):
    """phi and its derivatives at k places, which move along d coordinates each."""

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        """The sum of weights (k,) times phi, and of slopes (k, d) times its derivatives."""
        raise NotImplementedError

    def jet(self, function: P) -> Jet:
        """The values and derivatives of a dual function at the places."""
        raise NotImplementedError

    def gram(self, group: Subset) -> Array:
        """The inner products of phi and its derivatives at some places, (g, 1 + d, g, 1 + d)."""
        return gram_of(self.rows[group])

    @property
    def rows(self) -> Array:
        """phi and its derivatives in full, (k, 1 + d, n). Only small operators are asked."""
        raise NotImplementedError

    def coupling(self, atoms: Atoms, group: Subset) -> Array:
        """The real Gram matrix of the directions in which some of these atoms can change.

        Each atom has a row for its mass, for each angle of its sign, and for each coordinate.
        """
        gram = self.gram(group)
        count, width = gram.shape[:2]
        if atoms.signs.ndim == 1 and atoms.angles:
            return _phase_coupling(gram, atoms.signs[group])
        if not atoms.angles:
            signs = atoms.signs[group].reshape(count)
            return (gram.real * np.outer(signs, signs)[:, None, :, None]).reshape(count * width, -1)
        # The mass and the angles multiply phi itself. A derivative of phi multiplies the sign.
        of_phi = np.append(np.zeros(atoms.angles, dtype=int), np.arange(width))
        of_sign = np.append(np.arange(1 + atoms.angles), np.zeros(width - 1, dtype=int))
        directions = atoms[group].directions()[:, of_sign].reshape(count * len(of_phi), -1)
        gram = gram[:, of_phi][..., of_phi].reshape(len(directions), -1)
        return (gram * (directions.conj() @ directions.T)).real

    def detrended(self, basis: Array, functions: Sequence[P]) -> Dictionary[P]:
        """The same, less what orthonormal columns can fit. `functions` are F* of the columns."""
        return DetrendedDictionary(self, basis, functions)


def _phase_coupling(gram: Array, signs: Array) -> Array:
    """The coupling of complex scalar weights, block by block so that it stays in the cache.

    A phase's row is i times its mass's, and its column is the imaginary part of its mass's.
    """
    count, width = gram.shape[:2]
    turns = signs[:, None] * signs.conj()
    matrix = np.empty((count, 1 + width, count, 1 + width))
    for a, b in product(range(width), repeat=2):
        block = gram[:, a, :, b].conj() * turns
        row = a + 1 if a else 0
        column = b + 1 if b else 0
        matrix[:, row, :, column] = block.real
        if b == 0:
            matrix[:, row, :, 1] = block.imag
        if a == 0:
            matrix[:, 1, :, column] = -block.imag
    matrix[:, 1, :, 1] = matrix[:, 0, :, 0]
    return matrix.reshape(count * (1 + width), -1)


def gram_of(rows: Array) -> Array:
    """The Gram matrix of `(g, 1 + d, n)` vectors, in the shape of `Dictionary.gram`."""
    flat = rows.reshape(-1, rows.shape[2])
    adjoint = flat.conj() if flat.dtype.kind == "c" else flat
    return (adjoint @ flat.T).reshape(rows.shape[:2] * 2)


def sparse_gram(rows: Sequence[Array], columns: Sequence[Array], size: int) -> Array:
    """The same where atom j has the real vectors `rows[j]`, (1 + d, w), at `columns[j]` alone."""
    from scipy import sparse

    count = len(rows)
    width = len(rows[0])
    starts = np.append(0, np.cumsum(np.repeat([len(part) for part in columns], width)))
    entries = np.concatenate([part.ravel() for part in rows])
    index = np.concatenate([np.tile(part, width) for part in columns])
    matrix = sparse.csr_array((entries, index, starts), shape=(count * width, size))
    if count * width * size <= min(DENSE_FILL * len(entries), DENSE_ENTRIES):
        return gram_of(matrix.toarray().reshape(count, width, size))
    return (matrix @ matrix.T).toarray().reshape(count, width, count, width)


def orthogonal_part(vectors: Array, basis: Array) -> Array:
    """What the orthonormal columns of `basis` leave of vectors on the last axis."""
    return vectors - (vectors @ basis.conj()) @ basis.T


def overlaps_of(dictionary: Dictionary[P], functions: Sequence[P]) -> Array:
    """Of phi and its derivatives with the coefficients of each function, (k, 1 + d, functions)."""
    jets = [dictionary.jet(function) for function in functions]
    return np.stack([np.column_stack([values, slopes]) for values, slopes, _ in jets], axis=2)


class TabulatedDictionary(Dictionary[P]):
    """Holds phi as a `(k, n)` table. Its derivatives `(k, d, n)` are computed on first use."""

    def __init__(
        self, values: Array, derivatives: Callable[[], Array], jet: Callable[[P], Jet]
    ) -> None:
        self._values = values
        self._derivatives = derivatives
        self._jet = jet

    @cached_property
    def rows(self) -> Array:
        return np.concatenate([self._values[:, None], self._derivatives()], axis=1)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        total = weights @ self._values
        return total if slopes is None else total + np.tensordot(slopes, self.rows[:, 1:], 2)

    def jet(self, function: P) -> Jet:
        return self._jet(function)

    def detrended(self, basis: Array, functions: Sequence[P]) -> Dictionary[P]:
        # Projecting the table keeps the digits that a difference of Gram matrices would lose.
        return TabulatedDictionary(
            orthogonal_part(self._values, basis),
            lambda: orthogonal_part(self._derivatives(), basis),
            self._jet,
        )


class DetrendedDictionary(Dictionary[P]):
    """Another dictionary, less its projection on some orthonormal columns.

    Residuals are orthogonal to those columns already, so jets need no correction.
    """

    def __init__(self, whole: Dictionary[P], basis: Array, functions: Sequence[P]) -> None:
        self._whole = whole
        self._basis = basis
        self._functions = functions

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        return orthogonal_part(self._whole.synthesize(weights, slopes), self._basis)

    def jet(self, function: P) -> Jet:
        return self._whole.jet(function)

    @property
    def rows(self) -> Array:
        return orthogonal_part(self._whole.rows, self._basis)

    @cached_property
    def overlaps(self) -> Array:
        return overlaps_of(self._whole, self._functions)

    def gram(self, group: Subset) -> Array:
        return self._whole.gram(group) - gram_of(self.overlaps[group].conj())
