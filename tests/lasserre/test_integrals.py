"""Exact integrals and bounds on volumes, against quadrature and formulas."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.spatial import ConvexHull, Delaunay

import lasserre as ls

x, y, z = sp.symbols("x y z")
R = sp.Rational
MANY = sp.symbols("v:7")


@pytest.mark.parametrize(
    ("integrand", "domain", "expected"),
    [
        (x * y**2, ls.box({x: (0, 2), y: (-1, 2)}), 6),
        (x**2, [x**2 <= 2], 4 * sp.sqrt(2) / 3),
        (x, [x * (x - 1) * (x - 2) * (x - 4) <= 0], R(13, 2)),
        (x**2 * y, ls.Domain([sp.Eq(x**3, 4 * x)]) & ls.box({y: (0, 1)}), 4),
        (x**2, ls.ball([x, y], 2, [1, 0]), 8 * sp.pi),
        (x**2 * y**2, ls.sphere([x, y, z], 2), 2**6 * 4 * sp.pi / 15),
        (z, ls.sphere([x, y, z]) & ls.Domain([z >= 0]), sp.pi),
        (y, [x**2 + y**2 <= 4, x**2 + y**2 >= 1, y >= 0, x <= 5], R(14, 3)),
        (x**2, [x**2 + x * y + y**2 <= 1], 2 * sp.pi / (3 * sp.sqrt(3))),
        (z**2, ls.ball([x, y]) & ls.box({z: (0, 3)}), 9 * sp.pi),
        (x * y, ls.simplex([x, y, z]), sp.sqrt(3) / 24),
        (x, [sp.Abs(x - 1) + sp.Abs(y) <= 1], 2),
        (1, ls.box(dict.fromkeys(MANY, (0, 1))) & ls.Domain([sum(MANY) <= 3.5]), R(1, 2)),
        (1, ls.box({x: (0, 2), y: (0, 2)}) | ls.box({x: (1, 3), y: (1, 3)}), 7),
        (1, ls.ball([x, y]) | ls.ball([x, y], 2, [5, 0]) | ls.sphere([x, y], 9), 5 * sp.pi),
        (1, [x >= 0, y >= 0, x + y <= -1], 0),
        (z * x + 1, ls.box({x: (0, 2)}), 2 * z + 2),
    ],
)
def test_closed_forms(integrand, domain, expected):
    assert sp.simplify(ls.integrate(integrand, domain) - expected) == 0


def test_containers_keep_their_kind():
    line = ls.box({x: (0, 1)})
    assert ls.integrate([1, x], line) == [1, R(1, 2)]
    powers = sp.Matrix([1, x, x**2])
    assert ls.integrate(powers * powers.T, line) == sp.Matrix(3, 3, lambda i, j: R(1, i + j + 1))
    assert float(ls.integrate(x, ls.box({x: (0, sp.pi)}))) == pytest.approx(np.pi**2 / 2, rel=1e-15)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_polytopes_against_a_triangulation(seed):
    points = np.random.default_rng(seed).integers(-3, 4, (9, 3))
    hull = ConvexHull(points)
    faces = []
    for a, b, c in points[hull.simplices]:
        normal = np.cross(b - a, c - a)
        side = -1 if ((points - a) @ normal > 0).any() else 1
        faces.append(
            side * sum(int(n) * (v - int(p)) for n, v, p in zip(normal, (x, y, z), a)) <= 0
        )
    expected = 0.0
    for corners in points[Delaunay(points).simplices]:
        size = abs(np.linalg.det(corners[1:] - corners[0])) / 6
        first, second = corners[:, 0], corners[:, 1]
        expected += size * (1 + (first @ second + first.sum() * second.sum()) / 20)
    assert float(ls.integrate(1 + x * y, ls.Domain(faces, [x, y, z]))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("domain", "words"),
    [
        ([x >= 0], "unbounded"),
        ([x**2 >= 1], "unbounded"),
        ([x**2 + y**2 >= 1], "unbounded"),
        ([sp.Eq(x**2 + 2 * y**2, 1)], "no closed form"),
        ([x**2 + y**2 <= 1, x >= 0.5], "no closed form"),
        ([x**4 + x * y + y**4 <= 1], "no closed form"),
    ],
)
def test_what_has_no_integral(domain, words):
    with pytest.raises(ValueError, match=words):
        ls.integrate(1, domain)


SQUIRCLE = 4 * quad(lambda t: (1 - t**4) ** 0.25, 0, 1, epsabs=1e-13)[0]
LENS = 2 * np.pi / 3 - np.sqrt(3) / 2
LEFT, RIGHT = ls.ball([x, y]), ls.ball([x, y], 1, [1, 0])


@pytest.mark.parametrize(
    ("domain", "exact"),
    [
        ([x**4 + y**4 <= 1], SQUIRCLE),
        (LEFT & RIGHT, LENS),
        (LEFT | RIGHT, 2 * np.pi - LENS),
        ([(x**2 + y**2) ** 2 <= x**2 - y**2], 1),
        ([(x - 10**6) ** 2 <= y / 1000, y <= 1000], 4000 / 3),
        (ls.ball([x, y, z]) & ls.Domain([z >= 0.5]), 5 * np.pi / 24),
        (ls.box({x: (0, sp.pi), y: (0, 1)}), np.pi),
        (
            [ls.psd([[1, x, y], [x, 1, z], [y, z, 1]]), x**2 <= 1, y**2 <= 1, z**2 <= 1],
            np.pi**2 / 2,
        ),
    ],
)
def test_volumes_are_within_one_percent(domain, exact):
    found = ls.volume(domain)
    assert found.lower_bound * (1 - 1e-12) <= exact <= found.upper_bound * (1 + 1e-12)
    assert found.upper_bound <= 1.01 * found.lower_bound


@pytest.mark.parametrize(
    ("domain", "exact", "gap"),
    [([x**4 + y**4 <= 1], SQUIRCLE, 0.002), (LEFT | RIGHT, 2 * np.pi - LENS, 0.3)],
)
def test_the_hierarchy_alone(domain, exact, gap):
    found = ls.volume(domain, order=4)
    assert found.lower_bound <= exact <= found.upper_bound <= (1 + gap) * found.lower_bound
    assert found.certificates
    assert all(certificate.verify() for certificate in found.certificates)


def test_volumes_that_are_zero_or_infinite():
    assert ls.volume(ls.sphere([x, y])).upper_bound == 0
    assert ls.volume([x * y >= 1, x**4 + y**4 <= 1]).upper_bound == 0
    with pytest.raises(ValueError, match="unbounded"):
        ls.volume([y >= x**2])


@pytest.mark.parametrize(
    "constraints",
    [
        [x >= 0, y >= 0, 2 * x + y <= 1, x**2 + x * y + y**2 <= 4],
        [x**2 <= 1, y**2 <= 4, x + y <= 1],
        [x**4 + 3 * y**6 <= 1, y >= 0],
        [(x - y) ** 2 + y**2 <= 4, (x - y) ** 2 + y**2 >= 1, x + y <= 4.5],
        [sp.Eq(x**2 + y**2, 4), x <= 0],
        [x**2 >= 1, x**2 <= 3, sp.Eq(y**2, 2)],
    ],
)
def test_draws_and_means_agree_with_the_integrals(constraints):
    form = ls.ClosedForm(ls.Domain(constraints).pieces[0])
    powers = [(1, 1), (2, 1), (4, 2)]
    words = [((0, i), (1, j)) for i, j in powers]
    exact = [float(value / form.volume) for value in form.integrals(words)]
    assert list(map(float, form.means(words, 80))) == pytest.approx(exact, rel=1e-14, abs=1e-20)
    points = form.draw(np.random.default_rng(0).random((40_000, 4)))
    assert ls.Domain(constraints).contains(points[:50]).all()
    values = np.prod(points[:, None] ** np.array(powers), axis=2)
    assert (np.abs(values.mean(axis=0) - exact) < 4 * values.std(axis=0) / 200).all()


FAR_LEMNISCATE = ((x - 100) ** 2 + y**2) ** 2 <= ((x - 100) ** 2 - y**2) / 10**6


@pytest.mark.parametrize(
    ("constraints", "area"),
    [
        ([sp.sqrt(x) + sp.sqrt(y) <= 1], 1 / 6),
        ([sp.sqrt(x**2 + y**2) + sp.sqrt((x - 1) ** 2 + y**2) <= 2], np.pi * 3**0.5 / 2),
        ([sp.cbrt(x) >= y, y >= 0, x <= 8], 12),
        ([1 / x + 1 / y <= 1, x >= 0, y >= 0, x <= 3, y <= 3], 3 - np.log(4)),
        ([sp.Max(x, 2 * y) * sp.Abs(y) <= 1, x >= 0, x <= 1, y >= 0], 0.5**0.5),
        ([sp.Abs(sp.Symbol("z", complex=True) ** 2 - 1) <= 1], 2),
        ([((x - 1e4) ** 2 + (1000 * y) ** 2) ** 2 <= (x - 1e4) ** 2 - (1000 * y) ** 2], 1e-3),
        ([(x**2 + y**2 <= 1e-6) | FAR_LEMNISCATE], (np.pi + 1) * 1e-6),
        ([(x**2 + y**2 - 1) ** 2 <= 0], 0),
    ],
)
def test_volumes_of_lifted_shifted_and_scattered_sets(constraints, area):
    found = ls.volume(constraints)
    assert found.lower_bound <= area <= found.upper_bound <= 1.01 * found.lower_bound
