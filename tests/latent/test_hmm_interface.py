"""The recursions against hmmlearn's, invariances, conventions and bad input."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import latent
from benchmarks.latent.models import STICKY_Q, gaussian_chain, reference_hmm
from latent import NonparametricHMM

pytestmark = pytest.mark.filterwarnings("error")
Y = gaussian_chain()[0]


@pytest.fixture(scope="module")
def hmm():
    return NonparametricHMM().fit(Y)


@pytest.fixture(scope="module")
def plane():
    laws = [stats.multivariate_normal(mean) for mean in ([0, 0], [2, 20], [4, 18])]
    y, _ = latent.sample_hmm(0.7 * np.eye(3) + 0.1, laws, 4000)
    return NonparametricHMM(3).fit(y), y


@pytest.mark.parametrize("dim", [1, 2])
def test_recursions_agree_with_hmmlearn(dim, hmm, plane):
    model, y = (hmm, np.append(Y[:997], [np.nan, 50, -9])) if dim == 1 else plane
    y, lengths = y[:1000].copy(), [1, 600, 399]
    y[100:130] = np.nan
    seen = ~np.isnan(y.reshape(1000, -1)[:, 0])
    densities = np.ones((1000, model.n_states_))
    densities[seen] = model.density(y[seen])
    peer = reference_hmm(model.startprob_, model.transmat_)
    score, smoothed = model.score_samples(y, lengths)
    assert score == pytest.approx(peer.score(densities, lengths), rel=1e-10)
    np.testing.assert_allclose(smoothed, peer.predict_proba(densities, lengths), atol=1e-10)
    value, path = peer.decode(densities, lengths)
    assert model.decode(y, lengths)[0] == pytest.approx(value, rel=1e-10)
    assert (model.predict(y, lengths) == path)[seen].all()
    for t in (0, 110, 400):
        np.testing.assert_allclose(model.filter(y)[t], peer.predict_proba(densities[: t + 1])[-1])


def test_a_missing_coordinate_is_integrated_out(plane):
    model, _ = plane
    line = np.linspace(-30, 50, 40_001)
    densities = model.density(np.column_stack([np.full_like(line, 1.5), line]))
    margin = np.trapezoid(densities, line, axis=0) @ model.startprob_
    assert np.exp(model.score([[1.5, np.nan]])) == pytest.approx(margin, rel=3e-3)


def test_turned_densities_integrate_to_one_and_sample_themselves():
    ridge = [[1, 9.9], [9.9, 100]]
    laws = [stats.multivariate_normal([m, 0], ridge) for m in (0, 0.4)]
    model = NonparametricHMM().fit(latent.sample_hmm(STICKY_Q, laws, 4000)[0])
    mesh = np.stack(np.meshgrid(np.linspace(-6, 6, 501), np.linspace(-60, 60, 501)), axis=-1)
    masses = model.density(mesh.reshape(-1, 2)).sum(axis=0) * 0.024 * 0.24
    np.testing.assert_allclose(masses, 1, atol=5e-3)
    y, states = model.sample(20_000)
    np.testing.assert_allclose(np.cov(y[states == 0].T), ridge, rtol=0.12)


def test_samples_follow_the_model(hmm):
    y, states = hmm.sample(50_000, random_state=3)
    grid = np.linspace(-40, 40, 80_001)
    cdf = hmm.density(grid)[:, 1].cumsum() / 1000
    assert stats.kstest(y[states == 1, 0], lambda v: np.interp(v, grid, cdf)).pvalue > 1e-3
    assert states[1:][states[:-1] == 0].mean() == pytest.approx(hmm.transmat_[0, 1], abs=0.01)
    np.testing.assert_array_equal(y, hmm.sample(50_000, random_state=3)[0])


@settings(max_examples=6)
@given(st.integers(-200, 200), st.floats(-1e6, 1e6), st.sampled_from([1, -1]))
def test_units_and_offsets_do_not_matter(hmm, exponent, offset, sign):
    scale = sign * 10.0**exponent
    moved = scale * (Y + offset)
    other = NonparametricHMM().fit(moved)
    np.testing.assert_allclose(other.transmat_[::sign, ::sign], hmm.transmat_, atol=1e-4)
    np.testing.assert_allclose(
        other.predict_proba(moved)[:, ::sign], hmm.predict_proba(Y), atol=2e-3
    )
    assert other.score(moved) + len(Y) * np.log(abs(scale)) == pytest.approx(hmm.score(Y), abs=0.1)


def test_values_at_the_limit_of_precision(hmm):
    np.testing.assert_allclose(NonparametricHMM().fit(Y + 1e15).transmat_, hmm.transmat_, atol=0.01)


def test_the_order_of_the_columns_does_not_matter(plane):
    model, y = plane
    swapped = NonparametricHMM(3).fit(y[:, ::-1])
    np.testing.assert_allclose(swapped.means_[[0, 2, 1], ::-1], model.means_, atol=1e-2)


def test_containers_give_the_same_fit_and_are_left_alone():
    whole = np.round(10 * Y[:1000])
    expected = NonparametricHMM().fit(whole).transmat_
    frozen = whole.copy()
    frozen.flags.writeable = False
    for y in (list(whole), whole.astype(int), whole.astype("f4"), pd.DataFrame(whole), frozen):
        np.testing.assert_array_equal(NonparametricHMM().fit(y).transmat_, expected)


def test_pickle_clone_frames_and_plots(hmm, plane):
    assert pickle.loads(pickle.dumps(hmm)).score(Y) == hmm.score(Y)
    assert clone(NonparametricHMM(3, size=7)).get_params()["size"] == 7
    frame = hmm.selection_.to_frame()
    assert (frame["contrast"] + frame["penalty"]).idxmin() == hmm.size_
    assert hmm.state_count_.to_frame()["pvalue"].lt(1e-3).sum() == 1
    x, density = hmm.plot().lines[1].get_data()
    assert x[density.argmax()] == pytest.approx(3, abs=0.4)
    for ax in (plane[0].plot(), hmm.plot_states(Y), hmm.selection_.plot(), hmm.state_count_.plot()):
        assert len(ax.get_legend().get_texts()) >= 2
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "arguments", "words"),
    [
        ({}, [[]], "empty"),
        ({}, [np.ones(99)], "constant"),
        ({}, [np.full(99, np.nan)], "0 complete"),
        ({}, [Y[:5]], "at least 10"),
        ({}, [np.append(Y, np.inf)], "infinite"),
        ({}, [Y * 1e305], "rescale"),
        ({}, [["a"] * 20], "numbers"),
        ({}, [Y.reshape(2, -1)], "1 or 2 columns"),
        ({}, [np.column_stack([Y, 2 * Y + 1])], "proportional"),
        ({}, [Y, [5]], "lengths sum"),
        ({}, [Y, [3000.5, -0.5]], "positive integers"),
        ({"n_states": 3}, [Y > 1], "2 distinct"),
        ({"n_states": 2.5}, [Y], "integer"),
        ({"n_states": 99}, [Y], "at most"),
        ({"size": 1}, [Y], "at least 2"),
        ({"size": 500}, [Y], "at most 64"),
        ({"basis": "hermite"}, [Y], "basis"),
        ({"support": (0, 1)}, [Y], "outside"),
        ({"support": (-1e6, 1e6)}, [Y], "tiny part"),
        ({"random_state": "a"}, [Y], "random_state"),
    ],
)
def test_bad_input(options, arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        NonparametricHMM(**options).fit(*arguments)


def test_bad_calls(hmm):
    with pytest.raises(NotFittedError):
        NonparametricHMM().predict(Y)
    with pytest.raises(ValueError, match="1 column"):
        hmm.predict(np.zeros((5, 2)))
    with pytest.raises(ValueError, match="summing to 1"):
        latent.sample_hmm([[0.5, 0.6], [0.5, 0.5]], [stats.norm()] * 2, 5)
    with pytest.raises(TypeError, match="emissions"):
        latent.sample_hmm(STICKY_Q, [0, 1], 5)
