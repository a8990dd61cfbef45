"""A slice of the campaign, proof that it can see a false claim, and the faults that it found."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import sympy as sp
from flint import fmpq

import lasserre as ls
from lasserre.budget import Budget
from lasserre.certificates.exact import exact_proofs
from lasserre.certificates.gate import Gate
from lasserre.local.incumbents import Incumbents
from tests.lasserre import campaign
from tests.lasserre.families import Minimum
from tests.lasserre.helpers import assert_same_points

x, y = sp.symbols("x y")
R = sp.Rational


def test_a_slice_of_the_campaign_makes_no_false_claim():
    ls.minimize(x**4 - x)
    trials = {seed: campaign.trial(seed) for seed in range(70)}
    assert not {seed: found for seed, found in trials.items() if found[2] == "false"}
    assert Counter(found[2] for found in trials.values())["solved"] >= 35


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"status": "infeasible"}, "there is a solution"),
        ({"lower_bound": 1e-9}, "is above"),
        ({"lower_bound": -1.0}, "optimal between"),
        ({"points": np.array([[-2.0]])}, "a point breaks"),
        ({"points": np.array([[0.5]])}, "does not attain"),
        ({"points": np.array([[1.0]])}, "a minimiser is missing"),
    ],
)
def test_the_campaign_sees_a_false_claim(monkeypatch, change, words):
    u, one = campaign.u, sp.S.One
    problem = Minimum((u**2 - 1) ** 2, 0 * one, [(-one,), (one,)], (2 - u**2,), dim=1)
    honest = ls.minimize((x**2 - 1) ** 2, ls.Domain([x**2 <= 2]))
    monkeypatch.setattr(ls, "minimize", lambda *_, **__: replace(honest, **change))
    with pytest.raises(campaign.FalseClaim, match=words):
        campaign.by_minimize(Random(1), problem, campaign.Units((0,), (1,)), 10.0)


def test_a_degenerate_minimiser_is_returned_once():
    objective = (x - R(11, 10)) ** 6 + (y - 9 * x / 5 + R(39, 50)) ** 2
    result = ls.minimize(objective, ls.box({x: (-30, 60), y: (-30, 60)}))
    assert_same_points(result.points, [[1.1, 1.2]], tol=1e-3)
    # Without a box, only the objective shows that y is in thousands.
    objective = ((x - 5) ** 6 + (8 * x / 5 + y / 1000 - R(77, 10)) ** 2) / 100
    assert_same_points(ls.minimize(objective).points, [[5, -300]], tol=1)


def test_the_low_ridge_between_two_minimisers_is_not_one():
    u, v = x / 1000 - 7, 1000 * y - 20_000
    objective = ((v - 9 * u / 5) ** 2 + (u - R(8, 5)) ** 2 * (u - R(161, 100)) ** 2) / 10**4
    wide = ls.Domain([side * z <= 3 * 10**16 for z in (u, v) for side in (1, -1)])
    assert_same_points(ls.minimize(objective, wide).points[:, :1], [[8600], [8610]], tol=1e-3)


@pytest.mark.parametrize("offered", [[-5, 5, 0], [0, -5, 5]])
def test_a_ridge_is_dropped_however_far_it_is_from_the_minimisers(offered):
    # Beside the constant, the ridge at 0 is so low that its value ties with the minimum.
    p = ls.parse((x**2 - 25) ** 2 / 10**12 + (y - 10**7) ** 2 - 1000, [x, y])
    incumbents = Incumbents(Gate(p, ls.Domain([], [x, y]).pieces, 1e-7), all_points=True)
    for place in offered:
        incumbents.offer(np.array([fmpq(place), fmpq(10**7)]), 0)
    assert sorted(incumbents.points[:, 0]) == [-5, 5]


def test_exact_data_in_large_units_is_not_taken_for_noisy_floats():
    u, v = 10**4 * (x - 2), y / 10**4 - 7
    valley = (u + R(8, 5)) ** 2 + (v + R(1, 10)) ** 2 + 10**8 * (u**2 + v**2 - R(257, 100)) ** 2
    gate = Gate(ls.parse((valley + 5) / 10**5, [x, y]), ls.Domain([], [x, y]).pieces, 1e-7)
    incumbents = Incumbents(gate, all_points=True)
    # Both points are on the valley's floor, and the second is higher by 0.8%.
    incumbents.offer(np.array([fmpq(199_984, 10**5), fmpq(69_000)]), 0)
    incumbents.offer(np.array([fmpq(199_984, 10**5), fmpq(71_000)]), 0)
    assert incumbents.points[:, 1].tolist() == [69_000]


def test_no_measure_has_a_negative_variance_far_from_the_origin():
    mu = ls.Measure(ls.box({x: (-3e7, 3e7)}))
    known = mu([1, x, x**2]) == [1, 2000, 2000**2 - 0.002]
    solution = ls.MomentProblem(minimize=mu((x - 2000) ** 4), subject_to=[known]).solve(max_order=3)
    assert solution.value == np.inf


def test_an_atom_that_is_rounded_out_of_its_set_does_not_beat_the_bound():
    u = 100 * x - 20_000
    mu = ls.Measure(ls.Domain([u >= -2, 2 * u <= 5]))
    cost = -(10**5) * (10 * u**6 + 3 * u**5 - 30 * u**4 + 5 * u**3 + 27 * u**2 + 17 * u)
    rows = [mu(1) == 4, mu(u - R(5, 2)) == 0]
    solution = ls.MomentProblem(minimize=mu(cost), subject_to=rows).solve()
    assert solution.status == "optimal" and solution.value == pytest.approx(-740_750_000)


def test_time_that_runs_out_in_exact_rounding_is_no_error(monkeypatch):
    def late(proofs, floor, budget, pure):
        return exact_proofs(proofs, floor, Budget(deadline=0.0), pure)

    monkeypatch.setattr("lasserre.hierarchy.solve.exact_proofs", late)
    t = sp.Symbol("t")
    below = ls.nonnegative(x**4 - x - t, ls.box({x: (-2, 2)}))
    solution = ls.SOSProgram([t], maximize=t, subject_to=[below]).solve()
    assert solution.status == "not found" and "time_limit" in solution.message
