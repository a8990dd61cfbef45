"""Answers from closed forms and from other numerical methods, through every route."""

import json
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import lasserre as ls
import superres
from tests.superres.signals import assert_read_from_the_relaxation, assert_same

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
ROUTES = ["sliding", "hierarchy", "dual"]
x, y, z = sp.symbols("x y z")
R = 0.5**0.5
# The examples of De Castro, Gamboa, Henrion and Lasserre: domain, degree, points, weights.
GAPPED = ls.Domain([-(x + 1) * (x + sp.Rational(1, 2)) * x * (x - 1) >= 0])
EXAMPLES = {
    "interval": (GAPPED, 9, [[-0.75], [0.5], [0.125]], [1, 1, -1]),
    "box": (
        ls.box({x: (-1, 1), y: (-1, 1)}),
        12,
        [[-0.5, 0.5], [0.5, -0.5], [0.5, 0.5], [0, 0], [0, -0.5], [0.5, 0]],
        [1, 1, 1, 1, -1, -1],
    ),
    "sphere": (
        ls.sphere([x, y, z]),
        5,
        [[1, 0, 0], [0, 1, 0], [0, 0, 1], [R, R, 0], [R, 0, R], [0, R, R]],
        [1, 1, 1, -1, -1, -1],
    ),
}


def data(name):
    values = np.array(REFERENCE["data"][name])
    if name == "poles":
        return values, superres.SphericalHarmonics(8)
    return values @ [1, 1j], superres.Fourier(len(values) // 2)


@pytest.mark.parametrize(
    ("name", "method"),
    [(n, m) for n in REFERENCE["fits"] for m in ROUTES if (n, m) != ("poles", "dual")],
)
def test_penalised_fits(name, method):
    case = REFERENCE["fits"][name]
    values, op = data(case["data"])
    result = getattr(superres, case["estimator"])(values, op, lam=case["lam"], method=method)
    weights = np.reshape(case["weights"], (-1, 2)) @ [1, 1j] if op.is_complex else case["weights"]
    assert (result.status, result.method, result.message) == ("optimal", method, "")
    assert result.value == pytest.approx(case["value"], abs=1e-9)
    assert_same(result, case["points"], weights, 1e-6)
    if case["sigma"]:
        assert result.sigma == pytest.approx(case["sigma"], abs=1e-7)
    if method != "sliding":
        assert result.relaxation_value == pytest.approx(case["value"], abs=1e-6)
        assert_read_from_the_relaxation(result, case["points"], 1e-4)


@pytest.mark.parametrize("method", ROUTES)
def test_overfitting_is_reported(method):
    result = superres.sqrt_blasso(*data("fc8"), lam=0.22, method=method)
    assert (result.status, result.overfit, result.sigma) == ("optimal", True, 0)
    assert result.value == pytest.approx(1.0790096, abs=1e-6)
    assert not superres.sqrt_blasso(*data("fc8"), lam=0.2606, method=method).overfit


@pytest.mark.parametrize("method", ROUTES)
def test_close_pairs(method):
    op = superres.Fourier(16)
    opposite = superres.bme(op([0.5 - 1 / 128, 0.5 + 1 / 128], [1, -1]), op, method=method)
    assert opposite.value == pytest.approx(2 * np.sin(np.pi * 16 / 64), abs=1e-8)
    places = [0.496875, 0.503125]
    assert_same(superres.bme(op(places, [1, 1]), op, method=method), places, [1, 1], 1e-7)


@pytest.mark.parametrize("method", ROUTES)
def test_a_constant_dual_polynomial(method):
    result = superres.blasso(np.eye(17)[8], superres.Fourier(8), lam=0.02, method=method)
    assert result.status == "optimal"
    assert result.value == pytest.approx(0.0166, abs=1e-10)
    assert 9 <= len(result.weights) <= 17


@pytest.mark.parametrize(
    ("name", "method"), [(n, m) for n in EXAMPLES for m in ROUTES if m != "dual" or n == "interval"]
)
def test_signed_measures_on_semialgebraic_sets(name, method):
    domain, degree, points, weights = EXAMPLES[name]
    op = superres.Moments(domain, degree)
    result = superres.bme(op(points, weights), op, method=method)
    assert (result.status, result.proved, result.message) == ("optimal", True, "")
    assert_same(result, points, weights, 1e-8)
    assert result.dual_polynomial(points) == pytest.approx(weights, abs=1e-7)
    if method != "sliding":
        assert_read_from_the_relaxation(result, points, 1e-4)


@pytest.mark.parametrize("method", ["sliding", "hierarchy"])
def test_harmonics_say_what_monomials_do_on_the_sphere(method):
    _, degree, points, weights = EXAMPLES["sphere"]
    op = superres.SphericalHarmonics(degree)
    result = superres.bme(op(points, weights), op, method=method)
    assert_same(result, points, weights, 1e-8)
    if method == "hierarchy":
        assert_read_from_the_relaxation(result, points, 1e-4)
    op = superres.SphericalHarmonics(4)
    result = superres.bme(op(points, weights), op, method=method)
    assert result.value == pytest.approx(5.431316, abs=1e-6)


def test_the_lowest_order_is_only_a_bound():
    domain, _, points, weights = EXAMPLES["sphere"]
    op = superres.Moments(domain, 4)
    result = superres.bme(op(points, weights), op, order=2)
    assert result.relaxation_value == pytest.approx(5.368051, abs=1e-5)
    assert result.flat is False


@pytest.mark.parametrize("method", ["sliding", "dual"])
def test_an_atom_outside_the_domain_costs_more(method):
    op = superres.Moments(GAPPED, 6)
    result = superres.bme(op([-0.25], [1]), op, method=method)
    assert result.value == pytest.approx(1.9969, abs=1e-4)
    assert GAPPED.contains(result.points).all()


def test_the_rice_penalties():
    ops = [superres.Fourier(fc) for fc in (16, 64, 512)]
    lams = [superres.calibrate(op, sigma=np.sqrt(2)) for op in ops]
    assert lams == pytest.approx([0.675788132724, 0.373097566086, 0.147549634911], abs=1e-10)
    lams = [superres.calibrate(op) for op in ops]
    assert lams == pytest.approx([0.459884065545, 0.260546578498, 0.104114413358], abs=1e-10)
    lam = superres.calibrate(superres.SphericalHarmonics(8), sigma=0.05)
    assert lam == pytest.approx(0.021995917964541, abs=1e-10)
