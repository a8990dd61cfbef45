"""Unknown coefficients that make polynomials nonnegative: the dual side of a moment problem."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import sympy as sp
from flint import fmpq, fmpq_mat
from scipy import sparse

from ..certificates.decomposition import Decomposition
from ..certificates.identity import Identity
from ..certificates.proof import ACCURACY, PROMISING, Claim, rounded
from ..common import Summary, as_count, one_thread
from ..domains.domain import Domain, as_variables
from ..domains.piece import Piece
from ..hierarchy.climb import uses_chebyshev
from ..hierarchy.settings import Settings
from ..polynomials import bases
from ..polynomials.exact import ONE, ZERO, Polynomial, rational, to_float
from ..polynomials.parsing import Parser, as_expression, by_name, to_sympy
from ..relaxation.assembly import Assembly, Data
from ..relaxation.limits import Size
from ..relaxation.setting import Setting
from ..relaxation.space import Space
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
    """The constraint of an `SOSProgram` that a polynomial is nonnegative on a domain, or everywhere.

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
        relaxation_value: The solver's optimum at this order, which is not proved. A higher order may do better.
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


@dataclass(frozen=True, eq=False)
class _Family:
    """parts[0] + sum of unknown j times parts[j + 1], on a piece."""

    piece: Piece
    parts: list[Polynomial]

    def at(self, values: Sequence[fmpq]) -> Polynomial:
        return Polynomial.total(part * value for part, value in zip(self.parts, [ONE, *values]))

    @property
    def least(self) -> int:
        return math.ceil(max(self.piece.degree, *(part.degree for part in self.parts)) / 2)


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
            [subject_to]
            if isinstance(subject_to, Nonnegative | sp.Basic | str)
            else list(subject_to)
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
                "an SOSProgram needs a `nonnegative` constraint, and all else linear in the unknowns"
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
                    f"a constraint holds {product}, but must be linear in the unknowns; fix one factor"
                )
            parts[place[own[0][0]] if own else 0][
                tuple((j - count, k) for j, k in monomial[len(own) :])
            ] = value
        return [Polynomial(part) for part in parts]

    def _split(self, claim: Nonnegative, domain: Domain) -> list[_Family]:
        parser = Parser(as_variables([*self.unknowns, *domain.variables]))
        parts = self._parts(parser(claim.polynomial, "a nonnegative polynomial"))
        if parser.rounded or any(piece.rounded for piece in domain.pieces):
            raise ValueError(
                "an SOSProgram is solved exactly, so its coefficients must be rational or floats"
            )
        return [_Family(piece, parts) for piece in domain.pieces]

    def _scalar(self, p: Polynomial) -> _Family:
        return _Family(Piece((sp.Dummy(),)), self._parts(p))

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
        """The first order that gives exact certificates. The value is within about `tol` of its optimum."""
        settings = Settings.of(order, max_order, solver, tol, time_limit)
        least = max(family.least for family in self._families)
        first = settings.first_order(least)
        last = first if order is not None else max_order or first + EXTRA_ORDERS
        message = f"No values with exact certificates were found up to order {last}."
        for order in range(first, last + 1):
            size = Size.of([f.piece.dim for f in self._families if f.least], order, coupled=True)
            if order > first and (not size.fits or settings.solver.expired):
                return self._failure(order - 1, "The limit on size or time was reached.")
            size.check(order)
            if isinstance(found := self._at_order(order - least, settings), SOSSolution):
                return replace(found, order=order)
            if found:
                return self._failure(order, found)
        return self._failure(last, message)

    def _failure(self, order: int, message: str) -> SOSSolution:
        return SOSSolution("not found", self.sign * math.inf, math.nan, {}, (), order, message)

    def _at_order(self, extra: int, settings: Settings) -> SOSSolution | str | None:
        goal = self._scalar(self._objective)
        slopes = np.array([to_float(part.offset) for part in goal.parts[1:]])
        if not slopes.any():
            return self._centre(self._families, extra, settings, to_float(goal.parts[0].offset))
        assembly, units, _ = _assemble(self._families, extra, -slopes)
        answer = None if assembly.impossible else settings.solver(assembly.program)
        if answer and answer.verdict == "infeasible":
            return "The objective appears to be unbounded."
        if answer is None or answer.error > PROMISING:
            return None
        best = answer.multipliers * np.array([to_float(unit) for unit in units])
        optimum = to_float(goal.parts[0].offset) + float(slopes @ best)
        scale = max(
            np.abs(slopes) @ np.abs(best), 1e-2 * np.abs(slopes) @ [to_float(u) for u in units]
        )
        for share in (settings.tol / 2, 10 * settings.tol, 1e3 * settings.tol):
            room = self._scalar(-self._objective + rational(optimum + share * scale))
            if found := self._centre([*self._families, room], extra, settings, optimum):
                return found
        return None

    def _centre(
        self, families: list[_Family], extra: int, settings: Settings, optimum: float
    ) -> SOSSolution | None:
        """Exact values near the centre of the feasible set."""
        assembly, units, scaled = _assemble(families, extra, np.zeros(len(self._free)))
        answer = (
            None if assembly.impossible else settings.solver(assembly.program, accuracy=ACCURACY)
        )
        if answer is None or answer.verdict == "unbounded" or answer.error > PROMISING:
            return None
        slack = assembly.data.cost - answer.multipliers @ assembly.data.rows
        claims = [
            Claim(
                space.setting,
                parts[0],
                Decomposition.of(assembly, answer, assembly.of_space(slack, k), 0.0, k),
                parts[1:],
            )
            for k, (space, (parts, _)) in enumerate(zip(assembly.spaces, scaled))
        ]
        if not (exact := rounded(claims, answer.multipliers.tolist(), reduce=True)):
            return None
        values = [value * unit for value, unit in zip(exact[1], units)]
        identities = [
            proof.identity(claim.setting, family.at(values), ZERO, height)
            for proof, claim, family, (_, height) in zip(exact[0], claims, families, scaled)
        ]
        return self._solution(values, identities, optimum)

    def _solution(
        self, values: list[fmpq], identities: list[Identity], optimum: float
    ) -> SOSSolution:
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
            "feasible", value, self.sign * optimum, chosen, tuple(certificates), 0, message
        )


def _assemble(
    families: list[_Family], extra: int, gains: np.ndarray
) -> tuple[Assembly, list[fmpq], list[tuple[list[Polynomial], fmpq]]]:
    """The moment problem whose multipliers, times `units`, are unknowns that maximise `gains`.

    Also each family's polynomials as the relaxation holds them, and the factor taken out of them.
    """
    spaces, pulled = [], []
    for family in families:
        piece = family.piece
        box = piece.box if piece.box.bounded else None
        frame = piece.frame([part for part in family.parts if len(part.terms) > 1])
        chebyshev = uses_chebyshev(box, piece.dim, 2 * family.least)
        setting = Setting(piece, frame, chebyshev, box, derive=False)
        spaces.append(Space(setting, family.least + (extra if piece.g or piece.h else 0)))
        pulled.append([frame.pull(part, chebyshev) for part in family.parts])
    heights, units = _balanced(pulled)
    scaled = [
        ([p * (u / h) for p, u in zip(parts, [ONE, *units])], h)
        for parts, h in zip(pulled, heights)
    ]
    table = np.hstack(
        [[space.vector(p) for p in parts] for space, (parts, _) in zip(spaces, scaled)]
    )
    rhs = gains * np.array([to_float(unit) for unit in units])
    return (
        Assembly(spaces, Data(table[0], sparse.csr_array(-table[1:]), rhs), pruned=True),
        units,
        scaled,
    )


def _balanced(pulled: list[list[Polynomial]]) -> tuple[list[fmpq], list[fmpq]]:
    """Powers of two for each family and each unknown, which bring the coefficients near 1."""
    sizes = np.array([[to_float(p.height) if p else 0.0 for p in parts] for parts in pulled])
    units = np.ones(sizes.shape[1])
    with np.errstate(divide="ignore"):
        for _ in range(8):
            heights = (sizes * units).max(axis=1).clip(1e-300)
            tops = (sizes / heights[:, None]).max(axis=0)
            units = np.where(tops > 0, 1 / tops, 1.0)
            units /= units[0]
    heights = np.where(sizes.any(axis=1), (sizes * units).max(axis=1), 1.0)
    powers = [
        [fmpq(2) ** round(math.log2(value)) for value in part] for part in (heights, units[1:])
    ]
    return powers[0], powers[1]
