"""How much of the approximate optimum a design in blocks can reach.

Blocks never add information, so the bound without them holds. Fixed blocks need lose nothing.
Random ones must: the terms H that are constant within each block are seen through their effects.
"""

from __future__ import annotations

import numpy as np

from ..problem.blocks import Blocks
from ..problem.limits import DesignLimits
from ..problem.objective import NULL
from ..problem.problem import DesignProblem
from .optimum import Optimum
from .solve import solve


def reachable_share(
    problem: DesignProblem, blocks: Blocks, optimum: Optimum, limits: DesignLimits
) -> float:
    """No design in these blocks has a value above this share of the optimum's upper bound."""
    if not blocks.variance_ratio:
        return 1.0
    between = problem.between_blocks(blocks.hard)
    objective = problem.objective
    if not between.shape[1]:
        return 1.0
    if objective.q == 0 and not objective.is_partial:
        # det(X' V^-1 X) <= det(X' X) det(H' V^-1 H) / det(H' H). By interlacing, the last ratio is
        # at most the product of the largest eigenvalues of V^-1 on the blocks' indicators.
        kept = 1 / (1 + blocks.variance_ratio * np.sort(blocks.sizes))
        logs = np.log(kept[: between.shape[1] - blocks.has_constant]).sum()
        if blocks.has_constant:
            logs += np.log(np.average(kept, weights=np.sort(blocks.sizes)))
        return float(np.exp(logs / problem.size))
    if objective.q != -1:
        return 1.0
    # For H = X C, the covariance is at least (X' X)^-1 + eta n C (H' H)^-1 C', where n is the size
    # of the smallest block. The second trace has a design problem of its own.
    left, sizes, _ = np.linalg.svd(between.T @ objective.root, full_matrices=False)
    if not (sizes > NULL).any():
        return 1.0
    smaller = problem.restricted(between, (left * sizes)[:, sizes > NULL])
    trace = 1 / smaller.objective.scaled(solve(smaller, limits, for_bound=True).upper_bound)
    extra = blocks.variance_ratio * blocks.sizes.min() * trace / objective.root.shape[1]
    return float(1 / (1 + extra * optimum.upper_bound))
