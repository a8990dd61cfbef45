"""Point sources in an image of two or three dimensions.

The point spread function is a sum of b_j g(x - j), for a product g of one profile per axis. So the
dual function is the sum over pixels u of (b * c)_u g(u - t), and all its sums are local.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import ndimage, sparse

from lasserre.common import Array, as_array, as_count
from lasserre.sliding import Atoms, Cuboid

from .base import CHUNK, NEAR_PHASE, Canvas, Operator
from .dictionaries import Dictionary, Subset, sparse_gram
from .duals import Jet, Kind
from .profiles import GaussianProfile, Profile, SplineProfile, spline_coefficients
from .smooth import Cells, SmoothDual

MARGIN = 2.0  # Widths of the psf by which a source may lie outside the image, and shine into it.
NARROWEST = 0.25  # In pixels. Most sources with a narrower Gaussian would light one pixel only.
MAX_NODES = 1 << 28  # Of the lattice on which peaks are sought: 2 GB for each copy of it.
MAX_WINDOW = 1 << 22  # Pixels that one source can light.
DENSE_SIDE = 300  # Along a shorter axis, a dense matrix takes pixels to the lattice faster.
FAINT = 1e-2  # A source with less than this share of the mean energy is hardly seen.
NEGLIGIBLE = 1e-11  # A pixel with this share of the top energy adds nothing to a Gram matrix.
WINGS = (1, 2, 4)  # In widths of the psf: the blurs that stand for the wings of another one.
STENCIL_REACH = 4  # In pixels, of the highest difference that changes the psf.
CUT_OFF = 1e-11  # Of its peak, what a Gaussian is where it is cut off.


class Image(Operator):
    """y[pixel] = sum of a_j psf(pixel - t_j), for an image of two or three dimensions.

    Points are indices into the image, in the order of its axes, and a pixel's centre is at its own
    index. A source may lie a little outside the image. Nothing wraps around.

    Args:
        shape: Of the image. `y` has this shape, or is flat.
        psf: The deviation of a Gaussian in pixels, or one for each axis. It has unit integral, so
            weights are fluxes. Or an array with the image's dimensions, which is a unit source at
            its index `shape // 2`. It is interpolated by a spline, so it should be well sampled.
        filter: The gain of each pixel, such as a flat field.
        observed: A mask of the pixels to use.

    >>> Image((2, 3), [[0, 1, 0], [1, 4, 2], [0, 1, 0]])([[0, 1]], [2]).round(9) + 0
    array([[2., 8., 4.],
           [0., 2., 0.]])
    """

    has_background = True
    has_blur_changes = True
    has_exact_gram = False

    def __init__(
        self,
        shape: Sequence[int],
        psf: ArrayLike,
        *,
        filter: ArrayLike | None = None,
        observed: ArrayLike | None = None,
    ) -> None:
        if np.ndim(shape) != 1 or len(shape) not in (2, 3):
            raise ValueError(f"shape must have two or three entries, but is {shape!r}")
        self._shape = tuple(as_count(side, "each entry of shape") for side in shape)
        dim = len(self._shape)
        self.psf = as_array(psf, "psf").copy()
        self.profiles: list[Profile]
        if self.psf.ndim == dim:
            self.widths = _widths(self.psf)
            self.profiles = [SplineProfile(min(width / 2, 1.0)) for width in self.widths]
            self.stencil, self.centre = spline_coefficients(self.psf)
        elif self.psf.shape in ((), (dim,)):
            self.widths = np.broadcast_to(self.psf, dim).copy()
            if self.widths.min() < NARROWEST:
                raise ValueError(
                    f"psf, a deviation in pixels, must be at least {NARROWEST}, not {self.psf}"
                )
            self.profiles = [GaussianProfile(width) for width in self.widths]
            self.stencil = np.ones((1,) * dim)
            self.centre = np.zeros(dim, dtype=int)
        else:
            raise ValueError(
                f"psf must be a deviation, {dim} deviations or an array of {dim} dimensions, "
                f"but has shape {self.psf.shape}"
            )
        self.radii = np.array([profile.radius for profile in self.profiles])
        self.lower = -MARGIN * self.widths
        self.upper = np.array(self._shape) - 1 + MARGIN * self.widths
        self._check_size()
        super().__init__(math.prod(self._shape), dim, filter, observed)
        self.bandwidth = float((self.upper / self.widths).max())

    def _check_size(self) -> None:
        window = math.prod((2 * self.radii + self.stencil.shape).tolist())
        if window > MAX_WINDOW:
            raise ValueError(
                f"one source would light {window:,} pixels, over the limit of {MAX_WINDOW:,}. "
                "The psf is in pixels; if it is that wide, bin the image first."
            )
        nodes = math.prod(self._node_counts)
        if nodes > MAX_NODES:
            raise ValueError(
                f"this image is searched at {nodes:,} places, {8e-9 * nodes:.0f} GB for each "
                f"copy; the limit is {MAX_NODES:,}. Cut it into overlapping tiles."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def names(self) -> list[str]:
        return ["plane", "row", "column"][-self.dim :]

    @property
    def rounding(self) -> float:
        return super().rounding + (CUT_OFF if self.stencil.size == 1 else 1e-14)

    @property
    def batch(self) -> int:
        return max(CHUNK // math.prod((2 * self.radii + self.stencil.shape).tolist()), 1)

    def places(self, points: ArrayLike) -> Array:
        """In widths of the psf, so that all axes have the same resolution."""
        return self.checked(points) / self.widths

    def smooth_backgrounds(self) -> tuple[Array, str]:
        """The polynomials of degree 2."""
        axes = [np.linspace(-1, 1, side) for side in self._shape if side > 2]
        sides = [side if side > 2 else 1 for side in self._shape]
        grids = [grid.reshape(sides) for grid in np.meshgrid(*axes, indexing="ij")]
        factors = [np.broadcast_to(grid, self._shape).ravel() for grid in [np.ones(1), *grids]]
        columns = [a * b for a, b in itertools.combinations_with_replacement(factors, 2)]
        return np.column_stack(columns), "subtract it first"

    def blur_changes(self, atoms: Atoms) -> Iterator[Array]:
        """Another psf is this one convolved with a kernel, which is expanded in finite differences.

        The first set changes only the width. The next has the ellipticity and the wings.
        """
        wider = Image([side + 2 * STENCIL_REACH for side in self.shape], self.psf)
        weights = atoms.weights.reshape(len(atoms), -1)[:, 0]
        image = wider(self.to_user(atoms.points) + STENCIL_REACH, weights)
        inside = (slice(STENCIL_REACH, -STENCIL_REACH),) * self.dim
        own = image[inside].ravel() * self.gain

        def stacked(columns: list[Array]) -> Array:
            # Without their part along the image itself, they cannot stand in for its sources.
            table = np.column_stack([column[inside].ravel() * self.gain for column in columns])
            return table - np.outer(own, own @ table / (own @ own))

        bends = [_difference(image, (axis, axis)) for axis in range(self.dim)]
        yield stacked([np.tensordot(self.widths**2, bends, 1)])
        columns = [ndimage.gaussian_filter(image, times * self.widths) for times in WINGS]
        for orders in ((2,), (3, 4), (6,), (8,)):
            for order in orders:
                mixed = itertools.combinations_with_replacement(range(self.dim), order)
                columns += [_difference(image, axes) for axes in mixed]
            yield stacked(columns)

    def to_user(self, places: Array) -> Array:
        return places * self.widths

    @property
    def near_radius(self) -> float:
        return NEAR_PHASE * float(self.widths.min()) / 2

    def canvas(self) -> Canvas:
        samples = int(2 * (np.array(self.shape) / self.widths).max())
        return Canvas("pixels", np.full(self.dim, -0.5), np.array(self.shape) - 0.5, samples)

    @cached_property
    def space(self) -> Cuboid:
        return Cuboid(self.lower / self.widths, self.upper / self.widths, (2 / 3) ** 0.5)

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        """Those of a box. A normalised Gaussian turns by 1 / sqrt(2) in each width."""
        sides = (np.array(self.shape) - 1) / self.widths / 2**0.5
        volumes = np.poly(-sides - (sides > 0))
        volumes[-1] *= self.count / self.size
        return tuple(volumes.tolist())

    @cached_property
    def _energy_map(self) -> Array:
        """The squared norm of phi for a source at each pixel, and around the image."""
        from scipy.signal import fftconvolve

        unit = patches(self, np.zeros((1, self.dim)), [(0,) * self.dim])[1][0, 0]
        return fftconvolve(self.gain.reshape(self.shape) ** 2, np.flip(unit) ** 2)

    def _energies_at(self, pixels: Array) -> Array:
        index = np.rint(pixels).astype(int) + self.radii + self.stencil.shape - 1 - self.centre
        return self._energy_map[*np.clip(index, 0, np.array(self._energy_map.shape) - 1).T]

    def energy_sample(self) -> Array:
        pixels = np.random.default_rng(0).integers(self.shape, size=(400, self.dim))
        return np.append(np.maximum(self._energies_at(pixels), 0), self.energy)

    @cached_property
    def energy(self) -> float:
        seen = np.flatnonzero(self.gain)
        some = np.unravel_index(seen[:: 1 + len(seen) // 997], self.shape)
        return float(self._energies_at(np.column_stack(some)).mean())

    def energies(self, places: Array) -> Array:
        return np.maximum(self._energies_at(places * self.widths), FAINT * self.energy)

    @property
    def _node_counts(self) -> list[int]:
        steps = [profile.step for profile in self.profiles]
        return (np.ceil((self.upper - self.lower) / steps).astype(int) + 1).tolist()

    @cached_property
    def nodes(self) -> list[Array]:
        """The lattice, in pixels along each axis. It reaches the faces of the domain."""
        return list(map(np.linspace, self.lower, self.upper, self._node_counts))

    @property
    def border(self) -> Array:
        """Zeros around b * c, so that the window of any place in the domain lies inside."""
        return self.radii + np.ceil(MARGIN * self.widths).astype(int) + 1

    @property
    def origin(self) -> Array:
        """The index of the first pixel in b * c with its border."""
        return self.border + self.stencil.shape - 1 - self.centre

    @cached_property
    def to_nodes(self) -> list[list[Array]]:
        """For each axis, the matrices from pixels to values and second derivatives at the nodes."""
        sides = self.shape + 2 * self.border + self.stencil.shape - 1
        matrices = []
        for profile, nodes, origin, side in zip(self.profiles, self.nodes, self.origin, sides):
            nearest, table = profile.windows(nodes, 3)
            index = (nearest[:, None] + origin + profile.offsets).ravel()
            starts = np.arange(len(nodes) + 1) * table.shape[2]
            both = [
                sparse.csr_array((table[:, order].ravel(), index, starts), (len(nodes), side))
                for order in (0, 2)
            ]
            matrices.append([part.toarray() if side <= DENSE_SIDE else part for part in both])
        return matrices

    def whole_dictionary(self, places: Array) -> PatchDictionary:
        return PatchDictionary(self, places)

    def dual_function(self, coefficients: Array) -> ImageDual:
        image = (coefficients * self.gain).reshape(self.shape)
        if self.stencil.size > 1:
            from scipy.signal import fftconvolve

            image = fftconvolve(image, np.flip(self.stencil))
        return ImageDual(self, [np.pad(image, self.border[:, None])], False)

    def joint_function(self, parts: Sequence[ImageDual]) -> ImageDual:
        return ImageDual(self, [part.images[0] for part in parts], True)

    def _summary(self) -> dict[str, object]:
        return {"shape": self.shape, "psf widths": self.widths, **super()._summary()}


def _difference(image: Array, axes: tuple[int, ...]) -> Array:
    """The central difference that stands for one derivative along each of these axes."""
    for axis, count in Counter(axes).items():
        for taps in [[1, -2, 1]] * (count // 2) + [[-1, 0, 1]] * (count % 2):
            image = ndimage.correlate1d(image, taps, axis)
    return image


def _widths(psf: Array) -> Array:
    """The deviations of the Gaussian that is as rough as an array, along each axis."""
    if not psf.any():
        raise ValueError("psf is zero everywhere")
    padded = np.pad(psf / np.abs(psf).max(), 1)
    roughness = [np.sum(np.diff(padded, axis=axis) ** 2) for axis in range(psf.ndim)]
    return np.sqrt(np.sum(padded**2) / np.array(roughness) / 2)


def patches(op: Image, pixels: Array, orders: list[tuple[int, ...]]) -> tuple[Array, Array]:
    """The first pixel that each source lights, and derivatives of its image, (k, orders, ...)."""
    windows = [profile.windows(line, 2) for profile, line in zip(op.profiles, pixels.T)]
    corners = np.column_stack([nearest for nearest, _ in windows]) - op.radii - op.centre
    count = len(pixels) * len(orders)
    images = np.broadcast_to(op.stencil, (count, *op.stencil.shape))
    for axis, ((_, table), side) in enumerate(zip(windows, op.stencil.shape)):
        taps = table[:, [order[axis] for order in orders]].reshape(count, -1)
        toeplitz = sliding_window_view(np.pad(taps, ((0, 0), (side - 1,) * 2)), side, axis=1)
        lines = images.reshape(count, side, -1).swapaxes(1, 2)
        # Each pass convolves the first axis, and puts it last.
        images = (
            lines * taps[:, None]
            if side == 1
            else lines @ toeplitz[..., ::-1].swapaxes(1, 2).copy()
        )
    return corners, images.reshape(len(pixels), len(orders), *(2 * op.radii + op.stencil.shape))


class PatchDictionary(Dictionary["ImageDual"]):
    """Each source as the patch of pixels that it lights."""

    def __init__(self, op: Image, places: Array) -> None:
        self._op = op
        self._places = places

    def _clipped(self, group: Subset, derivatives: bool) -> list[tuple[tuple[slice, ...], Array]]:
        """For some sources, the part of the image that each lights, and its rows there."""
        op = self._op
        orders = [(0,) * op.dim, *map(tuple, np.eye(op.dim, dtype=int) if derivatives else ())]
        corners, images = patches(op, self._places[group] * op.widths, orders)
        starts = np.clip(corners, 0, op.shape)
        stops = np.clip(corners + images.shape[2:], 0, op.shape)
        inner = zip((starts - corners).tolist(), (np.maximum(stops, corners) - corners).tolist())
        return [
            (tuple(map(slice, start, stop)), image[:, *map(slice, *own)])
            for start, stop, own, image in zip(starts.tolist(), stops.tolist(), inner, images)
        ]

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        op = self._op
        total = np.zeros(self._op.shape)
        amounts = (
            weights[:, None] if slopes is None else np.column_stack([weights, slopes * op.widths])
        )
        for start in range(0, len(weights), op.batch):
            group = slice(start, start + op.batch)
            for amount, (where, rows) in zip(
                amounts[group], self._clipped(group, slopes is not None)
            ):
                total[where] += (
                    amount[0] * rows[0] if slopes is None else np.tensordot(amount, rows, 1)
                )
        return total.ravel() * op.gain

    def jet(self, function: ImageDual) -> Jet:
        return function.scalar_jet(self._places)

    def gram(self, group: Subset) -> Array:
        op = self._op
        gain = op.gain.reshape(op.shape)
        index = np.arange(op.size).reshape(op.shape)
        scales = np.append(1, op.widths)[:, None]
        rows = []
        columns = []
        for where, part in self._clipped(group, True):
            part = (part * gain[where]).reshape(len(scales), -1) * scales
            sizes = (part * part).sum(axis=0)
            lit = sizes >= NEGLIGIBLE * sizes.max(initial=0)
            rows.append(part[:, lit])
            columns.append(index[where].ravel()[lit])
        return sparse_gram(rows, columns, op.size)


class ImageDual(SmoothDual):
    """`images` holds b * c with its border, for each snapshot."""

    op: Image

    def __init__(self, op: Image, images: list[Array], is_vector: bool) -> None:
        self.op = op
        self.images = images
        self.is_vector = is_vector

    def _contracted(self, images: list[Array], windows: list[tuple[Array, Array]]) -> Array:
        """[place, order on each axis, snapshot]: the windows of the images, times those tables."""
        op = self.op
        sides = tuple(2 * op.radii + 1)
        corners = np.column_stack([nearest for nearest, _ in windows]) + op.origin - op.radii
        count, orders = windows[0][1].shape[:2]
        result = np.empty((count, *(orders,) * op.dim, len(images)))
        step = max(CHUNK // 8 // math.prod(sides), 1)
        if ((corners < 0) | (corners + sides > images[0].shape)).any():
            # Outside the domain, windows need more zeros. Still farther out they hold nothing else.
            images = [np.pad(image, np.array(sides)[:, None]) for image in images]
            corners = corners + sides
        for snapshot, image in enumerate(images):
            views = sliding_window_view(image, sides)
            inside = np.clip(corners, 0, np.array(views.shape[: op.dim]) - 1)
            for start in range(0, count, step):
                part = slice(start, start + step)
                block = views[*inside[part].T]
                for (_, table), side in zip(windows, sides):
                    block = (table[part] @ block.reshape(len(block), side, -1)).swapaxes(1, 2)
                result[part, ..., snapshot] = block.reshape(-1, *(orders,) * op.dim)
        return result

    def _derivatives(self, places: Array, orders: int) -> Array:
        pixels = (places * self.op.widths).T
        windows = [profile.windows(line, orders) for profile, line in zip(self.op.profiles, pixels)]
        return self._contracted(self.images, windows)

    def values(self, places: Array) -> Array:
        return self._derivatives(places, 1).reshape(len(places), len(self.images))

    def jets(self, places: Array) -> Jet:
        table = self._derivatives(places, 3)
        widths = self.op.widths
        once = np.eye(self.op.dim, dtype=int)
        twice = np.moveaxis(once[:, None] + once, 2, 0)
        return (
            table.reshape(len(places), 3**self.op.dim, len(self.images))[:, 0],
            table[:, *once] * widths[:, None],
            table[:, *twice] * np.outer(widths, widths)[..., None],
        )

    def _on_lattice(self, image: Array, bent: int | None = None) -> Array:
        """P at the nodes, or its second derivative along the axis `bent`, per pixel."""
        for axis, matrices in enumerate(self.op.to_nodes):
            flat = matrices[axis == bent] @ image.reshape(len(image), -1)
            image = np.moveaxis(flat.reshape(-1, *image.shape[1:]), 0, -1)
        return image

    def _lattice_heights(self, kind: Kind) -> Array:
        if not self.is_vector:
            values = self._on_lattice(self.images[0])
            return values if kind == "positive" else abs(values)
        return np.sqrt(sum(self._on_lattice(image) ** 2 for image in self.images))

    def sampled_peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        height = self._lattice_heights(kind)
        index = np.argwhere(height > max(floor, share * height.max()))
        tops = height[*index.T]
        for shift in sorted(
            itertools.product((-1, 0, 1), repeat=height.ndim), key=np.count_nonzero
        )[1:]:
            higher = tops >= height[*np.clip(index + shift, 0, np.array(height.shape) - 1).T]
            index = index[higher]
            tops = tops[higher]
        return self._at_nodes(index) / self.op.widths, tops

    def _at_nodes(self, index: Array) -> Array:
        return np.column_stack([nodes[line] for nodes, line in zip(self.op.nodes, index.T)])

    def _interpolation_error(self, image: Array, steps: Array) -> float:
        """How far P can be from its multilinear interpolant: the sum of h^2 |P''| / 8 by axis.

        Each second derivative is bounded in the same way, with a crude bound on the fourth.
        """
        axes = range(self.op.dim)
        largest = float(abs(image).max())
        factors = steps**2 / 8
        error = 0.0
        for axis in axes:
            bend = float(abs(self._on_lattice(image, axis)).max())
            for other in axes:
                sums = [
                    p.sums[2 * (a == axis) + 2 * (a == other)]
                    for a, p in enumerate(self.op.profiles)
                ]
                bend += factors[other] * largest * math.prod(sums)
            error += factors[axis] * bend
        return error

    def cells(self, kind: Kind, least: float) -> Cells:
        op = self.op
        steps = np.array([nodes[1] - nodes[0] for nodes in op.nodes])
        error = np.linalg.norm([self._interpolation_error(image, steps) for image in self.images])
        high = self._lattice_heights(kind) + error > least
        # A cell lies between its own node and the next on each axis.
        alive = ndimage.maximum_filter(high, 2)[(slice(1, None),) * op.dim]
        centres = self._at_nodes(np.argwhere(alive)) + steps / 2
        halves = steps / 2
        windows = [p.envelopes(line, half) for p, line, half in zip(op.profiles, centres.T, halves)]
        bounds = np.linalg.norm(
            self._contracted([abs(image) for image in self.images], windows), axis=-1
        )
        remainders = np.zeros(len(centres))
        for orders in itertools.product(range(4), repeat=op.dim):
            if sum(orders) == 3:
                term = np.prod(halves**orders) / math.prod(map(math.factorial, orders))
                remainders += term * bounds[:, *orders]
        return Cells(
            centres / op.widths, np.tile(halves / op.widths, (len(centres), 1)), remainders
        )
