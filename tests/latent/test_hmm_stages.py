"""Each stage of the fit, against exact moments, finite differences and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize

from benchmarks.latent.models import gaussian_chain
from latent.chains import boundaries, project_rows, stationary, window_counts
from latent.hmm.binning import bin_sample
from latent.hmm.contrast import contrast
from latent.hmm.likelihood import Likelihood
from latent.hmm.recursions import locate
from latent.hmm.selection import select_size
from latent.hmm.spectral import spectral_estimate

seeds = st.integers(0, 10**6)


def exact_law(seed, symbols=7, states=3):
    rng = np.random.default_rng(seed)
    A = rng.dirichlet(np.ones(symbols), states).T
    Q = 0.5 * np.eye(states) + 0.5 * rng.dirichlet(np.ones(states), states)
    law = np.linalg.svd(Q.T - np.eye(states))[2][-1]
    law /= law.sum()
    return A, Q, np.einsum("x,xy,yz,ax,by,cz->abc", law, Q, Q, A, A, A)


@given(seeds)
def test_exact_moments_give_back_the_parameters(seed):
    A, Q, T = exact_law(seed)
    moments = T.sum(axis=(1, 2)), T.sum(axis=2), T.sum(axis=1), T
    found, transitions = spectral_estimate(*moments, 3, np.random.default_rng(seed))
    order = np.argsort(found[0])[np.argsort(np.argsort(A[0]))]
    np.testing.assert_allclose(found[:, order], A, atol=1e-8)
    np.testing.assert_allclose(transitions[np.ix_(order, order)], Q, atol=1e-8)


def test_independent_moments_have_no_spectral_estimate():
    p = np.array([0.2, 0.3, 0.5])
    moments = p, np.outer(p, p), np.outer(p, p), np.einsum("a,b,c->abc", p, p, p)
    assert spectral_estimate(*moments, 2, np.random.default_rng(0)) is None


@given(seeds)
def test_contrast_is_the_distance_to_the_table_and_has_exact_gradients(seed):
    A, Q, own = exact_law(seed)
    T = exact_law(seed + 1)[2]
    value, d_A, d_Q = contrast(A, Q, T)
    assert value == pytest.approx(((own - T) ** 2).sum() - (T**2).sum(), abs=1e-12)
    rng, step = np.random.default_rng(seed), 1e-6
    dA, dQ = rng.standard_normal(A.shape), rng.standard_normal(Q.shape)
    dQ -= dQ.mean(axis=1, keepdims=True)
    ahead, behind = (contrast(A + s * dA, Q + s * dQ, T)[0] for s in (step, -step))
    slope = np.vdot(d_A, dA) + np.vdot(d_Q, dQ)
    assert slope == pytest.approx((ahead - behind) / (2 * step), abs=1e-8)


def test_likelihood_has_exact_gradients():
    y = gaussian_chain(400)[0][:, None]
    y[::7] = np.nan
    likelihood = Likelihood(bin_sample(y, boundaries([150, 250], 400), None), "spline", 5)

    def evaluate(x):
        rows = np.exp(x[15:]).reshape(4, 3)
        return likelihood.evaluate(x[:15].reshape(5, 3), rows / rows.sum(axis=1, keepdims=True))

    x = np.random.default_rng(0).standard_normal(27)
    gradient = np.concatenate([part.ravel() for part in evaluate(x)[1:]])
    np.testing.assert_allclose(gradient, approx_fprime(x, lambda x: evaluate(x)[0]), atol=1e-4)


@pytest.mark.parametrize("rule", ["slope", "jump"])
def test_both_rules_double_the_slope_of_the_noise(rule):
    sizes, count = np.arange(2, 51), 10**4
    bias = np.maximum(12 - sizes, 0) ** 2 * 0.01
    selection = select_size(
        rule, sizes, sizes, bias - 5 * sizes / count - 1e-12 * sizes**2, count, 2
    )
    assert selection.size == 12
    assert selection.rho == pytest.approx(10 / np.log(count), rel=1e-3)


def test_no_window_crosses_two_sequences_or_a_gap():
    symbols = np.array([0, 1, 0, 1, 1, 1, 2, 0, 0, 0, 1])  # 2 is missing
    counts = window_counts(symbols, boundaries([3, 7, 1], 11), 2, (0, 1, 2))
    assert {tuple(index) for index in np.argwhere(counts)} == {(0, 1, 0), (1, 1, 1), (0, 0, 0)}
    assert counts.sum() == 3


@given(seeds)
def test_projection_and_stationary_law(seed):
    matrix = np.random.default_rng(seed).standard_normal((3, 3))
    Q = project_rows(matrix)
    nearest = minimize(
        lambda x: ((x - matrix[0]) ** 2).sum(),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(Q[0], nearest.x, atol=1e-5)
    np.testing.assert_allclose(stationary(Q) @ Q, stationary(Q), atol=1e-9)


@given(seeds, st.integers(2, 400), st.sampled_from([0, 1, 20]))
def test_locating_agrees_with_numpy(seed, cells, skew):
    rng = np.random.default_rng(seed)
    edges = np.sort(rng.standard_normal(cells + 1) * np.exp(skew * rng.standard_normal(cells + 1)))
    values = np.concatenate([edges, rng.standard_cauchy(600), [-1e300, 1e300]])
    expected = (np.searchsorted(edges, values, side="right") - 1).clip(0, cells - 1)
    np.testing.assert_array_equal(locate(np.append(values, np.nan), edges), [*expected, cells])
