"""A proven box for a set whose constraints do not show one, from relaxations of low order."""

from __future__ import annotations

import numpy as np

from ..domains.bounds import Box, End
from ..domains.piece import Piece
from ..polynomials.exact import Polynomial, rational
from ..solvers.dispatch import Solver
from .attempt import Attempt
from .climb import Climb
from .outcome import Status
from .settings import Settings, least_order

TOLERANCE = 0.01  # Of a variable's range: a box need not be tight.
EXTRA_ORDERS = 2
RUNAWAY = 1e3  # A local search that ends this far out, in natural units, has found no boundary.
PRESOLVE_DIM = 12  # With more variables, minimising without a box is the cheaper way.


def proven_box(piece: Piece, solver: Solver, tighten: list[bool] | None = None) -> Box | Status:
    """The read box, with its open ends (and the variables in `tighten`) bounded by the hierarchy.

    Failing that, what the hierarchy said: "infeasible", "unbounded" or "unknown".
    """
    read = piece.box
    ends: list[list[End]] = [list(read.lower), list(read.upper)]
    least = least_order(piece.degree)
    settings = Settings(
        None, least + EXTRA_ORDERS, TOLERANCE, all_points=False, solver=solver.alone()
    )
    jobs = [
        (j, side)
        for j in range(piece.dim)
        for side in (0, 1)
        if ends[side][j] is None or (tighten and tighten[j])
    ]
    climbs = []
    for j, side in jobs:
        direction = Polynomial.variable(j) * (1 - 2 * side)
        climbs.append(Climb(direction, None, piece, read if read.bounded else None, settings))
        if not read.bounded and _runs_away(climbs[-1].attempts[0], len(climbs) == 1):
            return "unbounded"
    for (j, side), climb in zip(jobs, climbs):
        if not climb.attempts[0].size(least).fits:
            return "unknown"
        *_, outcome = climb.orders()
        if outcome.lower is None:
            return "infeasible" if outcome.empty else "unknown"
        # A little room keeps the bound strictly provable, for exact certificates.
        bound = (outcome.lower - rational(1e-4) * outcome.scale) * (1 - 2 * side)
        known = ends[side][j]
        ends[side][j] = bound if known is None else (max, min)[side](known, bound)
    if any(a > b for a, b in zip(*ends) if a is not None and b is not None):
        return read if read.bounded else "unknown"
    return Box(tuple(ends[0]), tuple(ends[1]))


def _runs_away(attempt: Attempt, from_afar: bool) -> bool:
    """Is there a feasible point very far out? A hint only, which saves hopeless relaxations."""
    if from_afar and attempt.setting.shape.is_dense:
        points, arrived = attempt.setting.shape.project(
            30 * RUNAWAY * attempt.reader.starts(), steps=20
        )
        if np.abs(points[arrived]).max(initial=0) > RUNAWAY:
            return True
    return bool(np.abs(np.nan_to_num(attempt.reader.explore(4))).max() > RUNAWAY)


def box_if_cheap(piece: Piece, solver: Solver) -> Box | None:
    """A box, if the constraints show one or a few small relaxations prove one."""
    if piece.box.bounded:
        return piece.box
    if "box" not in piece.memo:
        coupled = {j for p in piece.g + piece.h if len(p.variables) > 1 for j in p.variables}
        hopeful = all(closed or j in coupled for j, closed in enumerate(piece.box.closed))
        found = proven_box(piece, solver) if hopeful and piece.dim <= PRESOLVE_DIM else "unknown"
        if solver.expired:
            return None
        piece.memo["box"] = found if isinstance(found, Box) else None
    return piece.memo["box"]
