"""Facial reduction by rounding: a singular Gram matrix restricted to a rational range."""

from fractions import Fraction

import numpy as np
import scipy.linalg as la
from flint import fmpq

from ..common import Array
from ..extraction.rank import rank_at_gap
from ..polynomials.exact import ONE, Polynomial, to_float
from .completion import Square

# (relative error allowed, largest denominator). A null space is about as accurate as the square
# root of the solver's error, and worse when the problem is degenerate.
ROUNDINGS = ((1e-7, 10**6), (1e-5, 10**4), (2e-3, 100), (3e-2, 12))
NOISE = 1e-11


def on_rational_range(
    square: Square, largest: float, units: list[fmpq], rounding: tuple[float, int]
) -> Square:
    """The square in a smaller basis. Coefficients are rounded after dividing the basis by `units`."""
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
        for k in np.flatnonzero(np.abs(row) > rounding[0]):
            if k != pivot:
                ratio = units[pivot] / units[k] if units else ONE
                parts.append(
                    square.basis[k] * (_simple(row[k] / to_float(ratio), *rounding) * ratio)
                )
        basis.append(Polynomial.total(parts, square.weight.chebyshev))
    return Square(square.weight, basis, square.gram[np.ix_(pivots, pivots)])


def _simple(value: float, error: float, most: int) -> fmpq:
    """A fraction of small height within the relative error of `value`."""
    if abs(value) < 1:
        return 1 / _simple(1 / value, error, most)
    denominator = 1
    while True:
        near = Fraction(value).limit_denominator(denominator)
        if denominator >= most or abs(near - value) <= error * abs(value):
            return fmpq(near.numerator, near.denominator)
        denominator *= 2
