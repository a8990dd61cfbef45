"""Supports found by each front end and method, and the diagnoses."""

import pickle

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

import latent
from benchmarks.latent.literal import gaussian_covariance
from benchmarks.latent.models import gaussian_samples, kite_plus, same_edges
from latent import IdentifiabilityWarning, graph_from_matrix, graph_from_samples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
W = kite_plus(7, 2, np.random.default_rng(1))
X = gaussian_samples(W, 20_000, np.random.default_rng(0))
K = np.cov(X.T)


@pytest.mark.filterwarnings("ignore::latent.IdentifiabilityWarning")
@pytest.mark.parametrize("count", [100_000, 2000])
def test_kite_with_nine_more_edges(count):
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = kite_plus(15, 9, rng)
        found += same_edges(graph_from_samples(gaussian_samples(truth, count, rng)), truth)
    assert found >= 18


@pytest.mark.parametrize("method", ["stepwise", "backward", "boosted", "l0"])
def test_every_method_also_when_the_weights_sum_to_zero(method):
    fit = graph_from_samples(X, method=method)
    assert same_edges(fit, W)
    assert fit.status == "identified"
    signed = np.triu(W)
    signed[signed > 0] = [1, -1, 1, -1, 1, 1, -1, 1, -2]
    signed += signed.T
    samples = gaussian_samples(signed, 100_000, np.random.default_rng(0))
    weights = graph_from_samples(samples, method=method).weights
    np.testing.assert_allclose(weights / weights[0, 1], signed, atol=0.1)
    assert np.array_equal(weights != 0, signed != 0)


@pytest.mark.parametrize(
    "function", [lambda A: np.linalg.inv(np.eye(7) - A / 4), lambda A: np.eye(7) + A @ A + 0.7 * A]
)
def test_other_functions_of_the_adjacency_matrix(function):
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(7), function(W), 100_000)
    assert same_edges(graph_from_samples(samples), W)
    np.testing.assert_allclose(graph_from_matrix(function(W)).weights, W, atol=1e-9)


def test_heavy_tails_and_serial_dependence_add_no_edges():
    from scipy.signal import lfilter

    heavy = X / np.sqrt(np.random.default_rng(1).chisquare(5, (len(X), 1)))
    slow = lfilter([1], [1, -0.9], X, axis=0)
    for samples in (heavy, slow):
        assert same_edges(graph_from_samples(samples), W)
    with pytest.warns(IdentifiabilityWarning):
        graph_from_samples(slow, noise="gaussian")


@settings(max_examples=8)
@given(st.integers(-100, 100), st.sampled_from([1, -1]), st.permutations(range(7)))
def test_scale_offset_and_order_do_not_matter(exponent, sign, order):
    c, expected = sign * 10.0**exponent, graph_from_samples(X).weights[np.ix_(order, order)]
    moved = c * K[np.ix_(order, order)]
    for fit in (
        graph_from_samples(c * (X[:, order] + 1000)),
        graph_from_matrix(moved, n_samples=len(X)),
        graph_from_matrix(moved, covariance=gaussian_covariance(moved) / len(X)),
    ):
        np.testing.assert_allclose(fit.weights, expected, atol=1e-7)


def test_the_bootstrap_agrees_with_the_formula_for_any_number_of_workers():
    def covariance(rows):
        return np.cov(rows.T)

    copies = latent.bootstrap_matrix(X[:5000], covariance, block=3)
    again = latent.bootstrap_matrix(X[:5000], covariance, block=3, n_jobs=2)
    np.testing.assert_allclose(copies, again, rtol=1e-12, atol=1e-14)
    resampled = graph_from_matrix(covariance(X[:5000]), replicates=copies).to_frame()
    formula = graph_from_samples(X[:5000]).to_frame()
    np.testing.assert_allclose(resampled["stderr"], formula["stderr"], rtol=0.25)
    boosted = [graph_from_samples(X, method="boosted", n_jobs=jobs).weights for jobs in (1, 2)]
    np.testing.assert_array_equal(*boosted)


def test_loops():
    looped = W + np.diag([0, 0, 1.0, 0, 0, 0, 0])
    samples = gaussian_samples(looped, 100_000, np.random.default_rng(0))
    options = {"loops": True, "forbidden": [(i, i) for i in range(7) if i != 2], "allowed": looped}
    np.testing.assert_allclose(graph_from_samples(samples, **options).weights, looped, atol=0.05)


@pytest.mark.parametrize(
    "graph", [nx.complete_graph(5), nx.path_graph(6), nx.cycle_graph(7), nx.petersen_graph()]
)
def test_models_that_are_not_identifiable_say_so(graph):
    A = nx.to_numpy_array(graph)
    with pytest.warns(IdentifiabilityWarning):
        sampled = graph_from_samples(gaussian_samples(A, 20_000, np.random.default_rng(0)))
        exact = graph_from_matrix(expm(A / 2), n_samples=10**5)
    assert sampled.status == exact.status == "unidentified"
    other = nx.to_numpy_array(sampled.alternative)
    assert np.linalg.norm(other @ A - A @ other) < 0.1 * np.linalg.norm(other @ A)
    with pytest.raises(ValueError, match="not identifiable"):
        graph_from_matrix(expm(A / 2))


def test_no_edges_few_samples_and_a_wrong_model_say_so():
    with pytest.warns(IdentifiabilityWarning, match="multiple of the identity"):
        assert not graph_from_samples(np.random.default_rng(0).normal(size=(999, 5))).graph.edges
        assert not graph_from_matrix(np.eye(4), n_samples=1000).graph.edges
    for count in (12, 40, 100):
        with pytest.warns(IdentifiabilityWarning, match="more data|too few"):
            graph_from_samples(X[:count])
    with pytest.warns(IdentifiabilityWarning, match="does not commute"):
        assert graph_from_samples(X, allowed=latent.kite(7)).status == "misfit"


def test_names_pickle_and_picture():
    frame = pd.DataFrame(X, columns=["=1+1", "<b>", "$x^", "d", "e", "f", "g"])
    fit = pickle.loads(pickle.dumps(graph_from_samples(frame, forbidden=[("=1+1", "$x^")])))
    assert fit.graph.has_edge("=1+1", "<b>")
    assert fit.to_frame()["source"][0] == "'=1+1"
    ax = fit.plot()
    ax.figure.canvas.draw()
    assert len(ax.texts) == 7
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: graph_from_samples(X[:7]), "too few samples"),
        (lambda: graph_from_samples(X[:, 0]), "dimension"),
        (lambda: graph_from_samples(X * np.nan), "NaN"),
        (lambda: graph_from_samples(np.c_[X, np.full(len(X), 0.1)]), "constant"),
        (lambda: graph_from_samples(X, loops=True), "identity"),
        (lambda: graph_from_samples(X, forbidden=[(0, 9)]), "pairs of vertices"),
        (lambda: graph_from_samples(X, allowed=[]), "every edge"),
        (lambda: graph_from_samples(X, method="lasso"), "method"),
        (lambda: graph_from_samples(X, lam=1), "l0"),
        (lambda: graph_from_matrix(K), "describe its noise"),
        (lambda: graph_from_matrix(np.triu(K), n_samples=99), "symmetric"),
        (lambda: graph_from_matrix(K, covariance=K), "shape"),
        (lambda: graph_from_matrix(K, covariance=-np.eye(49)), "semidefinite"),
        (lambda: graph_from_matrix(K, replicates=[K] * 20), "zero"),
        (lambda: graph_from_matrix(K, n_samples=99, replicates=[K]), "only one"),
        (lambda: graph_from_matrix(np.eye(200), n_samples=999), "GB"),
        (lambda: graph_from_matrix(np.diag(range(1, 10)), n_samples=999, method="l0"), "2\\*\\*36"),
        (lambda: latent.bootstrap_matrix(X, "cov"), "function"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
