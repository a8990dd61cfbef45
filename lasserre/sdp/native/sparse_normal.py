"""The linear system of one step, when blocks share few variables.

With H the Schur complement, E the rows and A the long inequalities, whose scaling is D, this is one
sparse factorisation of [[H, E', A'], [E, 0, 0], [A, 0, -1 / D]]. Its pattern is fixed.
"""

import numpy as np
from scipy import sparse

from ...common import Array
from .groups import LocalGroup, ScalarGroup
from .model import Model
from .normal import LEAST_SHIFT, Normal, Solve

# An inequality with more entries than this keeps its own row, so that it does not fill H.
SHORT_INEQUALITY = 12
# A longer equality than this is not added to H, and is eliminated last.
SHORT_ROW = 100
# This is the pivot of a row that the others imply.
ROW_SHIFT = 1e-13


class _Products:
    """The entries of M' diag(w) M, for any w."""

    def __init__(self, matrix: sparse.csr_array, chosen: Array) -> None:
        counts = np.diff(matrix.indptr) * chosen
        self._owners = np.repeat(np.arange(len(counts)), counts**2)
        within = np.arange(len(self._owners)) - (np.cumsum(counts**2) - counts**2)[self._owners]
        left, right = np.divmod(within, counts[self._owners]) + matrix.indptr[self._owners]
        self.places = matrix.indices[left], matrix.indices[right]
        self._values = matrix.data[left] * matrix.data[right]

    def __call__(self, weights: Array) -> Array:
        return weights[self._owners] * self._values


class SparseNormal(Normal):
    def __init__(self, model: Model) -> None:
        self.model = model
        width = model.width
        self._groups = [group for group in model.groups if isinstance(group, LocalGroup)]
        last = model.groups[-1]
        scalars = last.matrix if isinstance(last, ScalarGroup) else sparse.csr_array((0, width))
        self._is_long = np.diff(scalars.indptr) > SHORT_INEQUALITY
        self._short = _Products(scalars, ~self._is_long)
        # A moment that only rows hold leaves H singular. Adding E' W E changes no solution.
        self._is_added = np.diff(sparse.csr_array(model.rows).indptr) <= SHORT_ROW
        self._added = _Products(model.rows, self._is_added)
        border = sparse.vstack([model.rows, scalars[np.flatnonzero(self._is_long)]], format="coo")
        self._squares = sparse.csr_array(border.power(2))
        self._size = size = width + border.shape[0]
        self._border_values = np.tile(border.data, 2)
        pairs = [
            np.broadcast_arrays(g.columns[:, :, None], g.columns[:, None]) for g in self._groups
        ]
        pairs += [(width + border.row, border.col), (border.col, width + border.row)]
        pairs += [self._short.places, self._added.places, (np.arange(size),) * 2]
        i, j = (np.concatenate([np.ravel(p[k]) for p in pairs]).astype(np.int64) for k in (0, 1))
        self._order = self._ordering(i, j, border)
        place = np.argsort(self._order)
        keys, self._slots = np.unique(place[j] * size + place[i], return_inverse=True)
        self._column, self._row = np.divmod(keys, size)
        self._starts = np.searchsorted(self._column, np.arange(size + 1))
        self._diagonal = self._slots[-size:]

    def _ordering(self, i: Array, j: Array, border: sparse.coo_array) -> Array:
        """An order of elimination with little fill, in which each equality follows its moments."""
        width = self.model.width
        height = len(self.model.rhs)
        if border.shape[0] <= 1:
            # Moments are numbered clique by clique, and the reverse of that order has no fill.
            return np.append(np.arange(width)[::-1], np.arange(width, self._size))
        keys = _minimum_degree(i, j, self._size).astype(float)
        # The mass is shared by every clique and comes last, so rows do not wait for it.
        early = (border.row < height) & (keys[border.col] < self._size)
        latest = np.full(height, -1.0)
        np.maximum.at(latest, border.row[early], keys[border.col[early]])
        keys[width : width + height] = np.where(latest < 0, 2 * self._size, latest + 0.5)
        return np.argsort(keys, kind="stable")

    def factor(
        self, roots: list[Array], curvature: Array | None = None, shift: float = 0.0
    ) -> Solve:
        from scipy.sparse.linalg import splu

        width = self.model.width
        size = self._size
        height = len(self.model.rhs)
        scaling = roots[-1].ravel() ** 4 if len(self._is_long) else np.zeros(0)
        parts = [group.local_schur(root).ravel() for group, root in zip(self._groups, roots)]
        values = np.concatenate([*parts, self._border_values, self._short(scaling)])
        data: Array = np.bincount(self._slots[: len(values)], values, len(self._row))
        diagonal = data[self._diagonal[:width]]
        typical = np.median(diagonal[diagonal > 0]) if diagonal.any() else 1.0
        # The softest direction of a row sets its weight, so that it drowns nothing in H.
        softness = (self._squares @ (1 / np.where(diagonal > 0, diagonal, typical)))[:height]
        weights = np.divide(
            1, softness, out=np.zeros(height), where=self._is_added & (softness > 0)
        )
        data += np.bincount(self._slots[len(values) : -size], self._added(weights), len(data))
        diagonal = data[self._diagonal[:width]]
        scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, typical))
        corner = np.append(np.zeros(height), 1 / (scaling[self._is_long] + 1e-200))
        lengths = np.sqrt(self._squares @ scales**2 + corner)
        scales = np.append(scales, 1 / np.where(lengths > 0, lengths, 1))
        ordered = scales[self._order]
        data *= ordered[self._row] * ordered[self._column]
        data[self._diagonal[:width]] += 10 * max(LEAST_SHIFT, shift)
        data[self._diagonal[width:]] = -ROW_SHIFT - corner * scales[width:] ** 2
        matrix = sparse.csc_array((data, self._row, self._starts), shape=(size, size))
        try:
            factors = splu(matrix, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            rhs = np.concatenate([top, bottom, np.zeros(size - width - height)]) * scales
            solution = np.empty(size)
            solution[self._order] = factors.solve(rhs[self._order])
            solution *= scales
            return solution[:width], -solution[width : width + height] - weights * bottom

        return solve


def _minimum_degree(i: Array, j: Array, size: int) -> Array:
    """Each node's place in a minimum-degree order. Nodes with very many neighbours get `size`."""
    from scipy.sparse.linalg import splu

    pattern = sparse.csc_array((np.ones(len(i)), (i, j)), shape=(size, size))
    degrees = np.diff(pattern.indptr)
    # The method is quadratic in the degree, and such nodes would come last anyway.
    ordinary = np.flatnonzero(degrees <= 100 + 20 * np.sqrt(size))
    pattern = pattern[ordinary][:, ordinary]
    pattern.data[:] = -1
    dominant = sparse.csc_array(pattern + sparse.diags_array(degrees[ordinary] + 2.0))
    factors = splu(dominant, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    places = np.full(size, size)
    places[ordinary] = factors.perm_c
    return places
