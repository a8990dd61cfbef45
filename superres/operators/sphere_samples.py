"""A blurred measure on the sphere, sampled at any directions: a masked sky, or a diffusion signal.

The samples are a linear map of filtered harmonics. So the dual function is an expansion of the same
degree, and has the same proof as for `SphericalHarmonics`.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from lasserre.common import Array, as_array

from .base import Equivalent, inconsistent
from .dictionaries import Dictionary, Subset, TabulatedDictionary, gram_of, sparse_gram
from .directions import unit_vectors
from .duals import Jet, Kind
from .expansions import BandLimited, SphereDual, check_degree
from .harmonics import expansion_values, indices, spiral, zonal_series
from .legendre import chebyshev_values
from .scattered import ScatteredTransform
from .sphere import HarmonicDictionary, SphericalHarmonics

GRAM_ENTRIES = 1 << 18  # Pairs of an atom and a sample from which a Gram matrix is summed,
MAIN_RINGS = 25  # beyond those within this many resolutions of each other.
FAR_ENERGY = 1e-10  # Samples where a spike has this share of its energy are left out of it.
EXACT_ENERGY_DEGREE = 128  # Up to this degree, the map of the norm of phi is not smoothed.
UNSEEN = -1.6375e30  # HEALPix's mark of a masked pixel.
ENERGY_PLACES = 400
FAINT = 1e-2  # A spike with less than this share of the mean energy is hidden by the mask.
VANISHING = 1e-12  # A combination of the samples with a smaller singular value is zero.
STRETCH = 1e4  # Whitening magnifies no combination more, since it magnifies errors too.


class SphereSamples(BandLimited):
    """y_i = sum of a_j K(s_i . t_j), where K is the sum of filter[l] (2 l + 1) P_l.

    `directions` are the unit vectors s_i, as an `(n, 3)` array. They may cover any part of the
    sphere. `filter` has one gain for each degree from 0 on: a beam, or the response of one fibre.
    If every odd gain is zero, t and -t are one spike, and the one with z > 0 is reported.
    `observed` is that of `Operator`.

    >>> SphereSamples([[0, 0, 1], [1, 0, 0]], [1, 0.5])([[0, 0, 1]], [2.0]).round(12)
    array([5., 2.])
    """

    has_exact_gram = False

    def __init__(
        self, directions: ArrayLike, filter: ArrayLike, *, observed: ArrayLike | None = None
    ) -> None:
        self.directions = unit_vectors(directions, "directions")
        if not len(self.directions):
            raise ValueError("directions is empty")
        self.filter = np.trim_zeros(as_array(filter, "filter", ndim=1), "b").copy()
        if len(self.filter) < 2:
            raise ValueError(
                "filter needs a nonzero gain at some degree above 0: it has one gain per degree, "
                "and a constant says nothing about directions"
            )
        self.L = len(self.filter) - 1
        check_degree(self.L)
        super().__init__(len(self.directions), 3, None, observed)
        self.harmonics = SphericalHarmonics(self.L, filter=self.filter[indices(self.L)[0]])
        self.transform = ScatteredTransform(self.L, self.directions)
        self.bandwidth = 2 * np.pi * self.L

    def flat(self, value: ArrayLike, name: str, snapshots: bool = False, **options: bool) -> Array:
        array = super().flat(value, name, snapshots, **options)
        if not options.get("allow_nan"):
            return array
        return np.where(abs(array / UNSEEN - 1) < 1e-5, np.nan, array)

    def smooth_backgrounds(self) -> tuple[Array, str]:
        return np.ones((self.size, 1)), "pass background=True"

    @property
    def rounding(self) -> float:
        return super().rounding + (0 if self.transform.is_tabulated else self.transform.accuracy)

    @property
    def batch(self) -> int:
        return self.harmonics.batch

    @property
    def capacity(self) -> int:
        return min(self.values, self.harmonics.capacity)

    def degree_powers(self) -> Array:
        return self.harmonics.degree_powers() * (self.gain @ self.gain)

    def from_harmonics(self) -> Array:
        return self.transform.table * self.harmonics.gain

    @cached_property
    def kernel(self) -> Array:
        """The `zonal_series` of K and K'."""
        return zonal_series(self.filter, 2)

    @cached_property
    def _quadrature(self) -> tuple[Array, Array, Array]:
        """Gauss's nodes and weights for the mean over the sphere, and K and K' at the nodes."""
        from scipy.special import roots_legendre

        nodes, weights = roots_legendre(2 * self.L + 1)
        return nodes, weights / 2, chebyshev_values(self.kernel, nodes)

    @cached_property
    def far_cosine(self) -> float:
        """Samples with a smaller product with a spike see next to nothing of it."""
        nodes, weights, (values, slopes) = self._quadrature
        shares = weights * np.array([values**2, slopes**2 * (1 - nodes**2)])
        beyond = (np.cumsum(shares, axis=1) / shares.sum(axis=1, keepdims=True)).max(axis=0)
        return float(np.append(-1, nodes)[np.count_nonzero(beyond < FAR_ENERGY)])

    @cached_property
    def _energy_map(self) -> tuple[int, Array]:
        """The degree and the coefficients of the squared norm of phi: the mask, blurred by K^2."""
        nodes, weights, (values, _) = self._quadrature
        degree = min(2 * self.L, max(self.L, EXACT_ENERGY_DEGREE))
        blur = (weights * values**2) @ legendre.legvander(nodes, degree)
        if degree < 2 * self.L:  # A sharp cut would ring.
            blur *= np.cos(np.linspace(0, np.pi / 2, degree + 1))
        mask = ScatteredTransform(degree, self.directions).transposed(self.gain**2)
        return degree, mask * blur[indices(degree)[0]]

    @cached_property
    def _spread_energies(self) -> Array:
        return np.maximum(expansion_values(*self._energy_map, spiral(ENERGY_PLACES)), 0)

    def energy_sample(self) -> Array:
        return np.append(self._spread_energies, self.energy)

    @cached_property
    def energy(self) -> float:
        """The mean is over the part of the sphere that is seen, for which the samples stand."""
        some = self.directions[self.observed][:: -(-self.count // ENERGY_PLACES)]
        return float(expansion_values(*self._energy_map, some).mean())

    def energies(self, places: Array) -> Array:
        return np.maximum(expansion_values(*self._energy_map, places), FAINT * self.energy)

    def _seen_share(self) -> float:
        return float(np.mean(self.energy_sample() > FAINT * self.energy))

    def spike_volumes(self, kind: Kind) -> tuple[float, ...]:
        euler, _, area = super().spike_volumes(kind)
        return euler, 0.0, area * self._seen_share()

    def whole_dictionary(self, places: Array) -> SampleDictionary:
        return SampleDictionary(self, places)

    def dual_function(self, coefficients: Array) -> SphereDual:
        pulled = self.transform.transposed(coefficients * self.gain)
        return SphereDual(self, pulled * self.harmonics.gain)

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        """Few samples are replaced by orthonormal combinations of the harmonics that they see."""
        if not self.transform.is_tabulated:
            return super().equivalent(y, kind, error)
        matrix = self.from_harmonics() * self.gain[:, None]
        left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
        seen = sizes > VANISHING * sizes[0]
        left = left[:, seen]
        sizes = sizes[seen]
        right = right[seen]
        error = max(error, 10 * self.rounding)
        parts = y @ left
        if np.linalg.norm(y - left @ parts) > 100 * (error + VANISHING) * np.linalg.norm(y):
            raise inconsistent(f"y is not a combination of the filtered harmonics up to {self.L}")
        scales = np.maximum(sizes, sizes[0] / STRETCH)
        mixed = MixedHarmonics(self.L, right * (sizes / scales)[:, None])
        data = parts / scales
        growth = np.linalg.norm(y) / scales[-1] / (np.linalg.norm(data) or 1.0)
        return Equivalent(mixed, data, error * float(growth))


class SampleDictionary(Dictionary[SphereDual]):
    """Sums go through the harmonics. The Gram matrix comes from the samples near each atom."""

    def __init__(self, op: SphereSamples, places: Array) -> None:
        self._op = op
        self._harmonics = HarmonicDictionary(op.harmonics, places)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        coefficients = self._harmonics.synthesize(weights, slopes)
        return self._op.transform.values(coefficients) * self._op.gain

    def jet(self, function: SphereDual) -> Jet:
        return self._harmonics.jet(function)

    def _vectors(self, group: Subset) -> Array:
        """Each place and its tangents, (g, 3, 3)."""
        places = self._harmonics.places[group]
        tangents = self._harmonics.tangents[group]
        return np.concatenate([places[:, None], tangents], axis=1)

    def _row(self, vectors: Array, samples: Subset) -> Array:
        """One atom's phi and its derivatives at some samples."""
        dots = vectors @ self._op.directions[samples].T
        values, slopes = chebyshev_values(self._op.kernel, np.clip(dots[0], -1, 1))
        return np.vstack([values, slopes * dots[1:]]) * self._op.gain[samples]

    @property
    def rows(self) -> Array:
        return np.array([self._row(vectors, slice(None)) for vectors in self._vectors(slice(None))])

    def gram(self, group: Subset) -> Array:
        op = self._op
        atoms = self._vectors(group)
        if len(atoms) * op.size <= GRAM_ENTRIES and op.far_cosine < 0:
            return gram_of(np.array([self._row(vectors, slice(None)) for vectors in atoms]))
        # Where a kernel rings far out, the faintest rings are cut too. Newton's method then
        # converges a little more slowly, to the same point, as its gradients stay exact.
        main_rings = np.cos(min(MAIN_RINGS * op.space.resolution, np.pi))
        samples = []
        for place in atoms[:, 0]:
            cosines = op.directions @ place
            cosines = abs(cosines) if op.is_antipodal else cosines
            near = np.flatnonzero(cosines >= op.far_cosine)
            most = max(GRAM_ENTRIES // len(atoms), int((cosines[near] > main_rings).sum()))
            if len(near) > most:
                near = near[np.argpartition(-cosines[near], most)[:most]]
            samples.append(near)
        rows = [self._row(vectors, near) for vectors, near in zip(atoms, samples)]
        return sparse_gram(rows, samples, op.size)


class MixedHarmonics(BandLimited):
    """Observations that are the rows of a small matrix times the harmonics."""

    def __init__(self, degree: int, matrix: Array) -> None:
        self.L = degree
        super().__init__(len(matrix), 3, None, None)
        self._harmonics = SphericalHarmonics(degree)
        self._matrix = matrix
        self.bandwidth = 2 * np.pi * degree

    @cached_property
    def energy(self) -> float:
        return float(np.vdot(self._matrix, self._matrix))

    def degree_powers(self) -> Array:
        powers = np.bincount(self._harmonics.degrees, (self._matrix**2).sum(axis=0))
        return np.where(powers > (STRETCH * VANISHING) ** 2 * powers.max(), powers, 0)

    def from_harmonics(self) -> Array:
        return self._matrix

    def whole_dictionary(self, places: Array) -> Dictionary[SphereDual]:
        whole = HarmonicDictionary(self._harmonics, places)
        rows = whole.rows @ self._matrix.T
        return TabulatedDictionary(rows[:, 0], lambda: rows[:, 1:], whole.jet)

    def dual_function(self, coefficients: Array) -> SphereDual:
        return SphereDual(self, coefficients @ self._matrix)

    def constant(self) -> Array | None:
        # The rows are orthogonal, so this is the projection of the constant on them.
        coefficients = self._matrix[:, 0] / (self._matrix**2).sum(axis=1)
        miss = coefficients @ self._matrix - (self._harmonics.degrees == 0)
        return coefficients if np.abs(miss).sum() < VANISHING else None
