"""A box for variables that are held only by bounded ratios of linear functions.

If t q = p and t lies within r of c, then (p - c q)^2 <= r^2 q^2, whatever the sign of q. Each of
these is a double cone, which bounds nothing. But their sum is an ellipsoid if the r are small, as
are the errors of a triangulation once the best value is known.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, ZERO
from ..budget import Budget
from ..certificates.proof import Lemma, Proof, PutinarCertificate, WeightedSquares
from ..sets.basic import BasicSet
from .node import INFINITY, Node


def narrow_by_ratios(node: Node, root: BasicSet, budget: Budget) -> None:
    squares = []
    multiples = []
    for h, j, q in _ratios(node):
        lower, upper = node.box[j]
        assert lower is not None and upper is not None
        t = Polynomial.variable(j)
        # With p = t q - h, this is p - c q.
        error = (t - (lower + upper) / 2) * q - h
        weight = 1 / max(abs(c) for word, c in (error.terms | q.terms).items() if word) ** 2
        squares.append(WeightedSquares((t - lower, -t + upper), (q,), np.array([[weight]])))
        multiples.append((h, (error * 2 + h) * weight))
    if len(squares) < 2 or node.lower_bound == INFINITY:
        return
    total = -PutinarCertificate(Polynomial({}), ZERO, tuple(squares), tuple(multiples)).remainder()
    identity = PutinarCertificate(total, ZERO, tuple(squares), tuple(multiples))
    node.steps.append(Lemma(total, ZERO, Proof((), identity)))
    node.narrow(root, [total], budget)


def _ratios(node: Node) -> Iterator[tuple[Polynomial, int, Polynomial]]:
    """Each equality t q - p whose last variable t is bounded, with its number and with q."""
    for h in (h for h in node.set.h if h.degree == 2 and node.box.closed[h.variables[-1]]):
        j = h.variables[-1]
        p, at_one = (h.composed({j: Polynomial.constant(value)}) for value in (ZERO, ONE))
        q = at_one - p
        if p.degree == q.degree == 1 and h == p + q * Polynomial.variable(j):
            yield h, j, q
