"""The moments of one measure: their numbering, the equalities on them, and localizing matrices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from scipy import sparse

from ..algebra.basis import Basis, basis_size, renamed
from ..algebra.elimination import Elimination, eliminate, independent_columns, stack_spread
from ..algebra.expansion_table import ExpansionTable
from ..algebra.families import Expansion, Family
from ..algebra.polynomial import Word, degree_of
from ..algebra.system import System
from ..common import Array
from .blocks import Clique, GramBlock, distribute
from .module import Constraint, QuadraticModule

# This outweighs the differences between coefficients, when words are chosen for elimination.
SOLVED_FIRST = 1e4
# A polynomial in a clique's own numbering. It is hashable, so that equal cliques share tables.
Local = tuple[tuple[Word, float], ...]


class MomentSpace:
    """The moments of each clique's words, shared where cliques overlap. The mass comes first.

    An equality times a word is a row of `ideal`. With one clique, those rows are eliminated, so
    that the moments are `elimination.basis @ u`. `flips` are sign changes that the problem is
    invariant under: the moments that they change are then zero. Those of `blocks` that lie in
    none of the cliques add moments of their own.
    """

    def __init__(
        self,
        module: QuadraticModule,
        cliques: Sequence[Clique],
        flips: Array | None = None,
        blocks: Sequence[GramBlock] = (),
    ) -> None:
        self.module = module
        self.cliques = list(cliques)
        self.flips = flips
        self.is_dense = len(cliques) == 1
        self.columns: dict[Clique, Array] = {}
        if self.is_dense:
            self.index = _numbering(module.family, cliques[0])
            self.columns[cliques[0]] = np.arange(len(self.index))
        else:
            self.index = {}
            for clique in cliques:
                words = renamed(self.basis(clique).words, clique.variables)
                self.columns[clique] = np.array(
                    [self.index.setdefault(w, len(self.index)) for w in words]
                )
        self._outside = {
            block: self._entries(block)
            for block in blocks
            if block.clique and block.clique not in self.columns
        }
        self.size = len(self.index)
        self._equalities, self._long_equalities = distribute(module.equalities, cliques)

    def _entries(self, block: GramBlock) -> tuple[sparse.csr_array, Array]:
        """`localizing`, word by word. Moments that are new get their numbers here."""
        family = self.module.family
        generator = block.generator.polynomial
        rows = []
        moments = []
        values = []
        for row, (left, right) in enumerate(product(block.words, repeat=2)):
            squares = family.product(left, right)
            for square, (word, value) in product(squares, zip(generator.terms, generator.floats)):
                results = family.product(square, word)
                rows += [row] * len(results)
                moments += [self.index.setdefault(w, len(self.index)) for w in results]
                values += [value / len(squares) / len(results)] * len(results)
        columns, places = np.unique(moments, return_inverse=True)
        shape = (len(block.basis) ** 2, len(columns))
        return sparse.csr_array((values, (rows, places)), shape), columns

    @cached_property
    def is_odd(self) -> Array:
        """The moments that a sign symmetry makes zero."""
        if self.flips is None:
            return np.zeros(self.size, dtype=bool)
        clique = self.cliques[0]
        return (self.basis(clique).powers @ self.flips[:, clique.variables].T % 2).any(axis=1)

    def basis(self, clique: Clique) -> Basis:
        return Basis.graded(self.module.family, len(clique.variables), clique.degree)

    def _local_ideal(self, index: int) -> LocalIdeal:
        clique = self.cliques[index]
        equalities = tuple(_local(h.scaled, clique) for h in self._equalities[index])
        odd = b"" if self.flips is None else self.flips[:, clique.variables].astype("i1").tobytes()
        return _local_ideal(self.basis(clique), equalities, odd, self.module.box is None)

    @cached_property
    def local_ideals(self) -> dict[Clique, LocalIdeal]:
        """For the cliques in which the equalities make some polynomial of a basis vanish."""
        return {
            clique: self._local_ideal(index)
            for index, (clique, own) in enumerate(zip(self.cliques, self._equalities))
            if any(h.scaled.degree <= clique.order for h in own)
        }

    @cached_property
    def elimination(self) -> Elimination | None:
        if not self.is_dense or not (self.module.equalities or self.flips is not None):
            return None
        # At order 1, quadratic equalities are few rows, and eliminating them would hide that.
        if self.cliques[0].order == 1 and not self.local_ideals:
            return None
        return self._local_ideal(0).elimination

    @cached_property
    def _ideal(self) -> tuple[list[tuple[Constraint, Word]], sparse.csr_array]:
        labels = [(h, ()) for h in self._long_equalities]
        parts = (
            [(self.table([h.scaled for h, _ in labels]), np.arange(self.size))] if labels else []
        )
        words: list[tuple[Constraint, Word]] = list(labels)
        for index, (clique, own) in enumerate(zip(self.cliques, self._equalities)):
            if own:
                parts.append((self._local_ideal(index).rows, self.columns[clique]))
            for h in own:
                basis = self.basis(clique._replace(degree=clique.degree - h.scaled.degree))
                words += [(h, word) for word in renamed(basis.words, clique.variables)]
        rows = stack_spread(parts, self.size)
        # Overlapping cliques repeat rows.
        places = {label: place for place, label in enumerate(words)}
        return list(places), rows if len(places) == len(words) else rows[list(places.values())]

    @property
    def ideal_labels(self) -> list[tuple[Constraint, Word]]:
        return self._ideal[0]

    @property
    def ideal(self) -> sparse.csr_array:
        """One row for each of `ideal_labels`."""
        return self._ideal[1]

    def localizing(self, block: GramBlock) -> tuple[sparse.csr_array, Array]:
        """A matrix that maps the moments at some columns to the block's matrix, by rows."""
        if block in self._outside:
            return self._outside[block]
        if block.clique is None:
            words = block.generator.polynomial.terms
            row = (block.generator.polynomial.floats, np.arange(len(words)), [0, len(words)])
            return sparse.csr_array(row, (1, len(words))), np.array([self.index[w] for w in words])
        matrix, used = _localizing(block.basis, _local(block.generator.polynomial, block.clique))
        return matrix, self.columns[block.clique][used]

    def table(self, polynomials: Sequence[Expansion] | ExpansionTable) -> sparse.csr_array:
        """Row i, times the moments, is the integral of polynomial i."""
        if isinstance(polynomials, ExpansionTable):
            parts = polynomials.floats, self.places(polynomials), polynomials.starts
            return sparse.csr_array(parts, shape=(len(polynomials), self.size))
        columns = np.array([self.index[word] for p in polynomials for word in p.terms], dtype=int)
        values = np.array([value for p in polynomials for value in p.floats])
        starts = np.cumsum([0, *(len(p.terms) for p in polynomials)])
        return sparse.csr_array((values, columns, starts), shape=(len(polynomials), self.size))

    def places(self, table: ExpansionTable) -> Array:
        """The moment of each entry."""
        return np.array([self.index[word] for word in table.words], dtype=int)[table.columns]

    def values(self, points: Array) -> Array:
        """The word of each moment (columns) at each point (rows)."""
        if self.is_dense:
            return self.basis(self.cliques[0]).values(points[:, self.cliques[0].variables])
        return self.system.values(points)

    @cached_property
    def system(self) -> System:
        return System.of_words(self.index, self.module.family, self.module.dim)


class LocalIdeal:
    """The multiples of equalities within the span of a graded basis."""

    def __init__(
        self, basis: Basis, equalities: tuple[Local, ...], odd: bytes, is_graded: bool
    ) -> None:
        self._basis = basis
        self._odd = odd
        self._is_graded = is_graded
        parts = []
        for h in equalities:
            degree = max(degree_of(word) for word, _ in h)
            multipliers = Basis.graded(basis.family, basis.dim, basis.degree - degree)
            parts.append((multipliers.multiples(h, len(basis)), np.arange(len(basis))))
        self.rows = stack_spread(parts, len(basis))
        self._linear = [h for h in equalities if max(degree_of(word) for word, _ in h) == 1]
        self._is_linear = len(self._linear) == len(equalities) > 0

    @cached_property
    def _solved_variables(self) -> Array:
        """Variables that the linear equalities give in terms of the others."""
        slopes = np.zeros((len(self._linear), self._basis.dim))
        for row, h in zip(slopes, self._linear):
            for word, value in h:
                if word:
                    row[word[0][0]] = value
        return independent_columns(slopes / np.abs(slopes).max(axis=1, keepdims=True))

    def preference(self, basis: Basis) -> Array:
        """A factor for each word, by which it is the better one to eliminate.

        At order 1, linear equalities should remove whole variables. The moments that are left are
        then the entries of one matrix, which a solver can use.
        """
        if not self._is_linear or self._basis.degree > 2:
            return np.ones(len(basis))
        return np.where(basis.powers[:, self._solved_variables].any(axis=1), SOLVED_FIRST, 1.0)

    @cached_property
    def elimination(self) -> Elimination:
        degrees = self._basis.degrees
        even = np.arange(len(degrees))
        if self._odd:
            flips = np.frombuffer(self._odd, "i1").reshape(-1, self._basis.dim)
            even = np.flatnonzero(~(self._basis.powers @ flips.T % 2).any(axis=1))
        # High degrees are eliminated first, so that what remains can be pruned; never the mass.
        preference = (2.0 if self._is_graded else 1.001) ** degrees * np.where(degrees, 1, 1e-5)
        preference = preference * self.preference(self._basis)
        solved = eliminate(self.rows[:, even], preference[even])
        embedding = sparse.eye_array(len(degrees), format="csr")[:, even]
        return Elimination(
            even[solved.free], embedding @ solved.basis, solved.inverse @ embedding.T
        )


_local_ideal = lru_cache(maxsize=32)(LocalIdeal)


@lru_cache(maxsize=32)
def _numbering(family: Family, clique: Clique) -> dict[Word, int]:
    words = Basis.graded(family, len(clique.variables), clique.degree).words
    return {word: place for place, word in enumerate(renamed(words, clique.variables))}


def _local(polynomial: Expansion, clique: Clique) -> Local:
    place = clique.variables.index
    words = (tuple([(place(j), power) for j, power in word]) for word in polynomial.terms)
    return tuple(zip(words, polynomial.floats))


@lru_cache(maxsize=256)
def _localizing(basis: Basis, generator: Local) -> tuple[sparse.csr_array, Array]:
    """The matrix on the graded moments that it uses, and the places of those."""
    matrix = basis.squares
    if generator != (((), 1.0),):
        degree = max(degree_of(word) for word, _ in generator)
        products = Basis.graded(basis.family, basis.dim, 2 * basis.degree)
        matrix = matrix @ products.multiples(
            generator, basis_size(basis.dim, products.degree + degree)
        )
    is_used = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
    if is_used.all():
        return matrix, np.arange(len(is_used))
    parts = (matrix.data, (np.cumsum(is_used) - 1)[matrix.indices], matrix.indptr)
    return sparse.csr_array(parts, (matrix.shape[0], is_used.sum())), np.flatnonzero(is_used)
