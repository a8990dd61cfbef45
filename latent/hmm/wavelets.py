"""Daubechies' wavelets on the unit interval, after Cohen, Daubechies and Vial.

The wavelets of all levels below J span the same space as the translates `phi(2^J x - k)` of their
scaling function, so those serve as the basis. Any dilation may stand for `2^J`, which gives the
choice of size finer steps. At each end, the translates are merged into as many functions as the
wavelet has vanishing moments, in such a way that the space keeps the polynomials of lower degree.
"""

import math
from functools import cache

import numpy as np
from scipy.linalg import block_diag

from lasserre.common import Array

VANISHING_MOMENTS = 4  # The space then holds the cubics, as that of the splines does.
LEVELS = 12  # The scaling function is tabulated at 2**LEVELS points per unit.


def wavelet_basis(size: int, points: Array) -> Array:
    """The `size` functions at points of [0, 1]: `(points, size)`."""
    # The two ends must not share a translate, so small sizes take a shorter wavelet.
    moments = min(VANISHING_MOMENTS, size // 2)
    if not moments:
        return np.ones((len(points), 1))
    width = 2 * moments - 1
    steps = 2**LEVELS
    ticks = (points * size * steps).astype(int).clip(0, size * steps - 1)
    shifts = np.arange(1 - width, size)
    # The table has a zero at each end, which is where arguments outside the support are sent.
    table = np.pad(scaling_function(moments), 1)
    translates = table.take(1 + ticks[:, None] - steps * shifts, mode="clip")
    # A polynomial is a sum of translates whose coefficients are a polynomial in the shift.
    edge = np.linalg.qr(np.vander(np.arange(width), moments, increasing=True))[0]
    return translates @ block_diag(edge, np.eye(size - 2 * moments), edge)


@cache
def scaling_function(moments: int) -> Array:
    """Its values on [0, 2 moments - 1], by the cascade of `phi(x) = sum_k h[k] phi(2x - k)`."""
    taps = _daubechies_filter(moments)
    values = np.ones(1)
    for _ in range(LEVELS):
        spread = np.zeros(2 * len(values) - 1)
        spread[::2] = values
        values = np.convolve(spread, taps)
    return values


def _daubechies_filter(moments: int) -> Array:
    """The filter h, with sum 2, by factorising `P(y) = sum_k C(moments - 1 + k, k) y^k`.

    Each root y gives two zeros z and 1 / z of `y = (2 - z - 1 / z) / 4`, and h takes one of them.
    """
    roots = np.roots([math.comb(moments - 1 + k, k) for k in reversed(range(moments))])
    zeros = [-1.0] * moments
    for y in roots:
        inner, outer = sorted(np.roots([1, 4 * y - 2, 1]), key=abs)
        # Taking real and complex zeros from opposite sides gives the least asymmetric filter.
        zeros.append(inner if y.imag else outer)
    taps = np.poly(zeros).real
    return 2 * taps / taps.sum()
