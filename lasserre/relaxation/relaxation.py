"""The moment relaxation of a problem, and the way back from its solutions.

There are three vectors. The problem's variables z are its integrals and scalars. The moments y are
those of each measure in turn, and then the scalars, each in its own unit: z = `integrals` @ y. The
solver's variables u are the moments that equalities and pruning leave free: y = `expansion` @ u.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from ..algebra.elimination import stack_spread
from ..algebra.expansion_table import ExpansionTable, expanded
from ..algebra.families import Expansion
from ..algebra.series import Series
from ..budget import Budget
from ..common import Array
from ..problem.problem import Integrals, Problem
from ..sdp.native.loop import dense_step_seconds
from ..sdp.program import SDP, Block, Inequalities, SampledSpan, SDPSolution
from ..structure.moments import MomentSpace
from ..structure.passes import Structure
from ..structure.pruning import LEFT_OVER
from ..structure.size import STEP_OVERHEAD, Size
from .faces import on_diagonal_face
from .sampled import sampled_form

Expansions = ExpansionTable | list[Expansion]


class MissingMoment(LookupError):
    """An integral holds a moment that the relaxation does not determine."""


@dataclass(frozen=True, eq=False)
class Tables:
    """Integrands in scaled coordinates, which relaxations with the same modules may share."""

    expansions: dict[tuple[object, ...], Expansions] = field(default_factory=dict)
    rows: dict[tuple[object, ...], sparse.csr_array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Units:
    """Powers of two near the size of each mass, each scalar, and the root of each diagonal entry
    of the problem's matrices."""

    masses: Array
    scalars: Array
    diagonals: list[Array]

    @classmethod
    def ones(cls, problem: Problem) -> Units:
        diagonals = [np.ones(block.size) for block in problem.program.blocks]
        return cls(np.ones(len(problem.sets)), np.ones(problem.scalars), diagonals)


@dataclass(frozen=True, eq=False)
class Multipliers:
    """Dual values for the problem's own rows, inequalities and matrices."""

    rows: Array
    inequalities: Array
    matrices: list[Array]


def power_of_two(sizes: Array) -> Array:
    """Near each size, so that dividing by it rounds nothing. It is 1 for a size of 0."""
    return np.ldexp(1.0, np.frexp(np.where(sizes > 0, sizes, 1.0))[1] - 1)


def row_sizes(matrix: sparse.csr_array) -> Array:
    """The largest entry of each row, in size."""
    sizes = np.zeros(matrix.shape[0])
    np.maximum.at(sizes, np.repeat(np.arange(len(sizes)), np.diff(matrix.indptr)), abs(matrix.data))
    return sizes


def _divided(matrix: sparse.csr_array, sizes: Array) -> sparse.csr_array:
    if (sizes == 1).all():
        return matrix
    data = matrix.data / np.repeat(sizes, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


class RelaxedProblem:
    """With `prune`, measures without a box lose the words that no certificate can use.

    If the structures have been `pruned` already, those are taken.

    Attributes:
        data: The problem's program on y, with rows and inequalities of unit size.
        known: The entries of y that u determines.
        is_hopeless: The cost has a term that nothing can match, so the relaxation is unbounded.
    """

    def __init__(
        self,
        problem: Problem,
        structures: Sequence[Structure],
        units: Units | None = None,
        prune: bool = True,
        tables: Tables | None = None,
        pruned: Sequence[Structure] | None = None,
    ) -> None:
        self.tables = tables or Tables()
        self.problem = problem
        self.units = units or Units.ones(problem)
        self.spaces = [structure.space for structure in structures]
        self.starts = np.cumsum([0, *(space.size for space in self.spaces)]).tolist()
        self.width = self.starts[-1] + problem.scalars
        scalars = (
            np.append(np.zeros(0), self.units.scalars),
            np.arange(self.starts[-1], self.width),
        )
        parts = [self.integrate(integrals) for integrals in problem.integrals]
        if problem.scalars:
            parts.append(sparse.csr_array((*scalars, np.arange(problem.scalars + 1))))
        self.integrals = stack_spread(((part, np.arange(self.width)) for part in parts), self.width)
        self.data = self._normalised(problem.program.composed(self.integrals))
        self.unpruned = list(structures)
        self.structures = list(pruned or structures)
        for k, structure in enumerate(structures):
            if prune and not pruned and structure.module.box is None:
                self.structures[k] = structure.pruned(self._seen(k))
        self.is_pruned = any(new is not old for new, old in zip(self.structures, structures))
        self.known = np.ones(self.width, dtype=bool)
        self.is_hopeless = False
        self._choose_variables()
        self._reductions: dict[bytes, tuple[sparse.csr_array, Array]] = {}

    def integrate(self, integrals: Integrals) -> sparse.csr_array:
        """Integrals as rows on y. It may raise `MissingMoment`."""
        total = None
        for k, sign in integrals.signs.items():
            table = self._table(integrals, k)
            parts = (table.data * sign * self.units.masses[k], table.indices + self.starts[k])
            placed = sparse.csr_array((*parts, table.indptr), (len(integrals), self.width))
            total = placed if total is None else total + placed
        return sparse.csr_array((len(integrals), self.width)) if total is None else total

    def expansions(self, integrals: Integrals, measure: int) -> Expansions:
        """The integrands in a measure's coordinates, exactly."""
        if isinstance(integrals.polynomials, ExpansionTable | list):
            return integrals.polynomials
        module = self.spaces[measure].module
        if (integrals, module) not in self.tables.expansions:
            found = expanded(integrals.exact, module.scaling, module.family)
            self.tables.expansions[integrals, module] = found
        return self.tables.expansions[integrals, module]

    def _table(self, integrals: Integrals, measure: int) -> sparse.csr_array:
        """The integrands as rows on a measure's moments."""
        space = self.spaces[measure]
        key = (integrals, space.module, *space.cliques)
        if key not in self.tables.rows:
            given = integrals.polynomials
            try:
                self.tables.rows[key] = (
                    _series_table(given, len(integrals), space)
                    if isinstance(given, Series)
                    else space.table(self.expansions(integrals, measure))
                )
            except KeyError as word:
                raise MissingMoment(word) from None
        return self.tables.rows[key]

    def _normalised(self, data: SDP) -> SDP:
        self._row_units = power_of_two(row_sizes(data.rows))
        self._inequality_units = power_of_two(row_sizes(data.inequalities.matrix))
        blocks = []
        for block, diagonal in zip(data.blocks, self.units.diagonals):
            sizes = np.outer(diagonal, diagonal)
            constant = None if block.constant is None else block.constant / sizes
            blocks.append(
                replace(block, local=_divided(block.local, sizes.ravel()), constant=constant)
            )
        return replace(
            data,
            rows=_divided(data.rows, self._row_units),
            rhs=data.rhs / self._row_units,
            inequalities=Inequalities(
                _divided(data.inequalities.matrix, self._inequality_units),
                data.inequalities.constant / self._inequality_units,
            ),
            blocks=blocks,
        )

    @cached_property
    def functionals(self) -> sparse.csr_array:
        """Everything that the problem sees of y, as rows of unit size."""
        data = self.data
        parts = [sparse.csr_array(data.cost[None]), data.rows, data.inequalities.matrix]
        parts += [block.spread(self.width) for block in data.blocks]
        parts += [data.smooth.matrix] if data.smooth else []
        stacked = sparse.vstack(parts, format="csr")
        return _divided(stacked, power_of_two(row_sizes(stacked)))

    def _seen(self, measure: int) -> sparse.csr_array:
        return self.functionals[:, self.span(measure)]

    @property
    def is_boxed(self) -> bool:
        return all(space.module.box is not None for space in self.spaces)

    def span(self, measure: int) -> slice:
        """The entries of y that are a measure's moments."""
        return slice(self.starts[measure], self.starts[measure + 1])

    def _choose_variables(self) -> None:
        self.expansion: sparse.csr_array | None = None
        self.free = np.arange(self.width)
        eliminations = [space.elimination for space in self.spaces]
        if any(eliminations):
            sizes = np.diff([*self.starts, self.width]).tolist()
            pairs = [(e, size) for e, size in zip([*eliminations, None], sizes)]
            maps = [e.basis if e else sparse.eye_array(n, format="csr") for e, n in pairs if n]
            self.expansion = maps[0] if len(maps) == 1 else sparse.block_diag(maps, format="csr")
            frees = [e.free if e else np.arange(size) for e, size in pairs]
            self.free = np.concatenate([start + free for start, free in zip(self.starts, frees)])
        if not self.is_pruned:
            return
        parts = [self.functionals[1:]]
        for k, structure in enumerate(self.structures):
            own = [structure.all_rows, structure.scalar_rows]
            own += [] if structure.space.elimination else [structure.space.ideal]
            parts += [self._placed(rows, k) for rows in own]
        least = 0.0 if self.expansion is None else LEFT_OVER
        entries = self.reduced(sparse.vstack(parts, format="csr"))
        mentioned = np.zeros(len(self.free), dtype=bool)
        mentioned[entries.indices[np.abs(entries.data) > least]] = True
        cost = self.reduced(self.functionals[:1]).toarray()[0]
        self.is_hopeless = bool((np.abs(cost[~mentioned]) > least).any())
        whole = (
            sparse.eye_array(self.width, format="csr") if self.expansion is None else self.expansion
        )
        self.known = abs(whole) @ (~mentioned).astype(float) == 0
        self.expansion = whole[:, np.flatnonzero(mentioned)]
        self.free = self.free[mentioned]

    def _placed(self, rows: sparse.csr_array, measure: int) -> sparse.csr_array:
        parts = (rows.data, rows.indices + self.starts[measure], rows.indptr)
        return sparse.csr_array(parts, (rows.shape[0], self.width))

    def reduced(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Linear functions of y as functions of u."""
        return matrix if self.expansion is None else matrix @ self.expansion

    def _block(
        self, size: int, local: sparse.csr_array, columns: Array, constant: Array | None = None
    ) -> Block:
        if self.expansion is None:
            return Block(size, local, columns, constant)
        key = columns.tobytes()
        if key not in self._reductions:
            reduction = self.expansion[columns]
            used = np.unique(reduction.indices)
            self._reductions[key] = reduction[:, used], used
        reduction, used = self._reductions[key]
        return Block(size, local, used, constant, reduction)

    @cached_property
    def sdp(self) -> SDP:
        """The program on u. Its rows, inequalities and blocks are first those of `data`, except
        that the measures' blocks come before the problem's matrices."""
        data = self.data
        blocks, sampled = self._measure_blocks()
        smooth = data.smooth
        if smooth:
            block_number = None if smooth.block is None else len(blocks) + smooth.block
            smooth = replace(smooth, matrix=self.reduced(smooth.matrix), block=block_number)
        blocks += [self._block(m.size, m.matrix, m.columns, m.constant) for m in data.blocks]
        ideals = [
            self._placed(space.ideal, k)
            for k, space in enumerate(self.spaces)
            if space.elimination is None and space.ideal_labels
        ]
        rows = self.reduced(_stacked([self.even_rows, *ideals]))
        rhs = np.append(data.rhs, np.zeros(rows.shape[0] - len(data.rhs)))
        scalars = self._inequalities
        if len(self._kept) < len(scalars):
            scalars = Inequalities(scalars.matrix[self._kept], scalars.constant[self._kept])
        cost = data.cost if self.expansion is None else data.cost @ self.expansion
        separable = not data.smooth and self.size.is_separable
        return SDP(cost, rows, rhs, scalars, blocks, smooth, sampled, separable)

    @cached_property
    def even_rows(self) -> sparse.csr_array:
        """The rows of `data`, with zeros for those that a symmetry turns into their opposites.

        Symmetric measures satisfy those anyway, and their multipliers must be zero.
        """
        rows = self.data.rows
        if len(self.spaces) < 2 or all(space.flips is None for space in self.spaces):
            return rows
        is_odd = [*(space.is_odd for space in self.spaces), np.zeros(self.problem.scalars)]
        is_even = abs(rows) @ np.concatenate(is_odd) == 0
        return sparse.csr_array(sparse.diags_array(is_even.astype(float)) @ rows)

    def _measure_blocks(self) -> tuple[list[Block], list[SampledSpan]]:
        blocks: list[Block] = []
        sampled = []
        for structure, start in zip(self.structures, self.starts):
            space = structure.space
            first = len(blocks)
            for block, (matrix, columns) in zip(structure.matrices, structure.localizing):
                blocks.append(self._block(len(block.basis), matrix, start + columns))
            if space.is_dense and structure.module.box is not None and space.cliques[0].order > 1:
                span = slice(*np.searchsorted(self.free, [start, start + space.size]).tolist())
                build = partial(sampled_form, structure, self.free[span] - start)
                dim = len(space.cliques[0].variables)
                sampled.append(SampledSpan(span, range(first, len(blocks)), dim, build))
        return blocks, sampled

    @cached_property
    def _inequalities(self) -> Inequalities:
        """Those of `data` and then those of the measures, on u."""
        given = self.data.inequalities
        own = [
            self._placed(structure.scalar_rows, k)
            for k, structure in enumerate(self.structures)
            if structure.scalar_rows.shape[0]
        ]
        matrix = self.reduced(_stacked([given.matrix, *own]))
        return Inequalities(
            matrix, np.append(given.constant, np.zeros(matrix.shape[0] - len(given)))
        )

    @cached_property
    def _kept(self) -> Array:
        """An inequality that the equalities turn into 0 >= 0 would leave no interior."""
        scalars = self._inequalities
        return np.flatnonzero((row_sizes(scalars.matrix) > LEFT_OVER) | (scalars.constant < 0))

    @property
    def step_seconds(self) -> float:
        """The work of one interior-point step."""
        if self.sdp.has_few_constraints:
            count = len(self.sdp.rhs) + len(self.sdp.inequalities)
            return (
                STEP_OVERHEAD
                + dense_step_seconds(count)
                + 4e-9 * self.sdp.blocks[0].size ** 3
                + 1e-9 * count * self.width
            )
        return self.size.step_seconds

    @cached_property
    def size(self) -> Size:
        return Size.together([structure.size for structure in self.structures])

    def description(self) -> str:
        sides = Counter(block.size for block in self.sdp.blocks)
        blocks = ", ".join(
            f"{count} of side {side}" for side, count in sorted(sides.items(), reverse=True)
        )
        order = max((clique.order for space in self.spaces for clique in space.cliques), default=0)
        return (
            f"order {order}: {self.sdp.width} variables, {len(self.sdp.rhs)} equalities, "
            f"{len(self.sdp.inequalities)} inequalities; blocks: {blocks or 'none'}"
        )

    def moments(self, variables: Array) -> Array:
        """y, with zeros where it is not `known`."""
        return variables if self.expansion is None else self.expansion @ variables

    def solution_size(self, moments: Array) -> float:
        """The size of the masses and scalars in y, or of the constants if that is larger."""
        data = self.data
        sizes = [
            moments[self.starts[:-1]].sum(),
            *np.abs(moments[self.starts[-1] :]),
            *np.abs(data.rhs),
        ]
        given = list(np.abs(data.inequalities.constant))
        pairs = [(block.constant, block.matrix) for block in data.blocks]
        for constant, matrix in pairs + (
            [(data.smooth.constant, data.smooth.matrix)] if data.smooth else []
        ):
            if constant is not None and matrix.data.any():
                given.append(np.abs(constant).max() / np.abs(matrix.data).max())
        # A solution that is nearly zero must not make the solver's noise look large.
        least = 0.0 if data.rhs.any() else 1e-3 * min(filter(None, given), default=1e3)
        return float(max(*sizes, least))

    def cost_size(self, moments: Array) -> float:
        """The size of the cost's largest term, at moments of that size."""
        return float(np.abs(self.data.cost).max(initial=0)) * self.solution_size(moments)

    def data_multipliers(self, solution: SDPSolution) -> Multipliers:
        """The duals of the constraints of `data`."""
        return Multipliers(
            solution.multipliers[: len(self.data.rhs)],
            self._weights(solution)[: len(self.data.inequalities)],
            solution.grams[len(solution.grams) - len(self.data.blocks) :],
        )

    def multipliers(self, solution: SDPSolution) -> Multipliers:
        """The duals of the problem's own constraints."""
        own = self.data_multipliers(solution)
        return Multipliers(
            own.rows / self._row_units,
            own.inequalities / self._inequality_units,
            [Z / np.outer(d, d) for Z, d in zip(own.matrices, self.units.diagonals)],
        )

    def restated(self, problem: Problem) -> RelaxedProblem:
        """The same relaxation, for the same problem with other rows."""
        return RelaxedProblem(
            problem, self.unpruned, self.units, tables=self.tables, pruned=self.structures
        )

    def on_face(self, budget: Budget) -> RelaxedProblem:
        """Pruned further, by linear programs. It is this very relaxation if they find nothing."""
        pruned = on_diagonal_face(self.structures, self.functionals, budget)
        if all(new is old for new, old in zip(pruned, self.structures)):
            return self
        return RelaxedProblem(
            self.problem, self.unpruned, self.units, tables=self.tables, pruned=pruned
        )

    def for_problem(self, problem: Problem) -> RelaxedProblem:
        """The same moments and blocks, for a problem that has more constraints."""
        added = problem.program.blocks[len(self.units.diagonals) :]
        diagonals = [*self.units.diagonals, *(np.ones(block.size) for block in added)]
        return RelaxedProblem(
            problem, self.structures, replace(self.units, diagonals=diagonals), False
        )

    def adopted(
        self, other: RelaxedProblem, solution: SDPSolution, multipliers: Multipliers
    ) -> SDPSolution:
        """A solution of a relaxation with the same moments and blocks, with this one's duals."""
        weights = other._weights(solution)[len(other.data.inequalities) :]
        matrices = [Z * np.outer(d, d) for Z, d in zip(multipliers.matrices, self.units.diagonals)]
        return replace(
            solution,
            multipliers=np.append(
                multipliers.rows * self._row_units, solution.multipliers[len(other.data.rhs) :]
            ),
            weights=np.append(multipliers.inequalities * self._inequality_units, weights)[
                self._kept
            ],
            grams=solution.grams[: len(solution.grams) - len(other.data.blocks)] + matrices,
        )

    def _weights(self, solution: SDPSolution) -> Array:
        weights = np.zeros(len(self._inequalities))
        weights[self._kept] = solution.weights.clip(0)
        return weights

    def duals(self, solution: SDPSolution, measure: int) -> tuple[list[Array], Array, Array | None]:
        """A measure's Gram matrices, the weights of its scalars, and its equalities' multipliers.

        The last are None where the equalities were eliminated.
        """
        earlier = self.structures[:measure]
        structure = self.structures[measure]
        first = sum(len(one.matrices) for one in earlier)
        grams = solution.grams[first : first + len(structure.matrices)]
        first = len(self.data.inequalities) + sum(one.scalar_rows.shape[0] for one in earlier)
        weights = self._weights(solution)[first : first + structure.scalar_rows.shape[0]]
        if structure.space.elimination is not None:
            return grams, weights, None
        heights = [0 if s.elimination else len(s.ideal_labels) for s in self.spaces]
        first = len(self.data.rhs) + sum(heights[:measure])
        return grams, weights, solution.multipliers[first : first + heights[measure]]


def _stacked(parts: list[sparse.csr_array]) -> sparse.csr_array:
    filled = [part for part in parts if part.shape[0]] or parts[:1]
    return filled[0] if len(filled) == 1 else sparse.vstack(filled, format="csr")


def _series_table(series: Series, count: int, space: MomentSpace) -> sparse.csr_array:
    table = np.zeros((count, space.size))
    for word, values in series.terms_in(space.module.scaling, space.module.family).items():
        table[:, space.index[word]] = values
    return sparse.csr_array(table)
