"""Is a polynomial nonnegative? An exact certificate, a counterexample, or "not found"."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import sympy as sp

from ..algebra.parsing import Parser, as_expression, symbols_of, to_sympy
from ..algebra.polynomial import Polynomial
from ..algebra.rationals import ZERO, rationals, round_down, to_float
from ..budget import OutOfTime
from ..certificates.exact import exact_proofs
from ..certificates.gate import Gate
from ..certificates.proof import Proof, PutinarCertificate, Substitution
from ..common import Array, Summary, one_thread
from ..hierarchy.fractions import nonnegativity_proofs
from ..hierarchy.nonnegative import is_form, prove_exactly
from ..hierarchy.solve import minimum
from ..hierarchy.verdict import Bounds
from ..problem.options import Options
from ..problem.problem import least_order
from ..sets.basic import IRRATIONAL_SLACK, BasicSet
from ..sets.domain import Domain
from .certificate import ExactCertificate
from .claims import PolynomialClaim, as_claimed
from .domains import as_domain
from .squares import visible_squares

# Without `max_order`, certificates are looked for up to this many orders above the least.
EXTRA_ORDERS = 2


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Summary):
    """`certificate` if "proved", `counterexample` if "disproved", and neither if "not found".

    `lower_bound` is the best bound that was proved. A verdict is true only if it is "proved".
    """

    status: Literal["proved", "disproved", "not found"]
    certificate: ExactCertificate | None
    counterexample: Array | None
    lower_bound: float
    message: str

    def __bool__(self) -> bool:
        return self.status == "proved"

    @property
    def squares(self) -> list[tuple[sp.Rational, sp.Expr]]:
        """From `sos_decompose`: pairs (c, q), c > 0, whose `c * q**2` sum to the polynomial."""
        certificate = self.certificate
        if (
            not certificate
            or certificate.denominator != 1
            or any(p.g or p.h for p in certificate.domain.pieces)
        ):
            raise ValueError(f"there is no plain sum of squares to show. {self.message}")
        (piece,) = certificate.pieces
        constant = [(piece.floor, sp.S.One)] if piece.floor else []
        return [pair for term in piece.terms for pair in term.squares()] + constant

    def _summary(self) -> dict[str, Any]:
        point = {} if self.counterexample is None else {"counterexample": self.counterexample}
        return {"status": self.status, **point, "message": self.message}


def sos_decompose(polynomial: Any, *, time_limit: float | None = None) -> Verdict:
    """Write a polynomial as an exact sum of squares, or find a point where it is negative.

    >>> x, y = sp.symbols("x y")
    >>> p = x**4 - 2 * x**2 * y + 2 * y**2 - 2 * y + 1
    >>> sp.expand(sum(c * q**2 for c, q in sos_decompose(p).squares) - p)
    0
    """
    return _decide(polynomial, None, Options.of(time_limit=time_limit), plain=True)


def prove_nonnegative(
    polynomial: Any,
    domain: Domain | None = None,
    *,
    max_order: int | None = None,
    time_limit: float | None = None,
) -> Verdict:
    """Prove exactly that a polynomial is nonnegative on a domain, or find a point where it is not.

    It may hold all that `minimize` lifts, or be a matrix that is to be positive semidefinite.

    >>> import lasserre as ls
    >>> x = sp.Symbol("x")
    >>> prove_nonnegative(x - x**3, ls.box({x: (0, 1)})).status
    'proved'
    >>> prove_nonnegative(x - x**3, ls.box({x: (0, 2)})).counterexample.tolist()
    [2.0]
    """
    options = Options.of(max_order=max_order, time_limit=time_limit)
    claim = PolynomialClaim(as_claimed(polynomial), domain)
    return _restored(claim, _decide(claim.polynomial, claim.domain, options, plain=False))


def _restored(claim: PolynomialClaim, verdict: Verdict) -> Verdict:
    """The verdict on what the user claimed, from that on the polynomial."""
    if verdict.certificate and verdict.certificate.denominator == 1:
        return replace(verdict, certificate=claim.covering(verdict.certificate, {}))
    if verdict.counterexample is None:
        return verdict
    point = claim.counterexample(verdict.counterexample)
    if point is None:
        message = "No certificate was found, and no counterexample away from the poles."
        return replace(verdict, status="not found", counterexample=None, message=message)
    return replace(verdict, counterexample=point)


@one_thread()
def _decide(given: Any, where: Any, options: Options, plain: bool) -> Verdict:
    """With `plain`, only a sum of squares counts as a proof."""
    expression = as_expression(given, "polynomial")
    domain = as_domain(where, expression if symbols_of(expression) or where else sp.Dummy())
    parser = Parser(domain.variables, options.budget)
    lower = -math.inf
    upper = math.inf
    try:
        p = parser(expression, "polynomial")
        sets = [replace(piece, rounded=piece.rounded or parser.rounded) for piece in domain.pieces]
        first = options.first_order(least_order(p.degree, *(piece.degree for piece in sets)))
        last = first if plain else options.max_order or first + EXTRA_ORDERS
        options = replace(options, max_order=last, all_points=False)
        visible = partial(visible_squares, expression, p, 1, parser)
        found = minimum(p, sets, replace(options, split=False), visible=visible)
        lower = (
            math.inf
            if found.status == "infeasible"
            else lower
            if found.lower is None
            else round_down(found.lower)
        )
        upper = upper if found.upper is None else to_float(found.upper)
        if (point := _counterexample(p, sets, found)) is not None:
            return Verdict(
                "disproved", None, point, lower, "The polynomial is negative at `counterexample`."
            )
        reason = "a coefficient is irrational"
        if not any(piece.rounded for piece in sets):
            if certificate := _certificate(p, expression, domain, found, options, plain):
                return Verdict(
                    "proved", certificate, None, max(lower, 0.0), "An exact certificate proves it."
                )
            reason = (
                options.budget.reason
                if options.budget.exhausted
                else f"none was found up to order {last}"
            )
    except OutOfTime:
        reason = "time_limit was reached"
    message = (
        f"No counterexample, and no exact certificate: {reason}. "
        f"The minimum is in [{lower:.6g}, {upper:.6g}]."
    )
    return Verdict("not found", None, None, lower, message)


def _counterexample(p: Polynomial, sets: list[BasicSet], found: Bounds) -> Array | None:
    """A member at which p is negative by more than any rounding explains."""
    gate = Gate(p, sets, 1e-7)
    members = list(found.members)
    for point in found.curve.points_below_zero(p) if found.curve else ():
        members += filter(None, (gate.admit(point, k) for k in range(len(sets))))
    for member in members:
        is_exact = gate.membership(member.set_index).holds_exactly(rationals(member.point))
        margin = ZERO if is_exact else 4 * gate.neighbourhood(member).resolution
        if sets[member.set_index].rounded:
            margin += IRRATIONAL_SLACK * p.height
        if member.value < -margin:
            return member.point
    return None


def _certificate(
    p: Polynomial, expression: sp.Expr, domain: Domain, found: Bounds, options: Options, plain: bool
) -> ExactCertificate | None:
    if plain and not all(map(_is_sum_of_squares, found.proofs)):
        found = replace(found, lower=None, proofs=())
    if proofs := nonnegativity_proofs(
        p, domain.pieces, found, replace(options, split=options.split and not plain)
    ):
        floor, exact = exact_proofs(proofs, ZERO, options.budget, pure=True)
        if floor is not None and floor < 0:
            exact = exact_proofs(proofs, ZERO, options.budget, pure=False)[1]
        return ExactCertificate(domain, expression, sp.S.Zero, exact)
    if plain or len(domain.pieces) > 1 or found.curve:
        return None
    # By Artin's theorem, a nonnegative polynomial times a positive one is often a sum of squares.
    factor = Polynomial.total(Polynomial.variable(j) ** 2 for j in range(domain.dim))
    # A form must stay one: its product's lowest terms would have to be a sum of squares already.
    if not is_form(p) or domain.pieces[0].g or domain.pieces[0].h:
        factor += 1
    for power in range(1, (options.max_order or 0) - least_order(p.degree) + 1):
        proof = prove_exactly(p * factor**power, domain.pieces[0], options)
        sign = proof and prove_exactly(factor**power, BasicSet(domain.variables), options)
        if proof and sign:
            denominator = to_sympy(factor, domain.variables) ** power
            positive = ExactCertificate(domain, denominator, sp.S.Zero, (sign,))
            return ExactCertificate(
                domain, expression * denominator, sp.S.Zero, (proof,), False, denominator, positive
            )
    return None


def _is_sum_of_squares(proof: Proof) -> bool:
    """Without constraints, a proof that infers no box can use nothing but squares."""
    if isinstance(proof.conclusion, Substitution):
        return not proof.steps and all(map(_is_sum_of_squares, proof.conclusion.proofs))
    return not proof.steps and not (
        isinstance(proof.conclusion, PutinarCertificate) and proof.conclusion.box
    )
