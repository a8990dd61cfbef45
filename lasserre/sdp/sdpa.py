"""Export in the sparse SDPA format: minimise c'x with sum x_i F_i - F_0 positive semidefinite."""

import os

import numpy as np
from scipy import sparse

from ..algebra.elimination import INCONSISTENT, NEGLIGIBLE_ENTRY, eliminate
from ..common import Array
from .program import SDP

REFINEMENTS = 3


def write(program: SDP, path: str | os.PathLike[str], gain: float, offset: float) -> None:
    """Write a linear program whose optimal value is `gain * cost + offset`, for a positive gain.

    The format has neither equalities nor a constant in the cost. The rows are eliminated, and
    a last variable, which is 1 at the optimum, carries the constant.
    """
    solved = eliminate(program.rows)
    particular = np.zeros(program.width)
    # Rows that nearly depend on each other have a rough inverse, which refinement makes up for.
    for _ in range(REFINEMENTS):
        particular += solved.inverse.T @ (program.rhs - program.rows @ particular)
    misfit = np.abs(program.rows @ particular - program.rhs).max(initial=0)
    if misfit > INCONSISTENT * np.abs(program.rhs).max(initial=0):
        raise ValueError(
            "the equalities contradict each other, which the SDPA format cannot express"
        )
    constant = gain * program.cost @ particular + offset
    cost = np.append(gain * program.cost @ solved.basis, constant)
    scalars = program.inequalities
    last = len(program.blocks) + 1
    # A negative size marks a diagonal block. It holds the inequalities and the last variable.
    sizes = [*(block.size for block in program.blocks), -len(scalars) - 1]
    lines = [
        str(len(cost)),
        str(last),
        " ".join(map(str, sizes)),
        " ".join(map(repr, cost.tolist())),
    ]

    def add(number: int, i: Array, j: Array, fixed: Array, matrix: sparse.csr_array) -> None:
        entries = sparse.hstack([sparse.csr_array(-fixed[:, None]), matrix @ solved.basis]).tocoo()
        kept = np.abs(entries.data) > NEGLIGIBLE_ENTRY * np.abs(entries.data).max(initial=0)
        columns = (entries.col, i[entries.row] + 1, j[entries.row] + 1, entries.data)
        rows = zip(*(column[kept].tolist() for column in columns))
        lines.extend(f"{k} {number} {a} {b} {value!r}" for k, a, b, value in rows)

    for number, block in enumerate(program.blocks, 1):
        i, j = np.triu_indices(block.size)
        add(number, i, j, block(particular)[i, j], block.spread(program.width)[i * block.size + j])
    diagonal = np.arange(len(scalars))
    add(last, diagonal, diagonal, scalars(particular), scalars.matrix)
    sign = -1.0 if constant < 0 else 1.0
    lines += [f"{k} {last} {len(scalars) + 1} {len(scalars) + 1} {sign}" for k in (0, len(cost))]
    with open(path, "w", encoding="ascii") as file:
        file.write("\n".join(lines) + "\n")
