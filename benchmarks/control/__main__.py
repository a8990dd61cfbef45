"""The whole call, proof included, and the solver alone, beside CSDP and Clarabel on our export.

Times are CPU times. Words on the command line choose the jobs whose names hold them.
"""

import statistics
import sys
import time
from collections import Counter
from functools import partial

import lasserre as ls

from ..timing import duration, heading, row
from . import inequalities, models, solvers
from .models import x, y, z

# A job is repeated until it has taken this many seconds in all, but at most five times.
ENOUGH_SECONDS = 1.0
JOBS = [
    *((f"Region of attraction, order {r}", models.region_of_attraction, r) for r in (5, 6, 7)),
    *((f"Peak, order {r}", models.peak, r) for r in (4, 5)),
    *((f"Bean's area, order {r}", models.bean_area, r) for r in (5, 8, 10)),
    *(
        (f"Lorenz mean of z^4, degree {d}", partial(models.lorenz_mean, (z / 27) ** 4), d)
        for d in (4, 6, 8)
    ),
    ("Lyapunov function on a ball", lambda r: models.rational_lyapunov(ls.ball([x, y, z], r)), 1),
]
INEQUALITIES = [
    *((f"Robust stability, {n} states", inequalities.robust_stability, n) for n in (5, 10, 15)),
    *((f"Output feedback, {n} states", inequalities.output_feedback, n) for n in (3, 6, 8)),
]


def median_of(run):
    """`run` gives its time and then its result. This gives the run whose time is the median."""
    runs = [run()]
    while runs[0] and len(runs) < 5 and sum(one[0] for one in runs) < ENOUGH_SECONDS:
        runs.append(run())
    return runs[0] and sorted(runs, key=lambda one: one[0])[(len(runs) - 1) // 2]


def whole_call(build, size):
    problem = build(size)
    options = {} if isinstance(problem, ls.SOSProgram) else {"order": size}
    start = time.process_time()
    solution = problem.solve(**options)
    return time.process_time() - start, solution


def v_s_iteration():
    """Our time and CSDP's on all its programs, and what became of them."""
    runs = []

    def solve(program):
        start = time.process_time()
        solution = program.solve()
        runs.append((time.process_time() - start, program, solution))
        return solution

    models.v_s_iteration(rounds=1)
    size = models.v_s_iteration(rounds=10, solve=solve)[0][-1]
    theirs = sum(solvers.csdp(program.relax(found.order)).seconds for _, program, found in runs)
    counts = Counter(found.status for *_, found in runs)
    note = ", ".join(f"{count} {status}" for status, count in counts.items())
    return sum(seconds for seconds, *_ in runs), theirs, f"{note}; it reaches {float(size):.3f}"


def proved(solution):
    if isinstance(solution, ls.SOSSolution):
        return solution.value
    bounds = (solution.lower_bound, solution.upper_bound)
    return min(bounds, key=lambda bound: abs(bound - solution.relaxed.value))


def each_solver(relaxation):
    methods = solvers.native, solvers.csdp, solvers.clarabel
    return [median_of(partial(method, relaxation)) for method in methods]


def print_solvers(runs):
    print("\n## The solver alone, on the same export\n")
    print("| Job | Here | Error | CSDP | Error | Ratio | Clarabel | Error | Ratio |")
    print("| --- " * 9 + "|")
    for name, (ours, *peers) in runs.items():
        cells = [name, duration(ours.seconds), f"{ours.error:.0e}"]
        for peer in peers:
            if peer is None:
                cells += [f"A side is over {solvers.CLARABEL_SIDE}", "", ""]
                continue
            over = "over " * peer.was_stopped
            error = "" if peer.was_stopped else f"{peer.error:.0e}".replace("inf", "It fails")
            ratio = peer.seconds / ours.seconds
            cells += [over + duration(peer.seconds), error, f"{over}{ratio:.1f}x"]
        print("| " + " | ".join(cells) + " |")


def main(wanted):
    def is_wanted(name):
        return not wanted or any(word in name for word in wanted)

    whole_call(models.bean_area, 3)
    heading("Control")
    ratios = []
    runs = {}
    for name, build, size in JOBS:
        if is_wanted(name):
            seconds, solution = median_of(partial(whole_call, build, size))
            runs[name] = each_solver(build(size).relax(solution.order))
            csdp = runs[name][1]
            note = f"{solution.status}, {proved(solution):.7g}"
            row(name, seconds, "CSDP", csdp.seconds, "1x", note)
            ratios.append(csdp.seconds / seconds)
    if is_wanted("V-s"):
        seconds, theirs, note = v_s_iteration()
        row("V-s iteration, ten rounds", seconds, "CSDP", theirs, "1x", note)
        ratios.append(theirs / seconds)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nThe geometric mean is {mean:.2f}x; the target is 2x.")
    for name, build, states in INEQUALITIES:
        if is_wanted(name):
            runs[name] = each_solver(build(states, seed=states).relax(1))
    print_solvers(runs)


main(sys.argv[1:])
