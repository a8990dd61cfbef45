"""The linear system of one step, when blocks share few variables.

With H the Schur complement, E the rows and A the long inequalities, whose scaling is D, this is one
sparse factorisation of [[H, E', A'], [E, 0, 0], [A, 0, -1 / D]]. Its pattern is fixed, and only
one of each two mirror entries is formed.
"""

import numpy as np
from scipy import sparse

from ...common import Array
from .groups import SHORT_INEQUALITY, LocalGroup, RowProducts, ScalarGroup
from .model import Model
from .normal import LEAST_SHIFT, Normal, Solve

# A longer equality than this is not added to H, and is eliminated last.
SHORT_ROW = 100
# This is the pivot of a row that the others imply.
ROW_SHIFT = 1e-13


class SparseNormal(Normal):
    def __init__(self, model: Model) -> None:
        from .supernodal import Supernodes

        self.model = model
        width = model.width
        self._groups = [group for group in model.groups if isinstance(group, LocalGroup)]
        last = model.groups[-1]
        scalars = last.matrix if isinstance(last, ScalarGroup) else sparse.csr_array((0, width))
        # A long inequality keeps its own row, so that it does not fill H.
        self._is_long = np.diff(scalars.indptr) > SHORT_INEQUALITY
        self._short = RowProducts(scalars, ~self._is_long)
        # A moment that only rows hold leaves H singular. Adding E' W E changes no solution.
        self._is_added = np.diff(sparse.csr_array(model.rows).indptr) <= SHORT_ROW
        self._added = RowProducts(model.rows, self._is_added)
        border = sparse.vstack([model.rows, scalars[np.flatnonzero(self._is_long)]], format="coo")
        self._squares = sparse.csr_array(border.power(2))
        self._size = size = width + border.shape[0]
        self._border_values = border.data
        triangles = [np.triu_indices(group.columns.shape[1]) for group in self._groups]
        self._triangles = [np.ravel_multi_index(t, (t[0][-1] + 1,) * 2) for t in triangles]
        pairs = [(g.columns[:, a], g.columns[:, b]) for g, (a, b) in zip(self._groups, triangles)]
        pairs += [(width + border.row, border.col), self._short.places, self._added.places]
        pairs.append((np.arange(size), np.arange(size)))
        i, j = (np.concatenate([np.ravel(p[k]) for p in pairs]).astype(np.int64) for k in (0, 1))
        self._order = self._ordering(i, j, border)
        place = np.argsort(self._order)
        i = place[i]
        j = place[j]
        self._supernodes = Supernodes(np.maximum(i, j), np.minimum(i, j), size)
        self._slots = self._supernodes.slots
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
        width = self.model.width
        size = self._size
        height = len(self.model.rhs)
        scaling = roots[-1].ravel() ** 4 if len(self._is_long) else np.zeros(0)
        parts = [
            group.local_schur(root).reshape(group.count, -1).take(triangle, axis=1).ravel()
            for group, root, triangle in zip(self._groups, roots, self._triangles)
        ]
        values = np.concatenate([*parts, self._border_values, self._short(scaling)])
        data: Array = np.bincount(self._slots[: len(values)], values, self._supernodes.length)
        diagonal = data[self._diagonal[:width]]
        typical = np.median(diagonal[diagonal > 0]) if diagonal.any() else 1.0
        # The softest direction of a row sets its weight, so that it drowns nothing in H.
        softness = (self._squares @ (1 / np.where(diagonal > 0, diagonal, typical)))[:height]
        weights = np.divide(
            1, softness, out=np.zeros(height), where=self._is_added & (softness > 0)
        )
        np.add.at(data, self._slots[len(values) : -size], self._added(weights))
        diagonal = data[self._diagonal[:width]]
        sizes = np.where(diagonal > 0, diagonal, typical)
        corner = np.append(np.zeros(height), 1 / (scaling[self._is_long] + 1e-200))
        pivots = self._squares @ (1 / sizes) + corner
        data[self._diagonal[:width]] += 10 * max(LEAST_SHIFT, shift) * sizes
        data[self._diagonal[width:]] = -ROW_SHIFT * np.where(pivots > 0, pivots, 1) - corner
        self._supernodes.factor(data)

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            vector = np.concatenate([top, bottom, np.zeros(size - width - height)])[self._order]
            self._supernodes.solve(data, vector)
            solution = np.empty(size)
            solution[self._order] = vector
            return solution[:width], -solution[width : width + height] - weights * bottom

        return solve


def _minimum_degree(i: Array, j: Array, size: int) -> Array:
    """Each node's place in a minimum-degree order. Nodes with very many neighbours get `size`."""
    from scipy.sparse.linalg import spilu

    half = sparse.csc_array((np.ones(len(i)), (i, j)), shape=(size, size))
    pattern = sparse.csc_array(half + half.T > 0, dtype=float)
    # Nodes with the same neighbours are eliminated together, so one of them stands for all.
    signatures = pattern @ np.random.default_rng(0).integers(2**30, size=size)
    _, leaders, kinds = np.unique(signatures, return_index=True, return_inverse=True)
    # The method is quadratic in the degree, and such nodes would come last anyway.
    is_ordinary = np.diff(pattern.indptr)[leaders] <= 100 + 20 * np.sqrt(size)
    ordinary = np.sort(leaders[is_ordinary])
    pattern = pattern[ordinary][:, ordinary]
    dominant = sparse.csc_array(sparse.diags_array(np.diff(pattern.indptr) + 2.0) - pattern)
    # Only the order is wanted, so the factors drop every entry that they can.
    factors = spilu(
        dominant,
        drop_tol=1.0,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    places = np.full(size, size)
    places[ordinary] = factors.perm_c
    return places[leaders[kinds]]
