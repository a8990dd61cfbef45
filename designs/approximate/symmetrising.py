"""The information of a design, averaged over the symmetries of its problem.

That never lowers a concave criterion, and gives the sensitivity the symmetry that the proof uses.
A bound from the tangent at any information matrix is valid, so nothing here needs to be exact.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from lasserre.common import Array, Kiefer

from ..problem.fit import DesignFit
from ..problem.objective import triangular_factor
from ..problem.problem import DesignProblem
from ..proofs.symmetry import Swap, alike_factors

INVARIANT = 1e-7  # A model or a criterion that a swap changes by less than this is unchanged.


def symmetrised(problem: DesignProblem, fit: DesignFit) -> Kiefer:
    """The tangent at the averaged information of a fit."""
    if problem.prior is not None or problem.given is not None:
        return fit.tangent
    points = problem.reference[np.random.default_rng(0).permutation(len(problem.reference))]
    points = points[: 3 * problem.size]
    values = problem.regressors(points)
    inverse = np.linalg.pinv(values)
    generic = triangular_factor(values)

    @cache
    def action(swap: Swap) -> Array:
        """The matrix R with g(swap(u)) = g(u) R, if there is one."""
        return inverse @ problem.regressors(swap(points))

    def keeps(swap: Swap) -> bool:
        if swap.i in problem.space.levels or swap.j in problem.space.levels:
            return False
        miss = np.abs(values @ action(swap) - problem.regressors(swap(points))).max()
        if not miss < INVARIANT:
            return False
        before, after = (fit.objective.at(rows) for rows in (generic, generic @ action(swap)))
        return bool(before and after and abs(before.log_value - after.log_value) < INVARIANT)

    rows = triangular_factor(fit.rows)
    for factors in alike_factors(problem.space.region, keeps):
        for swaps in factors.cosets():
            images = [rows, *(rows @ action(swap) for swap in swaps)]
            rows = triangular_factor(np.vstack(images)) / np.sqrt(len(images))
    return fit.objective.at(rows) or fit.tangent
