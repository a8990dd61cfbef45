"""Inputs on which floats mislead, each with the answer that a reader would work out by hand."""

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import minimize_scalar

import designs
import lasserre as ls
from tests.lasserre.helpers import assert_same_points

x, y, t = sp.symbols("x y t")
R = sp.Rational


def square(half, *variables):
    return ls.box(dict.fromkeys(variables or (x, y), (-half, half)))


def assert_optimal(result, value, points=None, tol=1e-7):
    assert result.status == "optimal"
    assert result.lower_bound <= result.value
    assert result.lower_bound == pytest.approx(value, rel=3 * tol, abs=30 * tol)
    assert result.value == pytest.approx(value, rel=tol, abs=tol)
    if points is not None:
        assert_same_points(result.points, points)
        assert result.certificate.verify()


@pytest.mark.parametrize(
    ("objective", "domain", "value", "points"),
    [
        (x + y, ls.Domain([x * y >= 1, x >= 0, x + y <= 3]), 2, [[1, 1]]),
        (x + y, ls.Domain([sp.Eq(x * y, 1), x >= 0]), 2, [[1, 1]]),
        (
            (x - R(1, 2)) ** 2 + y**2,
            ls.Domain([x**2 + y**2 >= 16]) & square(1e8),
            12.25,
            [[4, 0]],
        ),
        (
            x + y,
            ls.Domain([x + 2 * y >= 3, 2 * x + y >= 3]) & ls.box({x: (0, 1e12), y: (0, 1e12)}),
            2,
            [[1, 1]],
        ),
        (
            1e10 * (y - x**2 + R(9, 8)) ** 2 + (x - 1) ** 2 + (y + R(1, 8)) ** 2,
            square(3),
            0,
            [[1, -1 / 8]],
        ),
    ],
)
def test_hyperbolas_wide_boxes_and_penalties(objective, domain, value, points):
    assert_optimal(ls.minimize(objective, domain), value, points)


def test_a_design_stays_on_its_side_of_a_hyperbola():
    design = designs.optimal([1, x, y], ls.Domain([x * y >= 1, x >= 0, x + y <= 3]))
    a, b = design.points.T
    assert (a * b >= 1 - 1e-12).all() and (a > 0).all() and (a + b <= 3 + 1e-12).all()


def test_a_line_through_years_has_one_best_fit():
    years = np.arange(2000.0, 2010.0)
    data = 0.004 * years - 3 + np.random.default_rng(0).normal(0, 0.01, 10)
    squares = sum((x + y * year - value) ** 2 for year, value in zip(years.tolist(), data.tolist()))
    slope, intercept = np.polyfit(years, data, 1)
    least = np.sum((intercept + slope * years - data) ** 2)
    assert_optimal(ls.minimize(squares, square(20)), least, [[intercept, slope]])


def test_bounds_that_meet_agree_as_they_are_printed():
    # On [1, 2] the term of degree 50 spans fifteen orders of magnitude.
    objective = x**50 / 8 - 500 * x**3 + 40 * x**17
    found = minimize_scalar(sp.lambdify(x, objective), bounds=(1, 2), options={"xatol": 1e-12})
    assert_optimal(ls.minimize(objective, ls.box({x: (1, 2)})), min(found.fun, -459.875))


@pytest.mark.parametrize("half", [10, 1e3, 1e8, 1e20])
def test_an_inactive_bound_changes_nothing(half):
    camel = 4 * x**2 - R(21, 10) * x**4 + x**6 / 3 + x * y - 4 * y**2 + 4 * y**4
    point = np.array([0.08984201310032, -0.71265640302074])
    result = ls.minimize(camel, square(half))
    assert_optimal(result, -1.031628453489877, [point, -point])
    assert result.scale < 20


def test_a_measure_in_a_wide_box_finds_the_deeper_well():
    mu = ls.Measure(square(1000, x))
    quartic = x**4 - 2 * x**2 + x / 4
    solution = ls.MomentProblem(minimize=mu(quartic), subject_to=[mu(1) == 1]).solve()
    roots = np.roots([4, 0, -4, 0.25])
    assert_optimal(solution, (roots**4 - 2 * roots**2 + roots / 4).min())


def test_a_wide_box_does_not_hide_a_variance():
    mu = ls.Measure(square(1e6, x))
    rows = [mu([1, x, x**2]) == [1, 0, 1]]
    assert_optimal(ls.MomentProblem(minimize=mu(x**4), subject_to=rows).solve(), 1)


def test_a_negative_even_moment_is_impossible():
    found = ls.representing_measure([1, 0, 1, 0, 3, 0, 15, 0, -1], square(30, x))
    assert found.status == "impossible"


def test_a_large_free_scalar_is_not_infeasibility():
    mu, level = ls.Measure(ls.box({x: (0, 1)})), ls.unknowns()
    rows = [mu(1) == 1, mu(x) == 1e-7, ls.psd([[level, 1], [1, mu(x)]])]
    assert_optimal(ls.MomentProblem(minimize=level, subject_to=rows).solve(), 1e7)


def test_floats_are_read_once():
    c = 123456.789012345
    result = ls.minimize((x**2 - 2 * c * x + c**2) / (1 + (x - 123456) ** 2))
    assert result.lower_bound <= result.value
    assert result.certificate.verify()


def test_a_constraint_that_sympy_decided_is_an_error():
    p, q = sp.symbols("p q", positive=True)
    with pytest.raises(ValueError, match="positive"):
        ls.minimize(p + q, ls.Domain([sp.Eq(p * q, 0), p <= 1, q <= 1]))


def test_noisy_atoms_fit_their_moments():
    moments = [(9.0**k + 11.0**k) / 2 for k in range(7)]
    atoms = ls.extract_atoms(moments, noise=1e-5)
    fitted = [atoms.weights @ atoms.points[:, 0] ** k for k in range(7)]
    assert fitted == pytest.approx(moments, rel=1e-4)


@pytest.mark.parametrize("digits", [3, 5, 9])
def test_close_minimisers_are_told_apart(digits):
    result = ls.minimize(x**2 * (x - R(1, 10**digits)) ** 2, square(1, x))
    assert result.flat
    assert_same_points(result.points * 10**digits, [[0], [1]])


def test_cancellation_far_from_the_origin_does_not_widen_the_gap():
    t = sp.Symbol("t")
    p = t**8 - 3 * t**7 - 2 * t**6 - 2 * t**5 + t**4 - t**3 + 2 * t**2
    least = min(p.subs(t, root).evalf(30) for root in sp.real_roots(p.diff(t)))
    result = ls.minimize(p.subs(t, t / 10 - 20_000), ls.box({t: (199_700, 200_600)}))
    assert result.status == "optimal" and len(result.points) == 1
    assert result.lower_bound == pytest.approx(float(least), rel=1e-6)
