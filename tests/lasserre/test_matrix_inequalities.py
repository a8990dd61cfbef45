"""Localising matrices, against published optima and grids of eigenvalues."""

import numpy as np
import pytest
import sympy as sp

import lasserre as ls
from lasserre.hierarchy import matrix_inequalities

x, y, z = sp.symbols("x y z")
SQUARE = ls.box({x: (-2, 2), y: (-2, 2)})


def bilinear(size, seed):
    parts = np.random.default_rng(seed).integers(-5, 6, (3, size, size))
    a, b, c = (sp.Matrix(part + part.T) / 10 for part in parts)
    return sp.eye(size) + x * a + y * b + x * y * c, (parts + parts.mT) / 10


@pytest.mark.parametrize(("size", "seed"), [(3, 0), (5, 1), (6, 2)])
def test_a_concave_objective_agrees_with_a_grid(size, seed):
    matrix, parts = bilinear(size, seed)
    r = ls.minimize(x / 5 - x**2 - y**2, ls.Domain([ls.psd(matrix)]) & SQUARE, max_order=5)
    u, v = (one.ravel() for one in np.meshgrid(*[np.linspace(-2, 2, 161)] * 2))
    least = np.linalg.eigvalsh(np.eye(size) + np.tensordot(np.c_[u, v, u * v], parts, 1))[:, 0]
    on_grid = (u / 5 - u**2 - v**2)[least >= 0].min()
    assert r.status == "optimal" and on_grid - 0.2 < r.value <= on_grid + 1e-9
    assert r.certificate.verify()


def test_the_bilinear_problem_of_goh_safonov_and_papavassilopoulos():
    matrix = (
        sp.Matrix([[-10, -0.5, -2], [-0.5, 4.5, 0], [-2, 0, 0]])
        + x * sp.Matrix([[9, 0.5, 0], [0.5, 0, -3], [0, -3, -1]])
        + y * sp.Matrix([[-1.8, -0.1, -0.4], [-0.1, 1.2, -1], [-0.4, -1, 0]])
        + x * y * sp.Matrix([[0, 0, 2], [0, -5.5, 3], [2, 3, 0]])
    )
    domain = ls.Domain([ls.psd(z * sp.eye(3) - matrix)]) & ls.box({x: (-0.5, 2), y: (-3, 7)})
    r = ls.minimize(z, domain)
    assert r.status == "optimal" and r.certificate.verify()
    assert r.points == pytest.approx(np.array([[1.0488, 1.4178, -0.9565]]), abs=1e-4)


def test_all_four_vertices_of_the_elliptope():
    domain = ls.Domain([ls.psd([[1, x, y], [x, 1, z], [y, z, 1]])])
    r = ls.maximize(x**2 + y**2 + z**2, domain)
    assert r.status == "optimal" and len(r.points) == 4
    assert r.points.prod(axis=1) == pytest.approx(np.ones(4))


def test_an_empty_set_that_the_first_order_does_not_see():
    matrix, _ = bilinear(4, 1)
    largest = ls.maximize(x**2 + y**2, ls.Domain([ls.psd(matrix)]) & SQUARE).value
    beyond = ls.Domain([ls.psd(matrix), x**2 + y**2 >= 1.01 * largest]) & SQUARE
    r = ls.minimize(x, beyond)
    assert r.status == "infeasible" and r.certificate.verify()


def test_splitting_closes_what_the_first_order_leaves(monkeypatch):
    matrix, _ = bilinear(4, 1)
    domain = ls.Domain([ls.psd(matrix)]) & SQUARE
    climbed = ls.minimize(x / 5 - x**2 - y**2, domain)
    monkeypatch.setattr(matrix_inequalities, "EXTRA_ORDERS", 0)
    r = ls.minimize(x / 5 - x**2 - y**2, domain, tol=1e-4)
    assert r.status == "optimal" and len(r.certificate.pieces) > 1
    assert r.value == pytest.approx(climbed.value) and r.certificate.verify()


def test_a_proof_on_a_spectrahedron_uses_them_too():
    domain = ls.Domain([ls.psd(bilinear(6, 2)[0])]) & SQUARE
    largest = ls.maximize(x**2 + y**2, domain).value
    assert ls.prove_nonnegative(1.01 * largest - x**2 - y**2, domain).certificate.verify()
    assert ls.prove_nonnegative(0.99 * largest - x**2 - y**2, domain).status == "disproved"
