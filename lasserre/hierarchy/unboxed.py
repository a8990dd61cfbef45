"""A node that has no box yet. No residual can be charged on it, so its bounds must be exact.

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
from .node import INFINITY, Node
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


def open_scaling(search: SearchState, node: Node) -> Scaling:
    key = node.set, node.box
    if key not in search.open_scalings:
        search.open_scalings[key] = node.set.scaling([search.objective], node.box)
    return search.open_scalings[key]


def visit_without_box(search: SearchState, node: Node) -> Iterator[Work]:
    """It ends with the node settled, or in a box, or as well bounded as it can be."""
    tighten = search.options.tighten
    if node.depth:
        adopt(search, node, tightened(search, node, None))
    elif tighten and search.role in (Role.CALLER, Role.REDUCED):
        if search.role == Role.CALLER and _wants_box(node):
            _box_from_any_point(search, node)
        if not node.box.bounded:
            yield from search_reduced(search, node, straighten(search.objective, node.set))
    if node.box.bounded or search.is_settled(node):
        return

    scaling = open_scaling(search, node)
    local = search.view(node, scaling)
    yield from relax(search, node, scaling)
    if not node.depth and node.lower_bound == -INFINITY:
        search.curve = find_curve(local)
    if search.is_settled(node) or search.budget.exhausted:
        return

    is_tame = not has_run_away(local)
    if is_tame and not node.depth and (centred := _scaling_at_best(search, scaling)):
        before = node.lower_bound
        yield from relax(search, node, centred)
        scaling = centred if node.lower_bound > before else scaling
    if tighten and search.role != Role.RANGE and not search.is_settled(node):
        trial = tightened(search, node, None)
        narrow_by_ratios(trial, search.sets[node.set_index], search.budget)
        adopt(search, node, trial)
        if is_tame and not node.box.bounded and not node.depth:
            yield from find_box(search, node)

    if not node.set.g and not node.set.h and not node.box.bounded:
        search.note = "without constraints, higher orders prove no more"
        return
    while not node.depth and not node.box.bounded and not search.is_settled(node):
        if not may_climb(search, node, False, scaling):
            return
        node.rung += 1
        yield from relax(search, node, scaling)


def _box_from_any_point(search: SearchState, node: Node) -> None:
    local = search.view(node, open_scaling(search, node))
    local.explore()
    trial = tightened(search, node, None)
    if trial.box.bounded and not has_run_away(local):
        adopt(search, node, trial)


def _wants_box(node: Node) -> bool:
    """Whether to ask a local search for a box, in which no bound needs to be exact, at once.

    That pays in all but a few variables. It also tends to succeed if only variables that occur
    linearly lack a range, as the t of min t with f <= t does.
    """
    constraints = node.set.g + node.set.h
    if constraints and node.set.dim > FEW_VARIABLES:
        return True
    curved = {j for p in constraints for word in p.terms if degree_of(word) > 1 for j, _ in word}
    return bool(curved) and all(node.box.closed[j] for j in curved)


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


def find_box(search: SearchState, node: Node, loose: Sequence[int] = ()) -> Iterator[Work]:
    """Bound the open ends, and the `loose` variables, each by a minimisation of its own."""
    dim = node.set.dim
    ends = [(j, side) for j in range(dim) for side in (0, 1)]
    ends = [(j, side) for j, side in ends if node.box[j][side] is None or j in loose]
    if len(ends) > 2 * MOST_OPEN_VARIABLES:
        return
    trial = node.child()
    known = []
    if search.incumbents and search.objective.degree:
        trial.steps.append(Ceiling(ceiling(search)))
        known.append(-search.objective + ceiling(search))
    solver = search.options.solver.native
    options = Options(tol=BOX_TOLERANCE, all_points=False, split=False, solver=solver)
    for j, side in ends:
        if (trial.box[j][side] is not None and j not in loose) or trial.lower_bound == INFINITY:
            continue
        direction = Polynomial.variable(j) * (1 - 2 * side)
        where = node.set & BasicSet(node.set.variables, (*known, *_new_sides(trial)))
        inner = search.inner(direction, where, options, search.incumbents.points[:1], Role.RANGE)
        yield from inner.steps()
        found = verdict(inner)
        if not found.proofs or search.budget.exhausted:
            break
        if found.status == "infeasible" or found.lower is None:
            trial.raise_bound(INFINITY, found.proofs[0])
            break
        step = TWO ** (binary_size(found.scale) - 10)
        bound = (found.lower / step).floor() * step
        trial.steps.append(Lemma(direction, bound, found.proofs[0]))
        trial.narrow(search.sets[node.set_index], [direction - bound, *known], search.budget)
    adopt(search, node, trial)


def _new_sides(node: Node) -> list[Polynomial]:
    """The sides of the node's box that its set does not imply by itself, as constraints."""
    return [
        (Polynomial.variable(j) - end) * (1 - 2 * side)
        for j in range(node.set.dim)
        for side, end in enumerate(node.box[j])
        if end is not None and end != node.set.box[j][side]
    ]
