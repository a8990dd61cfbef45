"""The bound that an objective shows when it is written as a sum of squares plus a constant.

Least-squares problems often have only singular Gram matrices, which no solver can prove.
"""

import math
from collections.abc import Callable

import numpy as np
import sympy as sp

from ..algebra.parsing import NotPolynomial
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO
from ..certificates.proof import PutinarCertificate, WeightedSquares


def visible_squares(
    expression: sp.Expr, target: Polynomial, sign: int, parser: Callable[[sp.Expr, str], Polynomial]
) -> PutinarCertificate | None:
    """A certificate for `target`, which is `sign * expression`, if its terms are all squares."""
    constant = ZERO
    squares = []
    for term in sp.Add.make_args(expression):
        if term.is_number:
            constant += sign * parser(term, "objective").offset
            continue
        number, rest = term.as_coeff_Mul()
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
        if not (sign * number > 0 and all(power.is_even and power > 0 for _, power in powers)):
            return None
        try:
            roots = [parser(base, "objective") ** (int(power) // 2) for base, power in powers]
        except NotPolynomial:
            return None
        root = math.prod(roots[1:], start=roots[0])
        squares.append((sign * parser(number, "objective").offset, root))
    if Polynomial.total(root * root * number for number, root in squares) + constant != target:
        return None
    terms = tuple(WeightedSquares((), (root,), np.array([[number]])) for number, root in squares)
    return PutinarCertificate(target, constant, terms)
