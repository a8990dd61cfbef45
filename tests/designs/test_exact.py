from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import designs
import lasserre as ls
from designs import polynomial
from tests.designs.oracles import bounded_mixture, cube, cut_cube, information, phi, x, y, z


@pytest.mark.parametrize(
    ("model", "domain", "runs", "best_known", "approximate"),
    [
        (polynomial([x, y, z]), cut_cube(), 15, -8.686, -8.411166551425449),
        (designs.scheffe([x, y, z]), bounded_mixture(), 12, -29.174, -29.054560208672175),
        (polynomial([x, y], 3), ls.ball([x, y]), 20, -24.400, -24.398390240056933),
    ],
)
def test_best_known_designs_are_feasible_as_printed(model, domain, runs, best_known, approximate):
    design = designs.exact(model, domain, runs=runs, seed=3)
    log_det = np.linalg.slogdet(information(model, domain.variables, design.points))[1]
    assert design.points.shape == (runs, domain.dim)
    assert round(log_det, 3) >= best_known
    assert design.efficiency == pytest.approx(
        np.exp((log_det - approximate) / len(model)), abs=1e-6
    )
    for row in design.points.tolist():
        decimals = {v: sp.Rational(Fraction(repr(t))) for v, t in zip(domain.variables, row)}
        assert all(g.xreplace(decimals) >= 0 for g in domain.pieces[0].inequalities)
        assert all(abs(h.xreplace(decimals)) < 1e-15 for h in domain.pieces[0].equalities)


def test_repeats_and_corners_are_found_and_explained():
    line = designs.exact([1, x, x**2], cube(x), 9)
    assert line.points.ravel().tolist() == [-1] * 3 + [0] * 3 + [1] * 3
    assert "repeat" in line.message
    square = designs.exact([1, x, y], ls.box({x: (0, 1), y: (0, 1)}), 4)
    assert square.points.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert "ends of the ranges" in square.message
    assert square.status == "optimal"


def test_i_optimal_with_eight_runs():
    design = designs.exact([1, x, y, x**2, y**2], cube(x, y), 8, "I")
    assert design.audit().mean_variance / 8 <= 0.4638889
    assert design.value == pytest.approx(1 / design.audit().mean_variance)


@pytest.mark.parametrize("q", [0, -1, -4, -0.2, 0.5, 1, -np.inf])
def test_on_a_grid_the_search_finds_what_enumeration_does(q):
    settings = [(a, b) for a, b in product([-1, 0, 2], [0, 1, 3]) if a + b < 5]
    space = designs.Factors(
        {x: designs.levels([-1, 0, 2]), y: designs.levels([0, 1, 3])}, [x + y <= 4]
    )
    table = np.array([[1, a, b, a * b] for a, b in settings])
    subsets = table[np.array(list(combinations_with_replacement(range(len(table)), 5)))]
    matrices = subsets.mT @ subsets / 5
    best = max(phi(m, q) for m in matrices if q > 0 or np.linalg.det(m) > 1e-6)
    assert designs.exact([1, x, y, x * y], space, 5, q).value == pytest.approx(best, rel=1e-7)


def test_c_optimal_with_fewer_runs_than_terms():
    design = designs.exact([1, x, x**2], cube(x), 2, designs.c([0, 1, 0]))
    assert design.points.ravel().tolist() == [-1, 1]


def test_augmenting_keeps_the_runs_and_fills_the_gap():
    made = pd.DataFrame({"response": [3.0, 4, 5, 6], "x": [1, -1, 1, -1]})
    design = designs.exact([1, x, x**2], cube(x), 6, augment=made)
    assert design.points.ravel().tolist() == [1, -1, 1, -1, 0, 0]
    assert design.to_frame(seed=5)["x"].tolist() == [1, -1, 1, -1, 0, 0]
    assert design.efficiency == pytest.approx(1)
    with pytest.raises(ValueError, match="at least 5 runs"):
        designs.exact([1, x, x**2], cube(x), 4, augment=[1, 1, 1])


def test_the_answer_does_not_depend_on_the_workers():
    from joblib import parallel_config

    alone = designs.exact(polynomial([x, y]), ls.ball([x, y]), 8, "A", starts=3, seed=2)
    with parallel_config("threading"):
        shared = designs.exact(
            polynomial([x, y]), ls.ball([x, y]), 8, "A", starts=3, seed=2, n_jobs=2
        )
    np.testing.assert_array_equal(alone.points, shared.points)


def test_many_runs_come_close_to_the_approximate_optimum():
    design = designs.exact(polynomial([x, y]), cube(x, y), 5000, starts=2)
    assert len(design.points) == 5000
    assert design.efficiency > 1 - 1e-6


@given(st.lists(st.integers(1, 50), min_size=1, max_size=4), st.integers(0, 5))
def test_efficient_rounding_has_the_largest_least_ratio(weights, extra):
    runs, shares = len(weights) + extra, np.array(weights) / sum(weights)
    counts = designs.efficient_rounding(weights, runs)
    options = [c for c in product(range(1, extra + 2), repeat=len(weights)) if sum(c) == runs]
    assert counts.sum() == runs
    assert (counts / shares).min() == pytest.approx((np.array(options) / shares).min(axis=1).max())


def test_a_time_limit_ends_the_search_with_an_honest_design():
    variables = sp.symbols("x1:8")
    model, domain = polynomial(variables), cube(*variables) & ls.Domain([sum(variables) <= 2])
    design = designs.exact(model, domain, 50, starts=10_000, time_limit=0.3)
    assert design.value == pytest.approx(phi(information(model, variables, design.points), 0))
    assert 0 < design.efficiency < 1
    assert domain.contains(design.points).all()


def test_an_e_optimal_design_moves_its_runs_off_the_lattice_where_that_pays():
    # Seven runs at the ends of four ranges have the least eigenvalue 4 / 7 at best, by
    # enumeration. Newton's method from the best exchange stops at 5 / 7.
    factors = sp.symbols("v:4")
    design = designs.exact([1, *factors], cube(*factors), 7, "E", starts=2)
    table = np.column_stack([np.ones(7), design.points])
    assert np.linalg.eigvalsh(table.T @ table / 7)[0] > 5 / 7 + 2e-3
