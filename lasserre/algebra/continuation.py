"""The simple solutions of n equations in n variables, by homotopy, each in a certified ball.

The solutions of x_j^(d_j) = 1 are followed to those of the equations. That is only a search. A
solution counts once Newton's map is shown to contract a ball around it, with rounding allowed for.
By Bezout's theorem, if there are as many disjoint balls as the product of the degrees d_j, there
is no other solution. The one solution in a ball with a real centre is its own conjugate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..budget import Budget
from ..common import Array
from .polynomial import Terms
from .rationals import EPSILON

MOST_PATHS = 5000
# A step is taken only if Newton's method then moves the point by less than this share.
FIRST_CORRECTION = 1e-3
# The next move must be below this share, which shows quadratic convergence to the same path.
SECOND_CORRECTION = 1e-6
# A path whose steps must be shorter than this is given up.
SHORTEST_STEP = 1e-8
MOST_STEPS = 600
# Values are computed for at most this many monomials and points at once.
CHUNK = 2_000_000


class ComplexSystem:
    """Polynomials and their derivatives at complex points, from one table of monomials.

    With `homogeneous`, a last variable makes up each polynomial's degree.
    """

    def __init__(self, polynomials: Sequence[Terms], dim: int, homogeneous: bool = False) -> None:
        self._shape = (len(polynomials), dim + homogeneous + 1)
        monomials: dict[tuple[int, ...], int] = {}
        entries = []
        for i, p in enumerate(polynomials):
            for word, value in zip(p.terms, p.floats):
                powers = [dict(word).get(j, 0) for j in range(dim)]
                powers += [p.degree - sum(powers)] * homogeneous
                for j, factor in enumerate([1, *powers]):
                    if factor:
                        lower = tuple(power - (k == j) for k, power in enumerate(powers, 1))
                        column = monomials.setdefault(lower, len(monomials))
                        entries.append((factor * value, i * self._shape[1] + j, column))
        values, rows, columns = zip(*entries)
        self._table = sparse.csr_array(
            (values, (rows, columns)), (math.prod(self._shape), len(monomials))
        )
        self._powers = np.array(list(monomials))
        # This share of the sizes of its terms bounds the error of any value.
        longest = max(len(p.terms) + p.degree for p in polynomials)
        self.rounding = 4 * EPSILON * (longest + dim + 4)

    def __call__(self, points: Array, sizes: bool = False) -> tuple[Array, Array]:
        """Values and Jacobians. With `sizes`, every coefficient is replaced by its size."""
        table = abs(self._table) if sizes else self._table
        parts = []
        for chunk in np.array_split(points, 1 + len(points) * len(self._powers) // CHUNK):
            monomials = np.ones((len(self._powers), len(chunk)), points.dtype)
            for x, powers in zip(chunk.T, self._powers.T):
                held = np.flatnonzero(powers)
                monomials[held] *= np.vander(x, powers.max() + 1, increasing=True).T[powers[held]]
            parts.append((table @ monomials).T.reshape(-1, *self._shape))
        jets = np.concatenate(parts)
        return jets[:, :, 0], jets[:, :, 1:]

    def enclosures(self, centres: Array, radii: Array) -> tuple[Array, Array]:
        """Values at the centres, and how far those anywhere in the balls can be from them."""
        here, there = (self(np.abs(centres) + r, sizes=True)[0] for r in (0, 2 * radii[:, None]))
        return self(centres)[0], there - here + 3 * self.rounding * there


@dataclass(frozen=True, eq=False)
class Balls:
    """Each holds one real solution. With `is_complete`, there is no other."""

    centres: Array
    radii: Array
    is_complete: bool


@np.errstate(all="ignore")
def real_balls(equations: Sequence[Terms], dim: int, budget: Budget) -> Balls | None:
    """None unless there are as many equations as variables, and few enough paths."""
    degrees = [p.degree for p in equations]
    if len(equations) != dim or not 0 < math.prod(degrees) <= MOST_PATHS:
        return None
    system = ComplexSystem(equations, dim)
    ends = _followed(ComplexSystem(equations, dim, homogeneous=True), np.array(degrees), budget)
    points = ends[:, :-1] / ends[:, -1:]
    for _ in range(4):
        values, jacobians = system(points)
        points = points - _solved(jacobians, values)
    points = points[np.isfinite(points).all(axis=1)]
    is_real = np.abs(points.imag).max(axis=1) < 1e-8 * np.abs(points).max(axis=1, initial=1)
    points[is_real] = points[is_real].real
    radii = _certified_radii(system, points)
    is_kept = np.isfinite(radii) & (is_real | (np.abs(points.imag).max(axis=1) > radii))
    points = points[is_kept]
    radii = radii[is_kept]
    is_real = is_real[is_kept]
    # Two paths may have ended at one solution. Of balls that may meet, only the first is kept.
    planar = np.hstack([points.real, points.imag])
    near = KDTree(planar).query_ball_point(planar, 2 * radii, p=np.inf)
    repeated = {max(k, other) for k, own in enumerate(near) for other in own if other != k}
    is_new = np.array([k not in repeated for k in range(len(points))], dtype=bool)
    chosen = is_new & is_real
    return Balls(points[chosen].real, radii[chosen], int(is_new.sum()) == math.prod(degrees))


def _inverses(matrices: Array) -> Array:
    """NaN for a matrix that is singular or not finite, where NumPy would give up on them all."""
    is_regular = np.isfinite(np.linalg.slogdet(matrices).logabsdet)
    inverses = np.full_like(matrices, np.nan)
    inverses[is_regular] = np.linalg.inv(matrices[is_regular])
    return inverses


def _solved(matrices: Array, vectors: Array) -> Array:
    try:
        return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        return (_inverses(matrices) @ vectors[:, :, None])[:, :, 0]


def _followed(system: ComplexSystem, degrees: Array, budget: Budget) -> Array:
    """The ends of the paths, in projective coordinates, so that none of them runs to infinity."""
    rng = np.random.default_rng(0)
    dim = len(degrees)
    # For all but finitely many such angles, no two paths meet before their ends.
    twist = np.exp(2j * np.pi * rng.random())
    diagonal = np.arange(dim)

    def move(x: Array, t: Array, is_velocity: bool) -> Array:
        """The path's velocity, or else Newton's correction."""
        values, jacobians = system(x)
        below = x[:, :-1] ** (degrees - 1)
        last = x[:, -1:] ** (degrees - 1)
        start = twist * (below * x[:, :-1] - last * x[:, -1:])
        weight = twist * (1 - t[:, None]) * degrees
        jacobians = jacobians * t[:, None, None]
        jacobians[:, diagonal, diagonal] += weight * below
        jacobians[:, :, -1] -= weight * last
        side = values - start if is_velocity else start + t[:, None] * (values - start)
        # Each move is orthogonal to the point, which is itself only a direction.
        matrices = np.concatenate([jacobians, x.conj()[:, None]], axis=1)
        return -_solved(matrices, np.pad(side, ((0, 0), (0, 1))))

    turns = np.array(list(product(*map(range, degrees)))) / degrees
    points = np.pad(np.exp(2j * np.pi * turns), ((0, 0), (0, 1)), constant_values=1) / math.sqrt(
        dim + 1
    )
    times = np.zeros(len(points))
    steps = np.full(len(points), 0.02)
    for _ in range(MOST_STEPS):
        live = np.flatnonzero((times < 1) & (steps > SHORTEST_STEP))
        if not len(live):
            break
        budget.check()
        x = points[live]
        t = times[live]
        h = np.minimum(steps[live], 1 - t)
        slopes = [move(x, t, True)]
        for share in (0.5, 0.5, 1.0):
            slopes.append(move(x + share * h[:, None] * slopes[-1], t + share * h, True))
        x = x + h[:, None] * np.tensordot([1, 2, 2, 1], slopes, 1) / 6
        is_taken = np.ones(len(live), dtype=bool)
        for limit in (FIRST_CORRECTION, SECOND_CORRECTION):
            correction = move(x, t + h, False)
            is_taken &= np.linalg.norm(correction, axis=1) < limit
            x = x + correction
        points[live[is_taken]] = (x / np.linalg.norm(x, axis=1, keepdims=True))[is_taken]
        times[live[is_taken]] = np.where(h < 1 - t, t + h, 1.0)[is_taken]
        steps[live] = np.where(is_taken, np.minimum(1.5 * h, 0.1), h / 2.5)
    return points


def _certified_radii(system: ComplexSystem, points: Array) -> Array:
    """For each point, the radius in the largest coordinate of a ball with one solution, or inf.

    With Y near the inverse of the Jacobian J, the map x - Y F(x) contracts the ball into itself if
    |I - Y J| <= 1/2 all over it, and |Y F| is at most half the radius at its centre.
    """
    values, jacobians = system(points)
    sizes, slopes = system(np.abs(points), sizes=True)
    inverses = _inverses(jacobians)
    errors = np.abs(values) + system.rounding * sizes
    radii = 4 * (np.abs(inverses) @ errors[:, :, None]).max(axis=(1, 2))
    radii += 4 * EPSILON * np.abs(points).max(axis=1) + 1e-100
    wider = system(np.abs(points) + 2 * radii[:, None], sizes=True)[1]
    variation = wider - slopes + 4 * system.rounding * wider
    defect = np.abs(np.eye(points.shape[1]) - inverses @ jacobians) + np.abs(inverses) @ variation
    return np.where(defect.sum(axis=2).max(axis=1) < 0.4, radii, np.inf)
