"""What a search for a polynomial's minimum knows: its nodes, its best points and its ladders."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import count

from flint import fmpq

from ..algebra.polynomial import Polynomial
from ..algebra.rationals import to_float
from ..algebra.scaling import Scaling
from ..budget import TooLarge
from ..certificates.bounds import Normalised, interval_bound
from ..certificates.checker import value_lattice
from ..certificates.curves import Curve
from ..certificates.gate import Gate
from ..certificates.proof import Inference, PutinarCertificate
from ..common import Array
from ..local.incumbents import Incumbents
from ..local.search import LocalSearch
from ..problem.options import Options
from ..sets.basic import BasicSet
from ..sets.box import Box
from ..structure.module import QuadraticModule, family_for
from ..structure.products import Products
from .ladder import Ladder, Rung
from .loop import Work
from .node import INFINITY, Node
from .node_relaxation import NodeRelaxation

# A change of centre turns one monomial into many terms. With more than this, it takes seconds.
SHIFTED_TERMS = 20_000
# This many views are kept, which serves the nodes that are visited side by side.
KEPT_VIEWS = 20


class Role(Enum):
    """What a search is for. Each may start only searches with a later role, so they end."""

    CALLER = auto()
    REDUCED = auto()
    TRANSFORMED = auto()
    RANGE = auto()


class SearchState(ABC):
    """For the minimum of `objective` on a union of sets.

    `starts` are points to try first. `visible` may give a bound that the objective shows as it is
    written. A function that yields steps for it has its effect once the loop has solved them.

    Attributes:
        known_boxes: Boxes that were proved beforehand for some sets, each with its proof.
        queue: A heap of the open nodes, by their bounds.
        stuck_at: The least bound of a node that can be neither settled nor split.
        prefers_splitting: A set without a box is split before any dear exact bound is tried on it.
        latest: For each node that is being visited, its last relaxation.
        relaxed: For each set, the last relaxation of the whole of it that gave usable moments.
        trials: For each set, the work and the gap of each rung on the whole of it.
        planned_seconds: For each set and rung, the time that it would take with all its blocks.
        other_estimates: The unproved bounds of reduced problems and of low-rank factors.
        open_scalings: The natural coordinates of each set within a box that has open ends.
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
        known_boxes: Mapping[int, tuple[Box, Sequence[Inference]]] | None = None,
    ) -> None:
        self.objective = objective
        self.sets = sets
        self.options = options
        self.starts = starts
        self.role = role
        self.budget = options.budget
        self.gate = Gate(objective, sets, options.tol, options.atol, budget=self.budget)
        self.incumbents = Incumbents(self.gate, options.all_points, options.goal)
        self.known_boxes = known_boxes or {}
        self.roots: list[Node] = []
        self.queue: list[tuple[fmpq, int, Node]] = []
        self.numbers = count()
        self.stuck_at = INFINITY
        self.prefers_splitting = False
        self.latest: dict[Node, NodeRelaxation] = {}
        self.relaxed: dict[int, NodeRelaxation] = {}
        self.trials: dict[int, dict[int, tuple[float, float]]] = {}
        self.climbed_at: dict[int, float] = {}
        self.open_scalings: dict[tuple[BasicSet, Box], Scaling] = {}
        self.curve: Curve | None = None
        self.order = 0
        self.ranks: tuple[int, ...] = ()
        self.note = ""
        self.refusal: TooLarge | None = None
        self.visible = visible
        self.other_estimates: list[float] = []
        self._ladders: dict[int, Ladder] = {}
        self._views: dict[tuple[object, ...], LocalSearch] = {}
        self.planned_seconds: dict[tuple[int, int], float] = {}
        self.two_values = sets[0].two_values if len(sets) == 1 and options.split else {}
        self._refuse_long_expansions()
        if objective.degree and set(objective.variables) <= set(self.two_values):
            self.incumbents.spacing = value_lattice(objective, self.two_values)[1]

    def _refuse_long_expansions(self) -> None:
        """Boxes and local searches need no relaxation, but they too expand about other centres."""
        for basic_set in self.sets:
            polynomials = (self.objective, *basic_set.g, *basic_set.h)
            high = (p for p in polynomials if 2**p.degree > SHIFTED_TERMS)
            words = (word for p in high for word in p.terms)
            if any(math.prod(k + 1 for _, k in word) > SHIFTED_TERMS for word in words):
                ladder = Ladder([self.objective], basic_set, self.options)
                ladder.at_order(ladder.first_order).size.check(ladder.first_order, self.budget)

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

    def ladder(self, node: Node) -> Ladder:
        if node.set_index not in self._ladders:
            self._ladders[node.set_index] = Ladder(
                [self.objective], self.sets[node.set_index], self.options
            )
        return self._ladders[node.set_index]

    def rung(self, node: Node) -> Rung:
        found = self.ladder(node)[node.rung]
        assert found is not None
        return found

    @property
    def enough(self) -> fmpq:
        """A node with this bound needs no more work."""
        enough = self.incumbents.enough
        return INFINITY if enough is None else enough

    @property
    def is_decided(self) -> bool:
        """Whether the answer is known, whatever the open nodes hold."""
        goal = self.options.goal
        return self.curve is not None or (
            goal is not None and bool(self.incumbents) and self.incumbents.value < goal
        )

    def is_settled(self, node: Node) -> bool:
        return self.is_decided or node.lower_bound >= self.enough

    def gap(self, node: Node) -> float:
        return to_float(self.enough - node.lower_bound)

    def view(self, node: Node, scaling: Scaling | None = None) -> LocalSearch:
        """The node in its box's coordinates; or with a scaling, in those and with no box."""
        cliques = self.rung(node).cliques
        largest = max(len(clique.variables) for clique in cliques)
        degree = min(
            max(clique.degree for clique in cliques), max(2 * self.ladder(node).first_order, 4)
        )
        family = family_for(scaling is None, largest, degree)
        box = node.box if scaling is None else None
        key = (id(node.set), id(box), id(scaling), family)
        if key not in self._views:
            module = QuadraticModule(node.set, scaling or node.box.scaling, family, box)
            objective = Normalised.of(self.objective, module)
            self.budget.charge(
                1e-5 * sum(len(p.terms) for p in (self.objective, *node.set.g, *node.set.h))
            )
            # Only the latest few are asked for again. Each keeps the objects of its key alive.
            self._views = dict(list(self._views.items())[-KEPT_VIEWS:])
            self._views[key] = LocalSearch(
                module, objective, self.incumbents, node.set_index, self.budget
            )
        return self._views[key]

    def bound_by_intervals(self, node: Node) -> None:
        if node.box.bounded and node.lower_bound < INFINITY and self.options.tighten:
            local = self.view(node)
            node.record(interval_bound(local.objective, local.module))

    def products(self, node: Node, rung: Rung) -> Products:
        if not self.options.tighten:
            return "none"
        # Products of all pairs are added once the least order has been found not to suffice.
        return "all" if rung.order > self.ladder(node).first_order else "linear"
