"""The nonnegative Lasso."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.linear_model import Lasso

import highdim as hd
from highdim.regression.certificates import penalized_gap
from highdim.regression.problem import RegressionProblem
from tests.highdim.references import KINDS, assert_lasso_optimal, awkward, sparse_model

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("kind", KINDS)
@given(seeds, st.sampled_from([0.5, 0.05, 1e-4]))
def test_optimality_conditions_at_one_penalty_and_on_the_path(kind, seed, share):
    X, _, y = awkward(kind, seed)
    lam = share * np.abs(X.T @ y).max() / len(y)
    fit, path = hd.lasso(X, y, lam, positive=True), hd.lasso_path(X, y, positive=True)
    assert fit.status == path.status == "optimal"
    assert_lasso_optimal(X, y, fit.coef, lam, positive=True)
    assert_lasso_optimal(X, y, path.at(lam), lam, positive=True)


@pytest.mark.parametrize(("n", "p"), [(80, 400), (60, 60), (900, 400)])
@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "correlated"])
def test_larger_problems(kind, n, p):
    X, _, y = awkward(kind, 1, n, p)
    lam = 1e-4 * np.abs(X.T @ y).max() / n
    assert_lasso_optimal(X, y, hd.lasso(X, y, lam, positive=True).coef, lam, positive=True)


@given(seeds)
def test_without_a_penalty_it_is_nonnegative_least_squares(seed):
    X, _, y = awkward("gaussian", seed)
    fit = hd.lasso(X, y, 0, positive=True)
    assert fit.status == "optimal"
    assert np.linalg.norm(y - X @ fit.coef) == pytest.approx(nnls(X, y)[1], abs=1e-8)


def test_the_regressor_agrees_with_scikit_learn():
    X, _, y = sparse_model(40, 90, 6, 0.5)
    peer = Lasso(0.1, positive=True, tol=1e-13, max_iter=10**5).fit(X + 3, y - 20)
    ours = hd.LassoRegressor(0.1, positive=True).fit(X + 3, y - 20)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-9)
    assert ours.intercept_ == pytest.approx(peer.intercept_)


def test_negative_effects_give_zero_and_are_not_taken_for_noise():
    X, beta, y = sparse_model(100, 300, 4, 0.1)
    assert (beta < 0).any()
    assert hd.lasso(X, y, positive=True).sigma == pytest.approx(0.1, rel=0.25)
    fit = hd.lasso(np.eye(3), [-1, -2, -3], 0, positive=True)
    assert (fit.status, fit.coef.tolist()) == ("optimal", [0, 0, 0])


def test_the_check_refuses_a_negative_coefficient_and_a_missed_column():
    problem = RegressionProblem.of(np.eye(2), [1.0, -1.0], positive=True)

    def gap(*coef):
        rest = problem.y - coef
        return penalized_gap(problem, np.array(coef), rest, rest, 0.25)[0]

    assert gap(0.75, 0) < 1e-12
    assert gap(0.75, -0.75) > 0.01
    assert gap(0, 0) > 0.01
