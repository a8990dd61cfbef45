"""The equalities of a moment problem, recombined so that they differ in scaled coordinates.

Monomials of high degree are nearly dependent, and far from the origin so are 1, x and x^2. What
such a row adds to the others is lost in floats: a solver drops it, or gives it a vast multiplier
whose rounding spoils the proof. So the row is replaced by itself less its projection on the others.
Floats choose the projection, and it is subtracted exactly. Each pass gains about 16 digits; see
S. M. Rump, "Inversion of extremely ill-conditioned matrices in floating-point".
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as la
from flint import fmpq, fmpq_mat, nmod_mat
from scipy import sparse

from ..algebra.families import Expansion
from ..algebra.polynomial import Word
from ..algebra.rationals import (
    EPSILON,
    ONE,
    TYPED_DIGITS,
    ZERO,
    rational,
    rationals,
    read_float,
    to_float,
    to_floats,
)
from ..budget import Budget
from ..certificates.cones import Vector, add_multiple
from ..certificates.decomposition import TERM_ROUNDING
from ..certificates.duality import DualBound
from ..certificates.images import Images
from ..common import Array
from ..problem.problem import Integrals, Problem
from ..relaxation.relaxation import Multipliers, RelaxedProblem, power_of_two

# Rows are recombined if some centre is this many units from the origin,
FAR_CENTRE = 3
# or if a pivot lies between these numbers. A smaller one is the rounding of an exact dependence.
DOUBTFUL_PIVOTS = (1e-14, 1e-9)
# A row is replaced if less than this share of it lies outside the span of the rows before it.
WEAK_ROW = 0.05
MOST_PASSES = 12
# The exact products for a larger table of rows and moments would take minutes.
MOST_ENTRIES = 3_000_000
# One exact pass takes about this long for each entry of the table.
ENTRY_SECONDS = 3e-6
# Exact dependences are found modulo this prime. A false one would only leave a row as it is.
PRIME = 2**61 - 1
# This number stands for the cost among those of the rows.
COST = -1


@dataclass(frozen=True, eq=False)
class _Change:
    """`matrix` gives the new rows `members`, and lastly the new cost, from the old ones."""

    members: list[int]
    matrix: fmpq_mat


@dataclass(frozen=True, eq=False)
class RecombinedRows:
    """The problem of `relaxation` holds polynomials that are in its own coordinates."""

    original: Problem
    relaxation: RelaxedProblem
    changes: list[_Change]
    # The old objective is the new one plus this.
    offset: float

    def _restore_rows(self, multipliers: Sequence[fmpq], has_cost: bool = True) -> list[fmpq]:
        """The old rows' multipliers, which leave the same slack polynomials."""
        restored = list(multipliers)
        for change in self.changes:
            own = fmpq_mat([[*(multipliers[i] for i in change.members), -ONE * has_cost]])
            for i, value in zip(change.members, (own * change.matrix).entries()):
                restored[i] = value
        return restored

    def restore(self, multipliers: Multipliers, has_cost: bool = True) -> Multipliers:
        if not np.isfinite(multipliers.rows).all():
            return multipliers
        rows = self._restore_rows(rationals(multipliers.rows).tolist(), has_cost)
        return replace(multipliers, rows=to_floats(np.array(rows, dtype=object)))

    def restore_bound(self, found: DualBound, has_cost: bool = True) -> DualBound:
        """It is charged for the rounding of the offset, and of right-hand sides from floats."""
        multipliers = self.restore(found.multipliers, has_cost)
        offset = self.offset * has_cost
        rhs = self.original.program.rhs
        is_rounded = np.array([read_float(b).q > 10**TYPED_DIGITS for b in rhs.tolist()])
        charge = TERM_ROUNDING * (abs(offset) + np.abs(multipliers.rows * rhs) @ is_rounded)
        exact = found.exact
        if exact:
            exact = replace(exact, rows=self._restore_rows(exact.rows, has_cost))
        return DualBound(found.value + offset - charge, multipliers, found.slacks, exact)


def recombined(relaxation: RelaxedProblem, budget: Budget) -> RecombinedRows | None:
    """None where the rows may stay as they are."""
    if not _needs_recombining(relaxation):
        return None
    program = relaxation.problem.program
    images = Images(relaxation, range(len(relaxation.spaces)), budget)
    cost = images.of_cost()
    changes = []
    new_rows: dict[int, Vector] = {}
    for linked in _linked_rows(relaxation.even_rows):
        table = _Table({i: images.of_row(program.rows, i) for i in linked}, cost, budget)
        if replaced := table.orthogonalise():
            changes.append(_Change(table.members, table.change))
            new_rows.update(table.vectors(replaced))
            cost = new_rows.pop(COST, cost)
    return _changed(relaxation, changes, new_rows, cost) if changes else None


def _needs_recombining(relaxation: RelaxedProblem) -> bool:
    problem = relaxation.problem
    rows = problem.program.rows
    has_scalars = (rows.indices >= problem.starts[-1]).any()
    is_affordable = 0 < rows.shape[0] * relaxation.width <= MOST_ENTRIES
    if problem.has_any_series or has_scalars or not is_affordable:
        return False
    for space in relaxation.spaces:
        scaling = space.module.scaling
        if any(abs(c) > FAR_CENTRE * s for c, s in zip(scaling.centre, scaling.scale)):
            return True
    dense = relaxation.even_rows.toarray()
    dense = dense[np.ix_(dense.any(axis=1), dense.any(axis=0))]
    if len(dense) < 2:
        return False
    pivots = np.abs(la.qr(dense.T, mode="r", pivoting=True, check_finite=False)[0].diagonal())
    least, most = DOUBTFUL_PIVOTS
    return bool(((least < pivots) & (pivots < most)).any())


def _linked_rows(rows: sparse.csr_array) -> list[list[int]]:
    """Groups of rows that share no moment with each other, each with its shortest rows first.

    Short rows then stay as they are, and those are the ones that bound the masses.
    """
    from scipy.sparse.csgraph import connected_components

    pattern = rows != 0
    labels = connected_components(pattern @ pattern.T, directed=False)[1]
    lengths = np.diff(pattern.indptr)
    groups: dict[int, list[int]] = {}
    for i in np.argsort(lengths, kind="stable").tolist():
        if lengths[i]:
            groups.setdefault(labels[i], []).append(i)
    return list(groups.values())


class _Table:
    """The independent ones among some rows, and below them the cost, as a matrix of rationals."""

    def __init__(self, rows: dict[int, Vector], cost: Vector, budget: Budget) -> None:
        self.budget = budget
        self.keys = list({key: None for row in rows.values() for key in row})
        self._cost_elsewhere = {key: cost[key] for key in cost.keys() - self.keys}
        lists = [[row.get(key, ZERO) for key in self.keys] for row in (*rows.values(), cost)]
        independent = _independent_rows(fmpq_mat(lists[:-1]))
        self.members = np.array(list(rows))[independent].tolist()
        self._rows = [lists[k] for k in [*independent, -1]]
        self.change = fmpq_mat(np.eye(len(self._rows), dtype=int).tolist())

    def orthogonalise(self) -> set[int]:
        """Replace the weak rows until none is left, and give the places of all that were."""
        floats = np.array(list(map(_in_floats, self._rows)))
        replaced: set[int] = set()
        for _ in range(MOST_PASSES):
            self.budget.reserve(floats.size * ENTRY_SECONDS)
            weak, factors = _weak_rows(floats)
            if not weak:
                break
            self.budget.charge(floats.size * ENTRY_SECONDS)
            step = fmpq_mat(rationals(factors).tolist())
            change = self.change.tolist()
            products = (step * fmpq_mat(self._rows)).tolist(), (step * self.change).tolist()
            for k, row, recipe in zip(weak, *products):
                self._rows[k] = row
                change[k] = recipe
                floats[k] = _in_floats(row)
            self.change = fmpq_mat(change)
            replaced.update(weak)
        return replaced

    def vectors(self, places: set[int]) -> dict[int, Vector]:
        numbers = [*self.members, COST]
        vectors = {numbers[k]: dict(zip(self.keys, self._rows[k])) for k in sorted(places)}
        if COST in vectors:
            add_multiple(vectors[COST], self._cost_elsewhere, ONE)
        return vectors


def _in_floats(row: list[fmpq]) -> list[float]:
    return [to_float(value) if value else 0.0 for value in row]


def _independent_rows(matrix: fmpq_mat) -> list[int]:
    """The rows that are not combinations of earlier ones."""
    echelon, rank = nmod_mat(matrix.numer_denom()[0].transpose(), PRIME).rref()
    pivots: list[int] = []
    for column in range(echelon.ncols()):
        if len(pivots) < rank and echelon[len(pivots), column]:
            pivots.append(column)
    return pivots


def _weak_rows(rows: Array) -> tuple[list[int], Array]:
    """The rows that nearly lie in the span of those before, and combinations that are the rest."""
    sizes = power_of_two(np.abs(rows).max(axis=1))
    # A column of zeros keeps the factor square where the rows span everything.
    scaled = np.column_stack([rows / sizes[:, None], np.zeros(len(rows))])
    triangle = la.qr(scaled.T, mode="r", check_finite=False)[0][: len(rows)]
    pivots = np.abs(triangle.diagonal())
    weak = np.flatnonzero(pivots < WEAK_ROW * np.linalg.norm(scaled, axis=1))
    np.fill_diagonal(triangle, np.copysign(np.maximum(pivots, EPSILON), triangle.diagonal()))
    inverse = la.lapack.dtrtri(triangle)[0].T[weak]
    factors = inverse * (triangle.diagonal() * sizes)[weak, None] / sizes
    factors[np.arange(len(weak)), weak] = 1.0
    is_finite = np.isfinite(factors).all(axis=1)
    return weak[is_finite].tolist(), factors[is_finite]


def _changed(
    relaxation: RelaxedProblem, changes: list[_Change], new_rows: dict[int, Vector], cost: Vector
) -> RecombinedRows:
    """The problem with one more integral on each measure for each new row, and for the cost."""
    problem = relaxation.problem
    added = _integrals(relaxation, [*new_rows.values(), cost])
    reduced = problem.with_integrals(added)
    moved = reduced.program
    count = len(new_rows) + 1
    first = problem.starts[-1]
    unused = sparse.csr_array((count, first))
    sums = sparse.hstack([unused, *[sparse.eye_array(count)] * len(added)], format="csr")
    sums.resize((count, moved.width))
    sources = np.arange(len(moved.rhs))
    sources[list(new_rows)] = len(moved.rhs) + np.arange(len(new_rows))
    rhs = moved.rhs.copy()
    offset = ZERO
    for change in changes:
        old = fmpq_mat([*([read_float(b)] for b in rhs[change.members].tolist()), [ZERO]])
        *levels, lost = (change.matrix * old).entries()
        rhs[change.members] = list(map(to_float, levels))
        offset -= lost
    scalars_cost = np.where(np.arange(moved.width) < first, 0.0, moved.cost)
    moved = replace(
        moved,
        cost=scalars_cost + sums[[-1]].toarray()[0],
        rows=sparse.vstack([moved.rows, sums], format="csr")[sources],
        rhs=rhs,
    )
    restated = relaxation.restated(replace(reduced, program=moved))
    return RecombinedRows(problem, restated, changes, to_float(offset))


def _integrals(relaxation: RelaxedProblem, vectors: list[Vector]) -> list[Integrals]:
    """For each measure, what the vectors integrate against it."""
    inverses = [1 / rational(unit) for unit in relaxation.units.masses]
    terms: list[list[dict[Word, fmpq]]] = [[{} for _ in vectors] for _ in inverses]
    for i, vector in enumerate(vectors):
        for (k, word), value in vector.items():
            if k >= 0 and value:
                terms[k][i][word] = value * inverses[k]
    return [
        Integrals(tuple(Expansion(one, space.module.family) for one in own), {k: 1})
        for k, (own, space) in enumerate(zip(terms, relaxation.spaces))
    ]
