"""Samples on the sphere and arrays of sensors, against their formulas and by simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legval
from scipy.optimize import least_squares

import superres
from superres.operators import scattered
from tests.superres.signals import assert_same, directions, noise, phases

FIBRE = np.array([1, 0, -0.25, 0, 0.06, 0, -0.012, 0, 0.002])


def beam(degree, width):
    l = np.arange(degree + 1)
    return np.exp(-l * (l + 1) * width**2 / 2)


def zonal(samples, gains, points):
    return legval(samples @ np.transpose(points), gains * (2 * np.arange(len(gains)) + 1))


def waves(positions, points):
    return np.exp(2j * np.pi * positions @ np.transpose(points))


def complex_normal(generator, *shape):
    return generator.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


@pytest.mark.parametrize("table_entries", [0, 10**7])
def test_samples_are_the_zonal_kernel(table_entries, monkeypatch):
    monkeypatch.setattr(scattered, "TABLE_ENTRIES", table_entries)
    generator, gains = np.random.default_rng(0), beam(21, 0.1)
    samples = np.vstack([np.eye(3), -np.eye(3), directions(300, generator)])
    op, points = superres.SphereSamples(samples, gains), directions(4, generator)
    matrix, c = zonal(samples, gains, points), generator.normal(size=306)
    assert op(points, [1, -2, 3, 4]) == pytest.approx(matrix @ [1, -2, 3, 4], abs=1e-9)
    assert op.adjoint(c, points) == pytest.approx(c @ matrix, abs=1e-9)


def test_a_masked_sky_with_uneven_errors_has_no_false_sources():
    generator, gains = np.random.default_rng(1), beam(32, 0.08)
    samples = directions(5000, generator)
    samples = samples[samples[:, 2] > 0.4]
    points = directions(40, generator)
    points = points[points[:, 2] > 0.42]
    points = points[~np.triu(points @ points.T > 0.99, 1).any(axis=0)][:8]
    weights, errors = generator.uniform(0.5, 1.5, 8), generator.uniform(0.3, 3, len(samples))
    y = zonal(samples, gains, points) @ weights + 2 * errors * generator.normal(size=len(samples))
    op = superres.SphereSamples(samples, gains)
    result = superres.recover(y, op, errors=errors)
    assert_same(result, points, weights, 0.03)
    assert result.status == "optimal" and result.sigma == pytest.approx(2, rel=0.06)
    nearest = (result.points @ points.T).argmax(axis=1)
    assert 0.4 < np.std((result.weights - weights[nearest]) / result.weight_errors) < 1.7
    # Errors are matched by label.
    shuffled = pd.Series(errors).sample(frac=1, random_state=0)
    assert superres.recover(pd.Series(y), op, errors=shuffled).sigma == result.sigma


@pytest.mark.parametrize("estimator", ["bme", "blasso", "sqrt_blasso", "recover"])
def test_antipodal_spikes_are_reported_once(estimator):
    generator = np.random.default_rng(2)
    op = superres.SphereSamples(directions(64, generator), FIBRE)
    y = op([[0.6, 0, -0.8], [0, -1, 0]], [2, 1])
    options = {"blasso": {"lam": 1e-7}, "sqrt_blasso": {"lam": 0.05}}.get(estimator, {})
    result = getattr(superres, estimator)(y, op, positive=True, **options)
    assert result.status == "optimal" and (result.points[:, 2] > -1e-9).all()
    assert len(result.weights) == 2 and sorted(result.weights) == pytest.approx([1, 2], abs=1e-4)
    assert op.nearest(result.points, np.array([[0.6, 0, -0.8], [0, 1, 0]]))[0].max() < 1e-4


def test_samples_have_a_relaxation():
    generator = np.random.default_rng(3)
    op = superres.SphereSamples(directions(30, generator), beam(4, 0.2))
    y = op(directions(2, generator), [1, -1]) + noise(op, 0.1, generator)
    slid, relaxed = (superres.blasso(y, op, lam=0.3, method=m) for m in ("sliding", "hierarchy"))
    assert relaxed.relaxation_value == pytest.approx(slid.value, rel=1e-5)


GRID = np.indices((4, 4, 1)).reshape(3, -1).T / 2
ARRAYS = {
    "solid": (np.random.default_rng(4).uniform(-1, 1, (16, 3)), [[0.6, 0, -0.8], [0, 0.8, 0.6]]),
    "flat": (GRID, [[0, 0, 1], [0.48, -0.64, 0.6]]),
    "straight": (np.outer(np.arange(12) / 2, [1, 0, 0]), [[0.6, 0.8, 0], [-0.28, 0.96, 0]]),
    "far away": (GRID + np.array([4e4, 5e3, 70]), [[0.6, 0, 0.8], [0.48, -0.64, 0.6]]),
}


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("estimator", ["bme", "recover"])
def test_arrays_of_every_shape(name, estimator):
    positions, points = ARRAYS[name]
    y = waves(positions, points) @ [2j, 1 - 1j]
    result = getattr(superres, estimator)(y, superres.SensorArray(3 * positions, 3))
    assert result.status == "optimal"
    assert_same(result, points, [2j, 1 - 1j], 1e-3 if name == "far away" else 1e-7)


def test_coherent_sources_within_a_beam():
    generator, positions = np.random.default_rng(5), ARRAYS["straight"][0]
    points = np.array([[u, np.sqrt(1 - u * u), 0] for u in (0.1, 0.2)])
    op, found = superres.SensorArray(positions, 1), 0
    for _ in range(8):
        weights = np.outer([1, 0.8j], complex_normal(generator, 40))
        y = waves(positions, points) @ weights + 0.2 * complex_normal(generator, 12, 40)
        result = superres.recover(y, op)
        assert result.status == "optimal" and result.sigma == pytest.approx(0.2, rel=0.12)
        if len(result.points) == 2:
            errors = result.weights[np.argsort(result.points[:, 0])] - weights
            assert (np.sqrt(np.mean(abs(errors) ** 2, axis=1)) < 3 * result.weight_errors).all()
            found += abs(result.points - points).max() < 0.01
    assert found >= 7


@pytest.mark.parametrize("name", ["solid", "flat", "straight"])
def test_the_gap_of_snapshots_is_what_the_definitions_give(name):
    generator, (positions, points), lam = np.random.default_rng(6), ARRAYS[name], 0.02
    y = waves(positions, points) @ complex_normal(generator, 2, 20)
    y += 0.3 * complex_normal(generator, *y.shape)
    result = superres.blasso(y, superres.SensorArray(positions, 1), lam=lam)
    residual = y - waves(positions, result.points) @ result.weights
    primal = np.mean(abs(residual) ** 2) / 2 + lam * np.linalg.norm(result.weights, axis=1).sum()
    assert result.status == "optimal" and result.value == pytest.approx(primal, rel=1e-12)
    everywhere = np.vstack([result.points, directions(20_000, generator)])
    polynomial = waves(positions, everywhere).conj().T @ residual / (y.size * lam)
    assert result.dual_polynomial(everywhere) == pytest.approx(polynomial, abs=1e-7)
    assert np.linalg.norm(polynomial, axis=1).max() == pytest.approx(1, abs=1e-7)


def crossings(count, degrees, generator):
    first = directions(count, generator)
    aside = np.cross(first, directions(count, generator))
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    angle = np.radians(degrees)
    return np.stack([first, np.cos(angle) * first + np.sin(angle) * aside], axis=1)


@pytest.mark.parametrize("positive", [True, False])
def test_a_batch_of_voxels(positive):
    generator = np.random.default_rng(7)
    samples, fibres = directions(64, generator), crossings(200, 35, generator)
    signals = np.array([zonal(samples, FIBRE, pair) @ [0.5, 0.5] for pair in fibres])
    signals += generator.normal(0, 0.05, signals.shape)
    signals[3, 10] = np.nan
    op = superres.SphereSamples(samples, FIBRE)
    results = superres.batch(superres.recover, signals, op, positive=positive)
    resolved = [
        len(result.points) == 2 and abs(result.points @ pair.T).max(axis=0).min() > 0.99
        for result, pair in zip(results, fibres)
    ]
    assert np.mean(resolved) >= 0.95
    for signal, result in zip(signals[:5], pickle.loads(pickle.dumps(results[:5]))):
        alone = superres.recover(signal, op, positive=positive)
        assert (result.points == alone.points).all() and result.status == "optimal"
        assert (result.gap, result.point_errors.tolist()) == (
            alone.gap,
            alone.point_errors.tolist(),
        )


def test_the_compiled_refit_is_a_least_squares_optimum():
    generator = np.random.default_rng(8)
    samples, pair = directions(40, generator), crossings(1, 50, generator)[0]
    y = 0.7 + zonal(samples, FIBRE, pair) @ [1, -0.5] + generator.normal(0, 0.02, 40)
    result = superres.recover(y, superres.SphereSamples(samples, FIBRE), background=True)

    def residual(unknowns):
        points = unknowns[:6].reshape(2, 3)
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        return y - zonal(samples, FIBRE, points) @ unknowns[6:8] - unknowns[8]

    best = least_squares(residual, [*pair.ravel(), 1, -0.5, 0.7], xtol=1e-14, ftol=1e-14)
    assert sorted(result.weights) == pytest.approx(sorted(best.x[6:8]), abs=1e-5)
    assert result.background == pytest.approx(best.x[8], abs=1e-5)
    assert result.sigma == pytest.approx(np.sqrt(2 * best.cost / (40 - 7)))


@pytest.mark.parametrize("snapshots", [1, 50])
def test_four_coherent_sources_on_twelve_sparse_sensors(snapshots):
    found = 0
    for seed in range(5):
        generator = np.random.default_rng(seed)
        op = superres.SensorArray(generator.uniform(0, 5, (12, 2)), 1)
        sources = directions(4, generator)
        weights = np.outer(phases(4, generator), phases(snapshots, generator))
        heard = op(sources, weights) + generator.normal(0, 0.02, (12, snapshots, 2)) @ [1, 1j]
        points = superres.recover(heard, op).points
        found += len(points) in (4, 5) and op.nearest(sources, points)[0].max() < 0.05
    # The search is not exhaustive, and misses about one such draw in ten. One in 25 has
    # a false spike as well.
    assert found >= 4


@pytest.mark.parametrize("kind", ["real", "positive"])
def test_crowded_sources_with_real_weights(kind):
    generator = np.random.default_rng(1)
    op = superres.SensorArray(generator.uniform(-3, 3, (10, 2)), 1)
    sources = directions(4, generator)
    weights = [1, 0.9, 1.1, 1 if kind == "positive" else -1]
    heard = op(sources, weights) + generator.normal(0, 0.01, (10, 2)) @ [1, 1j]
    result = superres.recover(heard, op, **{kind: True})
    assert sorted(result.weights) == pytest.approx(sorted(weights), abs=0.03)
    assert op.nearest(sources, result.points)[0].max() < 0.05


def test_one_source_fewer_than_sensors():
    generator, op = np.random.default_rng(0), superres.SensorArray(np.arange(6) / 2, 1)
    sines = np.linspace(-0.7, 0.7, 5)
    sources = np.column_stack([sines, np.sqrt(1 - sines**2), 0 * sines])
    waves, hiss = np.split(generator.normal(size=(11, 200, 2)) @ [1, 1j], [5])
    result = superres.recover(op(sources, waves) + 0.05 * hiss, op)
    assert result.points == pytest.approx(sources, abs=0.01)
    assert result.status == "optimal"
    # With gains that the operator does not know, one source needs them all.
    gains = 1 + 0.1 * generator.normal(size=(6, 1))
    assert (
        superres.recover(gains * op(sources[:1], waves[:1]) + 0.001 * hiss, op).status == "misfit"
    )


def test_columns_are_read_by_their_names():
    generator = np.random.default_rng(0)
    samples, points = directions(30, generator), directions(2, generator)
    table, spikes = (
        pd.DataFrame(part, columns=list("XYZ"))[list("ZXY")] for part in (samples, points)
    )
    for make, second in ((superres.SphereSamples, [1, 0.5, 0.2]), (superres.SensorArray, 0.5)):
        expected = make(samples, second)(points, [1, 2])
        assert make(table, second)(spikes, [1, 2]) == pytest.approx(expected)


def test_the_mark_of_a_masked_healpix_pixel():
    generator = np.random.default_rng(0)
    op = superres.SphereSamples(directions(200, generator), beam(8, 0.2))
    sky = op([[0, 0, 1]], [1]) + generator.normal(0, 0.01, 200)
    sky[:20] = np.float32(-1.6375e30)
    assert superres.recover(sky, op).points == pytest.approx(np.array([[0, 0, 1]]), abs=1e-3)


def test_free_water_is_not_a_bundle_of_fibres():
    generator = np.random.default_rng(0)
    op = superres.SphereSamples(directions(64, generator), FIBRE)
    signal = 1 + generator.normal(0, 0.01, 64)
    result = superres.recover(signal, op, positive=True)
    assert result.status == "misfit" and "background=True" in result.message
    assert not len(superres.recover(signal, op, positive=True, background=True).points)
