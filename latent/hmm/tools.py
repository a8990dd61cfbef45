"""Functions that need no fitted model: counting states, and simulating."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lasserre.common import Array, Seed, as_array, as_count, as_number, one_thread, spawn_seeds

from ..chains import as_probabilities, as_transitions, boundaries, stationary
from .binning import bin_sample
from .fitting import RANK_LEVEL, tabulate
from .inputs import as_observations
from .rank import StateCount, rank_test
from .recursions import walk


def count_states(y: Any, lengths: Any = None, *, alpha: float = RANK_LEVEL) -> StateCount:
    """Estimate the number of hidden states from the spectrum of consecutive pairs.

    The estimate is the number that the data can tell apart, so a small sample gives a lower
    bound. `alpha` is the asymptotic chance of counting a state too many.

    >>> import latent
    >>> laws = [lambda rng, n, m=m: rng.normal(m, 1, n) for m in (0, 3, 6)]
    >>> Q = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    >>> y, _ = latent.sample_hmm(Q, laws, 5000, seed=0)
    >>> latent.count_states(y).n_states
    3
    """
    alpha = as_number(alpha, "alpha", above=0, below=0.5)
    y = as_observations(y)
    with one_thread():
        sample = bin_sample(y, boundaries(lengths, len(y)), None)
        return rank_test(tabulate(sample, 0), 1, alpha)


def sample_hmm(
    transmat: Any,
    emissions: Sequence[Any],
    n_samples: int,
    *,
    startprob: Any = None,
    seed: Seed = 0,
) -> tuple[Array, Array]:
    """Simulate a hidden Markov model; return the observations and the states.

    Each emission law is a frozen `scipy.stats` distribution, or a function of a generator and a
    number of draws. The first state follows `startprob`, by default the stationary law.

    >>> import latent
    >>> from scipy.stats import beta
    >>> y, states = latent.sample_hmm([[0.7, 0.3], [0.4, 0.6]], [beta(2, 5), beta(4, 2)], 100)
    >>> y.shape, states.shape
    ((100,), (100,))
    """
    Q = as_transitions(transmat, "transmat")
    start = stationary(Q) if startprob is None else as_probabilities(startprob, "startprob")
    if not isinstance(emissions, Sequence) or len(emissions) != len(Q) or start.shape != (len(Q),):
        raise ValueError(f"emissions and startprob must each list {len(Q)} items, one per state")
    rng = np.random.default_rng(spawn_seeds(seed, 1)[0])
    states = walk(start, Q, as_count(n_samples, "n_samples"), rng)
    # At least two draws each: SciPy drops the leading axis of a single multivariate draw.
    counts = np.bincount(states, minlength=len(Q))
    draws = [_draw(law, rng, max(int(n), 2))[:n] for law, n in zip(emissions, counts)]
    if len({draw.shape[1:] for draw in draws}) > 1:
        raise ValueError("emissions must all have the same dimension")
    y = np.empty((len(states), *draws[0].shape[1:]))
    for state, draw in enumerate(draws):
        y[states == state] = draw
    return y, states


def _draw(law: Any, rng: np.random.Generator, count: int) -> Array:
    if not (hasattr(law, "rvs") or callable(law)):
        raise TypeError("each of emissions must be a scipy.stats law or a function (rng, n)")
    values = law.rvs(size=count, random_state=rng) if hasattr(law, "rvs") else law(rng, count)
    draws = as_array(values, "a draw from emissions", ndim=(1, 2))
    if len(draws) != count:
        raise ValueError(f"an emission law returned {len(draws)} draws when asked for {count}")
    return draws
