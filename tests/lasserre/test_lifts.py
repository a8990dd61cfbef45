"""Problems that are not written as polynomials in real symbols, against independent answers."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.optimize import minimize as descend
from scipy.spatial.transform import Rotation

import lasserre as ls
from lasserre.algebra.rationals import to_float
from lasserre.sets.lifting.lift import Lift

x, y, w = sp.symbols("x y w")
z = sp.Symbol("z", complex=True)
PI = np.pi


def solved(objective, domain=None, solve=ls.minimize, **options):
    """An optimal result, whose value is the objective at each point, with a proof that holds."""
    result = solve(objective, domain, **options)
    assert result.status == "optimal"
    for point in result.points:
        exact = [sp.Float(c.real, 40) + sp.I * sp.Float(c.imag, 40) for c in point]
        value = objective.doit().xreplace(dict(zip(result.variables, exact)))
        assert complex(value) == pytest.approx(result.value, rel=1e-9, abs=1e-9)
    assert result.domain.contains(result.points).all()
    assert result.certificate.verify()
    return result


@pytest.mark.parametrize(
    ("objective", "domain", "value", "points"),
    [
        (x - 2 * sp.sqrt(x), ls.box({x: (0, 9)}), -1, [[1]]),
        (x + sp.sqrt(x - 2), ls.box({x: (0, 9)}), 2, [[2]]),
        (x ** (4 / 3) - 8 * x ** (1 / 3), ls.box({x: (0, 9)}), -6 * 2 ** (1 / 3), [[2]]),
        (x + 2 / sp.sqrt(x), ls.box({x: (0.1, 9)}), 3, [[1]]),
        (x - sp.sqrt(2 * x), ls.box({x: (0, 9)}), -0.5, [[0.5]]),
        (x + 1 / sp.sqrt(2 * x), ls.box({x: (0.1, 9)}), 1.5, [[0.5]]),
        (-sp.Abs(1 / (x + 2) - 1 / (y + 3)), ls.box({x: (-1, 2), y: (-1, 2)}), -0.8, [[-1, 2]]),
        (sp.Abs(x - 1) + sp.Abs(x + y), None, 0, [[1, -1]]),
        (x**2 - sp.Abs(x), ls.box({x: (-2, 2)}), -0.25, [[-0.5], [0.5]]),
        (x * sp.Abs(x) - x, ls.box({x: (-1, 1)}), -0.25, [[0.5]]),
        (sp.Min(x**2 + 1, (x - 2) ** 2, (x + 2) ** 2 + 3), None, 0, [[2]]),
        (x + 2 * y, [sp.Abs(x) + sp.Abs(y) <= 1], -2, [[0, -1]]),
        (x**2, [sp.Abs(x - 1) >= 2], 1, [[-1]]),
        (x, [sp.Eq(sp.Max(x, -2 * x), 4)], -2, [[-2]]),
        (x, [sp.Or(sp.sqrt(x) <= x, sp.Eq(x, -3))], -3, [[-3]]),
        (sp.sin(x) + sp.cos(2 * x), None, -2, [[-PI / 2]]),
        (sp.cos(x), ls.box({x: (-sp.pi, 4 * sp.pi)}), -1, [[-PI], [PI], [3 * PI]]),
        (sp.cos(x), ls.box({x: (4, 6)}), np.cos(4), [[4]]),
        (sp.cos(x), ls.box({x: (1e6, 1e6 + 1e-3)}), np.cos(1e6), [[1e6]]),
        (sp.sin(2 * sp.pi * x), ls.box({x: (0, 1)}), -1, [[0.75]]),
        (sp.tan(x), ls.box({x: (-1, 1)}), np.tan(-1), [[-1]]),
        (sp.sin(x + y) * sp.cos(x), ls.box({x: (0, PI / 2), y: (0, PI)}), -0.5, [[PI / 4, PI]]),
        (sp.re(sp.exp(sp.I * x) * (3 + 4 * sp.I)), None, -5, [[np.arctan2(4, -3)]]),
        (-sp.sin(x), [sp.cos(x) >= 0.5], -np.sqrt(0.75), [[PI / 3]]),
        ((x - 3) ** 2 + (y - 1) ** 2, [x / y <= 2], 0.2, [[2.8, 1.4]]),
        ((x - 3) ** 2 + (y + 1) ** 2, [x / y <= 2], 0, [[3, -1]]),
        (-x, [x / y <= 2, y >= 0, y <= 1], -2, [[2, 1]]),
        (sp.Abs(z - 1 - sp.I), ls.ball([z]), np.sqrt(2) - 1, [[np.exp(1j * PI / 4)]]),
        (sp.re(z**2), [z * sp.conjugate(z) <= 4], -4, [[-2j], [2j]]),
        (sp.im(1 / z), [sp.Abs(z - 2) <= 1], -1 / 3, [[1.2 + 0.6j]]),
        (sp.im(z), [sp.Eq(z**3, 8)], -np.sqrt(3), [[-1 - np.sqrt(3) * 1j]]),
    ],
)
def test_known_minima(objective, domain, value, points):
    result = solved(objective, domain)
    assert result.value == pytest.approx(value, abs=1e-8)
    np.testing.assert_allclose(result.points, points, atol=1e-6)


def test_a_matrix_inequality():
    matrix = sp.Matrix([[1 - 4 * x**2 * y**2, x], [x, 4 - x**2 - y**2]])
    result = solved(-(x**2) - y**2, ls.Domain([ls.psd(matrix)]))
    np.testing.assert_allclose(result.points, [[0, -2], [0, 2]], atol=1e-6)


@pytest.mark.parametrize(("size", "unit"), [(2, 1j), (3, 1j), (5, 0)])
def test_the_largest_eigenvalue_by_a_linear_matrix_inequality(size, unit):
    real, imaginary = np.random.default_rng(size).integers(-3, 4, (2, size, size))
    A = real + real.T + unit * (imaginary - imaginary.T)
    result = solved(x, [ls.psd(x * sp.eye(size) - sp.Matrix(A)), x <= 50], all_points=False)
    assert result.value == pytest.approx(np.linalg.eigvalsh(A)[-1], abs=1e-7)


def test_a_minimax_fit_is_the_linear_programs():
    times = np.linspace(0, 1, 12)
    errors = [sp.Abs(w + x * t + y * t**2 - np.exp(t)) for t in times]
    table = np.vander(times, 3, increasing=True)
    rows = np.c_[np.r_[table, -table], -np.ones(24)]
    best = linprog([0, 0, 0, 1], rows, np.r_[np.exp(times), -np.exp(times)], bounds=(None, None))
    result = solved(sp.Max(*errors, evaluate=False), all_points=False)
    np.testing.assert_allclose([*result.points[0], result.value], best.x, atol=1e-7)


def test_a_maximum_of_a_minimum():
    distances = [(x - a) ** 2 + (y - b) ** 2 for a in (0, 2) for b in (0, 2)]
    result = solved(sp.Min(*distances), ls.box({x: (0, 2), y: (0, 2)}), ls.maximize)
    np.testing.assert_allclose([*result.points[0], result.value], [1, 1, 2], atol=1e-7)


def test_a_sum_of_distances_needs_only_the_first_order():
    towns = np.random.default_rng(0).integers(0, 10, (5, 2))
    f = sum(sp.sqrt((x - a) ** 2 + 3 * (y - b) ** 2) for a, b in towns)
    local = descend(sp.lambdify([(x, y)], f), [4.5, 4.5], tol=1e-12)
    result = solved(f, ls.box({x: (0, 9), y: (0, 9)}), order=1, all_points=False)
    assert result.value == pytest.approx(local.fun, abs=1e-7)


def test_shekel_with_ten_terms():
    v = sp.symbols("x1:5")
    pairs = [(4, 4), (1, 1), (8, 8), (6, 6), (3, 7), (2, 9), (8, 1), (6, 2), (7, 3.6)]
    centres = [*(2 * pair for pair in pairs), (5, 5, 3, 3)]
    widths = [0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.7, 0.5, 0.5, 0.3]
    distances = (sum((a - b) ** 2 for a, b in zip(v, centre)) for centre in centres)
    f = -sum(1 / (distance + width) for distance, width in zip(distances, widths))
    result = solved(f, ls.box(dict.fromkeys(v, (0, 10))))
    assert result.value == pytest.approx(-10.5364, abs=5e-5)


def test_triangulation_from_eight_views():
    rng = np.random.default_rng(0)
    f = 0
    for turn in Rotation.random(8, rng).as_matrix():
        camera = np.c_[turn, [0, 0, 5]]
        seen = camera @ [0.2, -0.1, 0.3, 1]
        image = sp.Matrix(camera) * sp.Matrix([x, y, w, 1])
        noisy = seen[:2] / seen[2] + 0.01 * rng.normal(size=2)
        f += sum((image[k] / image[2] - noisy[k]) ** 2 for k in range(2))
    local = descend(sp.lambdify([(x, y, w)], f), [0.2, -0.1, 0.3], tol=1e-12)
    result = solved(f, ls.box(dict.fromkeys([x, y, w], (-2, 2))), all_points=False)
    np.testing.assert_allclose(result.points, [local.x], atol=1e-5)


def test_power_flow_in_complex_voltages():
    voltages = sp.symbols("V1:4", complex=True)
    Y = np.zeros((3, 3), complex)
    for i, j, impedance in [(0, 2, 0.065 + 0.62j), (2, 1, 0.025 + 0.75j), (0, 1, 0.042 + 0.9j)]:
        Y[np.ix_([i, j], [i, j])] += np.array([[1, -1], [-1, 1]]) / impedance
    power = [v * sp.conjugate(i) for v, i in zip(voltages, sp.Matrix(Y) * sp.Matrix(voltages))]
    limits = [bound for v in voltages[1:] for bound in (sp.Abs(v) >= 0.9, sp.Abs(v) <= 1.1)]
    limits += [sp.Eq(voltages[0], 1), sp.Eq(power[2], -0.5 - 0.1j), sp.re(power[1]) >= 0]
    result = solved(sp.re(power[0]) + 2 * sp.re(power[1]), limits)

    def flows(polar):
        v = np.r_[1, polar[:2] * np.exp(1j * polar[2:])]
        return v * np.conj(Y @ v)

    local = descend(
        lambda p: flows(p).real @ [1, 2, 0],
        [1, 1, 0, 0],
        bounds=[(0.9, 1.1)] * 2 + [(-1, 1)] * 2,
        constraints=[
            {"type": "eq", "fun": lambda p: (flows(p)[2:] + 0.5 + 0.1j).view(float)},
            {"type": "ineq", "fun": lambda p: flows(p)[1].real},
        ],
        tol=1e-12,
    )
    assert result.value == pytest.approx(local.fun, abs=1e-7)
    assert result.to_frame()["V3"].dtype == complex


def test_rotation_averaging_is_the_polar_factor():
    R = sp.MatrixSymbol("R", 3, 3)
    total = Rotation.random(3, 0).as_matrix().sum(axis=0)
    domain = ls.Domain([sp.Eq(R.T * R, sp.Identity(3))])
    result = ls.maximize(sp.Trace(R.T * sp.Matrix(total)), domain)
    left, _, right = np.linalg.svd(total)
    np.testing.assert_allclose(result.points.reshape(3, 3), left @ right, atol=1e-7)
    assert len(domain.pieces[0].h) == 6
    assert result.certificate.verify()
    assert domain.contains(result.to_frame().iloc[:, ::-1]).all()


def test_indexed_variables_are_ordered_by_their_numbers():
    v, k = sp.IndexedBase("v"), sp.Symbol("k", integer=True)
    result = solved(sp.Sum((v[k] - k) ** 2, (k, 0, 11)))
    np.testing.assert_allclose(result.points, [np.arange(12)], atol=1e-7)
    assert isinstance(result.to_frame()["v[10]"], pd.Series)


def test_a_pole_is_no_point_and_no_curve():
    # Both fractions are 0 / 0 where x = 0, and their variables are then free.
    f = x**2 + sp.Abs(x**2 / (x**2 + x**4) - 5)
    result = ls.minimize(f, ls.box({x: (-1, 1)}), time_limit=1)
    assert result.lower_bound <= 4 <= result.upper_bound
    assert ls.minimize(-sp.Abs(x / (x + x**3)), [x >= 0], time_limit=1).status != "unbounded"


def test_a_curve_is_in_the_users_variables():
    result = ls.minimize(-sp.sqrt(x))
    assert result.status == "unbounded"
    assert len(result.curve) == 1
    assert sp.limit(result.curve[0], sp.Symbol("t"), sp.oo) == sp.oo


def test_the_certificate_is_about_the_users_own_problem():
    exact = ls.minimize(x - 2 * sp.sqrt(x), ls.box({x: (0, 9)})).certificate.exact()
    assert pickle.loads(pickle.dumps(exact)).verify()
    assert list(exact.definitions.values()) == [sp.sqrt(x)]
    for change in [
        {"objective": x - 3 * sp.sqrt(x)},
        {"objective": x - 2 * sp.sqrt(x + 1)},
        {"clauses": ls.box({x: (0, 10)}).clauses},
    ]:
        assert not replace(exact, original=replace(exact.original, **change)).verify()


def test_domains_contain_what_their_relations_say():
    points = np.random.default_rng(0).uniform(-3, 3, (200, 2))
    a, b = points.T
    M = [[2, x, y], [x, 3, 1], [y, 1, 2]]
    least = [np.linalg.eigvalsh([[2, p, q], [p, 3, 1], [q, 1, 2]])[0] for p, q in points]
    for relation, expected in [
        (x / y <= 2, a / b <= 2),
        (sp.sqrt(x) + y <= 1, (a >= 0) & (np.sqrt(np.abs(a)) + b <= 1)),
        (x * sp.Abs(y) >= sp.Min(x, y), a * np.abs(b) >= np.minimum(a, b)),
        (
            sp.And(sp.sin(x - y) >= 0.2, x >= -1, x <= 2),
            (np.sin(a - b) >= 0.2) & (abs(a - 0.5) <= 1.5),
        ),
        (sp.Or(ls.psd(M), x >= 2), (np.array(least) >= 0) | (a >= 2)),
    ]:
        domain = pickle.loads(pickle.dumps(ls.Domain([relation], [x, y])))
        assert domain.contains(points).tolist() == expected.tolist()


TERMS = st.recursive(
    st.sampled_from([x, y, x - y, x * y - 1, sp.sin(w), sp.cos(2 * w), sp.cos(w / 2)]),
    lambda inner: st.one_of(
        st.builds(lambda a, b: a - 2 * b, inner, inner),
        st.builds(lambda a, b: a * b, inner, inner),
        st.builds(lambda a: sp.Abs(a, evaluate=False), inner),
        st.builds(lambda a, b: sp.Min(a, b + 1, evaluate=False), inner, inner),
        st.builds(lambda a: sp.sqrt(a**2 + 1), inner),
        st.builds(lambda a, b: a / (b**2 + 2), inner, inner),
    ),
    max_leaves=5,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(TERMS, st.tuples(*[st.floats(-1, 2)] * 3))
def test_every_point_has_an_image_in_the_lift_with_its_value(term, point):
    domain = ls.box(dict.fromkeys([x, y, w], (-1, 2)))
    lift = Lift(domain.variables, domain.clauses, integrands=[term])
    image = lift.forward(np.array(point)).tolist()
    expected = float(term.xreplace(dict(zip(domain.variables, map(sp.Float, point)))))
    assert to_float(lift.integrands[0](image)) == pytest.approx(expected, abs=1e-9)
    assert any(
        all(to_float(g(image)) > -1e-30 for g in piece.g)
        and all(abs(to_float(h(image))) < 1e-30 for h in piece.h)
        for piece in lift.pieces
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.minimize(sp.exp(x) - x), "make the whole term the variable"),
        (lambda: ls.minimize(sp.Symbol("A", commutative=False) ** 2), "another problem"),
        (lambda: ls.minimize(sp.sin(x) + x), "outside one"),
        (lambda: ls.minimize(sp.sin(x), [x**2 >= 1]), "outside one"),
        (lambda: ls.Domain([sp.sin(x) >= 0, x + y <= 1]), "outside one"),
        (lambda: ls.minimize(sp.sin(x * y)), "sum of multiples"),
        (lambda: ls.minimize(sp.sin(x) + sp.sin(sp.sqrt(2) * x)), "no common period"),
        (lambda: ls.minimize(sp.sin(x) + sp.sin(10**6 * x)), "too large"),
        (lambda: ls.minimize(x**0.12345), "root of order"),
        (lambda: ls.minimize(z**2), "not real"),
        (lambda: ls.minimize(sp.sqrt(z)), "not real"),
        (lambda: ls.box({z: (0, 1)}), "no range"),
        (lambda: ls.Domain([ls.psd([[1, x], [y, 1]])]), "not symmetric"),
        (lambda: ls.psd([[1, x]]), "square"),
        (lambda: ls.minimize(sp.MatrixSymbol("A", 2, 2)), "must be a scalar"),
        (lambda: ls.minimize(sp.IndexedBase("v")[sp.Symbol("k")] ** 2), "symbolic index"),
        (lambda: ls.CompactDomain(ls.Domain([sp.sin(x) <= y])), r"depends on cos\(x\)"),
    ],
)
def test_what_stays_out_is_refused_with_advice(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def hand_of_an_arm(joints):
    """The pose of a six-joint arm, from its Denavit-Hartenberg table."""
    table = [(0, 0, 1), (0.43, 0, 0), (0.02, 0.15, -1), (0, 0.43, 1), (0, 0, -1), (0, 0.1, 0)]
    pose = sp.eye(4)
    for angle, (length, offset, twist) in zip(joints, table):
        turn = sp.diag(sp.rot_ccw_axis3(angle), 1)
        link = sp.diag(sp.rot_ccw_axis1(twist * sp.pi / 2), 1)
        link[0, 3], link[2, 3] = length, offset
        pose = pose * turn * link
    return pose[:3, :]


JOINTS = sp.symbols("q1:7")
POSTURE = [0.3, -0.5, 0.4, 0.8, -0.6, 1.0]


def test_inverse_kinematics_of_a_pose():
    errors = hand_of_an_arm(JOINTS) - hand_of_an_arm(POSTURE)
    result = solved(sum(error**2 for error in errors))
    assert np.abs(result.points - POSTURE).max(axis=1).min() < 1e-7


def test_the_nearest_posture_that_reaches_a_point():
    miss = hand_of_an_arm(JOINTS)[:, 3] - hand_of_an_arm(POSTURE)[:, 3]
    effort = sum(1 - sp.cos(q) for q in JOINTS)
    result = solved(effort, [sp.Eq(miss, sp.zeros(3, 1))], order=2, all_points=False)
    reaches = {"type": "eq", "fun": sp.lambdify([JOINTS], list(miss))}
    local = descend(sp.lambdify([JOINTS], effort), POSTURE, constraints=reaches, tol=1e-12)
    assert result.value == pytest.approx(local.fun, abs=1e-7)


def test_phases_and_other_irrational_numbers_verify():
    shubert = -sum(k * sp.sin((k + 1) * x + k) for k in range(1, 6))
    assert solved(shubert, ls.box({x: (-10, 10)})).value == pytest.approx(-12.0312494, abs=1e-6)
    assert solved(sp.sin(x + 0.3) + (y - 1) ** 2).value == pytest.approx(-1)
    cut = ls.ball([x, y]) & ls.Domain([x + sp.pi * y >= sp.sqrt(2)])
    assert solved(x + sp.pi * y, cut).value == pytest.approx(2**0.5)
    nested = sp.Max(x / 2, sp.sqrt(2) * sp.Abs(x - sp.sin(y + 0.3)))
    assert solved(nested, ls.box({x: (2, 3)}) & ls.Domain([], [y])).value == pytest.approx(2**0.5)
    assert solved(sp.sin(x + 0.3) / (2 + sp.cos(x + 0.3))).value == pytest.approx(-(3**-0.5))
    assert solved(sp.cos(x) / sp.pi + sp.sin(x) / (1 + sp.sqrt(2))).value == pytest.approx(
        -np.hypot(1 / PI, 1 / (1 + 2**0.5))
    )
    assert solved(x / sp.pi, ls.ball([x, y], sp.sqrt(2))).value == pytest.approx(-(2**0.5) / PI)
    tilted = ls.Domain([sp.Eq(sp.cos(x + 1), sp.sin(y - 2) / 2)])
    assert solved(sp.cos(x + 1), tilted).value == pytest.approx(-0.5)


def test_a_point_at_which_a_constraint_has_no_value_does_not_count():
    harmonic = ls.Domain([1 / x + 1 / y <= 1, x >= 0, y >= 0])
    assert solved(x + y, harmonic).points == pytest.approx(np.array([[2, 2]]))
    # Multiplied out, this constraint would hold at the isolated point (0.1, 0.1).
    a = x - sp.Rational(1, 10)
    b = y - sp.Rational(1, 10)
    single = ls.Domain([(a + b) / (a * b) <= 1, a >= 0, b >= 0])
    r = ls.minimize(x + y, single & ls.box({x: (0, 5), y: (0, 5)}))
    assert r.status == "bound" or r.value == pytest.approx(4.2)
    assert not harmonic.contains([[0, 0]])[0]


def test_triangulation_needs_no_constraints():
    rng = np.random.default_rng(0)
    frames = Rotation.random(4, rng).as_matrix().round(3)
    seen = frames @ [0.3, -0.2, 0.5] + [0, 0, 4]
    marks = (seen[:, :2] / seen[:, 2:] + 0.01 * rng.normal(size=(4, 2))).round(4)
    views = [sp.Matrix(frame) * sp.Matrix([w, x, y]) + sp.Matrix([0, 0, 4]) for frame in frames]
    error = sum((v[k] / v[2] - m[k]) ** 2 for v, m in zip(views, marks) for k in (0, 1))
    numeric = sp.lambdify([(w, x, y)], error)
    assert solved(error).value == pytest.approx(descend(numeric, np.zeros(3), tol=1e-12).fun, 1e-4)


def test_a_product_of_decimal_powers():
    r = solved(x**0.35 * y**0.65, ls.Domain([x + 2 * y <= 10]), ls.maximize)
    assert r.points == pytest.approx(np.array([[3.5, 3.25]]))


def test_linear_constraints_between_angles():
    triangle = ls.Domain([sp.Eq(w + x + y, sp.pi), w >= 0, x >= 0, y >= 0])
    r = solved(sp.sin(w) + sp.sin(x) + sp.sin(y), triangle, ls.maximize)
    assert r.points == pytest.approx(np.full((1, 3), PI / 3))
    # The best point needs a whole turn of y, which has no range of its own.
    near = ls.Domain([y - x <= 0.5, y - x >= 0.25, x >= 9, x <= 10])
    r = solved(sp.cos(x) + sp.cos(y), near)
    assert r.points == pytest.approx(np.array([[3 * PI - 0.125, 3 * PI + 0.125]]))
    assert near.contains([[9.5, 9.8], [9.5, 9.8 - 2 * PI]]).tolist() == [True, False]


def test_a_measure_has_atoms_at_the_ends_of_an_arc():
    mu = ls.Measure(ls.box({x: (0.1, 2)}))
    conditions = [mu(1) == 1, mu(sp.cos(x)) == 0.5]
    s = ls.MomentProblem(minimize=mu(sp.sin(x)), subject_to=conditions).solve()
    assert s.status == "optimal"
    assert np.sort(s[mu].points.ravel()) == pytest.approx([0.1, 2])
