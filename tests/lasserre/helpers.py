import itertools

import numpy as np
import sympy as sp


def assert_same_points(found, expected, tol=1e-6):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    assert np.abs(found[:, None] - expected).max(axis=2).min(axis=0).max() < tol


def monomials(variables, degree):
    return [
        sp.Mul(*factors)
        for k in range(degree + 1)
        for factors in itertools.combinations_with_replacement(variables, k)
    ]


def random_polynomial(variables, degree, rng):
    return sp.Add(*(float(rng.normal()) * term for term in monomials(variables, degree)))
