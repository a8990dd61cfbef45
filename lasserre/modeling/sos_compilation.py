"""A sum-of-squares program as the dual of a moment problem, and the way back from its solutions.

Each `nonnegative` constraint is a measure on its domain, each unknown is the multiplier of a row,
and the constraints are the slack polynomials.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq
from scipy import sparse

from ..algebra.linear import solve_linear
from ..algebra.parsing import Parser, to_rational, to_sympy
from ..algebra.polynomial import Polynomial, Word, degree_of
from ..algebra.rationals import ZERO, to_float
from ..certificates.refutation import Requirement
from ..common import Array
from ..problem.problem import Integrals, Problem
from ..sdp.program import SDP, Inequalities
from ..sets.basic import BasicSet
from ..sets.domain import Domain, as_variables
from ..sets.outer import outer_set
from .claims import PolynomialClaim
from .sos_objective import SOSObjective
from .tables import monomial_moments

Integrate = Callable[[Integrals], Array]

INEXACT = "an SOSProgram is solved exactly, so its coefficients must be rational or floats"


@dataclass(frozen=True)
class Nonnegative:
    polynomial: sp.Expr
    domain: Any


class SOSCompilation:
    """`sign` is -1 if the user maximises.

    Attributes:
        domains: For each claim, the rational domain on which it is proved.
        requirements: One for each piece of each claim's domain, and then for each inequality.
        constraints: The polynomial of each requirement, as the user would write it.
    """

    def __init__(
        self, unknowns: Sequence[sp.Symbol], objective: Any, sign: int, constraints: Sequence[Any]
    ) -> None:
        self.unknowns = unknowns
        self.sign = sign
        self._stated = [item for item in constraints if isinstance(item, Nonnegative)]
        relations = [item for item in constraints if not isinstance(item, Nonnegative)]
        self._relations, *others = Domain(relations, unknowns).pieces
        if others or self._relations.degree > 1 or not self._stated:
            raise ValueError(
                "an SOSProgram needs a `nonnegative` constraint, "
                "and all else linear in the unknowns"
            )
        if self._relations.rounded:
            raise ValueError(INEXACT)
        self.objective = SOSObjective(objective, unknowns, sign)
        self._symbols = (*unknowns, *_dummies(self.objective.extra))
        images = solve_linear(self._relations.h)
        if images is None:
            raise ValueError("the equalities between the unknowns contradict each other")
        # These give some unknowns in terms of those that the equalities leave free.
        self._images = images
        self._free = [j for j in range(len(self._symbols)) if j not in images]
        self.domains: list[Domain] = []
        self.requirements: list[Requirement] = []
        self.constraints: list[sp.Expr] = []
        # Each measure's polynomial, in all the unknowns and then in its own variables.
        self._polynomials: list[Polynomial] = []
        self.claims = [PolynomialClaim(c.polynomial, c.domain, unknowns) for c in self._stated]
        for claim in self.claims:
            self.domains.append(Domain.of(list(map(outer_set, claim.domain.pieces))))
            self._require(self._read(claim), claim.polynomial, claim.domain.pieces)
        # An inequality between the unknowns is a constant that is nonnegative on a single point.
        for g in self._relations.g:
            self._require(g, to_sympy(g, unknowns), [BasicSet(())])
        self._polynomials += [form for _, form in self.objective.forms]

    def _require(self, p: Polynomial, written: sp.Expr, sets: Sequence[BasicSet]) -> None:
        parts = self._free_parts(p)
        self.requirements += [Requirement(one, parts) for one in sets]
        self.constraints += [written] * len(sets)
        self._polynomials += [p] * len(sets)

    def _read(self, claim: PolynomialClaim) -> Polynomial:
        parser = Parser(as_variables([*self._symbols, *claim.domain.variables]))
        p = parser(claim.polynomial, "a nonnegative polynomial")
        if parser.rounded:
            raise ValueError(INEXACT)
        return p

    def _free_parts(self, p: Polynomial) -> list[Polynomial]:
        """The constant part, and the factor of each free unknown."""
        return self._parts(p.composed(self._images), self._free)

    def _parts(self, p: Polynomial, numbers: Sequence[int]) -> list[Polynomial]:
        count = len(self._symbols)
        place = {j: k for k, j in enumerate(numbers, 1)}
        parts: list[dict[Word, fmpq]] = [{} for _ in range(len(place) + 1)]
        for word, value in p.terms.items():
            own = [pair for pair in word if pair[0] < count]
            if sum(power for _, power in own) > 1:
                product = sp.Mul(*(self.unknowns[j] ** power for j, power in own))
                raise ValueError(
                    f"a constraint holds {product}, but must be linear in the unknowns; "
                    "fix one factor"
                )
            rest = tuple((j - count, power) for j, power in word[len(own) :])
            parts[place[own[0][0]] if own else 0][rest] = value
        return [Polynomial(part) for part in parts]

    @cached_property
    def linear_objective(self) -> list[fmpq]:
        """Its constant, and its slope in each free unknown."""
        return [p.offset for p in self._free_parts(self.objective.linear)]

    @cached_property
    def problem(self) -> Problem:
        sets = [piece for domain in self.domains for piece in domain.pieces]
        sets += [one.set for one in self.requirements[len(sets) :]]
        parts = [one.parts for one in self.requirements]
        for size, form in self.objective.forms:
            sets.append(BasicSet(_dummies(size)))
            parts.append(self._free_parts(form))
        integrals = tuple(Integrals(tuple(own), {k: 1}) for k, own in enumerate(parts))
        # The cost adds up the constant parts of all the measures, and row j their parts j.
        places = np.arange(len(sets) * (len(self._free) + 1)).reshape(len(sets), -1).T
        cost = np.bincount(places[0], minlength=places.size).astype(float)
        columns = places[1:].ravel()
        arrays = -np.ones(len(columns)), columns, len(sets) * np.arange(len(places))
        rows = sparse.csr_array(arrays, shape=(len(self._free), places.size))
        rhs = tuple(-slope for slope in self.linear_objective[1:])
        floats = np.array(list(map(to_float, rhs)))
        program = SDP(cost, rows, floats, Inequalities.none(places.size))
        return Problem(tuple(sets), integrals, program, exact_constants=rhs)

    def values(self, free: Sequence[fmpq]) -> dict[sp.Symbol, sp.Rational]:
        """All the user's unknowns, from the multipliers of the rows."""
        given = dict(zip(self._free, free))
        return {
            symbol: to_rational(given[j] if j in given else self._images[j](given))
            for j, symbol in enumerate(self.unknowns)
        }

    def dual(self, constraint: Any, integrate: Integrate) -> dict[sp.Expr, float] | float:
        """See `RelaxedValues.dual`. `integrate` reads the relaxed moments."""

        def scaled(integrals: Integrals) -> Array:
            return self.objective.gain * integrate(integrals)

        if constraint in self._stated:
            return self._moments(self._stated.index(constraint), scaled)
        if isinstance(constraint, sp.Rel) and constraint.free_symbols <= set(self.unknowns):
            stated = Parser(self.unknowns)(constraint.lhs - constraint.rhs, "the constraint")
            relations = (*self._relations.g, *self._relations.h)
            for relation, multiplier in zip(relations, self._multipliers(scaled)):
                word = next(iter(relation.terms))
                ratio = stated.terms.get(word, ZERO) / relation.terms[word]
                if ratio and relation * ratio == stated:
                    return float(self.sign * multiplier / to_float(ratio))
        raise ValueError("that constraint is not in the program")

    def _moments(self, claim: int, integrate: Integrate) -> dict[sp.Expr, float]:
        """Those of the monomials that the constraint holds, unless the relaxation lacks them."""
        first = sum(len(domain.pieces) for domain in self.domains[:claim])
        signs = dict.fromkeys(range(first, first + len(self.domains[claim].pieces)), 1)
        words = {word for p in self.requirements[first].parts for word in p.terms}
        graded = sorted(words, key=lambda word: (degree_of(word), word))
        return monomial_moments(graded, self.domains[claim].variables, signs, integrate)

    def _multipliers(self, integrate: Integrate) -> Array:
        """An inequality's is its measure's mass. The equalities' make up the rest of the slopes."""
        everything = range(len(self._symbols))

        def slopes(p: Polynomial) -> Array:
            return np.array([to_float(part.offset) for part in self._parts(p, everything)[1:]])

        last = len(self.requirements)
        masses = [
            integrate(Integrals((Polynomial.constant(1),), {k: 1})).item()
            for k in range(last - len(self._relations.g), last)
        ]
        if not self._relations.h:
            return np.array(masses)
        rest = self.objective.gain * slopes(self.objective.linear)
        for k, p in enumerate(self._polynomials):
            rest -= integrate(Integrals(tuple(self._parts(p, everything)[1:]), {k: 1}))
        normals = np.column_stack(list(map(slopes, self._relations.h)))
        return np.append(masses, np.linalg.lstsq(normals, rest)[0])


def _dummies(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy() for _ in range(count))
