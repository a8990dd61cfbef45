"""A solver's sum-of-squares identity for one measure, and the bound that its residual makes safe.

In a box every word lies between -1 and 1. So the residual is at least minus the sum of the sizes
of its coefficients, and b' G b is at least the least eigenvalue of G times the number of words.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..algebra.definite import safe_least_eigenvalues
from ..algebra.families import Expansion
from ..algebra.polynomial import Word
from ..algebra.rationals import EPSILON
from ..common import Array
from ..relaxation.relaxation import RelaxedProblem
from ..sdp.program import SDPSolution
from ..structure.module import Constraint
from ..structure.passes import Structure

# This is charged on the size of every term that was formed in floats.
TERM_ROUNDING = 8 * EPSILON


@dataclass(frozen=True, eq=False)
class GramTerm:
    """`polynomial * b' gram b`, where the polynomial is the sum of some products of constraints."""

    products: list[tuple[Constraint, ...]]
    polynomial: Expansion
    words: list[Word]
    gram: Array


@dataclass(frozen=True, eq=False)
class Decomposition:
    """polynomial = level + the blocks' squares + weighted scalars + multiples + a residual.

    `multiples` has one value for each row of the space's ideal. Raising the diagonal of each Gram
    matrix by its `shift` makes it definite. What that and the residual cost in a box is `slack`.
    """

    structure: Structure
    level: float
    grams: list[Array]
    weights: Array
    multiples: Array
    shifts: Array
    slack: float
    # The squares add up to at least this much in a box, which matters where a mass is unbounded.
    surplus: float = 0.0

    @property
    def floor(self) -> float:
        """A safe lower bound of the polynomial on a set within the unit box."""
        floor = self.level - self.slack
        return floor if np.isfinite(floor) else -np.inf

    @classmethod
    def of(
        cls,
        relaxation: RelaxedProblem,
        solution: SDPSolution,
        vector: Array,
        measure: int = 0,
        level: float = 0.0,
    ) -> Decomposition:
        """For the polynomial with the coefficients `vector`. The duals must be finite."""
        return cls.fitted(
            relaxation.structures[measure], vector, *relaxation.duals(solution, measure), level
        )

    @classmethod
    @np.errstate(all="ignore")
    def fitted(
        cls,
        structure: Structure,
        vector: Array,
        grams: list[Array],
        weights: Array,
        multiples: Array | None,
        level: float,
    ) -> Decomposition:
        """The multiples of eliminated equalities, and then the level, are made to fit the rest."""
        space = structure.space
        flat = np.concatenate([np.zeros(0), *(gram.ravel() for gram in grams)])
        squares, error = summed(flat, structure.all_rows)
        scalars, more = summed(weights, structure.scalar_rows)
        residual = vector - squares - scalars
        residual[0] -= level
        sizes = np.append(
            [block.generator.size for block in structure.scalars], structure.cuts.sizes
        )
        slack = error + more + TERM_ROUNDING * (np.abs(vector).sum() + abs(level) + weights @ sizes)
        if multiples is None and space.elimination is not None:
            multiples = space.elimination.inverse @ residual
        multiples = np.zeros(0) if multiples is None else multiples
        if len(multiples):
            vanishing, error = summed(multiples, space.ideal)
            residual -= vanishing
            slack += error + TERM_ROUNDING * np.abs(multiples).sum()
        slack += np.abs(residual[1:]).sum() * (1 + len(residual) * EPSILON)
        shifts = np.zeros(len(grams))
        surplus = 0.0
        by_side = defaultdict(list)
        for index, gram in enumerate(grams):
            by_side[len(gram)].append(index)
        for side, members in by_side.items():
            stack = np.array([grams[index] for index in members])
            blocks = [structure.matrices[index] for index in members]
            sizes = np.array([block.generator.size for block in blocks])
            least = safe_least_eigenvalues(stack)
            shifts[members] = (-least).clip(0)
            slack += sizes @ (side * shifts[members] + EPSILON * np.abs(stack).sum(axis=(1, 2)))
            holds_one = [not b.generator.factors and not b.basis.degrees[0] for b in blocks]
            surplus += least.clip(0) @ np.array(holds_one, dtype=float)
        return cls(
            structure, level + residual[0], grams, weights, multiples, shifts, float(slack), surplus
        )

    def charged(self, error: float) -> Decomposition:
        return replace(self, slack=self.slack + error)

    def terms(self, definite: bool = False) -> Iterator[GramTerm]:
        """The blocks, then the scalar blocks, then the cuts. If `definite`, with their shifts."""
        structure = self.structure
        for block, gram, shift in zip(structure.matrices, self.grams, self.shifts):
            gram = gram + shift * np.eye(len(gram)) if definite else gram
            yield GramTerm([block.generator.factors], block.generator.polynomial, block.words, gram)
        scalars = [[block.generator.factors] for block in structure.scalars]
        scalars += map(structure.cuts.factors, structure.cuts.chosen)
        for products, weight in zip(scalars, self.weights):
            first, *rest = (structure.module.generator(one).polynomial for one in products)
            yield GramTerm(products, sum(rest, first), [()], np.array([[weight]]))


def summed(values: Array, matrix: sparse.csr_array) -> tuple[Array, float]:
    """`values @ matrix`, and a bound on the sum of its errors.

    A sum of n terms can lose n roundings, and the constant of a long chain has very many terms.
    So they are added in extended precision, where the platform has it.
    """
    if not matrix.nnz:
        return np.zeros(matrix.shape[1]), 0.0
    terms = np.repeat(values, np.diff(matrix.indptr)) * matrix.data
    total = np.zeros(matrix.shape[1], dtype=np.longdouble)
    np.add.at(total, matrix.indices, terms.astype(np.longdouble))
    sizes = np.bincount(matrix.indices, np.abs(terms), matrix.shape[1])
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    error = sizes @ (TERM_ROUNDING + counts * float(np.finfo(np.longdouble).eps))
    return total.astype(float), float(error)
