"""Levels, categories, and the models that are built on them."""

import numpy as np
import pytest
import sympy as sp

import designs
import lasserre as ls
from designs import Factors, categories, levels, polynomial
from tests.designs.oracles import cube, regressors, x, y, z


def test_polynomial_keeps_to_what_the_levels_can_estimate():
    space = Factors({x: (0, 1), y: levels([1, 2]), z: categories(["a", "b", "c"])})
    b, c = space.indicator(z, "b"), space.indicator(z, "c")
    assert polynomial(space) == [1, x, y, b, c, x**2, x * y, x * b, x * c, y * b, y * c]
    assert polynomial([x, y], 3, intercept=False)[5:] == [x**3, x**2 * y, x * y**2, y**3]


def test_trigonometric_terms_are_the_harmonics():
    angles = np.linspace(0, 6, 7)
    table = regressors(
        designs.trigonometric([x, y], 5), [x, y], np.c_[np.cos(angles), np.sin(angles)]
    )
    np.testing.assert_allclose(
        table[:, 1::2] + 1j * table[:, 2::2], np.exp(1j * np.outer(angles, range(1, 6))), atol=1e-13
    )


@pytest.mark.parametrize("method", ["sliding", "hierarchy"])
def test_a_category_is_the_same_as_its_dummy_variables(method):
    space = Factors({x: (0, 2), z: categories(["a", "b", "c"])})
    design = designs.optimal(polynomial(space), space, "A", method=method)
    b, c = sp.symbols("b c")
    pieces = [ls.box({x: (0, 2), b: (i, i), c: (j, j)}) for i, j in [(0, 0), (1, 0), (0, 1)]]
    dummies = designs.optimal(
        [1, x, b, c, x**2, x * b, x * c], pieces[0] | pieces[1] | pieces[2], "A"
    )
    assert design.value == pytest.approx(dummies.value, rel=1e-8)
    assert min(design.efficiency, dummies.efficiency) >= 1 - 1e-6
    assert set(design.to_frame()["z"]) == {"a", "b", "c"}


def test_a_constraint_may_depend_on_a_category():
    space = Factors({x: (0, 10), z: categories(["glass", "steel", "paper"])})
    glass, steel, paper = (space.indicator(z, label) for label in ["glass", "steel", "paper"])
    space = space.where(x <= 10 - 4 * glass - 11 * paper)
    design = designs.exact([glass, steel, x * glass, x * steel, paper], space, 4)
    assert design.points.tolist() == [[0, 0], [0, 1], [6, 0], [10, 1]]
    assert design.dropped == [paper]
    assert design.efficiency == pytest.approx(1)


@pytest.mark.parametrize("method", ["sliding", "hierarchy"])
def test_three_levels_hold_the_optimum_of_the_square(method):
    space = Factors({x: levels([-1, 0, 1]), y: levels([-1, -0.5, 0, 1])})
    design = designs.optimal(polynomial([x, y]), space, method=method)
    assert design.value == pytest.approx(0.4745937662126196, rel=1e-9)
    assert len(design.points) == 9


def test_a_level_that_misses_the_optimum_is_not_held_against_the_design():
    design = designs.optimal([1, x, x**2], Factors({x: levels([-1, 0.5, 1])}))
    assert design.efficiency == pytest.approx(1)
    assert designs.audit(design, [1, x, x**2], cube(x)).efficiency == pytest.approx(0.75 ** (2 / 3))


def test_screening_finds_a_plackett_burman_design():
    variables = sp.symbols("x1:12")
    design = designs.exact(
        polynomial(variables, 1), Factors(dict.fromkeys(variables, levels([-1, 1]))), 12, starts=4
    )
    np.testing.assert_allclose(design.information, np.eye(12), atol=1e-12)
    assert design.status == "optimal"
