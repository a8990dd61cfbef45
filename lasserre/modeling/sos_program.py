"""Sum-of-squares programs, as users state them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp
from flint import fmpq, fmpq_mat

from ..common import Summary, as_count, one_thread
from ..domains.domain import Domain, as_variables
from ..domains.piece import Piece
from ..hierarchy.coefficients import Choice, Family, choose
from ..hierarchy.settings import FLATNESS_WORK, Settings
from ..polynomials import bases
from ..polynomials.exact import ONE, ZERO, Polynomial
from ..polynomials.parsing import Parser, as_expression, by_name, to_sympy
from ..relaxation.limits import Size
from .certificate import ExactCertificate
from .optimize import as_domain

EXTRA_ORDERS = 2


def unknown_polynomial(
    variables: Sequence[sp.Symbol], degree: int, *, min_degree: int = 0, name: str = "c"
) -> tuple[sp.Expr, list[sp.Symbol]]:
    """A polynomial with a new symbol as each coefficient, and those symbols.

    >>> len(unknown_polynomial(sp.symbols("x y"), 2, min_degree=2)[1])
    3
    """
    symbols, degree = as_variables(variables), as_count(degree, "degree", at_least=0)
    skipped = bases.basis_size(len(symbols), as_count(min_degree, "min_degree", at_least=0) - 1)
    Size.of([len(symbols)], math.ceil(degree / 2)).check(math.ceil(degree / 2))
    terms = [
        to_sympy(Polynomial({m: ONE}), symbols)
        for m in bases.monomials(len(symbols), degree)[skipped:]
    ]
    coefficients: list[sp.Symbol] = [sp.Dummy(f"{name}{k}") for k in range(len(terms))]
    return sp.Add(*(c * term for c, term in zip(coefficients, terms))), coefficients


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
class SOSSolution(Summary):
    """`solution[expression]` has the unknowns replaced by their rational values.

    Attributes:
        status: "feasible" if the values satisfy every constraint exactly; else "not found".
        value: The objective at those values.
        relaxation_value: The solver's optimum at this order, which is not proved. A higher order
            may do better.
        certificates: An exact certificate for each `nonnegative` constraint.
    """

    status: Literal["feasible", "not found"]
    value: float
    relaxation_value: float
    values: dict[sp.Symbol, sp.Rational]
    certificates: tuple[ExactCertificate, ...]
    order: int
    message: str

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
        self.unknowns, self.sign = as_variables(unknowns), 1 if maximize is None else -1
        items = (
            list(subject_to)
            if isinstance(subject_to, Iterable) and not isinstance(subject_to, str)
            else [subject_to]
        )
        self._claims = [item for item in items if isinstance(item, Nonnegative)]
        linear = Domain(
            [item for item in items if not isinstance(item, Nonnegative)], self.unknowns
        )
        given = next((item for item in (minimize, maximize) if item is not None), 0)
        self._objective = Parser(self.unknowns)(given, "the objective") * self.sign
        (relations, *others), count = linear.pieces, len(self.unknowns)
        if others or max(relations.degree, self._objective.degree) > 1 or not self._claims:
            raise ValueError(
                "an SOSProgram needs a `nonnegative` constraint, and all else linear in the "
                "unknowns"
            )
        # Each unknown in terms of those that the equalities leave free.
        keys = [((j, 1),) for j in range(count)] + [()]
        rows = (
            fmpq_mat([[h.terms.get(key, ZERO) for key in keys] for h in relations.h])
            .rref()[0]
            .tolist()
            if relations.h
            else []
        )
        solved = [Polynomial(dict(zip(keys, row))) for row in rows if any(row)]
        if any(not p.degree for p in solved):
            raise ValueError("the equalities between the unknowns contradict each other")
        self._images = {p.variables[0]: Polynomial.variable(p.variables[0]) - p for p in solved}
        self._free = [j for j in range(count) if j not in self._images]
        self._domains = [self._domain(claim) for claim in self._claims]
        self._families = [
            f for pair in zip(self._claims, self._domains) for f in self._split(*pair)
        ]
        self._families += [self._scalar(g) for g in relations.g]

    def _domain(self, claim: Nonnegative) -> Domain:
        symbols = by_name(claim.polynomial.free_symbols - set(self.unknowns)) or [sp.Dummy()]
        return as_domain(claim.domain, *symbols)

    def _parts(self, p: Polynomial) -> list[Polynomial]:
        """From a polynomial of the unknowns, numbered first, and of other variables."""
        count, place = len(self.unknowns), {j: k for k, j in enumerate(self._free, 1)}
        parts: list[dict[Any, fmpq]] = [{} for _ in range(len(place) + 1)]
        for monomial, value in p.composed(self._images).terms.items():
            own = [pair for pair in monomial if pair[0] < count]
            if sum(power for _, power in own) > 1:
                product = sp.Mul(*(self.unknowns[j] ** power for j, power in own))
                raise ValueError(
                    f"a constraint holds {product}, but must be linear in the unknowns; fix "
                    "one factor"
                )
            parts[place[own[0][0]] if own else 0][
                tuple((j - count, k) for j, k in monomial[len(own) :])
            ] = value
        return [Polynomial(part) for part in parts]

    def _split(self, claim: Nonnegative, domain: Domain) -> list[Family]:
        parser = Parser(as_variables([*self.unknowns, *domain.variables]))
        parts = self._parts(parser(claim.polynomial, "a nonnegative polynomial"))
        if parser.rounded or any(piece.rounded for piece in domain.pieces):
            raise ValueError(
                "an SOSProgram is solved exactly, so its coefficients must be rational or floats"
            )
        return [Family(piece, parts) for piece in domain.pieces]

    def _scalar(self, p: Polynomial) -> Family:
        return Family(Piece((sp.Dummy(),)), self._parts(p))

    @one_thread()
    def solve(
        self,
        *,
        order: int | None = None,
        max_order: int | None = None,
        solver: str = "auto",
        tol: float = 1e-7,
        time_limit: float | None = None,
    ) -> SOSSolution:
        """Climb until there are exact certificates, and the objective has stopped improving.

        The value is within about `tol` of that order's optimum.
        """
        settings = Settings.of(order, max_order, solver, tol, time_limit)
        least = max(family.least for family in self._families)
        first = settings.first_order(least)
        last = first if order is not None else max_order or first + EXTRA_ORDERS
        goal, best, order = self._scalar(self._objective), None, first
        # Without constraints on the variables, a higher order has nothing more to use.
        constrained = any(family.piece.g or family.piece.h for family in self._families)
        for order in range(first, (last if constrained else first) + 1):
            size = Size.of([f.piece.dim for f in self._families if f.least], order, coupled=True)
            if order > first and (
                not size.fits
                or (max_order is None and size.work > FLATNESS_WORK)
                or settings.solver.expired
            ):
                order -= 1
                break
            size.check(order)
            found = choose(self._families, goal, order - least, settings)
            if found == "unbounded":
                return self._failure(order, "The objective appears to be unbounded.")
            if isinstance(found, Choice):
                if best and found.optimum > best[0].optimum - found.slack:
                    break
                best = found, order
                if not self._objective.degree:
                    break
        if best is None:
            return self._failure(
                order, f"No values with exact certificates were found up to order {order}."
            )
        return self._solution(*best)

    def _failure(self, order: int, message: str) -> SOSSolution:
        return SOSSolution("not found", self.sign * math.inf, math.nan, {}, (), order, message)

    def _solution(self, choice: Choice, order: int) -> SOSSolution:
        values, identities = choice.values, choice.identities

        def number(p: Polynomial) -> sp.Expr:
            return to_sympy(self._scalar(p).at(values), ())

        chosen = {symbol: number(Polynomial.variable(j)) for j, symbol in enumerate(self.unknowns)}
        certificates = []
        for domain in self._domains:
            own, identities = identities[: len(domain.pieces)], identities[len(domain.pieces) :]
            certificates.append(
                ExactCertificate(
                    domain, to_sympy(own[0].target, domain.variables), sp.S.Zero, tuple(own)
                )
            )
        value, message = (
            self.sign * float(number(self._objective)),
            "Exact certificates prove every constraint.",
        )
        return SOSSolution(
            "feasible",
            value,
            self.sign * choice.optimum,
            chosen,
            tuple(certificates),
            order,
            message,
        )
