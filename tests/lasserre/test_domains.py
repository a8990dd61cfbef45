import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import lasserre as ls
from lasserre.algebra.parsing import Parser, to_sympy
from tests.lasserre.helpers import random_polynomial

x, y, z = sp.symbols("x y z")
FOLIUM = (x**2 + y**2) ** 2 <= -x * (x**2 - 2 * y**2)


def test_variable_order():
    a, b, c = sp.symbols("x10 x2 w")
    assert ls.Domain([a + b + c <= 1]).variables == (c, b, a)
    assert (ls.ball([y, x]) & ls.box({z: (0, 1), x: (0, 1)})).variables == (y, x, z)
    assert (ls.box({y: (0, 1), x: (2, 3)}) | ls.ball([x, y])).contains(
        [[0.5, 2.5], [2.5, 0.5]]
    ).tolist() == [True, False]


def test_sign_assumptions_become_constraints():
    p = sp.Symbol("p", positive=True)
    assert ls.minimize(p, ls.Domain([p >= 0, p <= 3])).value == 0
    assert ls.minimize((p + 1) ** 2).value == pytest.approx(1)


def test_logical_relations_and_closure():
    domain = ls.Domain([sp.Or(x < -1, sp.And(x > 1, x < 2)), sp.true])
    assert domain.contains([-1, 0, 1, 2, 3]).tolist() == [True, False, True, True, False]


def test_feasibility_is_a_distance_and_not_a_residual():
    cusp = ls.Domain([(x - sp.Rational(1, 3)) ** 3 >= 0, x**2 <= 1])
    assert cusp.contains([1 / 3 - 1e-6, 1 / 3 - 1e-11, 0.5]).tolist() == [False, True, True]
    steep = ls.Domain([1e12 * x**2 <= 1e12])
    assert steep.contains([1 + 1e-12, 1 + 1e-6]).tolist() == [True, False]


def test_points_of_any_type():
    points = [[0, 1], [2, 2]]
    for given_points in (points, np.float32(points), pd.DataFrame(points)):
        assert pickle.loads(pickle.dumps(ls.ball([x, y]))).contains(given_points).tolist() == [
            True,
            False,
        ]


@given(st.integers(0, 10**6))
def test_parsing_agrees_with_sympy(seed):
    rng = np.random.default_rng(seed)
    a, b = (sum(sp.Rational(rng.integers(-9, 9), 7) * m for m in (1, x, y, x * y)) for _ in "ab")
    expression = (a + 1) ** 3 * b - (x - y) * (b + z) ** 2
    assert to_sympy(ls.parse(expression, [x, y, z]), [x, y, z]) == sp.expand(expression)


@given(st.integers(0, 10**6))
def test_the_proven_box_holds_the_domain(seed):
    rng = np.random.default_rng(seed)
    mixed = sp.Matrix(rng.normal(size=(2, 2)) + 2 * np.eye(2)) @ sp.Matrix([x - 1, y])
    cuts = [random_polynomial([v], 3, rng) + 1 + 0.3 * w**2 for v, w in ((x, y), (y, x))]
    lower, upper = (
        ls.Domain([mixed.dot(mixed) <= 4, *(g >= 0 for g in cuts)]).pieces[0].box.floats()
    )
    points = rng.uniform(-8, 8, (2, 40000))
    levels = sp.lambdify([x, y], [4 - mixed.dot(mixed), *cuts])(*points)
    inside = points.T[(np.array(levels) >= 0).all(axis=0)]
    assert np.isfinite([lower, upper]).all() and ((lower <= inside) & (inside <= upper)).all()


@pytest.mark.parametrize(
    ("relations", "upper"),
    [
        ([FOLIUM], [0.4083, 0.5]),
        ([FOLIUM, x**2 + y**2 <= 25], [0.4083, 0.5]),
        ([x + y <= 1, x - y <= 1, -x + y <= 1, -x - y <= 1], [1, 1]),
    ],
)
def test_regions_have_tight_boxes(relations, upper):
    region = ls.CompactDomain(ls.Domain(relations))
    points = region.from_unit(region.sample(3000))
    assert region.domain.contains(points).all()
    assert (
        region.upper == pytest.approx(points.max(axis=0), abs=0.04)
        and (region.upper < np.add(upper, 0.1)).all()
    )


@pytest.mark.parametrize(
    ("relations", "words"), [([x * y >= 1], "unbounded"), ([x**2 + y**2 <= -1], "empty")]
)
def test_regions_are_compact_and_not_empty(relations, words):
    with pytest.raises(ValueError, match=words):
        ls.CompactDomain(ls.Domain(relations))


def test_series_agree_with_sympy():
    region = ls.CompactDomain(ls.box({x: (1, 3), y: (-5, 0)}))
    terms = [x**3 * y - y, (x + y) ** 2]
    series, unit = region.series(terms), np.array([[0.3, -0.6]])
    at = dict(zip([x, y], region.from_unit(unit)[0]))
    values, gradients, hessians = series.jet(unit)
    scale = np.array([1, 2.5])
    assert values[0] == pytest.approx([float(p.subs(at)) for p in terms])
    assert gradients[0] == pytest.approx(
        np.array(sp.Matrix(terms).jacobian([x, y]).subs(at), float) * scale
    )
    assert hessians[0, 0] == pytest.approx(
        np.array(sp.hessian(terms[0], [x, y]).subs(at), float) * np.outer(scale, scale)
    )
    assert series.outer()(unit)[0] == pytest.approx(np.outer(values[0], values[0]))
    assert region.interpolate(series, 4).coefficients == pytest.approx(
        series.coefficients, abs=1e-10
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.Domain([x + y == 1]), r"sympy\.Eq"),
        (lambda: ls.Domain([x != 1]), "Python value"),
        (lambda: ls.Domain([sp.Ne(x, 1)]), "closed"),
        (lambda: ls.Domain([1 - x**2]), "bare expression"),
        (lambda: ls.Domain(["x >= 0"]), "never evaluated"),
        (lambda: ls.Domain([sp.exp(x) <= 2]), r"constraint 1 .* exp\(x\)"),
        (lambda: ls.Domain([x + y <= 1], variables=[x]), "symbol y"),
        (lambda: ls.Domain([x >= sp.Symbol("x", real=True)]), "twice"),
        (lambda: ls.box({x: (1, 0)}), "lower end"),
        (lambda: ls.box({x: (0, np.nan)}), "nan"),
        (lambda: ls.box({"x": (0, 1)}), "symbols"),
        (lambda: ls.ball([x], radius=-1), "radius"),
        (lambda: ls.ball([x]) | ls.ball([y]), "same variables"),
        (lambda: ls.ball([x, y]).contains([[1, 2, 3]]), r"\(k, 2\)"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_the_natural_centre_of_a_saddle_is_its_critical_point():
    saddle = Parser([x, y])((x - 1000) ** 2 + 4 * (x - 1000) * (y - 700), "it")
    assert ls.Domain([], [x, y]).pieces[0].scaling([saddle]).centre == (1000, 700)
