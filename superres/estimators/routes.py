"""The two SDP routes. They solve one relaxation and read its moment side or its dual side."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..operators.base import inconsistent
from ..operators.fourier import Fourier
from ..operators.moments import Moments
from ..operators.sphere import SphericalHarmonics
from .continuation import STEADY, Continuation
from .fit import Residual
from .objectives import Candidate, Objective
from .relaxations import state
from .roots import TOUCHING, amplitudes, touching_points
from .square_root import by_sliding, square_root

MAX_ROUNDS = 200
EXTRA_ORDERS = 2  # How far the Toeplitz matrices of the two-dimensional torus may grow.
SMALL_BLOCK = 140  # "auto" falls back on relaxations whose first block is at most this large.
LOOSE = 1e-5  # A relaxation's residual below this share of y may be zero.


class Unsolved(ValueError):
    """The SDP solver returned nothing to polish."""


def is_worth_trying(objective: Objective, found: Candidate) -> bool:
    """Whether the hierarchy is quick here, and could resolve a gap of this size."""
    op = objective.op
    if isinstance(op, Fourier):
        side = op.size if objective.kind == "complex" else (op.fc + 1) ** op.dim
    elif isinstance(op, SphericalHarmonics):
        side = (op.L // 2 + 2) ** 2
    elif isinstance(op, Moments):
        side = math.comb(op.degree // 2 + 2 + op.dim, op.dim)
    else:
        return False
    return side <= SMALL_BLOCK and found.gap > LOOSE / 100


def solve(
    objective: Objective, tol: float, method: str, order: int | None, solver: str
) -> tuple[Candidate, dict[str, Any]]:
    """The polished solution, and what the relaxation reported."""
    op = objective.op
    if method == "dual" and op.dim != 1:
        raise ValueError('method="dual" finds roots in one dimension; use "hierarchy" or "sliding"')
    orders = [order]
    if order is None and isinstance(op, Fourier) and op.dim == 2:
        orders = [op.fc + extra for extra in range(EXTRA_ORDERS + 1)]
    polisher = Continuation(objective, tol, 0)
    for this in orders:
        statement, on_torus = state(objective, this), isinstance(op, Fourier)
        solution = statement.problem.solve(
            order=None if on_torus else order, solver=solver, tol=1e-8
        )
        if solution.status == "infeasible":
            raise inconsistent("their moment relaxation is infeasible")
        if not np.isfinite(solution.relaxation_value):
            raise Unsolved(
                f'the relaxation was not solved ({solution.message}); try method="sliding"'
            )
        dual = statement.to_dual @ np.asarray(solution.dual(statement.rows))
        places, ranks, flat = statement.measure.support(solution)
        facts = {
            "order": this or op.fc if isinstance(op, Fourier) else solution.order,
            "ranks": ranks,
            "flat": flat,
            "relaxation_value": solution.relaxation_value,
        }
        found = None
        if method == "dual":
            found = _polished(
                polisher, amplitudes(objective, touching_points(objective, dual), dual), dual
            )
        if found is None or found.gap > tol:
            if not len(places):
                places = op.field(dual).peaks(objective.kind, 1 - TOUCHING, 0.0)[0]
            other = _polished(polisher, amplitudes(objective, places, dual), dual)
            if found is not None:
                other = other.noted("the roots did not give the support, so the moments did")
            found = other.better(found)
        if found.gap <= tol:
            return found, facts
    assert found is not None
    if order is None:
        slid = by_sliding(objective, tol, MAX_ROUNDS, found.atoms)
        found = slid.noted("the sliding engine completed the relaxation's atoms").better(found)
    return found, facts


def _polished(polisher: Continuation, atoms: Atoms, dual: Array) -> Candidate:
    """Newton's method on these atoms, which adds none, and the proof of the result."""
    objective = polisher.objective
    if objective.name == "blasso":
        return polisher.finish(objective.lam, atoms)
    start = Residual(objective.op, objective.y, 0.0, atoms)
    if objective.name == "sqrt_blasso" and start.variance**0.5 > LOOSE * objective.size(
        objective.y
    ):
        return square_root(polisher, start)
    found = polisher.limit(atoms, dual, 10 * STEADY * polisher.top, insist=True)
    assert found is not None
    return found
