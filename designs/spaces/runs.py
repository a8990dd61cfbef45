"""Runs that a user has made or planned, as they were meant."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from lasserre.common import Array

from .coding import mixtures
from .levels import Levels
from .printing import shortened
from .sheets import Sheet, read_sheet
from .slices import rational
from .space import DesignSpace
from .text import FINE_ROUNDING

FAR = 1e6  # A run this many ranges away is a mistake of units, and swamps the arithmetic.


def read_runs(table: Any, space: DesignSpace, name: str) -> Sheet:
    """A sheet of runs, with what was rounded for print put back: 0.333, 0.333, 0.333 are thirds."""
    sheet = read_sheet(table, space.variables, space.discrete, name)
    points = sheet.points.copy()
    _check_units(sheet, space)
    if space.candidates is not None:
        digits = [
            0.0 if space.discrete[j].labels else min(map(_last_digit, column), default=0.0)
            for j, column in enumerate(points.T.tolist())
        ]
        places = space.candidates.recognised(sheet, np.array(digits))
        points[places >= 0] = space.candidates.rows[places[places >= 0]]
        return replace(sheet, points=points, candidates=places[places >= 0])
    for columns, total in mixtures(space):
        points[:, columns] = _with_total(points[:, columns], float(rational(total)))
    for j, item in space.discrete.items():
        points[:, j] = _on_levels(points[:, j], item)
    return replace(sheet, points=points)


def _check_units(sheet: Sheet, space: DesignSpace) -> None:
    points = sheet.points
    far = np.abs(points - space.centre) / FAR > space.scale
    if far.any():
        row, j = np.argwhere(far)[0]
        raise ValueError(
            f"{sheet.place(row)} has {space.variables[j]} = {points[row, j]:g}, over a million "
            "times its range away from the domain. Check the units."
        )
    lower = space.region.lower
    upper = space.region.upper
    is_shrunk = (lower <= 1000 * points) & (1000 * points <= upper) & (np.abs(points) < lower / 100)
    if len(points) and is_shrunk.all(axis=0).any():
        j = is_shrunk.all(axis=0).argmax()
        raise ValueError(
            f"{sheet.place(0)} has {space.variables[j]} = {points[0, j]:g}, and every run there is "
            "a thousand times too small for its range. Check the units, and whether a point marks "
            "thousands."
        )


def _last_digit(value: float) -> float:
    """What the last digit of a number's shortest decimal stands for, and at most 1."""
    shortest = Decimal(str(np.float32(value)) if float(np.float32(value)) == value else repr(value))
    return 10.0 ** min(int(shortest.normalize().as_tuple().exponent), 0)


def _with_total(shares: Array, total: float) -> Array:
    """Where rounding explains a wrong sum, the components with the most digits share the error."""
    misses = total - shares.sum(axis=1)
    wrong = np.abs(misses) > 1e-12 * np.abs(shares).sum(axis=1)
    for row in np.flatnonzero(wrong):
        digits = np.array([_last_digit(value) for value in shares[row].tolist()])
        used = shares[row] != 0
        # A spreadsheet drops the zeros at the end of 0.250, so any component may be as fine.
        allowance = used.sum() * digits.min() / 2
        if digits.min() <= FINE_ROUNDING * abs(total) and abs(misses[row]) < allowance * (1 - 1e-9):
            rounded = used & (digits == digits.min())
            shares[row, rounded] += misses[row] / rounded.sum()
            shares[row] = shortened(shares[row], abs(total))
    return shares


def _on_levels(column: Array, item: Levels) -> Array:
    """Each number that is a level, rounded, as that level."""
    nearest = item.nearest(column)
    gap = np.diff(item.values).min() if len(item.values) > 1 else 0.0
    for row in np.flatnonzero(nearest != column):
        digit = _last_digit(float(column[row]))
        if digit <= FINE_ROUNDING * gap and abs(column[row] - nearest[row]) <= digit / 2:
            column[row] = nearest[row]
    return column
