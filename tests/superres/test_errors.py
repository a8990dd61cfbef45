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
        (lambda: sr.line_spectrum(ONES, times=[1, 2]), "9 samples"),
        (lambda: sr.line_spectrum(ONES, times=list("abcdefghi")), "numbers or dates"),
        (lambda: sr.line_spectrum(ONES, times=ONES), "same time"),
        (lambda: sr.line_spectrum(ONES, times=np.arange(9) ** 1.5, max_frequency=1e9), "limit"),
        (lambda: sr.line_spectrum(ONES, errors=np.arange(9)), "errors must be positive"),
        (lambda: sr.recover(ONES, CIRCLE, errors=ONES[1:]), "errors must be a flat array of 9"),
        (lambda: sr.recover(np.ones((9, 2)), CIRCLE, positive=True), "one snapshot"),
        (lambda: sr.recover(np.diag(ONES * np.nan), CIRCLE), "some snapshots only"),
        (lambda: sr.recover(np.ones((3, 2)), sr.Image((2, 3), 1)), r"shape \(2, 3\)"),
        (lambda: sr.SphereSamples(np.ones((4, 3)), [1, 1]), "directions must be unit vectors"),
        (lambda: sr.SphereSamples(np.eye(3), [1, 0]), "some degree above 0"),
        (lambda: sr.bme(ONES[:5] * 1j, sr.SensorArray(1e5 * np.eye(5, 3), 1)), "same unit"),
        (lambda: sr.SensorArray(np.ones((4, 3)), 1), "one position"),
        (lambda: sr.Image((8, 8), 0.1), "at least 0.25"),
        (lambda: sr.Image((10**5, 10**5), 1), "tiles"),
        (lambda: sr.Image((8,), 1), "two or three"),
        (lambda: sr.from_healpy(np.ones(7)), "no lmax"),
        (lambda: sr.from_real_harmonics(np.ones(10)), "from_healpy"),
        (lambda: sr.spline_knots(ONES, ONES), "different x"),
        (lambda: sr.certificate([0.1, 0.1], [1, 1], CIRCLE), "distinct"),
    ],
)
def test_errors_name_their_cause(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
