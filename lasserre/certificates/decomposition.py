"""A solver's sum-of-squares identity in a frame, and the bound that its residual makes safe."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..common import Array
from ..polynomials.exact import Monomial
from ..relaxation.assembly import Assembly
from ..relaxation.program import Answer
from ..relaxation.setting import Constraint, Weight
from ..relaxation.space import stack_spread

ROUNDING = 8 * np.finfo(float).eps  # Charged on the size of every term that was added in floats.


@dataclass(frozen=True, eq=False)
class Decomposition:
    """polynomial = level + sum of weight * b' gram b + sum of value * h * monomial + residual.

    Where every basis function lies in [-1, 1], the residual and the negative part of the Gram
    matrices add up to at least `-slack`.
    """

    level: float
    squares: list[tuple[Weight, list[Monomial], Array]]
    multiples: list[tuple[Constraint, Monomial, float]]
    slack: float

    @property
    def floor(self) -> float:
        """A safe lower bound of the polynomial on a set within the unit box."""
        floor = self.level - self.slack
        return floor if np.isfinite(floor) else -np.inf

    def mixed(self, other: Decomposition, share: float) -> Decomposition:
        """A convex combination with another decomposition of the same relaxation."""

        def mix(mine: Any, theirs: Any) -> Any:
            return mine + share * (theirs - mine)

        squares = [(w, b, mix(G, H)) for (w, b, G), (*_, H) in zip(self.squares, other.squares)]
        multiples = [
            (h, m, mix(a, b)) for (h, m, a), (*_, b) in zip(self.multiples, other.multiples)
        ]
        return Decomposition(
            mix(self.level, other.level), squares, multiples, mix(self.slack, other.slack)
        )

    @classmethod
    def of(
        cls, assembly: Assembly, answer: Answer, vector: Array, level: float, index: int = 0
    ) -> Decomposition:
        """For the polynomial with coefficients `vector`, from the Gram matrices of one space."""
        space, squares = assembly.spaces[index], assembly.squares(answer, index)
        if not all(np.isfinite(gram).all() for _, gram in squares) or not np.isfinite(level):
            return cls(0.0, [], [], np.inf)
        maps = stack_spread(((one.matrix, one.columns) for one, _ in squares), space.size)
        flat = np.concatenate([np.zeros(0), *(gram.ravel() for _, gram in squares)])
        made, error = _product(flat, maps)
        residual = vector - made
        residual[0] -= level
        error += ROUNDING * (np.abs(vector).sum() + abs(level))
        multiples = []
        if space.ideal_labels:
            values = assembly.ideal_multipliers(answer, index)
            if values is None:
                assert space.elimination is not None
                values = space.elimination.inverse @ residual
            made, more = _product(values, space.ideal)
            residual, error = residual - made, error + more
            multiples = [
                (*label, value) for label, value in zip(space.ideal_labels, values.tolist())
            ]
        slack = np.abs(residual[1:]).sum() + error
        batches = defaultdict(list)
        for one, gram in squares:
            holds_one = not one.weight.factors and one.basis[0] == 0
            batches[len(gram)].append(
                (gram, sum(map(abs, one.weight.polynomial.floats)), holds_one)
            )
        for side, batch in batches.items():
            grams, heights, holds_one = map(np.array, zip(*batch))
            spectra = np.linalg.eigvalsh(grams)
            least = spectra[:, 0] - ROUNDING * np.abs(spectra).max(axis=1)
            # b' G b is at least the least eigenvalue times |b|^2, which lies in [holds_one, side].
            slack -= least @ np.where(least < 0, side * heights, holds_one)
        listed = [(one.weight, one.monomials(), gram) for one, gram in squares]
        return cls(level + residual[0], listed, multiples, float(slack))


def _product(values: Array, matrix: sparse.csr_array) -> tuple[Array, float]:
    """`values @ matrix`, and a bound on the sum of its errors.

    A sum of n terms can lose n roundings, and the constant of a long chain has very many terms.
    So they are added in extended precision, where the platform has it.
    """
    sizes = np.abs(values) @ abs(matrix)
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    error = sizes @ (ROUNDING + counts * float(np.finfo(np.longdouble).eps))
    return (values.astype(np.longdouble) @ matrix).astype(float), float(error)
