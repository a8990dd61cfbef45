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


@pytest.mark.parametrize("fault", ["sign", "outlier", "colour", "phase"])
def test_a_residual_that_is_not_white_noise_is_a_misfit(fault):
    op, generator = superres.Fourier(40), np.random.default_rng(6)
    weights = {"sign": [1, -1], "phase": [1, 1j]}.get(fault, [1, 1])
    errors = 1 + 7 * (op.frequencies[:, 0] > 25) * (fault == "colour")
    values = op([0.2, 0.6], weights) + errors * noise(op, 0.05, generator)
    values[17] += 2 * (fault == "outlier")
    options = {"positive": fault == "sign", "real": fault == "phase"}
    assert superres.recover(values, op, **options).status == "misfit"
    values[17] = np.nan
    assert superres.recover(values, op, errors=errors).status == "optimal"


@pytest.mark.parametrize(
    ("op", "points"),
    [
        (superres.Fourier(10), [[0.2], [0.27]]),
        (superres.Fourier(3, 2), [[0.2, 0.9], [0.6, 0.3]]),
        (superres.SphericalHarmonics(5), [[0, 0, 1], [0.6, 0.8, 0]]),
        (superres.Image((9, 10), 1.2), [[2.5, 3], [6, 6.6]]),
        (superres.Moments(ls.box({sp.Symbol("x"): (-1, 1)}), 8), [[-0.5], [0.6]]),
    ],
)
def test_snapshots_share_their_support(op, points):
    generator, weights = np.random.default_rng(7), np.array([[3, -1, 0], [1, 2, 2]])
    exact = op(points, weights)
    assert_same(superres.bme(exact, op), points, weights, 1e-6)
    values = exact + np.column_stack([noise(op, 1e-3, generator) for _ in range(3)]).reshape(
        exact.shape
    )
    for estimator in (superres.recover, superres.sqrt_blasso):
        assert estimator(values, op).status == "optimal"
    result = superres.recover(values, op)
    assert_same(result, points, weights, 0.03)
    assert result.sigma == pytest.approx(1e-3, rel=0.35) and result.to_frame().shape[0] == 2


@pytest.mark.parametrize(
    ("op", "snapshots"),
    [
        (superres.Fourier(8), 5),
        (superres.Image((12, 14), 1.2), 1),
        (superres.SensorArray(np.random.default_rng(0).normal(size=(10, 3)), 2), 3),
        (superres.SensorArray(np.arange(8) / 2, 1), 20),
        (superres.SphereSamples(abs(directions(150, np.random.default_rng(0))), np.ones(9)), 1),
    ],
)
def test_the_penalty_has_its_level_for_samples_and_snapshots(op, snapshots):
    generator, alarms = np.random.default_rng(8), 0
    places = directions(1200, generator) if op.dim == 3 else generator.random((1200, op.dim))
    places = places * 17 - 2.4 if op.dim == 2 else places
    table = np.array([op(place, 1).ravel() for place in places])
    lam = superres.calibrate(op, sigma=2, alpha=0.1, snapshots=snapshots)
    for _ in range(300):
        values = np.column_stack([noise(op, 2, generator) for _ in range(snapshots)])
        alarms += np.linalg.norm(table.conj() @ values, axis=1).max() > lam * values.size
    assert alarms / 300 == pytest.approx(0.1, abs=0.06)
