"""A program's equalities in the form that the solver takes, and the way back for multipliers."""

from __future__ import annotations

import numpy as np
import scipy.linalg as la
from scipy import sparse

from ...algebra.elimination import DEPENDENT_PIVOT, INCONSISTENT, numerical_rank
from ...common import Array
from ..program import SDP

# What is left of a row that equalities imply is rounding, and must not be magnified.
VANISHED_ROW = 1e-13


class Equalities:
    """`rows` have unit length. Unless they stay sparse, they are orthonormal too.

    Attributes:
        clash: If the equalities contradict each other, the multipliers that show it.
        is_unbounded: The cost falls along a direction that no constraint sees.
    """

    rows: Array | sparse.csr_array
    rhs: Array

    def __init__(self, program: SDP) -> None:
        self.clash: Array | None = None
        self.is_unbounded = False
        self._triangle: Array | None = None
        rows = program.rows if program.is_sparse else program.rows.toarray()
        lengths = np.sqrt((rows * rows).sum(axis=1))
        self._lengths = np.where(lengths > VANISHED_ROW, lengths, 1.0)
        self._kept = np.arange(len(lengths))
        self.rhs = program.rhs / self._lengths
        if program.is_sparse:
            self.rows = sparse.csr_array(sparse.diags_array(1 / self._lengths) @ rows)
            return
        self.rows = rows / self._lengths[:, None]
        if len(lengths) > 1 or (lengths <= VANISHED_ROW).any():
            self._orthonormalise()
        if not program.smooth and not program.in_cones.all():
            self._fix_unseen_directions(program)

    def _orthonormalise(self) -> None:
        rows = self.rows
        # A symmetry leaves many rows empty, and the first is kept so that there is one to factor.
        filled = np.union1d(0, np.flatnonzero(rows.any(axis=1)))
        basis, triangle, order = la.qr(
            rows[filled].T, mode="economic", pivoting=True, check_finite=False
        )
        rank = numerical_rank(triangle)
        basis = basis[:, :rank]
        self._kept = filled[order[:rank]]
        self._triangle = triangle[:rank, :rank]
        reached = la.solve_triangular(self._triangle, self.rhs[self._kept], trans=1)
        misfit = self.rhs - rows @ (basis @ reached)
        if np.abs(misfit).max() > INCONSISTENT * max(np.abs(self.rhs).max(), np.abs(reached).sum()):
            self.clash = misfit / self._lengths - self.multipliers(misfit @ rows @ basis)
        self.rows = basis.T
        self.rhs = reached

    def _fix_unseen_directions(self, program: SDP) -> None:
        """Variables that only rows hold may be free to move, and rounding would move them far."""
        outside = ~program.in_cones
        _, values, directions = np.linalg.svd(self.rows[:, outside])
        unseen = directions[np.count_nonzero(values > DEPENDENT_PIVOT) :]
        added = np.zeros((len(unseen), program.width))
        added[:, outside] = unseen
        slope = np.abs(added @ program.cost).max(initial=0)
        self.is_unbounded = bool(slope > INCONSISTENT * np.abs(program.cost).max())
        self.rows = np.vstack([self.rows, added])
        self.rhs = np.append(self.rhs, np.zeros(len(added)))

    def multipliers(self, own: Array) -> Array:
        """Those of the program's rows, from those of `rows`."""
        own = own[: len(self._kept)]
        if self._triangle is not None:
            # An inverse would leave a residual where rows are close.
            own = la.solve_triangular(self._triangle, own, check_finite=False)
        spread = np.zeros(len(self._lengths))
        spread[self._kept] = own
        return spread / self._lengths
