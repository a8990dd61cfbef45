"""The error bounds hold on designs whose constants are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space

import highdim as hd

P = 24
X = np.sqrt(P) * null_space(np.ones((1, P))).T  # A regular simplex, with columns of mean square 1.
N = P - 1


@pytest.fixture(scope="module")
def constants():
    return {
        "share": hd.null_space_property(X, 1),
        "Delta": hd.universal_distortion(X, 1, 0.1),
        "isometry": hd.restricted_isometry(X, 2, normalize="sqrt_n"),
        "theta": hd.restricted_orthogonality(X, 1, 2),
    }


def draw(seed, defect):
    rng = np.random.default_rng(seed)
    beta = defect * rng.standard_normal(P)
    beta[0] = 3
    noise = 0.05 * rng.standard_normal(N)
    return beta, X @ beta + noise, np.abs(X.T @ noise).max() / N, np.sqrt(np.mean(noise**2))


@given(st.integers(0, 10**6), st.sampled_from([0, 0.01, 0.3]))
def test_stable_and_robust_recovery(constants, seed, defect):
    beta, y, noise, eta = draw(seed, defect)
    tail, Delta, isometry = hd.sparsity_defect(beta, 1), constants["Delta"], constants["isometry"]

    def error(fit):
        return np.abs(fit.coef - beta).sum()

    exact = error(hd.basis_pursuit(X, X @ beta))
    assert exact <= hd.null_space_bound(constants["share"], tail) + 1e-12 < np.inf
    noisy = hd.noisy_basis_pursuit(X, y, eta)
    for method, fit, lam, level in [
        ("lasso", hd.lasso(X, y, 3 * noise), 3 * noise, noise),
        ("dantzig", hd.dantzig(X, y, N * noise), noise, noise),
        ("noisy_basis_pursuit", noisy, eta, eta),
    ]:
        bound = hd.udp_bound(1, 0.1, Delta, lam=lam, noise=level, tail=tail, method=method)
        assert error(fit) <= bound < np.inf
    l1, l2 = hd.isometry_bound(1, isometry.c_min, isometry.c_max, eta=eta, tail=tail)
    assert error(noisy) <= l1 < np.inf
    assert np.linalg.norm(noisy.coef - beta) <= l2


@given(st.integers(0, 10**6))
def test_bounds_for_sparse_vectors(constants, seed):
    beta, y, noise, _ = draw(seed, 0)
    bound = hd.sup_norm_bound(1, 0.1, constants["Delta"], lam=3 * noise, noise=noise, theta1=1 / N)
    assert bound / 5 < np.abs(hd.lasso(X, y, 3 * noise).coef - beta).max() <= bound
    sigma, delta, theta = 0.05 / np.sqrt(N), constants["isometry"], constants["theta"]
    squared = np.sum((hd.dantzig(X, y, sigma=0.05).coef - beta) ** 2)
    assert squared <= hd.dantzig_bound(1, P, delta, theta, sigma=sigma) < 1
    squared = np.sum((hd.dantzig(X, y, sigma=3 * 0.05).coef - beta) ** 2)
    assert squared <= hd.dantzig_oracle_bound(beta, delta, theta, sigma=sigma, t=0.5) < np.inf


def test_a_failed_hypothesis_proves_nothing():
    assert hd.null_space_bound(0.5, 0) == np.inf
    assert hd.udp_bound(1, 0.25, 1, lam=2, noise=1) == np.inf
    assert hd.udp_bound(1, 0.25, np.inf, lam=9, noise=1) == np.inf
    assert hd.isometry_bound(1, 0.454, 0.454, eta=0) == (np.inf, np.inf)
    assert hd.isometry_bound(1, 0.453, 0.453, eta=0) == (0, 0)
    assert hd.dantzig_bound(1, 10, 0.5, 0.5, sigma=1) == np.inf


def test_the_safe_end_of_an_interval_is_used():
    interval = hd.Constant("share", 0.1, 0.25, None, "")
    assert hd.null_space_bound(interval, 1) == hd.null_space_bound(0.25, 1) == 2 * 4 / 2
