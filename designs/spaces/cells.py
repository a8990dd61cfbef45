"""The uniform measure on one connected group of continuous factors.

A cell draws weighted points, whose weights add up to its volume. Where it can, it also gives the
exact mean of the products of a basis.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np
import scipy.linalg as la
from flint import fmpq, fmpq_mat
from numpy.polynomial import Chebyshev, Polynomial, legendre

import lasserre as ls
from lasserre.common import Array

from .basis import ProductBasis
from .polytopes import TIGHT, PolytopeFace, cubature, draw, flat, polytope
from .space import holds

SLAB = 0.02  # The half-width of the layer that samples a curved surface. Its square is the bias.
FEW = 500  # With fewer points, a mean has an error of several percent.
MAX_DRAWS = 2**21


class UnreachableMeasure(ValueError):
    """Too few points of a sample fall into the domain to take a mean over it."""


def sobol(dim: int, count: int, seed: int) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(max(dim, 1), rng=seed).random(count) + 2.0**-32


class Cell:
    """Any basic set, by seeded quasi-Monte Carlo. `scale` is the user's unit of each column."""

    exact = False

    def __init__(self, shape: ls.ScaledSet, scale: Array) -> None:
        self.shape = shape
        self.scale = scale
        self._equalities = ls.ScaledSet([], shape.equalities, shape.dim)
        self.curved = any(h.degree > 1 for h in shape.equalities)
        self.dim = shape.dim
        self.volume = 0.0

    def gram(self, basis: ProductBasis) -> Array:
        raise NotImplementedError

    def rule(self, degree: int) -> tuple[Array, Array] | None:
        """Nodes and weights that integrate the squares of this degree, if a few thousand do."""
        return None

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        """At most `count` points and their weights. The more of its box it fills, the more."""
        draws = count
        while True:
            points, weights = self._carrier(sobol(self.shape.dim, draws, seed))
            inside = holds(self.shape, points, TIGHT)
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

    def _carrier(self, cube: Array) -> tuple[Array, Array]:
        """Points that satisfy the equalities, and the volume of all that each stands for."""
        size = self.shape.dim
        if not self.curved:
            values, normals, _ = (part[0] for part in self._equalities.jet(np.zeros((1, size))))
            origin, directions = flat(normals, values)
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


class Intervals(Cell):
    """A set on the line."""

    exact = True

    def __init__(self, shape: ls.ScaledSet, scale: Array) -> None:
        super().__init__(shape, scale)
        cuts = [-1.0, 1.0]
        for p in shape.inequalities + shape.equalities:
            series = np.zeros(p.degree + 1)
            series[[term[0][1] if term else 0 for term in p.terms]] = p.floats
            roots = (Chebyshev if p.family == ls.CHEBYSHEV else Polynomial)(series).roots()
            cuts += [r.real for r in roots.astype(complex) if abs(r.imag) < 1e-6 and abs(r) < 1]
        marks = np.sort(cuts)
        marks = marks[np.append(True, np.diff(marks) > TIGHT)]
        ends = np.column_stack([marks[:-1], marks[1:]])
        self.ends = ends[holds(shape, ends.mean(axis=1, keepdims=True), 0.0)]
        self.dim = 1
        self._lengths = np.diff(self.ends)[:, 0]
        if not len(self.ends):
            self.ends = np.repeat(marks[holds(shape, marks[:, None], TIGHT), None], 2, axis=1)
            self.dim = 0
            self._lengths = np.ones(len(self.ends))
        self.volume = float(self._lengths.sum())

    def rule(self, degree: int) -> tuple[Array, Array]:
        nodes, weights = legendre.leggauss(degree + 1)
        points = self.ends[:, :1] + np.diff(self.ends) * (nodes + 1) / 2
        return points.reshape(-1, 1), np.outer(self._lengths, weights / 2).ravel()

    def gram(self, basis: ProductBasis) -> Array:
        points, weights = self.rule(int(basis.powers.max()))
        table = basis(points)
        return table.T * weights @ table / self.volume

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        along = sobol(1, count, seed)[:, 0] * self.volume
        stops = np.cumsum(self._lengths)
        part = np.searchsorted(stops[:-1], along)
        points = self.ends[part, 1] - self.dim * (stops[part] - along)
        return points[:, None], np.full(count, self.volume / count)


class PolytopeCell(Cell):
    exact = True

    def __init__(self, shape: ls.ScaledSet, scale: Array, face: PolytopeFace) -> None:
        super().__init__(shape, scale)
        self.face = face
        self.dim = face.dim
        self.volume = face.volume

    def rule(self, degree: int) -> tuple[Array, Array] | None:
        return cubature(self.face, degree)

    def gram(self, basis: ProductBasis) -> Array:
        """By the divergence theorem for the field u - apex, which is tangent to every cone."""
        slopes = np.array([basis.derivative(j).toarray() for j in range(basis.dim)])
        dilation = sum(basis.dilation(j) for j in range(basis.dim))
        known: dict[int, Array] = {}

        def integral(face: PolytopeFace) -> Array:
            if id(face) not in known:
                if face.dim:
                    flux = sum(h * integral(facet) for h, facet in zip(face.heights, face.facets))
                    euler = dilation - np.tensordot(face.apex, slopes, 1)
                    euler[np.diag_indices(len(basis))] += face.dim / 2
                    known[id(face)] = la.lapack.dtrsyl(euler, euler, flux, trana="T")[0]
                else:
                    known[id(face)] = np.outer(*[basis(face.apex[None])[0]] * 2)
            return known[id(face)]

        return integral(self.face) / self.volume

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        return draw(self.face, sobol(2 * self.dim, count, seed)), np.full(
            count, self.volume / count
        )


class Ellipsoid(Cell):
    """The image of the unit ball or sphere under u = centre + radii * v, or a part of a sphere."""

    def __init__(
        self, shape: ls.ScaledSet, scale: Array, centre: Array, radii: Array, exact: bool
    ) -> None:
        super().__init__(shape, scale)
        self.exact = exact
        self.dim = shape.dim - self.curved
        self.scaling = ls.Scaling(_rationals(centre), _rationals(radii))
        self._whole = _ball_volume(shape.dim) * float(radii.prod())
        self._whole *= shape.dim / np.exp(np.log(radii).mean()) if self.curved else 1
        self.volume = self._whole

    def gram(self, basis: ProductBasis) -> Array:
        size = basis.dim
        products = (ls.Expansion({term: fmpq(1)}, ls.CHEBYSHEV) for term in basis.terms)
        in_monomials = map(ls.Scaling.identity(size).restore, products)
        rows = [self.scaling.expand(product).terms for product in in_monomials]
        change = fmpq_mat([[row.get(term, 0) for term in basis.terms] for row in rows])
        moments = fmpq_mat(len(basis), len(basis))
        for i, own in enumerate(basis.powers):
            for j in np.flatnonzero(((own + basis.powers) % 2 == 0).all(axis=1)).tolist():
                halves = tuple(sorted(((own + basis.powers[j]) // 2).tolist()))
                moments[i, j] = _moment(halves, size + 2 * (not self.curved))
        gram = (change * moments * change.transpose()).tolist()
        return np.array([[int(value.p) / int(value.q) for value in row] for row in gram])

    def draw(self, count: int, seed: int) -> tuple[Array, Array]:
        if not self.exact:
            return super().draw(count, seed)
        points, weights = self._carrier(sobol(self.shape.dim + 1, count, seed))
        return points, weights / count

    def _carrier(self, cube: Array) -> tuple[Array, Array]:
        from scipy.special import ndtri

        size = self.shape.dim
        points = ndtri(cube[:, :size])
        if size == 2:
            points = np.sin(2 * np.pi * cube[:, :1] + [0, np.pi / 2])
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        points *= 1 if self.curved else cube[:, size:] ** (1 / size)
        return self.scaling.from_unit(points), np.full(len(cube), self._whole)


def _rationals(values: Array) -> tuple[fmpq, ...]:
    return tuple(fmpq(*value.as_integer_ratio()) for value in values.tolist())


@cache
def _moment(halves: tuple[int, ...], dim: int) -> fmpq:
    """The mean of the product of v_j^(2 halves_j) on the sphere. A ball is two dimensions more."""
    odd = math.prod(math.prod(range(1, 2 * half, 2)) for half in halves)
    return fmpq(odd, math.prod(range(dim, dim + 2 * sum(halves), 2)))


def _ball_volume(dim: int) -> float:
    return math.pi ** (dim / 2) / math.gamma(dim / 2 + 1)


def cell(shape: ls.ScaledSet, scale: Array) -> Cell:
    """The most exact kind of cell that the set is, whatever redundant constraints it has."""
    size = shape.dim
    if size == 1:
        return Intervals(shape, scale)
    values, normals, hessians = (part[0] for part in shape.jet(np.zeros((1, size))))
    listed = shape.inequalities + shape.equalities
    linear = np.array([p.degree == 1 for p in listed])
    lower = -np.ones(size)
    upper = np.ones(size)
    bent = []
    for n in np.flatnonzero(~linear):
        p = listed[n]
        if len(p.variables) == 1 and not shape.is_equality[n]:
            j = p.variables[0]
            ends = Intervals(ls.ScaledSet([p.renumbered({j: 0})], [], 1), scale).ends
            if len(ends) == 1:
                lower[j] = max(lower[j], ends[0, 0])
                upper[j] = min(upper[j], ends[0, 1])
                continue
        bent.append(n)
    lengths = np.linalg.norm(normals[linear], axis=1)
    sides = np.vstack([normals[linear] / lengths[:, None], np.eye(size), -np.eye(size)])
    offsets = np.concatenate([values[linear] / lengths, -lower, upper])
    equal = np.append(shape.is_equality[linear], np.zeros(2 * size, dtype=bool))
    quadratic = all(listed[n].degree == 2 for n in bent)
    if len(bent) == 1 and quadratic and not equal.any():
        (n,) = bent
        bends = -np.diagonal(hessians[bent[0]])
        if (bends * bends[0] > 0).all() and np.count_nonzero(hessians[n]) == size:
            centre = normals[n] / bends
            radii = np.sqrt(np.abs((2 * values[n] + normals[n] @ centre) / bends))
            whole = (
                sides @ centre + offsets >= np.linalg.norm(sides * radii, axis=1) - TIGHT
            ).all()
            true = np.allclose(radii * scale, radii[0] * scale[0], rtol=TIGHT, atol=0)
            if radii.all() and (true if shape.is_equality[n] else whole and bends[0] > 0):
                return Ellipsoid(shape, scale, centre, radii, bool(whole))
    concave = quadratic and (np.linalg.eigvalsh(hessians[bent]) < TIGHT).all()
    if concave and not shape.is_equality[bent].any():
        found = polytope(sides, offsets, equal)
        if found and holds(shape, found[1], TIGHT).all():
            return PolytopeCell(shape, scale, found[0])
    return Cell(shape, scale)
