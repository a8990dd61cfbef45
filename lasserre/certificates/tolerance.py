"""The size of an objective at a point, which the tolerance on a gap is relative to.

It is the size of the value, as a reader expects, with two corrections. It is never more than the
objective varies near the point, so that a large constant hides nothing. And where the value is
near zero, it is the rise in the direction in which the objective rises least, so that a large
penalty hides nothing. No distant part of the domain enters.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ..algebra.families import MONOMIALS, Expansion
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, TWO, ZERO, rational, rationals, to_float
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..common import Array
from ..sets.basic import BasicSet
from ..sets.scaled import ScaledSet
from ..sets.stiffness import stiffness_at

EPSILON = float(np.finfo(float).eps)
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
# Up to this many terms times degree, the objective is always expanded about the point exactly.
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


@np.errstate(all="ignore")
def neighbourhood(
    objective: Polynomial, basic_set: BasicSet, point: Array, value: fmpq
) -> Neighbourhood:
    half_ranges = np.diff(basic_set.box.floats(), axis=0)[0] / 2
    plain = np.minimum(half_ranges, np.maximum(1.0, np.abs(point)))
    varying = objective - objective.offset
    system = System([varying / varying.height], basic_set.dim)
    terms = (
        rational(np.nan_to_num(system.majorant.values(np.abs(point)[None])[0, 0])) * varying.height
    )
    has_floats = any(
        c.q % 2**FLOAT_BITS == 0
        for p in (objective, *basic_set.g, *basic_set.h)
        for c in p.terms.values()
    )
    noise = terms * rational(8 * EPSILON * has_floats)
    if len(objective.terms) * objective.degree > SMALL:
        # Floats will do, unless the terms cancel so far that they cannot see the variation.
        lengths, variation, rounding = _along_axes(system, point, point, plain, half_ranges)
        size = min(abs(value), rational(variation) * varying.height)
        if size > terms / 10**8 and size > rational(variation) * varying.height / 10**3:
            resolution = rational(rounding) * varying.height + abs(value) * rational(EPSILON)
            return Neighbourhood(lengths, size, resolution, noise)
    centre = tuple(rationals(point))
    local = Scaling(centre, tuple(rationals(plain))).expand(objective) - value
    if not local:
        return Neighbourhood(plain, abs(value) or ONE, ZERO, noise)
    system = System([local / local.height], basic_set.dim)
    unit = np.where(plain > 0, plain, np.inf)
    ones = 1.0 * (plain > 0)
    lengths, variation, rounding = _along_axes(
        system, 0 * point, point / unit, ones, half_ranges / unit
    )
    lengths = lengths * plain
    top = rational(variation) * local.height
    scale = min(top, abs(value))
    if scale < top / 10:
        scaling = Scaling(centre, tuple(map(_short, lengths)))
        # The expansion about the point is known, and only its units change.
        ratios = [s / p if p else ZERO for s, p in zip(scaling.scale, rationals(plain))]
        terms_in_lengths = {
            word: math.prod((ratios[j] ** power for j, power in word), start=c)
            for word, c in local.terms.items()
        }
        rescaled = Expansion(terms_in_lengths, MONOMIALS)
        rise = _least_rise(rescaled, basic_set.scaled(scaling, MONOMIALS), noise)
        # The errors of the variables add up, and so may their allowances.
        scale = top if rise is None else min(top, max(scale, rise * basic_set.dim))
    resolution = rational(rounding) * local.height + abs(value) * rational(EPSILON)
    return Neighbourhood(lengths, scale, resolution, noise)


def _short(length: float) -> fmpq:
    mantissa, power = np.frexp(length)
    return round(8 * mantissa) * TWO ** (int(power) - 3)


def _along_axes(
    system: System, origin: Array, coordinates: Array, plain: Array, half_ranges: Array
) -> tuple[Array, float, float]:
    """The lengths at `origin`, the variation over them, and that over the coordinates' rounding."""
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
    is_own = (features < 1e-5 * plain) & (table[1] > 1e-3 * table[2] * features)
    is_real = np.isfinite(features) & (features > 1e3 * roundings) & ~is_own
    lengths = np.where(is_real, np.minimum(features, half_ranges), plain)
    variation = float(np.where(table > 0, table * lengths**powers, 0)[1:].sum())
    if not variation > 1e-12 * system.majorant.values((np.abs(origin) + lengths)[None])[0, 0]:
        # The objective is constant along each axis, as x y is at the origin.
        variation = float(system.majorant.values((np.abs(origin) + lengths)[None])[0, 0])
    rounding = float(np.where(table > 0, table * roundings**powers, 0)[1:].sum())
    return lengths, float(np.nan_to_num(variation)), float(np.nan_to_num(rounding))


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
