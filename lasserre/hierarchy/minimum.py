"""The minimum of a polynomial on a domain: which structure to use, and in what order to try it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from flint import fmpq

from ..common import Array
from ..domains.piece import Piece
from ..domains.shape import FEASIBLE
from ..polynomials.exact import Polynomial, rational, to_float
from ..polynomials.frame import Frame
from ..polynomials.jets import System
from ..relaxation.limits import SCHUR_MOMENTS, Size
from ..relaxation.sparsity import Clique, find_cliques
from .climb import Climb
from .curves import find_curve, mapped_curve
from .outcome import Curve, Outcome, of_union
from .presolve import box_if_cheap
from .region import tight_box
from .settings import FLATNESS_WORK, Settings, least_order
from .straighten import Straightened, straighten

SPARSE_MOMENTS = 300  # A dense relaxation with fewer moments is as fast as a sparse one.
SPARSE_GAIN = 4
SUBLEVEL = 4  # A sublevel set reaches this fraction of the scale above the best value.


def minimum(
    objective: Polynomial,
    pieces: Sequence[Piece],
    settings: Settings,
    source: Frame | None = None,
    starts: Array | None = None,
) -> Outcome:
    """Over the union of the pieces. `source` is as for `Climb`."""
    parts: list[Outcome] = []
    for piece in pieces:
        if parts and settings.solver.expired:
            parts.append(Outcome(parts[0].points[:0], note="time_limit was reached"))
            break
        cutoff = min((part.upper for part in parts if part.upper is not None), default=None)
        points = np.zeros((0, piece.dim)) if starts is None else starts
        parts.append(_on_piece(objective, source, piece, settings, points, cutoff))
        if parts[-1].curve:
            break
    return of_union(parts)


def _on_piece(
    objective: Polynomial,
    source: Frame | None,
    piece: Piece,
    settings: Settings,
    starts: Array,
    cutoff: fmpq | None,
) -> Outcome:
    order = settings.first_order(least_order(objective.degree, piece.degree))
    dense = Size.of([piece.dim], order)
    cliques = useful_cliques(objective, piece, order)
    Size.of_cliques(cliques, piece.dim, order).check(order)
    box = tight_box(piece) if source else box_if_cheap(piece, settings.solver)
    outcome = _climb(Climb(objective, source, piece, box, settings, cliques), starts, cutoff)
    final = outcome.status in ("infeasible", "unbounded") or outcome.complete
    if (
        not cliques
        or final
        or not dense.fits
        or dense.moments > SCHUR_MOMENTS
        or settings.solver.expired
    ):
        return outcome
    if outcome.status == "optimal" and (dense.work > FLATNESS_WORK or not settings.all_points):
        return outcome
    return _better(
        outcome, _climb(Climb(objective, source, piece, box, settings), outcome.points, cutoff)
    )


def useful_cliques(objective: Polynomial, piece: Piece, order: int) -> list[Clique] | None:
    """The cliques of variables, if they make the relaxation much smaller."""
    dense = Size.of([piece.dim], order)
    pairs = {(i, j) for m in objective.terms if len(m) == 2 for (i, _), (j, _) in [m]}
    coupled = len(pairs) == math.comb(piece.dim, 2)
    if (
        dense.moments <= SPARSE_MOMENTS
        or coupled
        or any(len(p.variables) == piece.dim for p in piece.g + piece.h)
    ):
        return None
    cliques = find_cliques(objective, piece.g + piece.h, piece.dim)
    size = Size.of_cliques(cliques, piece.dim, order)
    return (
        cliques if not dense.fits or (size.fits and SPARSE_GAIN * size.work < dense.work) else None
    )


def _climb(
    climb: Climb, starts: Array, cutoff: fmpq | None, may_straighten: bool = True
) -> Outcome:
    """Climb. Without a box, first try better variables, and look for a curve if no bound comes."""
    other = None
    if climb.box is None and may_straighten and climb.settings.tighten and not climb.piece.rounded:
        new = straighten(climb.objective, climb.piece)
        other = _straightened(new, climb, starts, cutoff) if new else None
        if other and other.status in ("optimal", "infeasible", "unbounded"):
            return other
    climb.offer(starts)
    for number, outcome in enumerate(climb.orders(cutoff)):
        unproved = climb.box is None and outcome.status == "unknown"
        if number == 0 and unproved and (curve := _curve(climb)):
            return Outcome(outcome.points[:0], curve=curve, order=outcome.order)
        if number == 0 and outcome.status in ("bound", "unknown") and climb.settings.tighten:
            if climb.box:
                better = _inside(climb, outcome.points)
            else:
                better = _below(climb, outcome) if climb.piece.g or climb.piece.h else None
            if better and better.status == "optimal":
                return better
            other = _better(other, better) if other and better else other or better
    return _better(outcome, other) if other else outcome


def _inside(climb: Climb, starts: Array) -> Outcome | None:
    """The minimum without a far too wide box, if it is attained within that box."""
    wider = climb.zoom.without_box()
    if wider is None:
        return None
    outcome = _climb(
        Climb(climb.objective, None, wider, None, climb.settings, climb.cliques), starts, None
    )
    kept = np.flatnonzero(climb.piece.contains(outcome.points, FEASIBLE))
    if outcome.status != "optimal" or not len(kept):
        return None
    return replace(
        outcome, points=outcome.points[kept], values=tuple(outcome.values[k] for k in kept)
    )


def _below(climb: Climb, known: Outcome) -> Outcome | None:
    """The minimum over the points that are nearly as good as the best known, if they have a box."""
    if known.upper is None or climb.settings.order is not None:
        return None
    ceiling = known.upper + known.scale / SUBLEVEL
    ceiling = rational(to_float(ceiling)) if to_float(ceiling) > to_float(known.upper) else ceiling
    piece = replace(climb.piece, g=(*climb.piece.g, -climb.objective + ceiling))
    if not Size.of([piece.dim], climb.first).fits or not (
        box := box_if_cheap(piece, climb.settings.solver)
    ):
        return None
    inner = Climb(climb.objective, None, piece, box, climb.settings)
    inner.offer(known.points)
    *_, outcome = inner.orders()
    if outcome.lower is None or outcome.lower > ceiling:
        return None
    return replace(outcome, witnesses=tuple(replace(w, ceiling=ceiling) for w in outcome.witnesses))


def _curve(climb: Climb) -> Curve | None:
    attempt = climb.attempts[0]
    setting = attempt.setting
    ends = attempt.minimisers.visited if attempt.reader.explored else attempt.reader.explore()
    return find_curve(
        attempt.target.polynomial, setting.shape, setting.frame, ends, climb.piece.rounded
    )


def _straightened(
    new: Straightened, old: Climb, starts: Array, cutoff: fmpq | None
) -> Outcome | None:
    dim = new.piece.dim
    cliques = old.cliques and find_cliques(new.objective, new.piece.g + new.piece.h, dim)
    if not Size.of_cliques(cliques, dim, old.first).fits:
        return None

    def moved(points: Array, images: dict[int, Polynomial]) -> Array:
        result = points.copy()
        result[:, list(images)] = System(list(images.values()), dim, exact=True).values(points)
        return result

    climb = Climb(new.objective, None, new.piece, None, old.settings, cliques)
    outcome = _climb(climb, moved(starts, new.forward), cutoff, may_straighten=False)
    return replace(
        outcome,
        points=moved(outcome.points, new.backward),
        witnesses=tuple(replace(witness, chart=new.forward) for witness in outcome.witnesses),
        curve=outcome.curve and mapped_curve(outcome.curve, new.backward),
        unit=np.array([to_float(s) for s in old.attempts[0].setting.frame.scale]),
    )


def _better(first: Outcome, second: Outcome) -> Outcome:
    """The best bounds and points of two outcomes on the same set."""
    if second.status in ("optimal", "infeasible", "unbounded") and not first.complete:
        return second
    bound = max(first, second, key=lambda one: (one.lower is not None, one.lower or 0))
    best = min(first, second, key=lambda one: (one.upper is None, one.upper or 0))
    return replace(
        best, lower=bound.lower, witnesses=bound.witnesses, order=bound.order, note=second.note
    )
