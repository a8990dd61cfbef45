"""The estimator and the backward path, against the literal formulas and simulation."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

import latent
from benchmarks.latent import literal
from benchmarks.latent.models import gaussian_samples, kite_plus

KITE = nx.to_numpy_array(latent.kite(5))


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(5, 10), st.booleans())
def test_the_path_is_that_of_the_literal_algorithm(seed, size, gaussian):
    rng = np.random.default_rng(seed)
    K = np.cov(gaussian_samples(kite_plus(size, 2, rng), 20_000, rng).T)
    covariance = literal.gaussian_covariance(K) / 20_000
    noise = {"n_samples": 20_000} if gaussian else {"covariance": covariance}
    path = latent.backward_path(K, **noise)
    order, statistics = literal.backward_path(K, covariance)
    assert path.edges == order
    np.testing.assert_allclose(path.statistics[:-1], statistics, rtol=1e-5, atol=1e-6)


def test_reference_standard_errors_of_the_kite():
    fit = latent.graph_from_matrix(expm(KITE / 2), n_samples=10**6, method="fixed")
    errors = [1000 * fit.graph.edges[e]["stderr"] / fit.weights.sum() for e in [(0, 1), (3, 4)]]
    np.testing.assert_allclose(errors, [0.5060, 0.2799], atol=1e-4)
    np.testing.assert_allclose(fit.covariance.diagonal(), fit.to_frame()["stderr"] ** 2)


def test_the_errors_of_the_default_are_calibrated():
    rng = np.random.default_rng(0)
    fits = [
        latent.graph_from_samples(gaussian_samples(KITE, 4000, rng), allowed=KITE > 0)
        for _ in range(150)
    ]
    units = [fit.to_frame()["weight"] / np.linalg.norm(fit.to_frame()["weight"]) for fit in fits]
    predicted = np.mean([np.sqrt(fit.covariance.diagonal() / 5) for fit in fits], axis=0)
    np.testing.assert_allclose(np.std(units, axis=0), predicted, rtol=0.2)


@pytest.mark.filterwarnings("ignore::latent.IdentifiabilityWarning")
@pytest.mark.parametrize("lam", [1e-5, 1e-3, 3e-2])
def test_l0_finds_the_best_of_all_supports(lam):
    K = np.cov(gaussian_samples(KITE, 500, np.random.default_rng(1)).T)
    K /= K.max()
    pairs = list(itertools.combinations(range(5), 2))
    units = [
        nx.to_numpy_array(nx.Graph([pair, *zip(range(5), range(5))]), range(5)) for pair in pairs
    ]
    columns = np.array([literal.delta(K) @ (unit - np.eye(5)).ravel() for unit in units]) / 2**0.5
    supports = (s for size in range(1, 11) for s in itertools.combinations(range(10), size))
    best = min(supports, key=lambda s: np.linalg.svdvals(columns[list(s)])[-1] ** 2 + lam * len(s))
    fit = latent.graph_from_matrix(K, n_samples=500, method="l0", lam=lam)
    assert list(fit.graph.edges) == [pairs[k] for k in best]


def test_half_the_sample_reverses_the_criterion():
    rng = np.random.default_rng(1)
    samples = gaussian_samples(kite_plus(10, 5, rng), 20_000, rng)
    whole, half = (latent.backward_path(samples, half=flag) for flag in (False, True))
    true = whole.sizes == 15
    assert whole.criteria[true] > whole.criteria[0]
    assert half.criteria[true] < half.criteria[0]
    assert whole.to_frame()["criterion"].iloc[-1] > 10 * whole.criteria[true]
    np.testing.assert_array_equal(half.plot().lines[0].get_ydata(), half.criteria)
