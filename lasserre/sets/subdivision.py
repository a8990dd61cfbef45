"""Bounds on the volume of a union of sets in [-1, 1]^d, by halving boxes.

On a box with centre c, a constraint is g(c) + slope . d, to within a remainder that its Taylor
coefficients at c bound. A box is inside, outside, or cut. Where a single constraint cuts it, the
part inside lies between two half spaces, whose share of the box is a sum of powers. So the gap
falls as the square of the boxes' width. The rounding of floats is allowed for throughout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from flint import fmpq

from ..algebra.basis import powers_of
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import EPSILON, rational
from ..algebra.scaling import Scaling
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
    systems = [[Taylor(g, dim) for g in piece.g] for piece in pieces]
    width = max(2**dim, *(g.size for own in systems for g in own))
    centres = np.zeros((1, dim))
    radii = np.ones(dim)
    whole = 0.0
    lower = 0.0
    upper = 2.0**dim
    for halving in range(MOST_HALVINGS * dim if 2**dim <= CHUNK_CORNERS else 0):
        size = math.prod(2 * radii)
        chunks = np.array_split(centres, 1 + len(centres) * width // CHUNK_CORNERS)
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
        centres, radii = _halved(centres, radii, halving % dim)
    return rational(lower), rational(upper)


def in_unit_box(piece: BasicSet, scaling: Scaling) -> BasicSet:
    expansions = [scaling.expand(g) for g in piece.g]
    return BasicSet(piece.variables, tuple(Polynomial((g / g.height).terms) for g in expansions))


def _halved(centres: Array, radii: Array, axis: int) -> tuple[Array, Array]:
    step = np.where(np.arange(len(radii)) == axis, radii / 2, 0.0)
    return np.vstack([centres - step, centres + step]), radii - step


class Taylor:
    """The coefficients of g(c + d) in d, as polynomials in c: of 1, of each d_j, and so on."""

    def __init__(self, g: Polynomial, dim: int) -> None:
        parts: dict[Word, dict[Word, fmpq]] = {(): {}} | {((j, 1),): {} for j in range(dim)}
        for word, value in g.terms.items():
            for taken in product(*(range(power + 1) for _, power in word)):
                in_d = tuple((j, k) for (j, _), k in zip(word, taken) if k)
                in_c = tuple((j, n - k) for (j, n), k in zip(word, taken) if n > k)
                ways = math.prod(math.comb(n, k) for (_, n), k in zip(word, taken))
                parts.setdefault(in_d, {})[in_c] = value * ways
        self._powers = powers_of(list(parts), dim)
        self._coefficients = System(list(map(Polynomial, parts.values())), dim)
        self._majorant = System([g], dim).majorant
        self._operations = g.degree + len(parts) + dim + 4
        self.size = len(parts)

    def model(self, centres: Array, radii: Array) -> tuple[Array, Array, Array]:
        """On each box, g is a value, plus slopes times U in [-1, 1]^d, to within a remainder."""
        dim = len(radii)
        terms = self._coefficients.values(centres) * np.prod(radii**self._powers, axis=1)
        slopes = np.abs(terms[:, 1 : dim + 1])
        # An even word lies between 0 and 1, so half of its term is a constant.
        halves = (self._powers[dim + 1 :] % 2 == 0).all(axis=1) / 2
        values = terms[:, 0] + terms[:, dim + 1 :] @ halves
        remainders = np.abs(terms[:, dim + 1 :]) @ (1 - halves)
        largest = self._majorant.values(np.abs(centres) + radii)[:, 0]
        return values, slopes, remainders + 16 * EPSILON * self._operations * largest

    def shares(self, centres: Array, radii: Array) -> Array:
        """For each box, the least and the most of it on which g >= 0."""
        values, slopes, remainders = self.model(centres, radii)
        reach = slopes.sum(axis=1) + remainders
        shares = 1.0 * np.array([values >= reach, values > -reach])
        cut = (shares[0] < shares[1]) & (slopes.max(axis=1) > 0)
        shares[:, cut] = _half_space_shares(values[cut], slopes[cut], remainders[cut])
        return shares


def _shares(pieces: Sequence[Sequence[Taylor]], centres: Array, radii: Array) -> Array:
    """For each box, the least and the most of it that can lie in the union."""
    least, most = np.zeros((2, len(centres)))
    for constraints in pieces:
        low, high = np.stack([g.shares(centres, radii) for g in constraints], axis=2)
        least = np.maximum(least, 1 - (1 - low).sum(axis=1))
        most += high.min(axis=1)
    return np.array([least, most.clip(max=1)])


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
