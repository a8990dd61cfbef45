"""Operators given by real functions on a compact domain, whose peaks are sought from a sample."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy import special

from lasserre.common import Array, Seed, spawn_seeds
from lasserre.sliding import RegionSpace

from ..thresholds import Tube
from .base import CHUNK, Equivalent, Operator, inconsistent, scan_table
from .dictionaries import Dictionary, TabulatedDictionary
from .duals import TOUCHING, DualFunction, Jet, Kind, heights
from .quadratics import height_jet

VANISHING = 1e-12  # A combination of the features that is this small on the domain is zero there.
STRETCH = 1e4  # Whitening magnifies no combination more, since it magnifies errors too.
LOST = 1e-4  # Data with a larger relative error no longer determine a measure.
SAME_PEAK = 0.02  # In resolutions: a peak this near an atom is that atom's own.
EXCEEDANCES = 100  # A simulation draws until this many suprema are expected above the level.
MAX_DRAWS = 200_000


class Features(Protocol):
    """Functions of unit coordinates that can be combined, as a `lasserre.Series` can."""

    def __call__(self, points: Array) -> Array: ...

    def jet(self, points: Array) -> Jet: ...

    def __matmul__(self, array: Array) -> Self: ...

    def __mul__(self, factor: float) -> Self: ...


class RegionOperator(Operator):
    """`features` maps unit coordinates to `(k, size)`. The law of the noise is simulated."""

    coherent = True
    dense_atoms = 10_000
    features: Features
    region_space: RegionSpace

    def highest(
        self, function: Callable[[Array], Array], power: int, found: Array, tol: float
    ) -> tuple[float, Array]:
        """A bound on a function, and its maximisers. `found` are good peaks.

        The function is a combination of the features if `power` is 1, and of their products if 2.
        """
        raise NotImplementedError

    def well_conditioned(self) -> tuple[Features, Array]:
        """Features of unit size that span the observed ones, and the matrix that maps y to them."""
        raise NotImplementedError

    def critical_points(self, polynomial: Features) -> Array:
        """In one variable, where the derivative of a combination of the features vanishes."""
        raise NotImplementedError

    @property
    def space(self) -> RegionSpace:
        return self.region_space

    @cached_property
    def table(self) -> Array:
        """phi on the sample."""
        return self.features(self.space.sample) * self.gain

    @cached_property
    def energy(self) -> float:
        return float(np.vdot(self.table, self.table)) / len(self.table)

    @property
    def freedom(self) -> int:
        equalities = min(int(piece.is_equality.sum()) for piece in self.space.region.pieces)
        return max(self.dim - equalities, 0)

    def whole_dictionary(self, places: Array) -> Dictionary[RegionDual]:
        values = self.features(places) * self.gain

        def derivatives() -> Array:
            return self.features.jet(places)[1].swapaxes(1, 2) * self.gain

        def jet(function: RegionDual) -> Jet:
            _, gradients, hessians = function.polynomial.jet(places)
            return values @ function.coefficients, gradients, hessians

        return TabulatedDictionary(values, derivatives, jet)

    def dual_function(self, coefficients: Array) -> RegionDual:
        return RegionDual(self, coefficients)

    def joint_function(self, parts: Sequence[RegionDual]) -> RegionDual:
        return RegionDual(self, np.column_stack([part.coefficients for part in parts]))

    @property
    def can_scan(self) -> bool:
        return True

    def scan(self, residual: Array, basis: Array) -> tuple[Array, Array]:
        return self.space.sample, scan_table(self.detrended(self.table), residual, basis)

    def _simulated(
        self, table: Array, kind: Kind, alpha: float, seed: Seed, relative: bool, snapshots: int
    ) -> float:
        """The level that the products of noise with the table's rows exceed with chance alpha."""
        draws = int(EXCEEDANCES / alpha)
        if draws > MAX_DRAWS:
            raise ValueError(
                f"alpha = {alpha:g} is too small to simulate for this operator: the least is "
                f"{EXCEEDANCES / MAX_DRAWS:g}"
            )
        generator = np.random.default_rng(spawn_seeds(seed, 1)[0])
        step = max(CHUNK // (snapshots * max(table.shape)), 1)
        tops = []
        for start in range(0, draws, step):
            shape = min(step, draws - start), snapshots, self.size
            noise = generator.standard_normal(shape) * self.observed
            if relative:
                noise /= np.linalg.norm(noise, axis=(1, 2), keepdims=True)
            values = (noise.reshape(-1, self.size) @ table.T).reshape(*shape[:2], -1)
            height = (
                np.linalg.norm(values, axis=1) if snapshots > 1 else heights(values[:, 0], kind)
            )
            tops.append(height.max(axis=1))
        return float(np.quantile(np.concatenate(tops), 1 - alpha))

    def noise_height(
        self, kind: Kind, alpha: float, seed: Seed, relative: bool, snapshots: int = 1
    ) -> float:
        return self._simulated(self.detrended(self.table), kind, alpha, seed, relative, snapshots)

    def tube(self, kind: Kind, alpha: float, seed: Seed, snapshots: int = 1) -> Tube:
        """As many independent tests as give the simulated supremum."""
        table = self.detrended(self.table)
        lengths = np.linalg.norm(table, axis=1, keepdims=True)
        units = table / np.where(lengths > 0, lengths, 1)
        level = self._simulated(units, kind, alpha, seed, False, snapshots)
        return Tube((snapshots,), (alpha / special.chdtrc(snapshots, level**2),))

    def with_features(self, features: Features, size: int) -> Self:
        other = copy.copy(self)
        other.features = features
        other.size = size
        other.gain = np.ones(size)
        other.observed = np.ones(size, dtype=bool)
        return other

    @cached_property
    def whitening(self) -> tuple[Self, Array, Array]:
        """The operator with orthonormal features, its map from y, and the relations among y."""
        features, convert = self.well_conditioned()
        values = features(self.space.sample)
        size = values.shape[1]
        # A constant, which is then the first feature, stays exactly as it is.
        fixed = int(self.constant() is not None)
        mix = np.eye(size)
        mix[:fixed, fixed:] = -values[:, fixed:].mean(axis=0)
        triangle = np.linalg.qr((values @ mix)[:, fixed:] / np.sqrt(len(values)), mode="r")
        _, sizes, turn = np.linalg.svd(triangle)
        sizes = np.pad(sizes, (0, size - fixed - len(sizes)))
        largest = max(sizes.max(initial=0), fixed)
        rank = fixed + int(np.count_nonzero(sizes > VANISHING * largest))
        mix[:, fixed:] = mix[:, fixed:] @ turn.T
        mix[:, fixed:rank] /= np.maximum(sizes[: rank - fixed], largest / STRETCH)
        white = self.with_features(features @ mix[:, :rank], rank)
        return white, mix[:, :rank].T @ convert, mix[:, rank:].T @ convert

    def whitened(self) -> tuple[Operator, Array] | None:
        return self.whitening[:2] if self.trend is None else None

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        super().equivalent(y, kind, error)
        white, convert, relations = self.whitening
        data = convert @ y
        errors = self.rounding * np.abs(y)
        size = float(np.linalg.norm(data))
        precision = float(np.linalg.norm(np.abs(convert) @ errors)) / (size or 1.0)
        if precision > LOST:
            raise self.imprecise(precision)
        worse = max(error / self.rounding, 1.0)
        allowed = 100 * worse * np.abs(relations) @ errors + 1e4 * VANISHING * size
        if (np.abs(relations @ y) > allowed).any():
            raise inconsistent("y breaks a linear relation that the functions obey on the domain")
        return Equivalent(white, data, min(worse * precision, LOST))

    def imprecise(self, precision: float) -> ValueError:
        return ValueError(f"rounding leaves y with a relative error of {precision:.0e}")


class RegionDual(DualFunction):
    """A combination of the features, or with a matrix of coefficients one for each snapshot.

    Its height is the larger of some smooth branches: P and -P, or the norm of a vector.
    """

    def __init__(self, op: RegionOperator, coefficients: Array) -> None:
        self.op = op
        self.coefficients = coefficients
        self.polynomial = op.features @ (coefficients.T * op.gain).T
        self._power = coefficients.ndim  # A branch is the height to this power.
        self._maxima: dict[float, Array] = {}

    def __call__(self, points: Array) -> Array:
        return self.polynomial(points)

    def _signs(self, kind: Kind) -> tuple[float, ...]:
        return (1.0,) if kind == "positive" or self._power == 2 else (1.0, -1.0)

    def _branch(self, values: Array, factor: float) -> Array:
        return factor * values if self._power == 1 else ((factor * values) ** 2).sum(axis=1)

    def _lowered_jet(self, factor: float) -> Callable[[Array], Jet]:
        """Of minus the branch of `factor` times P."""
        if self._power == 1:
            return (self.polynomial * -factor).jet
        scaled = self.polynomial * factor

        def jet(points: Array) -> Jet:
            values, gradients, hessians = scaled.jet(points)
            last = values, np.moveaxis(gradients, 1, -1), np.moveaxis(hessians, 1, -1)
            value, slope, bend = height_jet(last, "signed")
            return -value, -slope, -bend

        return jet

    def _local_maxima(self, sign: float) -> Array:
        if sign not in self._maxima:
            values = self.op.table @ self.coefficients
            factor = sign / (np.abs(values).max() or 1.0)
            lowered = -self._branch(values, factor)
            jet = self._lowered_jet(factor)
            self._maxima[sign] = self.op.space.minima(lowered, jet, 20 + self.op.count)[0]
        return self._maxima[sign]

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        maxima = {sign: self._local_maxima(sign) for sign in self._signs(kind)}
        places = np.vstack(list(maxima.values()))
        branches = [self._branch(self(found), sign) for sign, found in maxima.items()]
        height = np.concatenate(branches) ** (1 / self._power)
        order = np.argsort(-height, kind="stable")
        order = order[height[order] > max(floor, share * height.max(initial=0))]
        return places[order], self(places[order])

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        space = self.op.space
        bound = 0.0
        witnesses = [near[:0]]
        for sign in self._signs(kind):
            scaled = self.polynomial * (sign / level)

            def squares(points: Array, scaled: Features = scaled) -> Array:
                return self._branch(scaled(points), 1.0)

            branch = scaled if self._power == 1 else squares
            starts = np.vstack([near[branch(near) > 0], self._local_maxima(sign)])
            found, lows = space.descend(self._lowered_jet(sign / level), starts)
            height, places = self.op.highest(branch, self._power, found, tol)
            bound = max(bound, height, -lows.min(initial=0))
            places = np.vstack([found, places])
            witnesses.append(places[branch(places) > 1 + self._power * tol])
        places = np.vstack(witnesses)
        distinct = space.thin(places, SAME_PEAK * space.resolution)
        return bound ** (1 / self._power) * level, places[distinct]

    def critical_points(self, kind: Kind) -> Array:
        space = self.op.space
        # A peak may also sit at an end of the domain, where the derivative need not vanish.
        ends = self.peaks(kind, 1 - TOUCHING, 0.0)[0]
        places = np.vstack([ends, self.op.critical_points(self.polynomial)])
        return space.project(places, places[:1].repeat(len(places), 0), space.owners(places))
