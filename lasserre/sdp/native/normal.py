"""The linear system of one step: H dy - E' dl = top and E dy = bottom."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...common import Array, all_threads
from .groups import ScalarGroup
from .householder import Householder
from .model import Model

Solve = Callable[[Array, Array], tuple[Array, Array]]
# The diagonal is raised by a share of itself between these two. Refinement undoes the effect.
LEAST_SHIFT = 1e-15
MOST_SHIFT = 1e-5
# Smaller factorisations than this lose more to waking threads than they gain.
THREADED = 900


class Normal(ABC):
    """H is the sum of the blocks' Schur complements, and of the smooth term's `curvature`."""

    # Whether `face.restore` can work with it.
    can_restore = True
    # A step counts as the work of this many ordinary ones.
    step_work = 1
    # A normal that has this left inverse of E' leaves dl at zero, to be fitted to what dy leaves.
    row_inverse: Array | None = None

    @abstractmethod
    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        """The solver of the system, for the scalings R R' of each group."""


def _cholesky(form: Callable[[], Array], shift: float) -> tuple[Array, float]:
    """The lower factor of a matrix that `form` makes, and the least shift at which it has one."""
    while shift <= MOST_SHIFT:
        matrix = form()
        diagonal = np.einsum("ii->i", matrix)
        diagonal += shift * diagonal + 1e-25 * diagonal.max(initial=0) + 1e-300
        with all_threads() if len(matrix) >= THREADED else nullcontext():
            lower, failed = lapack.dpotrf(matrix, lower=1, clean=0, overwrite_a=1)
        if not failed:
            return lower, shift
        shift *= 30
    raise np.linalg.LinAlgError("the Schur complement is not positive definite")


class DenseNormal(Normal):
    """Cholesky of the Schur complement, and QR of the rows in its metric."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._shift = LEAST_SHIFT
        self._schur = np.zeros((model.width, model.width), order="F")
        # A variable that only rows hold leaves H singular. Adding E'E changes no solution.
        self._augment = not model.holds_every_variable

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        rows = self.model.rows
        weight = 0.0

        def form() -> Array:
            nonlocal weight
            schur = self._schur
            schur[:] = 0 if curvature is None else curvature
            for group, root in zip(self.model.groups, roots):
                group.add_schur(root, schur)
            if self._augment:
                weight = schur.diagonal().mean() or 1.0
                schur += weight * rows.T @ rows
            return schur

        lower, needed = _cholesky(form, max(self._shift, shift))
        if not shift:
            self._shift = needed
        if not len(rows):
            return lambda top, bottom: (lapack.dpotrs(lower, top, lower=1)[0], bottom)
        half = Householder(lapack.dtrtrs(lower, rows.T, lower=1)[0])

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            # After the rotation, the rows fix the first coordinates, and leave the others free.
            rotated = half.times(lapack.dtrtrs(lower, top[:, None], lower=1)[0], transposed=True)
            fixed = lapack.dtrtrs(half.triangle, bottom, trans=1)[0]
            multipliers = lapack.dtrtrs(half.triangle, fixed - rotated[: len(rows), 0])[0]
            rotated[: len(rows), 0] = fixed
            step = lapack.dtrtrs(lower, half.times(rotated), lower=1, trans=1)[0]
            return step[:, 0], multipliers - weight * bottom

        return solve


class RangeNormal(Normal):
    """For variables that are the entries of one matrix: the Schur complement of the constraints.

    The matrix's own part of H is Y -> W Y W, whose inverse is known. So only a system as large as
    the rows and the inequalities together is factored.

    Attributes:
        constraints: The rows, and then the inequalities.
        as_matrix: Turns a linear function of the variables into its symmetric matrix, by rows.
    """

    def __init__(self, model: Model) -> None:
        (block,) = model.program.blocks
        self._height = len(model.rhs)
        self._shift = LEAST_SHIFT
        self._variables = block.columns[block.matrix.indices].reshape(block.size, block.size)
        self._entries = np.zeros((2, model.width), dtype=int)
        upper = np.triu_indices(block.size)
        self._entries[:, self._variables[upper]] = upper
        shares = (1 + np.eye(block.size)).ravel() / 2
        places = (self._variables.ravel(), np.arange(block.size**2 + 1))
        self.as_matrix = sparse.csr_array((shares, *places), (block.size**2, model.width))
        scalars = [group.matrix for group in model.groups if isinstance(group, ScalarGroup)]
        self.constraints = sparse.vstack([model.rows, *scalars], format="csr")

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        from .kernel import accumulate

        constraints = self.constraints
        count = constraints.shape[0]
        inverse_root = np.linalg.inv(roots[0][0])
        inverse = inverse_root.T @ inverse_root
        rows, columns = self._entries[:, constraints.indices]
        starts = constraints.indptr.astype(np.int64)

        def form() -> Array:
            upper = np.zeros((count, count))
            accumulate(
                inverse, np.arange(count), starts, rows, columns, constraints.data / 2, upper
            )
            if count > self._height:
                np.einsum("ii->i", upper)[self._height :] += roots[1].ravel() ** -4
            return upper.T

        lower, self._shift = _cholesky(form, self._shift)

        def unscaled(vector: Array) -> Array:
            matrix = (
                inverse_root @ (self.as_matrix @ vector).reshape(inverse.shape) @ inverse_root.T
            )
            return (inverse_root.T @ matrix @ inverse_root)[*self._entries]

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            target = -(constraints @ unscaled(top))
            target[: self._height] += bottom
            multipliers = lapack.dpotrs(lower, target, lower=1)[0]
            return unscaled(top + multipliers @ constraints), multipliers[: self._height]

        return solve
