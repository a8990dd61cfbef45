"""A nearly true identity made exactly true, by rational corrections of the size of its residual."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_mat

from ..common import Array
from ..polynomials.exact import ONE, ZERO, Monomial, Polynomial, add_product, degree_of, rational
from .identity import is_clearly_definite

Vector = dict[Monomial, fmpq]
BITS = 60  # Gram entries are rounded to this many bits below the largest.


@dataclass(frozen=True, eq=False)
class Square:
    """weight * basis' gram basis."""

    weight: Polynomial
    basis: list[Polynomial]
    gram: Array


def complete(
    target: Polynomial, squares: Sequence[Square], free: Sequence[tuple[Polynomial, float]]
) -> tuple[list[Array], list[fmpq]] | None:
    """Positive definite Gram matrices, and values of the free polynomials, that sum to `target`."""
    if not all(np.isfinite(s.gram).all() and np.linalg.eigvalsh(s.gram)[0] > 0 for s in squares):
        return None
    grams, values = [_rounded(s.gram) for s in squares], [rational(value) for _, value in free]
    parts = [_expanded(s, gram) for s, gram in zip(squares, grams)]
    residual = target - Polynomial.total(parts + [p * v for (p, _), v in zip(free, values)])
    corrections = _solve(dict(residual.terms), _columns(squares, free))
    if corrections is None:
        return None
    for key, change in corrections.items():
        if isinstance(key, tuple):
            k, i, j = key
            grams[k][i][j] += change / 2
            grams[k][j][i] += change / 2
        elif isinstance(key, int):
            values[key] += change
    if not all(is_clearly_definite(fmpq_mat(gram)) for gram in grams):
        return None
    return [np.array(gram, dtype=object) for gram in grams], values


def _rounded(gram: Array) -> list[list[fmpq]]:
    power = BITS - int(np.frexp(np.abs(gram).max())[1])
    unit = fmpq(2) ** -power
    return [[int(v) * unit for v in row] for row in np.ldexp((gram + gram.T) / 2, power).tolist()]


def _expanded(square: Square, gram: list[list[fmpq]]) -> Polynomial:
    terms: Vector = {}
    chebyshev = square.weight.chebyshev
    for i, left in enumerate(square.basis):
        for j, right in enumerate(square.basis[: i + 1]):
            entry = gram[i][j] if i == j else 2 * gram[i][j]
            for first, a in left.terms.items():
                for second, b in right.terms.items():
                    add_product(terms, first, second, entry * a * b, chebyshev)
    return Polynomial(terms, chebyshev) * square.weight


def _columns(
    squares: Sequence[Square], free: Sequence[tuple[Polynomial, float]]
) -> Iterator[list[tuple[Hashable, Polynomial]]]:
    """What a correction may use, in batches from the most to the least preferred."""

    def entries(plain: bool) -> Iterator[tuple[Hashable, Polynomial]]:
        for k, square in enumerate(squares):
            if (len(square.weight.terms) == 1) == plain:
                for i, left in enumerate(square.basis):
                    weighted = square.weight * left
                    yield from (
                        ((k, i, j), weighted * b) for j, b in enumerate(square.basis[: i + 1])
                    )

    # One short product for each leading term is already triangular, and is nearly always enough.
    first: dict[Monomial, tuple[Hashable, Polynomial]] = {}
    others = []
    for column in sorted(entries(True), key=lambda column: len(column[1].terms)):
        lead = min(column[1].terms, key=_rank)
        if first.setdefault(lead, column) is not column and len(column[1].terms) > 1:
            others.append(column)
    loose: list[tuple[Hashable, Polynomial]] = [(k, p) for k, (p, _) in enumerate(free)]
    single = [column for column in loose if len(column[1].terms) == 1]
    yield single + list(first.values())
    yield [column for column in loose if len(column[1].terms) > 1]
    yield others
    yield list(entries(False))


def _rank(monomial: Monomial) -> tuple[int, Monomial]:
    return -degree_of(monomial), monomial


def _solve(
    residual: Vector, batches: Iterator[list[tuple[Hashable, Polynomial]]]
) -> dict[Hashable, fmpq] | None:
    """A combination of the columns that equals the residual, by sparse Gaussian elimination."""
    pivots: dict[Monomial, tuple[Vector, dict[Hashable, fmpq]]] = {}
    taken: dict[Hashable, fmpq] = {}
    for batch in batches:
        for key, column in batch:
            vector, recipe = dict(column.terms), {key: ONE}
            if (lead := _reduce(vector, recipe, pivots)) is not None:
                pivots[lead] = vector, recipe
        if _reduce(residual, taken, pivots) is None:
            return {key: -value for key, value in taken.items()}
    return None


def _reduce(
    vector: Vector,
    recipe: dict[Hashable, fmpq],
    pivots: dict[Monomial, tuple[Vector, dict[Hashable, fmpq]]],
) -> Monomial | None:
    """Subtract pivots in place until the leading term has none; give that term, if any is left."""
    queue = [_rank(monomial) for monomial in vector]
    heapq.heapify(queue)
    while queue:
        lead = heapq.heappop(queue)[1]
        if vector[lead] and lead not in pivots:
            return lead
        if vector[lead]:
            pivot, origin = pivots[lead]
            factor = vector[lead] / pivot[lead]
            for monomial, value in pivot.items():
                if monomial not in vector:
                    heapq.heappush(queue, _rank(monomial))
                vector[monomial] = vector.get(monomial, ZERO) - factor * value
            for key, value in origin.items():
                recipe[key] = recipe.get(key, ZERO) - factor * value
        del vector[lead]
    return None
