"""Feasible points that show what a model does on its domain."""

from __future__ import annotations

import numpy as np

from lasserre.common import Array
from lasserre.sliding import RegionSpace

from ..spaces.space import DesignSpace
from .smooth_terms import SmoothTerms

SAMPLES_PER_FACTOR = 300
SAMPLES_PER_TERM = 12  # Enough for the sample to show every term, and to start an exchange.
LISTED_ENTRIES = 4_000_000  # A finite space is its own sample while its table is this small.
ZOOMS = 12
# A point with more leverage than this sees something that its neighbours do not.
LONELY = 0.15
DRAWS_ASKED = 16  # Of a prior, to find where the terms vary quickly.


def is_listed(space: DesignSpace, terms: int) -> bool:
    """Whether the sample is the whole space."""
    if len(space.moving):
        return False
    count = space.count(space.free_levels)
    return space.candidates is not None or count <= max(LISTED_ENTRIES // terms // 8, 48 * terms)


def draw_sample(space: DesignSpace, terms: int) -> Array:
    """Unit points on the levels, many of them at the ends and the middles of the ranges."""
    if is_listed(space, terms):
        return np.vstack(list(space.listing(space.free_levels)))
    count = max(SAMPLES_PER_FACTOR * min(space.dim, 10), SAMPLES_PER_TERM * terms)
    rng = np.random.default_rng(0)
    # Reaching a little past a box puts some points on its faces.
    in_box = rng.uniform(-1.1, 1.1, (count, space.dim)).clip(-1, 1)
    scattered = space.scatter(in_box if space.is_box else space.region.sample(count), rng)
    # Designs for low degrees live on the ends and the middle of each range.
    coarse = scattered[: count // 2].copy()
    ends = rng.choice([-1.0, 0.0, 1.0], (len(coarse), len(space.moving)), p=[0.4, 0.2, 0.4])
    coarse[:, space.moving] = ends
    coarse, first = np.unique(coarse, axis=0, return_index=True)
    if not space.is_box:
        manifold = RegionSpace(space.region)
        coarse = manifold.project(coarse, scattered[first], manifold.owners(scattered[first]))
    return distinct(np.vstack([coarse, scattered]))


def focused(sample: Array, terms: SmoothTerms) -> Array:
    """The sample, with more points wherever the terms vary too quickly for it.

    A decay over minutes, on a range of days, shows in one or two points of a uniform sample.
    """
    space = terms.coordinates.space
    moving = space.moving
    if not len(moving):
        return sample
    rng = np.random.default_rng(0)
    # Roots, logarithms and decays vary fastest at an end, on a scale that is not known.
    ladder = sample[rng.integers(len(sample), size=(2, len(moving), 32))]
    for place, j in enumerate(moving):
        ladder[:, place, :, j] = np.outer([-1, 1], 1 - np.geomspace(1e-8, 0.1, 32))
    sample = np.vstack([sample, feasible(space, ladder.reshape(-1, space.dim))])
    asked = slice(None, None, -(-terms.draws // DRAWS_ASKED))
    values = terms.finite_values(sample)[asked]
    for _ in range(ZOOMS):
        leverages = _leverages(values)
        lonely = np.argsort(-leverages)[: 4 * len(terms.names)]
        lonely = lonely[leverages[lonely] > max(LONELY, 8 * len(terms.names) / len(sample))]
        if not len(lonely):
            break
        distances = np.abs(sample[lonely, None] - sample)[..., moving].max(axis=2)
        reach = np.sort(distances, axis=1)[:, min(4, len(sample) - 1), None]
        near = np.repeat(sample[lonely, None], 8 + 8 * len(moving), axis=1)
        steps = rng.uniform(-1, 1, (*near.shape[:2], len(moving)))
        near[..., moving] += steps * (reach * np.geomspace(0.1, 1, near.shape[1]))[..., None]
        near = feasible(space, near.reshape(-1, space.dim))
        sample = np.vstack([sample, near])
        values = np.concatenate([values, terms.finite_values(near)[asked]], axis=1)
    return distinct(sample, 12)


def _leverages(values: Array) -> Array:
    """Each point's largest leverage among the draws."""
    largest = np.abs(values).max(axis=1, keepdims=True)
    left, sizes, _ = np.linalg.svd(values / np.where(largest > 0, largest, 1), full_matrices=False)
    return (np.square(left) * (sizes > 1e-12 * sizes[:, :1])[:, None]).sum(axis=2).max(axis=0)


def feasible(space: DesignSpace, points: Array) -> Array:
    """Feasible points near these ones, as far as there are any."""
    manifold = RegionSpace(space.region)
    points = space.snap(manifold.project(points, points, manifold.owners(points)))
    return points[space.inside(points)]


def distinct(points: Array, decimals: int = 7) -> Array:
    """The points without repeats, in their order."""
    return points[first_places(points, decimals)]


def first_places(points: Array, decimals: int = 7) -> Array:
    """Where each distinct row first occurs, in ascending order."""
    rows = np.ascontiguousarray(points.round(decimals) + 0.0)
    # Rows sort many times faster as strings of bytes than as records of floats.
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}") if rows.shape[1] else np.zeros(len(rows))
    return np.sort(np.unique(keys.ravel(), return_index=True)[1])
