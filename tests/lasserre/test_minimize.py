import itertools
import pickle
import time

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize as local_minimize

import lasserre as ls
from benchmarks.core.families import best_chain, dense, double_wells, rosenbrock
from lasserre.hierarchy import ladder, node_relaxation
from lasserre.sdp import dispatch
from lasserre.structure import passes
from tests.lasserre.cases import CASES
from tests.lasserre.helpers import assert_same_points, random_polynomial

x, y, z, t = sp.symbols("x y z t")
R = sp.Rational


def largest_side(result):
    return max(len(term.basis) for term in result.certificate.terms)


def check(case, result, to_original=lambda points: points, rounding=1e-9):
    assert result.status == case.status
    if case.value is not None:
        assert result.value == pytest.approx(case.value, abs=rounding)
        assert result.lower_bound <= case.value + 1e-14
        assert result.flat == (case.firm and case.points is not None)
    if case.points:
        assert_same_points(to_original(result.points), case.points)


@pytest.mark.parametrize("name", CASES)
def test_known_answers(name):
    case = CASES[name]
    result = ls.minimize(case.objective, case.domain())
    check(case, result)
    assert case.domain().contains(result.points).all()


@pytest.mark.parametrize("name", CASES)
def test_shifted_rescaled_and_reordered(name):
    case, rng = CASES[name], np.random.default_rng(len(name))
    count = len(case.variables)
    shifts, order = rng.integers(-5000, 5000, count), rng.permutation(count)
    scales = [R(7, 3) * R(10) ** int(k) for k in rng.integers(-4, 5, count)]
    change = {v: (v - int(a)) / s for v, a, s in zip(case.variables, shifts, scales)}

    def moved(p, weigh=True):
        return sp.expand(p.xreplace(change) * R(10) ** int(rng.integers(-4, 5) * weigh))

    relations = [moved(g) >= 0 for g in case.inequalities] + [
        sp.Eq(moved(h), 0) for h in case.equalities
    ]
    domain = ls.Domain(relations[::-1], variables=[case.variables[j] for j in order])
    objective = moved(case.objective, False)
    result = ls.minimize(objective, domain)
    rounding = 1e-9
    if case.status == "optimal":
        places = [dict(zip(domain.variables, map(R, point))) for point in result.points]
        assert result.value == float(min(objective.xreplace(at) for at in places))
        # The value is that at the floats returned, and those near 5,000 are 1e-12 apart.
        rounding += 2e-12 * float(sum(abs(objective.diff(v).xreplace(places[0])) for v in change))
    check(
        case,
        result,
        lambda p: (p[:, np.argsort(order)] - shifts) / np.array(scales, float),
        rounding,
    )


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_bounds_against_sampling_and_multistart(seed):
    rng = np.random.default_rng(seed)
    variables = [x, y, z][: rng.integers(1, 4)]
    f = random_polynomial(variables, rng.integers(1, 6), rng)
    cuts = [random_polynomial(variables, rng.integers(1, 4), rng) for _ in range(rng.integers(3))]
    domain = ls.box(dict.fromkeys(variables, (-1, 1))) & ls.Domain(
        [g >= 0 for g in cuts], variables
    )
    result = ls.minimize(f, domain)
    value, *levels = (sp.lambdify([variables], p) for p in [f, *cuts])
    samples = rng.uniform(-1, 1, (20000, len(variables)))
    for level in levels:
        samples = samples[level(samples.T) >= 0]
    if result.status == "infeasible":
        assert not len(samples)
        return
    assert result.status == "optimal"
    assert all(level(result.points.T).min() > -1e-9 for level in levels)
    assert value(result.points.T) == pytest.approx(result.value, abs=1e-9)
    constraints = [{"type": "ineq", "fun": lambda p, g=g: g(p) - 1e-6} for g in levels]
    for start in samples[np.argsort(value(samples.T))[:2]].tolist() + samples[:3].tolist():
        end = local_minimize(
            value, start, method="SLSQP", bounds=[(-1, 1)] * len(start), constraints=constraints
        ).x
        assert (
            result.lower_bound <= value(end if all(g(end) >= 0 for g in levels) else start) + 1e-13
        )


def test_degree_forty():
    f = sp.chebyshevt(20, x) * sp.chebyshevt(20, y) + (x - 1) ** 2 + (y - sp.cos(sp.pi / 20)) ** 2
    result = ls.minimize(f, ls.box({x: (-1, 1), y: (-1, 1)}))
    assert result.status == "optimal" and result.value == pytest.approx(-1, abs=1e-12)
    assert_same_points(result.points, [[1, np.cos(np.pi / 20)]], 1e-9)


@pytest.mark.parametrize(
    "name", ["six_hump_camel", "himmelblau", "goldstein_price", "rosenbrock_box"]
)
@pytest.mark.parametrize("radius", [30, 10**3, 10**6])
def test_a_huge_box_does_not_hide_the_minimisers(name, radius):
    case = CASES[name]
    result = ls.minimize(case.objective, ls.box(dict.fromkeys([x, y], (-radius, 2 * radius))))
    assert result.status == "optimal" and result.upper_bound - result.lower_bound < 1e-3
    assert result.value == pytest.approx(case.value, abs=1e-9)
    assert_same_points(result.points, case.points)


@pytest.mark.parametrize(
    ("f", "domain", "value", "points"),
    [
        (CASES["rosenbrock_box"].objective, None, 0, [[1, 1]]),
        ((x - R(1, 3)) ** 4 + (y + R(1, 7)) ** 6, ls.ball([x, y]), 0, [[1 / 3, -1 / 7]]),
        ((x - R(1, 3)) ** 4 + y**2, None, 0, [[1 / 3, 0]]),
        (x + y, [x**2 + y**2 <= 2, x + y >= 2], 2, [[1, 1]]),
        (x + y, [(x - 1) ** 2 + (y - 2) ** 2 <= 0], 3, [[1, 2]]),
        (x**4 + (y**2 - 1) ** 2 + y, ls.box({x: (1000, 1000), y: (0, 0.5)}), 1e12 + 1, [[1000, 0]]),
        (x * y, [sp.Eq(x**2 + y**2, 5), sp.Eq(x * y * (x - y), 6)], -2, [[-1, 2], [-2, 1]]),
        (x**2 + y**2, [sp.Eq(x * y, 1)], 2, [[1, 1], [-1, -1]]),
        (x**4 + y**2 - z, [sp.Eq(x + y + z, 1), z <= 1], -1, [[0, 0, 1]]),
        (x**2 + y**2, [sp.Eq(x**3 + y**3, 1)], 1, [[0, 1], [1, 0]]),
        (x**2, [sp.Eq(x**3 + x, 3)], 1.2134116627622296**2, [[1.2134116627622296]]),
        ((x * y - 1) ** 2 + (x**2 * y - 2) ** 2 + 1, None, 1, [[2, 0.5]]),
        (y + 1, [x**2 + y**2 <= 1, (x - 2) ** 2 + y**2 <= 1], 1, [[1, 0]]),
        (2 * x + y, [x >= 1, y >= 2, x + y >= 4], 5, [[1, 3]]),
        (10**9 + x**2 - x, ls.box({x: (0, 1)}), 10**9 - 0.25, [[0.5]]),
        (1e-200 * (x**2 - x), ls.box({x: (0, 1)}), -0.25e-200, [[0.5]]),
        ((x**2 - 1) ** 2, ls.box({x: (-2, 0)}) | ls.box({x: (-1, 3)}), 0, [[-1], [1]]),
        (x**2 * (x - 0.001) ** 2, ls.box({x: (-1, 1)}), 0, [[0], [0.001]]),
        ((x**2 - 2 * x) / (x + 1) ** 2, ls.box({x: (-2, 2)}), -1 / 3, [[0.5]]),
        (x + 1 / x, [x >= 0], 2, [[1]]),
        (x / (1 + x**2), None, -0.5, [[-1]]),
        (1 / (x * y), ls.box({x: (-2, -1), y: (1, 4)}), -1, [[-1, 1]]),
    ],
)
def test_awkward_problems(f, domain, value, points):
    result = ls.minimize(f, domain)
    assert result.value == pytest.approx(value, rel=1e-9, abs=1e-12 * (value == 0))
    assert result.status == "optimal" and result.lower_bound <= value + 1e-15 * abs(value)
    assert_same_points(result.points, points)
    assert result.certificate.verify()


@pytest.mark.parametrize(
    "relations",
    [
        [sp.false],
        [x >= 1, x <= 0],
        [x**2 <= -1e-6],
        [sp.Eq(x * y, 1), sp.Eq(x, 0)],
        [sp.Eq(x**2, -1)],
        [x * y >= 1, x + y <= 1, x >= 0, y >= 0],
    ],
)
def test_empty_domains(relations):
    result = ls.minimize(x + y, ls.Domain(relations, [x, y]))
    assert (result.status, result.value, len(result.points)) == ("infeasible", np.inf, 0)
    assert result.certificate.verify()


@pytest.mark.parametrize(
    ("f", "relations"),
    [
        (x + y, []),
        ((x - 7 * y) ** 2 - x, []),
        ((y - x**2) ** 2 - x, []),
        (x**4 + y**4 - R(2001, 1000) * x**2 * y**2, []),
        (-x, [sp.Eq(x * y, 1)]),
        (-x, [y >= x**2, y <= x**2 + 1]),
        (x - 2 * y, [x - y >= 0, x - y <= 1]),
        (x**3 / (1 + y**2), []),
    ],
)
def test_unbounded_problems_come_with_their_curve(f, relations):
    result = ls.minimize(f, ls.Domain(relations, [x, y]))
    assert result.status == "unbounded" and result.value == -np.inf
    curve = dict(zip([x, y], result.curve))
    assert sp.limit(f.xreplace(curve), t, sp.oo) == -sp.oo
    assert all(relation.xreplace(curve).subs(t, 10**30) for relation in relations)


def test_an_infimum_that_is_not_attained_is_not_called_unbounded():
    result = ls.minimize((x * y - 1) ** 2 + x**2)
    assert result.status != "unbounded" and result.lower_bound <= 0 < result.value


@pytest.mark.parametrize("length", [0.3, 0.03])
def test_a_short_segment_of_minimisers_is_not_flat(length):
    result = ls.minimize(
        x, ls.box({x: (-2, 1), y: (-2, 1)}) & ls.Domain([y**3 + x >= (1 - length) ** 3 - 2])
    )
    assert result.status == "optimal" and not result.flat


@pytest.mark.parametrize(
    ("f", "domain", "points"),
    [
        ((x**2 - 1) ** 2 * (x - 1000) ** 2, ls.box({x: (-2000, 2000)}), [[-1], [1], [1000]]),
        (x**2, ls.box({x: (-(10**6), -1)}) | ls.box({x: (1.001, 2)}), [[-1]]),
        ((x**2 - 1) ** 2 * (x - 300) ** 2 + x, None, [[-1.0000014]]),
        (x**2 * (x - 1000) ** 2 + x / 1000, None, [[0]]),
        ((x**2 - 1) ** 2 + x / 10 + y**2, ls.box({x: (-2, 2), y: (1, 10**6)}), [[-1.0122731, 1]]),
        (x**20 - x + y**2, ls.box({x: (0, 5), y: (-1, 1)}), [[20 ** (-1 / 19), 0]]),
        (x, [sp.Eq(y**2, x**3), x <= 1], [[0, 0]]),
        (x, [x**9 >= y, y >= 0, x**2 <= 1], [[0, 0]]),
    ],
)
def test_features_far_below_the_scale_and_cusps(f, domain, points):
    assert_same_points(
        ls.minimize(f, domain, max_order=max(sp.total_degree(f) // 2, 5)).points, points
    )


@pytest.mark.parametrize("root", [2, 3])
def test_the_rounding_of_irrational_coefficients_proves_nothing(root):
    result = ls.minimize(sp.expand((x - sp.sqrt(root) * y) ** 2))
    assert result.status != "unbounded" and not result.flat


def test_a_chain_of_squares():
    v, states = sp.symbols("v0:50"), [1.0]
    for _ in v[1:]:
        states.append(states[-1] ** 2 / 2 + 0.25)
    steps = [sp.Eq(b, a**2 / 2 + R(1, 4)) for a, b in itertools.pairwise(v)]
    result = ls.minimize(sum(a**2 for a in v), [sp.Eq(v[0], 1), *steps], max_order=1)
    assert result.points[0] == pytest.approx(states)


def test_a_quotient_whose_terms_vanish_together():
    result = ls.minimize(x * y / (x**2 + y**2), ls.ball([x, y]))
    assert result.status == "optimal" and result.value == pytest.approx(-0.5)
    assert result.certificate.verify()


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_flat_means_that_no_tie_on_a_grid_is_missing(seed):
    rng = np.random.default_rng(seed)
    terms = [x, y, x * y, x**2, y**2, x**2 * y**2, x**2 * y, x**4]
    f = sum(int(rng.integers(-3, 4)) * terms[k] for k in rng.choice(len(terms), rng.integers(1, 4)))
    cuts = [[], [2 * x - y], [x - y**2 + 2], [4 - x**2 - y**2]][rng.integers(4)]
    result = ls.minimize(
        f, ls.box({x: (-2, 2), y: (-2, 2)}) & ls.Domain([g >= 0 for g in cuts], [x, y])
    )
    grid = np.mgrid[-2:2.1:0.25, -2:2.1:0.25].reshape(2, -1)
    values, *levels = (
        np.broadcast_to(sp.lambdify([x, y], p)(*grid), 289) for p in [f, sp.S.One, *cuts]
    )
    feasible = np.min(levels, axis=0) >= 0
    assert result.lower_bound <= values[feasible].min()
    for tie in grid.T[feasible & (values < result.value + 1e-12)] if result.flat else ():
        assert np.abs(result.points - tie).max(axis=1).min() < 1e-6


@pytest.mark.parametrize("all_points", [True, False])
def test_an_early_stop_does_not_pass_for_flatness(all_points):
    square = ls.box({x: (-2, 2), y: (-2, 2)})
    corners = ls.minimize(-(x**2) - 3 * y**2, square, all_points=all_points)
    assert len(corners.points) == 4 or not (all_points or corners.flat)
    cut = square & ls.Domain([2 * x >= y, 2 * x - y**2 + 2 >= 0])
    assert not ls.minimize(3 * y, cut, all_points=all_points).flat


def test_products_of_constraints_close_degenerate_corners():
    assert ls.minimize(x * y, ls.box({x: (0, 1), y: (0, 1)})).status == "optimal"
    assert ls.minimize(x * y + 2 * y, [x**2 + y**2 <= 1, y >= 0]).status == "optimal"


def test_maximize_mirrors():
    case = CASES["three_maximisers_qcqp"]
    result = ls.maximize(-case.objective, case.domain())
    assert result.lower_bound == result.value == pytest.approx(2) and result.upper_bound >= 2
    assert ls.maximize(x**3).value == np.inf and ls.maximize(x, [x**2 <= -1]).value == -np.inf


def test_the_textbook_hierarchy_has_the_published_bounds():
    case = CASES["floudas_3_5_outside_ellipsoid"]
    results = [
        ls.minimize(case.objective, case.domain(), order=r, tighten=False) for r in (1, 2, 4)
    ]
    assert [r.lower_bound for r in results] == pytest.approx([-6, -5.6923, -4], abs=1e-4)
    assert [r.status for r in results] == ["bound"] * 2 + ["optimal"]


def test_the_first_order_start_agrees_with_the_interior_point_method(monkeypatch):
    f, variables, _ = dense(10, 2, seed=5)
    quick = ls.minimize(f, ls.ball(variables))
    monkeypatch.setattr(dispatch, "FIRST_ORDER_MOMENTS", np.inf)
    monkeypatch.setattr(node_relaxation.NodeRelaxation, "atoms", lambda *_: None)
    full = ls.minimize(f, ls.ball(variables))
    assert quick.status == full.status == "optimal" and quick.flat and full.flat
    assert quick.lower_bound == pytest.approx(full.lower_bound, abs=1e-7)
    assert_same_points(quick.points, full.points)
    assert quick.certificate.verify()


def test_sign_symmetry_changes_no_answer(monkeypatch):
    v = sp.symbols("x1:6")
    f = sum((a**2 - 1) ** 2 for a in v) + v[0] * v[1] - v[1] * v[2] + v[0] * v[2] * v[3] * v[4]
    split = ls.minimize(f, ls.ball(v, 3))
    monkeypatch.setattr(passes, "SYMMETRY_MOMENTS", np.inf)
    whole = ls.minimize(f, ls.ball(v, 3))
    assert largest_side(split) < largest_side(whole)
    assert split.flat and whole.flat and len(split.points) == 4
    assert_same_points(split.points, whole.points)


def test_a_long_chain_against_dynamic_programming():
    f, variables, a, b = double_wells(300, seed=3)
    result = ls.minimize(f, ls.box(dict.fromkeys(variables, (-2, 2))))
    assert result.status == "optimal" and result.flat
    assert result.lower_bound == pytest.approx(best_chain(a, b), abs=1e-8)


@pytest.mark.parametrize("boxed", [True, False])
def test_chained_rosenbrock(boxed):
    f, variables = rosenbrock(80)
    result = ls.minimize(f, ls.box(dict.fromkeys(variables, (-2, 2))) if boxed else None)
    assert result.status == "optimal" and -1e-6 < result.lower_bound <= 0
    assert_same_points(result.points, np.ones((1, 80)))
    assert result.certificate.verify()


def test_minimisers_are_glued_across_cliques():
    v = sp.symbols("x1:41")
    f = sum(a * b for a, b in itertools.pairwise(v) if a != v[19])
    result = ls.minimize(f, [sp.Eq(a**2, 1) for a in v])
    half = (-1.0) ** np.arange(20)
    assert result.status == "optimal" and result.flat
    assert_same_points(
        result.points, [np.append(s * half, r * half) for s in (1, -1) for r in (1, -1)]
    )


@given(st.integers(0, 10**6))
def test_sparse_binary_problems_against_enumeration(seed):
    rng, v = np.random.default_rng(seed), sp.symbols("v0:11")
    f = v[0] ** 3 * v[1] + sum(int(rng.integers(-2, 3)) * a * b for a, b in zip(v, v[1:] + v[:1]))
    result = ls.minimize(f, ls.Domain([sp.Eq(a**2, 1) for a in v], v), max_order=3)
    corners = np.array(list(itertools.product([-1, 1], repeat=11)))
    values = sp.lambdify(v, f)(*corners.T)
    assert result.status == "optimal" and result.value == pytest.approx(values.min())
    if result.flat:
        assert_same_points(result.points, corners[values == values.min()])


def test_sparse_equalities_against_the_dense_hierarchy(monkeypatch):
    v = sp.symbols("x1:9")
    f = sum((-1) ** k * a * (k + 1) + a**4 for k, a in enumerate(v))
    domain = ls.box(dict.fromkeys(v, (-1, 1))) & ls.Domain(
        [sp.Eq(b, a**2 - a / 2) for a, b in zip(v[::2], v[1::2])]
    )
    sparse = ls.minimize(f, domain)
    monkeypatch.setattr(ladder, "QUICK_SECONDS", np.inf)
    whole = ls.minimize(f, domain)
    assert largest_side(sparse) < largest_side(whole)
    assert sparse.status == whole.status == "optimal" and sparse.certificate.verify()
    assert_same_points(sparse.points, whole.points)


def test_too_large_is_refused_with_its_size():
    v = sp.symbols("x1:61")
    with pytest.raises(ls.TooLarge, match=r"90,858,768 moments.*GB.*Try"):
        ls.minimize(sum(a**6 for a in v) - sum(v) ** 2, ls.ball(v), order=3)


def test_time_limit_returns_the_best_bounds_so_far(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock) / 100)
    case = CASES["floudas_3_5_outside_ellipsoid"]
    result = ls.minimize(case.objective, case.domain(), time_limit=0.6)
    assert result.status == "bound" and "time_limit" in result.message
    assert -np.inf < result.lower_bound < -4 <= result.upper_bound + 1e-12


def test_results_print_pickle_tabulate_and_plot(capsys):
    name = sp.Symbol("=<b>")
    result = ls.minimize((name**2 - 1) ** 2 + y, ls.ball([name, y], 2))
    assert capsys.readouterr() == ("", "")
    assert "optimal" in repr(pickle.loads(pickle.dumps(result)))
    assert "<b>" not in result.domain._repr_html_()
    assert list(result.to_frame()) == ["'=<b>", "y"]
    assert result.plot().collections[-1].get_offsets().tolist() == result.points.tolist()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.minimize(x**2 + sp.sin(x)), "outside one"),
        (lambda: ls.minimize(sp.log(x), [x >= 1]), r"log\(x\)"),
        (lambda: ls.minimize(x + y, ls.ball([x])), "symbol y"),
        (lambda: ls.minimize(x**2 + np.nan * x), "nan"),
        (lambda: ls.minimize(x**2 + np.inf * x), "oo"),
        (lambda: ls.minimize(x**2 + sp.I * x), "not real"),
        (lambda: ls.minimize("x**2"), "never evaluated"),
        (lambda: ls.minimize(x >= 0), "must be a sympy expression"),
        (lambda: ls.minimize(sp.Symbol("n", integer=True) ** 2), "integer"),
        (lambda: ls.minimize(x**6, order=2), "least order, 3"),
        (lambda: ls.minimize(x**2, order=1.5), "order must be an integer"),
        (lambda: ls.minimize(x**2, tol=0), "tol"),
        (lambda: ls.minimize(x**2, solver="csdp"), "solver must be one of"),
        (lambda: ls.minimize(x ** (10**9)), "limit"),
        (lambda: ls.minimize(1 / x, ls.ball([x])), "changes sign"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
