"""Moment problems and sum-of-squares programs from control, against published or exact values."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lasserre as ls
from benchmarks.control import models
from benchmarks.control.models import lie, x, y, z
from lasserre.sdp.dispatch import Solver

a, b, c, u, v = sp.symbols("a b c u v")
INTERVAL = ls.box({x: (-1, 1)})


def test_the_bound_on_a_region_of_attraction_is_as_good_as_its_relaxation():
    solution = models.region_of_attraction(5).solve(order=5)
    # CSDP gives 5.570611 on this relaxation.
    assert solution.upper_bound == pytest.approx(5.570611, abs=2e-5)


def test_the_peak_of_a_flow_is_bounded_closely():
    # A simulation reaches -0.57337.
    solution = models.peak(4).solve(order=4)
    assert -0.5735 < solution.lower_bound < -0.57337
    # The occupation measure lies on a curve, so no atoms stand for it.
    assert not solution.flat and solution.value == np.inf


def test_lorenz_averages_are_proved_in_natural_units():
    sixth, eighth = (models.lorenz_mean((z / 27) ** 4, degree).solve() for degree in (6, 8))
    assert sixth.value == pytest.approx(1.11988, abs=1e-5)
    # The shortest periodic orbit has the mean 1.1155.
    assert 1.1155 < eighth.value < 1.116
    assert sixth.certificates[0].verify() and eighth.certificates[0].verify()


@pytest.mark.parametrize("radius", [1, sp.Rational(1, 1000), sp.sqrt(2), sp.pi, 10**6])
def test_a_lyapunov_function_is_found_on_every_ball(radius):
    solution = models.rational_lyapunov(ls.ball([x, y, z], radius)).solve()
    assert solution.status == "feasible"
    assert all(certificate.verify() for certificate in solution.certificates)


@pytest.mark.parametrize(
    "domain, largest",
    [
        (ls.ball([x], sp.pi), sp.pi),
        (ls.ball([x, y], 1, [sp.sqrt(2), 0]), 1 + sp.sqrt(2)),
        (ls.Domain([sp.E * x <= 1, x >= -1]), 1 / sp.E),
    ],
)
def test_an_irrational_domain_is_covered_whole(domain, largest):
    line = [ls.nonnegative(a + b * x, domain), sp.Eq(b, -1)]
    solution = ls.SOSProgram([a, b], minimize=a, subject_to=line).solve()
    assert 0 <= solution[a] - largest < 1e-6
    edge = np.array([largest, 0][: domain.dim])
    (outer,) = solution.certificates[0].domain.pieces
    assert all(g.subs(zip(outer.variables, edge)).evalf(80) >= 0 for g in outer.inequalities)


def test_answers_are_clean_enough_to_be_the_next_data():
    levels, V = models.v_s_iteration(rounds=2, bisections=4)
    assert levels[1] > levels[0] > 1
    # The field is odd, so the centre of the feasible set is even.
    assert all(sum(powers) % 2 == 0 for powers in sp.Poly(V, x, y).monoms())


@pytest.mark.parametrize(
    "objective, least",
    [
        ((u - 1) ** 2 - v, 0.75),
        (ls.sum_squares([u - 1]) - v, 0.75),
        ((u + v - 1) ** 2 + (u - 3) ** 2, 1),
        (2 * ls.norm([u - 1, v - 1]), 2 * 2**0.5),
        (2 * sp.Abs(u - 1) - v, 1),
    ],
)
def test_convex_objectives(objective, least):
    below = ls.nonnegative(u * x - v, INTERVAL)
    solution = ls.SOSProgram([u, v], minimize=objective, subject_to=[below]).solve()
    assert solution.value == pytest.approx(least, abs=1e-6)
    assert solution[v] <= -abs(solution[u])


@pytest.mark.parametrize("q, best", [(0, 1 / 4), (-1, 2 / 9), (1, 1 / 2), (-np.inf, 1 / 5)])
def test_the_best_ellipse_around_a_rectangle(q, best):
    inside = 1 - a * x**2 - 2 * b * x * y - c * y**2
    constraint = ls.nonnegative(inside, ls.box({x: (-1, 1), y: (-2, 2)}))
    criterion = ls.phi([[a, b], [b, c]], q)
    program = ls.SOSProgram([a, b, c], maximize=criterion, subject_to=[constraint])
    assert program.solve().value == pytest.approx(best, abs=1e-6)
    exported = program.relax(1).to_picos()
    exported.solve()
    assert exported.value == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("objective", [u * v, -(u**2), u**4, -sp.Abs(u), sp.sqrt(u), sp.exp(u)])
def test_other_objectives_are_refused(objective):
    with pytest.raises(ValueError, match="convex"):
        ls.SOSProgram([u, v], minimize=objective, subject_to=[ls.nonnegative(u * x - v, INTERVAL)])


@pytest.mark.parametrize("domain", [None, ls.sphere([x, y, z]), ls.sphere([x, y, z], 3)])
def test_the_motzkin_form_is_proved_nonnegative(domain):
    form = x**4 * y**2 + x**2 * y**4 + z**6 - 3 * x**2 * y**2 * z**2
    verdict = ls.prove_nonnegative(form, domain)
    assert verdict.status == "proved" and verdict.certificate.verify()


def test_the_relaxation_of_a_minimum_is_exported_sparse():
    xs = sp.symbols("x:30")
    chain = sum((p**2 - 1) ** 2 + (p - q) ** 2 for p, q in pairwise(xs)) + 3
    exported = ls.relax(chain).to_picos()
    assert len(exported.variables["moments"]) < 400
    exported.solve()
    assert exported.value == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("solver", ["qics", "cvxopt", "scs"])
def test_other_solvers_do_not_turn_infeasibility_into_a_bound(solver):
    mu = ls.Measure(INTERVAL)
    rows = [mu(1) == 1, mu(x) == 0.5, mu(x**2) == 0.1]
    solution = ls.MomentProblem(minimize=mu(x**3), subject_to=rows).solve(solver=solver)
    assert solution.status == "infeasible"


def test_a_symmetry_halves_the_blocks_and_keeps_the_moments(capsys):
    problem = models.region_of_attraction(5)
    relaxed = problem.solve(order=5, certify=False, verbose=True).relaxed
    assert "side 56" not in capsys.readouterr().out
    start = problem.measures[0]
    assert relaxed[start(1)] == pytest.approx(5.570611, abs=1e-5)
    assert relaxed[start(x)] == pytest.approx(0, abs=1e-6)


def test_a_row_that_breaks_the_symmetry_is_kept():
    square = ls.box({x: (-1, 1), y: (-1, 1)})
    part, rest = ls.Measure(square), ls.Measure(square)
    terms = models.monomials([x, y], 16)
    rows = [part(terms) + rest(terms) == models.square_moments(terms, sp.Integer(1)), part(x) == 1]
    # The strip x >= a has the first moment 1 - a^2, so only the right half reaches 1.
    solution = ls.MomentProblem(maximize=part(1), subject_to=rows).solve(order=8)
    assert 2 <= solution.upper_bound < 2.5


@pytest.mark.parametrize("seed", range(3))
def test_the_h_infinity_norm_of_a_lightly_damped_system(seed):
    generator = np.random.default_rng(seed)
    skew, B, C = generator.integers(-3, 4, (3, 4, 4))
    A = skew - skew.T - np.eye(4) / 16
    entries, level = ls.unknowns((4, 4)), ls.unknowns()
    P = entries + entries.T
    top, bottom = np.eye(8)[:, :4], np.eye(8)[:, 4:]
    corner = top @ P @ B @ bottom.T
    matrix = top @ (A.T @ P + P @ A + C.T @ C) @ top.T + corner + corner.T
    lemma = ls.psd(level * (bottom @ bottom.T) - matrix)
    relaxed = ls.MomentProblem(minimize=level, subject_to=[lemma]).solve(certify=False).relaxed
    near = np.abs(np.linalg.eigvals(A).imag)[:, None] + np.linspace(-0.02, 0.02, 2001)
    responses = C @ np.linalg.inv(1j * near.reshape(-1, 1, 1) * np.eye(4) - A) @ B
    peak = np.linalg.norm(responses, 2, axis=(1, 2)).max()
    assert relaxed.value == pytest.approx(peak**2, rel=1e-6)


def test_an_unfinished_solve_still_gives_a_bound(monkeypatch):
    monkeypatch.setattr("lasserre.sdp.native.loop.MAX_STEPS", 10)
    solution = models.region_of_attraction(5).solve(order=5, solver="native")
    assert solution.relaxed.status == "stalled" and np.isfinite(solution.relaxed.value)
    assert 5.5706 < solution.upper_bound < np.inf


@pytest.mark.parametrize("centre, order", [(0, 10), (1000, 2)])
def test_nearly_dependent_rows_are_exported(tmp_path, centre, order):
    interval = ls.box({x: (centre, centre + 1)})
    part, rest = ls.Measure(interval), ls.Measure(interval)
    powers = [x**k for k in range(2 * order + 1)]
    rows = [part(powers) == rest(powers), rest(1) == 1]
    relaxation = ls.MomentProblem(maximize=part(x), subject_to=rows).relax(order)
    relaxation.write_sdpa(tmp_path / "rows.dat-s")
    # The moments of one measure but its mass stay free, and one more variable is the constant.
    assert (tmp_path / "rows.dat-s").read_text().split()[0] == str(2 * order + 1)
    exported = relaxation.to_picos()
    exported.solve()
    assert exported.value == pytest.approx(centre + 1, abs=1e-6)
    assert relaxation.decode(exported).relaxed.dual(rows[1]) == pytest.approx(centre + 1, abs=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_duals_of_a_program_are_the_slopes_of_its_value(sign):
    def solved(shift=0, least=0.2, total=1.5):
        constraints = [
            ls.nonnegative(a + b * x + c * x**2 - x**3 + shift * x, ls.box({x: (0, 2)})),
            2 * a >= 2 * least,
            sp.Eq(b + c, total),
        ]
        goal = {"minimize" if sign > 0 else "maximize": sign * (a + 2 * b + 3 * c)}
        program = ls.SOSProgram([a, b, c], **goal, subject_to=constraints)
        return program.solve(certify=False).relaxed, constraints

    relaxed, (above, floor, tie) = solved()
    step = 1e-4
    shifted, raised, loosened = (
        (solved(**change)[0].value - relaxed.value) / step
        for change in ({"shift": step}, {"least": 0.2 + step / 2}, {"total": 1.5 + step})
    )
    assert relaxed.dual(above)[x] == pytest.approx(-sign * shifted, abs=1e-3)
    assert relaxed.dual(floor) == pytest.approx(raised, abs=1e-3) and abs(raised) > 0.1
    assert relaxed.dual(tie) == pytest.approx(loosened, abs=1e-3) and abs(loosened) > 0.1
    with pytest.raises(ValueError, match="not in the program"):
        relaxed.dual(a >= 7)


def test_relaxed_answers_are_shown():
    mu = ls.Measure(INTERVAL)
    relaxed = ls.MomentProblem(maximize=mu(x**2), subject_to=[mu([1, x]) == [2, 1]]).solve().relaxed
    assert relaxed.to_frame()["moment"][0].to_dict() == pytest.approx({"1": 2, "x": 1, "x**2": 2})
    assert len(relaxed.plot().lines[0].get_ydata()) == 2
    solution = ls.SOSProgram([a], minimize=a, subject_to=[ls.nonnegative(a - x, INTERVAL)]).solve()
    for answer in (solution, solution.relaxed):
        assert answer.to_frame()["value"]["a"] == pytest.approx(1)
        assert answer.plot().patches[0].get_height() == pytest.approx(1)


@pytest.mark.parametrize("degree, most", [(10, 4.124), (12, 4.11878)])
def test_the_mean_of_van_der_pol_s_oscillator_is_proved_on_a_face(degree, most):
    V, unknowns = ls.unknown_polynomial([x, y], degree, min_degree=1)
    slack = u - x**2 - y**2 - lie(V, [x, y], [y, (1 - x**2) * y - x])
    solution = ls.SOSProgram([*unknowns, u], minimize=u, subject_to=[ls.nonnegative(slack)]).solve()
    # A simulation of the limit cycle gives 4.11875.
    assert 4.11875 < solution.value < most and solution.certificates[0].verify()
    assert solution.value == pytest.approx(solution.relaxed.value, rel=1e-7)


@st.composite
def coordinates(draw):
    """The old x and y in terms of new ones, which have other units and far centres."""
    units = [draw(st.sampled_from([sp.Rational(7, 100), 1, 3000])) for _ in range(2)]
    centres = [unit * draw(st.integers(-1000, 1000)) for unit in units]
    return {w: (w - centre) / unit for w, centre, unit in zip([x, y], centres, units)}


def moved(field, old):
    return [sp.expand(f.xreplace(old) / old[w].diff(w)) for f, w in zip(field, old)]


@settings(max_examples=6)
@given(coordinates())
@pytest.mark.parametrize(
    "field, quantity",
    [
        ([y, (1 - x**2) * y - x], x**2 + y**2),
        # In FitzHugh and Nagumo's model y occurs only linearly, so no term shows its centre.
        ([x - x**3 / 3 - y + sp.S.Half, (10 * x + 7 - 8 * y) / 125], y),
    ],
)
def test_a_mean_does_not_depend_on_the_coordinates(field, quantity, old):
    def bound(field, quantity):
        V, unknowns = ls.unknown_polynomial([x, y], 8, min_degree=1)
        slack = ls.nonnegative(u - quantity - lie(V, [x, y], field))
        return ls.SOSProgram([*unknowns, u], minimize=u, subject_to=[slack]).solve().value

    plain = bound(field, quantity)
    assert plain < 5
    assert bound(moved(field, old), quantity.xreplace(old)) == pytest.approx(plain, rel=1e-6)


@settings(max_examples=6)
@given(coordinates())
def test_a_lyapunov_function_is_found_wherever_the_equilibrium_lies(old):
    jet_engine = moved([-y - 3 * x**2 / 2 - x**3 / 2, 3 * x - y], old)
    V, unknowns = ls.unknown_polynomial([x, y], 4)
    claims = map(ls.nonnegative, [V - old[x] ** 2 - old[y] ** 2, -lie(V, [x, y], jet_engine)])
    at_rest = sp.Eq(V.subs(sp.solve(list(old.values()), [x, y])), 0)
    solution = ls.SOSProgram(unknowns, subject_to=[*claims, at_rest]).solve()
    assert solution.status == "feasible" and all(one.verify() for one in solution.certificates)


@pytest.mark.parametrize("r", [sp.Rational(1237, 1000), sp.Rational(809, 500)])
def test_squares_vanish_at_irrational_equilibria(r):
    # Every trajectory then tends to one of the three equilibria, two of which hold sqrt(r - 1).
    field = [10 * (y - x), r * x - y - x * z, x * y - sp.Rational(8, 3) * z]
    V, unknowns = ls.unknown_polynomial([x, y, z], 4, min_degree=1)
    rises = ls.nonnegative(lie(V, [x, y, z], field) - (x - y) ** 2)
    solution = ls.SOSProgram(unknowns, subject_to=[rises]).solve()
    assert solution.status == "feasible" and solution.certificates[0].verify()


def test_constraints_with_centres_of_their_own_are_each_placed():
    levels = sp.symbols("l:8")
    claims = [(x - 100 * k) ** 4 + x - 100 * k - level for k, level in enumerate(levels)]
    program = ls.SOSProgram(levels, maximize=sum(levels), subject_to=map(ls.nonnegative, claims))
    # The least of x^4 + x is at x^3 = -1/4.
    assert program.solve().value == pytest.approx(-8 * 3 / 4 ** (4 / 3), rel=1e-7)


def test_a_wide_box_does_not_blur_the_value():
    wide = ls.box({x: (-5000, 3000)})
    below = ls.nonnegative(x**4 + x - a - b * x**2, wide)
    solution = ls.SOSProgram([a, b], maximize=a + b, subject_to=[below]).solve()
    # At x = -1 the parabola is a + b and x^4 + x is 0. With b = 3/2 they touch only there.
    assert solution.value == pytest.approx(0, abs=1e-6) and solution.certificates[0].verify()


def test_a_program_whose_squares_are_all_pruned_is_solved():
    solution = ls.SOSProgram([a], maximize=a, subject_to=[ls.nonnegative(a * x)]).solve()
    assert solution.status == "feasible" and solution[a] == 0


def test_a_minimum_time_without_a_box_is_bounded_on_a_face():
    path = ls.Measure(ls.Domain([u**2 <= 1, y >= -1], variables=[x, y, u]))
    drifts = [lie(p, [x, y], [y, u]) for p in models.monomials([x, y], 6)[1:]]
    solution = ls.MomentProblem(minimize=path(1), subject_to=[path(drifts) == -1]).solve(order=3)
    # The speed falls by 1 at a rate of at most 1, and the true time is 3.5.
    assert 1 - 1e-7 < solution.lower_bound < 3.5


def test_a_degree_that_floats_barely_hold_is_proved_at_the_first_try(capsys):
    solution = models.lorenz_mean((z / 27) ** 4, 10).solve(verbose=True)
    # The shortest periodic orbit has the mean 1.1155092, which Goluskin's bound meets.
    assert solution.value == pytest.approx(1.1155092, abs=2e-7)
    assert capsys.readouterr().out.count("primal err") == 1


@pytest.mark.parametrize("steps", [9, 12])
def test_a_rough_solution_still_gives_exact_certificates(monkeypatch, steps):
    solve = Solver.__call__

    def roughly(solver, program, *rest, **keywords):
        with monkeypatch.context() as patch:
            if not program.is_homogeneous:
                patch.setattr("lasserre.sdp.native.loop.MAX_STEPS", steps)
            return solve(solver, program, *rest, **keywords)

    monkeypatch.setattr(Solver, "__call__", roughly)
    solution = models.lorenz_mean((z / 27) ** 4, 6).solve(solver="native")
    assert solution.relaxed.accuracy > 1e-5
    assert 1.11988 < solution.value < 1.5 and solution.certificates[0].verify()


def test_a_polynomial_that_vanishes_on_its_set_is_proved_nonnegative():
    circle = ls.Domain([sp.Eq(x**2 + y**2, 1)])
    verdict = ls.prove_nonnegative((x - 2 * y) * (x**2 + y**2 - 1), circle)
    assert verdict.status == "proved" and verdict.certificate.verify()


def test_the_accuracy_covers_the_gap_between_the_two_values(monkeypatch):
    solve = Solver.__call__

    def with_lower_duals(*given, **keywords):
        found = solve(*given, **keywords)
        return replace(found, multipliers=0.99 * found.multipliers)

    monkeypatch.setattr(Solver, "__call__", with_lower_duals)
    relaxed = models.bean_area(3).solve(order=3, certify=False).relaxed
    assert relaxed.accuracy == pytest.approx(0.01, rel=0.7)


def test_nearly_dependent_rows_are_all_kept():
    solution = models.bean_area(10).solve(order=10)
    # CSDP gives this once the rows are put in an exact echelon form.
    assert solution.upper_bound == pytest.approx(1.0983581, abs=1e-6)


def test_a_lyapunov_function_is_found_in_natural_units():
    V, unknowns = ls.unknown_polynomial([x, y], 4, min_degree=2)
    claims = [V - x**2 - y**2, -lie(V, [x, y], [y, -(10**6) * (x + x**3) - 100 * y])]
    solution = ls.SOSProgram(unknowns, subject_to=map(ls.nonnegative, claims)).solve()
    assert solution.status == "feasible" and all(one.verify() for one in solution.certificates)


@pytest.mark.parametrize("centre", [0, 10**4])
def test_a_fixed_variable_may_lie_anywhere(centre):
    s = 100 * (x - centre)
    line = ls.box({x: (centre - 1, centre + 1), y: (-1, 1)}) & ls.Domain([sp.Eq(s, 1)])
    above = ls.nonnegative(a * s**4 - b * s**2 * y**2 - s**3 * y**4, line)
    solution = ls.SOSProgram([a, b], minimize=2 * a - b, subject_to=[above]).solve()
    # Where s = 1, a must be at least 0 and at least b + 1.
    assert solution.value == pytest.approx(1, abs=1e-6) and solution.certificates[0].verify()


def test_a_program_without_an_objective_ends_once_its_squares_are_definite():
    s, unknowns = ls.unknown_polynomial([x, y], 2)
    claims = [s, 2 - x**2 - y**4 + s * (x**2 + y**2 - 1)]
    relaxed = ls.SOSProgram(unknowns, subject_to=map(ls.nonnegative, claims)).solve().relaxed
    # Moments of zero are the solver's own sign of duals that lie inside their cones.
    assert not any(relaxed.dual(ls.nonnegative(s)).values())


@pytest.mark.parametrize("centre", [0, -(10**5)])
def test_an_s_procedure_does_not_depend_on_the_coordinates(centre):
    s, t = 100 * (x - centre), 100 * (y - centre)
    multiplier, unknowns = ls.unknown_polynomial([x, y], 2)
    claims = [multiplier, s**2 * t + s * t**2 - c - multiplier * (1 - s**2 - t**2)]
    program = ls.SOSProgram([c, *unknowns], maximize=c, subject_to=map(ls.nonnegative, claims))
    # On the disc, the least of s t (s + t) is on the diagonal.
    assert program.solve().value == pytest.approx(-(0.5**0.5), abs=1e-6)


@pytest.mark.parametrize("centre", [0, sp.Rational(10**6, 3)])
def test_an_objective_with_long_coefficients_is_kept_exact(centre):
    s = 100 * (x - centre)
    parabola, unknowns = ls.unknown_polynomial([x], 2)
    ends = sum(parabola.subs(x, centre + sp.Rational(side, 100)) for side in (1, -1))
    below = ls.nonnegative(s**4 + s - parabola)
    # The parabola 2 s^2 + s - 1 touches at both ends, where the quartic is 2 and 0.
    solution = ls.SOSProgram(unknowns, maximize=ends, subject_to=[below]).solve()
    assert solution.value == pytest.approx(2, abs=1e-6)
