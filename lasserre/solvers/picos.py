"""The adapter to PICOS, which reaches QICS, CVXOPT and MOSEK."""

from __future__ import annotations

import importlib.util
import math
import time
import warnings
from dataclasses import replace
from typing import Any

import cvxopt
import numpy as np
import picos
from scipy import sparse

from ..common import Array
from ..relaxation.elimination import independent_columns
from ..relaxation.program import Answer, Program, Verdict
from .conic import linearised, restricted

# CVXOPT breaks down when asked for more than it can give, so ask again for less.
ACCURACIES = (1e-9, 1e-7)
MAX_STEPS = 80  # PICOS would let CVXOPT take a million.
VERDICTS: dict[str, Verdict] = {
    "optimal": "solved",
    "infeasible": "infeasible",
    "unbounded": "unbounded",
}


def require_mosek() -> None:
    way_out = "Leave solver='auto', which needs neither, or choose 'qics', 'cvxopt' or 'scs'."
    if importlib.util.find_spec("mosek") is None:
        raise ValueError(
            "solver='mosek' needs MOSEK (the extra 'mosek') and its licence; it is not "
            f"installed. {way_out}"
        )
    import mosek

    try:
        with mosek.Env() as environment:
            environment.checkoutlicense(mosek.feature.pts)
    except mosek.Error as error:
        raise ValueError(
            f"solver='mosek' found no valid MOSEK licence ({error}). {way_out}"
        ) from None


def affine(variable: Any, matrix: sparse.csr_array, constant: Array, name: str) -> Any:
    """`matrix @ variable + constant`, in the shape of `constant`; both are flattened by rows."""
    shape = (*constant.shape, 1, 1)[:2]
    entries = matrix.tocoo()
    row, column = np.divmod(entries.row.astype(np.int64), shape[1])
    places = (cvxopt.matrix(column * shape[0] + row), cvxopt.matrix(entries.col.astype(np.int64)))
    linear = cvxopt.spmatrix(cvxopt.matrix(entries.data), *places, (constant.size, len(variable)))
    parts = {variable: linear, (): cvxopt.matrix(constant.ravel(order="F").astype(float))}
    return picos.expressions.AffineExpression(name, shape, parts)


class Compiled:
    """A program with a linear cost as a `picos.Problem`, of value `gain * cost + offset`."""

    def __init__(self, program: Program, gain: float, offset: float, variable: Any) -> None:
        self.program, self.gain, self.variable, width = program, gain, variable, len(program.cost)
        # MOSEK may import and have no licence, so PICOS must not choose it unasked.
        self.problem = picos.Problem(solver="cvxopt", max_iterations=MAX_STEPS)
        self.kept = np.arange(len(program.rhs))
        if not program.separable and len(self.kept) > 1:
            rows = np.column_stack([program.rows.toarray(), program.rhs])
            self.kept = independent_columns(rows.T / (np.abs(rows).max(axis=1) + 1e-300))
        self.rows = None
        if len(self.kept):
            misfit = affine(variable, program.rows[self.kept], -program.rhs[self.kept], "rows")
            self.rows = self.problem.add_constraint(misfit == 0)
        self.blocks = []
        for number, block in enumerate(program.blocks):
            constant = np.zeros((block.size,) * 2) if block.constant is None else block.constant
            matrix = affine(variable, block.spread(width), constant, f"M{number}")
            self.blocks.append(
                self.problem.add_constraint(matrix >> 0 if block.size > 1 else matrix >= 0)
            )
        cost = sparse.csr_array(gain * program.cost[None])
        self.objective = affine(variable, cost, np.array([offset]), "objective")
        self.problem.set_objective("min" if gain > 0 else "max", self.objective)

    def answer(self, error: float) -> Answer:
        """The values that the last solve left in the problem."""
        verdict = VERDICTS.get(self.problem.status, "failed")
        duals = [constraint.dual for constraint in self.blocks]
        if not self.variable.valued or any(dual is None for dual in duals):
            return Answer.empty(self.program, "failed" if verdict == "solved" else verdict)
        multipliers = np.zeros(len(self.program.rhs))
        if self.rows is not None and self.rows.dual is not None:
            multipliers[self.kept] = np.ravel(self.rows.dual) / abs(self.gain)
        grams = [np.atleast_2d(np.array(dual)) / abs(self.gain) for dual in duals]
        return Answer(verdict, np.ravel(self.variable.value), multipliers, grams, error)


def solve(original: Program, name: str, deadline: float) -> Answer:
    program = linearised(original)
    if not len(program.cost):
        return Answer.empty(original, "failed")
    gain = 1 / (float(np.abs(program.cost).max()) or 1.0)
    compiled = Compiled(program, gain, 0.0, picos.RealVariable("moments", len(program.cost)))
    answer = Answer.empty(program, "failed")
    for accuracy in ACCURACIES:
        options: dict[str, Any] = {
            "solver": name,
            "*_tol": accuracy,
            "primals": None,
            "duals": None,
        }
        if deadline < math.inf and name != "cvxopt":
            options["timelimit"] = max(math.ceil(deadline - time.monotonic()), 1)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                compiled.problem.solve(**options)
        except (ArithmeticError, ValueError, picos.SolutionFailure) as error:
            answer = replace(answer, note=f"{name} stopped with: {error}")
            continue
        answer = compiled.answer(10 * accuracy)
        if answer.verdict != "failed":
            break
    return restricted(original, program, answer)
