"""Moment and localizing matrices in the user's monomials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from ..polynomials import bases
from ..polynomials.exact import ONE, Polynomial
from ..polynomials.parsing import to_sympy
from .measure import Integrals, Measure
from .solution import Solution

if TYPE_CHECKING:
    from .relaxation import Relaxation


def localizing(
    relaxation: Relaxation,
    measure: Measure,
    solution: Solution | None,
    piece: int | None,
    sign: int | None,
    constraints: bool,
) -> list[Any]:
    """The matrices of the declared inequalities, or else the moment matrix alone."""
    if not isinstance(measure, Measure) or measure not in relaxation.problem.measures:
        raise ValueError("measure must be one of the problem's measures")
    domain, order = measure.domain, relaxation.order
    count = len(domain.pieces)
    if (piece is None and constraints and count > 1) or piece not in (None, *range(count)):
        raise ValueError(f"the domain has {count} piece(s): pass piece=0 to {count - 1}")
    if sign not in (None, 1, -1):
        raise ValueError(f"sign must be 1, -1 or None, not {sign!r}")
    if solution is not None and not isinstance(solution, Solution):
        raise TypeError(f"solution must be a Solution, not {type(solution).__name__}")
    if solution is not None and solution.order < order:
        raise ValueError(
            f"the solution has order {solution.order}, below this relaxation's {order}"
        )
    own = domain.pieces[piece or 0]
    terms = bases.monomials(domain.dim, 2 * order)
    moments = _symbols(domain.dim, 2 * order) if solution is None else None
    if solution is not None:
        source = Integrals(len(terms), measure, tuple(Polynomial({m: ONE}) for m in terms))
        chosen = [
            k
            for k, one in enumerate(solution.relaxation.components)
            if one.measure == measure and piece in (None, one.piece) and sign in (None, one.sign)
        ]
        moments = solution.relaxation.of_components(source, solution.relaxed_moments, chosen) * (
            sign or 1
        )
    matrices = []
    for weight in own.g if constraints else [Polynomial.constant(1)]:
        powers = bases.exponents(domain.dim, order - math.ceil(weight.degree / 2))
        sums = (powers[:, None] + powers).reshape(-1, domain.dim)
        total = 0
        for shift, value, rounded in zip(
            bases.powers_of(list(weight.terms), range(domain.dim)),
            weight.terms.values(),
            weight.floats,
        ):
            factor = (
                to_sympy(Polynomial.constant(value), (), not own.rounded)
                if solution is None
                else rounded
            )
            total = total + np.asarray(moments)[bases.positions(sums + shift)] * factor
        square = np.reshape(total, (len(powers),) * 2)
        matrices.append(sp.Matrix(square) if solution is None else square)
    return matrices


def _symbols(dim: int, degree: int) -> np.ndarray:
    separator = "," if degree > 9 else ""
    names = (separator.join(map(str, row)) for row in bases.exponents(dim, degree).tolist())
    return np.array([sp.Symbol(f"y_{name}") for name in names], dtype=object)
