"""The equalities of a moment problem, recombined so that they differ in scaled coordinates.

Monomials of high degree are nearly dependent, and far from the origin so are 1, x and x^2. What
such a row adds to the others is lost in floats: a solver drops it, or gives it a vast multiplier
whose rounding spoils the proof. So the row is replaced by itself less its projection on the others.
Floats choose the projection, and it is subtracted exactly. Each pass gains about 16 digits; see
S. M. Rump, "Inversion of extremely ill-conditioned matrices in floating-point".

The cost, the inequalities and the entries of matrices lose their projections too. Call them the
*functionals*, numbered in that order. Where the rows hold, each changes only by a constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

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
from ..sdp.program import SDP, Block, Inequalities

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
# With more functionals than this, only the cost loses its projection.
MOST_FUNCTIONALS = 2000


@dataclass(frozen=True, eq=False)
class _Change:
    """`matrix` gives the new rows `members` from the old ones.

    `taken` has, for some functionals, the multiples of the old rows that were subtracted.
    """

    members: list[int]
    matrix: fmpq_mat
    taken: dict[int, fmpq_mat]


@dataclass(frozen=True, eq=False)
class RecombinedRows:
    """The problem of `relaxation` holds polynomials that are in its own coordinates."""

    original: Problem
    relaxation: RelaxedProblem
    changes: list[_Change]
    # The old objective is the new one plus this.
    offset: float

    def _restore_rows(
        self, rows: Sequence[fmpq], others: Multipliers, has_cost: bool
    ) -> list[fmpq]:
        """The old rows' multipliers, which leave the same slack polynomials."""
        matrices = [matrix.ravel() for matrix in others.matrices]
        weights = np.concatenate([[-1.0 * has_cost], others.inequalities, *matrices])
        restored = list(rows)
        for change in self.changes:
            own = fmpq_mat([[rows[i] for i in change.members]]) * change.matrix
            for functional, taken in change.taken.items():
                own -= taken * rational(np.nan_to_num(weights[functional]))
            for i, value in zip(change.members, own.entries()):
                restored[i] = value
        return restored

    def restore(self, multipliers: Multipliers, has_cost: bool = True) -> Multipliers:
        if not np.isfinite(multipliers.rows).all():
            return multipliers
        rows = self._restore_rows(rationals(multipliers.rows).tolist(), multipliers, has_cost)
        return replace(multipliers, rows=to_floats(np.array(rows, dtype=object)))

    def restore_bound(self, found: DualBound, has_cost: bool = True) -> DualBound:
        """It is charged for the rounding of the offset, and of right-hand sides from floats."""
        multipliers = self.restore(found.multipliers, has_cost)
        offset = self.offset * has_cost
        rhs = self.original.program.rhs
        is_rounded = [not self.original.exact_constants and _is_rounded(b) for b in rhs.tolist()]
        charge = TERM_ROUNDING * (abs(offset) + np.abs(multipliers.rows * rhs) @ is_rounded)
        exact = found.exact
        if exact:
            exact = replace(exact, rows=self._restore_rows(exact.rows, found.multipliers, has_cost))
        return DualBound(found.value + offset - charge, multipliers, found.slacks, exact)


def _is_rounded(number: float) -> bool:
    """Whether a float is neither a short decimal nor an integer that floats hold exactly."""
    is_whole = number.is_integer() and abs(number) <= 2**53
    return not is_whole and float(f"{number:.{TYPED_DIGITS}g}") != number


def _constants(problem: Problem) -> list[fmpq]:
    """Those of the rows, of the inequalities and of the matrices."""
    if problem.exact_constants:
        return list(problem.exact_constants)
    program = problem.program
    matrices = [block(0 * program.cost).ravel() for block in program.blocks]
    floats = np.concatenate([program.rhs, program.inequalities.constant, *matrices])
    return list(map(read_float, floats.tolist()))


def _functionals(program: SDP) -> sparse.csr_array:
    matrices = [block.spread(program.width) for block in program.blocks]
    parts = [sparse.csr_array(program.cost[None]), program.inequalities.matrix, *matrices]
    return sparse.vstack(parts, format="csr")


def recombined(
    relaxation: RelaxedProblem, budget: Budget, exact: bool = False
) -> RecombinedRows | None:
    """None where the rows may stay as they are.

    For `exact` multipliers, the inequalities stay as they are, since theirs are floats here.
    """
    if not _needs_recombining(relaxation):
        return None
    program = relaxation.problem.program
    images = Images(relaxation, range(len(relaxation.spaces)), budget)
    matrix = _functionals(program)
    # A criterion's matrix is also the argument of the objective, which would have to change too.
    count = 1 + len(program.inequalities) if program.has_criterion else matrix.shape[0]
    count = 1 if exact or count > MOST_FUNCTIONALS else count
    functionals = [images.of_row(matrix, k) for k in range(count)]
    changes = []
    new_rows: dict[int, Vector] = {}
    for linked in _linked_rows(relaxation.even_rows):
        table = _Rows({i: images.of_row(program.rows, i) for i in linked}, budget)
        replaced = table.orthogonalise()
        new_rows.update(replaced)
        taken = table.project(functionals)
        if replaced or taken:
            changes.append(_Change(table.members, table.change, taken))
    return _changed(relaxation, changes, new_rows, functionals) if changes else None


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


class _Rows:
    """The independent ones among some rows, as a matrix of rationals."""

    def __init__(self, rows: dict[int, Vector], budget: Budget) -> None:
        self.budget = budget
        self.keys = list({key: None for row in rows.values() for key in row})
        lists = [[row.get(key, ZERO) for key in self.keys] for row in rows.values()]
        independent = _independent_rows(fmpq_mat(lists))
        self.members = np.array(list(rows))[independent].tolist()
        self._rows = [lists[k] for k in independent]
        self._floats = np.array(list(map(_in_floats, self._rows)))
        self.change = fmpq_mat(np.eye(len(self._rows), dtype=int).tolist())

    def _pay_for_pass(self) -> None:
        self.budget.reserve(self._floats.size * ENTRY_SECONDS)
        self.budget.charge(self._floats.size * ENTRY_SECONDS)

    def orthogonalise(self) -> dict[int, Vector]:
        """Replace the weak rows until none is left, and give all that were, by their numbers."""
        replaced: set[int] = set()
        for _ in range(MOST_PASSES):
            weak, factors = _weak_rows(self._floats)
            if not weak:
                break
            self._pay_for_pass()
            step = fmpq_mat(rationals(factors).tolist())
            change = self.change.tolist()
            products = (step * fmpq_mat(self._rows)).tolist(), (step * self.change).tolist()
            for k, row, recipe in zip(weak, *products):
                self._rows[k] = row
                change[k] = recipe
                self._floats[k] = _in_floats(row)
            self.change = fmpq_mat(change)
            replaced.update(weak)
        return {self.members[k]: dict(zip(self.keys, self._rows[k])) for k in sorted(replaced)}

    def project(self, functionals: list[Vector]) -> dict[int, fmpq_mat]:
        """Take from each functional, in place, what lies mostly in the span of the rows.

        Returns the multiples of the old rows that each one lost.
        """
        sizes = power_of_two(np.abs(self._floats).max(axis=1))
        scaled = (self._floats / sizes[:, None]).T
        taken: dict[int, fmpq_mat] = {}
        for _ in range(MOST_PASSES):
            lists = [[one.get(key, ZERO) for key in self.keys] for one in functionals]
            floats = np.array(list(map(_in_floats, lists))).T
            shares = la.lstsq(scaled, floats, lapack_driver="gelsy", check_finite=False)[0]
            left = np.linalg.norm(floats - scaled @ shares, axis=0)
            weak = np.flatnonzero(left < WEAK_ROW * np.linalg.norm(floats, axis=0)).tolist()
            if not weak:
                break
            self._pay_for_pass()
            step = fmpq_mat(rationals(shares.T[weak] / sizes).tolist())
            products = (step * fmpq_mat(self._rows)).tolist(), (step * self.change).tolist()
            for k, part, recipe in zip(weak, *products):
                add_multiple(functionals[k], dict(zip(self.keys, part)), -ONE)
                taken[k] = fmpq_mat([recipe]) + taken[k] if k in taken else fmpq_mat([recipe])
        return taken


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
    relaxation: RelaxedProblem,
    changes: list[_Change],
    new_rows: dict[int, Vector],
    functionals: list[Vector],
) -> RecombinedRows:
    """The problem with one more integral on each measure for each new row and functional."""
    problem = relaxation.problem
    moved = sorted({k for change in changes for k in change.taken})
    added = _integrals(relaxation, [*new_rows.values(), *(functionals[k] for k in moved)])
    reduced = problem.with_integrals(added)
    program = reduced.program
    height = len(program.rhs)

    # The rows and the functionals are one matrix here. What is replaced keeps only its scalars.
    places = [*new_rows, *(height + k for k in moved)]
    old = sparse.vstack([program.rows, _functionals(program)], format="coo")
    first = problem.starts[-1]
    old.data[np.isin(old.row, places) & (old.col < first)] = 0
    count = len(places) * len(added)
    entries = np.ones(count), (np.tile(places, len(added)), first + np.arange(count))
    matrix = sparse.csr_array(old + sparse.coo_array(entries, old.shape))

    stated = _constants(problem)
    constants = [*stated[:height], ZERO, *stated[height:]]
    for change in changes:
        rhs = fmpq_mat([[stated[i]] for i in change.members])
        for i, level in zip(change.members, (change.matrix * rhs).entries()):
            constants[i] = level
        for k, taken in change.taken.items():
            constants[height + k] += (taken * rhs)[0, 0]

    sizes = [height, 1, len(program.inequalities), *(block.size**2 for block in program.blocks)]
    floats = to_floats(np.array(constants, dtype=object))
    spans = [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]
    rows, cost, signs, *matrices = spans
    program = replace(
        program,
        cost=matrix[cost].toarray()[0],
        rows=matrix[rows],
        rhs=floats[rows],
        inequalities=Inequalities(matrix[signs], floats[signs]),
        blocks=[
            Block.of(matrix[span], floats[span].reshape(block.size, block.size))
            for span, block in zip(matrices, program.blocks)
        ],
    )
    restated = relaxation.restated(replace(reduced, program=program, exact_constants=None))
    return RecombinedRows(problem, restated, changes, float(floats[cost][0]))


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
