"""The free vectors that an exact correction should use, chosen in floats.

An exact elimination takes any pivot that is not zero, and a tiny one makes the correction vast.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from flint import fmpq, fmpq_mat

from ..algebra.elimination import independent_columns
from ..algebra.rationals import ZERO, to_float
from ..budget import Budget
from .cones import Key, Vector

# Vectors are chosen by a dense factorisation if it has at most this many entries.
MOST_ENTRIES = 2_000_000
# A vector that is not preferred is taken only if it is better by this factor.
RELUCTANCE = 1e4
# In a matrix that is this full, the fractions of an elimination grow with every step.
FULL_SHARE = 0.4
# An exact solution takes about this long, times the cube of the number of unknowns.
SOLVE_SECONDS = 2e-7


class FreeColumns:
    """Some vectors, on the terms that Gram entries have not `reached`.

    Attributes:
        best: The places of vectors that are well conditioned there, and span what all of them do.
    """

    def __init__(
        self, vectors: Sequence[Vector], is_preferred: Sequence[bool], reached: Collection[Key]
    ) -> None:
        self._vectors = vectors
        self._keys = list({key: None for one in vectors for key in one if key not in reached})
        self._matrix = np.zeros((0, 0))
        self.best = np.flatnonzero(is_preferred).tolist()
        if len(self._keys) * len(vectors) > MOST_ENTRIES:
            return
        places = {key: i for i, key in enumerate(self._keys)}
        matrix = np.zeros((len(places), len(vectors)))
        for k, vector in enumerate(vectors):
            if own := [key for key in vector if key in places]:
                size = max(map(abs, vector.values())) * (1 if is_preferred[k] else int(RELUCTANCE))
                matrix[[places[key] for key in own], k] = [to_float(vector[j] / size) for j in own]
        self.best = independent_columns(matrix).tolist()
        self._matrix = matrix[:, self.best]

    def dense_solution(self, residual: Vector, budget: Budget) -> dict[int, fmpq]:
        """Multiples of the best vectors that match the residual, if their matrix is full."""
        if np.count_nonzero(self._matrix) <= FULL_SHARE * self._matrix.size:
            return {}
        lengths = np.linalg.norm(self._matrix, axis=0)
        keys = [self._keys[i] for i in independent_columns((self._matrix / lengths).T).tolist()]
        if len(keys) < len(self.best):
            return {}
        budget.spend(SOLVE_SECONDS * len(keys) ** 3)
        square = fmpq_mat([[self._vectors[k].get(key, ZERO) for k in self.best] for key in keys])
        solved = square.solve(fmpq_mat([[residual.get(key, ZERO)] for key in keys]))
        return dict(zip(self.best, solved.entries()))
