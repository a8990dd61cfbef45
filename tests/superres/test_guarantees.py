"""Separation, certificates, localization errors and their plots."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp

import lasserre as ls
import superres

x, y = sp.symbols("x y")


def test_separation_wraps_around():
    result = superres.separation([0.9995, 0.3, 0.001], superres.Fourier(1000))
    assert (result.scaled, result.holds, result.guaranteed) == (pytest.approx(1.5), True, True)
    assert not superres.separation([0, 0.015], superres.Fourier(100)).guaranteed
    assert not superres.separation([[0, 0], [0.1, 0.2]], superres.Fourier(10, 2)).holds
    assert superres.separation(np.eye(3), superres.SphericalHarmonics(2)).scaled == pytest.approx(
        np.pi
    )


@pytest.mark.parametrize(
    ("points", "signs", "holds"),
    [
        ([0.1, 0.4, 0.8], [1, -1, 1j], True),
        ([0.5, 0.55], [1, -1], False),
        ([0.1, 0.11, 0.12, 0.5, 0.6, 0.7], [1] * 6, True),
        (np.arange(7) / 7, [1] * 7, False),
    ],
)
def test_certificates_on_the_circle(points, signs, holds):
    result = superres.certificate(points, signs, superres.Fourier(6))
    assert result.holds is holds
    if holds:
        assert result.dual_polynomial(points) == pytest.approx(signs, abs=1e-6)


def test_localization_sums_what_is_near():
    op = superres.Fourier(30)
    fit = superres.bme(op([0.998, 0.003, 0.5], [1, 2, 4]), op)
    errors = superres.localization(fit, [0.0, 0.25], [2.5, 1])
    assert errors.mass_errors == pytest.approx([0.5, 1])
    assert errors.near_errors == pytest.approx([0.002**2 + 2 * 0.003**2, 0])
    assert errors.far_mass == pytest.approx(4)


@pytest.mark.parametrize(
    ("make", "point", "drawn"),
    [
        (lambda: superres.Fourier(4), [0.3], [0.3, 1]),
        (lambda: superres.Fourier(2, 2), [0.3, 0.6], [0.3, 0.6]),
        (lambda: superres.SphericalHarmonics(3), [0, 1, 0], [np.pi / 2, 0]),
        (lambda: superres.Moments(ls.ball([x, y]), 3), [0.6, 0.1], [0.6, 0.1]),
    ],
)
def test_plots_show_the_spike_where_it_is(make, point, drawn):
    op = make()
    ax = superres.bme(op([point], [2]), op).plot(truth=([point], [2]))
    for marks in ax.collections[-2:]:
        assert np.asarray(marks.get_offsets())[0] == pytest.approx(drawn, abs=1e-6)
    plt.close("all")
