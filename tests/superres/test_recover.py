"""`recover` and the calibration, by simulation."""

import numpy as np
import pytest
import sympy as sp

import lasserre as ls
import superres
from superres.operators.duals import heights
from tests.superres.signals import assert_same, directions, noise, phases, separated


def test_pure_noise_seldom_gives_a_spike():
    op, generator = superres.Fourier(12), np.random.default_rng(0)
    assert (
        sum(len(superres.recover(noise(op, 3, generator), op).weights) > 0 for _ in range(100)) <= 9
    )


def test_ten_spikes_are_found_at_the_cramer_rao_bound():
    op, generator, sigma0 = superres.Fourier(32), np.random.default_rng(1), 0.1
    errors, reported, sigmas, draws = [], [], [], 80
    for _ in range(draws):
        points, weights = separated(10, 2 / 32, generator), phases(10, generator)
        result = superres.recover(
            op(points, weights) + noise(op, np.sqrt(2) * sigma0, generator), op
        )
        assert result.status == "optimal"
        if len(result.weights) == 10:
            errors.append([result.points[:, 0] - points, abs(result.weights - weights)])
            reported.append([result.point_errors[:, 0], result.weight_errors])
            sigmas.append(result.sigma)
    bounds = sigma0 / np.sqrt(65) * np.array([1 / (2 * np.pi * np.sqrt(32 * 33 / 3)), np.sqrt(2)])
    assert len(errors) >= 0.9 * draws
    assert np.sqrt(np.mean(np.square(errors), axis=(0, 2))) == pytest.approx(bounds, rel=0.1)
    assert np.mean(reported, axis=(0, 2)) == pytest.approx(bounds, rel=0.05)
    assert np.mean(sigmas) == pytest.approx(np.sqrt(2) * sigma0, rel=0.03)


def test_more_equal_spikes_than_the_square_root_can_see():
    op, generator = superres.Fourier(32), np.random.default_rng(2)
    points, weights = separated(25, 1.1 / 32, generator), phases(25, generator)
    values = op(points, weights) + noise(op, 0.05, generator)
    assert_same(superres.recover(values, op), points, weights, 0.05)


def test_exact_data_below_the_separation_limit():
    op, points = superres.Fourier(16), [0.5, 0.51]
    assert_same(superres.recover(op(points, [1, -1]), op), points, [1, -1], 1e-8)


def test_errors_on_the_sphere_lie_along_it():
    op, generator = superres.SphericalHarmonics(10), np.random.default_rng(3)
    points = np.vstack([[0, 0, 1], -abs(directions(1, generator))])
    result = superres.recover(op(points, [2, -1]) + noise(op, 0.1, generator), op)
    assert_same(result, points, [2, -1], 0.04)
    bound = 0.1 / 2 / np.sqrt(121 * 120 / 4)
    assert result.point_errors[-1] == pytest.approx([bound, bound, 0], rel=0.2, abs=bound / 20)


def test_badly_conditioned_operators():
    generator = np.random.default_rng(4)
    op = superres.MarkovSystem(lambda t: np.exp(-np.outer(t, np.linspace(0, 10, 30))), (0, 5))
    result = superres.recover(op([0.3, 2.5], [1, -2]) + noise(op, 1e-4, generator), op)
    assert (abs(result.points[:, 0] - [0.3, 2.5]) < 4 * result.point_errors[:, 0]).all()
    op = superres.Moments(ls.box({sp.Symbol("x"): (10, 12)}), 6)
    assert_same(superres.recover(op([10.2, 11.5], [1, 1]), op), [10.2, 11.5], [1, 1], 1e-6)


@pytest.mark.parametrize(
    ("op", "kind"),
    [
        (superres.Fourier(20, observed=np.arange(41) % 3 > 0), "complex"),
        (superres.Fourier(20), "signed"),
        (superres.Fourier(4, 2), "complex"),
        (superres.Fourier(4, 2), "positive"),
        (superres.SphericalHarmonics(5), "signed"),
        (superres.SphericalHarmonics(5, observed=np.arange(36) % 4 > 0), "signed"),
        (superres.MarkovSystem([np.cos, np.sin, np.exp], (0, 2)), "signed"),
    ],
)
def test_calibrated_penalties_have_their_level(op, kind):
    generator, draws, alarms = np.random.default_rng(5), 400, np.zeros(2)
    options = {"alpha": 0.1, "positive": kind == "positive", "real": kind == "signed"}
    lams = np.array([superres.calibrate(op, sigma=sigma, **options) for sigma in (2, None)])
    for _ in range(draws):
        values = noise(op, 2, generator) * op.observed
        peaks = (
            values @ op.table.T if op.coherent else op.dual_function(values).peaks(kind, 0, 0.9)[1]
        )
        top = heights(peaks, kind).max() / op.count
        alarms += top > lams * [1, np.linalg.norm(values) / np.sqrt(op.count)]
    assert alarms / draws == pytest.approx([0.1, 0.1], abs=0.055)
