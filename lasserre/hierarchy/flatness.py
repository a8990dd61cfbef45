"""After the bounds have met: more relaxations, for the evidence that no minimiser is missing."""

from __future__ import annotations

from collections.abc import Iterator

from .climbing import (
    next_rung_takes,
)
from .loop import Work
from .node import Node
from .rounds import relaxation_of, with_cuts
from .shrinking import WIDE, adopt, shrinkage, tightened
from .state import SearchState
from .unboxed import open_scaling
from .verdict import is_complete

# A higher rung may always take this many seconds.
LEAST_SECONDS = 0.4
# It may also take this multiple of the work so far.
SHARE_OF_WORK = 1.0
# It never takes longer than this, and gets that much if several minimisers are known already.
MOST_SECONDS = 2.0
# Flatness comes within this many rungs of a tight relaxation, or hardly ever.
MOST_RUNGS = 2
MOST_RESCALINGS = 2
# With more nodes in doubt than this, flatness is given up.
MOST_NODES = 12


def look_for_flatness(search: SearchState) -> Iterator[Work]:
    nodes: list[Node] = []
    for root in search.roots:
        nodes += [root] if search.is_settled(root) else root.leaves()
    doubtful = [node for node in nodes if not is_complete(search, node)]
    if not all(map(search.is_settled, nodes)) or len(doubtful) > MOST_NODES:
        return
    seconds = min(max(LEAST_SECONDS, SHARE_OF_WORK * search.budget.work), MOST_SECONDS)
    if len(search.incumbents.members) > 1:
        seconds = MOST_SECONDS
    for node in doubtful:
        yield from _flatten(search, node, seconds)
        if not is_complete(search, node):
            search.note = search.note or search.ladder(node).end
            if node.depth:
                return


def _flatten(search: SearchState, node: Node, seconds: float) -> Iterator[Work]:
    last_rung = node.rung + MOST_RUNGS
    step = None if node.depth else search.relaxed.get(node.set_index)
    scaling = None
    if not node.box.bounded:
        scaling = step.module.scaling if step else open_scaling(search, node)
    is_solved = bool(step and step.relaxation and not step.relaxation.is_pruned)
    rescalings = 0
    while not is_complete(search, node) and not search.budget.exhausted:
        if is_solved:
            # Minimisers that are soft in this box may be firm, and apart, in a smaller one.
            may_rescale = scaling is None and rescalings < MOST_RESCALINGS
            trial = tightened(search, node, step) if may_rescale else node
            if shrinkage(node.box, trial.box).min(initial=WIDE) >= WIDE and may_rescale:
                adopt(search, node, trial)
                rescalings += 1
            elif node.rung < last_rung and next_rung_takes(search, node, seconds, scaling):
                node.rung += 1
            else:
                return
        local = search.view(node, scaling)
        step = relaxation_of(search, node, local, reads_only=scaling is not None, is_thorough=True)
        yield from with_cuts(search, step)
        is_solved = True
