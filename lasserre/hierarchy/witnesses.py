"""Rational points at which a constraint of a sum-of-squares program may be hard to satisfy.

The constraint's parts are read from the rows of its relaxation. Those are in the natural
coordinates of its measure, and recombined where floats could not tell them apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from ..algebra.families import Expansion
from ..algebra.nodes import scattered
from ..algebra.polynomial import degree_of
from ..algebra.rationals import ZERO, Point, rationals, simplest_within
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..budget import Budget
from ..certificates.refutation import Requirement
from ..common import Array
from ..extraction.merging import distinct
from ..relaxation.relaxation import RelaxedProblem
from ..sets.rational_surface import RationalSurface
from ..sets.scaled import ACTIVE

# The search starts from this many points, and as many more for each unknown as the second number.
FIRST_POINTS = 200
POINTS_PER_UNKNOWN = 5
# Their coordinates are multiples of this share of their reach, and so are short fractions.
GRID = 2.0**-10
# One in this many is also projected onto the set.
PROJECTED = 4
# A set that is not bounded is sampled at these multiples of its natural units.
REACHES = (1.0, 4.0, 0.25, 2.0, 1.0, 16.0, 0.5, 2.0, 1 / 32)
# At a very far point the lower terms are lost, so a round goes only this many times farther out.
FARTHER = 4
# Later rounds descend from this many of the worst points, and one more for each unknown.
DESCENTS = 10
DESCENT_STEPS = 4
# Starts lie in different cells. Those are this wide near the centre, and grow beyond this radius.
CELL_WIDTH = 1 / 32
CELL_RADIUS = 1 / 4
# The coordinates of such points become the simplest fractions within this share of their unit.
RESOLUTION = fmpq(1, 10**6)
# A value below this share of the sizes of its terms is the rounding of a zero.
ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Points in the coordinates of the source that proposed them.

    They are the floats `points` themselves, unless those only stand for `fractions`.
    """

    origin: WitnessSource
    points: Array
    fractions: Sequence[Point] = ()

    def exactly(self, place: int) -> Point:
        if self.fractions:
            return self.fractions[place]
        return tuple(self.origin.scaling.exactly_from_unit(self.points[place]))

    def seen_in(self, scaling: Scaling) -> Array:
        own = self.origin.scaling
        centre = np.array(own.centre, dtype=object)
        units = scaling.floats[1]
        ratios = own.floats[1] / np.where(units > 0, units, np.inf)
        return scaling.to_unit(centre) + ratios * self.points


class WitnessSource:
    """The points of requirement number `index`, or with `is_direction` of its form at infinity.

    Sources of the same `kind` can read each other's points.
    """

    def __init__(
        self, relaxation: RelaxedProblem, index: int, requirement: Requirement, is_direction: bool
    ) -> None:
        self.index = index
        self.requirement = requirement
        self.is_direction = is_direction
        self.kind = requirement.set.variables or index, is_direction
        self.mass = relaxation.units.masses[index]
        self._module = relaxation.spaces[index].module
        self._set = self._module.scaled_set
        self.scaling = self._module.scaling
        self._dim = requirement.set.dim
        span = relaxation.span(index)
        parts = np.vstack([relaxation.data.cost[span], relaxation.data.rows[:, span].toarray()])
        words = list(relaxation.spaces[index].index)
        is_used = np.count_nonzero(parts, axis=0) > 0
        if is_direction:
            self.scaling = replace(self.scaling, centre=(ZERO,) * self._dim)
            degree = max(part.degree for part in requirement.parts)
            is_used &= [degree_of(word) == degree for word in words]
        self._words = [words[k] for k in np.flatnonzero(is_used).tolist()]
        self._parts = parts[:, is_used]
        self._system = System.of_words(self._words, self._module.family, self._dim)
        self._points = np.zeros((0, self._dim))
        self._terms = np.zeros((0, len(self._words)))
        self._seen: set[str] = set()
        self._surface = RationalSurface(requirement.set.h)

    def first_points(self) -> list[Witnesses]:
        if not self._dim:
            return [Witnesses(self, np.zeros((1, 0)), [()])]
        count = FIRST_POINTS + POINTS_PER_UNKNOWN * len(self._parts)
        # Reaching a little outside a box puts some points on its faces.
        reaches = 1.25 if self._module.box else np.resize(REACHES, (count, 1))
        spread = np.round(scattered(self._dim, count) / GRID) * GRID * reaches
        outside = spread[~self._holds_clearly(spread)][::PROJECTED]
        axes = np.eye(self._dim)
        projected, arrived = self._set.project(np.vstack([0 * axes[:1], axes, -axes, outside]))
        return [self._rounded(projected[arrived], [(ZERO,) * self._dim]), Witnesses(self, spread)]

    def worst_points(self, multipliers: Array, room: float, budget: Budget) -> Witnesses:
        """Local minimisers of the sum of the parts times these multipliers.

        No descent starts where the sum exceeds the share `room` of the sizes of its terms.
        """
        coefficients = multipliers @ self._parts
        starts = self._starts(coefficients, room)
        if not (starts.size and coefficients.any()):
            return Witnesses(self, starts[:0])
        coefficients = rationals(coefficients / np.abs(coefficients).max())
        slack = Expansion(dict(zip(self._words, coefficients)), self._module.family)
        points = self._set.descend(self._set.objective(slack), starts, DESCENT_STEPS, budget)[0]
        points = points[np.isfinite(points).all(axis=1)]
        farthest = FARTHER * max(np.abs(self._points).max(), 1)
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True) / farthest, 1)
        return self._rounded(points[distinct(points, 1e-4)], [])

    def _starts(self, coefficients: Array, room: float) -> Array:
        """The worst points so far, but only one from each cluster that descents have left."""
        shares = self._terms @ coefficients / (np.abs(self._terms) @ np.abs(coefficients))
        worst = self._points[np.argsort(shares)[: np.count_nonzero(shares < room)]]
        cells = np.round(np.arcsinh(worst / CELL_RADIUS) * CELL_RADIUS / CELL_WIDTH).astype(int)
        firsts: dict[bytes, int] = {}
        for place, cell in enumerate(cells):
            firsts.setdefault(cell.tobytes(), place)
        return worst[list(firsts.values())[: DESCENTS + len(self._parts)]]

    def _rounded(self, points: Array, others: list[Point]) -> Witnesses:
        """Rounding takes half the points of a curved boundary outside, so those move inwards."""
        if self.is_direction:
            # A descent on a form runs to the origin or far out, and only the direction matters.
            points = points / (np.abs(points).max(axis=1, keepdims=True) + 1e-300)
        radii = [RESOLUTION * scale for scale in self.scaling.scale]
        found = list(others)
        for point in points:
            for shrunk in (point, point * (1 - 1e-5), point * (1 + 1e-5)):
                exact = self.scaling.exactly_from_unit(shrunk)
                short = self._surface.near(tuple(map(simplest_within, exact, radii)))
                if self.requirement.applies_at(short):
                    found.append(short)
                    break
        new = [point for point in found if str(point) not in self._seen]
        exact = np.array(new, dtype=object).reshape(-1, self._dim)
        return Witnesses(self, self.scaling.to_unit(exact), new)

    def _holds_clearly(self, points: Array) -> Array:
        if self.requirement.set.h or not all(self.scaling.scale):
            return np.zeros(len(points), dtype=bool)
        return self._set.values(points).min(axis=1, initial=np.inf) > ACTIVE

    def _is_new(self, item: object) -> bool:
        # FLINT's fractions are slow to hash, and their text is not.
        is_new = (name := str(item)) not in self._seen
        self._seen.add(name)
        return is_new

    def _admitted(self, witnesses: Witnesses) -> tuple[Array, Array]:
        """The places of those that are new and lie in this set, and their coordinates here."""
        if witnesses.fractions:
            holds = self.requirement.applies_at
            places = np.flatnonzero([self._is_new(p) and holds(p) for p in witnesses.fractions])
            return places, witnesses.seen_in(self.scaling)[places]
        # Points on the grid depend only on their source's coordinates.
        if not (len(witnesses.points) and self._is_new(witnesses.origin.scaling)):
            return np.zeros(0, dtype=int), witnesses.points[:0]
        points = witnesses.seen_in(self.scaling)
        places = np.flatnonzero(self._holds_clearly(points))
        return places, points[places]

    def read(self, witnesses: Witnesses) -> tuple[Array, Array]:
        """The places of those that lie in this set, and the values of the parts there."""
        places, points = self._admitted(witnesses)
        if not len(places):
            return places, np.zeros((0, len(self._parts)))
        words = np.ones((len(places), len(self._words)))
        if self._dim:
            words = self._system.values(points)
        values = words @ self._parts.T
        values[np.abs(values) < ROUNDING * (np.abs(words) @ np.abs(self._parts.T))] = 0
        is_useful = values.any(axis=1) & np.isfinite(values).all(axis=1)
        self._points = np.vstack([self._points, points[is_useful]])
        self._terms = np.vstack([self._terms, words[is_useful]])
        return places[is_useful], values[is_useful]
