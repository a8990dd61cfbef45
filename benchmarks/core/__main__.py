"""Run with `python -m benchmarks.core [first seed]`.

Each shape is the median over three polynomials.
"""

import statistics
import sys
import tempfile
import tracemalloc
from functools import partial
from itertools import pairwise
from pathlib import Path

import sympy as sp

import lasserre as ls
from tests.lasserre.cases import CASES

from ..timing import cold, duration, heading, row, timed
from . import families, peers

SHAPES = {(2, 15): 8, (3, 8): 8, (4, 5): 8, (6, 3): 2, (10, 2): 2, (14, 2): 2}
FIRST_SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 100
COLD = """
import lasserre as ls
from benchmarks.core.families import dense
f, x, _ = dense({0}, {1}, 0)
ls.minimize(f, ls.ball(x), order={1})
"""


def certified(f, variables, order):
    result = ls.minimize(f, ls.ball(variables), order=order)
    assert result.status == "optimal", result
    return result


def dense_shapes(folder: Path) -> None:
    heading("Dense polynomials on the unit ball, (variables, order)")
    for (dim, order), target in SHAPES.items():
        records = []
        for seed in range(FIRST_SEED, FIRST_SEED + 3):
            f, variables, c = families.dense(dim, order, seed)
            ours, result = timed(partial(certified, f, variables, order), 3)
            peers.write_sdpa(folder / "problem.dat-s", dim, order, c)
            csdp, value = timed(partial(peers.csdp, folder / "problem.dat-s", c[0]), 1, warm=False)
            assert abs(value - result.value) < 1e-4, (value, result.value)
            records.append((ours, csdp, result.upper_bound - result.lower_bound))
            if seed == FIRST_SEED:
                drake, estimate = timed(partial(peers.drake, dim, order, c), 1, warm=False)
                beside_drake = (
                    ours,
                    "Drake + SCS",
                    drake,
                    "3x",
                    f"its error {abs(estimate - result.value):.0e}",
                )
        ours, csdp, gap = map(statistics.median, zip(*records))
        note = f"gap {gap:.0e}; cold {duration(cold(COLD.format(dim, order), 1))}"
        row(f"({dim}, {order})", ours, "CSDP, solve alone", csdp, f"{target}x", note)
        row(f"({dim}, {order})", *beside_drake)


def largest() -> None:
    f, variables, c = families.dense(20, 2, FIRST_SEED)
    ours, result = timed(partial(certified, f, variables, 2), 3)
    theirs, value = timed(partial(peers.scs, peers.scs_data(20, 2, c), c[0]), 1, warm=False)
    assert abs(value - result.value) < 1e-3
    row(
        "(20, 2)",
        ours,
        "SCS to 1e-6, solve alone",
        theirs,
        "1x, 8 GB",
        _details(partial(certified, f, variables, 2)),
    )


def _details(call) -> str:
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"gap {result.upper_bound - result.lower_bound:.0e}; allocates {peak / 1e6:.0f} MB"


def chains() -> None:
    heading("Sparse chains on [-2, 2]^d")
    for dim, target in ((1000, "10 s, 1 GB"), (10000, "15 times d = 1,000")):
        problems = [("Rosenbrock", *families.rosenbrock(dim), 0)]
        for seed in range(FIRST_SEED, FIRST_SEED + 3):
            f, variables, a, b = families.double_wells(dim, seed)
            problems.append((f"Double wells, seed {seed}", f, variables, families.best_chain(a, b)))
        for name, f, variables, value in problems:
            call = partial(ls.minimize, f, ls.box(dict.fromkeys(variables, (-2, 2))))
            seconds, result = timed(call, 3 if dim == 1000 else 1, warm=False)
            assert result.status == "optimal" and result.value <= value + 1e-8, result
            assert result.lower_bound < min(result.value, value), result
            gap = f"gap {result.upper_bound - result.lower_bound:.0e}"
            note = f"order {result.order}; " + (_details(call) if dim == 1000 else gap)
            row(f"{name}, d = {dim:,}", seconds, target=target, note=note)


def guide_chain() -> None:
    v = sp.symbols("v:2000")
    f = sp.Add(v[0] / 3, *((a**2 - 1) ** 2 + a * b / 2 for a, b in pairwise(v)))
    seconds, result = timed(lambda: ls.minimize(f, ls.box(dict.fromkeys(v, (-2, 2)))), 3, False)
    row("The guide's chain, d = 2,000", seconds, target="3 s", note=result.status)


def small_and_building(folder: Path) -> None:
    heading("Small problems, building and import")
    times = [
        timed(lambda c=case: ls.minimize(c.objective, c.domain()), 3)[0] for case in CASES.values()
    ]
    row(
        f"Median of {len(times)} test problems",
        statistics.median(times),
        target="30 ms",
        note=f"slowest {duration(max(times))}",
    )
    f, variables, _ = families.dense(4, 5, FIRST_SEED)
    mu = ls.Measure(ls.ball(variables))

    def relaxation():
        return ls.MomentProblem(minimize=mu(f), subject_to=[mu(1) == 1]).relax(5)

    path = folder / "export.dat-s"
    writing = timed(lambda: relaxation().write_sdpa(path), 3)[0]
    row(
        "(4, 5): relax and `write_sdpa`",
        writing,
        "CSDP on that file",
        timed(partial(peers.csdp, path, 0), 1, warm=False)[0],
    )
    row("(4, 5): relax and `to_picos`", timed(lambda: relaxation().to_picos(), 3)[0])
    certificate = certified(f, variables, 5).certificate
    row("(4, 5): `exact().verify()`", timed(certificate.verify, 1, warm=False)[0])
    base = cold("import sympy, scipy.linalg", 5)
    loaded = cold("import lasserre as ls; ls.minimize, ls.MomentProblem", 5)
    row(
        "`import lasserre`, with the solver loaded",
        loaded,
        "sympy and scipy.linalg",
        base,
        "0.3 s more",
    )


with tempfile.TemporaryDirectory() as name:
    dense_shapes(Path(name))
    largest()
    chains()
    guide_chain()
    small_and_building(Path(name))
