"""The linear system of one step: H dy - E' dl = top and E dy = bottom."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...common import Array, all_threads
from .groups import LocalGroup
from .model import Model

Solve = Callable[[Array, Array], tuple[Array, Array]]
LEAST_SHIFT, MOST_SHIFT = 1e-15, 1e-5  # Relative, on the diagonal; refinement undoes its effect.
THREADED = 900  # Smaller factorisations lose more to waking threads than they gain.
ROW_SHIFT = 1e-13


class DenseNormal:
    """Cholesky of the Schur complement, and QR of the rows in its metric."""

    def __init__(self, model: Model) -> None:
        self.model, self.shift = model, LEAST_SHIFT
        self._schur = np.zeros((model.width, model.width), order="F")
        held = np.zeros(model.width, dtype=bool)
        for block in model.program.blocks:
            held[block.columns] = True
        # A variable that only rows hold leaves H singular. Adding E'E changes no solution.
        self._augment = not held.all()

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        rows, schur = self.model.rows, self._schur
        while True:
            schur[:] = 0 if curvature is None else curvature
            for group, root in zip(self.model.groups, roots):
                group.add_schur(root, schur)
            diagonal = np.einsum("ii->i", schur)
            weight = (diagonal.mean() or 1.0) if self._augment else 0.0
            if weight:
                schur += weight * rows.T @ rows
            diagonal += max(self.shift, shift) * diagonal + 1e-25 * diagonal.max(initial=0) + 1e-300
            with all_threads() if len(schur) >= THREADED else nullcontext():
                lower, failed = lapack.dpotrf(schur, lower=1, clean=0, overwrite_a=1)
            if not failed:
                break
            if shift:
                shift *= 100
            else:
                self.shift *= 30
            if max(self.shift, shift) > MOST_SHIFT:
                raise np.linalg.LinAlgError("the Schur complement is not positive definite")
        if not len(rows):
            return lambda top, bottom: (lapack.dpotrs(lower, top, lower=1)[0], bottom)
        half = lapack.dtrtrs(lower, rows.T, lower=1)[0]
        if len(rows) == 1:
            triangle = np.sqrt(half.T @ half)
            basis = half / triangle
        else:
            basis, triangle = np.linalg.qr(half)

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            forward = lapack.dtrtrs(lower, top, lower=1)[0]
            along = lapack.dtrtrs(triangle, bottom, trans=1)[0] - forward @ basis
            step = lapack.dtrtrs(lower, forward + basis @ along, lower=1, trans=1)[0]
            return step, lapack.dtrtrs(triangle, along)[0] - weight * bottom

        return solve


class SparseNormal:
    """One sparse factorisation of [[H, E'], [E, -shift]], whose pattern is fixed."""

    def __init__(self, model: Model) -> None:
        self.model, self.shift = model, LEAST_SHIFT
        self._groups = [group for group in model.groups if isinstance(group, LocalGroup)]
        rows = model.rows.tocoo()
        self._size = size = model.width + rows.shape[0]
        self._row_values = np.tile(rows.data, 2)
        pairs = [
            np.broadcast_arrays(g.columns[:, :, None], g.columns[:, None]) for g in self._groups
        ]
        pairs += [(model.width + rows.row, rows.col), (rows.col, model.width + rows.row)]
        # A moment that only rows hold leaves H singular. Adding E' W E changes no solution.
        entries = np.arange(rows.nnz)
        owners = sparse.csr_array(
            (np.ones(rows.nnz), (entries, rows.row)), (rows.nnz, rows.shape[0])
        )
        left, right = (owners @ owners.T).nonzero()
        self._pair_rows, self._pair_values = rows.row[left], rows.data[left] * rows.data[right]
        pairs += [(rows.col[left], rows.col[right]), (np.arange(size),) * 2]
        i, j = (
            np.concatenate([np.ravel(p[side]) for p in pairs]).astype(np.int64) for side in (0, 1)
        )
        self._order = self._ordering(i, j)
        place = np.argsort(self._order)
        keys, self._slots = np.unique(place[j] * size + place[i], return_inverse=True)
        self._column, self._row = np.divmod(keys, size)
        self._starts = np.searchsorted(self._column, np.arange(size + 1))
        self._diagonal = self._slots[-size:]

    def _ordering(self, i: Array, j: Array) -> Array:
        """Moments by the reverse of their first clique, which gives no fill; rows after theirs."""
        width = self.model.width
        keys = -np.arange(self._size, dtype=float)
        keys[width:] = -width
        mixed = (i >= width) & (j < width)
        np.maximum.at(keys, i[mixed], keys[j[mixed]] + 0.5)
        # A row on the mass, which every clique shares, would wait to the end: follow the others.
        others = np.full(self._size, -np.inf)
        np.maximum.at(others, i[mixed & (j > 0)], keys[j[mixed & (j > 0)]] + 0.5)
        return np.argsort(np.where(np.isfinite(others), others, keys), kind="stable")

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        from scipy.sparse.linalg import splu

        width, size = self.model.width, self._size
        parts = [group.local_schur(root).ravel() for group, root in zip(self._groups, roots)]
        values = np.concatenate([*parts, self._row_values])
        data: Array = np.bincount(self._slots[: len(values)], values, len(self._row))
        diagonal = data[self._diagonal[:width]]
        weights = self.model.rows.power(2) @ diagonal
        weights[weights == 0] = np.median(diagonal[diagonal > 0])
        extra = weights[self._pair_rows] * self._pair_values
        data += np.bincount(self._slots[len(values) : -size], extra, len(data))
        diagonal = data[self._diagonal[:width]]
        scales = 1 / np.sqrt(np.maximum(diagonal, 1e-25 * diagonal.max()))
        lengths = np.sqrt(self.model.rows.power(2) @ scales**2)
        scales = np.append(scales, 1 / np.where(lengths > 0, lengths, 1))
        data *= scales[self._order][self._row] * scales[self._order][self._column]
        data[self._diagonal[:width]] += 10 * max(self.shift, shift)
        data[self._diagonal[width:]] = -ROW_SHIFT
        matrix = sparse.csc_array((data, self._row, self._starts), shape=(size, size))
        try:
            factors = splu(
                matrix, "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
            )
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            solution = np.empty(size)
            solution[self._order] = factors.solve((np.append(top, bottom) * scales)[self._order])
            solution *= scales
            return solution[:width], -solution[width:] - weights * bottom

        return solve


Normal = DenseNormal | SparseNormal
