"""The way through the core: reduce, search with the one loop, restore, and ask the gate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import round_down, to_float
from ..budget import OutOfTime
from ..certificates.exact import exact_proofs
from ..certificates.measure_gate import MeasureGate
from ..certificates.proof import Proof, PutinarCertificate
from ..common import Array
from ..problem.options import Options
from ..problem.problem import AtomicSolution, Problem
from ..reductions.point_masses import PointMasses, as_point_masses
from ..relaxation.relaxation import Multipliers
from ..sdp.program import SolverStatus
from ..sets.basic import BasicSet
from .boxes import Enclosure, box_for_measure
from .first_placements import first_placements
from .loop import Work, run
from .measures import MomentSearch
from .minimum import MinimumSearch
from .moment_bounds import MomentBounds, SolvedRelaxation
from .verdict import Bounds, verdict

SOLVER_STATUSES: dict[str, SolverStatus] = {"infeasible": "infeasible", "unbounded": "unbounded"}


def minimum(
    objective: Polynomial,
    sets: Sequence[BasicSet],
    options: Options,
    starts: Array | None = None,
    visible: Callable[[], PutinarCertificate | None] | None = None,
    enclosures: Sequence[Enclosure] = (),
) -> Bounds:
    """The minimum of a polynomial on a union of sets: the problem of one measure of mass one."""
    boxes = {k: (one.box, one.steps) for k, one in enumerate(enclosures) if one.box}
    return _searched(MinimumSearch(objective, sets, options, starts, visible, known_boxes=boxes))


def _searched(search: MinimumSearch) -> Bounds:
    run(search.steps(), search.options)
    bounds = verdict(search)
    if search.refusal and not search.order and bounds.status in ("bound", "unknown"):
        raise search.refusal
    if search.budget.exhausted:
        return replace(bounds, note=search.budget.reason)
    return bounds


def solve(problem: Problem, options: Options) -> MomentBounds:
    """Relax and refine until the bounds meet, or the budget is spent."""
    if options.certify and (reduction := as_point_masses(problem)):
        return _from_minimum(problem, reduction, options)
    search = MomentSearch(problem, options)
    search.structures.size(search.order).check(search.order, options.budget)
    run(placed(search), options)
    if search.refusal and search.relaxed is None:
        raise search.refusal
    return search.bounds()


def solve_in_turn(
    problems: Iterable[Problem], options: Options, is_final: Callable[[MomentBounds], bool]
) -> None:
    """The same search for each problem, under one budget, until `is_final` accepts an answer."""

    def steps() -> Iterator[Work]:
        for number, problem in enumerate(problems):
            search = MomentSearch(problem, options)
            yield from placed(search)
            if search.refusal and search.relaxed is None:
                if number:
                    return
                raise search.refusal
            if is_final(search.bounds()) or options.budget.exhausted:
                return

    run(steps(), options)


def placed_search(problem: Problem, options: Options, is_minimum: bool = False) -> MomentSearch:
    """A search that has solved nothing yet, and can state its first relaxation."""
    search = MomentSearch(problem, options, is_minimum)
    search.structures.size(search.order).check(search.order, options.budget)
    run(placed(search, then_solve=False), options)
    options.budget.check()
    return search


def placed(search: MomentSearch, then_solve: bool = True) -> Iterator[Work]:
    """Find a box for each measure that has one, and then search."""
    boxes = []
    for basic_set in search.problem.sets:
        search.budget.check()
        boxes.append((yield from box_for_measure(basic_set, search.options)))
    search.conditioning.placements = first_placements(search.problem, boxes, search.options.exact)
    if then_solve:
        yield from search.steps()


def _from_minimum(problem: Problem, reduction: PointMasses, options: Options) -> MomentBounds:
    """The inverse of `as_point_masses`: the best points share the mass."""
    search = MinimumSearch(
        reduction.objective, problem.sets, replace(options, all_points=not options.exact)
    )
    found = _searched(search)
    mass = to_float(reduction.mass)
    dim = problem.sets[0].dim
    points = [
        np.reshape([m.point for m in found.members if m.set_index == k], (-1, dim))
        for k in range(len(problem.sets))
    ]
    weights = [np.full(len(own), mass / max(len(found.members), 1)) for own in points]
    best = (
        MeasureGate(problem, options.tol).admit(AtomicSolution(points, weights, np.zeros(0)))
        if found.members
        else None
    )
    if best and found.upper is not None:
        # The points' values are exact, and tie. A sum of floats would round below the bound.
        best = replace(best, value=to_float(reduction.mass * found.upper))
    lower = found.lower
    proofs: tuple[Proof, ...] = ()
    if options.exact and lower is not None:
        try:
            lower, proofs = exact_proofs(found.proofs, lower, options.budget, pure=True)
        except OutOfTime:
            return MomentBounds("unknown", order=found.order, note="time_limit was reached")
    level = math.nan if lower is None else to_float(lower / reduction.weight)
    multipliers = Multipliers(np.array([level]), np.zeros(0), [])
    bound = -math.inf if lower is None else round_down(lower * reduction.mass)
    status = found.status
    if status == "infeasible":
        bound = math.inf
    elif status == "unbounded":
        status = "unknown"
    elif status == "optimal" and best is None:
        status = "bound"
    ray = replace(multipliers, rows=np.array([1 / to_float(reduction.weight)]))
    bounds = MomentBounds(
        status,
        bound,
        best,
        ray if status == "infeasible" else multipliers,
        solver_status=SOLVER_STATUSES.get(found.status, "stalled"),
        estimate=mass * found.estimate,
        order=found.order,
        flat=found.is_complete,
        ranks=(found.ranks,) * len(problem.sets),
        note=found.note,
        rows=[lower / reduction.weight] if proofs and lower is not None else None,
        proofs=proofs,
        claims=() if lower is None else ((reduction.objective, lower),) * len(proofs),
    )
    steps = [
        one for one in search.relaxed.values() if one.relaxation and one.solution and one.measure
    ]
    if not steps:
        return replace(bounds, solver_status="solved") if best else bounds
    lowest = min(steps, key=lambda one: one.node.lower_bound)
    assert lowest.relaxation and lowest.solution
    relaxed = SolvedRelaxation(
        lowest.relaxation,
        lowest.solution,
        multipliers,
        bounds.estimate,
        (lowest.node.set_index, mass),
    )
    return replace(bounds, relaxed=relaxed, solver_status=lowest.solution.status)
