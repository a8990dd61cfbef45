"""The search for points at which a sum-of-squares program is already infeasible.

On finitely many points the program is linear. By Farkas' lemma it is infeasible there if a mixture
of the points cancels the unknowns and leaves -1. Nonnegative least squares either finds such
weights, or its residual gives unknowns that satisfy every point. The points at which those fail
most are then added. The weights of a refutation are computed again in rational arithmetic.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algebra.linear import solve_linear
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import rational
from ..budget import Budget
from ..certificates.refutation import Requirement, WeightedPoint, refutes
from ..common import Array
from ..relaxation.relaxation import RelaxedProblem
from .witnesses import Witnesses, WitnessSource

# The second number of rounds is for a program whose relaxation did not appear infeasible.
ROUNDS = 25
UNLIKELY_ROUNDS = 2
# Points are first looked for where a constraint holds by less than this share of its terms.
TIGHT = 0.1
# Weights are worth an exact solution if they miss Farkas' equations by less than this,
MISS = 1e-9
# or by less than this share of their sum, which is then only rounding.
ROUNDING = 1e-14
# One least-squares problem holds this many points for each equation.
WORKING_POINTS = 12
# It takes about this long, times its points and the square of its equations.
SOLVE_SECONDS = 1e-9
# With more unknowns, the search would take longer than the relaxations did.
MOST_UNKNOWNS = 400


class _Sample(NamedTuple):
    """Point `place` of some witnesses, as a point of one source."""

    source: WitnessSource
    witnesses: Witnesses
    place: int


@np.errstate(all="ignore")
def refute(
    requirements: Sequence[Requirement], relaxation: RelaxedProblem, budget: Budget, is_likely: bool
) -> list[WeightedPoint] | None:
    """Points that the checker has accepted, if any are found.

    The requirements are the first measures of the relaxation.
    """
    if len(requirements[0].parts) - 1 > MOST_UNKNOWNS:
        return None
    sources = [WitnessSource(relaxation, k, one, False) for k, one in enumerate(requirements)]
    for k, requirement in enumerate(requirements):
        if leading := requirement.at_infinity():
            sources.append(WitnessSource(relaxation, k, leading, True))
    alike = defaultdict(list)
    for source in sources:
        alike[source.kind].append(source)
    proposed = [witnesses for source in sources for witnesses in source.first_points()]
    samples: list[_Sample] = []
    rows: list[Array] = []
    for _ in range(ROUNDS if is_likely else UNLIKELY_ROUNDS):
        count = len(samples)
        # A multiplier cancels only if it is read at one point in all the constraints that hold it.
        for witnesses in proposed:
            budget.check()
            for source in alike[witnesses.origin.kind]:
                places, values = source.read(witnesses)
                samples += [_Sample(source, witnesses, place) for place in places.tolist()]
                rows.append(values)
        if len(samples) == count:
            return None
        values = np.vstack(rows)
        try:
            weights, multipliers = _farkas(values, budget)
        except RuntimeError:
            # This is how SciPy says that its least squares went round in circles.
            return None
        if multipliers is None:
            shares = weights * np.abs(values).max(axis=1)
            support = np.argsort(-shares)[: np.count_nonzero(shares)].tolist()
            points = _exact_weights([samples[k] for k in support], weights[support].tolist())
            return points if refutes(points, requirements) else None
        for room in (TIGHT, np.inf):
            proposed = [source.worst_points(multipliers, room, budget) for source in sources]
            if any(len(witnesses.points) for witnesses in proposed):
                break
    return None


def _farkas(values: Array, budget: Budget) -> tuple[Array, Array | None]:
    """Weights of the rows of `values`, whose sum is then nearest to (-1, 0, ..., 0).

    Unless it gets there, also a multiple of (1, unknowns) that makes each row nonnegative.
    """
    # Rows and columns are balanced in turn, since points and unknowns come in any units.
    magnitudes = np.abs(values, order="F")
    units = np.ones(values.shape[1])
    for _ in range(3):
        sizes = (magnitudes / units).max(axis=1)
        units = (magnitudes / sizes[:, None]).max(axis=0)
        units[units == 0] = 1
    target = -np.eye(len(units))[0]
    weights, residual = _nearest_in_cone(values / units / sizes[:, None], target, budget)
    return weights / sizes, None if residual is None else residual / units


def _nearest_in_cone(rows: Array, target: Array, budget: Budget) -> tuple[Array, Array | None]:
    """Nonnegative least squares, and the residual unless it is zero.

    Few rows get a weight, so each pass has only those and the most violated of the others.
    """
    from scipy.optimize import nnls

    weights = np.zeros(len(rows))
    slacks = -rows @ target
    least = np.inf
    while True:
        chosen = np.argsort(np.where(weights > 0, -np.inf, slacks))[: WORKING_POINTS * len(target)]
        budget.reserve(SOLVE_SECONDS * len(chosen) * len(target) ** 2)
        weights[chosen] = nnls(rows[chosen].T, target, maxiter=10 * len(chosen))[0]
        residual = weights[chosen] @ rows[chosen] - target
        miss = float(np.linalg.norm(residual))
        if miss < ROUNDING * weights.sum():
            return weights, None
        slacks = rows @ residual
        if not miss < least or np.delete(slacks, chosen).min(initial=0) >= 0:
            return weights, residual if miss > MISS else None
        least = miss


def _exact_weights(samples: list[_Sample], weights: list[float]) -> list[WeightedPoint]:
    """Rational weights near the given ones, at which the unknowns cancel.

    The first weights are solved for, so they should be those that can best take a correction.
    """
    points = [one.witnesses.exactly(one.place) for one in samples]
    exact = [rational(weight * one.source.mass) for one, weight in zip(samples, weights)]
    columns = [
        [part(point) for part in one.source.requirement.parts[1:]]
        for one, point in zip(samples, points)
    ]
    words = [((k, 1),) for k in range(len(samples))]
    equations = [Polynomial(dict(zip(words, row))) for row in zip(*columns)]
    for k, image in (solve_linear(equations) or {}).items():
        exact[k] = image(exact)
    return [
        WeightedPoint(one.source.index, point, weight, one.source.is_direction)
        for one, point, weight in zip(samples, points, exact)
        if weight
    ]
