"""What a search for a polynomial's minimum knows, and the moves that it can make on one piece."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import count

import numpy as np
from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, TWO, binary_size, to_float
from ..algebra.scaling import Scaling
from ..budget import TooLarge
from ..certificates.bounds import Normalised, SafeBound, interval_bound
from ..certificates.checker import lattice_above, value_lattice
from ..certificates.curves import Curve
from ..certificates.gate import Gate, Member, Status
from ..certificates.proof import Ceiling, Inference, Lattice, Proof, PutinarCertificate
from ..common import Array
from ..local.incumbents import Incumbents
from ..local.search import LocalSearch
from ..problem.options import Options
from ..reductions.reduction import Reduction
from ..reductions.straighten import Straightened
from ..reductions.tightening import sublevel_constraint
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..sets.tangents import DENSE_DIM
from ..sets.two_valued import two_values
from ..sets.units import natural_scaling
from ..structure.module import QuadraticModule, family_for
from ..structure.passes import planned_size
from ..structure.products import Products
from . import low_rank
from .attempt import Attempt
from .ladder import QUICK_SECONDS, Ladder, Rung
from .loop import Work
from .piece import INFINITY, Piece

# Violated cuts are added while a round closes at least this share of the gap.
USEFUL_ROUND = 0.08
MOST_ROUNDS = 12
TYPICAL_ROUNDS = 4
# A round adds up to this many cuts for each variable, if they are broken by more than the depth.
CUTS_PER_VARIABLE = 6
LEAST_CUTS = 60
LEAST_DEPTH = 1e-6
# A gap below this share of the objective's height in a box is the solver's error, not the order's.
NUMERICAL_GAP = 1e-6
# A box is too wide if a half range is this many of the best point's lengths.
WIDE = 30
# These are the seconds that the next rung may take: before the first split; where there is no
# splitting; without a box; and in a search that another has started.
SECONDS_BEFORE_SPLITTING = 0.6
SECONDS_WITHOUT_SPLITTING = 40.0
SECONDS_WITHOUT_BOX = 1.5
SECONDS_FOR_SIDE_QUESTION = 0.4
# Before a split, and without a box, no more rungs than this are climbed.
FEW_RUNGS = 3
# A longer objective than this is propagated only where it may cut down a wide box.
PROPAGATED_TERMS = 1000
# A variable is spread if it has a share of the largest variance: the least that is affordable.
SPREAD = (0.02, 0.2)
# This many views are kept, which serves the pieces that are visited side by side.
KEPT_VIEWS = 20


class Role(Enum):
    """What a search is for. Each may start only searches with a later role, so they end."""

    CALLER = auto()
    REDUCED = auto()
    STRAIGHTENED = auto()
    RANGE = auto()


@dataclass(frozen=True, eq=False)
class Bounds:
    """What is proved about a minimum, as the gate judged it.

    Attributes:
        members: The best points, with the best one first.
        lower: The proved bound. It is None if there is none, and then `proofs` is empty too; or
            if the domain is empty, which `proofs` then shows.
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


class SearchState(ABC):
    """For the minimum of `objective` on a union of sets.

    `starts` are points to try first. `visible` may give a bound that the objective shows as it is
    written. A method that yields steps has its effect once the loop has solved them.

    Attributes:
        known_boxes: Boxes that were proved beforehand for some sets, each with its proof.
        queue: A heap of the open pieces, by their bounds.
        stuck_at: The least bound of a piece that can be neither settled nor split.
        prefers_splitting: A set without a box is split before any dear exact bound is tried on it.
        latest: For each piece that is being visited, its last relaxation.
        relaxed: For each set, the last relaxation of the whole of it that gave usable moments.
        trials: For each set, the work and the gap of each rung on the whole of it.
        climbed_at: For each set, the work spent in all when its last rung was solved.
    """

    def __init__(
        self,
        objective: Polynomial,
        sets: Sequence[BasicSet],
        options: Options,
        starts: Array | None = None,
        visible: Callable[[], PutinarCertificate | None] | None = None,
        role: Role = Role.CALLER,
    ) -> None:
        self.objective = objective
        self.sets = sets
        self.options = options
        self.starts = starts
        self.role = role
        self.budget = options.budget
        self.gate = Gate(objective, sets, options.tol, options.atol, budget=self.budget)
        self.incumbents = Incumbents(self.gate, options.all_points, options.goal)
        self.known_boxes: dict[int, tuple[Box, Sequence[Inference]]] = {}
        self.roots: list[Piece] = []
        self.queue: list[tuple[fmpq, int, Piece]] = []
        self.numbers = count()
        self.stuck_at = INFINITY
        self.prefers_splitting = False
        self.latest: dict[Piece, Attempt] = {}
        self.relaxed: dict[int, Attempt] = {}
        self.trials: dict[int, dict[int, tuple[float, float]]] = {}
        self.climbed_at: dict[int, float] = {}
        self.curve: Curve | None = None
        self.order = 0
        self.ranks: tuple[int, ...] = ()
        self.note = ""
        self.refusal: TooLarge | None = None
        self._visible = visible
        self._other_estimates: list[float] = []
        self._ladders: dict[int, Ladder] = {}
        self._views: dict[tuple[object, ...], LocalSearch] = {}
        self._seconds: dict[tuple[int, int], float] = {}
        self._two_values = two_values(sets[0]) if len(sets) == 1 and options.split else {}
        if objective.degree and set(objective.variables) <= set(self._two_values):
            self.incumbents.spacing = value_lattice(objective, self._two_values)[1]

    @abstractmethod
    def steps(self) -> Iterator[Work]:
        """The relaxations to solve, each chosen once the one before is recorded."""

    def inner(
        self,
        objective: Polynomial,
        basic_set: BasicSet,
        options: Options,
        starts: Array,
        role: Role,
    ) -> SearchState:
        search = type(self)(objective, [basic_set], options, starts, role=role)
        search.prefers_splitting = self.prefers_splitting
        return search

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
    def enough(self) -> fmpq:
        """A piece with this bound needs no more work."""
        enough = self.incumbents.enough
        return INFINITY if enough is None else enough

    @property
    def is_decided(self) -> bool:
        """Whether the answer is known, whatever the open pieces hold."""
        goal = self.options.goal
        return self.curve is not None or (
            goal is not None and bool(self.incumbents) and self.incumbents.value < goal
        )

    def is_settled(self, piece: Piece) -> bool:
        return self.is_decided or piece.floor >= self.enough

    def gap(self, piece: Piece) -> float:
        return to_float(self.enough - piece.floor)

    def is_numerical(self, attempt: Attempt) -> bool:
        """Whether the gap that a relaxation leaves is only its solver's error."""
        return self.gap(attempt.piece) < NUMERICAL_GAP * to_float(attempt.objective.height)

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
                1e-5 * sum(len(p.terms) for p in (self.objective, *piece.set.g, *piece.set.h))
            )
            # Only the latest few are asked for again. Each keeps the objects of its key alive.
            self._views = dict(list(self._views.items())[-KEPT_VIEWS:])
            self._views[key] = LocalSearch(
                module, objective, self.incumbents, piece.set_index, self.budget
            )
        return self._views[key]

    def bound_by_intervals(self, piece: Piece) -> None:
        if piece.box.bounded and piece.floor < INFINITY and self.options.tighten:
            local = self.view(piece)
            piece.record(interval_bound(local.objective, local.module))

    def _products(self, piece: Piece, rung: Rung) -> Products:
        if not self.options.tighten:
            return "none"
        # Products of all pairs are added once the least order has been found not to suffice.
        return "all" if rung.order > self.ladder(piece).first_order else "linear"

    def next_rung_takes(self, piece: Piece, seconds: float, scaling: Scaling | None = None) -> bool:
        """Whether there is a next rung, and it takes at most that long with all its blocks."""
        rung = self.ladder(piece)[piece.rung + 1]
        if rung is None or rung.size.seconds > seconds:
            return False
        key = (piece.set_index, piece.rung + 1)
        if key not in self._seconds:
            module = self.view(piece, scaling).module
            cliques = rung.restricted(module.variables)
            size = planned_size(module, cliques, self._products(piece, rung))
            self._seconds[key] = size.seconds * (TYPICAL_ROUNDS if rung.order == 1 else 1)
        return self._seconds[key] <= seconds

    def may_climb(self, piece: Piece, will_split: bool, scaling: Scaling | None = None) -> bool:
        """Whether the next rung on a whole set is worth its time."""
        rung = self.ladder(piece)[piece.rung + 1]
        attempt = self.latest.get(piece)
        if rung is None or attempt is None or attempt.structure is None or self.budget.exhausted:
            return False
        if self.options.max_order is not None and not self.options.split:
            return True
        if will_split:
            seconds = max(SECONDS_BEFORE_SPLITTING, 2 * attempt.structure.size.seconds)
        elif self.prefers_splitting and not piece.box.bounded:
            seconds = QUICK_SECONDS
        elif self.role == Role.RANGE or (self.role != Role.CALLER and piece.box.bounded):
            seconds = SECONDS_FOR_SIDE_QUESTION
        else:
            seconds = SECONDS_WITHOUT_SPLITTING if piece.box.bounded else SECONDS_WITHOUT_BOX
        is_limited = will_split or not piece.box.bounded
        is_low = piece.rung < FEW_RUNGS or not is_limited
        if is_low and self.next_rung_takes(piece, seconds, scaling):
            return True
        if not will_split:
            self.note = rung.size.advice(rung.order)
        return False

    def raise_locally(self, piece: Piece, attempt: Attempt) -> bool:
        """Raise the order of only the cliques whose moments are not a point's, if they are few."""
        if attempt.measure is None or attempt.structure is None:
            return False
        variances = attempt.measure.variances
        spreads = (np.flatnonzero(variances > share * variances.max(initial=0)) for share in SPREAD)
        ladder = self.ladder(piece)
        return any(ladder.raise_around(piece.rung, set(spread.tolist())) for spread in spreads)

    def attempt(
        self, piece: Piece, local: LocalSearch, reads_only: bool = False, is_thorough: bool = False
    ) -> Attempt:
        options = self.options
        rung = self.rung(piece)
        return Attempt(
            piece,
            local,
            rung.restricted(local.module.variables),
            self._products(piece, rung),
            options,
            is_thorough=is_thorough or (options.all_points and not piece.depth),
            may_abandon=options.split or self.ladder(piece)[piece.rung + 1] is not None,
            reads_only=reads_only,
        )

    def relax(self, piece: Piece, scaling: Scaling | None = None) -> Iterator[Work]:
        """Solve the piece's rung: in its box, or with a scaling in those coordinates."""
        attempt = self.attempt(piece, self.view(piece, scaling))
        largest = max(len(clique.variables) for clique in attempt.cliques)
        is_native_order_one = self.rung(piece).order == 1 and self.options.solver.is_native
        if is_native_order_one and low_rank.applies(attempt.local, largest):
            self._relax_in_low_rank(attempt)
            return
        if not self.incumbents and self.rung(piece).size.seconds > self.budget.seconds_left:
            # The time limit may end the relaxation before it suggests any point.
            attempt.local.offer(np.zeros((1, piece.set.dim)))
        started = self.budget.work
        yield from self.with_cuts(attempt)
        if attempt.solution is not None:
            self.latest[piece] = attempt
        if not piece.depth and not self.is_settled(piece):
            trial = (self.budget.work - started, self.gap(piece))
            self.trials.setdefault(piece.set_index, {})[piece.rung] = trial
            self._explore(piece, attempt.local)

    def _relax_in_low_rank(self, attempt: Attempt) -> None:
        bound = low_rank.LowRankBound(attempt.local, self.budget)
        attempt.piece.record(bound)
        attempt.local.offer(bound.starts)
        self.latest[attempt.piece] = attempt
        self.order = max(self.order, 1)
        if not attempt.piece.depth:
            self._other_estimates.append(to_float(bound.floor))

    def _explore(self, piece: Piece, local: LocalSearch) -> None:
        """Try what does not need a relaxation: the bound that is visible, and local searches."""
        if self._visible and (certificate := self._visible()):
            for root in self.roots:
                root.record(certificate)
        self._visible = None
        if local.has_explored or self.is_settled(piece):
            return
        local.explore()
        if piece.box.bounded and not self.is_settled(piece):
            inner = _inner_scaling(self.objective, piece)
            if inner:
                self.view(piece, inner).explore()

    def search_reduced(self, piece: Piece, reduction: Reduction | None) -> Iterator[Work]:
        """Search an easier form of the piece, and take over its bound and its points."""
        if reduction is None:
            return
        exact = [reduction.reduce_point(member.exact) for member in self.incumbents.members]
        starts = np.array(exact, dtype=object).reshape(-1, piece.set.dim)
        role = Role.STRAIGHTENED if isinstance(reduction, Straightened) else Role.REDUCED
        options = replace(self.options, split=False)
        inner = self.inner(reduction.objective, reduction.set, options, starts, role)
        yield from inner.steps()
        found = inner.bounds()
        for member in found.members:
            self.incumbents.offer(reduction.restore_point(member.exact), piece.set_index)
        if found.proofs:
            floor = INFINITY if found.lower is None else found.lower
            piece.raise_floor(floor, reduction.restore_proof(found.proofs[0]))
        curve = found.curve and reduction.restore_curve(found.curve)
        if curve and curve.stays_in(piece.set.g, piece.set.h):
            self.curve = curve
        self.order = max(self.order, found.order)
        if self.is_settled(piece):
            self.ranks = found.ranks
            self.relaxed.pop(piece.set_index, None)
            self._other_estimates.append(found.estimate)
            if found.is_complete:
                piece.is_flat = lambda: len(self.incumbents.members) <= len(found.members)

    def with_cuts(self, attempt: Attempt) -> Iterator[Work]:
        """One relaxation, again and again for as long as a round of cuts pays."""
        piece = attempt.piece
        for number in range(MOST_ROUNDS):
            before = self.gap(piece)
            yield attempt
            self._take_note(attempt)
            if attempt.was_misled and not piece.depth and not self.is_settled(piece):
                continue
            if not attempt.takes_cuts or self.is_settled(piece) or self.budget.exhausted:
                return
            if self.is_numerical(attempt):
                return
            # With no point to measure the gap from, cuts cannot show their worth.
            is_useful = self.incumbents and self.gap(piece) <= (1 - USEFUL_ROUND) * before
            if not self._renew_cuts(attempt) or not (is_useful or number == 0):
                return

    def _take_note(self, attempt: Attempt) -> None:
        self.refusal = attempt.refusal or self.refusal
        if attempt.solution is None:
            return
        piece = attempt.piece
        self.order = max(self.order, *(clique.order for clique in self.rung(piece).cliques), 1)
        self.note = attempt.solution.note or self.note
        if attempt.measure is not None and not piece.depth:
            self.ranks = attempt.ranks or self.ranks
            self.relaxed[piece.set_index] = attempt
            self._prefer_squares(piece, attempt.bound)

    def _prefer_squares(self, piece: Piece, bound: SafeBound | None) -> None:
        """Where intervals and a relaxation both close the gap, the latter tells a reader more."""
        if bound and self.enough <= bound.floor < piece.floor < INFINITY:
            piece.floor = bound.floor
            piece.evidence = Proof((), bound)

    def _renew_cuts(self, attempt: Attempt) -> bool:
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

    @property
    def ceiling(self) -> fmpq:
        """A short number above the best value, below which all the minimisers lie."""
        room = self.incumbents.allowed_gap
        step = TWO ** binary_size(room)
        return ((self.incumbents.value + room) / step).ceil() * step

    def is_wide(self, box: Box) -> bool:
        """Whether a box is open, or far larger than the objective's features at the best point."""
        half_ranges = box.scaling.floats[1]
        return not box.bounded or bool((half_ranges > WIDE * self.incumbents.lengths).any())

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
        is_long = len(self.objective.terms) > PROPAGATED_TERMS
        is_worthwhile = not is_long or (not piece.depth and self.is_wide(piece.box))
        constraints = [-self.objective + ceiling] if is_worthwhile else []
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
        if piece.is_flat and piece.is_flat():
            return True
        if len(piece.box.fixed) == piece.set.dim:
            point = piece.box.floats()[0]
            return bool(
                (np.abs(self.incumbents.points - point) <= self.incumbents.radius(point))
                .all(axis=1)
                .any()
            )
        return len(piece.children) > 1 and all(map(self.is_complete, piece.children))

    def _rounded_up(self, floor: fmpq, proof: Proof | None) -> tuple[fmpq, Proof | None]:
        """The next value that the objective can take, if those are evenly spaced."""
        incumbents = self.incumbents
        if not incumbents.spacing or proof is None or abs(floor) == INFINITY:
            return floor, proof
        if incumbents and floor >= incumbents.value - incumbents.allowed_gap:
            return floor, proof
        higher = lattice_above(floor, *value_lattice(self.objective, self._two_values))
        return higher, Proof((), Lattice(self._two_values, floor, (proof,)))

    def bounds(self) -> Bounds:
        """What is proved so far, as the gate judges it."""
        found = [self._rounded_up(*root.best_proof()) for root in self.roots]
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
            estimate=min(estimates + self._other_estimates, default=math.nan),
            note=self.note,
            pieces=sum(1 for root in self.roots for _ in root.leaves()),
        )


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


def shrinkage(old: Box, new: Box) -> Array:
    """For each variable that was not fixed, the factor by which its range has shrunk."""
    with np.errstate(all="ignore"):
        before, after = (box.scaling.floats[1] for box in (old, new))
        return np.minimum(before / after, 1e6)[before > 0]
