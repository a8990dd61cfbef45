"""Minimise a convex function of finitely many integrals of measures on basic sets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import fmpq
from scipy import sparse

from ..algebra.expansion_table import ExpansionTable
from ..algebra.families import Expansion
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ONE, read_float
from ..algebra.series import Series
from ..common import Array
from ..sdp.program import SDP, Inequalities
from ..sets.basic import BasicSet


@dataclass(frozen=True, eq=False)
class Integrals:
    """Each polynomial integrated against the sum of `signs[k]` times measure k.

    A relaxation may be handed expansions, which are already in its scaled coordinates.
    """

    polynomials: tuple[Polynomial, ...] | Series | ExpansionTable | list[Expansion]
    signs: dict[int, int]

    def __len__(self) -> int:
        if isinstance(self.polynomials, Series):
            return int(np.prod(self.polynomials.shape))
        return len(self.polynomials)

    @cached_property
    def degree(self) -> int:
        if isinstance(self.polynomials, Series | ExpansionTable):
            return self.polynomials.degree
        return max((p.degree for p in self.polynomials), default=0)

    @cached_property
    def exact(self) -> list[Polynomial]:
        """The polynomials in the user's variables."""
        if isinstance(self.polynomials, Series):
            return self.polynomials.polynomials()
        return list(self.polynomials) if isinstance(self.polynomials, tuple) else []


@dataclass(frozen=True, eq=False)
class Problem:
    """One nonnegative measure on each of `sets`, and some free scalars.

    The variables of `program` are the `integrals` in turn, and then the scalars.

    Attributes:
        opposed: Pairs of measures that are the two parts of a signed one whose total variation
            counts. They must not have an atom in common.
        exact_constants: If floats lose some of them: the right-hand sides of the rows, the
            constants of the inequalities, and those of each matrix, in turn.
    """

    sets: tuple[BasicSet, ...]
    integrals: tuple[Integrals, ...]
    program: SDP
    opposed: tuple[tuple[int, int], ...] = ()
    exact_constants: tuple[fmpq, ...] | None = None

    @classmethod
    def of_polynomial(cls, objective: Polynomial | Expansion, sets: Sequence[BasicSet]) -> Problem:
        """The minimum of a polynomial on a union of sets: measures whose total mass is one."""
        given: tuple[Polynomial, ...] | list[Expansion]
        if isinstance(objective, Expansion):
            given = [objective, objective.with_terms({(): ONE})]
        else:
            given = objective, Polynomial.constant(1)
        integrals = Integrals(given, dict.fromkeys(range(len(sets)), 1))
        mass = sparse.csr_array(np.array([[0.0, 1.0]]))
        program = SDP(np.array([1.0, 0.0]), mass, np.ones(1), Inequalities.none(2))
        return cls(tuple(sets), (integrals,), program)

    @cached_property
    def starts(self) -> list[int]:
        """Where each of `integrals` starts among the variables, and then where the scalars do."""
        return np.cumsum([0, *map(len, self.integrals)]).tolist()

    @property
    def scalars(self) -> int:
        return self.program.width - self.starts[-1]

    @property
    def has_objective(self) -> bool:
        return self.program.smooth is not None or bool(self.program.cost.any())

    @property
    def is_linear_in_measures(self) -> bool:
        """Whether there is no free scalar, no matrix inequality and no smooth term."""
        return not (self.scalars or self.program.blocks or self.program.smooth)

    def without_objective(self) -> Problem:
        program = replace(self.program, cost=0 * self.program.cost, smooth=None)
        return replace(self, program=program)

    def with_integrals(self, added: Sequence[Integrals]) -> Problem:
        """The same problem with more variables, which come before the scalars and are not used."""
        extra = sum(map(len, added))
        old = np.arange(self.program.width)
        places = old + extra * (old >= self.starts[-1])
        program = self.program.composed(sparse.eye_array(len(old) + extra, format="csr")[places])
        return replace(self, integrals=(*self.integrals, *added), program=program)

    def integrands(self, measure: int) -> list[Polynomial]:
        return [p for one in self.integrals if measure in one.signs for p in one.exact]

    def polynomials_of(self, row: Array, only: int | None = None) -> list[Polynomial]:
        """What a row on the program's variables integrates against each measure, exactly."""
        weights = map(read_float, row[row != 0].tolist())
        return self._combined(zip(np.flatnonzero(row).tolist(), weights), only)

    def _combined(
        self, weights: Iterable[tuple[int, fmpq]], only: int | None = None
    ) -> list[Polynomial]:
        parts: list[list[Polynomial]] = [[] for _ in self.sets]
        for place, weight in weights:
            if place < self.starts[-1]:
                group = bisect_right(self.starts, place) - 1
                integrals = self.integrals[group]
                for k, sign in integrals.signs.items():
                    if only in (None, k):
                        p = integrals.exact[place - self.starts[group]]
                        parts[k].append(p if weight == sign else p * (weight * sign))
        return [own[0] if len(own) == 1 else Polynomial.total(own) for own in parts]

    @cached_property
    def costs(self) -> list[Polynomial]:
        """What the objective's linear part integrates against each measure."""
        return self.polynomials_of(self.program.cost)

    def slack_polynomials(self, multipliers: Sequence[fmpq]) -> list[Polynomial]:
        """For each measure, the cost less a combination of the rows."""
        rows = self.program.rows
        weights = np.array(list(map(read_float, self.program.cost.tolist())), dtype=object)
        factors = np.repeat(np.array(multipliers, dtype=object), np.diff(rows.indptr))
        np.subtract.at(weights, rows.indices, factors * list(map(read_float, rows.data.tolist())))
        return self._combined((place, weight) for place, weight in enumerate(weights) if weight)

    @property
    def has_any_series(self) -> bool:
        return any(isinstance(one.polynomials, Series) for one in self.integrals)

    def has_series(self, measure: int) -> bool:
        return any(
            isinstance(one.polynomials, Series) for one in self.integrals if measure in one.signs
        )

    def degree(self, measure: int) -> int:
        own = [one.degree for one in self.integrals if measure in one.signs]
        return max([self.sets[measure].degree, *own])

    @property
    def least_order(self) -> int:
        return least_order(*map(self.degree, range(len(self.sets))))


@dataclass(frozen=True, eq=False)
class AtomicSolution:
    """A candidate solution: points and weights for each measure, and the free scalars."""

    points: list[Array]
    weights: list[Array]
    scalars: Array


def least_order(*degrees: int) -> int:
    return max((max(degrees, default=0) + 1) // 2, 1)
