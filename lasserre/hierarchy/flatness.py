"""After the bounds have met: more relaxations, for the evidence that no minimiser is missing."""

from __future__ import annotations

from collections.abc import Iterator

from .climbing import (
    next_rung_takes,
)
from .loop import Work
from .piece import Piece
from .rounds import relaxation_of, with_cuts
from .shrinking import WIDE, adopt, shrinkage, tightened
from .state import SearchState
from .unboxed import open_scaling
from .verdict import is_complete

# A higher rung may always take this many seconds.
LEAST_SECONDS = 0.4
# It may also take this multiple of the work so far.
SHARE_OF_WORK = 1.0
# It never takes longer than this, and gets that much if several minimisers are known already.
MOST_SECONDS = 2.0
# Flatness comes within this many rungs of a tight relaxation, or hardly ever.
MOST_RUNGS = 2
MOST_RESCALINGS = 2
# With more pieces in doubt than this, flatness is given up.
MOST_PIECES = 12


def look_for_flatness(search: SearchState) -> Iterator[Work]:
    pieces: list[Piece] = []
    for root in search.roots:
        pieces += [root] if search.is_settled(root) else root.leaves()
    doubtful = [piece for piece in pieces if not is_complete(search, piece)]
    if not all(map(search.is_settled, pieces)) or len(doubtful) > MOST_PIECES:
        return
    seconds = min(max(LEAST_SECONDS, SHARE_OF_WORK * search.budget.work), MOST_SECONDS)
    if len(search.incumbents.members) > 1:
        seconds = MOST_SECONDS
    for piece in doubtful:
        yield from _flatten(search, piece, seconds)
        if not is_complete(search, piece):
            search.note = search.note or search.ladder(piece).end
            if piece.depth:
                return


def _flatten(search: SearchState, piece: Piece, seconds: float) -> Iterator[Work]:
    last_rung = piece.rung + MOST_RUNGS
    attempt = None if piece.depth else search.relaxed.get(piece.set_index)
    scaling = None
    if not piece.box.bounded:
        scaling = attempt.module.scaling if attempt else open_scaling(search, piece)
    is_solved = bool(attempt and attempt.relaxation and not attempt.relaxation.is_pruned)
    rescalings = 0
    while not is_complete(search, piece) and not search.budget.exhausted:
        if is_solved:
            # Minimisers that are soft in this box may be firm, and apart, in a smaller one.
            may_rescale = scaling is None and rescalings < MOST_RESCALINGS
            trial = tightened(search, piece, attempt) if may_rescale else piece
            if shrinkage(piece.box, trial.box).min(initial=WIDE) >= WIDE and may_rescale:
                adopt(search, piece, trial)
                rescalings += 1
            elif piece.rung < last_rung and next_rung_takes(search, piece, seconds, scaling):
                piece.rung += 1
            else:
                return
        local = search.view(piece, scaling)
        attempt = relaxation_of(
            search, piece, local, reads_only=scaling is not None, is_thorough=True
        )
        yield from with_cuts(search, attempt)
        is_solved = True
