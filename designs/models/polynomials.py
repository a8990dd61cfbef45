"""The usual regression models, as lists of sympy polynomials."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import Any

import sympy as sp

import lasserre as ls
from lasserre.common import as_count, as_number

from ..spaces.candidates import CandidateTable, is_table
from ..spaces.factors import Factors
from .terms import MAX_TERMS, check_size


def _symbols(variables: Any) -> tuple[sp.Symbol, ...]:
    if is_table(variables):
        return CandidateTable(variables).variables
    if isinstance(variables, ls.Domain | Factors):
        return variables.variables
    symbols = ls.Domain([], variables).variables
    if not symbols:
        raise ValueError("variables is empty: give at least one symbol")
    return symbols


def _limited(terms: Iterator[sp.Expr]) -> list[sp.Expr]:
    listed = list(islice(terms, MAX_TERMS + 1))
    check_size(len(listed))
    return listed


def _powers(caps: list[int], degree: int) -> Iterator[tuple[int, ...]]:
    """The powers within `caps` that sum to `degree`, in the order x^2, xy, y^2."""
    if not caps:
        yield ()
        return
    for first in range(min(caps[0], degree), max(degree - sum(caps[1:]), 0) - 1, -1):
        yield from ((first, *rest) for rest in _powers(caps[1:], degree - first))


def polynomial(
    variables: Any, degree: int = 2, *, interaction_only: bool = False, intercept: bool = True
) -> list[sp.Expr]:
    """All monomials up to a total degree, in the order 1, x, y, x^2, xy, y^2.

    `variables` are symbols, a `Domain`, `Factors` or a DataFrame of candidates. A factor with k
    levels has powers below k, and a categorical one has an indicator for each label but its first.
    `interaction_only` leaves out squares and higher powers.

    >>> x, y = sp.symbols("x y")
    >>> polynomial([x, y], degree=2)
    [1, x, y, x**2, x*y, y**2]
    >>> polynomial([x, y], degree=2, interaction_only=True)
    [1, x, y, x*y]
    """
    variables = CandidateTable(variables) if is_table(variables) else variables
    symbols = _symbols(variables)
    degree = as_count(degree, "degree", at_least=int(not intercept))
    check_size(len(symbols) if degree else 0)
    caps = [1 if interaction_only else degree] * len(symbols)
    choices = [[symbol] for symbol in symbols]
    for j, item in variables.levels.items() if isinstance(variables, Factors) else ():
        caps[j] = min(caps[j], len(item.values) - 1, 1 if item.labels else degree)
        if item.labels:
            choices[j] = [variables.indicator(symbols[j], label) for label in item.labels[1:]]
    return _limited(
        sp.Mul(*parts)
        for total in range(int(not intercept), min(degree, sum(caps)) + 1)
        for powers in _powers(caps, total)
        for parts in product(*([s**k for s in own] for own, k in zip(choices, powers) if k))
    )


def scheffe(components: Any, degree: int = 2, *, special: bool = False) -> list[sp.Expr]:
    """Scheffe's polynomial for a mixture, whose components have a fixed sum.

    Degree 3 is the full cubic. `special` keeps only products of distinct components, and allows
    any degree.

    >>> a, b, c = sp.symbols("a b c")
    >>> scheffe([a, b, c], degree=3, special=True)
    [a, b, c, a*b, a*c, b*c, a*b*c]
    """
    symbols = _symbols(components)
    degree = as_count(degree, "degree")
    if degree > 3 and not special:
        raise ValueError(
            f"degree is {degree}, but the full Scheffe model goes up to 3. Pass special=True, or "
            "use designs.polynomial, whose dependent terms are dropped for D, I and G."
        )

    def terms() -> Iterator[sp.Expr]:
        for size in range(1, min(degree, max(len(symbols), 3)) + 1):
            if size == 3 and not special:
                yield from (a * b * (a - b) for a, b in combinations(symbols, 2))
            yield from (sp.Mul(*chosen) for chosen in combinations(symbols, size))

    return _limited(terms())


def _cosine_and_sine(variables: Any) -> tuple[sp.Symbol, ...]:
    symbols = _symbols(variables)
    if len(symbols) != 2:
        raise ValueError(f"variables must be two symbols, for cos t and sin t, not {len(symbols)}")
    return symbols


def trigonometric(variables: Any, degree: int = 1) -> list[sp.Expr]:
    """1, cos t, sin t, ..., cos(degree t), sin(degree t), in the two symbols (cos t, sin t).

    The domain is `lasserre.sphere(variables)`, or an `arc`.

    >>> trigonometric(sp.symbols("c s"), degree=2)
    [1, c, s, c**2 - s**2, 2*c*s]
    """
    (cosine, sine) = _cosine_and_sine(variables)
    degree = as_count(degree, "degree", at_least=0)
    check_size(2 * degree + 1)
    return [sp.Integer(1)] + [
        sp.Add(
            *(
                (-1) ** (j // 2) * math.comb(k, j) * cosine ** (k - j) * sine**j
                for j in range(odd, k + 1, 2)
            )
        )
        for k in range(1, degree + 1)
        for odd in (0, 1)
    ]


def arc(variables: Any, start: float, stop: float) -> ls.Domain:
    """The points (cos t, sin t) with t from `start` to `stop`, in radians.

    >>> arc(sp.symbols("c s"), 0, math.pi).contains([[0, 1], [0, -1]]).tolist()
    [True, False]
    """
    cosine, sine = symbols = _cosine_and_sine(variables)
    start = as_number(start, "start")
    stop = as_number(stop, "stop", above=start)
    middle = (start + stop) / 2
    half = (stop - start) / 2
    if half >= math.pi:
        return ls.sphere(symbols)
    a, b, limit = (round(v, 15) for v in (math.cos(middle), math.sin(middle), math.cos(half)))
    return ls.sphere(symbols) & ls.Domain([a * cosine + b * sine >= limit], symbols)
