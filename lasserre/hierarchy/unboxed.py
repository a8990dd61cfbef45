"""A piece that has no box yet. No residual can be charged on it, so its bounds must be exact.

In turn: a box from any feasible point; new variables that straighten the objective; a relaxation in
the polynomials' natural units; a curve along which the objective falls without end; a relaxation
centred on the best point; a box around the points that are as good as that one; and higher rungs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..algebra.polynomial import Polynomial, degree_of
from ..algebra.rationals import TWO, binary_size, rationals
from ..algebra.scaling import Scaling
from ..certificates.proof import Ceiling, Lemma
from ..local.escape import find_curve, has_run_away
from ..problem.options import Options
from ..reductions.straighten import straighten
from ..sets.basic import BasicSet
from .climbing import (
    may_climb,
)
from .loop import Work
from .piece import INFINITY, Piece
from .ratios import narrow_by_ratios
from .reduced import search_reduced
from .rounds import relax
from .shrinking import adopt, ceiling, tightened
from .state import Role, SearchState
from .verdict import verdict

# A bound on a variable is wanted to this share of its size.
BOX_TOLERANCE = 1e-2
# Each open end takes a search of its own, so with more open variables no box is looked for.
MOST_OPEN_VARIABLES = 40
# Two scalings are alike only if no unit differs by this factor.
ALIKE_FACTOR = 6
# Their centres must also lie within this many units.
ALIKE_DISTANCE = 2
# A centre has this many bits below its unit, which keeps the coefficients short.
CENTRE_BITS = 20
# In this many variables, an exact bound is quicker than a search from many starts.
FEW_VARIABLES = 4


def open_scaling(search: SearchState, piece: Piece) -> Scaling:
    key = piece.set, piece.box
    if key not in search.open_scalings:
        search.open_scalings[key] = piece.set.scaling([search.objective], piece.box)
    return search.open_scalings[key]


def visit_without_box(search: SearchState, piece: Piece) -> Iterator[Work]:
    """It ends with the piece settled, or in a box, or as well bounded as it can be."""
    tighten = search.options.tighten
    if piece.depth:
        adopt(search, piece, tightened(search, piece, None))
    elif tighten and search.role in (Role.CALLER, Role.REDUCED):
        if search.role == Role.CALLER and _wants_box(piece):
            _box_from_any_point(search, piece)
        if not piece.box.bounded:
            yield from search_reduced(search, piece, straighten(search.objective, piece.set))
    if piece.box.bounded or search.is_settled(piece):
        return

    scaling = open_scaling(search, piece)
    local = search.view(piece, scaling)
    yield from relax(search, piece, scaling)
    if not piece.depth and piece.floor == -INFINITY:
        search.curve = find_curve(local)
    if search.is_settled(piece) or search.budget.exhausted:
        return

    is_tame = not has_run_away(local)
    if is_tame and not piece.depth and (centred := _scaling_at_best(search, scaling)):
        before = piece.floor
        yield from relax(search, piece, centred)
        scaling = centred if piece.floor > before else scaling
    if tighten and search.role != Role.RANGE and not search.is_settled(piece):
        trial = tightened(search, piece, None)
        narrow_by_ratios(trial, search.sets[piece.set_index], search.budget)
        adopt(search, piece, trial)
        if is_tame and not piece.box.bounded and not piece.depth:
            yield from find_box(search, piece)

    if not piece.set.g and not piece.set.h and not piece.box.bounded:
        search.note = "without constraints, higher orders prove no more"
        return
    while not piece.depth and not piece.box.bounded and not search.is_settled(piece):
        if not may_climb(search, piece, False, scaling):
            return
        piece.rung += 1
        yield from relax(search, piece, scaling)


def _box_from_any_point(search: SearchState, piece: Piece) -> None:
    local = search.view(piece, open_scaling(search, piece))
    local.explore()
    trial = tightened(search, piece, None)
    if trial.box.bounded and not has_run_away(local):
        adopt(search, piece, trial)


def _wants_box(piece: Piece) -> bool:
    """Whether to ask a local search for a box, in which no bound needs to be exact, at once.

    That pays in all but a few variables. It also tends to succeed if only variables that occur
    linearly lack a range, as the t of min t with f <= t does.
    """
    constraints = piece.set.g + piece.set.h
    if constraints and piece.set.dim > FEW_VARIABLES:
        return True
    curved = {j for p in constraints for word in p.terms if degree_of(word) > 1 for j, _ in word}
    return bool(curved) and all(piece.box.closed[j] for j in curved)


def _scaling_at_best(search: SearchState, old: Scaling) -> Scaling | None:
    """Coordinates centred on the best points, unless those are much like the old ones."""
    if not search.incumbents:
        return None
    points = search.incumbents.points
    sizes = np.maximum(search.incumbents.lengths, np.ptp(points, axis=0) / 2)
    centres, units = old.floats
    moves = (sizes > 0) & (units > 0)
    middle = np.where(moves, rationals(points.mean(axis=0)), np.array(old.centre, dtype=object))
    new = Scaling.about(middle, sizes * moves, CENTRE_BITS)
    small, large = np.sort([new.floats[1], units], axis=0)[:, moves]
    distances = np.abs(new.floats[0] - centres)[moves]
    is_alike = (large < ALIKE_FACTOR * small) & (distances < ALIKE_DISTANCE * small)
    return None if is_alike.all() else new


def find_box(search: SearchState, piece: Piece, loose: Sequence[int] = ()) -> Iterator[Work]:
    """Bound the open ends, and the `loose` variables, each by a minimisation of its own."""
    dim = piece.set.dim
    ends = [(j, side) for j in range(dim) for side in (0, 1)]
    ends = [(j, side) for j, side in ends if piece.box[j][side] is None or j in loose]
    if len(ends) > 2 * MOST_OPEN_VARIABLES:
        return
    trial = piece.child()
    known = []
    if search.incumbents and search.objective.degree:
        trial.steps.append(Ceiling(ceiling(search)))
        known.append(-search.objective + ceiling(search))
    solver = search.options.solver.native
    options = Options(tol=BOX_TOLERANCE, all_points=False, split=False, solver=solver)
    for j, side in ends:
        if (trial.box[j][side] is not None and j not in loose) or trial.floor == INFINITY:
            continue
        direction = Polynomial.variable(j) * (1 - 2 * side)
        where = piece.set & BasicSet(piece.set.variables, (*known, *_new_sides(trial)))
        inner = search.inner(direction, where, options, search.incumbents.points[:1], Role.RANGE)
        yield from inner.steps()
        found = verdict(inner)
        if not found.proofs or search.budget.exhausted:
            break
        if found.status == "infeasible" or found.lower is None:
            trial.raise_floor(INFINITY, found.proofs[0])
            break
        step = TWO ** (binary_size(found.scale) - 10)
        floor = (found.lower / step).floor() * step
        trial.steps.append(Lemma(direction, floor, found.proofs[0]))
        trial.narrow(search.sets[piece.set_index], [direction - floor, *known], search.budget)
    adopt(search, piece, trial)


def _new_sides(piece: Piece) -> list[Polynomial]:
    """The sides of the piece's box that its set does not imply by itself, as constraints."""
    return [
        (Polynomial.variable(j) - end) * (1 - 2 * side)
        for j in range(piece.set.dim)
        for side, end in enumerate(piece.box[j])
        if end is not None and end != piece.set.box[j][side]
    ]
