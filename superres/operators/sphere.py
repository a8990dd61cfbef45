"""Spherical harmonics up to a degree."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from lasserre.common import Array, as_count, as_points
from lasserre.sliding import Sphere

from .base import Frame, Jet, Kind, Operator, gram_of
from .grids import SurfaceField
from .harmonics import double_fourier, generators, harmonics, indices, trigonometric
from .stencils import OVERSAMPLING

MAX_DEGREE = 1000  # Near 1,400, the Legendre functions over sin^m leave the range of floats.
DIRECT_ENTRIES = 4000  # Up to this many values of harmonics, their products beat the kernel.
OFF_SPHERE = 1e-3  # Unit vectors that were printed to a few digits are normalised.


def unit_vectors(points: Any) -> Array:
    points = as_points(points, 3)
    lengths = np.linalg.norm(points, axis=1)
    if np.any(off := np.abs(lengths - 1) > OFF_SPHERE):
        raise ValueError(
            f"points must be unit vectors, but row {off.argmax()} has length {lengths[off][0]:g}"
        )
    return points / lengths[:, None]


class SphericalHarmonics(Operator):
    """y_lm = sum of a_j Y_lm(t_j) for l up to L, where the t_j are unit vectors.

    The harmonics are real, with mean square 1 and no Condon-Shortley sign. The index is
    l*l + l + m, and m < 0 is the sine. `degrees` and `orders` list l and m, so a beam with one gain
    per degree is `filter=beam[op.degrees]`. `filter` and `observed` are those of `Operator`.

    >>> SphericalHarmonics(1)([[0, 0, 1]], [1.0]) ** 2
    array([1., 0., 3., 0.])
    """

    def __init__(self, L: int, *, filter: Any = None, observed: Any = None) -> None:
        self.L = as_count(L, "L")
        if self.L > MAX_DEGREE:
            raise ValueError(
                f"L = {L} means {(self.L + 1) ** 2:,} harmonics, over the limit of "
                f"L = {MAX_DEGREE}. Keep fewer degrees."
            )
        super().__init__((self.L + 1) ** 2, 3, filter, observed)
        self.degrees, self.orders = indices(self.L)
        self.bandwidth = 2 * np.pi * self.L

    @cached_property
    def is_isotropic(self) -> bool:
        return bool((abs(self.gain) == abs(self.gain[self.degrees**2])).all())

    @cached_property
    def _spread(self) -> float:
        """The mean squared rate at which the normalised phi turns, per radian."""
        return float(self.gain**2 @ (self.degrees * (self.degrees + 1)) / 2 / self.energy)

    @cached_property
    def space(self) -> Sphere:
        return Sphere(1 / max(np.sqrt(3 * self._spread), 1))

    @cached_property
    def lines(self) -> tuple[Array, Array]:
        """The trigonometric bases on the grid's colatitudes and longitudes."""
        count = OVERSAMPLING * self.L
        angles = np.pi / count * np.arange(2 * count)
        return trigonometric(angles[:count] + angles[1] / 2, self.L), trigonometric(angles, self.L)

    @cached_property
    def kernel(self) -> Array:
        """For an isotropic gain, the Chebyshev coefficients of K, K' and K'', (L + 1, 3)."""
        l = np.arange(self.L + 1)
        series = (2 * l + 1) * self.gain[l * l] ** 2
        # P_l(cos t) is the sum over j of h_j h_(l-j) cos((l - 2 j) t), with h positive.
        halves = np.cumprod(np.append(1, (l[1:] - 0.5) / l[1:]))
        first, second = np.nonzero(l[:, None] + l <= self.L)
        terms = np.bincount(
            abs(first - second), series[first + second] * halves[first] * halves[second]
        )
        return np.column_stack([chebyshev.chebder(np.pad(terms, (0, q)), q) for q in range(3)])

    def curvatures(self, kind: Kind) -> Array:
        return np.array([2, 0, 4 * np.pi * self._spread]) * (2 if kind == "signed" else 1)

    def frame(self, places: Array) -> Frame:
        return _Frame(self, places)

    def field(self, coefficients: Array) -> _Field:
        return _Field(self, coefficients * self.gain)

    def checked(self, points: Any) -> Array:
        return unit_vectors(points)

    @property
    def freedom(self) -> int:
        return 2

    def axes(self, places: Array) -> Array:
        return Sphere.tangents(places).swapaxes(1, 2)

    def constant(self) -> Array | None:
        return (self.degrees == 0) / self.gain[0] if self.gain[0] else None

    def _summary(self) -> dict[str, Any]:
        return {"L": self.L, **super()._summary()}


class _Field(SurfaceField):
    """In colatitude and longitude, an expansion is a trigonometric polynomial of two variables."""

    op: SphericalHarmonics

    def __init__(self, op: SphericalHarmonics, coefficients: Array) -> None:
        self.op, self.coefficients = op, coefficients
        self._step = np.pi / (OVERSAMPLING * op.L)

    @cached_property
    def _matrix(self) -> Array:
        return double_fourier(self.op.L, self.coefficients)

    @cached_property
    def grid(self) -> Array:
        return self.op.lines[0] @ self._matrix @ self.op.lines[1].T

    def __call__(self, points: Array) -> Array:
        x, y, z = points.T
        cells = np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)], axis=1) / self._step
        return self.patches((cells - [0.5, 0])[..., None])[:, 0, 0]

    def locate(self, cells: Array) -> Array:
        down, around = ((cells + np.array([0.5, 0])) * self._step).T
        radii = np.sin(down)
        return np.stack([radii * np.cos(around), radii * np.sin(around), np.cos(down)], axis=1)

    def neighbours(self, heights: Array, index: Array) -> Array:
        rows, columns = index[..., 0], index[..., 1]
        inside = np.clip(rows, 0, len(heights) - 1)
        # Beyond a pole lies the same ring, half a turn on.
        return heights[inside, (columns + (rows != inside) * len(heights)) % heights.shape[1]]

    def _radii(self, cells: Array, within: Array) -> Array:
        """A bound on the radius of the parallels that cross each box."""
        return np.minimum(np.sin((cells[:, 0] + 0.5) * self._step) + within[:, 0] * self._step, 1)

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        widths = halves[:, 1] * self._radii(cells, within)
        return np.hypot(halves[:, 0], widths) * (self.op.L * self._step)

    def splits(self, cells: Array, halves: Array) -> Array:
        wide = halves[:, 1] * self._radii(cells, halves) > halves[:, 0] / 2
        return np.stack([np.ones_like(wide), wide], axis=1)

    def periodic(self) -> Array:
        return np.vstack([self.grid, np.roll(self.grid[::-1], len(self.grid), axis=1)])


class _Frame(Frame):
    """Derivatives come from the generators of rotations, so the poles are like any other place."""

    def __init__(self, op: SphericalHarmonics, places: Array) -> None:
        self._op, self._values, self._turns = op, harmonics(op.L, places), generators(op.L)
        self._places = places
        self._axes = np.cross(places[:, None], Sphere.tangents(places))  # Of each tangent's turn.

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        total = self._values @ weights
        if slopes is not None:
            parts = self._values @ np.einsum("ke,kea->ka", slopes, self._axes)
            total += sum(turn @ part for turn, part in zip(self._turns, parts.T))
        return total * self._op.gain

    def jet(self, field: _Field) -> Jet:
        # The generators are antisymmetric.
        first = np.column_stack([-(turn @ field.coefficients) for turn in self._turns])
        second = np.hstack([-(turn @ first) for turn in self._turns])
        table = self._values.T @ np.column_stack([field.coefficients, first, second])
        hessians = self._axes @ table[:, 4:].reshape(-1, 3, 3) @ self._axes.swapaxes(1, 2)
        gradients = np.einsum("kea,ka->ke", self._axes, table[:, 1:4])
        return table[:, 0], gradients, (hessians + hessians.swapaxes(1, 2)) / 2

    def _zonal_gram(self, places: Array) -> Array:
        """By the addition theorem, phi(p) . phi(q) is a polynomial K of p . q."""
        count, kernel = len(places), np.empty((3, len(places), len(places)))
        rows, columns = np.triu_indices(count)
        cosines = np.clip((places @ places.T)[rows, columns], -1, 1)
        kernel[:, rows, columns] = kernel[:, columns, rows] = (
            chebyshev.chebvander(cosines, self._op.L) @ self._op.kernel
        ).T
        vectors = np.concatenate([places[:, None], Sphere.tangents(places)], axis=1).reshape(-1, 3)
        dots = (vectors @ vectors.T).reshape(count, 3, count, 3)
        gram = kernel[1][:, None, :, None] * dots
        gram[:, 0, :, 0] = kernel[0]
        gram[:, 1:, :, 1:] += kernel[2][:, None, :, None] * dots[:, 1:, :, :1] * dots[:, :1, :, 1:]
        return gram

    def gram(self, group: Array | slice) -> Array:
        if self._op.is_isotropic and self._values.size > DIRECT_ENTRIES:
            return self._zonal_gram(self._places[group])
        values, axes = np.ascontiguousarray(self._values[:, group]), self._axes[group]
        turned = np.stack([(turn @ values).T for turn in self._turns], axis=1)
        rows = np.concatenate([values.T[:, None], axes @ turned], axis=1)
        return gram_of(rows if self._op.is_plain else rows * self._op.gain)
