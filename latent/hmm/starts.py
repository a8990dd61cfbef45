"""Starting points that need no eigenvalues, for when the spectral estimate is poor or absent."""

import numpy as np

from lasserre.common import Array

from ..chains import floored
from .moments import Sieve

BLUR = 0.1  # Each starting law is mixed with this much of the overall law.


def plain_starts(sieve: Sieve, states: int) -> list[tuple[Array, Array]]:
    """Laws on the groups and transitions, from hard partitions of the values."""
    triples = sieve.triples
    pairs = triples.table.sum(axis=2)
    mass = pairs.sum(axis=0) + pairs.sum(axis=1)
    partitions = [_by_dynamics(sieve, pairs, mass, states)]
    if len(triples.sample.positions) == 1:
        partitions.append(_slices(np.arange(triples.size), mass, states))
    starts = []
    for labels in partitions:
        members = (1 - BLUR) * (labels[:, None] == np.arange(states)) + BLUR / states
        laws = mass[:, None] * members
        starts.append((laws / laws.sum(axis=0), floored(members.T @ pairs @ members, 1e-12)))
    return starts


def _slices(keys: Array, mass: Array, states: int) -> Array:
    """Classes of equal mass, in the order of `keys`."""
    order = np.argsort(keys, kind="stable")
    middles = np.empty(len(keys))
    middles[order] = (mass[order].cumsum() - mass[order] / 2) / mass.sum()
    return (middles * states).astype(int).clip(0, states - 1)


def _by_dynamics(sieve: Sieve, pairs: Array, mass: Array, states: int) -> Array:
    """Classes of values that have alike neighbours in time, by Ward's clustering.

    In the leading singular functions of the law of a pair, the values fill a simplex whose corners
    are the states.
    """
    law = sieve.features.T @ pairs @ sieve.features
    vectors = np.linalg.eigh(law @ law.T + law.T @ law)[1][:, ::-1][:, :states]
    points = sieve.probabilities(vectors) / sieve.triples.mass[:, None]
    if sieve.triples.sample.grid.bounded:
        points *= (sieve.triples.mass * mass.sum() / (mass + mass.mean() / 10))[:, None]
    weights = mass + 1e-9
    labels = np.arange(len(mass))
    costs = np.array([_merge_costs(points, weights, i) for i in range(len(mass))])
    for _ in range(len(mass) - states):
        i, j = divmod(int(np.argmin(costs)), len(costs))
        points[i] = (weights[i] * points[i] + weights[j] * points[j]) / (weights[i] + weights[j])
        weights[i] += weights[j]
        labels[labels == j] = i
        costs[j] = costs[:, j] = np.inf
        costs[i] = costs[:, i] = _merge_costs(points, weights, i) + np.where(
            np.isinf(costs[i]), np.inf, 0
        )
    return np.unique(labels, return_inverse=True)[1]


def _merge_costs(points: Array, weights: Array, i: int) -> Array:
    costs = ((points - points[i]) ** 2).sum(axis=1) * weights * weights[i] / (weights + weights[i])
    costs[i] = np.inf
    return costs
