"""Sum-of-squares programs, as users state them.

Such a program is the dual of a moment problem. Each `nonnegative` constraint is a measure on its
domain, each unknown is the multiplier of a row, and the constraints are the slack polynomials.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq
from scipy import sparse

from ..algebra.basis import Basis, basis_size
from ..algebra.families import MONOMIALS
from ..algebra.linear import solve_linear
from ..algebra.parsing import Parser, to_rational, to_sympy
from ..algebra.polynomial import Polynomial, Word
from ..algebra.rationals import ONE, rationals, to_float
from ..budget import Budget, OutOfTime
from ..certificates.refutation import Requirement
from ..common import as_count, one_thread
from ..hierarchy.moment_bounds import MomentBounds
from ..hierarchy.refuting import refute
from ..hierarchy.solve import solve
from ..problem.options import Options
from ..problem.problem import Integrals, Problem
from ..sdp.program import SDP, Inequalities, SolverStatus
from ..sets.basic import BasicSet
from ..sets.domain import Domain, as_variables
from ..sets.outer import outer_set
from ..structure.blocks import Clique
from ..structure.size import Size
from .certificate import ExactCertificate
from .claims import PolynomialClaim, as_claimed
from .relaxation import Exportable
from .sos_objective import SOSObjective
from .sos_solution import Refutation, RelaxedValues, SOSSolution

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
REFUTED = "No values satisfy the constraints: `refutation` holds the exact proof."
UNCERTIFIED = "Nothing is proved, since certify=False. `relaxed` holds the solver's answer."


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

    A symmetric matrix must be positive semidefinite there. Entries may hold all that `minimize`
    lifts, such as sines and roots, as long as they are linear in the unknowns.

    >>> x, c = sp.symbols("x c")
    >>> SOSProgram([c], minimize=c, subject_to=[nonnegative(x**2 + 2 * x + c)]).solve().value
    1.0000...
    """
    return Nonnegative(as_claimed(polynomial), domain)


class SOSProgram:
    """Choose `unknowns` so that polynomials, linear in them, are nonnegative on their domains.

    `subject_to` holds `nonnegative` constraints and linear sympy relations between the unknowns.
    The objective is linear, a convex quadratic, one with `sum_squares`, `norm` and `Abs` terms, or
    `phi`. A domain with irrational coefficients is widened to a rational one, by 1e-12 of them.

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
        if others or relations.degree > 1 or not claims:
            raise ValueError(
                "an SOSProgram needs a `nonnegative` constraint, "
                "and all else linear in the unknowns"
            )
        given = next((item for item in (minimize, maximize) if item is not None), 0)
        self._objective = SOSObjective(given, self.unknowns, self.sign)
        self._symbols = (*self.unknowns, *_dummies(self._objective.extra))
        images = solve_linear(relations.h)
        if images is None:
            raise ValueError("the equalities between the unknowns contradict each other")
        # These give some unknowns in terms of those that the equalities leave free.
        self._images = images
        self._free = [j for j in range(len(self._symbols)) if j not in images]
        self._domains: list[Domain] = []
        self._requirements: list[Requirement] = []
        self._constraints: list[sp.Expr] = []
        self._claims = [PolynomialClaim(c.polynomial, c.domain, self.unknowns) for c in claims]
        for claim in self._claims:
            self._require(claim)
        # An inequality between the unknowns is a constant that is nonnegative on a single point.
        for g in relations.g:
            self._requirements.append(Requirement(BasicSet(()), self._parts(g)))
            self._constraints.append(to_sympy(g, self.unknowns))

    def _require(self, claim: PolynomialClaim) -> None:
        domain = claim.domain
        parts = self._read(claim, domain)
        self._domains.append(Domain.of(list(map(outer_set, domain.pieces))))
        for piece in domain.pieces:
            self._requirements.append(Requirement(piece, parts))
            self._constraints.append(claim.polynomial)

    def _read(self, claim: PolynomialClaim, domain: Domain) -> list[Polynomial]:
        parser = Parser(as_variables([*self._symbols, *domain.variables]))
        parts = self._parts(parser(claim.polynomial, "a nonnegative polynomial"))
        if parser.rounded or (claim.lift and claim.lift.rounded):
            raise ValueError(
                "an SOSProgram is solved exactly, so its coefficients must be rational or floats"
            )
        return parts

    def _parts(self, p: Polynomial) -> list[Polynomial]:
        """The constant part, and the factor of each free unknown. Unknowns are numbered first."""
        count = len(self._symbols)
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
        sets = [piece for domain in self._domains for piece in domain.pieces]
        sets += [one.set for one in self._requirements[len(sets) :]]
        parts = [one.parts for one in self._requirements]
        for size, form in self._objective.forms:
            sets.append(BasicSet(_dummies(size)))
            parts.append(self._parts(form))
        integrals = tuple(Integrals(tuple(own), {k: 1}) for k, own in enumerate(parts))
        sums = sparse.hstack([sparse.eye_array(len(self._free) + 1)] * len(sets), format="csr")
        slopes = np.array([to_float(p.offset) for p in self._parts(self._objective.linear)[1:]])
        program = SDP(sums[[0]].toarray()[0], -sums[1:], -slopes, Inequalities.none(sums.shape[1]))
        return Problem(tuple(sets), integrals, program)

    @one_thread()
    def relax(self, order: int, *, tighten: bool = True) -> Exportable:
        """The semidefinite program of one order, for `to_picos()` and `write_sdpa(path)`.

        It is stated on the moment side, so it maximises where this program minimises.
        """
        options = replace(Options.of(order=order, tighten=tighten), exact=True)
        gain = self.sign * self._objective.gain
        offset = to_float(self._parts(self._objective.linear)[0].offset)
        return Exportable(self._problem, options, -gain, gain * offset)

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
        return self._solution(found, options)

    def _solution(self, found: MomentBounds, options: Options) -> SOSSolution:
        relaxed = self._relaxed(found)
        if found.rows is not None:
            values = self._values(found.rows)
            return SOSSolution(
                "feasible",
                self._objective(values),
                relaxed.value,
                values,
                tuple(
                    claim.covering(certificate, values)
                    for claim, certificate in zip(self._claims, self._certificates(found))
                ),
                found.order,
                "Exact certificates prove every constraint.",
                relaxed,
            )
        is_doubted = options.certify and relaxed.status != "unbounded"
        refutation = self._refutation(options.budget, relaxed.status) if is_doubted else None
        return SOSSolution(
            "infeasible" if refutation else "not found",
            self.sign * math.inf,
            relaxed.value,
            {},
            (),
            found.order,
            REFUTED if refutation else _failure(found, relaxed.status),
            relaxed,
            refutation,
        )

    def _refutation(self, budget: Budget, status: SolverStatus) -> Refutation | None:
        if not all(claim.lift is None or claim.lift.is_onto for claim in self._claims):
            return None
        try:
            budget.check()
            points = refute(self._requirements, budget, status == "infeasible")
        except OutOfTime:
            return None
        if points is None:
            return None
        return Refutation(tuple(points), tuple(self._requirements), tuple(self._constraints))

    def _certificates(self, found: MomentBounds) -> tuple[ExactCertificate, ...]:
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
        return tuple(certificates)

    def _values(self, free: Sequence[fmpq]) -> dict[sp.Symbol, sp.Rational]:
        given = dict(zip(self._free, free))
        return {
            symbol: to_rational(given[j] if j in given else self._images[j](given))
            for j, symbol in enumerate(self.unknowns)
        }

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
        floats = {symbol: sp.Float(float(value)) for symbol, value in values.items()}
        return RelaxedValues(status, self._objective(values), accuracy, floats)


def _dummies(count: int) -> tuple[sp.Symbol, ...]:
    return tuple(sp.Dummy() for _ in range(count))


def _failure(found: MomentBounds, status: SolverStatus) -> str:
    if not found.was_certified:
        return UNCERTIFIED
    note = f" ({found.note})" if found.note else ""
    return (
        f"No values with exact certificates were found up to order {found.order}{note}. "
        f"{FAILURES[status]}"
    )
