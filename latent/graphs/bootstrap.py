"""Bootstrap copies of an estimated matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lasserre.common import Array, Seed, as_array, as_count, parallel_map, portable, spawn_seeds


def bootstrap_matrix(
    data: Any,
    statistic: Callable[[Array], Any],
    *,
    draws: int = 200,
    block: int = 1,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> Array:
    """`statistic` of resampled rows of `data`, `draws` times: the `replicates` of a matrix.

    Rows are drawn in runs of `block`. For a time series, make the runs much longer than its
    memory, or put each lagged pair in one row.

    >>> import latent, networkx as nx, numpy as np, scipy.linalg
    >>> K = scipy.linalg.expm(nx.to_numpy_array(latent.kite(5)) / 2)
    >>> samples = np.random.default_rng(0).multivariate_normal(np.zeros(5), K, 5000)
    >>> precision = lambda rows: np.linalg.inv(np.cov(rows.T))
    >>> copies = latent.bootstrap_matrix(samples, precision, draws=50)
    >>> list(latent.graph_from_matrix(precision(samples), replicates=copies).graph.edges)
    [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)]
    """
    rows = np.atleast_1d(as_array(data, "data", allow_nan=True))
    if not callable(statistic):
        raise TypeError("statistic must be a function from an array of rows to a matrix")
    if 2 * as_count(block, "block") > len(rows):
        raise ValueError(f"block must be at most half the {len(rows)} rows of data, but is {block}")
    seeds = spawn_seeds(seed, as_count(draws, "draws"))
    task = partial(_resampled, np.ascontiguousarray(rows), portable(statistic), block)
    copies = parallel_map(task, seeds, n_jobs=n_jobs, description="bootstrap")
    return as_array(copies, "the stack of the values of statistic", ndim=3)


def _resampled(
    rows: Array, statistic: Callable[[Array], Any], block: int, seed: np.random.SeedSequence
) -> Any:
    count = len(rows)
    firsts = np.random.default_rng(seed).integers(count - block + 1, size=-(-count // block))
    return statistic(rows.take((firsts[:, None] + np.arange(block)).ravel()[:count], axis=0))
