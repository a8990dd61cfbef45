"""A relaxation as PICOS problems that the user may extend, and their solutions read back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import picos
from scipy import sparse

from ..common import Array
from ..hierarchy.moments import Findings, examine
from ..hierarchy.representation import Representation
from ..relaxation.assembly import Assembly
from ..relaxation.program import Answer, Block
from ..solvers import conic
from ..solvers.dispatch import Solver
from ..solvers.picos import Compiled, affine
from .affine import Affine
from .solution import Solution

if TYPE_CHECKING:
    from .relaxation import Relaxation

DEFAULT_ACCURACY = 1e-8  # What PICOS asks of a solver unless told otherwise.


class Bridge:
    def __init__(self, relaxation: Relaxation) -> None:
        self.relaxation, self.assembly = relaxation, relaxation.assembly
        self.program = conic.linearised(self.assembly.program)
        self.variable = picos.RealVariable("moments", len(self.program.cost))
        self._compiled: list[Compiled] = []

    def compile(self) -> Any:
        self._compiled.append(
            Compiled(self.program, *self.relaxation.gain_and_offset(), self.variable)
        )
        return self._compiled[-1].problem

    def expression(self, expression: Affine) -> Any:
        if len(expression.shape) > 2:
            raise ValueError(f"PICOS has only vectors and matrices, not shape {expression.shape}")
        matrix = self.assembly.reduced(self.relaxation.functional(expression))
        return affine(self.variable, matrix, expression.constant, "integral")

    def decode(self, problem: Any, tol: float) -> Solution:
        compiled = next((one for one in self._compiled if one.problem is problem), None)
        if compiled is None:
            raise ValueError("problem must be one that this relaxation's to_picos() returned")
        if problem.status == "unsolved":
            raise ValueError("the PICOS problem has not been solved: call its solve() first")
        answer = conic.restricted(
            self.assembly.program, self.program, compiled.answer(DEFAULT_ACCURACY)
        )
        extended = self._extended(problem, compiled, answer)
        if extended is not None:
            found = examine(
                *extended, Solver("auto", may_fall_back=False), tol, self.relaxation.accepts
            )
            return Solution.of(
                self.relaxation, found, f"only order {self.relaxation.order} was solved"
            )
        return self._unchecked(problem, answer, tol)

    def _extended(
        self, problem: Any, compiled: Compiled, answer: Answer
    ) -> tuple[Assembly, Answer] | None:
        """The problem with the user's constraints, if they are all linear in the moments."""
        own = {
            id(constraint)
            for constraint in [compiled.rows, *compiled.blocks]
            if constraint is not None
        }
        present = list(problem.constraints.values())
        if problem.objective.function is not compiled.objective or not own <= set(map(id, present)):
            return None
        data, gain = self.assembly.data, abs(compiled.gain)
        rows, rhs, multipliers = [data.rows], [data.rhs], [answer.multipliers]
        matrices, grams = list(data.matrices), list(answer.grams)
        for constraint in (c for c in present if id(c) not in own):
            is_matrix = isinstance(constraint, picos.constraints.LMIConstraint)
            linear = is_matrix or isinstance(constraint, picos.constraints.AffineConstraint)
            if not linear or constraint.variables != {self.variable}:
                return None
            equality = not is_matrix and constraint.is_equality()
            side = constraint.psd if is_matrix else constraint.lmr if equality else constraint.ge0
            matrix, constant = self._on_moments(side)
            dual = (
                np.zeros(len(constant))
                if constraint.dual is None
                else np.ravel(constraint.dual, "F") / gain
            )
            if equality:
                rows.append(matrix)
                rhs.append(-constant)
                multipliers.append(dual)
            elif is_matrix:
                matrices.append(Block.of(matrix, constant.reshape(side.shape)))
                grams.append(dual.reshape(side.shape))
            else:
                matrices += [
                    Block.of(matrix[[i]], c) for i, c in enumerate(constant.reshape(-1, 1, 1))
                ]
                grams += list(dual.reshape(-1, 1, 1))
        data = replace(
            data, rows=sparse.vstack(rows, format="csr"), rhs=np.concatenate(rhs), matrices=matrices
        )
        answer = replace(answer, multipliers=np.concatenate(multipliers), grams=grams)
        return Assembly(self.assembly.spaces, data), answer

    def _on_moments(self, expression: Any) -> tuple[sparse.csr_array, Array]:
        """A PICOS expression, by columns, as a matrix on all moments and a constant."""
        linear, constant = expression.scipy_sparse_matrix_form({self.variable: 0}, dense_b=True)
        entries = sparse.coo_array(linear)
        parts = (entries.data, (entries.row, self.assembly.free[entries.col]))
        return sparse.csr_array(parts, (len(expression), self.relaxation.width)), np.ravel(constant)

    def _unchecked(self, problem: Any, answer: Answer, tol: float) -> Solution:
        """The atoms of a flat solution, with no claim about the changed problem."""
        found = Findings(self.assembly, answer, tol)
        if answer.verdict == "solved":
            reader = Representation(self.assembly, answer, self.assembly.data, 1.0)
            if all(reading.flat for reading in reader.readings):
                found = replace(found, atoms=reader.read_off(), flat=True)
        message = (
            "Nothing is checked: the objective was changed, or a constraint is not linear in the "
            "moments. The value is the solver's, and so are the atoms, if its solution is flat."
        )
        value = float(problem.value) if answer.verdict == "solved" else np.nan
        return replace(
            Solution.of(self.relaxation, found, ""),
            message=message,
            value=value,
            relaxation_value=value,
        )
