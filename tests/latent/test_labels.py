"""Data frames are read by their labels, in whatever order those stand."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm

import latent

NAMES = list("abcde")
W = pd.DataFrame(nx.to_numpy_array(latent.kite(5)), NAMES, NAMES)
K = pd.DataFrame(expm(W.to_numpy() / 2), NAMES, NAMES)
P = np.array([[0, 0.6, 0.4, 0], [0.3, 0, 0, 0.7], [0, 0.5, 0, 0.5], [1, 0, 0, 0]])
COUNTS = 1e6 * expm(P - np.eye(4))
orders = st.permutations(range(5))


def weights(matrix=K, **options):
    return latent.graph_from_matrix(matrix, n_samples=1e6, method="fixed", **options).weights


@given(orders, orders, orders)
def test_masks_and_matrices_in_any_order(rows, columns, other):
    mask = (W > 0).iloc[rows, columns]
    assert_allclose(weights(K.iloc[other], allowed=mask), W, atol=1e-8)
    assert_allclose(weights(forbidden=~mask), W, atol=1e-8)


def test_other_forms_of_a_mask():
    backwards = W.iloc[::-1, ::-1]
    for mask in (
        pd.DataFrame(W.to_numpy()),
        backwards.reset_index(drop=True),
        backwards.reset_index(drop=True).T,
        nx.to_pandas_edgelist(nx.from_pandas_adjacency(W))[["source", "target"]],
    ):
        assert_allclose(weights(allowed=mask), W, atol=1e-8)
    assert_allclose(weights(K.to_numpy(), allowed=W), W, atol=1e-8)


def test_labels_that_do_not_match_are_named():
    with pytest.raises(ValueError, match=r"allowed must have the labels .* but has .*'z'"):
        weights(allowed=W.rename(index={"a": "z"}))
    with pytest.raises(ValueError, match="one row and one column for each"):
        weights(allowed=W.iloc[1:, 1:])


@pytest.mark.parametrize("states", [["w", "x", "y", "z"], [0, 1, 2, 3], [10, 20, 30, 40]])
def test_chains_with_labels_that_went_through_a_csv_file(states):
    counts = pd.DataFrame(COUNTS, states, states).iloc[[2, 0, 3, 1]]
    mask = pd.DataFrame(P > 0, states, states).iloc[[3, 1, 0, 2], [1, 2, 3, 0]]
    mask = pd.read_csv(io.StringIO(mask.to_csv()), index_col=0)
    assert_allclose(latent.chain_from_counts(counts, allowed=mask).transmat, P, atol=1e-6)


def test_hidden_markov_models_match_rows_and_columns_by_name():
    Q = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], ["low", "high"], ["low", "high"])
    laws = [stats.multivariate_normal(mean) for mean in ([0, 5], [3, 4])]
    y, states = latent.sample_hmm(Q.iloc[::-1], laws, 2000)
    assert np.array_equal(states, latent.sample_hmm(Q.to_numpy(), laws, 2000)[1])
    frame = pd.DataFrame(y, columns=["u", "v"])
    hmm = latent.NonparametricHMM().fit(frame)
    assert hmm.score(frame[["v", "u"]]) == hmm.score(y)
    assert np.array_equal(hmm.density(frame[["v", "u"]]), hmm.density(y))
