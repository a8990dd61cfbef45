"""The relaxations of a polynomial problem, from the cheapest up: sparser ones, then higher ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from ..algebra.polynomial import Terms
from ..problem.options import Options
from ..problem.problem import least_order
from ..sets.basic import BasicSet
from ..structure.blocks import Clique
from ..structure.cliques import correlative_cliques, support_cliques, term_cliques
from ..structure.size import Size

# Without `max_order`, the ladder ends this many orders above the least.
EXTRA_ORDERS = 6
# A sparser relaxation is weaker, so it must be faster than the denser one by this factor.
SPARSE_GAIN = 2.5
# A relaxation that takes less than this is not worth making sparser.
QUICK_SECONDS = 0.06
# Terms get cliques of their own only if the first rung would take longer than this.
SLOW_SECONDS = 2.0
# That relaxation is weak, so it must have fewer moments by this factor.
SUPPORT_GAIN = 3
# Single cliques may rise this many orders above their rung.
LOCAL_ORDERS = 1
# That may multiply the rung's cost by at most this.
LOCAL_COST = 1.5
# The cliques that are this many steps away rise with them.
NEIGHBOURS = 3


class Density(IntEnum):
    """What must lie within one clique of variables: each term, each constraint, or everything.

    The cliques of `SUPPORTS` hold each term too, but are not those of a chordal graph.
    """

    SUPPORTS = -1
    TERMS = 0
    CORRELATIVE = 1
    DENSE = 2


@dataclass(frozen=True, eq=False)
class Rung:
    order: int
    density: Density
    cliques: list[Clique]

    @cached_property
    def size(self) -> Size:
        return Size.of_cliques(self.cliques)

    def restricted(self, variables: Sequence[int]) -> list[Clique]:
        """The cliques on the variables that are not fixed."""
        moving = set(variables)
        kept = (
            Clique(tuple([j for j in own if j in moving]), degree) for own, degree in self.cliques
        )
        return list(dict.fromkeys(clique for clique in kept if clique.variables)) or [Clique((), 2)]


class Ladder:
    """`end` says why there is no higher rung, once one has been asked for in vain."""

    def __init__(self, objectives: Sequence[Terms], basic_set: BasicSet, options: Options) -> None:
        self._objectives = objectives
        self._set = basic_set
        self._options = options
        self._variables = tuple(range(basic_set.dim))
        self.first_order = options.first_order(
            least_order(basic_set.degree, *(p.degree for p in objectives))
        )
        self._rungs = [self._first()]
        self.end = ""

    @cached_property
    def _correlative(self) -> list[Clique]:
        return correlative_cliques(self._objectives, self._set.g + self._set.h, self._variables, 1)

    def _rung(self, order: int, density: Density) -> Rung:
        if density == Density.TERMS:
            cliques = term_cliques([*self._objectives, *self._set.g, *self._set.h], self._variables)
        elif density == Density.CORRELATIVE:
            cliques = [clique._replace(degree=2 * order) for clique in self._correlative]
        else:
            cliques = [Clique(self._variables, 2 * order)]
        is_whole = len(cliques) == 1 and cliques[0].order == order
        return Rung(order, Density.DENSE if is_whole else density, cliques)

    def _worthwhile(self, order: int, sparsest: Density) -> Rung:
        """The densest rung of an order that costs little more than the sparsest."""
        best = self._rung(order, Density.DENSE)
        for density in sorted(Density, reverse=True)[1:]:
            if density >= sparsest and best.size.seconds > QUICK_SECONDS:
                sparser = self._rung(order, density)
                if SPARSE_GAIN * sparser.size.seconds < best.size.seconds:
                    best = sparser
        return best

    def at_order(self, order: int) -> Rung:
        """The cheapest relaxation of an order that keeps each constraint within a clique."""
        return self._worthwhile(order, Density.CORRELATIVE)

    def _first(self) -> Rung:
        options = self._options
        by_terms = options.tighten and options.order in (None, 1)
        sparsest = Density.TERMS if by_terms else Density.CORRELATIVE
        rung = self._worthwhile(self.first_order, sparsest)
        if not options.split or not by_terms or rung.order == 1 or rung.size.seconds < SLOW_SECONDS:
            return rung
        polynomials = [*self._objectives, *self._set.g, *self._set.h]
        if SUPPORT_GAIN * max(len(p.terms) for p in polynomials) > rung.size.moments:
            return rung
        cliques = support_cliques(polynomials, self._rung(rung.order, Density.TERMS).cliques)
        sparser = Rung(rung.order, Density.SUPPORTS, cliques)
        return sparser if SUPPORT_GAIN * sparser.size.moments < rung.size.moments else rung

    def raise_around(self, index: int, variables: set[int]) -> bool:
        """Give a rung one more order near some variables, if that costs little. Returns whether."""
        rung = self._rungs[index]
        near = set(variables)
        for _ in range(NEIGHBOURS):
            near.update(*(c.variables for c in rung.cliques if not near.isdisjoint(c.variables)))
        cliques = []
        for clique in rung.cliques:
            order = clique.order + 1
            is_allowed = order <= rung.order + LOCAL_ORDERS and not self._options.forbids(order)
            # At order 1, the constraints that would give a higher order its strength span cliques.
            rises = is_allowed and clique.order > 1 and not near.isdisjoint(clique.variables)
            cliques.append(Clique(clique.variables, 2 * order) if rises else clique)
        raised = replace(rung, cliques=cliques)
        is_cheap = raised.size.seconds < LOCAL_COST * rung.size.seconds
        if cliques == rung.cliques or not is_cheap or not raised.size.fits(self._options.budget):
            return False
        self._rungs[index] = raised
        return True

    def __getitem__(self, index: int) -> Rung | None:
        while len(self._rungs) <= index and not self.end:
            self._extend()
        return self._rungs[index] if index < len(self._rungs) else None

    def _extend(self) -> None:
        """Add the cheapest rung that is stronger, in order or in density, than all those below."""
        options = self._options
        candidates = []
        top = max(rung.order for rung in self._rungs)
        for order in range(self.first_order, top + 2):
            densest = max(
                (r.density for r in self._rungs if r.order >= order), default=Density.TERMS
            )
            if densest < Density.DENSE:
                candidates.append(self._worthwhile(order, Density(densest + 1)))
        if reason := options.forbids(top + 1):
            candidates.pop()
        elif options.max_order is None and top >= self.first_order + EXTRA_ORDERS:
            reason = f"pass max_order={top + 1} to go on"
            candidates.pop()
        fitting = [rung for rung in candidates if rung.size.fits(options.budget)]
        if fitting:
            self._rungs.append(min(fitting, key=lambda rung: rung.size.seconds))
        else:
            moments = candidates[-1].size.moments if candidates else 0
            self.end = reason or f"order {top + 1} is too large for memory ({moments:,} moments)"
