"""The adapter to PICOS, which reaches QICS, CVXOPT and MOSEK."""

from __future__ import annotations

import importlib.util
import math
import warnings
from dataclasses import replace
from typing import Any

import cvxopt
import numpy as np
import picos
from scipy import sparse

from ..algebra.elimination import independent_columns
from ..budget import Budget
from ..common import Array
from .conic import linearised, restricted
from .program import SDP, SDPSolution, SolverStatus

# CVXOPT breaks down when asked for more than it can give, so it is asked again for less.
ACCURACIES = (1e-9, 1e-7)
# PICOS would let CVXOPT take a million steps.
MAX_STEPS = 80
# CVXOPT has no time limit, so its steps are counted, at this many operations a second.
OPERATIONS_PER_SECOND = 2e9
PROBLEM_STATUSES: dict[str, SolverStatus] = {"infeasible": "infeasible", "unbounded": "unbounded"}


def require(name: str) -> None:
    """Raise unless this solver, which is an extra of the package, can be used."""
    way_out = "Or leave solver='auto', or choose 'cvxopt' or 'scs', which need nothing more."
    if importlib.util.find_spec(name) is None:
        licence = " and its licence" if name == "mosek" else ""
        raise ValueError(
            f"solver={name!r} needs {name.upper()}{licence}, and it is not installed: run "
            f"`pip install {name}`, or install this package with the extra {name!r}. {way_out}"
        )
    if name != "mosek":
        return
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

    def __init__(self, program: SDP, gain: float, offset: float, variable: Any) -> None:
        self.program = program
        self.gain = gain
        self.variable = variable
        width = program.width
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
        self.inequalities = None
        if len(scalars := program.inequalities):
            levels = affine(variable, scalars.matrix, scalars.constant, "inequalities")
            self.inequalities = self.problem.add_constraint(levels >= 0)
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

    @property
    def constraints(self) -> list[Any]:
        return [c for c in (self.rows, self.inequalities, *self.blocks) if c is not None]

    def solution(self, error: float, claimed: str = "") -> SDPSolution:
        """The values that the last solve left. `claimed` is its word on the problem itself."""
        status = PROBLEM_STATUSES.get(claimed) or PROBLEM_STATUSES.get(self.problem.status)
        status = status or ("solved" if self.problem.status == "optimal" else "stalled")
        empty = SDPSolution.empty(self.program, "stalled" if status == "solved" else status)
        if any(constraint.dual is None for constraint in self.constraints):
            return empty

        def dual(constraint: Any) -> Array:
            return np.array(constraint.dual, dtype=float) / abs(self.gain)

        multipliers = empty.multipliers
        if self.rows is not None:
            multipliers[self.kept] = dual(self.rows).ravel()
        return SDPSolution(
            status,
            np.ravel(self.variable.value) if self.variable.valued else empty.variables,
            multipliers,
            empty.weights if self.inequalities is None else dual(self.inequalities).ravel(),
            [np.atleast_2d(dual(constraint)) for constraint in self.blocks],
            error if status == "solved" and self.variable.valued else np.inf,
        )


def solve(original: SDP, name: str, budget: Budget, verbose: bool) -> SDPSolution:
    program = linearised(original)
    if not program.width:
        return SDPSolution.empty(original, "stalled")
    gain = 1 / (float(np.abs(program.cost).max()) or 1.0)
    compiled = Compiled(program, gain, 0.0, picos.RealVariable("moments", program.width))
    solution = SDPSolution.empty(program, "time limit")
    entries = sum(block.size**2 for block in program.blocks) + len(program.inequalities)
    step_seconds = program.width**2 * (entries + program.width) / OPERATIONS_PER_SECOND
    failures: tuple[type[Exception], ...] = (ArithmeticError, ValueError, picos.SolutionFailure)
    if name == "mosek":
        import mosek

        failures += (mosek.Error,)
    for accuracy in ACCURACIES:
        if budget.expired or not budget.has_time_for(2 * step_seconds):
            break
        options: dict[str, Any] = {
            "solver": name,
            "*_tol": accuracy,
            "primals": None,
            "duals": None,
        }
        if budget.deadline < math.inf and name == "cvxopt":
            options["max_iterations"] = int(
                np.clip(budget.seconds_left / step_seconds, 1, MAX_STEPS)
            )
        elif budget.deadline < math.inf:
            options["timelimit"] = max(math.ceil(budget.seconds_left), 1)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                claimed = compiled.problem.solve(verbosity=int(verbose), **options).problemStatus
        except failures as error:
            solution = SDPSolution.empty(program, "stalled", f"{name} stopped with: {error}")
            continue
        solution = compiled.solution(10 * accuracy, claimed)
        if solution.status != "stalled":
            break
    return restricted(original, program, replace(solution, steps=MAX_STEPS))
