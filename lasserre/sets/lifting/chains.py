"""Products of many sines and cosines as a chain of quadratic equations.

Horner's rule in the first angle gives p = A + B cos + C sin, where A, B and C hold only the later
angles. Each of these gets a name, unless it is a combination of those that have one, and is then
treated likewise. For a robot's arm, the names are the hand's coordinates in each joint's frame.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from flint import fmpq

from ...algebra.polynomial import Polynomial, Word, degree_of
from .definitions import Definition, Name


class Chain:
    """`joints` gives the number of its angle for each variable that is a sine or a cosine."""

    def __init__(self, define: Callable[[Definition], Polynomial]) -> None:
        self._define = define
        # For each angle, the span of the named polynomials that start with it, in echelon form:
        # a pivot, a polynomial, and the same as a combination of names.
        self._spans: dict[int, list[tuple[Word, Polynomial, Polynomial]]] = {}

    def quadratic(self, p: Polynomial, joints: Mapping[int, int]) -> Polynomial:
        """The same function, as words in its first angle times linear terms."""
        if p.degree <= 2 or joints.keys().isdisjoint(p.variables):
            return p
        first = min(joints[j] for j in p.variables if j in joints)
        factors: dict[Word, dict[Word, fmpq]] = {}
        for word, value in p.terms.items():
            own = tuple(pair for pair in word if joints.get(pair[0]) == first)
            factors.setdefault(own, {})[tuple(pair for pair in word if pair not in own)] = value
        return Polynomial.total(
            Polynomial({own: fmpq(1)}) * self.linear(Polynomial(rest), joints)
            for own, rest in factors.items()
        )

    def linear(self, p: Polynomial, joints: Mapping[int, int]) -> Polynomial:
        """The same function, as a combination of variables."""
        if p.degree <= 1:
            return p
        span = self._spans.setdefault(
            min((joints[j] for j in p.variables if j in joints), default=-1), []
        )
        rest = p
        known = Polynomial({})
        for pivot, row, combination in span:
            if pivot in rest.terms:
                share = rest.terms[pivot] / row.terms[pivot]
                rest = rest - row * share
                known = known + combination * share
        if rest.degree <= 1:
            return known + rest
        name = self._define(Name(self.quadratic(p, joints) / p.height)) * p.height
        span.append((max(rest.terms, key=degree_of), rest, name - known))
        return name
