"""Every solver is held to the same values."""

import importlib.util
import re
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import picos
import pytest
import sympy as sp

import lasserre as ls
from benchmarks.control.models import bean_area
from benchmarks.control.solvers import dimacs_error
from benchmarks.core import families
from lasserre.budget import Budget
from lasserre.sdp.monitor import Monitor
from lasserre.sdp.native import loop, model
from lasserre.sdp.native.groups import IndexedGroup, PairedGroup
from lasserre.sdp.native.null_space import model_of
from tests.lasserre.cases import CASES
from tests.lasserre.helpers import assert_same_points, random_polynomial
from tests.lasserre.test_moment_problems import best_symmetric_design, quadratic_design

x, y, z = sp.symbols("x y z")
SOLVERS = ["native", "scs", "cvxopt", "qics"]


def as_moment_problem(case):
    mu = ls.Measure(case.domain())
    return mu, ls.MomentProblem(minimize=mu(case.objective), subject_to=[mu(1) == 1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "name",
    [
        "motzkin_on_disc",
        "three_maximisers_qcqp",
        "dependent_equalities",
        "himmelblau",
        "empty_disc_and_half_plane",
    ],
)
def test_minimize(solver, name):
    case = CASES[name]
    result = ls.minimize(case.objective, case.domain(), solver=solver)
    assert result.status == case.status
    if case.points:
        assert result.lower_bound <= case.value + 1e-14
        # A solver's own accuracy is relative to the objective's terms.
        size = float(max(map(abs, sp.Poly(case.objective).coeffs())))
        assert result.relaxation_value == pytest.approx(case.value, abs=1e-6 * size)
        assert_same_points(result.points, case.points)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("q", [0, -2, 0.5, -np.inf])
def test_criteria(solver, q):
    solution = quadratic_design(q)[1].solve(solver=solver, order=2)
    assert solution.status == "optimal"
    assert solution.relaxation_value == pytest.approx(best_symmetric_design(q), rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("term", "value"), [(ls.sum_squares, 13.0), (ls.norm, 13**0.5)])
def test_distance_to_the_moment_curve(solver, term, value):
    mu = ls.Measure(ls.box({x: (-1, 1)}))
    problem = ls.MomentProblem(minimize=term(mu([x, x**2]) - [3, 4]), subject_to=[mu(1) == 1])
    solution = problem.solve(solver=solver)
    assert solution.status == "optimal" and solution.value == pytest.approx(value, rel=1e-8)


def test_an_inexact_power_is_refused_and_not_rounded():
    with pytest.raises(ValueError, match="exact conic form"):
        quadratic_design(-0.3137)[1].relax(2).to_picos()


@pytest.mark.skipif(importlib.util.find_spec("mosek") is not None, reason="MOSEK is installed")
def test_mosek_is_missing():
    with pytest.raises(ValueError, match=r"MOSEK.*licence"):
        ls.minimize(x**2, solver="mosek")


@pytest.mark.parametrize(
    "domain", [ls.ball([x, y, z]), ls.sphere([x, y, z]), ls.simplex([x, y, z])]
)
def test_sampled_indexed_and_dense_blocks_agree(monkeypatch, domain):
    mu = ls.Measure(domain)
    f = random_polynomial([x, y, z], 6, np.random.default_rng(1))
    relaxation = ls.MomentProblem(minimize=mu(f), subject_to=[mu(1) == 1]).relax(3)
    program = relaxation._relaxed.sdp
    values, kinds = [], []
    for tiny, sampled in [(np.inf, 0), (0, np.inf), (0, 0)]:
        monkeypatch.setattr(model, "TINY_WORK", tiny)
        monkeypatch.setattr(model, "SAMPLED_MOMENTS", sampled)
        monkeypatch.setattr(model, "SAMPLED_DIM", 0)
        monkeypatch.setattr(model.Model, "_kind", lambda *_: IndexedGroup)
        kinds.append(type(model_of(program).groups[0]).__name__)
        answer = loop.solve(program, 1e-11, Budget(), Monitor())
        assert answer.error < 1e-8
        values.append(program.value(answer.variables))
    assert kinds == ["DenseGroup", "SampledGroup", "IndexedGroup"]
    assert values == pytest.approx(
        [relaxation.solve(solver="cvxopt").relaxation_value] * 3, abs=1e-7
    )


def test_auto_goes_on_to_picos(monkeypatch):
    monkeypatch.setattr(loop, "MAX_STEPS", 1)
    case = CASES["three_maximisers_qcqp"]
    assert ls.minimize(case.objective, case.domain(), order=2, solver="native").status == "bound"
    assert ls.minimize(case.objective, case.domain(), order=2).status == "optimal"


def disc_relaxation():
    mu = ls.Measure(ls.ball([x, y], 2, center=[1, 0]))
    return mu, ls.MomentProblem(maximize=mu(x) + 1, subject_to=[mu(1) == 1]).relax(2)


def test_picos_problem_has_the_users_value():
    mu, relaxation = disc_relaxation()
    problem = relaxation.to_picos()
    with pytest.raises(ValueError, match="not been solved"):
        relaxation.decode(problem)
    problem.solve()
    solution = relaxation.decode(problem)
    assert problem.value == pytest.approx(4, abs=1e-6) and solution.status == "optimal"
    assert_same_points(solution[mu].points, [[3, 0]], 1e-9)


@pytest.mark.parametrize(
    "extension",
    [
        lambda e: e >= 1.2,
        lambda e: e >= 1.2,
        lambda e: e == 1.2,
        lambda e: picos.block([[e, 1.2], [1.2, e]]) >> 0,
    ],
)
def test_picos_problem_can_be_extended(extension):
    mu, relaxation = disc_relaxation()
    problem = relaxation.to_picos()
    problem.add_constraint(extension(relaxation.expression(mu(y))))
    problem.solve()
    solution = relaxation.decode(problem)
    assert solution.status == "optimal" and solution.value == pytest.approx(3.6, abs=1e-9)
    assert_same_points(solution[mu].points, [[2.6, 1.2]], 1e-8)


def test_a_changed_objective_is_decoded_without_a_claim():
    mu, relaxation = disc_relaxation()
    problem = relaxation.to_picos()
    problem.set_objective("min", relaxation.expression(mu(y)))
    problem.solve()
    solution = relaxation.decode(problem)
    assert solution.status == "unknown" and solution.value == pytest.approx(-2, abs=1e-6)
    assert_same_points(solution[mu].points, [[1, -2]], 1e-3)


@pytest.mark.skipif(shutil.which("csdp") is None, reason="CSDP is not installed")
@pytest.mark.parametrize(
    ("problem", "order", "value"),
    [
        (as_moment_problem(CASES["three_maximisers_qcqp"])[1], 2, -2),
        (as_moment_problem(CASES["dependent_equalities"])[1], 2, -(2**0.5)),
        (quadratic_design(-1)[1], 2, -0.375),
    ],
)
def test_csdp_reads_the_export(tmp_path, problem, order, value):
    problem.relax(order).write_sdpa(tmp_path / "p.dat-s")
    output = subprocess.run(
        ["csdp", "p.dat-s"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert float(re.search(r"Dual objective value: (\S+)", output)[1]) == pytest.approx(
        value, abs=1e-6
    )


@pytest.fixture
def mosek(monkeypatch):
    """A stand-in for the package, whose licence is found."""
    module = mock.MagicMock(Error=type("Error", (Exception,), {}), __spec__=mock.Mock())
    module.Env.return_value.__exit__.return_value = False
    monkeypatch.setitem(sys.modules, "mosek", module)
    return module


def test_mosek_has_no_licence(mosek):
    mosek.Env.return_value.__enter__.return_value.checkoutlicense.side_effect = mosek.Error("gone")
    with pytest.raises(ValueError, match=r"no valid MOSEK licence \(gone\)"):
        ls.minimize(x**2, solver="mosek")


def test_an_error_of_mosek_is_reported(mosek, monkeypatch):
    monkeypatch.setattr(picos.Problem, "solve", mock.Mock(side_effect=mosek.Error("no space")))
    mu = ls.Measure(ls.box({x: (0, 1)}))
    problem = ls.MomentProblem(maximize=mu(x**2), subject_to=[mu(1) == 1, mu(x) == 0.3])
    solution = problem.solve(solver="mosek", order=1)
    assert (
        solution.relaxed.status == "stalled" and "mosek stopped with: no space" in solution.message
    )


def test_a_far_solution_is_reached():
    # Each unknown is at least the square of the number before it.
    first, second = ls.unknowns(), ls.unknowns()
    chain = [ls.psd([[first, 100], [100, 1]]), ls.psd([[second, first], [first, 1]])]
    relaxed = ls.MomentProblem(minimize=second, subject_to=chain).solve(certify=False).relaxed
    assert relaxed.value == pytest.approx(1e8, rel=1e-6)


def test_the_null_space_of_the_rows_gives_the_same_solution(monkeypatch):
    program = bean_area(4).relax(4)._exported.sdp
    answers = []
    for share, kind in [(0.5, "NullSpaceModel"), (0, "Model")]:
        monkeypatch.setattr("lasserre.sdp.native.null_space.FREE_SHARE", share)
        assert type(model_of(program)).__name__ == kind
        found = loop.solve(program, 1e-11, Budget(), Monitor())
        duals = found.multipliers, found.weights, found.grams
        assert dimacs_error(program, found.variables, *duals) < 1e-9
        answers.append(program.value(found.variables))
    assert answers[0] == pytest.approx(answers[1], abs=1e-9)


def test_a_failure_of_lapack_in_the_first_order_start_is_survived(monkeypatch):
    failures = []

    def fail(*_, **__):
        failures.append(None)
        raise np.linalg.LinAlgError

    monkeypatch.setattr("lasserre.sdp.native.splitting._onto_face", fail)
    objective, variables, _ = families.dense(10, 2, 0)
    found = ls.minimize(objective, ls.ball(variables), order=2)
    monkeypatch.undo()
    assert failures and found.status == "optimal"
    assert found.value == pytest.approx(ls.minimize(objective, ls.ball(variables)).value)


def test_the_lovasz_number_of_a_cycle_is_found_from_pairs_of_entries():
    n = 41
    edges = np.roll(np.eye(n), 1, axis=1) * ls.unknowns(n)[:, None]
    level = ls.unknowns()
    above = ls.psd(level * np.eye(n) + edges + edges.T - np.ones((n, n)))
    problem = ls.MomentProblem(minimize=level, subject_to=[above])
    (group,) = model_of(problem.relax(1)._exported.sdp).groups
    assert isinstance(group, PairedGroup)
    relaxed = problem.solve(certify=False).relaxed
    assert relaxed.value == pytest.approx(n / (1 + 1 / np.cos(np.pi / n)), rel=1e-9)
