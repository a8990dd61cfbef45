"""The monomial relaxation on the unit ball, for CSDP and SCS, and the same problem in Drake."""

import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse

from .families import exponents


def monomial_blocks(dim: int, order: int) -> list[tuple[int, np.ndarray]]:
    """The side of each block, and its upper triangle as rows (moment, i, j, value)."""
    index = {monomial: k for k, monomial in enumerate(exponents(dim, 2 * order))}
    ball = [((), 1), *(((j, j), -1) for j in range(dim))]
    blocks = []
    for degree, weight in ((order, [((), 1)]), (order - 1, ball)):
        basis = exponents(dim, degree)
        pairs = itertools.combinations_with_replacement(enumerate(basis), 2)
        rows = [
            (index[tuple(sorted(a + b + m))], i, j, c)
            for (i, a), (j, b) in pairs
            for m, c in weight
        ]
        blocks.append((len(basis), np.array(rows)))
    return blocks


def write_sdpa(path: Path, dim: int, order: int, coefficients: np.ndarray) -> None:
    """The mass is 1, so moment 0 is the constant matrix, which SDPA subtracts."""
    blocks = monomial_blocks(dim, order)
    lines = [str(len(coefficients) - 1), "2", " ".join(str(side) for side, _ in blocks)]
    lines.append(" ".join(map(repr, coefficients[1:].tolist())))
    for number, (_, rows) in enumerate(blocks, 1):
        lines += [f"{k} {number} {i + 1} {j + 1} {c if k else -c}" for k, i, j, c in rows.tolist()]
    path.write_text("\n".join(lines) + "\n")


def csdp(path: Path, constant: float) -> float:
    output = subprocess.run(
        ["csdp", path.name], cwd=path.parent, capture_output=True, text=True
    ).stdout
    return float(re.search(r"Dual objective value: (\S+)", output)[1]) + constant


def scs_data(dim: int, order: int, coefficients: np.ndarray) -> tuple[dict, dict]:
    parts = []
    blocks = monomial_blocks(dim, order)
    for side, rows in blocks:
        k, i, j, c = rows.T
        places = i * side - i * (i - 1) // 2 + j - i
        shape = (side * (side + 1) // 2, len(coefficients))
        parts.append(sparse.csc_matrix((c * np.where(i == j, 1, 2**0.5), (places, k)), shape))
    matrix = sparse.vstack(parts, format="csc")
    data = {"A": -matrix[:, 1:], "b": matrix[:, 0].toarray().ravel(), "c": coefficients[1:]}
    return data, {"s": [side for side, _ in blocks]}


def scs(problem: tuple[dict, dict], constant: float) -> float:
    import scs

    return scs.solve(*problem, eps_abs=1e-6, eps_rel=1e-6, verbose=False)["info"]["pobj"] + constant


def drake(dim: int, order: int, coefficients: np.ndarray) -> float:
    """Build and solve, as Drake's tutorials do: f - bound - s * (1 - |x|^2) is a sum of squares."""
    from pydrake.solvers import MathematicalProgram, ScsSolver
    from pydrake.symbolic import Monomial, Polynomial, Variables

    program = MathematicalProgram()
    x = program.NewIndeterminates(dim, "x")
    (bound,) = program.NewContinuousVariables(1)
    powers = [np.bincount(np.array(m, int), minlength=dim) for m in exponents(dim, 2 * order)]
    f = Polynomial({Monomial(x, power): c for power, c in zip(powers, coefficients.tolist())})
    squares = program.NewSosPolynomial(Variables(x), 2 * order)[0]
    multiplier = program.NewSosPolynomial(Variables(x), 2 * order - 2)[0]
    rest = f - Polynomial(bound, Variables(x)) - multiplier * Polynomial(1 - x @ x)
    program.AddEqualityConstraintBetweenPolynomials(squares, rest)
    program.AddLinearCost(-bound)
    return ScsSolver().Solve(program).GetSolution(bound)
