import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import highdim as hd
from highdim.fields import Field, digits


def overlaps(X):
    graph = (X != 0).astype("f4")
    return np.triu(graph.T @ graph, 1)


@pytest.mark.parametrize(
    ("draw", "mean", "square"),
    [(hd.gaussian_design, 0, 1), (hd.rademacher_design, 0, 1), (hd.bernoulli_design, 0.5, 0.5)],
)
def test_random_designs(draw, mean, square):
    X = draw(200, 300, seed=4)
    assert_allclose([X.mean(), np.mean(X**2)], [mean, square], atol=0.02)
    assert_array_equal(X, draw(200, 300, seed=4))
    with pytest.raises(ValueError, match="GB"):
        draw(10**6, 10**6)


def test_correlation():
    X = hd.gaussian_design(20_000, 3, correlation=0.7)
    assert_allclose(np.cov(X.T), 0.7 + 0.3 * np.eye(3), atol=0.04)


def test_a_random_expander_is_left_regular_and_uniform():
    X = hd.random_expander(10, 20_000, 4)
    assert_array_equal((X != 0).sum(axis=0), 4)
    assert_allclose(np.mean(X**2, axis=0), 1)
    assert_allclose((X != 0).mean(axis=1), 0.4, atol=0.015)


@pytest.mark.parametrize(("q", "k"), [(2, 2), (4, 3), (5, 1), (7, 3), (8, 2), (9, 3)])
def test_polynomials_agree_in_fewer_than_k_points(q, k):
    X = hd.polynomial_expander(q, k)
    assert X.shape == (q * q, q**k)
    assert overlaps(X).max() == k - 1
    assert_allclose(np.mean(X**2, axis=0), 1)


@pytest.mark.parametrize(("q", "k"), [(2, 6), (3, 4), (4, 2), (9, 2)])
def test_the_modulus_is_irreducible(q, k):
    field, elements = Field(q), digits(np.arange(1, q**k), q, k)
    ones = field.power(elements, q**k - 1, field.irreducible(k))
    assert_array_equal(ones, np.broadcast_to(np.eye(k)[0], ones.shape))


def test_parvaresh_vardy_guarantee():
    X = hd.parvaresh_vardy_expander(7, 3, h=2, length=2)
    assert X.shape == (343, 343)
    assert hd.expansion(X, 4).upper <= 2 * 1 * 2 / 7
    assert overlaps(X).sum() < overlaps(hd.polynomial_expander(7, 3)).sum() / 3


def test_only_prime_powers_are_fields():
    with pytest.raises(ValueError, match="prime"):
        hd.polynomial_expander(6, 2)
