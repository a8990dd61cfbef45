"""The functions that users call to estimate an undirected graph."""

from typing import Any

import numpy as np

from lasserre.common import Seed, as_count, one_thread, spawn_seeds

from ..diagnosis import report
from .autoregression import from_series, judged
from .commutator import Commutator
from .entries import as_symmetric, labels_of
from .recovery import GraphOptions, candidates, recover, recover_exactly, refuse_large
from .results import BackwardPath, GraphFit
from .selectors import plain_normal, trajectory
from .sources import from_matrix, from_samples
from .timeline import as_series

ALPHA = 0.01
SPLITS = 25


def graph_from_samples(
    samples: Any,
    *,
    method: str = "stepwise",
    forbidden: Any = None,
    allowed: Any = None,
    loops: bool = False,
    noise: str = "auto",
    alpha: float = ALPHA,
    threshold: float | None = None,
    lam: float | None = None,
    splits: int = SPLITS,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> GraphFit:
    """Estimate a graph from samples whose covariance is an unknown function of its adjacency.

    Parameters
    ----------
    samples : (n, N) array or data frame
        One column per vertex, all in the same unit. Column names become the vertices.
    method : str
        "stepwise" is backward elimination on the weighted commutator, with forward steps.
        "backward", "boosted" and "l0" are the thresholded backward algorithm, its vote over half
        samples, and the search of all supports. "fixed" estimates the weights of all allowed edges.
    forbidden, allowed : pairs of vertices, networkx.Graph or boolean matrix, optional
        Edges known to be absent, and the only edges that may be present. A data frame is read by
        its labels.
    loops : bool
        Whether a vertex may have a loop. At least one loop must stay forbidden.
    noise : "auto", "gaussian" or "blocks"
        The covariance of the sample covariance: the Gaussian formula, or the spread of consecutive
        blocks of rows, which allows heavy tails and serial dependence. "auto" takes the blocks if
        they vary more than the formula says.
    alpha, threshold : float
        An edge needs an absolute statistic above `threshold`. By default that is Bonferroni's
        quantile, so that the asymptotic chance of any false edge is about `alpha`.
    lam : float, optional
        For "l0", the price of an edge, with K scaled to a largest entry of 1.
    splits, seed, n_jobs
        For "boosted": the number of half samples, their seed, and the number of workers.

    Examples
    --------
    >>> import latent, networkx as nx, numpy as np, scipy.linalg
    >>> K = scipy.linalg.expm(nx.to_numpy_array(latent.kite(5)) / 2)
    >>> samples = np.random.default_rng(0).multivariate_normal(np.zeros(5), K, 10_000)
    >>> fit = latent.graph_from_samples(samples)
    >>> fit.status, list(fit.graph.edges)
    ('identified', [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)])
    """
    options = GraphOptions(
        method, forbidden, allowed, loops, alpha, threshold, lam, splits, seed, n_jobs
    )
    fit = recover(from_samples(samples, noise), options)
    report(fit.status, fit.message)
    return fit


def graph_from_series(
    series: Any,
    period: int | None = None,
    *,
    method: str = "stepwise",
    forbidden: Any = None,
    allowed: Any = None,
    loops: bool = False,
    alpha: float = ALPHA,
    threshold: float | None = None,
    lam: float | None = None,
    splits: int = SPLITS,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> GraphFit:
    """Estimate the graph W of an autoregression that is seen at unknown gaps, or is seasonal.

    The keywords are those of `graph_from_samples`. The noise may have any covariance, and the
    standard errors allow for heavy tails.

    Parameters
    ----------
    series : (n, N) array or data frame
        One row per observation, and one column per vertex, in any units. NaN marks a missing
        value. An index of numbers or dates gives the order of the rows.
    period : int, optional
        Without it, the rows are `x[t] = W x[t - 1] + noise` at unknown times, whose gaps do not
        depend on x. With it they are evenly spaced, and follow
        `x[t] = mean + f(W) x[t - 1] + g(W) x[t - period] + noise`, where the mean and the unknown
        functions f and g may differ for each value of t modulo `period`.

    Examples
    --------
    >>> import latent, networkx as nx, numpy as np
    >>> W, rng = nx.to_numpy_array(latent.kite(5)) / 3, np.random.default_rng(0)
    >>> x = rng.standard_normal((30_000, 5))
    >>> for t in range(1, len(x)):
    ...     x[t] += W @ x[t - 1]
    >>> fit = latent.graph_from_series(x[rng.random(len(x)) < 0.5])
    >>> fit.status, list(fit.graph.edges)
    ('identified', [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)])
    """
    options = GraphOptions(
        method, forbidden, allowed, loops, alpha, threshold, lam, splits, seed, n_jobs
    )
    period = 1 if period is None else as_count(period, "period")
    X = as_series(series, period)
    with one_thread():
        evidence = from_series(X, labels_of(series, X.shape[1]), period)
    fit = judged(recover(evidence.source, options), evidence)
    report(fit.status, fit.message)
    return fit


def graph_from_matrix(
    K: Any,
    *,
    n_samples: float | None = None,
    covariance: Any = None,
    replicates: Any = None,
    method: str = "stepwise",
    forbidden: Any = None,
    allowed: Any = None,
    loops: bool = False,
    alpha: float = ALPHA,
    threshold: float | None = None,
    lam: float | None = None,
    splits: int = SPLITS,
    seed: Seed = 0,
    n_jobs: int | None = None,
) -> GraphFit:
    """Estimate a graph from any symmetric matrix K that commutes with its adjacency, up to noise.

    Describe the noise in one of three ways, or in none if K is exact. The other keywords are those
    of `graph_from_samples`.

    Parameters
    ----------
    n_samples : int
        K is the covariance matrix of so many independent Gaussian samples, or its inverse.
    covariance : (N * N, N * N) or (N, N, N, N) array
        The covariance of the entries of K.
    replicates : (B, N, N) array
        Bootstrap copies of K, such as those of `bootstrap_matrix`.

    Examples
    --------
    >>> import latent, networkx as nx, numpy as np
    >>> W = nx.to_numpy_array(latent.kite(5))
    >>> E = np.random.default_rng(0).normal(0, 0.01, (5, 5))
    >>> K = W @ W @ W + (E + E.T) / 2
    >>> list(latent.graph_from_matrix(K, covariance=0.01**2 * np.eye(25)).graph.edges)
    [(0, 1), (1, 2), (2, 3), (2, 4), (3, 4)]
    """
    options = GraphOptions(
        method, forbidden, allowed, loops, alpha, threshold, lam, splits, seed, n_jobs
    )
    if n_samples is None and covariance is None and replicates is None:
        matrix, labels = as_symmetric(K, "K")
        return recover_exactly(matrix, candidates(labels, forbidden, loops, allowed))
    fit = recover(from_matrix(K, n_samples, covariance, replicates), options)
    report(fit.status, fit.message)
    return fit


@one_thread()
def backward_path(
    data: Any,
    *,
    n_samples: float | None = None,
    covariance: Any = None,
    replicates: Any = None,
    half: bool = False,
    forbidden: Any = None,
    allowed: Any = None,
    loops: bool = False,
    noise: str = "auto",
    seed: Seed = 0,
) -> BackwardPath:
    """The whole path of the backward algorithm, from all allowed edges down to one.

    `data` holds samples as for `graph_from_samples`, or is a matrix if its noise is described as
    for `graph_from_matrix`. With `half`, the path is that of a random half of the data, and its
    criteria are still measured against all of it.

    >>> import latent, networkx as nx, numpy as np, scipy.linalg
    >>> K = scipy.linalg.expm(nx.to_numpy_array(latent.kite(5)) / 2)
    >>> samples = np.random.default_rng(0).multivariate_normal(np.zeros(5), K, 10_000)
    >>> path = latent.backward_path(samples)
    >>> int(path.sizes[path.statistics > 4][0])  # the first support with only clear edges
    5
    """
    if n_samples is None and covariance is None and replicates is None:
        source = from_samples(data, noise)
    else:
        source = from_matrix(data, n_samples, covariance, replicates)
    entries = candidates(source.labels, forbidden, loops, allowed)
    refuse_large(entries)
    form = Commutator(source.estimate, entries, weighted=False)
    normal = plain_normal(form)
    if half:
        estimate = source.halve(np.random.default_rng(spawn_seeds(seed, 1)[0]))
        form = Commutator(estimate, entries, weighted=False)
    steps, criteria = trajectory(form, normal, source.estimate.matrix)
    return BackwardPath(
        entries.pairs([step.weakest for step in steps]),
        np.array([len(step.support) for step in steps]),
        np.array([step.statistic for step in steps]),
        criteria,
    )
