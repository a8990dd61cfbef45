import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.stats import kstest, norm
from sklearn.datasets import load_diabetes

import highdim as hd
from highdim.inference.tails import student_log_tail
from tests.highdim.references import sparse_model


def test_diabetes():
    result = hd.spacing_test(*load_diabetes(return_X_y=True), intercept=True)
    assert_allclose([*result.knots, result.sigma], [949.43526, 889.31379, 62.51512], atol=1e-5)
    assert result.pvalue == pytest.approx(7.3094e-5, rel=1e-4)
    assert (result.index, result.dof) == (2, 440)


@given(st.integers(0, 10**6))
def test_knots_are_those_of_the_path(seed):
    X, _, y = sparse_model(8, 15, 2, 1.0, seed)
    knots = hd.lasso_path(X / np.linalg.norm(X, axis=0), y, max_knots=2).knots
    result = hd.spacing_test(X, y, sigma=2)
    assert_allclose(result.knots, knots)
    assert result.pvalue == pytest.approx(norm.sf(knots[0] / 2) / norm.sf(knots[1] / 2))


def test_far_tails():
    assert hd.spacing_test(np.eye(2), [40, 39.9], sigma=1).pvalue == pytest.approx(0.0183614852105)
    y = np.zeros(5001)
    y[:3] = 60, 59.9, np.sqrt(5000 - 59.9**2)
    assert hd.spacing_test(np.eye(5001, 2), y).pvalue == pytest.approx(0.0305354608027)
    assert hd.spacing_test(np.eye(2), [1e3, 0], sigma=1).log_pvalue == pytest.approx(
        norm.logsf(1e3) + np.log(2)
    )


@pytest.mark.parametrize(("t", "dof"), [(3, 2), (1e14, 30), (60, 5000), (31, 10**6), (500, 800)])
def test_student_tail_against_high_precision(t, dof):
    with mpmath.workdps(30):
        a, x = mpmath.mpf(dof) / 2, dof / (dof + mpmath.mpf(t) ** 2)
        mean = mpmath.quad(
            lambda e: mpmath.exp(-e) / mpmath.sqrt(1 - x * mpmath.exp(-e / a)), [0, 99]
        )
        expected = a * mpmath.log(x) + mpmath.log(mean / (2 * a * mpmath.beta(a, 0.5)))
    assert student_log_tail(np.array([float(t)]), dof)[0] == pytest.approx(
        float(expected), rel=1e-11
    )


@pytest.mark.parametrize(
    ("n", "p", "correlation"),
    [(50, 100, 0), (50, 100, 0.9), (100, 50, 0.5), (100, 10, 0), (3, 1, 0)],
)
def test_uniform_under_the_null(n, p, correlation):
    draws = hd.simulate_spacing(hd.gaussian_design(n, p, correlation=correlation), trials=8000)
    assert kstest(draws.spacing, "uniform").pvalue > 0.005
    assert kstest(draws.t_spacing, "uniform").pvalue > 0.005


@pytest.mark.parametrize("p", [3, 20])
@pytest.mark.parametrize("sigma", [None, 2.0])
def test_uniform_with_covariance_intercept_and_nuisance(p, sigma):
    rng = np.random.default_rng(p)
    X, trend = rng.standard_normal((7, p)) + 2, np.arange(7.0)
    covariance = toeplitz(0.8 ** np.arange(7)) * np.outer(1 + trend, 1 + trend)
    options = {"covariance": covariance, "intercept": True, "nuisance": trend}
    Y = rng.multivariate_normal(50 - 9 * trend, 4 * covariance, 500)
    pvalues = [hd.spacing_test(X, y, sigma=sigma, **options).pvalue for y in Y]
    assert kstest(pvalues, "uniform").pvalue > 0.005
    draws = hd.simulate_spacing(X, trials=8000, **options)
    assert kstest(draws.spacing if sigma else draws.t_spacing, "uniform").pvalue > 0.005


def test_general_covariance_follows_the_formula():
    X, _, y = sparse_model(6, 9, 1, 1.0)
    covariance = toeplitz(0.5 ** np.arange(6))
    X = X / np.sqrt(np.diag(X.T @ covariance @ X))
    U, R = X.T @ y, X.T @ covariance @ X
    i = np.abs(U).argmax()
    V, r = np.delete(U - R[i] * U[i], i), np.delete(R[i], i) * np.sign(U[i])
    expected = norm.sf(abs(U[i])) / norm.sf(max(*(V / (1 - r)), *(-V / (1 + r))))
    assert hd.spacing_test(X, y, sigma=1, covariance=covariance).pvalue == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_units_copies_and_empty_columns_change_nothing(unit):
    X, beta, y = sparse_model(12, 6, 1, 2.0)
    expected = hd.spacing_test(X, y, intercept=True).pvalue
    padded = np.hstack([X * unit, -3 * X, np.zeros((12, 1)), np.full((12, 1), 0.1)])
    assert hd.spacing_test(padded, unit * (y + 5), intercept=True).pvalue == pytest.approx(expected)
    assert hd.spacing_test(X, y + X @ beta, intercept=True, null=beta).pvalue == pytest.approx(
        expected
    )


def test_degenerate_observations():
    X = hd.gaussian_design(6, 4)
    assert hd.spacing_test(X, np.full(6, 0.1), intercept=True).pvalue == 1
    assert hd.spacing_test(X, 3 * X[:, 1]).pvalue == 0
    assert hd.spacing_test(np.eye(3), [2, -2, 0]).pvalue == pytest.approx(1)
    with pytest.raises(ValueError, match="at least 3 rows"):
        hd.spacing_test(X[:2], [1, 2], intercept=True)
    with pytest.raises(ValueError, match="no column to test"):
        hd.spacing_test(np.ones((4, 2)), [1, 2, 3, 4], intercept=True)


@pytest.mark.parametrize("mu", [[2], [3, 1, 0, 0, 0], [9, 9], [50, 49.9, 1], [4] + [0] * 99])
def test_exact_power_against_simulation(mu):
    X = np.eye(len(mu) + 1, len(mu))
    simulated = hd.simulate_spacing(X, mu, trials=10_000).power()[0]
    assert hd.spacing_power(mu) == pytest.approx(simulated, abs=0.015)


@pytest.mark.parametrize("p", [1, 2, 10**6])
def test_power_under_the_null_is_the_level(p):
    assert hd.spacing_power(np.zeros(p), alpha=0.01) == pytest.approx(0.01, rel=1e-7)


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=5))
def test_the_test_is_unbiased(mu):
    assert hd.spacing_power(mu) >= 0.05 - 1e-9
