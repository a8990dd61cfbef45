"""A Euclidean norm, described so that the first order of the hierarchy sees that it is convex.

The relaxation of t^2 = a_0^2 + sum of d_i a_i^2 does not bound the mean of t from below. But
t >= 0 solves it exactly if, for some l >= 0 and m_i,

    t + a_0 = l^2,    a_i = l m_i,    t - a_0 = sum of d_i m_i^2.

By the Cauchy-Schwarz inequality, the relaxation of these puts the means of t and a in the cone.
"""

from __future__ import annotations

from collections.abc import Callable

from flint import fmpq

from ...algebra.polynomial import Polynomial
from ...algebra.squares import completed_squares
from .definitions import Definition, Ratio, Root


def cone_constraints(
    t: Polynomial, root: Root, define: Callable[[Definition], Polynomial]
) -> tuple[list[Polynomial], list[Polynomial]] | None:
    """Inequalities and equalities in place of the root's own, if it is such a norm."""
    squares = _as_squares(root.p) if root.n == 2 and root.p.degree == 2 else []
    first = next((k for k, (d, _) in enumerate(squares) if (d.p * d.q).is_square()), None)
    if first is None:
        return None
    weight, axis = squares.pop(first)
    axis = axis * fmpq((weight.p * weight.q).isqrt(), weight.q)
    pivot = define(Root(t + axis, 2))
    factors = [define(Ratio(a, pivot, is_factor=True)) for _, a in squares]
    rest = Polynomial.total(m * m * d for m, (d, _) in zip(factors, squares))
    h = [pivot * m - a for m, (_, a) in zip(factors, squares)]
    return [pivot], [pivot * pivot - t - axis, rest - t + axis, *h]


def _as_squares(p: Polynomial) -> list[tuple[fmpq, Polynomial]]:
    """A quadratic as a sum of d a^2, by completing squares. Empty unless it has two or more."""
    squares, rest = completed_squares(p)
    if rest.degree or rest.offset < 0:
        return []
    if rest:
        squares.append((rest.offset, Polynomial.constant(1)))
    return squares if len(squares) > 1 else []
