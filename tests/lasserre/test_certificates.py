import pickle

import numpy as np
import pytest
import sympy as sp
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lasserre as ls
from lasserre.algebra.definite import is_positive_semidefinite
from lasserre.certificates.decomposition import summed
from tests.lasserre.cases import CASES
from tests.lasserre.helpers import assert_same_points, monomials

x, y, z, t = sp.symbols("x y z t")
MOTZKIN = CASES["motzkin_on_disc"].objective
CERTIFIED = [name for name, case in CASES.items() if case.status != "unbounded"]


@pytest.mark.parametrize("name", CERTIFIED)
def test_exact_certificates_verify(name):
    case = CASES[name]
    result = pickle.loads(pickle.dumps(ls.minimize(case.objective, case.domain())))
    exact = result.certificate.exact()
    assert exact.verify()
    if case.status == "optimal":
        assert case.value - 1e-7 * result.scale < exact.bound <= case.value + 1e-15
    else:
        assert exact.bound == sp.oo


@pytest.mark.parametrize("name", ["far_box_double_well", "dependent_equalities", "six_hump_camel"])
def test_sympy_confirms_the_identity_in_the_users_variables(name):
    case = CASES[name]
    certificate = ls.minimize(case.objective, case.domain()).certificate
    exact = certificate.exact()
    assert sp.expand(case.objective - exact.bound - exact.as_expr()) == 0
    assert all(c > 0 for term in exact.terms for c, _ in term.squares())
    point = dict(zip(case.variables, np.add(case.points[0], 0.25)))
    gap = (case.objective - certificate.bound - certificate.as_expr()).xreplace(point)
    assert abs(gap) < 1e-7


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([-1, 0, 1]))
def test_semidefiniteness_is_decided_exactly(seed, rank, sign):
    factor = fmpq_mat(np.random.default_rng(seed).integers(-9, 10, (5, rank)).tolist())
    identity = fmpq_mat(np.eye(5, dtype=int).tolist())
    matrix = factor * factor.transpose() + identity * fmpq(sign, 10**40)
    assert is_positive_semidefinite(np.array(matrix.tolist())) == (sign >= 0)


@pytest.mark.parametrize(
    ("objective", "domain"),
    [
        (
            x * y - x,
            ls.box({x: (0, 1), y: (2, 3)}) | ls.ball([x, y]) | ls.Domain([x**2 + y**2 <= -1]),
        ),
        (x * y**3 + x, ls.Domain([y >= 0, y <= 1 - x**2])),
        (x**3 + y, ls.Domain([(x**2 + y**2) ** 2 <= x * (2 * y**2 - x**2)])),
        (x * y * z, ls.simplex([x, y, z])),
        ((x + 2 * y) / (1 + x**2 + y**2), ls.box({x: (-3, 3), y: (-3, 3)})),
    ],
)
@pytest.mark.parametrize("optimise", [ls.minimize, ls.maximize])
def test_unions_derived_bounds_and_quotients(optimise, objective, domain):
    result = optimise(objective, domain)
    exact = result.certificate.exact()
    assert result.status == "optimal" and exact.verify()
    assert float(exact.bound) == pytest.approx(result.value, abs=1e-6)


def test_long_sums_stay_within_their_allowance():
    count = 200_000
    made, error = summed(np.full(count, 0.1), sparse.csr_array(np.ones((count, 1))))
    assert abs(sp.Rational(made[0]) - count * sp.Rational(0.1)) <= error < 1e-5


def test_irrational_data_has_no_rational_certificate():
    with pytest.raises(ls.NotExact, match="irrational"):
        ls.minimize(x**2 - sp.sqrt(2) * x).certificate.exact()


@pytest.mark.parametrize(
    "p",
    [
        2 * x**4 + 2 * x**3 * y - x**2 * y**2 + 5 * y**4,
        (x**2 + y**2 - 1) ** 2,
        (x - 1000) ** 2 + (3 * y - sp.Rational(1, 7)) ** 4,
        CASES["himmelblau"].objective,
        CASES["rosenbrock_box"].objective,
        MOTZKIN * (1 + x**2 + y**2),
        (x * y - 1) ** 2 + x**2,
        (x**3 - x - 1) ** 2,
        (123 * x**2 - 457 * y + 1001 * x * y) ** 2 * (x**2 + 1),
        sp.Integer(3),
        sp.Integer(0),
    ],
)
def test_sums_of_squares(p):
    verdict = ls.sos_decompose(sp.expand(p))
    assert verdict.status == "proved" and verdict.certificate.verify()
    assert all(c > 0 for c, _ in verdict.squares)
    assert sp.expand(sum(c * q**2 for c, q in verdict.squares) - p) == 0


def test_motzkin_is_nonnegative_but_no_sum_of_squares():
    assert ls.sos_decompose(MOTZKIN).status == "not found"
    assert ls.prove_nonnegative(MOTZKIN).certificate.verify()


@pytest.mark.parametrize(
    ("p", "domain"),
    [(x**3 + 1, None), (MOTZKIN - sp.Rational(1, 10**12), None), (x * y + 0.49, ls.sphere([x, y]))],
)
def test_counterexamples(p, domain):
    verdict = ls.prove_nonnegative(p, domain)
    assert verdict.status == "disproved" and not verdict
    assert p.subs(dict(zip([x, y], map(sp.Rational, verdict.counterexample)))) < 0


@pytest.mark.parametrize(
    ("p", "domain"),
    [
        (1 - 27 * x * y * z, ls.simplex([x, y, z])),
        (1 - 2 * x * y, ls.sphere([x, y])),
        (x * y, ls.Domain([x >= 0, y >= 0])),
        (2 - x**3, ls.box({x: (-1, 0)}) | ls.box({x: (0.5, 1.25)})),
    ],
)
def test_nonnegative_on_a_domain(p, domain):
    assert ls.prove_nonnegative(p, domain).certificate.verify()


def test_lyapunov_function():
    field = [-x + y - x**3, -x - y**3]
    V, coefficients = ls.unknown_polynomial([x, y], 2, min_degree=2)
    decay = -(V.diff(x) * field[0] + V.diff(y) * field[1])
    constraints = [ls.nonnegative(V - x**2 - y**2), ls.nonnegative(decay - (x**4 + y**4) / 10)]
    solution = ls.SOSProgram(coefficients, subject_to=constraints).solve()
    assert solution.status == "feasible" and all(c.verify() for c in solution.certificates)
    points = np.random.default_rng(0).normal(size=(2, 2000)) * np.logspace(-2, 2, 2000)
    assert (sp.lambdify([x, y], solution[decay])(*points) > 0).all()


def test_an_unstable_system_has_no_lyapunov_function():
    V, coefficients = ls.unknown_polynomial([x], 4, min_degree=2)
    constraints = [ls.nonnegative(V - x**2), ls.nonnegative(-V.diff(x) * x)]
    assert ls.SOSProgram(coefficients, subject_to=constraints).solve().status == "infeasible"


@pytest.mark.parametrize("half", [1, 100])
def test_chebyshev_has_the_least_deviation(half):
    p, coefficients = ls.unknown_polynomial([x], 5)
    interval = ls.box({x: (-half, half)})
    constraints = [
        ls.nonnegative(t - p, interval),
        ls.nonnegative(t + p, interval),
        sp.Eq(coefficients[-1], 1),
    ]
    solution = ls.SOSProgram([t, *coefficients], minimize=t, subject_to=constraints).solve()
    assert 1 <= solution.value / (half**5 / 16) < 1 + 1e-5
    assert all(c.verify() for c in solution.certificates)


def test_sos_programs_do_not_depend_on_the_offset():
    p, coefficients = ls.unknown_polynomial([x], 3)
    near = [ls.nonnegative(t + s * (x**4 - p), ls.box({x: (999, 1001)})) for s in (1, -1)]
    solution = ls.SOSProgram([*coefficients, t], minimize=t, subject_to=near).solve()
    assert solution.value == pytest.approx(1 / 8, rel=1e-6)
    assert abs((x**4 - solution[p]).subs(x, 1000)) <= solution[t]


def test_sos_programs_climb_while_the_objective_improves():
    above = ls.nonnegative(
        x * y + y * z + x * z - t, ls.Domain([sp.Eq(v**2, 1) for v in (x, y, z)])
    )
    assert ls.SOSProgram([t], maximize=t, subject_to=[above]).solve().value == pytest.approx(
        -1, abs=1e-6
    )


def test_sos_programs_are_linear_in_their_unknowns():
    with pytest.raises(ValueError, match="linear in the unknowns"):
        ls.SOSProgram([t, z], subject_to=[ls.nonnegative(t * z * x**2)])


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([(0, 1e-3), (0, 1e4), (5, 1)]))
def test_extract_atoms(seed, count, units):
    rng = np.random.default_rng(seed)
    points, weights = units[0] + units[1] * rng.normal(size=(count, 2)), rng.uniform(1, 2, count)
    terms = monomials([x, y], 6)
    moments = [weights @ np.broadcast_to(sp.lambdify([x, y], m)(*points.T), count) for m in terms]
    atoms = ls.extract_atoms(dict(zip(terms, moments)))
    assert_same_points(atoms.points, points, 1e-6 * units[1])
    assert np.sort(atoms.weights) == pytest.approx(np.sort(weights), rel=1e-6)


def test_gauss_quadrature_from_an_odd_number_of_moments():
    atoms = ls.extract_atoms([2 / (k + 1) * (k % 2 == 0) for k in range(10)])
    nodes, weights = np.polynomial.legendre.leggauss(5)
    assert atoms.points[:, 0] == pytest.approx(nodes) and atoms.weights == pytest.approx(weights)


@pytest.mark.parametrize(
    ("moments", "words"),
    [
        ([1, 0, 1, 0, 3], "level off"),
        ([1, 0, -1], "negative eigenvalue"),
        ([0, 0, 0], "positive mass"),
    ],
)
def test_moments_without_atoms(moments, words):
    with pytest.raises(ValueError, match=words):
        ls.extract_atoms(moments)


def test_truncated_moment_problem():
    disc, terms = ls.ball([x, y]), monomials([x, y], 4)
    points = np.random.default_rng(0).uniform(-0.7, 0.7, (200, 2))
    moments = ls.AtomicMeasure(points, np.full(200, 1 / 200), disc)(terms)
    found = ls.representing_measure(moments, disc)
    assert found.status == "found" and disc.contains(found.measure.points).all()
    assert found.measure(terms) == pytest.approx(moments, abs=1e-9)
    small = ls.ball([x, y], 0.5)
    refuted = ls.representing_measure(moments, small)
    assert refuted.status == "impossible"
    assert ls.minimize(refuted.separator, small).value > -1e-9
    assert ls.AtomicMeasure(points, np.full(200, 1 / 200), disc)(
        refuted.separator
    ) == pytest.approx(-1)


def test_moments_far_from_the_origin_are_exact_or_refused():
    atoms = ls.extract_atoms([1000**k + 1001**k + 1003**k for k in range(7)])
    assert atoms.points[:, 0] == pytest.approx([1000, 1001, 1003], abs=1e-9)
    uniform = [sp.Rational(51**k - 50**k, k) for k in range(1, 10)]
    assert ls.christoffel(uniform)([50]) == pytest.approx(1 / 25)
    with pytest.raises(ValueError, match="too few digits"):
        ls.christoffel(np.array(uniform, float))


def test_christoffel_function_gives_gauss_weights():
    nodes, weights = np.polynomial.legendre.leggauss(6)
    function = ls.christoffel([2 / (k + 1) * (k % 2 == 0) for k in range(11)])
    assert function(nodes) == pytest.approx(weights)
