"""The adapter to SCS, a first-order solver."""

import math
import time

import numpy as np
import scs
from scipy import sparse

from ..relaxation.program import Answer, Program, Verdict
from .conic import linearised, restricted

ACCURACY = 1e-10
MAX_STEPS = 50_000
MAX_WORK = 2e12  # Steps times the cubes of the sides: some minutes of eigenvalue decompositions.
VERDICTS: dict[int, Verdict] = {1: "solved", 2: "solved", -1: "unbounded", -2: "infeasible"}
INTERRUPTED = -5


def solve(original: Program, deadline: float) -> Answer:
    """SCS minimises c'x with Ax + s = b; a matrix is its lower triangle, off-diagonals times sqrt
    2.
    """
    program = linearised(original)
    width, price = len(program.cost), float(np.abs(program.cost).max(initial=0)) or 1.0
    if not width:
        return Answer.empty(original, "failed")
    triangles = [np.triu_indices(block.size) for block in program.blocks]
    factors = [np.where(i == j, 1.0, math.sqrt(2)) for i, j in triangles]
    matrices, constants = [program.rows], [program.rhs]
    for block, (i, j), factor in zip(program.blocks, triangles, factors):
        matrices.append(-sparse.diags_array(factor) @ block.spread(width)[i * block.size + j])
        constants.append(0 * factor if block.constant is None else factor * block.constant[i, j])
    A = sparse.csc_matrix(sparse.vstack(matrices))
    data = {"A": A, "b": np.concatenate(constants), "c": program.cost / price}
    cones = {"z": len(program.rhs), "s": [block.size for block in program.blocks]}
    seconds = 0.0 if deadline == math.inf else max(deadline - time.monotonic(), 1e-3)
    steps = min(MAX_STEPS, int(MAX_WORK / (1 + sum(block.size**3 for block in program.blocks))))
    options = {"eps_abs": ACCURACY, "eps_rel": ACCURACY, "max_iters": steps}
    result = scs.solve(data, cones, verbose=False, time_limit_secs=seconds, **options)
    info = result["info"]
    if info["status_val"] == INTERRUPTED:
        raise KeyboardInterrupt
    variables, duals = np.nan_to_num(result["x"]), np.nan_to_num(result["y"]) * price
    multipliers, *parts = np.split(duals, np.cumsum([len(c) for c in constants])[:-1])
    grams = [np.zeros((block.size, block.size)) for block in program.blocks]
    for gram, (i, j), factor, part in zip(grams, triangles, factors, parts):
        gram[i, j] = gram[j, i] = part / factor
    error = float(np.nan_to_num(max(info["res_pri"], info["res_dual"], info["gap"]), nan=np.inf))
    verdict = VERDICTS.get(info["status_val"], "failed")
    answer = Answer(verdict, variables, -multipliers, grams, error, central=False)
    return restricted(original, program, answer)
