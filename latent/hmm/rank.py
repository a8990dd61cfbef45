"""How many states the data can tell apart: the rank of the law of two observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc

from lasserre.common import Array, Summary, current_axes

from .moments import Triples

# Small bases have little noise, and large ones see fine differences: each gets a share of alpha.
SIZES = {1: (3, 5, 8, 13, 24), 2: (2, 3, 5, 7)}


@dataclass(frozen=True, repr=False, eq=False)
class StateCount(Summary):
    """An estimate of the number of hidden states.

    The joint law of two consecutive observations has rank `n_states`. `singular_values` are its
    singular values, scaled so that the first is 1. `pvalues[k - 1]` tests that k states are
    enough, and `n_states` is the first k that is not rejected at level `alpha`.

    >>> import latent, numpy as np
    >>> latent.count_states(np.random.default_rng(0).random(5000)).n_states
    1
    """

    n_states: int
    singular_values: Array
    pvalues: Array
    alpha: float

    def _summary(self) -> dict[str, Any]:
        shown = slice(self.n_states + 2)
        return {
            "n_states": self.n_states,
            "singular values": self.singular_values[shown],
            "p-values": self.pvalues[shown],
        }

    def to_frame(self) -> Any:
        """One row per number of states."""
        import pandas as pd

        index = pd.RangeIndex(1, len(self.pvalues) + 1, name="states")
        return pd.DataFrame(
            {"singular_value": self.singular_values, "pvalue": self.pvalues}, index=index
        )

    def plot(self, ax: Any = None) -> Any:
        """The singular values, with those above the noise filled in."""
        ax = current_axes(ax)
        ranks = np.arange(1, len(self.singular_values) + 1)
        kept = ranks <= self.n_states
        ax.semilogy(ranks[kept], self.singular_values[kept], "o", label="states")
        ax.semilogy(ranks[~kept], self.singular_values[~kept], "o", mfc="none", label="noise")
        ax.set(xlabel="rank", ylabel="singular value")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
        return ax


def rank_test(triples: Triples, lag: int, alpha: float) -> StateCount:
    """Test each rank of the law of two observations `lag` steps apart, in several bases."""
    pairs = triples.counts(0, lag)
    sizes = SIZES[len(triples.sample.positions)]
    tests = [_spectrum(triples.sieve("spline", size).features, pairs) for size in sizes]
    length = max(len(values) for values, _ in tests)
    pvalues = np.min([np.pad(p, (0, length - len(p)), constant_values=1) for _, p in tests], axis=0)
    pvalues = np.maximum.accumulate(np.minimum(len(sizes) * pvalues, 1))
    values = max((values for values, _ in tests), key=len)
    return StateCount(1 + int((pvalues < alpha).sum()), values / values[0], pvalues, alpha)


def _spectrum(features: Array, pairs: Array) -> tuple[Array, Array]:
    """Singular values, and the p-value of each rank from 1 up.

    Beyond the true rank, singular functions have mean zero in every state, so their products are
    uncorrelated in time. The sum of the remaining squares is then a quadratic form in Gaussians,
    matched here to a chi-squared law in its first two moments.
    """
    count = pairs.sum()
    law = pairs / count
    left, values, right = np.linalg.svd(features.T @ law @ features)
    first = features @ left
    second = features @ right.T
    pvalues = np.ones(len(values))
    for rank in range(1, len(values)):
        K1, K2 = (f[:, rank:] @ f[:, rank:].T for f in (first, second))
        mean = K1.diagonal() @ law @ K2.diagonal()
        half_variance = np.vdot(K1**2 @ law, law @ K2**2)
        statistic = count * (values[rank:] ** 2).sum()
        if half_variance > 0:
            scale = half_variance / mean
            pvalues[rank - 1] = chdtrc(mean / scale, statistic / scale)
        if pvalues[rank - 1] > 0.5:
            break
    return values, pvalues
