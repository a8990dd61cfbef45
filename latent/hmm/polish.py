"""The likelihood stage: choose a start and a stiffness on an excerpt, then fit the whole sample."""

from lasserre.common import Array

from .binning import Binned
from .likelihood import Likelihood, Polished

EXCERPT = (16, 1000)  # So many runs, of this length.
RACE_ITER = 20  # Starts are compared after at most this many iterations,
RACE_TOL = 0.3  # and to this accuracy in log-likelihood.
STIFFNESS_UPDATES = 3


def polish(
    sample: Binned,
    basis: str,
    size: int,
    candidates: list[tuple[Array, Array]],
    max_iter: int,
    tol: float,
) -> tuple[Array, Polished]:
    """The emission laws on the cells, up to a factor each, and the fit behind them.

    Each candidate holds density ratios and transitions; the first is the least-squares fit.
    """
    whole = short = Likelihood(sample, basis, size)
    if len(sample.symbols) > 1.5 * EXCERPT[0] * EXCERPT[1]:
        short = Likelihood(sample.excerpt(*EXCERPT), basis, size)
    starts = [whole.start(*candidate) for candidate in candidates]
    best = max((short.maximise(s, RACE_ITER, RACE_TOL) for s in starts), key=lambda f: f.value)
    for _ in range(STIFFNESS_UPDATES):
        short.restiffen(best)
        best = short.maximise(best, RACE_ITER, RACE_TOL)
    if short is not whole:
        whole.stiffness = short.stiffness
        # The excerpt may have missed a rare state that least squares saw.
        best = max([best, starts[0]], key=lambda f: whole.evaluate(f.coefficients, f.rows)[0])
    best = whole.maximise(best, max_iter, tol, None if short is whole else short)
    laws = sample.marginal[:, None] * whole.shares(best.coefficients)
    return laws, best
