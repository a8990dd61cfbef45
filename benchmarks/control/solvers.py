"""Our interior-point method, CSDP and Clarabel, each alone on one exported relaxation."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lasserre.common import one_thread
from lasserre.sdp.dispatch import Solver
from lasserre.sdp.monitor import Monitor

CLARABEL_SECONDS = 5
# Clarabel holds a dense matrix on all the entries of a block, and one step of it cannot be stopped.
CLARABEL_SIDE = 60


class Run(NamedTuple):
    """`error` is the largest of the DIMACS errors: the relative infeasibilities and gap."""

    seconds: float
    error: float
    was_stopped: bool = False


def program_of(relaxation):
    """The semidefinite program that `write_sdpa` writes."""
    return relaxation._exported.sdp


def dimacs_error(program, variables, multipliers, weights, grams):
    scalars = program.inequalities
    constants = [block(0 * variables) for block in program.blocks]
    dual = program.cost - multipliers @ program.rows - weights @ scalars.matrix
    bound = multipliers @ program.rhs - weights @ scalars.constant
    misses = [*np.abs(program.rows @ variables - program.rhs), *-scalars(variables)]
    dual_misses = [*-weights]
    for block, constant, gram in zip(program.blocks, constants, grams):
        dual = dual - gram.ravel() @ block.spread(program.width)
        bound -= np.vdot(constant, gram)
        misses.append(-np.linalg.eigvalsh(block(variables))[0])
        dual_misses.append(-np.linalg.eigvalsh(gram)[0])
    data = max(np.abs(part).max(initial=0) for part in [program.rhs, scalars.constant, *constants])
    value = program.cost @ variables
    return max(
        max(misses) / (1 + data),
        max(np.linalg.norm(dual), *dual_misses) / (1 + np.abs(program.cost).max()),
        abs(value - bound) / (1 + abs(value) + abs(bound)),
    )


@one_thread()
def native(relaxation):
    program = program_of(relaxation)
    monitor = Monitor()
    monitor.may_be_far = True
    start = time.process_time()
    found = Solver("native")(program, monitor)
    seconds = time.process_time() - start
    parts = found.variables, found.multipliers, found.weights, found.grams
    return Run(seconds, dimacs_error(program, *parts))


def csdp(relaxation):
    """Its time includes the start of its process and the reading of the file."""

    import resource

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "relaxation.dat-s"
        relaxation.write_sdpa(path)
        start = spent()
        run = subprocess.run(
            ["csdp", path],
            capture_output=True,
            text=True,
            check=False,
            # A second thread would spin while it waits, and that would count as CPU time.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        seconds = spent() - start
    errors = re.search(r"DIMACS error measures: (.*)", run.stdout)
    error = max(abs(float(word)) for word in errors[1].split()) if errors else np.inf
    return Run(seconds, error)


def clarabel(relaxation):
    """None if a block is too large for it."""
    import clarabel as library

    program = program_of(relaxation)
    if max(block.size for block in program.blocks) > CLARABEL_SIDE:
        return None
    scalars = program.inequalities
    matrices = [program.rows, -scalars.matrix]
    constants = [program.rhs, scalars.constant]
    cones = [library.ZeroConeT(len(program.rhs)), library.NonnegativeConeT(len(scalars))]
    for block in program.blocks:
        packing = _packing(block.size)
        matrices.append(-packing @ block.spread(program.width))
        constants.append(packing @ block(np.zeros(program.width)).ravel())
        cones.append(library.PSDTriangleConeT(block.size))
    settings = library.DefaultSettings()
    settings.max_threads = 1
    settings.verbose = False
    settings.time_limit = CLARABEL_SECONDS
    quadratic = sparse.csc_matrix((program.width, program.width))
    data = sparse.csc_matrix(sparse.vstack(matrices)), np.concatenate(constants)
    start = time.process_time()
    found = library.DefaultSolver(quadratic, program.cost, *data, cones, settings).solve()
    seconds = time.process_time() - start
    rows, weights, *packed = np.split(np.array(found.z), np.cumsum(list(map(len, constants)))[:-1])
    sides = [block.size for block in program.blocks]
    grams = [(own @ _packing(side)).reshape(side, side) for own, side in zip(packed, sides)]
    error = dimacs_error(program, np.array(found.x), -rows, weights, grams)
    return Run(seconds, error, str(found.status) == "MaxTime")


def _packing(side):
    """From a symmetric matrix by rows to its triangle, keeping inner products."""
    i, j = np.tril_indices(side)
    shares = np.tile(np.where(i == j, 0.5, 0.5**0.5), 2)
    places = np.tile(np.arange(len(i)), 2), np.append(i * side + j, j * side + i)
    return sparse.csr_array((shares, places), (len(i), side**2))
