"""Dimensions of commutants, against published values and the Kronecker form."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latent
from benchmarks.latent.literal import delta
from latent import identifiability


@pytest.mark.parametrize("generic", [False, True])
def test_kites_paths_and_isolated_vertices(generic):
    assert all(identifiability(latent.kite(size), generic=generic) for size in range(3, 13))
    paths = [identifiability(nx.path_graph(size), generic=generic) for size in range(3, 9)]
    assert [result.dimension for result in paths] == [1, 2, 2, 3, 3, 4]
    for isolated in (1, 2):
        graph = nx.disjoint_union(latent.kite(5), nx.empty_graph(isolated))
        assert identifiability(graph, generic=generic).dimension == isolated


def test_a_long_kite_is_decided_exactly():
    assert identifiability(latent.kite(80), generic=True)


@given(st.integers(0, 10**6), st.integers(3, 7), st.booleans())
def test_any_forbidden_set_against_the_kronecker_form(seed, size, unit):
    rng = np.random.default_rng(seed)
    forbidden = np.triu(rng.random((size, size)) < 0.4)
    W = np.triu(rng.random((size, size)) < 0.6) & ~forbidden
    W = W * (1.0 if unit else rng.uniform(1, 2, W.shape))
    W = W + np.triu(W, 1).T
    identity = np.eye(size)
    free = np.argwhere(np.triu(~forbidden))
    units = [np.outer(identity[i], identity[j]) for i, j in free]
    columns = np.array([delta(W) @ (unit_ + unit_.T).ravel() for unit_ in units])
    expected = len(free) - np.linalg.matrix_rank(columns)
    options = {"forbidden": forbidden, "loops": True}
    assert identifiability(1e-80 * W, **options).dimension == expected
    if not unit:
        assert identifiability(W, generic=True, **options).dimension == expected


def test_known_zeros_make_a_path_identifiable():
    path = nx.path_graph("abcd")
    assert not identifiability(path)
    assert identifiability(path, forbidden=[("a", "d")])


def test_erdos_renyi_transition():
    threshold = latent.erdos_renyi_threshold(40)
    low, middle, high = (
        latent.identifiable_fraction(40, c * threshold, draws=20) for c in (0.5, 1, 2)
    )
    assert low < 0.1 < middle < 0.95 < high
    assert latent.identifiable_fraction(40, threshold, draws=20, n_jobs=2) == middle


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: identifiability(np.eye(3)), "loops=True"),
        (lambda: identifiability(nx.Graph()), "empty"),
        (lambda: identifiability(nx.DiGraph([(0, 1)])), "symmetric"),
        (lambda: identifiability(nx.Graph([(0, 1, {"weight": "a"})])), "numbers"),
        (lambda: identifiability(latent.kite(4), forbidden=[(0, 1)]), "forbidden edge"),
        (lambda: latent.kite(2), "at least 3"),
        (lambda: latent.identifiable_fraction(10**6, 0.5), "at most 500"),
        (lambda: latent.identifiable_fraction(10, 1.5), "at most 1"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
