"""The local geometry of one basic set in scaled coordinates: distance, projection, descent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..common import Array
from ..polynomials.exact import Polynomial
from ..polynomials.jets import Jet, System
from .tangents import SparseJet, SparseTangents, Tangents

FEASIBLE = 1e-9  # The scaled distance within which a point counts as in the set.
RESTORED = 1e-13  # Projection stops here: a few hundred roundings of a unit coordinate.
ROUNDING = 1e-14  # The relative noise of a normalised polynomial's float value.
SINGULAR = 1e-4  # Below this slope, that noise moves a boundary by more than FEASIBLE / 10.
SETTLED = 1e-10  # A Newton step this short leaves an error of about its square.
FAR = 1e4  # Descent gives up on a point that has run this far, in scaled units.
MISSES = 6  # Projection gives up after this many steps that come no closer.
DENSE_DIM = 60  # With more variables, Newton's systems are sparse.


class Shape:
    """The set g >= 0, h = 0, for polynomials of unit size in scaled coordinates.

    Points are `(k, d)` arrays in those coordinates. `Region.pieces` holds shapes.
    """

    def __init__(
        self,
        inequalities: Sequence[Polynomial],
        equalities: Sequence[Polynomial],
        dim: int,
        exact: bool = False,
    ) -> None:
        self.inequalities, self.equalities, self.dim = list(inequalities), list(equalities), dim
        self.is_equality = np.arange(len(inequalities) + len(equalities)) >= len(inequalities)
        self.exact, self.is_dense = exact, dim <= DENSE_DIM

    @cached_property
    def _system(self) -> System:
        return System([*self.inequalities, *self.equalities], self.dim, self.exact)

    @cached_property
    def _is_curved(self) -> Array:
        degrees = np.array([p.degree for p in self.inequalities + self.equalities])
        return (degrees > 1) & ~self.is_equality

    @cached_property
    def exactly(self) -> Shape:
        """The same set, evaluated in rational arithmetic. Slow, but right at a cusp."""
        return Shape(self.inequalities, self.equalities, self.dim, exact=True)

    def values(self, points: Array) -> Array:
        """The constraints' values, (k, m)."""
        return self._system.values(points)

    def jet(self, points: Array) -> Jet:
        """The constraints' values (k, m), gradients (k, m, d) and Hessians (k, m, d, d)."""
        return self._system.jet(points)

    def tangents(self, points: Array) -> Tangents:
        return (Tangents if self.is_dense else SparseTangents)(self._system, points)

    def objective(self, polynomial: Polynomial) -> Callable[[Array], Jet]:
        """A polynomial in the form that `descend` takes."""
        system = System([polynomial], self.dim, self.exact)

        def jet(points: Array) -> Jet:
            if self.is_dense:
                values, gradients, hessians = system.jet(points)
                return values[:, 0], gradients[:, 0], hessians[:, 0]
            jets = [SparseJet(system, entries) for entries in system.entries(points)]
            hessians = np.empty(len(jets), dtype=object)
            for k, one in enumerate(jets):
                hessians[k] = one.hessian(np.ones(1))
            gradients = np.reshape([one.gradients.toarray() for one in jets], points.shape)
            return np.array([one.values[0] for one in jets]), gradients, hessians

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
        held = np.broadcast_to(self.is_equality, (len(points), len(self.is_equality)))
        held = held if pinned is None else held | pinned
        live = np.flatnonzero(arrived)
        values = self.values(points[live])
        live = live[((values < 0) | (held[live] & (values != 0))).any(axis=1)]
        arrived[live] = False
        least, misses = np.full(len(points), np.inf), np.zeros(len(points), dtype=int)
        for step in range(steps):
            if not len(live):
                break
            tangents = self.tangents(points[live])
            active = held[live] | (tangents.distances < RESTORED)
            errors = np.abs(tangents.distances)
            if not self.exact:
                errors[np.abs(tangents.values) < ROUNDING / 10] = 0
            errors = np.where(active, errors, 0).max(axis=1)
            if errors.max() < ROUNDING and not self.exact:
                arrived[live] = True
                break
            moves = tangents.restoration(active)
            length = np.abs(moves).max(axis=1)
            if self.exact:
                # Near tangent constraints, each is much closer than their intersection. The first
                # step only removes the rounding that would hide their inconsistency.
                errors = np.maximum(errors, length / 100)
                unsettled = tangents.is_inconsistent(held[live], active, moves) | (step == 0)
                errors[unsettled] = np.maximum(errors[unsettled], RESTORED)
            arrived[live[errors < RESTORED]] = True
            reach = 1 + np.abs(points[live]).max(axis=1)
            sound = np.isfinite(errors + length)
            go = sound & ((errors >= RESTORED) | (length < RESTORED))
            points[live[go]] += (moves / np.maximum(length / reach, 1)[:, None])[go]
            misses[live] += errors > 0.98 * least[live]
            least[live] = np.minimum(least[live], errors)
            # Inconsistent constraints leave a step much shorter than their distances.
            moving = (length > 1e-4 * np.minimum(errors, 1)) | (self.exact and step == 0)
            hopeful = moving & (misses[live] <= MISSES)
            live = live[sound & (errors >= RESTORED) & hopeful]
        return points, arrived

    @np.errstate(all="ignore")
    def is_singular(self, points: Array) -> Array:
        """Where rounding hides the boundary: a vanishing gradient, or tangent constraints."""
        if not len(self.is_equality) or not len(points):
            return np.zeros(len(points), dtype=bool)
        tangents = self.tangents(points)
        near = np.abs(tangents.values) < 1e3 * ROUNDING
        singular = (near & (tangents.slopes < SINGULAR)).any(axis=1)
        several = np.flatnonzero(near.sum(axis=1) > 1)
        if len(several) and self.is_dense:
            spectrum = np.linalg.svd(
                (tangents.normals * near[:, :, None])[several], compute_uv=False
            )
            # Rounding also makes repeated equalities and linear constraints dependent, harmlessly.
            curved = (near[several] & self._is_curved).any(axis=1, keepdims=True)
            counted = np.arange(spectrum.shape[1]) < near[several].sum(axis=1)[:, None]
            small = counted & (spectrum < SINGULAR) & ((spectrum > 1e-12) | curved)
            singular[several] |= small.any(axis=1)
        return singular

    def nearest(self, points: Array) -> tuple[Array, Array]:
        """`project`, finished in exact arithmetic where floats cannot see the boundary."""
        points, arrived = self.project(points)
        doubtful = np.flatnonzero(arrived)[self.is_singular(points[arrived])]
        if len(doubtful):
            points[doubtful], arrived[doubtful] = self.exactly.project(points[doubtful], steps=300)
        return points, arrived

    @np.errstate(all="ignore")
    def descend(
        self, jet: Callable[[Array], Jet], starts: Array, steps: int = 100
    ) -> tuple[Array, Array]:
        """Local minima of a function on the set, by a damped active-set Newton method.

        `jet(points)` gives values (k,), gradients (k, d) and Hessians (k, d, d). Returns the
        points and their values, which are infinite where no feasible point was reached.
        """
        points, arrived = self.project(starts)
        values, live = np.full(len(points), np.inf), np.flatnonzero(arrived)
        if not len(live):
            return points, values
        values[live], gradients, hessians = (np.array(part) for part in jet(points[live]))
        caution, last = np.ones(len(live)), np.full(len(live), np.inf)
        share = np.ones(len(live))  # Of Newton's step.
        for _ in range(steps):
            here = points[live]
            reach = 1 + np.abs(here).max(axis=1)
            moves, active = self._step(here, gradients, hessians, caution / reach, share)
            trial, arrived = self.project(here + moves, active, steps=8)
            trial[~arrived] = here[~arrived]
            new_values, new_gradients, new_hessians = jet(trial)
            length = np.abs(trial - here).max(axis=1) / reach
            noise = ROUNDING * np.abs(values[live])
            if not self.exact and self.is_dense:
                noise += ROUNDING * np.abs(hessians).max(axis=(1, 2))
            gain = values[live] - new_values
            # Within the noise, values cannot judge a step: go on only while steps shrink.
            better = arrived & ((gain > noise) | ((gain >= -noise) & (length < 0.95 * last)))
            points[live[better]], values[live[better]] = trial[better], new_values[better]
            gradients[better], hessians[better] = new_gradients[better], new_hessians[better]
            last = np.where(better, length, last)
            # A refused step is first shortened: damping would also turn it out of a narrow valley.
            share = np.where(better, np.minimum(4 * share, 1), share / 3)
            harder = np.where(share < 0.1, np.maximum(8 * caution, 0.1), 2 * caution)
            caution = np.where(better, np.maximum(caution / 8, 1e-6), harder)
            stalled = arrived & ~better & (np.abs(gain) <= noise)
            settled = np.where(better, length, np.abs(moves).max(axis=1) / reach) < SETTLED
            keep = ~(stalled | settled) & (reach < FAR) & (caution < 1e12)
            live, gradients, hessians = live[keep], gradients[keep], hessians[keep]
            caution, last, share = caution[keep], last[keep], share[keep]
            if not len(live):
                break
        return points, values

    def _step(
        self, points: Array, gradients: Array, hessians: Array, caution: Array, share: Array
    ) -> tuple[Array, Array]:
        tangents = self.tangents(points)
        active = self.is_equality | (tangents.distances < FEASIBLE)
        while True:
            downhill, multipliers = tangents.multipliers(active, gradients)
            pulling = np.where(active & ~self.is_equality, multipliers, 0.0)
            released = pulling < 0.1 * pulling.min(axis=1, initial=0.0)[:, None]
            if not released.any():
                break
            active = active & ~released
        # The second term keeps the gradient's rounding from driving a point along a flat direction.
        damping = caution * np.abs(downhill).max(axis=1) + 1e-9 * np.abs(gradients).max(axis=1)
        moves = share[:, None] * tangents.newton(active, gradients, hessians, multipliers, damping)
        if not self.is_dense or not active.size:
            return moves, active
        # Projection takes in many new constraints at once, but not more than there are variables.
        # Then, or when it has just failed, stop at the first one.
        rates = -np.einsum("kmd,kd->km", tangents.normals, moves)
        room = np.where(active | (rates <= 0), np.inf, tangents.distances.clip(0) / rates)
        crowded = (active | (room < 1)).sum(axis=1) > self.dim
        stopped = np.flatnonzero(
            (crowded | (share < 1)) & (room.min(axis=1) < 1) & (room.min(axis=1) > FEASIBLE)
        )
        first = room[stopped].argmin(axis=1)
        moves[stopped] *= room[stopped, first, None]
        active[stopped, first] = True
        return moves, active
