"""The linear system of one step, solved without squaring its condition number.

The Schur complement is H = B'B, where column j of B holds R' A_j R for every block. Rows that leave
the moments no interior make the condition number of H pass 1e16 while the gap is still wide, and
its Cholesky factor is then of no use. Here B is restricted to the null space of the rows and
factored by QR, which gives twice the digits for several times the work. The rows of B for a
sampled measure need no A_j, and are first reduced to a triangle on that measure's nodes alone.
"""

from functools import reduce

import numpy as np
from scipy.linalg import blas, lapack

from ...budget import Budget
from ...common import Array
from .groups import SampledGroup, packing
from .householder import Householder, folded
from .model import Model
from .normal import Normal, Solve

# No factorisation of more operations than this is tried.
MOST_OPERATIONS = 2e11
# One core does this many operations a second in a QR factorisation.
OPERATIONS_PER_SECOND = 1e10
# A factorisation with more operations than this is too dear for the last digits.
COSTLY = 1e8
# Such a solve ends at this error.
COSTLY_ACCURACY = 1e-8
# Such a step takes about as long as this many with a Cholesky factor.
COSTLY_STEP = 6
# Each column is lengthened by this share of itself, so that dependent ones still have a factor.
SHIFT = 1e-15


def is_affordable(model: Model, budget: Budget) -> bool:
    """Whether the program has a square-root form that fits in the memory and the time."""
    if model.is_sparse or model.program.smooth:
        return False
    entries, columns = _shape(model)
    operations = entries * columns**2
    return (
        0 < operations <= MOST_OPERATIONS
        and budget.holds(16.0 * entries * columns)
        and budget.has_time_for(operations / OPERATIONS_PER_SECOND)
    )


def _shape(model: Model) -> tuple[int, int]:
    """The entries of all the blocks, and the dimension of the null space of the rows."""
    entries = sum(group.count * group.size**2 for group in model.groups)
    return entries, model.width - len(model.rhs)


class SquareRootNormal(Normal):
    can_restore = False
    row_inverse: Array

    def __init__(self, model: Model) -> None:
        self.model = model
        entries, columns = _shape(model)
        self.worthwhile_accuracy = COSTLY_ACCURACY if entries * columns**2 > COSTLY else 0.0
        self.step_work = COSTLY_STEP if self.worthwhile_accuracy else 1
        rows = Householder(model.rows.T)
        self._null = rows.complement()
        self.row_inverse = rows.left_inverse()
        self._tensors = {
            index: np.stack([group.apply(direction) for direction in self._null], axis=1)
            for index, group in enumerate(model.groups)
            if not isinstance(group, SampledGroup)
        }

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        triangle = self._triangle(roots)

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            step = bottom @ self.row_inverse
            rest = top - self._schur_times(roots, step) if bottom.any() else top
            step += lapack.dpotrs(triangle, self._null @ rest)[0] @ self._null
            return step, np.zeros(len(bottom))

        return solve

    def _triangle(self, roots: list[Array]) -> Array:
        """The triangular factor of B. Each group's rows are folded into it in turn."""
        width = len(self._null)
        triangle = np.zeros((width, width), order="F")
        for span, _ in self.model.nodes:
            own = np.zeros((span.stop - span.start,) * 2, order="F")
            for group, root in zip(self.model.groups, roots):
                if isinstance(group, SampledGroup) and group.span == span:
                    own = reduce(folded, group.schur_roots(root), own)
            triangle = folded(triangle, blas.dtrmm(1.0, own, self._null[:, span].T))
        for index, tensor in self._tensors.items():
            root = roots[index]
            if root.shape[1] == 1:
                triangle = folded(triangle, tensor[:, :, 0, 0] * root[:, 0] ** 2)
                continue
            for matrices, own in zip(tensor, root):
                triangle = folded(triangle, _packed_congruence(matrices, own))
        lengths = np.linalg.norm(triangle, axis=0)
        shifts = np.diag(SHIFT * lengths + 1e-30 * lengths.max())
        return folded(triangle, shifts.T, is_triangular=True)

    def _schur_times(self, roots: list[Array], change: Array) -> Array:
        pairs = zip(self.model.groups, roots)
        return self.model.adjoint([R @ (R.mT @ g.apply(change) @ R) @ R.mT for g, R in pairs])


def _packed_congruence(matrices: Array, root: Array) -> Array:
    """Column j is the upper triangle of R' A_j R, weighted so that inner products are kept."""
    count, side, _ = matrices.shape
    half = (matrices.reshape(-1, side) @ root).reshape(matrices.shape)
    scaled = (root.T @ half).reshape(count, -1)
    i, j, weights = packing(side)
    packed = scaled.take(i * side + j, axis=1)
    packed *= weights
    return packed.T
