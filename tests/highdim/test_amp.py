import numpy as np
import pytest
from numpy.testing import assert_allclose

import highdim as hd
from tests.highdim.references import sparse_model


@pytest.mark.parametrize("seed", range(6))
def test_a_fixed_point_is_a_lasso_solution(seed):
    X, _, y = sparse_model(150, 300, 15, 1.0, seed)
    fit = hd.amp(X, y)
    assert fit.status == "optimal"
    assert_allclose(fit.coef, hd.lasso(X, y, fit.lam).coef, atol=1e-7)
    plain = hd.amp(X, y, 1.5, max_iter=200)
    assert not plain.polished
    assert_allclose(plain.coef, hd.lasso(X, y, plain.lam).coef, atol=1e-7)
    assert hd.amp(X, y, max_iter=3).status == "bound"


def test_follows_state_evolution():
    X, beta, y = sparse_model(800, 1600, 160, 0.2 * np.sqrt(800))
    fit, limit = hd.amp(X, y, 1.5), hd.state_evolution(0.5, beta, sigma=0.2, tau=1.5)
    assert_allclose(fit.noise[:6], limit.history[:6], rtol=0.12)
    assert np.mean((fit.coef - beta) ** 2) == pytest.approx(limit.amse, rel=0.2)
    assert fit.lam == pytest.approx(limit.lam, rel=0.1)


def test_units_do_not_matter():
    X, beta, y = sparse_model(150, 300, 10, 0.0)
    assert_allclose(hd.amp(1e-7 * X, 1e9 * y, max_iter=200).coef / 1e16, beta, atol=1e-8)


def test_divergence_is_an_error():
    X, _, y = sparse_model(250, 500, 25, 0.1)
    with pytest.raises(hd.DivergenceError, match="mean zero"):
        hd.amp(X + 0.2, y)
