"""The sliding engine on problems with known optima."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

import lasserre as ls
from lasserre.sliding import (
    Atoms,
    Clustered,
    DualityGap,
    MomentFit,
    RegionSpace,
    Sphere,
    Torus,
    refine,
    slide,
)
from lasserre.sliding.linear import NewtonSystem

x, y = sp.symbols("x y")


class UnitMass:
    """Minimise a loss of some moments over probability measures on a domain."""

    def __init__(self, domain, polynomials, loss):
        self.region = ls.CompactDomain(domain)
        self.space, self.loss = RegionSpace(self.region, samples=300), loss
        self.series = self.region.series(polynomials)

    def evaluate(self, atoms):
        return MomentFit(atoms, self.series.jet, self.loss)

    def refine(self, fit, tol):
        return refine(self.evaluate, self.space, fit, tol=tol, fixed_mass=True)

    def peaks(self, fit, tol):
        return self.prove(fit, tol).peaks

    def prove(self, fit, tol):
        eta = self.series @ fit.gradient
        points, values = self.space.minima(eta(self.space.sample), eta.jet)
        gaps = fit.moments @ fit.gradient - values
        return DualityGap(gaps.max(), Atoms.of(points, np.zeros(len(points)))[gaps > tol])

    def solve(self, count, **options):
        start = Atoms.of(self.space.sample[:count], np.full(count, 1 / count))
        return slide(self, start, **options)


def distance_to(target):
    return lambda m: ((m - target) @ (m - target) / 2, m - target, np.eye(len(m)))


def test_the_d_optimal_cubic_design_sits_at_the_lobatto_points():
    hankel = np.array([np.add.outer(range(4), range(4)) == k for k in range(7)], dtype=float)

    def loss(moments):
        matrix = np.tensordot(moments, hankel, 1)
        if np.linalg.eigvalsh(matrix)[0] < 1e-13:
            return np.inf, moments, hankel
        scaled = np.linalg.solve(matrix, hankel)
        hessian = np.einsum("aij,bji->ab", scaled, scaled)
        return -np.linalg.slogdet(matrix)[1], -np.einsum("aii->a", scaled), hessian

    outcome = UnitMass(ls.box({x: (-1, 1)}), [x**k for k in range(7)], loss).solve(12)
    atoms = outcome.fit.atoms
    assert np.sort(atoms.points[:, 0]) == pytest.approx([-1, -(0.2**0.5), 0.2**0.5, 1], abs=1e-8)
    assert atoms.masses == pytest.approx([0.25] * 4) and not outcome.message


@pytest.mark.parametrize(
    ("domain", "target", "nearest"),
    [
        (ls.ball([x, y]), [3, 4], [0.6, 0.8]),
        (ls.sphere([x, y]), [0.3, -0.1], [0.3, -0.1]),
        (ls.Domain([x >= 0, y >= 0, x + y <= 1]), [3, -1], [1, 0]),
        (ls.box({x: (0, 1), y: (0, 1)}) | ls.box({x: (2, 3), y: (2, 3)}), [0, 3], [1, 2]),
    ],
)
def test_means_fill_the_convex_hull(domain, target, nearest):
    problem = UnitMass(domain, [x, y], distance_to(target))
    fit = problem.solve(1).fit
    assert fit.moments == pytest.approx(nearest, abs=1e-8)
    assert fit.atoms.masses.sum() == pytest.approx(1, abs=1e-12)
    assert domain.contains(problem.region.from_unit(fit.atoms.points)).all()


def test_an_atom_slides_along_a_concave_boundary():
    ring = ls.Domain([x**2 + y**2 >= 1, x**2 + y**2 <= 4])
    problem = UnitMass(ring, [x**2 + y**2 - x / 2], lambda m: (m[0], np.ones(1), np.zeros((1, 1))))
    start = Atoms.of(problem.region.to_unit(np.array([[0.0, 1.5]])), np.ones(1))
    fit = problem.refine(problem.evaluate(start), 1e-11)
    assert problem.region.from_unit(fit.atoms.points)[0] == pytest.approx([1, 0], abs=1e-9)


def test_a_run_that_is_cut_short_says_so():
    problem = UnitMass(ls.box({x: (-1, 1)}), [x, x**2], distance_to([0, 2]))
    outcome = problem.solve(1, max_iter=0)
    assert outcome.proof.gap > 0.1 and "max_iter" in outcome.message


@given(st.integers(0, 10**6))
def test_clustered_systems_give_the_dense_solution(seed):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(12, 40))
    matrix, right, own = rows @ rows.T, generator.normal(size=(6, 2)), np.tile(np.eye(2), (6, 1, 1))
    projectors = own.copy()
    projectors[1] = np.outer([0.6, 0.8], [0.6, 0.8])
    groups, blocks = [np.arange(3), np.arange(3, 6)], [matrix[:6, :6], matrix[6:, 6:]]
    clustered = Clustered(groups, blocks, lambda v: (matrix @ v.ravel()).reshape(v.shape))
    dense = NewtonSystem(matrix, own, projectors).solve(right)
    misfit = (matrix @ dense.ravel()).reshape(6, 2) + dense - right
    assert np.einsum("kij,kj->ki", projectors, misfit) == pytest.approx(0, abs=1e-12)
    assert NewtonSystem(clustered, own, projectors).solve(right) == pytest.approx(
        dense, abs=1e-2 * abs(dense).max()
    )


def test_neighbours_across_the_seam_and_tangents_at_the_poles():
    torus, points = Torus(0.1), np.array([[0.99], [0.5], [0.03]])
    assert torus.thin(points, 0.05).tolist() == [True, True, False]
    assert torus.between(points[:1], points[2:], np.array([0.5])).item() == pytest.approx(0.01)
    for point in np.array([[0, 0, 1.0], [0, 0, -1], [0.6, 0.8, 0]]):
        frame = np.vstack([Sphere(1).tangents(point[None])[0], point])
        assert frame @ frame.T == pytest.approx(np.eye(3))
