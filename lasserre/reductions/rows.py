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
from flint import fmpq
from scipy import sparse

from ..algebra.expansion_table import ExpansionTable
from ..algebra.rationals import EPSILON, TYPED_DIGITS, ZERO, rationals, read_float, to_floats
from ..algebra.whole_rows import WholeRows
from ..budget import Budget
from ..certificates.decomposition import TERM_ROUNDING
from ..certificates.duality import DualBound
from ..certificates.images import Images
from ..common import Array
from ..problem.problem import Integrals, Problem
from ..relaxation.relaxation import Multipliers, RelaxedProblem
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
ENTRY_SECONDS = 1e-6
# With more functionals than this, only the cost loses its projection.
MOST_FUNCTIONALS = 2000


@dataclass(frozen=True, eq=False)
class RecombinedRows:
    """The problem of `relaxation` holds polynomials that are in its own coordinates.

    `table` has the rows, and then the functionals that were allowed to change.
    """

    original: Problem
    relaxation: RelaxedProblem
    table: WholeRows
    # The old objective is the new one plus this.
    offset: float

    def _restore_rows(
        self, rows: Sequence[fmpq], others: Multipliers, has_cost: bool
    ) -> list[fmpq]:
        """The old rows' multipliers, which leave the same slack polynomials."""
        matrices = [matrix.ravel() for matrix in others.matrices]
        weights = np.concatenate([[-1.0 * has_cost], others.inequalities, *matrices])
        weights = np.nan_to_num(weights[: len(self.table.floats) - len(rows)])
        return self.table.first_weights([*rows, *rationals(weights)])[: len(rows)]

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
    functionals = _functionals(program)
    # A criterion's matrix is also the argument of the objective, which would have to change too.
    count = 1 + len(program.inequalities) if program.has_criterion else functionals.shape[0]
    if exact or count > min(MOST_FUNCTIONALS, MOST_ENTRIES / relaxation.width):
        count = 1
    groups = _linked_rows(relaxation.even_rows)
    height = len(program.rhs)
    places = np.arange(height, height + count)
    images = Images(relaxation, range(len(relaxation.spaces)), budget)
    # Rows that a symmetry makes void stay as they are, and are not worth their exact entries.
    is_even = np.diff((relaxation.even_rows != 0).indptr) > 0
    rows = sparse.diags_array(is_even.astype(float)) @ program.rows
    table = images.table(sparse.vstack([rows, functionals[:count]], format="csr"))
    for linked in groups:
        members = table.independent(linked)
        columns = np.flatnonzero(table.floats[members].any(axis=0))
        _orthogonalise(table, members, columns, budget)
        _project(table, places, members, columns, budget)
    return _changed(relaxation, table) if table.is_changed.any() else None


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


def _linked_rows(rows: sparse.csr_array) -> list[Array]:
    """Groups of rows that share no moment with each other, each with its shortest rows first.

    Short rows then stay as they are, and those are the ones that bound the masses.
    """
    from scipy.sparse.csgraph import connected_components

    pattern = rows != 0
    # The rows and then the moments are the nodes of one graph.
    height, width = rows.shape
    starts = np.append(pattern.indptr, np.full(width, pattern.nnz))
    graph = sparse.csr_array(
        (pattern.data, height + pattern.indices, starts), (height + width,) * 2
    )
    labels = connected_components(graph, directed=False)[1]
    lengths = np.diff(pattern.indptr)
    groups: dict[int, list[int]] = {}
    for i in np.argsort(lengths, kind="stable").tolist():
        if lengths[i]:
            groups.setdefault(labels[i], []).append(i)
    return list(map(np.array, groups.values()))


def _pay_for_pass(entries: int, budget: Budget) -> None:
    budget.spend(entries * ENTRY_SECONDS)


def _orthogonalise(table: WholeRows, members: Array, columns: Array, budget: Budget) -> None:
    """Replace the weak ones among some independent rows, until none is left."""
    for _ in range(MOST_PASSES):
        rows = table.floats[np.ix_(members, columns)]
        weak, factors = _weak_rows(rows)
        if not len(weak):
            return
        _pay_for_pass(rows.size, budget)
        table.add(members[weak], members, factors)


def _project(
    table: WholeRows, functionals: Array, members: Array, columns: Array, budget: Budget
) -> None:
    """Take from each functional what lies mostly in the span of some rows."""
    rows = table.floats[np.ix_(members, columns)].T
    for _ in range(MOST_PASSES):
        given = table.floats[np.ix_(functionals, columns)].T
        if not given.any():
            return
        shares = la.lstsq(rows, given, lapack_driver="gelsy", check_finite=False)[0]
        left = np.linalg.norm(given - rows @ shares, axis=0)
        is_weak = left < WEAK_ROW * np.linalg.norm(given, axis=0)
        if not is_weak.any():
            return
        _pay_for_pass(rows.size, budget)
        table.add(functionals[is_weak], members, -shares.T[is_weak])


def _weak_rows(rows: Array) -> tuple[Array, Array]:
    """The rows that nearly lie in the span of those before, and minus their projections on it."""
    # A column of zeros keeps the factor square where the rows span everything.
    padded = np.column_stack([rows, np.zeros(len(rows))])
    triangle = la.qr(padded.T, mode="r", check_finite=False)[0][: len(rows)]
    pivots = np.abs(triangle.diagonal())
    weak = np.flatnonzero(pivots < WEAK_ROW * np.linalg.norm(rows, axis=1))
    np.fill_diagonal(triangle, np.copysign(np.maximum(pivots, EPSILON), triangle.diagonal()))
    factors = la.lapack.dtrtri(triangle)[0].T[weak] * triangle.diagonal()[weak, None]
    factors[np.arange(len(weak)), weak] = 0.0
    is_finite = np.isfinite(factors).all(axis=1)
    return weak[is_finite], factors[is_finite]


def _changed(relaxation: RelaxedProblem, table: WholeRows) -> RecombinedRows:
    """The problem with one more integral on each measure for each new row and functional."""
    problem = relaxation.problem
    places = np.flatnonzero(table.is_changed)
    added = _integrals(relaxation, table.numerators[places], table.denominators[places])
    reduced = problem.with_integrals(added)
    program = reduced.program
    height = len(program.rhs)

    # The rows and the functionals are one matrix here. What is replaced keeps only its scalars.
    old = sparse.vstack([program.rows, _functionals(program)], format="coo")
    first = problem.starts[-1]
    old.data[np.isin(old.row, places) & (old.col < first)] = 0
    count = len(places) * len(added)
    entries = np.ones(count), (np.tile(places, len(added)), first + np.arange(count))
    matrix = sparse.csr_array(old + sparse.coo_array(entries, old.shape))

    stated = _constants(problem)
    constants = [*stated[:height], ZERO, *stated[height:]]
    # A row's constant stands on the other side from a functional's.
    signs = np.where(np.arange(len(table.floats)) < height, 1, -1).astype(object)
    constants[: len(signs)] = signs * table.changed(signs * constants[: len(signs)])

    sizes = [height, 1, len(program.inequalities), *(block.size**2 for block in program.blocks)]
    floats = to_floats(np.array(constants, dtype=object))
    spans = [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]
    rows, cost, scalars, *matrices = spans
    program = replace(
        program,
        cost=matrix[cost].toarray()[0],
        rows=matrix[rows],
        rhs=floats[rows],
        inequalities=Inequalities(matrix[scalars], floats[scalars]),
        blocks=[
            Block.of(matrix[span], floats[span].reshape(block.size, block.size))
            for span, block in zip(matrices, program.blocks)
        ],
    )
    restated = relaxation.restated(replace(reduced, program=program, exact_constants=None))
    return RecombinedRows(problem, restated, table, float(floats[cost][0]))


def _integrals(
    relaxation: RelaxedProblem, numerators: Array, denominators: Array
) -> list[Integrals]:
    """For each measure, what some rows on the moments integrate against it."""
    found = []
    for k, (space, unit) in enumerate(zip(relaxation.spaces, relaxation.units.masses.tolist())):
        above, below = unit.as_integer_ratio()
        own = numerators[:, relaxation.span(k)]
        rows = own if below == 1 else own * below, denominators * above
        table = ExpansionTable.of_dense(space.module.family, list(space.index), *rows)
        found.append(Integrals(table, {k: 1}))
    return found
