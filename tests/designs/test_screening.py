"""Classical screening designs."""

from itertools import combinations

import numpy as np
import pytest
import sympy as sp

import designs
from designs import Factors, categories, polynomial
from designs.runs.hadamard import conference, hadamard
from tests.designs.oracles import cube


def test_the_matrices_are_orthogonal_and_cover_the_small_orders():
    for order in range(4, 92, 4):
        matrix = hadamard(order)
        assert set(matrix.ravel()) == {-1, 1}
        np.testing.assert_array_equal(matrix.T @ matrix, order * np.eye(order))
    for order in sorted(set(range(2, 52, 2)) - {22, 34, 36, 46}):
        matrix = conference(order)
        np.testing.assert_array_equal(abs(matrix), 1 - np.eye(order))
        np.testing.assert_array_equal(matrix.T @ matrix, (order - 1) * np.eye(order))


@pytest.mark.parametrize(("factors", "degree", "runs"), [(23, 1, 24), (25, 1, 28), (8, 2, 64)])
def test_orthogonal_designs_are_reached(factors, degree, runs):
    variables = sp.symbols(f"x:{factors}")
    model = polynomial(variables, degree, interaction_only=True)
    design = designs.exact(model, cube(*variables), runs)
    np.testing.assert_allclose(design.information, np.eye(len(model)), atol=1e-12)
    assert design.status == "optimal"


def test_one_run_more_than_a_hadamard_order_reaches_its_known_determinant():
    variables = sp.symbols("x:19")
    design = designs.exact(polynomial(variables, 1), cube(*variables), 21, starts=1)
    assert design.value >= (20**19 * 40) ** (1 / 20) / 21 * (1 - 1e-12)


@pytest.mark.parametrize(("factors", "runs"), [(4, 9), (5, 13), (10, 21), (16, 33)])
def test_definitive_screening_keeps_main_effects_clear(factors, runs):
    design = designs.definitive_screening(
        Factors(dict.fromkeys(sp.symbols(f"x:{factors}"), (2, 8)))
    )
    coded = (design.points - 5) / 3
    assert coded.shape == (runs, factors)
    np.testing.assert_array_equal(coded.T @ coded, (runs - 3) * np.eye(factors))
    assert not np.einsum("ni,nj,nk->ijk", coded, coded, coded).any()
    assert np.linalg.matrix_rank(np.c_[np.ones(runs), coded, coded**2]) == 2 * factors + 1


def test_definitive_screening_with_a_two_level_factor():
    *ranges, metal = sp.symbols("x:6")
    space = Factors(dict.fromkeys(ranges, (-1, 1)) | {metal: categories(["Pd", "Pt"])})
    design = designs.definitive_screening(space)
    assert design.to_frame()["x5"].value_counts().tolist() == [7, 7]
    assert not design.aliases().iloc[1:].to_numpy().any()


@pytest.mark.parametrize(
    ("count", "blocks", "hard"), [(20, [12] * 2, 0), (16, [10] * 2, 1), (30, [12] * 4, 3)]
)
def test_screening_in_blocks_is_orthogonal(count, blocks, hard):
    factors = sp.symbols(f"v:{count}")
    model = [1, *factors]
    design = designs.exact(
        model, cube(*factors), sum(blocks), blocks=blocks, hard_to_change=factors[:hard], starts=1
    )
    assert np.array_equal(design.points.T @ design.points, sum(blocks) * np.eye(count))
    assert not (np.eye(len(blocks))[design.blocks].T @ design.points[:, hard:]).any()


@pytest.mark.parametrize("counts", [[3, 2, *[3] * 6], [6, *[3] * 6]])
def test_eighteen_runs_hold_every_pair_of_labels_equally_often(counts):
    symbols = sp.symbols(f"v:{len(counts)}")
    factors = designs.Factors({v: designs.categories(range(n)) for v, n in zip(symbols, counts)})
    points = designs.exact(designs.polynomial(factors, 1), factors, 18).points
    for i, j in combinations(range(len(counts)), 2):
        repeats = np.unique(points[:, [i, j]], axis=0, return_counts=True)[1]
        assert (repeats == 18 / counts[i] / counts[j]).all()
