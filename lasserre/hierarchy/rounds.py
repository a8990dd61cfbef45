"""One rung of one piece, solved in rounds with the cuts that the last round violated."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_float
from ..algebra.scaling import Scaling
from ..certificates.bounds import SafeBound
from ..certificates.proof import Proof
from ..local.search import LocalSearch
from ..sdp.program import NUMERICAL_GAP
from ..sets.basic import BasicSet
from ..sets.tangents import DENSE_DIM
from ..sets.units import natural_scaling
from . import low_rank
from .attempt import Attempt
from .loop import Work
from .piece import INFINITY, Piece
from .state import SearchState

# Violated cuts are added while a round closes at least this share of the gap.
USEFUL_ROUND = 0.08
MOST_ROUNDS = 12
# A round adds up to this many cuts for each variable.
CUTS_PER_VARIABLE = 6
# It may add this many more, since in few variables cuts are cheap.
LEAST_CUTS = 60
# A cut that is broken by less than this may be broken only by the solver's error.
LEAST_DEPTH = 1e-6
# Estimates are rough, so a relaxation that should take this share of the time left may not end.
LONG_SHARE = 0.05


def relax(search: SearchState, piece: Piece, scaling: Scaling | None = None) -> Iterator[Work]:
    """Solve the piece's rung: in its box, or with a scaling in those coordinates."""
    attempt = relaxation_of(search, piece, search.view(piece, scaling))
    largest = max(len(clique.variables) for clique in attempt.cliques)
    is_native_order_one = search.rung(piece).order == 1 and search.options.solver.is_native
    if is_native_order_one and low_rank.applies(attempt.local, largest):
        _relax_in_low_rank(search, attempt)
        return
    is_long = search.rung(piece).size.seconds > LONG_SHARE * search.budget.seconds_left
    if is_long and not search.incumbents:
        # The time limit may end the relaxation before it suggests any point.
        attempt.local.offer(np.zeros((1, piece.set.dim)))
    started = search.budget.work
    yield from with_cuts(search, attempt)
    if attempt.solution is not None:
        search.latest[piece] = attempt
    if not piece.depth and not search.is_settled(piece):
        trial = (search.budget.work - started, search.gap(piece))
        search.trials.setdefault(piece.set_index, {})[piece.rung] = trial
        _explore(search, piece, attempt.local)


def relaxation_of(
    search: SearchState,
    piece: Piece,
    local: LocalSearch,
    reads_only: bool = False,
    is_thorough: bool = False,
) -> Attempt:
    options = search.options
    rung = search.rung(piece)
    return Attempt(
        piece,
        local,
        rung.restricted(local.module.variables),
        search.products(piece, rung),
        options,
        is_thorough=is_thorough or (options.all_points and not piece.depth),
        may_abandon=options.split or search.ladder(piece)[piece.rung + 1] is not None,
        reads_only=reads_only,
    )


def is_numerical(search: SearchState, attempt: Attempt) -> bool:
    """Whether the gap that a relaxation leaves is only its solver's error."""
    return search.gap(attempt.piece) < NUMERICAL_GAP * to_float(attempt.objective.height)


def with_cuts(search: SearchState, attempt: Attempt) -> Iterator[Work]:
    """One relaxation, again and again for as long as a round of cuts pays."""
    piece = attempt.piece
    for number in range(MOST_ROUNDS):
        before = search.gap(piece)
        yield attempt
        _take_note(search, attempt)
        if attempt.was_misled and not piece.depth and not search.is_settled(piece):
            continue
        if not attempt.takes_cuts or search.is_settled(piece) or search.budget.exhausted:
            return
        if is_numerical(search, attempt):
            return
        # With no point to measure the gap from, cuts cannot show their worth.
        is_useful = search.incumbents and search.gap(piece) <= (1 - USEFUL_ROUND) * before
        if not _renew_cuts(search, attempt) or not (is_useful or number == 0):
            return


def _take_note(search: SearchState, attempt: Attempt) -> None:
    search.refusal = attempt.refusal or search.refusal
    if attempt.solution is None:
        return
    piece = attempt.piece
    search.order = max(search.order, *(clique.order for clique in search.rung(piece).cliques), 1)
    search.note = attempt.solution.note or search.note
    if attempt.measure is not None and not piece.depth:
        search.ranks = attempt.ranks or search.ranks
        search.relaxed[piece.set_index] = attempt
        _prefer_squares(search, piece, attempt.bound)


def _prefer_squares(search: SearchState, piece: Piece, bound: SafeBound | None) -> None:
    """Where intervals and a relaxation both close the gap, the latter tells a reader more."""
    if bound and search.enough <= bound.floor < piece.floor < INFINITY:
        piece.floor = bound.floor
        piece.evidence = Proof((), bound)


def _renew_cuts(search: SearchState, attempt: Attempt) -> bool:
    """Keep the cuts that bind, and add those that are violated. Returns whether any is new."""
    if attempt.measure is None or attempt.bound is None:
        return False
    found = attempt.bound.decomposition
    cuts = found.structure.cuts
    moments = attempt.measure.moments
    most = LEAST_CUTS + CUTS_PER_VARIABLE * len(attempt.module.variables)
    new = cuts.violated(moments, LEAST_DEPTH, most)
    weights = found.weights[len(found.weights) - len(cuts) :]
    binds = weights > 1e-2 * (cuts.rows @ moments) * weights.max(initial=0)
    attempt.piece.cuts = [cut for cut, kept in zip(cuts.chosen, binds) if kept] + new
    return bool(new)


def _relax_in_low_rank(search: SearchState, attempt: Attempt) -> None:
    bound = low_rank.LowRankBound(attempt.local, search.budget)
    attempt.piece.record(bound)
    attempt.local.offer(bound.starts)
    search.latest[attempt.piece] = attempt
    search.order = max(search.order, 1)
    if not attempt.piece.depth:
        search.other_estimates.append(to_float(bound.floor))


def _explore(search: SearchState, piece: Piece, local: LocalSearch) -> None:
    """Try what does not need a relaxation: the bound that is visible, and local searches."""
    if search.visible and (certificate := search.visible()):
        for root in search.roots:
            root.record(certificate)
    search.visible = None
    if local.has_explored or search.is_settled(piece):
        return
    local.explore()
    if piece.box.bounded and not search.is_settled(piece):
        inner = _inner_scaling(search.objective, piece)
        if inner:
            search.view(piece, inner).explore()


def _inner_scaling(objective: Polynomial, piece: Piece) -> Scaling | None:
    """The polynomials' own units, if the box is so much wider that it hides their features."""
    if piece.set.dim > DENSE_DIM:
        return None
    outer = piece.box.scaling
    # Inequalities that only draw the box say nothing about what is inside it.
    curved = [g for g in piece.set.g if not BasicSet(piece.set.variables, (g,)).narrowings]
    curved = [p for p in (*curved, *piece.set.h) if p.degree > 1]
    natural = natural_scaling([objective], curved, outer, [bool(s) for s in outer.scale])
    scale = tuple(map(min, natural.scale, outer.scale))
    is_hidden = any(6 * s < t for s, t in zip(scale, outer.scale))
    return Scaling(natural.centre, scale) if is_hidden else None
