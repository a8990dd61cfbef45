"""Smaller boxes for a piece, from the best value and from its relaxation's certificate.

Only points that are as good as the best one matter. So the objective below that `ceiling` is one
more constraint, and propagation narrows the box by it.
"""

from __future__ import annotations

import numpy as np
from flint import fmpq

from ..algebra.rationals import TWO, binary_size
from ..certificates.proof import Ceiling
from ..common import Array
from ..reductions.tightening import sublevel_constraint
from ..sets.box import Box
from .attempt import Attempt
from .piece import Piece
from .state import SearchState

# A box is too wide if a half range is this many of the best point's lengths.
WIDE = 30
# A longer objective than this is propagated only where it may cut down a wide box.
PROPAGATED_TERMS = 1000


def ceiling(search: SearchState) -> fmpq:
    """A short number above the best value, below which all the minimisers lie."""
    room = search.incumbents.allowed_gap
    step = TWO ** binary_size(room)
    return ((search.incumbents.value + room) / step).ceil() * step


def is_wide(search: SearchState, box: Box) -> bool:
    """Whether a box is open, or far larger than the objective's features at the best point."""
    half_ranges = box.scaling.floats[1]
    return not box.bounded or bool((half_ranges > WIDE * search.incumbents.lengths).any())


def tightened(search: SearchState, piece: Piece, attempt: Attempt | None) -> Piece:
    """A copy of the piece, with its box shrunk to the points that are as good as the best."""
    trial = piece.child()
    if (
        not search.incumbents
        or not search.options.tighten
        or (piece.set.rounded and not piece.box.bounded)
    ):
        return trial
    level = ceiling(search)
    trial.steps.append(Ceiling(level))
    is_long = len(search.objective.terms) > PROPAGATED_TERMS
    is_worthwhile = not is_long or (not piece.depth and is_wide(search, piece.box))
    constraints = [-search.objective + level] if is_worthwhile else []
    if attempt and attempt.bound and (lemma := sublevel_constraint(attempt.bound, level)):
        trial.steps.append(lemma)
        constraints.append(lemma.target - lemma.floor)
    trial.narrow(search.sets[piece.set_index], constraints, search.budget)
    return trial


def adopt(search: SearchState, piece: Piece, trial: Piece) -> None:
    """Make a tightened copy's box the piece's own."""
    if trial.box != piece.box or trial.floor > piece.floor:
        piece.steps += trial.steps
        piece.box = trial.box
        if trial.evidence:
            piece.raise_floor(trial.floor, trial.evidence)
        search.bound_by_intervals(piece)


def shrinkage(old: Box, new: Box) -> Array:
    """For each variable that was not fixed, the factor by which its range has shrunk."""
    with np.errstate(all="ignore"):
        before, after = (box.scaling.floats[1] for box in (old, new))
        return np.minimum(before / after, 1e6)[before > 0]
