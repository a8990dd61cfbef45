"""Exact proofs that a polynomial is nonnegative on a set, when its minimum may be exactly zero.

That is the moment problem with no row at all: its bound is zero if it has any.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..algebra.polynomial import Polynomial, degree_of
from ..algebra.rationals import ONE, ZERO
from ..budget import TooLarge
from ..certificates.proof import Lemma, Proof, PutinarCertificate, WeightedSquares
from ..problem.options import Options
from ..problem.problem import Integrals, Problem, least_order
from ..reductions.reduction import Reduction
from ..reductions.straighten import straighten
from ..sdp.program import SDP, Inequalities
from ..sets.basic import BasicSet
from .solve import solve


def prove_exactly(p: Polynomial, basic_set: BasicSet, options: Options) -> Proof | None:
    """Up to `options.max_order`. A repeated factor is a square already, and is taken out."""
    if on_sphere := _on_sphere(p, basic_set, options):
        return on_sphere
    root = rest = Polynomial.constant(1)
    for factor, count in p.factors():
        root *= factor ** (count // 2)
        rest *= factor ** (count % 2)
    if not rest.degree and rest.offset >= 0:
        squares = (WeightedSquares((), (root,), np.array([[rest.offset]])),) if p else ()
        return Proof((), PutinarCertificate(p, ZERO, squares))
    if root.degree and (inner := _from_relaxations(rest, basic_set, options)):
        return _times_square(inner, rest, root)
    return _from_relaxations(p, basic_set, options)


def is_form(p: Polynomial) -> bool:
    """Whether all its terms have one positive degree."""
    return p.degree > 0 and all(degree_of(word) == p.degree for word in p.terms)


def _on_sphere(p: Polynomial, basic_set: BasicSet, options: Options) -> Proof | None:
    """For a form, where a quadratic form q is 1: there p = q^k p, which may be a sum of squares.

    Its Gram matrices are smaller than those on the sphere, and their null spaces are rational.
    """
    spheres = [h for h in basic_set.h if h.degree == 2 and h.offset and is_form(h - h.offset)]
    if not spheres or not is_form(p) or p.degree % 2:
        return None
    h = spheres[0]
    q = (h - h.offset) / -h.offset
    least = least_order(p.degree)
    for power in range((options.max_order or least + 1) - least + 1):
        product = p * q**power
        if inner := prove_exactly(product, BasicSet(basic_set.variables), options):
            # 1 - q^k is 1 - q, which is h over its constant, times a geometric sum.
            multiple = p * Polynomial.total(q**k for k in range(power)) / h.offset
            square = WeightedSquares((product,), (Polynomial.constant(1),), np.array([[ONE]]))
            identity = PutinarCertificate(p, ZERO, (square,), ((h, multiple),))
            return Proof((Lemma(product, ZERO, inner),), identity)
    return None


def _from_relaxations(p: Polynomial, basic_set: BasicSet, options: Options) -> Proof | None:
    program = SDP(np.ones(1), sparse.csr_array((0, 1)), np.zeros(0), Inequalities.none(1))
    for reduction in (Reduction(p, basic_set), straighten(p, basic_set)):
        if reduction is None or options.budget.exhausted:
            continue
        problem = Problem((reduction.set,), (Integrals((reduction.objective,), {0: 1}),), program)
        highest = options.max_order and max(options.max_order, least_order(problem.degree(0)))
        try:
            found = solve(problem, replace(options, exact=True, order=None, max_order=highest))
        except TooLarge:
            continue
        if found.proofs:
            return reduction.restore_proof(found.proofs[0])
    return None


def _times_square(proof: Proof, rest: Polynomial, root: Polynomial) -> Proof:
    """A proof for rest * root^2, which is one identity if that for `rest` is."""
    target = rest * root * root
    leaf = proof.conclusion
    if isinstance(leaf, PutinarCertificate) and leaf.box is None:
        squares = tuple(replace(s, basis=tuple(b * root for b in s.basis)) for s in leaf.squares)
        multiples = tuple((h, q * root * root) for h, q in leaf.multiples)
        return Proof(proof.steps, PutinarCertificate(target, ZERO, squares, multiples))
    square = WeightedSquares((rest,), (root,), np.array([[ONE]]))
    return Proof((Lemma(rest, ZERO, proof),), PutinarCertificate(target, ZERO, (square,)))
