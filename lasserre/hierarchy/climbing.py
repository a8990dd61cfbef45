"""When a higher or denser relaxation is worth its time."""

from __future__ import annotations

import numpy as np

from ..algebra.scaling import Scaling
from ..structure.passes import planned_size
from .ladder import QUICK_SECONDS
from .node import Node
from .node_relaxation import NodeRelaxation
from .state import Role, SearchState

# A set is split sooner than given a rung that takes more seconds than this.
SECONDS_BEFORE_SPLITTING = 0.6
# Where nothing can be split, a higher order is the only way on, and may take this long.
SECONDS_WITHOUT_SPLITTING = 40.0
# Without a box each bound must also be made exact, so a rung may take only this long.
SECONDS_WITHOUT_BOX = 1.5
# In a search that another has started, a rung may take this long.
SECONDS_FOR_SIDE_QUESTION = 0.4
# Before a split, and without a box, no more rungs than this are climbed.
FEW_RUNGS = 3
# A variable is spread if it has a share of the largest variance: the least that is affordable.
SPREAD = (0.02, 0.2)
# At order 1, the rounds of cuts multiply the time by about this.
TYPICAL_ROUNDS = 4


def may_climb(
    search: SearchState, node: Node, will_split: bool, scaling: Scaling | None = None
) -> bool:
    """Whether the next rung on a whole set is worth its time."""
    rung = search.ladder(node)[node.rung + 1]
    step = search.latest.get(node)
    if rung is None or step is None or step.structure is None or search.budget.exhausted:
        return False
    if search.options.max_order is not None and not search.options.split:
        return True
    if will_split:
        seconds = max(SECONDS_BEFORE_SPLITTING, 2 * step.structure.size.seconds)
    elif search.prefers_splitting and not node.box.bounded:
        seconds = QUICK_SECONDS
    elif search.role == Role.RANGE or (search.role != Role.CALLER and node.box.bounded):
        seconds = SECONDS_FOR_SIDE_QUESTION
    else:
        seconds = SECONDS_WITHOUT_SPLITTING if node.box.bounded else SECONDS_WITHOUT_BOX
    is_limited = will_split or not node.box.bounded
    is_low = node.rung < FEW_RUNGS or not is_limited
    if is_low and next_rung_takes(search, node, seconds, scaling):
        return True
    if not will_split:
        search.note = rung.size.advice(rung.order)
    return False


def next_rung_takes(
    search: SearchState, node: Node, seconds: float, scaling: Scaling | None = None
) -> bool:
    """Whether there is a next rung, and it takes at most that long with all its blocks."""
    rung = search.ladder(node)[node.rung + 1]
    if rung is None or rung.size.seconds > seconds:
        return False
    key = (node.set_index, node.rung + 1)
    if key not in search.planned_seconds:
        module = search.view(node, scaling).module
        cliques = rung.restricted(module.variables)
        size = planned_size(module, cliques, search.products(node, rung))
        search.planned_seconds[key] = size.seconds * (TYPICAL_ROUNDS if rung.order == 1 else 1)
    return search.planned_seconds[key] <= seconds


def raise_locally(search: SearchState, node: Node, step: NodeRelaxation) -> bool:
    """Raise the order of only the cliques whose moments are not a point's, if they are few."""
    if step.measure is None or step.structure is None:
        return False
    variances = step.measure.variances
    spreads = (np.flatnonzero(variances > share * variances.max(initial=0)) for share in SPREAD)
    ladder = search.ladder(node)
    return any(ladder.raise_around(node.rung, set(spread.tolist())) for spread in spreads)
