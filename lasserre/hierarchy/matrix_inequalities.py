"""Relaxations of a set with matrix inequalities, by localising matrices (Henrion and Lasserre).

The set describes G(x) >= 0 as G = L L', which suits points and proofs, but the entries of L would
make every relaxation above the first far too large. So the moments here are those of x alone, and
the integral of G (x) b b' is to be positive semidefinite, for the words b of a basis. Its dual Z
gives the term

    sum over i, j of (b' Z_ij b) G_ij = sum over k of (L_k (x) b)' Z (L_k (x) b),

where L_k is column k of L. That is a sum of squares on the set, so the proof is an ordinary one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from flint import fmpq
from scipy import sparse

from ..algebra.basis import Basis
from ..algebra.definite import surely_semidefinite
from ..algebra.elimination import stack_spread
from ..algebra.families import Expansion
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, TWO, ZERO, binary_size, to_float
from ..algebra.scaling import Scaling
from ..algebra.system import System
from ..certificates.bounds import Normalised, SafeBound, nothing
from ..certificates.completion import rounded_gram
from ..certificates.decomposition import Decomposition
from ..certificates.proof import PutinarCertificate, WeightedSquares
from ..common import Array
from ..extraction.atoms import Reading
from ..extraction.reading import RelaxedMeasure
from ..local.search import LocalSearch
from ..problem.problem import Integrals, Problem, least_order
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.program import SDP, TRUSTED, Block, Inequalities, SDPSolution
from ..sets.basic import BasicSet, Factorisation
from ..structure.blocks import Clique, GramBlock
from ..structure.cliques import correlative_cliques
from ..structure.module import Generator, QuadraticModule
from ..structure.moments import MomentSpace
from ..structure.passes import Structure, planned_size
from ..structure.size import Size
from .flatness import LEAST_SECONDS
from .loop import Work
from .node import Node
from .node_relaxation import NodeRelaxation
from .rounds import with_cuts
from .shrinking import adopt, tightened
from .state import SearchState
from .verdict import is_complete

# A whole set's order rises by at most this many.
EXTRA_ORDERS = 3
# These are the estimated seconds that a relaxation may take: any; a higher order before the set is
# split; and a higher order on one of its parts. Large matrices take several times their estimate.
MOST_SECONDS = 8.0
SECONDS_BEFORE_SPLITTING = 1.0
SECONDS_FOR_A_PART = 0.25


def relax_with_matrices(search: SearchState, node: Node) -> Iterator[Work]:
    """Climb on a whole set, or relax a part of one. Nothing is done if no order is affordable."""
    options = search.options
    step = MatrixRelaxation(search, node, None)
    last = options.order or options.max_order or step.order + EXTRA_ORDERS
    seconds = SECONDS_BEFORE_SPLITTING if options.split else MOST_SECONDS
    is_asked = bool(options.order or options.max_order)

    def higher(seconds: float) -> MatrixRelaxation | None:
        following = MatrixRelaxation(search, node, step.order + 1)
        is_cheap = (is_asked and not search.is_settled(node)) or following.size.seconds <= seconds
        return following if following.order <= last and is_cheap else None

    while node.depth and (following := higher(SECONDS_FOR_A_PART)):
        step = following
    while is_asked or step.size.seconds <= MOST_SECONDS:
        yield from with_cuts(search, step)
        if step.solution is None:
            return
        search.latest[node] = step
        search.order = max(search.order, step.order)
        if not node.depth and not search.is_settled(node) and not step.local.has_explored:
            step.local.explore()
        if not search.is_settled(node):
            adopt(search, node, tightened(search, node, None))
        if search.is_settled(node):
            # A further order can only show that no minimiser is missing.
            seconds = LEAST_SECONDS
            if not (step.is_thorough and search.incumbents) or is_complete(search, node):
                return
        if node.depth or search.budget.exhausted or not (following := higher(seconds)):
            return
        step = following


class LocalizingMatrix:
    """One matrix inequality in scaled coordinates, with its rows and columns brought to size 1."""

    def __init__(
        self, given: Factorisation, module: QuadraticModule, cliques: Sequence[Clique]
    ) -> None:
        self.given = given
        self.module = module
        self.rows = range(len(given.matrix))
        expanded = [[module.expand(p) for p in row] for row in given.matrix]
        self.units = [TWO ** -(binary_size(expanded[i][i].height) // 2) for i in self.rows]
        self.entries = {
            (i, j): expanded[i][j].scaled(self.units[i] * self.units[j])
            for i, j in product(self.rows, repeat=2)
        }
        held = {j for p in self.entries.values() for j in p.variables}
        self.clique = next(one for one in cliques if held.issubset(one.variables))
        degree = max(p.degree for p in self.entries.values())
        order = (self.clique.degree - degree) // 2
        self.basis = Basis.graded(module.family, len(self.clique.variables), order)

    def _gram_block(self, entry: Expansion, basis: Basis) -> GramBlock:
        return GramBlock(Generator((), entry), basis, self.clique)

    @property
    def like(self) -> GramBlock:
        """A scalar inequality's block of the same cost."""
        longest = max(self.entries.values(), key=lambda p: len(p.terms))
        powers = np.tile(self.basis.powers, (len(self.rows), 1))
        return self._gram_block(longest, Basis(self.module.family, powers))

    def block(self, space: MomentSpace) -> Block:
        """The localising matrix, with a square of the basis's size for each entry of G."""
        count = len(self.basis)
        zero = sparse.csr_array((count**2, 0)), np.zeros(0, dtype=int)
        parts = [
            space.localizing(self._gram_block(p, self.basis)) if p else zero
            for p in self.entries.values()
        ]
        size = len(self.rows)
        places = np.arange((size * count) ** 2).reshape(size, size, count, count)
        matrix = stack_spread(parts, space.size)[places.transpose(0, 2, 1, 3).ravel()]
        return Block.of(matrix, np.zeros((size * count,) * 2))

    @cached_property
    def _words(self) -> list[Word]:
        return self._gram_block(self.entries[0, 0], self.basis).words

    def multipliers(self, gram: Array) -> dict[tuple[int, int], Expansion]:
        """For each entry on or below the diagonal, what a rational dual matrix multiplies it by."""
        family = self.module.family
        count = len(self.basis)
        products = [family.product(a, b) for a, b in product(self._words, repeat=2)]
        found = {}
        for i, j in (pair for pair in self.entries if pair[0] >= pair[1]):
            square = gram[i * count : (i + 1) * count, j * count : (j + 1) * count]
            terms: dict[Word, fmpq] = {}
            for words, value in zip(products, square.flat):
                for word in words:
                    terms[word] = terms.get(word, ZERO) + value / len(words)
            found[i, j] = Expansion(terms, family).scaled(1 if i == j else 2)
        return found

    def added_to(self, exact: PutinarCertificate, gram: Array, height: fmpq) -> PutinarCertificate:
        """A certificate with `height` times the term of a dual matrix, written as squares."""
        restore = self.module.scaling.restore
        basis = [restore(Expansion({word: ONE}, self.module.family)) for word in self._words]
        factor = self.given.factor
        squares = []
        for k in self.rows:
            rows = [i for i in self.rows[k:] if factor[i][k]]
            places = [i * len(basis) + n for i in rows for n in range(len(basis))]
            words = tuple(factor[i][k] * b * self.units[i] for i in rows for b in basis)
            if words:
                squares.append(WeightedSquares((), words, gram[np.ix_(places, places)] * height))
        multiples = [
            (h, restore(p) * (-height * self.units[i] * self.units[j]))
            for (i, j), p in self.multipliers(gram).items()
            if (h := self.given.equality(i, j))
        ]
        return replace(
            exact, squares=(*exact.squares, *squares), multiples=(*exact.multiples, *multiples)
        )

    def complete(self, points: Array, scaling: Scaling) -> None:
        """Give scaled points the factor of the nearest positive definite matrix."""
        size = len(self.rows)
        values = System(list(self.entries.values()), points.shape[1]).values(points)
        spectra, frames = np.linalg.eigh(np.nan_to_num(values).reshape(-1, size, size))
        least = 1e-10 * np.abs(spectra).max(axis=1, keepdims=True, initial=1)
        factors = np.linalg.cholesky(frames * spectra.clip(least)[:, None] @ frames.mT)
        centre, scale = scaling.floats
        for i, row in enumerate(self.given.factor):
            for k, entry in enumerate(row):
                for j in (j for j in entry.variables if scale[j]):
                    user = factors[:, i, k] / to_float(self.units[i])
                    points[:, j] = (user - centre[j]) / scale[j]


class MatrixRelaxation(NodeRelaxation):
    """Its relaxation is that of `projection`: the node without the entries of the factors.

    An `order` of None is the first one.
    """

    def __init__(self, search: SearchState, node: Node, order: int | None) -> None:
        given = search.sets[node.set_index].factorisations
        local = search.view(node)
        self.projection = _projected(local.module, {j for one in given for j in one.variables})
        own = self.projection.set
        entries = [Polynomial.total(map(_support, one.matrix)) for one in given]
        least = least_order(own.degree, search.objective.degree, *(p.degree for p in entries))
        self.order = order or search.options.first_order(least)
        moving = self.projection.variables
        constraints = map(self.projection.expand, [*own.g, *own.h, *entries])
        cliques = correlative_cliques([local.objective.scaled], constraints, moving, self.order)
        options = search.options
        super().__init__(
            node,
            local,
            cliques,
            "linear" if options.tighten else "none",
            options,
            is_thorough=options.all_points and not node.depth,
            may_abandon=options.split,
        )
        self.takes_cuts = False
        self.matrices = [LocalizingMatrix(one, self.projection, cliques) for one in given]

    @cached_property
    def size(self) -> Size:
        scalar = planned_size(self.projection, self.cliques, self.products)
        matrices = Size.of_blocks([one.like for one in self.matrices], 1, False, 0)
        return replace(Size.together([scalar, matrices]), moments=scalar.moments)

    def relax(self) -> RelaxedProblem:
        budget = self.options.budget
        self.size.check(self.order, budget)
        structure = Structure.of(self.projection, self.cliques, self.products, budget)
        self.structure = replace(structure, size=self.size)
        space = structure.space
        words = [Expansion({word: ONE}, self.module.family) for word in space.index]
        program = SDP(
            space.table([self.objective.scaled]).toarray()[0],
            space.table(words[:1]),
            np.ones(1),
            Inequalities.none(space.size),
            [one.block(space) for one in self.matrices],
        )
        problem = Problem((self.projection.set,), (Integrals(words, {0: 1}),), program)
        self.relaxation = RelaxedProblem(problem, [self.structure])
        return self.relaxation

    @property
    def relaxed_view(self) -> LocalSearch:
        """The words of the matrices are to blame for a gap just as those of the objective are."""
        sizes = {word: abs(value) for word, value in self.objective.scaled.terms.items()}
        for entry in (p for matrix in self.matrices for p in matrix.entries.values()):
            for word, value in entry.terms.items():
                sizes[word] = max(sizes.get(word, ZERO), abs(value))
        objective = replace(self.objective, scaled=self.objective.scaled.with_terms(sizes))
        return LocalSearch(
            self.projection, objective, self.incumbents, self.node.set_index, self.options.budget
        )

    def atoms(self, variables: Array, error: float) -> None:
        """The solver is not stopped at atoms, since it would not know the matrices' own faces."""

    def _bound_in_box(self, relaxation: RelaxedProblem, solution: SDPSolution) -> None:
        if not solution.has_finite_duals:
            return
        level = float(solution.multipliers[0])
        grams = [
            rounded_gram(surely_semidefinite(Z)) for Z in relaxation.multipliers(solution).matrices
        ]
        term = Expansion({}, self.module.family)
        for matrix, gram in zip(self.matrices, grams):
            for pair, multiplier in matrix.multipliers(gram).items():
                term = term + multiplier * matrix.entries[pair]
        is_ray = level > 0 and solution.error > TRUSTED
        for objective in [self.objective, nothing(self.module)][: 1 + is_ray]:
            vector = relaxation.spaces[0].table([objective.scaled - term]).toarray()[0]
            found = Decomposition.of(relaxation, solution, vector, level=level)
            if found.floor > (-np.inf if objective is self.objective else 0):
                self.node.record(MatrixBound(objective, found, list(zip(self.matrices, grams))))

    def _read(self, solution: SDPSolution) -> None:
        if self.measure is not None:
            self.measure = CompletedMeasure(self.measure, self.matrices, self.module.scaling)
        super()._read(solution)


def _support(row: Sequence[Polynomial]) -> Polynomial:
    """A polynomial with all the words of some others."""
    return Polynomial({word: ONE for p in row for word in p.terms})


def _projected(module: QuadraticModule, hidden: set[int]) -> QuadraticModule:
    whole = module.set
    g, h = (tuple(p for p in part if hidden.isdisjoint(p.variables)) for part in (whole.g, whole.h))
    scale = tuple(ZERO if j in hidden else s for j, s in enumerate(module.scaling.scale))
    scaling = Scaling(module.scaling.centre, scale)
    return QuadraticModule(BasicSet(whole.variables, g, h), scaling, module.family, module.box)


class MatrixBound(SafeBound):
    """The decomposition is that of the objective less the terms of the `duals`."""

    def __init__(
        self,
        objective: Normalised,
        decomposition: Decomposition,
        duals: Sequence[tuple[LocalizingMatrix, Array]],
    ) -> None:
        super().__init__(objective, decomposition)
        self.duals = duals

    def rounded(self) -> PutinarCertificate:
        exact = super().rounded()
        for matrix, gram in self.duals:
            exact = matrix.added_to(exact, gram, self.objective.height)
        return exact


class CompletedMeasure(RelaxedMeasure):
    """Its points have the entries of the factors too."""

    def __init__(
        self, measure: RelaxedMeasure, matrices: Sequence[LocalizingMatrix], scaling: Scaling
    ) -> None:
        super().__init__(measure.space, measure.moments)
        self._matrices = matrices
        self._scaling = scaling

    def _completed(self, points: Array) -> Array:
        for matrix in self._matrices:
            matrix.complete(points, self._scaling)
        return points

    def read(self, shift: int, noise: float) -> Reading:
        reading = super().read(shift, noise)
        self._completed(reading.points)
        return reading

    def draws(self, count: int) -> Array:
        return self._completed(super().draws(count))
