"""What a certificate in a box says about where the good points are.

If f - floor is a sum of nonnegative terms, then at a point with f <= ceiling any part of that sum
is at most ceiling - floor. A part that is a sum of polynomials in one variable each is a new
constraint, from which interval propagation shrinks the box. It holds the scalar terms of the
bounds, and from each moment matrix's Gram matrix G the largest sum of (u_j - m_j)^2 below G.
"""

from __future__ import annotations

import numpy as np
from flint import fmpq

from ..algebra.families import Expansion
from ..algebra.polynomial import Word, add_terms
from ..algebra.rationals import EPSILON, ONE, rational
from ..certificates.bounds import Normalised, SafeBound
from ..certificates.decomposition import Decomposition
from ..certificates.proof import Lemma, Proof
from ..common import Array
from ..structure.blocks import GramBlock

# This share of what a Gram matrix could give up is taken from it, so that it stays definite.
TAKEN = 0.9
# Beyond these, the new constraint is too long to be worth propagating.
MOST_VARIABLES = 300
LARGEST_SIDE = 300


def sublevel_constraint(bound: SafeBound, ceiling: fmpq) -> Lemma | None:
    """A separable constraint that holds where the bound's objective is at most `ceiling`."""
    found = bound.decomposition
    objective = bound.objective
    structure = found.structure
    module = structure.module
    if len(module.variables) > MOST_VARIABLES or structure.size.side > LARGEST_SIDE:
        return None
    terms: dict[Word, fmpq] = {}
    grams = list(found.grams)
    for index, block in enumerate(structure.matrices):
        if not block.generator.factors:
            grams[index] = _split_off_squares(block, grams[index], terms)
    weights = found.weights.copy()
    for index, block in enumerate(structure.scalars):
        if len(block.generator.polynomial.variables) == 1:
            add_terms(terms, block.generator.polynomial.scaled(rational(weights[index])).terms)
            weights[index] = 0
    part = Expansion(terms, module.family)
    if not part.degree:
        return None
    vector = structure.space.table([objective.scaled, part]).toarray()
    rest = Decomposition.fitted(
        structure, vector[0] - vector[1], grams, weights, found.multiples, found.level
    )
    if not np.isfinite(rest.floor):
        return None
    # The two vectors were rounded before they were subtracted.
    rest = rest.charged(2 * EPSILON * np.abs(vector).sum())
    user = objective.user - module.scaling.restore(part) * objective.height
    remaining = Normalised(user, objective.scaled - part, objective.offset, objective.height)
    leaf = SafeBound(remaining, rest, added=-objective.user + ceiling)
    return Lemma(leaf.target, leaf.floor, Proof((), leaf))


def _split_off_squares(block: GramBlock, gram: Array, terms: dict[Word, fmpq]) -> Array:
    """G less a sum of k_j (u_j - m_j)^2, which is added to `terms`."""
    family = block.basis.family
    words = block.words
    linear = np.flatnonzero(block.basis.degrees == 1)
    values, vectors = np.linalg.eigh(gram)
    if not len(linear) or not values[-1] > 0:
        return gram
    # The inverse is a multiple of the moment matrix on the central path.
    root = vectors / np.sqrt(values.clip(len(gram) * EPSILON * values[-1]))
    forms = np.eye(len(gram))[linear]
    if not block.basis.degrees[0]:
        forms[:, 0] = -(root[linear] @ root[0]) / (root[0] @ root[0])
    spread = forms @ root
    variances = np.einsum("ij,ij->i", spread, spread)
    directions = spread / np.sqrt(variances)[:, None]
    weights = TAKEN / variances / np.linalg.eigvalsh(directions @ directions.T)[-1]
    for index, form, weight in zip(linear, forms, weights):
        centre = rational(form[0]) if not block.basis.degrees[0] else 0 * ONE
        deviation = Expansion({words[index]: ONE, (): centre}, family)
        add_terms(terms, (deviation * deviation).scaled(rational(weight)).terms)
    return gram - (forms.T * weights) @ forms
