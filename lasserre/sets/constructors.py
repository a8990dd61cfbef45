"""The common domains by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.parsing import Parser, as_expression, is_complex
from ..common import as_number
from .domain import Domain, as_variables, clauses_of
from .relations import Relation


def box(ranges: Mapping[sp.Symbol, Sequence[Any]]) -> Domain:
    """The box with the given (lower, upper) range of each variable. None leaves an end open.

    >>> x, y = sp.symbols("x y")
    >>> box({y: (0, 1), x: (-2, None)}).variables
    (y, x)
    """
    if not isinstance(ranges, Mapping) or not ranges:
        raise TypeError("ranges must map each symbol to (lower, upper), as in box({x: (0, 1)})")
    variables = as_variables(ranges)
    parser = Parser(())
    relations = []
    for key, ends in ranges.items():
        name = f"the range of {key}"
        if isinstance(ends, str) or not isinstance(ends, Iterable) or len(ends := list(ends)) != 2:
            raise ValueError(f"{name} must be a pair (lower, upper), not {ends!r}")
        ends = [None if end is None else as_expression(end, name) for end in ends]
        lower, upper = (
            None if end is None or end == open_end else parser(end, name).offset
            for end, open_end in zip(ends, (-sp.oo, sp.oo))
        )
        if lower is not None and upper is not None and lower > upper:
            raise ValueError(f"{name} is {tuple(ends)}: its lower end is above its upper end")
        for symbol in as_variables(key):
            if is_complex(symbol):
                raise ValueError(
                    f"{symbol} is complex, so it has no range. Bound its re, im or Abs in a Domain."
                )
            if lower is not None and lower == upper:
                relations.append(Relation("=", symbol, ends[0], name))
                continue
            relations += [] if lower is None else [Relation(">=", symbol, ends[0], name)]
            relations += [] if upper is None else [Relation(">=", ends[1], symbol, name)]
    return Domain.of(clauses_of(variables, [[relations]]))


def _round(variables: Any, radius: Any, center: Any, relation: Any) -> Domain:
    symbols = _some_variables(variables)
    centre = (
        [0] * len(symbols) if center is None else list(np.ravel(np.array(center, dtype=object)))
    )
    if len(centre) != len(symbols):
        raise ValueError(f"center has {len(centre)} entries, for {len(symbols)} variables")
    as_number(radius, "radius", above=0)
    offsets = [(s, s - as_expression(c, "center")) for s, c in zip(symbols, centre)]
    squares = ((sp.Abs(d, evaluate=False) if is_complex(s) else d) ** 2 for s, d in offsets)
    # The square is left for the parser, which reads a typed decimal exactly.
    limit = sp.Pow(as_expression(radius, "radius"), 2, evaluate=False)
    return Domain([relation(sp.Add(*squares), limit, evaluate=False)], symbols)


def _some_variables(variables: Any) -> tuple[sp.Symbol, ...]:
    symbols = as_variables(variables)
    if not symbols:
        raise ValueError("variables is empty: give at least one symbol")
    return symbols


def ball(variables: Sequence[sp.Symbol], radius: Any = 1, center: Any = None) -> Domain:
    """The closed Euclidean ball.

    >>> ball(sp.symbols("x y"), radius=2).contains([[1.0, 1.5]]).tolist()
    [True]
    """
    return _round(variables, radius, center, sp.Le)


def sphere(variables: Sequence[sp.Symbol], radius: Any = 1, center: Any = None) -> Domain:
    """The surface of the ball.

    >>> sphere(sp.symbols("x y")).contains([[0.6, 0.8], [0.6, 0.7]]).tolist()
    [True, False]
    """
    return _round(variables, radius, center, sp.Eq)


def simplex(variables: Sequence[sp.Symbol]) -> Domain:
    """Nonnegative variables with sum 1.

    >>> simplex(sp.symbols("a b c")).contains([[0.2, 0.3, 0.5]]).tolist()
    [True]
    """
    symbols = _some_variables(variables)
    signs = [sp.Ge(symbol, 0, evaluate=False) for symbol in symbols]
    return Domain([*signs, sp.Eq(sp.Add(*symbols), 1, evaluate=False)], symbols)
