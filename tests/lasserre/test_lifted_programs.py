"""Lifts in moment problems, in sum-of-squares programs and in proofs of nonnegativity."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import lasserre as ls

x, y, c = sp.symbols("x y c")
z = sp.Symbol("z", complex=True)


@pytest.mark.parametrize(
    ("domain", "objective", "means", "value", "points"),
    [
        # A concave function is least on the ends, and a convex one at the mean.
        (ls.box({x: (0, 4)}), sp.sqrt(x), {x: 1}, 0.5, [0, 4]),
        (ls.box({x: (1, 4)}), 1 / x, {x: 2}, 0.5, [2]),
        (ls.box({x: (-2, 2)}), -sp.Abs(x), {x: 0, x**2: 1}, -1, [-1, 1]),
        (ls.box({x: (0, 3)}), sp.cos(2 * x), {sp.cos(x): 0.5}, -0.5, [np.pi / 3]),
        (ls.Domain([x + sp.sqrt(x) <= 6]), -(x**2), {x: 1}, -4, [0, 4]),
        (ls.ball([z]), sp.Abs(z) ** 2, {sp.re(z): 0.3, sp.im(z): 0.4}, 0.25, [0.3 + 0.4j]),
    ],
)
def test_moment_problems(domain, objective, means, value, points):
    mu = ls.Measure(domain)
    rows = [mu(1) == 1, *(mu(term) == mean for term, mean in means.items())]
    solution = ls.MomentProblem(minimize=mu(objective), subject_to=rows).solve()
    solution = pickle.loads(pickle.dumps(solution))
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(value, abs=1e-7)
    np.testing.assert_allclose(solution[mu].points.ravel(), points, atol=1e-5)
    assert solution[mu](objective) == pytest.approx(value, abs=1e-7)
    assert solution.relaxed[mu(objective)] == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize(
    ("claimed", "domain", "least"),
    [
        (c - sp.sin(x) - sp.cos(x), None, np.sqrt(2)),
        (c + x - 2 * sp.sqrt(x), ls.box({x: (0, 9)}), 1),
        (c / (1 + x**2) - 1, ls.box({x: (0, 2)}), 5),
        (sp.Matrix([[c, x], [x, c - x]]), ls.box({x: (0, 1)}), (1 + np.sqrt(5)) / 2),
        (sp.Matrix([[c + x**2, 2 * x], [2 * x, 1 + x**2]]), None, 1),
        (sp.Matrix([[c, 2], [2, 1]]), None, 4),
        (c - x - y, ls.Domain([ls.psd([[1, x, y], [x, 1, 0], [y, 0, 1]])]), np.sqrt(2)),
    ],
)
def test_programs(claimed, domain, least):
    solution = ls.SOSProgram([c], minimize=c, subject_to=[ls.nonnegative(claimed, domain)]).solve()
    assert least <= solution.value <= least + 1e-6
    assert solution.certificates[0].verify()


def test_a_programs_certificate_covers_the_lift():
    above = ls.nonnegative(c - sp.sin(x))
    (proof,) = ls.SOSProgram([c], minimize=c, subject_to=[above]).solve().certificates
    terms = tuple((a, b.subs(sp.sin(x), 2 * sp.sin(x))) for a, b in proof.original.terms)
    assert proof.verify()
    assert not replace(proof, original=replace(proof.original, terms=terms)).verify()


def test_a_contraction_metric_of_the_jet_engine():
    """From Aylward, Parrilo and Slotine's stability analysis by contraction metrics."""
    field = sp.Matrix([-y - 3 * x**2 / 2 - x**3 / 2, 3 * x - y])
    (p, q, r), unknowns = zip(*(ls.unknown_polynomial([x, y], 4) for _ in range(3)))
    M = sp.Matrix([[p, q], [q, r]])
    J = field.jacobian([x, y])
    rate = J.T * M + M * J + M.diff(x) * field[0] + M.diff(y) * field[1]
    claims = [ls.nonnegative(M - sp.eye(2)), ls.nonnegative(-rate - sp.eye(2) / 10)]
    solution = ls.SOSProgram([u for own in unknowns for u in own], subject_to=claims).solve()
    assert all(certificate.verify() for certificate in solution.certificates)
    metric, falling = (sp.lambdify([x, y], solution[matrix]) for matrix in (M, -rate))
    for point in np.random.default_rng(0).normal(0, 3, (50, 2)):
        assert np.linalg.eigvalsh(metric(*point))[0] >= 1
        assert np.linalg.eigvalsh(falling(*point))[0] >= 0.1


def test_verdicts():
    assert ls.prove_nonnegative(1 + x - 2 * sp.sqrt(x), ls.box({x: (0, 9)})).certificate.verify()
    assert ls.prove_nonnegative(sp.Matrix([[1, x], [x, 1 + x**2]])).certificate.verify()
    (angle,) = ls.prove_nonnegative(sp.sin(x) + 0.5).counterexample
    assert np.sin(angle) < -0.5
    (entry,) = ls.prove_nonnegative([[1, x], [x, 1]], ls.box({x: (0, 2)})).counterexample
    assert 1 < entry <= 2


def test_bad_claims():
    with pytest.raises(ValueError, match="not symmetric"):
        ls.SOSProgram([c], subject_to=[ls.nonnegative(sp.Matrix([[c, x], [0, c]]))])
    with pytest.raises(ValueError, match="linear in the unknowns"):
        ls.SOSProgram([c], subject_to=[ls.nonnegative(sp.sin(c * x))])


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1000, 100), (10**6, 1)])
def test_a_matrix_claim_does_not_depend_on_the_coordinates(centre, unit):
    x, c = sp.symbols("x c")
    s = unit * (x - centre)
    matrix = sp.Matrix([[s**4 + 1 - c, s], [s, s**2 + 2 - c]])
    solution = ls.SOSProgram([c], maximize=c, subject_to=[ls.nonnegative(matrix)]).solve()
    grid = np.linspace(0, 2, 20001)
    matrices = np.array([[grid**4 + 1, grid], [grid, grid**2 + 2]]).T
    assert solution.value == pytest.approx(np.linalg.eigvalsh(matrices).min(), abs=1e-6)
