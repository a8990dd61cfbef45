import pickle

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import highdim as hd

UNIFORM = stats.uniform()
both = pytest.mark.parametrize("design", ["bernoulli", "rademacher"])


def additive(x):
    return x[:, 0] ** 2 + 4 * x[:, 0] + 4 * x[:, 1] + 10 * x[:, 2]


@both
def test_example_of_de_castro_and_janon(design):
    sizes = []

    def counted(x):
        sizes.append(len(x))
        return additive(x)

    result = hd.pick_freeze(counted, [UNIFORM] * 300, design=design, n_sets=30)
    assert_array_equal(result.support, [0, 1, 2])
    assert (
        np.abs(result.indices[:3] - [0.177694, 0.113422, 0.708885]) < 4 * result.errors[:3]
    ).all()
    assert result.errors.max() < 0.04
    assert result.evaluations == sum(sizes) == {"bernoulli": 31, "rademacher": 61}[design] * 2000
    assert (result.status, result.additive) == ("ok", True)


@both
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-200), (-5e200, 1e200)])
def test_offsets_and_units(design, offset, unit):
    result = hd.pick_freeze(
        lambda x: offset + unit * x[:, 0] + 2 * unit * x[:, 1], [UNIFORM] * 3, design=design
    )
    assert_allclose(result.indices, [0.2, 0.8, 0], atol=0.04)
    assert result.indices[2] == 0
    assert result.additive


@both
def test_interactions_are_reported_and_kept_out_of_the_indices(design):
    def function(x):
        return x[:, 0] + 6 * (x[:, 1] - 0.5) * (x[:, 2] - 0.5)

    result = hd.pick_freeze(function, [UNIFORM] * 6, design=design, n_sets=60)
    assert (result.status, result.additive) == ("not additive", False)
    assert "not additive" in repr(result)
    assert result.interaction == pytest.approx(0.75, abs=0.15)
    assert_allclose(result.indices, [0.25, 0, 0, 0, 0, 0], atol=0.05)


def test_a_weak_interaction_is_seen():
    result = hd.pick_freeze(lambda x: additive(x) + 0.2 * x[:, 0] * x[:, 3], [UNIFORM] * 5)
    assert not result.additive
    assert_allclose(result.indices, [0.18, 0.11, 0.71, 0, 0], atol=0.05)


@both
def test_too_many_active_inputs_are_reported(design):
    result = hd.pick_freeze(
        lambda x: x[:, :60].sum(axis=1), [UNIFORM] * 100, design=design, n_sets=30, n_samples=500
    )
    assert result.status == "not sparse"


def test_two_steps_any_workers_and_single_points_agree():
    inputs = {"=a": stats.norm(), "b": stats.Normal(mu=0, sigma=2), "c": stats.poisson(3)}
    options = {"n_samples": 100, "seed": 5}
    plan = pickle.loads(pickle.dumps(hd.pick_freeze_plan(inputs, **options)))
    apart = plan.analyze(plan.to_frame().sum(axis=1))
    with parallel_config(backend="threading"):
        together = hd.pick_freeze(sum, inputs, vectorized=False, n_jobs=2, **options)
    assert_allclose(apart.indices, together.indices)
    assert list(apart.to_frame().index) == ["'=a", "b", "c"]


def test_bad_functions_and_inputs():
    inputs = [UNIFORM] * 3
    with pytest.raises(ValueError, match="constant"):
        hd.pick_freeze(lambda x: np.full(len(x), 0.1), inputs)
    with pytest.raises(ValueError, match="output holds NaN"):
        hd.pick_freeze(lambda x: x[:, 0] * np.nan, inputs)
    with pytest.raises(ValueError, match="vectorized=False"):
        hd.pick_freeze(lambda x: x[0] + x[1], inputs)
    with pytest.raises(TypeError, match=r"inputs\[0\] must be a scipy.stats"):
        hd.pick_freeze_plan([(0, 1)])
    with pytest.raises(ValueError, match="one value for each"):
        hd.pick_freeze_plan(inputs).analyze([1, 2])
