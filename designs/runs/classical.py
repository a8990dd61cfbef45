"""Classical two-level designs as starts. No exchange finds an orthogonal design in 20 factors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lasserre.common import Array

from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.problem import DesignProblem
from .hadamard import conference, hadamard

VARIANTS = 3  # Choices of rows and columns, where a design is not orthogonal.
FRACTION_TRIES = 300
# Orthogonal designs of more runs than this beyond their factors are smaller ones, stacked.
LARGEST_EXCESS = 128
MOST_FRACTION_BITS = 14


def classical_starts(problem: DesignProblem, runs: int, rng: np.random.Generator) -> list[Array]:
    """Designs at the ends of the ranges, if the model is linear in each factor of a box."""
    space = problem.space
    regressors = problem.regressors
    is_box = len(space.unconstrained) == len(space.moving) and not space.constrained
    if not (is_box and isinstance(regressors, PolynomialRegressors)):
        return []
    labelled = [j for j, item in space.discrete.items() if item.labels]
    if any(len(space.levels[j]) > 2 for j in labelled):
        return []
    if not np.delete(regressors.is_linear, labelled).all():
        return []
    words = [tuple(j for j, _ in term) for term in regressors.basis.terms]
    designs = list(_regular_fractions(words, space.dim, runs, rng))
    if max(map(len, words)) <= 1:
        designs = [*_plackett_burman(space.dim, runs, rng), *designs]
    return [space.snap(design.astype(float)) for design in designs]


def _resized(design: Array, runs: int, factors: int, rng: np.random.Generator) -> Array:
    """Some of the rows and columns, and random ones where there are too few."""
    result = rng.choice([-1, 1], (runs, factors))
    kept = rng.permutation(rng.permutation(design), axis=1)[:runs, :factors]
    result[: len(kept), : kept.shape[1]] = kept
    return result


def _orthogonal(factors: int, runs: int) -> Array | None:
    """Columns that are orthogonal to each other and to the constant: all, or `factors` at least."""
    if runs <= factors + LARGEST_EXCESS and (matrix := hadamard(runs)) is not None:
        return matrix[:, 1:]
    for order in range(4 * (factors // 4 + 1), min(runs, factors + LARGEST_EXCESS), 4):
        copies = max((runs - factors - LARGEST_EXCESS) // order + 1, 1)
        part = hadamard(order)
        if part is not None and runs - copies * order > factors:
            rest = _orthogonal(factors, runs - copies * order)
            if rest is not None:
                return np.vstack(
                    [np.tile(part[:, 1 : factors + 1], (copies, 1)), rest[:, :factors]]
                )
    return None


def _plackett_burman(factors: int, runs: int, rng: np.random.Generator) -> Iterator[Array]:
    """From the Hadamard matrices of the nearest orders, and from a conference matrix."""
    below = runs - runs % 4
    for order in (below, below + 4) if runs % 4 else (runs,):
        if order and (design := _orthogonal(factors, order)) is not None:
            for _ in range(VARIANTS if runs % 4 else 1):
                yield _resized(design, runs, factors, rng)
    if (
        runs % 4 == 2
        and runs <= factors + LARGEST_EXCESS
        and (zeros := conference(runs)) is not None
    ):
        for _ in range(VARIANTS):
            matrix = zeros + np.diag(rng.choice([-1, 1], runs))
            yield _resized((matrix * matrix[:, :1])[:, 1:], runs, factors, rng)


def _regular_fractions(
    words: list[tuple[int, ...]], factors: int, runs: int, rng: np.random.Generator
) -> Iterator[Array]:
    """A regular fraction in which no two terms are aliased, repeated to about `runs`.

    Each factor is a product of some basic ones, written as the bits of an integer. A term is then
    the exclusive or of its factors, and all terms must differ.
    """
    bits = min(runs.bit_length() - 1, MOST_FRACTION_BITS)
    exact_bits = min((runs & -runs).bit_length() - 1, bits)
    for size in dict.fromkeys((1 << exact_bits, 1 << bits)):
        if size < len(words):
            continue
        for _ in range(FRACTION_TRIES):
            if (generators := _generators(words, factors, size, rng)) is not None:
                parities = np.bitwise_count(np.arange(size)[:, None] & generators) % 2
                design = np.tile(1 - 2 * parities.astype(int), (runs // size, 1))
                yield np.vstack([design, rng.choice([-1, 1], (runs - len(design), factors))])
                return


def _generators(
    words: list[tuple[int, ...]], factors: int, size: int, rng: np.random.Generator
) -> Array | None:
    """One greedy attempt: each factor takes a random word that aliases none of its terms so far."""
    generators = np.zeros(factors, dtype=int)
    taken = np.zeros(size, dtype=bool)
    taken[0] = True
    for j in range(factors):
        own = [word[:-1] for word in words if word and word[-1] == j]
        rests = np.array([np.bitwise_xor.reduce(generators[list(rest)]) for rest in own], dtype=int)
        options = np.flatnonzero(~taken[np.arange(size)[:, None] ^ rests].any(axis=1))
        if not len(options) or len(set(rests.tolist())) < len(rests):
            return None
        generators[j] = rng.choice(options)
        taken[generators[j] ^ rests] = True
    return generators
