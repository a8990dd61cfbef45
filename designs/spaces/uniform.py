"""The uniform measure on a space: a sum over its pieces of products of cells and levels."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import lasserre as ls
from lasserre.common import Array

from .basis import ProductBasis
from .cells import TIGHT, Cell, as_floats, as_rationals, cell, sobol
from .space import DesignSpace, holds

DRAWS = 2**16  # Quasi-Monte Carlo means are then right to about three digits.
CANCELLING = 1e7  # On a thin set, the means of the basis cancel by this much: use rationals.
PROBES = 2**12  # These look for an overlap between pieces.


class FiniteCell(Cell):
    """Equal weights on given points."""

    exact = True
    dim = 0

    def __init__(self, points: Array) -> None:
        self.points = points
        self.volume = len(points)

    def gram(self, basis: ProductBasis) -> fmpq_mat:
        """The square of a triangular factor, which loses half as many digits as a sum of floats."""
        tables = map(basis, np.array_split(self.points, 1 + len(self.points) // DRAWS))
        factors = np.vstack([np.linalg.qr(table, mode="r") for table in tables])
        factor = as_rationals(np.asarray(np.linalg.qr(factors, mode="r")))
        return factor.transpose() * factor / len(self.points)

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        chosen = (sobol(1, count, seed)[:, 0] * self.volume).astype(int)
        return self.points[chosen], np.full(count, self.volume / count)


class CellProduct:
    """One piece, as independent groups of columns."""

    def __init__(self, space: DesignSpace, scaled: ls.ScaledSet) -> None:
        self.scaled = scaled
        self.cells: list[tuple[list[int], Cell]] = [
            ([j], FiniteCell(space.levels[j][:, None])) for j in space.free
        ]
        if space.constrained and not space.is_tied:
            listed = space.unit(space.constrained, space.combinations)
            self.cells.append((space.constrained, FiniteCell(listed)))
        taken = {j for columns, _ in self.cells for j in columns}
        links = sparse.lil_array((space.dim, space.dim))
        for p in scaled.inequalities + scaled.equalities:
            links[[p.variables[:1]], [p.variables]] = 1
        labels = connected_components(links, directed=False)[1]
        for label in np.unique(labels):
            columns = np.flatnonzero(labels == label).tolist()
            if columns[0] not in taken:
                number = {j: i for i, j in enumerate(columns)}
                g, h = (
                    [p.renumbered(number) for p in part if p.variables and p.variables[0] in number]
                    for part in (scaled.inequalities, scaled.equalities)
                )
                own = ls.ScaledSet(g, h, len(columns))
                if columns[0] in space.discrete:
                    # The piece pins this factor to one level, which may stand for a label.
                    self.cells.append((columns, FiniteCell(own.project(np.zeros((1, 1)))[0])))
                else:
                    scale = [space.region.scaling.scale[j] for j in columns]
                    self.cells.append((columns, cell(own, scale)))
        for _, own_cell in self.cells:
            if not own_cell.exact:
                own_cell.draw(PROBES, 0)  # That measures its dimension and its volume.
        self.dim = sum(own_cell.dim for _, own_cell in self.cells)

    @property
    def volume(self) -> float:
        return float(np.prod([own.volume for _, own in self.cells]))

    def gram(self, basis: ProductBasis) -> Array:
        total = np.ones((len(basis), len(basis)))
        for columns, own in self.cells:
            part, places = basis.restricted(columns)
            gram = (
                as_floats(own.gram(part)) if own.exact else mean_products(part, *own.draw(DRAWS, 0))
            )
            total *= gram[np.ix_(places, places)]
        return total

    def rational_gram(self, basis: ProductBasis) -> fmpq_mat:
        total = np.full((len(basis), len(basis)), fmpq(1))
        for columns, own in self.cells:
            part, places = basis.restricted(columns)
            total *= np.array(own.gram(part).tolist())[np.ix_(places, places)]
        return fmpq_mat(total.tolist())

    def draw(self, count: int) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        points = np.empty((count, self.scaled.dim))
        weights = np.ones(count)
        for seed, (columns, own) in enumerate(self.cells):
            drawn, shares = own.draw(count, seed)
            order = np.resize(rng.permutation(len(drawn)), count)
            points[:, columns] = drawn[order]
            weights = weights * shares[order]
        return points, weights * self.volume / weights.sum()


class UniformMeasure:
    """Volume on the pieces of the largest dimension, with equal weight on each level."""

    def __init__(self, space: DesignSpace) -> None:
        pieces = [CellProduct(space, scaled) for scaled in space.region.pieces]
        self._pieces = [p for p in pieces if p.dim == max(other.dim for other in pieces)]

    def _covers(self, points: Array) -> Array:
        return np.maximum(sum(holds(piece.scaled, points, TIGHT) for piece in self._pieces), 1)

    @cached_property
    def _overlap(self) -> bool:
        if len(self._pieces) == 1:
            return False
        return any((self._covers(piece.draw(PROBES)[0]) > 1).any() for piece in self._pieces)

    def draw(self, count: int) -> tuple[Array, Array]:
        """About `count` unit points, for a power of 2, and weights with sum 1."""
        each = max(count >> (len(self._pieces) - 1).bit_length(), PROBES)
        points, weights = map(np.concatenate, zip(*(piece.draw(each) for piece in self._pieces)))
        weights = weights / self._covers(points) if self._overlap else weights
        return points, weights / weights.sum()

    def gram(self, basis: ProductBasis, coefficients: Array) -> tuple[Array, bool]:
        """The mean of g g' for g = basis @ coefficients, and whether it is exact up to rounding."""
        pieces = self._pieces
        volumes = np.array([piece.volume for piece in pieces])
        exact = not self._overlap and all(own.exact for piece in pieces for _, own in piece.cells)
        if not self._overlap and np.square(coefficients).sum(axis=0).max() < CANCELLING:
            total = np.average([piece.gram(basis) for piece in pieces], 0, volumes)
            return coefficients.T @ total @ coefficients, exact
        if exact:
            change = as_rationals(coefficients)
            grams = [
                as_floats(change.transpose() * p.rational_gram(basis) * change) for p in pieces
            ]
            return np.average(grams, 0, volumes), True
        return mean_products(lambda u: basis(u) @ coefficients, *self.draw(4 * DRAWS)), False


def mean_products(functions: Callable[[Array], Array], points: Array, weights: Array) -> Array:
    total = np.zeros(())
    for part in np.array_split(np.arange(len(points)), 1 + len(points) // PROBES):
        table = functions(points[part]) * np.sqrt(weights[part])[:, None]
        total = total + table.mT @ table
    return total / weights.sum()
