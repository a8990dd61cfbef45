"""The search for points at which a sum-of-squares program is already infeasible.

On finitely many points the program is linear. While it stays feasible there, the points at which
its solution fails most are added. Once it is infeasible, its multipliers are the weights of a
refutation, and are computed again in rational arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ..algebra.families import MONOMIALS
from ..algebra.linear import solve_linear
from ..algebra.nodes import scattered
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO, rational, simplest_within, to_float
from ..algebra.system import System
from ..budget import Budget
from ..certificates.refutation import Point, Requirement, WeightedPoint, refutes
from ..common import Array
from ..extraction.merging import distinct

# The second number of rounds is for a program whose relaxation did not appear infeasible.
ROUNDS = 25
UNLIKELY_ROUNDS = 2
# The first round has this many points for each requirement, and as many more for each unknown as
# the second number. Later rounds descend from as many of the worst as the third.
FIRST_POINTS = 60
POINTS_PER_UNKNOWN = 3
DESCENTS = 10
# A set that is not bounded is sampled at these multiples of its natural units.
REACHES = (1.0, 3.0, 0.3, 10.0, 1.0, 0.03)
FARTHEST = 100
# Coordinates become the simplest fractions within this share of their unit.
RESOLUTION = fmpq(1, 10**6)
# A linear program whose value is not this far below zero shows nothing.
CLEAR = 1e-9
# A value below this share of the sizes of its terms is the rounding of a zero.
ROUNDING = 1e-14
# Larger linear programs take longer than the relaxations did.
MOST_UNKNOWNS = 400


@dataclass(frozen=True, eq=False)
class _Sample:
    """The values of a requirement's parts at a point."""

    source: _Source
    point: Point
    values: Array


class _Source:
    """The points of one requirement. Descents take place in its natural coordinates."""

    def __init__(self, index: int, requirement: Requirement, is_direction: bool) -> None:
        self.index = index
        self.requirement = requirement
        self.is_direction = is_direction
        self.set = requirement.set
        self.scaling = self.set.scaling([p for p in requirement.parts if len(p.terms) > 1])
        self._scaled = self.set.scaled(self.scaling, MONOMIALS)
        self._parts = [self.scaling.expand(p) for p in requirement.parts]
        self._system = System(self._parts, self.set.dim)
        self._seen: set[str] = set()
        self._points = np.zeros((0, self.set.dim))

    def first_points(self, count: int) -> list[Point]:
        if not self.set.dim:
            return [()]
        spread = scattered(self.set.dim, count)
        # Reaching a little outside a box puts some points on its faces.
        spread = spread * (1.2 if self.set.box.bounded else np.resize(REACHES, (count, 1)))
        axes = np.eye(self.set.dim)
        starts = np.vstack([0 * axes[:1], axes, -axes, spread])
        points, arrived = self._scaled.project(starts)
        return [(ZERO,) * self.set.dim, *self._rounded(points[arrived])]

    def worst_points(self, unknowns: Array, budget: Budget) -> list[Point]:
        """Local minimisers of the polynomial, for given values of the unknowns."""
        weights = np.append(1.0, unknowns)
        first, *rest = (p.scaled(rational(c)) for p, c in zip(self._parts, weights.tolist()))
        slack = sum(rest, first)
        if not slack.degree or not len(self._points):
            return []
        values = self._system.values(self._points)
        relative = values @ weights / (np.abs(values) @ np.abs(weights) + 1e-300)
        starts = self._points[np.argsort(relative)[:DESCENTS]]
        points = self._scaled.descend(
            self._scaled.objective(slack / slack.height), starts, 8, budget
        )[0]
        points = points[np.isfinite(points).all(axis=1)]
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True) / FARTHEST, 1)
        return self._rounded(points[distinct(points, 1e-4)])

    def _rounded(self, points: Array) -> list[Point]:
        """Rounding takes half the points of a curved boundary outside, so those move inwards."""
        if self.is_direction:
            # A descent on a form runs to the origin or far out, and only the direction matters.
            points = points / (np.abs(points).max(axis=1, keepdims=True) + 1e-300)
        radii = [RESOLUTION * scale for scale in self.scaling.scale]
        found = []
        for point in points:
            for shrunk in (point, point * (1 - 1e-5), point * (1 + 1e-5)):
                exact = self.scaling.exactly_from_unit(shrunk)
                short = tuple(map(simplest_within, exact, radii))
                if self.requirement.applies_at(short):
                    found.append(short)
                    break
        return found

    def samples(self, points: Sequence[Point]) -> list[_Sample]:
        """For those of the points that are new, and in the set."""
        # FLINT's fractions are slow to hash, and their text is not.
        named = {str(p): p for p in points}
        new = [p for name, p in named.items() if name not in self._seen]
        self._seen.update(named)
        new = list(filter(self.requirement.applies_at, new))
        if not new:
            return []
        floats = self.scaling.to_unit(np.array(new, dtype=object))
        self._points = np.vstack([self._points, floats])
        if self.set.dim:
            values = self._system.values(floats)
            values[np.abs(values) < ROUNDING * self._system.majorant.values(np.abs(floats))] = 0
        else:
            values = np.array([[to_float(p.offset) for p in self._parts]])
        rows = zip(new, values)
        return [_Sample(self, p, row) for p, row in rows if row.any() and np.isfinite(row).all()]


@np.errstate(all="ignore")
def refute(
    requirements: Sequence[Requirement], budget: Budget, is_likely: bool
) -> list[WeightedPoint] | None:
    """Points that the checker has accepted, if any are found."""
    unknowns = len(requirements[0].parts) - 1
    if unknowns > MOST_UNKNOWNS:
        return None
    sources = [_Source(k, one, False) for k, one in enumerate(requirements)]
    for k, requirement in enumerate(requirements):
        if leading := requirement.at_infinity():
            sources.append(_Source(k, leading, True))
    count = FIRST_POINTS + POINTS_PER_UNKNOWN * unknowns
    proposed = [source.first_points(count) for source in sources]
    samples: list[_Sample] = []
    for _ in range(ROUNDS if is_likely else UNLIKELY_ROUNDS):
        added = _shared_samples(sources, proposed)
        samples += added
        if not added or (solved := _weights(samples)) is None:
            return None
        value, weights, guess = solved
        if value < -CLEAR:
            points = _exact_weights(samples, weights)
            return points if refutes(points, requirements) else None
        budget.check()
        proposed = [source.worst_points(guess, budget) for source in sources]
    return None


def _shared_samples(sources: list[_Source], proposed: list[list[Point]]) -> list[_Sample]:
    """A multiplier cancels only if it is read at one point in all the constraints that hold it."""
    pools: dict[tuple[object, ...], list[Point]] = {}
    for source, points in zip(sources, proposed):
        pools.setdefault((source.set.variables, source.is_direction), []).extend(points)
    return [s for one in sources for s in one.samples(pools[one.set.variables, one.is_direction])]


def _weights(samples: list[_Sample]) -> tuple[float, Array, Array] | None:
    """The least constant that a mean of samples leaves once the unknowns cancel, that mean's
    weights, and the unknowns that satisfy the samples best."""
    from scipy.optimize import linprog

    values = np.array([sample.values for sample in samples])
    # Rows and columns are balanced in turn, since points and unknowns come in any units.
    units = np.ones(values.shape[1])
    for _ in range(3):
        sizes = np.abs(values / units).max(axis=1)
        units = np.abs(values / sizes[:, None]).max(axis=0)
        units[units == 0] = 1
    balanced = values / units / sizes[:, None]
    found = linprog(
        balanced[:, 0],
        A_ub=np.ones((1, len(samples))),
        b_ub=[1.0],
        A_eq=balanced[:, 1:].T,
        b_eq=np.zeros(len(units) - 1),
        method="highs-ds",
        options={"presolve": False},
    )
    if not found.success:
        return None
    return found.fun, found.x / sizes, -found.eqlin.marginals * units[0] / units[1:]


def _exact_weights(samples: list[_Sample], weights: Array) -> list[WeightedPoint]:
    """Rational weights on the same samples, near the given ones, at which the unknowns cancel."""
    shares = weights * [np.abs(sample.values).max() for sample in samples]
    support = np.argsort(-shares)[: np.count_nonzero(shares > 0)].tolist()
    chosen = [samples[k] for k in support]
    columns = [[p(one.point) for p in one.source.requirement.parts[1:]] for one in chosen]
    exact = [rational(weights[k]) for k in support]
    words = [((k, 1),) for k in range(len(chosen))]
    equations = [Polynomial(dict(zip(words, row))) for row in zip(*columns)]
    # The heaviest weights are solved for, since they can best take a correction.
    for k, image in (solve_linear(equations) or {}).items():
        exact[k] = image(exact)
    return [
        WeightedPoint(one.source.index, one.point, weight, one.source.is_direction)
        for one, weight in zip(chosen, exact)
        if weight
    ]
