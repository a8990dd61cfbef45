"""Newton's linear system: whole, in the free directions alone, or by conjugate gradients."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ..common import Array
from .fits import Clustered

FORCING = 1e-3  # Conjugate gradients stop here; Newton then gains three digits a step or more.
MAX_PRODUCTS = 60


def per_atom(blocks: Array, vectors: Array) -> Array:
    """Each `(w, w)` block times its `(w,)` vector."""
    return (blocks @ vectors[..., None])[..., 0]


def diagonal(coupling: Array | Clustered, width: int) -> Array:
    """The diagonal of the coupling, `(k, width)`."""
    if not isinstance(coupling, Clustered):
        return coupling.diagonal().reshape(-1, width)
    values = np.concatenate([block.diagonal() for block in coupling.blocks]).reshape(-1, width)
    return values[np.argsort(np.concatenate(coupling.groups))]


class NewtonSystem:
    """The matrix coupling + diag(own), on the range of one projector per atom.

    Vectors are `(k, w)` arrays. Raises `LinAlgError` if it is not positive definite there.
    """

    def __init__(self, coupling: Array | Clustered, own: Array, projectors: Array | None) -> None:
        self._coupling = coupling
        self._own = own
        self._projectors = projectors
        if isinstance(coupling, Clustered):
            self._factors = [
                _factor(block, own[group], None if projectors is None else projectors[group])
                for group, block in zip(coupling.groups, coupling.blocks)
            ]
        else:
            self._factors = [_factor(coupling, own, projectors)]

    def times(self, vectors: Array) -> Array:
        """The product with the whole matrix, without projection."""
        if isinstance(self._coupling, Clustered):
            coupled = self._coupling.apply(vectors)
        else:
            coupled = (self._coupling @ vectors.ravel()).reshape(vectors.shape)
        return coupled + per_atom(self._own, vectors)

    def solve(self, right: Array) -> Array:
        right = self._project(right)
        if not isinstance(self._coupling, Clustered):
            return self._project(_solve(self._factors[0], right))
        solution = np.zeros_like(right)
        direction = np.zeros_like(right)
        before = np.inf
        for count in range(MAX_PRODUCTS):
            guess = np.empty_like(right)
            for group, factor in zip(self._coupling.groups, self._factors):
                guess[group] = _solve(factor, right[group])
            size = float(np.vdot(guess, right))
            if count == 0:
                enough = FORCING**2 * size
            if size <= enough:
                break
            direction = guess + size / before * direction
            before = size
            image = self._project(self.times(direction))
            bend = np.vdot(direction, image)
            if bend <= 0:
                raise np.linalg.LinAlgError
            solution += size / bend * direction
            right = right - size / bend * image
        return self._project(solution)

    def _project(self, vectors: Array) -> Array:
        return vectors if self._projectors is None else per_atom(self._projectors, vectors)


def _factor(coupling: Array, own: Array, projectors: Array | None) -> Array:
    count, width, _ = own.shape
    each = np.arange(count)
    matrix = coupling.copy()
    matrix.reshape(count, width, count, width)[each, :, each] += own
    if projectors is not None:
        # The held directions get the size of their neighbours, so that rounding cannot leak in.
        sizes = np.abs(matrix.diagonal()).reshape(count, width, 1) ** 0.5
        held = np.eye(width) - projectors
        held = held @ (sizes**2 * held)
        for _ in range(2):
            matrix = (
                (projectors @ matrix.reshape(count, width, -1)).reshape(coupling.shape).T.copy()
            )
        matrix.reshape(count, width, count, width)[each, :, each] += held
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError
    return factor


def _solve(factor: Array, right: Array) -> Array:
    return dpotrs(factor, right.ravel(), lower=True)[0].reshape(right.shape)


class FreeCoupling:
    """The coupling between orthonormal directions. Direction n is one of the atom `owners[n]`.

    Where most coordinates sit on a boundary, this is far smaller than the whole coupling.
    """

    def __init__(self, count: int, owners: Array, directions: Array, matrix: Array) -> None:
        self.matrix = matrix
        self.pairs = np.nonzero(owners[:, None] == owners)  # Directions of one and the same atom.
        self._shape = count, directions.shape[1]
        self._owners = owners
        self._directions = directions

    def coordinates(self, vectors: Array) -> Array:
        """The amount of each direction in one vector per atom."""
        return np.einsum("nw,nw->n", vectors[self._owners], self._directions)

    def vectors(self, amounts: Array) -> Array:
        """One vector per atom, from the amount of each direction."""
        vectors = np.zeros(self._shape)
        np.add.at(vectors, self._owners, amounts[:, None] * self._directions)
        return vectors

    def paired(self, blocks: Array) -> Array:
        """Each atom's matrix, between the `pairs` of its directions."""
        images = per_atom(blocks[self._owners], self._directions)
        return np.einsum("nw,nw->n", self._directions[self.pairs[0]], images[self.pairs[1]])

    def diagonal(self) -> Array:
        """The diagonal in the atoms' own coordinates, `(k, 1 + e)`."""
        first, second = self.pairs
        parts = self._directions[first] * self._directions[second]
        parts *= self.matrix[self.pairs][:, None]
        sizes = np.zeros(self._shape)
        np.add.at(sizes, self._owners[first], parts)
        return sizes


class FreeSystem:
    """`NewtonSystem` for a `FreeCoupling`. The projectors may hold some of its directions too."""

    def __init__(self, coupling: FreeCoupling, own: Array, projectors: Array | None) -> None:
        self._coupling = coupling
        self._own = own
        self._projectors = projectors
        matrix = coupling.matrix.copy()
        matrix[coupling.pairs] += coupling.paired(own)
        if projectors is not None:
            _hold(matrix, coupling.pairs, coupling.paired(projectors))
        self._factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise np.linalg.LinAlgError

    def times(self, vectors: Array) -> Array:
        coupling = self._coupling
        coupled = coupling.vectors(coupling.matrix @ coupling.coordinates(vectors))
        return coupled + per_atom(self._own, vectors)

    def solve(self, right: Array) -> Array:
        amounts = self._coupling.coordinates(self._project(right))
        if len(amounts):
            amounts = dpotrs(self._factor, amounts, lower=True)[0]
        return self._project(self._coupling.vectors(amounts))

    def _project(self, vectors: Array) -> Array:
        return vectors if self._projectors is None else per_atom(self._projectors, vectors)


def _hold(matrix: Array, pairs: tuple[Array, ...], projector: Array) -> None:
    """Restrict `matrix` in place to the range of a projector, given by its entries at `pairs`.

    The directions that are held get a positive block of their own, so that a factor exists.
    """
    first, second = pairs
    complement = (first == second) - projector
    touched = np.unique(first[np.abs(complement) > 1e-9])
    if not len(touched):
        return
    within = np.isin(first, touched) & np.isin(second, touched)
    held = np.zeros((len(touched), len(touched)))
    rows = np.searchsorted(touched, first[within])
    held[rows, np.searchsorted(touched, second[within])] = complement[within]
    sizes = np.abs(matrix.diagonal()[touched])
    kept = np.eye(len(touched)) - held
    matrix[touched] = kept @ matrix[touched]
    matrix[:, touched] = matrix[:, touched] @ kept
    matrix[np.ix_(touched, touched)] += held @ (sizes[:, None] * held)
