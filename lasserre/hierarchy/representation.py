"""Atomic measures that are feasible for a moment problem, found from a relaxation's solution."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..common import Array
from ..extraction.atoms import Reading, gaussian_draws, moment_matrices, read
from ..extraction.fitting import Atoms, match, stationary
from ..extraction.polish import distinct
from ..polynomials import bases
from ..polynomials.exact import Polynomial, rational
from ..relaxation.assembly import Assembly, Data
from ..relaxation.program import Answer, Block
from ..relaxation.space import Space

SATISFIED = 1e-9  # Constraints hold to this, relative to their terms.
NOTHING = 1e-3  # No term counts as smaller than this share of the solution.
WEIGHTLESS = 1e-7  # A share of the mass below which an atom is the solver's noise.
MERGED = 1e-4
NEWTON_SIZE = 1500  # Unknowns in the optimality conditions, past which Newton's steps take seconds.
POOL = 6  # Candidate points for each moment to be matched.


def _unit_block(block: Block, unit: float) -> tuple[Block, float]:
    assert block.constant is not None
    size = (
        float(max(np.abs(block.matrix.data).max(initial=0), np.abs(block.constant).max() / unit))
        or 1.0
    )
    return replace(block, local=block.local / size, constant=block.constant / (size * unit)), size


class Representation:
    """Works on a copy of the data in which constraints and the solution have unit size."""

    def __init__(self, assembly: Assembly, answer: Answer, data: Data, unit: float) -> None:
        self.spaces, self.assembly, self.answer, self.unit = assembly.spaces, assembly, answer, unit
        self.moments = assembly.moments(answer.variables) / unit
        lengths = abs(data.rows).max(axis=1).toarray().ravel() if len(data.rhs) else np.zeros(0)
        self._lengths = np.where(lengths > 0, lengths, 1.0)
        blocks = [_unit_block(block, unit) for block in data.matrices]
        self._sizes = [size for _, size in blocks]
        self.data = Data(
            data.cost * unit,
            sparse.csr_array(data.rows / self._lengths[:, None]),
            data.rhs / self._lengths / unit,
            [block for block, _ in blocks],
            data.smooth and replace(data.smooth, matrix=data.smooth.matrix * unit),
        )
        self.readings = [self._read(index) for index in range(len(self.spaces))]

    def _matrix(self, index: int) -> tuple[Array, int]:
        """The largest moment matrix of a space that is known, and its order."""
        setting, known = (
            self.spaces[index].setting,
            self.assembly.of_space(self.assembly.known, index),
        )
        order = self.spaces[index].order
        while order and not known[: bases.basis_size(setting.dim, 2 * order)].all():
            order -= 1
        moments = self.assembly.of_space(self.moments, index)
        return moment_matrices(moments, setting.dim, order, setting.chebyshev), order

    def _read(self, index: int) -> Reading:
        (matrix, order), setting = self._matrix(index), self.spaces[index].setting
        noise = max(10 * self.answer.error, 1e-13)
        if matrix[0, 0] < max(WEIGHTLESS, min(10 * noise, 1e-4)):
            return Reading((0,) * (order + 1), True, np.zeros((0, setting.dim)), np.zeros(0))
        return read(
            matrix,
            setting.dim,
            order,
            setting.chebyshev,
            setting.shift,
            noise / min(matrix[0, 0], 1),
        )

    def read_off(self) -> Atoms:
        points, weights = [r.points for r in self.readings], [r.weights for r in self.readings]
        return Atoms(self.spaces, points, weights, self.moments[self.assembly.starts[-1] :])

    def candidates(self, slack: Array | None) -> Iterator[Atoms]:
        """Verified measures, in the problem's own units, from the cheapest guess to the dearest."""
        read_off = self.read_off()
        yield from self._finished(read_off)
        for on_zeros in (True, False) if self.spaces else ():
            if slack is not None or not on_zeros:
                yield from self._finished(self._from_pool(read_off, slack if on_zeros else None))

    def _functionals(self) -> Array:
        """Everything that the problem sees of the moments, with unit size and no repetition."""
        data, width = self.data, len(self.data.cost)
        parts = [
            data.rows,
            sparse.csr_array(data.cost[None]),
            *(b.spread(width) for b in data.matrices),
        ]
        stacked = sparse.vstack(parts + ([data.smooth.matrix] if data.smooth else []), format="csr")
        stacked = stacked[np.flatnonzero(np.diff(stacked.indptr))]
        if not stacked.shape[0]:
            return np.zeros((0, width))
        stacked = sparse.csr_array(
            stacked / abs(stacked).max(axis=1).toarray().reshape(-1, 1).clip(1e-300)
        )
        if stacked.shape[0] <= width:
            return stacked.toarray()
        values, vectors = np.linalg.eigh((stacked.T @ stacked).toarray())
        return (vectors * np.sqrt(values.clip(0) / values[-1])).T[values > 1e-14 * values[-1]]

    def _from_pool(self, guess: Atoms, slack: Array | None) -> Atoms:
        """Nonnegative least squares over many points: the slack's zeros, or the whole set."""
        from scipy.optimize import nnls

        functionals, start = self._functionals(), self.assembly.starts[-1]
        count = min(POOL * len(functionals) + 40, 3000)
        pools = [self._pool(k, space, count, slack) for k, space in enumerate(self.spaces)]
        columns = []
        for index, (space, pool) in enumerate(zip(self.spaces, pools)):
            powers = bases.exponents(space.setting.dim, 2 * space.order)
            own = self.assembly.of_space(functionals.T, index).T
            columns.append(own @ bases.vandermonde(pool, powers, space.setting.chebyshev).T)
        matrix = np.hstack(columns)
        if not matrix.size:
            return guess
        try:
            weights = nnls(
                matrix,
                functionals[:, :start] @ self.moments[:start],
                maxiter=30 * len(matrix) + 100,
            )[0]
        except RuntimeError:
            return guess
        atoms = Atoms(
            self.spaces,
            pools,
            np.split(weights, np.cumsum(list(map(len, pools)))[:-1]),
            guess.scalars,
        )
        atoms = atoms.kept([w > WEIGHTLESS / 100 for w in atoms.weights])
        return match(atoms, functionals, functionals @ self.moments)

    def _pool(self, index: int, space: Space, count: int, slack: Array | None) -> Array:
        setting, (matrix, order) = space.setting, self._matrix(index)
        if not self.readings[index].ranks[0]:
            return np.zeros((0, setting.dim))
        count = count if slack is None else min(count, 150)
        starts = [
            self.readings[index].points,
            bases.box_candidates(setting.dim, count) * (1 if setting.box else 3),
        ]
        starts += [gaussian_draws(matrix, setting.dim, count, 1e-3)] if order else []
        if slack is None:
            points, arrived = setting.shape.project(np.vstack(starts))
            return points[arrived]
        vector = self.assembly.of_space(slack, index)
        values = map(rational, (vector / (np.abs(vector).max() or 1)).tolist())
        polynomial = Polynomial(dict(zip(space.index, values)), setting.chebyshev)
        points, heights = setting.shape.descend(
            setting.shape.objective(polynomial), np.vstack(starts), 40
        )
        points = points[heights < min(heights.min(), 1e300) + 1e-5]
        return points[distinct(points, MERGED)]

    def _finished(self, atoms: Atoms) -> Iterator[Atoms]:
        for polish in (self._newton, self._matched):
            try:
                with np.errstate(all="ignore"):
                    polished = polish(atoms)
                    if any((w <= WEIGHTLESS / 100).any() for w in polished.weights):
                        polished = polish(
                            polished.kept([w > WEIGHTLESS / 100 for w in polished.weights])
                        )
                    verified = self._verified(polished)
            except np.linalg.LinAlgError:
                continue
            if verified:
                yield verified.scaled(self.unit)

    def _newton(self, atoms: Atoms) -> Atoms:
        data, answer = self.data, self.answer
        if (
            2 * len(atoms.vector()) + len(data.rhs) + sum(b.size**2 for b in data.matrices)
            > NEWTON_SIZE
        ):
            functionals = self._functionals()
            return match(atoms, functionals, functionals @ self.moments)
        multipliers = answer.multipliers[: len(data.rhs)] * self._lengths * self.unit
        duals = [
            dual * size * self.unit
            for dual, size in zip(self.assembly.matrix_duals(answer), self._sizes)
        ]
        price = max(float(np.abs(part).max(initial=0)) for part in [data.cost, *duals])
        price = max(price, 1.0 if data.smooth and data.smooth.block is not None else 0.0)
        price = (
            price
            or (float(np.abs(data.smooth.matrix.data).max(initial=0)) ** 2 if data.smooth else 0)
            or 1.0
        )
        return stationary(atoms, data, price, multipliers / price, [dual / price for dual in duals])

    def _matched(self, atoms: Atoms) -> Atoms:
        return match(atoms, self.data.rows.toarray(), self.data.rhs)

    def _verified(self, atoms: Atoms) -> Atoms | None:
        """The atoms, moved onto their sets, if they then satisfy every constraint."""
        if not np.isfinite(atoms.vector()).all() or any((w <= 0).any() for w in atoms.weights):
            return None
        projections = [
            s.setting.shape.nearest(points) for s, points in zip(self.spaces, atoms.points)
        ]
        atoms = replace(atoms, points=[points for points, _ in projections])
        moments = atoms.moments()
        # Each constraint is judged against its own terms, in which a moment counts as its mass.
        masses = [np.full(space.size, w.sum()) for space, w in zip(self.spaces, atoms.weights)]
        sizes = np.maximum(np.abs(moments), np.concatenate([*masses, 0 * atoms.scalars])) + NOTHING
        rows, rhs = self.data.rows, self.data.rhs
        feasible = (
            all(arrived.all() for _, arrived in projections)
            and (
                np.abs(rows @ moments - rhs) <= SATISFIED * (abs(rows) @ sizes + np.abs(rhs))
            ).all()
            and all(
                np.linalg.eigvalsh(block(moments))[0]
                >= -SATISFIED * (abs(block.matrix) @ sizes[block.columns]).max()
                for block in self.data.matrices
            )
        )
        return atoms if feasible else None
