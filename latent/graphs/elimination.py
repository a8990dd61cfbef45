"""The backward path: remove the least significant edge, again and again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lasserre.common import Array

from .commutator import Commutator, ratio

PENDING = 64  # Rank-one updates of H are applied this many at a time.
REFRESH = 0.7  # H is factored anew, against rounding error, when its size falls by this factor.
FIRST_BATCH = 4


@dataclass(frozen=True)
class EliminationStep:
    """A support, its weights, and its least significant entry with that entry's statistic."""

    support: Array
    weights: Array
    weakest: int
    statistic: float


def eliminate(form: Commutator, support: Array, normal: Array) -> Iterator[EliminationStep]:
    """Yield the nested supports, down to a single entry.

    The order is that of computing every statistic at every step, but few are computed. A standard
    error is a seminorm both in its row of H and in W, so the triangle inequality keeps an upper
    bound on it from step to step. Only edges whose bound lets them be the weakest are looked at.
    """
    gain = np.sqrt(2) * form.noise.largest(form.scales)
    ceilings = np.full(len(support), np.inf)
    (w, H), factored = form.solve(support, normal), len(support)
    while len(support) > 1:
        variances = H.diagonal().copy()
        alive = np.ones(len(support), dtype=bool)
        # The current H is the stored one minus the sum of the squares of these rows.
        removed = np.zeros((min(PENDING, len(support) // 3 + 1), len(support)))
        W = form.rotated(w, support)
        for count in range(len(removed)):
            floors = np.where(alive, ratio(np.abs(w), ceilings), np.inf)
            order = np.argsort(floors)[: len(support) - count]
            floors = floors[order]
            best = order[0]
            least = np.inf
            done = 0
            while (limit := np.searchsorted(floors, least)) > done:
                batch = order[done : min(done + FIRST_BATCH + 3 * done, limit)]
                rows = H[batch] - removed[:count, batch].T @ removed[:count]
                ceilings[batch] = form.errors(rows, support, W)
                statistics = ratio(np.abs(w[batch]), ceilings[batch])
                if statistics[k := np.argmin(statistics)] < least:
                    best = batch[k]
                    least = statistics[k]
                    row = rows[k]
                done += len(batch)
            yield EliminationStep(support[alive], w[alive], int(support[best]), float(least))
            if least == np.inf or row[best] <= 0:
                return
            h = row / row[best]
            removed[count] = row / np.sqrt(row[best])
            variances -= removed[count] ** 2
            change = form.rotated(h * w[best], support)
            w = w - h * w[best]
            W = W - change
            drift = gain * _size(change, form.weighted) * np.sqrt(np.abs(variances))
            ceilings += np.abs(h) * ceilings[best] + drift
            alive[best] = False
        support = support[alive]
        ceilings = ceilings[alive]
        if len(support) < REFRESH * factored:
            (w, H), factored = form.solve(support, normal), len(support)
        else:
            w = w[alive]
            H = H[np.ix_(alive, alive)]
            removed = removed[:, alive]
            H -= removed.T @ removed
    yield EliminationStep(support, 1 / normal[support], int(support[0]), np.inf)


def _size(change: Array, weighted: bool) -> float:
    """A bound on the spectral norm or, for the weighted form, the root mean square eigenvalue.

    The worst case is far too pessimistic under weights. There the typical drift is used, and two
    edges with nearly equal statistics may swap places.
    """
    if weighted:
        return float(np.linalg.norm(change) / np.sqrt(len(change)))
    square = change @ change
    return float(np.linalg.norm(square @ square) ** 0.25)
