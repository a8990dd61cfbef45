import importlib
import pickle
import warnings
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import highdim as hd
from highdim.regression.certificates import penalized_gap
from highdim.regression.problem import RegressionProblem
from tests.highdim.references import KINDS, assert_lasso_optimal, awkward, sparse_model

seeds = st.integers(0, 10**6)
ESTIMATORS = [
    hd.lasso,
    hd.constrained_lasso,
    hd.sqrt_lasso,
    hd.thresholded_lasso,
    hd.noisy_basis_pursuit,
    hd.dantzig,
    hd.ridge,
]


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1, 1e9, 1e200])
def test_tied_design_at_any_scale(scale):
    X, y = [[1, 1, -1], [-1, 0, 0], [1, 0, -1]], scale * np.array([-1, 0, -1])
    fit = hd.lasso(X, y, 0.05 * scale)
    assert_allclose(fit.coef / scale, [0, 0, 0.925], atol=1e-14)
    assert fit.status == "optimal"
    assert_allclose(hd.lasso_path(X, y).at(0.05 * scale), fit.coef, atol=1e-14 * scale)


@pytest.mark.parametrize("kind", KINDS)
@given(seeds, st.sampled_from([0.5, 0.05, 1e-4]))
def test_optimality_conditions(kind, seed, share):
    X, _, y = awkward(kind, seed)
    lam = share * np.abs(X.T @ y).max() / len(y)
    fit = hd.lasso(X, y, lam)
    assert_lasso_optimal(X, y, fit.coef, lam)
    assert fit.status == "optimal"


@pytest.mark.parametrize(
    ("n", "p", "share"), [(80, 400, 0.1), (80, 400, 1e-4), (900, 250, 1e-3), (60, 60, 1e-3)]
)
@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "correlated"])
def test_larger_problems(kind, n, p, share):
    X, _, y = awkward(kind, 1, n, p)
    lam = share * np.abs(X.T @ y).max() / n
    assert_lasso_optimal(X, y, hd.lasso(X, y, lam).coef, lam)


def test_agrees_with_coordinate_descent():
    X, _, y = sparse_model(40, 90, 5, 0.5)
    peer = Lasso(0.1, tol=1e-13, max_iter=10**5).fit(X + 3, y + 7)
    fit = hd.lasso(X + 3, y + 7, 0.1, intercept=True)
    assert_allclose(fit.coef, peer.coef_, atol=1e-9)
    assert_allclose(fit.predict(X), peer.predict(X), atol=1e-8)
    loss = np.mean((y + 7 - peer.predict(X + 3)) ** 2) / 2
    assert fit.value == pytest.approx(loss + 0.1 * np.abs(peer.coef_).sum())


def test_the_gap_bounds_the_excess_of_a_wrong_answer():
    X, _, y = sparse_model(20, 30, 3, 0.5)
    problem = RegressionProblem.of(X, y)
    best, wrong = hd.lasso(X, y, 0.1), hd.lasso(X, y, 0.12).coef
    rest = (y - X @ wrong) / problem.y_unit
    gap, _ = penalized_gap(problem, wrong / problem.y_unit, rest, rest, problem.level(0.1))
    value = np.mean((y - X @ wrong) ** 2) / 2 + 0.1 * np.abs(wrong).sum()
    assert gap >= 1 - best.value / value > 1e-4


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_all_forms_meet_the_penalised_one(kind, seed):
    X, _, y = awkward(kind, seed)
    lam = 0.1 * np.abs(X.T @ y).max() / len(y)
    if lam < 1e-9:
        return
    coef = hd.lasso(X, y, lam).coef
    rms = np.sqrt(np.mean((y - X @ coef) ** 2))
    for fit in (
        hd.constrained_lasso(X, y, np.abs(coef).sum()),
        hd.noisy_basis_pursuit(X, y, rms),
    ):
        assert_allclose(X @ fit.coef, X @ coef, atol=1e-7 * np.abs(y).max())
        assert fit.lam == pytest.approx(lam, rel=1e-5)
        assert fit.status == "optimal"
    root = hd.sqrt_lasso(X, y, lam / rms)
    assert root.value == pytest.approx(rms + lam / rms * np.abs(coef).sum())
    assert root.status == "optimal"


def test_the_end_of_the_path_is_basis_pursuit():
    X, _, y = sparse_model(15, 40, 3, 0.5)
    expected = hd.basis_pursuit(X, y).coef
    for fit in (hd.lasso(X, y, 0), hd.sqrt_lasso(X, y, 1e-4), hd.constrained_lasso(X, y, 1e6)):
        assert_allclose(fit.coef, expected, atol=1e-10)
        assert fit.status == "optimal"


def test_diabetes_knots_of_efron_hastie_johnstone_and_tibshirani():
    path = hd.lasso_path(*load_diabetes(return_X_y=True), intercept=True)
    knots = [949.4353, 889.3138, 452.8957, 316.0734, 130.1295, 88.7843, 68.9648, 19.9812]
    assert_allclose(path.knots, [*knots, 5.4775, 5.0882, 2.1823, 1.3104], atol=6e-5)
    assert_array_equal(path.order + 1, [3, 9, 4, 7, 2, 10, 5, 8, 6, 1])
    assert path.status == "optimal"


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_the_path_is_optimal_between_its_knots(kind, seed):
    X, _, y = awkward(kind, seed)
    path = hd.lasso_path(X, y)
    assert path.lams[-1] == 0
    assert path.status == "optimal"
    for lam in (path.lams[1:] + path.lams[:-1]) / 2:
        assert_lasso_optimal(X, y, path.at(lam), lam)


def test_a_path_can_stop_early():
    X, _, y = sparse_model(20, 30, 3, 0.5)
    whole = hd.lasso_path(X, y)
    assert_allclose(hd.lasso_path(X, y, max_knots=4).lams, whole.lams[:4])
    short = hd.lasso_path(X, y, min_lam=0.3)
    assert_allclose(short.coefs[-1], hd.lasso(X, y, 0.3).coef, atol=1e-12)
    with pytest.raises(ValueError, match="where this path ends"):
        short.at(0.1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_defaults_do_not_depend_on_units_offsets_or_order(estimator):
    X, _, y = sparse_model(60, 120, 3, 0.3)
    rng = np.random.default_rng(1)
    units, order = 10 ** rng.uniform(-8, 8, 120), rng.permutation(120)
    plain = estimator(X, y, intercept=True)
    moved = estimator(((X + 5) * units)[:, order], 1e-9 * (y + 100), intercept=True)
    assert_allclose(moved.coef * units[order] * 1e9, plain.coef[order], atol=1e-8)
    assert plain.status == moved.status == "optimal"


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1])
def test_defaults_find_a_sparse_vector(estimator):
    X, beta, y = sparse_model(150, 400, 5, 0.3)
    assert np.abs(estimator(X, y).coef - beta).max() < 0.3


def test_thresholding_finds_the_support_and_removes_the_bias():
    X, beta, y = sparse_model(150, 400, 5, 0.3)
    fit = hd.thresholded_lasso(X, y)
    assert_array_equal(fit.support, np.flatnonzero(beta))
    assert_allclose(fit.coef[fit.support], np.linalg.lstsq(X[:, fit.support], y)[0])


@pytest.mark.parametrize(
    ("n", "p", "s"), [(100, 500, 0), (100, 500, 8), (200, 20, 15), (40, 25, 25), (25, 100, 0)]
)
def test_the_noise_estimate_is_centred(n, p, s):
    estimates = [hd.estimate_sigma(*sparse_model(n, p, s, 0.2, k)[::2]) for k in range(12)]
    assert np.mean(estimates) == pytest.approx(0.2, rel=0.12)


def test_without_noise_the_default_is_exact():
    X, beta, y = sparse_model(50, 100, 4, 0.0)
    for estimator in ESTIMATORS[:-1]:
        assert_allclose(estimator(X, y).coef, beta, atol=1e-10)


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
def test_baselines(shape):
    X, _, y = sparse_model(*shape, 3, 0.5)
    assert_allclose(hd.least_squares(X, y).coef, np.linalg.pinv(X) @ y, atol=1e-12)
    for lam in (1e-8, 0.3):
        peer = Ridge(lam * len(y), solver="svd").fit(X, y)
        assert_allclose(hd.ridge(X, y, lam, intercept=True).coef, peer.coef_, atol=1e-9)


def test_least_squares_keeps_a_column_in_tiny_units():
    X, _, y = sparse_model(30, 3, 3, 0.5)
    fit = hd.least_squares(X * [1e-12, 1, 1e12], y, intercept=True)
    assert_allclose(fit.coef * [1e-12, 1, 1e12], LinearRegression().fit(X, y).coef_)


def test_ridge_minimises_generalised_cross_validation():
    X, _, y = sparse_model(30, 20, 20, 3.0)

    def score(lam):
        hat = X @ np.linalg.solve(X.T @ X + 30 * lam * np.eye(20), X.T)
        return np.sum((y - hat @ y) ** 2) / (30 - np.trace(hat)) ** 2

    lam = hd.ridge(X, y, standardize=False).lam
    assert score(lam) < min(score(1.3 * lam), score(lam / 1.3))


def test_containers_and_results():
    X, _, y = awkward("ties", 3, 8, 3)
    expected = hd.lasso(X, y, 0.01).coef
    for other in (X.astype(int).tolist(), X.astype("f4"), sparse.csr_array(X), X.copy("F")):
        assert_allclose(hd.lasso(other, y[:, None], 0.01).coef, expected)
    frame = pd.DataFrame(X, columns=["=a", "<b>", "c"])
    fit = pickle.loads(pickle.dumps(hd.lasso(frame, pd.Series(y), 0.01)))
    assert list(fit.to_frame().index) == ["'=a", "<b>", "c"]
    assert "<b>" not in fit._repr_html_()
    assert_allclose(fit.predict(frame.iloc[:, ::-1]), X @ expected)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, hd.basis_pursuit, hd.least_squares, hd.amp])
def test_bad_and_degenerate_data(estimator):
    X, _, y = sparse_model(6, 9, 1, 0.1)
    X.flags.writeable = y.flags.writeable = False
    with pytest.raises(ValueError, match="y holds NaN at index 0"):
        estimator(X, y * np.nan)
    with pytest.raises(ValueError, match="one entry per row"):
        estimator(X, y[1:])
    assert not estimator(X, 0 * y).coef.any()
    assert not estimator(0 * X, 0 * y).coef.any()


def test_conflicting_tuning_is_refused():
    with pytest.raises(ValueError, match="not both"):
        hd.lasso([[1]], [1], 0.1, sigma=1)


@pytest.mark.parametrize("shape", [(150, 40), (60, 3500)])
@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "binary", "low rank"])
def test_tall_and_wide_paths(kind, shape):
    X, _, y = awkward(kind, 2, *shape)
    path = hd.lasso_path(X, y)
    assert path.status == "optimal"
    for lam in path.lams[0] * np.array([0.3, 1e-2, 1e-4]):
        assert_lasso_optimal(X, y, path.at(lam), lam)


def test_rows_are_paired_by_their_labels():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    shuffled = y.sample(frac=1, random_state=0)
    assert_array_equal(hd.lasso(X, shuffled, 0.1).coef, hd.lasso(X, y.to_numpy(), 0.1).coef)
    assert hd.spacing_test(X, shuffled).pvalue == hd.spacing_test(X, y.to_numpy()).pvalue


@pytest.mark.parametrize(
    ("n", "p", "s", "positive", "order", "pivots"),
    [
        (1000, 120, 60, False, "C", False),
        (350, 350, 90, False, "F", False),
        (400, 300, 30, True, "C", False),
        (600, 3100, 8, False, "C", False),
        (150, 800, 40, False, "F", True),
    ],
)
def test_large_designs_are_swept_and_pivoted_only_if_need_be(
    n, p, s, positive, order, pivots, monkeypatch
):
    rng = np.random.default_rng(n)
    X = np.asarray(rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p), order=order)
    X[:, -1] = 0
    y = X[:, :s] @ rng.normal(0.5, 1, s) + rng.normal(size=n)
    module = importlib.import_module("highdim.regression.lasso")
    finish = Mock(wraps=module.piece_near)
    monkeypatch.setattr(module, "piece_near", finish)
    monkeypatch.delattr(module, "descend")
    fit = hd.lasso(X, y, 0.1, positive=positive)
    peer = Lasso(0.1, fit_intercept=False, positive=positive, tol=1e-13, max_iter=10**5).fit(X, y)
    assert_allclose(fit.coef, peer.coef_, atol=1e-8)
    assert (fit.status, finish.called) == ("optimal", pivots)


@pytest.mark.parametrize("unit", [1e-50, 1.0, 1e50])
@pytest.mark.parametrize("order", ["C", "F"])
def test_sweeps_in_single_precision_lose_neither_range_nor_digits(unit, order, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(701, 200))
    X[:, 1:] += 0.5 * X[:, :-1]
    y = X[:, :60] @ rng.normal(size=60) + rng.normal(size=701)
    peer = Lasso(0.02, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(X, y)
    module = importlib.import_module("highdim.regression.lasso")
    monkeypatch.delattr(module, "piece_near")
    monkeypatch.delattr(module, "descend")
    fit = hd.lasso(np.asarray(unit * X, order=order), y, 0.02 * unit)
    assert_allclose(unit * fit.coef, peer.coef_, rtol=0, atol=1e-10)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_entry_that_is_not_finite_is_named(bad):
    X = np.ones((3, 2))
    X[2, 1] = bad
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=r"\(2, 1\)"):
        hd.lasso(X, [1, 2, 3], 0.1, intercept=True)
