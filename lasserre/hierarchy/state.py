"""What a search for a polynomial's minimum knows, and the moves that it can make on one piece."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, TWO, binary_size, to_float
from ..algebra.scaling import Scaling
from ..budget import TooLarge
from ..certificates.bounds import Normalised, interval_bound
from ..certificates.curves import Curve
from ..certificates.gate import Gate, Member, Status
from ..certificates.proof import Ceiling, Proof
from ..common import Array
from ..local.incumbents import Incumbents
from ..local.search import LocalSearch
from ..problem.options import Options
from ..reductions.tightening import sublevel_constraint
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..structure.module import QuadraticModule, family_for
from .attempt import Attempt
from .ladder import Ladder, Rung
from .loop import Step
from .piece import INFINITY, Piece

# Violated cuts are added while a round closes at least this share of the gap.
USEFUL_ROUND = 0.08
MOST_ROUNDS = 12
# A round adds up to this many cuts for each variable, if they are broken by more than the depth.
CUTS_PER_VARIABLE = 6
LEAST_CUTS = 60
LEAST_DEPTH = 1e-6


@dataclass(frozen=True, eq=False)
class Bounds:
    """What is proved about a minimum, as the gate judged it.

    Attributes:
        members: The best points, with the best one first.
        lower: The proved bound. It is None if there is none, and if the domain is empty.
        proofs: One for each set of the domain, if there is a bound or the domain is empty.
        is_complete: Flat relaxations show that `members` lacks no minimiser.
        estimate: The solver's own bound, which is not proved.
        note: Why the search stopped short, if it did.
    """

    status: Status
    members: Sequence[Member] = ()
    lower: fmpq | None = None
    proofs: tuple[Proof, ...] = ()
    scale: fmpq = ONE
    lengths: Array | float = 1.0
    curve: Curve | None = None
    is_complete: bool = False
    order: int = 0
    ranks: tuple[int, ...] = ()
    estimate: float = math.nan
    note: str = ""
    pieces: int = 1

    @property
    def upper(self) -> fmpq | None:
        return self.members[0].value if self.members else None


class SearchState:
    """For the minimum of `objective` on a union of sets."""

    def __init__(self, objective: Polynomial, sets: Sequence[BasicSet], options: Options) -> None:
        self.objective = objective
        self.sets = sets
        self.options = options
        self.budget = options.budget
        self.gate = Gate(objective, sets, options.tol, options.atol)
        self.incumbents = Incumbents(self.gate, options.all_points)
        self.roots: list[Piece] = []
        self.curve: Curve | None = None
        self.order = 0
        self.ranks: tuple[int, ...] = ()
        self.note = ""
        self.refusal: TooLarge | None = None
        # This is the latest relaxation of each set as a whole that gave usable moments.
        self.relaxed: dict[int, Attempt] = {}
        self.other_estimates: list[float] = []
        self._ladders: dict[int, Ladder] = {}
        self._views: dict[tuple[object, ...], LocalSearch] = {}

    def ladder(self, piece: Piece) -> Ladder:
        if piece.set_index not in self._ladders:
            self._ladders[piece.set_index] = Ladder(
                [self.objective], self.sets[piece.set_index], self.options
            )
        return self._ladders[piece.set_index]

    def rung(self, piece: Piece) -> Rung:
        found = self.ladder(piece)[piece.rung]
        assert found is not None
        return found

    @property
    def target(self) -> fmpq:
        """A piece with this bound needs no more work."""
        if self.options.goal is not None:
            return self.options.goal
        return self.incumbents.value - self.incumbents.allowed_gap if self.incumbents else INFINITY

    @property
    def is_decided(self) -> bool:
        """Whether the answer is known, whatever the open pieces hold."""
        goal = self.options.goal
        return self.curve is not None or (
            goal is not None and bool(self.incumbents) and self.incumbents.value < goal
        )

    def is_settled(self, piece: Piece) -> bool:
        return self.is_decided or piece.floor >= self.target

    def gap(self, piece: Piece) -> float:
        return to_float(self.target - piece.floor)

    def view(self, piece: Piece, scaling: Scaling | None = None) -> LocalSearch:
        """The piece in its box's coordinates; or with a scaling, in those and with no box."""
        cliques = self.rung(piece).cliques
        largest = max(len(clique.variables) for clique in cliques)
        degree = min(
            max(clique.degree for clique in cliques), max(2 * self.ladder(piece).first_order, 4)
        )
        family = family_for(scaling is None, largest, degree)
        box = piece.box if scaling is None else None
        key = (id(piece.set), id(box), id(scaling), family)
        if key not in self._views:
            module = QuadraticModule(piece.set, scaling or piece.box.scaling, family, box)
            objective = Normalised.of(self.objective, module)
            self.budget.charge(
                4e-6 * sum(len(p.terms) for p in (self.objective, *piece.set.g, *piece.set.h))
            )
            # Only the latest few are asked for again. Each keeps the objects of its key alive.
            self._views = dict(list(self._views.items())[-3:])
            self._views[key] = LocalSearch(
                module, objective, self.incumbents, piece.set_index, self.budget
            )
        return self._views[key]

    def bound_by_intervals(self, piece: Piece) -> None:
        if piece.box.bounded and piece.floor < INFINITY and self.options.tighten:
            local = self.view(piece)
            piece.record(interval_bound(local.objective, local.module))

    def attempt(
        self, piece: Piece, local: LocalSearch, reads_only: bool = False, is_thorough: bool = False
    ) -> Attempt:
        options, rung = self.options, self.rung(piece)
        # Products of all pairs are added once the least order has been found not to suffice.
        is_rich = rung.order > self.ladder(piece).first_order
        return Attempt(
            piece,
            local,
            rung.restricted(local.module.variables),
            "none" if not options.tighten else "all" if is_rich else "linear",
            options,
            is_thorough=is_thorough or (options.all_points and not piece.depth),
            may_abandon=options.split or self.ladder(piece)[piece.rung + 1] is not None,
            reads_only=reads_only,
        )

    def solve(self, attempt: Attempt) -> Iterator[Step]:
        """One relaxation, with as many rounds of cuts as pay."""
        piece = attempt.piece
        for number in range(MOST_ROUNDS):
            before = self.gap(piece)
            yield attempt
            self._note(attempt)
            if not attempt.takes_cuts or self.is_settled(piece) or self.budget.exhausted:
                return
            is_useful = not self.gap(piece) > (1 - USEFUL_ROUND) * before
            if not self._renew_cuts(attempt) or not (is_useful or number == 0):
                return

    def _note(self, attempt: Attempt) -> None:
        self.refusal = attempt.refusal or self.refusal
        if attempt.solution is None:
            return
        piece, bound = attempt.piece, attempt.bound
        if bound and not piece.depth and self.target <= bound.floor < piece.floor < INFINITY:
            # Both bounds close the gap, and a reader learns more from sums of squares.
            piece.floor = bound.floor
            piece.evidence = Proof((), bound)
        self.order = max(self.order, self.rung(piece).order)
        self.note = attempt.solution.note or self.note
        if attempt.measure is not None and not attempt.piece.depth:
            self.ranks = attempt.ranks or self.ranks
            self.relaxed[attempt.piece.set_index] = attempt

    def _renew_cuts(self, attempt: Attempt) -> bool:
        """Keep the cuts that bind, and add those that are violated. Returns whether any is new."""
        if attempt.measure is None or attempt.bound is None:
            return False
        found = attempt.bound.decomposition
        cuts, moments = found.structure.cuts, attempt.measure.moments
        most = LEAST_CUTS + CUTS_PER_VARIABLE * len(attempt.module.variables)
        new = cuts.violated(moments, LEAST_DEPTH, most)
        weights = found.weights[len(found.weights) - len(cuts) :]
        binds = weights > 1e-2 * (cuts.rows @ moments) * weights.max(initial=0)
        attempt.piece.cuts = [cut for cut, kept in zip(cuts.chosen, binds) if kept] + new
        return bool(new)

    @property
    def ceiling(self) -> fmpq:
        """A short number above the best value, below which all the minimisers lie."""
        room = self.incumbents.allowed_gap
        step = TWO ** binary_size(room)
        return ((self.incumbents.value + room) / step).ceil() * step

    def tightened(self, piece: Piece, attempt: Attempt | None) -> Piece:
        """A copy of the piece, with its box shrunk to the points that are as good as the best."""
        trial = piece.child()
        if (
            not self.incumbents
            or not self.options.tighten
            or (piece.set.rounded and not piece.box.bounded)
        ):
            return trial
        ceiling = self.ceiling
        trial.steps.append(Ceiling(ceiling))
        constraints = (
            [-self.objective + ceiling]
            if len(self.objective.terms) <= 1000 or not piece.depth
            else []
        )
        if attempt and attempt.bound and (lemma := sublevel_constraint(attempt.bound, ceiling)):
            trial.steps.append(lemma)
            constraints.append(lemma.target - lemma.floor)
        trial.narrow(self.sets[piece.set_index], constraints, self.budget)
        return trial

    def adopt(self, piece: Piece, trial: Piece) -> None:
        """Make a tightened copy's box the piece's own."""
        if trial.box != piece.box or trial.floor > piece.floor:
            piece.steps += trial.steps
            piece.box = trial.box
            if trial.evidence:
                piece.raise_floor(trial.floor, trial.evidence)
            self.bound_by_intervals(piece)

    def is_complete(self, piece: Piece) -> bool:
        """Whether the piece is shown to hold no minimiser but the incumbents."""
        if piece.floor > self.incumbents.value + self.incumbents.tie:
            return True
        if piece.is_complete and piece.is_complete():
            return True
        if len(piece.box.fixed) == piece.set.dim:
            point = piece.box.floats()[0]
            return bool(
                (np.abs(self.incumbents.points - point) <= self.incumbents.radius(point))
                .all(axis=1)
                .any()
            )
        return bool(piece.children) and all(map(self.is_complete, piece.children))

    def bounds(self) -> Bounds:
        """What is proved so far, as the gate judges it."""
        found = [root.best_proof() for root in self.roots]
        floor = min(floor for floor, _ in found) if len(found) == len(self.sets) else -INFINITY
        members = self.incumbents.members
        lower = floor if abs(floor) < INFINITY else None
        status = self.gate.status(members, lower, floor == INFINITY, self.curve)
        if status == "unbounded":
            return Bounds(status, curve=self.curve, order=self.order)
        proofs = tuple(proof for _, proof in found if proof) if status != "unknown" else ()
        if status == "infeasible":
            return Bounds(status, proofs=proofs, order=self.order)
        estimates = [
            to_float(one.objective.in_user_units(float(one.solution.multipliers[0])))
            for one in self.relaxed.values()
            if one.solution and one.solution.error < 1e-3
        ]
        return Bounds(
            status,
            members,
            None if status == "unknown" else lower,
            proofs,
            self.gate.scale(members[0]) if members else ONE,
            self.incumbents.lengths if members else 1.0,
            is_complete=status == "optimal" and all(map(self.is_complete, self.roots)),
            order=self.order,
            ranks=self.ranks,
            estimate=min(estimates + self.other_estimates, default=math.nan),
            note=self.note,
            pieces=sum(1 for root in self.roots for _ in root.leaves()),
        )


def shrinkage(old: Box, new: Box) -> Array:
    """For each variable that was not fixed, the factor by which its range has shrunk."""
    with np.errstate(all="ignore"):
        before, after = (box.scaling.floats[1] for box in (old, new))
        return np.minimum(before / after, 1e6)[before > 0]
