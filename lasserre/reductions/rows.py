"""The equalities of a moment problem, recombined so that they differ in scaled coordinates.

Far from the origin, 1, x and x^2 are nearly the same polynomial, and only their combinations have
a scale. Those are found in rational arithmetic, as an echelon form.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq, fmpq_mat
from scipy import sparse

from ..algebra.polynomial import Polynomial, degree_of
from ..algebra.rationals import ONE, TYPED_DIGITS, ZERO, rationals, read_float, to_float, to_floats
from ..algebra.scaling import Scaling
from ..algebra.series import Series
from ..certificates.decomposition import TERM_ROUNDING
from ..problem.problem import Integrals, Problem
from ..relaxation.relaxation import Multipliers

# Rows are recombined if some centre is this many units from the origin.
FAR_CENTRE = 3
# The exact echelon form of a larger table takes longer than the relaxation does.
MOST_ENTRIES = 40_000


@dataclass(frozen=True, eq=False)
class RecombinedRows:
    """`change` is a matrix. Its row 0 is the new cost, and the others are the new rows.

    Its column 0 stands for the old cost, and the others for the old rows.
    """

    problem: Problem
    change: fmpq_mat
    # The old objective is the new one plus this.
    offset: float

    def restore_rows(self, multipliers: Sequence[fmpq], has_cost: bool = True) -> list[fmpq]:
        """The old rows' multipliers, which leave the same slack polynomials."""
        combination = fmpq_mat([[ONE * has_cost, *(-value for value in multipliers)]]) * self.change
        return [-value for value in combination.entries()[1:]]

    def restore(self, multipliers: Multipliers, has_cost: bool = True) -> Multipliers:
        rows = self.restore_rows(rationals(multipliers.rows).tolist(), has_cost)
        return replace(multipliers, rows=to_floats(np.array(rows, dtype=object)))

    def allowance(self, restored: Multipliers, original: Problem) -> float:
        """What a bound owes to rounding: the offset's, and that of right-hand sides from floats."""
        rhs = original.program.rhs
        is_rounded = np.array([read_float(b).q > 10**TYPED_DIGITS for b in rhs.tolist()])
        return TERM_ROUNDING * (abs(self.offset) + np.abs(restored.rows * rhs) @ is_rounded)


def recombined(problem: Problem, scalings: Sequence[Scaling]) -> RecombinedRows | None:
    program = problem.program
    is_far = any(abs(c) > FAR_CENTRE * s for one in scalings for c, s in zip(one.centre, one.scale))
    has_series = any(isinstance(one.polynomials, Series) for one in problem.integrals)
    has_scalars = (program.rows.indices >= problem.starts[-1]).any()
    if not is_far or has_series or has_scalars or not len(program.rhs):
        return None
    forms = sparse.vstack([sparse.csr_array(program.cost[None]), program.rows], format="csr")
    polynomials = [problem.polynomials_of(forms[[i]]) for i in range(forms.shape[0])]
    change = _to_echelon_form(polynomials, scalings)
    return None if change is None else _changed(problem, polynomials, change)


def _to_echelon_form(
    polynomials: list[list[Polynomial]], scalings: Sequence[Scaling]
) -> list[list[fmpq]] | None:
    """The matrix `change`, from what the cost and each row integrate against each measure."""
    count = len(polynomials)
    expansions = [[s.expand(p) for s, p in zip(scalings, row)] for row in polynomials]
    keys = sorted(
        {(-degree_of(w), k, w) for row in expansions for k, p in enumerate(row) for w in p.terms}
    )
    if count * (len(keys) + count) > MOST_ENTRIES:
        return None
    cost, *rows = (
        [row[k].terms.get(word, ZERO) for _, k, word in keys]
        + [fmpq(int(i == j)) for j in range(count)]
        for i, row in enumerate(expansions)
    )
    echelon = fmpq_mat(rows).rref()[0].tolist()
    for row in echelon:
        pivot = next(k for k, value in enumerate(row) if value)
        if pivot < len(keys):
            cost = [a - cost[pivot] * b for a, b in zip(cost, row)]
    return [row[len(keys) :] for row in (cost, *echelon)]


def _changed(
    problem: Problem, polynomials: list[list[Polynomial]], change: list[list[fmpq]]
) -> RecombinedRows:
    def combination(row: list[fmpq], measure: int) -> Polynomial:
        return Polynomial.total(own[measure] * c for own, c in zip(polynomials, row) if c)

    added = [
        Integrals(tuple(combination(row, k) for row in change), {k: 1})
        for k in range(len(problem.sets))
    ]
    reduced = problem.with_integrals(added)
    moved = reduced.program
    count = len(change)
    first_added = problem.starts[-1]
    unused = sparse.csr_array((count, first_added))
    sums = sparse.hstack([unused, *[sparse.eye_array(count)] * len(added)], format="csr")
    sums.resize((count, moved.width))
    old_levels = fmpq_mat([[ZERO], *([read_float(b)] for b in problem.program.rhs.tolist())])
    levels = np.array([to_float(b) for b in (fmpq_mat(change) * old_levels).entries()])
    cost = np.where(np.arange(moved.width) < first_added, 0.0, moved.cost) + sums[[0]].toarray()[0]
    moved = replace(moved, cost=cost, rows=sums[1:], rhs=levels[1:])
    return RecombinedRows(replace(reduced, program=moved), fmpq_mat(change), -float(levels[0]))
