"""The uniform measure on one connected group of continuous factors.

A cell draws weighted points, whose weights add up to its volume. Where `lasserre.integrate` has a
closed form, that also gives the exact mean of the products of a basis.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg as la
from flint import fmpq, fmpq_mat

import lasserre as ls
from lasserre.common import Array

from .basis import ProductBasis
from .space import holds

TIGHT = 1e-9  # A point this near a constraint, in unit coordinates, satisfies it.
SPARE_BITS = 160  # Means keep these bits after the change from monomials to Chebyshev's basis.
MOST_CORNERS = 5000  # A bound on a polytope's vertices, above which they are not listed.
SLAB = 0.02  # The half-width of the layer that samples a curved surface. Its square is the bias.
FEW = 500  # With fewer points, a mean has an error of several percent.
MAX_DRAWS = 2**21


class UnreachableMeasure(ValueError):
    """Too few points of a sample fall into the domain to take a mean over it."""


def sobol(dim: int, count: int, seed: int) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(max(dim, 1), rng=seed).random(count) + 2.0**-32


def as_rationals(values: Array) -> fmpq_mat:
    return fmpq_mat([[fmpq(*x.as_integer_ratio()) for x in row] for row in values.tolist()])


def as_floats(matrix: fmpq_mat) -> Array:
    return np.array([[int(x.p) / int(x.q) for x in row] for row in matrix.tolist()])


class Cell:
    """Any basic set, by seeded quasi-Monte Carlo. `scale` is the user's unit of each column."""

    exact = False

    def __init__(self, scaled: ls.ScaledSet, scale: Sequence[fmpq]) -> None:
        self.scaled = scaled
        self.scale = np.array([float(unit) for unit in scale])
        self._equalities = ls.ScaledSet([], scaled.equalities, scaled.dim)
        self.curved = any(h.degree > 1 for h in scaled.equalities)
        self._surface = _exact_cell(self._equalities, scale) if self.curved else None
        self.dim = scaled.dim
        self.volume = 0.0

    def gram(self, basis: ProductBasis) -> fmpq_mat:
        """The mean of the products of a basis, if the cell is `exact`."""
        raise NotImplementedError

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        """At most `count` points and their weights. The more of its box it fills, the more."""
        draws = count
        while True:
            points, weights = self._carrier(draws, seed)
            inside = holds(self.scaled, points, TIGHT)
            if inside.sum() >= count // 8 or draws >= MAX_DRAWS:
                break
            draws *= 4
        points = points[inside]
        weights = weights[inside] / draws
        if len(points) < min(FEW, count // 8):
            raise UnreachableMeasure(
                f"the uniform measure on this domain is out of reach: of {draws:,} points around "
                f"it, {len(points)} fell inside. Describe it by linear constraints, or use D."
            )
        self.volume = float(weights.sum())
        if not self.dim:
            points = np.unique(points.round(9) + 0.0, axis=0)
            weights = np.ones(len(points))
            self.volume = len(points)
        return points[:count], weights[:count] * self.volume / weights[:count].sum()

    def _carrier(self, count: int, seed: int) -> tuple[Array, Array]:
        """Points that satisfy the equalities, and the volume of all that each stands for."""
        if self._surface:
            self.dim = self._surface.dim
            points, weights = self._surface.draw(count, seed)
            return points, weights * count
        size = self.scaled.dim
        cube = sobol(size, count, seed)
        if not self.curved:
            values, normals, _ = (part[0] for part in self._equalities.jet(np.zeros((1, size))))
            origin, directions = _flat(normals, values)
            self.dim = directions.shape[1]
            free = la.qr(directions.T, pivoting=True)[2][: self.dim]
            chart = directions @ la.inv(directions[free])
            points = origin + (2 * cube[:, : self.dim] - 1 - origin[free]) @ chart.T
            return points, np.full(len(cube), 2.0**self.dim / abs(la.det(directions[free])))
        starts = (2 * cube - 1) * (1 + SLAB)
        reach = np.abs(self._equalities.jet(starts[:1024])[1]).sum(axis=2).max(axis=0)
        starts = starts[(np.abs(self._equalities.values(starts)) < 2 * SLAB * reach).all(axis=1)]
        points, arrived = self._equalities.project(starts, steps=8)
        points = points[arrived & (np.linalg.norm(points - starts, axis=1) < SLAB)]
        if not len(points):
            return points, np.empty(0)
        _, sizes, frames = np.linalg.svd(self._equalities.jet(points)[1])
        across = int(np.median((sizes > 1e-6).sum(axis=1)))
        self.dim = size - across
        # Lengths along a curved set are the user's, not those of the unit box.
        along = frames[:, across:] * self.scale / np.exp(np.log(self.scale).mean())
        stretch = np.sqrt(np.linalg.det(along @ along.swapaxes(1, 2)))
        return points, stretch * (2 + 2 * SLAB) ** size / (_ball_volume(across) * SLAB**across)


class ExactCell(Cell):
    """A set with a closed form. Lengths along a curved one are the user's, as in `Cell`."""

    exact = True

    def __init__(self, scaled: ls.ScaledSet, scale: Sequence[fmpq]) -> None:
        is_curved = any(h.degree > 1 for h in scaled.equalities)
        units = tuple(unit / scale[0] if is_curved else fmpq(1) for unit in scale)
        self._scaling = ls.Scaling((fmpq(0),) * scaled.dim, units)
        g, h = (
            tuple(map(self._scaling.restore, p)) for p in (scaled.inequalities, scaled.equalities)
        )
        basic_set = ls.BasicSet((None,) * scaled.dim, g, h)
        self._form = ls.ClosedForm(basic_set, slack=fmpq(*TIGHT.as_integer_ratio()))
        self.dim = self._form.dim
        unit = np.exp(np.log(self._scaling.floats[1]).mean())
        self.volume = float(self._form.volume) / unit**self.dim

    def gram(self, basis: ProductBasis) -> fmpq_mat:
        products = (ls.Expansion({term: fmpq(1)}, ls.CHEBYSHEV) for term in basis.terms)
        rows = [self._scaling.restore(product).terms for product in products]
        change = fmpq_mat([[row.get(term, 0) for term in basis.terms] for row in rows])
        sums = (basis.powers[:, None] + basis.powers).reshape(-1, basis.dim)
        powers, places = np.unique(sums, axis=0, return_inverse=True)
        words = [tuple((j, k) for j, k in enumerate(row) if k) for row in powers.tolist()]
        means = self._form.means(words, SPARE_BITS + 2 * int(sums.sum(axis=1).max()))
        moments = fmpq_mat(len(basis), len(basis), [means[k] for k in places.ravel()])
        return change * moments * change.transpose()

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        points = self._form.draw(sobol(2 * len(self._scaling.scale), count, seed))
        return self._scaling.to_unit(points), np.full(count, self.volume / count)


def _exact_cell(scaled: ls.ScaledSet, scale: Sequence[fmpq]) -> ExactCell | None:
    sides = sum(p.degree == 1 or len(p.variables) == 1 for p in scaled.inequalities)
    if scaled.dim > 10 and math.comb(sides, scaled.dim - len(scaled.equalities)) > MOST_CORNERS:
        return None
    try:
        found = ExactCell(scaled, scale)
    except (ls.NoClosedForm, ls.TooLarge):
        return None
    return found if found.dim >= 0 else None


def cell(scaled: ls.ScaledSet, scale: Sequence[fmpq]) -> Cell:
    return _exact_cell(scaled, scale) or Cell(scaled, scale)


def _flat(normals: Array, offsets: Array) -> tuple[Array, Array]:
    """A point of the set normals @ u + offsets = 0, and orthonormal directions along it."""
    if not len(normals):
        return np.zeros(normals.shape[1]), np.eye(normals.shape[1])
    return la.lstsq(normals, -offsets, cond=TIGHT)[0], la.null_space(normals, TIGHT)


def _ball_volume(dim: int) -> float:
    return math.pi ** (dim / 2) / math.gamma(dim / 2 + 1)
