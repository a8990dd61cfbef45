"""Derivatives and the exchange's update formulas, against differences and plain recomputation."""

import numpy as np
import pytest

import designs
from designs.problem.inputs import model_and_space
from designs.problem.limits import DesignLimits
from designs.problem.problem import DesignProblem
from designs.runs.exchange import Exchange, Surrogate
from lasserre.sliding import Atoms
from tests.designs.oracles import cube, x, y


@pytest.mark.parametrize(
    "criterion", ["D", "A", "I", -3.5, 1e-9, 0.5, designs.c(range(10)), designs.Ds([x * y, y**3])]
)
def test_newtons_model_matches_differences(criterion):
    problem, rng = (
        DesignProblem(
            *model_and_space(designs.polynomial([x, y], 3), cube(x, y)), criterion, "natural"
        ),
        np.random.default_rng(1),
    )
    points, masses = rng.uniform(-1, 1, (25, 2)), rng.dirichlet(np.full(25, 9))
    shift, change = rng.normal(size=points.shape), rng.normal(size=25) / 25

    def at(t):
        return problem.fit(
            problem.objective.stages()[0], Atoms.of(points + t * shift, masses + t * change)
        )

    slopes, gradients, curvatures, coupling, _ = at(0).derivatives
    step = np.column_stack([change, masses[:, None] * shift]).ravel()
    along = (gradients * shift).sum(axis=1)
    second = step @ coupling() @ step + 2 * change @ along
    second += np.einsum("k,kd,kde,ke", masses, shift, curvatures, shift)
    h = 1e-4
    assert (at(h).value - at(-h).value) / (2 * h) == pytest.approx(
        change @ slopes + masses @ along, rel=1e-4
    )
    assert (at(h).value - 2 * at(0).value + at(-h).value) / h**2 == pytest.approx(second, rel=1e-4)


@pytest.mark.parametrize("linear", [False, True])
def test_exchange_gains_are_exact_and_end_at_a_local_optimum(linear):
    rng = np.random.default_rng(0)
    values, root = rng.normal(size=(30, 4)), rng.normal(size=(4, 3)) if linear else None
    exchange = Exchange(
        Surrogate(np.zeros(1, int), np.ones(1), roots=root[None] if linear else None),
        values,
        values[:0],
        0.1,
    )

    def gains(chosen):
        def score(rows):
            matrix = values[rows].T @ values[rows] + 0.1 * np.eye(4)
            return (
                np.trace(root.T @ np.linalg.solve(matrix, root))
                if linear
                else np.linalg.det(matrix)
            )

        ratios = np.array(
            [[score([*np.delete(chosen, i), n]) for n in range(30)] for i in range(7)]
        )
        return (ratios / score(chosen) - 1) * (-4 if linear else 1)

    np.testing.assert_allclose(exchange.gains(np.arange(7)), gains(np.arange(7)), atol=1e-10)
    ends = exchange.annealed(
        np.arange(7), np.ones(7), np.full(30, 7.0), np.full(5, 0.1), rng, DesignLimits(1e-6)
    )
    assert gains(ends).max() < 1e-8
