"""Bad input gets an error that names the cause."""

import numpy as np
import pytest
import sympy as sp

import lasserre as ls
import superres as sr

x, y = sp.symbols("x y")
CIRCLE, SPHERE, ONES = sr.Fourier(4), sr.SphericalHarmonics(2), np.ones(9)


def far_moments(estimator, **options):
    op = sr.Moments(ls.box({x: (1000, 1004)}), 9)
    return estimator(op([1001, 1003], [1, 1]), op, **options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sr.bme(ONES[1:], CIRCLE), "9 entries"),
        (lambda: sr.bme(ONES * np.inf, CIRCLE), "infinite"),
        (lambda: sr.bme(ONES * np.nan, CIRCLE), "nothing but NaN"),
        (lambda: sr.bme(ONES * 1j, SPHERE), "must be real"),
        (lambda: sr.bme(CIRCLE, ONES), "op must be"),
        (lambda: sr.bme(ONES, SPHERE, method="dual"), "one dimension"),
        (lambda: sr.bme(np.ones(2001), sr.Fourier(1000), method="hierarchy"), "over the limit"),
        (lambda: sr.bme(-ONES, CIRCLE, positive=True), "inconsistent"),
        (lambda: sr.bme(-ONES, SPHERE, positive=True, method="hierarchy"), "inconsistent"),
        (lambda: sr.bme(np.arange(9), CIRCLE, real=True), "inconsistent"),
        (lambda: sr.bme(ONES, sr.Fourier(4, filter=np.arange(9))), "inconsistent"),
        (lambda: sr.bme(ONES[:6], sr.Moments(ls.sphere([x, y]), 2)), "inconsistent"),
        (lambda: sr.blasso(ONES, CIRCLE, lam=-1), "lam must be"),
        (lambda: sr.blasso(ONES, CIRCLE, lam=1, sigma=1), "exactly one"),
        (lambda: sr.Moments(ls.Domain([x >= 0]), 3), "unbounded"),
        (lambda: far_moments(sr.bme), "lost their precision"),
        (lambda: far_moments(sr.blasso, lam=1), "lost their precision"),
        (lambda: sr.Fourier(10**9), "over the limit"),
        (lambda: sr.Fourier(2, observed=[0, 1, 2, 3, 4]), "boolean mask"),
        (lambda: SPHERE([[1, 1, 1]], [1]), "unit vectors"),
        (lambda: CIRCLE([0.1], [1, 2]), "1 points but 2 weights"),
        (lambda: sr.MarkovSystem([np.sign], (-1, 2)), "smooth"),
        (lambda: sr.from_complex_harmonics(np.arange(9)), "real measure"),
        (lambda: sr.from_sphere_samples(np.eye(3), [1, 2, 3], 2), "do not determine"),
        (lambda: sr.line_spectrum([]), "empty"),
        (lambda: sr.line_spectrum(ONES, dt=0), "dt must be"),
        (lambda: sr.certificate([0.1, 0.1], [1, 1], CIRCLE), "distinct"),
    ],
)
def test_errors_name_their_cause(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
