import pickle

import matplotlib.pyplot as plt
import pytest
from scipy.stats import norm

import highdim as hd
from tests.highdim.references import sparse_model

X, BETA, Y = sparse_model(8, 10, 2, 0.1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hd.lasso(X, Y, 0.1),
        lambda: hd.amp(*sparse_model(100, 200, 2, 0.1)[::2]),
        lambda: hd.lasso_path(X, Y),
        lambda: hd.restricted_isometry(X, 2),
        lambda: hd.null_space_property(X, 1),
        lambda: hd.bounded_normal_mean(1),
        lambda: hd.state_evolution(0.5, BETA, sigma=0.1),
        lambda: hd.phase_diagram([0.3, 0.6], [0.1, 0.9], p=20, trials=2),
        lambda: hd.spacing_test(X, Y),
        lambda: hd.simulate_spacing(X, trials=20),
        lambda: hd.pick_freeze(lambda x: x[:, 0], [norm()] * 2, n_samples=50),
    ],
)
def test_results_pickle_print_and_plot(make):
    result = make()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert len(repr(result).splitlines()) < 20
    if hasattr(result, "plot"):
        assert result.plot().has_data()
        assert len(result.to_frame())
        plt.close()
