"""The search of a reduced problem, whose bound and points go back to a node of the original."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..reductions.reduction import Reduction
from .loop import Work
from .node import INFINITY, Node
from .state import Role, SearchState
from .verdict import verdict

# Where splitting is the alternative, a reduced search may take this much work, or as much as has
# been spent so far.
LEAST_WORK = 1.0


def search_reduced(search: SearchState, node: Node, reduction: Reduction | None) -> Iterator[Work]:
    """Search an easier form of the node, and take over its bound and its points."""
    if reduction is None:
        return
    exact = [reduction.reduce_point(member.exact) for member in search.incumbents.members]
    starts = np.array(exact, dtype=object).reshape(-1, node.set.dim)
    role = Role.TRANSFORMED if reduction.moves_points else Role.REDUCED
    options = replace(search.options, split=False)
    inner = search.inner(reduction.objective, reduction.set, options, starts, role)
    can_split = search.options.split and node.box.bounded
    limit = search.budget.work + max(LEAST_WORK, search.budget.work)
    for work in inner.steps():
        yield work
        if can_split and search.budget.work > limit:
            break
    found = verdict(inner)
    for member in found.members:
        search.incumbents.offer(reduction.restore_point(member.exact), node.set_index)
    if found.proofs:
        bound = INFINITY if found.lower is None else found.lower
        node.raise_bound(bound, reduction.restore_proof(found.proofs[0]))
    curve = found.curve and reduction.restore_curve(found.curve)
    if curve and curve.stays_in(node.set.g, node.set.h):
        search.curve = curve
    search.order = max(search.order, found.order)
    if search.is_settled(node):
        search.ranks = found.ranks
        search.relaxed.pop(node.set_index, None)
        search.other_estimates.append(found.estimate)
        if found.is_complete:
            node.is_flat = lambda: len(search.incumbents.members) <= len(found.members)
