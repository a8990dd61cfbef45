"""Closed forms, and values computed apart from this project by two numerical methods.

The curved domains are those of De Castro, Gamboa, Henrion, Hess and Lasserre, "Approximate optimal
designs for multivariate polynomial regression".
"""

from itertools import combinations, product

import numpy as np
import pytest
import sympy as sp

import designs
import lasserre as ls
from designs import polynomial, scheffe
from tests.designs.oracles import (
    assert_same_design,
    bounded_mixture,
    cube,
    cut_cube,
    information,
    phi,
    regressors,
    wynn_polygon,
    x,
    y,
    z,
)

METHODS = ["sliding", "hierarchy"]
FOUR = sp.symbols("x1:5")
RING = ls.Domain([9 * x**2 + 13 * y**2 <= 7.3, 5 * x**2 + 13 * y**2 >= 2])
MOON = ls.Domain([(x + 0.2) ** 2 + y**2 <= 0.36, (x - 0.6) ** 2 + y**2 >= 0.16])
FOLIUM = ls.Domain([-x * (x**2 - 2 * y**2) >= (x**2 + y**2) ** 2, x**2 + y**2 <= 1])
VALUES = {
    "square, D": (polynomial([x, y]), cube(x, y), 0, 0.4745937662126196),
    "square, A": (polynomial([x, y]), cube(x, y), -1, 0.3353421850602304),
    "square, E": (polynomial([x, y]), cube(x, y), -np.inf, 0.2),
    "cube": (polynomial([x, y, z]), cube(x, y, z), 0, 0.4744782067383194),
    "four factors, A": (polynomial(FOUR), cube(*FOUR), -1, 0.34213810923404175),
    "disc": (polynomial([x, y], 3), ls.ball([x, y]), 0, 0.08717488339608198),
    "sphere": (polynomial([x, y, z])[:-1], ls.sphere([x, y, z]), 0, 0.1590221536315534),
    "simplex, A": (scheffe([x, y, z]), ls.simplex([x, y, z]), -1, 0.013610396087560773),
    "full cubic": (scheffe([x, y, z], 3), ls.simplex([x, y, z]), 0, 0.007012780376737804),
    "Wynn": (polynomial([x, y], 3), wynn_polygon(), 0, 0.007807262010537266),
    "ring": (polynomial([x, y], 3), RING, 0, 0.03913792580338207),
    "moon": (polynomial([x, y]), MOON, 0, 0.06476699686597882),
    "folium": (polynomial([x, y], 1), FOLIUM, 0, 0.42460853126888276),
    "cut cube": (polynomial([x, y, z]), cut_cube(), 0, 0.4312287207068097),
    "bounded mixture": (scheffe([x, y, z]), bounded_mixture(), 0, 0.007887889255122457),
    "line, q = 1": (polynomial([x]), cube(x), 1, 1.0),
}
BY_BOTH = ["square, E", "sphere", "simplex, A", "Wynn", "moon", "bounded mixture", "line, q = 1"]


@pytest.mark.parametrize(
    ("name", "method"), [(n, "sliding") for n in VALUES] + [(n, "hierarchy") for n in BY_BOTH]
)
def test_value_and_proof(name, method):
    model, domain, q, expected = VALUES[name]
    design = designs.optimal(model, domain, q, method=method)
    matrix = information(model, domain.variables, design.points, design.weights)
    assert design.value == pytest.approx(expected, rel=1e-8)
    assert phi(matrix, q) == pytest.approx(expected, rel=1e-8)
    np.testing.assert_allclose(design.information, matrix, atol=1e-12)
    assert design.status == "optimal"
    assert "sliding engine" not in design.message
    assert 1 - 1e-6 <= design.efficiency <= 1
    assert design.upper_bound >= expected * (1 - 1e-13)
    assert domain.contains(design.points, tol=1e-14).all()
    assert len(design.points) <= len(model) * (len(model) + 1) // 2
    apart = np.abs(design.points[:, None] - design.points).max(axis=2) + np.eye(len(design.points))
    assert apart.min() > 1e-3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("degree", "low", "high"), [(3, 1000, 2000), (5, -1, 1), (20, -1, 1)])
def test_d_optimal_on_an_interval_is_at_the_lobatto_points(degree, low, high, method):
    design = designs.optimal(polynomial([x], degree), ls.box({x: (low, high)}), method=method)
    nodes = np.r_[-1, np.polynomial.Legendre.basis(degree).deriv().roots().real, 1]
    nodes = low + (high - low) * (nodes + 1) / 2
    assert "sliding engine" not in design.message
    assert_same_design(design, nodes, np.full(degree + 1, 1 / (degree + 1)))
    vandermonde = np.log(np.abs(nodes[:, None] - nodes)[np.triu_indices(degree + 1, 1)]).sum()
    assert design.value == pytest.approx(np.exp(2 * vandermonde / (degree + 1)) / (degree + 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("degree", "criterion", "value", "points", "weights"),
    [
        (2, "E", 1 / 5, [-1, 0, 1], [1, 3, 1]),
        (3, "E", 1 / 25, [-1, -0.5, 0.5, 1], [19, 56, 56, 19]),
        (2, 0.5, 32 / 45, [-1, 0, 1], [9, 2, 9]),
        (2, "I", 15 / 32, [-1, 0, 1], [1, 2, 1]),
        (2, "G", (4 / 27) ** (1 / 3), [-1, 0, 1], [1, 1, 1]),
        (3, designs.c([1, 2, 4, 8]), 1 / 26**2, [-1, -0.5, 0.5, 1], [5, 12, 20, 15]),
        (2, designs.c([0, 1, 0]), 1, [-1, 1], [1, 1]),
        (2, designs.c([1, 0.3, 0.09]), 1, [0.3], [1]),
    ],
)
def test_other_criteria_on_an_interval(degree, criterion, value, points, weights, method):
    design = designs.optimal(polynomial([x], degree), cube(x), criterion, method=method)
    assert design.value == pytest.approx(value, rel=1e-8)
    assert design.efficiency >= 1 - 1e-6
    assert "sliding engine" not in design.message
    assert_same_design(design, points, np.array(weights) / sum(weights))


def test_q_minus_two_on_wynns_polygon_meets_the_equivalence_theorem():
    model, domain = polynomial([x, y], 3), wynn_polygon()
    design = designs.optimal(model, domain, -2)
    assert design.efficiency >= 1 - 1e-6
    assert designs.optimal(model, domain, -2, method="hierarchy").value == pytest.approx(
        design.value
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.75, 60)] * 2), axis=-1).reshape(-1, 2)
    grid = np.vstack([grid[domain.contains(grid)], design.points])
    inverse = np.linalg.inv(information(model, (x, y), design.points, design.weights))
    table = regressors(model, (x, y), grid)
    expected = (table @ np.linalg.matrix_power(inverse, 3) * table).sum(1) / np.trace(
        inverse @ inverse
    )
    assert expected.max() == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(design.sensitivity(grid), expected, atol=1e-6)


def test_trigonometric_regression_on_the_circle_is_orthogonal():
    design = designs.optimal(designs.trigonometric([x, y], 4), ls.sphere([x, y]))
    np.testing.assert_allclose(design.information, np.diag([1] + [0.5] * 8), atol=1e-8)
    assert design.efficiency >= 1 - 1e-6


def test_first_harmonic_on_a_short_arc_takes_its_ends_and_middle():
    design = designs.optimal(designs.trigonometric([x, y]), designs.arc([x, y], 0.5, 2.5))
    angles = np.array([0.5, 1.5, 2.5])
    assert_same_design(design, np.c_[np.cos(angles), np.sin(angles)], np.full(3, 1 / 3))


@pytest.mark.parametrize("method", METHODS)
def test_a_union_of_intervals(method):
    domain = ls.box({x: (-1, -0.5)}) | ls.box({x: (0.2, 1)})
    design = designs.optimal([1, x, x**2], domain, method=method)
    grid = np.r_[np.linspace(-1, -0.5, 200), np.linspace(0.2, 1, 200)]
    table = regressors([1, x, x**2], [x], grid)
    inverse = np.linalg.inv(information([1, x, x**2], [x], design.points, design.weights))
    assert (table @ inverse * table).sum(axis=1).max() == pytest.approx(3, abs=1e-7)
    assert design.efficiency >= 1 - 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_a_mixture_with_a_two_level_process_variable(method):
    a, b, c = sp.symbols("a b c")
    domain = ls.simplex([a, b, c]) & ls.Domain([sp.Eq(z**2, 1)])
    model = [*scheffe([a, b, c], 3, special=True), a * z, b * z]
    design = designs.optimal(model, domain, method=method)
    assert design.value == pytest.approx(0.0308050121, rel=1e-8)
    assert design.efficiency >= 1 - 1e-6
    assert set(design.points[:, 3]) == {-1, 1}


@pytest.mark.parametrize("name", BY_BOTH)
def test_the_relaxations_own_atoms_are_optimal(name):
    model, domain, q, expected = VALUES[name]
    program = designs.moment_problem(model, domain, q)
    atoms = program.problem.solve(tol=1e-6)[program.measures[0]]
    matrix = information(model, domain.variables, atoms.points, atoms.weights)
    assert phi(matrix, q) == pytest.approx(expected, rel=1e-5)
    assert domain.contains(atoms.points).all()


def test_wrong_atoms_from_the_relaxation_are_not_hidden(monkeypatch):
    extract = designs.DesignProgram._atoms

    def shrunk(program, solution):
        atoms = extract(program, solution)
        return ls.sliding.Atoms.of(0.99 * atoms.points, atoms.masses)

    monkeypatch.setattr(designs.DesignProgram, "_atoms", shrunk)
    design = designs.optimal([1, x, x**2], cube(x), method="hierarchy")
    assert f"reach only {0.99**2:.6f}" in design.message


def test_the_moment_problem_compiles_to_picos():
    program = designs.moment_problem([1, x, x**2], cube(x), "A")
    relaxation = program.problem.relax(order=3)
    problem = relaxation.to_picos()
    problem.solve(solver="qics")
    assert problem.value == pytest.approx(0.375, rel=1e-5)
    assert_same_design(program.design(relaxation.decode(problem)), [-1, 0, 1], [0.25, 0.5, 0.25])


def test_a_quadratic_in_six_factors_meets_the_equivalence_theorem():
    variables = sp.symbols("x1:7")
    model = polynomial(variables)
    design = designs.optimal(model, cube(*variables))
    table = regressors(
        model, variables, np.random.default_rng(0).choice([-1, 0, 0.4, 1], (5000, 6))
    )
    inverse = np.linalg.inv(information(model, variables, design.points, design.weights))
    assert (table @ inverse * table).sum(axis=1).max() == pytest.approx(len(model), rel=1e-7)
    assert design.efficiency >= 1 - 1e-6
    assert len(design.points) <= 210  # Caratheodory: the number of moments.


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cut_cube_in_six_factors_is_proved_through_its_symmetry(sign):
    variables = sp.symbols("x1:7")
    model = polynomial(variables)
    domain = cube(*variables) & ls.Domain([sign * variables[0] + sum(variables[1:]) <= 1])
    report = designs.audit(np.zeros((1, 6)), model, domain)
    # By weights on the 3^6 lattice, which holds the optimum here.
    points = np.array(list(product([-1, 0, 1], repeat=6)))
    table = regressors(model, variables, points[domain.contains(points)])
    weights = np.full(len(table), 1 / len(table))
    for _ in range(1500):
        weights *= (table @ np.linalg.inv(table.T * weights @ table) * table).sum(axis=1) / 28
    best = phi(table.T * weights @ table, 0)
    assert best <= report.upper_bound <= best * 1.001


def test_a_design_that_breaks_the_symmetry_gets_a_valid_variance_bound():
    domain = cut_cube()
    design = designs.optimal(polynomial([x, y, z]), domain)
    for j, size in enumerate((1e-7, 1e-5, 1e-1)):
        weights = design.weights * (1 + size * design.points[:, j])
        report = designs.audit(design.points, polynomial([x, y, z]), domain, weights=weights)
        highest = report.variance(design.points).max()
        assert highest <= report.max_variance_bound <= highest * 1.01


def test_at_most_two_of_four_ingredients_as_products_is_the_union_of_the_edges():
    products = [sp.Eq(a * b * c, 0) for a, b, c in combinations(FOUR, 3)]
    design = designs.optimal(scheffe(FOUR), ls.simplex(FOUR) & ls.Domain(products))
    middles = [(a + b) / 2 for a, b in combinations(np.eye(4), 2)]
    assert_same_design(design, [*np.eye(4), *middles], np.full(10, 0.1))
    assert design.status == "optimal"
