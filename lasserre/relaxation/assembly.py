"""Spaces of moments and linear data put together into one program, and the way back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..common import Array
from .program import Answer, Block, Program, Sampled, SmoothTerm, objective_value
from .pruning import NEGLIGIBLE, prune
from .space import Localizer, Space, stack_spread


@dataclass(frozen=True, eq=False)
class Data:
    """A problem in y: the moments of each space in turn, then free scalars.

    Minimise cost'y + smooth(y), with rows y = rhs, and each of `matrices` PSD.
    """

    cost: Array
    rows: sparse.csr_array
    rhs: Array
    matrices: list[Block] = field(default_factory=list)
    smooth: SmoothTerm | None = None  # Its `block` counts within `matrices`.

    @classmethod
    def of_polynomial(cls, cost: Array, unit_mass: bool) -> Data:
        """For one space. Without `unit_mass`, the dual asks for the cost as a sum of squares."""
        rows = sparse.csr_array(np.eye(int(unit_mass), len(cost)))
        return cls(cost, rows, np.ones(int(unit_mass)))

    def value(self, moments: Array) -> float:
        return objective_value(self.cost, self.smooth, moments)

    def mass_units(self, starts: Sequence[int]) -> Array:
        """The size that the equalities give each space, or else the largest of those sizes."""
        units = np.zeros(len(starts) - 1)
        for index, (start, stop) in enumerate(pairwise(starts) if self.rhs.any() else ()):
            own = abs(self.rows[:, start:stop])
            reach = own.max(axis=1).toarray().ravel()
            sizes = np.divide(np.abs(self.rhs), reach, out=np.zeros(len(reach)), where=reach > 0)
            on_mass = (own.sum(axis=1) == own[:, [0]].toarray().ravel()) & (sizes > 0)
            units[index] = sizes[on_mass].min() if on_mass.any() else sizes.max()
        return np.where(units > 0, units, units.max(initial=0) or 1.0)

    def mentioned(self) -> Array:
        """Which entries of y a row, a matrix or the smooth term holds."""
        mask = np.zeros(len(self.cost), dtype=bool)
        mask[self.rows.indices] = True
        for block in self.matrices:
            mask[block.columns] = True
        if self.smooth:
            mask[self.smooth.matrix.indices] = True
        return mask


class Assembly:
    """The program in u, where y = `expansion` @ u. With `pruned`, useless basis functions go."""

    def __init__(self, spaces: Sequence[Space], data: Data, pruned: bool = False) -> None:
        self.spaces, self.data = list(spaces), data
        self.starts = np.cumsum([0, *(space.size for space in spaces)]).tolist()
        self.localizers = [list(space.localizers) for space in spaces]
        self.known = np.ones(len(data.cost), dtype=bool)  # The entries of y that u determines.
        self.free = np.arange(len(data.cost))  # u is y[free].
        self.expansion: sparse.csr_array | None = None
        self.changed = False  # Did pruning remove anything?
        self.impossible = False  # Has the cost a term that nothing can match?
        if any(space.elimination for space in spaces):
            self._eliminate()
        self.program = self._program()
        if pruned:
            self._prune()

    def _eliminate(self) -> None:
        scalars = len(self.data.cost) - self.starts[-1]
        parts = [(s.elimination, s.size) for s in self.spaces] + [(None, scalars)]
        maps = [e.basis if e else sparse.eye_array(size, format="csr") for e, size in parts if size]
        self.expansion = maps[0] if len(maps) == 1 else sparse.block_diag(maps, format="csr")
        frees = [e.free if e else np.arange(size) for e, size in parts]
        self.free = np.concatenate([start + free for start, free in zip(self.starts, frees)])

    def _moved(
        self, size: int, local: sparse.csr_array, columns: Array, constant: Array | None
    ) -> Block:
        if self.expansion is None:
            return Block(size, local, columns, constant)
        key = columns.tobytes()
        if key not in self._reductions:
            reduction = self.expansion[columns]
            used = np.unique(reduction.indices)
            self._reductions[key] = reduction[:, used], used
        reduction, used = self._reductions[key]
        return Block(size, local, used, constant, reduction)

    def reduced(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Linear functions of y as functions of u."""
        return matrix if self.expansion is None else matrix @ self.expansion

    def _program(self) -> Program:
        data, width = self.data, len(self.data.cost)
        self._reductions: dict[bytes, tuple[sparse.csr_array, Array]] = {}
        blocks: list[Block] = []
        sampled, rows = [], [data.rows]
        for space, start, localizers in zip(self.spaces, self.starts, self.localizers):
            first = len(blocks)
            for one in localizers:
                blocks.append(self._moved(len(one.basis), one.matrix, start + one.columns, None))
            if space.dense and space.setting.box is not None and not self.changed:
                span = slice(*np.searchsorted(self.free, [start, start + space.size]).tolist())
                build = partial(space.sampling, localizers)
                sampled.append(Sampled(span, range(first, len(blocks)), space.setting.dim, build))
            if not space.dense and space.ideal_labels:
                rows.append(stack_spread([(space.ideal, start + np.arange(space.size))], width))
        smooth = data.smooth
        if smooth:
            block = None if smooth.block is None else len(blocks) + smooth.block
            smooth = replace(smooth, matrix=self.reduced(smooth.matrix), block=block)
        blocks += [self._moved(m.size, m.matrix, m.columns, m.constant) for m in data.matrices]
        stacked = self.reduced(sparse.vstack(rows, format="csr") if len(rows) > 1 else rows[0])
        rhs = np.append(data.rhs, np.zeros(stacked.shape[0] - len(data.rhs)))
        cost = data.cost if self.expansion is None else data.cost @ self.expansion
        separable = not all(space.dense for space in self.spaces)
        return Program(cost, stacked, rhs, blocks, smooth, sampled, separable)

    def _prune(self) -> None:
        program, count = self.program, sum(map(len, self.localizers))
        others = Data(
            program.cost, program.rows, program.rhs, program.blocks[count:], program.smooth
        )
        mentioned = others.mentioned()
        costly = np.abs(program.cost) > (0 if self.expansion is None else NEGLIGIBLE)
        kept = prune(program.blocks[:count], mentioned | costly)
        self.changed = any(len(k) < block.size for k, block in zip(kept, program.blocks))
        if not self.changed:
            return
        places = iter(kept)
        for localizers in self.localizers:
            localizers[:] = [one.restricted(k) for one, k in zip(localizers, places) if len(k)]
        for block, k in zip(program.blocks, kept):
            entries = (
                block.matrix
                if len(k) == block.size
                else block.matrix[(k[:, None] * block.size + k).ravel()]
            )
            mentioned[block.columns[entries.indices[np.abs(entries.data) > NEGLIGIBLE]]] = True
        self.impossible = bool((costly & ~mentioned).any())
        whole = (
            sparse.eye_array(len(mentioned), format="csr")
            if self.expansion is None
            else self.expansion
        )
        self.known = abs(whole) @ (~mentioned).astype(float) == 0
        self.expansion, self.free = whole[:, np.flatnonzero(mentioned)], self.free[mentioned]
        self.program = self._program()

    def moments(self, variables: Array) -> Array:
        """y, with zeros where it is not `known`."""
        return variables if self.expansion is None else self.expansion @ variables

    def of_space(self, vector: Array, index: int) -> Array:
        return vector[self.starts[index] : self.starts[index + 1]]

    def squares(self, answer: Answer, index: int) -> list[tuple[Localizer, Array]]:
        """The localizing matrices of one space, each with its Gram matrix."""
        first = sum(map(len, self.localizers[:index]))
        return list(zip(self.localizers[index], answer.grams[first:]))

    def matrix_duals(self, answer: Answer) -> list[Array]:
        return answer.grams[sum(map(len, self.localizers)) :]

    def ideal_multipliers(self, answer: Answer, index: int) -> Array | None:
        """The solver's multipliers of a space's equalities, where those stayed as rows."""
        heights = [0 if space.dense else len(space.ideal_labels) for space in self.spaces]
        first = len(self.data.rhs) + sum(heights[:index])
        return answer.multipliers[first : first + heights[index]] if heights[index] else None
