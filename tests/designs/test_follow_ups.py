"""Designs that keep runs: those made already, centre points and replicates."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import designs
import lasserre as ls
from designs import Factors, categories, polynomial
from tests.designs.oracles import bounded_mixture, cube, information, phi, regressors, x, y, z


def test_a_follow_up_on_a_shifted_cube_is_searched_and_bounded_as_such():
    made = [*product([-1, 1], repeat=3), (0, 0, 0), (0, 0, 0)]
    model = polynomial([x, y, z])
    design = designs.exact(model, ls.box(dict.fromkeys([x, y, z], (0, 2))), 16, augment=made)
    assert phi(information(model, (x, y, z), design.points), 0) == pytest.approx(design.value)
    assert 1.0012 <= round(design.value, 4) <= design.upper_bound
    assert 0.95 < design.efficiency < 1
    assert design.status == "bound"


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0, -1, -3]))
def test_the_bound_of_a_follow_up_is_the_best_that_any_weights_reach(seed, q):
    from scipy.optimize import minimize

    made = np.random.default_rng(seed).uniform(-2, 2, 3)
    design = designs.exact([1, x, x**2], cube(x), 7, q, augment=made, starts=2)
    table = regressors([1, x, x**2], [x], np.linspace(-1, 1, 41))
    given_part = 3 / 7 * information([1, x, x**2], [x], made)
    best = -minimize(
        lambda w: -phi(given_part + 4 / 7 * table.T * w @ table, q),
        np.full(41, 1 / 41),
        method="SLSQP",
        bounds=[(0, 1)] * 41,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        options={"ftol": 1e-12, "maxiter": 300},
    ).fun
    assert best * (1 - 1e-7) <= design.upper_bound <= best * 1.001
    assert design.efficiency <= 1


@pytest.mark.parametrize("criterion", ["D", "A", "I"])
def test_runs_made_count_towards_what_is_estimable(criterion):
    b = sp.Symbol("b")
    made = pd.DataFrame({"x": [-1, 1, -1, 1], "b": 0})
    held = ls.box({x: (-1, 1), b: (1, 1)}) & ls.Domain([], [x, b])
    design = designs.exact([1, x, x**2, b], held, 6, criterion, augment=made)
    assert design.dropped == []
    assert np.linalg.matrix_rank(regressors([1, x, x**2, b], design.variables, design.points)) == 4
    assert design.to_frame()["b"].tolist() == [0, 0, 0, 0, 1, 1]
    assert 0.8 < design.efficiency <= 1


def test_other_columns_survive_augment():
    made = pd.DataFrame({"yield": [3.5, 4.5], "x": [1, -1], "who": ["Ann", "Bo"]})
    sheet = designs.exact([1, x, x**2], cube(x), 3, augment=made).to_frame()
    assert sheet["x"].tolist() == [1, -1, 0]
    assert sheet["yield"].tolist()[:2] == [3.5, 4.5]
    assert sheet["who"].tolist()[:2] == ["Ann", "Bo"]
    assert sheet.loc[3, ["yield", "who"]].isna().all()


def test_centre_points_take_the_labels_in_turn():
    space = Factors({x: (10, 20), y: (0, 1), z: categories(["a", "b"])})
    sheet = designs.exact(polynomial(space, 1), space, 12, center_points=4).to_frame()
    centres = sheet[sheet["x"] == 15]
    assert (centres["y"] == 0.5).all()
    assert sorted(centres["z"]) == ["a", "a", "b", "b"]
    assert set(sheet["x"]) == {10, 15, 20}


def test_the_centre_of_a_mixture_is_its_centroid():
    design = designs.exact([x, y, z], ls.simplex([x, y, z]), 5, center_points=2)
    assert (np.abs(design.points - 1 / 3).max(axis=1) < 1e-12).sum() == 2


@pytest.mark.parametrize("criterion", ["D", "E"])
def test_replicates_leave_degrees_of_freedom_for_pure_error(criterion):
    design = designs.exact(polynomial([x, y]), cube(x, y), 9, criterion, replicates=3, starts=3)
    assert len(np.unique(design.points, axis=0)) == 6
    assert design.efficiency > 0.5


def test_replicates_lie_within_blocks():
    model = designs.scheffe([x, y, z])
    design = designs.exact(model, bounded_mixture(), 12, blocks=[6, 6], replicates=3, starts=3)
    assert len(np.unique(np.column_stack([design.blocks, design.points]), axis=0)) <= 9
    assert bounded_mixture().contains(design.points).all()
