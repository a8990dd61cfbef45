"""A quadratic as a weighted sum of squares and a rest, by completing one square after another."""

from flint import fmpq

from .polynomial import Polynomial
from .rationals import ZERO


def completed_squares(p: Polynomial) -> tuple[list[tuple[fmpq, Polynomial]], Polynomial]:
    """Pairs (d, a), with d > 0 and a affine, and the rest of p. That is linear if p is convex.

    >>> x, y = Polynomial.variable(0), Polynomial.variable(1)
    >>> completed_squares((x + y) ** 2 * 3 + y) == ([(3, x + y)], y)
    True
    """
    squares = []
    for j in p.variables:
        weight = p.terms.get(((j, 2),), ZERO)
        if weight > 0:
            # The terms that hold x_j are weight * x_j^2 + slope * x_j.
            own = Polynomial({word: c for word, c in p.terms.items() if (j, 1) in word})
            slope = own.composed({j: Polynomial.constant(1)})
            root = Polynomial.variable(j) + slope / (2 * weight)
            squares.append((weight, root))
            p = p - root * root * weight
    return squares, p
