"""Time and memory. The clock is simulated, so no test depends on the speed of the machine."""

import itertools
import tracemalloc

import numpy as np
import pytest
import sympy as sp

import lasserre as ls
from lasserre import budget
from lasserre.structure.blocks import Clique
from lasserre.structure.size import Size
from tests.lasserre.cases import CASES
from tests.lasserre.helpers import random_polynomial

x, y = sp.symbols("x y")


@pytest.fixture
def clock(monkeypatch):
    """Each look at the clock takes a twentieth of a second."""
    ticks = itertools.count()

    class Clock:
        now = 0.0

        def monotonic(self):
            self.now = next(ticks) / 20
            return self.now

    monkeypatch.setattr(budget, "time", Clock())
    return budget.time


def banded_quartic(dim, band):
    z = sp.symbols(f"z:{dim}")
    rng = np.random.default_rng(0)
    pairs = [(i, j) for i in range(dim) for j in range(i + 1, min(i + band + 1, dim))]
    couplings = (int(rng.integers(1, 9)) * z[i] * z[j] * (z[i] - z[j] ** 2) for i, j in pairs)
    return sp.Add(*(v**4 for v in z), *couplings), ls.box(dict.fromkeys(z, (-1, 1)))


def ten_fractions():
    terms = (-1 / ((x - k % 4) ** 2 + (y - k % 3) ** 2 + sp.Rational(k, 10)) for k in range(1, 11))
    return sp.Add(*terms), ls.box({x: (0, 4), y: (0, 4)})


def many_pieces():
    z = sp.symbols("z:12")
    sides = [sp.Or((v >= 1) & (v <= 2), (v >= -2) & (v <= -1)) for v in z]
    mu = ls.Measure(ls.Domain(sides))
    return ls.MomentProblem(minimize=mu(z[0]), subject_to=[mu(1) == 1, mu(z[1]) == 0])


@pytest.mark.parametrize(
    "call",
    [
        lambda limit: ls.minimize(*banded_quartic(14, 4), time_limit=limit),
        lambda limit: ls.minimize(*ten_fractions(), time_limit=limit),
        lambda limit: many_pieces().solve(time_limit=limit),
    ],
)
def test_every_stage_stops_at_the_deadline(call, clock):
    result = call(2)
    assert result.status in ("bound", "unknown")
    assert "time_limit" in result.message
    assert clock.now < 2 * 1.2 + 1 + 2


def test_a_degree_that_explodes_is_refused_before_it_is_expanded():
    e = x
    for _ in range(30):
        e = e * (1 - e)
    with pytest.raises(ls.TooLarge, match="degree"):
        ls.minimize(e, ls.box({x: (0, 1)}))


def test_a_long_horner_form_is_read_without_recursion():
    e = sp.Integer(1)
    for _ in range(300):
        e = 1 + x * e
    compact = ls.CompactDomain(ls.box({x: (-0.5, 0.5)}))
    assert compact.series(e)(np.array([[1.0]])) == pytest.approx(2.0)


def test_a_relaxation_past_the_memory_limit_is_refused_with_its_estimate():
    with pytest.raises(ls.TooLarge, match=r"GB|MB"):
        ls.minimize(*banded_quartic(30, 9), order=2, memory_limit=1e7)


def test_the_default_limit_follows_the_free_memory(monkeypatch):
    monkeypatch.setattr(budget, "free_memory", lambda: 1e8)
    with pytest.raises(ls.TooLarge):
        ls.minimize(*banded_quartic(30, 9), order=2)


def test_a_container_bounds_the_free_memory(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("3000\n")
    (tmp_path / "memory.current").write_text("1000\n")
    monkeypatch.setattr(budget, "CONTAINER_FOLDER", tmp_path)
    assert budget.free_memory() == 2000


def test_the_estimate_of_memory_is_within_a_factor_of_two():
    z = sp.symbols("z:10")
    mu = ls.Measure(ls.ball(z))
    objective = mu(random_polynomial(z, 4, np.random.default_rng(0)))
    problem = ls.MomentProblem(minimize=objective, subject_to=[mu(1) == 1, mu(z[0]) == 0])
    tracemalloc.start()
    problem.solve(order=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / 2 < Size.of_cliques([Clique(tuple(range(10)), 4)]).memory < 2 * peak


def test_running_out_of_memory_is_reported_as_too_large(monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr("lasserre.sdp.dispatch.Solver.__call__", fail)
    with pytest.raises(ls.TooLarge, match="memory"):
        ls.minimize(x**4 - x * y + y**4, ls.ball([x, y]))


def test_the_default_effort_is_counted_and_so_repeats(monkeypatch):
    monkeypatch.setattr(budget, "DEFAULT_WORK", 0.05)
    z = sp.symbols("z:8")
    objective = sp.Add(*((a * b - 1) ** 2 * (a - b) for a, b in itertools.combinations(z, 2)))
    domain = ls.box(dict.fromkeys(z, (-2, 2)))
    first, second = (ls.minimize(objective, domain, tol=1e-13) for _ in range(2))
    assert first.status == "bound" and "time_limit" in first.message
    assert (first.lower_bound, first.value) == (second.lower_bound, second.value)


def test_a_limit_on_work_is_named_when_it_is_reached():
    case = CASES["floudas_3_5_outside_ellipsoid"]
    result = ls.minimize(case.objective, case.domain(), work_limit=1e-3, n_jobs=-2)
    assert result.status == "bound" and "work_limit was reached" in result.message
