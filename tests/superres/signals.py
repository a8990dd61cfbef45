"""Random spikes and noise, and the comparison of two measures."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import superres


def noise(op, sigma, generator):
    if op.is_complex:
        return generator.normal(0, sigma / np.sqrt(2), (op.size, 2)) @ [1, 1j]
    return generator.normal(0, sigma, op.size)


def separated(count, distance, generator):
    places = np.sort(generator.uniform(0, 1 - count * distance, count))
    return places + distance * (np.arange(count) + 0.5)


def phases(count, generator):
    return np.exp(2j * np.pi * generator.random(count))


def directions(count, generator):
    points = generator.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def noisy(op, count, sigma, seed):
    """Observations of random spikes, for the torus or the sphere."""
    generator = np.random.default_rng(seed)
    if isinstance(op, superres.Fourier):
        points, weights = generator.random((count, op.dim)), phases(count, generator)
    else:
        points, weights = directions(count, generator), generator.choice([-1, 1], count)
    return op(points, weights) + noise(op, sigma, generator)


def assert_same(result, points, weights, tol, period=None):
    assert len(result.weights) == len(weights)
    if not len(weights):
        return
    apart = result.points[:, None] - np.reshape(points, (len(weights), -1))
    if period:
        apart = (apart + period / 2) % period - period / 2
    distances = np.abs(apart).max(axis=2)
    ours, theirs = linear_sum_assignment(distances)
    assert distances[ours, theirs].max() <= tol
    assert np.abs(result.weights[ours] - np.asarray(weights)[theirs]).max() <= tol


def assert_read_from_the_relaxation(result, points, tol):
    """The relaxation's own atoms include these points, before Newton's method has touched them."""
    assert "sliding" not in result.message
    if len(points):
        points = np.reshape(points, (len(points), -1))
        assert result.dual_polynomial.op.nearest(points, result.relaxation_points)[0].max() <= tol
