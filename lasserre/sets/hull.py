"""The box of a set in a few variables, by subdividing a larger one.

A cell is dropped if a constraint is negative on all of it, or if it lies within the box of the
cells that are known to be inside. So only the cells near the set's extremes are divided again.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..common import Array
from .basic import BasicSet
from .box import Box, intersection
from .subdivision import MOST_HALVINGS, Taylor, in_unit_box

# A range is tightened where the set spans less than this share of it.
FILLED = 0.7
# Cells are divided into about this many at once, since fewer take as long.
BATCH_CELLS = 512
# No more cells than this are divided.
MOST_CELLS = 1024
# A range is found to within this share of its width.
RESOLUTION = 1 / 128
# The search starts again in the smaller box at most this often.
MOST_SHRINKINGS = 12


class Hull(NamedTuple):
    """`box` holds the set. It `is_filled` if the set was seen to span most of each range."""

    box: Box
    is_filled: bool


def hull(piece: BasicSet, box: Box) -> Hull:
    """From a bounded box that holds the set. Equalities are ignored. An empty set gets a point."""
    # Cells that stay in the box satisfy the bounds anyway.
    piece = replace(piece, g=tuple(g for g in piece.g if g.degree > 1 or len(g.variables) > 1))
    for _ in range(MOST_SHRINKINGS if 2**piece.dim <= MOST_CELLS else 0):
        if not all(box.scaling.scale):
            break
        constraints = [Taylor(g, piece.dim) for g in in_unit_box(piece, box.scaling).g]
        inner, outer = _ranges(constraints, piece.dim)
        if (outer[0] > outer[1]).any():
            return Hull(Box(box.lower, box.lower), False)
        is_loose = outer[1] - outer[0] < 2 * FILLED
        ends = box.scaling.exactly_from_unit(outer)
        box = box.with_ranges(
            {
                j: intersection(box[j], tuple(ends[:, j])) or box[j]
                for j in np.flatnonzero(is_loose).tolist()
            }
        )
        widths = np.where(is_loose, outer[1] - outer[0], 2.0)
        is_filled = bool((inner[1] - inner[0] >= FILLED * widths).all())
        if is_filled or not is_loose.any():
            return Hull(box, is_filled)
    return Hull(box, False)


def _ranges(constraints: list[Taylor], dim: int) -> tuple[Array, Array]:
    """In [-1, 1]^d: the lower and upper ends that the set reaches, and those that it stays in."""
    centres = np.zeros((1, dim))
    radii = np.ones(dim)
    inner = np.array([[np.inf], [-np.inf]]) * radii
    while True:
        centres, radii = _divided(centres, radii)
        may_meet = np.ones(len(centres), dtype=bool)
        is_inside = np.ones(len(centres), dtype=bool)
        for g in constraints:
            values, slopes, remainders = g.model(centres, radii)
            may_meet &= values + slopes.sum(axis=1) + remainders >= 0
            is_inside &= values >= remainders
        inner = _spanning(inner, centres[is_inside], 0.0)
        sticks_out = ((centres - radii < inner[0]) | (centres + radii > inner[1])).any(axis=1)
        centres = centres[may_meet & sticks_out]
        outer = _spanning(inner, centres, radii)
        is_sharp = 2 * radii <= np.maximum(RESOLUTION * (outer[1] - outer[0]), 2.0**-MOST_HALVINGS)
        is_decided = is_sharp | (inner[1] - inner[0] >= 2 * FILLED)
        if is_decided.all() or not 0 < len(centres) <= MOST_CELLS:
            return inner, outer


def _spanning(ends: Array, centres: Array, radii: Array | float) -> Array:
    """The ends of the least box that holds a box and some cells."""
    lower = np.minimum(ends[0], centres.min(axis=0, initial=np.inf) - radii)
    upper = np.maximum(ends[1], centres.max(axis=0, initial=-np.inf) + radii)
    return np.array([lower, upper])


def _divided(centres: Array, radii: Array) -> tuple[Array, Array]:
    """Each side of each cell is cut into a power of two of equal parts."""
    dim = len(radii)
    parts = 2 ** max(int(np.log2(BATCH_CELLS / len(centres)) / dim), 1)
    offsets = (2 * np.indices((parts,) * dim).reshape(dim, -1).T + 1) / parts - 1
    return (centres[:, None] + offsets * radii).reshape(-1, dim), radii / parts
