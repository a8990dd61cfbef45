"""Coordinate descent, for the Lasso problems on which it beats pivoting.

Without a common factor in X, a few dozen sweeps cost less than the Gram matrix of the support.
Each round finds from the exact scores `X'r` how far each column misses optimality, adds the worst
to a working set, and corrects the coefficients of that set.
"""

import numpy as np

from lasserre.common import Array

from ..inputs import largest, nonzero
from .certificates import residual
from .problem import CERTIFIED, RegressionProblem

FEWEST_ENTRIES = 1e5  # A smaller design is pivoted in well under a millisecond, without numba.
FEWEST_TRANSPOSED = 4e5  # The same for a wide design stored by rows, which is slower to copy.
LOWEST_LEVEL = 1e-4  # Of the top of the path. Below it, rounding in the residual spoils the gap.
SAMPLE = 16  # The columns whose correlations are looked at.
CORRELATED = 2e-3  # A squared cosine this far above that of random columns slows the sweeps.
MAX_ROUNDS = 12  # Pivoting finishes what these have not.
SOLVED = CERTIFIED / 125  # The largest miss that ends the rounds, over the level.
# A round lowers the miss by the first factor while the working set may lack many columns, and else
# by the second, which is as much as single precision allows.
ROUGH = 1e-3
FINE = 1e-6
FEW = 0.02  # The violators that do not count as many, over the size of the working set.
# With more strong columns than this share of n, chance correlations hide some of the support. All
# columns then enter, unless there are more than WIDE for each row.
CROWDED = 0.15
WIDE = 5


def coordinate_descent(
    problem: RegressionProblem, level: float
) -> tuple[Array, Array, Array] | None:
    """Coefficients to check or finish, with their r and `X'r`; or None if pivoting is faster."""
    X = problem.X
    n, p = X.shape
    if n * p < (FEWEST_TRANSPOSED if p > 2 * n and X.flags.c_contiguous else FEWEST_ENTRIES):
        return None
    scores = problem.first_scores
    pulls = problem.pull(scores)
    top = float(pulls.max())
    if not LOWEST_LEVEL * top < level < top or _are_correlated(problem, largest(pulls, SAMPLE)):
        return None
    from .sweeps import aligned_rows, combination, copy_units, corrected, survey  # It loads numba.

    positive = problem.positive
    norms = nonzero(problem.norms)
    coef = np.zeros(p)
    rest = problem.y
    working = np.empty(0, dtype=np.intp)
    units = aligned_rows(p, n)  # Rows that are never written take no memory.
    for _ in range(MAX_ROUNDS):
        miss, violators, strong, is_blurred = survey(scores / level, coef, working, positive)
        if miss <= SOLVED:
            break
        if violators:
            most = max(n // 2, len(working), 1)
            if is_blurred and len(strong) > CROWDED * n and p <= WIDE * n:
                strong = np.delete(np.arange(p), working)
            elif len(strong) > most:
                strong = np.sort(strong[largest(problem.pull(scores[strong]), most)])
            copy_units(X, norms, strong, units[len(working) :])
            working = np.concatenate([working, strong])
        is_complete = violators <= FEW * len(working) or len(working) == p
        tol = max(miss * (FINE if is_complete else ROUGH), SOLVED / 4)
        part = units[: len(working)], norms[working], scores[working], coef[working]
        coef[working], has_converged = corrected(*part, level, positive, tol, is_complete)
        rest = problem.y - combination(X.T, coef) if X.flags.fnc else residual(problem, coef)
        scores = rest @ X
        if is_complete and not has_converged:
            break
    return coef, rest, scores


def _are_correlated(problem: RegressionProblem, columns: Array) -> bool:
    """Whether a quarter of the pairs are. Sweeps suffer from a common factor, not a few pairs."""
    part = problem.X[:, columns]
    norms = nonzero(problem.norms[columns])
    cosines = part.T @ part / norms / norms[:, None]
    np.fill_diagonal(cosines, 0)
    return bool(4 * np.count_nonzero(cosines**2 > 3 / len(part) + CORRELATED) >= cosines.size)
