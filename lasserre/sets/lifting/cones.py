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
from ...algebra.rationals import ZERO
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
    squares = []
    for j in p.variables:
        if j not in p.variables:
            continue
        weight = p.terms.get(((j, 2),), ZERO)
        if weight <= 0:
            return []
        held = {w: c for w, c in p.terms.items() if (j, 1) in w}
        slope = Polynomial({tuple(pair for pair in w if pair[0] != j): c for w, c in held.items()})
        squares.append((weight, Polynomial.variable(j) + slope / (2 * weight)))
        p = p - squares[-1][1] ** 2 * weight
    if p:
        squares.append((p.offset, Polynomial.constant(1)))
    return squares if len(squares) > 1 and p.offset >= 0 else []
