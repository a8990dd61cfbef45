"""Coded units: each factor's range becomes [-1, 1], and a mixture becomes its pseudo-components."""

from __future__ import annotations

import numpy as np
from flint import fmpq

import lasserre as ls

from .levels import Levels
from .printing import shortened
from .space import DesignSpace

Coding = dict[int, tuple[fmpq, fmpq]]


def coded_units(space: DesignSpace) -> Coding:
    """For each numeric column that varies, the origin and the unit: coded = (x - origin) / unit."""
    ranges = {
        j: _range(space, j)
        for j in range(space.dim)
        if j not in space.discrete or not space.discrete[j].labels
    }
    coding = {j: ((low + high) / 2, (high - low) / 2) for j, (low, high) in ranges.items()}
    for columns, total in mixtures(space):
        room = total - sum(ranges[j][0] for j in columns)
        coding |= {j: (ranges[j][0], room) for j in columns}
    return {j: line for j, line in coding.items() if line[1] > 0}


def mixtures(space: DesignSpace) -> list[tuple[list[int], fmpq]]:
    """The groups of continuous columns whose sum is fixed on the whole domain, with that sum."""
    found = [
        [
            (list(h.variables), -h.offset / h.terms[(h.variables[0], 1),])
            for h in piece.h
            if h.degree == 1
            and len(h.variables) > 1
            and len({str(value) for monomial, value in h.terms.items() if monomial}) == 1
        ]
        for piece in space.region.domain.pieces
    ]
    return [mixture for mixture in found[0] if all(mixture in other for other in found)]


def _range(space: DesignSpace, j: int) -> list[fmpq]:
    """The declared range, or else the least and the largest value on the domain."""
    symbol = space.variables[j]
    declared = space.factors.settings[symbol] if space.factors else None
    if declared is None:
        pair = (ls.minimize(symbol, space.region.domain), ls.maximize(symbol, space.region.domain))
        ends = shortened(np.array([result.value for result in pair]), space.scale[j]).tolist()
    else:
        ends = (
            [declared.values[0], declared.values[-1]] if isinstance(declared, Levels) else declared
        )
    return [ls.parse(end, ()).offset for end in ends]
