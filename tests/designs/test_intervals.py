"""Enclosures of values and derivatives, against sympy's own in high precision."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import lasserre as ls
from designs.problem.inputs import model_and_space
from designs.problem.limits import DesignLimits
from designs.problem.problem import DesignProblem
from designs.problem.sensitivity import Sensitivity
from designs.proofs.subdivision import bound_on_boxes
from designs.smooth.formulas import Jet, evaluate
from designs.smooth.functions import LogGumbelCdf, LogLogistic, LogNormalCdf, stabilised
from designs.smooth.intervals import Interval
from tests.designs.oracles import cube, x, y

AIRY_SLOPE = {"airyaiprime": lambda t: mpmath.airyai(t, derivative=1)}
PLAIN = [
    sp.gamma(x + 2) * sp.besselj(1, x) + sp.besselk(0, x + 3) + sp.airyai(x) + sp.LambertW(x + 2),
    sp.sin(7 * x) * sp.cos(9 * x) + sp.tan(x / 2),
    sp.exp(-(x**2)) / (x**2 + 1) ** 3 - sp.atan(x) * sp.erf(x) + sp.erfc(x),
    (x + 3) ** 1.5 * sp.log(x + 3) + (x + 3) ** x,
    sp.cosh(x) / (2 + sp.tanh(x)) - sp.asinh(x) * sp.sinh(x) + sp.sech(x),
    sp.asin(x / 3) * sp.acos(x / 4) + sp.atanh(x / 3) + sp.acosh(x + 4),
    sp.exp(3 * x) / (2 + 5 * sp.exp(3 * x)),
]
CASES = [(stabilised(term), term) for term in PLAIN] + [
    (LogLogistic(x), -sp.log(1 + sp.exp(-x))),
    (LogNormalCdf(x), sp.log(sp.erfc(-x / sp.sqrt(2)) / 2)),
    (LogGumbelCdf(x), sp.log(1 - sp.exp(-sp.exp(x)))),
]


@pytest.mark.parametrize(("ours", "plain"), CASES)
def test_enclosures_hold_the_true_jets_and_are_tight_on_narrow_intervals(ours, plain):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1.5, 1.5, (1, 40))
    widths = 10.0 ** rng.uniform(-12, 0, (2, 1, 40))
    one = np.ones((1, 1, 1))
    [at] = evaluate([ours], {x: Jet(points, one)})
    [over] = evaluate([ours], {x: Jet(Interval(points - widths[0], points + widths[1]), one)})
    is_narrow = widths.max(axis=0)[0] < 1e-6
    for order in range(3):
        function = sp.lambdify(x, plain.diff(x, order), [AIRY_SLOPE, "mpmath"])
        true = np.array([float(function(t)) for t in points[0]])
        np.testing.assert_allclose(at[order].ravel(), true, rtol=1e-9, atol=1e-12)
        low, high = over[order].low.ravel(), over[order].high.ravel()
        assert ((low <= true + 1e-14) & (true - 1e-14 <= high)).all()
        assert (high - low)[is_narrow].max() < 1e-2


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([0.3, 1e-6]))
def test_the_bound_is_above_a_fine_grid_and_near_it(seed, tol):
    rng = np.random.default_rng(seed)
    model = [sp.sin(3 * x + y), sp.exp(x * y), sp.Abs(x - 0.2), 1 / (2 + y)]
    domain = cube(x, y) & ls.Domain([x**2 + 2 * y**2 <= 1.5, x + y <= 1])
    problem = DesignProblem(*model_and_space(model, domain), "D", "natural")
    function = Sensitivity(problem.regressors, rng.normal(size=(4, 2)), offset=0.1)
    known = np.zeros((1, 2))
    upper, found, _ = bound_on_boxes(
        problem.regressors.functions, function, known, DesignLimits(tol)
    )
    grid = np.vstack([problem.space.region.sample(5000, seed), found])
    assert function(grid).max() <= upper <= function(grid).max() * (1 + tol)


@pytest.mark.parametrize("seed", range(6))
def test_faces_and_newton_steps_never_discard_the_maximum_on_a_box(seed):
    z = sp.Symbol("z")
    ridge = sp.exp(-((2 * x - y + z) ** 2))
    model = [
        [ridge, x * ridge, y * ridge, z],
        [sp.sin(2 * x), x * y, sp.cos(3 * x), z + 1],
        [sp.cos(2 * x) * sp.cos(y), sp.sin(x + z), sp.cos(x * z), 1 / (2 + y**2)],
    ][seed % 3]
    problem = DesignProblem(*model_and_space(model, cube(x, y, z)), "D", "natural")
    function = Sensitivity(problem.regressors, np.random.default_rng(seed).normal(size=(4, 2)))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 21)] * 3), axis=-1).reshape(-1, 3)
    start = grid[function(grid).argmax()]
    best = -minimize(lambda u: -function(u[None])[0], start, bounds=[(-1, 1)] * 3).fun
    limits = DesignLimits(1e-6)
    upper = bound_on_boxes(problem.regressors.functions, function, np.zeros((1, 3)), limits)[0]
    assert best <= upper <= best * (1 + 1e-5)
