"""Terms that are not polynomials, nonlinear models, priors and Ds."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import special

import designs
import lasserre as ls
from tests.designs.oracles import assert_same_design, cube, information, phi, regressors, x, y

a, b, e, k = sp.symbols("a b e k")
LOGISTIC = 1 / (1 + sp.exp(-a - b * x))


def line(low, high):
    return ls.box({x: (low, high)})


# The points are those of Ford, Torsney and Wu, "The use of a canonical form in the construction
# of locally optimal designs for non-linear problems".
@pytest.mark.parametrize(
    ("mean", "family", "domain", "points"),
    [
        (LOGISTIC, "binomial", line(-5, 5), [-1.5434, 1.5434]),
        (
            sp.exp(a + b * x) / (1 + sp.exp(a + b * x)),
            "binomial",
            line(-3000, 900),
            [-1.5434, 1.5434],
        ),
        ((1 + sp.erf((a + b * x) / sp.sqrt(2))) / 2, "binomial", line(-60, 90), [-1.1381, 1.1381]),
        (1 - sp.exp(-sp.exp(a + b * x)), "binomial", line(-50, 50), [-1.3377, 0.9796]),
        (sp.exp(a + b * x), "poisson", line(-20, 3), [1, 3]),
    ],
)
def test_generalised_linear_models(mean, family, domain, points):
    design = designs.optimal(designs.nonlinear(mean, {a: 0.0, b: 1.0}, family), domain)
    assert_same_design(design, points, [0.5, 0.5], 1e-4)
    assert design.status == "optimal"


@pytest.mark.parametrize("end", [50, 5000])
def test_the_compartmental_model(end):
    model = designs.nonlinear(
        a * (sp.exp(-e * x) - sp.exp(-k * x)), {a: 21.8, e: 0.05884, k: 4.298}
    )
    design = designs.optimal(model, line(0, end))
    np.testing.assert_allclose(design.points.ravel(), [0.229, 1.389, 18.42], rtol=1e-3)
    assert design.status == "optimal"
    runs = pickle.loads(pickle.dumps(designs.exact(model, line(0, end), 6)))
    np.testing.assert_allclose(runs.points.ravel(), np.repeat(design.points, 2), rtol=1e-6)
    assert runs.audit().max_variance == pytest.approx(3)


def test_a_dose_of_zero_is_no_singularity_of_the_hill_model():
    model = designs.nonlinear(a + b * x**k / (e**k + x**k), {a: 0, b: 1, e: 25, k: 1.5})
    design = designs.optimal(model, line(0, 150))
    assert design.points[[0, -1], 0].tolist() == [0, 150]
    np.testing.assert_allclose(design.weights, 0.25)
    assert design.status == "optimal"


@pytest.mark.parametrize(
    ("model", "domain", "q"),
    [
        ([1, sp.log(x), 1 / x], line(0.1, 10), 0),
        ([1, sp.sqrt(x), x], line(0, 4), -1),
        ([1, x, sp.Max(x - 0.3, 0) ** 2, sp.sin(5 * x)], line(-1, 1), -2),
        ([1, sp.exp(x), sp.cos(2 * y), x * y], ls.ball([x, y]), 0),
        ([1, sp.log(1 + x), y, y / (1 + x)], ls.Domain([x >= 0, y >= 0, x + 2 * y <= 3]), -1),
    ],
)
def test_smooth_terms_meet_the_equivalence_theorem_on_a_grid(model, domain, q):
    design = designs.optimal(model, domain, q)
    matrix = information(model, domain.variables, design.points, design.weights)
    assert design.value == pytest.approx(phi(matrix, q))
    grid = np.random.default_rng(0).uniform(-1, 10 if domain.dim == 1 else 3, (40_000, domain.dim))
    table = regressors(model, domain.variables, grid[domain.contains(grid)])
    power = np.linalg.matrix_power(matrix, q - 1)
    assert (table @ power * table).sum(axis=1).max() <= np.trace(power @ matrix) * (1 + 1e-6)
    assert design.status == "optimal"


def test_the_proof_finds_a_peak_that_no_sample_sees():
    spike = x + 3 * sp.exp(-((1e5 * (x - sp.Rational(31, 100))) ** 2))
    design = designs.optimal([1, spike], cube(x))
    assert_same_design(design, [-1, 0.31], [0.5, 0.5], 1e-6)
    assert design.upper_bound >= 4.31 / 2


@pytest.mark.parametrize("q", [0, -1])
def test_a_prior_gives_the_mean_log_criterion(q):
    rng = np.random.default_rng(0)
    draws = pd.DataFrame({"b": rng.uniform(1, 3, 30), "a": rng.normal(0, 2, 30), "chain": 1})

    def tables(points):
        chance = special.expit(draws[["a"]].to_numpy() + draws[["b"]].to_numpy() * points)
        return (
            np.stack(np.broadcast_arrays(1, points), 1) * np.sqrt(chance * (1 - chance))[..., None]
        )

    model = designs.nonlinear(LOGISTIC, draws, "binomial")
    design = designs.optimal(model, line(-6, 6), q)
    own = tables(design.points.ravel())
    matrices = own.mT * design.weights @ own
    assert np.log(design.value) == pytest.approx(np.mean([np.log(phi(m, q)) for m in matrices]))
    grid, powers = tables(np.linspace(-6, 6, 2001)), np.linalg.matrix_power(matrices, q - 1)
    traces = np.einsum("kij,kji->k", powers, matrices)[:, None]
    assert ((grid @ powers * grid).sum(axis=2) / traces).mean(axis=0).max() <= 1 + 1e-6
    assert design.status == "optimal"
    assert 0.97 < designs.exact(model, line(-6, 6), 10, q, starts=2).efficiency <= 1


def test_weights_of_draws_count_as_repeats():
    weighted = pd.DataFrame({"a": 1, "b": [1, 9], "weight": [3, 1]})
    repeated = pd.DataFrame({"a": 1, "b": [1, 1, 9, 1]})
    first, second = (
        designs.optimal(designs.nonlinear(a * sp.exp(-b * x), draws), line(0, 3))
        for draws in (weighted, repeated)
    )
    assert first.value == pytest.approx(second.value)


@pytest.mark.parametrize("method", ["sliding", "hierarchy"])
def test_ds_for_the_top_coefficients_is_studdens_design(method):
    model = [1, x, x**2, x**3]
    design = designs.optimal(model, cube(x), designs.Ds([x**2, x**3]), method=method)
    assert_same_design(design, [-1, -(6**-0.5), 6**-0.5, 1], [0.2, 0.3, 0.3, 0.2], 1e-5)
    covariance = np.linalg.inv(information(model, [x], design.points, design.weights))
    assert design.value == pytest.approx(np.linalg.det(covariance[2:, 2:]) ** -0.5)
    assert design.status == "optimal"


def test_an_exact_ds_design_reaches_the_approximate_one():
    design = designs.exact([1, x, x**2, x**3], cube(x), 10, designs.Ds([x**2, x**3]))
    assert design.status == "optimal"


def test_ds_for_a_parameter():
    model = designs.nonlinear(a * x / (b + x), {a: 2, b: 1})
    design = designs.optimal(model, line(0, 10), designs.Ds([b]))
    # These are the inner point and its weight in Elfving's solution.
    inner = 10 * (2**0.5 - 1) / (10 * (2 - 2**0.5) + 1)
    assert design.weights[0] == pytest.approx(2**-0.5, abs=1e-5)
    assert design.points[0, 0] == pytest.approx(inner, abs=1e-4)


def test_a_dose_response_in_the_log_of_the_dose_may_have_a_placebo():
    top, c, h = sp.symbols("top c h")
    guess, doses = {top: 1, c: 5, h: 1.3}, ls.box({x: (0, 100)})
    hill = designs.optimal(designs.nonlinear(top / (1 + (c / x) ** h), guess), doses)
    mean = top / (1 + sp.exp(-h * (sp.log(x) - sp.log(c))))
    design = designs.optimal(designs.nonlinear(mean, guess), doses)
    assert design.status == "optimal"
    assert design.value == pytest.approx(hill.value, rel=1e-8)


@pytest.mark.parametrize(
    "hinge",
    [sp.Piecewise((0, x < 0.3), (x - 0.3, True)), (x - 0.3) * sp.Heaviside(x - 0.3)],
)
def test_a_broken_line_is_seen_at_its_ends_and_its_knot(hinge):
    design = designs.optimal([1, x, hinge], ls.box({x: (0, 1)}))
    assert design.status == "optimal"
    np.testing.assert_allclose(design.points.ravel(), [0, 0.3, 1], atol=1e-5)


def test_a_plateau_with_an_unknown_knot_is_proved_across_the_jump():
    level, slope, knot = sp.symbols("level slope knot")
    mean = sp.Piecewise((level + slope * x, x < knot), (level + slope * knot, True))
    model = designs.nonlinear(mean, {level: 0, slope: 1, knot: 0.4})
    design = designs.optimal(model, ls.box({x: (0, 1)}))
    # The supremum has a third of the runs at 0, just below the knot, and on the plateau.
    best = (0.4**2 / 27) ** (1 / 3)
    assert best * (1 - 1e-9) <= design.upper_bound <= design.value * (1 + 1e-4)


def test_beckers_mixture_model_has_its_runs_on_the_kinks():
    z = sp.Symbol("z")
    model = [x, y, z, sp.Min(x, y), sp.Min(x, z), sp.Min(y, z)]
    assert designs.optimal(model, ls.simplex([x, y, z])).status == "optimal"
