"""Sum-of-squares programs that are infeasible, and the points that prove it."""

from dataclasses import replace

import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

import lasserre as ls
from benchmarks.control.models import lie, x, y, z

a, b, c, u = sp.symbols("a b c u")
INTERVAL = ls.box({x: (-1, 1)})
QUADRATIC = a * x**2 + b * x * y + c * y**2
INFEASIBLE = [
    [ls.nonnegative(x**2 + c), c <= -1],
    [ls.nonnegative(c * x - 1, INTERVAL)],
    [ls.nonnegative(c * x * y - 1, ls.sphere([x, y]))],
    [ls.nonnegative(c - x, ls.ball([x], sp.pi)), c <= 3],
    [ls.nonnegative(c - x**2)],
    [
        ls.nonnegative(QUADRATIC - x**2 - y**2),
        ls.nonnegative(-lie(QUADRATIC, [x, y], [y, -x + y / 10])),
    ],
]


@pytest.mark.parametrize("constraints", INFEASIBLE)
def test_infeasible_programs_are_refuted(constraints):
    solution = ls.SOSProgram([a, b, c], subject_to=constraints).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()
    total = 0
    for weight, polynomial, point, is_direction in solution.refutation.terms:
        if is_direction:
            form = sp.Poly(polynomial, *point).homogenize(u)
            polynomial = form.as_expr().subs(u, 0)
        assert weight > 0
        total += weight * polynomial.subs(point)
    assert sp.expand(total).is_negative


def test_a_changed_refutation_fails():
    refutation = ls.SOSProgram([c], subject_to=INFEASIBLE[3]).solve().refutation
    first, *rest = refutation._points
    for changed in (replace(first, weight=2 * first.weight), replace(first, point=(fmpq(4),))):
        assert not replace(refutation, _points=(changed, *rest)).verify()


def test_a_lack_of_squares_is_not_infeasibility():
    motzkin = x**4 * y**2 + x**2 * y**4 - 3 * x**2 * y**2
    solution = ls.SOSProgram([c], subject_to=[ls.nonnegative(motzkin + c)]).solve()
    assert (solution.status, solution.relaxed.status) == ("not found", "infeasible")


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(-40, 40).filter(bool), st.sampled_from([1, 1000]), st.integers(-3, 3))
def test_a_level_is_feasible_or_refuted(thousandths, unit, centre):
    # The best line is within 1/4 of this cubic, by Chebyshev's theorem.
    s = x / unit - centre
    error = s**3 - a - b * x
    level = sp.Rational(1, 4) + sp.Rational(thousandths, 1000)
    where = ls.box({x: (unit * (centre - 1), unit * (centre + 1))})
    sides = [ls.nonnegative(level + sign * error, where) for sign in (1, -1)]
    status = ls.SOSProgram([a, b], subject_to=sides).solve().status
    assert status == ("feasible" if thousandths > 0 else "infeasible")


@pytest.mark.parametrize("centre", [0, 10**6])
def test_a_narrow_miss_is_refuted_wherever_the_interval_lies(centre):
    # No quintic is within less than 1/32 of this sextic, by Chebyshev's theorem.
    quintic, unknowns = ls.unknown_polynomial([x], 5)
    level = sp.Rational(1, 32) * (1 - sp.Rational(1, 10**5))
    where = ls.box({x: (centre - 1, centre + 1)})
    sides = [ls.nonnegative(level + s * ((x - centre) ** 6 - quintic), where) for s in (1, -1)]
    solution = ls.SOSProgram(unknowns, subject_to=sides).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()


def test_a_floor_under_an_unbounded_polynomial_is_refuted():
    solution = ls.SOSProgram([c], maximize=c, subject_to=[ls.nonnegative(x**3 * y - c)]).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()


@pytest.mark.parametrize("level", [0.87, 0.9, 1, 1.5])
def test_a_level_set_that_is_too_large_is_refuted(level):
    pendulum = [y, -98.1 * (x - x**3 / 6) - 2 * y]
    V = 0.505 * x**2 + 0.0102 * x * y + 0.00505 * y**2
    s, unknowns = ls.unknown_polynomial([x, y], 4, min_degree=2)
    decrease = s * (V - level) - lie(V, [x, y], pendulum) - (x**2 + y**2 / 100) / 10**6
    solution = ls.SOSProgram(unknowns, subject_to=map(ls.nonnegative, [s, decrease])).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([0, 50]), st.booleans())
def test_a_miss_on_a_small_cap_of_a_sphere_is_refuted(normal, centre, is_cut):
    # On the sphere, or on its circle at z = 0, the largest of n'x is the length of n.
    normal = sp.Matrix([*normal[:2], normal[2] * (not is_cut)])
    where = ls.sphere([x, y, z], 1, [centre, 0, 0]) & ls.Domain([sp.Eq(z, 0)] * is_cut)
    above = ls.nonnegative(c - normal.dot([x - centre, y, z]), where)
    level = sp.floor(normal.norm() * 10**4 - 1) / 10**4
    solution = ls.SOSProgram([c], subject_to=[above, c <= level]).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()


def test_a_matrix_that_is_barely_indefinite_on_an_interval_is_refuted():
    # At x = 1 the least eigenvalue is (3 - sqrt(5)) / 2 = 0.381966.
    matrix = sp.Matrix([[1 - c, x], [x, 2 - c]])
    constraints = [ls.nonnegative(matrix, INTERVAL), c >= 0.382]
    solution = ls.SOSProgram([c], subject_to=constraints).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()


def test_an_objective_without_a_limit_does_not_hide_infeasibility():
    constraints = [ls.nonnegative(x**3 - x + 0.25, INTERVAL), ls.nonnegative(c * x**2, INTERVAL)]
    solution = ls.SOSProgram([c], maximize=c, subject_to=constraints).solve()
    assert solution.status == "infeasible" and solution.refutation.verify()
