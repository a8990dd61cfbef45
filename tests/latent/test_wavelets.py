"""The wavelet basis against the properties that define it, and in a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import latent
from benchmarks.latent import models
from latent.hmm.wavelets import LEVELS, scaling_function, wavelet_basis

POINTS = np.linspace(0, 1, 1001)


def distance_from_span(basis, functions):
    return np.abs(functions - basis @ np.linalg.lstsq(basis, functions)[0]).max()


def test_the_second_scaling_function_has_its_known_values():
    values = scaling_function(2)[[2**LEVELS, 2 * 2**LEVELS]]
    assert_allclose(sorted(values), [(1 - 3**0.5) / 2, (1 + 3**0.5) / 2], atol=0.02)


@pytest.mark.parametrize("moments", [1, 2, 3, 4])
def test_translates_are_orthonormal(moments):
    phi, unit = scaling_function(moments), 2**LEVELS
    products = [phi[k * unit :] @ phi[: len(phi) - k * unit] / unit for k in range(2 * moments - 1)]
    assert_allclose(products, np.eye(2 * moments - 1)[0], atol=1e-10)


@pytest.mark.parametrize(("size", "degree"), [(1, 0), (3, 0), (4, 1), (7, 2), (8, 3), (21, 3)])
def test_the_space_holds_polynomials_up_to_the_ends(size, degree):
    basis = wavelet_basis(size, POINTS)
    assert np.linalg.matrix_rank(basis) == size
    assert distance_from_span(basis, np.vander(POINTS, degree + 1)) < 2e-4


def test_each_level_holds_the_one_before():
    assert distance_from_span(wavelet_basis(32, POINTS), wavelet_basis(16, POINTS)) < 2e-3
    assert distance_from_span(wavelet_basis(31, POINTS), wavelet_basis(16, POINTS)) > 0.02


@pytest.mark.parametrize("options", [{}, {"method": "least_squares", "support": (0, 1)}])
def test_beta_chain(options):
    hmm = latent.NonparametricHMM(basis="wavelet", **options).fit(models.beta_chain(50_000, 0)[0])
    assert models.beta_error(hmm.density(models.UNIT_GRID)) < 0.015


def test_two_columns():
    laws = [stats.multivariate_normal(mean) for mean in ([0, 0], [2, 1])]
    y, _ = latent.sample_hmm(models.STICKY_Q, laws, 5000)
    hmm = latent.NonparametricHMM(basis="wavelet").fit(y)
    assert_allclose(hmm.means_, [[0, 0], [2, 1]], atol=0.1)
    assert_allclose(hmm.transmat_, models.STICKY_Q, atol=0.03)
