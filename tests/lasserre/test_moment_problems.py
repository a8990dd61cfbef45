import pickle

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import lasserre as ls
from tests.lasserre.helpers import assert_same_points, monomials, random_polynomial

x, y, z = sp.symbols("x y z")
INTERVAL = ls.box({x: (-1, 1)})


def test_a_probability_measure_minimises_a_polynomial():
    mu = ls.Measure(ls.ball([x, y], 2))
    motzkin = x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2 + 1
    solution = ls.MomentProblem(minimize=mu(motzkin), subject_to=[mu(1) == 1]).solve()
    assert solution.status == "optimal" and solution.flat
    assert -1e-7 < solution.lower_bound <= 0
    assert_same_points(solution[mu].points, [[1, 1], [1, -1], [-1, 1], [-1, -1]], 1e-9)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_markov_inequality_with_two_measures(unit):
    tail, rest = ls.Measure(ls.box({x: (4, 10)})), ls.Measure(ls.box({x: (0, 4)}))
    mean = tail(x) + rest(x) == unit
    problem = ls.MomentProblem(maximize=tail(1), subject_to=[tail(1) + rest(1) == unit, mean])
    solution = problem.solve()
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(unit / 4, rel=1e-10) and solution.upper_bound >= unit / 4
    assert solution[tail].points == pytest.approx(4) and solution[rest].points == pytest.approx(0)
    assert solution.dual(mean) == pytest.approx(1 / 4, rel=1e-6)
    assert solution[tail(x**7)] == pytest.approx(unit * 4**6)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (1000, 1), (0, 2**-13)])
def test_cantelli_inequality_on_the_whole_line(mean, deviation):
    tail, rest = (
        ls.Measure(ls.Domain([x >= mean + 2 * deviation])),
        ls.Measure(ls.Domain(variables=[x])),
    )
    moments = [1, x, x**2]
    known = tail(moments) + rest(moments) == [1, mean, mean**2 + deviation**2]
    solution = ls.MomentProblem(maximize=tail(1), subject_to=[known]).solve()
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(1 / 5, abs=1e-9) and solution.upper_bound >= 1 / 5


def test_inequality_duals_are_derivatives():
    mu = ls.Measure(INTERVAL)
    floor, ceiling = mu(x) >= 0.2, mu(x**4) <= 0.9
    solution = ls.MomentProblem(
        minimize=mu(x**2) + 3, subject_to=[mu(1) == 1, floor, ceiling]
    ).solve()
    assert solution.value == pytest.approx(3.04, abs=1e-10)
    assert solution[mu].points == pytest.approx(0.2, abs=1e-9)
    assert (solution.dual(floor), solution.dual(ceiling)) == pytest.approx((0.4, 0), abs=1e-4)


@pytest.mark.parametrize(
    ("domain", "degree", "points", "weights"),
    [
        (ls.box({x: (-1, -0.5)}) | ls.box({x: (0, 1)}), 9, [[-0.75], [0.125], [0.5]], [1, -1, 1]),
        (ls.sphere([x, y, z]), 4, [[0, 0, 1], [0.6, 0, -0.8], [-0.6, 0.8, 0]], [2, -1, 0.5]),
    ],
)
def test_signed_measure_of_least_total_variation(domain, degree, points, weights):
    mu, terms = ls.Measure(domain, signed=True), monomials(domain.variables, degree)
    truth = ls.AtomicMeasure(np.array(points, float), np.array(weights, float), domain)
    problem = ls.MomentProblem(minimize=mu.total_variation, subject_to=[mu(terms) == truth(terms)])
    solution = problem.solve()
    assert solution.status == "optimal" and solution.lower_bound <= np.abs(weights).sum()
    found = np.column_stack([solution[mu].points, solution[mu].weights])
    assert_same_points(found, np.column_stack([points, weights]), 1e-8)


def test_total_variation_cannot_be_inflated_by_cancelling_atoms():
    mu = ls.Measure(ls.Domain([sp.Eq(x, 1)]), signed=True)
    problem = ls.MomentProblem(subject_to=[mu.total_variation == 2, mu(1) == 0])
    assert problem.solve(max_order=2).status != "optimal"


def quadratic_design(q):
    mu, f = ls.Measure(INTERVAL), sp.Matrix([1, x, x**2])
    return mu, ls.MomentProblem(maximize=ls.phi(mu(f * f.T), q), subject_to=[mu(1) == 1])


def best_symmetric_design(q):
    from scipy.optimize import minimize_scalar

    def loss(w):
        values = np.linalg.eigvalsh([[1, 0, w], [0, w, 0], [w, 0, w]])
        if q in (0, -np.inf):
            return -(values.prod() ** (1 / 3) if q == 0 else values[0])
        return -((values**q).mean() ** (1 / q))

    return -minimize_scalar(loss, bounds=(1e-9, 1 - 1e-12), options={"xatol": 1e-12}).fun


@pytest.mark.parametrize("q", [-np.inf, -30, -10, -2, -1, -0.37, 0, 0.5, 0.9, 1])
def test_kiefer_criteria_against_a_search_over_symmetric_designs(q):
    solution = quadratic_design(q)[1].solve()
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(best_symmetric_design(q), rel=5e-8)


def test_sum_of_squares_is_soft_thresholding():
    mu = ls.Measure(INTERVAL, signed=True)
    objective = ls.sum_squares(mu(x) - 3) / 2 + 0.5 * mu.total_variation
    solution = ls.MomentProblem(minimize=objective).solve()
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(0.125 + 1.25, abs=1e-9)
    assert solution[mu(x)] == pytest.approx(2.5)


def test_matrix_inequality_and_free_scalars():
    matrix = np.random.default_rng(0).normal(size=(5, 5))
    t = ls.unknowns()
    above = ls.psd(t * np.eye(5) - (matrix + matrix.T))
    solution = ls.MomentProblem(minimize=t, subject_to=[above]).solve()
    values, vectors = np.linalg.eigh(matrix + matrix.T)
    assert solution.status == "optimal" and solution[t] == pytest.approx(values[-1], abs=1e-9)
    assert solution.dual(above) == pytest.approx(np.outer(vectors[:, -1], vectors[:, -1]), abs=1e-5)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda mu: [mu(1) == 1, mu(x) >= 2],
        lambda mu: [mu(1) == 1, mu(2) == 1],
        lambda mu: [mu(x**2) == 1, mu(x**4) == 2],
        lambda mu: [mu(1) == 1, ls.psd([[mu(x**2), 2], [2, 1]])],
    ],
)
def test_infeasible(constraints):
    mu = ls.Measure(INTERVAL)
    solution = ls.MomentProblem(minimize=mu(x), subject_to=constraints(mu)).solve()
    assert solution.status == "infeasible"
    with pytest.raises(ValueError, match="no atoms"):
        solution[mu]


def test_measures_of_very_different_mass():
    big, small = ls.Measure(ls.box({x: (0, 1)})), ls.Measure(ls.box({x: (0, 1)}))
    masses = [big(1) == 1e9, small(1) == 1e-3]
    assert ls.MomentProblem(subject_to=[*masses, small(x) == 2e-3]).solve().status == "infeasible"
    solution = ls.MomentProblem(minimize=big(x), subject_to=[*masses, small(x) == 5e-4]).solve()
    assert solution[small([1, x])] == pytest.approx([1e-3, 5e-4], rel=1e-8)
    assert solution.to_frame()["weight"].sum() == pytest.approx(1e9)


def test_a_slack_constraint_with_a_huge_constant_changes_nothing():
    mu = ls.Measure(ls.box({x: (0, 1)}))
    for constraints in ([mu(1) == 1, mu(x) <= 1e9], [mu(1) <= 1e9, mu(1) <= 1]):
        solution = ls.MomentProblem(maximize=mu(x), subject_to=constraints).solve()
        assert solution.status == "optimal" and solution.value == pytest.approx(1, abs=1e-9)


def test_lyapunov_inequality_on_the_whole_line():
    mu = ls.Measure(ls.Domain(variables=[x]))
    solution = ls.MomentProblem(maximize=mu(x**2), subject_to=[mu(1) == 1, mu(x**4) <= 1]).solve()
    assert solution.status == "optimal" and solution.value == pytest.approx(1)


def test_unbounded_mass_claims_nothing():
    mu = ls.Measure(INTERVAL)
    solution = ls.MomentProblem(minimize=mu(x)).solve(max_order=2)
    assert (solution.status, solution.lower_bound) == ("unknown", -np.inf)


@given(st.integers(0, 10**6))
def test_against_a_linear_program_on_a_grid(seed):
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    f, g, h = (random_polynomial([x], 5, rng) for _ in range(3))
    grid = np.cos(np.linspace(0, np.pi, 2001))
    F, G, H = (sp.lambdify(x, p)(grid) for p in (f, g, h))
    mu = ls.Measure(INTERVAL)
    constraints = [mu(1) == 1, mu(g) == G.mean(), mu(h) <= H.mean()]
    solution = ls.MomentProblem(minimize=mu(f), subject_to=constraints).solve()
    reference = linprog(F, [H], [H.mean()], [G, np.ones(len(grid))], [G.mean(), 1]).fun
    assert solution.status == "optimal"
    assert reference - 1e-4 < solution.lower_bound <= solution.value <= reference + 1e-7


def test_matrices_symbolically_and_at_a_solution():
    mu = ls.Measure(ls.Domain([(x - 10) ** 2 + y**2 <= 1]))
    relaxation = ls.MomentProblem(minimize=mu(x), subject_to=[mu(1) == 1]).relax(order=2)
    assert [str(entry) for entry in relaxation.moment_matrix(mu)[1, :]][:3] == [
        "y_10",
        "y_20",
        "y_11",
    ]
    assert str(relaxation.localizing_matrices(mu)[0][0, 0]) == "-99*y_00 - y_02 + 20*y_10 - y_20"
    solution, v = relaxation.solve(), np.array([1, 9, 0, 81, 0, 0])
    assert solution.moment_matrix(mu) == pytest.approx(np.outer(v, v), abs=1e-4)
    assert solution.localizing_matrices(mu)[0] == pytest.approx(np.zeros((3, 3)), abs=1e-5)


def test_solutions_pickle():
    mu, problem = quadratic_design(0)
    copy = pickle.loads(pickle.dumps(problem.solve()))
    assert copy[mu].weights == pytest.approx([1 / 3] * 3, abs=1e-9)
    assert list(copy[mu].to_frame()) == ["x", "weight"]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda mu: mu(x) * mu(x), "only be multiplied by numbers"),
        (lambda mu: mu(y), "not among the variables"),
        (lambda mu: mu("x"), "never evaluated"),
        (lambda mu: mu(x) * x, "inside a measure"),
        (lambda mu: 0 <= mu(x) <= 1, "two constraints"),
        (lambda mu: mu(x) == np.nan, "NaN"),
        (lambda mu: ls.MomentProblem(minimize=mu([x, 1])), "scalar"),
        (lambda mu: ls.MomentProblem(maximize=ls.norm(mu(x))), "only be minimised"),
        (lambda mu: ls.MomentProblem(minimize=mu(x), subject_to=[x >= 0]), "domain"),
        (lambda mu: ls.MomentProblem(minimize=mu(x**4)).relax(1), "least order"),
        (
            lambda mu: ls.MomentProblem(subject_to=[ls.psd(mu([[1, x], [0, 1]]))]).solve(),
            "symmetric",
        ),
    ],
)
def test_bad_input(build, words):
    with pytest.raises((ValueError, TypeError), match=words):
        build(ls.Measure(INTERVAL))


@pytest.mark.parametrize("width", [1e3, 1e12])
@pytest.mark.parametrize("mean, least, slope", [(0.3, 0, 0), (2, 9, 24)])
def test_a_mean_is_matched_in_a_wide_box(width, mean, least, slope):
    mu = ls.Measure(ls.box({x: (-width, width), y: (-width, 2 * width)}))
    row = mu(x) == mean
    # The least integral is the convex envelope of the double well at the mean.
    wells = mu((x**2 - 1) ** 2 + (y - 2 * x) ** 2)
    solution = ls.MomentProblem(minimize=wells, subject_to=[mu(1) == 1, row]).solve()
    assert solution.status == "optimal"
    assert least - 1e-6 < solution.lower_bound <= least
    assert solution.dual(row) == pytest.approx(slope, abs=1e-3)


def test_an_objective_that_the_rows_fix_far_from_the_origin():
    mu = ls.Measure(ls.box({x: (99, 101)}))
    solution = ls.MomentProblem(minimize=-mu(x), subject_to=[mu(1) == 2, mu(x) == 201]).solve()
    assert solution.status == "optimal" and -201 - 1e-9 < solution.lower_bound <= -201


@pytest.mark.parametrize("centre", [0, 300, 10**5, 10**8])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_bound_on_the_variance_holds_far_from_the_origin(centre, as_matrix):
    tail = ls.Measure(ls.box({x: (centre + 2, centre + 10)}))
    rest = ls.Measure(ls.box({x: (centre - 10, centre + 10)}))

    def solved(variance):
        room = centre**2 + variance - tail(x**2) - rest(x**2)
        bound = ls.psd([[room, 0], [0, 1]]) if as_matrix else room >= 0
        known = tail([1, x]) + rest([1, x]) == [1, centre]
        return ls.MomentProblem(maximize=tail(1), subject_to=[known, bound]).solve()

    # Cantelli's inequality gives v / (v + 4).
    solution = solved(sp.Rational(1, 3))
    assert (solution.status, solution.value) == ("optimal", pytest.approx(1 / 13, rel=1e-6))
    assert solved(-1).status == "infeasible"


@pytest.mark.parametrize(("centre", "degree"), [(2000, 6), (10**4, 4)])
def test_integer_moments_keep_the_digits_that_floats_lack(centre, degree):
    mu = ls.Measure(ls.box({x: (centre - 2, centre + 2)}))
    known = [mu(x**k) == ((centre - 1) ** k + (centre + 1) ** k) // 2 for k in range(degree + 1)]
    solution = ls.MomentProblem(maximize=mu((x - centre) ** 2), subject_to=known).solve()
    assert (solution.status, solution.value) == ("optimal", pytest.approx(1))


def test_irrational_relations_between_unknowns_are_refused():
    u = sp.Symbol("u")
    above = ls.nonnegative(u - x, ls.box({x: (-1, 1)}))
    with pytest.raises(ValueError, match="rational or floats"):
        ls.SOSProgram([u], subject_to=[above, sp.Eq(u, sp.sqrt(2)), sp.sqrt(2) * u >= 2])
