"""Means over a domain, against integrals that are known."""

import math

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import designs
import lasserre as ls
from designs.problem.inputs import model_and_space
from designs.problem.problem import DesignProblem
from tests.designs.oracles import cube, cut_cube, wynn_polygon, x, y, z

TIED = designs.Factors({x: (0, 3), y: designs.levels([1, 2])}, [x + y <= 4])
FILTERED = designs.Factors({x: designs.levels([0, 1, 2]), y: designs.levels([0, 1])}, [x + y <= 2])
SIX = sp.symbols("x1:7")
# Each entry: a domain, a polynomial, the mean of its square, and whether that is computed exactly.
MEANS = {
    "box": (ls.box({x: (1, 3), y: (0, 1)}), x * y**2, 13 / 15, True),
    "squares as bounds": (ls.Domain([x**2 <= 1, y**2 <= 4]), x * y, 4 / 9, True),
    "two intervals": (ls.box({x: (-1, 0)}) | ls.box({x: (1, 3)}), x, 3, True),
    "ball": (ls.ball([x, y, z], 2), x * y, 16 / 35, True),
    "shifted disc": (ls.ball([x, y], 1, [5, 0]) & ls.Domain([x >= 0]), x, 25.25, True),
    "ellipse": (ls.Domain([x**2 + 4 * y**2 <= 1]), y, 1 / 16, True),
    "sphere": (ls.sphere([x, y, z]), x**2, 1 / 5, True),
    "cylinder": (ls.ball([x, y]) & ls.box({z: (0, 1)}), x * z, 1 / 12, True),
    "simplex": (ls.simplex([x, y, z]), x * y, 1 / 90, True),
    "flat by inequalities": (cube(x, y) & ls.Domain([x + y <= 1, x + y >= 1]), x, 1 / 3, True),
    "six components": (ls.simplex(SIX), SIX[0] * SIX[1], 4 * 120 / math.factorial(9), True),
    "cut cube": (cut_cube(), x, (8 / 3 - 4 / 3 * 0.4) / (8 - 4 / 3), True),
    "polygon in a disc": (wynn_polygon(), x - y, 1 / 12, True),
    "tied levels": (TIED, y, (3 + 4 * 2) / 5, True),
    "filtered levels": (FILTERED, x, 6 / 5, True),
    "half disc": (ls.ball([x, y]) & ls.Domain([x >= 0]), x + 1, 5 / 4 + 8 / (3 * math.pi), True),
    "overlap": (ls.box({x: (0, 2), y: (0, 1)}) | ls.box({x: (0, 1), y: (0, 2)}), x, 1, False),
    "arc": (designs.arc([x, y], 0, 1), x, 0.5 + math.sin(2) / 4, False),
    "parabola": (cube(x, y) & ls.Domain([sp.Eq(y, x**2)]), x, 0.40998, False),
}


@pytest.mark.parametrize("name", MEANS)
def test_mean_square(name):
    domain, term, expected, exact = MEANS[name]
    problem = DesignProblem(*model_and_space([term], domain), "I", "natural")
    mean = np.square(problem.change.transform @ problem.spread).sum()
    assert problem.mean_is_exact == exact
    assert mean == pytest.approx(expected, rel=1e-10 if exact else 1e-2)
    points, weights = problem.uniform.draw(2**13)
    drawn = (problem.regressors(points) * problem.change.transform).ravel()
    assert weights @ drawn**2 == pytest.approx(expected, rel=5e-2)


def test_a_sampled_mean_is_declared():
    design = designs.optimal([1, x, y], ls.ball([x, y]) & ls.Domain([x >= 0.3]), "I")
    assert "quasi-Monte Carlo" in design.message
    assert design.efficiency >= 1 - 1e-6


def test_the_mean_variance_weighs_each_label_by_the_range_that_it_allows():
    kind = sp.Symbol("kind")
    factors = designs.Factors({x: (0, 2), kind: designs.categories(["p", "q", "r"])})
    q, r = (factors.indicator(kind, label) for label in "qr")
    runs = {"x": [0, 2, 0, 1, 2], "kind": list("ppqqr")}
    report = designs.audit(runs, [1, x, q, r], factors.where(x <= 2 - q), "I")
    places = (np.arange(2000) + 0.5) / 1000
    grid = pd.DataFrame({"x": np.r_[places, places[:1000], places]})
    grid["kind"] = np.repeat(list("pqr"), [2000, 1000, 2000])
    assert report.mean_variance == pytest.approx(report.variance(grid).mean(), rel=1e-6)
    assert report.value == pytest.approx(1 / report.mean_variance)
