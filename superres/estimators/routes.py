"""The two SDP routes. They solve one moment problem, and read its moment side or its dual side."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import inconsistent
from ..operators.duals import TOUCHING
from .continuation import STEADY, Continuation
from .fit import LeastSquares
from .objectives import PrimalDual, SpikeProblem
from .roots import amplitudes, touching_points
from .square_root import by_sliding, square_root

MAX_ROUNDS = 200
SMALL_BLOCK = 140  # "auto" falls back on relaxations whose first block is at most this large.
LOOSE = 1e-5  # A relaxation's residual below this share of y may be zero.


class RelaxationUnsolved(ValueError):
    """The SDP solver returned nothing to polish."""


class RelaxationFacts(NamedTuple):
    """What the relaxation itself said, before any polishing."""

    order: int | None
    ranks: object
    flat: bool
    value: float
    places: Array


def is_worth_trying(objective: SpikeProblem, found: PrimalDual) -> bool:
    """Whether the hierarchy is quick here, and could resolve a gap of this size."""
    return objective.op.block_size(objective.kind) <= SMALL_BLOCK and found.gap > LOOSE / 100


def solve(
    objective: SpikeProblem, tol: float, method: str, order: int | None, solver: str
) -> tuple[PrimalDual, RelaxationFacts]:
    """The polished solution, and what the relaxation reported. The core chooses the order."""
    from .relaxations import state

    op = objective.op
    if method == "dual" and op.dim != 1:
        raise ValueError('method="dual" finds roots in one dimension; use "hierarchy" or "sliding"')
    statement = state(objective, order)
    fixed_order = statement.measure.order
    solve_problem = partial(statement.problem.solve, solver=solver, tol=1e-8)
    # The gap is proved here, so the core's own proof matters only to climb, or to refute.
    solution = solve_problem(certify=False) if fixed_order else solve_problem(order=order)
    if fixed_order and solution.relaxed.status == "infeasible":
        solution = solve_problem()
    if solution.status == "infeasible":
        raise inconsistent("their moment relaxation is infeasible")
    relaxed = solution.relaxed
    if not np.isfinite(relaxed.value):
        raise RelaxationUnsolved(
            f'the relaxation was not solved (it is {relaxed.status}); try method="sliding"'
        )
    dual = statement.to_dual @ np.asarray(relaxed.dual(statement.rows))
    places, ranks, flat = statement.measure.support(solution)
    polisher = Continuation(objective, tol, 0)
    found = None
    if method == "dual":
        roots = touching_points(objective, dual)
        found = _polished(polisher, amplitudes(objective, roots, dual), dual)
    if found is not None and found.gap <= tol:
        places = roots
    else:
        starts = places
        if not len(starts):
            starts = op.dual_function(dual).peaks(objective.kind, 1 - TOUCHING, 0.0)[0]
        other = _polished(polisher, amplitudes(objective, starts, dual), dual)
        if found is not None:
            other = other.noted("the roots did not give the support, so the moments did")
        found = other.better(found)
    if found.gap > tol and order is None:
        slid = by_sliding(objective, tol, MAX_ROUNDS, found.atoms)
        found = slid.noted("the sliding engine completed the relaxation's atoms").better(found)
    order = fixed_order or solution.order
    return found, RelaxationFacts(order, ranks, flat, relaxed.value, places)


def _polished(polisher: Continuation, atoms: Atoms, dual: Array) -> PrimalDual:
    """Newton's method on these atoms, which adds none, and the proof of the result."""
    objective = polisher.objective
    if objective.name == "blasso":
        return polisher.finish(objective.lam, atoms)
    start = LeastSquares(objective.op, objective.y, 0.0, atoms)
    has_residual = start.variance**0.5 > LOOSE * objective.size(objective.y)
    if objective.name == "sqrt_blasso" and has_residual:
        return square_root(polisher, start)
    found = polisher.limit(atoms, dual, 10 * STEADY * polisher.top, insist=True)
    assert found is not None
    return found
