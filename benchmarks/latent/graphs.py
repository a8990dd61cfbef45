"""Graphs from eigenspaces, beside the literal algorithm."""

import warnings
from functools import partial

import networkx as nx
import numpy as np
from scipy.linalg import expm

import latent
from benchmarks.latent import literal
from benchmarks.latent.models import gaussian_samples, kite_plus, same_edges
from benchmarks.timing import cold, heading, row, timed


def problem(size, count, seed=0):
    rng = np.random.default_rng(seed)
    W = kite_plus(size, round(0.6 * size), rng)
    return W, gaussian_samples(W, count, rng)


def paths():
    K = np.cov(problem(30, 100_000)[1].T)
    ours, path = timed(partial(latent.backward_path, K, n_samples=100_000), 3)
    covariance = literal.gaussian_covariance(K) / 100_000
    theirs, (order, _) = timed(partial(literal.backward_path, K, covariance), 1, warm=False)
    assert path.edges == order
    row("Backward path, 30 vertices", ours, "the literal algorithm", theirs, "40x", "same order")
    W, samples = problem(60, 100_000)
    row(
        "Backward path, 60 vertices",
        timed(partial(latent.backward_path, samples), 1, False)[0],
        target="60 s",
    )
    seconds, fit = timed(partial(latent.graph_from_samples, samples), 1, warm=False)
    row("Default graph, 60 vertices", seconds, target="60 s", note=f"exact: {same_edges(fit, W)}")


def recovery():
    """The kite on 15 vertices with 9 more edges, and covariance exp(W / 2)."""
    for count in (100_000, 10_000, 1000):
        for method, runs in (("stepwise", 40), ("backward", 40), ("boosted", 5)):
            times, exact = [], 0
            for seed in range(runs):
                W, samples = problem(15, count, seed)
                call = partial(latent.graph_from_samples, samples, method=method)
                seconds, fit = timed(call, 1, warm=False)
                times.append(seconds)
                exact += same_edges(fit, W)
            target = "90% exact" if (count, method) == (100_000, "stepwise") else ""
            job = f"15 vertices, {count:,} samples, {method}"
            row(job, np.median(times), target=target, note=f"exact in {exact} of {runs}")


def others():
    for size in (50, 500):
        graph = nx.gnp_random_graph(size, 3 * latent.erdos_renyi_threshold(size), seed=0)
        row(
            f"Identifiability, {size} vertices", timed(partial(latent.identifiability, graph), 3)[0]
        )
    for size in (5, 50):
        P = nx.to_numpy_array(nx.gnp_random_graph(size, 4 / size, seed=1, directed=True))
        P = P + np.roll(np.eye(size), 1, axis=1)
        P /= P.sum(axis=1, keepdims=True)
        _, seen = latent.sample_hmm(
            expm(P - np.eye(size)), [lambda _, n: np.zeros(n)] * size, 10**6
        )
        seconds, fit = timed(partial(latent.chain_from_random_times, seen, allowed=P > 0), 3)
        note = f"largest error {np.abs(fit.transmat - P).max():.2g}"
        row(f"Chain at 1e6 random times, {size} states", seconds, note=note)
    program = (
        "import latent, networkx as nx, numpy as np; W = nx.to_numpy_array(latent.kite(9)); "
        "latent.graph_from_matrix(W + 3 * np.eye(9), n_samples=10**5)"
    )
    row("cold: import and estimate a graph", cold(program))


def main():
    heading("Graphs from eigenspaces")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", latent.IdentifiabilityWarning)
        paths()
        recovery()
        others()
