"""Buchberger's algorithm, with the criteria of Gebauer and Moeller.

FLINT does the arithmetic. Its own loop cannot be interrupted, and may run for hours.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flint import fmpz_mpoly_vec

from ..budget import Budget

# The basis is given up once its reductions have handled about this many bits, which takes seconds.
MOST_WORK = 4e11

Powers = tuple[int, ...]


def divides(a: Powers, b: Powers) -> bool:
    return all(i <= j for i, j in zip(a, b))


def bits_of(p: Any) -> int:
    """The length of the largest coefficient."""
    return max(c.bit_length() for c in p.coeffs())


def groebner_basis(polynomials: Sequence[Any], budget: Budget) -> Any:
    """The reduced basis of FLINT's integer polynomials, as its vector. None if it is too costly."""
    ring = polynomials[0].context()
    found: list[Any] = []
    leading: list[Powers] = []
    # These are the members whose leading monomials no later one divides, each with its size.
    minimal: dict[int, int] = {}
    pairs: dict[tuple[int, int], Powers] = {}
    waiting = sorted(polynomials, key=lambda p: -p.total_degree())
    reducers: Any = fmpz_mpoly_vec([], ring)
    work = 0
    while waiting or pairs:
        budget.check()
        if waiting:
            p = waiting.pop()
        else:
            i, j = min(pairs, key=lambda pair: (sum(pairs[pair]), [-k for k in pairs[pair][::-1]]))
            del pairs[i, j]
            p = found[i].spoly(found[j])
        work += len(p) * sum(minimal.values())
        if work > MOST_WORK:
            return None
        p = p.reduction_primitive_part(reducers) if minimal else p
        if p.is_zero():
            continue
        new = tuple(map(int, p.monomial(0)))
        _update(pairs, leading, list(minimal), new)
        minimal = {k: size for k, size in minimal.items() if not divides(new, leading[k])}
        # Long numbers cost more than their length, since they are multiplied and divided.
        minimal[len(found)] = int(len(p) * (bits_of(p) + 200) ** 1.5 / 14)
        found.append(p)
        leading.append(new)
        reducers = fmpz_mpoly_vec([found[k] for k in minimal], ring)
    return reducers.autoreduction()


def _update(
    pairs: dict[tuple[int, int], Powers], leading: list[Powers], minimal: list[int], new: Powers
) -> None:
    """Add the pairs of a new leading monomial, and drop those that are sure to reduce to zero."""
    multiples = [tuple(map(max, old, new)) for old in leading]
    for (i, j), multiple in list(pairs.items()):
        if divides(new, multiple) and multiple not in (multiples[i], multiples[j]):
            del pairs[i, j]
    coprime = {multiples[k] for k in minimal if not any(map(min, leading[k], new))}
    candidates = {multiples[k]: k for k in minimal}
    for multiple, k in candidates.items():
        is_least = not any(other != multiple and divides(other, multiple) for other in candidates)
        if is_least and multiple not in coprime:
            pairs[k, len(leading)] = multiple
