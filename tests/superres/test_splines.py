"""Knots of splines that SciPy builds."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline, make_lsq_spline

import superres

KNOTS = np.array([2.31, 5.03, 7.77])


def spline(degree, knots=KNOTS):
    padded = np.r_[[0] * (degree + 1), knots, [10] * (degree + 1)]
    return BSpline(padded, np.resize([1.0, -2, 3, -1.5], len(knots) + degree + 1), degree)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (2000, 1e-2), (0, 1e6)])
def test_exact_samples_in_any_order_and_unit(degree, offset, unit):
    x, truth = np.random.default_rng(0).uniform(0, 10, 80), spline(degree)
    fit = superres.spline_knots(offset + unit * x, truth(x), degree)
    assert (fit.points[:, 0] - offset) / unit == pytest.approx(KNOTS, abs=1e-6)
    jumps = truth(KNOTS + 0.01, degree) - truth(KNOTS - 0.01, degree)
    assert fit.weights * unit**degree == pytest.approx(jumps, rel=1e-5)
    grid = np.linspace(0, 10, 57)
    assert fit.predict(offset + unit * grid) == pytest.approx(truth(grid), abs=1e-6)
    assert fit.status == "optimal"


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_noisy_samples_are_fitted_as_well_as_with_the_true_knots(degree):
    generator, x = np.random.default_rng(1), np.linspace(0, 10, 200)
    errors, truth = generator.uniform(0.5, 2, 200), spline(degree)
    y = truth(x) + 0.02 * errors * generator.normal(size=200)
    fit = superres.spline_knots(x, y, degree, errors=errors)
    assert fit.status == "optimal" and fit.sigma == pytest.approx(0.02, rel=0.15)
    allowed = 3.5 * fit.point_errors[:, 0] if degree else 0.03
    assert (abs(fit.points[:, 0] - KNOTS) < allowed).all()
    oracle = make_lsq_spline(x, y, truth.t, degree, 1 / errors)
    squares = [np.sum(((y - values) / errors) ** 2) for values in (fit.predict(x), oracle(x))]
    assert squares[0] <= squares[1] + 1e-12


def test_a_narrow_bump_and_a_straight_line():
    generator, x = np.random.default_rng(2), np.linspace(0, 1, 400)
    noise = generator.normal(0, 0.1, 400)
    bump = superres.spline_knots(x, np.interp(x, [0.45, 0.5, 0.55], [0, 1, 0]) + noise)
    assert bump.points[:, 0] == pytest.approx([0.45, 0.5, 0.55], abs=0.01)
    line = superres.spline_knots(x, 3 * x + noise)
    assert not len(line.points) and line.predict(2) == pytest.approx(6, abs=0.1)


def test_labels_pair_x_with_y_and_gaps_are_skipped():
    x = pd.Series(np.linspace(0, 10, 60))
    y = pd.Series(spline(1)(x)).sample(frac=1, random_state=0)
    y.iloc[:5] = np.nan
    assert superres.spline_knots(x, y).points[:, 0] == pytest.approx(KNOTS)


def test_the_proof_closes_for_timestamps():
    x = np.linspace(0, 1, 100)
    y = abs(x - 0.4) + np.random.default_rng(0).normal(0, 0.01, 100)
    assert superres.spline_knots(1.7e9 + x, y).status == "optimal"


def test_true_knots_do_not_raise_the_chance_of_a_false_one():
    x = np.linspace(0, 1, 200)
    line = np.interp(x, [0, 0.25, 0.5, 0.8, 1], [0, 1, 0, 1, 0.5])
    draws = (line + np.random.default_rng(seed).normal(0, 0.02, 200) for seed in range(40))
    counts = np.array([len(superres.spline_knots(x, y).points) for y in draws])
    assert counts.min() == 3
    assert np.count_nonzero(counts > 3) <= 3
