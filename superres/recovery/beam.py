"""A beam search over supports, for few observations whose spikes have high sidelobes.

There the best single spike is often none of the true ones, and no exchange of one spike repairs a
wrong support. So many supports of each size are kept. Each is extended by the places that explain
most of what it leaves, and all move at once by variable projection: Gauss-Newton steps on the
places, with the weights eliminated.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lasserre.common import Array
from lasserre.sliding import Atoms

from ..estimators.objectives import SpikeProblem
from ..operators.base import CHUNK

WIDTH = 128  # Supports that are kept of each size, if the table of places is small enough.
BRANCHES = 6  # Places by which each is extended. A single spike has as many as are kept.
STEPS = 4
COLUMNS = 3  # The strongest combinations of the snapshots. Each lies in the span of the spikes.
ALIKE = 0.6  # Two places whose spikes have a larger cosine belong to one peak.
SHORTLIST = 16  # The best places that are looked at, for each branch.
RIDGE = 1e-9  # Relative. It keeps spikes that coincide from making a regression singular.
DAMPING = 1e-5


class _Regressions(NamedTuple):
    """For b supports of k places: phi and its derivatives `(b, k, 1 + d, n)`, the inverse Gram
    matrices `(b, k, k)`, the weights `(b, k, m)` and the residuals `(b, n, m)`."""

    rows: Array
    inverses: Array
    weights: Array
    residuals: Array

    @property
    def squares(self) -> Array:
        return (abs(self.residuals) ** 2).sum(axis=(1, 2))


class BeamSearch:
    def __init__(self, objective: SpikeProblem) -> None:
        self._op = objective.op.single
        self._is_real = objective.kind != "complex"
        self._is_positive = objective.kind == "positive"
        self._has_snapshots = bool(objective.op.weight_shape)
        self._all_columns = self._vectors(objective.y.reshape(self._op.size, -1).T).T
        self._y = self._all_columns[:, :COLUMNS]
        self._places = self._op.distinct_places()
        table = self._vectors(self._op.dictionary(self._places).rows[:, 0])
        table /= np.linalg.norm(table, axis=1, keepdims=True) + 1e-300
        # The table only ranks the places, so single precision will do.
        self._table = table.astype(np.float32 if self._is_real else np.complex64)
        self._width = int(np.clip(4 * CHUNK // table.size, 4, WIDTH))

    def supports(self, most: int) -> Iterator[Atoms]:
        """The best one of each size from 1 to `most`, roughly fitted."""
        supports = np.empty((1, 0, self._op.dim))
        for _ in range(most):
            supports = self._best(self._moved(self._extended(supports)))
            if not len(supports):
                return
            weights = self._regressions(supports[:1], self._all_columns).weights[0]
            yield Atoms.of(supports[0], weights if self._has_snapshots else weights[:, 0])

    def _vectors(self, rows: Array) -> Array:
        """Real weights see complex observations as twice as many real ones."""
        if self._is_real and self._op.is_complex:
            return np.concatenate([rows.real, rows.imag], axis=-1)
        return rows

    def _regressions(self, supports: Array, y: Array) -> _Regressions:
        rows = self._vectors(self._op.dictionary(supports.reshape(-1, self._op.dim)).rows)
        rows = rows.reshape(*supports.shape[:2], *rows.shape[1:])
        phi = rows[:, :, 0]
        ridge = RIDGE * self._op.energy * np.eye(supports.shape[1])
        inverses = np.linalg.inv(phi.conj() @ phi.mT + ridge)
        weights = inverses @ (phi.conj() @ y)
        return _Regressions(rows, inverses, weights, y - phi.mT @ weights)

    def _extended(self, supports: Array) -> Array:
        """Each support with each of the peaks of what one more spike would explain."""
        count, size = supports.shape[:2]
        table = self._table
        vectors = self._y.T[None]
        if size:
            fits = self._regressions(supports, self._y)
            basis = np.linalg.qr(fits.rows[:, :, 0].mT).Q
            vectors = np.concatenate([basis, fits.residuals], axis=2).mT
        products = vectors.reshape(-1, table.shape[1]).conj().astype(table.dtype) @ table.T
        powers = (abs(products) ** 2).reshape(count, -1, len(table))
        gains = powers[:, size:].sum(axis=1) / np.maximum(1 - powers[:, :size].sum(axis=1), 1e-3)
        branches = max(BRANCHES, self._width // count)
        length = min(SHORTLIST * branches, len(table))
        shortlists = np.argpartition(-gains, length - 1, axis=1)[:, :length]
        gains = np.take_along_axis(gains, shortlists, 1)
        spikes = table[shortlists]
        each = np.arange(count)
        larger = []
        for _ in range(branches):
            best = gains.argmax(axis=1)
            added = self._places[shortlists[each, best], None]
            larger.append(np.concatenate([supports, added], axis=1)[gains[each, best] >= 0])
            gains[abs(spikes @ spikes[each, best, :, None].conj())[..., 0] > ALIKE] = -1
        return np.concatenate(larger)

    def _moved(self, supports: Array) -> Array:
        for _ in range(STEPS):
            rows, inverses, weights, residuals = self._regressions(supports, self._y)
            count, size, width, length = rows.shape
            phi = rows[:, :, 0]
            slopes = rows[:, :, 1:].reshape(count, -1, length)
            free = slopes - slopes @ phi.conj().mT @ inverses.mT @ phi
            owners = weights.repeat(width - 1, axis=1).conj()
            normal = ((free.conj() @ free.mT) * (owners @ owners.conj().mT)).real
            pull = ((slopes.conj() @ residuals) * owners).sum(axis=2).real
            typical = np.einsum("bii->b", normal)[:, None, None] / normal.shape[1]
            normal += (DAMPING * typical + 1e-300) * np.eye(normal.shape[1])
            steps = np.linalg.solve(normal, pull[..., None]).reshape(count * size, width - 1)
            # No spike turns by more than about a radian, beyond which its derivatives mislead.
            rates = np.linalg.norm(rows[:, :, 1:], axis=(2, 3)).max() / self._op.energy**0.5
            steps /= np.maximum(rates * np.linalg.norm(steps, axis=1, keepdims=True), 1)
            moved = self._op.space.shift(supports.reshape(count * size, -1), steps)
            supports = moved.reshape(supports.shape)
        return supports

    def _best(self, supports: Array) -> Array:
        """The best supports that differ from each other, in order."""
        fits = self._regressions(supports, self._y)
        order = np.argsort(fits.squares)
        if self._is_positive:
            order = order[(fits.weights[order] > 0).all(axis=(1, 2))]
        order = order[: 4 * self._width]
        # Supports of the same places leave the same residual.
        residuals = fits.residuals[order].reshape(len(order), self._y.size)
        residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300
        repeated = np.tril((residuals.conj() @ residuals.T).real > 0.98, -1).any(axis=1)
        return supports[order[~repeated][: self._width]]
