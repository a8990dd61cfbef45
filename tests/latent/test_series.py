"""Graphs from simulated autoregressions."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import latent
from latent import IdentifiabilityWarning, graph_from_series

pytestmark = pytest.mark.filterwarnings("error")

KITE = nx.to_numpy_array(latent.kite(5))
W, EYE, ZERO = KITE / 2.7, np.eye(5), np.zeros((5, 5))


def simulate(count, before, season=ZERO, seed=0):
    """`x[t] = before[t mod T] x[t - 1] + season x[t - T]`, plus noise with correlated columns."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(6, (count, 5)) @ (EYE + 0.3 * rng.standard_normal((5, 5)))
    period = len(before)
    for t in range(period, count):
        x[t] += before[t % period] @ x[t - 1] + season @ x[t - period]
    return x


def scores(fit):
    """The errors of the weights in standard errors, once the edges are known to be right."""
    assert np.array_equal(fit.weights != 0, KITE != 0)
    table = fit.to_frame()
    return ((table["weight"] - 1) / table["stderr"]).to_numpy()


PATH = simulate(40_000, [W])
# The mean of these four matrices is zero, so that a regression without phases sees nothing.
SEASONAL = simulate(8000, [W + EYE / 5, -W - EYE / 5, W / 2, -W / 2])
SEASONAL += np.tile(np.random.default_rng(0).normal(0, 10, (4, 5)), (2000, 1))


@pytest.mark.parametrize("gaps", [[1], [1, 3], [1, 2, 3], [0, 1, 1, 4]])
def test_unknown_gaps(gaps):
    times = np.random.default_rng(1).choice(gaps, 13_000).cumsum()
    fit = graph_from_series(PATH[times])
    assert fit.status == "identified"
    assert np.abs(scores(fit)).max() < 4


def test_seasonal_coefficients_and_a_seasonal_lag():
    for series, period in ((SEASONAL, 4), (simulate(6000, [EYE / 4] * 12, 0.7 * W), 12)):
        fit = graph_from_series(series, period)
        assert fit.status == "identified"
        assert np.abs(scores(fit)).max() < 4


@pytest.mark.parametrize("period", [None, 4])
def test_standard_errors_match_the_spread_of_the_weights(period):
    options = {"method": "fixed", "allowed": KITE}
    errors = [scores(graph_from_series(part, period, **options)) for part in np.split(PATH, 40)]
    assert 0.8 < np.sqrt(np.mean(np.square(errors))) < 1.2


@settings(max_examples=5)
@given(st.permutations(range(5)), st.lists(st.floats(-100, 100), min_size=5, max_size=5))
def test_units_offsets_and_order_of_the_columns(order, exponents):
    changed = (SEASONAL[:, order] + 1000) * 10.0 ** np.array(exponents)
    expected = graph_from_series(SEASONAL, 4).weights[np.ix_(order, order)]
    assert_allclose(graph_from_series(changed, 4).weights, expected, atol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2000),
        pd.date_range("1850", periods=2000, freq="MS"),
        pd.period_range("1850", periods=2000, freq="M"),
        pd.bdate_range("2000", periods=2000),
        pd.Index(1850 + np.arange(2000) / 12).round(2),
    ],
)
def test_the_index_orders_the_rows_and_the_columns_name_the_vertices(index):
    frame = pd.DataFrame(SEASONAL[:2000], index, list("abcde"))
    fit = graph_from_series(frame.sample(frac=1, random_state=0), 4)
    assert list(fit.graph) == list("abcde")
    assert_allclose(fit.weights, graph_from_series(SEASONAL[:2000], 4).weights)
    with pytest.raises(ValueError, match="not evenly spaced"):
        graph_from_series(frame.drop(index[[7, 500]]), 4)


def test_missing_values():
    seen = np.random.default_rng(0).random(len(PATH)) < 0.5
    sparse = np.where(seen[:, None], PATH, np.nan)
    assert_allclose(graph_from_series(sparse).weights, graph_from_series(PATH[seen]).weights)
    holes = np.where(np.random.default_rng(0).random(SEASONAL.shape) < 0.02, np.nan, SEASONAL)
    assert np.abs(scores(graph_from_series(holes, 4))).max() < 4


@pytest.mark.parametrize("period", [None, 52])
def test_unrelated_series_give_no_edges(period):
    with pytest.warns(IdentifiabilityWarning, match="no edges"):
        assert not graph_from_series(simulate(3000, [EYE / 2]), period).graph.edges


def test_a_directed_graph_is_a_misfit():
    with pytest.warns(IdentifiabilityWarning, match="not symmetric"):
        assert graph_from_series(simulate(5000, [np.triu(W)])).status == "misfit"


@pytest.mark.parametrize(
    ("series", "period", "words"),
    [
        (PATH[:50].T, None, "transposed"),
        (PATH[:50], None, "49 complete row"),
        (PATH[:500], 50, "one of its 50 phases"),
        (PATH[:500], 10**12, "period counts rows"),
        (PATH[:500], 0, "period must be at least 1"),
        (np.full((500, 3), np.nan), None, "0 complete row"),
        (np.c_[PATH[:500], np.full(500, 0.1)], None, "constant"),
        (np.c_[PATH[:500], np.arange(500)], None, "holds the times"),
        (pd.DataFrame(PATH[:500], np.arange(500) % 250), None, "repeated"),
    ],
)
def test_bad_input(series, period, words):
    with pytest.raises(ValueError, match=words):
        graph_from_series(series, period)


def test_unequal_loops_never_give_a_false_graph():
    rng, alternatives = np.random.default_rng(0), 0
    for _ in range(12):
        poles, modes = np.linalg.eigh(KITE / 6 + np.diag(rng.uniform(0, 0.4, 5)))
        x = modes @ [lfilter([1], [1, -pole], rng.standard_normal(20_000)) for pole in poles]
        with pytest.warns(IdentifiabilityWarning):
            fit = graph_from_series(x.T)
        assert fit.status != "identified"
        if "their own past" in fit.message:
            assert_allclose(nx.to_numpy_array(fit.alternative), KITE)
            alternatives += 1
    assert alternatives
