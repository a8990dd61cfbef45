"""Runs rounded to what the instruments can be set to, without leaving the domain."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from lasserre.common import Array, as_number

from ..problem.blocks import Blocks, leaders
from ..spaces.space import DesignSpace

BEAMS = (4, 256, 32_768)  # So many of the nearest settings are tried, the few first.
REACH = 40  # In steps of one factor. Further away, it is no longer the same run.
EXACTLY = 1e-13  # Feasible up to the rounding of a decimal, in units of the half range.


def rounded_runs(
    points: Array, made: int, space: DesignSpace, blocks: Blocks | None, resolution: Any
) -> Array:
    """The runs after the first `made`, rounded. Those of a whole plot keep one hard setting."""
    steps = _steps(space, resolution)
    result = np.vstack([points[:made], _rounded(points[made:], space, steps)])
    if blocks is not None and blocks.hard:
        tied = points[made:].copy()
        tied[:, blocks.hard] = result[leaders(blocks.labels)[made:]][:, blocks.hard]
        easy = {j: step for j, step in steps.items() if j not in blocks.hard}
        result[made:] = _rounded(tied, space, easy)
    return result


def _rounded(points: Array, space: DesignSpace, steps: dict[int, float]) -> Array:
    """For each point, the nearest feasible one whose factors are multiples of their steps."""
    distinct, repeats = np.unique(points, axis=0, return_inverse=True)
    todo = np.arange(len(distinct))
    for beam in BEAMS:
        failed = []
        for i in todo:
            settings = _nearest(distinct[i], steps, space.scale, beam)
            feasible = np.flatnonzero(space.contains(settings, EXACTLY))
            if len(feasible):
                distinct[i] = settings[feasible[0]]
            elif beam == BEAMS[-1]:
                raise ValueError(
                    f"no setting at this resolution is feasible near {distinct[i].tolist()}. "
                    "Use a finer one. A mixture needs a resolution for every component, which "
                    "divides their total; a curved equality seldom has such settings at all."
                )
            else:
                failed.append(i)
        todo = np.array(failed, dtype=int)
    return distinct[repeats.ravel()]


def _steps(space: DesignSpace, resolution: Any) -> dict[int, float]:
    if not isinstance(resolution, Mapping):
        return dict.fromkeys(space.moving.tolist(), as_number(resolution, "resolution", above=0))
    columns = {str(space.variables[j]): j for j in space.moving.tolist()}
    for key in resolution:
        if str(key) not in columns:
            raise ValueError(
                f"resolution names {key}, but the continuous factors are {list(columns)}"
            )
    return {
        columns[str(key)]: as_number(step, f"the resolution of {key}", above=0)
        for key, step in resolution.items()
    }


def _nearest(point: Array, steps: dict[int, float], scale: Array, beam: int) -> Array:
    """The `beam` nearest lattice points, nearest first. Distance adds up factor by factor."""
    settings = point[None]
    distances = np.zeros(1)
    for j, step in steps.items():
        if step < np.spacing(abs(point[j])):
            continue
        exact = Decimal(repr(step))
        reach = min(beam // 2, REACH)
        middle = round(point[j] / step)
        values = np.array([float(exact * k) for k in range(middle - reach, middle + reach + 1)])
        offsets = (values - point[j]) / scale[j]
        within = np.abs(offsets) <= max(2.0 + EXACTLY, np.abs(offsets).min())
        totals = distances[:, None] + np.minimum(np.abs(offsets[within]), 1e100) ** 2
        best = np.argsort(totals, axis=None, kind="stable")[:beam]
        rows, choices = np.unravel_index(best, totals.shape)
        settings = settings[rows]
        distances = totals[rows, choices]
        settings[:, j] = values[within][choices]
    return settings + 0.0
