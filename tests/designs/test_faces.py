"""The search through the faces of a polytope never discards the maximum."""

import time
from itertools import count

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import minimize

import designs
import lasserre as ls
from designs.problem.limits import DesignLimits
from designs.problem.problem import DesignProblem
from designs.problem.sensitivity import Sensitivity
from designs.proofs.faces import FaceSearch
from designs.proofs.maximum import _termwise_bound, maximum
from designs.spaces.space import DesignSpace
from tests.designs.oracles import cube

V = sp.symbols("v:8")


def random_problem(seed):
    """A polytope, and a polynomial with many peaks of nearly one height, as a sensitivity has."""
    rng = np.random.default_rng(seed)
    dim = int(rng.integers(2, 6))
    normals = rng.integers(-4, 5, (int(rng.integers(1, 4)), dim))
    normals[:, :2] += normals[:, :2] == 0
    if seed % 4 == 0:
        normals = np.vstack([normals, -normals[0]])
    offsets = rng.integers(1, 5, len(normals))
    is_plane = np.zeros(len(normals), dtype=bool)
    if seed % 4 == 1:
        is_plane[0], offsets[0] = True, 0
    cuts = normals @ V[:dim] + offsets
    relations = [sp.Eq(g, 0) if plane else g >= 0 for g, plane in zip(cuts, is_plane)]
    region = ls.CompactDomain(cube(*V[:dim]) & ls.Domain(relations, V[:dim]))
    mixing = rng.normal(size=(2, dim, 6))
    noise = 10 ** rng.uniform(-3, -0.5)

    def function(x):
        mixed = ((x @ mixing[0] + 1) * (x @ mixing[1]) / dim) ** 2
        return 3 + (x**4 - x**2).sum(axis=-1) + noise * (mixed @ [1, -1, 1, -1, 1, -1])

    return region, function, (normals, offsets, is_plane)


def highest(region, function, cuts):
    normals, offsets, is_plane = cuts
    constraints = [
        {"type": "eq" if plane else "ineq", "fun": lambda x, a=a, b=b: a @ x + b}
        for a, b, plane in zip(normals, offsets, is_plane)
    ]
    starts = region.from_unit(region.sample(1500))
    options = {"constraints": constraints, "bounds": [(-1, 1)] * region.dim, "tol": 1e-12}
    best = starts[np.argsort(-function(starts))[:60:6]]
    ends = np.array([minimize(lambda x: -function(x), x, **options).x for x in best])
    return function(np.vstack([best, ends[region.domain.contains(ends, tol=1e-10)]])).max()


def searched(region, function, bar):
    series = region.interpolate(lambda u: function(region.scaling.from_unit(u)), 4)
    search = FaceSearch(series, region, 1e-9)
    for _ in range(100):
        if search.is_done:
            return search.upper, bar
        peaks = search.advance(bar, 0.02)[1]
        assert region.domain.contains(region.from_unit(peaks), tol=1e-8).all()
        bar = max(bar, series(peaks).max(initial=0) + 1e-7) if len(peaks) else bar
    raise AssertionError("the search is stuck at a peak")


@pytest.mark.parametrize("seed", [*range(15), 225])
def test_a_bar_just_below_the_maximum_is_found_to_be_too_low(seed):
    region, function, cuts = random_problem(seed)
    best = highest(region, function, cuts)
    upper, attained = searched(region, function, best - 1e-5)
    assert best - 1e-9 <= upper <= attained + 1e-6


@pytest.mark.parametrize("tilt", [0, 1e-3])
def test_a_symmetry_is_used_only_where_the_polynomial_has_it(tilt):
    region = ls.CompactDomain(cube(*V) & ls.Domain([sum(V[:5]) - V[5] <= 2], V))

    def function(x):
        signed = x[..., :5].sum(axis=-1) - x[..., 5]
        return (
            3
            + (x**4 - x**2).sum(axis=-1)
            + signed / 50
            + tilt * (x[..., 4] - x[..., 0] - x[..., 7])
        )

    # Corners on the cut are the highest points, and the tilt favours one outside the ordered part.
    assert searched(region, function, 3.0)[0] == pytest.approx(3.04 + 3 * tilt, abs=1e-5)


def test_a_cut_whose_coefficients_all_differ_is_proved_to_the_tolerance():
    cut = np.array([1, 0.8, 1.3, 0.6, 1.1, 0.9]) @ V[:6] <= 1.5
    design = designs.optimal(designs.polynomial(V[:6]), cube(*V[:6]) & ls.Domain([cut]))
    assert design.status == "optimal"


@pytest.mark.parametrize(
    "cut", [np.arange(1, 7) @ V[:6] <= 2, np.square(V[:4]).sum() + V[0] * V[1] <= 2]
)
def test_a_proof_that_runs_out_of_effort_does_not_depend_on_the_clock(cut, monkeypatch):
    factors = sorted(cut.free_symbols, key=str)
    space = DesignSpace(cube(*factors) & ls.Domain([cut]))
    problem = DesignProblem(designs.polynomial(factors), space, "D", "natural")
    function = Sensitivity(problem.regressors, np.eye(problem.size))
    sample = problem.search_space.sample

    def upper():
        return maximum(space, function, sample[:1], DesignLimits(1e-6, patience=1e-3)).upper

    first = upper()
    ticks = count()
    monkeypatch.setattr(time, "monotonic", lambda: 100.0 * next(ticks))
    assert function(sample).max() <= first == upper()


@pytest.mark.parametrize("seed", range(3))
def test_the_sum_of_the_gathered_coefficients_is_that_of_the_interpolated_series(seed):
    space = DesignSpace(cube(*V[:3]))
    problem = DesignProblem(designs.polynomial(V[:3], 2 + seed), space, "D", "natural")
    root = np.random.default_rng(seed).normal(size=(problem.size, 3))
    function = Sensitivity(problem.regressors, root)
    series = space.region.interpolate(function, 4 + 2 * seed)
    products = function.coefficients @ function.coefficients.T
    bound = _termwise_bound(problem.regressors.basis, products)
    assert bound == pytest.approx(np.abs(series.coefficients).sum())
