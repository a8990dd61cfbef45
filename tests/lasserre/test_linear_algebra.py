"""The native solver's own factorisations, against LAPACK."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from lasserre.sdp.native.batched import least_eigenvalue
from lasserre.sdp.native.supernodal import Supernodes


def solved(matrix, vector):
    lower = sparse.coo_array(np.tril(matrix))
    # Each entry is given as two halves, since places may repeat.
    i, j = (np.tile(index, 2).astype(np.int64) for index in (lower.row, lower.col))
    supernodes = Supernodes(i, j, len(matrix))
    entries = np.bincount(supernodes.slots, np.tile(lower.data / 2, 2), supernodes.length)
    supernodes.factor(entries)
    solution = vector.copy()
    supernodes.solve(entries, solution)
    return solution


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 160), st.sampled_from([0, 0.005, 0.03, 0.6]), st.integers(0, 10**6))
def test_supernodal_factors_solve_indefinite_systems(size, density, seed):
    rng = np.random.default_rng(seed)
    half = rng.standard_normal((size, size)) * (rng.random((size, size)) < density)
    matrix = half + half.T
    np.fill_diagonal(matrix, (1 + np.abs(matrix).sum(axis=1)) * rng.choice([-1, 1], size))
    vector = rng.standard_normal(size)
    assert solved(matrix, vector) == pytest.approx(np.linalg.solve(matrix, vector), abs=1e-12)


def test_a_zero_pivot_is_reported():
    with pytest.raises(np.linalg.LinAlgError):
        solved(np.ones((2, 2)), np.ones(2))


@pytest.mark.parametrize("side", [1, 2, 6, 13])
@pytest.mark.parametrize("count", [3, 1000])
def test_least_eigenvalues_of_stacks(side, count):
    halves = np.random.default_rng(side).standard_normal((4, count, side, side))
    stacks = halves + halves.mT
    for stack, expected in zip(stacks, np.linalg.eigvalsh(stacks).min(axis=(1, 2))):
        assert least_eigenvalue(stack, expected + 3) == pytest.approx(expected, rel=1e-12)
        assert least_eigenvalue(stack, expected - 1) == expected - 1
