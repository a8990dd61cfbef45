"""The whole solve, proof included, beside CSDP on our own export. Times are CPU times."""

import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import lasserre as ls

from ..timing import duration, heading, row
from . import models
from .models import x, y, z

# A job is repeated until it has taken this many seconds in all, but at most five times.
ENOUGH_SECONDS = 2.0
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


def median_of(run):
    """`run` gives its time and its result."""
    runs = [run()]
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < ENOUGH_SECONDS:
        runs.append(run())
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]


def ours(build, size):
    problem = build(size)
    options = {} if isinstance(problem, ls.SOSProgram) else {"order": size}
    start = time.process_time()
    solution = problem.solve(**options)
    return time.process_time() - start, solution


def csdp(path):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    log = subprocess.run(["csdp", path], capture_output=True, text=True, check=False).stdout
    return spent() - start, [abs(float(v)) for v in re.findall(r"objective value: (\S+)", log)]


def proved(solution):
    if isinstance(solution, ls.SOSSolution):
        return solution.value
    bounds = (solution.lower_bound, solution.upper_bound)
    return min(bounds, key=lambda bound: abs(bound - solution.relaxed.value))


def main(wanted):
    ours(models.bean_area, 3)
    heading("Control")
    ratios = []
    for name, build, size in JOBS:
        if wanted and not any(word in name for word in wanted):
            continue
        seconds, solution = median_of(partial(ours, build, size))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "relaxation.dat-s"
            build(size).relax(solution.order).write_sdpa(path)
            theirs, values = median_of(partial(csdp, path))
        note = f"{solution.status}, {proved(solution):.7g}; CSDP's values are {values} in size"
        row(name, seconds, "CSDP", theirs, "1x", note)
        ratios.append(theirs / seconds)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}x; the target is 2x.")
    if not wanted or "V-s" in wanted:
        start = time.process_time()
        sizes = models.v_s_iteration(rounds=10)[0]
        seconds = duration(time.process_time() - start)
        print(f"Ten rounds of the V-s iteration take {seconds}, and reach {float(sizes[-1]):.3f}.")


main(sys.argv[1:])
