"""Plane waves that reach an array of sensors."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lasserre.common import Array, as_array, as_number
from lasserre.sliding import Sphere

from .base import CHUNK, EPSILON, NEAR_PHASE, by_names, scan_table
from .dictionaries import Dictionary, TabulatedDictionary
from .directions import SphereOperator
from .duals import Jet, Kind
from .harmonics import spiral
from .smooth import Cells, SmoothDual

CELL_PHASE = 0.8  # Radians by which the farthest sensor's phase can turn within a cell.
DISTINCT_PHASE = 0.5  # Waves whose phases differ by less, in root mean square, look alike.
TABLE_ENTRIES = 1 << 21  # Up to this many, the waves at the cells are kept, and scanned.
MAX_ENTRIES = 2e9  # Cells times sensors: one search for peaks then takes about a minute.
ROUGH_PHASES = 1e-6  # The error of single precision, for each radian and each term of a sum.
FLAT = 1e-11  # An array with less than this share of its extent along an axis has none there.


class FoldedSphere(Sphere):
    """The half of the sphere on the side of `mirror`, for arrays that cannot tell the two apart.

    With a `normal` it is only the half circle in the plane normal to it, with steps of one angle.
    """

    def __init__(self, resolution: float, mirror: Array, normal: Array | None) -> None:
        super().__init__(resolution)
        self.mirror = mirror
        self.normal = normal

    def tangents(self, points: Array) -> Array:
        if self.normal is None:
            return super().tangents(points)
        return np.cross(self.normal, points)[:, None]

    def folded(self, points: Array) -> Array:
        """The points of this set that the array sees as it sees these unit vectors."""
        aside = np.array([self.mirror] if self.normal is None else [self.mirror, self.normal])
        hidden = points @ aside.T
        return points - hidden @ aside + np.linalg.norm(hidden, axis=1)[:, None] * self.mirror

    def shift(self, points: Array, steps: Array) -> Array:
        return self.folded(super().shift(points, steps))


class SensorArray(SphereOperator):
    """y_i = sum of a_j exp(2 pi i p_i . t_j / wavelength), for unit vectors t_j and complex a_j.

    `positions` holds the p_i, in the unit of `wavelength`: `(n, 3)`, or `(n, 2)` in the plane
    z = 0, or `(n,)` along x. A flat array cannot tell its two sides apart, and reports the side of
    positive z (or failing that y, or x). A straight one sees only the angle to its axis, and
    reports directions in one half plane: that of positive y, if it lies along x. `filter` and
    `observed` are those of `Operator`.

    >>> SensorArray([0, 0.25, 0.5], 1)([[1, 0, 0]], [2]).round(12) + 0
    array([ 2.+0.j,  0.+2.j, -2.+0.j])
    """

    is_complex = True
    has_aliases = True

    def __init__(
        self,
        positions: ArrayLike,
        wavelength: float,
        *,
        filter: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        positions = by_names(positions, "xyz"[: len(getattr(positions, "columns", "xyz"))])
        given = as_array(positions, "positions", ndim=(1, 2))
        given = given.reshape(len(given), -1)
        if given.shape[1] > 3:
            raise ValueError(f"positions must have shape (n, 3), but has shape {given.shape}")
        self.positions = np.pad(given, ((0, 0), (0, 3 - given.shape[1])))
        self.wavelength = as_number(wavelength, "wavelength", above=0)
        super().__init__(len(given), 3, filter, observed)
        if not np.ptp(self.positions[self.observed], axis=0).any():
            raise ValueError("sensors at one position see no direction: give two or more positions")
        self.wave_vectors = 2 * np.pi / self.wavelength * self.positions
        self.bandwidth = 2 * float(np.linalg.norm(self.wave_vectors, axis=1).max())
        self._origin = np.zeros(3)

    def for_kind(self, kind: Kind) -> Self:
        """Complex weights are referred to the array's centre, where their phases are best known."""
        return self._centred if kind == "complex" else self

    @cached_property
    def _centred(self) -> Self:
        centre = np.abs(self.gain) ** 2 @ self.wave_vectors / self.energy
        other = copy.copy(self)
        other.wave_vectors = self.wave_vectors - centre
        other._origin = self._origin + centre
        return other

    def user_phases(self, places: Array) -> Array:
        return np.exp(-1j * (places @ self._origin)) if self._origin.any() else np.ones(len(places))

    def phase_rates(self, places: Array) -> Array | None:
        return -self.space.tangents(places) @ self._origin if self._origin.any() else None

    @cached_property
    def _seen(self) -> Array:
        return self.wave_vectors[self.gain != 0]

    @cached_property
    def reach(self) -> float:
        """The fastest that a phase turns, per radian."""
        return float(np.linalg.norm(self._seen, axis=1).max())

    def _spread(self, centred: bool) -> Array:
        """The second moments of the wave vectors, weighted by the squared gain."""
        shares = np.abs(self.gain) ** 2 / self.energy
        vectors = self.wave_vectors - centred * (shares @ self.wave_vectors)
        return (vectors.T * shares) @ vectors

    @cached_property
    def _span(self) -> Array:
        """Orthonormal rows that span the wave vectors."""
        _, sizes, rows = np.linalg.svd(self._seen, full_matrices=False)
        rounding = 10 * EPSILON * self.bandwidth * len(self._seen) ** 0.5
        return rows[sizes > FLAT * sizes[0] + rounding]

    @cached_property
    def space(self) -> Sphere:
        resolution = 1 / max(np.sqrt(3 * np.linalg.eigvalsh(self._spread(False))[-1]), 1)
        if len(self._span) == 3:
            return Sphere(resolution)
        unseen = np.eye(3) - self._span.T @ self._span
        preferred = unseen[[2, 1, 0] if len(self._span) == 2 else [1, 0, 2]]
        lengths = np.linalg.norm(preferred, axis=1)
        first = np.argmax(lengths > 1e-3)
        mirror = preferred[first] / lengths[first]
        normal = np.cross(self._span[0], mirror) if len(self._span) == 1 else None
        return FoldedSphere(resolution, mirror, normal)

    @property
    def freedom(self) -> int:
        return min(len(self._span), 2)

    def folded(self, points: Array) -> Array:
        space = self.space
        return space.folded(points) if isinstance(space, FoldedSphere) else points

    def nearest(self, points: Array, among: Array, rank: int = 1) -> tuple[Array, Array]:
        return super().nearest(self.folded(points), self.folded(among), rank)

    @property
    def near_radius(self) -> float:
        return NEAR_PHASE * self.space.resolution

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        spread = self._spread(kind == "complex")
        sizes = np.sqrt(np.maximum(np.linalg.eigvalsh(spread), 0))[::-1]
        if len(self._span) == 1:
            return 1.0, 2 * float(sizes[0])
        if len(self._span) == 2:  # The normalised spikes form an ellipse with these half axes.
            return 1.0, np.pi * float(np.hypot(*sizes[:2])) / 2**0.5, np.pi * sizes[0] * sizes[1]
        stretches = np.linalg.norm(spiral(200) * (np.roll(sizes, 1) * np.roll(sizes, 2)), axis=1)
        return 2.0, 0.0, 4 * np.pi * float(stretches.mean())

    @cached_property
    def cover(self) -> tuple[Array, Array]:
        """Centres and half-widths of cells, as grids `(faces, ..., coordinates)`.

        The cells are angles for a straight array, and otherwise squares on the faces of a cube.
        """
        reach = max(self.reach, 4.0)
        if self.freedom == 1:
            count = int(np.pi * reach / CELL_PHASE) + 1
            self._check_size(count)
            angles = np.pi * (np.arange(count) + 0.5)[None, :, None] / count
            return angles, np.full(angles.shape, np.pi / (2 * count))
        count = int(2**0.5 * reach / CELL_PHASE) + 1
        self._check_size(6 * count**2)
        ticks = (2 * np.arange(count) + 1) / count - 1
        face = np.stack(np.broadcast_arrays(1.0, ticks[:, None], ticks), axis=2)
        faces = np.array([np.roll(face * sign, axis, 2) for axis in range(3) for sign in (1, -1)])
        return faces, (abs(faces) < 1) / count

    def _check_size(self, cells: int) -> None:
        if cells * max(self.size, 100) > MAX_ENTRIES:
            raise ValueError(
                f"sensors up to {self.reach / (2 * np.pi):,.0f} wavelengths from their centre "
                f"resolve {cells:,} directions, too many to search with {self.size} sensors. Check "
                "that positions and wavelength have the same unit, or use the inner sensors."
            )

    def locate(self, centres: Array) -> Array:
        """The directions of cells."""
        if self.freedom == 2:
            return self.folded(centres / np.linalg.norm(centres, axis=1, keepdims=True))
        side = self.folded(self.space.tangents(self._span)[:, 0])
        return np.cos(centres) * self._span + np.sin(centres) * side

    @cached_property
    def sample(self) -> Array:
        centres = self.cover[0]
        return self.locate(centres.reshape(-1, centres.shape[-1]))

    @cached_property
    def table(self) -> Array:
        """phi on the sample."""
        return self.waves(self.sample)

    def waves(self, places: Array) -> Array:
        return np.exp(1j * (places @ self.wave_vectors.T)) * self.gain

    @property
    def can_scan(self) -> bool:
        return len(self.sample) * self.size <= TABLE_ENTRIES

    def scan(self, residual: Array, basis: Array) -> tuple[Array, Array]:
        return self.sample, scan_table(self.detrended(self.table), residual, basis)

    def distinct_places(self) -> Array:
        # In these coordinates, a distance is the root mean square of the difference in phase.
        sizes, axes = np.linalg.eigh(self._spread(False))
        phases = self.sample @ axes * np.sqrt(np.maximum(sizes, 0))
        bins = np.rint(phases / DISTINCT_PHASE) @ [1, 1e5, 1e10]
        return self.sample[np.unique(bins, return_index=True)[1]]

    def whole_dictionary(self, places: Array) -> Dictionary[SensorDual]:
        waves = self.waves(places)

        def derivatives() -> Array:
            return 1j * (self.space.tangents(places) @ self.wave_vectors.T) * waves[:, None]

        return TabulatedDictionary(waves, derivatives, lambda function: function.scalar_jet(places))

    def dual_function(self, coefficients: Array) -> SensorDual:
        return SensorDual(self, coefficients)

    def joint_function(self, parts: Sequence[SensorDual]) -> SensorDual:
        return SensorDual(self, np.hstack([part.coefficients for part in parts]))

    def _summary(self) -> dict[str, object]:
        return {"wavelength": self.wavelength, **super()._summary()}


class SensorDual(SmoothDual):
    """P(t) = sum of c_i times the conjugate of phi_i(t)."""

    op: SensorArray

    def __init__(self, op: SensorArray, coefficients: Array) -> None:
        self.op = op
        self.is_vector = coefficients.ndim == 2
        self.coefficients = coefficients.reshape(op.size, -1)

    def values(self, places: Array) -> Array:
        parts = np.array_split(places, 1 + len(places) * self.op.size // CHUNK)
        return np.vstack([self.op.waves(part).conj() @ self.coefficients for part in parts])

    def jets(self, places: Array) -> Jet:
        vectors = self.op.wave_vectors
        coefficients = self.coefficients
        waves = self.op.waves(places).conj()
        rates = -1j * (self.op.space.tangents(places) @ vectors.T)
        slopes = rates * waves[:, None]
        bends = rates[:, None] * slopes[:, :, None]
        # A great circle bends towards the centre.
        inward = 1j * (places @ vectors.T) * waves
        for axis in range(rates.shape[1]):
            bends[:, axis, axis] += inward
        values, gradients, hessians = (
            (part.reshape(-1, self.op.size) @ coefficients).reshape(*part.shape[:-1], -1)
            for part in (waves, slopes, bends)
        )
        return values, gradients, hessians

    def _sampled_heights(self, kind: Kind) -> Array:
        op = self.op
        if op.can_scan:
            return self._heights((op.table @ self.coefficients.conj()).conj(), kind)
        # These only rank the samples, so single precision will do, whose sines are far faster.
        scale = np.abs(self.coefficients).max() * np.abs(op.gain).max() or 1.0
        terms = (self.coefficients * op.gain.conj()[:, None] / scale).astype(np.complex64)
        heights = []
        for part in np.array_split(op.sample, 1 + 8 * len(op.sample) * op.size // CHUNK):
            phases = (part @ op.wave_vectors.T).astype(np.float32)
            waves = np.empty(phases.shape, np.complex64)
            waves.real = np.cos(phases)
            waves.imag = -np.sin(phases)
            heights.append(self._heights(waves @ terms, kind))
        return np.concatenate(heights).astype(float) * scale

    def sampled_peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        height = self._sampled_heights(kind).reshape(self.op.cover[0].shape[:-1])
        highest = ndimage.maximum_filter(height, (1, *[3] * (height.ndim - 1)))
        tops = ((height >= highest) & (height > max(floor, share * height.max()))).ravel()
        return self.op.sample[tops], height.ravel()[tops]

    def neighbourhoods(self, centres: Array, halves: Array) -> tuple[Array, Array]:
        # The projection from the cube on the sphere shortens every distance.
        radii = np.linalg.norm(halves, axis=1, keepdims=True)
        return self.op.locate(centres), radii.repeat(self.op.freedom, axis=1)

    def cells(self, kind: Kind, least: float) -> Cells:
        centres, halves = (part.reshape(-1, part.shape[-1]) for part in self.op.cover)
        sizes = np.linalg.norm(self.coefficients, axis=1) * np.abs(self.op.gain)
        # Along a great circle, every derivative of a phase is at most the length of its vector.
        rates = np.linalg.norm(self.op.wave_vectors, axis=1)
        third = sizes @ (rates**3 + 3 * rates**2 + rates)
        radii = np.linalg.norm(halves, axis=1)
        # At a peak the slope vanishes, so a centre far below `least` has no higher peak near it.
        drops = (
            sizes @ (rates**2 + rates) * radii**2 / 2
            + ROUGH_PHASES * (self.op.reach + self.op.size) * sizes.sum()
        )
        kept = self._sampled_heights(kind) + drops >= least
        return Cells(centres[kept], halves[kept], third * radii[kept] ** 3 / 6)
