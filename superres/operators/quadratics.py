"""Taylor's quadratic for the height of a dual function, and its maximum on a box."""

from __future__ import annotations

import itertools

import numpy as np

from lasserre.common import Array

from .duals import Jet, Kind


def height_jet(jet: Jet, kind: Kind) -> Jet:
    """From the jet of P, that of Re P for the positive kind, and else of the squared height.

    The jet may have snapshots on a last axis.
    """
    value, slope, bend = jet if kind == "complex" else (part.real for part in jet)
    if value.ndim == 1:
        value = value[..., None]
        slope = slope[..., None]
        bend = bend[..., None]
    if kind == "positive":
        return value[..., 0], slope[..., 0], bend[..., 0]
    mirror = value.conj()
    outer = np.einsum("kdm,kem->kde", slope.conj(), slope)
    return (
        np.einsum("km,km->k", mirror, value).real,
        2 * np.einsum("km,kdm->kd", mirror, slope).real,
        2 * (np.einsum("km,kdem->kde", mirror, bend) + outer).real,
    )


def summed(jets: list[Jet]) -> Jet:
    values, slopes, bends = (np.sum(parts, axis=0) for parts in zip(*jets))
    return values, slopes, bends


def box_maxima(jet: Jet, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Where each quadratic v + g . x + x' H x / 2 is highest on its box, and how high.

    The maximum is a stationary point of some face on which the quadratic is concave, so every
    face is tried. On other faces the trial is some point of the box, which does no harm.
    """
    value, slope, bend = jet
    dim = slope.shape[1]
    slope = slope.T
    bend = bend.transpose(1, 2, 0)
    ends = np.stack([lower.T, upper.T])
    trials = []
    for is_free in itertools.product((True, False), repeat=dim):
        free = [axis for axis in range(dim) if is_free[axis]]
        held = [axis for axis in range(dim) if not is_free[axis]]
        for sides in itertools.product((0, 1), repeat=len(held)):
            trial = np.empty_like(slope)
            for axis, side in zip(held, sides):
                trial[axis] = ends[side, axis]
            pull = [slope[a] + sum(bend[a, b] * trial[b] for b in held) for a in free]
            steps = _eliminate([[-bend[a, b] for b in free] for a in free], pull)
            for axis, step in zip(free, steps):
                trial[axis] = step
            trials.append(trial)
    points = np.clip(trials, ends[0], ends[1])
    gains = (points * (slope + np.einsum("abm,tbm->tam", bend, points) / 2)).sum(axis=1)
    best = gains.argmax(axis=0)
    each = np.arange(len(value))
    return points[best, :, each], value + gains[best, each]


def _eliminate(matrix: list[list[Array]], right: list[Array]) -> list[Array]:
    """Gaussian elimination on many tiny systems at once. A pivot that is not positive gives 0."""
    if not right:
        return []
    pivot = np.where(matrix[0][0] > 0, matrix[0][0], np.inf)
    ratios = [entry / pivot for entry in matrix[0][1:]]
    rest = _eliminate(
        [[entry - row[0] * ratio for entry, ratio in zip(row[1:], ratios)] for row in matrix[1:]],
        [entry - ratio * right[0] for entry, ratio in zip(right[1:], ratios)],
    )
    return [right[0] / pivot - sum(ratio * step for ratio, step in zip(ratios, rest)), *rest]
