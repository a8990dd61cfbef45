"""Which points count as members of a set: those with a truly feasible point close by.

"Close by" is a radius for each coordinate, which no distant part of the set can enlarge. All the
constraints must hold at one point together. There are three ways to show that.

1. A rational point within the radius satisfies them exactly.
2. The Lyusternik-Graves theorem. Let the nearly active constraints have a Jacobian whose least
   singular value is s, and which varies by at most k < s within the radius. Then they have a common
   solution within |residual| / (s - k).
3. Where their gradients are dependent, so that the theorem is silent, Newton's method in rational
   arithmetic reaches a point that is feasible after each coefficient changes by BACKWARD_ERROR,
   and beside which each constraint that fails has a zero.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, product

import numpy as np
from flint import fmpq
from scipy import sparse

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import (
    EPSILON,
    ONE,
    TWO,
    ZERO,
    binary_size,
    nearest_multiple,
    rational,
    rationals,
    simplest_within,
    to_float,
    to_floats,
)
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..budget import Budget
from ..common import Array
from .basic import BasicSet
from .tangents import DENSE_DIM, TINY, solve_kkt

# The radius, as a share of each coordinate's length.
FEASIBLE = 1e-9
# Irrational coefficients are rounded to 40 digits, so a smaller error would have no meaning.
BACKWARD_ERROR = 1e-36
# Each constraint must then change sign within this share of the radius.
BESIDE = TWO**-60
# Near a cusp Newton's method converges linearly, and needs this many steps.
MOST_STEPS = 150
# It gives up after this many steps that do not halve the violation.
PATIENCE = 6
# Iterates are rounded to this many bits below the radius.
ITERATE_BITS = 200
# Inequalities are aimed this share of their violation inside, so that they soon hold exactly.
OVERSHOOT = 1e-3
# A number is round if it has this many bits, counted from its coordinate's length.
ROUND_BITS = 16
# The theorem is tried on this many Jacobian entries at once, and at most for one point.
JACOBIAN_ENTRIES = 1_000_000


class Membership:
    """Once the `budget` has run out, a point that needs Newton's method no longer counts."""

    def __init__(self, basic_set: BasicSet, budget: Budget | None = None) -> None:
        self.set = basic_set
        self._budget = budget or Budget()
        self._constraints = basic_set.g + basic_set.h
        self._is_equality = np.arange(len(self._constraints)) >= len(basic_set.g)

    def lengths(self, points: Array) -> Array:
        """Each coordinate's half range or natural unit, at most the larger of 1 and its size."""
        return np.minimum(self.set.own_scaling.floats[1], np.maximum(1.0, np.abs(points)))

    def radii(self, points: Array, tol: float = FEASIBLE) -> Array:
        # A point cannot be written more finely than its own rounding.
        return tol * self.lengths(points) + 4 * EPSILON * np.abs(points) + TINY

    def tidied(self, points: Array) -> Array:
        """The points, with coordinates that are within rounding of a round number made round."""
        lengths = self.lengths(points)
        steps = np.ldexp(1.0, np.frexp(lengths + TINY)[1] - ROUND_BITS)
        with np.errstate(all="ignore"):
            rounded = np.rint(points / steps) * steps
        return np.where(
            np.abs(rounded - points) <= 2 * EPSILON * (lengths + np.abs(points)), rounded, points
        )

    def contains(self, points: Array, tol: float = FEASIBLE) -> Array:
        """Which float points have a feasible point within their radius."""
        radii = self.radii(points, tol)
        inside, outside = self._in_floats(points, radii)
        for k in np.flatnonzero(~inside & ~outside):
            inside[k] = self._solution_near(rationals(points[k]), radii[k], False) is not None
        return inside

    def feasible_near(self, point: Array) -> Array | None:
        """For a rational point, a truly feasible one within its radius, to well below rounding."""
        if self.holds_exactly(point):
            return point
        floats = to_floats(point)[None]
        radii = self.radii(floats)
        inside, outside = self._in_floats(floats, radii)
        return None if outside[0] else self._solution_near(point, radii[0], bool(inside[0]))

    def holds_exactly(self, point: Array) -> bool:
        values = point.tolist()
        return all(not h(values) for h in self.set.h) and all(g(values) >= 0 for g in self.set.g)

    @cached_property
    def _shifted(self) -> tuple[Array, System]:
        """The constraints about the box's point nearest the origin, where floats lose least."""
        origin = np.nan_to_num(np.clip(0.0, *self.set.box.floats()))
        shift = Scaling(tuple(rationals(origin)), (ONE,) * self.set.dim)
        expansions = [shift.expand(p) for p in self._constraints]
        return origin, System([p / p.height for p in expansions], self.set.dim)

    @np.errstate(all="ignore")
    def _in_floats(self, points: Array, radii: Array) -> tuple[Array, Array]:
        """The points that are certainly members, and those that are certainly not."""
        origin, system = self._shifted
        moved = points - origin
        rounding = EPSILON * (4 + 2 * system.powers.sum(axis=0).max(initial=0))
        rounding += EPSILON * np.bincount(system.owners, minlength=system.count)
        largest = system.majorant.values(np.abs(moved) + radii)
        errors = rounding * largest
        changes = largest - system.majorant.values(np.abs(moved)) + 3 * errors
        values = system.values(moved)
        margins = np.where(self._is_equality, -np.abs(values), values)
        outside = (margins < -changes).any(axis=1)
        inside = (margins >= errors).all(axis=1) & np.isfinite(errors).all(axis=1)
        doubtful = np.flatnonzero(~inside & ~outside & np.isfinite(changes).all(axis=1))
        chunk = JACOBIAN_ENTRIES // (system.count * system.dim + 1)
        for start in range(0, len(doubtful) if chunk else 0, max(chunk, 1)):
            some = doubtful[start : start + chunk]
            near = margins[some] < changes[some]
            residuals = (errors[some] - margins[some]).clip(0)
            inside[some] = self._is_solvable(moved[some], radii[some], near, residuals, rounding)
        return inside, outside

    def _is_solvable(
        self, points: Array, radii: Array, near: Array, residuals: Array, rounding: Array
    ) -> Array:
        """The Lyusternik-Graves test, in units of the radius."""
        system = self._shifted[1]
        jacobians, here, there = (
            one.derivatives(where, 1).gradients() * radii[:, None]
            for one, where in (
                (system, points),
                (system.majorant, np.abs(points)),
                (system.majorant, np.abs(points) + radii),
            )
        )
        weights = near / (np.linalg.norm(jacobians, axis=2) + TINY)
        variation = (there - here + 3 * rounding[:, None] * there) * weights[:, :, None]
        spectra = np.linalg.svd(np.nan_to_num(jacobians * weights[:, :, None]), compute_uv=False)
        counts = near.sum(axis=1)
        least = spectra[np.arange(len(points)), np.clip(counts, 1, spectra.shape[1]) - 1]
        room = least - np.linalg.norm(variation, axis=(1, 2)) - 100 * EPSILON * spectra[:, 0]
        return (counts <= system.dim) & (np.linalg.norm(residuals * weights, axis=1) < room)

    def _solution_near(self, start: Array, radii: Array, exists: bool) -> Array | None:
        """If a solution `exists`, one Newton step places it well enough."""
        limits = rationals(radii)
        point = self.set.box.clip(start)
        if (np.abs(point - start) > limits).any():
            return None
        if self.holds_exactly(point):
            return point
        if exists and (found := self._newton(start, point, radii, True)) is not None:
            return found
        # Singular points and degenerate vertices are often at simple fractions.
        simple, simplest = (
            np.array(list(map(simplest_within, start, limits * share))) for share in (TWO**-14, ONE)
        )
        if self.holds_exactly(simple):
            return simple
        found = self._newton(start, point, radii, False)
        return simplest if found is None and self.holds_exactly(simplest) else found

    def _newton(self, start: Array, point: Array, radii: Array, exists: bool) -> Array | None:
        limits = rationals(radii)
        grains = [TWO ** (binary_size(limit) - ITERATE_BITS) for limit in limits]
        least = np.inf
        idle = 0
        for _ in range(MOST_STEPS):
            values = np.array([p(point.tolist()) for p in self._constraints], dtype=object)
            violated = np.where(self._is_equality, values != 0, values < 0)
            if all(
                self._is_negligible(k, values[k], point, limits)
                for k in np.flatnonzero(violated).tolist()
            ):
                return point
            if not self._budget.has_time_for(0):
                break
            step = self._step(point, values, violated, radii)
            length = np.abs(step).max()
            least, idle = (length, 0) if length < least / 2 else (least, idle + 1)
            if not 0 < length <= 2 or idle > PATIENCE:
                break
            moved = point + rationals(step) * limits
            # Rounding also sends a coordinate that tends to zero to exactly zero.
            for j in np.flatnonzero(step):
                moved[j] = nearest_multiple(moved[j], grains[j])
            point = self.set.box.clip(moved)
            if (np.abs(point - start) > limits).any():
                break
            if exists and length < 1e-4:
                return point
        return None

    def _is_negligible(self, index: int, value: fmpq, point: Array, limits: Array) -> bool:
        """Whether a constraint's value is tiny beside its own terms, and it changes sign nearby."""
        p = self._constraints[index]
        sizes = Polynomial({word: abs(c) for word, c in p.terms.items()})
        if abs(value) > rational(BACKWARD_ERROR) * sizes({j: abs(point[j]) for j in p.variables}):
            return False
        for factor in chain([p], self._factors(index)):
            here = {j: point[j] for j in factor.variables}
            sign = factor(here)
            for j, direction in product(factor.variables, (1, -1)):
                if sign * factor(here | {j: point[j] + direction * limits[j] * BESIDE}) <= 0:
                    return True
        return False

    def _factors(self, index: int) -> Iterator[Polynomial]:
        """A square vanishes without changing sign, but its root does change it."""
        yield from (factor for factor, count in self._constraints[index].factors() if count > 1)

    @cached_property
    def _exact(self) -> System:
        return System([p / p.height for p in self._constraints], self.set.dim, exact=True)

    @np.errstate(all="ignore")
    def _step(self, point: Array, values: Array, violated: Array, radii: Array) -> Array:
        """A short step, in units of the radius, that satisfies the linearised constraints."""
        found = self._exact.derivatives(point[None], 1)
        is_dense = len(point) <= DENSE_DIM
        jacobian = found.gradients()[0] if is_dense else found.sparse_gradients(0)
        # A coordinate that sits on a bound stays there, so that terms which vanish stay zero.
        box = self.set.box
        free = np.array([x != a and x != b for x, a, b in zip(point, box.lower, box.upper)])
        heights = [p.height for p in self._constraints]
        levels = np.array(
            [to_float(v / height) if v != ZERO else 0.0 for v, height in zip(values, heights)]
        )
        for movable in (free, np.ones_like(free)):
            step = _shortest_step(jacobian * (radii * movable), levels, self._is_equality, violated)
            if step is not None:
                return step
        return np.zeros(len(point))


def _shortest_step(
    jacobian: Array | sparse.sparray, values: Array, is_equality: Array, violated: Array
) -> Array | None:
    """By least squares on the constraints that fail, or that the step would make fail."""
    slopes = np.sqrt((jacobian * jacobian).sum(axis=1))
    if (violated & (slopes == 0)).any():
        return None
    normals = jacobian / (slopes + TINY)[:, None]
    normals = sparse.csr_array(normals) if sparse.issparse(normals) else normals
    distances = values / (slopes + TINY)
    worst = np.abs(distances[violated]).max()
    targets = np.where(is_equality, 0.0, OVERSHOOT * worst) - distances
    held = (is_equality | violated) & (slopes > 0)
    while np.isfinite(worst):
        rows = normals[np.flatnonzero(held)]
        if isinstance(rows, np.ndarray):
            step = np.linalg.lstsq(rows, targets[held], rcond=1e-13)[0]
        else:
            step = solve_kkt(None, rows, np.zeros(normals.shape[1]), targets[held])[0]
        left = distances + normals @ step
        broken = ~held & (left < 0)
        if not broken.any():
            misfit = np.where(is_equality, np.abs(left), -left)[held].max()
            return step if misfit < 0.9 * worst else None
        held |= broken
    return None
