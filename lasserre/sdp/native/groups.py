"""Blocks of equal size, batched, behind `apply`, `adjoint` and the Schur complement.

For a scaling W = R R', the Schur complement of a block is H[i, j] = <A_i, W A_j W>.
Only the lower triangle of H, which is in Fortran order, need be right.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from ...algebra.elimination import stack_spread
from ...common import Array
from ..program import Block

# This many columns of the Schur complement are made at once, so that the tile stays in the cache.
PANEL = 96
# Inequalities are held as a dense matrix if it is this full, or has at most this many entries.
FULL_SHARE = 0.1
FEW_ENTRIES = 30_000
# An inequality with at most this many entries adds to the Schur complement entry by entry.
SHORT_INEQUALITY = 12


@lru_cache(maxsize=64)
def packing(side: int) -> tuple[Array, Array, Array]:
    """The rows and columns of a triangle, and weights with which it keeps inner products."""
    i, j = np.triu_indices(side)
    return i, j, np.where(i == j, 1.0, np.sqrt(2))


class RowProducts:
    """The entries of one triangle of M' diag(w) M, for any w and the `chosen` rows of M."""

    def __init__(self, matrix: sparse.csr_array, chosen: Array) -> None:
        counts = np.diff(matrix.indptr) * chosen
        owners = np.repeat(np.arange(len(counts)), counts**2)
        within = np.arange(len(owners)) - (np.cumsum(counts**2) - counts**2)[owners]
        left, right = np.divmod(within, counts[owners]) + matrix.indptr[owners]
        is_kept = matrix.indices[left] <= matrix.indices[right]
        left = left[is_kept]
        right = right[is_kept]
        self._owners = owners[is_kept]
        self.places = matrix.indices[left], matrix.indices[right]
        self._values = matrix.data[left] * matrix.data[right]

    def __call__(self, weights: Array) -> Array:
        return weights[self._owners] * self._values


class Group:
    """`members` are the blocks' places in the program.

    Matrices are stacked, (count, size, size).
    """

    def __init__(self, members: list[int], blocks: Sequence[Block], width: int) -> None:
        self.members = members
        self.width = width
        self.count = len(members)
        self.sizes = [block.size for block in blocks]
        self.size = max(self.sizes, default=1)
        self.shape = (self.count, self.size, self.size)
        self.identity = np.eye(self.size)
        self.constant: Array | None = None
        is_padded = len(blocks) < self.count or min(self.sizes) < self.size
        if is_padded or any(block.constant is not None for block in blocks):
            # A smaller block is padded with an identity matrix, which constrains nothing.
            self.constant = np.tile(self.identity, (self.count, 1, 1))
            for target, block in zip(self.constant, blocks):
                target[: block.size, : block.size] = 0 if block.constant is None else block.constant

    def apply(self, variables: Array) -> Array:
        raise NotImplementedError

    def adjoint(self, matrices: Array) -> Array:
        raise NotImplementedError

    def add_schur(self, roots: Array, schur: Array) -> None:
        raise NotImplementedError

    def grams(self, matrices: Array) -> list[Array]:
        """Dual matrices in the program's own bases."""
        sizes = self.sizes + [1] * (self.count - len(self.sizes))
        return [matrix[:size, :size] for matrix, size in zip(matrices, sizes)]


class ScalarGroup(Group):
    """Scalar inequalities, as blocks of side one."""

    def __init__(
        self, members: list[int], matrix: Array | sparse.csr_array, constant: Array
    ) -> None:
        super().__init__(members, [], matrix.shape[1])
        self.constant = constant.reshape(self.shape)
        self.matrix = sparse.csr_array(matrix)
        entries = self.count * self.width
        is_dense = entries <= FEW_ENTRIES or self.matrix.nnz > FULL_SHARE * entries
        self._rows = self.matrix.toarray() if is_dense else self.matrix
        self._columns = self._rows.T

    def apply(self, variables: Array) -> Array:
        return (self._rows @ variables).reshape(self.shape)

    def adjoint(self, matrices: Array) -> Array:
        return self._columns @ matrices.ravel()

    @cached_property
    def _parts(self) -> tuple[RowProducts | None, Array, Array]:
        """The short rows; and which are long, and those as a dense matrix."""
        is_long = np.diff(self.matrix.indptr) > SHORT_INEQUALITY
        if is_long.all() or self.count * self.width <= FEW_ENTRIES / 10:
            return None, np.arange(self.count), self.matrix.toarray()
        long = np.flatnonzero(is_long)
        return RowProducts(self.matrix, ~is_long), long, self.matrix[long].toarray()

    def add_schur(self, roots: Array, schur: Array) -> None:
        short, long, rows = self._parts
        scales = roots.ravel() ** 2
        if short:
            np.add.at(schur.T, short.places, short(scales**2))
        if len(long):
            blas.dsyrk(1.0, (rows * scales[long, None]).T, 1.0, schur, lower=1, overwrite_c=1)


class DenseGroup(Group):
    """Small blocks, as one dense tensor on all the variables. A few `scalars` may follow them.

    With `directions`, it acts on the v for which the blocks' own variables are `directions @ v`.
    """

    def __init__(
        self,
        members: list[int],
        blocks: Sequence[Block],
        width: int,
        scalars: tuple[Array, Array] | None = None,
        directions: Array | None = None,
    ) -> None:
        super().__init__(members, blocks, width)
        self.tensor = np.zeros((width, *self.shape))
        for k, block in enumerate(blocks):
            own = self.tensor[:, k, : block.size, : block.size]
            if directions is None:
                dense = block.local.toarray()
                dense = dense if block.reduction is None else dense @ block.reduction
                own[block.columns] = dense.T.reshape(-1, block.size, block.size)
            else:
                own[:] = block.linear(directions).T.reshape(own.shape)
        if scalars and self.constant is not None:
            self.tensor[:, len(blocks) :, 0, 0] = scalars[0].T
            self.constant[len(blocks) :, 0, 0] = scalars[1]
        self._pad()
        self.flat = self.tensor.reshape(width, -1)

    def _pad(self) -> None:
        """`constant` already pads the smaller blocks."""

    def transform(self, span: slice, matrix: Array) -> None:
        """Act on w, where u[span] = matrix.T @ w."""
        self.flat[span] = matrix @ self.flat[span]

    def apply(self, variables: Array) -> Array:
        return (variables @ self.flat).reshape(self.shape)

    def adjoint(self, matrices: Array) -> Array:
        return self.flat @ matrices.ravel()

    def add_schur(self, roots: Array, schur: Array) -> None:
        scaled = (roots.mT @ self.tensor @ roots).reshape(self.width, -1)
        blas.dsyrk(1.0, scaled.T, 1.0, schur, trans=1, lower=1, overwrite_c=1)


class HomogeneousGroup(DenseGroup):
    """The same without constants: a smaller block is padded with copies of its diagonal entries.

    The duals of a constant padding must vanish. They would cut every step short, and only a whole
    step makes the duals feasible, which is all that a program without constants asks for.
    """

    def _pad(self) -> None:
        self.constant = None
        sizes = np.append(self.sizes, np.ones(self.count - len(self.sizes), dtype=int))
        k, j = np.nonzero(np.arange(self.size) >= sizes[:, None])
        self._copies = k, j, j
        self._originals = k, j % sizes[k], j % sizes[k]
        self.tensor[:, *self._copies] = self.tensor[:, *self._originals]

    def grams(self, matrices: Array) -> list[Array]:
        folded = matrices.copy()
        np.add.at(folded, self._originals, matrices[self._copies])
        return super().grams(folded)


class LocalGroup(Group):
    """Blocks that each hold a few of the variables, `columns[k]`, and as many as each other."""

    def __init__(self, members: list[int], blocks: Sequence[Block], width: int) -> None:
        super().__init__(members, blocks, width)
        self.columns = np.array([block.columns for block in blocks])
        self._matrix = stack_spread(((block.matrix, block.columns) for block in blocks), width)
        self._transpose = self._matrix.T
        self._prepare(blocks)

    def _prepare(self, blocks: Sequence[Block]) -> None:
        tensors = {id(b.matrix): b.matrix for b in blocks}
        dense = {key: matrix.toarray().T for key, matrix in tensors.items()}
        stacked = [dense[id(block.matrix)] for block in (blocks if len(dense) > 1 else blocks[:1])]
        self._tensor = np.reshape(stacked, (len(stacked), -1, self.size, self.size))

    def apply(self, variables: Array) -> Array:
        return (self._matrix @ variables).reshape(self.shape)

    def adjoint(self, matrices: Array) -> Array:
        return self._transpose @ matrices.ravel()

    def local_schur(self, roots: Array) -> Array:
        """Each block's own Schur complement, (count, m, m). Its upper triangle is right."""
        rows = self._tensor.reshape(len(self._tensor), -1, self.size)
        half = (rows @ roots).reshape(self.count, -1, self.size, self.size)
        scaled = (half.mT.reshape(self.count, -1, self.size) @ roots).reshape(
            self.count, -1, self.size**2
        )
        return scaled @ scaled.mT


class IndexedGroup(LocalGroup):
    """Large sparse blocks: a compiled loop follows their index structure."""

    def _prepare(self, blocks: Sequence[Block]) -> None:
        i, j = np.triu_indices(self.size)
        halves = sparse.diags_array(np.where(i == j, 0.5, 1.0))
        parts = {}
        for block in blocks:
            if id(block.matrix) not in parts:
                upper = (halves @ block.matrix[i * self.size + j]).tocsc()
                used = np.flatnonzero(np.diff(upper.indptr))
                starts = np.append(upper.indptr[used], upper.nnz).astype(np.int64)
                parts[id(block.matrix)] = (
                    used,
                    starts,
                    i[upper.indices],
                    j[upper.indices],
                    upper.data,
                )
        self._parts = [parts[id(block.matrix)] for block in blocks]

    def add_schur(self, roots: Array, schur: Array) -> None:
        from .kernel import accumulate

        for scaling, columns, (used, *entries) in zip(roots @ roots.mT, self.columns, self._parts):
            accumulate(scaling, columns[used], *entries, schur.T)

    def local_schur(self, roots: Array) -> Array:
        from .kernel import accumulate

        upper = np.zeros((self.count, *self.columns.shape[1:] * 2))
        for scaling, target, (used, *entries) in zip(roots @ roots.mT, upper, self._parts):
            accumulate(scaling, used, *entries, target)
        return upper


class PairedGroup(IndexedGroup):
    """Blocks with so few entries that each pair of those is best taken by itself.

    Entries (i, j) and (k, l) add W[i, k] W[j, l] + W[i, l] W[j, k].
    """

    def add_schur(self, roots: Array, schur: Array) -> None:
        for scaling, columns, part in zip(roots @ roots.mT, self.columns, self._parts):
            used, starts, i, j, values = part
            left = scaling[i] * values[:, None]
            right = scaling[j]
            pairs = left[:, i] * right[:, j] + left[:, j] * right[:, i]
            rows = np.add.reduceat(pairs, starts[:-1]) * (2 * values)
            schur[np.ix_(columns[used], columns[used])] += np.add.reduceat(rows, starts[:-1], 1)


class SampledGroup(Group):
    """Blocks P' diag(g * w) P of the weights w = variables[span]; P = basis @ change."""

    def __init__(
        self,
        members: list[int],
        blocks: Sequence[Block],
        width: int,
        span: slice,
        parts: Sequence[tuple[Array, Array, Array]],
    ) -> None:
        super().__init__(members, blocks, width)
        self.span = span
        self._weights, self._bases, self._changes = (np.array(part) for part in zip(*parts))
        self._norms = np.sqrt((self._weights**2).mean(axis=1))
        self._weights /= self._norms[:, None]
        self._plain = (self._weights == 1).all(axis=1)

    def apply(self, variables: Array) -> Array:
        return self._bases.mT @ (self._bases * (self._weights * variables[self.span])[:, :, None])

    def adjoint(self, matrices: Array) -> Array:
        result = np.zeros(self.width)
        squares = np.einsum("kij,kij->ki", self._bases @ matrices, self._bases)
        result[self.span] = (squares * self._weights).sum(axis=0)
        return result

    def add_schur(self, roots: Array, schur: Array) -> None:
        upper = schur.T[self.span, self.span]
        for scaled, g, plain in zip(self._bases @ roots, self._weights, self._plain):
            for start in range(0, len(g), PANEL):
                panel = slice(start, start + PANEL)
                tile = scaled[panel] @ scaled[start:].T
                tile *= tile
                if not plain:
                    tile *= g[start:]
                    tile *= g[panel, None]
                upper[panel, start:] += tile

    def schur_roots(self, roots: Array) -> Iterator[Array]:
        """For each block, a matrix B such that B'B is its Schur complement on the span."""
        i, j, weights = packing(self.size)
        for scaled, g in zip(self._bases @ roots, self._weights):
            products = (scaled * g[:, None]).take(i, axis=1)
            products *= scaled.take(j, axis=1)
            products *= weights
            yield products.T

    def grams(self, matrices: Array) -> list[Array]:
        return list(self._changes @ matrices @ self._changes.mT / self._norms[:, None, None])
