"""Moment and localizing matrices in the user's monomials, or in those of a measure's lift."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import sympy as sp

from ..algebra.basis import Basis, graded_places, graded_powers, powers_of
from ..algebra.families import MONOMIALS
from ..algebra.parsing import to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE
from ..common import Array
from ..problem.problem import Integrals
from .compilation import Compilation
from .measure import Integrands, Measure


def localizing(
    compilation: Compilation,
    order: int,
    measure: Measure,
    integrate: Callable[[Integrals], Array] | None,
    piece: int | None,
    sign: int | None,
    constraints: bool,
) -> list[sp.Matrix | Array]:
    """The matrices of the declared inequalities, or else the moment matrix alone.

    They are symbolic, unless `integrate` gives the moments their values.
    """
    if not isinstance(measure, Measure) or measure not in compilation.measures:
        raise ValueError("measure must be one of the problem's measures")
    lift = compilation.lifts[measure]
    dim = len(lift.coordinates)
    count = len(lift.pieces)
    if (piece is None and constraints and count > 1) or piece not in (None, *range(count)):
        raise ValueError(f"the domain has {count} piece(s): pass piece=0 to {count - 1}")
    if sign not in (None, 1, -1):
        raise ValueError(f"sign must be 1, -1 or None, not {sign!r}")
    if integrate is None:
        moments = _symbols(dim, 2 * order)
    else:
        words = tuple(
            Polynomial({word: ONE}) for word in Basis.graded(MONOMIALS, dim, 2 * order).words
        )
        signs = compilation.integrals(Integrands(0, measure, ()), piece, sign).signs
        moments = integrate(Integrals(words, signs))
    own = lift.pieces[piece or 0]
    matrices = []
    for g in own.g if constraints else [Polynomial.constant(1)]:
        powers = graded_powers(dim, order - math.ceil(g.degree / 2))
        sums = (powers[:, None] + powers).reshape(-1, dim)
        symbolic = [
            to_sympy(Polynomial.constant(value), (), not own.rounded) for value in g.terms.values()
        ]
        pairs = zip(powers_of(list(g.terms), dim), g.floats if integrate else symbolic)
        total = sum(moments[graded_places(sums + shift)] * factor for shift, factor in pairs)
        square = np.reshape(total, (len(powers),) * 2)
        matrices.append(square if integrate else sp.Matrix(square))
    return matrices


def _symbols(dim: int, degree: int) -> Array:
    separator = "," if degree > 9 else ""
    names = (separator.join(map(str, row)) for row in graded_powers(dim, degree).tolist())
    return np.array([sp.Symbol(f"y_{name}") for name in names], dtype=object)
