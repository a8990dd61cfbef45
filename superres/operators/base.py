"""The three things that every operator supplies: itself, its frames and its fields.

An operator F sends a unit spike at t to a vector phi(t). A *frame* is phi and its derivatives at
some places. A *field* is a dual polynomial P = F* c.
"""

from __future__ import annotations

import copy
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lasserre.common import Array, Summary, as_array, as_points
from lasserre.sliding import Manifold

Kind = Literal["complex", "signed", "positive"]
Jet = tuple[Array, Array, Array]

CHUNK = 1 << 21  # Entries of a table of features that are held at once.
GAIN_DIGITS = 60  # Fourth powers of the gain occur, and must stay in the range of floats.
EPSILON = float(np.finfo(float).eps)


def heights(values: Array, kind: Kind) -> Array:
    """The quantity that a dual polynomial keeps below 1."""
    return (
        values.real if kind == "positive" else np.abs(values if kind == "complex" else values.real)
    )


def signs_of(values: Array, kind: Kind) -> Array:
    """The sign of the spike that a peak with this value calls for."""
    if kind == "positive":
        return np.ones(len(values))
    return np.sign(values.astype(complex) if kind == "complex" else values.real)


class Field:
    """P = F* c, in the operator's own coordinates."""

    def __call__(self, points: Array) -> Array:
        raise NotImplementedError

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        """Places and values of peaks above `floor` and above a share of the top, highest first."""
        raise NotImplementedError

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        """An upper bound on the height, and places where it exceeds `level`.

        The bound is within a relative `tol` of the truth unless the height clearly exceeds
        `level`. The highest peaks are believed to be at `near`.
        """
        raise NotImplementedError


class Frame:
    """phi and its derivatives at k places with d coordinates each."""

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        """The sum of weights (k,) times phi, and of slopes (k, d) times its derivatives."""
        raise NotImplementedError

    def jet(self, field: Any) -> Jet:
        """A field's values (k,), gradients (k, d) and Hessians (k, d, d) at the places."""
        raise NotImplementedError

    def gram(self, group: Array | slice) -> Array:
        """The inner products of phi and its derivatives at some places, (g, 1 + d, g, 1 + d)."""
        raise NotImplementedError

    def coupling(self, signs: Array, group: Array | slice) -> Array:
        """The real Gram matrix of the directions in which atoms with these signs can change."""
        gram, signs = self.gram(group), signs[group]
        count, width = gram.shape[:2]
        turns = signs[:, None] * signs.conj()
        if signs.dtype.kind != "c":
            return (gram.real * turns[:, None, :, None]).reshape(count * width, -1)
        # A phase's row is i times its mass's, and its column is the imaginary part of its mass's.
        # Going block by block keeps the temporaries in the cache.
        matrix = np.empty((count, 1 + width, count, 1 + width))
        for a, b in product(range(width), repeat=2):
            block, row, column = gram[:, a, :, b].conj() * turns, a and a + 1, b and b + 1
            matrix[:, row, :, column] = block.real
            if b == 0:
                matrix[:, row, :, 1] = block.imag
            if a == 0:
                matrix[:, 1, :, column] = -block.imag
        matrix[:, 1, :, 1] = matrix[:, 0, :, 0]
        return matrix.reshape(count * (1 + width), -1)


def gram_of(rows: Array) -> Array:
    """The Gram matrix of `(g, 1 + d, n)` vectors, in the shape of `Frame.gram`."""
    flat = rows.reshape(-1, rows.shape[2])
    return ((flat.conj() if flat.dtype.kind == "c" else flat) @ flat.T).reshape(rows.shape[:2] * 2)


class Equivalent(NamedTuple):
    """Well-conditioned equations with the same solutions, and the relative error of their data."""

    op: Operator
    y: Array
    precision: float


class Operator(Summary):
    """A linear map from measures to `size` observations.

    `filter` multiplies each observation by a known gain. `observed` is a boolean mask; the entries
    that it leaves out are ignored in `y`, as are entries that are NaN there.

    >>> import superres
    >>> superres.Fourier(1, filter=[0.5, 1, 0.5], observed=[False, True, True])([0.0], [2.0])
    array([nan+0.j,  2.+0.j,  1.+0.j])
    """

    size: int
    dim: int
    is_complex = False
    proves = True  # Whether `Field.supremum` is a proof.
    coherent = False  # Whether distant spikes can look alike, so that greedy searches go astray.
    dense_atoms = 300  # Up to this many atoms, Newton's whole matrix is factored.
    bandwidth: float  # Roughly, radians of phase across the domain: it scales the rounding.

    def __init__(self, size: int, dim: int, filter: Any, observed: Any) -> None:
        self.size, self.dim = size, dim
        self.observed = np.ones(size, dtype=bool)
        self.gain = np.ones(size)
        if filter is not None:
            self.gain = self._vector(filter, "filter", allow_complex=self.is_complex)
        if observed is not None:
            if np.asarray(observed).dtype != bool:
                raise TypeError("observed must be a boolean mask, with one entry per observation")
            self.observed = self._vector(observed, "observed") > 0
        self.gain = self.gain * self.observed
        if not self.gain.any():
            raise ValueError("nothing is observed: filter and observed leave no coefficient")
        if filter is not None and abs(np.log10(np.abs(self.gain).max())) > GAIN_DIGITS:
            raise ValueError(
                f"the largest gain of filter must be between 1e-{GAIN_DIGITS} and 1e{GAIN_DIGITS}: "
                "rescale it"
            )

    def __call__(self, points: Any, weights: Any) -> Array:
        """The observations of spikes with these weights. Unobserved entries are NaN."""
        y = self.observe(*self.measure(points, weights))
        y[~self.observed] = np.nan
        return y

    def measure(self, points: Any, weights: Any) -> tuple[Array, Array]:
        """Check the user's points and weights."""
        points = self.checked(points)
        weights = as_array(
            weights, "weights", ndim=(0, 1), allow_complex=self.is_complex, allow_empty=True
        ).reshape(-1)
        if len(weights) != len(points):
            raise ValueError(f"there are {len(points)} points but {len(weights)} weights")
        return points, weights

    def observe(self, points: Array, weights: Array) -> Array:
        y, places = (
            np.zeros(self.size, dtype=complex if self.is_complex else float),
            self.places(points),
        )
        for start in range(0, len(places), self.batch):
            part = slice(start, start + self.batch)
            y += self.frame(places[part]).synthesize(weights[part])
        return y

    def adjoint(self, coefficients: Any, points: Any) -> Array:
        """The polynomial F* c at the points. For c = y this is the blurred image of the spikes."""
        op, coefficients = self.read(coefficients, "coefficients")
        return op.field(coefficients)(self.places(points))

    def read(self, y: Any, name: str = "y") -> tuple[Self, Array]:
        """Check data. Returns the operator without the NaN entries, and y with zeros there."""
        y = self._vector(y, name, allow_complex=self.is_complex, allow_nan=True)
        known, op = self.observed & ~np.isnan(y), self
        if np.count_nonzero(known) < self.count:
            if not self.gain[known].any():
                raise ValueError(f"{name} holds nothing but NaN where it is observed")
            op = self.with_gain(self.gain * known, known)
        return op, np.where(known, y, 0j if self.is_complex else 0.0)

    def with_gain(self, gain: Array, observed: Array) -> Self:
        other = copy.copy(self)
        other.gain, other.observed = gain, observed
        return other

    def __getstate__(self) -> dict[str, Any]:
        # Copies and pickles leave the caches behind: they are large, and depend on the gain.
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _vector(self, value: Any, name: str, **options: bool) -> Array:
        vector = as_array(value, name, **options)
        if vector.shape != (self.size,):
            raise ValueError(
                f"{name} must be a flat array of {self.size} entries for this operator, "
                f"but has shape {vector.shape}"
            )
        return vector

    @cached_property
    def count(self) -> int:
        """The number of observations, n."""
        return int(np.count_nonzero(self.observed))

    @cached_property
    def is_plain(self) -> bool:
        return bool((self.gain == 1).all())

    @cached_property
    def energy(self) -> float:
        """The mean of the squared norm of phi over the domain."""
        return float(np.vdot(self.gain, self.gain).real)

    @property
    def batch(self) -> int:
        """How many places one frame should hold when any number will do."""
        return max(CHUNK // self.size, 1)

    @property
    def rounding(self) -> float:
        """The relative error of F mu in floating point."""
        return EPSILON * (8 + self.bandwidth / 2)

    @property
    def names(self) -> list[str]:
        """Of the coordinates."""
        return [["t"], ["t1", "t2"], ["x", "y", "z"]][self.dim - 1]

    def checked(self, points: Any) -> Array:
        """The user's points as a `(k, dim)` array."""
        return as_points(points, self.dim)

    def places(self, points: Any) -> Array:
        """The user's points in the operator's own coordinates."""
        return self.checked(points)

    def to_user(self, places: Array) -> Array:
        return places

    @property
    def freedom(self) -> int:
        """The dimension of the domain."""
        return self.dim

    def axes(self, places: Array) -> Array:
        """How the user's coordinates change with each coordinate of a step, (k, dim, d)."""
        scales = self.to_user(np.ones((1, self.dim))) - self.to_user(np.zeros((1, self.dim)))
        return np.tile(np.diag(scales[0]), (len(places), 1, 1))

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        """F mu = y without the filter, for y of this relative error. Raises if it is absurd."""
        passed = self.gain != 0
        if np.abs(y[~passed]).max(initial=0) > self.rounding * np.abs(y).max():
            raise inconsistent("y is not zero where the filter is")
        op = self if self.is_plain else self.with_gain(passed.astype(float), passed)
        return Equivalent(op, np.where(passed, y, 0) / np.where(passed, self.gain, 1), error)

    def check_precision(self, y: Array) -> None:
        """Raise if rounding has left too little in y to fit it."""

    def constant(self) -> Array | None:
        """The c for which F* c is 1, if there is one."""
        return None

    def curvatures(self, kind: Kind) -> Array:
        """The intrinsic volumes of the set of normalised spikes, for the Rice formula."""
        raise NotImplementedError

    @cached_property
    def space(self) -> Manifold:
        raise NotImplementedError

    def frame(self, places: Array) -> Frame:
        raise NotImplementedError

    def field(self, coefficients: Array) -> Field:
        raise NotImplementedError

    def _summary(self) -> dict[str, Any]:
        filtered = bool((self.gain[self.observed] != 1).any())
        return {"observations": f"{self.count} of {self.size}", "filtered": filtered}


def inconsistent(cause: str) -> ValueError:
    return ValueError(
        f"the data are inconsistent, so no measure fits them exactly: {cause}. "
        "For noisy data use blasso or recover."
    )
