"""The size of an objective at a point, which the tolerance on a gap is relative to.

It is the size of the value, as a reader expects, with two corrections. It is never more than the
objective varies near the point, so that a large constant hides nothing. And where the value is
near zero, it is the rise in the direction in which the objective rises least, so that a large
penalty hides nothing. No distant part of the domain enters.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from flint import fmpq

from ..algebra.families import MONOMIALS, Expansion
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import EPSILON, ONE, ZERO, rational, rationals, to_float
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..common import Array
from ..sets.basic import BasicSet
from ..sets.scaled import ScaledSet
from ..sets.stiffness import stiffness_at

# A rise below this share of the variation may be that of a higher order, or none. It is probed.
SOFT = 1e-6
# A probe goes this share of a length, along at most this many directions.
PROBE = 0.125
PROBED_DIRECTIONS = 3
# A rise that is not probed, and is below this share of the variation, is taken to be none.
UNRESOLVED = 1e-13
# A denominator with this many factors of 2 is taken to come from a float. Mere length is no sign
# of one: exact decimals in large units have long denominators too.
FLOAT_BITS = 30
# Floats can size the objective while it is above this share of its terms.
SEEN_IN_FLOATS = fmpq(1, 10**8)
# They can place its features if none is nearer than this share of the point's own size.
CLEAR_FEATURE = 1e-2
# A slope or a curvature above this share of all the terms' sizes is not their rounding.
ABOVE_NOISE = 1e-11
# A value or a variation that is this share of what it is compared with has not cancelled far.
SIZEABLE = fmpq(1, 1000)
# A value below this share of the variation is near zero, and gives the objective no size.
NEAR_ZERO = fmpq(1, 10)
# A feature within this share of the point's size may be the degenerate minimiser that it missed.
OWN_FEATURE = 1e-5
# It is, if the slope there is at least this share of what the curvature gives over that distance.
OWN_SLOPE = 1e-3
# A feature must be this many roundings of the coordinate away to be seen.
ROUNDINGS = 1e3
# Variation along the axes below this share of all the terms' sizes is only rounding.
FLAT_AXES = 1e-12
# Up to this many terms times degree, an exact expansion about the point costs next to nothing.
SMALL = 600


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Lengths and sizes at a point.

    Attributes:
        lengths: For each variable, the distance to the objective's next feature along its axis.
            Without one it is the larger of 1 and the coordinate. It is at most the half range.
        scale: The size of the objective.
        resolution: How much the rounding of the point, and of the value, can change the value.
        noise: How much the rounding of coefficients that were computed in floats can change it.
    """

    lengths: Array
    scale: fmpq
    resolution: fmpq
    noise: fmpq


class _Axes(NamedTuple):
    """The objective along each axis through a point, in the user's units.

    Attributes:
        variation: How much it varies over the `lengths`.
        rounding: How much it varies over the rounding of the coordinates.
        is_clear: No feature is so near that floats could have made it up, or missed it.
    """

    lengths: Array
    variation: fmpq
    rounding: fmpq
    is_clear: bool


class LocalScale:
    """Gives the `Neighbourhood` of any point, for one objective on one set."""

    def __init__(self, objective: Polynomial, basic_set: BasicSet) -> None:
        self._objective = objective
        self._set = basic_set
        self._half_ranges = np.diff(basic_set.box.floats(), axis=0)[0] / 2
        varying = objective - objective.offset
        self._height = varying.height
        self._system = System([varying / varying.height], basic_set.dim)
        self._is_small = len(objective.terms) * objective.degree <= SMALL
        self._has_floats = any(
            c.q % 2**FLOAT_BITS == 0
            for p in (objective, *basic_set.g, *basic_set.h)
            for c in p.terms.values()
        )

    @np.errstate(all="ignore")
    def at(self, point: Array, value: fmpq) -> Neighbourhood:
        plain = np.minimum(self._half_ranges, np.maximum(1.0, np.abs(point)))
        sizes = self._system.majorant.values(np.abs(point)[None])[0, 0]
        terms = rational(np.nan_to_num(sizes)) * self._height
        noise = terms * rational(8 * EPSILON * self._has_floats)
        axes = _along_axes(self._system, self._height, point, point, plain, self._half_ranges)
        size = min(abs(value), axes.variation)
        is_sized = size > SEEN_IN_FLOATS * terms and size > axes.variation * SIZEABLE
        if is_sized and not self._is_small:
            return Neighbourhood(axes.lengths, size, _resolution(axes, value), noise)

        if not (axes.is_clear and axes.variation > terms * SIZEABLE):
            exact = self._exactly_along_axes(point, value, plain)
            if exact is None:
                return Neighbourhood(plain, abs(value) or ONE, ZERO, noise)
            axes = exact
        top = axes.variation
        scale = min(top, abs(value))
        if scale < top * NEAR_ZERO:
            scaling = Scaling(tuple(rationals(point)), _short(axes.lengths))
            local = scaling.expand(self._objective) - value
            rise = _least_rise(local, self._within_reach(point, axes.lengths, scaling), noise)
            # The errors of the variables add up, and so may their allowances.
            scale = top if rise is None else min(top, max(scale, rise * self._set.dim))
        return Neighbourhood(axes.lengths, scale, _resolution(axes, value), noise)

    def _exactly_along_axes(self, point: Array, value: fmpq, plain: Array) -> _Axes | None:
        """Expanded about the point, the terms no longer cancel. None if nothing varies there."""
        scaling = Scaling(tuple(rationals(point)), tuple(rationals(plain)))
        local = scaling.expand(self._objective) - value
        if not local:
            return None
        system = System([local / local.height], len(point))
        unit = np.where(plain > 0, plain, np.inf)
        ones = 1.0 * (plain > 0)
        axes = _along_axes(
            system, local.height, 0 * point, point / unit, ones, self._half_ranges / unit
        )
        return axes._replace(lengths=axes.lengths * plain)

    def _within_reach(self, point: Array, lengths: Array, scaling: Scaling) -> ScaledSet:
        """The set about a point, without the bounds on variables that no probe would meet."""
        lower, upper = self._set.box.floats()
        is_near = (np.minimum(point - lower, upper - point) <= lengths).tolist()
        kept = [
            g for g in self._set.g if g.degree != 1 or g.variables[1:] or is_near[g.variables[0]]
        ]
        return BasicSet(self._set.variables, tuple(kept), self._set.h).scaled(scaling, MONOMIALS)


def _resolution(axes: _Axes, value: fmpq) -> fmpq:
    return axes.rounding + abs(value) * rational(EPSILON)


def _short(lengths: Array) -> tuple[fmpq, ...]:
    mantissas, powers = np.frexp(lengths)
    return tuple(rationals(np.ldexp(np.rint(8 * mantissas), powers - 3)))


def _along_axes(
    system: System,
    height: fmpq,
    origin: Array,
    coordinates: Array,
    plain: Array,
    half_ranges: Array,
) -> _Axes:
    """For the polynomial `height * system` at `origin`. `plain` has the lengths to fall back on."""
    table = np.abs(np.vstack([system.restrictions(origin), np.zeros((2, system.dim))]))
    powers = np.arange(len(table))[:, None]
    # A feature is where a higher power overtakes both the slope and the curvature.
    overtakes = np.maximum(
        (table[1] / table[3:]) ** (1 / (powers[3:] - 1)),
        (table[2] / table[3:]) ** (1 / (powers[3:] - 2)),
    )
    features = np.where(table[3:] > 0, overtakes, np.inf).min(axis=0, initial=np.inf)
    roundings = 2 * EPSILON * np.abs(coordinates)
    # Beside a degenerate minimiser, the only feature is that minimiser itself.
    is_own = (features < OWN_FEATURE * plain) & (table[1] > OWN_SLOPE * table[2] * features)
    is_real = np.isfinite(features) & (features > ROUNDINGS * roundings) & ~is_own
    lengths = np.where(is_real, np.minimum(features, half_ranges), plain)
    variation = float(np.where(table > 0, table * lengths**powers, 0)[1:].sum())
    sizes = float(system.majorant.values((np.abs(origin) + lengths)[None])[0, 0])
    low_orders = np.maximum(table[1] * lengths, table[2] * lengths**2)
    is_seen = (low_orders > ABOVE_NOISE * sizes) | ~(table[1:] * lengths).any(axis=0)
    is_clear = bool((is_seen & (features >= CLEAR_FEATURE * plain)).all())
    if not variation > FLAT_AXES * sizes:
        # The objective is constant along each axis, as x y is at the origin.
        variation = sizes
        is_clear = False
    rounding = float(np.where(table > 0, table * roundings**powers, 0)[1:].sum())
    return _Axes(
        lengths,
        height * rational(np.nan_to_num(variation)),
        height * rational(np.nan_to_num(rounding)),
        is_clear,
    )


def _least_rise(local: Expansion, scaled: ScaledSet, noise: fmpq) -> fmpq | None:
    """The least real rise over a unit length from the origin, when the other directions follow."""
    normalised = local / local.height
    jet = scaled.objective(normalised)
    found = stiffness_at(
        scaled, jet, np.zeros(scaled.dim), sorted({*local.variables, *scaled.variables})
    )
    least = max(UNRESOLVED, to_float(noise / local.height))
    rises = [m for m in found.multipliers if m > least]
    rises += [c for c in found.curvatures if c > (SOFT if scaled.is_dense else least)]
    soft = found.directions[found.curvatures <= SOFT] if scaled.is_dense else np.zeros(0)
    exact = Polynomial(normalised.terms)
    for direction in soft[:PROBED_DIRECTIONS]:
        for sign in (1, -1):
            plane: dict[Word, fmpq] = {
                ((j, 1),): rational(a) for j, a in enumerate(sign * direction)
            }
            held = Expansion({**plane, (): -rational(PROBE)}, MONOMIALS)
            section = ScaledSet(scaled.inequalities, [*scaled.equalities, held], scaled.dim)
            (end,), (height,) = section.descend(jet, sign * PROBE * direction[None], 40)
            if np.isfinite(height):
                heights = [
                    to_float(exact(rationals(p).tolist()))
                    for p in section.undamped_path(jet, end, 2)
                ]
                doubt = (
                    10 * np.ptp(heights)
                    + 1e-12 * found.pressure
                    + 1e-28
                    + to_float(noise / local.height)
                )
                rises += [abs(heights[0]) / PROBE**2] if abs(heights[0]) > doubt else []
                break
    return rational(min(rises)) * local.height if rises else None
