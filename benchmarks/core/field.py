"""Run with `python -m benchmarks.core.field [names of sections]`: the field's public problems.

Each is solved once, by plain `minimize`, from its sympy expressions. `verify()` is timed apart.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import lasserre as ls

from ..timing import duration, heading, row
from . import global_peers, public, shapes
from .global_peers import tabu_cut

SCIP_SECONDS = 10


def solved(model: public.Model, **options) -> tuple[float, ls.Result, str]:
    start = time.perf_counter()
    result = ls.minimize(model.objective, model.domain(), **options)
    middle = time.perf_counter()
    assert result.certificate.verify()
    bounds = f"[{result.lower_bound:.8g}, {result.upper_bound:.8g}]"
    note = f"{result.status} {bounds}; `verify()` {duration(time.perf_counter() - middle)}"
    return middle - start, result, note


def beside_scip(name: str, model: public.Model, target: str, **options) -> float:
    seconds, result, note = solved(model, **options)
    theirs, lower, upper = global_peers.scip(model, SCIP_SECONDS, options.get("tol", 1e-6))
    slack = 1e-4 * max(1, abs(result.value))
    assert result.lower_bound <= upper + slack and lower <= result.value + slack
    peer = "SCIP" if theirs < SCIP_SECONDS else f"SCIP, still at [{lower:.5g}, {upper:.5g}]"
    row(name, seconds, peer, theirs, target, note)
    return theirs / seconds


def box_qps() -> None:
    heading("Box QP: variables, density")
    shapes = [(20, 1.0), (30, 0.6), (40, 0.3), (40, 1.0), (50, 0.5), (60, 0.2), (60, 1.0)]
    ratios = [beside_scip(str(shape), public.box_qp(*shape, 100), "") for shape in shapes]
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}x, for a target of 2x.")


def graphs() -> None:
    heading("Max-cut and stable sets")
    for nodes, target in ((24, ""), (40, "2x"), (60, "2 min")):
        beside_scip(f"Max-cut, {nodes} nodes", public.max_cut(nodes, 0.5, 100), target)
    beside_scip("Stable set, 50 nodes", public.stable_set(50, 0.2, 100), "")
    for nodes, probability in ((200, 0.5), (800, 0.06)):
        seconds, result, note = solved(public.max_cut(nodes, probability, 100), order=1)
        edges = public.random_edges(nodes, probability, 100)
        with tempfile.TemporaryDirectory() as folder:
            theirs, bound = global_peers.csdp_max_cut(Path(folder) / "cut.dat-s", nodes, edges)
        assert abs(bound - result.lower_bound) < 1e-4 * abs(bound)
        cuts = [(len(edges) - v) / 2 for v in (result.value, tabu_cut(nodes, edges, 300_000))]
        note += "; our cut {:g}, a tabu search's {:g}".format(*cuts)
        row(f"Max-cut at order 1, {nodes} nodes", seconds, "CSDP", theirs, "2x", note)


def power_flows() -> None:
    heading("Power flow, to a relative gap")
    cases = {"14_ieee": (1e-4, "3 s"), "57_ieee": (1e-4, "5 s"), "118_ieee": (1e-3, "10 s")}
    for name, (gap, target) in (cases | {"300_ieee": (2e-3, "30 s")}).items():
        model = public.power_flow(f"case{name}")
        seconds, _, note = solved(model, tol=gap, time_limit=60)
        theirs, bound = global_peers.clarabel(model)
        row(f"{name}, {gap:g}", seconds, f"Clarabel, bound {bound:.7g} alone", theirs, target, note)
    beside_scip("5_pjm, 0.01", public.power_flow("case5_pjm"), "30 s", tol=1e-2)


def largest_power_flow() -> None:
    heading("Power flow on 1,354 buses")
    seconds, _, note = solved(public.power_flow("case1354_pegase"), tol=1e-2, time_limit=300)
    row("1354_pegase, 0.01", seconds, target="5 min", note=note)


def sparse_problems() -> None:
    heading("Chains on balls, and rotations")
    for name in ("Rosenbrock", "Broyden", "Wood"):
        seconds, _, note = solved(public.chain_on_balls(name, 1000), time_limit=60)
        row(f"{name}, 1,000 variables", seconds, target="30 s", note=note)
    seconds, _, note = solved(public.rotation_averaging(100, 100))
    row("Rotation averaging, 100 poses", seconds, target="5 s", note=note)


def other_shapes() -> None:
    heading("Other shapes")
    models = {
        "Concave QP, 30 variables, 20 rows": shapes.concave_qp(30, 20, 100),
        "Indefinite QP on a simplex, 30": shapes.simplex_qp(30, 100),
        "Portfolio, 100 assets": shapes.portfolio(100, 100),
        "Pooling, 4 sources, 3 pools, 5 products": shapes.pooling(4, 3, 5, 100),
        "Quadratic knapsack, 30": shapes.quadratic_knapsack(30, 100),
        "Quadratic assignment, 6 x 6": shapes.quadratic_assignment(6, 100),
        "Sparse cubic on a box, 25": shapes.sparse_cubic(25, 80, 100),
        "Locating 10 sensors": shapes.sensor_network(10, 100),
        "Packing 5 circles": shapes.circle_packing(5),
    }
    for name, model in models.items():
        beside_scip(name, model, "", time_limit=SCIP_SECONDS)


SECTIONS = [box_qps, graphs, power_flows, largest_power_flow, sparse_problems, other_shapes]

if __name__ == "__main__":
    # This loads the compiled code.
    solved(public.max_cut(30, 0.5, 0))
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
