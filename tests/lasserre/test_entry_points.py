"""`minimize`, `MomentProblem` and `SOSProgram` are one way through the core, so they agree."""

import itertools

import pytest
import sympy as sp

import lasserre as ls
from tests.lasserre.cases import CASES

x, y, level = sp.symbols("x y level")


def chain(dim):
    """Its terms are squares that all vanish at (1, ..., 1)."""
    z = sp.symbols(f"z:{dim}")
    links = ((a - b) ** 2 + (a * b - 1) ** 2 + (a - 1) ** 2 for a, b in itertools.pairwise(z))
    return sp.Add(*links, 3), ls.box(dict.fromkeys(z, (-2, 2))), 3


PROBLEMS = {
    name: lambda case=case: (case.objective, case.domain(), case.value)
    for name, case in CASES.items()
    if case.status == "optimal" and case.objective.is_polynomial()
} | {
    "wide_camel": lambda: (
        CASES["six_hump_camel"].objective,
        ls.box(dict.fromkeys(CASES["six_hump_camel"].domain().variables, (-1000, 2000))),
        CASES["six_hump_camel"].value,
    ),
    "rosenbrock": lambda: (100 * (y - x**2) ** 2 + (1 - x) ** 2, ls.Domain([], [x, y]), 0),
    "chain": lambda: chain(50),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_three_entry_points_find_the_same_minimum(name):
    objective, domain, value = PROBLEMS[name]()
    result = ls.minimize(objective, domain)
    expected = pytest.approx(float(value), rel=0, abs=3e-7 * result.scale)
    assert (result.status, result.lower_bound) == ("optimal", expected)

    mu = ls.Measure(domain)
    moments = ls.MomentProblem(minimize=mu(objective), subject_to=[mu(1) == 1]).solve()
    assert (moments.status, moments.value, moments.lower_bound) == ("optimal", expected, expected)

    below = ls.nonnegative(objective - level, domain)
    squares = ls.SOSProgram([level], maximize=level, subject_to=[below]).solve()
    assert (squares.status, squares.value) == ("feasible", expected)
    assert squares.certificates[0].verify()
