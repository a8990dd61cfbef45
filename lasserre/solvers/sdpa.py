"""Export in the sparse SDPA format: minimise c'x with sum x_i F_i - F_0 positive semidefinite."""

import os

import numpy as np
from scipy import sparse

from ..relaxation.elimination import INCONSISTENT, NEGLIGIBLE, eliminate
from ..relaxation.program import Program


def write(program: Program, path: str | os.PathLike[str], gain: float, offset: float) -> None:
    """Write a linear program whose optimal value is `gain * cost + offset`, for a positive gain.

    The format has neither equalities nor a constant in the cost. The rows are eliminated, and
    a last variable, which is 1 at the optimum, carries the constant.
    """
    solved, width = eliminate(program.rows), len(program.cost)
    particular = solved.inverse.T @ program.rhs
    misfit = np.abs(program.rows @ particular - program.rhs).max(initial=0)
    if misfit > INCONSISTENT * np.abs(program.rhs).max(initial=0):
        raise ValueError(
            "the equalities contradict each other, which the SDPA format cannot express"
        )
    constant = gain * program.cost @ particular + offset
    cost = np.append(gain * program.cost @ solved.basis, constant)
    lines = [str(len(cost)), str(len(program.blocks) + 1)]
    lines.append(" ".join([*(str(block.size) for block in program.blocks), "1"]))
    lines.append(" ".join(map(repr, cost.tolist())))
    for number, block in enumerate(program.blocks, 1):
        i, j = np.triu_indices(block.size)
        fixed = sparse.csr_array(-block(particular)[i, j, None])
        entries = sparse.hstack(
            [fixed, block.spread(width)[i * block.size + j] @ solved.basis]
        ).tocoo()
        kept = np.abs(entries.data) > NEGLIGIBLE * np.abs(entries.data).max(initial=0)
        columns = (entries.col, i[entries.row] + 1, j[entries.row] + 1, entries.data)
        rows = zip(*(column[kept].tolist() for column in columns))
        lines += [f"{k} {number} {a} {b} {value!r}" for k, a, b, value in rows]
    sign = -1.0 if constant < 0 else 1.0
    lines += [f"{k} {len(program.blocks) + 1} 1 1 {sign}" for k in (0, len(cost))]
    with open(path, "w", encoding="ascii") as file:
        file.write("\n".join(lines) + "\n")
