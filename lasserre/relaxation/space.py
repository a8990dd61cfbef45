"""The moments of one positive measure up to a degree, and its localizing matrices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from ..common import Array
from ..domains.shape import Shape
from ..polynomials import bases
from ..polynomials.exact import Monomial, Polynomial
from ..polynomials.jets import System
from .elimination import Elimination, eliminate, independent_columns
from .sampling import Sampling, nodes_in_box, nodes_on_variety
from .setting import Constraint, Setting, Weight
from .sparsity import Clique

VARIETY_DIM = 10  # With more variables, projecting the candidates costs more than sampling saves.
Local = tuple[tuple[Monomial, float], ...]  # A polynomial in a clique's own numbering.


@dataclass(frozen=True, eq=False)
class Localizer:
    """The matrix of integrals of weight * b_i * b_j is `matrix @ moments[columns]`, by rows.

    `basis` indexes the graded basis of the clique's variables.
    """

    weight: Weight
    clique: Clique
    degree: int
    basis: Array
    matrix: sparse.csr_array
    columns: Array

    def restricted(self, kept: Array) -> Localizer:
        """Only the basis functions at the places `kept`."""
        if len(kept) == len(self.basis):
            return self
        rows = (kept[:, None] * len(self.basis) + kept).ravel()
        return replace(self, basis=self.basis[kept], matrix=self.matrix[rows])

    def monomials(self) -> list[Monomial]:
        table = bases.monomials(len(self.clique), self.degree)
        return _renamed([table[i] for i in self.basis.tolist()], self.clique)


class Space:
    """Moments up to degree 2 * order, in the setting's basis, shared between its cliques.

    `flips` are sign changes that the problem is invariant under: odd moments then vanish, and
    each matrix splits. With one clique, equalities are eliminated: y = `elimination.basis` @ u.
    With several, they stay as the rows `ideal`.
    """

    def __init__(self, setting: Setting, order: int, flips: Array | None = None) -> None:
        self.setting, self.order = setting, order
        self.flips = flips if flips is not None and len(flips) else None
        self.dense = len(setting.cliques) == 1
        if self.dense:
            self.index = _numbering(setting.dim, 2 * order)
            self.columns = [np.arange(len(self.index))]
        else:
            self.index, self.columns = {}, []
            for clique in setting.cliques:
                terms = _renamed(bases.monomials(len(clique), 2 * order), clique)
                places = [self.index.setdefault(term, len(self.index)) for term in terms]
                self.columns.append(np.array(places))
        self.size = len(self.index)
        self.localizers: list[Localizer] = []
        self.ideal_labels: list[tuple[Constraint, Monomial]] = []
        self._ideal_rows: list[tuple[sparse.csr_array, Array]] = []
        self.elimination: Elimination | None = None
        equalities = setting.within(setting.equalities)
        for parts in zip(setting.cliques, self.columns, setting.weights(order), equalities):
            self._add_clique(*parts)

    def _add_clique(
        self, clique: Clique, columns: Array, weights: list[Weight], equalities: list[Constraint]
    ) -> None:
        dim, order, chebyshev = len(clique), self.order, self.setting.chebyshev
        odd = b"" if self.flips is None else self.flips[:, clique].astype(np.int8).tobytes()
        local = tuple(_local(h.scaled, clique) for h in equalities)
        rows, elimination = _ideal(dim, order, chebyshev, local, odd, self.setting.box is None)
        if equalities:
            self._ideal_rows.append((rows, columns))
        for h in equalities:
            multipliers = _renamed(bases.monomials(dim, 2 * order - h.user.degree), clique)
            self.ideal_labels += [(h, monomial) for monomial in multipliers]
        if self.dense:
            self.elimination = elimination
        for weight in weights:
            degree = order - weight.half_degree
            key = (dim, order, degree, chebyshev, _local(weight.polynomial, clique))
            for basis, matrix in _blocks(*key, odd, elimination if equalities else None):
                self.localizers.append(Localizer(weight, clique, degree, basis, matrix, columns))

    @cached_property
    def ideal(self) -> sparse.csr_array:
        """One row for each of `ideal_labels`: an equality times a basis function."""
        return stack_spread(self._ideal_rows, self.size)

    def vector(self, terms: Mapping[Monomial, float] | Polynomial) -> Array:
        """The coefficients of a polynomial of the frame: its integral is this times the moments."""
        values = terms.floats if isinstance(terms, Polynomial) else list(terms.values())
        keys = terms.terms if isinstance(terms, Polynomial) else terms
        vector = np.zeros(self.size)
        vector[[self.index[monomial] for monomial in keys]] = values
        return vector

    def moments_of(self, points: Array, weights: Array) -> Array:
        """The moments of an atomic measure."""
        if self.dense:
            powers = bases.exponents(self.setting.dim, 2 * self.order)
            return weights @ bases.vandermonde(points, powers, self.setting.chebyshev)
        return weights @ self._basis.values(points)

    @cached_property
    def _basis(self) -> System:
        chebyshev, one = self.setting.chebyshev, Polynomial.constant(1).offset
        return System([Polynomial({m: one}, chebyshev) for m in self.index], self.setting.dim)

    def sampling(self, localizers: Sequence[Localizer]) -> Sampling | None:
        """The sampled form of some of this space's matrices, if good nodes can be found."""
        setting, degree = self.setting, 2 * self.order
        free = np.arange(self.size) if self.elimination is None else self.elimination.free
        if setting.equalities and setting.dim > VARIETY_DIM:
            return None
        if setting.equalities:
            variety = Shape([], setting.shape.equalities, setting.dim)
            nodes = nodes_on_variety(variety, degree, setting.chebyshev, free)
        else:
            nodes = nodes_in_box(setting.dim, degree, setting.chebyshev, free.astype(int).tobytes())
        if nodes is None:
            return None
        weights = System([one.weight.polynomial for one in localizers], setting.dim)
        values = weights.values(nodes.points).T
        return Sampling(
            nodes, [(g, *nodes.orthonormal(one.basis)) for g, one in zip(values, localizers)]
        )


def stack_spread(parts: Iterable[tuple[sparse.csr_array, Array]], width: int) -> sparse.csr_array:
    """Matrices one above the other, each with its columns sent to the given places."""
    data, indices, lengths = [np.zeros(0)], [np.zeros(0, int)], [np.zeros(1, int)]
    for matrix, columns in parts:
        data.append(matrix.data)
        indices.append(columns[matrix.indices])
        lengths.append(matrix.indptr[1:] - matrix.indptr[:-1])
    starts = np.cumsum(np.concatenate(lengths))
    arrays = (np.concatenate(data), np.concatenate(indices), starts)
    return sparse.csr_array(arrays, shape=(len(starts) - 1, width))


@lru_cache(maxsize=32)
def _numbering(dim: int, degree: int) -> dict[Monomial, int]:
    return {monomial: i for i, monomial in enumerate(bases.monomials(dim, degree))}


def _renamed(terms: Sequence[Monomial], clique: Clique) -> list[Monomial]:
    if not clique or clique[-1] == len(clique) - 1:
        return list(terms)
    return [tuple([(clique[j], power) for j, power in term]) for term in terms]


def _local(polynomial: Polynomial, clique: Clique) -> Local:
    terms = (tuple([(clique.index(j), power) for j, power in term]) for term in polynomial.terms)
    return tuple(zip(terms, polynomial.floats))


def _multiples(p: Local, dim: int, degree: int, order: int, chebyshev: bool) -> sparse.csr_array:
    powers = bases.powers_of([term for term, _ in p], range(dim))
    width = bases.basis_size(dim, 2 * order)
    return bases.multiples(powers, np.array([value for _, value in p]), degree, width, chebyshev)


def _parities(dim: int, degree: int, odd: bytes) -> Array:
    """A label for each basis function: equal labels change sign together, and 0 never does."""
    signs = bases.exponents(dim, degree) @ np.frombuffer(odd, np.int8).reshape(-1, dim).T % 2
    return np.unique(signs, axis=0, return_inverse=True)[1].ravel()


@lru_cache(maxsize=32)
def _ideal(
    dim: int, order: int, chebyshev: bool, equalities: tuple[Local, ...], odd: bytes, graded: bool
) -> tuple[sparse.csr_array, Elimination | None]:
    degrees = bases.exponents(dim, 2 * order).sum(axis=1)
    parts = []
    for h in equalities:
        degree = max(sum(power for _, power in term) for term, _ in h)
        parts.append(
            (_multiples(h, dim, 2 * order - degree, order, chebyshev), np.arange(len(degrees)))
        )
    rows = stack_spread(parts, len(degrees))
    if not equalities and not odd:
        return rows, None
    even = np.flatnonzero(_parities(dim, 2 * order, odd) == 0) if odd else np.arange(len(degrees))
    # Eliminate high degrees first, so that what remains can be pruned; never the mass.
    preference = (2.0 if graded else 1.001) ** degrees * np.where(degrees, 1, 1e-5)
    solved = eliminate(rows[:, even], preference[even])
    embedding = sparse.eye_array(len(degrees), format="csr")[:, even]
    return rows, Elimination(
        even[solved.free], embedding @ solved.basis, solved.inverse @ embedding.T
    )


@lru_cache(maxsize=256)
def _blocks(
    dim: int,
    order: int,
    degree: int,
    chebyshev: bool,
    weight: Local,
    odd: bytes,
    elimination: Elimination | None,
) -> list[tuple[Array, sparse.csr_array]]:
    """The bases and matrices of one weight: split by parity, and less the equalities' multiples."""
    matrix = bases.gram_map(dim, degree, chebyshev)
    if weight != (((), 1.0),) or degree < order:
        matrix = matrix @ _multiples(weight, dim, 2 * degree, order, chebyshev)
    size = bases.basis_size(dim, degree)
    labels = _parities(dim, degree, odd) if odd else np.zeros(size, int)
    groups = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    if elimination is not None:
        # What the equalities force to vanish is the kernel common to a few generic solutions.
        generic = np.random.default_rng(0).standard_normal((len(elimination.free), 3))
        trials = (matrix @ (elimination.basis @ generic)).T.reshape(3, size, size)
        trials *= 1.001 ** -bases.exponents(dim, degree).sum(axis=1)
        groups = [g[independent_columns(trials[:, :, g].reshape(-1, len(g)))] for g in groups]
    return [
        (g, matrix if len(g) == size else matrix[(g[:, None] * size + g).ravel()])
        for g in groups
        if len(g)
    ]
