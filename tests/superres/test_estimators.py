"""The routes against each other, the certificate against its definition, and invariances."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import lasserre as ls
import superres
from tests.superres.signals import (
    assert_read_from_the_relaxation,
    assert_same,
    directions,
    noise,
    noisy,
    phases,
    separated,
)

x, y = sp.symbols("x y")
GAINS = np.random.default_rng(0).uniform(0.3, 1, 50)
ESTIMATORS = {"bme": {}, "blasso": {"lam": 0.03}, "sqrt_blasso": {"lam": 0.25}}
OPERATORS = {
    "circle": lambda: superres.Fourier(6, filter=GAINS[:13], observed=np.arange(13) != 2),
    "plane": lambda: superres.Fourier(2, 2),
    "sphere": lambda: superres.SphericalHarmonics(4, filter=GAINS[:25]),
    "interval": lambda: superres.Moments(ls.box({x: (-1, 1)}), 5, observed=np.arange(6) != 3),
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in OPERATORS for kind in (None, "positive")]
    + [("circle", "real"), ("plane", "real")],
)
def test_the_relaxation_has_the_value_that_sliding_finds(name, kind, estimator):
    op, generator = OPERATORS[name](), np.random.default_rng(4)
    points = directions(3, generator) if op.dim == 3 else generator.random((3, op.dim))
    weights = (
        phases(3, generator) if op.is_complex and not kind else [1, 2, 1 - 2 * (kind != "positive")]
    )
    values = op(points, weights) + noise(op, 0.05, generator) * (estimator != "bme")
    options = ESTIMATORS[estimator] | ({kind: True} if kind else {})
    slid = getattr(superres, estimator)(values, op, method="sliding", **options)
    other = getattr(superres, estimator)(
        values, op, method="dual" if op.dim == 1 else "hierarchy", **options
    )
    assert slid.status == other.status == "optimal"
    assert other.value == pytest.approx(slid.value, rel=2e-8)
    assert other.relaxation_value == pytest.approx(slid.value, rel=1e-5)
    assert "sliding" not in other.message
    if other.flat:
        assert_read_from_the_relaxation(other, other.points, 1e-2)


@given(st.integers(2, 20), st.integers(1, 8), st.floats(-3, 0), st.integers(0, 10**6))
def test_the_gap_is_what_the_definitions_give(fc, count, exponent, seed):
    op, lam = superres.Fourier(fc), 10**exponent
    values = noisy(op, count, 0.1, seed)
    result = superres.blasso(values, op, lam=lam, method="sliding")
    waves = lambda t: np.exp(-2j * np.pi * np.outer(np.arange(-fc, fc + 1), t))  # noqa: E731
    residual = values - waves(result.points[:, 0]) @ result.weights
    primal = np.mean(abs(residual) ** 2) / 2 + lam * abs(result.weights).sum()
    grid = np.arange(4096) / 4096
    polynomial = result.dual_polynomial(grid)
    c = waves(grid) @ polynomial / len(grid)
    dual = lam * np.vdot(values, c).real - op.size * lam**2 * np.vdot(c, c).real / 2
    assert result.status == "optimal" and abs(polynomial).max() <= 1
    assert (result.value, result.lower_bound) == pytest.approx((primal, dual), rel=1e-10)
    assert primal - dual <= 1e-8 * primal


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("estimator", ["blasso", "sqrt_blasso", "recover"])
def test_shifts_rotations_and_scales(estimator, scale):
    def fit(values, op, size):
        options = {"sigma": 0.05 * size} if estimator == "blasso" else {}
        return getattr(superres, estimator)(values * size, op, **options)

    op = superres.Fourier(20)
    values = noisy(op, 3, 0.05, 5)
    first, second = fit(values, op, scale), fit(values * op([0.37], [1j]), op, 1)
    assert len(first.weights) >= 3
    assert_same(second, first.points + 0.37, 1j * first.weights / scale, 1e-7, period=1)
    op, turn = superres.SphericalHarmonics(8), Rotation.from_rotvec([0.3, 1, -2])
    generator = np.random.default_rng(6)
    points, weights = directions(60, generator), np.append([1, -1], generator.normal(0, 0.006, 58))
    first, second = fit(op(points, weights), op, scale), fit(op(turn.apply(points), weights), op, 1)
    assert_same(second, turn.apply(first.points), first.weights / scale, 1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_a_domain_do_not_matter(scale):
    op = superres.Moments(ls.box({x: (-scale, 2 * scale)}), 8)
    result = superres.bme(op([-0.5 * scale, 2 * scale], [1, -3]), op)
    assert result.points[:, 0] / scale == pytest.approx([-0.5, 2], abs=1e-8)


def test_unions_and_higher_spheres():
    op = superres.Moments(ls.box({x: (-1, -0.2), y: (0, 1)}) | ls.ball([x, y], radius=0.5), 5)
    points = [[-1, 0.9], [0.3, -0.4]]
    assert_same(superres.bme(op(points, [1, -2]), op), points, [1, -2], 1e-8)
    op, points = superres.Moments(ls.sphere(sp.symbols("a:d")), 3), [[0.5] * 4, [0, 0, -0.6, -0.8]]
    assert_same(superres.bme(op(points, [1, -1]), op), points, [1, -1], 1e-8)


@pytest.mark.parametrize("lam", [1e-6, 1e-9, 1e-13, 1e-40])
def test_tiny_penalties_are_still_certified(lam):
    op = superres.Fourier(6)
    values = noisy(op, 2, 0.1, 7)
    result = superres.blasso(values, op, lam=lam, method="sliding")
    assert result.status == "optimal"
    assert result.value / lam == pytest.approx(superres.bme(values, op).value, rel=1e-4)


@pytest.mark.parametrize("sigma", [1e-3, 1e-7])
def test_the_square_root_sees_faint_noise(sigma):
    op = superres.Fourier(60)
    result = superres.sqrt_blasso(noisy(op, 2, sigma, 8), op)
    assert result.status == "optimal" and not result.overfit
    assert result.sigma == pytest.approx(sigma, rel=0.25)


def test_many_spikes_are_solved_cluster_by_cluster():
    op, generator = superres.Fourier(1500), np.random.default_rng(9)
    points, weights = separated(350, 1.5 / op.fc, generator), phases(350, generator)
    assert_same(superres.bme(op(points, weights), op), points, weights, 1e-9)


def test_high_frequencies_keep_the_default_gap():
    op = superres.Fourier(40_000)
    assert superres.blasso(noisy(op, 3, 0.05, 14), op, sigma=0.05).gap <= 1e-8


def test_single_precision_data_get_no_dust():
    op, points = superres.Fourier(20), [0.11, 0.47, 0.8]
    result = superres.bme(op(points, [1, -2, 1j]).astype(np.complex64), op)
    assert result.status == "optimal" and "rounding" in result.message
    assert_same(result, points, [1, -2, 1j], 1e-6)


def test_crowded_positive_spikes():
    op, points = superres.Fourier(40), np.random.default_rng(1).random(20)
    assert_same(superres.bme(op(points, 1 + points), op, positive=True), points, 1 + points, 1e-6)


def test_a_ridge_of_maxima_is_certified():
    op = superres.Fourier(4, 2)
    result = superres.blasso(op.frequencies[:, 1] == 0, op, lam=0.01, method="sliding")
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.01 - 9 * 0.01**2 / 2)


def test_markov_systems_are_marked_as_sampled():
    op = superres.MarkovSystem(lambda t: np.exp(-np.outer(t, np.linspace(0, 10, 20))), (0, 5))
    result = superres.bme(op([0.3, 1.5, 4], [1, 2, 1]), op, positive=True)
    assert_same(result, [0.3, 1.5, 4], [1, 2, 1], 1e-6)
    assert not result.proved and "not proved" in repr(result)


def test_an_unfinished_run_says_so():
    op = superres.Fourier(10)
    values = noisy(op, 5, 0.3, 10)
    early, best = (
        superres.blasso(values, op, lam=0.003, method="sliding", max_iter=n) for n in (1, 99)
    )
    assert (early.status, best.status) == ("bound", "optimal")
    assert early.lower_bound <= best.value <= early.value and "max_iter" in early.message
    rescued = superres.blasso(values, op, lam=0.003, max_iter=1)
    assert (rescued.status, rescued.method) == ("optimal", "hierarchy")


def test_the_path_holds_the_single_fits():
    op = superres.Fourier(15)
    values = noisy(op, 4, 0.1, 11)
    path = superres.blasso_path(values, op, count=6)
    assert path.counts[0] == 0 and len(
        superres.blasso(values, op, lam=0.9999 * path.lams[0]).weights
    )
    single = superres.blasso(values, op, lam=path.lams[4])
    assert_same(path.fits[4], single.points, single.weights, 1e-7)
    assert len(path.to_frame()) == path.counts.sum()


def test_the_problem_compiles_to_picos():
    op = superres.Fourier(3)
    values = noisy(op, 2, 0.1, 12)
    problem = superres.moment_problem(values, op, "blasso", lam=0.1).relax(1).to_picos()
    problem.solve(solver="cvxopt")
    assert problem.value == pytest.approx(superres.blasso(values, op, lam=0.1).value, rel=1e-5)


def test_other_containers_missing_entries_and_pickles():
    op = superres.SphericalHarmonics(4)
    values = np.round(10 * noisy(op, 2, 0.1, 13))
    kept, expected = values.copy(), superres.blasso(values, op, lam=1)
    for other in (values.tolist(), values.astype(int), values.astype("f4"), pd.Series(values)):
        assert superres.blasso(other, op, lam=1).value == expected.value
    assert (values == kept).all()
    values[3] = np.nan
    masked = superres.blasso(
        kept, superres.SphericalHarmonics(4, observed=np.arange(25) != 3), lam=1
    )
    assert superres.blasso(values, op, lam=1).value == masked.value != expected.value
    copy = pickle.loads(pickle.dumps(masked))
    assert copy.dual_polynomial(copy.points) == pytest.approx(np.sign(copy.weights))


def test_batches_do_not_depend_on_the_workers():
    op = superres.Fourier(10)
    signals = [noisy(op, 2, 0.05, seed) for seed in range(3)]
    for signal, result in zip(signals, superres.batch(superres.recover, signals, op, n_jobs=2)):
        assert (result.points == superres.recover(signal, op).points).all()


@pytest.mark.parametrize("estimator", ["bme", "recover"])
def test_no_point_is_returned_that_the_domain_rejects(estimator, monkeypatch):
    op = superres.Moments(ls.box({x: (10, 12)}), 6)
    values = op([10.5, 11.5], [1, 2])
    monkeypatch.setattr(ls.Domain, "contains", lambda self, points: points[:, 0] < 11)
    result = getattr(superres, estimator)(values, op)
    assert result.points.ravel() == pytest.approx([10.5], abs=1e-6)
    assert result.status != "optimal"


def test_on_the_plane_the_order_rises_until_the_relaxation_is_exact():
    op, generator = superres.Fourier(2, dim=2), np.random.default_rng(0)
    weights = generator.uniform(1, 2, 7)
    values = op(generator.random((7, 2)), weights) + generator.normal(0, 0.05, (25, 2)) @ [1, 1j]
    fit = partial(superres.blasso, values, op, lam=0.02, positive=True)
    slid, first, last = fit(method="sliding"), fit(order=2), fit(method="hierarchy")
    assert first.relaxation_value < 0.9999 * slid.value
    assert (first.flat, first.status) == (False, "bound")
    assert (last.order, last.status) == (3, "optimal")
    assert_read_from_the_relaxation(last, slid.points, 1e-3)
