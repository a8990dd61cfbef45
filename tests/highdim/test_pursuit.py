import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import highdim as hd
from tests.highdim.references import KINDS, awkward, highs_dantzig, highs_pursuit, sparse_model


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.02, 1e-3]))
def test_same_optimum_as_highs(kind, seed, share):
    X, beta, y = awkward(kind, seed)
    fit = hd.basis_pursuit(X, X @ beta)
    assert fit.value == pytest.approx(highs_pursuit(X, X @ beta), rel=1e-6)
    assert_allclose(X @ fit.coef, X @ beta, atol=1e-8)
    bound = share * np.abs(X.T @ y).max()
    selector = hd.dantzig(X, y, bound)
    assert selector.value == pytest.approx(highs_dantzig(X, y, bound), rel=1e-5)
    assert np.abs(X.T @ (y - X @ selector.coef)).max() <= bound * (1 + 1e-7) + 1e-12
    assert fit.status == selector.status == "optimal"


@pytest.mark.parametrize("kind", KINDS)
def test_working_sets_end_at_a_primal_dual_pair(kind):
    X, _, y = awkward(kind, 5, 90, 500)
    target = X @ np.random.default_rng(0).standard_normal(500)
    fit = hd.basis_pursuit(X, target)
    assert_allclose(X @ fit.coef, target, atol=1e-9 * np.abs(target).max())
    assert np.abs(X.T @ fit.dual).max() <= 1 + 1e-8
    assert target @ fit.dual == pytest.approx(np.abs(fit.coef).sum(), rel=1e-8)

    bound = 0.003 * np.abs(X.T @ y).max()
    fit = hd.dantzig(X, y, bound)
    assert np.abs(X.T @ (y - X @ fit.coef)).max() <= bound * (1 + 1e-8)
    assert np.abs(X.T @ (X @ fit.dual)).max() <= 1 + 1e-8
    dual_value = y @ X @ fit.dual - bound * np.abs(fit.dual).sum()
    assert dual_value == pytest.approx(np.abs(fit.coef).sum(), rel=1e-8)


@pytest.mark.parametrize("shape", [(30, 80), (120, 600), (300, 200)])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_exact_recovery_with_exact_zeros(shape, scale):
    X, beta, y = sparse_model(*shape, 4, 0.0)
    for fit in (hd.basis_pursuit(X, scale * y), hd.dantzig(X, scale * y, 0)):
        assert_allclose(fit.coef / scale, beta, atol=1e-11)
        assert_array_equal(fit.support, np.flatnonzero(beta))


def test_equations_may_have_any_units():
    X, _, y = sparse_model(12, 30, 3, 1.0)
    units = 10.0 ** np.linspace(-10, 10, 12)
    assert_allclose(
        hd.basis_pursuit(X * units[:, None], y * units).coef, hd.basis_pursuit(X, y).coef
    )


@pytest.mark.parametrize("shape", [(10, 3), (500, 100)])
def test_inconsistent_equations_are_refused(shape):
    X, _, y = sparse_model(*shape, 2, 1.0)
    with pytest.raises(ValueError, match="has no solution"):
        hd.basis_pursuit(X, y)
    with pytest.raises(ValueError, match="least root mean square residual"):
        hd.noisy_basis_pursuit(X, y, 0.01)


def test_default_bound_of_candes_and_tao():
    X, _, y = sparse_model(30, 100, 2, 0.1)
    fit = hd.dantzig(X / np.linalg.norm(X, axis=0), y, sigma=0.1, standardize=False)
    assert fit.tuning["bound"] == pytest.approx(0.1 * np.sqrt(2 * np.log(100)))


def test_batched_updates_of_a_large_tableau():
    X, _, y = sparse_model(500, 1500, 200, 1.0)
    fit = hd.dantzig(X, y, 5.0)
    assert np.abs(X.T @ (y - X @ fit.coef)).max() <= 5 * (1 + 1e-8)
    assert np.abs(X.T @ (X @ fit.dual)).max() <= 1 + 1e-8
    assert y @ X @ fit.dual - 5 * np.abs(fit.dual).sum() == pytest.approx(fit.value, rel=1e-9)
