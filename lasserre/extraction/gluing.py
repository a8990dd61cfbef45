"""Atoms of overlapping cliques, glued into points of the whole space."""

from collections.abc import Sequence

import numpy as np

from ..common import Array
from ..relaxation.sparsity import Clique
from .atoms import Reading, moment_matrices, read
from .rank import truncation_ranks

SAME_ATOM = 1e-2  # Atoms of two cliques agree if their shared coordinates are this close.


def read_cliques(
    moments: Array,
    cliques: Sequence[Clique],
    columns: Sequence[Array],
    order: int,
    chebyshev: bool,
    shift: int,
    noise: float,
    most: int,
) -> Reading:
    """At most `most` points, the heaviest first. Ranks are the largest over the cliques."""
    readings: dict[int, Reading] = {}
    ranks = np.ones(order + 1, dtype=int)
    points = np.full((1, 1 + max(clique[-1] for clique in cliques)), np.nan)
    means = points[0].copy()
    for dim in {len(clique) for clique in cliques}:
        members = [k for k, clique in enumerate(cliques) if len(clique) == dim]
        matrices = moment_matrices(
            moments[np.array([columns[k] for k in members])], dim, order, chebyshev
        )
        means[np.array([cliques[k] for k in members])] = matrices[:, 0, 1 : dim + 1]
        batch = truncation_ranks(matrices, dim, order, noise)
        ranks = np.maximum(ranks, batch.max(axis=0))
        for k in np.flatnonzero(batch[:, min(shift, order)] > 1).tolist():
            readings[members[k]] = read(matrices[k], dim, order, chebyshev, shift, noise)
    flat = shift <= order and all(reading.flat for reading in readings.values())
    weights = np.ones(1)
    for k in sorted(readings):
        clique, reading = list(cliques[k]), readings[k]
        distances = np.nan_to_num(np.abs(points[:, None, clique] - reading.points)).max(axis=2)
        old, new = np.nonzero(distances <= distances.min(axis=1, keepdims=True) + SAME_ATOM)
        shares = reading.weights[new] + 1e-300
        weights = weights[old] * shares / np.bincount(old, shares)[old]
        kept = np.argsort(-weights, kind="stable")[:most]
        flat &= len(old) <= most
        points, weights = points[old[kept]], weights[kept]
        points[:, clique] = reading.points[new[kept]]
    return Reading(tuple(ranks.tolist()), flat, np.where(np.isnan(points), means, points), weights)
