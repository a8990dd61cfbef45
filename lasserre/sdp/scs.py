"""The adapter to SCS, a first-order solver."""

import math

import numpy as np
import scs
from scipy import sparse

from ..budget import Budget
from .conic import linearised, restricted
from .program import SDP, SDPSolution, SolverStatus

ACCURACY = 1e-10
MAX_STEPS = 50_000
# Steps times the cubes of the sides stay below this: some minutes of eigenvalue decompositions.
MAX_WORK = 2e12
STATUSES: dict[int, SolverStatus] = {
    1: "solved",
    2: "inaccurate",
    -1: "unbounded",
    -2: "infeasible",
}
INTERRUPTED = -5
# SCS looks at the clock once in this many steps, and each takes about this long per side cubed.
STEPS_PER_LOOK = 25
SECONDS_PER_CUBE = 5e-10


def solve(original: SDP, budget: Budget, verbose: bool) -> SDPSolution:
    """SCS minimises c'x with Ax + s = b. A matrix is a triangle, times sqrt 2 off the diagonal."""
    program = linearised(original)
    cubes = 1 + sum(block.size**3 for block in program.blocks)
    seconds = budget.seconds_left - STEPS_PER_LOOK * SECONDS_PER_CUBE * cubes
    if not program.width or seconds <= 0:
        return SDPSolution.empty(original, "time limit" if program.width else "stalled")
    unit = float(np.abs(program.cost).max()) or 1.0
    triangles = [np.triu_indices(block.size) for block in program.blocks]
    factors = [np.where(i == j, 1.0, math.sqrt(2)) for i, j in triangles]
    matrices = [program.rows, -program.inequalities.matrix]
    constants = [program.rhs, program.inequalities.constant]
    for block, (i, j), factor in zip(program.blocks, triangles, factors):
        entries = block.spread(program.width)[i * block.size + j]
        matrices.append(-sparse.diags_array(factor) @ entries)
        constants.append(0 * factor if block.constant is None else factor * block.constant[i, j])
    A = sparse.csc_matrix(sparse.vstack(matrices))
    sides = [block.size for block in program.blocks]
    result = scs.solve(
        {"A": A, "b": np.concatenate(constants), "c": program.cost / unit},
        {"z": len(program.rhs), "l": len(program.inequalities), "s": sides},
        verbose=verbose,
        time_limit_secs=0.0 if seconds == math.inf else seconds,
        eps_abs=ACCURACY,
        eps_rel=ACCURACY,
        max_iters=min(MAX_STEPS, int(MAX_WORK / cubes)),
    )
    info = result["info"]
    if info["status_val"] == INTERRUPTED:
        raise KeyboardInterrupt
    duals = np.nan_to_num(result["y"]) * unit
    multipliers, weights, *parts = np.split(duals, np.cumsum([len(c) for c in constants])[:-1])
    grams = [np.zeros((side, side)) for side in sides]
    for gram, (i, j), factor, part in zip(grams, triangles, factors, parts):
        gram[i, j] = gram[j, i] = part / factor
    error = float(np.nan_to_num(max(info["res_pri"], info["res_dual"], info["gap"]), nan=np.inf))
    solution = SDPSolution(
        STATUSES.get(info["status_val"], "stalled"),
        np.nan_to_num(result["x"]),
        -multipliers,
        weights,
        grams,
        error,
        central=False,
        steps=info["iter"] / STEPS_PER_LOOK,
    )
    return restricted(original, program, solution)
