"""Images against Gaussians that are written out, and the supremum against a local search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize

import superres
from tests.superres.signals import assert_same


def blurred(shape, widths, points, weights):
    pixels = np.moveaxis(np.indices(shape), 0, -1)[..., None, :]
    widths = np.broadcast_to(widths, len(shape))
    images = np.exp(-(((pixels - np.array(points)) / widths) ** 2).sum(axis=-1) / 2)
    return images @ weights / np.prod(widths * np.sqrt(2 * np.pi))


@pytest.mark.parametrize(
    ("shape", "widths", "points"),
    [
        ((17, 30), 1.5, [[0.2, 28.7], [8.3, 9.1], [9.9, 11.2]]),
        ((25, 12), (2, 0.8), [[-1, 5.5], [12.5, 3.25], [20, 9.9]]),
        ((7, 12, 14), (1.4, 1, 1), [[0.4, 2.2, 3.3], [3.5, 8.8, 10.1], [5.9, 4.4, 9.6]]),
    ],
)
@pytest.mark.parametrize("as_array", [False, True])
def test_sources_at_edges_and_on_a_background(shape, widths, points, as_array):
    psf, weights = widths, [30, 20, -25]
    if as_array:
        radii = np.ceil(5 * np.broadcast_to(widths, len(shape))).astype(int)
        psf = blurred(2 * radii + 1, widths, [radii], [1])
    op = superres.Image(shape, psf)
    clean = op(points, weights) if as_array else blurred(shape, widths, points, weights)
    assert clean == pytest.approx(blurred(shape, widths, points, weights), abs=0.03 * clean.max())
    result = superres.recover(7 + clean + np.random.default_rng(0).normal(0, 1e-3, shape), op)
    assert result.status == "optimal" and result.background == pytest.approx(7, abs=1e-3)
    assert_same(result, points, weights, 0.3)
    assert op.nearest(result.points, np.array(points))[0].max() < 0.02


def test_an_array_is_applied_as_a_convolution():
    generator = np.random.default_rng(1)
    psf, sources = generator.random((4, 5)), np.zeros((9, 8))
    sources[[0, 4, 8], [7, 3, 1]] = [1, 2, 3]
    expected = ndimage.convolve(sources, psf, mode="constant")
    op = superres.Image((9, 8), psf)
    assert op(np.argwhere(sources), [1, 2, 3]) == pytest.approx(expected, abs=3e-4)
    c, points = generator.normal(size=(9, 8)), [[2.3, 4.1], [-3, 9.5], [90, 1]]
    assert op.adjoint(c, points) == pytest.approx([np.sum(c * op(t, 1)) for t in points])


def test_exact_data_with_dead_pixels():
    points = [[4.5, 6.25], [12.1, 10.7]]
    y = blurred((18, 16), 1.3, points, [1, 2])
    y[4, 6] = y[:, 11] = np.nan
    assert_same(superres.bme(y, superres.Image((18, 16), 1.3)), points, [1, 2], 1e-7)


def test_photon_noise_is_a_misfit_until_its_errors_are_given():
    points = [[8.2, 7.7], [20.4, 22.1]]
    mean = 5 + blurred((30, 30), 1.5, points, [2e4, 5e3])
    counts, op = np.random.default_rng(2).poisson(mean), superres.Image((30, 30), 1.5)
    assert superres.recover(counts, op).status == "misfit"
    result = superres.recover(counts, op, errors=np.sqrt(mean))
    assert result.status == "optimal" and result.sigma == pytest.approx(1, abs=0.08)
    assert result.points == pytest.approx(np.array(points), abs=0.08)


OPERATORS = [
    superres.Image((9, 11), (1.0, 1.7)),
    superres.Image((9, 8), np.outer([1, 3, 4, 2], [1, 2, 1])),
    superres.Image((4, 5, 4), 1.0),
    superres.SensorArray(np.random.default_rng(3).normal(0, 0.5, (9, 3)), 1),
    superres.SensorArray(np.random.default_rng(3).normal(0, 0.5, (9, 2)), 1),
    superres.SensorArray(np.random.default_rng(3).normal(0, 2, 9), 1),
]


@pytest.mark.parametrize("op", OPERATORS)
@settings(max_examples=3)
@given(st.sampled_from(["signed", "positive"]), st.integers(0, 10**6))
def test_the_supremum_is_a_tight_upper_bound(op, kind, seed):
    generator = np.random.default_rng(seed)
    function = op.dual_function(generator.normal(size=op.size) + (0j if op.is_complex else 0))
    starts = generator.normal(size=(2000, 3))
    if op.is_complex:
        starts = op.folded(starts / np.linalg.norm(starts, axis=1, keepdims=True))
    else:
        starts = generator.uniform(op.space.lower, op.space.upper, (2000, op.dim))

    def heights(points):
        return function(points).real if kind == "positive" else abs(function(points).real)

    def depth(step, start):
        return -heights(op.space.shift(start[None], step[None] * op.space.resolution))[0]

    starts = starts[np.argsort(-heights(starts))[:60]]
    starts = starts[op.space.thin(starts, op.space.resolution)][:5]
    top = max(-optimize.minimize(depth, np.zeros(op.freedom), (start,)).fun for start in starts)
    # Without the quick search for peaks, the cells alone must find the maximum.
    function.peaks = lambda *_: (starts[:0], None)
    assert top <= function.supremum(kind, 2 * top, 1e-9, starts[:0])[0] <= top * (1 + 1e-6)


def test_a_sloping_background_is_a_misfit():
    generator, op = np.random.default_rng(0), superres.Image((32, 32), 1.5)
    stars = blurred((32, 32), 1.5, generator.uniform(2, 30, (6, 2)), np.full(6, 400))
    frame = stars + generator.normal(size=(32, 32))
    assert superres.recover(frame, op).status == "optimal"
    assert "smooth background" in superres.recover(frame + 0.3 * np.arange(32), op).message


@pytest.mark.parametrize("widths", [1.35, 1.65, (1.5, 1.8), (1.7, 1.35)])
def test_a_wrong_psf_is_a_misfit(widths):
    generator, points = np.random.default_rng(0), [[6.2, 7.7], [17.4, 20.1], [24.6, 9.3]]
    frame = blurred((28, 28), widths, points, [900, 700, 500]) + generator.normal(size=(28, 28))
    assert "psf" in superres.recover(frame, superres.Image((28, 28), 1.5)).message
    result = superres.recover(frame, superres.Image((28, 28), widths))
    assert (result.status, len(result.weights)) == ("optimal", 3)


def test_close_pairs_are_no_sign_of_a_wrong_psf():
    generator, op = np.random.default_rng(1), superres.Image((28, 28), 1.5)
    points = [[6.2, 7.7], [7.5, 9.0], [17.4, 20.1], [17.1, 21.9], [22.6, 9.3]]
    frame = blurred((28, 28), 1.5, points, np.full(5, 2000)) + generator.normal(size=(28, 28))
    result = superres.recover(frame, op)
    assert (result.status, len(result.weights)) == ("optimal", 5)
