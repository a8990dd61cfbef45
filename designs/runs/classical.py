"""Classical designs as starts. No exchange finds an orthogonal design in 20 factors."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from lasserre.common import Array

from ..problem.blocks import Blocks
from ..problem.polynomial_terms import PolynomialRegressors
from ..problem.problem import DesignProblem
from .balanced import balanced_blocks
from .hadamard import conference, hadamard
from .layout import Layout

VARIANTS = 3  # Choices of rows and columns, where a design is not orthogonal.
FRACTION_TRIES = 300  # For a fraction of 64 runs. Small ones need fewer, and large ones cost more.
# Orthogonal designs of more runs than this beyond their factors are smaller ones, stacked.
LARGEST_EXCESS = 128
LARGEST_FRACTION = 2500  # Runs. A larger design repeats one.
PRIMES = (2, 3, 5, 7)


def classical_starts(
    problem: DesignProblem, layout: Layout, rng: np.random.Generator
) -> list[Array]:
    """Orthogonal arrays and their like, where each factor of a box needs only a few levels."""
    space = problem.space
    runs = layout.free
    regressors = problem.regressors
    is_plain = layout.replace and not layout.replicates
    if not (is_plain and space.is_box and isinstance(regressors, PolynomialRegressors)):
        return []
    # A factor that the model is linear in needs only the two ends of its range.
    settings = [
        space.levels[j] if j in space.levels and (space.discrete[j].labels or not linear) else None
        for j, linear in enumerate(regressors.is_linear)
    ]
    if any(own is None and not linear for own, linear in zip(settings, regressors.is_linear)):
        return []
    values = [np.array([-1.0, 1.0]) if own is None else own for own in settings]
    counts = list(map(len, values))
    words = sorted({tuple(j for j, _ in term) for term in regressors.basis.terms})
    is_additive = max(map(len, words)) <= 1
    prime = counts[0] if len(set(counts)) == 1 and counts[0] in PRIMES else None
    blocks = layout.blocks
    designs: list[Array] = []
    if blocks is None and prime == 2 and is_additive:
        designs += [(signs + 1) // 2 for signs in _plackett_burman(space.dim, runs, rng)]
    elif blocks is None:
        designs += _regular_fractions(words, prime, space.dim, runs, rng) if prime else []
        designs += _eighteen_runs(counts, runs) if is_additive else []
    elif not len(layout.fixed) and not np.ptp(blocks.sizes):
        designs += _blocked_fraction(words, prime, space.dim, blocks, rng) if prime else []
        designs += _blocked_hadamard(space.dim, blocks) if prime == 2 and is_additive else []
        if space.dim == 1 and not blocks.hard:
            balanced = balanced_blocks(counts[0], int(blocks.sizes[0]), len(blocks.sizes))
            designs += [own.reshape(-1, 1) for own in balanced]
    return [
        space.snap(np.column_stack([own[column] for own, column in zip(values, design.T)]))
        for design in designs
    ]


def _eighteen_runs(counts: list[int], runs: int) -> Iterator[Array]:
    """The array L18, for seven factors at three levels and one at two, or six and one at six.

    It develops a difference scheme: any two columns differ by each of 0, 1 and 2 twice.
    """
    scheme = conference(6)
    assert scheme is not None
    rows, shifts = np.divmod(np.arange(18), 3)
    threes = list(((np.pad(scheme[1:, 1:], (1, 0))[rows] + shifts[:, None]) % 3).T)
    columns = {3: threes, 6: [rows]} if 6 in counts else {3: [rows % 3, *threes], 2: [rows // 3]}
    if not runs % 18 and all(counts.count(n) <= len(columns.get(n, ())) for n in counts):
        yield np.tile(np.column_stack([columns[n].pop() for n in counts]), (runs // 18, 1))


def _blocked_hadamard(factors: int, blocks: Blocks) -> Iterator[Array]:
    """Two levels, in columns of a Hadamard matrix that are constant or balanced in each block."""
    count = len(blocks.sizes)
    size = int(blocks.sizes[0])
    if count * size > factors + LARGEST_EXCESS:
        return
    outer = hadamard(count)
    inner = hadamard(size)
    if outer is not None and inner is not None:
        between = np.kron(outer[:, 1:], inner[:, :1])
        within = np.kron(outer, inner[:, 1:])
    elif count == 2 and (whole := hadamard(2 * size)) is not None:
        between, within = np.split(whole[np.argsort(whole[:, 1]), 1:], [1], axis=1)
    else:
        return
    is_hard = np.isin(np.arange(factors), blocks.hard)
    if is_hard.sum() <= between.shape[1] and (~is_hard).sum() <= within.shape[1]:
        signs = np.empty((count * size, factors), dtype=int)
        signs[:, is_hard] = between[:, : is_hard.sum()]
        signs[:, ~is_hard] = within[:, : (~is_hard).sum()]
        yield (signs + 1) // 2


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
    words: list[tuple[int, ...]], prime: int, factors: int, runs: int, rng: np.random.Generator
) -> Iterator[Array]:
    """The levels of a regular fraction in which no terms are aliased, repeated to about `runs`.

    A run is a vector over the integers modulo a prime, and a factor's level is its product with the
    factor's generator. A term stands for the combinations of its factors' generators with no zero
    coefficient, and all of those must differ.
    """
    needed = sum((prime - 1) ** len(word) for word in words)
    sizes = [
        n
        for power in range(1, factors + 1)
        if needed <= (n := prime**power) <= min(runs, LARGEST_FRACTION)
    ]
    if not sizes:
        return
    # The fraction that leaves the fewest runs over is tried, the largest one of those.
    size = min(reversed(sizes), key=lambda n: runs % n)
    if (design := _fraction(words, prime, factors, size, rng)) is not None:
        rest = rng.integers(prime, size=(runs % size, factors))
        yield np.vstack([np.tile(design, (runs // size, 1)), rest])


def _blocked_fraction(
    words: list[tuple[int, ...]], prime: int, factors: int, blocks: Blocks, rng: np.random.Generator
) -> list[Array]:
    """A regular fraction in which only the terms of hard factors are confounded with the blocks."""
    runs = len(blocks.labels)
    powers = [prime**power for power in range(LARGEST_FRACTION.bit_length())]
    if runs > LARGEST_FRACTION or not {runs, len(blocks.sizes)} <= set(powers):
        return []
    # The hard factors choose their generators first.
    order = [*blocks.hard, *(j for j in range(factors) if j not in blocks.hard)]
    renamed = sorted(tuple(sorted(map(order.index, word))) for word in words)
    design = _fraction(renamed, prime, factors, runs, rng, len(blocks.sizes), len(blocks.hard))
    return [] if design is None else [design[:, np.argsort(order)]]


def _fraction(
    words: list[tuple[int, ...]],
    prime: int,
    factors: int,
    size: int,
    rng: np.random.Generator,
    blocks: int = 1,
    hard: int = 0,
) -> Array | None:
    """The levels in `size` runs. The leading entries of a run's vector number its block."""
    vectors = np.array(list(product(range(prime), repeat=round(np.log(size) / np.log(prime)))))
    is_between = np.arange(size) % (size // blocks) == 0
    for _ in range(int(FRACTION_TRIES * min((size / 64) ** 2, 64 / size)) + 10):
        generators = _generators(words, prime, factors, vectors, is_between, hard, rng)
        if generators is not None:
            return vectors @ generators.T % prime
    return None


def _generators(
    words: list[tuple[int, ...]],
    prime: int,
    factors: int,
    vectors: Array,
    is_between: Array,
    hard: int,
    rng: np.random.Generator,
) -> Array | None:
    """One greedy attempt: each factor takes a random vector that aliases no terms so far.

    The first `hard` factors take vectors that are constant within blocks, which no other term may.
    """
    places = prime ** np.arange(vectors.shape[1])[::-1]
    multiples = np.arange(1, prime)[:, None, None]
    generators = np.zeros((factors, vectors.shape[1]), dtype=int)
    combinations: dict[tuple[int, ...], Array] = {(): vectors[:1]}
    taken = np.arange(len(vectors)) == 0
    for j in range(factors):
        taken |= is_between & (j == hard)
        own = [word for word in words if word[-1:] == (j,)] or [(j,)]
        rests = np.vstack([combinations[word[:-1]] for word in own])
        # For each choice of generator, the numbers of all the combinations that it would add.
        added = (multiples[..., None] * vectors[:, None] + rests) % prime @ places
        added = np.sort(np.hstack(list(added)), axis=1)
        is_clear = ~taken[added].any(axis=1) & np.diff(added, axis=1).all(axis=1)
        is_clear &= is_between | (j >= hard)
        if not np.any(is_clear):
            return None
        choice = rng.choice(np.flatnonzero(is_clear))
        generators[j] = vectors[choice]
        taken[added[choice]] = True
        for word in own:
            combinations[word] = np.vstack(
                (multiples * generators[j] + combinations[word[:-1]]) % prime
            )
    return generators
