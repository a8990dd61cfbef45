"""One rung of one node, solved in rounds with the cuts that the last round violated."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_float
from ..algebra.scaling import Scaling
from ..certificates.bounds import SafeBound
from ..certificates.proof import Proof
from ..local.search import LocalSearch
from ..sdp.program import NUMERICAL_GAP
from ..sets.basic import BasicSet
from ..sets.tangents import DENSE_DIM
from ..sets.units import natural_scaling
from . import low_rank
from .loop import Work
from .node import INFINITY, Node
from .node_relaxation import NodeRelaxation
from .state import SearchState

# Violated cuts are added while a round closes at least this share of the gap.
USEFUL_ROUND = 0.08
MOST_ROUNDS = 12
# A round adds up to this many cuts for each variable.
CUTS_PER_VARIABLE = 6
# It may add this many more, since in few variables cuts are cheap.
LEAST_CUTS = 60
# A cut that is broken by less than this may be broken only by the solver's error.
LEAST_DEPTH = 1e-6
# Estimates are rough, so a relaxation that should take this share of the time left may not end.
LONG_SHARE = 0.05


def relax(search: SearchState, node: Node, scaling: Scaling | None = None) -> Iterator[Work]:
    """Solve the node's rung: in its box, or with a scaling in those coordinates."""
    step = relaxation_of(search, node, search.view(node, scaling))
    largest = max(len(clique.variables) for clique in step.cliques)
    is_native_order_one = search.rung(node).order == 1 and search.options.solver.is_native
    if is_native_order_one and low_rank.applies(step.local, largest):
        _relax_in_low_rank(search, step)
        return
    is_long = search.rung(node).size.seconds > LONG_SHARE * search.budget.seconds_left
    if is_long and not search.incumbents:
        # The time limit may end the relaxation before it suggests any point.
        step.local.offer(np.zeros((1, node.set.dim)))
    started = search.budget.work
    yield from with_cuts(search, step)
    if step.solution is not None:
        search.latest[node] = step
    if not node.depth and not search.is_settled(node):
        trial = (search.budget.work - started, search.gap(node))
        search.trials.setdefault(node.set_index, {})[node.rung] = trial
        _explore(search, node, step.local)


def relaxation_of(
    search: SearchState,
    node: Node,
    local: LocalSearch,
    reads_only: bool = False,
    is_thorough: bool = False,
) -> NodeRelaxation:
    options = search.options
    rung = search.rung(node)
    return NodeRelaxation(
        node,
        local,
        rung.restricted(local.module.variables),
        search.products(node, rung),
        options,
        is_thorough=is_thorough or (options.all_points and not node.depth),
        may_abandon=options.split or search.ladder(node)[node.rung + 1] is not None,
        reads_only=reads_only,
    )


def is_numerical(search: SearchState, step: NodeRelaxation) -> bool:
    """Whether the gap that a relaxation leaves is only its solver's error."""
    return search.gap(step.node) < NUMERICAL_GAP * to_float(step.objective.height)


def with_cuts(search: SearchState, step: NodeRelaxation) -> Iterator[Work]:
    """One relaxation, again and again for as long as a round of cuts pays."""
    node = step.node
    for number in range(MOST_ROUNDS):
        before = search.gap(node)
        yield step
        _take_note(search, step)
        if step.was_misled and not node.depth and not search.is_settled(node):
            continue
        if not step.takes_cuts or search.is_settled(node) or search.budget.exhausted:
            return
        if is_numerical(search, step):
            return
        # With no point to measure the gap from, cuts cannot show their worth.
        is_useful = search.incumbents and search.gap(node) <= (1 - USEFUL_ROUND) * before
        if not _renew_cuts(search, step) or not (is_useful or number == 0):
            return


def _take_note(search: SearchState, step: NodeRelaxation) -> None:
    search.refusal = step.refusal or search.refusal
    if step.solution is None:
        return
    node = step.node
    search.order = max(search.order, *(clique.order for clique in search.rung(node).cliques), 1)
    search.note = step.solution.note or search.note
    if step.measure is not None and not node.depth:
        search.ranks = step.ranks or search.ranks
        search.relaxed[node.set_index] = step
        _prefer_squares(search, node, step.bound)


def _prefer_squares(search: SearchState, node: Node, bound: SafeBound | None) -> None:
    """Where intervals and a relaxation both close the gap, the latter tells a reader more."""
    if bound and search.enough <= bound.floor < node.lower_bound < INFINITY:
        node.lower_bound = bound.floor
        node.evidence = Proof((), bound)


def _renew_cuts(search: SearchState, step: NodeRelaxation) -> bool:
    """Keep the cuts that bind, and add those that are violated. Returns whether any is new."""
    if step.measure is None or step.bound is None:
        return False
    found = step.bound.decomposition
    cuts = found.structure.cuts
    moments = step.measure.moments
    most = LEAST_CUTS + CUTS_PER_VARIABLE * len(step.module.variables)
    new = cuts.violated(moments, LEAST_DEPTH, most)
    weights = found.weights[len(found.weights) - len(cuts) :]
    binds = weights > 1e-2 * (cuts.rows @ moments) * weights.max(initial=0)
    step.node.cuts = [cut for cut, kept in zip(cuts.chosen, binds) if kept] + new
    return bool(new)


def _relax_in_low_rank(search: SearchState, step: NodeRelaxation) -> None:
    bound = low_rank.LowRankBound(step.local, search.budget)
    step.node.record(bound)
    step.local.offer(bound.starts)
    search.latest[step.node] = step
    search.order = max(search.order, 1)
    if not step.node.depth:
        search.other_estimates.append(to_float(bound.floor))


def _explore(search: SearchState, node: Node, local: LocalSearch) -> None:
    """Try what does not need a relaxation: the bound that is visible, and local searches."""
    if search.visible and (certificate := search.visible()):
        for root in search.roots:
            root.record(certificate)
    search.visible = None
    if local.has_explored or search.is_settled(node):
        return
    local.explore()
    if node.box.bounded and not search.is_settled(node):
        inner = _inner_scaling(search.objective, node)
        if inner:
            search.view(node, inner).explore()


def _inner_scaling(objective: Polynomial, node: Node) -> Scaling | None:
    """The polynomials' own units, if the box is so much wider that it hides their features."""
    if node.set.dim > DENSE_DIM:
        return None
    outer = node.box.scaling
    # Inequalities that only draw the box say nothing about what is inside it.
    curved = [g for g in node.set.g if not BasicSet(node.set.variables, (g,)).narrowings]
    curved = [p for p in (*curved, *node.set.h) if p.degree > 1]
    natural = natural_scaling([objective], curved, outer, [bool(s) for s in outer.scale])
    scale = tuple(map(min, natural.scale, outer.scale))
    is_hidden = any(6 * s < t for s, t in zip(scale, outer.scale))
    return Scaling(natural.centre, scale) if is_hidden else None
