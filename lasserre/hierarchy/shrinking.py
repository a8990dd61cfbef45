"""Smaller boxes for a node, from the best value and from its relaxation's certificate.

Only points that are as good as the best one matter. So the objective below that `ceiling` is one
more constraint, and propagation narrows the box by it.
"""

from __future__ import annotations

import numpy as np
from flint import fmpq

from ..algebra.rationals import TWO, binary_size
from ..certificates.proof import Ceiling
from ..common import Array
from ..reductions.tightening import sublevel_constraint
from ..sets.box import Box
from .node import Node
from .node_relaxation import NodeRelaxation
from .state import SearchState

# A box is too wide if a half range is this many of the best point's lengths.
WIDE = 30
# A longer objective than this is propagated only where it may cut down a wide box.
PROPAGATED_TERMS = 1000


def ceiling(search: SearchState) -> fmpq:
    """A short number above the best value, below which all the minimisers lie."""
    room = search.incumbents.allowed_gap
    step = TWO ** binary_size(room)
    return ((search.incumbents.value + room) / step).ceil() * step


def is_wide(search: SearchState, box: Box) -> bool:
    """Whether a box is open, or far larger than the objective's features at the best point."""
    half_ranges = box.scaling.floats[1]
    return not box.bounded or bool((half_ranges > WIDE * search.incumbents.lengths).any())


def tightened(search: SearchState, node: Node, step: NodeRelaxation | None) -> Node:
    """A copy of the node, with its box shrunk to the points that are as good as the best."""
    trial = node.child()
    if (
        not search.incumbents
        or not search.options.tighten
        or (node.set.rounded and not node.box.bounded)
    ):
        return trial
    level = ceiling(search)
    trial.steps.append(Ceiling(level))
    is_long = len(search.objective.terms) > PROPAGATED_TERMS
    is_worthwhile = not is_long or (not node.depth and is_wide(search, node.box))
    constraints = [-search.objective + level] if is_worthwhile else []
    if step and step.bound and (lemma := sublevel_constraint(step.bound, level)):
        trial.steps.append(lemma)
        constraints.append(lemma.target - lemma.floor)
    trial.narrow(search.sets[node.set_index], constraints, search.budget)
    return trial


def adopt(search: SearchState, node: Node, trial: Node) -> None:
    """Make a tightened copy's box the node's own."""
    if trial.box != node.box or trial.lower_bound > node.lower_bound:
        node.steps += trial.steps
        node.box = trial.box
        if trial.evidence:
            node.raise_bound(trial.lower_bound, trial.evidence)
        search.bound_by_intervals(node)


def shrinkage(old: Box, new: Box) -> Array:
    """For each variable that was not fixed, the factor by which its range has shrunk."""
    with np.errstate(all="ignore"):
        before, after = (box.scaling.floats[1] for box in (old, new))
        return np.minimum(before / after, 1e6)[before > 0]
