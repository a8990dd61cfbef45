"""The local geometry of one basic set in scaled coordinates: projection and descent.

Nothing here is proved. `membership` decides which points count.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..algebra.families import Expansion
from ..algebra.system import Jet, System
from ..budget import Budget
from ..common import Array
from .tangents import DENSE_DIM, Tangents, tangents_at

# A constraint that is nearer than this is active.
ACTIVE = 1e-9
# Projection stops at this distance, which is a few hundred roundings of a unit coordinate.
RESTORED = 1e-13
# The float value of a normalised polynomial has about this error.
VALUE_NOISE = 1e-14
# Below this slope, that noise moves a boundary by more than a tenth of ACTIVE.
SINGULAR_SLOPE = 1e-4
# A Newton step this short leaves an error of about its square.
SETTLED = 1e-10
# Descent gives up on a point that has run this far.
FAR = 1e4
# Projection gives up after this many steps that come no closer.
MISSES = 6
# Descent gives up once its steps have had to be damped this much.
MOST_CAUTION = 1e12


class ScaledSet:
    """The set g >= 0, h = 0, for polynomials of unit size in scaled coordinates.

    Points are `(k, d)` arrays in those coordinates.
    """

    def __init__(
        self, inequalities: Sequence[Expansion], equalities: Sequence[Expansion], dim: int
    ) -> None:
        self.inequalities = list(inequalities)
        self.equalities = list(equalities)
        self.dim = dim
        self.is_equality = np.arange(len(inequalities) + len(equalities)) >= len(inequalities)
        self.is_dense = dim <= DENSE_DIM

    @cached_property
    def system(self) -> System:
        return System([*self.inequalities, *self.equalities], self.dim)

    @cached_property
    def _is_curved(self) -> Array:
        degrees = np.array([p.degree for p in self.inequalities + self.equalities])
        return (degrees > 1) & ~self.is_equality

    @cached_property
    def variables(self) -> set[int]:
        """Those that a constraint holds."""
        return {j for p in self.inequalities + self.equalities for j in p.variables}

    def values(self, points: Array) -> Array:
        """The constraints' values, (k, m)."""
        return self.system.values(points)

    def jet(self, points: Array) -> Jet:
        """The constraints' values (k, m), gradients (k, m, d) and Hessians (k, m, d, d)."""
        return self.system.jet(points)

    def tangents(self, points: Array) -> Tangents:
        return tangents_at(self.system, points)

    def objective(self, polynomial: Expansion) -> Callable[[Array], Jet]:
        """A polynomial in the form that `descend` takes."""
        system = System([polynomial], self.dim)

        def jet(points: Array) -> Jet:
            if self.is_dense:
                values, gradients, hessians = system.jet(points)
                return values[:, 0], gradients[:, 0], hessians[:, 0]
            found = system.derivatives(points)
            hessians = np.empty(len(points), dtype=object)
            for k in range(len(points)):
                hessians[k] = found.sparse_hessian(k, np.ones(1))
            return found.values[:, 0], found.gradients()[:, 0], hessians

        return jet

    @np.errstate(all="ignore")
    def project(
        self, points: Array, pinned: Array | None = None, steps: int = 60
    ) -> tuple[Array, Array]:
        """Nearby points of the set by Gauss-Newton, and which of them arrived.

        `pinned` marks, for each point, inequalities to hold at zero.
        """
        points = np.array(points, dtype=float)
        arrived: Array = np.asarray(np.isfinite(points).all(axis=1))
        if not len(self.is_equality):
            return points, arrived
        values = self.values(points)
        held = self.is_equality | (np.zeros(values.shape, dtype=bool) if pinned is None else pinned)
        (live,) = (arrived & (~(values >= 0) | (held & (values != 0))).any(axis=1)).nonzero()
        if not len(live):
            return points, arrived
        arrived[live] = False
        least = np.full(len(points), np.inf)
        misses = np.zeros(len(points), dtype=int)
        for _ in range(steps):
            tangents = self.tangents(points[live])
            active = held[live] | (tangents.distances < RESTORED)
            errors = np.abs(tangents.distances)
            errors[np.abs(tangents.values) < VALUE_NOISE / 10] = 0
            errors = np.where(active | np.isnan(errors), errors, 0).max(axis=1)
            if errors.max() < VALUE_NOISE:
                arrived[live] = True
                break
            moves = tangents.restoration(active)
            length = np.abs(moves).max(axis=1)
            arrived[live[errors < RESTORED]] = True
            reach = 1 + np.abs(points[live]).max(axis=1)
            sound = np.isfinite(errors + length)
            go = sound & ((errors >= RESTORED) | (length < RESTORED))
            points[live[go]] += (moves / np.maximum(length / reach, 1)[:, None])[go]
            misses[live] += errors > 0.98 * least[live]
            least[live] = np.minimum(least[live], errors)
            # Inconsistent constraints leave a step much shorter than their distances.
            hopeful = (length > 1e-4 * np.minimum(errors, 1)) & (misses[live] <= MISSES)
            live = live[sound & (errors >= RESTORED) & hopeful]
            if not len(live):
                break
        return points, arrived

    @np.errstate(all="ignore")
    def is_singular(self, points: Array) -> Array:
        """Where rounding hides the boundary: a vanishing gradient, or tangent constraints."""
        if not len(self.is_equality) or not len(points):
            return np.zeros(len(points), dtype=bool)
        tangents = self.tangents(points)
        near = (np.abs(tangents.values) < 1e3 * VALUE_NOISE) & self._varies
        singular = (near & (tangents.slopes < SINGULAR_SLOPE)).any(axis=1)
        several = np.flatnonzero(near.sum(axis=1) > 1)
        if len(several) and self.is_dense:
            normals = np.nan_to_num((tangents.normals * near[:, :, None])[several])
            spectrum = np.linalg.svd(normals, compute_uv=False)
            # Rounding also makes repeated equalities and linear constraints dependent, harmlessly.
            curved = (near[several] & self._is_curved).any(axis=1, keepdims=True)
            counted = np.arange(spectrum.shape[1]) < near[several].sum(axis=1)[:, None]
            small = counted & (spectrum < SINGULAR_SLOPE) & ((spectrum > 1e-12) | curved)
            singular[several] |= small.any(axis=1)
        return singular

    @cached_property
    def _varies(self) -> Array:
        """A constraint on fixed variables alone is a constant, and has no boundary."""
        return np.array([p.degree > 0 for p in self.inequalities + self.equalities], dtype=bool)

    def active_set(self, tangents: Tangents, gradients: Array) -> tuple[Array, Array, Array]:
        """The constraints that a gradient presses against, their multipliers, and what is left."""
        active = (self.is_equality | (tangents.distances < ACTIVE)) & self._varies
        if not active.any():
            return active, np.zeros(active.shape), -gradients
        while True:
            downhill, multipliers = tangents.multipliers(active, gradients)
            pulling = np.where(active & ~self.is_equality, multipliers, 0.0)
            released = pulling < 0.1 * pulling.min(axis=1, initial=0.0)[:, None]
            if not released.any():
                return active, multipliers, downhill
            active = active & ~released

    @np.errstate(all="ignore")
    def descend(
        self,
        jet: Callable[[Array], Jet],
        starts: Array,
        steps: int = 100,
        budget: Budget | None = None,
    ) -> tuple[Array, Array]:
        """Local minima of a function on the set, by a damped active-set Newton method.

        `jet(points)` gives values (k,), gradients (k, d) and Hessians (k, d, d). Returns the
        points and their values, which are infinite where no feasible point was reached.
        """
        points, arrived = self.project(starts)
        values = np.full(len(points), np.inf)
        live = np.flatnonzero(arrived)
        if not len(live):
            return points, values
        values[live], gradients, hessians = (np.array(part) for part in jet(points[live]))
        caution = np.ones(len(live))
        last = np.full(len(live), np.inf)
        # This is the share of Newton's step that each point takes.
        share = np.ones(len(live))
        for _ in range(steps):
            if budget:
                budget.charge(self._step_work(len(live)))
            here = points[live]
            reach = 1 + np.abs(here).max(axis=1)
            moves, active = self._step(here, gradients, hessians, caution / reach, share)
            trial, arrived = self.project(here + moves, active, steps=8)
            trial[~arrived] = here[~arrived]
            new_values, new_gradients, new_hessians = jet(trial)
            length = np.abs(trial - here).max(axis=1) / reach
            noise = VALUE_NOISE * np.abs(values[live])
            if self.is_dense:
                noise += VALUE_NOISE * np.abs(hessians).max(axis=(1, 2))
            gain = values[live] - new_values
            # Within the noise, values cannot judge a step: go on only while steps shrink.
            better = arrived & ((gain > noise) | ((gain >= -noise) & (length < 0.95 * last)))
            points[live[better]] = trial[better]
            values[live[better]] = new_values[better]
            gradients[better] = new_gradients[better]
            hessians[better] = new_hessians[better]
            last = np.where(better, length, last)
            # A refused step is first shortened: damping would also turn it out of a narrow valley.
            share = np.where(better, np.minimum(4 * share, 1), share / 3)
            harder = np.where(share < 0.1, np.maximum(8 * caution, 0.1), 2 * caution)
            caution = np.where(better, np.maximum(caution / 8, 1e-6), harder)
            stalled = arrived & ~better & (np.abs(gain) <= noise)
            settled = np.where(better, length, np.abs(moves).max(axis=1) / reach) < SETTLED
            keep = ~(stalled | settled) & (reach < FAR) & (caution < MOST_CAUTION)
            if not keep.any() or (budget and not budget.has_time_for(0)):
                break
            if not keep.all():
                live, gradients, hessians, caution, last, share = (
                    part[keep] for part in (live, gradients, hessians, caution, last, share)
                )
        return points, np.where(np.isnan(values), np.inf, values)

    def _step_work(self, count: int) -> float:
        """About the seconds of one step of `descend` from that many points."""
        size = self.dim + len(self.is_equality)
        return 7e-4 + count * (3e-7 * size * self.dim if self.is_dense else 4e-3 + 5e-6 * size)

    @np.errstate(all="ignore")
    def undamped_path(self, jet: Callable[[Array], Jet], start: Array, steps: int) -> Array:
        """The iterates of Newton's method from one point, with no test on the values.

        In a narrow curved valley each good step climbs the wall, and the next comes down again.
        """
        path = [start[None]]
        for _ in range(steps):
            _, gradients, hessians = jet(path[-1])
            moves, active = self._step(path[-1], gradients, hessians, np.zeros(1), np.ones(1))
            trial, arrived = self.project(path[-1] + moves, active, steps=8)
            if not arrived[0] or not SETTLED < np.abs(moves).max() < FAR:
                break
            path.append(trial)
        return np.vstack(path)

    def _step(
        self, points: Array, gradients: Array, hessians: Array, caution: Array, share: Array
    ) -> tuple[Array, Array]:
        tangents = self.tangents(points)
        active, multipliers, downhill = self.active_set(tangents, gradients)
        # The second term keeps the gradient's rounding from driving a point along a flat direction.
        damping = caution * np.abs(downhill).max(axis=1) + 1e-9 * np.abs(gradients).max(axis=1)
        moves = share[:, None] * tangents.newton(active, gradients, hessians, multipliers, damping)
        if not active.size:
            return moves, active
        # Projection takes in many new constraints at once, but not more than there are variables.
        # Then, or when it has just failed, stop at the first one.
        rates = -tangents.rates(moves)
        room = np.where(active | (rates <= 0), np.inf, tangents.distances.clip(0) / rates)
        nearest = room.min(axis=1)
        if not (nearest < 1).any():
            return moves, active
        crowded = (active | (room < 1)).sum(axis=1) > self.dim
        stopped = np.flatnonzero((crowded | (share < 1)) & (nearest < 1) & (nearest > ACTIVE))
        first = room[stopped].argmin(axis=1)
        moves[stopped] *= room[stopped, first, None]
        active[stopped, first] = True
        return moves, active
