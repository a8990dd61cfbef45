"""Points as the user reads them: short where they can be, and feasible as printed."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from flint import fmpq

import lasserre as ls
from lasserre.common import Array

from .space import DesignSpace, holds

SHORT_DIGITS = 6  # A value is short if it has this many digits, counted from its factor's range,
NOISE = 1e-10  # and within this share of the range it is taken for the short one.
TOUCHING = 1e-9  # In unit coordinates: constraints this near take part in a correction.
EPSILON = float(np.finfo(float).eps)


def shortened(values: Array, scale: Array | float) -> Array:
    """The values, with those that only rounding keeps from a short decimal replaced by it."""
    scales = np.broadcast_to(scale, values.shape)
    digits = (SHORT_DIGITS - np.floor(np.log10(scales))).astype(int).ravel().tolist()
    short = np.reshape([round(v, n) for v, n in zip(values.ravel().tolist(), digits)], values.shape)
    near = np.abs(short - values) <= NOISE * scales + 4 * EPSILON * np.abs(values)
    return np.where(near, short, values) + 0.0


def printed(space: DesignSpace, points: Array, held: Mapping[int, Array] | None = None) -> Array:
    """Unit points in the user's units. Their printed decimals satisfy the inequalities exactly.

    That fails only where the set has no room, as for two opposite inequalities. There, and for
    equalities, the error is a few roundings. `held` gives columns that are printed already.
    """
    user = space.to_user(points)
    user[:, space.moving] = shortened(user[:, space.moving], space.scale[space.moving])
    for j, column in (held or {}).items():
        user[:, j] = column
    free = np.setdiff1d(space.moving, list(held or ()))
    user, repeats = np.unique(user, axis=0, return_inverse=True)
    for piece in space.region.domain.pieces if len(free) else ():
        scaled = piece.scaled(space.region.scaling, ls.CHEBYSHEV)
        unit = space.region.to_unit(user)
        mine = np.flatnonzero(holds(scaled, unit, TOUCHING))
        values, normals, _ = scaled.jet(unit[mine])
        for i, own, slopes in zip(mine, values, normals):
            touching = np.flatnonzero(own <= TOUCHING)
            if len(touching):
                user[i] = _corrected(
                    space, piece, scaled, user[i], free, touching, slopes[touching]
                )
    return user[repeats.ravel()]


def _corrected(
    space: DesignSpace,
    piece: ls.BasicSet,
    scaled: ls.ScaledSet,
    point: Array,
    free: Array,
    touching: Array,
    normals: Array,
) -> Array:
    """The point, moved inwards by a few roundings from the inequalities that it may break."""
    inequalities = [piece.g[n] if n < len(piece.g) else None for n in touching]
    grain = EPSILON * (1 + np.abs(point) / space.scale) @ np.abs(normals).T
    trial = point
    for attempt in range(6):
        decimals = [fmpq(*Fraction(repr(value)).as_integer_ratio()) for value in trial.tolist()]
        signs = np.array([0 if g is None else _sign(g(decimals)) for g in inequalities])
        values = scaled.values(space.region.to_unit(trial[None]))[0, touching]
        # A point that is not exactly on a boundary keeps a margin, so that floats agree too.
        doubtful = (signs < 0) | ((signs > 0) & (values < grain))
        if not doubtful.any():
            return trial
        wanted = np.where(doubtful, 2 * 4.0**attempt * grain - values, 0)
        step = np.linalg.lstsq(normals[:, free], wanted, rcond=1e-8)[0]
        step[np.abs(step) < 1e-3 * np.abs(step).max()] = 0
        if np.abs(step).max() > TOUCHING + 1e3 * grain.max():
            break
        trial = trial.copy()
        trial[free] += step * space.scale[free]
    return point


def _sign(number: fmpq) -> int:
    return (number > 0) - (number < 0)
