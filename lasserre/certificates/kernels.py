"""Facial reduction by rounding: a singular Gram matrix restricted to a rational range."""

from fractions import Fraction

import numpy as np
import scipy.linalg as la
from flint import fmpq

from ..common import Array
from ..extraction.rank import rank_at_gap
from ..polynomials.exact import Polynomial, to_float
from .completion import Square

# The errors allowed in a null space. It is about as accurate as the square root of the solver's
# error, and worse when the problem is degenerate.
ROUNDINGS = (1e-9, 1e-7, 1e-5, 1e-3, 2e-2)
SURPRISE = 0.2  # Any number is within 1 / q^2 of some p / q; a true fraction is much closer.
NOISE = 1e-11


def on_rational_range(
    square: Square, largest: float, units: list[fmpq], error: float
) -> Square | None:
    """The square in a smaller basis, whose coefficients are simple after dividing it by `units`."""
    values, vectors = np.linalg.eigh(square.gram)
    rank = int(rank_at_gap(np.append(values, largest), NOISE)) - 1
    if rank == len(values):
        return square
    if rank == 0:
        return Square(square.weight, [], np.zeros((0, 0)))
    span = vectors[:, -rank:].T
    pivots = np.sort(la.qr(span, mode="r", pivoting=True)[1][:rank])
    echelon: Array = np.linalg.solve(span[:, pivots], span)
    basis = []
    for pivot, row in zip(pivots, echelon):
        parts = [square.basis[pivot]]
        for k in np.flatnonzero(np.abs(row) > error):
            if k != pivot:
                ratio = units[pivot] / units[k]
                coefficient = _simple(row[k] / to_float(ratio), error / abs(row[k]))
                if coefficient is None:
                    return None
                parts.append(square.basis[k] * (coefficient * ratio))
        basis.append(Polynomial.total(parts, square.weight.chebyshev))
    return Square(square.weight, basis, square.gram[np.ix_(pivots, pivots)])


def _simple(value: float, error: float) -> fmpq | None:
    """A fraction of small height within the relative error of `value`, if there is one."""
    large = max(value, 1 / value, key=abs)
    near = Fraction(large).limit_denominator(max(int((SURPRISE / error / abs(large)) ** 0.5), 1))
    if abs(near - large) > error * abs(large):
        return None
    return fmpq(near.numerator, near.denominator) ** (1 if large == value else -1)
