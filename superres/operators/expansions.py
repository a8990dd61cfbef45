"""Dual functions that are expansions in spherical harmonics, and the operators that have them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import fft

from lasserre.common import Array
from lasserre.sliding import ProjectivePlane, Sphere

from .base import CHUNK, NEAR_PHASE, MeasureUnknowns, SeparationRule
from .directions import SphereOperator
from .duals import Kind
from .grids import MARGIN, GridDual, JointGridDual, SurfaceDual
from .harmonics import harmonics, on_rings
from .stencils import OVERSAMPLING
from .supremum import GridGeometry

MAX_DEGREE = 1000  # Near 1,400, the Legendre functions over sin^m leave the range of floats.
LOW_DEGREE = 16  # Up to here, harmonics keep twelve digits as sums of monomials.
FEW_SAMPLES = 5000
CROWDING = 3  # From simulated crossings of fibres. It errs on the side of fewer false axes.
NO_GAIN = 1e-13  # An odd gain below this share of the largest is the rounding of zero.


def check_degree(degree: int) -> None:
    if degree > MAX_DEGREE:
        raise ValueError(
            f"L = {degree} means {(degree + 1) ** 2:,} harmonics, over the limit of "
            f"L = {MAX_DEGREE}. Keep fewer degrees."
        )


class SphereGrid(GridGeometry):
    """`rings` parallels that miss the poles, with twice as many equally spaced longitudes."""

    branches = 3

    def __init__(self, degree: int) -> None:
        self.rings = fft.next_fast_len(max(OVERSAMPLING * degree, MARGIN), real=True)
        self.shape = self.rings, 2 * self.rings
        self._degree = degree
        self._step = np.pi / self.rings

    def cells(self, points: Array) -> Array:
        x, y, z = points.T
        down = np.arctan2(np.hypot(x, y), z)
        around = np.arctan2(y, x) % (2 * np.pi)
        return np.column_stack([down / self._step - 0.5, around / self._step])

    def locate(self, cells: Array) -> Array:
        down, around = ((cells + np.array([0.5, 0])) * self._step).T
        radii = np.sin(down)
        return np.stack([radii * np.cos(around), radii * np.sin(around), np.cos(down)], axis=1)

    def _radii(self, cells: Array, within: Array) -> Array:
        """A bound on the radius of the parallels that cross each box."""
        return np.minimum(np.sin((cells[:, 0] + 0.5) * self._step) + within[:, 0] * self._step, 1)

    def phases(self, cells: Array, halves: Array, within: Array) -> Array:
        widths = halves[:, 1] * self._radii(cells, within)
        return np.hypot(halves[:, 0], widths) * (self._degree * self._step)

    def splits(self, cells: Array, halves: Array) -> Array:
        wide = halves[:, 1] * self._radii(cells, halves) > halves[:, 0] / 2
        return np.stack([np.ones_like(wide), wide], axis=1)


class BandLimited(SphereOperator):
    """Observations that are linear in the harmonics up to the degree `L`."""

    L: int

    def degree_powers(self) -> Array:
        """For each degree, its part in the mean of the squared norm of phi."""
        raise NotImplementedError

    def from_harmonics(self) -> Array:
        """The matrix from the harmonics of a measure to its observations, before the gain."""
        raise NotImplementedError

    @cached_property
    def is_antipodal(self) -> bool:  # type: ignore[override]
        powers = self.degree_powers()
        return bool(powers[1::2].max() <= NO_GAIN**2 * powers.max())

    @cached_property
    def _spread(self) -> float:
        """The mean squared rate at which the normalised phi turns, per radian."""
        powers = self.degree_powers()
        l = np.arange(self.L + 1)
        return float(powers @ (l * (l + 1)) / 2 / powers.sum())

    @cached_property
    def space(self) -> Sphere:
        resolution = 1 / max(np.sqrt(3 * self._spread), 1)
        return ProjectivePlane(resolution) if self.is_antipodal else Sphere(resolution)

    @cached_property
    def geometry(self) -> SphereGrid:
        return SphereGrid(self.L)

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        copies = 1 if self.is_antipodal else 2
        return float(copies), 0.0, 2 * np.pi * copies * self._spread

    def spike_volumes(self, kind: Kind) -> tuple[float, ...]:
        """For axes, a larger area: beside fitted ones, another has more ways to fit noise."""
        euler, _, area = self.volumes(kind)
        return euler, 0.0, area * (CROWDING if self.is_antipodal else 1)

    def few_even_harmonics(self) -> tuple[int, Array] | None:
        degree = self.L - self.L % 2
        if not self.is_antipodal or not 0 < degree <= LOW_DEGREE or self.size > FEW_SAMPLES:
            return None
        return degree, self.from_harmonics()[:, : (degree + 1) ** 2]

    def joint_function(self, parts: Sequence[GridDual]) -> JointGridDual:
        return JointGridDual(parts)

    def separation_rule(self, kind: Kind) -> SeparationRule:
        return SeparationRule(self.L, None, np.inf)

    @property
    def near_radius(self) -> float:
        return NEAR_PHASE / self.L

    def relaxed_measures(self, kind: Kind, order: int | None) -> list[MeasureUnknowns]:
        from .relaxed import sphere_measure

        return [sphere_measure(lambda t: harmonics(self.L, t), self.L, self.from_harmonics, kind)]

    def block_size(self, kind: Kind) -> float:
        return (self.L // 2 + 2) ** 2

    def _summary(self) -> dict[str, object]:
        return {"L": self.L, **super()._summary()}


class SphereDual(SurfaceDual):
    """In colatitude and longitude, an expansion is a trigonometric polynomial of two variables."""

    op: BandLimited
    geometry: SphereGrid

    def __init__(self, op: BandLimited, coefficients: Array) -> None:
        self.op = op
        self.geometry = op.geometry
        self.coefficients = coefficients

    def _on_all_rings(self) -> Array:
        """`on_rings` for the grid, interpolated from as few parallels as determine it."""
        rings = self.geometry.rings
        degree = self.op.L
        few = on_rings(degree, self.coefficients, fft.next_fast_len(degree + 1, real=True))
        many = np.empty((degree + 1, rings), dtype=complex)
        many[::2] = fft.idct(fft.dct(few[::2], norm="forward"), n=rings, norm="forward")
        many[1::2] = fft.idst(fft.dst(few[1::2], norm="forward"), n=rings, norm="forward")
        return many

    @cached_property
    def padded(self) -> Array:
        rings = self.geometry.rings
        spectra = self._on_all_rings()
        spectra[1:] /= 2  # A real transform counts each m > 0 twice.
        padded = np.empty((rings + 2 * MARGIN, 2 * rings + 2 * MARGIN))
        inner = padded[:, MARGIN:-MARGIN]
        grid = inner[MARGIN:-MARGIN]
        step = max(CHUNK // 16 // rings, 1)
        for start in range(0, rings, step):
            part = slice(start, start + step)
            grid[part] = fft.irfft(spectra[:, part].T, 2 * rings, norm="forward")
        inner[:MARGIN] = np.roll(grid[:MARGIN][::-1], rings, axis=1)
        inner[-MARGIN:] = np.roll(grid[-MARGIN:][::-1], rings, axis=1)
        padded[:, :MARGIN] = inner[:, -MARGIN:]
        padded[:, -MARGIN:] = inner[:, :MARGIN]
        return padded

    def __call__(self, points: Array) -> Array:
        return self.at_cells(self.geometry.cells(points))
