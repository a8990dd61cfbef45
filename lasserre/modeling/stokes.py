"""Proved bounds on the volume of a set K in a box B, by sums of squares with Stokes constraints.

Let u be a polynomial field whose component k is a multiple of each constraint of K that holds
x_k. It has no flux through the boundary, so div u has integral zero over K. Hence

    w >= 1 + div u on K, and w >= 0 on the rest of B,

give vol K <= the integral of w over B, and the reverse inequalities give a lower bound. The field
lets w be continuous, which is why the bounds converge quickly. See Tacchi, Lasserre and Henrion,
"Stokes, Gibbs and volume computation of semi-algebraic sets".
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import sympy as sp
from flint import fmpq

from ..algebra.parsing import read_number, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE
from ..budget import Budget
from ..sets.basic import BasicSet
from ..sets.constructors import box
from ..sets.domain import Domain
from ..sets.lifting.definitions import range_of
from ..sets.relations import check_piece_count
from .certificate import ExactCertificate
from .integration import integrate
from .sos_program import SOSProgram, nonnegative, unknown_polynomial


def _partition(pieces: Sequence[BasicSet]) -> tuple[list[BasicSet], list[BasicSet]]:
    """The union, and the rest of the unit box, each as sets that overlap only in their edges."""
    variables = pieces[0].variables
    walls = tuple(-(Polynomial.variable(j) ** 2) + 1 for j in range(len(variables)))
    ranges = [(-ONE, ONE)] * len(variables)
    inside: list[BasicSet] = []
    outside: list[tuple[Polynomial, ...]] = [()]
    for piece in pieces:
        inside += [BasicSet(variables, piece.g + rest) for rest in outside]
        cutting = [g for g in piece.g if (range_of(g, ranges)[0] or 0) < 0]
        outside = [(*rest, *cutting[:k], -g) for rest in outside for k, g in enumerate(cutting)]
        check_piece_count(len(outside))
    around = [BasicSet(variables, rest + walls) for rest in outside]
    return [s for s in inside if not s.is_plainly_empty], [
        s for s in around if not s.is_plainly_empty
    ]


def stokes_bound(
    pieces: Sequence[BasicSet], order: int, sign: int, budget: Budget
) -> tuple[fmpq | None, tuple[ExactCertificate, ...]]:
    """An upper bound for sign 1, and a lower one for -1."""
    variables = pieces[0].variables
    inside, outside = _partition(pieces)
    unit_box = box(dict.fromkeys(variables, (-1, 1)))
    w, unknowns = unknown_polynomial(variables, 2 * order)
    constraints = [nonnegative(sign * w, Domain.of([one])) for one in outside]
    for one in inside:
        divergence = sp.S.Zero
        for k, x in enumerate(variables):
            wall = math.prod((g for g in one.g if k in g.variables), start=Polynomial.constant(1))
            if wall.degree <= 2 * order + 1:
                factor, more = unknown_polynomial(variables, 2 * order + 1 - wall.degree)
                unknowns += more
                divergence += sp.diff(factor * to_sympy(wall, variables), x)
        constraints.append(nonnegative(sign * (w - 1 - divergence), Domain.of([one]) & unit_box))
    total = integrate(w, unit_box)
    program = SOSProgram(unknowns, minimize=sign * total, subject_to=constraints)
    left = None if budget.deadline == math.inf else max(budget.seconds_left, 0)
    solution = program.solve(order=order, solver="native", tol=1e-5, time_limit=left)
    if solution.status != "feasible":
        return None, ()
    return read_number(solution[total]), solution.certificates
