"""Real solutions of equations, against known roots."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lasserre as ls
from lasserre.algebra.continuation import real_balls
from lasserre.budget import Budget

x, y = sp.symbols("x y")
z = sp.Symbol("z", complex=True)
R = sp.Rational


def test_cyclic_five():
    v = sp.symbols("x:5")
    sums = [sum(sp.prod(v[(i + j) % 5] for j in range(k)) for i in range(5)) for k in range(1, 5)]
    found = ls.real_solutions([*sums, sp.prod(v) - 1])
    a, b = np.roots([1, 3, 1])
    expected = [np.roll([1, 1, 1, p, q], k) for k in range(5) for p, q in ((a, b), (b, a))]
    assert found.complete
    np.testing.assert_allclose(found.points, np.unique(expected, axis=0), rtol=1e-14)


@pytest.mark.parametrize(
    ("equations", "domain", "points"),
    [
        ((x - R(1, 100)) * (x - R(1, 50)) * (x - 1) * (x - 1000), None, [0.01, 0.02, 1, 1000]),
        ((x - 1) ** 2 - R(2, 10**24), None, 1 + np.sqrt(2) * np.array([-1e-12, 1e-12])),
        ([x**2, (y**2 - 2) ** 2], [y >= 0], [0, np.sqrt(2)]),
        ([x**2 - 2, y - x], [x * y <= 2, x >= 0], [np.sqrt(2)] * 2),
        ([x**2 - 2, y - x], [x * y < 2 - R(1, 10**30)], []),
        ([sp.Eq(x + y, 1), sp.Eq(x + y, 2)], None, []),
        (x**2 + y**2 + 1, None, []),
        (sp.sqrt(x) - x + 2, None, [4]),
        (sp.Abs(x - 1) - 2, None, [-1, 3]),
        ((x**2 - x) / (x - 1) + x**2, None, [-1, 0]),
        ((x**2 - 1) / (x - 1), None, [-1]),
        (sp.sin(x) - 0.5, ls.box({x: (0, 7)}), np.pi / 6 * np.array([1, 5, 13])),
        (z**2 + 4, None, [-2j, 2j]),
    ],
)
def test_all_solutions(equations, domain, points):
    found = ls.real_solutions(equations, domain)
    assert found.complete
    np.testing.assert_allclose(found.points.ravel(), points, rtol=1e-15, atol=0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.lists(st.integers(-9, 9), min_size=1, max_size=3)] * 2)
def test_a_sheared_grid_with_repeated_roots(first, second):
    u, v = x + 2 * y, x + 3 * y
    equations = [sp.prod(u - a for a in first) * (u**2 + 1), sp.prod(v - b for b in second)]
    expected = sorted({(3 * a - 2 * b, b - a) for a in first for b in second})
    assert ls.real_solutions(equations).points.tolist() == list(map(list, expected))


def test_a_curve_is_never_complete():
    found = ls.real_solutions(x**2 + y**2 - 1)
    assert not found.complete
    assert len(found.points)
    np.testing.assert_allclose(np.hypot(*found.points.T), 1)


def test_rounded_coefficients_prove_nothing():
    found = ls.real_solutions(x**2 - sp.pi)
    assert not found.complete
    np.testing.assert_allclose(found.points.ravel(), [-np.sqrt(np.pi), np.sqrt(np.pi)])


def products_of_planes(count):
    """Equations with float data, each a product of two planes, and all their solutions."""
    planes = np.random.default_rng(0).normal(size=(count, 2, count + 1))
    v = sp.symbols(f"v:{count}")
    equations = [sp.prod(plane @ [*v, 1] for plane in pair) for pair in planes]
    picks = (planes[np.arange(count), pick] for pick in np.ndindex((2,) * count))
    return v, equations, np.array([np.linalg.solve(p[:, :-1], -p[:, -1]) for p in picks])


def test_long_coefficients_in_a_domain():
    v, equations, points = products_of_planes(6)
    found = ls.real_solutions(equations, [v[0] >= 0])
    assert found.complete
    np.testing.assert_allclose(found.points, np.unique(points[points[:, 0] > 0], axis=0), rtol=1e-7)


@pytest.mark.parametrize(
    ("equations", "count", "is_complete"),
    [
        ([x**2 + y**2 - 5, x * y - 2], 4, True),
        ([x**2 + 1, y**3 - y], 0, True),
        # A double root has no ball, and solutions at infinity leave Bezout's count short.
        ([(x - 1) ** 2 * (x - 2), y - x], 1, False),
        ([x * y - 1, x * (y + 1) - 3], 1, False),
        ([x * (x - 1), x * (y - 2)], 1, False),
    ],
)
def test_the_homotopy_claims_only_what_it_counts(equations, count, is_complete):
    balls = real_balls([ls.parse(p, [x, y]) for p in equations], 2, Budget())
    assert (len(balls.centres), balls.is_complete) == (count, is_complete)


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ([(x - 1) ** 2 + (y**2 - 2) ** 2], [[1, -(2**0.5)], [1, 2**0.5]]),
        ([x**2 * y**2 * (x**2 + y**2 - 3) + 1], [[-1, -1], [-1, 1], [1, -1], [1, 1]]),
        ([(x**2 + y**2 + 1) * (x - 3), (x**2 + y**2 + 1) * (y - 2)], [[3, 2]]),
        ([x**2 - 2, x - sp.sqrt(2), y - sp.sqrt(3) * x], [[2**0.5, 6**0.5]]),
    ],
)
def test_few_real_solutions_among_infinitely_many_or_irrational_ones(equations, expected):
    found = ls.real_solutions(equations)
    assert found.complete and found.points == pytest.approx(np.array(expected, dtype=float))


@pytest.mark.parametrize(
    "curve", [y**2 - x**3, y**2 - x**2 * (x - 1), (x - 5) ** 2 + y**2 - sp.Rational(1, 10**12)]
)
def test_a_cusp_a_branch_and_a_tiny_circle_are_not_complete(curve):
    found = ls.real_solutions(curve)
    assert len(found.points) and not found.complete
    assert all(abs(curve.subs({x: a, y: b})) < 1e-12 for a, b in found.points)
