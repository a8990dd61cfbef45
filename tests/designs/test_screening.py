"""Classical screening designs."""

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
