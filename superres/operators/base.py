"""What the estimators ask of an operator.

An operator F sends a unit spike at t to a vector phi(t). It supplies a `Dictionary`, which is phi
and its derivatives at some places, and a `DualFunction` P = F* c. Each observation has a gain.
A filter, a mask and the observations' own errors all act through it.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from lasserre.common import Array, Seed, Summary, as_array, as_points
from lasserre.sliding import Atoms, Manifold

from ..thresholds import Tube, effective_variance, explained_share, gaussian_level, tube_formula
from .dictionaries import Dictionary, orthogonal_part
from .duals import DualFunction, Kind

CHUNK = 1 << 21  # Entries of a table of features that are held at once.
GAIN_DIGITS = 60  # Fourth powers of the gain occur, and must stay in the range of floats.
NEAR_PHASE = 0.1649 * 2 * np.pi  # The localization theorem's radius, times the highest frequency.
EPSILON = float(np.finfo(float).eps)


class Equivalent(NamedTuple):
    """Well-conditioned equations with the same solutions, and the relative error of their data."""

    op: Operator
    y: Array
    precision: float


class Canvas(NamedTuple):
    """What a plot draws on, with the corners of a box, and enough samples for one axis."""

    shape: Literal["box", "pixels", "sphere", "axes"]
    lower: Array
    upper: Array
    samples: int


class SeparationRule(NamedTuple):
    """A distance times `cutoff` of `needed` suffices for any signs; from `proved` on, provably."""

    cutoff: int
    needed: float | None
    proved: float


class MeasureUnknowns(Protocol):
    """A measure as the unknowns of a moment problem. Before the gain, y is `matrix @ unknowns`.

    The expressions are the core's, whose classes load sympy, so they are not named here.
    """

    matrix: Array
    unknowns: Any
    mass: Any
    cones: list[Any]
    order: int | None  # Set where the cones fix the order, and the core has none to choose.

    def support(self, solution: Any) -> tuple[Array, object, bool]:
        """The places, the ranks of the moment matrices, and whether those had stabilised."""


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
    bandwidth: float  # Roughly, radians of phase across the domain: it scales the rounding.
    is_complex = False
    proves = True  # Whether `DualFunction.supremum` is a proof.
    coherent = False  # Whether distant spikes can look alike, so that greedy searches go astray.
    has_aliases = False  # Whether a spike has sidelobes that are nearly as high as its peak.
    has_exact_gram = True  # Otherwise Gram matrices leave out the faint parts of each spike.
    has_blur_changes = False  # Whether `recover` can try other blurs, from `blur_changes`.
    has_background = False  # Whether `recover` fits a constant beside the spikes by default.
    dense_atoms = 300  # Up to this many atoms, Newton's whole matrix is factored.
    weight_shape: tuple[int, ...] = ()  # Of one spike's weight: (m,) for m snapshots.
    snapshots = 1
    trend: Array | None = None  # Orthonormal columns that are fitted freely beside the spikes.

    def __init__(
        self, size: int, dim: int, filter: ArrayLike | None, observed: ArrayLike | None
    ) -> None:
        self.size = size
        self.dim = dim
        self.observed = np.ones(size, dtype=bool)
        self.gain = np.ones(size)
        if filter is not None:
            self.gain = self.flat(filter, "filter", allow_complex=self.is_complex)
        if observed is not None:
            if np.asarray(observed).dtype != bool:
                raise TypeError("observed must be a boolean mask, with one entry per observation")
            self.observed = self.flat(observed, "observed") > 0
        self.gain = self.gain * self.observed
        if not self.gain.any():
            raise ValueError("nothing is observed: filter and observed leave no coefficient")
        if filter is not None:
            check_gain(self.gain, "the largest gain of filter")

    # What users call.

    def __call__(self, points: ArrayLike, weights: ArrayLike) -> Array:
        """The observations of spikes with these weights. Unobserved entries are NaN.

        Weights `(k, m)` give m snapshots, on the last axis.
        """
        points, weights = self.measure(points, weights)
        if weights.ndim == 1:
            y = self.observe(points, weights)
        else:
            y = np.column_stack([self.observe(points, column) for column in weights.T])
        y[~self.observed] = np.nan
        return y.reshape(self.shape + weights.shape[1:])

    def adjoint(self, coefficients: ArrayLike, points: ArrayLike) -> Array:
        """The polynomial F* c at the points. For c = y this is the blurred image of the spikes."""
        vector = self.flat(
            coefficients, "coefficients", allow_complex=self.is_complex, allow_nan=True
        )
        vector = np.nan_to_num(vector) + (0j if self.is_complex else 0.0)
        return self.dual_function(vector)(self.places(points))

    # The user's arrays and coordinates.

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one set of observations, as users hold it."""
        return (self.size,)

    @property
    def names(self) -> list[str]:
        """Of the coordinates."""
        return [["t"], ["t1", "t2"], ["x", "y", "z"]][self.dim - 1]

    def flat(self, value: ArrayLike, name: str, snapshots: bool = False, **options: bool) -> Array:
        """One entry per observation, or with `snapshots` perhaps one row."""
        array = as_array(value, name, **options)
        if array.shape in (self.shape, (self.size,)):
            return array.reshape(self.size)
        if snapshots and array.shape[:-1] in (self.shape, (self.size,)):
            return array.reshape(self.size, -1)
        wanted = f"a flat array of {self.size} entries"
        if len(self.shape) > 1:
            wanted = f"an array of shape {self.shape}"
        more = ", with any snapshots on a further last axis" if snapshots else ""
        raise ValueError(
            f"{name} must be {wanted} for this operator{more}, but has shape {array.shape}"
        )

    def measure(self, points: ArrayLike, weights: ArrayLike) -> tuple[Array, Array]:
        """Check the user's points and weights."""
        points = self.checked(points)
        weights = as_array(
            weights, "weights", ndim=(0, 1, 2), allow_complex=self.is_complex, allow_empty=True
        )
        weights = np.atleast_1d(weights)
        if len(weights) != len(points):
            raise ValueError(f"there are {len(points)} points but {len(weights)} weights")
        return points, weights

    def checked(self, points: ArrayLike) -> Array:
        """The user's points as a `(k, dim)` array."""
        return as_points(by_names(points, self.names), self.dim)

    def places(self, points: ArrayLike) -> Array:
        """The user's points in the operator's own coordinates."""
        return self.checked(points)

    def to_user(self, places: Array) -> Array:
        return places

    def contains(self, points: Array) -> Array:
        """Which of these points, in the user's units, lie in the domain."""
        return np.ones(len(points), dtype=bool)

    def user_phases(self, places: Array) -> Array:
        """The user's weights over the operator's own."""
        return np.ones(len(places))

    def phase_rates(self, places: Array) -> Array | None:
        """How the angle of `user_phases` changes with each coordinate of a step, (k, d)."""
        return None

    def axes(self, places: Array) -> Array:
        """How the user's coordinates change with each coordinate of a step, (k, dim, d)."""
        scales = self.to_user(np.ones((1, self.dim))) - self.to_user(np.zeros((1, self.dim)))
        return np.tile(np.diag(scales[0]), (len(places), 1, 1))

    def nearest(self, points: Array, among: Array, rank: int = 1) -> tuple[Array, Array]:
        """The distance to, and the index of, the nearest (or second nearest) of `among`."""
        from scipy.spatial import cKDTree

        distances, index = cKDTree(among).query(points, [rank])
        return distances[:, 0], index[:, 0]

    def canvas(self) -> Canvas:
        raise NotImplementedError

    # Variants.

    @property
    def single(self) -> Operator:
        """The operator of one snapshot."""
        return self

    def with_gain(self, gain: Array, observed: Array) -> Self:
        other = copy.copy(self)
        other.gain = gain
        other.observed = observed
        return other

    def with_trend(self, basis: Array) -> Self:
        """The operator that sees only what these orthonormal columns cannot fit."""
        other = copy.copy(self)
        other.trend = basis
        return other

    def for_kind(self, kind: Kind) -> Self:
        """The same operator, in the form that suits weights of this kind."""
        return self

    def __getstate__(self) -> dict[str, object]:
        # Copies and pickles leave the caches behind: they are large, and depend on the gain.
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    # The linear map.

    @cached_property
    def space(self) -> Manifold:
        raise NotImplementedError

    def whole_dictionary(self, places: Array) -> Dictionary:
        """Before any trend is taken out."""
        raise NotImplementedError

    def dictionary(self, places: Array) -> Dictionary:
        whole = self.whole_dictionary(places)
        return whole if self.trend is None else whole.detrended(self.trend, self._trend_functions)

    @cached_property
    def _trend_functions(self) -> list[DualFunction]:
        assert self.trend is not None
        return [self.dual_function(column) for column in self.trend.T]

    def detrended(self, y: Array) -> Array:
        return y if self.trend is None else orthogonal_part(y, self.trend)

    def dual_function(self, coefficients: Array) -> DualFunction:
        raise NotImplementedError

    def joint_function(self, parts: Sequence[Any]) -> DualFunction:
        """Several of this operator's dual functions, as one whose values are vectors."""
        raise NotImplementedError

    def observe(self, points: Array, weights: Array) -> Array:
        y = np.zeros(self.size, dtype=complex if self.is_complex else float)
        places = self.places(points)
        for start in range(0, len(places), self.batch):
            part = slice(start, start + self.batch)
            y += self.whole_dictionary(places[part]).synthesize(weights[part])
        return y

    def constant(self) -> Array | None:
        """The c for which F* c is 1, if there is one."""
        return None

    @cached_property
    def count(self) -> int:
        """The number of observations, n."""
        return int(np.count_nonzero(self.observed))

    @property
    def values(self) -> int:
        """The number of real values in the data that the trend leaves."""
        taken = 0 if self.trend is None else self.trend.shape[1]
        return (self.count - taken) * (1 + self.is_complex)

    @property
    def capacity(self) -> int:
        """The number of real values in the data that spikes can reach."""
        return self.values

    @property
    def freedom(self) -> int:
        """The dimension of the domain."""
        return self.dim

    @cached_property
    def is_plain(self) -> bool:
        return bool((self.gain == 1).all())

    @cached_property
    def energy(self) -> float:
        """The mean of the squared norm of phi over the domain."""
        return float(np.vdot(self.gain, self.gain).real)

    def energies(self, places: Array) -> Array | float:
        """The squared norm of phi at these places, where it is far from constant."""
        return self.energy

    @property
    def batch(self) -> int:
        """How many places one dictionary should hold when any number will do."""
        return max(CHUNK // self.size, 1)

    @property
    def rounding(self) -> float:
        """The relative error of F mu in floating point."""
        return EPSILON * (8 + self.bandwidth / 2)

    @property
    def can_scan(self) -> bool:
        """Operators that are too large to `scan` are searched at the peaks of F* r alone."""
        return False

    def scan(self, residual: Array, basis: Array) -> tuple[Array, Array]:
        """Places all over the domain, and the residual's product with the unit spike at each.

        The spike first loses its part along the orthonormal columns of `basis`.
        """
        raise NotImplementedError

    def distinct_places(self) -> Array:
        """If it `has_aliases` and `can_scan`: few places, one of which resembles any spike."""
        raise NotImplementedError

    def few_even_harmonics(self) -> tuple[int, Array] | None:
        """If y depends only on a few even harmonics: their degree, and the matrix from all up to
        it to the observations, before the gain."""
        return None

    def smooth_backgrounds(self) -> tuple[Array, str] | None:
        """Columns that a carpet of spikes can mimic, and what to do about them."""
        return None

    def blur_changes(self, atoms: Atoms) -> Iterator[Array]:
        """Ever more columns that span how these spikes would look under another blur."""
        raise NotImplementedError

    # Noise.

    def volumes(self, kind: Kind) -> tuple[float, ...]:
        """The intrinsic volumes of the domain, measured by how fast a normalised spike turns."""
        raise NotImplementedError

    def spike_volumes(self, kind: Kind) -> tuple[float, ...]:
        """The same for the part of the domain where a spike can be seen at all."""
        return self.volumes(kind)

    def search_growth(self, counts: Array) -> Array:
        """How many times as large those volumes are, beside each number of fitted spikes."""
        return np.ones(len(counts))

    def energy_sample(self) -> Array:
        """The squared norm of phi at evenly spread places."""
        return np.array([self.energy])

    def tube(self, kind: Kind, alpha: float, seed: Seed, snapshots: int = 1) -> Tube:
        """The law, near the chance alpha, of the best normalised spike in unit noise."""
        return _tube(self.spike_volumes(kind), kind, snapshots)

    def noise_height(
        self, kind: Kind, alpha: float, seed: Seed, relative: bool, snapshots: int = 1
    ) -> float:
        """The height that F* noise exceeds with chance alpha.

        Each observation of the noise has mean square 1, or if `relative` the noise has norm 1.
        """
        tube = _tube(self.volumes(kind), kind, snapshots)
        energy = effective_variance(tube, alpha, self.energy_sample())
        if relative:
            return (explained_share(tube, alpha, self.values * snapshots) * energy) ** 0.5
        return (gaussian_level(tube, alpha) * energy / (1 + self.is_complex)) ** 0.5

    # Exact data.

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        """F mu = y in a better form, for y of this relative error. Raises if it is absurd."""
        passed = self.gain != 0
        if np.abs(y[~passed]).max(initial=0) > self.rounding * np.abs(y).max():
            raise inconsistent("y is not zero where the filter is")
        op = self if self.is_plain else self.with_gain(passed.astype(float), passed)
        return Equivalent(op, np.where(passed, y, 0) / np.where(passed, self.gain, 1), error)

    def whitened(self) -> tuple[Operator, Array] | None:
        """For badly conditioned features, an operator with orthonormal ones and its map from y."""
        return None

    def check_precision(self) -> None:
        """Raise if rounding leaves too little in this operator's data to fit them."""

    def nonnegative_support(self, y: Array, tol: float) -> Array | None:
        """The places of a nonnegative measure with these moments, if a direct method finds one."""
        return None

    def always_recovers(self, count: int) -> bool:
        """Whether a theorem promises the recovery of any `count` spikes of one sign."""
        return False

    def separation_rule(self, kind: Kind) -> SeparationRule | None:
        return None

    @property
    def near_radius(self) -> float | None:
        """Within this distance a spike is near another, if the operator has a natural length."""
        return None

    # The hierarchy.

    def relaxed_measures(self, kind: Kind, order: int | None) -> Iterable[MeasureUnknowns]:
        """One measure whose order the core chooses, or one for each order that is worth a try."""
        raise ValueError(
            'functions that are not polynomials have no relaxation: use method="sliding"'
        )

    def block_size(self, kind: Kind) -> float:
        """The side of the largest block of the first relaxation that is likely to be exact."""
        return np.inf

    def _summary(self) -> dict[str, object]:
        filtered = bool((self.gain[self.observed] != 1).any())
        return {"observations": f"{self.count} of {self.size}", "filtered": filtered}


def _tube(volumes: tuple[float, ...], kind: Kind, snapshots: int) -> Tube:
    share = 0.5 if kind == "positive" else 1.0  # Only one sign of the noise counts.
    parts = snapshots * (2 if kind == "complex" else 1)
    return tube_formula(tuple(share * float(volume) for volume in volumes), parts)


def by_names(points: Any, names: Sequence[str]) -> Any:
    """The columns of a table that have these names, in either case, if it has them all."""
    labels = list(getattr(points, "columns", []))
    known = {str(label).strip().lower(): label for label in labels}
    known |= {str(label): label for label in labels}
    if all(name in known for name in names):
        return points[[known[name] for name in names]]
    return points


def check_gain(gain: Array, name: str) -> None:
    if abs(np.log10(np.abs(gain).max())) > GAIN_DIGITS:
        raise ValueError(f"{name} must be between 1e-{GAIN_DIGITS} and 1e{GAIN_DIGITS}: rescale it")


def scan_table(table: Array, residual: Array, basis: Array) -> Array:
    """`Operator.scan` for a table of phi with one row per place."""
    left = orthogonal_part(table, basis)
    # The floor keeps a spike that the basis nearly spans from being judged by its rounding.
    lengths = np.linalg.norm(left, axis=1) + 1e-7 * np.linalg.norm(table, axis=1)
    return ((left.conj() @ residual).T / np.where(lengths > 0, lengths, 1)).T


def inconsistent(cause: str) -> ValueError:
    return ValueError(
        f"the data are inconsistent, so no measure fits them exactly: {cause}. "
        "For noisy data use blasso or recover."
    )
