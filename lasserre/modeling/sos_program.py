"""Sum-of-squares programs, as users state them.

Such a program is the dual of a moment problem. Each `nonnegative` constraint is a measure on its
domain, each unknown is the multiplier of a row, and the constraints are the slack polynomials.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sympy as sp
from flint import fmpq
from scipy import sparse

from ..algebra.basis import Basis, basis_size
from ..algebra.families import MONOMIALS
from ..algebra.linear import solve_linear
from ..algebra.parsing import Parser, as_expression, by_name, symbols_of, to_rational, to_sympy
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, rationals, to_float
from ..budget import Budget
from ..common import Summary, as_count, one_thread
from ..hierarchy.measures import MomentBounds
from ..hierarchy.solve import solve
from ..problem.options import Options
from ..problem.problem import Integrals, Problem
from ..sdp.program import SDP, Inequalities, SolverStatus
from ..sets.basic import BasicSet
from ..sets.domain import Domain, as_variables
from ..structure.blocks import Clique
from ..structure.size import Size
from .certificate import ExactCertificate
from .domains import as_domain
from .relaxation import Exportable

# The moment problem is infeasible where the program is unbounded, and the other way round.
DUAL_STATUSES: dict[SolverStatus, SolverStatus] = {
    "infeasible": "unbounded",
    "unbounded": "infeasible",
}
FAILURES: dict[SolverStatus, str] = {
    "solved": "The relaxation was solved, but its Gram matrices could not be rounded exactly.",
    "inaccurate": "The relaxation was solved too roughly for its Gram matrices to be rounded.",
    "infeasible": "The constraints appear to have no sum-of-squares certificates.",
    "unbounded": "The objective appears to be unbounded.",
    "time limit": "The time ran out before a relaxation was solved.",
    "stalled": "The solver stalled.",
}


def unknown_polynomial(
    variables: Sequence[sp.Symbol], degree: int, *, min_degree: int = 0, name: str = "c"
) -> tuple[sp.Expr, list[sp.Symbol]]:
    """A polynomial with a new symbol as each coefficient, and those symbols.

    >>> len(unknown_polynomial(sp.symbols("x y"), 2, min_degree=2)[1])
    3
    """
    symbols = as_variables(variables)
    degree = as_count(degree, "degree", at_least=0)
    skipped = basis_size(len(symbols), as_count(min_degree, "min_degree", at_least=0) - 1)
    order = math.ceil(degree / 2)
    Size.of_cliques([Clique(tuple(range(len(symbols))), 2 * order)]).check(order, Budget())
    words = Basis.graded(MONOMIALS, len(symbols), degree).words[skipped:]
    coefficients: list[sp.Symbol] = [sp.Dummy(f"{name}{k}") for k in range(len(words))]
    terms = (c * to_sympy(Polynomial({word: ONE}), symbols) for c, word in zip(coefficients, words))
    return sp.Add(*terms), coefficients


@dataclass(frozen=True)
class Nonnegative:
    polynomial: sp.Expr
    domain: Any


def nonnegative(polynomial: Any, domain: Domain | None = None) -> Nonnegative:
    """The `SOSProgram` constraint that a polynomial is nonnegative on a domain, or everywhere.

    >>> x, c = sp.symbols("x c")
    >>> SOSProgram([c], minimize=c, subject_to=[nonnegative(x**2 + 2 * x + c)]).solve().value
    1.0000...
    """
    return Nonnegative(as_expression(polynomial, "polynomial"), domain)


@dataclass(frozen=True, repr=False, eq=False)
class RelaxedValues(Summary):
    """The solver's own answer at the last order. Nothing in it is proved.

    `relaxed[expression]` has the unknowns replaced by floats.

    Attributes:
        status: "solved", "inaccurate", "infeasible", "unbounded", "time limit" or "stalled".
        accuracy: The solver's relative error, by its own measure.
    """

    status: SolverStatus
    value: float
    accuracy: float
    values: dict[sp.Symbol, sp.Float] = field(repr=False)

    def __getitem__(self, expression: Any) -> sp.Expr:
        if not self.values:
            raise ValueError(
                f"the relaxation has no solution to read: its status is {self.status!r}"
            )
        return as_expression(expression, "expression").xreplace(self.values)

    def _summary(self) -> dict[str, Any]:
        return {"status": self.status, "value (not proved)": self.value, "accuracy": self.accuracy}


@dataclass(frozen=True, repr=False, eq=False)
class SOSSolution(Summary):
    """`solution[expression]` has the unknowns replaced by their rational values.

    Attributes:
        status: "feasible" if the values satisfy every constraint exactly; else "not found".
        value: The objective at those values.
        relaxation_value: The solver's optimum at this order, which is not proved. A higher order
            may do better.
        certificates: An exact certificate for each `nonnegative` constraint.
        relaxed: The whole of the solver's own answer.
    """

    status: Literal["feasible", "not found"]
    value: float
    relaxation_value: float
    values: dict[sp.Symbol, sp.Rational]
    certificates: tuple[ExactCertificate, ...]
    order: int
    message: str
    relaxed: RelaxedValues

    def __getitem__(self, expression: Any) -> sp.Expr:
        if self.status != "feasible":
            raise ValueError(f"the unknowns have no values. {self.message}")
        return as_expression(expression, "expression").xreplace(self.values)

    def _summary(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self.value,
            "order": self.order,
            "message": self.message,
        }


class SOSProgram:
    """Choose `unknowns` so that polynomials, linear in them, are nonnegative on their domains.

    `subject_to` holds `nonnegative` constraints and linear sympy relations between the unknowns.

    >>> import lasserre as ls
    >>> x, a, b = sp.symbols("x a b")
    >>> above = nonnegative(a + b * x - x**2, ls.box({x: (0, 2)}))
    >>> solution = SOSProgram([a, b], minimize=a + b, subject_to=[above]).solve()
    >>> round(float(solution[b]), 5), solution.certificates[0].verify()
    (2.0, True)
    """

    def __init__(
        self,
        unknowns: Iterable[sp.Symbol],
        *,
        minimize: Any = None,
        maximize: Any = None,
        subject_to: Iterable[Any] = (),
    ) -> None:
        if minimize is not None and maximize is not None:
            raise ValueError("give either `minimize` or `maximize`, not both")
        self.unknowns = as_variables(unknowns)
        self.sign = 1 if maximize is None else -1
        several = isinstance(subject_to, Iterable) and not isinstance(subject_to, str)
        items = list(subject_to) if several else [subject_to]
        claims = [item for item in items if isinstance(item, Nonnegative)]
        relations, *others = Domain(
            [item for item in items if not isinstance(item, Nonnegative)], self.unknowns
        ).pieces
        given = next((item for item in (minimize, maximize) if item is not None), 0)
        self._objective = Parser(self.unknowns)(given, "the objective") * self.sign
        if others or max(relations.degree, self._objective.degree) > 1 or not claims:
            raise ValueError(
                "an SOSProgram needs a `nonnegative` constraint, "
                "and all else linear in the unknowns"
            )
        images = solve_linear(relations.h)
        if images is None:
            raise ValueError("the equalities between the unknowns contradict each other")
        # These give some unknowns in terms of those that the equalities leave free.
        self._images = images
        self._free = [j for j in range(len(self.unknowns)) if j not in images]
        self._domains = [self._domain(claim) for claim in claims]
        self._families = [
            (piece, parts)
            for claim, domain in zip(claims, self._domains)
            for parts in [self._read(claim, domain)]
            for piece in domain.pieces
        ]
        # An inequality between the unknowns is a constant that is nonnegative on a single point.
        self._families += [(BasicSet(()), self._parts(g)) for g in relations.g]

    def _domain(self, claim: Nonnegative) -> Domain:
        symbols = by_name(symbols_of(claim.polynomial) - set(self.unknowns)) or [sp.Dummy()]
        return as_domain(claim.domain, *symbols)

    def _read(self, claim: Nonnegative, domain: Domain) -> list[Polynomial]:
        parser = Parser(as_variables([*self.unknowns, *domain.variables]))
        parts = self._parts(parser(claim.polynomial, "a nonnegative polynomial"))
        if parser.rounded or any(piece.rounded for piece in domain.pieces):
            raise ValueError(
                "an SOSProgram is solved exactly, so its coefficients must be rational or floats"
            )
        return parts

    def _parts(self, p: Polynomial) -> list[Polynomial]:
        """The constant part, and the factor of each free unknown. Unknowns are numbered first."""
        count = len(self.unknowns)
        place = {j: k for k, j in enumerate(self._free, 1)}
        parts: list[dict[Word, fmpq]] = [{} for _ in range(len(place) + 1)]
        for word, value in p.composed(self._images).terms.items():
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
    def _problem(self) -> Problem:
        count = len(self._free) + 1
        integrals = tuple(
            Integrals(tuple(parts), {k: 1}) for k, (_, parts) in enumerate(self._families)
        )
        sums = sparse.hstack([sparse.eye_array(count)] * len(integrals), format="csr")
        slopes = np.array([to_float(part.offset) for part in self._parts(self._objective)[1:]])
        program = SDP(sums[[0]].toarray()[0], -sums[1:], -slopes, Inequalities.none(sums.shape[1]))
        return Problem(tuple(piece for piece, _ in self._families), integrals, program)

    @property
    def _offset(self) -> float:
        return to_float(self._parts(self._objective)[0].offset)

    @one_thread()
    def relax(self, order: int, *, tighten: bool = True) -> Exportable:
        """The semidefinite program of one order, for `to_picos()` and `write_sdpa(path)`.

        It is stated on the moment side, so it maximises where this program minimises.
        """
        options = replace(Options.of(order=order, tighten=tighten), exact=True)
        return Exportable(self._problem, options, -self.sign, self.sign * self._offset)

    @one_thread()
    def solve(
        self,
        *,
        order: int | None = None,
        max_order: int | None = None,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        certify: bool = True,
        verbose: bool = False,
    ) -> SOSSolution:
        """Climb until there are exact certificates, and the objective has stopped improving.

        The value is within about `tol` of that order's optimum. Options are those of `minimize`.
        With `certify=False` one order is solved, and only `relaxed` holds an answer.
        """
        options = Options.of(
            order=order,
            max_order=max_order,
            solver=solver,
            tol=tol,
            time_limit=time_limit,
            memory_limit=memory_limit,
            certify=certify,
            verbose=verbose,
        )
        found = solve(self._problem, replace(options, exact=True))
        relaxed = self._relaxed(found)
        if found.rows is None:
            note = f" ({found.note})" if found.note else ""
            message = (
                f"No values with exact certificates were found up to order {found.order}{note}. "
                f"{FAILURES[relaxed.status]}"
            )
            if not certify:
                message = (
                    "Nothing is proved, since certify=False. `relaxed` holds the solver's answer."
                )
            return SOSSolution(
                "not found",
                self.sign * math.inf,
                relaxed.value,
                {},
                (),
                found.order,
                message,
                relaxed,
            )
        values = self._values(found.rows)
        certificates = []
        proofs = iter(found.proofs)
        claims = iter(found.claims)
        for domain in self._domains:
            own = tuple(next(proofs) for _ in domain.pieces)
            (target, floor), *_ = (next(claims) for _ in domain.pieces)
            certificates.append(
                ExactCertificate(
                    domain, to_sympy(target, domain.variables), to_rational(floor), own
                )
            )
        return SOSSolution(
            "feasible",
            self.sign * to_float(self._objective(values)),
            relaxed.value,
            dict(zip(self.unknowns, map(to_rational, values))),
            tuple(certificates),
            found.order,
            "Exact certificates prove every constraint.",
            relaxed,
        )

    def _values(self, free: Sequence[fmpq]) -> list[fmpq]:
        given = dict(zip(self._free, free))
        return [
            given[j] if j in given else self._images[j](given) for j in range(len(self.unknowns))
        ]

    def _relaxed(self, found: MomentBounds) -> RelaxedValues:
        status = DUAL_STATUSES.get(found.solver_status, found.solver_status)
        multipliers = found.relaxed.multipliers if found.relaxed else found.multipliers
        accuracy = (
            found.relaxed.solution.error if found.relaxed else 0.0 if found.rows else math.inf
        )
        if (
            multipliers is None
            or accuracy == math.inf
            or status in DUAL_STATUSES
            or not np.isfinite(multipliers.rows).all()
        ):
            return RelaxedValues(status, math.nan, accuracy, {})
        values = self._values(rationals(multipliers.rows).tolist())
        floats = {symbol: sp.Float(to_float(value)) for symbol, value in zip(self.unknowns, values)}
        return RelaxedValues(
            status, self.sign * to_float(self._objective(values)), accuracy, floats
        )
