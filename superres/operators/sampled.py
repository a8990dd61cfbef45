"""Operators given by real functions on a `Region`. Their peaks are sought from a sample of it."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from lasserre.common import Array
from lasserre.sliding import RegionSpace

from .base import Equivalent, Field, Frame, Jet, Kind, Operator, gram_of, inconsistent

VANISHING = 1e-12  # A combination of the features that is this small on the domain is zero there.
STRETCH = 1e4  # Whitening magnifies no combination more, since it magnifies errors too.
LOST = 1e-4  # Data with a larger relative error no longer determine a measure.
SAME_PEAK = 0.02  # In resolutions: a peak this near an atom is that atom's own.


class Sampled(Operator):
    """`features` maps unit coordinates to (k, size), and has `jet` and `@`, as a Series does."""

    coherent = True
    dense_atoms = 10_000
    features: Any
    region_space: RegionSpace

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

    def frame(self, places: Array) -> Frame:
        return SampledFrame(self, places)

    def field(self, coefficients: Array) -> SampledField:
        return SampledField(self, coefficients)

    def highest(self, polynomial: Any, found: Array, tol: float) -> tuple[float, Array]:
        """A bound on a combination of the features, and its maximisers. `found` are good peaks."""
        raise NotImplementedError

    def well_conditioned(self) -> tuple[Any, Array]:
        """Features of unit size that span the observed ones, and the matrix that maps y to them."""
        raise NotImplementedError

    def with_features(self, features: Any, size: int) -> Self:
        other = copy.copy(self)
        other.features, other.size = features, size
        other.gain, other.observed = np.ones(size), np.ones(size, dtype=bool)
        return other

    @cached_property
    def whitening(self) -> tuple[Self, Array, Array]:
        """The operator with orthonormal features, its map from y, and the relations among y."""
        features, convert = self.well_conditioned()
        values = features(self.space.sample)
        size, fixed = values.shape[1], int(self.constant() is not None)
        # A constant, which is then the first feature, stays exactly as it is.
        mix = np.eye(size)
        mix[:fixed, fixed:] = -values[:, fixed:].mean(axis=0)
        triangle = np.linalg.qr((values @ mix)[:, fixed:] / np.sqrt(len(values)), mode="r")
        _, sizes, turn = np.linalg.svd(triangle)
        sizes = np.pad(sizes, (0, size - fixed - len(sizes)))
        largest, rank = max(sizes.max(initial=0), fixed), fixed
        rank += int(np.count_nonzero(sizes > VANISHING * largest))
        mix[:, fixed:] = mix[:, fixed:] @ turn.T
        mix[:, fixed:rank] /= np.maximum(sizes[: rank - fixed], largest / STRETCH)
        white = self.with_features(features @ mix[:, :rank], rank)
        return white, mix[:, :rank].T @ convert, mix[:, rank:].T @ convert

    def equivalent(self, y: Array, kind: Kind, error: float) -> Equivalent:
        super().equivalent(y, kind, error)
        white, convert, relations = self.whitening
        data, errors = convert @ y, self.rounding * np.abs(y)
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


class SampledField(Field):
    def __init__(self, op: Sampled, coefficients: Array) -> None:
        self.op, self.coefficients = op, coefficients
        self.polynomial = op.features @ (coefficients * op.gain)
        self._found: dict[float, tuple[Array, Array]] = {}

    def __call__(self, points: Array) -> Array:
        return self.polynomial(points)

    def _maxima(self, sign: float) -> tuple[Array, Array]:
        """Local maxima of sign * P, and their heights."""
        if sign not in self._found:
            values = -sign * (self.op.table @ self.coefficients)
            scale = np.abs(values).max() or 1.0
            lowered = self.polynomial * (-sign / scale)
            places, lows = self.op.space.minima(values / scale, lowered.jet, 20 + self.op.count)
            self._found[sign] = places, -lows * scale
        return self._found[sign]

    def peaks(self, kind: Kind, floor: float, share: float) -> tuple[Array, Array]:
        signs = (1.0,) if kind == "positive" else (1.0, -1.0)
        places, height = (np.concatenate(part) for part in zip(*map(self._maxima, signs)))
        order = np.argsort(-height, kind="stable")
        order = order[height[order] > max(floor, share * height.max(initial=0))]
        return places[order], self(places[order])

    def supremum(self, kind: Kind, level: float, tol: float, near: Array) -> tuple[float, Array]:
        bound, witnesses = 0.0, [near[:0]]
        for sign in (1.0,) if kind == "positive" else (1.0, -1.0):
            polynomial = self.polynomial * (sign / level)
            starts = np.vstack([near[polynomial(near) > 0], self._maxima(sign)[0]])
            found, lows = self.op.space.descend((-polynomial).jet, starts)
            height, places = self.op.highest(polynomial, found, tol)
            bound = max(bound, height, -lows.min(initial=0))
            places = np.vstack([found, places])
            witnesses.append(places[polynomial(places) > 1 + tol])
        places = np.vstack(witnesses)
        space = self.op.space
        return bound * level, places[space.thin(places, SAME_PEAK * space.resolution)]


class SampledFrame(Frame):
    def __init__(self, op: Sampled, places: Array) -> None:
        self._op, self._places = op, places
        self._values = op.features(places) * op.gain

    @cached_property
    def rows(self) -> Array:
        gradients = self._op.features.jet(self._places)[1].swapaxes(1, 2) * self._op.gain
        return np.concatenate([self._values[:, None], gradients], axis=1)

    def synthesize(self, weights: Array, slopes: Array | None = None) -> Array:
        total = weights @ self._values
        return total if slopes is None else total + np.tensordot(slopes, self.rows[:, 1:], 2)

    def jet(self, field: SampledField) -> Jet:
        _, gradients, hessians = field.polynomial.jet(self._places)
        return self._values @ field.coefficients, gradients, hessians

    def gram(self, group: Array | slice) -> Array:
        return gram_of(self.rows[group])
