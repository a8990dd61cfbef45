"""Nearly true linear identities made exactly true, by small rational corrections.

The unknowns are free numbers and the entries of positive definite matrices. If the matrices are
still definite afterwards, the result is a proof. See H. Peyrl and P. Parrilo, "Computing sum of
squares decompositions with rational coefficients".
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from flint import fmpq

from ..algebra.definite import is_clearly_definite
from ..algebra.rationals import ONE, TWO, ZERO, rational, to_float
from ..budget import Budget
from ..common import Array
from .columns import FreeColumns
from .cones import Cone, Key, Vector, add_multiple, priority

Column = tuple[Hashable, Vector]
# Gram entries are rounded to this many bits below the diagonal entries beside them.
GRAM_BITS = 60
# A free vector whose multiple is below this share of the largest one is the solver's noise.
NOISE = 1e-14
# The numbers of an elimination can grow without end, so it is given up after this much work.
MOST_WORK = 5.0


def rounded_gram(gram: Array) -> Array:
    """A symmetric matrix of short rationals, each entry accurate beside its row and column."""
    powers = np.frexp(np.sqrt(np.abs(gram.diagonal())))[1]
    whole = np.ldexp((gram + gram.T) / 2, GRAM_BITS - powers - powers[:, None]).tolist()
    units = np.array([TWO ** (power - GRAM_BITS // 2) for power in powers.tolist()])
    return np.array([[fmpq(int(v)) for v in row] for row in whole]) * units * units[:, None]


def complete(
    target: Vector, cones: Sequence[Cone], free: Sequence[tuple[Vector, float]], budget: Budget
) -> tuple[list[Array], list[fmpq]] | None:
    """Definite matrices for the cones, and multiples of the free vectors, that sum to `target`."""
    if budget.work > budget.patience or not all(_is_definite(cone.gram) for cone in cones):
        return None
    grams = [rounded_gram(cone.gram) for cone in cones]
    values = _rounded_values(free)
    residual = dict(target)
    for cone, gram in zip(cones, grams):
        budget.check()
        add_multiple(residual, cone.image(gram), -ONE)
    vectors = [vector for vector, _ in free]
    for vector, value in zip(vectors, values):
        add_multiple(residual, vector, -value)
    leading = _leading_columns(cones, vectors, values, budget)
    columns = FreeColumns(vectors, list(map(bool, values)), leading)
    for k, change in columns.dense_solution(residual, budget).items():
        values[k] += change
        add_multiple(residual, vectors[k], -change)
    batches = _batches(cones, vectors, values, leading, columns.best, budget)
    corrections = _solve(residual, batches, budget)
    if corrections is None:
        return None
    for name, change in corrections.items():
        if isinstance(name, tuple):
            k, i, j = name
            grams[k][i, j] += change / 2
            grams[k][j, i] += change / 2
        elif isinstance(name, int):
            values[name] += change
    for gram in grams:
        budget.check()
        if not (gram[0, 0] >= 0 if len(gram) == 1 else is_clearly_definite(gram)):
            return None
    return grams, values


def _rounded_values(free: Sequence[tuple[Vector, float]]) -> list[fmpq]:
    """Noise becomes zero, so that an answer can be the data of the next program.

    Each multiple is compared with the largest in the identities that it takes part in.
    """
    sizes: list[dict[int, float]] = []
    largest: dict[int, float] = {}
    for vector, value in free:
        own: dict[int, fmpq] = {}
        for (identity, _), entry in vector.items():
            own[identity] = max(own.get(identity, ZERO), abs(entry))
        sizes.append({identity: abs(value) * to_float(entry) for identity, entry in own.items()})
        for identity, size in sizes[-1].items():
            largest[identity] = max(largest.get(identity, 0.0), size)
    is_noise = [own and all(s < NOISE * largest[k] for k, s in own.items()) for own in sizes]
    return [ZERO if noise else rational(value) for noise, (_, value) in zip(is_noise, free)]


def _is_definite(gram: Array) -> bool:
    if len(gram) == 1:
        return bool(gram[0, 0] >= 0)
    try:
        return bool(np.isfinite(np.linalg.cholesky(gram)).all())
    except np.linalg.LinAlgError:
        return False


def _entries(
    cones: Sequence[Cone], budget: Budget, is_plain: bool, only_shortest: bool = False
) -> list[Column]:
    """The shortest first, and among those the entries that have the most room."""
    found = []
    for k, cone in enumerate(cones):
        for room, i, j in cone.candidates(only_shortest) if cone.is_plain == is_plain else ():
            budget.check()
            found.append((room, (k, i, j), cone.column(i, j)))
    found.sort(key=lambda entry: (len(entry[2]), -entry[0]))
    return [(name, column) for _, name, column in found if column]


def _leading_columns(
    cones: Sequence[Cone], vectors: Sequence[Vector], values: Sequence[fmpq], budget: Budget
) -> dict[Key, Column]:
    """One short column for each leading term. They are triangular, and nearly always enough."""
    singles: list[Column] = [(k, v) for k, v in enumerate(vectors) if len(v) == 1 and values[k]]
    first: dict[Key, Column] = {}
    for column in singles + _entries(cones, budget, is_plain=True, only_shortest=True):
        first.setdefault(min(column[1], key=priority), column)
    return first


def _batches(
    cones: Sequence[Cone],
    vectors: Sequence[Vector],
    values: Sequence[fmpq],
    leading: dict[Key, Column],
    best: Sequence[int],
    budget: Budget,
) -> Iterator[list[Column]]:
    """What a correction may use, from the most to the least preferred."""
    yield list(leading.values())
    yield [(k, vectors[k]) for k in best]
    used = {*best, *(name for name, _ in leading.values())}
    others = [k for k in range(len(vectors)) if k not in used]
    yield [(k, vectors[k]) for k in others if values[k]]
    yield [column for column in _entries(cones, budget, is_plain=True) if column[0] not in used]
    yield [(k, vectors[k]) for k in others if not values[k]]
    yield _entries(cones, budget, is_plain=False)


Pivots = dict[Key, tuple[Vector, dict[Hashable, fmpq]]]


def _solve(
    residual: Vector, batches: Iterator[list[Column]], budget: Budget
) -> dict[Hashable, fmpq] | None:
    """A combination of the columns that equals the residual, by sparse Gaussian elimination."""
    pivots: Pivots = {}
    taken: dict[Hashable, fmpq] = {}
    limit = min(budget.work + MOST_WORK, budget.patience)
    for batch in batches:
        for name, column in batch:
            budget.check()
            if budget.work > limit:
                return None
            vector = dict(column)
            recipe = {name: ONE}
            if (lead := _reduce(vector, recipe, pivots, budget)) is not None:
                pivots[lead] = vector, recipe
        if _reduce(residual, taken, pivots, budget) is None:
            return {name: -value for name, value in taken.items()}
    return None


def _reduce(
    vector: Vector, recipe: dict[Hashable, fmpq], pivots: Pivots, budget: Budget
) -> Key | None:
    """Subtract pivots in place until the leading term has none; give that term, if any is left."""
    queue = [priority(key) for key in vector]
    heapq.heapify(queue)
    while queue:
        lead = heapq.heappop(queue)[1]
        if vector[lead] and lead not in pivots:
            return lead
        if vector[lead]:
            pivot, origin = pivots[lead]
            factor = vector[lead] / pivot[lead]
            budget.charge((len(pivot) + len(origin)) * (1.5e-6 + 2e-8 * factor.height_bits()))
            for key, value in pivot.items():
                if key not in vector:
                    heapq.heappush(queue, priority(key))
                vector[key] = vector.get(key, ZERO) - factor * value
            for name, value in origin.items():
                recipe[name] = recipe.get(name, ZERO) - factor * value
        del vector[lead]
    return None
