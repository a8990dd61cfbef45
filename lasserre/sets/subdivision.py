"""Bounds on the volume of a union of sets in [-1, 1]^d, by halving boxes.

On a box with centre c, a constraint is g(c) + slope . d, to within a remainder that the sizes of
its coefficients bound. A box is inside, outside, or cut. Where a single constraint cuts it, the
part inside lies between two half spaces, whose share of the box is a sum of powers. So the gap
falls as the square of the boxes' width. The rounding of floats is allowed for throughout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from flint import fmpq

from ..algebra.rationals import EPSILON, rational
from ..algebra.system import System
from ..budget import Budget
from ..common import Array
from .basic import BasicSet

# A level may have this many boxes, times the corners of one.
MOST_CORNERS = 2**26
CHUNK_CORNERS = 2**17
# The widths of boxes stay well above the rounding of their centres.
MOST_HALVINGS = 40
# A slope below this share of the largest counts as remainder, or the sum of powers would cancel.
LEAST_SLOPE = 1 / 64


def volume_by_boxes(pieces: Sequence[BasicSet], tol: fmpq, budget: Budget) -> tuple[fmpq, fmpq]:
    """A lower and an upper bound, which differ by `tol` of the lower if the boxes suffice."""
    dim = pieces[0].dim
    systems = [System(piece.g, dim) for piece in pieces]
    centres = np.zeros((1, dim))
    radii = np.ones(dim)
    whole = 0.0
    lower = 0.0
    upper = 2.0**dim
    for halving in range(MOST_HALVINGS * dim if 2**dim <= CHUNK_CORNERS else 0):
        size = math.prod(2 * radii)
        chunks = np.array_split(centres, 1 + len(centres) * 2**dim // CHUNK_CORNERS)
        shares = [_shares(systems, chunk, radii) for chunk in chunks if not budget.expired]
        if len(shares) < len(chunks):
            break
        least, most = np.hstack(shares)
        lower = max(lower, (whole + size * math.fsum(least)) * (1 - 1e-12))
        upper = min(upper, (whole + size * math.fsum(most)) * (1 + 1e-12))
        whole += size * np.count_nonzero(least == 1)
        centres = centres[(least < 1) & (most > 0)]
        if (
            upper - lower <= float(tol) * lower
            or not 0 < len(centres) * 2 ** (dim + 1) <= MOST_CORNERS
        ):
            break
        step = np.zeros(dim)
        radii[halving % dim] /= 2
        step[halving % dim] = radii[halving % dim]
        centres = np.vstack([centres - step, centres + step])
    return rational(lower), rational(upper)


def _shares(systems: Sequence[System], centres: Array, radii: Array) -> Array:
    """For each box, the least and the most of it that can lie in the union."""
    least, most = np.zeros((2, len(centres)))
    for system in systems:
        low, high = _constraint_shares(system, centres, radii)
        least = np.maximum(least, 1 - (1 - low).sum(axis=1))
        most += high.min(axis=1)
    return np.array([least, most.clip(max=1)])


def _constraint_shares(system: System, centres: Array, radii: Array) -> tuple[Array, Array]:
    """For each box and each constraint, the least and the most of the box that satisfies it."""
    sizes = np.abs(centres)
    values = system.values(centres)
    slopes = np.abs(system.derivatives(centres, 1).gradients()) * radii
    largest = system.majorant.values(sizes + radii)
    remainders = largest - system.majorant.values(sizes)
    remainders -= system.majorant.derivatives(sizes, 1).gradients() @ radii
    operations = system.powers.sum(axis=0).max() + len(system.owners) + system.dim + 4
    remainders += 16 * EPSILON * operations * largest
    reach = slopes.sum(axis=2) + remainders
    low = 1.0 * (values >= reach)
    high = 1.0 * (values > -reach)
    cut = (low < high) & (slopes.max(axis=2) > 0)
    low[cut], high[cut] = _half_space_shares(values[cut], slopes[cut], remainders[cut])
    return low, high


def _half_space_shares(values: Array, slopes: Array, remainders: Array) -> Array:
    """Bounds on the chance that value + slopes . U >= 0, for U uniform on [-1, 1]^d.

    With k slopes a_j, that chance is the sum over the corners s of
    prod(s) max(value + s . a, 0)^k / (k! prod(2 a_j)).
    """
    slopes = -np.sort(-slopes, axis=1)
    counts = (slopes >= LEAST_SLOPE * slopes[:, :1]).sum(axis=1)
    shares = np.empty((2, len(values)))
    for k in np.unique(counts).tolist():
        rows = counts == k
        unit = slopes[rows, 0]
        kept = slopes[rows, :k] / unit[:, None]
        room = remainders[rows] + slopes[rows, k:].sum(axis=1)
        corners = np.array(list(product((1.0, -1.0), repeat=k)))
        scale = math.factorial(k) * np.prod(2 * kept, axis=1)
        error = 8 * EPSILON * (k * k + 2**k) * 2**k * (2 * kept.sum(axis=1)) ** k / scale
        for side, sign in enumerate((-1, 1)):
            level = np.minimum((values[rows] + sign * room) / unit, kept.sum(axis=1))
            powers = (level[:, None] + kept @ corners.T).clip(0) ** k
            shares[side, rows] = powers @ corners.prod(axis=1) / scale + sign * error
    return shares.clip(0, 1)
