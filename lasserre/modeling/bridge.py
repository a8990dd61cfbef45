"""A relaxation as PICOS problems that the user may extend, and their solutions read back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import picos
from scipy import sparse

from ..algebra.families import Expansion
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import rational
from ..common import Array
from ..problem.problem import Integrals, Problem
from ..reductions.rows import RecombinedRows
from ..relaxation.relaxation import Multipliers, RelaxedProblem
from ..sdp import conic
from ..sdp.picos import Compiled, affine
from ..sdp.program import Block, Inequalities, SDPSolution

# PICOS asks this of a solver, unless it is told otherwise.
DEFAULT_ACCURACY = 1e-8


class Bridge:
    """The PICOS problems have the value `gain * cost + offset`, and any recombined `rows`."""

    def __init__(
        self, relaxation: RelaxedProblem, rows: RecombinedRows | None, gain: float, offset: float
    ) -> None:
        self.relaxation = relaxation
        self.gain = gain
        self._rows = rows
        self.offset = offset + (gain * rows.offset if rows else 0.0)
        self.program = conic.linearised((rows.relaxation if rows else relaxation).sdp)
        self.variable = picos.RealVariable("moments", self.program.width)
        self._compiled: list[Compiled] = []

    def compile(self) -> picos.Problem:
        self._compiled.append(Compiled(self.program, self.gain, self.offset, self.variable))
        return self._compiled[-1].problem

    def expression(self, matrix: sparse.csr_array, constant: Array) -> Any:
        """An affine function of the relaxation's moments."""
        if constant.ndim > 2:
            raise ValueError(f"PICOS has only vectors and matrices, not shape {constant.shape}")
        return affine(self.variable, self.relaxation.reduced(matrix), constant, "integral")

    def solution(self, problem: picos.Problem) -> SDPSolution:
        compiled = self._own(problem)
        if problem.status == "unsolved":
            raise ValueError("the PICOS problem has not been solved: call its solve() first")
        found = compiled.solution(DEFAULT_ACCURACY)
        solution = conic.restricted(self.relaxation.sdp, self.program, found)
        if self._rows is None:
            return solution
        solved = self._rows.relaxation
        multipliers = self._rows.restore(solved.multipliers(solution), not solution.is_ray)
        return self.relaxation.adopted(solved, solution, multipliers)

    def _own(self, problem: picos.Problem) -> Compiled:
        for compiled in self._compiled:
            if compiled.problem is problem:
                return compiled
        raise ValueError("problem must be one that this relaxation's to_picos() returned")

    def extended(
        self, problem: picos.Problem, solution: SDPSolution
    ) -> tuple[Problem, Multipliers] | None:
        """The problem with the user's constraints, if they are all linear in the moments."""
        compiled = self._own(problem)
        own = set(map(id, compiled.constraints))
        present = list(problem.constraints.values())
        if problem.objective.function is not compiled.objective or not own <= set(map(id, present)):
            return None
        added = [constraint for constraint in present if id(constraint) not in own]
        known = self.relaxation.multipliers(solution)
        if not added:
            return self.relaxation.problem, known
        whole, moments = self._with_all_moments()
        program = whole.program
        rows = [(program.rows, -program.rhs, known.rows)]
        scalars = [(program.inequalities.matrix, program.inequalities.constant, known.inequalities)]
        blocks = list(program.blocks)
        matrices = list(known.matrices)
        for constraint in added:
            is_matrix = isinstance(constraint, picos.constraints.LMIConstraint)
            is_linear = is_matrix or isinstance(constraint, picos.constraints.AffineConstraint)
            if not is_linear or constraint.variables != {self.variable}:
                return None
            is_equality = not is_matrix and constraint.is_equality()
            side = (
                constraint.psd if is_matrix else constraint.lmr if is_equality else constraint.ge0
            )
            linear, constant = side.scipy_sparse_matrix_form({self.variable: 0}, dense_b=True)
            entries = sparse.coo_array(linear)
            constant = np.ravel(constant)
            places = (entries.row, self.relaxation.free[entries.col])
            matrix = (
                sparse.csr_array((entries.data, places), (len(constant), self.relaxation.width))
                @ moments
            )
            dual = (
                0 * constant
                if constraint.dual is None
                else np.ravel(constraint.dual, "F") / abs(self.gain)
            )
            if is_matrix:
                blocks.append(Block.of(matrix, constant.reshape(side.shape)))
                matrices.append(dual.reshape(side.shape))
            else:
                (rows if is_equality else scalars).append((matrix, constant, dual))
        (equal, levels, multipliers), (above, constants, weights) = map(_joined, (rows, scalars))
        program = replace(
            program,
            rows=equal,
            rhs=-levels,
            inequalities=Inequalities(above, constants),
            blocks=blocks,
        )
        return replace(whole, program=program), Multipliers(multipliers, weights, matrices)

    def _with_all_moments(self) -> tuple[Problem, sparse.csr_array]:
        """The problem with each moment as one more integral, and the moments in its variables."""
        relaxation = self.relaxation
        added = []
        for k, (space, unit) in enumerate(zip(relaxation.spaces, relaxation.units.masses)):
            module = space.module
            words = (Expansion({word: 1 / rational(unit)}, module.family) for word in space.index)
            polynomials: tuple[Polynomial, ...] = tuple(map(module.scaling.restore, words))
            added.append(Integrals(polynomials, {k: 1}))
        whole = relaxation.problem.with_integrals(added)
        first = relaxation.problem.starts[-1]
        factors = np.append(np.ones(relaxation.starts[-1]), 1 / relaxation.units.scalars)
        return whole, sparse.diags_array(
            factors, offsets=first, shape=(relaxation.width, whole.program.width)
        ).tocsr()


def _joined(
    parts: list[tuple[sparse.csr_array, Array, Array]],
) -> tuple[sparse.csr_array, Array, Array]:
    matrices, constants, duals = zip(*parts)
    return sparse.vstack(matrices, format="csr"), np.concatenate(constants), np.concatenate(duals)
