"""Boxes of unit points, and the search through them for a pole of a model's terms."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lasserre.common import Array

from ..smooth.formulas import balls, evaluate
from ..spaces.space import DesignSpace
from .coordinates import Coordinates
from .smooth_terms import SmoothTerms

MAX_COMBINATIONS = 2**20  # Of levels. Each is a box to start from.
NARROWEST = 1e-14  # Floats cannot halve a box in unit coordinates much further.
FINITE_ROUNDS = 200
SUSPECT_ENTRIES = 2000  # Of the table of all terms on the boxes that are split in one round.


def first_boxes(space: DesignSpace) -> Iterator[tuple[Array, Array]]:
    """The centres and radii of the whole continuous box at each combination of levels."""
    for centres in space.listing(space.free_levels):
        radii = np.zeros_like(centres)
        radii[:, space.moving] = space.region.upper[space.moving] > space.region.lower[space.moving]
        yield centres, radii


def halved(centres: Array, radii: Array, splits: Array) -> tuple[Array, Array]:
    steps = np.zeros_like(radii)
    rows = np.arange(len(radii))
    steps[rows, splits] = radii[rows, splits] / 2
    both = np.append(rows, rows[steps.any(axis=1)])
    signs = np.where(np.arange(len(both)) < len(rows), -1, 1)[:, None]
    return centres[both] + signs * steps[both], (radii - steps)[both]


def check_bounded(terms: SmoothTerms) -> None:
    """Raise if a term has a pole in the domain, which a sample would miss."""
    space = terms.coordinates.space
    if space.count(space.free_levels) > MAX_COMBINATIONS:
        return
    natural = Coordinates(space, {})
    most = max(SUSPECT_ENTRIES // (terms.draws * len(terms.names)), 4)
    for piece in space.region.domain.pieces if len(space.moving) else ():
        constraints = [*piece.inequalities, *piece.equalities, *(-h for h in piece.equalities)]
        centres, radii = next(first_boxes(space))
        for _ in range(FINITE_ROUNDS):
            shape = (terms.draws, len(centres))
            with np.errstate(all="ignore"):
                jets = terms.jets(terms.coordinates.over(centres, radii), second=False)
                unbounded = ~np.isfinite(balls([j.value for j in jets], shape).size.max(axis=0))
                jets = evaluate(constraints, natural.over(centres, radii), second=False)
                slack = balls([jet.value for jet in jets], (1, len(centres)))
            suspect = unbounded.any(axis=1) & (slack.middle + slack.radius >= 0)[0].all(axis=1)
            if not suspect.any():
                break
            if radii.max() < NARROWEST:
                row = int(suspect.argmax())
                what = "has no bound that can be proved near"
                raise ValueError(terms.fault(int(unbounded[row].argmax()), centres[row], what))
            # A pole may be a whole surface. A few of its boxes are enough to find it.
            chosen = np.flatnonzero(suspect)[:: 1 + int(suspect.sum()) // most]
            centres, radii = halved(centres[chosen], radii[chosen], radii[chosen].argmax(axis=1))
