"""The three routes: sliding, and reading the moment side or the dual side of a relaxation."""

from __future__ import annotations

from itertools import tee
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import inconsistent
from ..operators.duals import TOUCHING
from .continuation import STEADY, Continuation
from .fit import LeastSquares
from .objectives import PrimalDual, SpikeProblem
from .roots import amplitudes, touching_points
from .square_root import square_root

if TYPE_CHECKING:
    from lasserre import Solution

    from .relaxations import MomentStatement

MAX_ROUNDS = 200
CORE_TOL = 1e-8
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


def by_sliding(
    objective: SpikeProblem, tol: float, max_iter: int, start: Atoms | None
) -> PrimalDual:
    """Any of the three estimators. Only the BLasso makes use of `start`."""
    near = start.points if start and objective.name == "blasso" else None
    path = Continuation(objective, tol, max_iter, near)
    return square_root(path) if objective.name == "sqrt_blasso" else path.solve(start)


def is_worth_trying(objective: SpikeProblem, found: PrimalDual) -> bool:
    """Whether the hierarchy is quick here, and could resolve a gap of this size."""
    return objective.op.block_size(objective.kind) <= SMALL_BLOCK and found.gap > LOOSE / 100


def solve(
    objective: SpikeProblem, tol: float, method: str, order: int | None, solver: str
) -> tuple[PrimalDual, RelaxationFacts]:
    """The polished solution, and what its relaxation reported. The core raises the order."""
    import lasserre as ls

    from .relaxations import statements

    if method == "dual" and objective.op.dim != 1:
        raise ValueError('method="dual" finds roots in one dimension; use "hierarchy" or "sliding"')
    firsts, posed, solved = tee(statements(objective, order), 3)
    answers: list[tuple[PrimalDual, RelaxationFacts]] = []

    def is_final(solution: ls.Solution) -> bool:
        statement = next(solved)
        if statement.measure.order and solution.relaxed.status == "infeasible":
            solution = statement.problem.solve(solver=solver, tol=CORE_TOL)
        answers.append(_read(objective, tol, method, statement, solution))
        return answers[-1][0].gap <= tol

    # The gap is proved here, so the core's own proof matters only to choose an order, or to refute.
    options = {"certify": False} if next(firsts).measure.order else {"order": order}
    problems = (statement.problem for statement in posed)
    ls.solve_hierarchy(problems, is_final, solver=solver, tol=CORE_TOL, **options)
    found, facts = min(answers, key=lambda answer: answer[0].gap)
    if found.gap > tol and order is None:
        slid = by_sliding(objective, tol, MAX_ROUNDS, found.atoms)
        found = slid.noted("the sliding engine completed the relaxation's atoms").better(found)
    return found, facts


def _read(
    objective: SpikeProblem, tol: float, method: str, statement: MomentStatement, solution: Solution
) -> tuple[PrimalDual, RelaxationFacts]:
    """The spikes of one solved relaxation, polished."""
    op = objective.op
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
    order = statement.measure.order or solution.order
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
