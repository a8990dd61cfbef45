"""Proven boxes that sets nearly fill, from the constraints alone."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ..algebra.families import MONOMIALS, Expansion
from ..algebra.nodes import scattered
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE
from ..certificates.proof import Inference
from ..common import Array
from ..problem.options import Options
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.hull import FILLED, hull
from ..sets.scaled import ScaledSet
from .loop import Work
from .minimum import MinimumSearch
from .node import INFINITY, Node
from .state import Role
from .unboxed import find_box
from .verdict import verdict

# In at most this many variables, subdivision is tried before any relaxation.
SUBDIVIDED_DIM = 4
# Tightening takes two relaxations for each variable, so it is done in at most this many.
TIGHTEN_DIM = 10
# A point this far out, in natural units, shows that a relaxation would find no box.
FAR_OUT = 1e3
# Sampling a thin set is given up after this many rounds.
SAMPLE_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`box` is None if the set is proved empty. `points` are some of its members, in user units.

    `steps` prove the box.
    """

    box: Box | None
    points: Array
    steps: Sequence[Inference] = ()
    is_unbounded: bool = False


_ENCLOSURES: WeakKeyDictionary[BasicSet, tuple[Enclosure, float]] = WeakKeyDictionary()


def box_for_measure(basic_set: BasicSet, options: Options) -> Generator[Work, None, Box | None]:
    """A bounded box for the set, if it has one. For an empty set, that of its constraints."""
    coupled = {j for p in basic_set.g + basic_set.h if len(p.variables) > 1 for j in p.variables}
    is_hopeful = all(closed or j in coupled for j, closed in enumerate(basic_set.box.closed))
    box = basic_set.box
    # An exact certificate would need the lemmas behind a box that propagation does not give.
    if coupled and is_hopeful and not options.exact:
        if box.bounded and basic_set.dim <= SUBDIVIDED_DIM and not basic_set.h:
            found = hull(basic_set, box)
            if found.is_filled:
                return found.box
        box = (yield from enclose(basic_set, options)).box or box
    return box if box.bounded else None


def enclose(basic_set: BasicSet, options: Options) -> Generator[Work, None, Enclosure]:
    budget = options.budget
    if basic_set in _ENCLOSURES:
        # Its work counts again, so that a second call on a domain stops where the first did.
        found, work = _ENCLOSURES[basic_set]
        budget.charge(work)
        return found
    started = budget.work
    found = yield from _enclose(basic_set, options)
    if not budget.exhausted:
        _ENCLOSURES[basic_set] = found, budget.work - started
    return found


def _enclose(basic_set: BasicSet, options: Options) -> Generator[Work, None, Enclosure]:
    nowhere = np.zeros((0, basic_set.dim))
    own = Options(all_points=False, split=False, solver=options.solver.native)
    search = MinimumSearch(Polynomial({}), [basic_set], own, role=Role.REDUCED)
    node = Node.of(basic_set, 0, options.budget)
    if node.lower_bound < INFINITY and not node.box.bounded:
        scaled = basic_set.scaled(basic_set.own_scaling, MONOMIALS)
        starts = 30 * FAR_OUT * scattered(basic_set.dim, 48 if scaled.is_dense else 2)
        points, arrived = scaled.project(starts, steps=20)
        if np.abs(points[arrived]).max(initial=0) > FAR_OUT:
            return Enclosure(node.box, nowhere, is_unbounded=True)
        yield from find_box(search, node)
    points = nowhere
    if node.lower_bound < INFINITY and node.box.bounded:
        scaling = node.box.invertible_scaling()
        scaled = basic_set.scaled(scaling)
        lower, upper = map(scaling.to_unit, node.box.floats())
        unit = sample(scaled, lower, upper, 40 + 10 * basic_set.dim, np.random.default_rng(0))
        points = scaling.from_unit(unit)
        if len(unit) and basic_set.dim <= TIGHTEN_DIM:
            loose = [
                j
                for j in range(basic_set.dim)
                if j not in node.box.fixed and _is_loose(scaled, unit, j)
            ]
            yield from find_box(search, node, loose)
    if node.lower_bound < INFINITY and not len(points):
        yield from search.steps()
        points = search.incumbents.points
        if verdict(search).status == "infeasible":
            return Enclosure(None, nowhere)
    return Enclosure(node.box if node.lower_bound < INFINITY else None, points, node.steps)


def _is_loose(scaled: ScaledSet, points: Array, variable: int) -> bool:
    """Samples miss narrow corners, so a descent to each side comes before any relaxation."""
    if np.ptp(points[:, variable]) >= 2 * FILLED:
        return False
    ends = []
    for sign in (1, -1):
        jet = scaled.objective(Expansion({((variable, 1),): sign * ONE}, MONOMIALS))
        ends.append(
            scaled.descend(jet, points[[(sign * points[:, variable]).argmin()]], 20)[0][0, variable]
        )
    return bool(ends[1] - ends[0] < 2 * FILLED)


def sample(
    scaled: ScaledSet, lower: Array, upper: Array, count: int, generator: np.random.Generator
) -> Array:
    """Up to `count` points of a set that lies in a box, inside it and on its boundary."""
    parts = []
    size = 0
    for attempt in range(SAMPLE_ROUNDS):
        # Reaching a little outside the box puts some points on its faces.
        draws = (
            lower
            + upper
            + 1.1 * (upper - lower) * generator.uniform(-1, 1, (4 * count + 20, len(lower)))
        ) / 2
        is_inside = (scaled.values(draws) >= 0).all(axis=1) & ~scaled.is_equality.any()
        # What lies inside is favoured, since projection puts nearly everything on the boundary.
        first, rest = np.split(np.flatnonzero(is_inside), [(count + 1) // 2])
        chosen = np.concatenate([first, np.flatnonzero(~is_inside), rest])[: count + 10]
        points, arrived = scaled.project(draws[chosen])
        # Near a cusp, floats take points for feasible that are not.
        arrived[arrived] = ~scaled.is_singular(points[arrived])
        parts.append(points[arrived])
        size += arrived.sum()
        if size >= count or (not size and attempt >= 2):
            break
    return np.vstack(parts)[:count]
